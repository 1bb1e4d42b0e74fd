"""The results of a sparse additive model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import pandas as pd

import addmod.families.registry
import addmod.terms.registry  # noqa: F401
from addmod.errors import AddmodError, check_flag, check_number
from addmod.files import FilePath
from addmod.models.spam import text as spam_text
from addmod.models.spam.answers import AnswerResults
from addmod.models.spam.validation import Validation
from addmod.report.methods import Methods, software_sentence
from addmod.report.tables import Description, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# These are None in a file that lacks them, as those of release 0.1.0 do.
_OPTIONAL = (
    "all_terms_fit",
    "whole_curves_fit",
    "column_ranges",
    "leading_ranges",
    "coarse_terms",
    "group_column",
    "pair_support",
    "missed_pairs",
    "rejected_pairs",
)


class SpAMResults(AnswerResults):
    """A fitted sparse additive model."""

    kind = "spam"
    # What is worked out from the training rows on first use, and saved in their place.
    _saved: tuple[str, ...] = (
        "statistics",
        "selects",
        "ranges",
        "weight_unit",
        "noise",
        "mean_fit",
        "usual_fit",
        "term_fit",
        "term_sizes",
        "usual_tests",
        "leading_concurvity",
        "separation",
        "dominant_row",
        "cluster_count",
    )

    def plot(self, terms: str | Sequence[str] | None = None, **options: Any) -> Figure:
        """Draw the selected terms, or `terms`, with 95% bands and partial residuals.

        The options are `ax`, `residuals`, `rug`, `bands`, `sharey`, `xscale`, `columns` and
        `parametric`; and those of `effect`: `ref`, `exp`, `derivative`, `simultaneous`, `mains`
        and `alpha`.
        """
        return _drawing().plot_components(self, terms, **options)

    def plot_path(self, *, ax: Axes | None = None) -> Figure:
        """Draw each term's norm along the path, and mark the chosen lambda."""
        return _drawing().plot_path(self, ax)

    def plot_risk(self, *, ax: Axes | None = None, criterion: str | None = None) -> Figure:
        """Draw a column of `risk`: by default the one that chose lambda, or else GCV."""
        return _drawing().plot_risk(self, ax, criterion=criterion)

    def plot_diagnostics(self, *, seed: int = 0) -> Figure:
        """Draw residuals, normal quantiles, and calibration or the response against its fit."""
        self.training.rows.require_memory("plot_diagnostics")
        return _drawing().plot_diagnostics(self, seed=seed)

    def plot_residuals(self, *, ax: Axes | None = None, seed: int = 0) -> Figure:
        """Draw quantile residuals against the linear predictor."""
        self.training.rows.require_memory("plot_residuals")
        return _drawing().plot_residuals(self, ax, seed=seed)

    def plot_qq(self, *, ax: Axes | None = None, seed: int = 0) -> Figure:
        """Draw quantile residuals against normal quantiles."""
        self.training.rows.require_memory("plot_qq")
        return _drawing().plot_qq(self, ax, seed=seed)

    def plot_calibration(self, *, ax: Axes | None = None) -> Figure:
        """Draw `calibration()`."""
        self.training.rows.require_memory("plot_calibration")
        return _drawing().plot_calibration(self, ax)

    def summary(  # type: ignore[override]
        self, *, exp: bool = False, inference: bool = False, alpha: float = 0.05, groups: Any = None
    ) -> Any:
        """The fit as a statsmodels `Summary`, which also writes HTML, LaTeX, Markdown and CSV.

        Args:
            exp: Whether to show coefficients as odds, rate or hazard ratios, with intervals.
            inference: Whether to add the tests and intervals of `inference()`.
            alpha: One minus the intervals' level.
            groups: Clusters for the tests to allow for, as in `inference()`.
        """
        return super().summary(exp=exp, inference=inference, alpha=alpha, groups=groups)

    def methods(self) -> str:
        """A paragraph that says how the model was fitted, as in the report."""
        return f"{self._methods().text} {software_sentence(self._versions())}"

    def report(
        self, path: FilePath, *, test: Any = None, validate: bool = True, **options: Any
    ) -> None:
        """Write one self-contained HTML page with the summary, figures, scores and methods.

        Args:
            path: It ends in .html.
            test: A table on which to score the fit. Without it the scores are cross-validated,
                which takes five or ten more fits, if the training rows are in memory.
            validate: If False, there are no scores.
            options: Those of `summary`. Where the link gives ratios, `exp` is on by default.
        """
        from addmod.report.page import check_path, write_page

        check_path(path)
        description = self._describe(**{"exp": self.ratio_name is not None, **options})
        figures, methods, found, notes = self._figures(), self._methods(), None, []
        if check_flag("validate", validate) and test is not None:
            found = self.validate(test, groups=options.get("groups"))
        elif validate and self.has_rows:
            try:
                found = self.validate(groups=options.get("groups"))
            except AddmodError as error:
                notes = [f"There are no held-out scores. {error}"]
        if found is not None:
            figures = chain(figures, _validation_figure(found))
            methods = replace(methods, text=f"{methods.text} {found.sentence()}")
            notes = [found.sentence(), *found.notes()]
        write_page(
            path,
            description=description,
            figures=figures,
            scores=Description("", [found.table()] if found else [], notes),
            diagnostics=self._diagnostics(),
            methods=methods,
            versions=self._versions(),
        )

    def _describe(
        self, *, exp: bool = False, inference: bool = False, alpha: float = 0.05, groups: Any = None
    ) -> Description:
        check_number("alpha", alpha, 0, 1, strict=True)
        return spam_text.describe(
            self, exp=self.check_exp(exp), inference=inference, alpha=alpha, groups=groups
        )

    def _figures(self) -> Iterator[tuple[str, Figure]]:
        return _drawing().report_figures(self, exp=self.ratio_name is not None)

    def diagnostic_figures(self) -> Iterator[tuple[str, Figure]]:
        """Those of the report, each after its caption."""
        is_share = self._record.family.models_probabilities
        last = "calibration" if is_share else "the response against its fit"
        yield f"Residuals, their normal quantiles, and {last}.", self.plot_diagnostics()

    def _diagnostics(self) -> Sequence[Table]:
        return spam_text.diagnostics(self)

    def _methods(self) -> Methods:
        return spam_text.methods(self)

    def comparison(self) -> tuple[pd.Series, dict[str, str]]:
        return spam_text.comparison(self)

    def _state(self) -> dict[str, Any]:
        saved = {name: getattr(self, name) for name in (*self._saved, *_OPTIONAL)}
        saved["tested_fit"] = (
            self.tested_fit if self.selects and self._record.parametric_names else None
        )
        return {
            "record": self._saved_record(),
            "encoder": self._encoder.with_functions(None),
            **saved,
        }

    @classmethod
    def _restore(cls, state: dict[str, Any], context: Any) -> SpAMResults:
        results = cls(state["record"], state["encoder"].with_functions(context), None)
        vars(results).update({name: state.get(name) for name in (*_OPTIONAL, "tested_fit")})
        vars(results).update({name: state[name] for name in cls._saved})
        return results


def _validation_figure(found: Validation) -> Iterator[tuple[str, Figure]]:
    if found.curves:
        caption = f"Predictions for rows held out by {found.source}, against their outcomes."
        yield caption, found.plot()


def _drawing() -> Any:
    """The module that draws, which is slow to import."""
    from addmod.models.spam import figures as spam_figures

    return spam_figures
