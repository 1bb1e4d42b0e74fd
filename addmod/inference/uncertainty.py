"""How far an estimate may be from the truth, in a form that needs no training rows.

The truth is taken to follow the posterior of a reference fit. An estimate's error then has three
parts: that posterior's spread, the distance to its mean, and the terms that both left out.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.engine.estimator import Estimate
from addmod.engine.posterior import invert, solve_posterior
from addmod.engine.reference import Reference
from addmod.storage.records import storable
from addmod.terms.basis import Basis
from addmod.terms.pieces import starts_of

# Beyond this many columns, predictions use the covariance within terms alone.
_MOST_JOINT_COLUMNS = 500
_MOST_RIVALS = 50
_ROWS_PER_RIVAL = 15
_MOST_DROPPED_CURVES = 30
# Weak terms are dropped when noise happens to hide them, so their scores understate them. This
# many coefficients' worth of variance makes up for it.
_UNSEEN = 10


@storable("blocks")
@dataclass(frozen=True)
class BlockDiagonal:
    sizes: Ints
    values: Floats

    @classmethod
    def of(cls, blocks: Sequence[Floats]) -> BlockDiagonal:
        sizes = np.array([len(block) for block in blocks], np.int64)
        return cls(sizes, np.concatenate([np.zeros(0), *(block.ravel() for block in blocks)]))

    def __getitem__(self, block: int) -> Floats:
        first, size = self._starts[block], self.sizes[block]
        return self.values[first : first + size**2].reshape(size, size)

    def variances(self, columns: Floats) -> Floats:
        """Of the combinations in `columns`, which is column by point."""
        total = np.zeros(columns.shape[1])
        for block, part in enumerate(np.split(columns, self.sizes.cumsum()[:-1])):
            total += np.einsum("ai,ai->i", self[block] @ part, part)
        return np.maximum(total, 0)

    @cached_property
    def _starts(self) -> Ints:
        return starts_of(self.sizes**2)


@storable("curve_uncertainty")
@dataclass(frozen=True)
class CurveUncertainty:
    """For single terms. `terms` are the active ones, then the likeliest of those dropped."""

    terms: Ints
    shift: Floats  # by column of `terms`: the reference less the estimate
    covariance: BlockDiagonal  # by term of `terms`
    dropped_basis: Basis  # of the dropped among `terms`
    sizes: Floats  # by term of the model: the root mean square that a dropped one may have

    def locate(self, term: int, active_basis: Basis) -> tuple[Basis, int] | None:
        """The basis that holds one of `terms`, and its block there."""
        for at in np.flatnonzero(self.terms == term).tolist():
            beyond = at - len(active_basis)
            return (active_basis, at) if beyond < 0 else (self.dropped_basis, beyond)
        return None

    def errors(self, term: int, columns: Floats) -> tuple[Floats, Floats]:
        """The shift and the variance of one of `terms`, at the points of its `columns`."""
        at = int(np.argmax(self.terms == term))
        first = self.covariance.sizes[:at].sum()
        shift = self.shift[first : first + len(columns)] @ columns
        return shift, BlockDiagonal.of([self.covariance[at]]).variances(columns)


@storable("mean_uncertainty")
@dataclass(frozen=True)
class MeanUncertainty:
    """For the linear predictor, on the blocks and columns of the estimate's own basis."""

    shift: Floats
    blocks: Ints  # those that `covariance` spans; the fixed block is last
    covariance: BlockDiagonal
    omitted: float  # the mean square of what no active term can describe
    dispersion: float
    residual_df: float


def curve_uncertainty(reference: Reference, estimate: Estimate) -> CurveUncertainty:
    basis, dispersion = reference.basis, reference.refit.dispersion
    # Taken alone, a term has independent columns.
    information = reference.information * reference.residual_df / reference.problem.nobs
    variances = dispersion / (information + reference.precisions[: len(information)])
    means = variances * reference.scores * np.sqrt(information / dispersion)

    joint = np.union1d(reference.refit.terms, _rivals(reference))
    posterior, places = reference.posterior(joint), _spans(basis, joint)
    covariances = {
        term: posterior.covariance[own, own] * dispersion for term, own in zip(joint, places)
    }
    positions = basis.positions(joint)
    means[positions] = posterior.mean[: len(positions)]
    variances[positions] = posterior.covariance.diagonal()[: len(positions)] * dispersion
    sizes = np.sqrt(reference.overlap.by_term(means**2 + variances * (basis.pieces.gain > 0)))

    dropped = np.setdiff1d(reference.overlap.terms, estimate.terms)
    dropped = np.sort(dropped[np.argsort(-sizes[dropped], kind="stable")[:_MOST_DROPPED_CURVES]])
    terms = np.concatenate([estimate.terms, dropped])
    positions = basis.positions(terms)
    blocks = [covariances.get(term, np.diag(variances[basis.span(term)])) for term in terms]
    shift = means[positions] - estimate.dense_coefs(basis)[0, positions]
    return CurveUncertainty(terms, shift, BlockDiagonal.of(blocks), basis.take(dropped)[0], sizes)


def _rivals(reference: Reference) -> Ints:
    """The terms outside the refit whose absence could bias it: all, if they are few."""
    terms, variable = reference.overlap.terms, reference.basis.variable
    # s(x) is the sum of the curves of s(x, by=g), so to offer both would only blur either.
    outside = terms[~np.isin(variable[terms], variable[reference.refit.terms])]
    room = min(max(reference.problem.nobs // _ROWS_PER_RIVAL, 3), _MOST_RIVALS)
    if len(outside) <= room:
        return outside
    best = outside[np.argsort(-reference.resemblance[outside], kind="stable")[:room]]
    return best[reference.resemblance[best] > np.log(len(outside))]


def mean_uncertainty(reference: Reference, estimate: Estimate, *, usual: bool) -> MeanUncertainty:
    """If `usual`, from the refit's own posterior, which takes its terms and smoothness as known."""
    basis, refit = reference.basis, reference.refit
    blocks = basis.with_fixed(refit.terms)
    means = reference.coefs.copy()
    covariance, omitted = refit.covariance, 0.0
    if not usual:
        posterior = reference.posterior(refit.terms)
        means[basis.positions(blocks)] = posterior.mean
        covariance, omitted = posterior.covariance * refit.dispersion, _omitted_squares(reference)

    shared = np.append(np.isin(refit.terms, estimate.terms), True)
    within = shared.repeat(np.diff(basis.starts)[blocks])
    if not shared.all():
        means, covariance, lost = _without_lost_terms(
            reference, estimate, means, covariance, within
        )
        blocks, omitted = blocks[shared], omitted + lost
    parts = [covariance]
    if len(covariance) - basis.fixed.width > _MOST_JOINT_COLUMNS:
        parts = _within_terms(reference, blocks, covariance)
    active = basis.with_fixed(estimate.terms)
    return MeanUncertainty(
        means[basis.positions(active)] - estimate.coefs[0],
        np.searchsorted(active, blocks),
        BlockDiagonal.of(parts),
        omitted,
        refit.dispersion,
        reference.residual_df,
    )


def _without_lost_terms(
    reference: Reference, estimate: Estimate, means: Floats, covariance: Floats, within: Bools
) -> tuple[Floats, Floats, float]:
    """Pass the refit's terms that the estimate lacks on to those it has, as far as they go.

    `within` marks the refit's other columns. Also returns the mean square of what is left.
    """
    basis, weights, nobs = reference.basis, reference.weights, reference.problem.nobs
    blocks = basis.with_fixed(reference.refit.terms)
    columns = reference.problem.design.columns(blocks)
    gram = columns * weights @ columns.T
    transfer = invert(gram[np.ix_(within, within)]) @ gram[within]
    variance = ((gram - gram[:, within] @ transfer) * covariance).sum()

    lost = means[basis.positions(blocks)][~within] @ columns[~within]
    active, start, precisions = reference.model(estimate.terms)
    mimic = solve_posterior(active, weights, lost, 0 * start, precisions, nobs)
    means = means.copy()
    means[basis.positions(basis.with_fixed(estimate.terms))] += mimic.mean
    left = variance + mimic.squares * nobs / max(mimic.residual_df, 1)
    return means, transfer @ covariance @ transfer.T, float(left / reference.information.mean())


def _within_terms(reference: Reference, blocks: Ints, covariance: Floats) -> list[Floats]:
    """The diagonal blocks. The terms' are scaled to keep the mean variance over the rows."""
    rooted = reference.problem.design.columns(blocks) * np.sqrt(reference.weights)
    products = covariance * (rooted @ rooted.T)
    *spans, fixed = _spans(reference.basis, blocks)
    whole = products[: fixed.start, : fixed.start].sum()
    ratio = whole / sum(products[own, own].sum() for own in spans)
    return [*(ratio * covariance[own, own] for own in spans), covariance[fixed, fixed]]


def _omitted_squares(reference: Reference) -> float:
    """The posterior mean square of all terms outside the refit, from their pooled scores.

    Many weak terms look like noise one by one. With far more terms than rows they do so together
    too, and the prior, which is flat in their root mean square, then keeps the answer large.
    """
    overlap, nobs = reference.overlap, reference.problem.nobs
    emphasis = overlap.emphasis * ~np.isin(overlap.owner, reference.refit.terms)
    if not emphasis.any():
        return 0.0
    spread = emphasis @ emphasis
    excess, yield_ = max(emphasis @ (reference.scores**2 - 1), 0.0), spread / emphasis.sum()
    most = min((excess + 10 * np.sqrt(2 * spread) + 50) / yield_, nobs)
    totals = most * np.linspace(0.005, 0.995, 100) ** 2
    variance = 2 * spread + 4 * yield_ * totals
    likelihood = -((excess - yield_ * totals) ** 2 / variance + np.log(variance)) / 2
    total = np.average(totals, weights=np.exp(likelihood - likelihood.max()))
    total += min(len(overlap.terms) - len(reference.refit.terms), _UNSEEN)
    return float(total * reference.refit.dispersion / reference.information.mean())


def _spans(basis: Basis, blocks: Ints) -> Iterator[slice]:
    starts = starts_of(np.diff(basis.starts)[blocks])
    return map(slice, starts[:-1], starts[1:])


def half_width(shift: Floats, variance: Floats, alpha: float, df: float) -> Floats:
    """How far from zero a normal variable with this mean and variance lies, but for `alpha`.

    A finite `df` widens its spread as Student's t does.
    """
    from scipy.special import ndtr, ndtri, stdtrit

    z = -ndtri(alpha / 2)
    spread = np.sqrt(variance) * (1.0 if np.isinf(df) else -stdtrit(max(df, 1), alpha / 2) / z)
    ratio = np.abs(shift) / np.maximum(spread, 1e-12 * np.abs(shift) + 1e-300)
    beyond = np.maximum(z - ratio, -ndtri(alpha))
    for _ in range(5):
        far = beyond + 2 * np.minimum(ratio, 40)
        density = (np.exp(-(beyond**2) / 2) + np.exp(-(far**2) / 2)) / np.sqrt(2 * np.pi)
        beyond += (ndtr(-beyond) + ndtr(-far) - alpha) / density
    return np.abs(shift) + beyond * spread
