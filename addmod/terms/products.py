"""Terms in two variables: `s(x, by=z)` and `ti(a, b)`."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from addmod.arrays import Floats
from addmod.storage.records import storable
from addmod.terms.pieces import Kind, Pieces
from addmod.terms.splines import DEFAULT_DF, gains_for, order_by_roughness


@storable("product")
@dataclass(frozen=True)
class Product:
    """Row-by-row products of one variable's columns with another variable, or with its columns."""

    first: Pieces
    second: Pieces | None  # None: the other variable multiplies as it is, or as an indicator
    level: int  # the level that the indicator marks, or -1
    mixing: Floats
    centre: Floats

    def factors(self, x: Floats, other: Floats, extrapolate: str = "level") -> Floats:
        if self.level >= 0:
            out = np.zeros((self.first.width[0], len(x)))
            rows = other == self.level
            out[:, rows] = self.first.columns(0, x[rows], extrapolate)
            out[:, np.isnan(other)] = np.nan
            return out
        own = self.first.columns(0, x, extrapolate)
        if self.second is None:
            return np.vstack([other, own * other])
        return (own[:, None] * self.second.columns(0, other, extrapolate)).reshape(-1, len(x))

    def columns(self, x: Floats, other: Floats, extrapolate: str = "level") -> Floats:
        return self.mixing @ self.factors(x, other, extrapolate) - self.centre[:, None]


def product_term(
    first: Pieces,
    second: Pieces | None,
    level: int,
    x: Floats,
    other: Floats,
    weights: Floats,
    *,
    df: float | None,
    fx: bool,
) -> tuple[Product, Pieces]:
    """The product with orthonormal columns, and its entry among the pieces."""
    draft = Product(first, second, level, np.zeros((0, 0)), np.zeros(0))
    if second is not None:
        penalty = np.add.outer(first.roughness, second.roughness).ravel()
    else:
        penalty = first.roughness if level >= 0 else np.append(0.0, first.roughness)
    factors = draft.factors(x, other)
    mean = factors @ weights
    factors -= mean[:, None]
    order = np.argsort(penalty > 0, kind="stable")
    mixing, kept = orthonormal_mixing(factors[order], weights, size=np.abs(mean[order]))
    mixing = mixing[:, np.argsort(order)]

    free, width = int((penalty[order][kept] == 0).sum()), len(mixing)
    roughness, gain = np.zeros((1, width)), np.ones((1, width))
    if width > free and fx:
        roughness[:, free:] = 1.0
    elif width > free:
        root = (mixing[free:] * np.sqrt(penalty))[None]
        rotation, roughness[:, free:], _ = order_by_roughness(root, gain[:, free:])
        mixing[free:] = rotation[0] @ mixing[free:]
        gain = gains_for(roughness, gain, DEFAULT_DF + max(free - 1, 0) if df is None else df)
    entry = Pieces.blank(np.array([Kind.PRODUCT]), np.array([0]), np.array([width]))
    entry.roughness[:], entry.gain[:], entry.trace[:] = roughness[0], gain[0], gain.sum()
    return replace(draft, mixing=mixing, centre=mixing @ mean), entry


def orthonormal_mixing(rows: Floats, weights: Floats, size: Floats) -> tuple[Floats, list[int]]:
    """A triangular matrix that makes `rows` orthonormal, and the rows that add something.

    `size` is what centring took from each row, beside which the rest may be rounding error.
    """
    count = len(rows)
    mixing, kept = np.zeros((count, count)), list[int]()
    if count == 0:
        return mixing, kept
    triangle = np.asarray(np.linalg.qr((rows * np.sqrt(weights)).T, mode="r"))
    done = np.zeros((count, len(triangle)))
    for row, column in enumerate(triangle.T):
        rest, combination, rank = column.copy(), np.eye(1, count, row)[0], len(kept)
        for _ in range(2):
            overlap = done[:rank] @ rest
            rest -= overlap @ done[:rank]
            combination -= overlap @ mixing[:rank]
        length = np.linalg.norm(rest)
        if length > 1e-9 * np.linalg.norm(column) + 1e-13 * size[row]:
            done[rank], mixing[rank] = rest / length, combination / length
            kept.append(row)
    return mixing[: len(kept)], kept
