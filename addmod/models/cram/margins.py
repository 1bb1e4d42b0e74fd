"""Each response of a constrained-rank fit on its own, for bands, intervals and tests.

A default fit's bands come from its own posterior. Tests, and the bands of penalised fits, rest on
the default fit of that response alone.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from addmod.data.rows import TrainingRows
from addmod.engine.default_fit import Candidates, fit_average
from addmod.engine.likelihood import Likelihood
from addmod.engine.method import Method
from addmod.formula import DesignFrame, Encoder
from addmod.inference.fit import Fit
from addmod.models.cram.uncertainty import Uncertainty
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.training import Training
from addmod.models.spam.prediction import Prediction
from addmod.models.spam.results import SpAMResults


class Margin(SpAMResults):
    def saved(self) -> dict[str, Any]:
        """What its file would hold, beyond the record and the encoder that all margins share."""
        return {name: getattr(self, name) for name in self._saved}

    @classmethod
    def of(
        cls,
        record: FitRecord,
        encoder: Encoder,
        training: Training,
        at: int,
        uncertainty: Uncertainty | None,
        scale: float,
    ) -> Margin:
        record = _margin_record(record, at)
        margin = cls(record, encoder, _margin_training(training, record, at))
        if uncertainty is not None:
            estimate, basis = margin.training.estimate, training.basis
            places = basis.positions(basis.with_fixed(estimate.terms))
            covariance, coefs = uncertainty.covariance(at, places) * scale**2, estimate.coefs[0]
            df = max(margin.training.rows.nobs - float(estimate.edf.sum()), 1.0)
            omitted = float(uncertainty.selection.omitted[at]) * scale**2
            spanned = np.arange(len(coefs)), covariance, df, omitted
            fit = Fit(estimate.terms, record.basis, coefs, 0 * coefs, *spanned)
            vars(margin).update(term_fit=fit, mean_fit=fit)
        return margin

    @classmethod
    def loaded(cls, record: FitRecord, encoder: Encoder, saved: dict[str, Any], at: int) -> Margin:
        margin = cls(_margin_record(record, at), encoder, None)
        vars(margin).update({name: saved.get(name) for name in cls._saved})
        return margin


@dataclass(frozen=True)
class _Model:
    """All that a margin asks of its model."""

    rows: TrainingRows

    @property
    def frame(self) -> DesignFrame:
        self.rows.require_memory("model.frame")
        return self.rows.frame


def _margin_record(record: FitRecord, at: int) -> FitRecord:
    own, edf = slice(at, at + 1), record.edf.copy()
    edf[:-1] /= len(record.coefs)
    return replace(
        record, response_names=record.response_names[own], coefs=record.coefs[own], edf=edf
    )


def _margin_training(training: Training, record: FitRecord, at: int) -> Training:
    """On the rows that have the response."""
    rows, basis = training.rows.one_response(at), training.basis
    if (missing := np.isnan(rows.frame.response[0])).any():
        rows = TrainingRows(rows.frame.take(np.flatnonzero(~missing)))
    estimate = replace(training.estimate, coefs=record.coefs, edf=record.edf)
    training = replace(training, model=_Model(rows), rows=rows, method=Method(), estimate=estimate)
    if not callable(training.given_average):  # A lone response has been fitted so already.
        return training
    clusters, terms = rows.clusters(training.folds), rows.frame.terms
    likelihood = Likelihood(
        rows, training.family, basis, rows.copies() if clusters is None else clusters
    )
    df_given = np.array([options.df is not None for options in terms.options], bool)[terms.option]
    average = partial(fit_average, likelihood, Candidates(basis, df_given), estimate.terms)
    return replace(training, given_average=average)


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
