"""A term in two variables, such as `s(x, by=z)` or `ti(a, b)`.

Terms in one variable may number millions, and so lie together in `Pieces`. Every other kind is a
subclass of `Term`, listed in `addmod.terms.registry`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from addmod.arrays import Bools, Floats
from addmod.formula import SmoothOptions
from addmod.terms.pieces import Kind, Pieces
from addmod.terms.splines import DEFAULT_DF, gains_for, order_by_roughness

# Adds `function(x, other, weights)` over all training rows.
Total = Callable[[Callable[[Floats, Floats, Floats], Any]], Any]


@dataclass(frozen=True)
class Request:
    """What the formula says of one term, with the training values of its two variables."""

    label: str
    options: SmoothOptions
    is_pair: bool  # if not, the second variable is that of by=
    level: int  # of a by= factor, or -1
    x: Floats
    other: Floats
    weights: Floats  # they add up to one
    # The columns of the first (0) or second (1) variable alone, on the rows given or on all.
    margin: Callable[[int, SmoothOptions, Bools | None], Pieces]


@dataclass(frozen=True)
class Term:
    """A kind defines raw `factors` and their `penalty`; `mixing` makes them orthonormal."""

    margins: tuple[Pieces, ...]  # of the first variable, then of the second if it is smoothed too
    mixing: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    centre: Floats = field(default_factory=lambda: np.zeros(0))

    description: ClassVar[str] = "products of smooths"
    # Terms of one group learn together how common, large and smooth they are.
    prior_group: ClassVar[int] = 0
    is_orthonormal: ClassVar[bool] = True

    @classmethod
    def draft(cls, request: Request) -> Term | None:
        """The term with its margins, if it is of this kind."""
        raise NotImplementedError

    def factors(self, x: Floats, other: Floats, extrapolate: str = "level") -> Floats:
        """Factor by row."""
        raise NotImplementedError

    @property
    def penalty(self) -> Floats:
        """By factor: the roughness of a unit coefficient."""
        raise NotImplementedError

    def covers(self, other: Floats) -> Floats:
        """By row: what multiplies the curve that `effect` shows."""
        return np.ones(len(other))

    def margin_weights(self, other: Floats, weights: Floats) -> Floats:
        """Those under which the margins are orthonormal."""
        return weights

    def constrained(self, total: Total) -> Term:
        """The term with the constraint that sets it apart from lower terms."""
        return self

    def columns(self, x: Floats, other: Floats, extrapolate: str = "level") -> Floats:
        return self.mixing @ self.factors(x, other, extrapolate) - self.centre[:, None]

    def shown(self, x: Floats, other: Floats | None, extrapolate: str) -> Floats:
        """The columns of what `effect` shows. `other` is None unless that is a surface."""
        assert other is not None
        return self.columns(x, other, extrapolate)

    def orthonormalized(
        self, x: Floats, other: Floats, weights: Floats, options: SmoothOptions
    ) -> tuple[Term, Pieces]:
        """The term with orthonormal columns, smoothest first, and its entry among the pieces."""
        factors, penalty = self.factors(x, other), self.penalty
        mean = factors @ weights
        factors -= mean[:, None]
        order = np.argsort(penalty > 0, kind="stable")
        mixing, kept = orthonormal_mixing(factors[order], weights, size=np.abs(mean[order]))
        mixing = mixing[:, np.argsort(order)]

        free, width = int((penalty[order][kept] == 0).sum()), len(mixing)
        roughness, gain = np.zeros((1, width)), np.ones((1, width))
        if width > free and options.fx:
            roughness[:, free:] = 1.0
        elif width > free:
            root = (mixing[free:] * np.sqrt(penalty))[None]
            rotation, roughness[:, free:], _ = order_by_roughness(root, gain[:, free:])
            mixing[free:] = rotation[0] @ mixing[free:]
            gain = gains_for(roughness, gain, options.df or DEFAULT_DF + max(free - 1, 0))
        entry = Pieces.blank(np.array([Kind.PRODUCT]), np.array([0]), np.array([width]))
        entry.roughness[:], entry.gain[:], entry.trace[:] = roughness[0], gain[0], gain.sum()
        return replace(self, mixing=mixing, centre=mixing @ mean), entry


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
