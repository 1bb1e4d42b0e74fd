"""The results of a constrained-rank additive model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints
from addmod.errors import OptionError, check_choice, check_count
from addmod.formula import Encoder
from addmod.formula.wording import listing, near_match, quote
from addmod.models import effects
from addmod.models.cram import low_rank
from addmod.models.cram import text as cram_text
from addmod.models.cram.margins import Predictions, combined_tests, margin_record, margin_training
from addmod.models.cram.method import ComponentMethod
from addmod.models.cram.record import CramRecord, signed_directions
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.results import EXTRAPOLATIONS, AdditiveResults, Training
from addmod.models.spam import inference_tables
from addmod.models.spam.results import SpAMResults
from addmod.report.methods import Methods
from addmod.report.tables import Description, Table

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
        self._known_margins: dict[int, SpAMResults] = {}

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
        """Response by latent function. Columns are orthonormal, with the largest entry positive."""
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
        return self._by_term(ranks.astype(float), "rank").astype(int)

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
        self,
        term: str,
        at: Any = None,
        *,
        response: Names = None,
        alpha: float = 0.05,
        extrapolate: str = "level",
    ) -> pd.DataFrame:
        """One term's curve for each response: `response`, `x`, `estimate`, `lower` and `upper`.

        The pointwise band does not assume that the rank is right, and so errs on the wide side.

        Args:
            term: A label, such as "s(x)".
            at: Values of the covariate; by default, its training range.
            response: One name or several; by default, all.
            alpha: One minus the band's level.
            extrapolate: As for `predict`.
        """
        tables = {
            name: margin.effect(term, at, alpha=alpha, extrapolate=extrapolate)
            for name, margin in self._margins(response).items()
        }
        return _stacked(tables, "response").reset_index(drop=True)

    def latent_effect(
        self, term: str, at: Any = None, *, extrapolate: str = "level"
    ) -> pd.DataFrame:
        """One term's part of each latent function, with columns `latent`, `x` and `estimate`.

        A response's curve is its scale times the sum of these curves, weighted by its loadings.
        """
        check_choice("extrapolate", extrapolate, EXTRAPOLATIONS)
        record, basis = self._record, self._record.basis
        position = effects.find_term(record.terms, term)
        blocks = np.flatnonzero(record.active == position).tolist()
        missing = any(effects.has_missing_level(basis, block) for block in blocks)
        where = record.terms, record.variables, self._own.ranges, position, at
        grid = effects.effect_grid(*where, missing=missing)
        curves = np.zeros((self.rank, len(grid.x)))
        if blocks and not basis.keep[blocks[0]]:
            coefs = self._directions[1].T @ self._standard_coefs[:, basis.span(blocks[0])]
            curves = coefs @ grid.columns(basis, blocks[0], extrapolate)
        table = self._latents.to_frame(index=False).merge(grid.shown, how="cross")
        return table.assign(estimate=curves.ravel())

    def partial_residuals(self, term: str, *, response: Names = None) -> pd.DataFrame:
        """A term's curve plus the residual, for each response, on the rows that the term covers."""
        margins = self._margins(response).items()
        return _stacked({name: each.partial_residuals(term) for name, each in margins}, "response")

    def get_prediction(
        self, data: Any = None, *, weights: Any = None, extrapolate: str = "level"
    ) -> Predictions:
        """Predictions with intervals. The arguments are those of a sparse additive model's."""
        return Predictions(
            {
                name: margin.get_prediction(data, weights=weights, extrapolate=extrapolate)
                for name, margin in self._margins(None).items()
            }
        )

    def concurvity(self, *, response: Names = None) -> pd.DataFrame:
        """As for `spam`, of each response's curves, with the response in a first column."""
        margins = self._margins(response)
        return _stacked({name: each.concurvity() for name, each in margins.items()}, "response")

    def inference(
        self, *, response: Names = None, groups: Any = None, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """By term: a test, valid after selection, that it matters to at least one response.

        `pvalue` is adjusted for the numbers of smooth terms and of responses, and `unadjusted` for
        that of responses alone. `response` names the one with the strongest evidence.

        Args:
            response: Several names limit the test to those. One name gives that response's own
                table, with intervals for its parametric coefficients.
            groups: Labels of clusters whose rows may be dependent, or their column's name.
            n_jobs: How many terms are tested at once. The result does not depend on it.
        """
        tables = {
            name: margin.inference(groups=groups, n_jobs=n_jobs)
            for name, margin in self._margins(response).items()
        }
        return tables[response] if isinstance(response, str) else combined_tests(tables)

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

        The order is that of the component penalty, since the joint one admits all terms at once.
        The arguments and `false_selections` are those of a sparse additive model's.
        """
        training = replace(self._training, method=ComponentMethod())
        if size is None:
            basis, refit = training.problem.design.basis, training.estimate.refit
            size = min(int(np.sqrt(0.8 * (~basis.keep).sum())), self.nobs // 8)
            size = max(size, 0 if refit is None else int((~basis.keep[refit.terms]).sum()), 1)
        counts = check_count("size", size), check_count("pairs", pairs)
        codes = inference_tables.group_codes(self.model, groups)
        seed = check_count("seed", seed, least=0)
        return inference_tables.stability_table(
            training, self._labels, *counts, codes, seed, n_jobs
        )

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
        asked = known if names is None else names
        listed = list(asked) if pd.api.types.is_list_like(asked) else [asked]
        if len(listed) == 0:
            raise OptionError("Name at least one response.")
        for name in listed:
            if name not in known:
                match = near_match(str(name), known)
                advice = f"Did you mean {quote(match)}?" if match else f"It has {listing(known)}."
                raise OptionError(f"{quote(name)} is not a response of this model. {advice}")
        return np.array([known.index(name) for name in listed], np.int64)

    def _margins(self, names: Names) -> dict[str, SpAMResults]:
        return {
            self._responses[at]: self._margin(at) for at in self._find_responses(names).tolist()
        }

    def _margin(self, at: int) -> SpAMResults:
        if at not in self._known_margins:
            record = margin_record(self._record, at)
            training = margin_training(self._training, record, at, self._own.scales)
            self._known_margins[at] = SpAMResults(record, self._encoder, training)
        return self._known_margins[at]

    def _labelled(self, values: Floats, index: pd.Index, name: str | None) -> pd.DataFrame:
        return pd.DataFrame(values.T, index, self._responses, copy=False)

    def _term_columns(self, labels: list[str]) -> pd.Index:
        return pd.MultiIndex.from_product([labels, self._responses], names=["term", "response"])

    def _describe(self) -> Description:
        return cram_text.describe(self)

    def _figures(self) -> Iterator[tuple[str, Figure]]:
        from addmod.models.cram.figures import report_figures

        return report_figures(self)

    def _diagnostics(self) -> Sequence[Table]:
        return cram_text.diagnostics(self)

    def _methods(self) -> Methods:
        return cram_text.methods(self)

    def _comparison(self) -> tuple[pd.Series, dict[str, str]]:
        return cram_text.comparison(self)

    def _state(self) -> dict[str, Any]:
        shared = {"record": self._record, "encoder": self._encoder.to_state()}
        margins = [
            {key: value for key, value in margin._state().items() if key not in shared}
            for margin in self._margins(None).values()
        ]
        return shared | {"own": self._own, "margins": margins}

    @classmethod
    def _restore(cls, state: dict[str, Any], context: Any) -> CRAMResults:
        encoder = Encoder.from_state(state["encoder"], context)
        results = cls(state["record"], state["own"], encoder, None)
        for at, own in enumerate(state["margins"]):
            shared = {"record": margin_record(state["record"], at), "encoder": state["encoder"]}
            results._known_margins[at] = SpAMResults._restore(own | shared, context)
        return results


def _stacked(tables: dict[str, pd.DataFrame], name: str) -> pd.DataFrame:
    """One table under another, with their keys in a first column."""
    stacked = pd.concat(list(tables.values()))
    stacked.insert(0, name, np.repeat(list(tables), [len(each) for each in tables.values()]))
    return stacked
