"""Everything that a regression fit needs to predict and describe itself. It holds no rows."""

from __future__ import annotations

from dataclasses import dataclass

from addmod.arrays import Floats, Ints
from addmod.engine.estimator import Estimate
from addmod.engine.method import Method
from addmod.engine.problem import Problem
from addmod.families.base import Family
from addmod.formula import DesignFrame, Terms, Variables
from addmod.models.regression.path import PathRecord, path_record
from addmod.storage.records import storable
from addmod.terms.basis import Basis


@storable("fit")
@dataclass(frozen=True)
class FitRecord:
    formula: str
    family: Family
    response_names: tuple[str, ...]
    response_levels: tuple[str, str] | None
    parametric_names: tuple[str, ...]
    parametric_terms: dict[str, slice]
    terms: Terms
    variables: Variables
    kinds: Ints  # of every term's smoother
    nobs: int
    dropped: dict[str, int]
    weighted: bool

    lam: float
    relax: float
    chosen_by: str  # "cv", another criterion, "given", or "none" where nothing can be dropped
    folds: int | None
    seed: int | None
    converged: bool
    path: PathRecord

    active: Ints
    basis: Basis  # of the active terms alone
    needed: Ints  # the variables that `basis` reads
    coefs: Floats  # response by column of `basis`
    edf: Floats  # by block of `basis`


def fit_record(
    frame: DesignFrame,
    family: Family,
    method: Method,
    problem: Problem,
    estimate: Estimate,
    chosen_by: str,
    seed: int | None,
) -> FitRecord:
    whole, solutions, validation = problem.design.basis, estimate.solutions, estimate.validation
    basis, needed = whole.take(estimate.terms)
    saturated = problem.is_saturated(solutions[-1].mean_deviance, solutions[0].mean_deviance)
    return FitRecord(
        formula=frame.formula,
        family=family,
        response_names=frame.response_names,
        response_levels=frame.response_levels,
        parametric_names=frame.parametric_names,
        parametric_terms=frame.parametric_terms,
        terms=frame.terms.savable(),
        variables=frame.variables,
        kinds=whole.pieces.kind,
        nobs=problem.nobs,
        dropped=frame.dropped,
        weighted=frame.weights is not None,
        lam=estimate.lam,
        relax=estimate.relax,
        chosen_by=chosen_by,
        folds=None if validation is None else validation.folds,
        seed=seed,
        converged=estimate.converged,
        path=path_record(frame.terms.labels, problem, method, solutions, validation, saturated),
        active=estimate.terms,
        basis=basis,
        needed=needed,
        coefs=estimate.coefs,
        edf=estimate.edf,
    )
