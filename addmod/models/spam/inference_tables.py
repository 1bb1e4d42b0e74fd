"""Tests and selection frequencies, as labelled tables."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Bools, Ints
from addmod.data.folds import content_order, deal
from addmod.engine.compress import cross_products
from addmod.engine.problem import Problem
from addmod.engine.reference import Reference
from addmod.errors import DataError, OptionError
from addmod.inference import stability
from addmod.inference.block_tests import KNOWN_SCALE_DF, Evidence, holm, reference_df, wald_test
from addmod.inference.double_selection import TermTests
from addmod.inference.row_sample import RowSample
from addmod.inference.uncertainty import half_width
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.posed_model import PosedModel
from addmod.models.regression.results import Training
from addmod.terms.pieces import starts_of

COLUMNS = ["coef", "std_err", "lower", "upper", "pvalue", "unadjusted"]


def group_codes(model: PosedModel, groups: Any, default: Ints | None = None) -> Ints | None:
    """`groups` is a column's name, or one label for each row of the data."""
    if groups is not None or default is not None:
        model._check_in_memory("Allowing for groups, given as groups= or as folds=,")
    if groups is None:
        return default
    frame = model.frame
    if not isinstance(groups, str):
        foreign = isinstance(groups, pd.Series) and not groups.index.equals(frame.index)
        if np.ndim(groups) != 1 or len(groups) != len(frame.used) or foreign:
            raise OptionError(
                "groups must be a column's name, or a label for each of the data's rows."
            )
    labels = frame.column(groups) if isinstance(groups, str) else np.asarray(groups)[frame.used]
    codes, names = pd.factorize(np.asarray(labels), sort=True)
    if (codes < 0).any() or len(names) < 2:
        raise DataError("groups needs at least two groups, and no missing label.")
    return codes


def row_sample(training: Training, groups: Ints | None) -> RowSample:
    model = training.model
    rows = model._rows.sample() if groups is None else model._observations
    return RowSample(rows, model._family, groups)


def usual_smooth_tests(reference: Reference) -> pd.DataFrame:
    """By position of term: mgcv's reference df, statistic per df, and p-value."""
    refit, problem = reference.refit, reference.problem
    starts = starts_of(reference.basis.pieces.width[refit.terms])
    ranks = reference_df(refit.covariance / refit.dispersion, refit.precisions, starts)
    estimated = problem.has_free_scale or refit.dispersion != 1
    df = reference.residual_df if estimated else KNOWN_SCALE_DF
    # The test is of a term's values, weighted as the fit weights them.
    rooted = problem.design.columns(refit.terms) * np.sqrt(reference.weights)
    rows = []
    for rank, own in zip(np.maximum(ranks, 1), map(slice, starts[:-1], starts[1:])):
        root = np.asarray(np.linalg.qr(rooted[own].T, mode="r"))
        values, covariance = root @ refit.coefs[0, own], root @ refit.covariance[own, own] @ root.T
        rows.append((rank, *wald_test(values, covariance, min(rank, len(values)), df)))
    return pd.DataFrame(rows, refit.terms, ["ref_df", "F", "pvalue"], dtype=float)


def smooth_rows(labels: pd.Index, terms: Ints, pvalues: Any, family_size: int) -> pd.DataFrame:
    """A term that was not tested has a p-value of one."""
    table = pd.DataFrame(np.nan, labels, COLUMNS).assign(pvalue=1.0)
    table.iloc[terms, -2:] = np.column_stack([holm(np.asarray(pvalues), family_size), pvalues])
    return table


def parametric_rows(
    record: FitRecord, tests: TermTests, params: pd.Series, alpha: float
) -> pd.DataFrame:
    """Each coefficient; then each term of several coefficients, as a whole."""
    evidence, fixed = tests.fixed, record.basis.fixed
    own, to_params = slice(len(evidence.spread) - fixed.width, None), fixed.to_params
    coefs = to_params @ evidence.posterior.mean[own]
    modelled = (
        to_params @ evidence.posterior.covariance[own, own] @ to_params.T * evidence.dispersion
    )
    observed = to_params @ evidence.sandwich(own) @ to_params.T

    def pvalue(rows: Any) -> float:
        square = np.ix_(rows, rows)
        floor = 1e-10 * modelled[square].diagonal()
        return evidence.joint_pvalue(coefs[rows], modelled[square], observed[square], floor)

    variance = np.maximum(modelled.diagonal(), observed.diagonal())
    reach = _reach(evidence, variance, observed.diagonal(), alpha)
    pvalues = [pvalue([row]) for row in range(len(coefs))]
    values = [coefs, np.sqrt(variance), coefs - reach, coefs + reach, pvalues, pvalues]
    table = pd.DataFrame(dict(zip(COLUMNS, values)), params.index).where(params.notna(), axis=0)
    for label, columns in record.parametric_terms.items():
        rows = np.arange(len(fixed.centre))[columns][fixed.estimable[columns]] + fixed.intercept
        if len(rows) > 1 and label not in table.index:
            table.loc[label, ["pvalue", "unadjusted"]] = pvalue(rows)
    return table


def _reach(evidence: Evidence, variance: Any, observed: Any, alpha: float) -> Any:
    reach = half_width(0 * variance, variance, alpha, evidence.df)
    if evidence.groups is None:
        return reach
    return np.maximum(reach, half_width(0 * variance, observed, alpha, evidence.groups - 1))


def stability_table(
    training: Training,
    labels: pd.Index,
    size: int,
    pairs: int,
    groups: Ints | None,
    seed: int,
    n_jobs: int | None,
) -> pd.DataFrame:
    restrict, halves = _halves(training, pairs, groups, seed)
    counts = stability.selection_counts(restrict, halves, training.method, size, n_jobs)
    basis, frequency = training.problem.design.basis, counts / len(halves)
    free = ~basis.keep & (basis.pieces.width > 0)
    bound = np.where(
        free, stability.false_selection_bound(frequency, size, int(free.sum())), np.nan
    )
    table = pd.DataFrame({"frequency": frequency, "false_selections": bound}, labels)
    table.attrs["size"] = size
    return table


def _halves(
    training: Training, pairs: int, groups: Ints | None, seed: int
) -> tuple[Callable[[Bools], Problem], list[Bools]]:
    """Masks, and how to make a problem of one. They pick rows or, of tall data, parts."""
    model, problem = training.model, training.problem
    rows = model._rows
    by_size = None if groups is None else np.argsort(np.bincount(groups), kind="stable")
    if problem.design.rows is not None:
        order = content_order(rows.frame) if by_size is None else by_size
        units = slice(None) if groups is None else groups
        return problem.on, [
            half[units] for half in stability.complementary_halves(order, pairs, seed)
        ]
    basis, count = (
        problem.design.basis,
        min(stability.PARTS, rows.nobs if by_size is None else len(by_size)),
    )
    parts = rows.parts(count, seed) if by_size is None else deal(by_size, count, seed)[groups]
    coefs = training.estimate.dense_coefs(basis)
    sums = rows.total(
        partial(cross_products, basis, family=model._family, coefs=coefs, count=count), parts
    )
    restrict = partial(stability.problem_of_parts, problem, sums, model._family, coefs)
    return restrict, stability.complementary_halves(np.arange(count), pairs, seed)
