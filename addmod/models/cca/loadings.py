"""What each selected term does: its curve, its direction, and how it follows the two scores."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.models.cca.record import CCARecord
from addmod.models.effects import effect_grid

# A curve has a shape if that accounts for this share of its ups and downs.
_SHARE = 0.85


def term_effect(
    record: CCARecord, term: int, pair: int, at: Any = None, extrapolate: str = "level"
) -> pd.DataFrame:
    grid = effect_grid(record.terms, record.variables, record.ranges, term, at)
    estimate: Floats = np.where(np.isnan(grid.x), np.nan, 0.0)
    for block in np.flatnonzero(record.active == term).tolist():
        columns = grid.columns(record.basis, block, extrapolate)
        estimate = record.coefs[pair, record.basis.span(block)] @ columns
    return grid.shown.assign(estimate=estimate)


def loading_table(record: CCARecord, pair: int, most: int | None = None) -> pd.DataFrame:
    """The pair's terms by side, largest first, and no more than `most` a side."""
    own = np.nan if record.own_loadings is None else record.own_loadings[pair]
    columns = {
        "side": np.where(record.terms.left[record.active], "left", "right"),
        "norm": record.basis.norms(record.coefs)[pair],
        "loading": own,
        "cross_loading": record.loadings[pair],
    }
    table = pd.DataFrame(columns, record.active)[record.chosen[pair]]
    table = table.sort_values(["side", "norm"], ascending=[True, False], kind="stable")
    table = table.groupby("side").head(most or len(table))
    table.insert(1, "direction", [_direction(record, term, pair) for term in table.index])
    return table.set_axis(pd.Index([record.terms.labels[t] for t in table.index], name="term"))


def _direction(record: CCARecord, term: int, pair: int) -> str:
    effect = term_effect(record, term, pair)
    values = effect["estimate"].to_numpy()
    if "x2" in effect:
        return "surface"
    if record.terms.variable[term] in record.variables.levels:
        return f"top: {effect['x'].iloc[values.argmax()]}"
    first, last, low, high = values[0], values[-1], values.min(), values.max()
    travel = {
        "rising": last - first,
        "falling": first - last,
        "valley": first + last - 2 * low,
        "peak": 2 * high - first - last,
    }
    total = np.abs(np.diff(values)).sum()
    if total == 0:
        return "flat"
    # A step against the trend is also one that has to be made up, so it counts twice.
    return next((name for name, own in travel.items() if own >= (2 * _SHARE - 1) * total), "wavy")
