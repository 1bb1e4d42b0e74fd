"""The default fit: the posterior mean under a learnt prior, on the terms that could matter."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.data.cross_products import MOST_COLUMNS
from addmod.data.observations import MOST_SAMPLED_ROWS
from addmod.engine.design import Design
from addmod.engine.likelihood import Likelihood
from addmod.engine.newton import Learning, Mode, Outside, Scales, find_mode
from addmod.engine.prior import Evidence, Mixture, Sizes, prior_groups
from addmod.terms.basis import Basis

NO_TERMS = np.zeros(0, np.int64)

# Multiplications for one posterior: below the first all terms are fitted at once, and no working
# set grows beyond the second.
_SMALL_WORK, _MOST_WORK = 2e8, 4e9
_FIRST_TERMS = 30
_SCORED_TERMS = 500
_MOST_ROUNDS = 12
# The working set is complete once its newest terms hold less than this share of its df.
_LITTLE_GAIN = 0.05
# A term with fewer degrees of freedom leaves the working set.
_NEGLIGIBLE_DF = 0.01
# A spline needs more knots if the data keep this share of its roughest column.
_UNRESOLVED = 0.2


@dataclass(frozen=True)
class Candidates:
    """The terms on offer."""

    basis: Basis
    df_given: Bools  # by term
    # Gives some of the terms more knots: those for which it can, and their basis.
    finer: Callable[[Ints], tuple[Ints, Basis]] | None = None
    # By group of the prior: further terms that were searched, and not offered.
    rejected: dict[int, float] | None = None


@dataclass(frozen=True)
class AveragedFit:
    """The average over which terms matter. Those that are not among `terms` have next to none."""

    terms: Ints  # of the candidates, in the order of `basis`
    mode: Mode
    scales: Scales
    inclusion: Floats  # by candidate

    @property
    def basis(self) -> Basis:
        return self.mode.likelihood.basis

    @property
    def coefs(self) -> Floats:
        """Predictor by column."""
        return self.mode.by_column(self.mode.coefs)

    @cached_property
    def edf(self) -> Floats:
        """By block of the basis."""
        return self.by_block(self.mode.shrinkage)

    def by_block(self, values: Floats) -> Floats:
        totals = np.append(0.0, self.mode.by_column(values).sum(axis=0).cumsum())
        return np.diff(totals[self.basis.starts])

    def places(self, blocks: Ints) -> Ints:
        """Where the blocks' coefficients lie in the mode's flat vectors."""
        every = self.mode.by_column(np.arange(len(self.mode.coefs), dtype=float))
        return every[:, self.basis.positions(blocks)].ravel().astype(np.int64)

    def extended_basis(self, whole: Basis, terms: Ints) -> Basis:
        """Of `terms` of the candidates' basis, in order, with the knots that they have here."""
        inside = np.isin(terms, self.terms)
        own = self.basis.subset(np.searchsorted(self.terms, terms[inside]))
        order = np.argsort(np.append(terms[inside], terms[~inside]))
        return own.joined(whole.subset(terms[~inside])).subset(order)

    def carried(self, terms: Ints, basis: Basis, values: Floats, fill: float) -> Floats:
        """A flat vector's entries for other `terms`, with `fill` for those that are new or wider."""
        place = dict(zip(self.terms.tolist(), range(len(self.terms))))
        old = np.array([place.get(term, -1) for term in terms.tolist()], np.int64)
        same = (old >= 0) & (np.diff(self.basis.starts)[old] == basis.pieces.width)
        out = np.full((len(self.coefs), basis.width), fill)
        target, source = basis.with_fixed(np.flatnonzero(same)), self.basis.with_fixed(old[same])
        out[:, basis.positions(target)] = self.mode.by_column(values)[
            :, self.basis.positions(source)
        ]
        return out.ravel()


def fit_average(
    likelihood: Likelihood, candidates: Candidates, required: Ints = NO_TERMS
) -> AveragedFit:
    """`likelihood` may be on any basis. The terms in `required` are sure to be in the result's."""
    basis = candidates.basis
    fit, alive = null_fit(likelihood, basis), np.flatnonzero(basis.is_alive)
    outside = Outside(None, candidates.rejected or {})
    if len(alive) == 0:
        return fit
    is_tall = likelihood.rows.nobs > MOST_SAMPLED_ROWS and basis.width <= MOST_COLUMNS
    if is_tall or not likelihood.rows.complete or _work(fit, basis, alive) <= _SMALL_WORK:
        fit = refit(fit, candidates, alive, basis.subset(alive), outside)
    else:
        fit, outside = _grow(fit, candidates, np.union1d(required, alive[basis.keep[alive]]))
    return _with_finer_terms(fit, candidates, outside)


def null_fit(likelihood: Likelihood, basis: Basis) -> AveragedFit:
    """Of the parametric terms alone."""
    likelihood = likelihood.on(basis.subset(NO_TERMS))
    start, held = likelihood.start(), likelihood.rows.observations
    information, nobs = likelihood.information(start), likelihood.rows.nobs
    size = float(
        np.mean(
            held.predictor(likelihood.basis, start.reshape(likelihood.family.predictors, -1)) ** 2
        )
    )
    least = 1e-26 * size * information / nobs + 1e-200
    scales = Scales(information, 1.0, 1.0, least)
    mode = find_mode(likelihood, scales, start, variances=np.full(len(start), np.inf))
    family = mode.likelihood.family
    signal = min(mode.dispersion * nobs / information, family.largest_variance)
    scales = replace(scales, signal=signal, dispersion=mode.dispersion)
    return AveragedFit(NO_TERMS, mode, scales, np.zeros(len(basis)))


def refit(
    fit: AveragedFit,
    candidates: Candidates,
    terms: Ints,
    basis: Basis,
    outside: Outside,
    start: Floats | None = None,
) -> AveragedFit:
    """Of `terms`, whose columns are `basis`, from the variances of `fit` and its coefficients."""
    variances = fit.carried(terms, basis, fit.mode.variances, np.nan)
    if start is None:
        start = fit.carried(terms, basis, fit.mode.coefs, 0.0)
    else:
        noise = fit.mode.dispersion / fit.scales.information
        variances = np.where(np.isnan(variances), start**2 + noise, variances)
    mode = find_mode(
        fit.mode.likelihood.on(basis),
        fit.scales,
        start,
        learn=Learning(candidates.df_given[terms], outside),
        variances=variances,
        dispersion=fit.mode.dispersion,
    )
    inclusion = np.pad(fit.inclusion, (0, len(candidates.basis) - len(fit.inclusion)))
    inclusion[terms] = mode.inclusion
    return AveragedFit(terms, mode, fit.scales, inclusion)


def with_variances(fit: AveragedFit, terms: Ints, basis: Basis, floor: Floats) -> AveragedFit:
    """The mode of `terms` under the prior of `fit`, raised to `floor` by column of the terms."""
    variances = fit.carried(terms, basis, fit.mode.variances, 0.0).reshape(len(fit.coefs), -1)
    least = 1e-7 * fit.mode.dispersion / fit.scales.information
    variances[:, : len(floor)] = np.maximum(variances[:, : len(floor)], floor + least)
    mode = find_mode(
        fit.mode.likelihood.on(basis),
        fit.scales,
        fit.carried(terms, basis, fit.mode.coefs, 0.0),
        variances=variances.ravel(),
        dispersion=fit.mode.dispersion,
    )
    return AveragedFit(terms, mode, fit.scales, fit.inclusion)


def _work(fit: AveragedFit, basis: Basis, terms: Ints) -> float:
    """Multiplications for one posterior; cross-products count as their share of ten."""
    width, rows = float(basis.pieces.width[terms].sum()), fit.mode.likelihood.rows.nobs
    solving = len(fit.coefs) ** 3 * min(width, rows) ** 2 * width
    return solving + width**2 * rows / 10 * (width < rows)


def _grow(fit: AveragedFit, candidates: Candidates, required: Ints) -> tuple[AveragedFit, Outside]:
    """Fit a working set, adding the terms that its residuals point to, until they add little."""
    basis, held = candidates.basis, fit.mode.likelihood.rows.observations
    design = Design.on_rows(basis, held, held.weights / held.weights.sum())
    for _ in range(_MOST_ROUNDS):
        staying = np.union1d(required, fit.terms[fit.edf[:-1] > _NEGLIGIBLE_DF])
        ranked, estimate, variance = _ranked_terms(fit, design, staying)
        count = max(_FIRST_TERMS, len(staying))
        while count > 1 and _work(fit, basis, np.append(staying, ranked[:count])) > _MOST_WORK:
            count = count * 3 // 4
        joining, scored = ranked[:count], ranked[count : count + _SCORED_TERMS]
        absent = Counter(candidates.rejected)
        absent.update(
            dict(enumerate(np.bincount(prior_groups(basis)[ranked[count + len(scored) :]])))
        )
        outside = Outside(_evidence(fit, basis, scored, estimate, variance), dict(absent))
        terms, before = np.union1d(staying, joining), fit
        fit = refit(fit, candidates, terms, basis.subset(terms), outside)
        fit.inclusion[ranked[count:]] = 0.0
        fit.inclusion[scored] = fit.mode.outside_inclusion
        gained = fit.edf[:-1][~np.isin(terms, np.union1d(required, before.terms))].sum()
        if count >= len(ranked) or gained < _LITTLE_GAIN * max(fit.edf.sum(), 10):
            break
    return fit, outside


def _ranked_terms(fit: AveragedFit, design: Design, inside: Ints) -> tuple[Ints, Floats, float]:
    """The other terms, by how much of the residuals they would explain.

    Also gives rough estimates of every column's coefficients, and their variance.
    """
    likelihood, pieces = fit.mode.likelihood, design.basis.pieces
    curvature = likelihood.curvature(fit.mode.coefs)
    information = curvature.weights.sum() * max(1 - fit.edf.sum() / likelihood.rows.nobs, 0.01)
    terms = np.setdiff1d(np.flatnonzero(design.basis.is_alive), inside)
    estimate = design.read(terms, np.ascontiguousarray(curvature.score), None)
    estimate /= information
    variance = fit.mode.dispersion / information
    emphasis = (pieces.gain > 0) / np.sqrt(1 + 2 * pieces.roughness)
    excess = emphasis * ((estimate[:, : len(emphasis)] ** 2).mean(axis=0) - variance)
    total, spread = (np.bincount(pieces.owner, each, len(pieces)) for each in (excess, emphasis**2))
    order = np.argsort(-total[terms] / np.sqrt(spread[terms]), kind="stable")
    return terms[order], estimate, variance


def _evidence(
    fit: AveragedFit, basis: Basis, terms: Ints, estimate: Floats, variance: float
) -> Evidence | None:
    if len(terms) == 0:
        return None
    own = estimate[:, basis.positions(terms)]
    sizes = Sizes.between(fit.mode.dispersion / fit.scales.information, fit.scales.signal)
    mixture = Mixture(basis.subset(terms), np.arange(len(terms)))
    return mixture.evidence(sizes, own, np.full_like(own, variance))


def _with_finer_terms(fit: AveragedFit, candidates: Candidates, outside: Outside) -> AveragedFit:
    basis, mode = fit.basis, fit.mode
    roughest = mode.by_column(mode.shrinkage).max(axis=0)[basis.pieces.starts[1:] - 1]
    if candidates.finer is None or not (unresolved := roughest > _UNRESOLVED).any():
        return fit
    finer, finer_basis = candidates.finer(fit.terms[unresolved])
    if len(finer) == 0:
        return fit
    others = np.flatnonzero(~np.isin(fit.terms, finer))
    terms = np.append(fit.terms[others], finer)
    order = np.argsort(terms)
    terms, new = terms[order], basis.subset(others).joined(finer_basis).subset(order)
    start = fit.carried(terms, new, mode.coefs, 0.0).reshape(len(fit.coefs), -1)
    held = mode.likelihood.rows.observations
    for block in np.searchsorted(terms, finer)[:, None]:
        curve = basis.values(block, fit.coefs, held) * held.weights / held.weights.sum()
        start[:, new.positions(block)] = curve @ new.columns(block, held).T
    return refit(fit, candidates, terms, new, outside, start.ravel())
