"""From a formula and a table to the samples that graphs are fitted to: one, or one a group."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints
from addmod.copula.checks import (
    check_not_walks,
    check_observations,
    copied_rows,
    serial_correlation,
)
from addmod.copula.estimate import CorrelationEstimate
from addmod.errors import DataError, OptionError
from addmod.formula import DesignFrame, formula_shape
from addmod.formula.recipes import require_columns
from addmod.formula.tables import open_table
from addmod.formula.wording import quote, spelling
from addmod.models.adjustment import AdjustedFrame, adjusted_frame
from addmod.models.graph.candidates import Candidates, GraphOptions

_MOST_GROUPS = 20
_LEAST_GROUP_ROWS = 10
_LEAST_FREE_ROWS = 5


def read_frame(
    formula: str, data: Any, adjust: str | None, by: str | None, missing: str, context: Any
) -> AdjustedFrame:
    if by is not None:
        formula_shape(formula)  # A fault in the text is shown as the user wrote it.
        if not isinstance(by, str):
            raise OptionError(f"by must be the name of one column, not a {type(by).__name__}.")
        require_columns(open_table(data), [by])
        formula = f"{formula} + {spelling(by)} - {spelling(by)}"  # whether or not a dot holds it
    adjusted = adjusted_frame(
        formula, data, adjust, model="graph", missing=missing, context=context
    )
    check_observations(adjusted.frame.covariates, adjusted.frame.variables.names, "A graph")
    return adjusted


def split_samples(
    adjusted: AdjustedFrame,
    data: Any,
    by: str | None,
    options: GraphOptions,
    method: str,
    independent: bool,
) -> dict[Any, Candidates]:
    """The samples by level of `by`, or the only one under the key None."""
    frame, covariates, _ = adjusted
    if by is None:
        return {None: _sample(frame, covariates, options, method, independent)}
    samples, groups = {}, _group_rows(frame, data, by)
    unlabelled = frame.nobs - sum(map(len, groups.values()))
    dropped = frame.dropped | ({"no group": unlabelled} if unlabelled else {})
    for level, rows in groups.items():
        part = replace(frame.take(rows), dropped=dropped)
        try:
            check_observations(part.covariates, options.names, "A graph")
            own = _orthonormal(covariates[:, rows])
            samples[level] = _sample(part, own, options, method, independent)
        except DataError as error:
            raise DataError(f"Where {quote(by)} is {quote(level)}: {error}") from None
    return samples


def _group_rows(frame: DesignFrame, data: Any, by: str) -> dict[Any, Ints]:
    table = open_table(data)
    labels = pd.Series(table.array(table.locate([by])[0])).iloc[frame.positions]
    codes, levels = pd.factorize(labels, sort=True)
    if not 2 <= len(levels) <= _MOST_GROUPS:
        raise DataError(
            f"by= compares 2 to {_MOST_GROUPS} groups, and {quote(by)} has {len(levels):,}. "
            "To hold a covariate fixed, use adjust=."
        )
    groups: dict[Any, Ints] = {
        level: np.flatnonzero(codes == code) for code, level in enumerate(levels.tolist())
    }
    for level, rows in groups.items():
        if len(rows) < _LEAST_GROUP_ROWS:
            raise DataError(
                f"Where {quote(by)} is {quote(level)} there are {len(rows)} rows, and a group "
                f"needs {_LEAST_GROUP_ROWS}. Merge it with another, or leave it out."
            )
    return groups


def _sample(
    frame: DesignFrame, covariates: Floats, options: GraphOptions, method: str, independent: bool
) -> Candidates:
    if not independent and (copied := copied_rows(frame.covariates)).any():
        dropped = frame.dropped | {"repeated": int(copied.sum())}
        frame = replace(frame.take(np.flatnonzero(~copied)), dropped=dropped)
        covariates = _orthonormal(covariates[:, ~copied])
    if len(covariates) and frame.nobs - len(covariates) < _LEAST_FREE_ROWS:
        raise DataError(f"adjust= leaves too few of {frame.nobs} rows. Use fewer covariates.")
    estimate = CorrelationEstimate.from_values(frame.covariates, method, covariates)
    # A smooth trend in time is harmless once it is adjusted for.
    serial = 0.0 if independent else serial_correlation((estimate.residuals or estimate).values)
    check_not_walks(serial, frame.nobs)
    if serial > 3 / np.sqrt(frame.nobs):  # three standard errors
        return Candidates(options, estimate.as_series(), frame, serial)
    return Candidates(options, estimate, frame)


def _orthonormal(covariates: Floats) -> Floats:
    """A basis of the centred covariates, some of which may not vary on these rows."""
    if not len(covariates):
        return covariates
    centred = covariates - covariates.mean(axis=1, keepdims=True)
    _, lengths, axes = np.linalg.svd(centred, full_matrices=False)
    return np.asarray(axes[lengths > 1e-4] * np.sqrt(covariates.shape[1]))
