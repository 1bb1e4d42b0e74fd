"""The tables that a fit of one response can give: effects, predictions, tests and checks."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.errors import (
    check_choice,
    check_count,
    check_number,
)
from addmod.formula.rows import read_weights
from addmod.formula.tables import open_table
from addmod.inference.block_tests import holm
from addmod.inference.fit import Linear
from addmod.models import effects
from addmod.models.regression.results import EXTRAPOLATIONS, on_all_rows, used_index
from addmod.models.spam import inference_tables, residual_checks
from addmod.models.spam.findings import FindingResults
from addmod.models.spam.likelihood_results import SelectionError
from addmod.models.spam.prediction import Prediction, linear_predictor
from addmod.runtime.parallel import limited_threads, single_threaded_blas


class TableResults(FindingResults):
    def get_prediction(
        self,
        data: Any = None,
        *,
        weights: Any = None,
        extrapolate: str = "level",
        offset: Any = None,
    ) -> Prediction:
        """Predictions with intervals, for the mean and for a new observation.

        Args:
            data: As for `predict`.
            weights: The new observations' precisions, exposures or trials: a column's name or
                one for each row. By default they come from the column that the fit used, if
                `data` has it, and are otherwise one.
            extrapolate: As for `predict`, as is `offset`.
        """
        check_choice("extrapolate", extrapolate, EXTRAPOLATIONS)
        if data is None:
            self.training.rows.require_memory("get_prediction() with no data")
        rows = self.new_rows(data, offset)
        found = reported = linear_predictor(self.mean_fit, rows, extrapolate)
        if self.usual_fit is not None:
            reported = linear_predictor(self.usual_fit, rows, extrapolate)
        values = np.array([found.estimate, found.shift, found.variance, reported.std_err])
        estimate, shift, variance, error = (
            on_all_rows(self.model.frame, values) if data is None else values
        )
        own, linear = (
            self._new_weights(data, weights, rows.index),
            Linear(estimate, shift, variance, found.df),
        )
        return Prediction(rows.index, self._record.family, linear, error, self.noise / own, own)

    def inference(
        self, *, alpha: float = 0.05, groups: Any = None, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """Tests by term that are valid after selection, and intervals for parametric terms.

        For smooth terms, `pvalue` is adjusted so that the chance of any false rejection among
        them is the stated one, and `unadjusted` suits a term that was named in advance. Parametric
        terms were all named in advance, and are not adjusted.

        Args:
            alpha: One minus the intervals' level.
            groups: Labels of clusters whose rows may be dependent, or their column's name. By
                default, the groups that `fit` was given as `folds`.
            n_jobs: How many terms are tested at once. The result does not depend on it.
        """
        check_number("alpha", alpha, 0, 1, strict=True)
        with limited_threads(n_jobs):
            tested, pvalues = self._term_tests(groups, n_jobs)
            reference = self.tested_reference(groups)
            estimates = self.params_of(
                self.tested_fit if groups is None else self._fit_of(reference)
            )
            coefficients = inference_tables.coefficient_rows(
                estimates, self.flat_params.index, alpha
            )
            wholes = inference_tables.whole_term_rows(self._record, reference, self.unknown_params)
        smooth = inference_tables.smooth_rows(self.labels, tested, pvalues, self.training)
        parts = [coefficients, wholes.drop(coefficients.index, errors="ignore"), smooth]
        return pd.concat([part for part in parts if len(part)] or [smooth]).rename_axis("term")

    def smooth_tests(self) -> pd.DataFrame:
        """By smooth term: mgcv's `ref_df`, `F` and `pvalue`. After selection they are refused."""
        if self.usual_tests is None:
            raise SelectionError
        return self.usual_tests.set_axis(self.labels[self.usual_tests.index])

    def stability(
        self,
        *,
        size: int | None = None,
        pairs: int = 25,
        groups: Any = None,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """By term: its `frequency` among the first `size` terms to enter, on halves of the rows.

        The most frequent come first. Keep the terms down to some frequency above one half: then
        `false_selections`, on that row, bounds the expected number of noise terms among them.

        Args:
            size: By default the root of 0.8 times the number of terms, for a bound of one at a
                frequency of 0.9; or the number of terms with clear evidence, if that is more.
            pairs: How many times the rows are cut in two.
            groups: Clusters that are not to be cut, as for `inference`.
            seed: Sets the halves.
            n_jobs: How many halves are fitted at once. The result does not depend on it.
        """
        training, free = self.training, self.training.basis.is_candidate
        if size is None:
            size = min(int(np.sqrt(0.8 * free.sum())), self.nobs // 8)
            size = max(size, int((training.average.inclusion[free] > 0.9).sum()), 1)
        counts = check_count("size", size), check_count("pairs", pairs)
        if (sample := training.sample(groups)).parts is not None:
            training.rows.require_memory("stability() with groups")
        seed = check_count("seed", seed, least=0)
        with limited_threads(n_jobs):
            return inference_tables.stability_table(
                training, self.labels, *counts, sample.clusters, seed, n_jobs
            )

    def concurvity(self) -> pd.DataFrame:
        """By selected term: the share of it, from 0 to 1, that other terms could take over.

        `concurvity` is for the other selected and parametric terms together. `with_nearest` is
        for the single smooth term, selected or dropped, that comes `nearest`.
        """
        return self._concurvity(np.arange(len(self._record.active)))

    def check_k(self, *, groups: Any = None) -> pd.DataFrame:
        """By selected spline: `k`, `edf`, and a `pvalue` that is small where k is too small.

        The test looks for a pattern between the knots, and is adjusted for the number of splines.
        """
        if (sample := self.training.sample(groups)).parts is not None:
            self.training.rows.require_memory("check_k() with groups")
        with single_threaded_blas():
            table = residual_checks.knot_table(self.training, sample, self.labels)
        return table.assign(pvalue=holm(table["pvalue"].to_numpy()))

    def partial_residuals(self, term: str) -> pd.DataFrame:
        """A term's curve plus the working residual, on the training rows that the term covers."""
        self.training.rows.require_memory("partial_residuals")
        frame, terms, whole = self.model.frame, self._record.terms, self.training.basis
        at, x = effects.find_term(terms, term), frame.covariates
        factor = whole.covers(at, frame)
        rows = factor != 0
        x2 = x[terms.partner[at], rows] if terms.partner[at] >= 0 else None
        grid = effects.grid_on(terms, self._record.variables, at, x[terms.variable[at], rows], x2)
        residual = self.resid_working.to_numpy()[rows] / factor[rows]
        if at in self._record.active:
            record, block = self._record, int(np.searchsorted(self._record.active, at))
            residual += record.coefs[0, record.basis.span(block)] @ grid.columns(
                record.basis, block
            )
        return grid.shown.assign(residual=residual).set_axis(used_index(frame)[rows])

    def calibration(self, *, bins: int = 10, alpha: float = 0.05) -> pd.DataFrame:
        """The mean response, with an interval, in bins of training rows sorted by fitted mean.

        With several classes, each row counts once for each class.
        """
        self.training.rows.require_memory("calibration")
        check_number("alpha", alpha, 0, 1, strict=True)
        rows, family = self.training.rows.observations, self._record.family
        data = rows.response[0], family.mean(self.linear_on(self.model.frame)), rows.weights
        return residual_checks.calibration_table(family, *data, self.scale, bins, alpha)

    @property
    def resid_quantile(self) -> pd.Series:
        """Randomised quantile residuals, which are standard normal if the model is right."""
        self.training.rows.require_memory("resid_quantile")
        return self.quantile_residuals(0)

    def _new_weights(self, data: Any, weights: Any, index: pd.Index) -> Floats:
        table = open_table(pd.DataFrame(index=index) if data is None else data)
        if weights is None and self.weight_unit is not None:
            if data is None:
                return on_all_rows(self.model.frame, self.training.rows.observations.weights)
            weights = self._encoder.weights if str(self._encoder.weights) in table else None
        if data is None and isinstance(weights, str):
            weights = on_all_rows(self.model.frame, self.model.frame.column(weights))
        values = read_weights(weights, table)[0]
        if values is None:
            return np.ones(len(index))
        return np.where(values > 0, values, np.nan) * (self.weight_unit or 1.0)
