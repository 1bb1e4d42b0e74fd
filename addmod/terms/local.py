"""Nadaraya-Watson, local linear and users' own smoothers, at a cost linear in the rows.

The rows are binned onto nodes, the smoother runs on the nodes, and its result is interpolated.
"""

from __future__ import annotations

from typing import Protocol

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.errors import LimitError, OptionError
from addmod.runtime.compiled import bare_kernel
from addmod.runtime.grams import gram_root
from addmod.terms.pieces import Kind, Pieces, blank_on_edges, cell_grams, cell_roots

_CELLS_PER_BANDWIDTH = 2
_MARGIN_CELLS = 3
_MOST_CELLS = 600
_USER_NODES = 200
# Directions that the smoother damps below this are left out.
_SMALLEST_GAIN = 1e-4


class Smoother(Protocol):
    """What `bs=` needs of your own smoother."""

    def smooth(self, x: Floats, y: Floats, weights: Floats) -> Floats:
        """Smooth each column of `y` against `x`, linearly in `y`, and return the fitted values.

        `x` is increasing and distinct; `weights` says how many rows each value stands for.
        """


def kernel_pieces(
    x: Floats, weights: Floats, *, linear: bool, h: float | None, df: float | None, label: str
) -> Pieces:
    """A Gaussian-kernel smoother. The weights add up to one."""
    seen = ~np.isnan(x)
    ordered, missing = np.sort(x[seen]), not seen.all()

    def operator(bandwidth: float) -> tuple[Floats, Floats, Floats]:
        edges = _cell_edges(ordered, bandwidth, label)
        sums = _power_sums(edges, missing, x, weights)
        return edges, sums, _kernel_operator(ordered, edges, sums, bandwidth, linear)

    if h is None:
        count = len(ordered)
        variance = np.cov(x[seen], aweights=weights[seen], ddof=0) * count / (count - 1)
        # One wild value would stretch the bandwidth over all the others.
        spread, robust = (
            np.sqrt(variance),
            np.ptp(np.quantile(np.unique(ordered), [0.25, 0.75])) / 1.349,
        )
        h = 1.06 * float(robust if spread > 200 * robust else spread) * count**-0.2
        if df is not None:
            # The trace is close to linear in 1 / h, so that this converges in a few steps.
            for _ in range(20):
                _, sums, matrix = operator(h)
                ratio = (_trace(matrix, sums) - 1 - linear + 1e-3) / (max(df - linear, 0) + 1e-3)
                if abs(ratio - 1) < 1e-4 or h * ratio < np.ptp(ordered) / 200:
                    break
                h *= ratio**0.8
    edges, sums, matrix = operator(h)
    return _factorize(edges, missing, sums, matrix)


def user_pieces(x: Floats, weights: Floats, smoother: Smoother, label: str) -> Pieces:
    """The user's smoother, probed once on linearly binned values."""
    seen = ~np.isnan(x)
    nodes, missing = np.unique(x[seen]), not seen.all()
    if len(nodes) > _USER_NODES:
        even = np.linspace(0, 1, _USER_NODES // 2)
        by_value = np.searchsorted(nodes, nodes[0] + even[:-1] * (nodes[-1] - nodes[0]))
        nodes = nodes[np.union1d(np.round(even * (len(nodes) - 1)).astype(int), by_value)]
    sums, spans = _power_sums(nodes, missing, x, weights), np.arange(len(nodes) - 1)
    hats: Floats = np.zeros((len(nodes), len(spans), 4))
    hats[spans, spans, :2], hats[spans + 1, spans, 1] = (1.0, -1.0), 1.0
    hats = hats.reshape(len(nodes), -1)
    mass = hats @ sums[: len(spans), :4].ravel()
    if not callable(getattr(smoother, "smooth", None)):
        raise OptionError(f"The smoother of {label} needs a method smooth(x, y, weights).")
    matrix = np.asarray(smoother.smooth(nodes.copy(), np.eye(len(nodes)), mass * len(x)), float)
    if matrix.shape != (len(nodes),) * 2 or not np.isfinite(matrix).all():
        raise OptionError(f"The smoother of {label} must return finite values in the shape of y.")
    return _factorize(nodes, missing, sums, hats.T @ (matrix / mass) @ hats)


def _power_sums(edges: Floats, missing: bool, x: Floats, weights: Floats) -> Floats:
    return blank_on_edges(Kind.LOCAL, edges[None], missing, 0).term_sums(0, x, weights)


def _cell_edges(ordered: Floats, bandwidth: float, label: str) -> Floats:
    """Cells of equal width near the data. A wide gap is one cell."""
    span = ordered[-1] - ordered[0]
    count = max(int(np.ceil(min(span / bandwidth * _CELLS_PER_BANDWIDTH, 1e15))), 4)
    occupied = np.floor((ordered - ordered[0]) / span * count)
    occupied = occupied[np.diff(occupied, prepend=-1) > 0]
    near = occupied[:, None] + np.arange(-_MARGIN_CELLS, _MARGIN_CELLS + 2)
    steps = np.unique(np.clip(near, 0, count))
    if len(steps) > _MOST_CELLS:
        raise LimitError(
            f"The bandwidth of {label}, {bandwidth:.3g}, is too small for its range, {span:.3g}. "
            "Raise h, transform the variable, or use a spline."
        )
    edges = ordered[0] + steps / count * span
    # Under a heavy tail most rows share a cell, whose slope then needs a finer one.
    for _ in range(4):
        crowded = np.flatnonzero(np.diff(np.searchsorted(ordered, edges)) > len(ordered) / 3)
        edges = np.union1d(edges, (edges[crowded] + edges[crowded + 1]) / 2)
    return edges


def _kernel_operator(
    ordered: Floats, edges: Floats, sums: Floats, bandwidth: float, linear: bool
) -> Floats:
    """The matrix that takes a residual's moments in each cell to its smooth's cubics."""
    widths = np.diff(edges)
    cells = len(widths)
    stops = np.searchsorted(ordered, edges[1:])
    stops[-1] = len(ordered)
    t = np.empty((cells, 4))
    _choose_nodes(ordered, edges, stops, t)
    lagrange = np.linalg.inv(t[:, :, None] ** np.arange(4))  # cell by power by node
    mass = np.einsum("cpn,cp->cn", lagrange, sums[:cells, :4])
    heavy = (np.abs(mass) > 1e-9 * sums[:cells, :1]).ravel()
    nodes = ((edges[:-1, None] - edges[0] + t * widths[:, None]) / bandwidth).ravel()

    distance, mass = nodes[heavy] - nodes[:, None], mass.ravel()[heavy]
    exponent = distance**2 / 2
    kernel = np.exp(exponent.min(axis=1, keepdims=True) - exponent)
    kernel /= (kernel @ mass)[:, None]
    if linear:
        mean = ((kernel * distance) @ mass)[:, None]
        distance -= mean
        variance = np.abs((kernel * distance**2) @ mass)[:, None]
        # Where the weight rests on one value, the slope is unknown and the fit stays level.
        kernel *= 1 - mean * distance / (variance + 1e-7 * mean**2 + 1e-12)
    on_nodes = np.zeros((4 * cells, 4 * cells))
    on_nodes[:, heavy] = kernel
    reading = (lagrange @ on_nodes.T.reshape(cells, 4, -1)).reshape(4 * cells, -1).T
    matrix = lagrange @ reading.reshape(cells, 4, -1)
    for gap in np.flatnonzero(widths > 1.01 * bandwidth / _CELLS_PER_BANDWIDTH):
        matrix[gap] = 0.0
        matrix[gap, 0] = matrix[gap - 1].sum(axis=0)
        matrix[gap, 1] = matrix[gap + 1, 0] - matrix[gap, 0]
    return matrix.reshape(4 * cells, -1)


@bare_kernel
def _choose_nodes(ordered: Floats, edges: Floats, stops: Ints, t: Floats) -> None:
    """Four well-spread nodes in each cell: at data values, so that sparse cells are exact."""
    for c in range(len(t)):
        values = ordered[stops[c - 1] if c else 0 : stops[c]]
        for node in range(4):
            best = 0.0
            for i in range(len(values) + 7):
                if i < len(values):
                    place, score = (values[i] - edges[c]) / (edges[c + 1] - edges[c]), 1.0
                else:
                    place, score = (i - len(values)) / 6, 1e-3
                for earlier in range(node):
                    score *= abs(place - t[c, earlier])
                if score > best:
                    best, t[c, node] = score, place


def _trace(matrix: Floats, sums: Floats) -> float:
    cells = len(matrix) // 4
    blocks = np.einsum("cpcq->cpq", matrix.reshape(cells, 4, cells, 4))
    return float((blocks * cell_grams(sums[:cells])).sum())


def _factorize(edges: Floats, missing: bool, sums: Floats, matrix: Floats) -> Pieces:
    """Write the centred smoother as readers of the residual, and orthonormal columns."""
    if missing:
        matrix = np.pad(matrix, (0, 4))
        matrix[-4, -4] = 1 / sums[-1, 0]
    trace, cells = _trace(matrix, sums), len(sums)
    matrix[::4] -= sums[:, :4].ravel() @ matrix
    roots = cell_roots(sums)

    def rooted(cubics: Floats) -> Floats:
        return (roots @ cubics.reshape(cells, 4, -1)).reshape(4 * cells, -1)

    outputs = rooted(matrix.T).T
    root = gram_root((whole := rooted(outputs)).T @ whole, 1e-4 * _SMALLEST_GAIN**2)
    squares, vectors = np.linalg.eigh(root.T @ root)
    kept = np.flatnonzero(squares > _SMALLEST_GAIN**2)[::-1]
    gains = np.sqrt(squares[kept])
    cubics = outputs @ (root @ vectors[:, kept] / gains**2)
    reading = rooted(cubics).T @ rooted(matrix)
    feedback = rooted(reading.T).T @ rooted(cubics) - np.eye(len(kept))

    pieces = blank_on_edges(Kind.LOCAL, edges[None], missing, len(kept))
    pieces.cubics[:] = cubics.T.ravel()
    pieces.readers[:] = np.hstack([reading, feedback]).ravel()
    pieces.gain[:], pieces.trace[:] = 1.0, trace
    # A symmetric smoother with these gains would have this penalty.
    roughness = 1 / np.minimum(gains, 0.98) - 1
    pieces.roughness[:] = roughness / roughness.min(initial=np.inf)
    return pieces
