"""Everything that a regression fit needs to predict and describe itself. It holds no rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.data.rows import TrainingRows
from addmod.engine.estimate import Estimate
from addmod.families.base import Family
from addmod.formula import DesignFrame, NewRows, Terms, Variables
from addmod.models.regression.path import Tuning
from addmod.models.regression.shapes import shaped_terms
from addmod.records import storable
from addmod.terms.basis import Basis


@storable("fit")
@dataclass(frozen=True)
class FitRecord:
    formula: str
    family: Family
    response_names: tuple[str, ...]
    response_levels: tuple[str, ...] | None
    parametric_names: tuple[str, ...]
    parametric_terms: dict[str, slice]
    terms: Terms
    variables: Variables
    kinds: Ints  # of every term's smoother
    nobs: int
    dropped: dict[str, int]
    weighted: bool

    # "prior" for the default fit, "average" for its dense form, and "none" where nothing can be
    # dropped. For the penalised estimator: "cv", another criterion, or "given".
    chosen_by: str
    relax: float
    converged: bool

    active: Ints
    basis: Basis  # of the active terms alone
    needed: Ints  # the variables that `basis` reads
    coefs: Floats  # predictor by column of `basis`
    edf: Floats  # by block of `basis`

    tuning: Tuning | None = None  # of a default fit, only once it is saved
    inclusion: Floats | None = None  # by term, for a default fit
    notes: tuple[str, ...] = ()  # on how the table was read
    names_folds: bool = False  # whether a default fit was given folds=

    @property
    def is_default(self) -> bool:
        return self.chosen_by in ("prior", "average")

    @property
    def has_path(self) -> bool:
        """Whether the model has a penalised estimator, and so `lam`, `path` and `risk`."""
        return not shaped_terms(self.terms)

    def rows_of(self, frame: DesignFrame) -> NewRows:
        """Training rows, with the variables that `basis` reads."""
        x = frame.covariates[self.needed]
        return NewRows(frame.index, x, frame.parametric, frame.offset, None)

    def predictor(self, rows: NewRows, extrapolate: str = "level") -> Floats:
        eta = self.basis.values(np.arange(len(self.basis) + 1), self.coefs, rows, extrapolate)
        return eta if rows.offset is None else eta + rows.offset


def fit_record(
    rows: TrainingRows, whole: Basis, family: Family, fit: Estimate, chosen_by: str, relax: float
) -> FitRecord:
    frame, (basis, needed) = rows.frame, fit.basis.take(np.arange(len(fit.terms)))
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
        nobs=rows.nobs,
        dropped=frame.dropped,
        weighted=frame.weights is not None,
        chosen_by=chosen_by,
        relax=relax,
        converged=fit.converged,
        active=fit.terms,
        basis=basis,
        needed=needed,
        coefs=fit.coefs,
        edf=fit.edf,
        notes=frame.notes,
    )
