"""From a formula's random terms to the layout of their effects."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from addmod.arrays import Bools, Floats
from addmod.engine.mixed.layout import Group, Layout, Part
from addmod.errors import DataError
from addmod.families.base import Family
from addmod.formula import DesignFrame, RandomTerm
from addmod.formula.wording import quote
from addmod.terms.build import DEFAULT_KNOTS, unit_weights
from addmod.terms.knots import quantile_knots
from addmod.terms.pieces import Kind
from addmod.terms.splines import spline_pieces
from addmod.terms.term import orthonormal_mixing

LEAST_CLUSTERS = 5


def random_parts(frame: DesignFrame, family: Family) -> list[Part]:
    weights, parts = unit_weights(frame), list[Part]()
    for term in frame.random:
        _check_levels(frame, term, family)
        parts += (_curve_parts if term.curve >= 0 else _slope_parts)(frame, term, weights)
    return parts


def mean_terms(frame: DesignFrame) -> Bools:
    """By smooth term: whether random slopes or curves vary about it.

    Such a term is not to be dropped. A few levels' own curves could otherwise take it over, and a
    new level would get none of it.
    """
    terms, names = frame.terms, frame.variables.names
    varying = {
        names[row] for term in frame.random for row in (*term.slopes, term.curve) if row >= 0
    }
    rows = [row for row, name in enumerate(names) if name in varying] if varying else []
    return np.isin(terms.variable, rows) & (np.maximum(terms.partner, terms.by) < 0)


def layout_of(parts: list[Part], flat: list[Group], frame: DesignFrame) -> Layout:
    _check_distinct(parts)
    groups = list(flat)
    for variable in dict.fromkeys(part.term.variable for part in parts):
        own = tuple(part for part in parts if part.term.variable == variable)
        missing = bool(np.isnan(frame.covariates[variable]).any())
        groups.append(Group(len(frame.variables.levels[variable]) + missing, own, missing))
    return Layout(tuple(sorted(groups, key=lambda group: -group.levels * group.width)))


def _slope_parts(frame: DesignFrame, term: RandomTerm, weights: Floats) -> Iterator[Part]:
    columns = term.columns(frame.covariates)
    every = np.arange(len(columns))
    for some in [every] if term.correlated else every[:, None]:
        own, kept = orthonormal_mixing(columns[some], weights, np.zeros(len(some)))
        if len(kept) < len(some):
            name = term.names[np.delete(some, kept)[0]]
            raise DataError(
                f"In {term.label}, {quote(name)} is constant or repeats the other columns, so it "
                "can have no variance of its own. Leave it out."
            )
        yield Part(term, tuple(term.names[at] for at in some), own @ np.eye(len(columns))[some])


def _curve_parts(frame: DesignFrame, term: RandomTerm, weights: Floats) -> Iterator[Part]:
    """A level's curve has an intercept, a line and bends, each with a variance of its own."""
    x, row, name = frame.covariates, np.array([term.curve]), frame.variables.names[term.curve]
    knots = quantile_knots(x, row, term.k or DEFAULT_KNOTS)
    edges = knots.places[:, : knots.count[0]]
    if edges.size < 2:
        raise DataError(f"In {term.label}, {quote(name)} is constant, so there is no curve to fit.")
    kind = Kind.SPLINE if edges.size > 2 else Kind.LINEAR
    curve = spline_pieces(kind, edges, False, x, row, weights, df=None, fx=False, adaptive=False)
    unit = np.eye(1 + len(curve.roughness))
    yield Part(term, ("Intercept",), unit[:1], curve=curve)
    yield Part(term, (f"{name} (line)",), unit[1:2], curve=curve)
    if len(bends := np.flatnonzero((curve.roughness > 0) & (curve.gain > 0))):
        shares = 1 / curve.roughness[bends]
        mixing = np.sqrt(shares / shares.sum())[:, None] * unit[1 + bends]
        yield Part(term, (f"{name} (bends)",), mixing, curve=curve)


def _check_levels(frame: DesignFrame, term: RandomTerm, family: Family) -> None:
    sizes = np.bincount(frame.covariates[term.variable].astype(np.int64))
    if np.count_nonzero(sizes) < 2:
        raise DataError(
            f"{term.label} needs at least two levels of {quote(term.group)}, and the rows that are "
            "used have one. Leave the term out."
        )
    own = {term.group, f"C({term.group})", f"factor({term.group})"} & set(frame.parametric_terms)
    factors = (each.recipe for each in frame.encoder.design.factors)
    own &= {recipe.label for recipe in factors if recipe.scale.levels}
    if term.intercept and own:
        raise DataError(
            f"{min(own)} gives each level an effect of its own, which leaves nothing for "
            f"{term.label}. Keep one of the two."
        )
    is_binary = getattr(family, "binary", False) and family.models_probabilities
    if sizes.max() == 1 and term.intercept and (family.has_free_scale or is_binary):
        raise DataError(
            f"Every level of {quote(term.group)} has one row, so {term.label} cannot be told from "
            "the noise. Leave the term out, or name a column whose levels are shared by rows."
        )


def _check_distinct(parts: list[Part]) -> None:
    owners: dict[tuple[str, str], str] = {}
    for part in parts:
        term = part.term
        for name in part.names:
            if (owner := owners.setdefault((term.group, name), term.label)) != term.label:
                raise DataError(
                    f"{owner} and {term.label} both give each level of {quote(term.group)} its own "
                    f"{name}. Keep it in one: (0 + x | g) is a slope without an intercept."
                )


def cluster_group(layout: Layout) -> Group:
    """The coarsest factor that has enough levels to hold some out. Random ones come first."""
    groups = [layout.groups[place.group] for place in layout.with_role("random") or layout.places]
    enough = [group for group in groups if group.levels >= LEAST_CLUSTERS]
    return min(enough, key=lambda g: g.levels) if enough else max(groups, key=lambda g: g.levels)


def cluster_labels(layout: Layout, frame: DesignFrame) -> Floats:
    """Its codes, by row of the table."""
    labels = np.zeros(len(frame.index))
    labels[frame.positions] = cluster_group(layout).codes(frame.covariates, frame.parametric)
    return labels
