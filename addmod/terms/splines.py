"""Natural and cyclic cubic splines, linear terms and factors, many terms at a time."""

from __future__ import annotations

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.runtime.compiled import bare_kernel
from addmod.terms.cells import orthonormalize
from addmod.terms.pieces import Kind, Pieces, blank_on_edges

DEFAULT_DF = 4.0


def column_count(kind: Kind, edge_count: int, missing: bool) -> int:
    """The width of a term. The constant is left out, and a cyclic term's ends are one knot."""
    return edge_count - 1 - (kind in (Kind.CYCLIC, Kind.FACTOR, Kind.CONSTANT)) + missing


def spline_pieces(
    kind: Kind,
    edges: Floats,
    missing: bool,
    x: Floats,
    variables: Ints,
    weights: Floats,
    *,
    df: float | None,
    fx: bool,
    adaptive: bool,
) -> Pieces:
    """Terms of one shape, on the knots or levels in `edges`. The weights add up to one.

    An `adaptive` penalty weighs the squared curvature by the knots' spacing to the power 1.5.
    A skewed variable's curve may then bend where the data are, and not only along their tail.
    """
    count, spans = len(edges), edges.shape[1] - 1
    width = column_count(kind, spans + 1, missing)
    pieces = blank_on_edges(kind, edges, missing, width)
    if width == 0:
        return pieces
    cubics = pieces.cubics.reshape(count, width, spans + missing, 4)
    if missing:
        cubics[:, 0, spans, 0] = 1.0
    if kind in (Kind.FACTOR, Kind.CONSTANT):
        levels = np.arange(1, spans)
        cubics[:, levels - 1 + missing, levels, 0] = 1.0
    else:
        widths = (edges[:, 1:] - edges[:, :-1]) / (edges[:, -1:] - edges[:, :1])
        _fill_b_splines(widths, kind == Kind.CYCLIC, int(missing), np.empty((2, spans)), cubics)

    sums = pieces.power_sums(np.arange(count), x, variables, weights).reshape(count, -1, 7)
    flat, gain = cubics.reshape(count, width, -1), pieces.gain.reshape(count, width)
    orthonormalize(flat, sums, np.empty(flat.shape[2]), gain)

    roughness = pieces.roughness.reshape(count, width)
    free = missing + (kind in (Kind.LINEAR, Kind.SPLINE))
    if width > free and fx:
        roughness[:, free:] = 1.0
    elif width > free:
        curved = cubics[:, free:, :spans]
        if kind == Kind.FACTOR:
            root = curved[..., 0] - curved[..., 0].mean(axis=2, keepdims=True)
        else:
            root = _curvature_root(curved, widths ** (-0.75 if adaptive else -1.5))
        rotation, roughness[:, free:], gain[:, free:] = order_by_roughness(root, gain[:, free:])
        flat[:, free:] = rotation @ flat[:, free:]
        if kind != Kind.FACTOR:
            gain *= gains_for(roughness, gain, (DEFAULT_DF if df is None else df) + missing)
    pieces.trace[:] = gain.sum(axis=1)
    return pieces


def order_by_roughness(root: Floats, alive: Floats) -> tuple[Floats, Floats, Floats]:
    """The rotation that makes the penalty `root root'` diagonal, smoothest column first.

    Also returns each new column's roughness, relative to the smoothest, and whether it is alive.
    The SVD of the root keeps small eigenvalues that skewed knots would cost the penalty itself.
    """
    vectors, values, _ = np.linalg.svd(root, full_matrices=False)
    rotation = vectors.transpose(0, 2, 1)[:, ::-1]
    alive = ((rotation**2 @ alive[:, :, None])[..., 0] > 0.5).astype(np.float64)
    squares = np.where(alive > 0, np.maximum(values[:, ::-1], 1e-15 * values[:, :1]) ** 2, np.inf)
    least = np.clip(squares.min(axis=1, keepdims=True), 1e-300, 1e300)
    return rotation * alive[:, :, None], np.where(alive > 0, squares / least, 1.0), alive


def gains_for(roughness: Floats, alive: Floats, df: float) -> Floats:
    """1 / (1 + s roughness), with each term's s such that its live gains add up to `df`."""
    low, step = np.full((len(roughness), 1), -80.0), 100.0
    for _ in range(36):
        step /= 2
        gains = 1 / (1 + np.exp(low + step) * roughness)
        low += step * ((gains * alive).sum(axis=1, keepdims=True) > df)
    return gains


def _curvature_root(cubics: Floats, by_span: Floats) -> Floats:
    """Rows whose inner products are the integrals of f'' g'', if `by_span` is width^-1.5."""
    scale = by_span[:, None, :]
    mean, tilt = 2 * cubics[..., 2] + 3 * cubics[..., 3], np.sqrt(3) * cubics[..., 3]
    return np.concatenate([mean * scale, tilt * scale], axis=2)


@bare_kernel
def _fill_b_splines(widths: Floats, cyclic: bool, skip: int, inner: Floats, cubics: Floats) -> None:
    """Write the straight line (unless cyclic), then the B-spline of each interior knot.

    B-splines stay well conditioned however uneven the knots. Each is found from its control
    polygon, which is one at its own knot's Greville point: a span's inner Bezier points lie on the
    polygon, and continuity of the slope then fixes the value at each knot.
    """
    spans = widths.shape[1]
    for term in range(len(widths)):
        h, first = widths[term], skip
        for c in range(spans):
            left = (h[c] - h[c - 1]) / 3 if cyclic or c > 0 else 0.0
            right = (h[(c + 1) % spans] - h[c]) / 3 if cyclic or c < spans - 1 else 0.0
            reach = 1.0 / (h[c] + right - left)
            inner[0, c], inner[1, c] = (h[c] / 3 - left) * reach, (2 * h[c] / 3 - left) * reach
        if not cyclic:
            position = 0.0
            for c in range(spans):
                cubics[term, first, c, 0], cubics[term, first, c, 1] = position, h[c]
                position += h[c]
            first += 1
        for knot in range(1, spans):
            bezier = cubics[term, first + knot - 1]
            bezier[knot - 1, 1], bezier[knot - 1, 2] = inner[0, knot - 1], inner[1, knot - 1]
            bezier[knot, 1], bezier[knot, 2] = 1.0 - inner[0, knot], 1.0 - inner[1, knot]
            for c in range(0 if cyclic else 1, spans):
                before = c - 1 if c > 0 else spans - 1
                value = h[c] * bezier[before, 2] + h[before] * bezier[c, 1]
                bezier[c, 0] = bezier[before, 3] = value / (h[before] + h[c])
            for c in range(spans):
                b0, b1, b2, b3 = bezier[c, 0], bezier[c, 1], bezier[c, 2], bezier[c, 3]
                bezier[c, 1] = 3 * (b1 - b0)
                bezier[c, 2] = 3 * (b0 - 2 * b1 + b2)
                bezier[c, 3] = b3 - b0 + 3 * (b1 - b2)
