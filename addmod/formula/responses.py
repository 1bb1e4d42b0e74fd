"""Read the left side of a formula: numbers, classes or survival times."""

from __future__ import annotations

from dataclasses import dataclass, replace

from addmod.arrays import Floats
from addmod.errors import DataError
from addmod.formula.columns import BOOLEAN, Column, conform
from addmod.formula.recipes import Recipe
from addmod.formula.wording import listing, quote, shorten, spelling
from addmod.storage.records import storable


@storable("survival")
@dataclass(frozen=True)
class Survival:
    """The response's rows are the start if there is one, the stop, the event and the stratum."""

    has_start: bool
    strata: tuple[str, ...] = ()


def read_response(
    recipe: Recipe, column: Column, *, model: str, classes: bool
) -> tuple[Recipe, Floats]:
    scale, name = column.scale, quote(column.name)
    count = len(scale.levels)
    if scale.kind == "date":
        raise DataError(f"The response {name} holds dates. Use the time since some start.")
    if scale.kind == "factor" and count == 1:
        raise DataError(f"The response {name} is constant: {listing(scale.levels)} in every row.")
    if scale.kind == "factor" and (model == "cram" or (count > 2 and not classes)):
        choices = (
            "It must hold numbers."
            if model == "cram"
            else 'Use am.spam with family="multinomial", or family="ordinal" if they have an order.'
        )
        raise DataError(
            f"The response {name} has {count:,} labels: {listing(scale.levels)}. {choices} "
            f"For one class against the rest, write {_indicator(column)}."
        )
    return _as_numbers(recipe, column)


def read_survival(learned: list[tuple[Recipe, Column]]) -> list[tuple[Recipe, Floats]]:
    """The arguments of Surv(). The family checks the events' coding and the times' order."""
    *times, event = (column for _, column in learned)
    kinds = {time.scale.kind for time in times}
    if not kinds <= {"number", "duration"} and (kinds != {"date"} or len(times) == 1):
        held = " and ".join(f"{quote(time.name)} holds {time.scale.description}" for time in times)
        raise DataError(f"Surv() needs times since some start, but {held}.")
    if event.scale.kind not in ("number", "boolean"):
        remedy = (
            f" Say which is the event, as in {_indicator(event)}." if event.scale.levels else ""
        )
        raise DataError(
            f"The event {quote(event.name)} holds {event.scale.description}, not 0 and 1.{remedy}"
        )
    return [_as_numbers(*each) for each in learned]


def _as_numbers(recipe: Recipe, column: Column) -> tuple[Recipe, Floats]:
    if column.scale.kind == "boolean":  # True is 1 even if no row is False.
        return replace(recipe, scale=BOOLEAN), conform(column, BOOLEAN).values
    return recipe, column.values


def _indicator(column: Column) -> str:
    return f"I({shorten(spelling(column.name))} == {quote(column.scale.levels[0])})"
