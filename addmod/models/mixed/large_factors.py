"""Factors with too many levels for dense columns. They are eliminated like random effects."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.mixed.components import first_prior
from addmod.engine.mixed.layout import Group, Layout, Part
from addmod.engine.mixed.system import System
from addmod.formula import DesignFrame, RandomTerm
from addmod.formula.parametric import MOST_DENSE_LEVELS, Factor
from addmod.terms.build import unit_weights

_ONE = np.ones((1, 1))
# A column is aliased if the levels leave less than this share of its variance.
_LEAST_SHARE = 1e-7


def large_smooths(frame: DesignFrame) -> Ints:
    """The terms s(g) whose factor is large, is in no other smooth, and has a variance to learn."""
    terms, levels = frame.terms, frame.variables.levels
    large = [variable for variable, own in levels.items() if len(own) > MOST_DENSE_LEVELS]
    readers, found = np.array([terms.variable, terms.partner, terms.by]), []
    for term in np.flatnonzero(np.isin(terms.variable, large)).tolist():
        options, own = terms.options[terms.option[term]], readers[:, term]
        is_alone = np.count_nonzero(readers == own[0]) == 1 and own[1:].max() < 0
        if is_alone and not (options.fx or options.shape):
            found.append(term)
    return np.array(found, np.int64)


def smooth_parts(frame: DesignFrame, terms: Ints) -> list[Part]:
    parts = []
    for term, variable in zip(terms.tolist(), frame.terms.variable[terms].tolist()):
        label, name = frame.terms.labels[term], frame.variables.names[variable]
        parts.append(_part(label, name, variable, "smooth"))
    return parts


def coded_factors(factors: tuple[Factor, ...]) -> list[Factor]:
    """Their codes are the last parametric columns, in this order."""
    return [factor for factor in factors if factor.level_names]


def flat_groups(frame: DesignFrame) -> list[Group]:
    """A factor that another is nested in adds nothing to it, and is left out."""
    coded, groups = coded_factors(frame.encoder.design.factors), list[Group]()
    columns = enumerate(coded, len(frame.parametric) - len(coded))
    for column, factor in sorted(columns, key=lambda pair: -pair[1].level_count):
        codes, levels, label = frame.parametric[column], factor.level_count, factor.recipe.label
        finer = (frame.parametric[group.parts[0].term.variable] for group in groups)
        if not any(is_nested(each, codes) for each in finer):
            reference = int(factor.contrast) if len(factor.level_names) < levels else -1
            part = replace(_part(label, label, column, "flat"), reference=reference)
            groups.append(Group(levels, (part,)))
    return groups


def is_nested(inner: Floats | Ints, outer: Floats | Ints) -> bool:
    """Whether each code of `inner` goes with one of `outer`."""
    codes = inner.astype(np.int64)
    owner = np.zeros(codes.max() + 1)
    owner[codes] = outer
    return bool((owner[codes] == outer).all())


def without_factors(frame: DesignFrame, smooths: Ints, flat: list[Group]) -> DesignFrame:
    """For the dense basis: the factors are constant, as are the columns that they determine."""
    if len(smooths):
        variables = frame.terms.variable[smooths]
        levels = frame.variables.levels | dict.fromkeys(variables.tolist(), ("",))
        frame = replace(frame, variables=replace(frame.variables, levels=levels))
        if np.isnan(frame.covariates[variables]).any():
            frame = replace(frame, covariates=frame.covariates.copy())
            frame.covariates[variables] = 0.0
    if flat:
        free = np.zeros(len(frame.parametric), bool)
        count = len(free) - len(coded_factors(frame.encoder.design.factors))
        free[_varying_within(frame, frame.parametric[:count], flat)] = True
        frame = replace(frame, parametric=frame.parametric * free[:, None])
    return frame


def with_dummies(frame: DesignFrame) -> DesignFrame:
    """The frame as it would be if no parametric factor were large."""
    design = frame.encoder.design
    coded, count = coded_factors(design.factors), len(frame.parametric)
    if not coded:
        return frame
    names, terms = list(frame.parametric_names[: count - len(coded)]), dict(frame.parametric_terms)
    for factor in coded:
        terms[factor.recipe.label] = slice(len(names), len(names) + len(factor.level_names))
        names += factor.level_names
    design = replace(design, factors=tuple(replace(f, level_names=()) for f in design.factors))
    blocks = design.blocks[-len(coded) :]
    codes = dict(zip((block[0][0] for block in blocks), frame.parametric[-len(coded) :]))
    dummies = replace(design, blocks=blocks).assemble(codes, frame.nobs)  # type: ignore[arg-type]
    return replace(
        frame,
        parametric=np.vstack([frame.parametric[: -len(coded)], dummies]),
        parametric_names=tuple(names),
        parametric_terms=terms,
        encoder=replace(frame.encoder, design=design),
    )


def _part(label: str, name: str, variable: int, role: str) -> Part:
    return Part(RandomTerm(label, name, variable, ("Intercept",)), ("Intercept",), _ONE, role)


def _varying_within(frame: DesignFrame, columns: Floats, flat: list[Group]) -> list[int]:
    """The columns that neither the levels nor earlier columns determine."""
    groups = (replace(g, parts=(replace(g.parts[0], reference=-1),)) for g in flat)
    layout, weights = Layout(tuple(groups)), unit_weights(frame)
    design = layout.design(frame.covariates, frame.parametric)
    weighted, columns = design.weighted(weights), columns - (columns @ weights)[:, None]
    system = System(first_prior(layout, 1.0, 1, np.inf), weighted @ design.matrix)
    within = columns - design.times(system.effects(weighted @ columns.T)).T
    gram, sizes, kept = (within * weights) @ within.T, columns**2 @ weights, []
    for column, size in enumerate(sizes):
        if gram[column, column] > _LEAST_SHARE * size:
            gram = gram - np.outer(gram[column], gram[column]) / gram[column, column]
            kept.append(column)
    return kept
