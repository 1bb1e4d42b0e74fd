"""Binary outcomes, and proportions whose weights are their numbers of trials."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from addmod.arrays import Bools, Floats
from addmod.errors import DataError
from addmod.families.base import Family, refuse_rows
from addmod.families.counts import CountFamily, is_whole, whole_counts
from addmod.families.glm import LINKS
from addmod.formula import DesignFrame
from addmod.formula.wording import quote
from addmod.records import storable

# Under these links the best fit may have a probability of exactly 0 or 1.
_BOUNDED_LINKS = {"Log": (-30.0, -1e-14), "Identity": (1e-14, 1 - 1e-14)}
# Each row then gives this share of a trial to the other outcome: a log barrier.
_BARRIER = 1e-7


@storable("binomial")
@dataclass(frozen=True)
class Binomial(CountFamily):
    name = title = "binomial"
    statsmodels_name = "Binomial"
    default_link = "Logit"
    takes_two_columns = models_probabilities = True
    links = (
        LINKS
        | _BOUNDED_LINKS
        | {"Logit": (-30.0, 30.0), "Probit": (-7.5, 7.5), "Cauchy": (-1e12, 1e12)}
        | {"CLogLog": (-30.0, 3.4), "LogLog": (-3.4, 30.0)}
    )

    def read(self, frame: DesignFrame) -> DesignFrame:
        return _from_counts(frame) if len(frame.response) == 2 else _from_one_column(frame)

    def suited_to(self, frame: DesignFrame) -> Family:
        y = frame.response[0]
        if y.max() == 0 or y.min() == 1:
            raise DataError(
                f"The response {quote(frame.response_names[0])} has one class in every row that is "
                "used. A binomial model needs both outcomes."
            )
        return super().suited_to(frame)

    def variance(self, mean: Floats) -> Floats:
        return np.maximum(mean * (1 - mean), 1e-15)

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        if self.binary and self.link not in _BOUNDED_LINKS:
            return -2 * np.log(np.maximum(np.where(y > 0, mean, 1 - mean), 1e-300))
        from scipy.special import rel_entr

        y = self._inside(y)
        return 2 * np.maximum(rel_entr(y, mean) + rel_entr(1 - y, 1 - mean), 0)

    def excess_kurtosis(self, mean: Floats, size: Floats) -> Floats:
        return np.where(size > 1, (1 / self.variance(mean) - 6) / np.maximum(size, 2), np.inf)

    def start(self, y: Floats, weights: Floats, offset: Floats) -> Floats:
        return super().start(np.clip(y, 1e-10, 1 - 1e-10), weights, offset)

    def working(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        if self.link != "Logit":
            return super().working(self._inside(y), eta)
        mean = self.mean(eta)
        return y - mean, self.variance(mean)

    def _newton_weights(self, y: Floats, eta: Floats, score: Floats, information: Floats) -> Floats:
        """At a boundary the information is infinite, and steps that used it would stall."""
        if self.link not in _BOUNDED_LINKS:
            return information
        y, mean = self._inside(y), self.mean(eta)
        failures = (1 - y) / (1 - mean) ** 2
        return mean * failures if self.link == "Log" else failures + y / mean**2

    def allows(self, eta: Floats) -> bool:
        return self.link not in _BOUNDED_LINKS or super().allows(eta)

    def log_likelihood(self, y: Floats, eta: Floats, weights: Floats, scale: float) -> float:
        from scipy.special import gammaln

        y, mean = y[0], self.mean(eta[0])
        ways = gammaln(weights + 1) - gammaln(weights * y + 1) - gammaln(weights * (1 - y) + 1)
        return float(ways.sum() + (y * np.log(mean) + (1 - y) * np.log1p(-mean)) @ weights)

    def mean(self, eta: Floats) -> Floats:
        return 1 / (1 + np.exp(-self._clip(eta))) if self.link == "Logit" else super().mean(eta)

    def slope(self, eta: Floats) -> Floats:
        return self.variance(self.mean(eta)) if self.link == "Logit" else super().slope(eta)

    def predictor(self, mean: Floats) -> Floats:
        return np.log(mean / (1 - mean)) if self.link == "Logit" else super().predictor(mean)

    def outcomes(self, y: Floats) -> Bools:
        return np.array([y[0] > 0, y[0] < 1])

    def is_separated(self, deviance: float, null_deviance: float) -> bool:
        return self.binary and deviance < 0.01 * null_deviance

    def quantile(self, levels: Floats, mean: Floats, variance: Floats, weights: Floats) -> Floats:
        """Extra variance is had from fewer trials. The ends go out to possible proportions."""
        from scipy import stats

        trials = np.maximum(np.floor(mean * (1 - mean) / variance), 1)
        whole = np.maximum(np.round(weights), 1)
        counts = stats.binom.ppf(levels, trials, mean) / trials * whole
        return np.where(levels < 0.5, np.floor(counts + 1e-9), np.ceil(counts - 1e-9)) / whole

    def probabilities(
        self, y: Floats, mean: Floats, weights: Floats, scale: float
    ) -> tuple[Floats, Floats] | None:
        """Overdispersed counts are set against a beta-binomial of equal variance."""
        from scipy import stats

        if (found := whole_counts(y, weights)) is None or not is_whole(found[1]):
            return None
        counts, trials = found[0], np.round(found[1])
        if scale <= 1 or trials.max() == 1:
            return tuple(stats.binom.cdf([counts - 1, counts], trials, mean))
        total = 1 / np.clip((scale - 1) / np.maximum(trials - 1, 1), 1e-6, 0.95) - 1
        shapes = mean * total, (1 - mean) * total
        up_to = stats.betabinom.cdf(counts, trials, *shapes)
        return up_to - stats.betabinom.pmf(counts, trials, *shapes), up_to

    def _inside(self, y: Floats) -> Floats:
        return np.clip(y, _BARRIER, 1 - _BARRIER) if self.link in _BOUNDED_LINKS else y


@storable("quasibinomial")
@dataclass(frozen=True)
class QuasiBinomial(Binomial):
    name = "quasibinomial"
    title = "quasi-binomial"
    estimates_scale = True

    def log_likelihood(self, y: Floats, eta: Floats, weights: Floats, scale: float) -> float:
        return np.nan


def _from_one_column(frame: DesignFrame) -> DesignFrame:
    y = frame.response[0]
    low, high = y.min(), y.max()
    if (low, high) in ((1, 2), (-1, 1)) and ((y == low) | (y == high)).all():
        labels = f"{low:g}", f"{high:g}"
        return replace(frame, response=(frame.response == high) * 1.0, response_levels=labels)
    rule = "must be 0 or 1, a proportion, two labels or cbind(successes, failures)"
    refuse_rows(frame, (y < 0) | (y > 1), f"{rule} in the binomial family")
    return frame


def _from_counts(frame: DesignFrame) -> DesignFrame:
    for column, counts in enumerate(frame.response):
        refuse_rows(frame, counts < 0, "is a count", column)
    trials = frame.response.sum(axis=0)
    if not trials.any():
        raise DataError("Successes and failures are zero in every row.")
    if not trials.all():
        dropped = frame.dropped | {"no trials": int((trials == 0).sum())}
        frame, trials = (
            replace(frame.take(np.flatnonzero(trials)), dropped=dropped),
            trials[trials > 0],
        )
    return replace(
        frame,
        response=frame.response[:1] / trials,
        response_names=("cbind({}, {})".format(*frame.response_names),),
        weights=trials if frame.weights is None else trials * frame.weights,
    )
