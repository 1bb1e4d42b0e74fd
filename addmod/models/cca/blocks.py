"""The two blocks of a CCA as columns, and what a fit to some of their rows works on."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from addmod.arrays import Bools, Floats, Ints
from addmod.limits import check_memory
from addmod.models.cca.covariates import CovariateEffects, orthonormalize, remove_covariates
from addmod.models.cca.screening import Probes, make_probes
from addmod.models.cca.sweeps import Side
from addmod.terms.basis import Basis, Rows
from addmod.terms.pieces import Kind, Pieces, starts_of

# The refit's choices of smoothness, as multiples of a term's roughness penalty.
_LEVELS = np.append(1e12, np.logspace(1, -8, 16))


@dataclass(frozen=True)
class Block:
    """One side on all rows, less the covariates. Each term's columns are orthonormal there."""

    terms: Ints  # positions in the basis
    side: Side
    probes: Probes
    straight_gain: Floats  # with each curve that can be straight held so
    curves: Bools  # by term: neither a line nor a factor
    covariates: Floats  # orthonormal columns that every training set is made free of
    effects: CovariateEffects | None
    mixing: sparse.csr_array | None  # takes the basis' columns, less the covariates, to `columns`

    @property
    def columns(self) -> Floats:
        return self.side.columns

    def basis_coefs(self, coefs: Floats) -> Floats:
        """Coefficients of `columns`, as those of the basis."""
        return coefs if self.mixing is None else coefs @ self.mixing

    def shuffled(self, rows: Ints) -> Block:
        """The rows in another order, and again free of the covariates, which stay in place."""
        columns = self.columns.take(rows, axis=1)
        columns -= columns @ self.covariates.T @ self.covariates / len(rows)
        probes = replace(self.probes, columns=self.probes.columns.take(rows, axis=1))
        return replace(self, side=self.side._replace(columns=columns), probes=probes)


@dataclass(frozen=True)
class Deflation:
    """Orthonormal directions that a side is to be free of.

    The first `linear` span the covariates and the side's earlier scores, and the rest curves in
    those scores. Where two scores are strongly linked, so are all curves in them, and the next pair
    would be the same link again.
    """

    directions: Floats
    linear: int

    @classmethod
    def of(cls, covariates: Floats, scores: Floats, degree: int) -> Deflation:
        first, curves = _span(np.vstack([covariates, scores])), [scores[:0]]
        for score in np.round(scores, 11) if degree > 1 else ():
            ordered = np.sort(score)
            ranks = np.searchsorted(ordered, score) + np.searchsorted(ordered, score, "right")
            powers = np.polynomial.legendre.legvander(ranks / len(score) - 1, degree)[:, 1:].T
            curves.append(centred(powers, np.arange(len(score))))
        rest = np.vstack(curves)
        return cls(np.vstack([first, _span(rest - rest @ first.T @ first)]), len(first))

    def remove(self, columns: Floats, curves: Bools, starts: Ints) -> None:
        """Project `columns` in place. Lines and factors lose the linear part alone."""
        if len(self.directions):
            along = columns @ self.directions.T
            along[~curves.repeat(np.diff(starts)), self.linear :] = 0.0
            columns -= along @ self.directions


def _span(rows: Floats) -> Floats:
    if not len(rows):
        return rows
    _, values, directions = np.linalg.svd(rows, full_matrices=False)
    return directions[values > 1e-7]


def make_block(
    basis: Basis, terms: Ints, rows: Rows, projections: Bools, covariates: Floats, *, levels: bool
) -> Block:
    """`projections` marks the terms of the basis that take no roughness penalty.

    Unless missing values are to have `levels`, a term is zero where its variable is missing.
    """
    count, pieces = rows.covariates.shape[1], basis.pieces.take(terms)
    check_memory(
        count * (32 * int(pieces.starts[-1]) + 1500),
        f"CCA on {pieces.starts[-1]:,} columns of {count:,} rows",
        "Lower k, or use fewer rows or terms.",
    )
    columns, gain = basis.columns(terms, rows), _gains(pieces)
    owner = np.arange(len(terms)).repeat(pieces.width)
    roughness = np.where(projections[terms][owner], 0.0, pieces.roughness)
    shrinkage = (gain > 0) / (1 + _LEVELS[:, None] * roughness)
    # An unpenalised column costs what it does in BIC.
    by_column = -np.log(np.maximum(1 - shrinkage, 1 / count))
    cost = np.stack([np.bincount(owner, row, len(terms)) for row in by_column], 1).astype(float)
    bends = np.isin(pieces.kind, (Kind.SPLINE, Kind.LOCAL)) & ~projections[terms]
    straight = gain * ~(bends[owner] & (roughness > (pieces.kind == Kind.LOCAL)[owner]))
    entry = float(np.log(len(terms)))
    starts, curves = starts_of(pieces.width), (pieces.width > 1) & (pieces.kind != Kind.FACTOR)
    effects, gaps = None, np.isnan(rows.covariates[basis.variable[terms]])
    gaps &= (basis.other[terms] < 0)[:, None] & (not levels)
    mixing = _zero_in_gaps(columns, starts, gaps) if gaps.any() else None
    if len(covariates) and len(columns):
        effects = remove_covariates(columns, starts, curves, covariates)
        applied = orthonormalize(columns, starts)
        mixing = applied if mixing is None else applied @ mixing
    side = Side(columns, starts, gain, basis.keep[terms], shrinkage, cost, entry)
    probes = make_probes(columns, gain, owner, len(terms))
    return Block(terms, side, probes, straight, curves, covariates, effects, mixing)


def _zero_in_gaps(columns: Floats, starts: Ints, gaps: Bools) -> sparse.csr_array:
    """Project out each term's indicator of its gaps, in place. Returns the matrix that was applied.

    Values tend to be missing together, and that would pass for a link between the sides.
    """
    projections = []
    for own, missing in zip(np.split(columns, starts[1:-1]), gaps):
        there = own[:, missing.argmax()] * missing.any()
        projections.append(np.eye(len(own)) - np.outer(there, there) / (there @ there or 1.0))
        own[:] = projections[-1] @ own
    return sparse.block_diag(list(map(sparse.coo_array, projections)), "csr")


def _gains(pieces: Pieces) -> Floats:
    """CCA needs symmetric smoothers, so a local one acts through its singular values."""
    gain = pieces.gain.copy()
    for term in np.flatnonzero((pieces.kind == Kind.LOCAL) & (pieces.width > 0)):
        width = pieces.width[term]
        readers = pieces.readers[slice(*pieces.reader_starts[term : term + 2])].reshape(width, -1)
        lengths = np.linalg.norm(readers[:, -width:] + np.eye(width), axis=1)
        gain[slice(*pieces.starts[term : term + 2])] = np.minimum(lengths, 1.0)
    return gain


def centred(values: Floats, rows: Ints) -> Floats:
    """Some rows of `values`, centred there and scaled so that an inner product is a mean."""
    part = values.take(rows, axis=1)
    part -= part.mean(axis=1, keepdims=True)
    part *= len(rows) ** -0.5
    return part


def cross_products(blocks: tuple[Block, Block], rows: Ints) -> Floats:
    """The Gram matrix of a constant and both blocks' columns. It adds over sets of rows."""
    gram = np.zeros((1 + sum(len(block.columns) for block in blocks),) * 2)
    for part in np.array_split(rows, 1 + len(rows) // 4096):
        stacked = np.vstack([np.ones(len(part)), *(b.columns.take(part, axis=1) for b in blocks)])
        gram += stacked @ stacked.T
    return gram


def training_sides(
    blocks: tuple[Block, Block], rows: Ints, gram: Floats | None, deflations: list[Deflation]
) -> tuple[Side, Side]:
    """Both sides on `rows`, each under its deflation.

    With the rows' `gram`, they are replaced by a few rows that have the same cross-products.
    """
    directions = [each.directions for each in deflations]
    if gram is None:
        parts = [centred(block.columns, rows) for block in blocks] + directions
    else:
        means, extra = gram[0, 1:] / len(rows), np.vstack(directions)
        padded = np.zeros((len(extra), blocks[0].columns.shape[1]))
        padded[:, rows] = extra * len(rows) ** -0.5
        cross = np.vstack([block.columns @ padded.T for block in blocks])
        inner = gram[1:, 1:] / len(rows) - np.outer(means, means)
        whole = np.block([[inner, cross], [cross.T, extra @ extra.T]])
        root = np.linalg.cholesky(whole + 1e-11 * np.eye(len(whole)))
        root[np.diag(whole) < 1e-13] = 0.0
        sizes = [len(block.columns) for block in blocks] + [len(directions[0])]
        parts = np.split(root, np.cumsum(sizes))
    for block, columns, own, moved in zip(blocks, parts, deflations, parts[2:]):
        replace(own, directions=moved).remove(columns, block.curves, block.side.starts)
    left, right = (block.side._replace(columns=own) for block, own in zip(blocks, parts))
    return left, right
