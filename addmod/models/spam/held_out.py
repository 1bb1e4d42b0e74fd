"""Rows that a fit did not see: a test table, or each fold of a cross-validation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.data.folds import factorize_labels
from addmod.data.rows import observations_of
from addmod.errors import AddmodError, DataError, OptionError
from addmod.formula import DesignFrame
from addmod.formula.responses import Survival
from addmod.formula.rows import read_weights
from addmod.formula.tables import is_dask, open_table
from addmod.formula.wording import listing, quote
from addmod.models.regression.results import AdditiveResults
from addmod.models.spam.scores import HeldOut
from addmod.runtime.parallel import limited_threads
from addmod.runtime.progress import progress

FOLDS = 5


def table_rows(
    results: AdditiveResults, data: Any, *, groups: Any, weights: Any, offset: Any
) -> HeldOut:
    """Those rows of a table that have a response, a prediction and a weight above zero."""
    if is_dask(data):
        raise DataError("validate needs its test rows in memory. Call .compute() on them first.")
    encoder, table = results.encoder, open_table(data)
    rows = results.new_rows(data, offset)
    eta, none = results.linear_of(rows), np.zeros(0, np.int64)
    given = replace(encoder, weights=None).encode(
        data, variables=none, parametric=False, response=True
    )
    own = read_weights(encoder.weights if weights is None else weights, table)[0]
    assert given.response is not None
    used = ~np.isnan(eta.sum(axis=0) + given.response.sum(axis=0))
    used &= True if own is None else own > 0
    if used.sum() < 2:
        raise DataError("The test table has fewer than two rows with a response and a prediction.")
    record, response = results.record, given.response[:, used]
    names = [recipe.label for recipe in encoder.responses] + ["stratum"] * encoder.survival
    if record.response_levels is not None:
        at = -2 if encoder.survival else 0
        if not encoder.responses[at + encoder.survival].scale.levels:
            response[at] = _codes(response[at], record.response_levels, names[at])
    frame = DesignFrame(
        formula=record.formula,
        index=rows.index,
        used=used,
        dropped={},
        response=response,
        response_names=tuple(names),
        response_levels=record.response_levels,
        weights=None if own is None else np.asarray(own)[used],
        offset=None if rows.offset is None else rows.offset[used],
        intercept=True,
        parametric=np.zeros((0, used.sum())),
        parametric_names=(),
        parametric_terms={},
        covariates=np.zeros((0, used.sum())),
        variables=record.variables,
        terms=record.terms,
        encoder=encoder,
        response_ordered=True,
        survival=Survival(len(response) == 4) if encoder.survival else None,
    )
    frame = record.family.read(frame)
    if groups is None and results.group_column in table.names:
        groups = results.group_column
    clusters = None if groups is None else _clusters(table, groups, frame.positions)
    return _held_out(results, frame, eta[:, frame.positions], clusters)


def fold_rows(
    results: AdditiveResults, *, folds: Any, groups: Any, seed: int, n_jobs: int | None
) -> tuple[HeldOut, list[tuple[Ints, Ints]]]:
    """Each training row as predicted by a whole new fit to other folds; and those folds."""
    training = results.training
    training.rows.require_memory("validate() with no test table")
    frame, given = training.rows.frame, training.folds
    if folds is None:
        folds = groups if groups is not None else FOLDS if given is None else given
    splits = training.rows.folds(folds, seed)
    eta = np.full((len(results.record.coefs), frame.nobs), np.nan)
    with limited_threads(n_jobs):
        for train, test in progress(zip(splits.train, splits.test), "Validating", len(splits)):
            fold = _explained(results.model.refit, results, np.flatnonzero(train))
            eta[:, test] = fold.linear_on(frame.take(np.flatnonzero(test)))
    clusters = training.rows.clusters(given, groups) if splits.groups is None else splits.groups
    rows = _held_out(results, frame, eta, clusters)
    if not frame.random:  # Random effects fit their own rows far better, and rightly so.
        rows = replace(rows, apparent=results.linear_on(frame), df=float(results.record.edf.sum()))
    # Rows that this fit dropped may still train another, which is given the same folds.
    unused, pairs = np.flatnonzero(~frame.used), zip(splits.train, splits.test)
    places = [(np.append(frame.positions[a], unused), frame.positions[b]) for a, b in pairs]
    return rows.take(np.flatnonzero(~np.isnan(eta).any(axis=0))), places


def _explained(refit: Callable[..., Any], results: AdditiveResults, rows: Ints) -> Any:
    try:
        return refit(results.record, results.training, rows)
    except AddmodError as error:
        raise DataError(
            f"The model cannot be fitted without one of the folds. {error} Pass more folds, or a "
            "test table."
        ) from error


def _held_out(
    results: AdditiveResults, frame: DesignFrame, eta: Floats, clusters: Ints | None
) -> HeldOut:
    rows, family = observations_of(frame), results.record.family
    return HeldOut(family, rows.response, eta, rows.weights, rows.offset, frame.positions, clusters)


def _codes(values: Floats, levels: tuple[str, ...], name: str) -> Floats:
    """Numbers that the fit took as labels. A test table need not have them all."""
    matches = np.isclose(values[:, None], np.array(levels, float), rtol=1e-13, atol=0)
    if not (known := matches.any(axis=1)).all():
        raise DataError(
            f"The response {quote(name)} is {values[~known][0]:g} in a test row, but the fit knows "
            f"only {listing(levels)}."
        )
    return matches.argmax(axis=1) * 1.0


def _clusters(table: Any, groups: Any, positions: Ints) -> Ints:
    if isinstance(groups, str) and groups in table:
        groups = table.array(table.locate([groups])[0])
    if np.ndim(groups) != 1 or len(groups) != len(table):
        raise OptionError("groups must name a column of the test table, or label each of its rows.")
    return factorize_labels(np.asarray(groups)[positions], "groups")[0]
