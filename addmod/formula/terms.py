"""The smooth terms of a model and the variables inside them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from addmod.arrays import Bools, Floats, Ints
from addmod.formula.columns import NUMBER, Scale
from addmod.formula.options import SmoothOptions
from addmod.storage.records import storable


@storable("variables")
@dataclass(frozen=True)
class Variables:
    """What each row of `covariates` is. `levels` and `scales` are by position."""

    names: tuple[str, ...]
    levels: dict[int, tuple[str, ...]] = field(default_factory=dict)
    scales: dict[int, Scale] = field(default_factory=dict)  # of all that are not plain numbers

    def __len__(self) -> int:
        return len(self.names)

    def scale(self, position: int) -> Scale:
        return self.scales.get(int(position), NUMBER)

    def display(self, position: int, values: Floats) -> Any:
        """Numbers as the user knows them: dates, durations, labels of levels, or themselves."""
        return self.scale(position).display(values)

    def numeric(self, position: int, values: Any) -> Floats:
        """The inverse of `display`."""
        return self.scale(position).numeric(self.names[position], values).copy()


@storable("terms")
@dataclass(frozen=True, eq=False)
class Terms:
    """The `s()` and `ti()` terms, as parallel arrays. -1 means that a term has no such part."""

    labels: tuple[str, ...]
    variable: Ints  # row of the covariates
    partner: Ints  # row of ti()'s second variable
    by: Ints  # row of the by= variable
    level: Ints  # code of the by= factor's level
    option: Ints  # index into `options`
    options: tuple[SmoothOptions, ...]
    left: Bools  # on the left side of a CCA

    def __len__(self) -> int:
        return len(self.labels)

    def savable(self) -> Terms:
        """The same terms, with the word "user" in place of the user's own smoothers."""
        options = (
            o if isinstance(o.bs, str | None) else replace(o, bs="user") for o in self.options
        )
        return replace(self, options=tuple(options))
