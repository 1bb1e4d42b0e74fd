"""The prior of the default fit, which learns how sparse and how smooth the problem is.

A term is zero, or has a line of some size and perhaps a curve of some size and smoothness. Given
these, the coefficients of its orthonormal columns are independent normals. The chance of each
choice is learnt from the other terms, starting from a few terms' worth of even odds.

All is computed from each coefficient's *estimate* and its variance: what the data say of it once
the other coefficients, but not it, have their priors.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.terms.basis import Basis
from addmod.terms.pieces import Kind

SIZES = 13
# A curve's variances fall with roughness: as its fourth root (jagged), its root (a random walk),
# itself (a cubic spline), faster still; or not until the fourth frequency, and then fast (waves).
_SPECTRA = ((0.0, 0.25), (0.0, 0.5), (0.0, 1.0), (0.0, 1.5), (16.0, 1.5))
# How many terms' worth of belief stands behind each choice before any term is seen.
_PRIOR_COUNT = 2.0
_STRAIGHT = 0.3  # the prior chance that a term that matters has no curve
# Sizes go up to this many times the variance of the whole signal, since terms can cancel.
_LARGEST = 30.0


@dataclass(frozen=True)
class Sizes:
    """The variances that a line or a curve may have, after a first of zero, and their chances."""

    variances: Floats
    chances: Floats

    @classmethod
    def between(cls, noise: float, signal: float) -> Sizes:
        """From the variance of one coefficient's estimate, to beyond that of the whole signal."""
        variances = np.geomspace(noise, max(_LARGEST * signal, 100 * noise), SIZES)
        chances = 1 / np.maximum(variances / max(signal, noise), 1)
        return cls(np.append(0.0, variances), chances / chances.sum())


@dataclass(frozen=True)
class Evidence:
    """By term: the likelihood of each choice, up to a factor."""

    line: Floats  # by size
    curve: Floats  # by size and spectrum
    has_curve: Floats
    group: Ints


@dataclass(frozen=True)
class Beliefs:
    """By term: the posterior chance of each choice, shaped as `Evidence` is."""

    line: Floats
    curve: Floats

    @property
    def inclusion(self) -> Floats:
        return np.clip(1 - self.line[:, 0], 0, 1)


class _Part:
    """The lines of some terms, or their curves: the columns, and their variances at size one."""

    def __init__(self, columns: Ints, owner: Ints, spectra: Floats, reach: Floats) -> None:
        self.columns, self.owner = columns, owner
        self._starts = np.flatnonzero(np.diff(owner, prepend=-1))
        self.terms, counts = owner[self._starts], np.diff(self._starts, append=len(owner))
        # A size is a mean square over the rows, or over the knots if that is larger. So the
        # effect of a rare level or a long tail is not expected to be larger than any other.
        by_rows, by_knots = (self._by_term(spectra * each) for each in (1.0, reach))
        self.spectra = spectra / np.maximum(by_rows, by_knots).repeat(counts, axis=-1)

    def evidence(self, count: int, sizes: Sizes, squares: Floats, variance: Floats) -> tuple:
        """Likelihoods by term, size and spectrum; and the shrinkage that each choice implies."""
        ratio = sizes.variances[:, None, None, None] * (
            self.spectra[:, None] / variance[:, self.columns]
        )
        shrinkage = ratio / (1 + ratio)
        by_column = (squares[:, self.columns] * shrinkage - np.log1p(ratio, out=ratio)).sum(axis=2)
        logs = np.zeros((count, *by_column.shape[:2]))
        logs[self.terms] = self._by_term(by_column).transpose(2, 0, 1) / 2
        logs -= logs.max(axis=(1, 2), keepdims=True)
        return np.exp(np.maximum(logs, -230)), shrinkage

    def _by_term(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self._starts, axis=-1) if len(self._starts) else values


class Mixture:
    """The prior of some terms of a basis. Estimates are predictor by column of that basis."""

    def __init__(self, basis: Basis, terms: Ints) -> None:
        pieces, self.terms = basis.pieces, terms
        columns = basis.positions(terms)
        owner = np.arange(len(terms)).repeat(pieces.width[terms])
        alive = pieces.gain[columns] > 0
        columns, owner = columns[alive], owner[alive]
        roughness, reach = pieces.roughness[columns], pieces.knot_variances()[columns]
        # A factor is all line. So are the smoothest columns of a term that has no straight one.
        lacks_line = np.bincount(owner, roughness == 0, len(terms))[owner] == 0
        line = (roughness == 0) | (pieces.kind[terms][owner] == Kind.FACTOR)
        line |= lacks_line & (roughness < 2)
        flat = 1 / np.maximum(roughness[line], 1)[None]
        falling = np.array(
            [1 / (knee**power + roughness[~line] ** power) for knee, power in _SPECTRA]
        )
        self._line = _Part(columns[line], owner[line], flat, reach[line])
        self._curve = _Part(columns[~line], owner[~line], falling, reach[~line])
        self._has_curve = np.isin(np.arange(len(terms)), self._curve.terms) * 1.0
        self._group = prior_groups(basis)[terms]
        self.columns = np.concatenate([self._line.columns, self._curve.columns])

    def first_variances(self, size: float) -> Floats:
        """By column of `columns`."""
        return size * np.concatenate([self._line.spectra[0], self._curve.spectra[2] / 3])

    def evidence(self, sizes: Sizes, estimate: Floats, variance: Floats) -> Evidence:
        data = len(self.terms), sizes, estimate**2 / variance, variance
        line, line_shrinkage = self._line.evidence(*data)
        curve, curve_shrinkage = self._curve.evidence(*data)
        self._shrinkages = line_shrinkage, curve_shrinkage
        return Evidence(line[:, :, 0], curve, self._has_curve, self._group)

    def shrinkage(self, beliefs: Beliefs, power: int = 1) -> Floats:
        """Predictor by column of `columns`: its posterior mean, for the last `evidence`."""
        parts = zip((self._line, self._curve), (beliefs.line[:, :, None], beliefs.curve))
        means = [
            np.einsum(
                "lska,lsa->ka",
                own**power if power > 1 else own,
                chances.transpose(1, 2, 0)[:, :, part.owner],
            )
            for (part, chances), own in zip(parts, self._shrinkages)
        ]
        return np.hstack(means)


def prior_groups(basis: Basis) -> Ints:
    groups = np.zeros(len(basis), np.int64)
    groups[list(basis.products)] = [product.prior_group for product in basis.products.values()]
    return groups


def update_beliefs(
    evidence: Evidence, sizes: Sizes, old: Beliefs | None, absent: dict[int, float]
) -> Beliefs:
    """One step of empirical Bayes. `absent` counts, by group, further terms that are zero."""
    count, spectra = len(evidence.group), len(_SPECTRA)
    old = old or Beliefs(np.zeros((count, SIZES + 1)), np.zeros((count, SIZES + 1, spectra)))
    members = (evidence.group == np.unique(evidence.group)[:, None]) * 1.0

    def chances(own: Floats, prior: Floats, neighbours: float = 0.0) -> Floats:
        """By term: from the other terms of its group. Sizes lend some of their count next door."""
        others = np.maximum(members.T @ (members @ own) - own, 0)
        if neighbours:
            padded = np.hstack([others[:, :1], others, others[:, -1:]])
            others += neighbours * (padded[:, :-2] + padded[:, 2:] - 2 * others)
        others += prior
        return others / others.sum(axis=1, keepdims=True)

    line, curve = old.line, old.curve * evidence.has_curve[:, None, None]
    present, curved = line[:, 1:].sum(axis=1), curve[:, 1:].sum(axis=(1, 2))
    zeros = np.full((count, 2), _PRIOR_COUNT / 2)
    for group, more in absent.items():
        zeros[evidence.group == group, 0] += more
    presence = chances(np.column_stack([line[:, 0], present]), zeros)
    straight = np.maximum(present * evidence.has_curve - curved, 0)
    shape = chances(
        np.column_stack([straight, curved]), _PRIOR_COUNT * np.array([_STRAIGHT, 1 - _STRAIGHT])
    )

    line = evidence.line[:, 1:] * chances(line[:, 1:], _PRIOR_COUNT * sizes.chances, 0.25)
    curve_size = chances(curve[:, 1:].sum(axis=2), _PRIOR_COUNT * sizes.chances, 0.25)
    spectrum = chances(curve[:, 1:].sum(axis=1), np.full(spectra, _PRIOR_COUNT / spectra))
    curve = evidence.curve * spectrum[:, None]
    curve *= np.hstack([shape[:, :1], shape[:, 1:] * curve_size])[:, :, None]

    line_total, curve_total = line.sum(axis=1), curve.sum(axis=(1, 2))
    zero = presence[:, 0] * evidence.line[:, 0] * evidence.curve[:, 0, 0]
    nonzero = presence[:, 1] * line_total * curve_total
    inclusion = nonzero / (zero + nonzero)
    line = np.column_stack([1 - inclusion, line * (inclusion / line_total)[:, None]])
    return Beliefs(line, curve * (inclusion / curve_total)[:, None, None])
