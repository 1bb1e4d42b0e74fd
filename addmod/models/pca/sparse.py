"""Sparse components by the truncated power method (Yuan and Zhang, 2013), one after another."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.copula.repair import leading_axes
from addmod.runtime.progress import progress

_MOST_STEPS = 30
_TOLERANCE = 1e-4  # on the relative rise in variance
_COUNT_RATIO = 1.25
_NOISE_THRESHOLD = 2.0  # standard errors of a correlation


def sparse_axes(
    matrix: Floats, nobs: int, counts: Sequence[int | None], folds: Sequence[tuple[Floats, int]]
) -> Floats:
    """A column for each of `counts`: the number of nonzeros, or None to cross-validate it.

    Each fold is the matrix of its training rows, and their number. The matrices are overwritten.
    """
    axes = np.zeros((len(matrix), 0))
    for count in progress(counts, "Components", len(counts)):
        count = count or _choose_count(matrix, nobs, folds)
        # Neighbouring counts are further starts, which help past local optima.
        tried = np.clip([count, count // 2, 2 * count], 1, len(matrix))
        starts = _best_axes(matrix, _starts(matrix, nobs), tried)
        found, variances = _power_steps(matrix, starts, np.full(len(tried), count))
        support = np.flatnonzero(found[:, variances.argmax()])
        axis = np.zeros(len(matrix))
        axis[support] = leading_axes(matrix[np.ix_(support, support)], 1)[1][:, 0]
        axes = np.column_stack([axes, axis])
        new = np.linalg.qr(axes)[0][:, -1]
        for each in (matrix, *(training for training, _ in folds)):
            _project_out(each, new)
    return axes


def _choose_count(matrix: Floats, nobs: int, folds: Sequence[tuple[Floats, int]]) -> int:
    """The fewest nonzeros whose held-out variance is within a standard error of the best."""
    size = len(matrix)
    steps = int(np.ceil(np.log(size) / np.log(_COUNT_RATIO))) + 1
    counts = np.unique(np.rint(np.append(np.geomspace(1, size, steps), np.arange(1, 13)))).astype(
        int
    )
    counts = counts[counts <= size]
    starts = [_starts(*fold) for fold in folds]

    def validate(counts: Ints) -> Floats:
        pairs = zip(folds, starts, strict=True)
        return np.array([_held_out(matrix, nobs, *fold, start, counts) for fold, start in pairs])

    best = _first_near_best(validate(counts))
    low, high = counts[max(best - 1, 0)], counts[min(best + 1, len(counts) - 1)]
    if high - low <= 2:
        return int(counts[best])
    counts = np.unique(np.rint(np.linspace(low, high, 12))).astype(int)
    return int(counts[_first_near_best(validate(counts))])


def _first_near_best(held_out: Floats) -> int:
    deficits = held_out[:, [held_out.mean(axis=0).argmax()]] - held_out
    errors = deficits.std(axis=0, ddof=1) / np.sqrt(len(held_out))
    return int(np.argmax(deficits.mean(axis=0) <= errors))


def _held_out(
    whole: Floats, nobs: int, training: Floats, rows: int, starts: Floats, counts: Ints
) -> Floats:
    """The variance that the held-out rows add. Ranks within a small fold would be biased."""
    axes = _best_axes(training, starts, counts)
    own, overall = ((axes * (each @ axes)).sum(axis=0) for each in (training, whole))
    return np.asarray(own + (overall - own) * nobs / (nobs - rows))


def _starts(matrix: Floats, nobs: int) -> Floats:
    """The dense component, and that of the correlations which stand out from noise.

    With far more variables than rows, the dense one may itself be mostly noise.
    """
    bar = _NOISE_THRESHOLD / np.sqrt(nobs)
    denoised = matrix - np.clip(matrix, -bar, bar).astype(matrix.dtype)
    return np.hstack([leading_axes(each, 1)[1] for each in (matrix, denoised)])


def _best_axes(matrix: Floats, starts: Floats, counts: Ints) -> Floats:
    """For each count, the better result from the two starts."""
    axes, variances = _power_steps(matrix, starts.repeat(len(counts), axis=1), np.tile(counts, 2))
    second = variances[len(counts) :] > variances[: len(counts)]
    return axes[:, np.arange(len(counts)) + second * len(counts)]


def _power_steps(matrix: Floats, starts: Floats, counts: Ints) -> tuple[Floats, Floats]:
    """Multiply and truncate each column until its variance stops rising."""
    axes, variances = _truncate(starts, counts), np.full(len(counts), -np.inf)
    moving = np.arange(len(counts))
    for _ in range(_MOST_STEPS):
        images = matrix @ axes[:, moving].astype(matrix.dtype)
        reached = (axes[:, moving] * images).sum(axis=0)
        rising = reached - variances[moving] > _TOLERANCE * np.abs(reached)
        variances[moving], moving = reached, moving[rising]
        if not len(moving):
            break
        axes[:, moving] = _truncate(images[:, rising] + 1e-9 * axes[:, moving], counts[moving])
    return axes, variances


def _truncate(vectors: Floats, counts: Ints) -> Floats:
    """Keep the largest entries of each column, and scale it to unit length."""
    sizes = np.abs(vectors)
    least = np.sort(sizes, axis=0)[-counts, np.arange(len(counts))]
    above, tied = sizes > least, sizes == least
    kept = above | (tied & (tied.cumsum(axis=0) <= counts - above.sum(axis=0)))
    vectors = np.where(kept, vectors, 0.0)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=0), float)


def _project_out(matrix: Floats, axis: Floats) -> None:
    image = matrix @ axis
    image -= (axis @ image) / 2 * axis
    support = np.flatnonzero(axis)
    change = np.outer(axis[support], image)
    matrix[support] -= change
    matrix[:, support] -= change.T
