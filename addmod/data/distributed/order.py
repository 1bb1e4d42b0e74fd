"""The order of `selection.folds.content_order`, found from two numbers for each row.

Folds dealt along it are those that the same rows get in memory.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.formula import DesignFrame

# Gives a function's value on each partition's frame, by the partition's number.
Gather = Callable[[Callable[[DesignFrame], Any]], dict[int, Any]]


@dataclass(frozen=True)
class _Scaling:
    mean: Floats
    spread: Floats

    def standardized(self, frame: DesignFrame) -> Floats:
        return np.nan_to_num((_matrix(frame) - self.mean[:, None]) / self.spread[:, None])


def gathered_order(gather: Gather, sample: DesignFrame) -> tuple[Ints, dict[int, int]]:
    """The order of all used rows, and how many each partition has."""
    held = _matrix(sample)
    centre = np.nansum(held, axis=1) / np.maximum((~np.isnan(held)).sum(axis=1), 1)
    rows, seen, first, second = np.sum([*gather(partial(_power_sums, centre)).values()], axis=0)
    shift = first / np.maximum(seen, 1)
    mean, spread = centre + shift, np.sqrt(np.maximum(second - shift * first, 0) / rows)
    scaling = _Scaling(mean, np.where(spread > 1e-14 * np.abs(mean), spread, np.inf))

    found = gather(partial(_keys, scaling))
    counts = {number: len(key) for number, (key, _) in found.items()}
    key = np.concatenate([key for key, _ in found.values()])
    order = np.argsort(key)
    if (np.diff(key[order]) > 0).all():
        return order, counts
    slopes = np.sum([each for _, each in found.values()], axis=0) / len(key) / (key.std() or 1.0)
    scores = np.concatenate(list(gather(partial(_scores, scaling, slopes)).values()))
    return np.lexsort((scores, key)), counts


def _matrix(frame: DesignFrame) -> Floats:
    """Several responses count among the variables, and come last."""
    extra = [each for each in (frame.weights, frame.offset) if each is not None]
    responses = frame.response if len(frame.response) > 1 else frame.response[:0]
    return np.vstack([frame.covariates, frame.parametric, *extra, responses])


def _power_sums(centre: Floats, frame: DesignFrame) -> Floats:
    values = _matrix(frame) - centre[:, None]
    sums = (~np.isnan(values)).sum(axis=1), np.nansum(values, 1), np.nansum(values**2, 1)
    return np.array([np.full(len(values), frame.nobs), *sums])


def _keys(scaling: _Scaling, frame: DesignFrame) -> tuple[Floats, Floats]:
    values, count = scaling.standardized(frame), len(frame.response)
    key = frame.response[0] if count == 1 else np.round((values[-count:] ** 2).sum(axis=0), 9)
    return key, values @ key


def _scores(scaling: _Scaling, slopes: Floats, frame: DesignFrame) -> Floats:
    values = scaling.standardized(frame)
    return slopes @ values + 1e-3 * np.einsum("ji,ji->i", values, values)
