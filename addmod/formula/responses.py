"""Read the left side of a formula: numbers, classes or survival times."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from addmod.arrays import Floats
from addmod.errors import DataError
from addmod.formula.columns import BOOLEAN, NUMBER, Column, Scale, conform
from addmod.formula.recipes import Recipe
from addmod.formula.wording import listing, quote, shorten, spelling

Learned = tuple[Recipe, Column]


@dataclass(frozen=True)
class Survival:
    """The response's rows are the start if there is one, the stop, the event and the stratum."""

    has_start: bool
    strata: tuple[str, ...] = ()


@dataclass(frozen=True)
class Response:
    values: Floats
    names: tuple[str, ...]
    recipes: tuple[Recipe, ...]
    scale: Scale = NUMBER  # of a single response
    survival: Survival | None = None
    strata: Recipe | None = None


def read_responses(learned: list[Learned], rows: int, *, model: str, classes: bool) -> Response:
    for _, column in learned:
        _check_response(column, model, classes)
    recipes, values = _as_numbers(learned)
    names = tuple(recipe.label for recipe in recipes)
    scale = recipes[0].scale if len(recipes) == 1 else NUMBER
    return Response(np.array(values).reshape(len(values), rows), names, recipes, scale)


def _check_response(column: Column, model: str, classes: bool) -> None:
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


def read_survival(learned: list[Learned], strata: Learned | None) -> Response:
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
    recipes, values = _as_numbers(learned)
    return Response(
        np.array([*values, strata[1].values if strata else np.zeros(len(event.values))]),
        (*(recipe.label for recipe in recipes), "stratum"),
        recipes,
        survival=Survival(len(times) == 2, strata[0].scale.levels if strata else ()),
        strata=strata[0] if strata else None,
    )


def _as_numbers(learned: list[Learned]) -> tuple[tuple[Recipe, ...], list[Floats]]:
    recipes, values = [], []
    for recipe, column in learned:
        boolean = column.scale.kind == "boolean"  # True is 1 even if no row is False.
        recipes.append(replace(recipe, scale=BOOLEAN) if boolean else recipe)
        values.append((conform(column, BOOLEAN) if boolean else column).values)
    return tuple(recipes), values


def _indicator(column: Column) -> str:
    return f"I({shorten(spelling(column.name))} == {quote(column.scale.levels[0])})"
