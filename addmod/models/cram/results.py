"""The results of a constrained-rank additive model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from addmod.models.cram import text as cram_text
from addmod.models.cram.margins import Margin
from addmod.models.cram.tables import CRAMTables, Names
from addmod.report.methods import Methods
from addmod.report.tables import Description, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class CRAMResults(CRAMTables):
    """A fitted constrained-rank additive model. Predictions have a column for each response."""

    kind = "cram"

    def plot(
        self,
        terms: Names = None,
        responses: Names = None,
        *,
        ax: Axes | None = None,
        residuals: bool | None = None,
        bands: bool = True,
        xscale: str = "auto",
    ) -> Figure:
        """Draw `effect` in a grid, with a row for each term and a column for each response.

        Args:
            terms: By default the selected terms, or the six largest.
            responses: By default all, or the six that are best explained.
            ax: Where to draw one term for one response.
            residuals: Whether to add partial residuals. By default, if the rows are at hand.
            bands: Whether to draw the pointwise 95% bands.
            xscale: "auto" gives a heavily skewed covariate a log axis, and "linear" never does.
        """
        from addmod.models.cram.figures import plot_grid

        return plot_grid(
            self, terms, responses, ax=ax, residuals=residuals, bands=bands, xscale=xscale
        )

    def plot_latent(self, terms: Names = None, *, xscale: str = "auto") -> Figure:
        """Draw `latent_effect` for `terms`, or the four largest, beside `loadings`."""
        from addmod.models.cram.figures import plot_latent

        return plot_latent(self, terms, xscale=xscale)

    def plot_path(self, *, ax: Axes | None = None) -> Figure:
        """Draw each term's norm against lambda, in units of `scales`."""
        from addmod.models.spam.figures import plot_path

        return plot_path(self, ax)

    def plot_risk(self, *, ax: Axes | None = None, criterion: str | None = None) -> Figure:
        """Draw a column of `risk`. The cross-validated error is a sum over the responses."""
        from addmod.models.spam.figures import plot_risk

        return plot_risk(self, ax, criterion=criterion)

    def _describe(self) -> Description:
        return cram_text.describe(self)

    def _figures(self) -> Iterator[tuple[str, Figure]]:
        from addmod.models.cram.figures import report_figures

        return report_figures(self)

    def _diagnostics(self) -> Sequence[Table]:
        return cram_text.diagnostics(self)

    def _methods(self) -> Methods:
        return cram_text.methods(self)

    def comparison(self) -> tuple[pd.Series, dict[str, str]]:
        return cram_text.comparison(self)

    def _state(self) -> dict[str, Any]:
        return {
            "record": self._saved_record(),
            "encoder": self._encoder.with_functions(None),
            "own": self._own,
            "margins": [margin.saved() for margin in self.margins(None).values()],
        }

    @classmethod
    def _restore(cls, state: dict[str, Any], context: Any) -> CRAMResults:
        record, encoder = state["record"], state["encoder"].with_functions(context)
        margins = [Margin.loaded(record, encoder, m, at) for at, m in enumerate(state["margins"])]
        return cls(record, state["own"], encoder, None, None, margins)
