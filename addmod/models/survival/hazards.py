"""Whether hazards are proportional: Grambsch and Therneau's (1994) score test."""

from __future__ import annotations

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints
from addmod.families.risk_sets import RiskSets, Times, with_slots
from addmod.inference.score_tests import Directions, score_table
from addmod.models.survival.baseline import slots_of


def failure_scale(y: Floats, weights: Floats) -> Floats:
    """By slot: one less Kaplan and Meier's estimate just before it, with the strata pooled."""
    pooled = y[:-2].copy()
    pooled[-1] = 0.0
    pooled = with_slots(pooled)
    sets = RiskSets(pooled, np.zeros(len(weights)), weights)
    at_risk = sets.over_risk_sets(np.ones((1, len(weights))))[0][0]
    failed = 1 - np.append(1.0, np.cumprod(1 - sets.deaths / at_risk))[:-1]
    return failed[np.searchsorted(slots_of(pooled)[0], slots_of(y)[0], "right") - 1].clip(0, 1)


def hazards_test(
    sets: RiskSets, directions: Directions, scale: Floats, clusters: Ints | None
) -> pd.DataFrame:
    """Against effects that change in step with `scale`."""
    fitted, tested = directions.fitted, directions.values
    both, count = np.vstack([fitted, tested]), len(fitted)
    plain, linear, square = (sets.gram(both, scale**power) for power in range(3))
    # The scale is centred, so that what is left of a term's own score does not count.
    centre = scale @ sets.deaths / sets.deaths.sum()
    information = square - 2 * centre * linear + centre**2 * plain
    information[:count] = (linear - centre * plain)[:count]
    information[:, :count] = information[:count].T.copy()
    information[:count, :count] = plain[:count, :count]
    scores = np.vstack([sets.row_scores(fitted), sets.row_scores(tested, scale - centre)])
    return score_table(scores, information, directions.precisions, directions.by_term, clusters)


def effects_by_time(y: Floats, sets: RiskSets, curves: Floats) -> Floats:
    """Curve by event: scaled Schoenfeld residuals, whose mean is the curve's multiplier then."""
    residuals = sets.schoenfeld(curves)[:, Times.of(y).event > 0]
    return 1 + sets.deaths.sum() * np.linalg.pinv(sets.gram(curves), hermitian=True) @ residuals
