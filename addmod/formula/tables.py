"""One view of every kind of table. A column is read only when it is asked for."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Bools, Floats, Ints
from addmod.errors import DataError
from addmod.formula.columns import Column, read_column
from addmod.formula.wording import quote

_VALUES_AT_ONCE = 2**18
_MANY_COLUMNS = 1000


class Table:
    """Columns by name, each a numpy or pandas array."""

    is_pandas = False

    def __init__(self, labels: list[Any], index: pd.Index, load: Callable[[int], Any]) -> None:
        self.names: list[str] = labels if set(map(type, labels)) <= {str} else [*map(str, labels)]
        self.positions = dict(zip(self.names, range(len(labels))))
        self.index = index
        self.array = load
        self._columns: dict[str, Column] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.positions

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def _repeated(self) -> set[str]:
        return {name for name, count in Counter(self.names).items() if count > 1}

    def locate(self, names: Sequence[str]) -> Ints:
        """The positions of columns that exist."""
        if len(self.positions) < len(self.names) and (twice := self._repeated.intersection(names)):
            raise DataError(f"Several columns are named {quote(min(twice))}. Rename or drop one.")
        return np.fromiter(map(self.positions.__getitem__, names), np.intp, len(names))

    def column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = read_column(name, self.array(self.locate([name])[0]))
        return self._columns[name]

    def forget(self) -> None:
        """Free the converted columns."""
        self._columns = {}

    def row_name(self, row: int) -> str:
        label = self.index[row]
        return f"row {label}" if isinstance(label, int | np.integer) else f"row {quote(label)}"

    def copy_numbers(self, positions: Ints, out: Floats) -> tuple[Bools, Bools]:
        """Fill those rows of `out` whose `positions` (-1: skip) hold plain numbers, from the top.

        Returns which rows were copied, and which of those are surely finite.
        """
        copied = self._copy(positions, out)
        # A sum is finite only if its terms are. einsum is fastest, and never warns.
        return copied, copied & np.isfinite(np.einsum("ij->i", out))

    def _copy(self, positions: Ints, out: Floats) -> Bools:
        copied = np.zeros(len(positions), dtype=bool)
        for row in np.flatnonzero(positions >= 0).tolist():
            array = self.array(positions[row])
            if _is_plain(array.dtype):
                out[row], copied[row] = array[: out.shape[1]], True
        return copied


class _PandasTable(Table):
    """Copies many columns at a time, since taking one from pandas costs more than its values."""

    is_pandas = True

    def __init__(self, data: pd.DataFrame) -> None:
        frame = self._frame = data.copy(deep=False)
        super().__init__(frame.columns.tolist(), frame.index, lambda i: _values(frame.iloc[:, i]))

    @cached_property
    def _plain(self) -> Bools:
        """By position. The position -1 is never plain."""
        return np.array([*map(_is_plain, self._frame.dtypes.tolist()), False])

    def _copy(self, positions: Ints, out: Floats) -> Bools:
        copied, length = self._plain[positions], out.shape[1]
        rows = np.flatnonzero(copied)
        top = self._frame if length == len(self) else self._frame.iloc[:length]
        all_plain = self._plain[:-1].all()
        if len(rows) > max(length, _MANY_COLUMNS) and (all_plain or length == 1):
            # Selecting from thousands of separately stored columns takes ten times as long.
            whole = top.to_numpy(None if all_plain else object).T
            out[_as_slice(rows)] = whole[_as_slice(positions[rows])]
            return copied
        step = max(1, _VALUES_AT_ONCE // max(length, 1))
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            out[_as_slice(some)] = top.iloc[:, _as_slice(positions[some])].to_numpy().T
        return copied


def _as_slice(positions: Ints) -> slice | Ints:
    """A slice, which gives a view, if the positions follow each other."""
    return slice(positions[0], positions[-1] + 1) if (np.diff(positions) == 1).all() else positions


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiu" and dtype.isnative


def _values(series: pd.Series | pd.Index) -> Any:
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array


def is_dask(data: Any) -> bool:
    return type(data).__module__.startswith("dask")


def open_table(data: Any) -> Table:
    if isinstance(data, pd.DataFrame):
        return _PandasTable(data)
    if isinstance(data, Mapping):
        return _open_mapping(data)
    kind = f"{type(data).__module__.partition('.')[0]}.{type(data).__name__}"
    if is_dask(data):
        raise DataError("A Dask DataFrame cannot be used here. Call .compute() on it first.")
    if isinstance(data, pd.Series):
        raise DataError("data is a Series, but a table is needed. For one row, use iloc[[i]].")
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        raise DataError("data must be a table, not a file's name. Read it with pd.read_csv().")
    import narwhals as nw

    if "pyarrow" in sys.modules and isinstance(data, sys.modules["pyarrow"].RecordBatch):
        data = sys.modules["pyarrow"].Table.from_batches([data])
    try:
        frame = nw.from_native(data, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise DataError("Several columns have the same name. Rename or drop one.") from None
    if isinstance(frame, nw.LazyFrame):
        raise DataError(f"data is a lazy table ({kind}). Call .collect() on it first.")
    if not isinstance(frame, nw.DataFrame):
        raise DataError(
            f"data must be a pandas, polars or Arrow table or a dict of columns, not a {kind}. "
            "Name the columns with pd.DataFrame(data, columns=[...])."
        )
    names = frame.columns
    return Table(names, pd.RangeIndex(len(frame)), lambda i: _foreign(frame.get_column(names[i])))


def _foreign(series: Any) -> Any:
    """A narwhals series as the array that pandas would hold."""
    import narwhals as nw

    dtype = series.dtype
    if dtype.is_float() or (dtype.is_integer() and not series.null_count()):
        return series.to_numpy()
    if dtype.is_integer():
        return pd.array(series.to_list(), dtype="Int64" if dtype.is_signed_integer() else "UInt64")
    if dtype == nw.Datetime and dtype.time_zone:
        stamps = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.DatetimeIndex(stamps).tz_localize("UTC").tz_convert(dtype.time_zone).array
    if dtype == nw.Enum:
        return pd.Categorical(series.to_list(), categories=list(dtype.categories), ordered=True)
    if dtype == nw.Categorical:
        native = series.to_native()
        # Arrow keeps an order of levels; polars' own is that of first appearance anywhere.
        return (
            native.to_pandas().array
            if hasattr(native, "chunks")
            else pd.Categorical(native.to_list())
        )
    if dtype.is_nested():
        return np.fromiter(series.to_list(), dtype=object, count=len(series))
    return series.to_numpy()


def as_array(name: str, values: Any) -> Any:
    """A list, array or series of any library as a numpy or pandas array of one dimension."""
    if isinstance(values, pd.Series | pd.Index):
        return _values(values)
    if isinstance(values, np.ma.MaskedArray | list | tuple | range) and _is_flat(values):
        return as_array(name, pd.Series(values, dtype=None if len(values) else float))
    if isinstance(values, pd.api.extensions.ExtensionArray):
        return values
    if type(values).__module__.startswith(("polars", "pyarrow")):
        import narwhals as nw

        if hasattr(values, "buffers"):
            values = sys.modules["pyarrow"].chunked_array([values])
        if isinstance(series := nw.from_native(values, allow_series=True), nw.Series):
            return _foreign(series)
    if not hasattr(values, "__array__") or np.ndim(values) != 1:
        raise DataError(f"{quote(name)} must be one column: a list, a Series or a flat array.")
    return np.asarray(values)


def _is_flat(values: Any) -> bool:
    return getattr(values, "ndim", 1) == 1


def _open_mapping(data: Mapping[Any, Any]) -> Table:
    """A dict of columns. A single value stands for a constant column."""
    labels, columns = list(data), list(data.values())
    sized = [
        hasattr(c, "__len__") and not isinstance(c, str | bytes) and getattr(c, "ndim", 1) > 0
        for c in columns
    ]
    lengths = {len(c): label for label, c, has in zip(labels, columns, sized) if has}
    if len(lengths) > 1:
        (first, one), (second, other) = list(lengths.items())[:2]
        raise DataError(
            f"The columns differ in length: {quote(one)} has {first:,} values and "
            f"{quote(other)} has {second:,}."
        )
    count = next(iter(lengths), 1)
    indexes = [column.index for column in columns if isinstance(column, pd.Series)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise DataError("The Series in data have different indexes. Join them in a DataFrame.")

    def load(position: int) -> Any:
        column = columns[position]
        if not sized[position]:
            single = np.asarray(column)
            column = np.full(count, single) if single.dtype.kind in "fiub" else [column] * count
        return as_array(str(labels[position]), column)

    return Table(labels, indexes[0] if indexes else pd.RangeIndex(count), load)
