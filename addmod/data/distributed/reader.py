"""One partition as the arrays that a frame in memory would have given for its rows."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from addmod.data.distributed.needs import RowRule
from addmod.families.base import Family
from addmod.formula import DesignFrame
from addmod.formula.tables import Table


@dataclass(frozen=True)
class Reader:
    layout: DesignFrame  # with no rows, and before its response was prepared
    rule: RowRule
    family: Family
    success: float | None  # the number that stands for one, in a response such as 1 and 2

    @classmethod
    def like(cls, frame: DesignFrame, rule: RowRule, family: Family) -> Reader:
        """`frame` shows every level, and the extremes of the response."""
        recoded = family.read(frame).response_levels != frame.response_levels
        layout = replace(
            copy.copy(frame),  # A copy lets go of the caller's table.
            response=np.zeros((0, 0)),
            parametric=np.zeros((0, 0)),
            covariates=np.zeros((0, 0)),
            index=pd.RangeIndex(0),
            used=np.zeros(0, bool),
            weights=None,
            offset=None,
        )
        return cls(layout, rule, family, frame.response.max() if recoded else None)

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
            response=response if self.success is None else (response == self.success) * 1.0,
            weights=rows.weights,
            offset=rows.offset,
            parametric=rows.parametric,
            covariates=np.require(rows.covariates, requirements=["C", "W"]),
        )
        return self.family.read(frame)
