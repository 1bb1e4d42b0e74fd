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
from addmod.runtime.compiled import bare_kernel
from addmod.terms.basis import Basis
from addmod.terms.pieces import Kind

SIZES = 15
# A curve's variances fall as a power of roughness: 3/4 (the border of having a slope), one (a
# cubic spline) or 3/2; or not until the fourth frequency, and then fast (waves). Rougher curves
# predict no better, and turn jagged to take up whatever neighbouring rows have in common.
_SPECTRA = ((0.0, 0.75), (0.0, 1.0), (0.0, 1.5), (16.0, 1.5))
_ROUGHEST_SURFACE = 0.5  # a Brownian sheet, since a bump in two variables takes many columns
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
        self._bounds = np.append(self._starts, len(owner))
        # A size is a mean square over the rows, or over the knots if that is larger. So the
        # effect of a rare level or a long tail is not expected to be larger than any other.
        by_rows, by_knots = (self._by_term(spectra * each) for each in (1.0, reach))
        self.spectra = np.ascontiguousarray(
            spectra / np.maximum(by_rows, by_knots).repeat(counts, axis=-1)
        )

    def evidence(self, count: int, sizes: Sizes, squares: Floats, variance: Floats) -> Floats:
        """Likelihoods by term, size and spectrum. `squares` are those of the z statistics."""
        squares, precision = (each.take(self.columns, axis=1) for each in (squares, 1 / variance))
        self._data = self._bounds, sizes.variances, self.spectra, squares, precision
        logs = np.zeros((count, len(self.spectra), SIZES + 1))
        _add_log_likelihoods(self.terms, *self._data, np.empty(SIZES + 1), logs)
        logs -= logs.max(axis=(1, 2), keepdims=True)
        return np.exp(np.maximum(logs, -230, out=logs), out=logs).transpose(0, 2, 1)

    def shrinkage(self, chances: Floats) -> Floats:
        """Its posterior mean and mean square, predictor by column, for the last `evidence`."""
        moments = np.zeros((2, *self._data[-1].shape))
        by_spectrum = np.ascontiguousarray(chances.transpose(0, 2, 1))
        _add_shrinkage(self.terms, *self._data, by_spectrum, moments)
        return moments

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
        roughness, reach = pieces.roughness[columns], basis.knot_variances()[columns]
        # A factor is all line. So are the smoothest columns of a term that has no straight one.
        lacks_line = np.bincount(owner, roughness == 0, len(terms))[owner] == 0
        line = (roughness == 0) | (pieces.kind[terms][owner] == Kind.FACTOR)
        line |= lacks_line & (roughness < 2)
        flat = 1 / np.maximum(roughness[line], 1)[None]
        falling = np.array(
            [1 / (knee**power + roughness[~line] ** power) for knee, power in _SPECTRA]
        )
        self._group = prior_groups(basis)[terms]
        is_surface = self._group[owner[~line]] > 0
        falling[0, is_surface] = roughness[~line][is_surface] ** -_ROUGHEST_SURFACE
        self._line = _Part(columns[line], owner[line], flat, reach[line])
        self._curve = _Part(columns[~line], owner[~line], falling, reach[~line])
        self._has_curve = np.isin(np.arange(len(terms)), self._curve.terms).astype(np.float64)
        self.columns = np.concatenate([self._line.columns, self._curve.columns])

    def first_variances(self, size: float) -> Floats:
        """By column of `columns`."""
        return size * np.concatenate([self._line.spectra[0], self._curve.spectra[1] / 3])

    def evidence(self, sizes: Sizes, estimate: Floats, variance: Floats) -> Evidence:
        data = len(self.terms), sizes, estimate**2 / variance, variance
        line, curve = self._line.evidence(*data), self._curve.evidence(*data)
        return Evidence(line[:, :, 0], curve, self._has_curve, self._group)

    def shrinkage(self, beliefs: Beliefs) -> tuple[Floats, Floats]:
        """Predictor by column of `columns`: its posterior mean and variance."""
        parts = self._line.shrinkage(beliefs.line[:, :, None]), self._curve.shrinkage(beliefs.curve)
        mean, square = np.concatenate(parts, axis=2)
        return np.minimum(mean, 1 - 1e-14), np.maximum(square - mean**2, 0)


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

    def chances(own: Floats, prior: Floats) -> Floats:
        """By term: from the other terms of its group."""
        others = np.maximum(members.T @ (members @ own) - own, 0) + prior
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

    line = evidence.line[:, 1:] * chances(line[:, 1:], _PRIOR_COUNT * sizes.chances)
    curve_size = chances(curve[:, 1:].sum(axis=2), _PRIOR_COUNT * sizes.chances)
    spectrum = chances(curve[:, 1:].sum(axis=1), np.full(spectra, _PRIOR_COUNT / spectra))
    curve = evidence.curve * spectrum[:, None]
    curve *= np.hstack([shape[:, :1], shape[:, 1:] * curve_size])[:, :, None]

    line_total, curve_total = line.sum(axis=1), curve.sum(axis=(1, 2))
    zero = presence[:, 0] * evidence.line[:, 0] * evidence.curve[:, 0, 0]
    nonzero = presence[:, 1] * line_total * curve_total
    inclusion = nonzero / (zero + nonzero)
    line = np.column_stack([1 - inclusion, line * (inclusion / line_total)[:, None]])
    return Beliefs(line, curve * (inclusion / curve_total)[:, None, None])


@bare_kernel
def _add_log_likelihoods(
    terms: Ints,
    bounds: Ints,
    sizes: Floats,
    spectra: Floats,
    squares: Floats,
    precision: Floats,
    volume: Floats,
    logs: Floats,
) -> None:
    for at in range(len(terms)):
        for spectrum in range(len(spectra)):
            out = logs[terms[at], spectrum]
            for k in range(len(squares)):
                # Logarithms are slow, so each is taken of a product of several columns' factors.
                for first in range(bounds[at], bounds[at + 1], 10):
                    for size in range(len(sizes)):
                        volume[size] = 1.0
                    for a in range(first, min(first + 10, bounds[at + 1])):
                        unit, half = spectra[spectrum, a] * precision[k, a], squares[k, a] / 2
                        for size in range(len(sizes)):
                            ratio = sizes[size] * unit
                            out[size] += half * ratio / (1 + ratio)
                            volume[size] *= 1 + ratio
                    for size in range(len(sizes)):
                        out[size] -= np.log(volume[size]) / 2


@bare_kernel
def _add_shrinkage(
    terms: Ints,
    bounds: Ints,
    sizes: Floats,
    spectra: Floats,
    squares: Floats,
    precision: Floats,
    chances: Floats,
    moments: Floats,
) -> None:
    for at in range(len(terms)):
        for spectrum in range(len(spectra)):
            own = chances[terms[at], spectrum]
            for k in range(len(squares)):
                for a in range(bounds[at], bounds[at + 1]):
                    unit, mean, square = spectra[spectrum, a] * precision[k, a], 0.0, 0.0
                    for size in range(len(sizes)):
                        shrinkage = sizes[size] * unit / (1 + sizes[size] * unit)
                        mean += own[size] * shrinkage
                        square += own[size] * shrinkage * shrinkage
                    moments[0, k, a] += mean
                    moments[1, k, a] += square
