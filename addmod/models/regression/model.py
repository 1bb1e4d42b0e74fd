"""What SpAM, RKHS and CRAM share: the problem, its path, and the choice of a point on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from addmod.arrays import Floats
from addmod.data.rows import TrainingRows, open_rows
from addmod.engine import estimator
from addmod.engine.backfit import PATH_TOLERANCE, Solution
from addmod.engine.estimator import Estimate
from addmod.engine.method import Method
from addmod.engine.problem import Problem
from addmod.engine.risk import CRITERIA
from addmod.errors import OptionError, check_choice, check_count, check_number, warn_unconverged
from addmod.families.base import as_family
from addmod.families.response import check_size
from addmod.models.regression.path import Path, PathRecord, path_record
from addmod.models.regression.posed_model import PosedModel
from addmod.runtime.parallel import single_threaded_blas
from addmod.terms.basis import Basis

if TYPE_CHECKING:
    from addmod.models.regression.results import AdditiveResults

Model = TypeVar("Model", bound="RegressionModel")


class RegressionModel(PosedModel):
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
        options = {"weights": weights, "missing": missing, "context": context}
        self._given_rows = open_rows(formula, data, self._given_family, model=self.kind, **options)
        check_size(self._given_rows.frame, self._given_family)
        self._basis = self._build_basis()

    @classmethod
    def from_formula(cls: type[Model], formula: str, data: Any, **options: Any) -> Model:
        return cls(formula, data, **options)

    @property
    def formula(self) -> str:
        return self._given_rows.frame.formula

    @property
    def endog_names(self) -> str | list[str]:
        names = self._given_rows.frame.response_names
        return names[0] if len(names) == 1 else list(names)

    @property
    def exog_names(self) -> list[str]:
        frame = self._given_rows.frame
        return ["Intercept"] * frame.intercept + list(frame.parametric_names)

    def __repr__(self) -> str:
        size = f"{self._given_rows.nobs:,} rows, {len(self._basis):,} smooth terms"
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

    def _in_own_units(self, record: PathRecord, solutions: list[Solution]) -> PathRecord:
        """The path, with its norms in the units that the responses were given in."""
        return record

    def _build_basis(self) -> Basis:
        return self._given_rows.basis()

    def _on(self, rows: TrainingRows) -> RegressionModel:
        """A plain model of other rows, with this one's family and basis."""
        model = RegressionModel.__new__(RegressionModel)
        model._given_rows, model._given_family, model._basis = rows, self._family, self._basis
        return model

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
        with single_threaded_blas():
            solver = self._solver(method)
            if lams is None:
                grid = estimator.path_grid(solver.problem, solver.largest_lam, nlam, min_ratio)
            solutions = estimator.walk(
                solver, grid if lams is None else lams, to_the_end=lams is not None
            )
        _warn_of_shortfall(solutions)
        stopped = lams is None and len(solutions) < nlam
        labels = self._rows.frame.terms.labels
        record = path_record(labels, solver.problem, method, solutions, None, stopped)
        return Path(self._in_own_units(record, solutions), partial(self._at, method, solutions))

    def _at(self, method: Method, solutions: list[Solution], lam: float) -> AdditiveResults:
        """The penalised fit at `lam`, from the nearest of `solutions`."""
        above = [each for each in solutions if each.lam > lam * (1 + 1e-12)]
        below = [each for each in solutions if each.lam < lam * (1 - 1e-12)]

        def fit(problem: Problem) -> Estimate:
            solver = method.solver(problem)
            solver.restart(min(solutions, key=lambda each: abs(each.lam - lam)))
            path = [*above, solver.solve(lam), *below]
            return estimator.finish(solver, method, path, len(above), 0.0)

        with single_threaded_blas():
            problem, estimate = self._solve(fit)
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
                lam, chosen_by = check_number("lam", lam, 0), "given"
                fit = partial(estimator.fit_at, lam=lam, relax=relax or 0.0)
            elif criterion != "cv":
                chosen_by = criterion
                fit = partial(estimator.fit_by_criterion, criterion=criterion, relax=relax or 0.0)
            else:
                chosen_by = "cv" if selectable else "none"
                fit = partial(estimator.fit_at, lam=0.0, relax=1.0 if relax is None else relax)
            if chosen_by == "cv":
                chosen = self._rows.folds(folds, seed)
                problem, estimate = self._validate(method, chosen, relax, n_jobs)
                estimate = replace(estimate, groups=chosen.groups)
            else:
                problem, estimate = self._solve(partial(fit, method=method), tuned=lam is None)
            _warn_of_shortfall(estimate.solutions, estimate)
            return self._results(
                method, problem, estimate, chosen_by, seed if chosen_by == "cv" else None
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
