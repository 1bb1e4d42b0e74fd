"""Each response of a constrained-rank fit on its own, for bands, intervals and tests.

They rest on an unshrunken fit of that response alone, so they hold even if the rank is wrong.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.engine.method import Method
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.results import Training
from addmod.models.spam.prediction import Prediction


def margin_record(record: FitRecord, at: int) -> FitRecord:
    own, edf = slice(at, at + 1), record.edf.copy()
    edf[:-1] /= len(record.coefs)
    return replace(
        record, response_names=record.response_names[own], coefs=record.coefs[own], edf=edf
    )


def margin_training(training: Training, record: FitRecord, at: int, scales: Floats) -> Training:
    """In the response's own units. `record` is the margin's."""
    problem = training.problem
    problem = replace(
        problem, response=problem.response[at : at + 1] * scales[at], extra_deviance=0.0
    )
    refit = training.estimate.refit if len(scales) == 1 else None
    estimate = replace(training.estimate, coefs=record.coefs, edf=record.edf, refit=refit)
    model = training.model._on(training.model._given_rows.one_response(at))
    return Training(model, Method(), problem, estimate)


def combined_tests(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Bonferroni's test that a term matters to some response, however they depend on each other."""
    pvalues, unadjusted = (
        pd.DataFrame({name: table[column] for name, table in tables.items()})
        for column in ("pvalue", "unadjusted")
    )
    table = pd.DataFrame({"pvalue": pvalues.min(axis=1), "unadjusted": unadjusted.min(axis=1)})
    strongest = unadjusted.dropna(how="all").idxmin(axis=1)
    return np.minimum(table * len(tables), 1.0).assign(response=strongest)


@dataclass(frozen=True, repr=False)
class Predictions:
    """What `get_prediction` returns for several responses. Each interval is for one response."""

    _by_response: dict[str, Prediction]

    @property
    def predicted_mean(self) -> pd.DataFrame:
        return self._joined([each.predicted_mean for each in self._by_response.values()])

    @property
    def se_mean(self) -> pd.DataFrame:
        return self._joined([each.se_mean for each in self._by_response.values()])

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        """Columns are (`lower` or `upper`, response)."""
        return self._nested([each.conf_int(obs, alpha) for each in self._by_response.values()])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Columns are (statistic, response), so that `["mean"]` is what `predict` returns."""
        return self._nested([each.summary_frame(alpha) for each in self._by_response.values()])

    def __repr__(self) -> str:
        return f"<Prediction of {len(self._by_response):,} responses: see summary_frame()>"

    def _joined(self, columns: list[pd.Series]) -> pd.DataFrame:
        return pd.concat(columns, axis=1, keys=list(self._by_response), names=["response"])

    def _nested(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(
            {name: self._joined([t[name] for t in tables]) for name in tables[0]}, axis=1
        )
