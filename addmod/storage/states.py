"""A model's state as a JSON tree and raw bytes, and back. Only the types named here are rebuilt.

JSON's own scalars and lists stand for themselves. Every other value is an object whose one key
names its type. Arrays take their bytes from one buffer, in the order in which they are met.
"""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from addmod.records import RECORDS

_JSON_SCALARS = {type(None), bool, int, float, str}
_ARRAY_TYPES = re.compile(r"[<>|]([biufU][1-9]\d*|[mM]8(\[\w+\])?)")
_COLUMN_TYPES = re.compile(r"str|string|boolean|U?Int\d+|Float\d+")
_SPARE_LENGTH = 2**20


class Packer:
    """Turns values into JSON trees, and collects their arrays' bytes in `chunks`."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []
        self._tags = {record: tag for tag, record in RECORDS.items()}

    def pack(self, value: Any) -> Any:
        if type(value) in _JSON_SCALARS:
            return value
        if type(value) is list:
            return self._each(value)
        name, *parts = self._parts(value)
        return {name: self._each(parts)}

    def _each(self, values: Sequence[Any]) -> list[Any]:
        if set(map(type, values)) <= _JSON_SCALARS:
            return list(values)
        return [self.pack(value) for value in values]

    def _parts(self, value: Any) -> tuple[Any, ...]:
        """The name of the builder that remakes `value`, then its arguments."""
        if type(value) in self._tags:
            fields = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
            return "record", self._tags[type(value)], fields
        if type(value) is tuple:
            return "tuple", list(value)
        if isinstance(value, Mapping):
            return "dict", list(value), list(value.values())
        if isinstance(value, slice):
            return "slice", value.start, value.stop, value.step
        if isinstance(value, np.str_):
            return "text", str(value)
        if isinstance(value, np.generic):
            return "scalar", np.asarray(value)
        if isinstance(value, np.ndarray):
            return self._array_parts(value)
        return _pandas_parts(value)

    def _array_parts(self, array: np.ndarray) -> tuple[Any, ...]:
        if array.dtype == object:
            return "objects", list(array.shape), array.ravel().tolist()
        if not _ARRAY_TYPES.fullmatch(array.dtype.str):
            raise TypeError(f"An array of {array.dtype} cannot be saved.")
        fortran = array.flags.fnc
        self.chunks.append(array.tobytes("F" if fortran else "C"))
        return "array", array.dtype.str, fortran, *array.shape


def _values(column: Any) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _pandas_parts(value: Any) -> tuple[Any, ...]:
    if isinstance(value, pd.DataFrame):
        kinds = set(value.dtypes)
        if len(kinds) == 1 and isinstance(kind := kinds.pop(), np.dtype) and kind.kind != "O":
            return "matrix", value.index, value.columns, value.to_numpy()
        return "frame", value.index, value.columns, [_values(each) for _, each in value.items()]
    if isinstance(value, pd.Series):
        return "series", value.index, value.name, _values(value)
    if isinstance(value, pd.RangeIndex):
        return "range_index", value.start, value.stop, value.step, value.name
    if isinstance(value, pd.MultiIndex):
        return "multi_index", list(value.levels), list(value.codes), list(value.names)
    if isinstance(value, pd.Index):
        return "index", value.name, _values(value)
    if isinstance(value, pd.Categorical):
        return "categorical", value.codes, value.categories, value.ordered
    kind = getattr(value, "dtype", None)
    if isinstance(kind, pd.DatetimeTZDtype):
        return "zoned_times", value.tz_convert(None).to_numpy(), str(kind.tz)
    if _COLUMN_TYPES.fullmatch(str(kind)):
        return "column", str(kind), value.to_numpy(object, na_value=None).tolist()
    raise TypeError(f"A {type(value).__name__} cannot be saved.")


class Unpacker:
    """Rebuilds what `Packer` made. A tree that it did not make raises some ordinary exception."""

    def __init__(self, buffer: memoryview, record: Callable[..., Any], size: int) -> None:
        """`record` makes a record from its tag and fields. `size` is that of tree and buffer."""
        self._buffer = buffer
        self._builders: dict[str, Any] = _BUILDERS | {
            "array": self._array,
            "range_index": self._range_index,
            "record": record,
        }
        self._spare_length = _SPARE_LENGTH + 4 * size

    def unpack(self, tree: Any) -> Any:
        if isinstance(tree, list):
            if set(map(type, tree)) <= _JSON_SCALARS:
                return tree
            return [self.unpack(branch) for branch in tree]
        if isinstance(tree, dict):
            ((name, parts),) = tree.items()
            return self._builders[name](*self.unpack(parts))
        return tree

    def _array(self, kind: str, fortran: bool, *shape: int) -> np.ndarray:
        if not _ARRAY_TYPES.fullmatch(kind) or min(shape, default=0) < 0:
            raise ValueError("an array of an unknown type or shape")
        if 0 in shape:
            self._claim(math.prod(filter(None, shape)))
        # frombuffer refuses a count that the buffer does not hold, before anything is allocated.
        flat = np.frombuffer(self._buffer, kind, math.prod(shape))
        self._buffer = self._buffer[flat.nbytes :]
        return flat.astype(flat.dtype.newbyteorder("=")).reshape(
            shape, order="F" if fortran else "C"
        )

    def _range_index(self, start: int, stop: int, step: int, name: Any) -> pd.RangeIndex:
        self._claim(len(range(start, stop, step)))
        return pd.RangeIndex(start, stop, step, name=name)

    def _claim(self, length: int) -> None:
        """A range or an empty array states a length in a few bytes, and its user may fill it."""
        self._spare_length -= length
        if self._spare_length < 0:
            raise ValueError("lengths out of proportion to the file")


def _frame(index: pd.Index, columns: pd.Index, values: list[Any]) -> pd.DataFrame:
    series = {position: _series(None, None, each) for position, each in enumerate(values)}
    return (
        pd.DataFrame(series or None, None if series else index)
        .set_axis(index)
        .set_axis(columns, axis=1)
    )


def _series(index: pd.Index | None, name: Any, values: Any) -> pd.Series:
    return pd.Series(values, index, values.dtype, name)


def _column(kind: str, values: list[Any]) -> Any:
    if not _COLUMN_TYPES.fullmatch(kind):
        raise ValueError("a column of an unknown type")
    return pd.array(values, kind)


def _zoned_times(instants: np.ndarray, zone: str) -> Any:
    if not re.fullmatch(r"(?!dateutil)[\w+:/-]+", zone):
        raise ValueError("an unknown time zone")
    return pd.DatetimeIndex(instants, tz="UTC").tz_convert(zone).array


_BUILDERS: dict[str, Any] = {
    "tuple": tuple,
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "slice": slice,
    "text": str,
    "scalar": lambda array: array[()],
    "objects": lambda shape, values: np.fromiter(values, object).reshape(shape),
    "matrix": lambda index, columns, values: pd.DataFrame(values, index, columns),
    "frame": _frame,
    "series": _series,
    "multi_index": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "index": lambda name, values: pd.Index(values, values.dtype, name=name, tupleize_cols=False),
    "categorical": pd.Categorical.from_codes,
    "zoned_times": _zoned_times,
    "column": _column,
}
