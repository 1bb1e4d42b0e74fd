"""Tests and selection frequencies, as labelled tables."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Bools, Ints
from addmod.data.cross_products import cross_products
from addmod.data.folds import assign_group_folds
from addmod.data.order import content_order
from addmod.engine.compress import compressed_problem
from addmod.engine.prior import prior_groups
from addmod.engine.problem import Problem
from addmod.inference import stability
from addmod.inference.block_tests import holm
from addmod.inference.fit import Linear
from addmod.inference.reference import Reference
from addmod.inference.term_tests import evidence_of
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.training import Training
from addmod.terms.tensor import PAIR_GROUP

COLUMNS = ["coef", "std_err", "lower", "upper", "pvalue", "unadjusted"]


def smooth_rows(labels: pd.Index, terms: Ints, pvalues: Any, training: Training) -> pd.DataFrame:
    """A term that was not tested has a p-value of one.

    After a search, all the pairs that it covered share half of the level, and the other terms the
    rest. These would otherwise pay for thousands of pairs.
    """
    basis, rejected = training.basis, training.rows.rejected_pairs
    is_pair = (prior_groups(basis) == PAIR_GROUP) & (rejected > 0)
    adjusted, pvalues = np.ones(len(terms)), np.asarray(pvalues)
    for members, unseen in (~is_pair, 0), (is_pair, rejected):
        own, count = members[terms], int((members & basis.is_alive).sum()) + unseen
        adjusted[own] = np.minimum(holm(pvalues[own], count) * (1 + (rejected > 0)), 1)
    table = pd.DataFrame(np.nan, labels, COLUMNS).assign(pvalue=1.0)
    unadjusted = np.where(is_pair[terms], adjusted, pvalues)  # No found pair was named in advance.
    table.iloc[terms, -2:] = np.column_stack([adjusted, unadjusted])
    return table


def coefficient_rows(estimates: Linear, names: pd.Index, alpha: float) -> pd.DataFrame:
    values = [
        estimates.estimate,
        estimates.std_err,
        *estimates.interval(alpha),
        *[estimates.pvalue] * 2,
    ]
    return pd.DataFrame(dict(zip(COLUMNS, values)), names)


def whole_term_rows(record: FitRecord, reference: Reference, unknown: Bools) -> pd.DataFrame:
    """The test of each parametric term of several coefficients. `unknown` ones have no test."""
    evidence, fixed, pvalues = evidence_of(reference), record.basis.fixed, {}
    own = np.searchsorted(
        reference.places, reference.fit.places(np.array([len(reference.fit.basis)]))
    )
    to_params, square = np.kron(np.eye(len(record.coefs)), fixed.to_params), np.ix_(own, own)
    modelled = to_params @ evidence.inverse[square] @ to_params.T * evidence.dispersion
    observed = to_params @ evidence.sandwich[square] @ to_params.T
    if evidence.groups:
        modelled = observed
    places = np.arange(len(to_params)).reshape(len(record.coefs), -1)[:, int(fixed.intercept) :]
    for label, columns in record.parametric_terms.items():
        rows = places[:, columns][:, fixed.estimable[columns]].ravel()
        if len(rows) > 1 and unknown[rows].any():
            pvalues[label] = np.nan
        elif len(rows) > 1:
            square, values = np.ix_(rows, rows), to_params[rows] @ evidence.mean[own]
            floor = 1e-10 * modelled[square].diagonal()
            df = reference.test_df(own[to_params[rows].any(axis=0)], evidence.df)
            pvalues[label] = replace(evidence, df=df).joint_pvalue(
                values, modelled[square], observed[square], floor
            )
    return pd.DataFrame({"pvalue": pvalues, "unadjusted": pvalues}, columns=COLUMNS, dtype=float)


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
    free, frequency = training.basis.is_candidate, counts / len(halves)
    bound = np.where(
        free, stability.false_selection_bound(frequency, size, int(free.sum())), np.nan
    )
    table = pd.DataFrame({"frequency": frequency, "false_selections": bound}, labels)
    table = table.sort_values("frequency", ascending=False, kind="stable")
    table.attrs["size"] = size
    return table


def _halves(
    training: Training, pairs: int, groups: Ints | None, seed: int
) -> tuple[Callable[[Bools], Problem], list[Bools]]:
    """Masks, and how to make a problem of one. They pick rows or, of tall data, parts."""
    rows, basis, family = training.rows, training.basis, training.family
    sizes = None if groups is None else np.bincount(groups)
    if training.penalized.stays_on_rows:
        order = content_order(rows.frame) if sizes is None else np.argsort(sizes, kind="stable")
        units = slice(None) if groups is None else groups
        halves = stability.complementary_halves(order, pairs, seed)
        return training.penalized.problem.on, [half[units] for half in halves]
    count = min(stability.PARTS, rows.nobs if sizes is None else len(sizes))
    parts = (
        rows.parts(count, seed) if sizes is None else assign_group_folds(sizes, count, seed)[groups]
    )
    coefs, information = training.penalized.start
    if not family.is_linear:
        coefs, estimate = coefs.copy(), training.estimate
        coefs[:, basis.positions(basis.with_fixed(estimate.terms))] = estimate.coefs
    sums = rows.total(
        partial(cross_products, basis, family=family, coefs=coefs, count=count), parts
    )
    compress = partial(
        compressed_problem, basis, family=family, coefs=coefs, information=information
    )
    restrict = partial(stability.problem_of_parts, compress, sums)
    return restrict, stability.complementary_halves(np.arange(count), pairs, seed)
