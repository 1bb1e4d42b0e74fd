"""What the results of multinomial and ordinal models share: a probability for each class."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.errors import OptionError, check_choice, check_count, check_number
from addmod.families.binomial import Binomial
from addmod.families.classes import class_codes
from addmod.formula import DesignFrame, NewRows
from addmod.inference.fit import Linear
from addmod.models.classes.probabilities import Chances, ClassPrediction
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.results import EXTRAPOLATIONS, on_all_rows, used_index
from addmod.models.spam.inputs import ParametricTerm
from addmod.models.spam.residual_checks import calibration_table
from addmod.models.spam.variants import VariantResults

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PANELS = 12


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
        alpha, how = options.pop("alpha", 0.05), options.pop("extrapolate", "level")
        if given := [name for name, value in options.items() if value not in (None, False)]:
            raise OptionError(f'{given[0]}= goes with scale="link". For differences, use contrast.')
        shown, columns = self._varied(term, at, check_choice("extrapolate", how, EXTRAPOLATIONS))
        table = self._chances(columns, 0.0).table(alpha)
        del table["std_err"]
        shown = pd.concat([shown] * len(self.classes), ignore_index=True)
        return shown.assign(**table, **{"class": self.classes.repeat(columns.shape[1])})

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
            own = np.array([found.error.estimate, found.error.shift, found.error.variance])
            found = Chances(Linear(*on_all_rows(self.model.frame, own), found.error.df))  # type: ignore[call-arg]
        return ClassPrediction(rows.index, self.classes, found)

    def plot(
        self, terms: str | Sequence[str] | None = None, *, scale: str = "link", **options: Any
    ) -> Figure:
        """Draw the selected terms, or `terms`. With `scale="mean"`, draw probabilities."""
        if check_choice("scale", scale, ("link", "mean")) == "link" and self.link_outcomes is None:
            return super().plot(terms, **options)
        return self._plot_by_class(terms, scale, **options)

    def plot_diagnostics(self, *, seed: int = 0) -> Figure:
        """The same as `plot_calibration()`."""
        return self.plot_calibration()

    def calibration(self, *, bins: int = 10, alpha: float = 0.05) -> pd.DataFrame:
        """Observed shares in bins of fitted probability. A row counts once for each class."""
        self.training.rows.require_memory("calibration")
        options = check_count("bins", bins), check_number("alpha", alpha, 0, 1, strict=True)
        chances, residuals = (each.to_numpy().T.ravel() for each in (self.fittedvalues, self.resid))
        weights = np.tile(self.training.rows.observations.weights, len(self.classes))
        data = np.round(chances + residuals), chances, weights
        return calibration_table(Binomial("Logit"), *data, 1.0, *options)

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

    def _chances(self, columns: Floats, offset: Floats | float) -> Chances:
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

    def _varied(self, label: str, at: Any, extrapolate: str) -> tuple[pd.DataFrame, Floats]:
        """Values of a term's variable, and the columns of `mean_fit` with all else at its mean."""
        term, fit = self.find_term(label), self.mean_fit
        fixed, block = fit.basis.fixed, None
        if isinstance(term, ParametricTerm):
            shown = super().effect(label, at)[["x"]]
            shown = shown.head(
                len(shown) // len(self.link_outcomes[0] if self.link_outcomes else "1")
            )
        else:
            grid, block = self.grid(term, at), fit.block_of(term)
            shown = grid.shown
        parametric = np.tile(fixed.centre[:, None], len(shown))
        if isinstance(term, ParametricTerm):
            source = term.inputs(self.column_ranges or {})[0]
            x = source.scale.numeric(source.name, shown["x"])
            parametric[term.span] = term.columns(source.encoded(x))
        columns = np.zeros((fit.basis.width, len(shown)))
        columns[fit.basis.span(len(fit.basis))] = fixed.columns(parametric)
        if block is not None:
            columns[fit.basis.span(block)] = grid.columns(fit.basis, block, extrapolate)
        return shown, columns

    def _plot_by_class(
        self,
        terms: str | Sequence[str] | None,
        scale: str,
        *,
        ax: Axes | None = None,
        bands: bool = True,
        sharey: bool = True,
        columns: int | None = None,
        parametric: bool = False,
        **options: Any,
    ) -> Figure:
        from addmod.models.classes.figures import plot_by_class
        from addmod.models.spam.figures import drawable_parametric

        if unknown := sorted(options.keys() & {"residuals", "rug", "xscale"}):
            raise OptionError(f"A plot with a line for each class has no option {unknown[0]}=.")
        if terms is None:
            largest = self.norms[self.active].nlargest(_MOST_PANELS).index
            terms = [label for label in self.active if label in largest]
            terms += drawable_parametric(self) if parametric else []
        effects = {
            label: (self.effect(label, scale=scale, **options), self._variable_names(label))
            for label in ([terms] if isinstance(terms, str) else terms)
        }
        ratio = bool(options.get("exp"))
        ylabel = "Probability" if scale == "mean" else "Odds ratio" if ratio else "Log odds"
        layout = {"ax": ax, "bands": bands, "columns": columns, "sharey": sharey, "ratio": ratio}
        return plot_by_class(effects, ylabel, **layout)  # type: ignore[arg-type]

    def _variable_names(self, label: str) -> list[str]:
        term, terms = self.find_term(label), self._record.terms
        if isinstance(term, ParametricTerm):
            return [term.inputs(self.column_ranges or {})[0].name]
        if terms.partner[term] < 0 and (column := self._encoder.raw_column(terms.variable[term])):
            return [column]
        return [
            self._record.variables.names[at] for at in (terms.variable[term], terms.partner[term])
        ]

    def diagnostic_figures(self) -> Iterator[tuple[str, Figure]]:
        if self.active:
            caption = "Each class's probability, while the other terms stay at their averages."
            yield caption, self.plot(scale="mean")
        yield (
            "Observed shares against fitted probabilities, of all classes.",
            self.plot_calibration(),
        )

    def _class_facts(self) -> list[tuple[str, str]]:
        counts = self.class_counts
        sizes = f"{counts.min():,.0f} to {counts.max():,.0f} rows"
        return [("Classes", f"{len(counts)} ({sizes})")]


def _counts(count: int, rows: Any) -> Floats:
    return np.bincount(class_codes(rows.response), minlength=count) * 1.0


def _residuals(record: FitRecord, frame: DesignFrame, eta: Floats) -> Floats:
    chances = record.family.mean(eta)
    return (frame.response[0] == np.arange(len(chances))[:, None]) - chances
