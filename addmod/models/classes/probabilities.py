"""Class probabilities with intervals, which are made on the scale of their log odds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.errors import OptionError, check_number
from addmod.families.multinomial import Multinomial
from addmod.inference.fit import Fit, Linear

_VALUES_AT_ONCE = 2**21


def chance_columns(found: Linear, alpha: float) -> dict[str, Floats]:
    """From probabilities that are class by row. The columns run by class, then by row."""
    from scipy.special import expit, logit

    check_number("alpha", alpha, 0, 1, strict=True)
    chances = np.clip(found.estimate, 1e-100, 1 - 1e-16)
    slope = chances * (1 - chances)
    odds = Linear(logit(chances), found.shift / slope, found.variance / slope**2, found.df)
    values = found.estimate, found.std_err, *map(expit, odds.interval(alpha))
    return dict(zip(("estimate", "std_err", "lower", "upper"), map(np.ravel, values)))


@dataclass(frozen=True, repr=False)
class ClassPrediction:
    """What `get_prediction` returns for classes. Its tables stack the rows, class after class."""

    _index: pd.Index
    _classes: pd.Index
    _chances: Linear  # class by row

    @property
    def predicted_mean(self) -> pd.DataFrame:
        return pd.DataFrame(self._chances.estimate.T, self._index, self._classes)

    @property
    def se_mean(self) -> pd.DataFrame:
        return pd.DataFrame(self._chances.std_err.T, self._index, self._classes)

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """`lower`, `upper` and `class`."""
        if obs:
            raise OptionError("A new observation is a class, and has no interval. Drop obs=True.")
        table = self.summary_frame(alpha).iloc[:, 2:]
        return table.set_axis(["lower", "upper", "class"], axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """`mean`, `mean_se`, `mean_ci_lower`, `mean_ci_upper` and `class`."""
        rows = self._index[np.tile(np.arange(len(self._index)), len(self._classes))]
        table = pd.DataFrame(chance_columns(self._chances, alpha), rows)
        table.columns = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
        return table.assign(**{"class": self._classes.repeat(len(self._index))})

    def __repr__(self) -> str:
        return f"<Prediction of {len(self._index):,} rows: see summary_frame()>"


def multinomial_chances(family: Multinomial, fit: Fit, columns: Floats) -> Linear:
    """`columns` are those of the fit's basis."""
    count, width = family.predictors, len(columns)
    chances = family.mean(fit.coefs.reshape(count, width) @ columns)
    # Class by predictor by row: the derivatives of the probabilities.
    slopes = chances[:, None] * (family.contrasts.T[:, :, None] - family.contrasts @ chances)
    shift = np.einsum("kai,ai->ki", slopes, fit.shift.reshape(count, width) @ columns)
    variance = fit.omitted / count * (slopes**2).sum(axis=1)
    predictor, column = np.divmod(fit.places, max(width, 1))
    members = (predictor == np.arange(count)[:, None]) * 1.0
    step = max(_VALUES_AT_ONCE // max(len(column), 1), 1)
    for some in (slice(start, start + step) for start in range(0, columns.shape[1], step)):
        spanned = columns[column, some]
        for at in range(count):
            own = predictor == at
            shared = members @ (fit.covariance[:, own] @ spanned[own] * spanned)
            variance[:, some] += slopes[:, at, some] * (slopes[:, :, some] * shared).sum(axis=1)
    return Linear(chances, shift, np.maximum(variance, 0), fit.df)
