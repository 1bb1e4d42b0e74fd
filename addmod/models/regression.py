"""What SpAM, RKHS and CRAM share: the problem, its path, and the choice of a point on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from addmod.arrays import Floats
from addmod.errors import (
    DataError,
    OptionError,
    check_choice,
    check_count,
    check_number,
    warn_unconverged,
)
from addmod.formula import DesignFrame, build_frame
from addmod.models.path import Path, path_record
from addmod.models.response import prepare_response
from addmod.runtime.parallel import single_threaded_blas
from addmod.selection import estimator
from addmod.selection.estimator import Estimate
from addmod.selection.folds import Folds, make_folds
from addmod.selection.method import Method
from addmod.selection.passes import fit_by_passes
from addmod.selection.risk import CRITERIA
from addmod.smoothers.basis import Basis
from addmod.smoothers.build import build_basis, unit_weights
from addmod.solvers.backfit import PATH_TOLERANCE, Solution
from addmod.solvers.compress import (
    Observations,
    compressed_problem,
    cross_products,
    pays_to_compress,
)
from addmod.solvers.design import Design
from addmod.solvers.families import Family, as_family
from addmod.solvers.overdispersion import with_estimated_alpha
from addmod.solvers.problem import Problem

if TYPE_CHECKING:
    from addmod.models.additive_results import AdditiveResults

Model = TypeVar("Model", bound="RegressionModel")

# Another family's tall fit starts from a fit to about this many rows.
_PILOT_ROWS = 20_000


class RegressionModel:
    """A formula and its data, ready to fit. `frame` holds the arrays that the formula gave."""

    kind: ClassVar[str]

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        family: Any = "gaussian",
        weights: Any = None,
        missing: str = "drop",
        context: Any = None,
    ) -> None:
        self._given_family = as_family(family)
        frame = build_frame(
            formula,
            data,
            model=self.kind,
            weights=weights,
            missing=missing,
            context=context,
            two_column_response=self._given_family.name == "binomial",
        )
        self.frame: DesignFrame = prepare_response(frame, self._given_family)
        self._basis = self._build_basis()

    @classmethod
    def from_formula(cls: type[Model], formula: str, data: Any, **options: Any) -> Model:
        return cls(formula, data, **options)

    @property
    def formula(self) -> str:
        return self.frame.formula

    @property
    def endog_names(self) -> str | list[str]:
        names = self.frame.response_names
        return names[0] if len(names) == 1 else list(names)

    @property
    def exog_names(self) -> list[str]:
        return ["Intercept"] * self.frame.intercept + list(self.frame.parametric_names)

    def __repr__(self) -> str:
        size = f"{self.frame.nobs:,} rows, {len(self.frame.terms):,} smooth terms"
        return f"<{type(self).__name__} model: {size}>"

    def path(
        self,
        lams: Sequence[float] | Floats | None = None,
        *,
        nlam: int = estimator.PATH_LENGTH,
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
        criterion: str = "cv",
        relax: float | None = None,
        folds: Any = 5,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> Any:
        """Fit the model. With no arguments, cross-validation picks both `lam` and `relax`.

        Args:
            lam: The penalty, in the response's units.
            criterion: What picks `lam`: "cv", "gcv", "cp", "aic", "bic" or "ebic".
            relax: The share of the refit in the blend, from 0 to 1. It is 0 by default where
                `lam` or another criterion is given.
            folds: A count, group labels or their column's name, or a scikit-learn splitter.
            seed: Sets the folds.
            n_jobs: How many folds run at once. The result does not depend on it.
        """
        return self._fit(self._method(), lam, criterion, relax, folds, seed, n_jobs)

    def _method(self) -> Method:
        return Method()

    def _build_basis(self) -> Basis:
        return build_basis(self.frame)

    def _results(
        self, method: Method, problem: Problem, estimate: Estimate, chosen_by: str, seed: int | None
    ) -> AdditiveResults:
        raise NotImplementedError

    def _path(self, method: Method, lams: Any, nlam: int, min_ratio: float | None) -> Path:
        check_count("nlam", nlam)
        if min_ratio is not None:
            check_number("min_ratio", min_ratio, 0, 1, strict=True)
        if lams is not None:
            if np.ndim(lams) != 1 or len(lams) == 0:
                raise OptionError(f"lams must be a list of one or more numbers, not {lams!r}.")
            lams = np.unique([check_number("Each of lams", lam, 0) for lam in lams])[::-1]
        problem = self._solved_problem
        with single_threaded_blas():
            solver = method.solver(problem)
            if lams is None:
                grid = estimator.path_grid(problem, solver.largest_lam, nlam, min_ratio)
            solutions = estimator.walk(
                solver, grid if lams is None else lams, to_the_end=lams is not None
            )
        _warn_of_shortfall(solutions)
        stopped = lams is None and len(solutions) < nlam
        record = path_record(self.frame.terms.labels, problem, method, solutions, None, stopped)
        return Path(record, partial(self._at, method, solutions))

    def _at(self, method: Method, solutions: list[Solution], lam: float) -> AdditiveResults:
        """The penalised fit at `lam`, from the nearest of `solutions`."""
        problem = self._solved_problem
        with single_threaded_blas():
            solver = method.solver(problem)
            above = [each for each in solutions if each.lam > lam * (1 + 1e-12)]
            solver.restart(min(solutions, key=lambda each: abs(each.lam - lam)))
            below = [each for each in solutions if each.lam < lam * (1 - 1e-12)]
            solutions = [*above, solver.solve(lam), *below]
            estimate = estimator.finish(solver, method, solutions, len(above), 0.0)
        return self._results(method, problem, estimate, "given", None)

    def _fit(
        self,
        method: Method,
        lam: float | None,
        criterion: str,
        relax: float | None,
        folds: Any,
        seed: int,
        n_jobs: int | None,
    ) -> AdditiveResults:
        check_choice("criterion", criterion, ("cv", *CRITERIA))
        check_count("seed", seed, least=0)
        relax = None if relax is None else check_number("relax", relax, 0, 1)
        if lam is not None and criterion != "cv":
            raise OptionError(
                "Give lam or criterion, not both: a criterion is there to choose lam."
            )
        selectable = bool((~self._basis.keep & (self._basis.pieces.width > 0)).any())
        with single_threaded_blas():
            if lam is not None:
                problem, chosen_by = self._solved_problem, "given"
                estimate = estimator.fit_at(
                    problem, method, check_number("lam", lam, 0), relax or 0.0
                )
            elif criterion != "cv":
                problem, chosen_by = self._solved_problem, criterion
                estimate = estimator.fit_by_criterion(problem, method, criterion, relax or 0.0)
            elif selectable:
                chosen_by = "cv"
                chosen = make_folds(self.frame, folds, seed)
                problem, estimate = self._validate(method, chosen, relax, n_jobs)
                estimate = replace(estimate, groups=chosen.groups)
            else:
                problem, chosen_by = self._solved_problem, "none"
                estimate = estimator.fit_at(problem, method, 0.0, 1.0 if relax is None else relax)
            _warn_of_shortfall(estimate.solutions, estimate)
            return self._results(
                method, problem, estimate, chosen_by, seed if chosen_by == "cv" else None
            )

    def _validate(
        self, method: Method, chosen: Folds, relax: float | None, n_jobs: int | None
    ) -> tuple[Problem, Estimate]:
        family, rows, basis = self._family, self._observations, self._basis
        _check_folds(chosen, rows, family, self.frame.response_names[0])
        fit = partial(estimator.fit_by_validation, method=method, relax=relax, n_jobs=n_jobs)
        numbers = chosen.numbers()
        if numbers is None or not self._compresses(len(chosen)):
            return self._problem, fit(self._problem, folds=chosen)

        def by_passes(some: slice, coefs: Floats, tolerance: float) -> tuple[Problem, Estimate]:
            part = rows if some.step is None else rows.take(some)
            one_pass = partial(
                cross_products, basis, part, family, folds=numbers[some], count=len(chosen)
            )
            return fit_by_passes(
                basis, family, one_pass, lambda p, f: fit(p, folds=f), coefs, information, tolerance
            )

        coefs, information = rows.start(basis, family)
        if not family.is_linear and self.frame.nobs > 3 * _PILOT_ROWS:
            pilot = slice(None, None, self.frame.nobs // _PILOT_ROWS)
            coefs = by_passes(pilot, coefs, 0.1)[1].dense_coefs(basis)
        return by_passes(slice(None), coefs, 0.02)

    def _compresses(self, folds: int) -> bool:
        return pays_to_compress(self._basis, self.frame.nobs, folds, self._given_family)

    @cached_property
    def _observations(self) -> Observations:
        frame = self.frame
        weights = np.ones(frame.nobs) if frame.weights is None else frame.weights
        if weights.mean() < 0.5 and not self._given_family.has_free_scale:
            weights = weights / weights.mean()  # Such weights are shares, and count nothing.
        offset = np.zeros(frame.nobs) if frame.offset is None else frame.offset
        return Observations(frame.covariates, frame.parametric, frame.response, weights, offset)

    @cached_property
    def _family(self) -> Family:
        family = self._given_family
        if family.name == "negative_binomial" and family.parameter is None:
            return with_estimated_alpha(self._problem_of(family))
        return family

    @cached_property
    def _design(self) -> Design:
        return Design.on_rows(self._basis, self.frame, unit_weights(self.frame))

    @cached_property
    def _problem(self) -> Problem:
        """The problem on the rows themselves."""
        return self._problem_of(self._family)

    def _problem_of(self, family: Family) -> Problem:
        rows = self._observations
        binary = family.name == "binomial" and self.frame.weights is None
        return Problem(
            self._design,
            family,
            rows.response,
            self._design.unit_weights,
            rows.offset,
            self.frame.nobs,
            float(rows.weights.sum()),
            has_free_scale=family.has_free_scale,
            may_be_overdispersed=not binary,
        )

    @cached_property
    def _solved_problem(self) -> Problem:
        """The problem in the form that is quicker to solve exactly."""
        if not (self._given_family.is_linear and self._compresses(1)):
            return self._problem
        rows, basis, family = self._observations, self._basis, self._family
        coefs = rows.start(basis, family)[0]
        sums = cross_products(basis, rows, family, coefs, None, 1)
        return replace(compressed_problem(basis, sums, family, coefs)[0], orthonormal=True)


def _check_folds(folds: Folds, rows: Observations, family: Family, name: str) -> None:
    if family.name == "gaussian":
        return
    y = rows.response[0]
    for present in (y > 0, y < 1) if family.name == "binomial" else (y > 0,):
        if present.any() and not (folds.train & present).any(axis=1).all():
            raise DataError(
                f"Cross-validation is impossible: only {present.sum()} of the rows of {name!r} "
                f"{'are in the rarer class' if family.name == 'binomial' else 'are above zero'}, "
                "and a fold trains on none of them. Pass lam= or criterion=."
            )


def _warn_of_shortfall(solutions: list[Solution], estimate: Estimate | None = None) -> None:
    short = [solution for solution in solutions if not solution.converged]
    if short:
        worst = max(short, key=lambda solution: solution.violation)
        warn_unconverged(
            f"Backfitting stopped short at {len(short)} of {len(solutions)} lambdas. At worst "
            f"(lambda {worst.lam:.4g}, {worst.sweeps} sweeps) the optimality conditions are off by "
            f"{worst.violation:.3g} of lambda, against a tolerance of {PATH_TOLERANCE:g}."
        )
    elif estimate is not None and not estimate.converged:
        warn_unconverged(
            f"The refit of {len(estimate.terms)} terms at lambda {estimate.lam:.4g} did not settle."
        )
    if estimate is not None and estimate.validation is not None:
        failed = int(np.isnan(estimate.validation.risk).any(axis=1).sum())
        if failed:
            warn_unconverged(
                f"A fold did not converge at {failed} lambdas, which were passed over."
            )
