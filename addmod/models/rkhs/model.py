"""Sparse additive models over kernel classes, with two penalties."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from addmod.arrays import Floats
from addmod.engine.default_fit import null_fit
from addmod.engine.likelihood import Likelihood
from addmod.engine.path import PATH_LENGTH
from addmod.errors import check_count, check_number
from addmod.formula import SmoothOptions
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.model import RegressionModel
from addmod.models.regression.path import Path
from addmod.models.regression.training import Training
from addmod.models.rkhs.method import UNBOUNDED, HilbertMethod
from addmod.models.rkhs.results import KernelRecord, RKHSResults
from addmod.terms.basis import Basis
from addmod.terms.hilbert import Factor, kernel_factor
from addmod.terms.kernels import as_kernel
from addmod.terms.pieces import Pieces

TOLERANCE = 1e-6
MAX_RANK = 100


class RKHS(RegressionModel):
    """A doubly penalised kernel model. See `rkhs` for the arguments."""

    kind = "rkhs"

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        kernel: Any = "sobolev",
        length_scale: float | None = None,
        tolerance: float = TOLERANCE,
        max_rank: int = MAX_RANK,
        family: Any = "gaussian",
        weights: Any = None,
        offset: Any = None,
        scale: float | None = None,
        missing: str = "auto",
        context: Any = None,
    ) -> None:
        self._kernel = as_kernel(kernel, length_scale)
        self._tolerance = check_number("tolerance", tolerance, 0, 1, strict=True)
        self._max_rank = check_count("max_rank", max_rank)
        super().__init__(
            formula,
            data,
            family=family,
            weights=weights,
            offset=offset,
            scale=scale,
            missing=missing,
            context=context,
        )

    def path(
        self,
        lams: Sequence[float] | Floats | None = None,
        *,
        nlam: int = PATH_LENGTH,
        min_ratio: float | None = None,
        rho: float | None = None,
    ) -> Path:
        """The penalised fits at `lams`, as for `spam`. `rho` is tied to lambda unless given."""
        return self._path(self._method(rho), lams, nlam, min_ratio)

    def fit(
        self,
        lam: float | None = None,
        *,
        rho: float | None = None,
        sparse: bool = True,
        criterion: str = "cv",
        relax: float | None = None,
        folds: Any = None,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> RKHSResults:
        """Fit the model. With no arguments, it learns how sparse and how smooth the problem is.

        `rho` asks for the penalised estimator, and weights each term's Hilbert norm there, in the
        response's units. By default it is `lam ** 2` over the response's standard deviation. The
        other arguments are as for `spam`.
        """
        if rho is not None and relax is None:
            relax = 0.0
        results = self._fit(self._method(rho), lam, sparse, criterion, relax, folds, seed, n_jobs)
        return cast(RKHSResults, results)

    def __getstate__(self) -> dict[str, Any]:
        """The basis stands in for the user's function, which need not pickle."""
        return vars(self) | {"_kernel": replace(self._kernel, function=None)}

    def _build_basis(self) -> Basis:
        factors: dict[str, Factor] = {}

        def build(x: Floats, weights: Floats, options: SmoothOptions, label: str) -> Pieces:
            limits: Any = {"tolerance": self._tolerance, "max_rank": self._max_rank}
            factors[label] = kernel_factor(
                x, weights, options, label, kernel=self._kernel, **limits
            )
            return factors[label].pieces

        basis = self._rows.basis(build)
        self._variances = np.full(basis.pieces.starts[-1], UNBOUNDED)
        self._errors = np.full(len(basis), np.nan)
        for term, label in enumerate(self.frame.terms.labels):
            if label in factors:
                self._errors[term] = factors[label].error
                if not basis.keep[term]:
                    self._variances[basis.span(term)] = factors[label].eigenvalues
        return basis

    def _method(self, rho: float | None = None) -> HilbertMethod:
        rho = None if rho is None else check_number("rho", rho, 0)
        return HilbertMethod(self._variances, rho, *self._null_moments)

    def _method_like(self, method: Any) -> HilbertMethod:
        return self._method(method.fixed_rho)

    @cached_property
    def _null_moments(self) -> tuple[float, float]:
        """The root mean square of the score, and the mean information, about the mean alone."""
        family, weights = self._penalized.family.for_null_model(), self._rows.observations.weights
        constant = replace(self._basis, fixed=self._basis.fixed.without_slopes())
        null = null_fit(Likelihood(self._rows, family, constant), constant).mode
        curvature, total = null.likelihood.curvature(null.coefs), weights.sum()
        size = float(np.sqrt((curvature.score**2 / weights).sum() / total))
        return size or 1.0, float(curvature.weights.sum() / total)

    def _results(self, record: FitRecord, training: Training) -> RKHSResults:
        method = cast(HilbertMethod, training.method)
        kernel = KernelRecord(
            name=self._kernel.name,
            length_scale=self._kernel.length_scale,
            tolerance=self._tolerance,
            rho=np.nan if record.tuning is None else method.rho(record.tuning.lam),
            tied=method.fixed_rho is None,
            ranks=self._basis.pieces.width,
            errors=self._errors,
        )
        return RKHSResults(record, self.frame.encoder, training, kernel)


def rkhs(
    formula: str,
    data: Any,
    *,
    kernel: Any = "sobolev",
    length_scale: float | None = None,
    tolerance: float = TOLERANCE,
    max_rank: int = MAX_RANK,
    family: Any = "gaussian",
    weights: Any = None,
    offset: Any = None,
    scale: float | None = None,
    missing: str = "auto",
    context: Any = None,
) -> RKHS:
    """A sparse additive model whose terms are penalised in both size and Hilbert norm.

    Args:
        formula: Such as `"y ~ s(a) + s(b) + z"`.
        data: A pandas, polars or Arrow table, or a dict of columns.
        kernel: "sobolev", "gaussian" or "matern", on each covariate scaled to [0, 1]; or a
            function of two arrays, in the covariate's own units, that gives all pairs' values.
        length_scale: For the Gaussian and Matérn kernels, as a share of each covariate's range.
        tolerance: Eigenfunctions are left out below this share of the largest eigenvalue.
        max_rank: The most eigenfunctions in a term.
        family: As for `spam`, as are `weights`, `offset`, `scale`, `missing` and `context`.
    """
    return RKHS(
        formula,
        data,
        kernel=kernel,
        length_scale=length_scale,
        tolerance=tolerance,
        max_rank=max_rank,
        family=family,
        weights=weights,
        offset=offset,
        scale=scale,
        missing=missing,
        context=context,
    )
