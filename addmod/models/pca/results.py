"""Fitted principal components."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.errors import OptionError, check_count
from addmod.formula import DesignFrame, Encoder
from addmod.models.base import Results
from addmod.models.pca import plots, text
from addmod.models.pca.record import PCARecord

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from addmod.report.methods import Methods
    from addmod.report.tables import Description, Table


class PCAResults(Results):
    """The components' loadings and variances, and the scores that they give to rows."""

    kind = "pca"

    def __init__(
        self, record: PCARecord, encoder: Encoder, frame: DesignFrame | None = None
    ) -> None:
        self._record, self._encoder, self._frame = record, encoder, frame

    def __repr__(self) -> str:
        size, share = len(self._record.names), self.explained_variance_ratio.sum()
        return f"<PCAResults: {self.n_components} of {size:,} components, {share:.0%} of variance>"

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._record.nobs

    @property
    def n_components(self) -> int:
        """The number of components."""
        return len(self._record.variances)

    @property
    def suggested_components(self) -> int:
        """How many eigenvalues exceed those of independent variables. It may be 0."""
        return self._record.suggested

    @property
    def loadings(self) -> pd.DataFrame:
        """Variable by component. Each has unit length, and its largest entry is positive."""
        names = pd.Index(self._record.names, name="variable")
        return pd.DataFrame(self._record.loadings, names, self._labels, copy=True)

    @property
    def explained_variance(self) -> pd.Series:
        """The latent variance that each component adds to those before it."""
        return pd.Series(self._record.variances, self._labels, name="variance", copy=True)

    @property
    def explained_variance_ratio(self) -> pd.Series:
        """`explained_variance` as a share of the total."""
        return pd.Series(self._record.shares, self._labels, name="share")

    @property
    def scree(self) -> pd.DataFrame:
        """The largest eigenvalues, and the bar that each must pass not to be there `by_chance`."""
        record = self._record
        numbers = pd.RangeIndex(1, len(record.eigenvalues) + 1, name="component")
        columns = {"eigenvalue": record.eigenvalues, "by_chance": record.by_chance}
        return pd.DataFrame(columns, numbers, copy=True)

    def transform(self, data: Any = None) -> pd.DataFrame:
        """The scores of the rows of `data`, by default those that were fitted.

        A missing value is replaced by its conditional mean, given the rest of its row.
        """
        if data is not None:
            rows = self._encoder.encode(data)
            return pd.DataFrame(self._record.project(rows.covariates), rows.index, self._labels)
        if self._frame is None:
            raise OptionError("A loaded model has no rows. Pass the data.")
        scores = np.full((len(self._frame.index), self.n_components), np.nan)
        scores[self._frame.positions] = self._record.project(self._frame.covariates)
        return pd.DataFrame(scores, self._frame.index, self._labels)

    def plot(self) -> Figure:
        """Draw the eigenvalues beside the loadings."""
        return plots.plot_overview(self.scree, self.loadings)

    def plot_scree(self, *, ax: Axes | None = None) -> Figure:
        """Draw `scree`."""
        return plots.plot_scree(self.scree, self.n_components, ax)

    def plot_loadings(self, *, ax: Axes | None = None) -> Figure:
        """Draw `loadings`, for at most 40 variables and 12 components."""
        return plots.plot_loadings(self.loadings, ax)

    def plot_scores(
        self,
        data: Any = None,
        *,
        components: tuple[int, int] = (1, 2),
        groups: Any = None,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw `transform(data)` on two components. With only one, draw its histogram.

        Args:
            data: The rows; by default those that were fitted.
            components: The numbers of the two components, from 1.
            groups: A label for each row, which colours it.
            ax: The axes to draw on.
        """
        if self.n_components == 1 and components == (1, 2):
            components = (1, 1)
        numbers = [check_count("components", number) for number in np.ravel(components).tolist()]
        if len(numbers) != 2 or max(numbers) > self.n_components:
            raise OptionError(f"components must be two numbers from 1 to {self.n_components}.")
        labels = self._labels[np.array(list(dict.fromkeys(numbers))) - 1]
        scores = self.transform(data)[labels]
        return plots.plot_scores(scores, self.explained_variance_ratio, groups, ax)

    @property
    def _labels(self) -> pd.Index:
        return pd.Index([f"PC{number + 1}" for number in range(self.n_components)])

    def _describe(self, *, variables: int | None = 30) -> Description:
        size = len(self._record.names)
        shown = size if variables is None else check_count("variables", variables, least=0)
        return text.describe(self._record, self.loadings, shown)

    def _figures(self) -> Iterator[tuple[str, Figure]]:
        yield "The eigenvalues, and those that independent variables reach.", self.plot_scree()
        yield "The loadings.", self.plot_loadings()
        if self._frame is not None:
            yield "The scores of the rows.", self.plot_scores()

    def _diagnostics(self) -> Sequence[Table]:
        return text.diagnostics(self.scree, self.n_components)

    def _methods(self) -> Methods:
        return text.methods(self._record)

    def comparison(self) -> tuple[pd.Series, dict[str, str]]:
        return text.comparison(self._record, self.loadings)

    def _state(self) -> dict[str, Any]:
        return {"record": self._record, "encoder": self._encoder.with_functions(None)}

    @classmethod
    def _restore(cls, state: dict[str, Any], context: Any) -> PCAResults:
        return cls(state["record"], state["encoder"].with_functions(context))
