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
from addmod.terms.splines import DEFAULT_DF, gains_for

# Adds `function(x, other, weights)` over all training rows.
Total = Callable[[Callable[[Floats, Floats, Floats], Any]], Any]

_ROWS_AT_ONCE = 2**12
# Beyond this many rows main effects can take over their whole share of a pair at little cost.
_MANY_ROWS = 3000
# A combination of factors with less than this share of their length is rounding error.
_NEGLIGIBLE = 1e-7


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
    # The main effect that the model has for each variable: "curve", "line" or "none".
    mains: tuple[str, ...] = ("curve", "curve")


@dataclass(frozen=True)
class Moments:
    """A root R of the weighted cross-products R'R of a constant and some columns."""

    root: Floats
    count: int  # of rows

    @classmethod
    def of(cls, columns: Floats, weights: Floats) -> Moments:
        rows = np.vstack([np.ones(len(weights)), columns]) * np.sqrt(weights)
        return cls(np.asarray(np.linalg.qr(rows.T, mode="r")), len(weights))

    def __add__(self, other: Moments) -> Moments:
        root = np.linalg.qr(np.vstack([self.root, other.root]), mode="r")
        return Moments(np.asarray(root), self.count + other.count)


@dataclass(frozen=True)
class Term:
    """A kind defines raw `factors` and their `penalty`; `mixing` makes them orthonormal."""

    margins: tuple[Pieces, ...]  # of the first variable, then of the second if it is smoothed too
    mixing: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    centre: Floats = field(default_factory=lambda: np.zeros(0))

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
        """By factor, after any that are main effects: the roughness of a unit coefficient."""
        raise NotImplementedError

    @property
    def main_penalty(self) -> Floats:
        """The same, for leading factors that are main effects, which the term is to be free of."""
        return np.zeros(0)

    @property
    def knot_variances(self) -> Floats:
        """By column, as for `Pieces`; or zero, where the training rows are all that counts."""
        return np.zeros(len(self.mixing))

    def finer(self, request: Request) -> Term | None:
        """A draft with more resolution, if that is left to the data."""
        return None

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

    def values(self, coefs: Floats, x: Floats, other: Floats, extrapolate: str = "level") -> Floats:
        """`coefs @ columns`, with no columns made."""
        return replace(self, mixing=coefs @ self.mixing, centre=coefs @ self.centre).columns(
            x, other, extrapolate
        )

    def shown(self, x: Floats, other: Floats | None, extrapolate: str) -> Floats:
        """The columns of what `effect` shows. `other` is None unless that is a surface."""
        assert other is not None
        return self.columns(x, other, extrapolate)

    def moments(self, x: Floats, other: Floats, weights: Floats) -> Moments:
        """Of the factors. They add over blocks of rows."""
        return Moments.of(self.factors(x, other), weights)

    def orthonormalized(
        self, x: Floats, other: Floats, weights: Floats, options: SmoothOptions
    ) -> tuple[Term, Pieces]:
        return self.whitened(self.moments(x, other, weights), options)

    def whitened(self, moments: Moments, options: SmoothOptions) -> tuple[Term, Pieces]:
        """The term with orthonormal columns, smoothest first, and its entry among the pieces."""
        root = moments.root / np.linalg.norm(moments.root[:, 0])
        mean = root[:, 0] @ root[:, 1:]
        factors = (root[:, 1:] - np.outer(root[:, 0], mean)).T
        fading = min(1, _MANY_ROWS / moments.count) ** 2 / moments.count
        pure = _without_mains(factors, self.main_penalty * fading)
        lengths = np.linalg.norm(root[:, 1 + len(self.main_penalty) :], axis=0)
        flat, curved = self.penalty == 0, self.penalty > 0
        size = 1e4 * lengths  # Beside which what is left of a factor may be rounding error.
        lines = (
            orthonormal_mixing(pure[flat] @ factors, np.ones(len(root)), size[flat])[0] @ pure[flat]
        )
        rest = pure[curved] - pure[curved] @ factors @ (lines @ factors).T @ lines
        curves, variances = _principal_curves(rest @ factors, lengths[curved], self.penalty[curved])
        roughness = self.roughness_of(variances / variances.max(initial=0.0))
        count = len(roughness)
        mixing = np.vstack([lines, curves[:count] @ rest])

        free, width = len(lines), len(mixing)
        entry = Pieces.blank(np.array([Kind.PRODUCT]), np.array([0]), np.array([width]))
        entry.roughness[free:], entry.gain[:] = 1.0 if options.fx else roughness, 1.0
        if count and not options.fx:
            df = options.df or DEFAULT_DF + max(free - 1, 0)
            entry.gain[:] = gains_for(entry.roughness[None], entry.gain[None], df)[0]
        entry.trace[:] = entry.gain.sum()
        return replace(self, mixing=mixing, centre=mixing @ mean), entry

    def roughness_of(self, variances: Floats) -> Floats:
        """Of the curved columns that are worth having, from their falling prior variances."""
        return 1 / variances


def moments_of(terms: list[tuple[Term, int, int]], rows: Any) -> Any:
    """Of each term in its two variables. They come in an array, so that they add one by one."""
    x = rows.covariates
    return np.array([term.moments(x[a], x[b], rows.weights) for term, a, b in terms], object)


def moments_by_gram(term: Term, x: Floats, other: Floats, weights: Floats) -> Moments:
    """Many times quicker than a QR decomposition, for factors that are of like size."""
    gram: Any = 0.0
    for start in range(0, len(x), _ROWS_AT_ONCE):
        some = slice(start, start + _ROWS_AT_ONCE)
        rows, root = term.factors(x[some], other[some]), np.sqrt(weights[some])
        rows *= root
        sums = rows @ root
        gram += np.block([[root @ root, sums], [sums[:, None], rows @ rows.T]])
    sizes, axes = np.linalg.eigh(gram)
    real = sizes > 1e-12 * sizes[-1]
    return Moments((axes[:, real] * np.sqrt(sizes[real])).T * (gram.diagonal() > 0), len(x))


def _without_mains(factors: Floats, penalty: Floats) -> Floats:
    """Combinations that give each later factor, less its penalised regression on the first ones.

    The penalty is slight and fades with more rows. Without it, the main effects would have to take
    over the chance wiggles of the regression, and its wild swings where two variables nearly agree.
    """
    mains, others = np.split(factors, [len(penalty)])
    design = np.hstack([mains, np.diag(np.sqrt(penalty))])
    targets = np.pad(others, ((0, 0), (0, len(penalty))))
    coefs = np.linalg.lstsq(design.T, targets.T, rcond=_NEGLIGIBLE)[0]
    return np.hstack([-coefs.T, np.eye(len(others))])


def _principal_curves(rows: Floats, lengths: Floats, penalty: Floats) -> tuple[Floats, Floats]:
    """Orthonormal combinations of `rows` that are independent under the prior 1 / `penalty`.

    Also gives their variances, largest first. Where the data leave a choice, as in an empty cell,
    each is the smoothest combination that has its values.
    """
    scale = np.where(lengths > 0, lengths, np.inf)
    axes, sizes, _ = np.linalg.svd(rows / scale[:, None], full_matrices=False)
    real = sizes > _NEGLIGIBLE
    root = axes[:, real] * sizes[real] * (lengths / np.sqrt(penalty))[:, None]
    axes, sizes, _ = np.linalg.svd(root, full_matrices=False)
    return (axes / sizes).T / np.sqrt(penalty), sizes**2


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
