"""Tables whose correlations would mislead: constant columns, time series, copied rows and sums."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import linalg

from addmod.arrays import Bools, Floats
from addmod.copula.correlations import standardise
from addmod.copula.estimate import LEAST_ROWS
from addmod.copula.ranks import midranks
from addmod.copula.scores import is_coarse
from addmod.data.copies import row_hashes
from addmod.errors import DataError
from addmod.formula.wording import listing, quote, spelling
from addmod.limits import check_memory

_WORKING_MATRICES = 4
_LEAST_SERIAL_ROWS = 20
# So many variables and rows suffice to show whether the rows are a series.
_SERIAL_VARIABLES = 60
_SERIAL_ROWS = 2000
_SUM_ROWS = 10_000
_LEAST_DISTINCT_ROWS = 10


def check_size(size: int, model: str) -> None:
    """`model` is the subject of a sentence, such as "A graph"."""
    if size < 2:
        raise DataError(
            f"{model} needs at least two variables, not {size}. If the data came from a file, "
            "check the separator that it was read with."
        )
    check_memory(
        _WORKING_MATRICES * 8 * size * size,
        f"{model} of {size:,} variables",
        "Keep fewer variables, such as those that vary most.",
    )


def check_observations(values: Floats, names: Sequence[str], model: str) -> None:
    size, count = values.shape
    check_size(size, model)
    if size == count and np.allclose(values[0], values[:, 0]) and np.allclose(values, values.T):
        raise DataError(
            "The data are a symmetric matrix, not a row for each observation. For a graph of "
            "correlations, use am.Graph.from_correlation(matrix, nobs)."
        )
    if count < LEAST_ROWS:
        raise DataError(f"{model} needs at least {LEAST_ROWS} rows, and there are {count}.")
    scarce = np.count_nonzero(~np.isnan(values), axis=1) < LEAST_ROWS
    constant = np.fmin.reduce(values, axis=1) == np.fmax.reduce(values, axis=1)
    for faulty, fault in (scarce, f"fewer than {LEAST_ROWS} values"), (constant, "only one value"):
        if culprits := [names[position] for position in np.flatnonzero(faulty).tolist()]:
            raise DataError(
                f"A column with {fault} has no correlations: {listing(culprits)}. "
                f"Leave it out, as in '~ . - {spelling(culprits[0])}'."
            )


def serial_correlation(values: Floats) -> float:
    """The median variable's correlation from one row to the next, where it wanders as series do.

    Sorted rows are correlated too, but as a trend plus noise: rows four apart then differ no more
    than neighbours do. In a random walk their squared difference is four times as large.
    """
    values = values[:, :_SERIAL_ROWS]
    sample = values[:: len(values) // _SERIAL_VARIABLES + 1]
    sample = sample[~is_coarse(sample)]
    if values.shape[1] < _LEAST_SERIAL_ROWS or len(sample) < 2:
        return 0.0
    ranks = standardise(midranks(sample))[0]
    steps = np.diff(values, axis=1)
    if (~(steps < 0).any(axis=1) | ~(steps > 0).any(axis=1)).any():
        # The rows are sorted by a variable, and so nearly sorted by its near copies.
        order = standardise(np.arange(values.shape[1], dtype=float)[None])[0]
        ranks = ranks[np.abs(np.nanmean(ranks * order, axis=1)) < 0.99]
    near, far = (_mean_square(ranks[:, lag:] - ranks[:, :-lag]) for lag in (1, 4))
    beyond_chance = 1 + min(5 / np.sqrt(ranks.shape[1]), 0.5)
    correlations = np.sort(np.where(far > beyond_chance * near, 1 - near / 2, 0.0))
    # One series among independent variables does no harm.
    return float(correlations[min(len(ranks) // 2, len(ranks) - 2)]) if len(ranks) > 1 else 0.0


def _mean_square(values: Floats) -> Floats:
    counts = np.maximum(np.count_nonzero(~np.isnan(values), axis=1), 1)
    return np.asarray(np.nansum(values**2, axis=1) / counts)


def check_not_walks(correlation: float, nobs: int) -> None:
    """Refuse a `serial_correlation` that is high, or as high as that of a random walk of `nobs`."""
    if correlation > np.clip(1 - 12 / nobs, 0.55, 0.95):
        raise DataError(
            "Most variables wander from row to row as time series do (their correlation with the "
            f"row before is {correlation:.2f}), so that unrelated ones would be joined. Fit their "
            "differences, as in data.diff() or np.log(prices).diff(). If the rows are independent "
            "all the same, pass independent=True."
        )


def copied_rows(values: Floats) -> Bools:
    """The rows that repeat an earlier one, if chance does not explain the repeats.

    Where rows are equal by chance, as with a few binary variables, still more of them differ in
    just one variable. Copies from a join or a resample have no such near twins.
    """
    if (np.diff(np.sort(values[:3], axis=1)) > 0).all(axis=1).any():  # a variable with no ties
        return np.zeros(values.shape[1], bool)
    # A row's hash is the sum of its cells', so that leaving a variable out is a subtraction.
    multipliers = np.random.default_rng(0).integers(2**62, size=(len(values), 1)) | 1
    cells = multipliers * row_hashes(values.reshape(1, -1)).reshape(values.shape)
    keys = pd.Index(cells.sum(axis=0))
    distinct, missing = ~keys.duplicated(), np.isnan(values)
    copied = ~distinct & (missing.mean(axis=0) < 0.5)
    # Many may give the lowest answer to everything, or the highest.
    for extreme in (np.fmin, np.fmax):
        copied &= ~((values == extreme.reduce(values, axis=1, keepdims=True)) | missing).all(axis=0)
    if not copied.any() or distinct.sum() < _LEAST_DISTINCT_ROWS:
        return np.zeros(len(keys), bool)
    has_twin = np.zeros(distinct.sum(), bool)
    for own in cells[:, distinct]:
        has_twin |= pd.Index(keys.to_numpy()[distinct] - own).duplicated(keep=False)
    return np.asarray(copied & (keys[copied].nunique() > has_twin.sum()))


def check_no_sum(values: Floats, names: Sequence[str]) -> None:
    """Refuse a variable that is an exact combination of others, or their rounded sum or mean."""
    complete = values[:, ~np.isnan(values).any(axis=0)] if np.isnan(values).any() else values
    complete = complete[:, :: max(complete.shape[1] // (_SUM_ROWS + 2 * len(values)), 1)]
    size, count = complete.shape
    if count < size + 10:  # So few rows make some combination fit by chance.
        return
    scores, _, deviations = standardise(complete)
    gram = scores @ scores.T / count + np.diag(np.where(deviations > 0, 1e-12, 1.0))
    factor = linalg.lapack.dpotrf(gram, lower=True)[0]
    for last in np.flatnonzero(factor.diagonal() ** 2 < 1e-3):
        slopes = linalg.solve_triangular(factor[:last, :last].T, factor[last, :last])
        weights = np.append(-slopes, 1.0)
        left = np.std(weights @ scores[: last + 1])
        members = np.flatnonzero(np.abs(weights) > max(1e-3, 20 * left / np.sqrt(count)))
        raw = weights[members] / deviations[members]
        sizes = np.sort(np.abs(raw))
        # The parts of a sum have equal weights. A mean has a larger one than its parts.
        multiple = sizes[-1] / sizes[0]
        plain = sizes[-2] < 1.02 * sizes[0] if len(sizes) > 2 else False
        plain &= min(abs(multiple - 1), abs(multiple / (len(sizes) - 1 or 1) - 1)) < 0.02
        if len(members) > 2 and (left < 1e-7 or plain):
            raise _sum_error([names[member] for member in members.tolist()], raw)


def _sum_error(names: list[str], weights: Floats) -> DataError:
    alone = np.flatnonzero(np.abs(np.sign(weights).sum() - np.sign(weights)) == len(names) - 1)
    total = names.pop(alone[-1] if len(alone) else -1)
    return DataError(
        f"{quote(total)} is a sum or other combination of {listing(names)}. Given it, they all "
        f"depend on each other. Leave it out, as in '~ . - {spelling(total)}'."
    )
