"""What SpAM, RKHS and CRAM share: the default fit, the penalised path, and the choice between."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar, TypeVar

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.data.rows import TrainingRows
from addmod.data.tables import open_rows
from addmod.engine import path as paths
from addmod.engine.backfit import PATH_TOLERANCE, Solution
from addmod.engine.constrained import shaped_estimate
from addmod.engine.coupled import without_intercept
from addmod.engine.default_fit import NO_TERMS, AveragedFit, Candidates, fit_average
from addmod.engine.estimate import Estimate, blend, dense_estimate, sparse_estimate
from addmod.engine.likelihood import Likelihood
from addmod.engine.method import Method
from addmod.engine.pair_search import with_pairs
from addmod.engine.path import PathFit
from addmod.engine.penalized import Penalized
from addmod.engine.risk import CRITERIA
from addmod.engine.separable import widened
from addmod.errors import (
    DataError,
    OptionError,
    check_choice,
    check_count,
    check_flag,
    check_number,
    warn_unconverged,
)
from addmod.families.base import Family
from addmod.families.registry import as_family, default_family
from addmod.formula import DesignFrame
from addmod.models.regression.fit_record import FitRecord, fit_record
from addmod.models.regression.path import Path, PathRecord, Tuning, path_record
from addmod.models.regression.shapes import check_shapes, refuse_penalty, shaped_terms
from addmod.models.regression.training import Training
from addmod.runtime.parallel import limited_threads, single_threaded_blas
from addmod.terms.basis import Basis
from addmod.terms.finer import finer_splines
from addmod.terms.tensor import PAIR_GROUP

Model = TypeVar("Model", bound="RegressionModel")

_FOLDS = 5


class RegressionModel:
    """A formula and its data, ready to fit."""

    kind: ClassVar[str]
    accepts: ClassVar[tuple[str, ...]] = ()  # what its formulas may hold: see `build_frame`

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        family: Any = None,
        weights: Any = None,
        offset: Any = None,
        scale: float | None = None,
        missing: str = "auto",
        context: Any = None,
    ) -> None:
        given = as_family(default_family(formula) if family is None else family, scale)
        if not (given.adds_over_rows or self.kind == "spam"):
            raise OptionError(f"am.{self.kind} has no {given.title} family. Use am.spam.")
        options = {"weights": weights, "offset": offset, "missing": missing, "context": context}
        options |= self._frame_options()
        rows = open_rows(formula, data, given, model=self.kind, accepts=self.accepts, **options)
        self._posed = rows  # A search for pairs adds to `_rows`.
        self._take_rows(rows, given.suited_to(rows.frame))

    def _take_rows(self, rows: TrainingRows, family: Family) -> None:
        self._rows, self._family = rows, family
        self._basis = self._build_basis()
        if not family.has_intercept:
            self._basis = without_intercept(self._basis, family, rows.observations)
        check_shapes(rows.frame, self._basis)

    @classmethod
    def from_formula(cls: type[Model], formula: str, data: Any, **options: Any) -> Model:
        return cls(formula, data, **options)

    @property
    def formula(self) -> str:
        return self._rows.frame.formula

    @property
    def frame(self) -> DesignFrame:
        """The arrays that the formula gave."""
        self._rows.require_memory("model.frame")
        return self._rows.frame

    @property
    def endog_names(self) -> str | list[str]:
        names = self._rows.frame.response_names
        return names[0] if len(names) == 1 else list(names)

    @property
    def exog_names(self) -> list[str]:
        frame = self._rows.frame
        return ["Intercept"] * self._basis.fixed.intercept + list(frame.parametric_names)

    def __repr__(self) -> str:
        size = f"{self._rows.nobs:,} rows, {len(self._basis):,} smooth terms"
        return f"<{type(self).__name__} model: {size}>"

    def path(
        self,
        lams: Sequence[float] | Floats | None = None,
        *,
        nlam: int = paths.PATH_LENGTH,
        min_ratio: float | None = None,
    ) -> Path:
        """The penalised fits at `lams`, from the largest down, with no choice among them.

        By default there are `nlam`, evenly spaced in log, from the smallest that selects nothing
        to `min_ratio` times that: 0.001, or 0.01 with more coefficients than rows.
        """
        return self._path(self._method(), lams, nlam, min_ratio)

    def fit(
        self,
        lam: float | None = None,
        *,
        sparse: bool = True,
        criterion: str = "cv",
        relax: float | None = None,
        folds: Any = None,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> Any:
        """Fit the model. With no arguments, it learns how sparse and how smooth the problem is.

        Args:
            lam: Asks for the penalised estimator, with this penalty in the response's units.
            sparse: If False, the fit is the average over which terms matter, with few zeros.
            criterion: Asks for the penalised estimator at the best "gcv", "cp", "aic", "bic" or
                "ebic".
            relax: Asks for the penalised estimator, blended with this share of a refit of its
                terms. Alone, 0 has its `lam` cross-validated, and 1 is the default fit.
            folds: Labels of clusters of dependent rows, or their column's name, which selection
                and all errors then allow for. Or, for cross-validating `lam` alone: a count (5), a
                scikit-learn splitter or a list of splits.
            seed: Sets the folds.
            n_jobs: The most threads to use. The result does not depend on it.
        """
        return self._fit(self._method(), lam, sparse, criterion, relax, folds, seed, n_jobs)

    def _frame_options(self) -> dict[str, Any]:
        """Further options of `build_frame`."""
        return {}

    def refit(self, record: FitRecord, training: Training, rows: Ints) -> Any:
        """For `validate`: a fit's whole procedure again, on some of the used rows."""
        model = copy.copy(self)
        for name in vars(self):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(model, name)
        model._take_rows(TrainingRows(self._posed.frame.take(rows)), self._family)
        tuning, chosen_by = None if record.is_default else record.tuning, record.chosen_by
        return model._fit(
            model._method_like(training.method),
            tuning.lam if tuning and chosen_by == "given" else None,
            chosen_by != "average",
            chosen_by if chosen_by in CRITERIA else "cv",
            record.relax,
            None if self._rows.clusters(training.folds) is None else training.folds,
            tuning.seed or 0 if tuning else 0,
            None,
        )

    def _method(self) -> Method:
        return Method()

    def _method_like(self, method: Method) -> Method:
        """With the options of another model's."""
        return self._method()

    def _build_basis(self) -> Basis:
        return self._rows.basis()

    @property
    def _solved_rows(self) -> TrainingRows:
        """As the solvers are to see them."""
        return self._rows

    def _in_own_units(self, record: PathRecord, solutions: list[Solution]) -> PathRecord:
        """The path, with its norms in the units that the responses were given in."""
        return record

    def _results(self, record: FitRecord, training: Training) -> Any:
        raise NotImplementedError

    def _fit(
        self,
        method: Method,
        lam: float | None,
        sparse: bool,
        criterion: str,
        relax: float | None,
        folds: Any,
        seed: int,
        n_jobs: int | None,
    ) -> Any:
        check_choice("criterion", criterion, ("cv", *CRITERIA))
        check_count("seed", seed, least=0)
        relax = None if relax is None else check_number("relax", relax, 0, 1)
        if lam is not None and criterion != "cv":
            raise OptionError(
                "Give lam or criterion, not both: a criterion is there to choose lam."
            )
        is_default = lam is None and criterion == "cv" and relax in (None, 1)
        if not (check_flag("sparse", sparse) or is_default):
            raise OptionError("sparse=False goes with the default fit, and not with the penalty.")
        selects = bool(self._basis.is_candidate.any())
        with limited_threads(n_jobs):
            splits = None if folds is None or not selects else self._rows.folds(folds, seed)
            if is_default:
                model, average = self._searched(folds)
                if found := model._better_path(method, average, splits, seed, n_jobs):
                    return model._penalized_results(method, found, "cv", 0.0, folds, seed)
                tuning = partial(model._default_tuning, method, splits, seed, n_jobs)
                return model._default_results(method, sparse, folds, average, tuning)
            refuse_penalty(self._rows.frame.terms)
            if lam is not None:
                chosen_by, found = "given", self._at_lam(method, check_number("lam", lam, 0))
            elif criterion != "cv":
                chosen_by, found = criterion, self._by_criterion(method, criterion)
            elif selects:
                chosen_by, found = "cv", self._validated(method, splits, seed, n_jobs)
            else:
                chosen_by, found = "none", self._at_lam(method, 0.0)
            _warn_of_shortfall(found.solutions, found)
            return self._penalized_results(method, found, chosen_by, relax or 0.0, folds, seed)

    # The default fit.

    def _likelihood(self, folds: Any) -> Likelihood:
        clusters = self._rows.clusters(folds)
        if clusters is None and self._basis.is_candidate.any():
            clusters = self._rows.copies()
        return Likelihood(self._solved_rows, self._family, self._basis, clusters)

    def _candidates(self, *, finer: bool) -> Candidates:
        frame = self._rows.frame
        df_given = np.array([options.df is not None for options in frame.terms.options], bool)
        finer &= self._rows.complete
        more_knots = partial(finer_splines, frame, self._rows.total, self._basis) if finer else None
        rejected = {PAIR_GROUP: float(self._rows.rejected_pairs)}
        return Candidates(self._basis, df_given[frame.terms.option], more_knots, rejected)

    def _average(
        self, folds: Any, required: Ints = NO_TERMS, *, finer: bool = False
    ) -> AveragedFit:
        return fit_average(self._likelihood(folds), self._candidates(finer=finer), required)

    def _searched(self: Model, folds: Any) -> tuple[Model, AveragedFit]:
        """The averaged fit, and a model that has the pairs that it found in place of ti(.)."""
        average = self._average(folds, finer=True)
        paired = with_pairs(self._rows, self._candidates(finer=True), average)
        if self._rows.frame.pair_search is None:
            return self, paired.fit
        model = copy.copy(self)
        model._rows, model._basis = paired.rows, paired.basis
        return model, paired.fit

    def _better_path(
        self, method: Method, average: AveragedFit, splits: Any, seed: int, n_jobs: int | None
    ) -> PathFit | None:
        """The cross-validated penalised fit, if on new rows it clearly beats the default's own AIC.

        Where many sets of terms would each separate the classes, no one term is needed, and the
        evidence cannot show how many help.
        """
        rows, frame = self._rows, self._rows.frame
        is_wide = self._basis.is_candidate.sum() > rows.nobs / 2 and rows.complete
        has_path = not shaped_terms(frame.terms)
        if not (self._family.widens_prior and is_wide and has_path):
            return None
        try:
            found = self._validated(method, splits, seed, n_jobs)
        except DataError:  # A class is too rare to hold any of it out.
            return None
        assert found.validation is not None
        risk = found.validation.risk[found.validation.chosen] * found.problem.total_weight
        expected = average.mode.quadratic.deviance + 2 * average.edf.sum()
        return found if risk < 0.75 * expected else None

    def _default_results(
        self, method: Method, sparse: bool, folds: Any, average: AveragedFit, tuning: Any
    ) -> Any:
        average = widened(average)
        estimate, family = shaped_estimate(average, sparse_estimate if sparse else dense_estimate)
        if not estimate.converged:
            warn_unconverged("Newton's method did not settle, so the fit may be off its optimum.")
        rows, basis = self._solved_rows, self._basis
        chosen_by = "none" if not basis.is_candidate.any() else "prior" if sparse else "average"
        record = fit_record(rows, basis, family, estimate, chosen_by, 1.0)
        record = replace(record, inclusion=average.inclusion, names_folds=folds is not None)
        data = rows, basis, family, method, estimate, folds
        return self._results(record, Training(self, *data, average, tuning))

    def _default_tuning(
        self, method: Method, splits: Any, seed: int, n_jobs: int | None
    ) -> tuple[Tuning, Any]:
        refuse_penalty(self._rows.frame.terms)
        if not self._basis.is_candidate.any():
            return self._tuning(method, self._at_lam(method, 0.0), "none", None)
        try:
            found = self._validated(method, splits, seed, n_jobs)
        except DataError:  # There are too few rows, or events, to hold any out.
            return self._tuning(method, self._by_criterion(method, "bic"), "bic", None)
        return self._tuning(method, found, "cv", seed)

    # The penalised estimator.

    @cached_property
    def _penalized(self) -> Penalized:
        if self._rows.frame.pair_search is not None:
            raise OptionError(
                "Only the default fit searches ti(.), so it cannot go with lam=, criterion=, "
                "relax= or path(). Use res = model.fit(); then res.model has the pairs found."
            )
        family: Family = self._family
        if not family.adds_over_rows and not self._rows.complete:
            self._rows.require_memory(f"The penalised path of the {family.title} family")
        if family.has_unknowns:
            family = self._average(None).mode.likelihood.family
        return Penalized(self._solved_rows, family, self._basis)

    def _path(self, method: Method, lams: Any, nlam: int, min_ratio: float | None) -> Path:
        refuse_penalty(self._rows.frame.terms)
        check_count("nlam", nlam)
        if min_ratio is not None:
            check_number("min_ratio", min_ratio, 0, 1, strict=True)
        if lams is not None:
            if np.ndim(lams) != 1 or len(lams) == 0:
                raise OptionError(f"lams must be a list of one or more numbers, not {lams!r}.")
            lams = np.unique([check_number("Each of lams", lam, 0) for lam in lams])[::-1]
        with single_threaded_blas():
            solver = self._penalized.solver(method)
            if lams is None:
                grid = paths.path_grid(solver.problem, solver.largest_lam, nlam, min_ratio)
            solutions = paths.walk(
                solver, grid if lams is None else lams, to_the_end=lams is not None
            )
        _warn_of_shortfall(solutions)
        stopped = lams is None and len(solutions) < nlam
        labels = self._rows.frame.terms.labels
        record = path_record(labels, solver.problem, method, solutions, None, stopped)
        return Path(self._in_own_units(record, solutions), partial(self._near, method, solutions))

    def _near(self, method: Method, solutions: list[Solution], lam: float) -> Any:
        with single_threaded_blas():
            fit = partial(paths.fit_near, method=method, solutions=solutions, lam=lam)
            return self._penalized_results(
                method, self._penalized.solve(fit), "given", 0.0, None, 0
            )

    def _at_lam(self, method: Method, lam: float) -> PathFit:
        return self._penalized.solve(partial(paths.fit_at, method=method, lam=lam))

    def _by_criterion(self, method: Method, criterion: str) -> PathFit:
        fit = partial(paths.fit_by_criterion, method=method, criterion=criterion)
        return self._penalized.solve(fit, tuned=True)

    def _validated(self, method: Method, splits: Any, seed: int, n_jobs: int | None) -> PathFit:
        splits = splits or self._rows.folds(_FOLDS, seed)
        if (count := self._penalized.untrained_outcome(splits)) is not None:
            raise DataError(
                f"Cross-validation is impossible: only {count} of the rows of "
                f"{self._rows.frame.response_names[0]!r} are in its rarest class or above zero, "
                "and a fold trains on none of them. Pass lam= or criterion=."
            )
        return self._penalized.validate(method, splits, n_jobs)

    def _tuning(
        self, method: Method, found: PathFit, chosen_by: str, seed: int | None
    ) -> tuple[Tuning, Any]:
        problem, solutions, validation = found.problem, found.solutions, found.validation
        saturated = problem.is_saturated(solutions[-1].mean_deviance, solutions[0].mean_deviance)
        labels = self._rows.frame.terms.labels
        record = path_record(labels, problem, method, solutions, validation, saturated)
        folds, seed = (None, None) if validation is None else (validation.folds, seed)
        tuning = Tuning(found.lam, chosen_by, folds, seed, self._in_own_units(record, solutions))
        return tuning, partial(self._near, method, solutions)

    def _penalized_results(
        self, method: Method, found: PathFit, chosen_by: str, relax: float, folds: Any, seed: int
    ) -> Any:
        estimate, rows, basis = found.estimate, self._solved_rows, self._basis
        if relax > 0:
            refit = self._refit(estimate.terms, folds)
            estimate = blend(basis, [(1 - relax, estimate), (relax, refit)])
        family, tuned = self._penalized.family, self._tuning(method, found, chosen_by, seed)
        record = fit_record(rows, basis, family, estimate, chosen_by, relax)
        average = partial(self._average, folds, estimate.terms)
        data = rows, basis, family, method, estimate, folds
        return self._results(
            replace(record, tuning=tuned[0]), Training(self, *data, average, tuned)
        )

    def _refit(self, terms: Ints, folds: Any) -> Estimate:
        """The default fit among these terms alone."""
        whole, others = self._candidates(finer=False), {0: float(len(self._basis) - len(terms))}
        offered = Candidates(self._basis.subset(terms), whole.df_given[terms], None, others)
        estimate = sparse_estimate(fit_average(self._likelihood(folds), offered))
        return replace(estimate, terms=terms[estimate.terms])


def _warn_of_shortfall(solutions: list[Solution], found: PathFit | None = None) -> None:
    if short := [solution for solution in solutions if not solution.converged]:
        worst = max(short, key=lambda solution: solution.violation)
        warn_unconverged(
            f"Backfitting stopped short at {len(short)} of {len(solutions)} lambdas. At worst "
            f"(lambda {worst.lam:.4g}, {worst.sweeps} sweeps) the optimality conditions are off by "
            f"{worst.violation:.3g} of lambda, against a tolerance of {PATH_TOLERANCE:g}."
        )
    elif found is not None and not found.estimate.converged:
        warn_unconverged(f"Newton's method did not settle at lambda {found.lam:.4g}.")
    validation = None if found is None else found.validation
    if validation is not None and (failed := int(np.isnan(validation.risk).sum())):
        warn_unconverged(f"A fold did not converge at {failed} lambdas, which were passed over.")
