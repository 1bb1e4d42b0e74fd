"""The arrays that a model is fitted to, with the names and the row mask that explain them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Bools, Floats, Ints
from addmod.errors import DataError
from addmod.formula.encoder import Encoder
from addmod.formula.recipes import require_columns
from addmod.formula.responses import Survival
from addmod.formula.tables import Table
from addmod.formula.terms import PairSearch, RandomTerm, Terms, Variables
from addmod.formula.wording import quote


@dataclass(frozen=True, eq=False, repr=False)
class DesignFrame:
    """Arrays are float64 and C-contiguous, with one column for each used row of the data."""

    formula: str
    index: pd.Index  # of all input rows
    used: Bools  # which input rows are here
    dropped: dict[str, int]
    response: Floats
    response_names: tuple[str, ...]
    response_levels: tuple[str, ...] | None  # the labels coded 0, 1, ...
    weights: Floats | None
    offset: Floats | None
    intercept: bool
    parametric: Floats
    parametric_names: tuple[str, ...]
    parametric_terms: dict[str, slice]
    covariates: Floats
    variables: Variables
    terms: Terms
    encoder: Encoder
    notes: tuple[str, ...] = ()  # sentences for the summary
    response_ordered: bool = False
    survival: Survival | None = None
    random: tuple[RandomTerm, ...] = ()
    pair_search: PairSearch | None = None
    _table: Table | None = None
    _order: Ints | None = None  # the input row of each column, after `take`

    @property
    def nobs(self) -> int:
        return self.covariates.shape[1]

    @property
    def positions(self) -> Ints:
        """The position in the input of each row that is used."""
        return np.flatnonzero(self.used) if self._order is None else self._order

    def column(self, name: str) -> np.ndarray:
        """Another column of the caller's data, on the used rows."""
        if self._table is None:
            raise DataError(
                f"A pickled model does not hold the column {quote(name)}. Build the model again."
            )
        require_columns(self._table, [str(name)])
        return np.asarray(self._table.array(self._table.locate([str(name)])[0]))[self.positions]

    def take(self, rows: Ints) -> DesignFrame:
        """These of the used rows, in this order, with the same levels and encoder."""
        order = self.positions[rows]
        used = np.zeros(len(self.used), dtype=bool)
        used[order] = True
        rows = np.arange(self.nobs)[rows]
        return replace(
            self,
            used=used,
            response=self.response.take(rows, axis=1),
            weights=None if self.weights is None else self.weights[rows],
            offset=None if self.offset is None else self.offset[rows],
            parametric=self.parametric.take(rows, axis=1),
            covariates=self.covariates.take(rows, axis=1),
            _order=order,
        )

    def to_pandas(self) -> pd.DataFrame:
        """The used rows as the model sees them, under a heading for each role."""
        names = self.variables.names
        columns = {
            **{("response", n): v for n, v in zip(self.response_names, self.response)},
            **{("parametric", n): v for n, v in zip(self.parametric_names, self.parametric)},
            **{
                ("variable", names[i]): self.variables.display(i, values)
                for i, values in enumerate(self.covariates)
            },
            **({} if self.offset is None else {("offset", ""): self.offset}),
            **({} if self.weights is None else {("weights", ""): self.weights}),
        }
        return pd.DataFrame(columns).set_axis(self.index[self.positions])

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_table": None}

    def __repr__(self) -> str:
        return (
            f"<DesignFrame {quote(self.formula)}: {self.nobs:,} of {len(self.used):,} rows, "
            f"{len(self.terms):,} smooth terms, {len(self.parametric):,} parametric columns>"
        )
