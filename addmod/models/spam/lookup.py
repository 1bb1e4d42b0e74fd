"""A rating table: each term's value by level, or by band of a number."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, pairwise, product
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.errors import OptionError, check_count
from addmod.formula import NewRows
from addmod.formula.wording import listing, quote
from addmod.limits import check_limit
from addmod.models.spam.curves import by_outcome
from addmod.models.spam.inputs import Input, intercept_and_slopes, parametric_terms
from addmod.models.spam.tables import TableResults

BANDS = 10
# A term is searched for its extremes at this many points in each band, by its count of numbers.
_POINTS = (1, 400, 20)
_MOST_ROWS = 1_000_000


@dataclass(frozen=True)
class _Term:
    label: str
    inputs: list[Input]
    values: Callable[..., Floats]  # predictor by point, from each input's encoded values

    def on_grid(self, axes: list[Floats]) -> Floats:
        """Predictor, then an axis for each input."""
        places = np.indices([len(axis) for axis in axes]).reshape(len(axes), -1)
        encoded = (each.encoded(x)[..., at] for each, x, at in zip(self.inputs, axes, places))
        return self.values(*encoded).reshape(-1, *map(len, axes))


def lookup_table(results: TableResults, bands: Any, *, exp: bool) -> pd.DataFrame:
    terms, record = list(_terms(results)), results.record
    given = dict(bands) if isinstance(bands, Mapping) else {}
    numbers = {each.name for term in terms for each in term.inputs if not each.scale.levels}
    for name in set(given) - numbers - set(results.encoder.columns()):
        raise OptionError(
            f"bands names {quote(name)}, but the model has {listing(sorted(numbers))}."
        )
    count = BANDS if isinstance(bands, Mapping) else check_count("bands", bands)
    edges = [
        [_edges(term, at, given.get(each.name, count)) for at, each in enumerate(term.inputs)]
        for term in terms
    ]
    constant = intercept_and_slopes(record)[0]

    suffixes = [_suffix(at) for at in range(max((len(term.inputs) for term in terms), default=1))]
    keys = [name + each for each in suffixes for name in ("variable", "level", "from", "to")]
    worst = []

    def table(weights: Floats) -> pd.DataFrame:
        parts: list[list[dict[str, Any]]]
        parts = [[{"term": "Intercept", "value": weights @ constant, "error": 0.0}]]
        parts += [_rows(term, own, weights) for term, own in zip(terms, edges)]
        worst.append(sum(max((row["error"] for row in part), default=0.0) for part in parts))
        return pd.DataFrame(list(chain(*parts)), columns=["term", *keys, "value", "error"])

    found = by_outcome(results, table)
    if exp:
        found = found.assign(value=np.exp(found["value"]), error=np.expm1(found["error"]))
    found.attrs["max_error"] = float(np.expm1(max(worst)) if exp else max(worst))
    return found


def _suffix(at: int) -> str:
    return str(at + 1) if at else ""


def _terms(results: TableResults) -> Iterator[_Term]:
    record, encoder, basis = results.record, results.encoder, results.record.basis
    ranges = results.column_ranges or {}
    slopes = intercept_and_slopes(record)[1]
    for term in parametric_terms(record, encoder).values():

        def values(*x: Floats, term: Any = term) -> Floats:
            return slopes[:, term.span] @ term.columns(*x)

        yield _Term(term.label, term.inputs(ranges), values)
    for block, position in enumerate(record.active):
        places = [at for at in (basis.variable[block], basis.other[block]) if at >= 0]

        def curve(*x: Floats, block: int = block, places: Any = places) -> Floats:
            own = basis.take(np.array([block]))[0]
            covariates = np.array([x[at] for at in np.argsort(places)])
            rows = NewRows(pd.RangeIndex(0), covariates, covariates[:0], None, None)
            return own.values(np.array([0]), record.coefs[:, basis.span(block)], rows)

        inputs = []
        for variable in record.needed[places]:
            recipe = encoder.recipe(variable)
            inputs.append(
                Input.of(recipe, {recipe.label: np.append(results.ranges[variable], 1), **ranges})
            )
        yield _Term(record.terms.labels[position], inputs, curve)


def _edges(term: _Term, at: int, bands: Any) -> Floats | None:
    """Round numbers, between which the term changes about equally. None for a few values."""
    source = term.inputs[at]
    if source.scale.levels or (source.is_binary and np.ndim(bands) == 0):
        return None
    low, high = source.points(2)[[0, -1]]
    if np.ndim(bands):
        inner = source.scale.numeric(source.name, bands)
    else:
        x = source.points(1000)
        if low > 0:  # A skewed number does most of its changing near zero.
            x = np.union1d(x, np.geomspace(low, high, 300).clip(low, high))
        axes = [x if own == at else each.points(5) for own, each in enumerate(term.inputs)]
        steps = np.abs(np.diff(np.moveaxis(term.on_grid(axes), at + 1, 0), axis=0))
        steps = np.nan_to_num(steps).max(axis=tuple(range(1, steps.ndim)), initial=0.0)
        climb = np.append(0, (steps + 1e-9 * steps.sum() + 1e-300).cumsum())
        exact = np.interp(np.linspace(0, climb[-1], check_count("bands", bands) + 1), climb, x)
        room = np.minimum(np.diff(exact)[1:], np.diff(exact)[:-1])
        digits = np.ceil(-np.log10(np.maximum(room, 1e-300) / 2)).astype(int)
        inner = np.array([round(float(edge), int(n)) for edge, n in zip(exact[1:-1], digits)])
    return np.concatenate([[low], np.unique(inner[(inner > low) & (inner < high)]), [high]])


def _rows(term: _Term, edges: list[Floats | None], weights: Floats) -> list[dict[str, Any]]:
    """A band's value lies midway between its extremes, which makes its largest error least."""
    numbers = sum(own is not None for own in edges)
    count = _POINTS[numbers] if numbers < len(_POINTS) else 3
    keys, points = [], []
    for at, (source, own) in enumerate(zip(term.inputs, edges)):
        if own is None:
            x = source.points(2)[:, None]
            labels = source.scale.display(x[:, 0])
            cells = [{"level": f"{v:.15g}" if isinstance(v, float) else str(v)} for v in labels]
        else:
            x = np.linspace(own[:-1], own[1:], count, axis=1)
            cells = [{"from": a, "to": b} for a, b in pairwise(source.scale.display(own))]
        cells = [{"variable": source.name, **cell} for cell in (*cells, {"level": "(missing)"})]
        keys.append([{name + _suffix(at): v for name, v in cell.items()} for cell in cells])
        points.append(np.vstack([x, np.full_like(x[:1], np.nan)]))
    what = f"The number of rows for {term.label}"
    check_limit(int(np.prod([len(x) for x in points])), _MOST_ROWS, what, "Ask for fewer bands.")
    values = np.tensordot(weights, term.on_grid([x.ravel() for x in points]), 1)
    values = values.reshape([size for x in points for size in x.shape])
    within = tuple(range(1, values.ndim, 2))
    low, high = values.min(axis=within).ravel(), values.max(axis=within).ravel()
    # Between two points, a smooth curve passes them by a small part of its second difference.
    bends = (np.abs(np.diff(values, 2, axis=at)) for at in within if values.shape[at] > 2)
    slack = sum(bend.max(axis=within).ravel() for bend in bends) / 4
    return [
        dict(ChainMap(*cells), term=term.label, value=value, error=error)
        for cells, value, error in zip(product(*keys), (low + high) / 2, (high - low) / 2 + slack)
        if not np.isnan(value)
    ]
