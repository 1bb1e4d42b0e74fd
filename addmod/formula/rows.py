"""Which rows are used: one positional mask, from missing values and weights."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Bools, Floats
from addmod.errors import DataError
from addmod.formula.columns import read_column
from addmod.formula.misreads import check_text
from addmod.formula.recipes import require_columns
from addmod.formula.tables import Table, as_array
from addmod.formula.wording import quote


def read_weights(weights: Any, table: Table) -> tuple[Floats | None, str | None]:
    """The weights of all rows, and the column that they come from, if one does."""
    values, name = read_row_values("weights", weights, table)
    if values is not None and (negative := values < 0).any():
        row = int(negative.argmax())
        raise DataError(
            f"Weights must be finite and not negative, but {table.row_name(row)} has {values[row]}."
        )
    return values, name


def read_row_values(what: str, given: Any, table: Table) -> tuple[Floats | None, str | None]:
    """Weights or offsets, from a column's name or one number a row; and that column, if any."""
    if given is None:
        return None, None
    name = None
    if isinstance(given, str) or (np.isscalar(given) and str(given) in table):
        name = str(given)
        require_columns(table, [name])
        column = table.column(name)
    else:
        aligned = _aligned(what, given, table.index) if isinstance(given, pd.Series) else given
        column = read_column(what, as_array(what, aligned))
    values = column.values
    if len(values) != len(table):
        raise DataError(f"There are {len(values):,} {what} for {len(table):,} rows.")
    if column.scale.kind not in ("number", "boolean"):
        check_text(column)
        raise DataError(
            f"{what.title()} must be numbers, but these are {column.scale.description}."
        )
    if (infinite := np.isinf(values)).any():
        row = int(infinite.argmax())
        raise DataError(
            f"{what.title()} must be finite, but {table.row_name(row)} has {values[row]}."
        )
    # weights=data["w"] means the same as weights="w".
    own_name = str(getattr(given, "name", None))
    if own_name in table and np.array_equal(table.column(own_name).values, values, equal_nan=True):
        name = own_name
    return values, name


def _aligned(what: str, series: pd.Series, index: pd.Index) -> pd.Series:
    """A Series in the order of the rows, where its labels leave no doubt about it."""
    if series.index.equals(index):
        return series
    # A fresh Series of the right length may be meant by position or by label.
    unlabelled = len(series) == len(index) and series.index.equals(pd.RangeIndex(len(index)))
    if not unlabelled and series.index.is_unique and series.index.nlevels == index.nlevels:
        rows = series.index.get_indexer(index)
        if (rows >= 0).all():
            return series.iloc[rows]
    raise DataError(
        f"The index of the {what} differs from that of the data. Pass {what}.to_numpy() to match "
        f"them by position, or {what}.loc[data.index] to match them by label."
    )


def choose_rows(
    table: Table,
    essential: dict[str, Floats],
    covariates: dict[str, Floats],
    *,
    optional: Collection[str],
    drop_empty: bool,
    weights: Floats | None,
    missing: str,
    model: str,
) -> tuple[Bools, dict[str, int]]:
    """The rows to use, and how many were dropped for each reason.

    A gap in an `essential` column always drops its row, and one in an `optional` covariate never
    does. With `drop_empty`, neither is a row used that lacks all the covariates.
    """
    weighted = np.ones(len(table), dtype=bool) if weights is None else weights != 0
    lacking, needed = _gaps(essential, weighted, table, missing)
    candidates = weighted & ~lacking
    required = {name: values for name, values in covariates.items() if name not in optional}
    incomplete, counts = _gaps(required, candidates, table, missing)
    if drop_empty:  # Such rows say nothing, so losing them is no loss.
        candidates &= ~reduce(np.logical_and, map(np.isnan, covariates.values()))
    used = candidates & ~incomplete
    total, kept = int(np.count_nonzero(candidates)), int(np.count_nonzero(used))
    check_enough_rows(
        int(np.count_nonzero(weighted)),
        total,
        kept,
        lambda: _worst(counts if total else needed or counts, table),
        "pairwise" if model == "graph" else "level",
    )
    unweighted = len(table) - int(np.count_nonzero(weighted))
    dropped = {"missing": len(table) - kept - unweighted, "zero weight": unweighted}
    return used, {reason: count for reason, count in dropped.items() if count}


def check_enough_rows(
    weighted: int, candidates: int, kept: int, cause: Callable[[], str], option: str
) -> None:
    """`candidates` have a weight and a response. `option` is the `missing=` that keeps them all."""
    if weighted == 0:
        raise DataError("No row can be used, since all weights are zero.")
    if candidates == 0:
        raise DataError(f"No row can be used. {cause()}")
    if 2 * kept < candidates:
        raise DataError(
            f"Missing values would drop {candidates - kept:,} of {candidates:,} rows. "
            f'{cause()} Keep the rows with missing="{option}", leave those '
            "columns out, or call dropna() first."
        )


def _gaps(
    columns: dict[str, Floats], among: Bools, table: Table, missing: str
) -> tuple[Bools, dict[str, int]]:
    """The rows where some column is missing, and the count by column."""
    some, counts = np.zeros(len(table), dtype=bool), {}
    for name, values in columns.items():
        gaps = np.isnan(values) & among
        if count := int(np.count_nonzero(gaps)):
            if missing == "raise":
                raise DataError(
                    f"{quote(name)} is missing in {table.row_name(int(gaps.argmax()))} "
                    f'({count:,} in all). Fill the gaps, or drop such rows with missing="drop".'
                )
            some |= gaps
            counts[name] = count
    return some, counts


def _worst(counts: dict[str, int], table: Table) -> str:
    for name in sorted(counts, key=counts.__getitem__, reverse=True)[:4]:
        if name in table and np.isnan(table.column(name).values).all():
            return f"The column {quote(name)} is empty."
    return most_missing(counts) if counts else "Every value is missing."


def most_missing(counts: dict[str, int]) -> str:
    worst = sorted(counts, key=counts.__getitem__, reverse=True)[:4]
    return f"Most are missing in {', '.join(f'{quote(n)} ({counts[n]:,})' for n in worst)}."
