"""The fits and facts behind tables, summaries and plots, which serve the package's own modules.

What is cached here is saved in place of the rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Bools, Floats, Ints
from addmod.errors import (
    DataError,
    OptionError,
    check_count,
    check_flag,
)
from addmod.families.counts import CountFamily
from addmod.inference.confounding import Controls
from addmod.inference.fit import Fit
from addmod.inference.quantile_residuals import quantile_residuals
from addmod.inference.reference import Reference, band_fit, reference_for, term_fit, term_sizes
from addmod.inference.term_tests import selection_tests, usual_tests
from addmod.models import effects
from addmod.models.base import cached_table
from addmod.models.regression.results import used_index
from addmod.models.regression.text import leading_blocks
from addmod.models.spam import controls, inputs, residual_checks
from addmod.models.spam.compact import compact, term_by_term
from addmod.models.spam.likelihood_results import LikelihoodResults
from addmod.models.spam.pair_advice import missed_pairs
from addmod.report.tables import number
from addmod.runtime.parallel import single_threaded_blas

_CLEAR_FAILURE = 0.001
_FEW_VALUES = 12


class FindingResults(LikelihoodResults):
    _default_tests: tuple[Ints, Floats] | None = None

    def quantile_residuals(self, seed: int) -> pd.Series:
        frame, rows, family = self.model.frame, self.training.rows.observations, self._record.family
        data = rows.response[0], self.linear_on(frame)[0], rows.weights
        values = quantile_residuals(family, *data, self.scale, check_count("seed", seed, least=0))  # type: ignore[arg-type]
        return pd.Series(values, used_index(frame))

    def grid(self, term: int, at: Any = None, *, raw: bool = True) -> effects.Grid:
        """`at` is in the units of the column if `raw`, and otherwise in those of the variable."""
        record, block = self._record, self.term_fit.block_of(term)
        missing = block is not None and effects.has_missing_level(self.term_fit.basis, block)
        where = record.terms, record.variables, self.ranges, term, at
        return effects.effect_grid(*where, missing=missing, encoder=self._encoder if raw else None)

    @property
    def link_outcomes(self) -> tuple[Sequence[str], Floats] | None:
        """Where there are several linear predictors: what to report, and each one's weights."""
        return None

    @property
    def model_name(self) -> str:
        """As it stands in a sentence."""
        if self.selects:
            return "sparse additive model"
        kind = "additive" if len(self._record.terms) else "linear"
        return f"{kind} model" if self._record.family.is_linear else f"generalised {kind} model"

    @property
    def event_count(self) -> int | None:
        """The total of counts. Under weights that are not trials or exposures, there is none."""
        total = self.statistics.events
        if not isinstance(self._record.family, CountFamily) or total is None:
            return None
        return round(total) if abs(total - round(total)) < 1e-6 else None

    def family_facts(self) -> list[tuple[str, str]]:
        """What a summary says of the response, beyond its name."""
        return [] if self.event_count is None else [("Events", number(self.event_count))]

    def family_notes(self) -> list[str]:
        return []

    @property
    def ratio_name(self) -> str | None:
        """What the exponential of an effect is called, if the link gives it a meaning."""
        family = self._record.family
        if family.link != "Log":
            return {"Logit": "odds ratio", "CLogLog": "hazard ratio"}.get(family.link)
        if family.models_probabilities:
            return "risk ratio"
        return "rate ratio" if isinstance(family, CountFamily) else "ratio of means"

    def check_exp(self, exp: bool) -> bool:
        """An identity link passes, since the response may itself be a logarithm."""
        link = self._record.family.link
        if check_flag("exp", exp) and self.ratio_name is None and link != "Identity":
            raise OptionError(
                f"Under the {link.lower()} link, the exponential of an effect is no ratio. For a "
                'ratio of means, use contrast(new, base, scale="mean", exp=True).'
            )
        return exp

    def difference_fit(self, term: int | None) -> Fit:
        """Behind differences within a smooth term or, for None, within many at once."""
        return self.usual_fit or self.all_terms_fit or self._fit_for(term, controls.DIFFERENCES)

    def simultaneous_fit(self, term: int) -> Fit:
        """Behind a band that is to hold a whole curve."""
        if self._training is None and not (self.whole_curves_fit or self.all_terms_fit):
            raise DataError(
                "This loaded model lacks the fit behind simultaneous bands, which is not saved "
                "where terms are many. Use the original results."
            )
        return self.whole_curves_fit or self._fit_for(term, controls.WHOLE_CURVES)

    @cached_property
    def all_terms_fit(self) -> Fit | None:
        fit = self.selects and controls.fit_of_all_terms(self.training, controls.DIFFERENCES)
        return compact(fit) if fit else None

    @cached_property
    def whole_curves_fit(self) -> Fit | None:
        fit = len(self.labels) and controls.fit_of_all_terms(self.training, controls.WHOLE_CURVES)
        return term_by_term(fit) if fit else None

    def _fit_for(self, term: int | None, looser: float) -> Fit:
        """Where the terms are too many for one fit of them all."""
        if term is None or self._training is None or not self.training.basis.is_alive[term]:
            return self.all_terms_fit or self.term_fit
        if (term, looser) not in self._fits_by_term:
            others = self.reference.fit.terms[self.reference.blocks]
            fit = controls.fit_for_term(self.training, term, others, looser)
            self._fits_by_term[term, looser] = fit
        return self._fits_by_term[term, looser]

    @cached_property
    def _fits_by_term(self) -> dict[tuple[int, float], Fit]:
        return {}

    @property
    def parametric_fit(self) -> Fit:
        """Behind the effects of parametric terms."""
        self.require_joint_covariance()
        return self.usual_fit or self.tested_fit

    def require_joint_covariance(self) -> None:
        if not self.has_joint_covariance:
            raise DataError(
                "This file was saved by addmod 0.1.0, without the joint covariance of its terms. "
                "Fit the model again."
            )

    @property
    def has_joint_covariance(self) -> bool:
        return self._training is not None or bool(self.usual_fit) or self.column_ranges is not None

    @property
    def separated_columns(self) -> Bools:
        """By parametric column: whether its best coefficient is infinite."""
        fixed = self._record.basis.fixed
        flags = self.separation[0].reshape(len(self._record.coefs), len(fixed.to_params))
        return np.any(flags[:, int(fixed.intercept) :], axis=0)

    @cached_property
    def column_ranges(self) -> dict[str, Floats]:
        return inputs.column_ranges(self.training.rows.frame, self._record.needed)

    @cached_property
    def rejected_pairs(self) -> int | None:
        """How many pairs ti(.) searched and did not add to the terms."""
        return self.training.rows.rejected_pairs

    @property
    def candidate_count(self) -> int:
        return super().candidate_count + (self.rejected_pairs or 0)

    @cached_property
    def missed_pairs(self) -> tuple[str, ...] | None:
        return missed_pairs(self.training)

    @cached_property
    def term_fit(self) -> Fit:
        """Behind the bands of single terms."""
        with single_threaded_blas():
            return compact(band_fit(self.reference, self.training.estimate))

    @cached_property
    def term_sizes(self) -> Floats:
        return term_sizes(self.training.average)

    @cached_property
    def tested_fit(self) -> Fit:
        """Its parametric coefficients allow for confounders that were shrunk or dropped."""
        with single_threaded_blas():
            return compact(self._fit_of(self.tested_reference(None)))

    def tested_reference(self, groups: Any) -> Reference:
        if groups is None and not self.selects:
            return self.reference
        return reference_for(self._controlled, self.training.estimate, self.training.sample(groups))

    @cached_property
    def noise(self) -> float:
        """The dispersion of a new observation."""
        return self.training.average.mode.dispersion

    @cached_property
    def weight_unit(self) -> float | None:
        """What a new row's weight is multiplied by. None if weights do not lower a row's variance.

        Where whole counts have weights, those repeat a row and are not its trials or exposure.
        """
        frame = self.training.rows.frame
        counts = not self._record.family.estimates_scale and not (frame.response % 1).any()
        return None if frame.weights is None or counts else 1.0

    @cached_property
    def ranges(self) -> Floats:
        return effects.variable_ranges(self.training.basis, len(self._record.variables))

    @cached_table
    def usual_tests(self) -> pd.DataFrame | None:
        return None if self.selects else self.usual_tests_for(None)

    def usual_tests_for(self, groups: Any) -> pd.DataFrame:
        with single_threaded_blas():
            reference = self.tested_reference(groups)
            terms = reference.fit.terms[reference.blocks]
            table = pd.DataFrame(usual_tests(reference), terms, ["ref_df", "F", "pvalue"])
            if len(table) and (reference.is_overdispersed or reference.sample.cluster_count):
                table["pvalue"] = np.maximum(table["pvalue"], self._term_tests(groups, None)[1])
        table.loc[table.index.isin(self.separation[1]), ["F", "pvalue"]] = np.nan
        return table

    @cached_table
    def leading_concurvity(self) -> pd.DataFrame:
        """Of the terms that the summary shows."""
        return self._concurvity(leading_blocks(self._record, self.norms))

    @cached_property
    def leading_ranges(self) -> Floats:
        """Of the same terms: how far each varies over the training rows."""
        estimate, rows = self.training.estimate, self.training.rows.sample()
        weights = (self.link_outcomes or (None, np.eye(len(estimate.coefs))))[1]
        blocks = leading_blocks(self._record, self.norms)[:, None]
        values = (weights @ estimate.basis.values(block, estimate.coefs, rows) for block in blocks)
        return np.array([max(map(_usual_range, each)) for each in values])

    @cached_property
    def coarse_terms(self) -> list[str]:
        """Those that clearly fail `check_k`."""
        if len(self._record.coefs) > 1 or not self.training.family.adds_over_rows:
            return []
        if (sample := self.training.sample()).parts is not None:
            return []
        with single_threaded_blas():
            table = residual_checks.knot_table(self.training, sample, self.labels, quick=True)
        return list(table.index[table["pvalue"] * len(table) < _CLEAR_FAILURE])

    @cached_property
    def dominant_row(self) -> tuple[str, float] | None:
        return residual_checks.dominant_row(self.training)

    @cached_property
    def cluster_count(self) -> int | None:
        return None if self.training.folds is None else self.training.sample().cluster_count

    @cached_property
    def _controlled(self) -> Any:
        training = self.training
        if not self.selects or not training.basis.fixed.estimable.any():
            return training.average
        return Controls(training.average, training.basis, training.rows.sample()).fit_for(None)

    def _fit_of(self, reference: Reference) -> Fit:
        """Centred on the posterior mean."""
        fit = term_fit(reference, self.training.estimate)
        covariance = fit.covariance if self.selects else reference.given_prior
        return replace(fit.centred, covariance=covariance)

    def _term_tests(self, groups: Any, n_jobs: int | None) -> tuple[Ints, Floats]:
        if groups is None and self._default_tests is not None:
            return self._default_tests
        training = self.training
        tests = selection_tests(training.average, training.basis, training.sample(groups), n_jobs)
        if groups is None:
            self._default_tests = tests
        return tests

    def _concurvity(self, blocks: Ints) -> pd.DataFrame:
        with single_threaded_blas():
            return residual_checks.concurvity_table(self.training, self.labels, blocks)


def _usual_range(values: Floats) -> float:
    """Of the middle 90% of rows, so that no tail sets it; or of all, where few values occur."""
    low, high = np.quantile(values, [0.05, 0.95])
    is_discrete = len(np.unique(values[(values >= low) & (values <= high)])) <= _FEW_VALUES
    return float(np.ptp(values) if is_discrete else high - low)
