"""Knots at the quantiles of all rows' distinct values, and not just of the sample's.

A variable with few enough distinct values has them listed. One with hardly any ties has its rows
counted in fine bins. For any other, a fair draw of the distinct values stands in.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.data.distributed.keys import value_keys
from addmod.data.observations import Observations
from addmod.formula import DesignFrame
from addmod.terms.basis import Basis
from addmod.terms.build import build_basis, default_knots

LISTED_VALUES = 2**18  # of all variables together
_FEWEST_LISTED = 4096
_BINS = 4096


@dataclass(frozen=True)
class _Bins:
    edges: Floats
    repeated: Floats  # values that the sample has more than once, each of which is to count once

    @classmethod
    def of(cls, sample: Floats) -> _Bins:
        distinct, counts = np.unique(sample[~np.isnan(sample)], return_counts=True)
        places = np.unique(np.linspace(0, len(distinct) - 1, min(len(distinct), _BINS), dtype=int))
        return cls(distinct[places], distinct[counts > 1])


@dataclass(frozen=True)
class _Tally:
    """Of one variable."""

    most: int
    listed: Floats  # the distinct values with the least keys
    below: Ints  # by edge: the rows up to it, leaving out repeated values

    def __add__(self, other: _Tally) -> _Tally:
        listed = _least_keys(np.union1d(self.listed, other.listed), self.most)
        return _Tally(self.most, listed, self.below + other.below)


def draft_basis(sample: DesignFrame, total: Callable[..., Any], nobs: int) -> Basis:
    """The right spans, still to be made orthonormal.

    The knots of a by= level and of a surface depend on two variables, and are the sample's own.
    """
    terms, x = sample.terms, sample.covariates
    is_surface = np.array([options.bs == "surface" for options in terms.options], bool)
    marginal = (terms.level < 0) & ~is_surface[terms.option]
    smooth = np.union1d(terms.variable[marginal], terms.partner[marginal & (terms.partner >= 0)])
    variables = [v for v in smooth.tolist() if v not in sample.variables.levels]
    variables = [v for v in variables if not np.isnan(x[v]).all()]
    knots = default_knots(nobs, len(terms))
    if not variables:
        return build_basis(sample, knots=knots)
    bins = {variable: _Bins.of(x[variable]) for variable in variables}
    tallies = total(partial(_tallies, bins, max(LISTED_VALUES // len(bins), _FEWEST_LISTED)))
    stand_ins = [_stand_in(tally, bins[v], x[v]) for v, tally in zip(variables, tallies)]
    place = np.append(np.arange(len(x)), -1)
    place[variables] = len(x) + np.arange(len(variables))
    variable, partner = (np.where(marginal, place[v], v) for v in (terms.variable, terms.partner))
    moved = replace(terms, variable=variable, partner=partner)
    # A stand-in keeps its variable's name, by which a parametric main effect is known.
    names = sample.variables.names
    named = replace(sample.variables, names=(*names, *(names[v] for v in variables)))
    frame = replace(sample, covariates=np.vstack([x, *stand_ins]), terms=moved, variables=named)
    basis = build_basis(frame, knots=knots)
    other = np.maximum(terms.partner, terms.by).astype(np.int64)
    return replace(basis, variable=terms.variable.astype(np.int64), other=other)


def _tallies(bins: dict[int, _Bins], most: int, rows: Observations) -> Any:
    """An array of them, so that they add one by one."""
    tallies = []
    for variable, own in bins.items():
        x = np.sort(rows.covariates[variable])
        x = x[: np.searchsorted(x, np.nan)]
        distinct = x[np.append(True, x[1:] > x[:-1])[: len(x)]]
        copies = np.searchsorted(x, own.repeated, "right") - np.searchsorted(x, own.repeated)
        repeats = np.append(0, copies.cumsum())[np.searchsorted(own.repeated, own.edges, "right")]
        below = np.searchsorted(x, own.edges, "right") - repeats
        tallies.append(_Tally(most, _least_keys(distinct, most), below))
    return np.array(tallies, object)


def _least_keys(distinct: Floats, most: int) -> Floats:
    if len(distinct) <= most:
        return distinct
    keys = value_keys(distinct)
    return distinct[keys < np.partition(keys, most)[most]]


def _stand_in(tally: _Tally, bins: _Bins, sample: Floats) -> Floats:
    """As many values as `sample`, with its gaps, whose distinct ones have the right quantiles."""
    seen = ~np.isnan(sample)
    values, count = np.union1d(tally.listed, bins.edges[[0, -1]]), int(seen.sum())
    ranks = np.arange(len(values), dtype=float)
    if len(tally.listed) == tally.most:
        distinct = tally.most * 2.0**64 / float(value_keys(tally.listed).max())
        below = tally.below + np.searchsorted(bins.repeated, bins.edges, "right")
        if below[-1] < distinct * (1 + 4 / np.sqrt(tally.most)):
            values, ranks = bins.edges, below * 1.0
    if len(values) > count or len(tally.listed) == tally.most:
        values = np.interp(np.linspace(ranks[0], ranks[-1], count), ranks, values)
    column = sample.copy()
    column[seen] = np.resize(values, count)
    return column
