"""A reproducing kernel's centred eigenfunctions on the training rows, as piecewise cubics.

The kernel is interpolated on cells, which are refined until its functions are reproduced. The
rows then enter through their power sums alone, so that nothing is n by n.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.errors import FormulaError, OptionError
from addmod.formula import SmoothOptions
from addmod.runtime.grams import gram_root
from addmod.terms.cells import orthonormalize
from addmod.terms.kernels import Kernel
from addmod.terms.pieces import Kind, Pieces, blank_on_edges, cell_roots
from addmod.terms.splines import DEFAULT_DF, gains_for

# Far outliers take the leading eigenvalues, and would leave no columns for the other rows.
LEAST_RANK = 9

_FIRST_CELLS = 16
_LONGEST_RANGE = 8  # in interquartile ranges; a million normal values span about 7
_ROUNDING = 1e-14
# Lobatto's nodes in a cell, and the matrix that takes values there to a cubic's coefficients.
_NODES = np.array([0.0, 0.5 - 0.05**0.5, 0.5 + 0.05**0.5, 1.0])
_TO_CUBIC = np.linalg.inv(_NODES[:, None] ** np.arange(4))
_AT_MIDDLE = 0.5 ** np.arange(4) @ _TO_CUBIC


@dataclass(frozen=True)
class Factor:
    """One term's columns. A function with coefficients c has |f|_H^2 = sum c^2 / eigenvalues."""

    pieces: Pieces
    eigenvalues: Floats
    error: float  # the largest eigenvalue that is left out, over the largest of all


def kernel_factor(
    x: Floats,
    weights: Floats,
    options: SmoothOptions,
    label: str,
    *,
    kernel: Kernel,
    tolerance: float,
    max_rank: int,
) -> Factor:
    """The weights add up to one. Missing values are a point apart, with the kernel's variance."""
    _check_options(options, label)
    distinct = np.unique(x)
    missing = bool(np.isnan(distinct[-1]))
    distinct = distinct[: len(distinct) - missing]
    max_rank = max_rank if options.k is None else options.k - 1
    share = 0.0 if kernel.function else _rank_share(distinct)
    eased = _blend(distinct, share) if share else distinct

    cells = _FIRST_CELLS
    while True:
        edges, exact = _edges(distinct, cells, share)
        places = np.interp(edges, distinct, eased) if share else edges
        sums = blank_on_edges(Kind.HILBERT, edges[None], missing, 0).term_sums(0, x, weights)
        seen = sums[: len(edges) - 1]
        gram, lost = _interpolate(kernel, places, seen[:, 0], label)
        cubics, eigenvalues = _eigenfunctions(gram, seen, label)
        largest = eigenvalues[0] if len(eigenvalues) else np.inf
        lost = 0.0 if exact else lost / largest
        if lost <= tolerance or cells >= max_rank:
            break
        cells = min(2 * cells, max_rank)

    rank = max(int((eigenvalues > tolerance * largest).sum()), LEAST_RANK)
    rank = min(rank, max_rank, len(eigenvalues), len(distinct) - 1)
    error = max(lost, eigenvalues[rank:].max(initial=0.0) / largest)
    straight = rank > 0 and _straightness(places, seen, cubics[0]) > 0.998
    cubics, eigenvalues = cubics[:rank], eigenvalues[:rank]
    if missing:
        cubics = np.pad(cubics, ((1, 0), (0, 1), (0, 0)))
        cubics[0, -1, 0] = 1.0
        eigenvalues = np.append(sums[-1, 0] * (eigenvalues.sum() or 1.0), eigenvalues)
    pieces = blank_on_edges(Kind.HILBERT, edges[None], missing, len(cubics))
    if len(cubics):
        pieces.cubics[:] = cubics.ravel()
        flat = pieces.cubics.reshape(1, len(cubics), -1)
        orthonormalize(flat, sums[None], np.empty(flat.shape[2]), pieces.gain[None])
        _set_smoothness(pieces, eigenvalues, missing + straight, options)
    return Factor(pieces, eigenvalues, float(error))


def _check_options(options: SmoothOptions, label: str) -> None:
    given = {"knots": options.knots, "fx": options.fx, "df": options.df and not options.keep}
    for name in filter(given.get, given):
        raise FormulaError(
            f"{name}= does not apply to {label}, whose smoothness the kernel and rho set. "
            'For a spline, add bs="cr".'
        )


def _rank_share(distinct: Floats) -> float:
    """How far a built-in kernel's scale moves from values to ranks: 0 unless the tails are long.

    Scaled by its range alone, a covariate with an outlier would have all other rows at one point.
    """
    if len(distinct) < 4:
        return 0.0
    lower, upper = np.quantile(distinct, [0.25, 0.75])
    return float(max(0.0, 1 - _LONGEST_RANGE * (upper - lower) / np.ptp(distinct)) / 2)


def _blend(distinct: Floats, share: float) -> Floats:
    """From 0 to 1, by rank for `share` of the way and by value for the rest."""
    values = (distinct - distinct[0]) / np.ptp(distinct)
    return (1 - share) * values + np.linspace(0, share, len(distinct))


def _edges(distinct: Floats, cells: int, share: float) -> tuple[Floats, bool]:
    """Cells that are narrow in both value and rank, and whether every value is an edge."""
    low, high = distinct[0], distinct[-1]
    if len(distinct) <= cells + 1:
        even = np.linspace(low, high, _FIRST_CELLS + 1)[1:-1]
        after = np.searchsorted(distinct, even)
        in_gap = distinct[after] - distinct[after - 1] > (high - low) / _FIRST_CELLS
        return np.union1d(distinct, even[in_gap]), True
    blend, even = _blend(distinct, 0.5), np.linspace(0, 1, cells + 1)
    edges = np.interp(even, blend, distinct)
    if share:  # A cell that reaches into a wide gap would leave its rows no room.
        after = np.searchsorted(blend, even[1:-1])
        wide = blend[after] - blend[after - 1] > 0.25 / cells
        edges = np.concatenate([edges, distinct[after[wide] - 1], distinct[after[wide]]])
    return np.unique(edges), False


def _node_places(cells: int) -> Ints:
    """Cell by node. Neighbours share a node, so that every function is continuous."""
    return 3 * np.arange(cells)[:, None] + np.arange(4)


def _interpolate(kernel: Kernel, edges: Floats, mass: Floats, label: str) -> tuple[Floats, float]:
    """The kernel on the nodes, and the mean square that interpolation may lose of a unit function.

    The loss is measured in the middle of each cell, where it is largest.
    """
    steps = np.array([*_NODES[:2], 0.5, _NODES[2]])
    points = np.append(edges[:-1, None] + np.diff(edges)[:, None] * steps, edges[-1])
    gram, cells = kernel.gram(points, label), np.arange(len(mass))
    is_node = np.arange(len(points)) % 4 != 2
    misses = np.zeros((len(mass), len(points)))
    misses[cells[:, None], 4 * cells[:, None] + np.arange(5)] = np.insert(_AT_MIDDLE, 2, -1.0)
    misses *= np.sqrt(mass)[:, None]
    return gram[is_node][:, is_node], float(np.abs(misses @ gram @ misses.T).sum(axis=1).max())


def _eigenfunctions(gram: Floats, sums: Floats, label: str) -> tuple[Floats, Floats]:
    """Function by cell by power, and the eigenvalues, from the largest down to rounding error."""
    cells, size = len(sums), np.abs(gram).max()
    places = _node_places(cells)
    shares = np.bincount(places.ravel(), (sums[:, :4] @ _TO_CUBIC).ravel())
    shares = shares / shares.sum()
    gram = gram - shares @ gram
    gram -= (gram @ shares)[:, None]
    if np.abs(gram).max() <= _ROUNDING * size:
        return np.zeros((0, len(sums), 4)), np.zeros(0)
    root = gram_root(gram, _ROUNDING * size / 10)
    if np.abs(root @ root.T - gram).max() > 1e-6 * size:
        raise OptionError(f"The kernel is not positive semidefinite over the range of {label}.")

    cubics = _TO_CUBIC @ root[places]  # cell by power by function
    on_rows = (cell_roots(sums) @ cubics).reshape(4 * cells, -1)
    values, vectors = np.linalg.eigh(on_rows.T @ on_rows)
    kept = np.flatnonzero(values > _ROUNDING * size)[::-1]
    functions = cubics @ (vectors[:, kept] / np.sqrt(values[kept]))
    return functions.transpose(2, 0, 1), values[kept]


def _set_smoothness(pieces: Pieces, eigenvalues: Floats, free: int, options: SmoothOptions) -> None:
    """The refit's prior is the kernel's, but for `free` columns: a missing level and a line."""
    if len(eigenvalues) > free:
        pieces.roughness[free:] = eigenvalues[free] / eigenvalues[free:]
    if options.keep:  # rho could set the term to zero, so it is smoothed as a spline would be.
        df = options.df or DEFAULT_DF
        pieces.gain[:] *= gains_for(pieces.roughness[None], pieces.gain[None], df)[0]
    pieces.trace[:] = pieces.gain.sum()


def _straightness(edges: Floats, sums: Floats, cubics: Floats) -> float:
    """The squared correlation of a centred function with x."""
    line, u = np.zeros_like(cubics), (edges - edges[0]) / (edges[-1] - edges[0])
    line[:, 0], line[:, 1] = u[:-1], np.diff(u)
    line[:, 0] -= (line * sums[:, :4]).sum() / sums[:, 0].sum()
    rooted = (cell_roots(sums) @ np.stack([line, cubics], axis=2)).reshape(-1, 2)
    products = rooted.T @ rooted
    return float(products[0, 1] ** 2 / (products[0, 0] * products[1, 1] + 1e-300))
