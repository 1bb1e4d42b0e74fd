"""The posterior of the averaged fit, against which any estimate's errors are measured."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.default_fit import AveragedFit
from addmod.engine.estimate import Estimate
from addmod.engine.quadratic import invert
from addmod.inference.fit import Fit
from addmod.inference.sandwich import RowSample, score_covariance

_MOST_DROPPED = 30
_MOST_COLUMNS = 1500
_MOST_ROWS = 5000
_MOST_LEVERAGE = 0.9
_MOST_SHARE = 0.9  # of its estimate that a doubtful term is taken to keep


class Reference:
    """Of some blocks of an averaged fit, in order, and its fixed block. All others are marginal."""

    def __init__(self, fit: AveragedFit, blocks: Ints, sample: RowSample) -> None:
        self.fit, self.blocks, self.sample, mode = fit, blocks, sample, fit.mode
        self.places = fit.places(fit.basis.with_fixed(blocks))
        self.mean, self.precisions = mode.coefs[self.places], mode.precisions[self.places]
        self._posterior = mode.quadratic.posterior(mode.precisions)
        self._rows = self._posterior.covariance(self.places)
        self.inverse = self._rows[:, self.places]  # the covariance at a dispersion of one
        self.residual_df = max(mode.likelihood.rows.nobs - float(fit.edf.sum()), 1e-3)

    @property
    def is_overdispersed(self) -> bool:
        """The family's variance is then wrong, and perhaps by more than a constant factor."""
        return self.fit.mode.likelihood.family.may_be_overdispersed and self.fit.mode.dispersion > 1

    @property
    def df(self) -> float:
        """Of the t distribution that intervals use."""
        if count := self.sample.cluster_count:
            return count - 1.0
        return self.fit.mode.likelihood.interval_df(self.residual_df)

    @cached_property
    def slopes(self) -> tuple[Floats, float] | None:
        """As `Fit.slopes`. A sandwich of clusters has its own degrees of freedom."""
        if self.sample.cluster_count:
            return None
        mode, edf = self.fit.mode, float(self.fit.edf.sum())
        return mode.likelihood.covariance_slopes(
            mode.coefs, mode.precisions, edf, self._rows, self.places
        )

    def test_df(self, own: Ints, otherwise: float) -> float:
        """Under random effects, the fewest df of some coefficients."""
        if self.slopes is None or len(own) == 0:
            return otherwise
        (noise, *slopes), df = self.slopes[0][:, own, own] ** 2, self.slopes[1]
        return max(float(1 / ((sum(slopes) / (noise + 1e-300)).max() + 1 / df + 1e-12)), 1.0)

    @cached_property
    def sandwich(self) -> Floats:
        """The covariance, with the rows' noise taken from their residuals."""
        mode = self.fit.mode
        fitted = np.union1d(self.places, np.flatnonzero(mode.is_fitted))
        inverse = self._posterior.covariance(fitted)[:, fitted]
        seen = score_covariance(mode.likelihood, mode.coefs, fitted, inverse, self.sample)
        excess, rows = seen - mode.dispersion * mode.quadratic.block(fitted), self._rows[:, fitted]
        return mode.dispersion * self.inverse + rows @ excess @ rows.T

    @cached_property
    def quadratic_excess(self) -> Floats | None:
        """What the covariance gains if overdispersion grows with the mean, as it often does.

        The few largest counts then carry the noise. The fit follows them, which hides it from both
        the dispersion and the sandwich, so each row's residual is corrected for its leverage.
        """
        mode, basis = self.fit.mode, self.fit.basis
        if not self.is_overdispersed or self.sample.cluster_count or self.slopes is not None:
            return None
        rows = self.sample.rows.thinned(_MOST_ROWS)
        at_fit = rows.response, rows.predictor(basis, self.fit.coefs), rows.weights
        family, columns = mode.likelihood.family, basis.columns(np.arange(len(basis) + 1), rows)
        curvature = family.curvature(*at_fit, expected=True)
        weights = curvature.weights + 1e-300
        copies = family.copies(rows.response, rows.weights) * np.ones(len(weights))
        fitted, each = np.flatnonzero(mode.is_fitted), weights / copies
        spread = self._posterior.covariance(fitted)[:, fitted] @ columns[fitted]
        leverage = np.minimum(each * (spread * columns[fitted]).sum(axis=0), _MOST_LEVERAGE)
        # Halfway from HC2, which rejects too often, to HC3, which loses a third of the power.
        room = (1 - leverage) ** 1.5
        pearson = (curvature.score[0] ** 2 / room / weights).sum() / copies.sum()
        dispersions = 1 + (pearson - 1) * each / np.average(each, weights=copies)
        excess = weights * np.maximum(np.maximum(dispersions, pearson) - mode.dispersion, 0)
        influence = self._rows @ columns
        return (influence * excess) @ influence.T * mode.likelihood.rows.nobs / len(weights)

    @cached_property
    def given_prior(self) -> Floats:
        """The covariance that takes the prior's variances as known, as mgcv's does."""
        mode, edf = self.fit.mode, float(self.fit.edf.sum())
        drift = self._rows @ mode.likelihood.score_drift(mode.coefs, mode.precisions, edf)
        modelled = mode.dispersion * self.inverse + drift @ drift.T
        if self.sample.cluster_count:
            return self.sandwich
        if not self.is_overdispersed:
            return modelled
        if self.quadratic_excess is not None:
            modelled += self.quadratic_excess
        # The sandwich is noisy, so it may only raise a variance. Scaling keeps the correlations.
        to_params = _to_params(self.fit, len(self.places))
        own, seen = (to_params @ each @ to_params.T for each in (modelled, self.sandwich))
        scale = np.sqrt(np.maximum(seen.diagonal() / own.diagonal(), 1))
        back = np.linalg.pinv(to_params) * scale
        return back @ own @ back.T

    @cached_property
    def covariance(self) -> Floats:
        """With the doubt about which terms matter, and how smooth they are.

        A coefficient that another prior would move takes along those that covary with it.
        """
        mode = self.fit.mode
        doubtful = np.flatnonzero(mode.averaging > 0)
        own = (1 - mode.shrinkage[doubtful]) / mode.precisions[doubtful]
        moves = self._rows[:, doubtful] * (np.sqrt(mode.averaging[doubtful]) / (own + 1e-300))
        return self.given_prior + moves @ moves.T


def _to_params(fit: AveragedFit, size: int) -> Floats:
    """Leaves the terms' coefficients, and takes the fixed block's to those that are printed."""
    fixed, matrix = fit.basis.fixed, np.eye(size)
    printed = fixed.to_params[np.append([True] * fixed.intercept, fixed.estimable).astype(bool)]
    matrix[size - fixed.width :, size - fixed.width :] = printed
    return matrix


def reference_for(fit: AveragedFit, estimate: Estimate, sample: RowSample) -> Reference:
    """Of the estimate's terms, or of very many the largest, and of the likeliest others."""
    sizes = _mean_squares(fit)[:-1] + np.where(np.isin(fit.terms, estimate.terms), np.inf, 0.0)
    order = np.lexsort((-_mean_squares(fit)[:-1], -sizes))[: len(estimate.terms) + _MOST_DROPPED]
    columns = fit.basis.pieces.width[order].cumsum() * len(fit.coefs)
    room = columns <= _MOST_COLUMNS * min(len(fit.coefs), 2)
    return Reference(fit, np.sort(order[room | fit.basis.keep[order]]), sample)


def term_fit(reference: Reference, estimate: Estimate) -> Fit:
    """For terms one by one, and for contrasts. It includes the likeliest of the dropped terms."""
    fit = reference.fit
    blocks = np.union1d(reference.blocks, np.searchsorted(fit.terms, estimate.terms))
    places, coefs = fit.places(fit.basis.with_fixed(blocks)), _embedded(fit, estimate)
    return Fit(
        fit.terms[blocks],
        fit.basis.subset(blocks),
        coefs[places],
        (fit.mode.coefs - coefs)[places],
        np.searchsorted(places, reference.places),
        reference.covariance,
        reference.df,
        slopes=reference.slopes,
    )


def band_fit(reference: Reference, estimate: Estimate) -> Fit:
    """`term_fit`, with each term taken to matter: its band shows how large it is, if it does.

    Shrinkage towards zero would otherwise leave a weak term outside its own band.
    """
    fit, mode, places = term_fit(reference, estimate), reference.fit.mode, reference.places
    basis = reference.fit.basis
    chance = np.append(mode.inclusion, 1.0).repeat(np.diff(basis.starts))
    chance = np.maximum(np.tile(chance, len(estimate.coefs))[places], 1e-12)
    shrinkage = np.maximum(mode.shrinkage[places], 1e-12)
    gain = np.clip(shrinkage / chance, shrinkage, np.maximum(shrinkage, _MOST_SHARE)) / shrinkage
    variance = mode.dispersion * reference.inverse.diagonal()
    shift = fit.shift.copy()
    shift[fit.places] += (gain - 1) * reference.mean
    # The doubt whether it matters at all is now in the shift.
    doubt = np.minimum((gain - 1) * reference.mean**2, mode.averaging[places])
    return replace(
        fit, shift=shift, covariance=fit.covariance + np.diag((gain - 1) * variance - doubt)
    )


def mean_fit(reference: Reference, estimate: Estimate, *, given_prior: bool = False) -> Fit:
    """For the linear predictor, on the estimate's own terms.

    These take over what they can of the dropped terms. The rest is an error of constant size.
    """
    fit, mode = reference.fit, reference.fit.mode
    own = fit.places(fit.basis.with_fixed(np.searchsorted(fit.terms, estimate.terms)))
    is_own = np.isin(reference.places, own)
    gram = mode.quadratic.block(reference.places)
    transfer = np.eye(len(gram))[is_own]
    stand_in = invert(gram[np.ix_(is_own, is_own)], 0.3 * reference.precisions[is_own])
    transfer[:, ~is_own] = stand_in @ gram[np.ix_(is_own, ~is_own)]

    left = np.eye(len(gram))[:, ~is_own]
    left[is_own] -= transfer[:, ~is_own]
    mean = reference.mean[~is_own]
    moments = reference.covariance[np.ix_(~is_own, ~is_own)] + np.outer(mean, mean)
    omitted = float((left.T @ gram @ left * moments).sum()) / mode.likelihood.information(
        mode.coefs
    )
    beyond = np.setdiff1d(np.arange(len(fit.terms)), reference.blocks)
    unseen = np.delete(fit.inclusion, fit.terms).sum() * mode.dispersion / fit.scales.information
    unexplained = reference.residual_df / mode.likelihood.rows.nobs
    omitted += (_mean_squares(fit)[beyond].sum() + 2 * unseen) * unexplained

    coefs, places = estimate.coefs.ravel(), np.searchsorted(own, reference.places[is_own])
    shift = np.zeros(len(own))
    shift[places] = transfer @ reference.mean - coefs[places]
    covariance = (
        transfer @ (reference.given_prior if given_prior else reference.covariance) @ transfer.T
    )
    basis = estimate.basis.take(np.arange(len(estimate.terms)))[0]
    slopes = reference.slopes and (transfer @ reference.slopes[0] @ transfer.T, reference.slopes[1])
    errors = covariance, reference.df, omitted, slopes
    return Fit(estimate.terms, basis, coefs, shift, places, *errors)


def term_sizes(fit: AveragedFit) -> Floats:
    """By candidate: the root mean square that it may have."""
    # A term of twice its standard error would have shown.
    unseen = 4 * fit.mode.dispersion / fit.scales.information
    sizes = np.full(len(fit.inclusion), unseen)
    sizes[fit.terms] = np.maximum(_mean_squares(fit)[:-1], unseen)
    return np.sqrt(sizes)


def _mean_squares(fit: AveragedFit) -> Floats:
    """By block: the posterior mean of its mean square."""
    mode = fit.mode
    variance = np.where(np.isfinite(mode.variances), mode.variances, 0.0) * (1 - mode.shrinkage)
    alive = np.pad(fit.basis.pieces.gain > 0, (0, fit.basis.fixed.width), constant_values=True)
    squares = mode.by_column(mode.coefs**2 + variance + mode.averaging) * alive
    return fit.by_block(squares.ravel()) / len(squares)


def _embedded(fit: AveragedFit, estimate: Estimate) -> Floats:
    coefs = np.zeros(len(fit.mode.coefs))
    blocks = fit.basis.with_fixed(np.searchsorted(fit.terms, estimate.terms))
    coefs[fit.places(blocks)] = estimate.coefs.ravel()
    return coefs
