"""Values far beyond all others, as 999 is among values near 1, get a column of their own.

A spline that had to reach them would bend among the other rows to do so.
"""

from __future__ import annotations

import numpy as np

from addmod.arrays import Bools, Floats
from addmod.terms.cells import orthonormalize
from addmod.terms.pieces import Kind, Pieces, blank_on_edges

# A value is far out if the gap before it is this many times the range of the values that remain.
_GAP = 10


def may_have_outliers(edges: Floats) -> Bools:
    """By term, from its knots: whether an end span is wide enough to hold such a gap."""
    ends = np.maximum(edges[:, 1] - edges[:, 0], edges[:, -1] - edges[:, -2])
    return (ends > _GAP * (edges[:, -2] - edges[:, 1])) & (edges.shape[1] > 4)


def inner_knots(x: Floats, edges: Floats) -> Floats:
    """`edges`, with each end drawn in to the last value before a wide gap."""
    values, edges = np.unique(x[~np.isnan(x)]), edges.copy()
    for sign, end, inner, other in (1, -1, -2, 1), (-1, 0, 1, -2):
        tail = np.sort(sign * values)
        tail = tail[tail > sign * edges[inner]]
        wide = np.flatnonzero(np.diff(tail) > _GAP * (tail[:-1] - sign * edges[other]))
        edges[end] = sign * tail[wide[0]] if len(wide) else edges[end]
    return edges


def with_ramps(spline: Pieces, low: float, high: float, x: Floats, weights: Floats) -> Pieces:
    """One spline on the inner knots, with a free straight piece out to each of `low` and `high`."""
    missing, cubics = bool(np.isinf(spline.low[-1])), spline.term_cubics(0)
    inner = np.append(spline.low[: len(spline.low) - missing], spline.bounds[0, 1])
    below, above = int(low < inner[0]), int(high > inner[-1])
    ramps, spans = below + above, len(inner) - 1
    pieces = blank_on_edges(
        Kind.SPLINE, np.union1d(inner, [low, high])[None], missing, len(cubics) + ramps
    )
    new = pieces.term_cubics(0)
    new[ramps:, below : below + spans] = cubics[:, :spans]
    new[ramps:, ramps + spans :] = cubics[:, spans:]
    if below:
        new[0, 0, :2], new[ramps:, 0, 0] = (-1.0, 1.0), cubics[:, 0, 0]
    if above:
        new[below, below + spans, 1], new[ramps:, below + spans, 0] = (
            1.0,
            cubics[:, spans - 1].sum(1),
        )
    sums = pieces.term_sums(0, x, weights)
    flat = pieces.cubics.reshape(1, len(new), -1)
    orthonormalize(flat, sums[None], np.empty(flat.shape[2]), pieces.gain[None])
    pieces.gain[ramps:] *= spline.gain
    pieces.roughness[ramps:], pieces.trace[:] = spline.roughness, pieces.gain.sum()
    return pieces
