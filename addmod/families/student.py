"""Student's t, for a response with outliers.

The loss is the log likelihood's, scaled so that its mean curvature is that of least squares. The
dispersion is then Huber's variance of a robust estimate, which holds whatever the noise's shape.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from addmod.arrays import Floats
from addmod.families.base import Curvature, Family, Total, refuse_labels
from addmod.families.gaussian import Gaussian
from addmod.formula import DesignFrame
from addmod.records import storable

# Below 3, a few wild rows would make the fit wasteful of all the others. mgcv stops there too.
LEAST_DF, MOST_DF = 3.0, 100.0
_TOLERANCE = 1e-5
_MOST_STEPS = 60
# Squared residuals over `least_spread` are tallied on this grid, so that one pass serves all steps.
_LOG_SQUARES = np.linspace(-10, 150, 8001)


@storable("student")
@dataclass(frozen=True)
class StudentT(Gaussian):
    """`parameter` is the degrees of freedom. A row's weight divides its `spread`."""

    spread: float = 1.0  # the square of the distribution's scale
    gain: float = 1.0  # the loss's curvature at a residual of zero
    least_spread: float = 0.0  # for a fit that is exact in most rows
    estimated: bool = True
    unpenalized: int = 0  # the number of parametric coefficients

    name = "t"
    title = "Student's t"
    parameter_name = "df"
    weights_count_copies = False

    @property
    def df(self) -> float:
        return self.parameter or 5.0

    @property
    def is_linear(self) -> bool:
        return False

    @property
    def has_unknowns(self) -> bool:
        return self.estimated

    @property
    def largest_variance(self) -> float:
        return np.inf

    @property
    def label(self) -> str:
        return f"t ({self.df:.3g} df, scale {self.spread**0.5:.3g})"

    @property
    def statsmodels(self) -> StudentT:
        """It has no such family."""
        return self

    def read(self, frame: DesignFrame) -> DesignFrame:
        refuse_labels(frame)
        return frame

    def suited_to(self, frame: DesignFrame) -> Family:
        y = frame.response[0] - (0.0 if frame.offset is None else frame.offset)
        squares = (y - np.median(y)) ** 2 * (1.0 if frame.weights is None else frame.weights)
        spread = 2 * np.median(squares[squares > 0]) if squares.any() else 1.0
        return replace(
            self,
            parameter=self.df,
            spread=float(spread),
            least_spread=1e-12 * float(spread),
            unpenalized=len(frame.parametric) + frame.intercept,
        )

    def start(self, y: Floats, weights: Floats, offset: Floats) -> Floats:
        return np.median((y - offset)[:, weights > 0], axis=1)

    def deviance(self, y: Floats, eta: Floats, weights: Floats) -> Floats:
        reach = self.df * self.spread
        return self.gain * reach * np.log1p(weights * (y[0] - eta[0]) ** 2 / reach)

    def trust(self, y: Floats, eta: Floats, weights: Floats) -> Floats:
        """By row: the share of its weight that it keeps, near zero for an outlier."""
        return 1 / (1 + weights * (y[0] - eta[0]) ** 2 / (self.df * self.spread))

    def curvature(
        self, y: Floats, eta: Floats, weights: Floats, *, expected: bool = False
    ) -> Curvature:
        trust = self.trust(y, eta, weights)
        own = self.gain * trust * weights
        # The loss bends downwards at an outlier, where Newton's method needs it to bend up.
        bend = weights if expected else own * np.maximum(2 * trust - 1, 0.1)
        return Curvature((y - eta) * own, bend, expected)

    def pearson(self, y: Floats, eta: Floats, weights: Floats) -> float:
        return float((self.gain * self.trust(y, eta, weights) * (y[0] - eta[0])) ** 2 @ weights)

    def refitted(self, total: Total, edf: float) -> Family:
        """Newton's method on the log of df times spread, with the df profiled out.

        Smooth terms shrink the residuals, which is allowed for as REML does.
        """
        if not self.estimated:
            return self
        reach, used = self.df * self.spread, max(edf - self.unpenalized, 0.0)
        counts = total(partial(_histogram, self.least_spread))
        squares, counts = self.least_spread * np.exp(_LOG_SQUARES[counts > 0]), counts[counts > 0]
        longest, last = 1.0, 0.0
        for _ in range(_MOST_STEPS):
            rows, logs, first, second = _sums(squares / reach, counts)
            df, bend = _likeliest_df(rows, logs, used)
            slope = (df + 1) * first - max(rows - used, 1)
            fall = (df + 1) * second - first**2 / (2 * bend)
            step = slope / fall if fall > abs(slope) else np.sign(slope)
            # Where the df reach a bound the curvature jumps, and full steps could cycle.
            longest /= 1 + (step * last < 0)
            last = step = np.clip(step, -longest, longest)
            moved = max(reach * np.exp(step), df * self.least_spread)
            if abs(moved / reach - 1) < _TOLERANCE:
                break
            reach = moved
        gain = rows / max(rows - first - 2 * second, rows / 4)
        new = {"parameter": float(df), "spread": float(reach / df), "gain": float(gain)}
        changes = np.array(list(new.values())) / [self.df, self.spread, self.gain] - 1
        return self if np.abs(changes).max() < 10 * _TOLERANCE else replace(self, **new)  # type: ignore[arg-type]

    def for_null_model(self) -> Family:
        return replace(self, estimated=False)

    def noise(self, dispersion: Floats, weights: Floats) -> tuple[Floats, float]:
        return self.spread / weights, self.df

    def allows(self, eta: Floats) -> bool:
        return True

    def log_likelihood(self, y: Floats, eta: Floats, weights: Floats, scale: float) -> float:
        from scipy import stats

        deviation = np.sqrt(self.spread / weights)
        return float(stats.t.logpdf(y[0], self.df, eta[0], deviation).sum())

    def mean(self, eta: Floats) -> Floats:
        return eta

    def slope(self, eta: Floats) -> Floats:
        return np.ones_like(eta)

    def predictor(self, mean: Floats) -> Floats:
        return mean

    def probabilities(
        self, y: Floats, mean: Floats, weights: Floats, scale: float
    ) -> tuple[Floats, Floats]:
        from scipy.special import stdtr

        below = stdtr(self.df, (y - mean) * np.sqrt(weights / self.spread))
        return below, below


def _histogram(unit: float, y: Floats, eta: Floats, weights: Floats) -> Floats:
    """Each row is shared between its two nearest points of the grid."""
    logs, size = np.log(weights * (y[0] - eta[0]) ** 2 / unit + 1e-100), len(_LOG_SQUARES)
    places = np.clip((logs - _LOG_SQUARES[0]) / (_LOG_SQUARES[1] - _LOG_SQUARES[0]), 0, size - 2)
    below, part = places.astype(np.int64), places % 1
    return np.asarray(
        np.bincount(below, 1 - part, size) + np.bincount(below + 1, part, size), float
    )


def _sums(ratio: Floats, counts: Floats) -> Floats:
    """The rows, the loss, and its first two derivatives in the log of `ratio`."""
    share = ratio / (1 + ratio)
    return np.array([np.ones_like(ratio), np.log1p(ratio), share, share * (1 - share)]) @ counts


def _likeliest_df(rows: float, logs: float, used: float) -> tuple[float, float]:
    """And the log likelihood's curvature in it, which is infinite at a bound."""
    from scipy.optimize import brentq
    from scipy.special import digamma, zeta

    def slope(df: float) -> float:
        return rows * (digamma((df + 1) / 2) - digamma(df / 2)) - logs - used / df

    if slope(LEAST_DF) <= 0 or slope(MOST_DF) >= 0:
        return LEAST_DF if slope(LEAST_DF) <= 0 else MOST_DF, np.inf
    df = brentq(slope, LEAST_DF, MOST_DF)
    return df, (rows * (zeta(2, df / 2) - zeta(2, (df + 1) / 2)) - 2 * used / df**2) / 4
