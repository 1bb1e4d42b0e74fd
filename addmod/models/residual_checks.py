"""Tables that set a fit beside its training rows."""

from __future__ import annotations

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.solvers.families import Family


def calibration_table(
    family: Family, y: Floats, mean: Floats, weights: Floats, scale: float, bins: int, alpha: float
) -> pd.DataFrame:
    """Rows in bins of about equal size by fitted mean. Tied rows share a bin."""
    from scipy.special import ndtri

    edges = np.quantile(mean, np.arange(1, bins) / bins, method="inverted_cdf")
    codes = np.unique(np.searchsorted(edges, mean), return_inverse=True)[1]
    total, z = np.bincount(codes, weights), ndtri(1 - alpha / 2)
    predicted, observed = (np.bincount(codes, weights * each) / total for each in (mean, y))
    if family.name == "binomial":  # Wilson's interval, which has a width at 0 and at 1.
        spread = z**2 * scale / total
        centre = (observed + spread / 2) / (1 + spread)
        reach = np.sqrt(spread * np.abs(observed * (1 - observed)) + spread**2 / 4) / (1 + spread)
    else:
        centre = observed
        reach = z * np.sqrt(scale * np.bincount(codes, weights * family.variance(mean))) / total
    columns = {
        "predicted": predicted,
        "observed": observed,
        "lower": np.minimum(centre - reach, observed),
        "upper": np.maximum(centre + reach, observed),
        "count": np.bincount(codes),
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, len(total) + 1, name="bin"))
