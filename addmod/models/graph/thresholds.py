"""How much evidence a pair needs before it is more likely to have an edge than not.

A pair's z-statistic is taken as normal about its effect times the root of its information. Most
effects are zero, and the others' distribution is learnt from all pairs by EM. A pair of binary
variables has little information, so that a true edge shows less clearly and gets a lower bar.
"""

from __future__ import annotations

import numpy as np
from scipy.special import logsumexp

from addmod.arrays import Floats

_EFFECTS = 12
_WEAKEST_Z = 4.0  # on a typical pair; weaker effects cannot be told from none
_EM_STEPS = 50


def learn_thresholds(z: Floats, information: Floats, pairs: int, wanted: Floats) -> Floats:
    """The squared z at which an edge has even odds, for pairs with the information `wanted`.

    `z` and `information` are those of the most promising among `pairs`; the rest count as absent.
    """
    z, roots = np.abs(z), np.sqrt(information)
    weakest = _WEAKEST_Z / np.sqrt(np.median(wanted))
    effects = np.geomspace(weakest, 4 * weakest, _EFFECTS)
    ratios = np.exp(np.minimum(_log_ratios(z, roots, effects), 500))
    shares = np.full(_EFFECTS, 0.1 * len(z) / pairs / _EFFECTS)
    for _ in range(_EM_STEPS):
        joint = ratios * shares
        edges = (joint / (1 - shares.sum() + joint.sum(axis=1, keepdims=True))).sum(axis=0)
        shares = (edges + 0.5 / _EFFECTS) / (pairs + 1)  # half an edge and half a gap beforehand
    levels = np.linspace(np.sqrt(wanted.min()), np.sqrt(wanted.max()), 10)
    bars = np.linspace(0.0, 8.0, 41)
    log_odds = logsumexp(
        _log_ratios(bars, levels[:, None], effects) + np.log(shares / (1 - shares.sum())), axis=-1
    )
    even = [np.interp(0.0, row, bars) for row in log_odds]
    return np.interp(np.sqrt(wanted), levels, even) ** 2


def _log_ratios(z: Floats, roots: Floats, effects: Floats) -> Floats:
    """The log likelihood ratio of each effect, of either sign, against none."""
    means = roots[..., None] * effects
    product = z[..., None] * means
    return np.asarray(np.logaddexp(product, -product) - np.log(2) - means**2 / 2)
