"""The results of a constrained-rank additive model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints
from addmod.errors import OptionError, check_choice
from addmod.formula import Encoder
from addmod.formula.wording import listing, near_match, quote
from addmod.models import cram_text
from addmod.models.additive_results import EXTRAPOLATIONS, AdditiveResults, Training
from addmod.models.cram_record import CramRecord, signed_directions
from addmod.models.effects import Grid, effect_grid, find_term, grid_on
from addmod.models.fit_record import FitRecord
from addmod.report.methods import Methods
from addmod.report.tables import Description, Table
from addmod.solvers import low_rank

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Names = str | Sequence[str] | None


class CRAMResults(AdditiveResults):
    """A fitted constrained-rank additive model. Predictions have a column for each response."""

    kind = "cram"

    def __init__(
        self, record: FitRecord, own: CramRecord, encoder: Encoder, training: Training | None
    ) -> None:
        super().__init__(record, encoder, training)
        self._own = own

    @property
    def penalty(self) -> str:
        return self._own.penalty

    @property
    def rank(self) -> int:
        """The number of latent functions that the smooth terms share. Kept terms stand apart."""
        return len(self._directions[0])

    @property
    def singular_values(self) -> pd.Series:
        """The nonzero singular values of the stacked curves over sqrt(n), in units of `scales`."""
        return pd.Series(self._directions[0].copy(), self._latents, name="singular_value")

    @property
    def loadings(self) -> pd.DataFrame:
        """Response by latent function: orthonormal columns, each with its largest entry positive."""
        return pd.DataFrame(self._directions[1].copy(), self._responses, self._latents)

    @property
    def scales(self) -> pd.Series:
        """What each response was divided by: its standard deviation, or 1."""
        return pd.Series(self._own.scales.copy(), self._responses, name="scale")

    @property
    def ranks(self) -> pd.Series:
        """The number of distinct curves in every smooth term."""
        basis = self._record.basis
        ranks = low_rank.term_ranks(basis, np.arange(len(basis)), self._standard_coefs)
        return self._by_term(ranks * 1.0, "rank").astype(int)

    @property
    def response_norms(self) -> pd.DataFrame:
        """The root mean square of every curve, in its response's units: term by response."""
        record = self._record
        norms = np.zeros((len(record.terms), len(record.coefs)))
        norms[record.active] = record.basis.norms(record.coefs).T
        return pd.DataFrame(norms, self._labels, self._responses)

    @property
    def ssr(self) -> pd.Series:
        """Each response's weighted sum of squared residuals."""
        return pd.Series(self._own.residual_squares.copy(), self._responses, name="ssr")

    @property
    def rsquared(self) -> pd.Series:
        """The share of each response's variation that is explained."""
        total = np.where(self._own.null_squares > 0, self._own.null_squares, np.nan)
        return (1 - self.ssr / total).rename("rsquared")

    @property
    def df_model(self) -> float:
        """The effective degrees of freedom beyond the intercept, on average for one response."""
        fixed, edf = self._record.basis.fixed, self._record.edf
        return float(edf[:-1].sum()) / len(self._responses) + fixed.width - fixed.intercept

    @property
    def df_resid(self) -> float:
        return self.nobs - self.df_model - self._record.basis.fixed.intercept

    @property
    def scale(self) -> pd.Series:
        """Each response's residual variance."""
        return (self.ssr / (self.df_resid if self.df_resid > 0 else np.nan)).rename("scale")

    def effect(
        self, term: str, at: Any = None, *, response: Names = None, extrapolate: str = "level"
    ) -> pd.DataFrame:
        """One term's curve for each response, with columns `response`, `x` and `estimate`.

        Args:
            term: A label, such as "s(x)".
            at: Values of the covariate. By default a grid over its training range.
            response: One name or several. By default all.
            extrapolate: As in `predict`.
        """
        chosen = self._find_responses(response)
        _, grid, curves = self._effect(term, at, extrapolate)
        return _long_table(grid, self._responses[chosen], estimate=curves[chosen])

    def latent_effect(
        self, term: str, at: Any = None, *, extrapolate: str = "level"
    ) -> pd.DataFrame:
        """One term's part of each latent function, with columns `latent`, `x` and `estimate`.

        A response's curve is its scale times the sum of these curves, weighted by its loadings.
        """
        position, grid, curves = self._effect(term, at, extrapolate)
        latent = (self._directions[1].T / self._own.scales) @ curves
        shared = not self._record.terms.options[self._record.terms.option[position]].keep
        return _long_table(grid, self._latents, estimate=latent * shared)

    def partial_residuals(self, term: str, *, response: Names = None) -> pd.DataFrame:
        """A term's curve plus the residual, on the training rows that the term covers."""
        chosen, record = self._find_responses(response), self._record
        position = find_term(record.terms, term)
        terms, x = record.terms, self.model.frame.covariates
        factor = np.ones(x.shape[1]) if terms.by[position] < 0 else x[terms.by[position]]
        factor = factor if terms.level[position] < 0 else (factor == terms.level[position]) * 1.0
        rows = np.flatnonzero(factor)
        x2 = x[terms.partner[position], rows] if terms.partner[position] >= 0 else None
        grid = grid_on(terms, record.variables, position, x[terms.variable[position], rows], x2)
        residuals = (self.model.frame.response[chosen] - self._eta[chosen])[:, rows] / factor[rows]
        residuals += self._curves(position, grid, "level")[chosen]
        table = _long_table(grid, self._responses[chosen], residual=residuals)
        return table.set_axis(self._used_index[np.tile(rows, len(chosen))])

    def plot(
        self,
        terms: Names = None,
        responses: Names = None,
        *,
        ax: Axes | None = None,
        residuals: bool | None = None,
        xscale: str = "auto",
    ) -> Figure:
        """Draw `effect` in a grid, with a row for each term and a column for each response.

        Args:
            terms: By default the selected terms, or the six largest.
            responses: By default all, or the six that are best explained.
            ax: Where to draw one term for one response.
            residuals: Whether to add partial residuals. By default, if the rows are at hand.
            xscale: "auto" gives a heavily skewed covariate a log axis, and "linear" never does.
        """
        from addmod.models.cram_figures import plot_grid

        return plot_grid(self, terms, responses, ax=ax, residuals=residuals, xscale=xscale)

    def plot_latent(self, terms: Names = None, *, xscale: str = "auto") -> Figure:
        """Draw `latent_effect` for `terms`, or the four largest, beside `loadings`."""
        from addmod.models.cram_figures import plot_latent

        return plot_latent(self, terms, xscale=xscale)

    def plot_path(self, *, ax: Axes | None = None) -> Figure:
        """Draw each term's norm against lambda, in units of `scales`."""
        from addmod.models.spam_figures import plot_path

        return plot_path(self, ax)

    def plot_risk(self, *, ax: Axes | None = None, criterion: str | None = None) -> Figure:
        """Draw the estimated risk against lambda."""
        from addmod.models.spam_figures import plot_risk

        return plot_risk(self, ax, criterion=criterion)

    def __repr__(self) -> str:
        size = f"rank {self.rank} of {len(self._responses):,} responses"
        return super().__repr__().replace(": ", f": {size}, ", 1)

    @cached_property
    def _responses(self) -> pd.Index:
        return pd.Index(self._record.response_names, name="response")

    @property
    def _latents(self) -> pd.Index:
        return pd.RangeIndex(1, self.rank + 1, name="latent")

    @cached_property
    def _standard_coefs(self) -> Floats:
        return self._record.coefs / self._own.scales[:, None]

    @cached_property
    def _directions(self) -> tuple[Floats, Floats]:
        basis = self._record.basis
        stack = low_rank.stack(basis, np.arange(len(basis)), self._standard_coefs)
        return signed_directions(stack, self._record.response_names)

    @cached_property
    def _standard_norms(self) -> pd.Series:
        """By active term. Unlike `norms`, their order does not depend on the responses' units."""
        squares = self._record.basis.norms(self._standard_coefs) ** 2
        return pd.Series(np.sqrt(squares.mean(axis=0)), self.active, float)

    def _find_responses(self, names: Names) -> Ints:
        known = self._record.response_names
        listed = known if names is None else names if pd.api.types.is_list_like(names) else [names]
        for name in listed:
            if name not in known:
                match = near_match(str(name), known)
                advice = f"Did you mean {quote(match)}?" if match else f"It has {listing(known)}."
                raise OptionError(f"{quote(name)} is not a response of this model. {advice}")
        return np.array([known.index(name) for name in listed], np.int64)

    def _effect(self, term: str, at: Any, extrapolate: str) -> tuple[int, Grid, Floats]:
        check_choice("extrapolate", extrapolate, EXTRAPOLATIONS)
        record = self._record
        position = find_term(record.terms, term)
        grid = effect_grid(record.terms, record.variables, self._own.ranges, position, at)
        return position, grid, self._curves(position, grid, extrapolate)

    def _curves(self, term: int, grid: Grid, extrapolate: str) -> Floats:
        record = self._record
        if term not in record.active:
            return np.zeros((len(record.coefs), len(grid.x)))
        block = int(np.searchsorted(record.active, term))
        columns = grid.columns(record.basis, block, extrapolate)
        return record.coefs[:, record.basis.span(block)] @ columns

    def _labelled(self, values: Floats, index: pd.Index, name: str | None) -> pd.DataFrame:
        return pd.DataFrame(values.T, index, self._responses, copy=False)

    def _term_columns(self, labels: list[str]) -> pd.Index:
        return pd.MultiIndex.from_product([labels, self._responses], names=["term", "response"])

    def _describe(self) -> Description:
        return cram_text.describe(self)

    def _figures(self) -> Iterator[tuple[str, Figure]]:
        from addmod.models.cram_figures import report_figures

        return report_figures(self)

    def _diagnostics(self) -> Sequence[Table]:
        return cram_text.diagnostics(self)

    def _methods(self) -> Methods:
        return cram_text.methods(self)

    def _comparison(self) -> tuple[pd.Series, dict[str, str]]:
        return cram_text.comparison(self)

    def _state(self) -> dict[str, Any]:
        return {"record": self._record, "own": self._own, "encoder": self._encoder.to_state()}

    @classmethod
    def _restore(cls, state: dict[str, Any], context: Any) -> CRAMResults:
        encoder = Encoder.from_state(state["encoder"], context)
        return cls(state["record"], state["own"], encoder, None)


def _long_table(grid: Grid, names: pd.Index, **columns: Floats) -> pd.DataFrame:
    """The grid once for each of `names`. Each of `columns` is name by point."""
    points = len(grid.shown)
    table = grid.shown.iloc[np.tile(np.arange(points), len(names))].reset_index(drop=True)
    table.insert(0, names.name, names.repeat(points))
    return table.assign(**{name: values.ravel() for name, values in columns.items()})
