"""What the results of multinomial and ordinal models share: a probability for each class."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.errors import OptionError, check_choice
from addmod.families.classes import class_codes
from addmod.formula import DesignFrame, NewRows
from addmod.inference.fit import Linear
from addmod.models.classes.probabilities import ClassPrediction, chance_columns
from addmod.models.effects import Grid
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.results import EXTRAPOLATIONS, on_all_rows, used_index
from addmod.models.spam.curves import EffectOptions
from addmod.models.spam.inputs import ParametricTerm
from addmod.models.spam.variants import VariantResults

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ClassResults(VariantResults):
    _saved = (*VariantResults._saved, "class_counts")

    @property
    def classes(self) -> pd.Index:
        """The labels, which are numbers if the response's were."""
        labels = pd.Index(self._record.response_levels, name="class")
        scale = self._encoder.responses[0].scale
        if scale.kind == "boolean":
            return pd.Index([False, True], name="class")
        return labels if scale.levels else pd.to_numeric(labels)

    @cached_property
    def class_counts(self) -> Floats:
        """How many rows each class has."""
        return self.training.rows.total(partial(_counts, len(self.classes)))

    def effect(
        self, term: str, at: Any = None, *, scale: str = "link", **options: Any
    ) -> pd.DataFrame:
        """One term's effect, as for other families. With several outcomes, `class` names each.

        With `scale="mean"` it is each class's probability, while the other terms stay at their
        averages. Only `alpha` and `extrapolate` go with that.
        """
        if check_choice("scale", scale, ("link", "mean")) == "link":
            return super().effect(term, at, **options)
        plain = EffectOptions(**options)
        if plain != EffectOptions(alpha=plain.alpha, extrapolate=plain.extrapolate):
            raise OptionError('Only alpha= and extrapolate= go with scale="mean". See contrast.')
        if isinstance(found := self.find_term(term), ParametricTerm):
            return self._parametric_chances(found, at, plain.alpha)
        return self.chances_on(found, self.grid(found, at), plain)

    def get_prediction(  # type: ignore[override]
        self, data: Any = None, *, extrapolate: str = "level", offset: Any = None
    ) -> ClassPrediction:
        """The classes' probabilities, with intervals. The arguments are those of `predict`."""
        check_choice("extrapolate", extrapolate, EXTRAPOLATIONS)
        if data is None:
            self.training.rows.require_memory("get_prediction() with no data")
        rows, basis = self.new_rows(data, offset), self.mean_fit.basis
        columns = basis.columns(np.arange(len(basis) + 1), rows, extrapolate)
        found = self._chances(columns, 0.0 if rows.offset is None else rows.offset)
        if data is None:
            values = np.array([found.estimate, found.shift, found.variance])
            estimate, shift, variance = on_all_rows(self.model.frame, values)
            found = Linear(estimate, shift, variance, found.df)
        return ClassPrediction(rows.index, self.classes, found)

    def plot(
        self, terms: str | Sequence[str] | None = None, *, scale: str = "link", **options: Any
    ) -> Figure:
        """Draw the selected terms, or `terms`. With `scale="mean"`, draw probabilities."""
        if check_choice("scale", scale, ("link", "mean")) == "link" and self.link_outcomes is None:
            return super().plot(terms, **options)
        from addmod.models.classes.figures import plot_by_class

        return plot_by_class(self, terms, scale, **options)

    def plot_diagnostics(self, *, seed: int = 0) -> Figure:
        """The same as `plot_calibration()`."""
        return self.plot_calibration()

    @property
    def resid(self) -> pd.DataFrame:
        """Row by class: one or zero, less the fitted probability."""
        return self._by_row(_residuals)

    @property
    def resid_deviance(self) -> pd.Series:
        self._undefined("resid_deviance", "resid")

    # The rest serves the package's own modules.

    @property
    def response_label(self) -> str:
        return self._record.response_names[0]

    def _chances(self, columns: Floats, offset: Floats | float) -> Linear:
        """At columns of the basis of `mean_fit`."""
        raise NotImplementedError

    def _on_used_rows(self, function: Any, frame: DesignFrame) -> Any:
        values = function(self._record, frame, self._record.predictor(self._record.rows_of(frame)))
        return pd.DataFrame(values.T, used_index(frame), self.classes)

    def _predict(self, rows: NewRows, which: str, extrapolate: str) -> Any:
        if which != "mean":
            return super()._predict(rows, which, extrapolate)
        chances = self._record.family.mean(self._record.predictor(rows, extrapolate))
        return pd.DataFrame(chances.T, rows.index, self.classes)

    def _saved_record(self) -> FitRecord:
        """Rows that are not in memory have no path."""
        has_path = self._training is None or self.training.rows.complete
        return super()._saved_record() if has_path else self._record

    def chances_on(self, term: int, grid: Grid, options: EffectOptions) -> pd.DataFrame:
        """`effect_on`, as probabilities."""
        fit, centre = self.mean_fit, self._record.basis.fixed.centre
        columns = self._at_averages(np.tile(centre[:, None], len(grid.shown)))
        if (block := fit.block_of(term)) is not None:
            columns[fit.basis.span(block)] = grid.columns(fit.basis, block, options.extrapolate)
        return self._stacked(grid.shown, columns, options.alpha)

    def _parametric_chances(self, term: ParametricTerm, at: Any, alpha: float) -> pd.DataFrame:
        shown = super().effect(term.label, at)[["x"]].drop_duplicates()
        source = term.inputs(self.column_ranges or {})[0]
        parametric = np.tile(self._record.basis.fixed.centre[:, None], len(shown))
        x = source.read(shown["x"])
        parametric[term.span] = term.columns(source.encoded(x))
        return self._stacked(shown, self._at_averages(parametric), alpha)

    def _at_averages(self, parametric: Floats) -> Floats:
        """The columns of `mean_fit`, with every smooth term at its average of zero."""
        basis = self.mean_fit.basis
        return np.pad(basis.fixed.columns(parametric), [(basis.pieces.starts[-1], 0), (0, 0)])

    def _stacked(self, shown: pd.DataFrame, columns: Floats, alpha: float) -> pd.DataFrame:
        table = chance_columns(self._chances(columns, 0.0), alpha)
        del table["std_err"]
        shown = pd.concat([shown] * len(self.classes), ignore_index=True)
        return shown.assign(**table, **{"class": self.classes.repeat(columns.shape[1])})

    def diagnostic_figures(self) -> Iterator[tuple[str, Figure]]:
        if self.active:
            caption = "Each class's probability, while the other terms stay at their averages."
            yield caption, self.plot(scale="mean")
        yield (
            "Observed shares against fitted probabilities, of all classes.",
            self.plot_calibration(),
        )

    def family_facts(self) -> list[tuple[str, str]]:
        counts = self.class_counts
        sizes = f"{counts.min():,.0f} to {counts.max():,.0f} rows"
        return [("Classes", f"{len(counts)} ({sizes})")]


def _counts(count: int, rows: Any) -> Floats:
    return np.bincount(class_codes(rows.response), minlength=count).astype(float)


def _residuals(record: FitRecord, frame: DesignFrame, eta: Floats) -> Floats:
    chances = record.family.mean(eta)
    return (frame.response[0] == np.arange(len(chances))[:, None]) - chances
