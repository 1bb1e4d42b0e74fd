"""Differences that involve the levels' effects: between a factor's levels, and between rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.engine.mixed.layout import Design, Place
from addmod.errors import DataError
from addmod.formula import NewRows
from addmod.inference.fit import Fit, Linear
from addmod.models.mixed.posterior import LevelPosterior, dense_columns, widened
from addmod.models.mixed.record import MixedRecord
from addmod.models.spam.contrasts import NO_RATIO, NO_ROWS, ContrastOptions
from addmod.models.spam.curves import EffectOptions, check_reference, no_slope, with_interval

_ROWS_AT_ONCE = 5000


def factor_table(
    record: MixedRecord,
    posterior: LevelPosterior,
    fit: Fit,
    place: Place,
    codes: Floats,
    base: Floats | None,
    shown: pd.DataFrame,
    options: EffectOptions,
) -> pd.DataFrame:
    """`effect` for a large factor. A simultaneous band follows Sidak's rule."""
    label, group = place.part.term.label, record.layout.groups[place.group]
    if options.derivative:
        raise no_slope(label)

    def design(x: Floats) -> Design:
        own = np.nan_to_num(x, nan=group.levels - 1) if group.has_missing else x
        return posterior.level_design(place, own, np.ones(1))

    if base is None:
        found = posterior.combinations(fit, design(codes), record.effects, 0.0)
    else:
        check_reference(design(base).values, label)
        sides = design(codes), design(base.repeat(len(codes)))
        estimate = sides[0].times(record.effects) - sides[1].times(record.effects)
        found = _difference(posterior, fit, sides, 0.0, estimate)
    count = max(int((found.variance > 0).sum()), 1) if options.simultaneous else 1
    ends = found.interval(1 - (1 - options.alpha) ** (1 / count))
    return shown.assign(**with_interval(found.estimate, ends, exp=options.exp))


def is_same(first: Design, second: Design) -> bool:
    """Whether paired rows have the same effects, which then cancel on the link's scale."""
    values = np.array_equal(first.values, second.values, equal_nan=True)
    return values and bool(((first.places == second.places) | (first.values == 0)).all())


def row_contrast(
    record: MixedRecord,
    posterior: LevelPosterior,
    fit: Fit,
    sides: list[NewRows],
    options: ContrastOptions,
) -> Linear:
    """By the delta method. The sides have equally many rows."""
    extrapolate, average = options.extrapolate, options.average
    designs = [record.design(rows, record.with_levels, extrapolate) for rows in sides]
    if any((np.abs(design.unseen) > 0).any() for design in designs):
        raise DataError(
            "This contrast depends on the effect of a level that the fit did not see. To compare "
            "at the average level, leave the grouping columns out of both tables."
        )
    eta = np.array([record.predictor(rows, extrapolate)[0] for rows in sides])
    values, slopes = eta, np.ones_like(eta)
    if options.on_mean:
        values, slopes = record.family.mean(eta), record.family.slope(eta)
    used = np.flatnonzero(~np.isnan(eta.sum(axis=0))) if average else np.arange(eta.shape[1])
    if len(used) == 0:
        raise DataError(NO_ROWS)
    if average:
        values, slopes = values[:, used].mean(axis=1, keepdims=True), slopes / len(used)
    if options.exp and options.on_mean:
        if (values <= 0).any():
            raise DataError(NO_RATIO)
        values, slopes = np.log(values), slopes / values
    designs = [replace(each, values=each.values * own) for each, own in zip(designs, slopes)]
    estimate, parts, dense = values[0] - values[1], [], np.zeros(len(fit.coefs))
    for some in np.array_split(used, -(-len(used) // _ROWS_AT_ONCE)):
        new, base = (dense_columns(fit, record, rows, some, extrapolate) for rows in sides)
        columns = new * slopes[0, some] - base * slopes[1, some]
        if average:
            dense += columns.sum(axis=1)
        else:
            own = designs[0].take(some), designs[1].take(some)
            found = _difference(posterior, fit, own, columns, estimate[some])
            parts.append(np.array([found.shift, found.variance, found.df]))
    if not average:
        return Linear(estimate, *np.hstack(parts))
    new, base = (each.take(used).sums(np.ones(len(used))) for each in designs)
    given = posterior.dispersion * (new - base) @ posterior.system.effects(new - base)
    prior = posterior.dispersion * ((posterior.prior.root.T @ (new - base)) ** 2).sum()
    found = fit.linear((dense - (new - base) @ posterior.loadings)[:, None])
    return widened(fit, replace(found, estimate=estimate), np.array([given]), np.array([prior]))


def _difference(
    posterior: LevelPosterior,
    fit: Fit,
    sides: tuple[Design, Design],
    columns: Floats | float,
    estimate: Floats,
) -> Linear:
    new, base = (each.times(posterior.loadings).T for each in sides)
    system = posterior.system
    given = sum(map(system.row_variances, sides)) - 2 * system.row_covariances(*sides)
    differs = ((sides[0].places != sides[1].places) | (sides[0].values != sides[1].values)).any(0)
    given = posterior.dispersion * np.maximum(given, 0) * differs
    prior = np.sum([posterior.prior_variances(each.values) for each in sides], axis=0)
    return widened(fit, replace(fit.linear(columns - new + base), estimate=estimate), given, prior)
