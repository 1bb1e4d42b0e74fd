"""What a fitted graph consists of, and so what its file holds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from addmod.arrays import Floats
from addmod.copula.margins import Margins
from addmod.formula import Encoder, Variables
from addmod.models.graph.precision import SparsePrecision
from addmod.records import storable

_MOST_PARAMETERS_PER_PAIR = 0.3  # beyond this, intervals under hidden factors lose their level


@storable("graph_source")
@dataclass(frozen=True)
class GraphSource:
    """The data and options behind a fit."""

    formula: str | None  # None for a correlation matrix
    names: tuple[str, ...]
    method: str
    nobs: int
    pair_nobs: float  # the mean number of rows behind a correlation
    least_pair_nobs: int
    dropped: dict[str, int]
    repair: float
    penalize_diagonal: bool
    known: int
    forbidden: int
    adjust: str | None = None
    latent: int = 0
    coarse: int = 0  # variables with heavy ties
    notes: tuple[str, ...] = ()  # from reading the table
    serial: float = 0.0  # the median autocorrelation, if the rows were taken as a series


@storable("graph_choice")
@dataclass(frozen=True, eq=False)
class GraphChoice:
    """How lambda, and then the edges, were chosen."""

    criterion: str | None = None  # None for a given lambda
    settings: dict[str, Any] = field(default_factory=dict)
    risk: pd.DataFrame | None = None
    search: pd.DataFrame | None = None
    gamma: float | None = None
    stability: Floats | None = None


@storable("graph_estimate")
@dataclass(frozen=True, eq=False)
class GraphEstimate:
    lam: float
    precision: SparsePrecision
    variances: Floats  # the diagonal of its inverse
    log_determinant: float
    loglik: float
    residual: float
    converged: bool
    loadings: Floats | None = None  # variable by hidden factor

    @property
    def is_ambiguous(self) -> bool:
        """Whether edges and loadings are so many that other ones would fit as well."""
        size, edges = self.precision.size, len(self.precision.edges)
        most = _MOST_PARAMETERS_PER_PAIR * size * (size - 1) / 2
        return self.loadings is not None and edges + self.loadings.size > most


@storable("graph_group_comparison")
@dataclass(frozen=True, eq=False)
class Comparison:
    """The tests of the differences among groups."""

    by: str
    pvalue: float
    permutations: int
    differences: pd.DataFrame


@dataclass(frozen=True, eq=False)
class GraphRecords:
    """All that a file holds. The last three are None for a graph of a correlation matrix."""

    source: GraphSource
    choice: GraphChoice
    estimate: GraphEstimate
    margins: Margins | None
    encoder: Encoder | None
    variables: Variables | None

    @property
    def converged(self) -> bool:
        return self.estimate.converged and not self.choice.settings.get("cut_short")

    def to_state(self) -> dict[str, Any]:
        return {**vars(self), "encoder": self.encoder and self.encoder.with_functions(None)}

    @classmethod
    def from_state(cls, state: dict[str, Any], context: Any) -> GraphRecords:
        encoder = state["encoder"] and state["encoder"].with_functions(context)
        return cls(**{**state, "encoder": encoder})
