"""`am.spam`: the model, and the kind of results that its family and terms call for."""

from __future__ import annotations

from typing import Any

from addmod.models.classes.results import MultinomialResults, OrdinalResults
from addmod.models.mixed.model import MixedModel
from addmod.models.mixed.results import MixedResults
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.training import Training
from addmod.models.spam.results import SpAMResults
from addmod.models.survival.results import CoxResults

# The families whose results differ, by name.
_RESULTS = {each.kind: each for each in (CoxResults, MultinomialResults, OrdinalResults)}


class SpAM(MixedModel):
    """A sparse additive model. See `spam` for the arguments."""

    kind = "spam"
    accepts = ("search", "surface", "shape", "random", "levels")

    def _results(self, record: FitRecord, training: Training) -> SpAMResults:
        if self._layout is not None:
            return MixedResults.of(record, training)
        kind = _RESULTS.get(record.family.name, SpAMResults)
        results = kind(record, training.rows.frame.encoder, training)
        if not training.rows.complete:
            results.detach()  # It takes passes, and the cluster may not be there later.
        return results


def spam(
    formula: str,
    data: Any,
    *,
    family: Any = None,
    weights: Any = None,
    offset: Any = None,
    scale: float | None = None,
    missing: str = "auto",
    context: Any = None,
) -> SpAM:
    """A sparse additive model, such as `"y ~ s(a) + s(b) + z"`.

    Args:
        formula: Smooth terms may be set to zero; parametric terms are always kept.
        data: A pandas, polars, Arrow or Dask table, or a dict of columns.
        family: A statsmodels family, or "gaussian", "binomial", "poisson", "negative_binomial",
            "gamma", "tweedie", "inverse_gaussian", "quasipoisson", "quasibinomial", "t",
            "multinomial", "ordinal", "ordinal_probit" or "cox". By default it is "gaussian", or
            "cox" for `Surv(time, event) ~`.
        weights: A column's name, or one weight for each row, as statsmodels' `var_weights`.
        offset: A column's name, or one value for each row, to add to the linear predictor.
        scale: The dispersion, if it is known.
        missing: "drop" such rows, give missing values their own "level", or "raise". "auto" gives
            a level in the columns that the dot chose, and otherwise drops.
        context: Functions, values and smoothers that the formula names.
    """
    return SpAM(
        formula,
        data,
        family=family,
        weights=weights,
        offset=offset,
        scale=scale,
        missing=missing,
        context=context,
    )
