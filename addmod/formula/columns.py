"""Columns of any type as floats, with the scale that says what the floats mean."""

from __future__ import annotations

import datetime
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.errors import DataError, DataWarning, warn
from addmod.formula.wording import listing, quote, suggestion
from addmod.records import storable

_DAY = np.timedelta64(1, "D")
_EPOCH = np.datetime64(0, "s")
_INVISIBLE = " \0\u200b\u200e\u200f\ufeff"
_WHOLE = re.compile(r"-?[0-9]+\.0")
_ISO_DATE = re.compile(r"\d{4}(-\d\d$|[-/]\d\d?[-/]\d)")
_ISO_ZONE = re.compile(r"[T ]\d.*(Z|[-+]\d\d(:?\d\d)?)$")
# read_csv takes these as missing, but not when spaces surround them.
_PADDED_MISSING = frozenset({"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>"})
_DESCRIPTIONS = {
    "number": "numbers",
    "boolean": "True and False",
    "factor": "labels",
    "date": "dates",
    "duration": "durations",
}


@storable("scale")
@dataclass(frozen=True)
class Scale:
    """Factors and booleans are codes of `levels`; dates (since 1970) and durations are days."""

    kind: str = "number"
    levels: tuple[str, ...] = ()
    ordered: bool = False
    zone: str | None = None

    @property
    def description(self) -> str:
        return _DESCRIPTIONS[self.kind] + (" with a time zone" if self.zone else "")

    @cached_property
    def _codes(self) -> dict[str, int]:
        exact = {label: code for code, label in enumerate(self.levels)}
        return {**{_loosely(label): code for label, code in exact.items()}, **exact}

    def code(self, label: str) -> int | None:
        """The code of a label, or of one that differs from it only in how it is stored."""
        return self._codes.get(label, self._codes.get(_loosely(label)))

    def display(self, values: Floats) -> Any:
        values = np.asarray(values, dtype=float)
        if self.kind == "number":
            return values
        if self.levels:
            labels = np.array([*self.levels, np.nan], dtype=object)
            return labels[np.nan_to_num(values, nan=-1).astype(int)]
        # A float of days resolves about a microsecond, so finer digits would be noise.
        ticks = np.round(np.nan_to_num(values) * 86_400_000).astype("m8[ms]")
        ticks[np.isnan(values)] = np.timedelta64("NaT", "ms")
        if self.kind == "duration":
            return pd.TimedeltaIndex(ticks)
        dates = pd.DatetimeIndex(_EPOCH + ticks)
        return dates.tz_localize("UTC").tz_convert(self.zone) if self.zone else dates

    def numeric(self, name: str, values: Any) -> Floats:
        """Values that a user typed, as floats."""
        return conform(read_column(name, self.parse(name, values)), self).values

    def parse(self, name: str, values: Any) -> Any:
        """Values that a user typed, as an array. Dates and durations may be strings."""
        series = pd.Series(values if pd.api.types.is_list_like(values) else [values])
        if self.kind in ("date", "duration") and series.dtype.kind not in "iufb":
            try:
                series = (pd.to_datetime if self.kind == "date" else pd.to_timedelta)(series)
            except (ValueError, TypeError):
                example = quote(series.iloc[0])
                raise DataError(f"{quote(name)} holds {self.description}, not {example}.") from None
            if self.zone and series.dt.tz is None:
                series = series.dt.tz_localize(self.zone)
        return series.array


NUMBER = Scale()
BOOLEAN = Scale("boolean", ("False", "True"))


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    values: Floats  # NaN where missing; may be a view of the caller's data
    scale: Scale = NUMBER
    text: bool = False  # labels that nobody declared a factor, and so may be a misreading
    integers: Any = None  # the exact values, where they were integers
    padded: str | None = None  # a value of the text that had stray spaces
    width: int = 8  # the bytes of each value, where they were floats

    def take(self, rows: Any) -> Column:
        integers = None if self.integers is None else self.integers[rows]
        return replace(self, values=self.values[rows], integers=integers)

    def as_shown(self) -> Column:
        """The decimals that short floats stand for: a float32 0.1 is 0.1, not 0.10000000149."""
        if self.width >= 8:
            return self
        narrow = np.dtype(f"f{self.width}")
        values, sure = self.values, np.finfo(narrow).precision
        with np.errstate(all="ignore"):
            leading = np.floor(np.log10(np.abs(values)))
            for digits in (sure + 2, sure + 1, sure):  # The shortest that reads back is kept.
                places = digits - 1 - leading
                up, down = 10.0 ** np.maximum(places, 0), 10.0 ** np.maximum(-places, 0)
                rounded = np.round(self.values * up / down) * down / up
                values = np.where(rounded.astype(narrow) == self.values, rounded, values)
        return replace(self, values=values, width=8)

    def with_seen_levels(self) -> Column:
        """The same column, without the levels that no row has."""
        if not self.scale.levels:
            return self
        seen = _seen_codes(self)
        if len(seen) == len(self.scale.levels):
            return self
        codes = np.full(len(self.scale.levels), np.nan)
        codes[seen] = np.arange(len(seen))
        scale = replace(self.scale, levels=tuple(self.scale.levels[code] for code in seen))
        return replace(self, values=_recode(self.values, codes), scale=scale)


def read_column(name: str, array: Any) -> Column:
    """Read a numpy or pandas array of any type."""
    if type(array) is pd.arrays.NumpyExtensionArray:
        array = np.asarray(array)
    dtype = array.dtype
    is_arrow = isinstance(dtype, pd.ArrowDtype)
    if is_arrow and (dtype.kind in "Mm" or dtype.name.startswith("dictionary")):
        return read_column(name, array.__arrow_array__().to_pandas(date_as_object=False).array)
    if isinstance(dtype, pd.CategoricalDtype):
        categories = dtype.categories
        if categories.dtype.kind == "f":
            categories = read_column(name, categories.array).as_shown().values
        labels = [str(label) for label in categories]
        return from_labels(name, array.codes, labels, ordered=bool(dtype.ordered))
    if dtype.kind in "fiub":
        plain = isinstance(array, np.ndarray)
        values = np.asarray(array, float) if plain else array.to_numpy(float, na_value=np.nan)
        if dtype.kind == "f":
            return Column(name, values, width=getattr(dtype, "itemsize", 8))
        return (
            Column(name, values, BOOLEAN)
            if dtype.kind == "b"
            else Column(name, values, integers=array)
        )
    if isinstance(dtype, pd.PeriodDtype):
        return read_column(name, array.to_timestamp())
    if dtype.kind == "m":
        return Column(name, np.asarray(array) / _DAY, Scale("duration"))
    if dtype.kind == "M":
        zone = getattr(dtype, "tz", None)
        stamps = np.asarray(array if zone is None else array.tz_convert(None))
        return Column(name, (stamps - _EPOCH) / _DAY, Scale("date", zone=_zone_name(zone)))
    if dtype.kind == "c":
        raise DataError(f"{quote(name)} holds complex numbers. Use their real parts or moduli.")
    return _read_objects(name, array)


def _zone_name(zone: datetime.tzinfo | None) -> str | None:
    if zone is None:
        return None
    return str(zone) if re.fullmatch(r"[\w/+:-]+", str(zone)) else "UTC"


def _read_objects(name: str, array: Any) -> Column:
    """Read text, or Python objects, each distinct one of which is looked at once."""
    try:
        codes, distinct = pd.factorize(array.astype(object) if array.dtype.kind in "UST" else array)
    except (TypeError, NotImplementedError):
        raise DataError(
            f"{quote(name)} holds lists or other compound values. Give each part its own column."
        ) from None
    items = list(distinct)
    if all(isinstance(item, bool | np.bool_) for item in items) and items:
        return Column(name, _recode(codes, np.array(items, dtype=float)), BOOLEAN)
    if all(isinstance(item, datetime.timedelta | np.timedelta64) for item in items) and items:
        inner = read_column(name, pd.to_timedelta(items).array)
    elif all(isinstance(item, Number) and not isinstance(item, complex) for item in items):
        whole = all(isinstance(item, int | np.integer) for item in items)
        values = _recode(codes, np.array([_float(item) for item in items]))
        return Column(name, values, integers=array if whole else None)
    elif all(isinstance(item, datetime.date | np.datetime64) for item in items):
        zones = {getattr(item, "tzinfo", None) is not None for item in items}
        if len(zones) > 1:
            raise DataError(
                f"{quote(name)} mixes dates with and without a time zone. Use one kind."
            )
        # pandas would count nanoseconds, which end in the year 2262.
        stamps = np.array([pd.Timestamp(item).to_datetime64() for item in items], "M8[us]")
        inner = read_column(name, stamps)
        inner = replace(inner, scale=Scale("date", zone="UTC" if True in zones else None))
    else:
        labels = [_clean_label(item) for item in items]
        padded = next((i for i, j in zip(items, labels) if isinstance(i, str) and i != j), None)
        return replace(from_labels(name, codes, labels, text=True), padded=padded)
    return replace(inner, values=_recode(codes, inner.values))


def _float(number: Any) -> float:
    try:
        return float(number)
    except OverflowError:
        return np.inf


def _clean_label(item: object) -> str | None:
    written = item.decode(errors="replace") if isinstance(item, bytes) else str(item)
    label = unicodedata.normalize("NFC", written.strip().strip(_INVISIBLE))
    return None if not label or (label != written and label in _PADDED_MISSING) else label


def from_labels(
    name: str, codes: Any, labels: list[Any], *, ordered: bool = False, text: bool = False
) -> Column:
    """A factor whose levels are sorted if they were text. Equal labels are one level."""
    distinct = [label for label in dict.fromkeys(labels) if label is not None]
    levels = tuple(sorted(distinct) if text else distinct)
    if not levels:
        return Column(name, np.full(len(codes), np.nan))
    place = {label: code for code, label in enumerate(levels)}
    values = _recode(codes, np.array([place.get(label, np.nan) for label in labels], dtype=float))
    return Column(name, values, Scale("factor", levels, ordered), text)


def _recode(codes: Any, new: Floats) -> Floats:
    """`new[codes]`, where a code of -1 or NaN gives NaN."""
    if codes.dtype.kind == "f":
        codes = np.fmax(codes, -1).astype(np.intp)
    return np.append(new, np.nan)[codes]


def _seen_codes(column: Column) -> Any:
    counts = np.bincount(np.fmax(column.values, -1).astype(np.intp) + 1)
    return np.flatnonzero(counts[1:])


def _loosely(label: str) -> str:
    """One spelling for 2 and 2.0, for True and 1, and for text with and without stray spaces."""
    label = without_point(_clean_label(label) or label)
    return {"False": "0", "True": "1"}.get(label, label)


def without_point(label: str) -> str:
    return label[:-2] if _WHOLE.fullmatch(label) else label


def parse_dates(labels: tuple[str, ...]) -> pd.DatetimeIndex:
    """In UTC, with NaT for what is not a date in ISO form."""
    return pd.to_datetime(labels, format="ISO8601", utc=True, errors="coerce")


def as_dates(column: Column) -> Column:
    """Text as dates, if all of it is in ISO form. Any other column is returned as it is."""
    levels = column.scale.levels
    if not column.text or not all(map(_ISO_DATE.match, levels)):
        return column
    dates = parse_dates(levels)
    zoned = {bool(_ISO_ZONE.search(level)) for level in levels}
    if dates.hasnans or len(zoned) > 1:
        return column
    days = read_column(column.name, (dates if True in zoned else dates.tz_localize(None)).array)
    return replace(days, values=_recode(column.values, days.values))


def as_factor(column: Column, levels: Iterable[object] | None = None) -> Column:
    """The column as a declared factor, with `levels` in the order given."""
    if not column.scale.levels:
        exact = column.as_shown().values if column.integers is None else column.integers
        codes, distinct = pd.factorize(exact, sort=True)
        shown = distinct if column.scale.kind == "number" else column.scale.display(distinct)
        labels = shown.astype(str) if isinstance(shown, pd.Index) else map(str, shown)
        column = from_labels(column.name, codes, list(labels))
    if levels is not None:
        column = conform(column, Scale("factor", tuple(dict.fromkeys(map(str, levels)))))
    return replace(column, text=False)


def conform(column: Column, scale: Scale, *, allow_unseen: bool = False) -> Column:
    """New values on the scale that was fitted. An unseen level, if allowed, has the code -1."""
    if scale.levels:
        return Column(column.name, _codes_on(as_factor(column), scale, allow_unseen), scale)
    column = as_dates(column) if scale.kind == "date" else column
    given = column.scale
    if given.kind == scale.kind and (given.zone is None) == (scale.zone is None):
        return column if given.zone == scale.zone else replace(column, scale=scale)
    if (given.kind == "boolean" and scale.kind == "number") or np.isnan(column.values).all():
        return Column(column.name, column.values, scale)
    example = given.display(column.values[~np.isnan(column.values)][:1])[0]
    convert = {"number": "pd.to_numeric", "date": "pd.to_datetime", "duration": "pd.to_timedelta"}
    remedy = "dt.tz_localize" if given.kind == scale.kind else convert[scale.kind]
    raise DataError(
        f"{quote(column.name)} held {scale.description} in the fit, but here it holds "
        f"{given.description}, such as {quote(example)}. Convert it with {remedy}()."
    )


def _codes_on(column: Column, scale: Scale, allow_unseen: bool) -> Floats:
    if column.scale.levels == scale.levels:
        return column.values
    codes = np.full(len(column.scale.levels), np.nan)
    unseen = []
    for seen in _seen_codes(column):
        label = column.scale.levels[seen]
        code = scale.code(label)
        codes[seen] = -1 if code is None else code
        if code is None:
            unseen.append(label)
    if unseen and not allow_unseen:
        raise DataError(
            f"{quote(column.name)} has the level {quote(unseen[0])}, which is not among those of "
            f"the fit: {listing(scale.levels)}.{suggestion(unseen[0], scale.levels)} "
            "Recode it, or set it to missing."
        )
    if unseen:
        warn(
            f"{quote(column.name)} has levels that the fit did not see: {listing(unseen)}. "
            "Each is predicted as the average level.",
            DataWarning,
        )
    return _recode(column.values, codes)
