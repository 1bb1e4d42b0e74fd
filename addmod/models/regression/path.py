"""The penalised fits along a grid of lambdas."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints
from addmod.engine.backfit import Solution
from addmod.engine.cross_validation import CrossValidation
from addmod.engine.method import Method
from addmod.engine.path import path_risk
from addmod.engine.problem import Problem
from addmod.errors import DataError, check_number
from addmod.records import storable
from addmod.terms.basis import Basis

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@storable("path")
@dataclass(frozen=True)
class PathRecord:
    labels: tuple[str, ...]
    lams: Floats
    terms: Ints  # those that are nonzero somewhere
    norms: Floats  # lambda by term of `terms`
    risk: dict[str, Any]  # columns by lambda
    dispersion: float  # behind Cp
    saturated: bool

    def entry_lams(self, terms: Ints) -> Floats:
        """The largest lambda of the grid at which each term is nonzero."""
        first = pd.Series(self.lams[(self.norms > 0).argmax(axis=0)], self.terms)
        return first.reindex(terms).to_numpy(float)


@storable("tuning")
@dataclass(frozen=True)
class Tuning:
    """A path, and the choice of a point on it."""

    lam: float
    chosen_by: str  # "cv", another criterion, "given", or "none" where nothing can be dropped
    folds: int | None
    seed: int | None
    path: PathRecord


def path_norms(basis: Basis, terms: Ints, solutions: list[Solution]) -> Floats:
    """Lambda by term of `terms`."""
    norms = np.zeros((len(solutions), len(terms)))
    for row, solution in zip(norms, solutions):
        row[np.searchsorted(terms, solution.terms)] = solution.squares(basis)
    return np.sqrt(norms / len(solutions[0].coefs))


def path_record(
    labels: tuple[str, ...],
    problem: Problem,
    method: Method,
    solutions: list[Solution],
    validation: CrossValidation | None,
    saturated: bool,
) -> PathRecord:
    terms = np.unique(np.concatenate([solution.terms for solution in solutions]))
    norms = path_norms(problem.design.basis, terms, solutions)
    df, risk = path_risk(problem, method, solutions)
    columns: dict[str, Any] = {
        "terms": np.count_nonzero(norms, axis=1),
        "df": df,
        "deviance": np.array([each.mean_deviance for each in solutions]) * problem.total_weight,
        **risk.criteria,
    }
    if validation is not None:
        columns |= {"cv": validation.risk, "cv_se": validation.error}
    for name in ("converged", "violation", "sweeps"):
        columns[name] = np.array([getattr(solution, name) for solution in solutions])
    lams = np.array([solution.lam for solution in solutions])
    return PathRecord(labels, lams, terms, norms, columns, risk.dispersion, saturated)


class Path:
    """The penalised fits from the largest lambda down."""

    def __init__(
        self, record: PathRecord, at: Callable[[float], Any] | None, chosen: float | None = None
    ) -> None:
        self._record, self._at, self._chosen = record, at, chosen

    @property
    def lams(self) -> pd.Index:
        return pd.Index(self._record.lams.copy(), name="lam")

    @property
    def norms(self) -> pd.DataFrame:
        """Each term's root mean square: lambda by term."""
        record = self._record
        norms = np.zeros((len(record.lams), len(record.labels)))
        norms[:, record.terms] = record.norms
        return pd.DataFrame(norms, self.lams, self._labels, copy=False)

    @property
    def risk(self) -> pd.DataFrame:
        """By lambda: the size of the fit, each estimate of its risk, and its convergence."""
        return pd.DataFrame(self._record.risk, self.lams)

    @property
    def converged(self) -> pd.Series:
        return self.risk["converged"]

    @property
    def saturated(self) -> bool:
        """Whether the path stopped early, because the classes were separated."""
        return self._record.saturated

    def at(self, lam: float) -> Any:
        """The results of the penalised fit at `lam`, which need not be on the grid."""
        if self._at is None:
            raise DataError("A loaded model holds no training rows, so it cannot fit again.")
        return self._at(check_number("lam", lam, 0))

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """Draw `norms` against lambda."""
        from addmod.report.path_plots import plot_norms

        record = self._record
        return plot_norms(
            pd.DataFrame(record.norms, self.lams, self._labels[record.terms]),
            ax=ax,
            chosen=self._chosen,
        )

    @cached_property
    def _labels(self) -> pd.Index:
        return pd.Index(self._record.labels, name="term")

    def __len__(self) -> int:
        return len(self._record.lams)

    def __repr__(self) -> str:
        lams, most = self._record.lams, self._record.risk["terms"].max()
        end = "; it stops where the classes are separated" if self.saturated else ""
        return (
            f"<Path: {len(lams)} lambdas from {lams[0]:.4g} to {lams[-1]:.4g}, "
            f"with up to {most:,} of {len(self._record.labels):,} terms{end}>"
        )
