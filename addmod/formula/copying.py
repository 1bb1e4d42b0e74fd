"""Move the numbers into one array, reading each of them from memory once."""

from __future__ import annotations

from typing import Any

import numpy as np

from addmod.arrays import Bools, Floats
from addmod.runtime.parallel import in_slices

# The first and past-the-last rows of the destination, and the array that fills them.
Piece = tuple[int, int, Any]

# So many floats stay in the cache from being copied until they are checked.
_TILE = 65_536


def _sums(tile: Floats) -> Floats:
    """Sums of rows, which are finite only if the rows are. einsum is fastest, and never warns."""
    return np.einsum("ij->i", tile)


def finite_rows(values: Floats) -> Bools:
    """The rows that are surely finite. One whose sum overflows is not among them."""
    parts = in_slices(lambda a, b: _sums(values[a:b]), len(values), work=values.size / 4)
    return np.isfinite(np.concatenate(parts))


def copy_rows(pieces: list[Piece], out: Floats) -> Bools:
    """Copy pieces into `out`, and return the rows that were copied and are surely finite."""
    tasks = _tiles(pieces, out.shape[1])

    def run(first: int, last: int) -> Floats:
        sums = np.zeros(len(out))
        with np.errstate(all="ignore"):
            for start, stop, span, sources in tasks[first:last]:
                tile = out[start:stop, span]
                if len(sources) == 1:
                    tile[...] = sources[0]
                else:
                    np.concatenate(sources, out=tile)
                sums[start:stop] += _sums(tile)
        return sums

    parts = in_slices(run, len(tasks), work=out.size / 4)
    return np.logical_and.reduce([np.isfinite(part) for part in parts])


def _tiles(pieces: list[Piece], length: int) -> list[tuple[int, int, slice, list[Any]]]:
    """Cut large pieces and join small ones, so that each task moves about one tile."""
    tasks: list[tuple[int, int, slice, list[Any]]] = []
    height = max(1, _TILE // max(length, 1))
    waiting: list[Any] = []
    first = last = 0
    for start, stop, piece in pieces:
        if waiting and (start != last or stop - first > height):
            tasks.append((first, last, slice(None), waiting))
            waiting = []
        if (stop - start) * length <= _TILE:
            first, last = first if waiting else start, stop
            waiting.append(piece)
            continue
        # A source that is stored row by row is read across many columns at a time.
        across = abs(piece.strides[0]) < abs(piece.strides[1])
        rows = min(stop - start, 128) if across else height
        width = _TILE // rows
        for top in range(0, stop - start, rows):
            for left in range(0, length, width):
                span = slice(left, left + width)
                part = piece[top : top + rows, span]
                tasks.append((start + top, start + top + len(part), span, [part]))
    if waiting:
        tasks.append((first, last, slice(None), waiting))
    return tasks


def keep_columns(values: Floats, kept: Bools) -> Floats:
    """`values[:, kept]` in the memory of `values`, which is overwritten."""
    rows, count = len(values), int(kept.sum())
    packed = values.reshape(-1)[: rows * count].reshape(rows, count)
    height = max(1, _TILE // len(kept))
    for top in range(0, rows, height):
        block = values[top : top + height]
        packed[top : top + height] = block[0][kept] if height == 1 else block.compress(kept, axis=1)
    return packed
