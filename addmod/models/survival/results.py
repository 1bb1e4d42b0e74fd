"""The results of Cox's model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints
from addmod.errors import OptionError, check_choice, check_number
from addmod.families.risk_sets import RiskSets, Times
from addmod.formula import Encoder, NewRows
from addmod.formula.tables import open_table
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.results import EXTRAPOLATIONS, used_index
from addmod.models.regression.training import Training
from addmod.models.spam.prediction import Prediction
from addmod.models.spam.scores import HeldOut, Score
from addmod.models.spam.variants import VariantResults
from addmod.models.survival import hazards
from addmod.models.survival.baseline import Baseline, fit_baseline
from addmod.models.survival.concordance import concordance
from addmod.report.tables import Table, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_CURVE_POINTS = 400


class HazardPrediction(Prediction):
    """The mean is the relative hazard. For a new observation, see `get_survival`."""

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> pd.DataFrame:
        if obs:
            raise OptionError("A relative hazard is not observed. Use get_survival().")
        return super().conf_int(alpha=alpha)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        ends = self.conf_int(alpha=alpha).add_prefix("mean_ci_")
        return pd.concat([self.predicted_mean, self.se_mean, ends], axis=1)


class CoxResults(VariantResults):
    """A fitted model of the hazard. `predict` gives it relative to that of the average row."""

    kind, _noun = "cox", "Cox"
    _saved = (*VariantResults._saved, "baseline", "events", "concordance", "is_robust")

    def __init__(self, record: FitRecord, encoder: Encoder, training: Training | None) -> None:
        if training is not None and _needs_sandwich(training):
            training = replace(training, folds=np.arange(len(training.rows.frame.index)))
            vars(self).update(is_robust=True, cluster_count=None)
        super().__init__(record, encoder, training)

    def survival(
        self, data: Any, times: Any, *, extrapolate: str = "level", offset: Any = None
    ) -> pd.DataFrame:
        """Row by time: the chance of no event up to and including that time.

        A row's covariates are taken to stay as they are. Past the longest follow-up of its
        stratum, the chance is unknown and so NaN.

        Args:
            data: As for `predict`, with the columns of `strata()`; or None for the used rows.
            times: One or several, in the units of `Surv()`.
            extrapolate: As for `predict`, as is `offset`.
        """
        rows, times, places, added = self._at_times(data, times, extrapolate, offset)
        eta = self._record.predictor(rows, extrapolate)[0]
        chances = _chance(eta[:, None] + self.baseline.log_hazard[places] + added)
        return pd.DataFrame(chances, rows.index, pd.Index(times, name="time"))

    def get_survival(
        self,
        data: Any,
        times: Any,
        *,
        alpha: float = 0.05,
        extrapolate: str = "level",
        offset: Any = None,
    ) -> pd.DataFrame:
        """`survival` with pointwise bands: `time`, `estimate`, `lower` and `upper`.

        Each row of `data` has a row for each time. Bands are made for the log cumulative hazard.
        """
        check_number("alpha", alpha, 0, 1, strict=True)
        rows, times, places, added = self._at_times(data, times, extrapolate, offset)
        fit, eta = self.mean_fit, self._record.predictor(rows, extrapolate)[0]
        columns = fit.basis.columns(np.arange(len(fit.basis) + 1), rows, extrapolate)
        found = self.baseline.log_hazards(fit, columns, eta, places)
        values = found.estimate, *found.interval(alpha)[::-1]
        table = {"time": np.tile(times, len(eta))}
        for name, own in zip(("estimate", "lower", "upper"), values):
            table[name] = _chance(own + added).ravel()
        return pd.DataFrame(table, rows.index.repeat(len(times)))

    def get_prediction(self, data: Any = None, **options: Any) -> HazardPrediction:
        """Relative hazards with intervals. The arguments are those of `predict`."""
        return HazardPrediction(**vars(super().get_prediction(data, **options)))

    def plot_survival(self, data: Any, *, ax: Axes | None = None, **options: Any) -> Figure:
        """Draw a curve and its band for each row, named by the index. See `get_survival`."""
        from addmod.models.survival import figures

        events = np.unique(self.baseline.time)
        events = events[:: -(-len(events) // _CURVE_POINTS)]
        start = 0.0 if events[0] >= 0 and len(self._record.response_names) == 3 else events[0]
        times = np.unique([start, *events, *self.baseline.last[np.isfinite(self.baseline.last)]])
        curves = self.get_survival(data, times, **options)
        return figures.plot_survival(curves, len(times), self._record.response_names[-3], ax)

    def check_proportional(self, *, groups: Any = None) -> pd.DataFrame:
        """By term, and for all: a `pvalue` that is small if the effect changes with time.

        A smooth term is tested for a change in its size. `groups` is as for `inference`.
        """
        rows, average = self.training.rows.observations, self.training.average
        eta = rows.predictor(average.basis, average.coefs)[0]
        scale = hazards.failure_scale(rows.response, rows.weights)
        sets, clusters = RiskSets(rows.response, eta, rows.weights), self._clusters(groups)
        return hazards.hazards_test(sets, self._directions(), scale, clusters)

    def plot_proportional(self, terms: str | Sequence[str] | None = None) -> Figure:
        """Draw each term's effect against time, as a multiple of the fitted one, which is flat."""
        from addmod.models.survival import figures

        pvalues, curves = self.check_proportional()["pvalue"], self._term_curves()
        curves = curves[[label for label in curves if label in pvalues.index]]
        named = [terms] if isinstance(terms, str) else terms
        if named is None:
            chosen = list(curves.columns[curves.columns.isin(pvalues[:-1].nsmallest(12).index)])
        else:
            chosen = [check_choice("terms", label, list(curves)) for label in named]
        rows = self.training.rows.observations
        times, scale = Times.of(rows.response), hazards.failure_scale(rows.response, rows.weights)
        values = hazards.effects_by_time(rows.response, self._risk_sets, curves.to_numpy().T)
        events, name = times.event > 0, self._record.response_names[-3]
        multipliers = pd.DataFrame(values.T, columns=curves.columns)[chosen]
        where = times.stop[events], scale[self._risk_sets.exit[events] - 1]
        return figures.plot_hazards(multipliers, *where, pvalues, name)

    def plot_residuals(self, *, ax: Axes | None = None, seed: int = 0) -> Figure:
        """Draw martingale residuals against the linear predictor."""
        from addmod.models.survival import figures

        return figures.plot_residuals(self._eta, self.resid.to_numpy(), ax)

    def plot_diagnostics(self, *, seed: int = 0) -> Figure:
        """The same as `plot_proportional()`."""
        return self.plot_proportional()

    @cached_property
    def concordance(self) -> float:
        """Harrell's, within strata, on the training rows. `validate` gives it on others."""
        rows = self.training.rows.observations
        return concordance(rows.response, self._eta, rows.weights).estimate

    @cached_property
    def events(self) -> int:
        """The number of rows that have one."""
        return int(Times.of(self.training.rows.observations.response).event.sum())

    @property
    def bic(self) -> float:
        """The number of events stands for the size of the sample."""
        return -2 * self.llf + float(np.log(self.events) * self._record.edf.sum())

    @property
    def resid_martingale(self) -> pd.Series:
        """Each row's event, less the number that the model expects of it."""
        rows, sets = self.training.rows.observations, self._risk_sets
        residuals = (sets.events - sets.expected()) / rows.weights
        return pd.Series(residuals, used_index(self.training.rows.frame))

    resid = resid_martingale

    @property
    def resid_deviance(self) -> pd.Series:
        from scipy.special import xlogy

        event, own = Times.of(self.training.rows.observations.response).event, self.resid
        return np.sign(own) * np.sqrt(np.maximum(-2 * (own + xlogy(event, event - own)), 0))

    @property
    def resid_schoenfeld(self) -> pd.DataFrame:
        """Event by parametric column and selected smooth: its value less the risk set's mean."""
        frame, curves = self.training.rows.frame, self._term_curves()[self.active]
        values = self._risk_sets.schoenfeld(np.vstack([frame.parametric, curves.to_numpy().T]))
        table = pd.DataFrame(values.T, used_index(frame), [*frame.parametric_names, *curves])
        return table[Times.of(frame.response).event > 0]

    def calibration(self, *, bins: int = 10, alpha: float = 0.05) -> pd.DataFrame:
        self._undefined("calibration table", "validate() and check_proportional()")

    # The rest serves the package's own modules.

    is_robust = False  # whether weights that are no counts made the errors sandwich estimates

    @cached_property
    def baseline(self) -> Baseline:
        rows, basis = self.training.rows.observations, self.training.estimate.basis
        columns = basis.columns(np.arange(len(basis) + 1), rows)
        return fit_baseline(rows.response, self._risk_sets, columns, self._clusters(None))

    @property
    def ratio_name(self) -> str:
        return "hazard ratio"

    @property
    def response_label(self) -> str:
        return f"Surv({', '.join(self._record.response_names[:-1])})"

    @property
    def event_count(self) -> int:
        return self.events

    def family_facts(self) -> list[tuple[str, str]]:
        facts = [*super().family_facts(), ("Concordance", f"{self.concordance:.3f}")]
        if self._encoder.strata is not None:
            facts.append(("Strata", number(len(self.baseline.last))))
        return facts

    def family_notes(self) -> list[str]:
        return ["Weights are not whole numbers, so errors are sandwich estimates."] * self.is_robust

    def held_out_scores(self, rows: HeldOut) -> dict[str, Score]:
        own = {"concordance": concordance(rows.y, rows.eta[0], rows.weights)}
        return own | super().held_out_scores(rows)

    def quantile_residuals(self, seed: int) -> pd.Series:
        self._undefined("quantile residuals", "resid_martingale")

    @property
    def _eta(self) -> Floats:
        estimate = self.training.estimate
        return self.training.rows.observations.predictor(estimate.basis, estimate.coefs)[0]

    @cached_property
    def _risk_sets(self) -> RiskSets:
        rows = self.training.rows.observations
        return RiskSets(rows.response, self._eta, rows.weights)

    def _clusters(self, groups: Any) -> Ints | None:
        return self.training.sample(groups).clusters

    def _term_curves(self) -> pd.DataFrame:
        """Used row by parametric term and selected smooth."""
        labels = [*self._record.parametric_terms, *self.active]
        return self.predict(which="terms")[labels].iloc[self.training.rows.frame.positions]

    def _at_times(
        self, data: Any, times: Any, extrapolate: str, offset: Any
    ) -> tuple[NewRows, Floats, Ints, Floats]:
        check_choice("extrapolate", extrapolate, EXTRAPOLATIONS)
        times = np.atleast_1d(times)
        if times.ndim != 1 or times.size == 0 or times.dtype.kind == "b":
            raise OptionError("times must be one time, or a list of them.")
        scale = self._encoder.responses[-2].scale
        values = scale.numeric("times", times)
        if np.isnan(values).any():
            raise OptionError("times has a missing value.")
        rows = self.new_rows(data, offset)
        if data is None:
            frame = self.training.rows.frame
            rows, strata = replace(rows, index=used_index(frame)), Times.of(frame.response).stratum
        else:
            strata = self._encoder.strata_of(open_table(data))
        return rows, times, *self.baseline.places(strata, values)

    def _diagnostics(self) -> Sequence[Table]:
        own = self._proportional_tables(self.check_proportional, "Does an effect change with time?")
        return [*super()._diagnostics(), *own]

    def diagnostic_figures(self) -> Iterator[tuple[str, Figure]]:
        caption = "Each effect against time. Under proportional hazards it stays at one."
        yield caption, self.plot_proportional()


def _needs_sandwich(training: Training) -> bool:
    """Weights that are not whole are no counts of rows. Most often they are sampling weights."""
    rows = training.rows
    return bool((rows.observations.weights % 1).any()) and rows.clusters(training.folds) is None


def _chance(log_hazard: Floats) -> Floats:
    return np.exp(-np.exp(np.minimum(log_hazard, 700)))
