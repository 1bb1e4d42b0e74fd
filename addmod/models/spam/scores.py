"""Scores of predictions on held-out rows. Each row's influence on a score gives its interval."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.families.base import Family
from addmod.families.glm import GLMFamily

_MOST_STEPS = 30
_BY_ROW = ("y", "eta", "weights", "offset", "positions", "clusters", "apparent")


@dataclass(frozen=True)
class HeldOut:
    """Rows that a fit did not see, with its linear predictor. `y` is as the family reads it."""

    family: Family
    y: Floats
    eta: Floats  # with the offset
    weights: Floats
    offset: Floats
    positions: Ints  # in the table that they came from
    clusters: Ints | None = None
    # Under cross-validation: the predictor of the fit to all rows, and its degrees of freedom.
    apparent: Floats | None = None
    df: float = 0.0

    @cached_property
    def mean(self) -> Floats:
        return self.family.mean(self.eta)

    @property
    def exposure(self) -> Floats:
        """What the mean of a rate model is proportional to."""
        return self.weights * (np.exp(self.offset) if self.family.link == "Log" else 1.0)

    @property
    def rate(self) -> Floats:
        """The prediction for an exposure of one."""
        return self.mean[0] * self.weights / self.exposure

    def take(self, rows: Ints) -> HeldOut:
        arrays = {name: getattr(self, name) for name in _BY_ROW}
        return replace(self, **{k: v[..., rows] for k, v in arrays.items() if v is not None})

    @cached_property
    def null(self) -> HeldOut:
        """The same rows under the constant that suits them best, with their offset."""
        family, y, weights = self.family.for_null_model(), self.y, self.weights
        eta = family.start(y, weights, self.offset)[:, None] + self.offset
        for _ in range(_MOST_STEPS):

            def total(function: Callable[..., Any], eta: Floats = eta) -> Any:
                return function(y, eta, weights)

            before, family = family, family.profiled(total).refitted(total, 1.0)
            curvature = family.curvature(y, eta, weights, expected=True)
            step = curvature.score.sum(axis=1, keepdims=True) / (curvature.weights.sum() + 1e-300)
            if family is before and (np.abs(step) <= 1e-9 * np.abs(eta).mean() + 1e-12).all():
                break
            eta = eta + step * family.has_intercept
        return replace(self, family=family, eta=eta)


@dataclass(frozen=True)
class Score:
    """Its error is about the sum of `influence`. The interval keeps inside `low` and `high`."""

    estimate: float
    influence: Floats
    low: float = -np.inf
    high: float = np.inf
    # Under cross-validation: how much the score differs on the fit's own rows, and the fit's df.
    optimism: float = 0.0
    df: float = 0.0

    def __sub__(self, other: Score) -> Score:
        gaps = {"optimism": self.optimism - other.optimism, "df": self.df - other.df}
        return Score(self.estimate - other.estimate, self.influence - other.influence, **gaps)

    def interval(self, alpha: float, clusters: Ints | None) -> tuple[float, float]:
        """It is symmetric in the log of the distance from each bound."""
        from scipy.special import stdtrit

        parts: Any = self.influence
        if clusters is not None:
            parts = np.bincount(np.unique(clusters, return_inverse=True)[1], parts)
        count, squares = len(parts), float(parts @ parts)
        if count < 2 or not np.isfinite(squares + self.estimate):
            return np.nan, np.nan
        if not self.low < self.estimate < self.high:
            return np.nan, np.nan
        # Where a few rows hold most of the variance, it is itself uncertain (Satterthwaite).
        scatter = float(((parts**2 / squares - 1 / count) ** 2).sum()) if squares else 0.0
        df = min(count - 1, 2 / (scatter + 1e-300))
        # Folds share their noise. What a fit takes of it is chi-squared, and counts twice: against
        # the fit, and for its cross-validated score. The optimism is that doubled share's mean.
        shared = 2 * self.optimism**2 / max(abs(self.df), 1)
        reach = -stdtrit(df, alpha / 2) * np.sqrt(squares * count / (count - 1) + shared)
        above, below = self.estimate - self.low, self.high - self.estimate
        factors = np.exp(np.array([-1, 1]) * min(reach * (1 / above + 1 / below), 50))
        if np.isinf(above) and np.isinf(below):
            ends = self.estimate + np.array([-reach, reach])
        elif np.isinf(below):
            ends = self.low + above * factors
        elif np.isinf(above):
            ends = self.high - below / factors
        else:
            odds = above / below * factors
            ends = self.low + (self.high - self.low) * odds / (1 + odds)
        return float(ends[0]), float(ends[1])


def with_optimism(score: Callable[[HeldOut], dict[str, Score]], rows: HeldOut) -> dict[str, Score]:
    found = score(rows)
    if rows.apparent is None:
        return found
    own = score(replace(rows, eta=rows.apparent))
    gaps = {name: np.nan_to_num(own[name].estimate - each.estimate) for name, each in found.items()}
    return {name: replace(each, optimism=gaps[name], df=rows.df) for name, each in found.items()}


def usual_scores(rows: HeldOut) -> dict[str, Score]:
    """Those that suit the family."""
    family, weights, y = rows.family, rows.weights, rows.y[0]
    deviance, null = (each.family.deviance(each.y, each.eta, weights) for each in (rows, rows.null))
    left = ratio_score(deviance, null)
    scores = {
        "deviance": ratio_score(deviance, weights),
        "explained": Score(1 - left.estimate, -left.influence, high=1.0),
    }
    if len(rows.mean) > 1:
        outcomes = y == np.arange(len(rows.mean))[:, None]
        hits = rows.mean.argmax(axis=0) == y
        scores["accuracy"] = replace(ratio_score(hits * weights, weights), high=1.0)
        scores["brier"] = ratio_score(((outcomes - rows.mean) ** 2).sum(axis=0) * weights, weights)
        return scores
    mean = rows.mean[0]
    if family.models_probabilities:
        scores["auc"] = ranking_score(mean, weights * y, weights * (1 - y))
        scores["brier"] = ratio_score(weights * (y * (1 - 2 * mean) + mean**2), weights)
        scores["calibration_slope"] = _calibration_slope(rows)
    elif not family.needs_all_rows:
        square = ratio_score(weights * (y - mean) ** 2, weights)
        root = np.sqrt(square.estimate)
        scores["rmse"] = Score(root, square.influence / (2 * root or 1.0), low=0.0)
        scores["mae"] = ratio_score(weights * np.abs(y - mean), weights)
    if isinstance(family, GLMFamily) and not family.allows_negative:
        if not family.models_probabilities:
            area = ranking_score(rows.rate, weights * y, rows.exposure)
            scores["gini"] = Score(
                round(2 * area.estimate - 1, 13) + 0.0, 2 * area.influence, -1.0, 1.0
            )
        scores["observed/expected"] = ratio_score(weights * y, weights * mean)
    return scores


def ratio_score(top: Floats, bottom: Floats) -> Score:
    """The ratio of two totals that cannot be negative, such as a weighted mean of losses."""
    total = bottom.sum() or np.nan
    ratio = top.sum() / total
    return Score(float(ratio), (top - ratio * bottom) / total, low=0.0)


def ranking_score(risk: Floats, cases: Floats, others: Floats) -> Score:
    """The chance that a case has a higher risk than another, with DeLong's influence."""
    codes = risk_ranks(risk)
    cases, others = (each / (each.sum() or np.nan) for each in (cases, others))
    of_cases, of_others = np.bincount(codes, cases), np.bincount(codes, others)
    beaten = (of_others.cumsum() - of_others / 2)[codes]
    beating = (1 - of_cases.cumsum() + of_cases / 2)[codes]
    area = float(cases @ beaten)
    return Score(area, cases * (beaten - area) + others * (beating - area), 0.0, 1.0)


def risk_ranks(risk: Floats) -> Ints:
    """From zero. Risks that differ only by rounding are tied."""
    values, codes = np.unique(risk, return_inverse=True)
    return np.append(0, np.diff(values) > 1e-13 * np.abs(values[1:])).cumsum()[codes]


def _calibration_slope(rows: HeldOut) -> Score:
    """Of the response on the linear predictor. Below one, predictions are too extreme."""
    own, unknown = rows.eta[0] - rows.offset, Score(np.nan, np.nan * rows.weights)
    if np.ptp(own) < 1e-9:
        return unknown
    columns, coefs = np.array([np.ones_like(own), own]), np.zeros(2)
    coefs[0] = (rows.null.eta[0] - rows.offset)[0]
    for _ in range(_MOST_STEPS):
        eta = (coefs @ columns + rows.offset)[None]
        curvature = rows.family.curvature(rows.y, eta, rows.weights, expected=True)
        influence = np.linalg.pinv(curvature.gram(columns)) @ curvature.row_scores(columns)
        coefs += (step := influence.sum(axis=1))
        if np.abs(step).max() < 1e-7:
            return Score(float(coefs[1]), influence[1])
    return unknown
