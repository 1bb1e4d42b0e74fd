"""Priors under which one block's estimate is free of the shrinkage of the others.

Whatever shrinkage leaves of a term's effect passes to the terms that it predicts. So a term that
predicts the tested block is allowed to matter to the response as much as it matters to that block.
This is double selection (Belloni, Chernozhukov and Hansen, 2014), with priors in place of lassos.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.data.observations import Observations, Rows
from addmod.engine.default_fit import (
    AveragedFit,
    Candidates,
    fit_average,
    ranked_terms,
    term_scores,
    with_variances,
)
from addmod.engine.design import Design
from addmod.runtime.parallel import run_jobs
from addmod.terms.basis import Basis
from addmod.terms.pieces import Kind

# A tested curve may bend: its columns' precisions are at most this times roughness and information.
_LOOSE_CURVE = 0.15
_LOOSE_LINE = 1e-6
_LEAST_DF = 0.01  # of a term in the fit of a tested column, if it is to count
_MOST_ROWS = 10_000
_NEAREST, _MOST_HELD = 20, 30
_FEW_TARGETS = 3  # Of more parametric columns, only those that seem confounded are fitted.


def loose_variances(fit: AveragedFit, basis: Basis) -> Floats:
    """By column of the terms of `basis`: variances that leave lines free, and rule out no curve."""
    precisions = np.maximum(_LOOSE_CURVE * basis.pieces.roughness, _LOOSE_LINE)
    # A factor's levels keep their prior, or they would take over all that is constant within them.
    is_curve = basis.pieces.kind[basis.pieces.owner] != Kind.FACTOR
    return is_curve * fit.mode.dispersion / (fit.scales.information * precisions)


def with_all_terms(fit: AveragedFit, whole: Basis) -> AveragedFit:
    """For many rows to a term: every term is there, and free to take any shape of another."""
    terms = np.flatnonzero(whole.is_alive)
    basis = fit.extended_basis(whole, terms)
    quadratic, (owner, starts) = fit.mode.quadratic, (basis.pieces.owner, basis.pieces.starts)
    if len(terms) > len(fit.terms):
        coefs = fit.carried(terms, basis, fit.mode.coefs, 0.0)
        quadratic = fit.mode.likelihood.on(basis).expand(coefs)
    leading = np.flatnonzero(np.arange(len(owner)) - starts[owner] < 2)
    lengths = np.sqrt(quadratic.diagonal[: len(owner)]) + 1e-150
    shared = (
        quadratic.block(leading, np.arange(len(owner))) / np.outer(lengths[leading], lengths)
    ) ** 2
    shared[owner[leading, None] == owner] = 0.0
    chance = 2 * np.log(len(leading) + 1) / fit.mode.likelihood.rows.nobs
    beyond_chance = np.maximum(shared.max(axis=0, initial=0.0) - chance, 0)
    floor = loose_variances(fit, basis) + beyond_chance * _residual_variance(fit)
    floor += (
        fit.mode.dispersion / fit.scales.information * (basis.pieces.kind[owner] == Kind.FACTOR)
    )
    return with_variances(fit, terms, basis, floor)


class Controls:
    """Finds the terms that predict a tested block, among all of `whole`."""

    def __init__(self, fit: AveragedFit, whole: Basis, rows: Observations) -> None:
        self._fit, self._whole, self._rows = fit, whole, rows.thinned(_MOST_ROWS)
        rows, family = self._rows, fit.mode.likelihood.family
        at_fit = rows.response, rows.predictor(fit.basis, fit.coefs), rows.weights
        self._weights = family.curvature(*at_fit, expected=True).weights + 1e-12 * rows.weights
        self._design = Design.on_rows(whole, rows, rows.weights / rows.weights.sum())
        # A kept factor stands for random levels, which confound nothing.
        self._is_control = whole.is_alive & ~(whole.keep & (whole.pieces.kind == Kind.FACTOR))

    def fit_for(self, term: int | None) -> AveragedFit:
        """For the test of one term, or for None of the parametric terms."""
        fit, whole, rows = self._fit, self._whole, self._rows
        others = np.setdiff1d(np.flatnonzero(self._is_control), [] if term is None else [term])
        if term is None:
            columns = whole.fixed.columns(rows.parametric)[int(whole.fixed.intercept) :]
            targets = whole.fixed.mixing.T[whole.fixed.estimable] @ columns  # Peculiar to each.
            if len(targets) > _FEW_TARGETS and len(others):
                targets = targets[[self._is_predictable(each, others) for each in targets]]
            held = fit.terms
        else:
            own = fit.extended_basis(whole, np.array([term]))
            targets = own.columns(np.array([0]), rows)[own.pieces.gain > 0][:2]
            largest = np.argsort(-fit.edf[:-1], kind="stable")[:_MOST_HELD]
            held = np.union1d(fit.terms[largest], fit.terms[fit.basis.keep | (fit.edf[:-1] > 0.5)])
            # Many terms are tested, so each looks only among those that it resembles most.
            ranked = [
                ranked_terms(self._design, each[None] * self._weights, others) for each in targets
            ]
            others = np.unique([each[:_NEAREST] for each in ranked]).astype(np.int64)
        controls = fit.extended_basis(whole, others)
        fixed = whole.fixed.without_slopes() if term is None else whole.fixed
        controls = replace(controls, fixed=fixed, keep=others < 0, unpenalized=others < 0)
        return self._loosened(controls, others, targets, held, term)

    def _is_predictable(self, target: Floats, others: Ints) -> bool:
        """Whether one of the terms, or all of them together, say more of it than chance would."""
        score = (target - np.average(target, weights=self._weights)) * self._weights
        scores = term_scores(self._design, score[None], others)
        return bool(scores.max() > 2 + np.log(len(others)) or scores.sum() > 2 * len(others) ** 0.5)

    def _loosened(
        self, controls: Basis, others: Ints, targets: Floats, held: Ints, term: int | None
    ) -> AveragedFit:
        fit, whole, rows, weights = self._fit, self._whole, self._rows, self._weights
        shares = np.zeros(controls.pieces.starts[-1])
        job = partial(_shares, fit, controls, rows, weights)
        for own in run_jobs(job, targets if len(others) else (), n_jobs=None):
            shares = np.maximum(shares, own)
        needed = np.bincount(controls.pieces.owner, shares, len(others)) > 0
        terms = np.union1d(np.union1d(held, others[needed]), [] if term is None else [term]).astype(
            int
        )
        basis = fit.extended_basis(whole, terms)
        floor = np.zeros(basis.pieces.starts[-1])
        columns_needed = controls.positions(np.flatnonzero(needed))
        floor[basis.positions(np.searchsorted(terms, others[needed]))] = shares[columns_needed]
        floor *= fit.mode.dispersion * (1 / weights.mean() + fit.mode.likelihood.level_variance)
        if term is not None:
            span = basis.span(int(np.searchsorted(terms, term)))
            noise = fit.mode.dispersion / fit.scales.information
            floor[span] = np.maximum(loose_variances(fit, basis)[span], noise)
        return with_variances(fit, terms, basis, floor)


def _residual_variance(fit: AveragedFit) -> float:
    """Of one row's working response."""
    likelihood = fit.mode.likelihood
    return fit.mode.dispersion * likelihood.rows.nobs / likelihood.information(fit.mode.coefs)


def _shares(
    tested: AveragedFit, controls: Basis, rows: Observations, weights: Floats, target: Floats
) -> Floats:
    """By column: its squared coefficient for `target`, over the variance that all leave of that."""
    data = replace(rows, response=target[None], weights=weights / weights.mean(), offset=0 * target)
    candidates = Candidates(controls, np.zeros(len(controls), bool))
    fit = fit_average(tested.mode.likelihood.of_least_squares(Rows(data), controls), candidates)
    blocks: Ints = np.flatnonzero(fit.edf[:-1] > _LEAST_DF)
    shares = np.zeros(controls.pieces.starts[-1])
    squares = (fit.mode.coefs**2 + fit.mode.averaging)[fit.places(blocks)]
    left = fit.mode.dispersion * (1 + fit.mode.likelihood.level_variance)
    shares[controls.positions(fit.terms[blocks])] = np.minimum(squares / left, 1e4)
    return shares
