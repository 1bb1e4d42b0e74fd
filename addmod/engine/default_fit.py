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
from addmod.engine.newton import Learning, Mode, Scales, find_mode
from addmod.engine.prior import prior_groups
from addmod.terms.basis import Basis
from addmod.terms.finer import pattern_between_knots

NO_TERMS = np.zeros(0, np.int64)

# Multiplications for one posterior. Up to the first, all terms are fitted at once, which lets many
# weak ones matter together. No working set takes more than the second.
_SMALL_WORK, _MOST_WORK = 4e8, 4e9
_MOST_WIDTH = 50_000
_FIRST_TERMS, _LEAST_JOINING = 30, 10
_MOST_ROUNDS = 12
_PROJECTED_ROWS = 15_000
# Terms with fewer degrees of freedom than this between them add nothing to the working set.
_LITTLE_DF = 0.8
# A spline needs more knots if the data keep this share of its roughest column.
_UNRESOLVED = 0.1
# Or if a pattern between its knots is twice what chance gives, and this share of the noise.
_LEAST_PATTERN = 0.0005


@dataclass(frozen=True)
class Candidates:
    """The terms on offer."""

    basis: Basis
    df_given: Bools  # by term
    # Gives some of the terms more knots: those for which it can, and their basis.
    finer: Callable[[Ints], tuple[Ints, Basis]] | None = None
    # By group of the prior: further terms that were searched, and not offered.
    rejected: dict[int, float] | None = None

    def absent(self, terms: Ints) -> dict[int, float]:
        """By group of the prior: how many terms are zero if only `terms` are fitted."""
        left_out = self.basis.is_candidate.copy()
        left_out[terms] = False
        counts = Counter(self.rejected)
        counts.update(dict(enumerate(np.bincount(prior_groups(self.basis)[left_out]).tolist())))
        return dict(counts)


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
        """A flat vector's entries for other `terms`, with `fill` for the new or wider ones."""
        place = dict(zip(self.terms.tolist(), range(len(self.terms))))
        old = np.array([place.get(term, -1) for term in terms.tolist()], np.int64)
        same = (old >= 0) & (np.diff(self.basis.starts)[old] == basis.pieces.width)
        out = np.full((len(self.coefs), basis.width), fill)
        target, source = basis.with_fixed(np.flatnonzero(same)), self.basis.with_fixed(old[same])
        out[:, basis.positions(target)] = self.mode.by_column(values)[
            :, self.basis.positions(source)
        ]
        return out.ravel()

    def start_for(self, terms: Ints, basis: Basis, rebuilt: Ints) -> Floats:
        """Coefficients for other `terms`, with each `rebuilt` one's values on its new columns."""
        start = self.carried(terms, basis, self.mode.coefs, 0.0).reshape(len(self.coefs), -1)
        held = self.mode.likelihood.rows.observations
        held = held.thinned(_PROJECTED_ROWS) if len(rebuilt) else held
        for term in rebuilt:
            old, new = (np.searchsorted(each, [term]) for each in (self.terms, terms))
            values = self.basis.values(old, self.coefs, held) * held.weights / held.weights.sum()
            start[:, basis.positions(new)] = values @ basis.columns(new, held).T
        return start.ravel()


def fit_average(
    likelihood: Likelihood, candidates: Candidates, required: Ints = NO_TERMS
) -> AveragedFit:
    """`likelihood` may be on any basis. The terms in `required` are sure to be in the result's."""
    basis = candidates.basis
    fit, alive = null_fit(likelihood, basis), np.flatnonzero(basis.is_alive)
    if len(alive) == 0:
        return fit
    is_tall = likelihood.rows.nobs > MOST_SAMPLED_ROWS and basis.width <= MOST_COLUMNS
    # Where rows are coupled, each quadratic model costs more, and a working set pays sooner.
    small = _SMALL_WORK / (8 if likelihood.family.needs_all_rows else 1)
    if _fits(fit, basis, alive, small) or is_tall or not likelihood.rows.complete:
        fit = refit(fit, candidates, alive, basis.subset(alive))
    else:
        fit = _grow(fit, candidates, np.union1d(required, alive[basis.keep[alive]]))
    return _with_finer_terms(fit, candidates, required)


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
    total = mode.dispersion * (nobs / information + mode.likelihood.level_variance)
    signal = min(total, family.largest_variance)
    scales = replace(scales, signal=signal, dispersion=mode.dispersion)
    return AveragedFit(NO_TERMS, mode, scales, np.zeros(len(basis)))


def refit(
    fit: AveragedFit,
    candidates: Candidates,
    terms: Ints,
    basis: Basis,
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
        learn=Learning(candidates.df_given[terms], candidates.absent(terms)),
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


def _fits(fit: AveragedFit, basis: Basis, terms: Ints, most: float) -> bool:
    """Whether one posterior takes at most so many multiplications. Ten share the cross-products."""
    width, rows = float(basis.pieces.width[terms].sum()), fit.mode.likelihood.rows.nobs
    solving = len(fit.coefs) * min(width, rows) ** 2 * width
    return width <= _MOST_WIDTH and solving + width**2 * rows / 10 * (width < rows) <= most


def _grow(fit: AveragedFit, candidates: Candidates, required: Ints) -> AveragedFit:
    """Fit a working set, adding the terms that its residuals point to, until they add little."""
    basis, held = candidates.basis, fit.mode.likelihood.rows.observations
    design = Design.on_rows(basis, held, held.weights / held.weights.sum())
    staying, count = required, _FIRST_TERMS
    for _ in range(_MOST_ROUNDS):
        likelihood, others = (
            fit.mode.likelihood,
            np.setdiff1d(np.flatnonzero(basis.is_alive), staying),
        )
        score = likelihood.curvature(fit.mode.coefs).score
        ranked = ranked_terms(
            design, score, others, likelihood.retained_information(fit.mode.coefs, basis)
        )
        while count > _LEAST_JOINING and not _fits(
            fit, basis, np.append(staying, ranked[:count]), _MOST_WORK
        ):
            count = count * 3 // 4
        terms, before = np.union1d(staying, ranked[:count]), np.union1d(required, fit.terms)
        fit = refit(fit, candidates, terms, basis.subset(terms))
        edf, is_new = fit.edf[:-1], ~np.isin(terms, before)
        if count >= len(ranked) or edf[is_new].sum() < _LITTLE_DF:
            break
        matter = _mattering(edf)
        staying = np.union1d(required, terms[matter])
        count = max(int(1.5 * np.count_nonzero(is_new[matter])), _LEAST_JOINING)
    # The terms left out showed less promise than any that was fitted.
    fit.inclusion[ranked[count:]] = fit.mode.inclusion.min() / 2
    return fit


def _mattering(edf: Floats) -> Ints:
    """The places of all terms but those that have little between them."""
    order = np.argsort(edf, kind="stable")
    return order[(edf[order].cumsum() > _LITTLE_DF) | (edf[order] > _LITTLE_DF / 2)]


def ranked_terms(
    design: Design, score: Floats, terms: Ints, retained: Floats | float = 1.0
) -> Ints:
    """`terms`, by how much of the rows' `score` their smoother shapes would explain."""
    return terms[np.argsort(-term_scores(design, score, terms, retained), kind="stable")]


def term_scores(
    design: Design, score: Floats, terms: Ints, retained: Floats | float = 1.0
) -> Floats:
    """By term of `terms`: that amount, in standard deviations above what chance gives."""
    pieces, scores = design.basis.pieces, design.read(terms, np.ascontiguousarray(score), None)
    squares = np.square(scores, out=scores)[:, : len(pieces.gain)].sum(axis=0)
    emphasis = (pieces.gain > 0) / np.sqrt(1 + 2 * pieces.roughness)
    excess = emphasis * (squares / retained / ((score**2).sum() + 1e-300) - 1)
    total, variance = (
        np.bincount(pieces.owner, each, len(pieces)) for each in (excess, emphasis**2)
    )
    return total[terms] / np.sqrt(2 * variance[terms])


def _unresolved(fit: AveragedFit) -> Ints:
    """The terms that need more knots.

    Kept terms, by= terms and those of tall data must show it in their residuals: the first two so
    as to agree with mgcv where it is right, and the last because a second fit takes long.
    """
    basis, mode, rows = fit.basis, fit.mode, fit.mode.likelihood.rows
    roughest = mode.by_column(mode.shrinkage).max(axis=0)[basis.pieces.starts[1:] - 1]
    must_show = (basis.keep & ~basis.pieces.shape.any(axis=1)) | (basis.other >= 0)
    must_show |= rows.nobs > MOST_SAMPLED_ROWS
    unresolved = (roughest > _UNRESOLVED) & ~must_show
    if len(doubtful := np.flatnonzero(must_show & (fit.edf[:-1] > 0.5))):
        curvature = mode.likelihood.curvature(mode.coefs)
        residuals = rows.observations, curvature.score, curvature.weights * mode.dispersion
        for block in doubtful.tolist():
            statistic, df = pattern_between_knots(basis, block, *residuals)
            unresolved[block] = statistic > max(2 * df, _LEAST_PATTERN * rows.nobs)
    return fit.terms[unresolved]


def _with_finer_terms(fit: AveragedFit, candidates: Candidates, required: Ints) -> AveragedFit:
    basis = fit.basis
    if candidates.finer is None or len(unresolved := _unresolved(fit)) == 0:
        return fit
    finer, finer_basis = candidates.finer(unresolved)
    if len(finer) == 0:
        return fit
    stays = basis.keep | np.isin(fit.terms, required)
    stays[_mattering(fit.edf[:-1])] = True
    others = np.flatnonzero(stays & ~np.isin(fit.terms, finer))
    terms = np.append(fit.terms[others], finer)
    order = np.argsort(terms)
    terms, new = terms[order], basis.subset(others).joined(finer_basis).subset(order)
    return refit(fit, candidates, terms, new, fit.start_for(terms, new, finer))
