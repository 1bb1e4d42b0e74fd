"""The posterior of the levels' effects, given the other coefficients and the variances.

It is worked in spherical effects, which are independent under the prior, as in lme4.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.engine.mixed.elimination import Factored, Sparse, block_diagonal, factor
from addmod.engine.mixed.layout import FLAT, Design, Layout, Place
from addmod.records import storable

# Every variance gets this many units, so that one of zero still has a gradient.
_FLOOR = 1e-8
_ZERO = 1e-6


@storable("random_prior")
@dataclass(frozen=True)
class Prior:
    layout: Layout
    variances: Floats
    units: Floats  # by group: the sampling variance of a typical level's effect
    silent: tuple[str, ...] = ()  # the terms whose effects are held at zero

    def covariance(self, place: Place) -> Floats:
        """Of a part's standardised columns."""
        if place.part.term.label in self.silent:
            return np.zeros((place.part.width,) * 2)
        if place.part.role == "flat":
            return FLAT * self.units[place.group] * np.eye(place.part.width)
        return np.tensordot(self.variances[place.variances], place.part.patterns, 1)

    def reported_covariance(self, place: Place) -> Floats:
        """With exact zeros for what the search left next to zero."""
        sizes, axes = np.linalg.eigh(self.covariance(place))
        return axes * (sizes * (sizes > _ZERO * self.units[place.group])) @ axes.T

    def mean_variance(self, place: Place) -> float:
        """Over the rows. The columns are standardised, so it is a trace."""
        covariance = self.reported_covariance(place)
        return float(covariance[0, 0] if place.part.is_shared else np.trace(covariance))

    def is_zero(self, place: Place) -> bool:
        return not self.reported_covariance(place).any()

    @cached_property
    def roots(self) -> list[Floats]:
        """By group: the matrix that takes a level's spherical effects to its effects."""
        roots = [np.zeros((width, width)) for _, width in self.layout.shapes]
        for place in self.layout.places:
            sizes, axes = np.linalg.eigh(self.covariance(place))
            sizes = np.maximum(sizes, 0) + _FLOOR * self.units[place.group]
            roots[place.group][place.columns, place.columns] = axes * np.sqrt(sizes)
        return roots

    @cached_property
    def inverse_roots(self) -> list[Floats]:
        return [np.asarray(np.linalg.inv(root), np.float64) for root in self.roots]

    @cached_property
    def root(self) -> Sparse:
        return self._repeated(self.roots)

    @cached_property
    def inverse_root(self) -> Sparse:
        return self._repeated(self.inverse_roots)

    def _repeated(self, blocks: list[Floats]) -> Sparse:
        from scipy.sparse import block_diag

        parts = [
            block_diagonal(np.tile(block, (levels, 1, 1)))
            for block, (levels, _) in zip(blocks, self.layout.shapes)
        ]
        return parts[0] if len(parts) == 1 else block_diag(parts, "csr")


@dataclass(frozen=True)
class Regression:
    """Of some columns on the levels."""

    layout: Layout
    loadings: Floats  # spherical effect by column
    explained: Floats  # the part of the columns' information that the levels take
    _squares: dict[int, Floats] = field(default_factory=dict)

    def squares(self, group: int) -> Floats:
        """The loadings' products, summed over a group's levels: effect and column, twice over."""
        if group not in self._squares:
            own = self.layout.by_level(self.loadings, group)
            flat = own.reshape(len(own), -1)
            self._squares[group] = (flat.T @ flat).reshape(own.shape[1:] * 2)
        return self._squares[group]


@dataclass(frozen=True)
class System:
    """Variances are for a dispersion of one."""

    prior: Prior
    information: Sparse  # about the effects

    @cached_property
    def factored(self) -> Factored:
        root = self.prior.root
        identity = block_diagonal(np.ones((root.shape[0], 1, 1)))
        matrix = root.T.tocsr() @ self.information @ root + identity
        return factor(matrix, self.prior.layout.shapes)

    def spherical(self, scores: Floats) -> Floats:
        """The spherical effects that answer the effects' `scores`."""
        return self.factored.solve(self.prior.root.T @ scores)

    def regression(self, crossed: Floats) -> Regression:
        """`crossed` is effect by column: their weighted products."""
        layout, root = self.prior.layout, self.prior.root
        if len(layout.groups) == 1 and layout.groups[0].width == 1:  # All is diagonal.
            errors = np.sqrt(self.blocks[0][:, 0])
            whitened = crossed * (errors * self.prior.roots[0])
            explained = whitened.T @ whitened
            return Regression(layout, np.multiply(whitened, errors, out=whitened), explained)
        reach = root.T @ crossed
        loadings = self.factored.solve(reach)
        explained = reach.T @ loadings
        return Regression(layout, loadings, (explained + explained.T) / 2)

    def effects(self, scores: Floats) -> Floats:
        return self.prior.root @ self.spherical(scores)

    @cached_property
    def blocks(self) -> list[Floats]:
        """By group, then by level: the covariance of its spherical effects."""
        layout, blocks = self.prior.layout, []
        every = np.arange(layout.starts[-1])
        for group, (levels, width) in enumerate(layout.shapes):
            own, (a, b) = layout.by_level(every, group), np.tril_indices(width)
            values = self.factored.inverse_at(own[:, a].ravel(), own[:, b].ravel())
            blocks.append(np.empty((levels, width, width)))
            blocks[-1][:, a, b] = blocks[-1][:, b, a] = values.reshape(levels, -1)
        return blocks

    @cached_property
    def shares(self) -> Floats:
        """By effect: its degrees of freedom."""
        prior = self.prior
        kept = (
            1 - np.einsum("ab,lbc,ca->la", root, blocks, inverse).ravel()
            for root, blocks, inverse in zip(prior.roots, self.blocks, prior.inverse_roots)
        )
        return np.concatenate(list(kept))

    def row_variances(self, design: Design) -> Floats:
        """Of the sum of each row's effects."""
        layout, total = self.prior.layout, np.zeros(design.values.shape[1])
        done: list[tuple[Ints, Floats]] = []
        for group, (places, values) in enumerate(self._spherical_design(design)):
            level = (places[0] - layout.starts[group]) // len(places)
            for column, own in enumerate(values):
                total += own * np.einsum("ia,ai->i", self.blocks[group][level, column], values)
            for other in done:
                total += 2 * self._covariances((places, values), other)
            done.append((places, values))
        return np.maximum(total, 0)

    def row_covariances(self, first: Design, second: Design) -> Floats:
        """Between the sums of the effects of paired rows."""
        pairs = product(self._spherical_design(first), self._spherical_design(second))
        return np.sum([self._covariances(*pair) for pair in pairs], axis=0)

    def _spherical_design(self, design: Design) -> Iterator[tuple[Ints, Floats]]:
        for group, root in enumerate(self.prior.roots):
            rows = self.prior.layout.design_rows(group)
            yield design.places[rows], root.T @ design.values[rows]

    def _covariances(self, first: tuple[Ints, Floats], second: tuple[Ints, Floats]) -> Floats:
        pairs = np.broadcast_arrays(first[0][:, None], second[0][None])
        entries = self.factored.inverse_at(*(each.ravel() for each in pairs))
        return np.einsum("ai,abi,bi->i", first[1], entries.reshape(pairs[0].shape), second[1])
