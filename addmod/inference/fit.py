"""Coefficients with their joint covariance. Effects, predictions and contrasts are each linear."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.records import storable
from addmod.terms.basis import Basis

# For simultaneous bands. More points than this add next to nothing to a smooth curve's maximum.
_DRAWS, _MOST_POINTS = 5000, 200


@dataclass(frozen=True)
class Linear:
    """Some combinations of coefficients. The truth is normal about `estimate + shift`."""

    estimate: Floats
    shift: Floats
    variance: Floats
    df: Floats | float  # of Student's t; infinite for a normal distribution

    @property
    def std_err(self) -> Floats:
        """The root mean squared error, which includes the shift."""
        return np.sqrt(self.shift**2 + self.variance)

    @property
    def pvalue(self) -> Floats:
        from scipy.special import stdtr

        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * stdtr(self.df, -np.abs(self.estimate) / self.std_err)

    @property
    def centred(self) -> Linear:
        """With the estimate moved to the centre of the truth's distribution."""
        return replace(self, estimate=self.estimate + self.shift, shift=0 * self.shift)

    def half_width(self, alpha: float) -> Floats:
        """How far from the estimate the truth lies, but for a chance of `alpha`."""
        from scipy.special import ndtr, ndtri, stdtrit

        z, shift = -ndtri(alpha / 2), np.abs(self.shift)
        widening = -stdtrit(np.fmax(self.df, 1), alpha / 2) / z
        deviation = np.sqrt(self.variance) * widening
        ratio = shift / np.maximum(deviation, 1e-12 * shift + 1e-300)
        beyond = np.maximum(z - ratio, -ndtri(alpha))
        for _ in range(5):  # Newton's method, on the chance of both tails.
            far = beyond + 2 * np.minimum(ratio, 40)
            density = (np.exp(-(beyond**2) / 2) + np.exp(-(far**2) / 2)) / np.sqrt(2 * np.pi)
            beyond += (ndtr(-beyond) + ndtr(-far) - alpha) / density
        return shift + beyond * deviation

    def interval(self, alpha: float) -> tuple[Floats, Floats]:
        reach = self.half_width(alpha)
        return self.estimate - reach, self.estimate + reach


@storable("joint_fit")
@dataclass(frozen=True)
class Fit:
    """Vectors are flat: by predictor, then by column of `basis`. It holds no rows."""

    terms: Ints  # the model's term behind each block of `basis`
    basis: Basis
    coefs: Floats
    shift: Floats  # from the coefficients to their posterior mean
    places: Ints  # the coefficients that `covariance` spans
    covariance: Floats
    df: float
    omitted: float = 0.0  # the mean square error of the predictor that lies outside `places`
    # Under random effects: the sampling covariance, then how it moves with each independent error
    # (of one degree of freedom) in their variances; and the degrees of freedom of the dispersion.
    slopes: tuple[Floats, float] | None = None

    @property
    def centred(self) -> Fit:
        """With the coefficients moved to their posterior mean."""
        return replace(self, coefs=self.coefs + self.shift, shift=0 * self.shift)

    def linear(self, matrix: Floats, places: Ints | slice = slice(None)) -> Linear:
        """`matrix` has a row for each coefficient of `places`, and a column for each result."""
        spanned, covariance = self.spanned(places)
        variance = np.einsum("ai,ai->i", covariance @ matrix[spanned], matrix[spanned])
        estimate, shift = self.coefs[places] @ matrix, self.shift[places] @ matrix
        df: Floats | float = self.df
        if self.slopes is not None:  # Satterthwaite's degrees of freedom, for each result.
            own = matrix[spanned]
            slopes = (replace(self, covariance=each).spanned(places)[1] for each in self.slopes[0])
            noise, *errors = (np.einsum("ai,ai->i", each @ own, own) ** 2 for each in slopes)
            df = 1 / (sum(errors) / (noise + 1e-300) + 1 / self.slopes[1] + 1e-12)
        return Linear(estimate, shift, np.maximum(variance, 0) + 0 * estimate, df)

    def joint_level(self, matrix: Floats, places: Ints | slice, alpha: float) -> float:
        """The `alpha` of single intervals at which all of them hold, but for a chance of `alpha`.

        It comes from seeded draws of the largest standardised error.
        """
        from scipy.special import stdtr

        found, (spanned, covariance) = self.linear(matrix, places), self.spanned(places)
        points = np.flatnonzero(found.variance > 0)
        if len(points) < 2:
            return alpha
        points = points[np.argsort(found.estimate[points])][:: -(-len(points) // _MOST_POINTS)]
        sizes, axes = np.linalg.eigh(covariance)
        root = (axes * np.sqrt(np.maximum(sizes, 0))).T @ matrix[spanned][:, points]
        random, df = np.random.default_rng(0), max(float(np.nanmin(found.df)), 1)
        draws = random.standard_normal((_DRAWS, len(root)), np.float32)
        if np.isfinite(df):
            draws /= np.sqrt(random.chisquare(df, (_DRAWS, 1)) / df)
        scaled = (root / np.sqrt(found.variance[points])).T.astype(np.float32)
        worst = np.abs(scaled @ draws.T).max(axis=0)
        level = 2 * stdtr(df, -float(np.quantile(worst, 1 - alpha)))
        return float(np.clip(level, alpha / np.count_nonzero(found.variance), alpha))

    def spanned(self, places: Ints | slice) -> tuple[Ints, Floats]:
        """Which of some coefficients have a covariance, and that covariance."""
        row = np.full(len(self.coefs), -1)
        row[self.places] = np.arange(len(self.places))
        spanned = np.flatnonzero(row[places] >= 0)
        return spanned, self.covariance[np.ix_(row[places][spanned], row[places][spanned])]

    def block_of(self, term: int) -> int | None:
        return next(iter(np.flatnonzero(self.terms == term).tolist()), None)

    def places_of(self, block: int, predictor: int = 0) -> slice:
        span, start = self.basis.span(block), predictor * self.basis.width
        return slice(start + span.start, start + span.stop)

    def places_in(self, blocks: Ints) -> Ints:
        """Of some blocks' coefficients, for every predictor."""
        starts = np.arange(0, len(self.coefs), max(self.basis.width, 1))
        return np.add.outer(starts, self.basis.positions(blocks)).ravel()

    def params(self, predictor: int = 0) -> tuple[Floats, slice]:
        """The arguments of `linear` that give the intercept and the parametric coefficients."""
        return self.basis.fixed.to_params.T, self.places_of(len(self.basis), predictor)
