"""The first canonical pair along a grid of bounds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints
from addmod.errors import DataError
from addmod.models.cca.choice import Validation
from addmod.models.cca.pairs import Setting
from addmod.models.cca.search import Search, standardized
from addmod.records import storable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@storable("cca path")
@dataclass(frozen=True)
class BoundPathRecord:
    labels: tuple[str, ...]
    bounds: Floats
    terms: Ints  # those that are nonzero somewhere
    norms: Floats  # bound by term of `terms`
    risk: dict[str, Any]  # columns by bound


def bound_path_record(
    labels: tuple[str, ...], search: Search, validation: Validation
) -> BoundPathRecord:
    grid = search.grid
    pairs = search.first_pairs([Setting(*both, "bounded") for both in zip(grid.left, grid.right)])
    norms, columns = np.zeros((len(pairs), len(labels))), dict[str, Any]()
    for side, (name, block) in enumerate(zip(("left", "right"), search.blocks)):
        owner = block.terms.repeat(np.diff(block.side.starts))
        coefs = block.basis_coefs(np.array([pair.coefs[side] for pair in pairs]))
        norms += np.sqrt([np.bincount(owner, own**2, len(labels)) for own in coefs])
        columns[f"{name}_terms"] = np.count_nonzero(norms[:, block.terms], axis=1)
    u, v = map(standardized, search.scores(pairs))
    columns["training"] = (u * v).mean(axis=1)
    form = validation.chosen[0]
    columns["cv"] = validation.correlation[form].diagonal().copy()
    columns["cv_se"] = validation.error[form].diagonal().copy()
    if len(grid.forms) > 1:
        for name, each in zip(grid.forms, validation.correlation):
            columns[f"cv_{name}"] = each.diagonal().copy()
    columns["converged"] = np.array([pair.converged for pair in pairs])
    terms = np.flatnonzero(norms.any(axis=0))
    return BoundPathRecord(
        labels, np.maximum(grid.left, grid.right), terms, norms[:, terms], columns
    )


class BoundPath:
    """The bounded fits of the first pair, from the smallest bound up."""

    def __init__(self, record: BoundPathRecord, fit: Callable[[Any], Any] | None) -> None:
        """`fit` fits the model at a bound."""
        self._record, self._fit = record, fit

    @property
    def bounds(self) -> pd.Index:
        return pd.Index(self._record.bounds.copy(), name="bound")

    @property
    def norms(self) -> pd.DataFrame:
        """Each term's root mean square: bound by term."""
        record = self._record
        norms = np.zeros((len(record.bounds), len(record.labels)))
        norms[:, record.terms] = record.norms
        return pd.DataFrame(norms, self.bounds, pd.Index(record.labels, name="term"), copy=False)

    @property
    def risk(self) -> pd.DataFrame:
        """By bound: the count of terms, and the correlation on the training rows and held out.

        `cv_se` is the standard error of the difference from the best fit.
        """
        return pd.DataFrame(self._record.risk, self.bounds)

    def at(self, bound: float | tuple[float, float]) -> Any:
        """The `CCAResults` of the bounded fit at `bound`, which need not be on the grid."""
        if self._fit is None:
            raise DataError("A loaded model holds no training rows, so it cannot fit again.")
        return self._fit(bound)

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """Draw `norms` against the bound."""
        from addmod.models.cca.plots import plot_bounded_norms

        return plot_bounded_norms(self.norms.iloc[:, self._record.terms], ax)

    def __len__(self) -> int:
        return len(self._record.bounds)

    def __repr__(self) -> str:
        bounds = self._record.bounds
        return f"<BoundPath: {len(bounds)} bounds from {bounds[0]:.4g} to {bounds[-1]:.4g}>"
