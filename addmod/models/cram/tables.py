"""What the results of a constrained-rank additive model give as numbers and tables."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from addmod.arrays import Floats, Ints
from addmod.errors import OptionError, check_choice
from addmod.formula import Encoder
from addmod.formula.wording import listing, near_match, quote
from addmod.models import effects
from addmod.models.cram import low_rank
from addmod.models.cram.margins import Margin, Predictions, combined_tests
from addmod.models.cram.record import CramRecord, signed_directions
from addmod.models.cram.uncertainty import Uncertainty
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.results import EXTRAPOLATIONS, AdditiveResults
from addmod.models.regression.training import Training
from addmod.models.spam.results import SpAMResults

Names = str | Sequence[str] | None


class CRAMTables(AdditiveResults):
    def __init__(
        self,
        record: FitRecord,
        own: CramRecord,
        encoder: Encoder,
        training: Training | None,
        uncertainty: Uncertainty | None = None,
        margins: Sequence[Margin] = (),
    ) -> None:
        super().__init__(record, encoder, training)
        self._own, self._known_margins = own, dict(enumerate(margins))
        self._uncertainty = uncertainty

    @property
    def penalty(self) -> str:
        return self._own.penalty

    @property
    def rank(self) -> int:
        """The number of latent functions that the smooth terms share. Kept terms stand apart."""
        return len(self._directions[0])

    @property
    def rank_evidence(self) -> pd.DataFrame:
        """By rank, up to a few beyond the likeliest: what the data say for it.

        `log_evidence` is the log Bayes factor against rank 0, and `probability` its share if all
        ranks were equally likely beforehand. `loss` is the share by which the squared error is
        expected to rise if the averaged fit is cut to that rank.
        """
        evidence, losses = self._own.evidence, self._own.losses
        if evidence is None:
            raise OptionError(
                "The evidence for each rank comes with the default fit of several responses on "
                "terms that can be dropped. Call fit() with no penalty."
            )
        columns = {"log_evidence": evidence, "probability": softmax(evidence), "loss": losses}
        return pd.DataFrame(columns, pd.RangeIndex(len(evidence), name="rank"), copy=True)

    @property
    def singular_values(self) -> pd.Series:
        """The nonzero singular values of the stacked curves over sqrt(n), in units of `scales`."""
        return pd.Series(self._directions[0].copy(), self._latents, name="singular_value")

    @property
    def loadings(self) -> pd.DataFrame:
        """Response by latent function. Columns are orthonormal, with the largest entry positive."""
        return pd.DataFrame(self._directions[1].copy(), self.responses, self._latents)

    @property
    def scales(self) -> pd.Series:
        """What each response was divided by: its standard deviation, or 1."""
        return pd.Series(self._own.scales.copy(), self.responses, name="scale")

    @property
    def ranks(self) -> pd.Series:
        """The number of distinct curves in every smooth term."""
        basis = self._record.basis
        ranks = low_rank.term_ranks(basis, np.arange(len(basis)), self.standard_coefs)
        return self._by_term(ranks.astype(float), "rank").astype(int)

    @property
    def response_norms(self) -> pd.DataFrame:
        """The root mean square of every curve, in its response's units: term by response."""
        record = self._record
        norms = np.zeros((len(record.terms), len(record.coefs)))
        norms[record.active] = record.basis.norms(record.coefs).T
        return pd.DataFrame(norms, self.labels, self.responses)

    @property
    def ssr(self) -> pd.Series:
        """Each response's weighted sum of squared residuals."""
        return pd.Series(self._own.residual_squares.copy(), self.responses, name="ssr")

    @property
    def rsquared(self) -> pd.Series:
        """The share of each response's variation that is explained."""
        total = np.where(self._own.null_squares > 0, self._own.null_squares, np.nan)
        return (1 - self.ssr / total).rename("rsquared")

    @property
    def df_model(self) -> float:
        """The effective degrees of freedom beyond the intercept, on average for one response."""
        fixed, edf = self._record.basis.fixed, self._record.edf
        return float(edf[:-1].sum()) / len(self.responses) + fixed.width - fixed.intercept

    @property
    def df_resid(self) -> float:
        return self.nobs - self.df_model - self._record.basis.fixed.intercept

    @property
    def scale(self) -> pd.Series:
        """Each response's residual variance."""
        df = self.df_resid * self.counts / self.nobs
        return (self.ssr / df.where(df > 0)).rename("scale")

    @property
    def counts(self) -> pd.Series:
        """The number of used rows that have each response."""
        gaps = 0 if self._own.gaps is None else self._own.gaps
        return pd.Series(self.nobs - gaps, self.responses, name="count")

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

        The band is pointwise. For a default fit it allows for the error in the loadings.

        Args:
            term: A label, such as "s(x)".
            at: Values of the covariate; by default, its training range.
            response: One name or several; by default, all.
            alpha: One minus the band's level.
            extrapolate: As for `predict`.
        """
        tables = {
            name: margin.effect(term, at, alpha=alpha, extrapolate=extrapolate)
            for name, margin in self.margins(response).items()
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
        grid = effects.effect_grid(*where, missing=missing, encoder=self._encoder)
        curves = np.zeros((self.rank, len(grid.x)))
        if blocks and not basis.keep[blocks[0]]:
            coefs = self._directions[1].T @ self.standard_coefs[:, basis.span(blocks[0])]
            curves = coefs @ grid.columns(basis, blocks[0], extrapolate)
        table = self._latents.to_frame(index=False).merge(grid.shown, how="cross")
        return table.assign(estimate=curves.ravel())

    def partial_residuals(self, term: str, *, response: Names = None) -> pd.DataFrame:
        """A term's curve plus the residual, for each response, on the rows that the term covers."""
        margins = self.margins(response).items()
        return _stacked({name: each.partial_residuals(term) for name, each in margins}, "response")

    def get_prediction(
        self,
        data: Any = None,
        *,
        weights: Any = None,
        extrapolate: str = "level",
        offset: Any = None,
    ) -> Predictions:
        """Predictions with intervals. The arguments are those of a sparse additive model's."""
        return Predictions(
            {
                name: margin.get_prediction(
                    data, weights=weights, extrapolate=extrapolate, offset=offset
                )
                for name, margin in self.margins(None).items()
            }
        )

    def concurvity(self, *, response: Names = None) -> pd.DataFrame:
        """As for `spam`, of each response's curves, with the response in a first column."""
        margins = self.margins(response)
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
            for name, margin in self.margins(response).items()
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
        training = self.model.selection_training(self.training)
        ordered = SpAMResults(self._record, self._encoder, training)
        return ordered.stability(size=size, pairs=pairs, groups=groups, seed=seed, n_jobs=n_jobs)

    def __repr__(self) -> str:
        size = f"rank {self.rank} of {len(self.responses):,} responses"
        return super().__repr__().replace(": ", f": {size}, ", 1)

    # The rest serves the package's own modules.

    @property
    def own_record(self) -> CramRecord:
        return self._own

    @cached_property
    def responses(self) -> pd.Index:
        return pd.Index(self._record.response_names, name="response")

    @property
    def _latents(self) -> pd.Index:
        return pd.RangeIndex(1, self.rank + 1, name="latent")

    @cached_property
    def standard_coefs(self) -> Floats:
        return self._record.coefs / self._own.scales[:, None]

    @cached_property
    def _directions(self) -> tuple[Floats, Floats]:
        basis = self._record.basis
        stack = low_rank.stack(basis, np.arange(len(basis)), self.standard_coefs)
        return signed_directions(stack, self._record.response_names)

    @property
    def standard_norms(self) -> pd.Series:
        """By active term. Unlike `norms`, their order does not depend on the responses' units."""
        squares = self._record.basis.norms(self.standard_coefs) ** 2
        return pd.Series(np.sqrt(squares.mean(axis=0)), self.active, float)

    def find_responses(self, names: Names) -> Ints:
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

    def margins(self, names: Names) -> dict[str, Margin]:
        return {self.responses[at]: self._margin(at) for at in self.find_responses(names).tolist()}

    def _margin(self, at: int) -> Margin:
        if at not in self._known_margins:
            known = self._record, self._encoder, self.training, at
            self._known_margins[at] = Margin.of(*known, self._uncertainty, self._own.scales[at])
        return self._known_margins[at]

    def _labelled(self, values: Floats, index: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(values.T, index, self.responses, copy=False)

    def _term_columns(self, labels: list[str]) -> pd.Index:
        return pd.MultiIndex.from_product([labels, self.responses], names=["term", "response"])


def _stacked(tables: dict[str, pd.DataFrame], name: str) -> pd.DataFrame:
    """One table under another, with their keys in a first column."""
    stacked = pd.concat(list(tables.values()))
    stacked.insert(0, name, np.repeat(list(tables), [len(each) for each in tables.values()]))
    return stacked
