"""Find the text that a wildcard leaves out, such as names, before the survey lists its levels."""

from __future__ import annotations

from functools import partial
from typing import Any

import pandas as pd

from addmod.data.distributed.partitions import Partitions, empty_table, join
from addmod.formula.tables import open_table
from addmod.formula.usable import unusable_columns


def unusable_text(data: Any, chosen: list[str], share: float) -> dict[str, str]:
    """`unusable_columns` of those `chosen` that hold no numbers, from about `share` of the rows."""
    table = empty_table(data)
    names = [n for n in chosen if table.array(table.positions[n]).dtype.kind not in "biufmM"]
    if not names:
        return {}
    reasons: dict[str, str] = {}
    for parts in zip(*Partitions(data, names).total(partial(_some_values, share))):
        column = open_table(join(parts))
        reasons |= unusable_columns(column.names, column)
    return reasons


def _some_values(share: float, partition: pd.DataFrame, number: int) -> list[list[pd.DataFrame]]:
    """Each column apart, without its gaps, so that a sparse one is judged on all that it has."""
    count = int(share * len(partition)) + 1
    present = (column.dropna().to_frame() for _, column in partition.items())
    return [[each.sample(min(count, len(each)), random_state=number) for each in present]]
