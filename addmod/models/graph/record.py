"""What a fitted graph consists of, and so what its file holds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from addmod.arrays import Floats
from addmod.models.graph.precision import SparsePrecision
from addmod.storage.records import storable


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
