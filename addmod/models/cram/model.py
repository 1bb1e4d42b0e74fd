"""Constrained-rank additive models: several responses that share a few curves."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.data.rows import TrainingRows
from addmod.engine.backfit import Solution
from addmod.engine.default_fit import NO_TERMS
from addmod.engine.estimate import Estimate
from addmod.errors import OptionError, check_choice, check_count, check_flag, warn_unconverged
from addmod.families.registry import as_family
from addmod.formula.tables import is_dask
from addmod.models.cram import responses
from addmod.models.cram.default_fit import DefaultFit, fit_default
from addmod.models.cram.method import ComponentMethod, JointMethod, RankMethod
from addmod.models.cram.record import cram_record
from addmod.models.cram.results import CRAMResults
from addmod.models.regression.fit_record import FitRecord, fit_record
from addmod.models.regression.model import RegressionModel
from addmod.models.regression.path import PathRecord, path_norms
from addmod.models.regression.training import Training


class CRAM(RegressionModel):
    """A constrained-rank additive model. See `cram` for the arguments."""

    kind = "cram"

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        penalty: str = "joint",
        standardize: bool = True,
        family: Any = "gaussian",
        weights: Any = None,
        offset: Any = None,
        missing: str = "auto",
        context: Any = None,
    ) -> None:
        self.penalty = check_choice("penalty", penalty, ("joint", "component"))
        self.standardize = check_flag("standardize", standardize)
        if not (given := as_family(family)).is_linear:
            raise OptionError(
                f"am.cram fits Gaussian responses with the identity link, not the {given.title} "
                f"family with the {given.link.lower()} link. Fit each response with am.spam."
            )
        self._keeps_gaps = missing in ("auto", "level") and not is_dask(data)
        options = {"weights": weights, "offset": offset, "missing": missing, "context": context}
        super().__init__(formula, data, **options)
        self._count = len(self._rows.frame.response)
        responses.check_observed(self._rows.frame, self._basis.fixed.width)

    def fit(
        self,
        lam: float | None = None,
        *,
        rank: int | None = None,
        sparse: bool = True,
        criterion: str = "cv",
        relax: float | None = None,
        folds: Any = None,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> CRAMResults:
        """Fit the model. With no arguments, it learns the rank, the terms and their smoothness.

        Args:
            lam: Asks for the penalised estimator, with this penalty in the units of `scales`.
            rank: Holds the default fit to this many latent functions.
            sparse: If False, the fit is the average over the ranks and over which terms matter.
            criterion: Asks for the penalised estimator at the best "gcv", "cp", "aic", "bic" or
                "ebic".
            relax: Asks for the penalised estimator, blended with this share of a refit of its
                terms. Alone, 0 has its `lam` cross-validated, and 1 is the default fit.
            folds: Labels of clusters of dependent rows, or their column's name. Or, for
                cross-validating `lam` alone: a count (5), a splitter or a list of splits.
            seed: Sets the folds.
            n_jobs: The most threads to use. The result does not depend on it.
        """
        if rank is not None:
            rank = check_count("rank", rank, least=0)
            if lam is not None or criterion != "cv" or relax not in (None, 1):
                raise OptionError("rank= goes with the default fit. Under a penalty, lam sets it.")
            columns = int(self._basis.pieces.width[self._basis.is_candidate].sum())
            most = min(self._count, columns, self._rows.nobs - self._basis.fixed.width - 1)
            if rank > most:
                raise OptionError(
                    f"rank is {rank}, but these responses, terms and rows allow at most {most}."
                )
        method = replace(self._method(), rank=rank)
        return self._fit(method, lam, sparse, criterion, relax, folds, seed, n_jobs)

    def selection_training(self, training: Training) -> Training:
        """For the package's own use: how `stability` orders the terms."""
        return replace(training, rows=self._solved_rows, method=ComponentMethod())

    def _frame_options(self) -> dict[str, Any]:
        return {"partial_responses": True} if self._keeps_gaps else {}

    def _method(self) -> RankMethod:
        if self.penalty == "joint":
            return JointMethod()
        return ComponentMethod() if self._count > 1 else RankMethod()

    @cached_property
    def _scales(self) -> Floats:
        """What each response is divided by. A lone one keeps its units, as in SpAM."""
        if self.standardize and self._count > 1:
            return responses.response_scales(self._rows)
        return np.ones(self._count)

    @cached_property
    def _standard_rows(self) -> TrainingRows:
        return self._rows.changed(partial(responses.standardized, scales=self._scales))

    @cached_property
    def _solved_rows(self) -> TrainingRows:
        """The penalised solvers need every value, so the averaged fit fills the gaps."""
        rows = self._standard_rows
        if not np.isnan(rows.observations.response).any():
            return rows
        filled = self._average(None).filled / responses.row_scales(rows.observations)
        return rows.changed(partial(responses.with_response, response=filled))

    def _fit_default(
        self, folds: Any, rank: int | None, sparse: bool, terms: Ints | None = None
    ) -> DefaultFit:
        """Among `terms`, or all."""
        basis, df_given = self._basis, self._candidates(finer=False).df_given
        if terms is not None:
            basis, df_given = basis.subset(terms), df_given[terms]
        clusters = self._rows.clusters(folds)
        if clusters is None:
            clusters = self._rows.copies()
        problem = responses.least_squares(self._standard_rows, basis, df_given, clusters)
        fit = fit_default(problem, rank, sparse=sparse)
        if not fit.estimate.converged:
            warn_unconverged("The prior and the fit were still moving when the updates ran out.")
        return fit

    def _average(self, folds: Any, required: Ints = NO_TERMS, *, finer: bool = False) -> Any:
        if self._count == 1:
            return super()._average(folds, required, finer=finer)
        return self._fit_default(folds, None, False)

    def _refit(self, terms: Ints, folds: Any) -> Estimate:
        if self._count == 1:
            return super()._refit(terms, folds)
        estimate = self._fit_default(folds, None, True, terms).estimate
        return replace(estimate, terms=terms[estimate.terms])

    def _searched(self, folds: Any) -> tuple[CRAM, Any]:
        """Several responses have no averaged fit until the rank is known."""
        return super()._searched(folds) if self._count == 1 else (self, None)

    def _default_results(
        self, method: Any, sparse: bool, folds: Any, average: Any, tuning: Any
    ) -> CRAMResults:
        if self._count == 1 and method.rank is None:
            return super()._default_results(method, sparse, folds, average, tuning)
        fit = self._fit_default(folds, method.rank, sparse)
        rows, basis, family = self._standard_rows, self._basis, self._family
        chosen_by = "none" if not basis.is_candidate.any() else "prior" if sparse else "average"
        record = fit_record(rows, basis, family, fit.estimate, chosen_by, 1.0)
        record = replace(record, inclusion=fit.inclusion, names_folds=folds is not None)
        data = rows, basis, family, method, fit.estimate, folds, partial(self._average, folds)
        return self._results(record, Training(self, *data, tuning), fit)

    def _default_tuning(self, method: Any, splits: Any, seed: int, n_jobs: int | None) -> Any:
        """A default fit only shows the path, whose far end is slow under the component penalty."""
        method = replace(method, extends_grid=not isinstance(method, ComponentMethod))
        return super()._default_tuning(method, splits, seed, n_jobs)

    def _in_own_units(self, record: PathRecord, solutions: list[Solution]) -> PathRecord:
        scaled = [replace(each, coefs=each.coefs * self._scales[:, None]) for each in solutions]
        return replace(record, norms=path_norms(self._basis, record.terms, scaled))

    def _results(
        self, record: FitRecord, training: Training, fit: DefaultFit | None = None
    ) -> CRAMResults:
        """From here on all is in the responses' own units, with their gaps."""
        estimate = replace(training.estimate, coefs=record.coefs * self._scales[:, None])
        record = replace(record, coefs=estimate.coefs)
        training = replace(training, rows=self._rows, estimate=estimate)
        own = cram_record(self.penalty, self._scales, training, fit)
        uncertainty = None if fit is None else fit.uncertainty
        results = CRAMResults(record, own, self._rows.frame.encoder, training, uncertainty)
        if not self._rows.complete:  # These take passes, and the cluster may not be there later.
            results.detach()
        return results


def cram(
    formula: str,
    data: Any,
    *,
    penalty: str = "joint",
    standardize: bool = True,
    family: Any = "gaussian",
    weights: Any = None,
    offset: Any = None,
    missing: str = "auto",
    context: Any = None,
) -> CRAM:
    """A constrained-rank additive model, such as `"y1 + y2 + y3 ~ s(a) + s(b)"`.

    Args:
        formula: The responses are joined by `+`, or listed in `cbind()` or by `matches()`.
        data: A pandas, polars, Arrow or Dask table, or a dict of columns.
        penalty: For the penalised estimator: "joint" limits the rank of all terms together, and
            "component" that of each term. The default fit does both, and is the same for either.
        standardize: Whether several responses are divided by their standard deviations, which are
            then the units of `lam`. Predictions are in the responses' own units either way.
        family: Only "gaussian".
        weights: A column's name, or one weight for each row.
        offset: A column's name, or one value for each row, to add to every response's fit.
        missing: "drop" such rows, give missing covariates their own "level", or "raise". "auto"
            gives a level in the columns that the dot chose, and otherwise drops. Under "auto" and
            "level", a row that lacks only some responses counts for the others.
        context: Functions, values and smoothers that the formula names.
    """
    return CRAM(
        formula,
        data,
        penalty=penalty,
        standardize=standardize,
        family=family,
        weights=weights,
        offset=offset,
        missing=missing,
        context=context,
    )
