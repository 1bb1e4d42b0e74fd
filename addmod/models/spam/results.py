"""The results of a sparse additive model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints
from addmod.errors import check_choice, check_count, check_number
from addmod.formula import Encoder
from addmod.formula.rows import read_weights
from addmod.formula.tables import open_table
from addmod.inference.double_selection import TermTests, run_tests
from addmod.inference.uncertainty import CurveUncertainty, curve_uncertainty
from addmod.models import effects
from addmod.models.regression.results import EXTRAPOLATIONS
from addmod.models.regression.row_access import needs_rows
from addmod.models.regression.text import MOST_ROWS
from addmod.models.spam import inference_tables, residual_checks
from addmod.models.spam import text as spam_text
from addmod.models.spam.likelihood_results import LikelihoodResults, SelectionError
from addmod.models.spam.prediction import Prediction, predictor_errors
from addmod.report.methods import Methods
from addmod.report.tables import Description, Table
from addmod.runtime.parallel import single_threaded_blas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# What is worked out from the training rows on first use, and saved in their place.
_SAVED = (
    "_statistics",
    "_selects",
    "_ranges",
    "_weight_unit",
    "_mean_uncertainty",
    "_usual_uncertainty",
    "_curve_uncertainty",
    "_usual_tests",
    "_leading_concurvity",
)


class SpAMResults(LikelihoodResults):
    """A fitted sparse additive model."""

    kind = "spam"
    _default_tests: TermTests | None = None

    def effect(
        self, term: str, at: Any = None, *, alpha: float = 0.05, extrapolate: str = "level"
    ) -> pd.DataFrame:
        """One term on the scale of the linear predictor: `x`, `estimate`, `lower` and `upper`.

        The band is pointwise. A dropped term has an estimate of zero, and a band that shows how
        large it may be. Under a numeric `by=`, the estimate is that variable's coefficient.

        Args:
            term: A label, such as "s(x)".
            at: Values of the covariate; by default, its training range. For `ti()`, which adds
                the column `x2`, a table or a list of pairs.
            alpha: One minus the band's level.
            extrapolate: As for `predict`.
        """
        check_number("alpha", alpha, 0, 1, strict=True)
        check_choice("extrapolate", extrapolate, EXTRAPOLATIONS)
        record, uncertainty = self._record, self._curve_uncertainty
        position = effects.find_term(record.terms, term)
        located = uncertainty.locate(position, record.basis)
        missing = located is not None and effects.has_missing_level(*located)
        where = record.terms, record.variables, self._ranges, position, at
        grid = effects.effect_grid(*where, missing=missing)
        estimate = self._curve(position, grid, extrapolate)
        if located is None:
            shift, variance = 0 * estimate, estimate + uncertainty.sizes[position] ** 2
        else:
            shift, variance = uncertainty.errors(position, grid.columns(*located, extrapolate))
        reach = self._half_width(shift, variance, alpha)
        return grid.shown.assign(estimate=estimate, lower=estimate - reach, upper=estimate + reach)

    def get_prediction(
        self, data: Any = None, *, weights: Any = None, extrapolate: str = "level"
    ) -> Prediction:
        """Predictions with intervals, for the mean and for a new observation.

        Args:
            data: As for `predict`.
            weights: The new observations' precisions, exposures or trials: a column's name or
                one for each row. By default they come from the column that the fit used, if
                `data` has it, and are otherwise one.
            extrapolate: As for `predict`.
        """
        check_choice("extrapolate", extrapolate, EXTRAPOLATIONS)
        if data is None:
            self.model._check_in_memory("get_prediction() with no data")
        rows, uncertainty = self._rows(data), self._mean_uncertainty
        errors = predictor_errors(self._record.basis, uncertainty, rows, extrapolate)
        usual = self._usual_uncertainty
        shift, variance = (
            errors
            if usual is None
            else predictor_errors(self._record.basis, usual, rows, extrapolate)
        )
        values = np.array(
            [self._predictor(rows, extrapolate)[0], *errors, np.sqrt(shift**2 + variance)]
        )
        eta, shift, variance, error = self._spread(values) if data is None else values
        own = self._new_weights(data, weights, rows.index)
        dispersion = uncertainty.dispersion / own
        family = self._record.family
        return Prediction(
            rows.index, family, eta, shift, variance, error, dispersion, own, self._half_width
        )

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
        tests = self._term_tests(groups, n_jobs)
        parametric = inference_tables.parametric_rows(self._record, tests, self.params, alpha)
        if groups is None and not self._selects and not self._overdispersed:
            values = self.params, self.bse, *self.conf_int(alpha).T.to_numpy(), *[self.pvalues] * 2
            parametric.iloc[: len(self.params)] = np.column_stack(values)
        family_size = len(self._reference.overlap.terms)
        smooth = inference_tables.smooth_rows(self._labels, tests.terms, tests.pvalues, family_size)
        return pd.concat([parametric, smooth]).rename_axis("term")

    def smooth_tests(self) -> pd.DataFrame:
        """By smooth term: mgcv's `ref_df`, `F` and `pvalue`. After selection they are refused."""
        if self._usual_tests is None:
            raise SelectionError
        return self._usual_tests.set_axis(self._labels[self._usual_tests.index])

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

        Keep the terms down to some frequency above one half: then `false_selections`, on that
        row, bounds the expected number of noise terms among them.

        Args:
            size: By default the root of 0.8 times the number of terms, for a bound of one at a
                frequency of 0.9; or the number of terms with clear evidence, if that is more.
            pairs: How many times the rows are cut in two.
            groups: Clusters that are not to be cut, as for `inference`.
            seed: Sets the halves.
            n_jobs: How many halves are fitted at once. The result does not depend on it.
        """
        training, reference = self._training, self._reference
        free = ~reference.basis.keep
        if size is None:
            size = min(int(np.sqrt(0.8 * free[reference.overlap.terms].sum())), self.nobs // 8)
            size = max(size, int(free[reference.refit.terms].sum()), 1)
        counts = check_count("size", size), check_count("pairs", pairs)
        codes = self._groups(groups)
        seed = check_count("seed", seed, least=0)
        return inference_tables.stability_table(
            training, self._labels, *counts, codes, seed, n_jobs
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
        codes = self._groups(groups)
        sample = inference_tables.row_sample(self._training, codes)
        with single_threaded_blas():
            return residual_checks.knot_table(self._record, self._reference, sample, self._labels)

    @needs_rows
    def partial_residuals(self, term: str) -> pd.DataFrame:
        """A term's curve plus the working residual, on the training rows that the term covers."""
        terms, x = self._record.terms, self.model.frame.covariates
        at = effects.find_term(terms, term)
        factor = np.ones(x.shape[1]) if terms.by[at] < 0 else x[terms.by[at]]
        factor = factor if terms.level[at] < 0 else (factor == terms.level[at]) * 1.0
        rows = factor != 0
        x2 = x[terms.partner[at], rows] if terms.partner[at] >= 0 else None
        grid = effects.grid_on(terms, self._record.variables, at, x[terms.variable[at], rows], x2)
        residual = self.resid_working.to_numpy()[rows] / factor[rows]
        table = grid.shown.assign(residual=self._curve(at, grid, "level") + residual)
        return table.set_axis(self._used_index[rows])

    @needs_rows
    def calibration(self, *, bins: int = 10, alpha: float = 0.05) -> pd.DataFrame:
        """The mean response, with an interval, in bins of training rows sorted by fitted mean."""
        check_count("bins", bins)
        check_number("alpha", alpha, 0, 1, strict=True)
        rows, family = self.model._observations, self._record.family
        data = rows.response[0], family.mean(self._eta[0]), rows.weights
        return residual_checks.calibration_table(family, *data, self.scale, bins, alpha)

    @property
    @needs_rows
    def resid_quantile(self) -> pd.Series:
        """Randomised quantile residuals, which are standard normal if the model is right."""
        return _drawing().resid_quantile(self)

    def plot(self, terms: str | Sequence[str] | None = None, **options: Any) -> Figure:
        """Draw the selected terms, or `terms`, with 95% bands and partial residuals.

        The options are `ax`, `residuals`, `rug`, `bands`, `sharey`, `xscale` and `columns`.
        """
        return _drawing().plot_components(self, terms, **options)

    def plot_path(self, *, ax: Axes | None = None) -> Figure:
        """Draw each term's norm along the path, and mark the chosen lambda."""
        return _drawing().plot_path(self, ax)

    def plot_risk(self, *, ax: Axes | None = None, criterion: str | None = None) -> Figure:
        """Draw a column of `risk`: by default the one that chose lambda, or else GCV."""
        return _drawing().plot_risk(self, ax, criterion=criterion)

    @needs_rows
    def plot_diagnostics(self, *, seed: int = 0) -> Figure:
        """Draw residuals, normal quantiles, and calibration or the response against its fit."""
        return _drawing().plot_diagnostics(self, seed=seed)

    @needs_rows
    def plot_residuals(self, *, ax: Axes | None = None, seed: int = 0) -> Figure:
        """Draw quantile residuals against the linear predictor."""
        return _drawing().plot_residuals(self, ax, seed=seed)

    @needs_rows
    def plot_qq(self, *, ax: Axes | None = None, seed: int = 0) -> Figure:
        """Draw quantile residuals against normal quantiles."""
        return _drawing().plot_qq(self, ax, seed=seed)

    @needs_rows
    def plot_calibration(self, *, ax: Axes | None = None) -> Figure:
        """Draw `calibration()`."""
        return _drawing().plot_calibration(self, ax)

    def _curve(self, term: int, grid: effects.Grid, extrapolate: str) -> Floats:
        record = self._record
        if term not in record.active:
            return np.zeros(len(grid.x))
        block = int(np.searchsorted(record.active, term))
        columns = grid.columns(record.basis, block, extrapolate)
        return record.coefs[0, record.basis.span(block)] @ columns

    def _new_weights(self, data: Any, weights: Any, index: pd.Index) -> Floats:
        table = open_table(pd.DataFrame(index=index) if data is None else data)
        if weights is None and self._weight_unit is not None:
            if data is None:
                return self._spread(self.model._observations.weights)
            weights = self._encoder.weights if str(self._encoder.weights) in table else None
        if data is None and isinstance(weights, str):
            weights = self._spread(self.model.frame.column(weights))
        values = read_weights(weights, table)[0]
        if values is None:
            return np.ones(len(index))
        return np.where(values > 0, values, np.nan) * (self._weight_unit or 1.0)

    @cached_property
    def _weight_unit(self) -> float | None:
        """What a weight of one became in the fit. None if weights do not lower a row's variance.

        Where whole counts have weights, those repeat a row and are not its trials or exposure.
        """
        frame, rows = self.model._rows.frame, self.model._rows.observations
        counts = not self._record.family.has_free_scale and not (rows.response % 1).any()
        return (
            None if frame.weights is None or counts else float(rows.weights[0] / frame.weights[0])
        )

    @cached_property
    def _ranges(self) -> Floats:
        basis = self._training.problem.design.basis
        return effects.variable_ranges(basis, len(self._record.variables))

    @cached_property
    def _curve_uncertainty(self) -> CurveUncertainty:
        with single_threaded_blas():
            return curve_uncertainty(self._reference, self._training.estimate)

    @cached_property
    def _usual_tests(self) -> Any:
        if self._selects:
            return None
        table = inference_tables.usual_smooth_tests(self._reference)
        if self._overdispersed and len(table):
            table["pvalue"] = np.maximum(table["pvalue"], self._term_tests(None, None).pvalues)
        return table

    def _groups(self, groups: Any) -> Ints | None:
        return inference_tables.group_codes(self.model, groups, self._training.estimate.groups)

    def _term_tests(self, groups: Any, n_jobs: int | None) -> TermTests:
        if groups is None and self._default_tests is not None:
            return self._default_tests
        sample = inference_tables.row_sample(self._training, self._groups(groups))
        with single_threaded_blas():
            tests = run_tests(self._reference, sample, n_jobs)
        if groups is None:
            self._default_tests = tests
        return tests

    def _concurvity(self, blocks: Ints) -> pd.DataFrame:
        with single_threaded_blas():
            return residual_checks.concurvity_table(self._training, self._labels, blocks)

    @cached_property
    def _leading_concurvity(self) -> pd.DataFrame:
        """Of the terms that the summary shows."""
        norms = self.norms.to_numpy()[self._record.active]
        return self._concurvity(np.argsort(-norms, kind="stable")[:MOST_ROWS])

    def summary(self, *, inference: bool = False, alpha: float = 0.05) -> Any:  # type: ignore[override]
        """The fit as a statsmodels `Summary`, which also writes HTML, LaTeX, Markdown and CSV.

        Args:
            inference: Whether to add the tests and intervals of `inference()`.
            alpha: One minus the intervals' level.
        """
        return super().summary(inference=inference, alpha=alpha)

    def _describe(self, *, inference: bool = False, alpha: float = 0.05) -> Description:
        check_number("alpha", alpha, 0, 1, strict=True)
        return spam_text.describe(self, inference=inference, alpha=alpha)

    def _figures(self) -> Iterator[tuple[str, Figure]]:
        return _drawing().report_figures(self)

    def _diagnostics(self) -> Sequence[Table]:
        return spam_text.diagnostics(self)

    def _methods(self) -> Methods:
        return spam_text.methods(self)

    def _comparison(self) -> tuple[pd.Series, dict[str, str]]:
        return spam_text.comparison(self)

    def _state(self) -> dict[str, Any]:
        saved = {name.lstrip("_"): getattr(self, name) for name in _SAVED}
        return {"record": self._record, "encoder": self._encoder.to_state(), **saved}

    @classmethod
    def _restore(cls, state: dict[str, Any], context: Any) -> SpAMResults:
        results = cls(state["record"], Encoder.from_state(state["encoder"], context), None)
        for name in _SAVED:
            setattr(results, name, state[name.lstrip("_")])
        return results


def _drawing() -> Any:
    """The module that draws, which is slow to import."""
    from addmod.models.spam import figures as spam_figures

    return spam_figures
