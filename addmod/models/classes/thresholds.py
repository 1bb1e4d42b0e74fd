"""The thresholds of an ordinal model: their errors, and whether the same slopes suit them all."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints
from addmod.data.observations import Observations, Rows
from addmod.engine.estimate import Estimate
from addmod.engine.quadratic import invert
from addmod.families.ordinal import Ordinal, OrdinalCurvature
from addmod.inference.fit import Fit, Linear
from addmod.inference.sandwich import RowSample
from addmod.inference.score_tests import Directions, score_table
from addmod.records import storable
from addmod.terms.basis import Basis

# The score test wants this many rows between the thresholds that it tells apart, for each slope.
_ROWS_PER_SLOPE = 2


@storable("thresholds")
@dataclass(frozen=True)
class Thresholds:
    """Their error is `slopes` times that of a fit's coefficients, plus independent noise."""

    slopes: Floats  # threshold by coefficient
    noise: Floats  # a root of its covariance

    @classmethod
    def of(
        cls, family: Ordinal, estimate: Estimate, basis: Basis, rows: Rows, sample: RowSample
    ) -> Thresholds:
        """For the coefficients of `basis`, which reads the rows' variables as they are."""
        sums = rows.total(partial(_sums, family, estimate, basis))
        covariance = invert(sums[:, basis.width :])
        slopes = -covariance @ sums[:, : basis.width]
        if sample.clusters is not None:
            curvature = _curvature_at(family, estimate, sample.rows)
            scores = covariance @ curvature.by_threshold(*curvature.slopes)
            influence = np.array([np.bincount(sample.clusters, each) for each in scores])
            covariance = influence @ influence.T
        sizes, axes = np.linalg.eigh(covariance)
        return cls(slopes, axes * np.sqrt(np.maximum(sizes, 0) * (family.scale or 1.0)))

    def gradient(self, family: Ordinal, eta: Floats) -> tuple[Floats, Floats]:
        """Class by coefficient by row, and class by source of noise by row: through thresholds."""
        density = family.density(np.array(family.thresholds)[:, None] - eta)[0][:, None]
        moved, noise = (density * each[:, :, None] for each in (self.slopes, self.noise))
        return _differences(moved), _differences(noise)

    def chances(self, family: Ordinal, fit: Fit, columns: Floats, offset: Floats | float) -> Linear:
        eta = (fit.coefs @ columns + offset)[None]
        density = np.pad(
            family.density(np.array(family.thresholds)[:, None] - eta)[0], [(1, 1), (0, 0)]
        )
        slopes, noise = (np.pad(each, [(1, 1), (0, 0)]) for each in (self.slopes, self.noise))
        parts = []
        for at, chance in enumerate(family.mean(eta)):
            ends = density[at : at + 2] * [[-1], [1]]
            found = fit.linear(slopes[at : at + 2].T @ ends - columns * ends.sum(axis=0))
            more = ((noise[at : at + 2].T @ ends) ** 2).sum(axis=0)
            more += fit.omitted * ends.sum(axis=0) ** 2
            parts.append([chance, found.shift, found.variance + more])
        estimate, shift, variance = np.swapaxes(parts, 0, 1)
        return Linear(estimate, shift, variance, fit.df)

    def at_zero(self, family: Ordinal, fit: Fit, estimate: Floats) -> Linear:
        """The thresholds where the parametric columns are zero, and not at their means."""
        fixed, origin = fit.basis.fixed, np.zeros(fit.basis.width)
        origin[fit.basis.span(len(fit.basis))] = fixed.mixing @ fixed.centre
        found = fit.linear((self.slopes + origin).T)
        variance = found.variance + (self.noise**2).sum(axis=1)
        return replace(found, estimate=family.thresholds + estimate @ origin, variance=variance)


def _differences(by_threshold: Floats) -> Floats:
    return np.diff(by_threshold, axis=0, prepend=0.0, append=0.0)


def _curvature_at(family: Ordinal, estimate: Estimate, rows: Observations) -> OrdinalCurvature:
    eta = rows.predictor(estimate.basis, estimate.coefs)
    return family.curvature(rows.response, eta, rows.weights)


def _sums(family: Ordinal, estimate: Estimate, basis: Basis, rows: Observations) -> Floats:
    curvature = _curvature_at(family, estimate, rows)
    columns = basis.columns(np.arange(len(basis) + 1), rows)
    return np.hstack([curvature.shared @ columns.T, curvature.threshold_information()])


def odds_test(
    family: Ordinal, rows: Observations, eta: Floats, directions: Directions, clusters: Ints | None
) -> pd.DataFrame:
    """Against slopes that differ by threshold, with Fisher's information.

    A threshold's distance from a row's predictor is z = threshold - predictor + tested slopes, and
    each class's probability is a difference of F(z) at two thresholds.
    """
    fitted, tested, codes = directions.fitted, directions.values, rows.response[0].astype(np.int64)
    chances, count = family.mean(eta), len(family.thresholds)
    density = family.density(np.array(family.thresholds)[:, None] - eta)[0]
    group = _threshold_groups(np.bincount(codes, minlength=count + 1), len(tested))
    pattern = np.eye(group[-1] + 1)[group, 1:]

    def design(at: int) -> Floats:
        """Parameter by row: the derivatives of F(z) at one threshold."""
        own = np.eye(count)[at, :, None] + 0 * eta
        return np.vstack([own, -fitted, np.kron(tested, pattern[at, :, None])]) * density[at]

    below = 0 * design(0)
    scores, information = below.copy(), np.zeros((len(below), len(below)))
    for at in range(count + 1):
        above = design(at) if at < count else 0 * below
        slope, below = (above - below) / chances[at], above
        scores += slope * (rows.weights * (codes == at))
        root = slope * np.sqrt(rows.weights * chances[at])
        information += root @ root.T
    width = pattern.shape[1]
    by_term = {
        label: np.add.outer(own * width, np.arange(width)).ravel()
        for label, own in directions.by_term.items()
    }
    precisions = np.append(np.zeros(count), directions.precisions)
    return score_table(scores, information, precisions, by_term if width else {}, clusters)


def _threshold_groups(sizes: Ints, slopes: int) -> Ints:
    """By threshold. Those with few rows between them, or beyond them, share their slopes."""
    least, passed = max(_ROWS_PER_SLOPE * slopes, 10), sizes.cumsum()
    groups, since = np.zeros(len(sizes) - 1, np.int64), 0
    for at in range(1, len(groups)):
        since += sizes[at]
        is_new = since >= least and passed[at - 1] >= least and passed[-1] - passed[at] >= least
        groups[at], since = groups[at - 1] + is_new, since * (not is_new)
    return groups
