"""What results have only in the process that fitted them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from addmod.data.rows import TrainingRows
from addmod.engine.default_fit import AveragedFit
from addmod.engine.estimate import Estimate
from addmod.engine.method import Method
from addmod.engine.penalized import Penalized
from addmod.families.base import Family
from addmod.inference.sandwich import RowSample
from addmod.models.regression.path import Tuning
from addmod.runtime.parallel import single_threaded_blas
from addmod.terms.basis import Basis


@dataclass(frozen=True, eq=False)
class Training:
    """A default fit needs no path, and a penalised one no averaged fit, until these are asked for.

    Each is therefore given as itself, or as a function that makes it.
    """

    model: Any
    rows: TrainingRows
    basis: Basis  # of all candidate terms
    family: Family
    method: Method
    estimate: Estimate
    folds: Any  # as given to `fit`
    given_average: AveragedFit | Callable[[], AveragedFit]
    given_tuning: tuple[Tuning, Any] | Callable[[], tuple[Tuning, Any]]

    @cached_property
    def average(self) -> AveragedFit:
        """Bands and tests start from it, whatever estimate is reported."""
        return _made(self.given_average)

    @cached_property
    def tuned(self) -> tuple[Tuning, Callable[[float], Any]]:
        """The path with its chosen lambda, and a function that gives the results at any other."""
        return _made(self.given_tuning)

    @cached_property
    def penalized(self) -> Penalized:
        return Penalized(self.rows, self.family, self.basis)

    def sample(self, groups: Any = None) -> RowSample:
        """With the clusters of `groups` or, by default, of the fit's `folds`."""
        clusters = self.rows.clusters(self.folds, groups)
        if clusters is not None or not self.family.adds_over_rows:
            return RowSample(self.rows.observations, clusters)
        return RowSample(self.rows.sample(), None, self.rows.cluster_parts(self.folds, groups))


def _made(given: Any) -> Any:
    with single_threaded_blas():
        return given() if callable(given) else given
