"""One partition as the arrays that a frame in memory would have given for its rows."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.data.distributed.needs import RowRule
from addmod.errors import DataError
from addmod.families.base import Family
from addmod.formula import DesignFrame
from addmod.formula.tables import Table


@dataclass(frozen=True)
class Reader:
    layout: DesignFrame  # with no rows, and before its response was prepared
    rule: RowRule
    family: Family
    classes: Floats | None  # the numbers that the family codes as 0, 1, ..., such as 1 and 2

    @classmethod
    def like(cls, frame: DesignFrame, rule: RowRule, family: Family) -> Reader:
        """`frame` shows every level, and the extremes of the response."""
        read = family.read(frame)
        recoded = read.response_levels != frame.response_levels
        layout = replace(
            copy.copy(frame),  # A copy lets go of the caller's table.
            response=np.zeros((0, 0)),
            parametric=np.zeros((0, 0)),
            covariates=np.zeros((0, 0)),
            index=pd.RangeIndex(0),
            used=np.zeros(0, bool),
            weights=None,
            offset=None,
            response_levels=read.response_levels,
            response_ordered=read.response_ordered,
        )
        return cls(layout, rule, family, np.unique(frame.response) if recoded else None)

    def read(self, partition: pd.DataFrame, table: Table) -> DesignFrame | None:
        """None if no row is used. `table` is the opened `partition`."""
        used = self.rule.used(table)
        if not used.any():
            return None
        rows = self.layout.encoder.encode(
            partition if used.all() else partition[used], response=True
        )
        response = rows.response
        assert response is not None
        if self.family.takes_two_columns and len(response) == 2 and not response.any():
            return None
        frame = replace(
            self.layout,
            index=partition.index,
            used=used,
            response=self._coded(response),
            weights=rows.weights,
            offset=rows.offset,
            parametric=rows.parametric,
            covariates=np.require(rows.covariates, requirements=["C", "W"]),
        )
        return self.family.read(frame)

    def _coded(self, response: Floats) -> Floats:
        if self.classes is None:
            return response
        if len(unknown := response[~np.isin(response, self.classes)]):
            raise DataError(
                f"The response holds {unknown[0]:g} in so few rows that a sample missed it. If it "
                "is a class, make the response a categorical column."
            )
        return np.searchsorted(self.classes, response).astype(np.float64)
