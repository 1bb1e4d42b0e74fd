"""Backfitting under a nuclear norm for each term, with Newton steps for collinear covariates.

A term is a sum of rank-one parts, loadings times a curve, and its nuclear norm is the least sum of
their norms. With the loadings fixed, or the curves, that makes a group lasso, which Newton's method
solves whatever the correlations.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from addmod.arrays import Floats, Ints
from addmod.engine.acceleration import newton_solution
from addmod.engine.backfit import Backfitter, Shrinkage
from addmod.engine.problem import Problem
from addmod.models.cram.low_rank import numerical_rank
from addmod.terms.pieces import starts_of

_MOST_COLUMNS = 3000
_MOST_UNKNOWNS = 1500


class ComponentBackfitter(Backfitter):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem, Shrinkage(nuclear=True))

    def _sweeps_worth_a_jump(self, columns: int) -> float:
        rows, responses = self.design.row_count, len(self.theta)
        unknowns = len(self._working) * responses**2
        too_large = unknowns > _MOST_UNKNOWNS or columns > min(_MOST_COLUMNS, 5e7 / rows)
        if too_large or self.design.has_local_terms:
            return np.inf
        return 40 + unknowns / 10

    def _jump(self, positions: Ints, tolerance: float) -> None:
        design, blocks = self.design, self._working
        scale, theta = design.layout.scale[positions], self.theta[:, positions]
        columns = design.columns(blocks) * scale[:, None]
        gram = columns * self._weights @ columns.T + np.diag(1 - scale**2)
        target = (self._residual + theta @ columns) * self._weights @ columns.T
        starts, lams = starts_of(design.widths[blocks]), self._lam * self._penalized[blocks]
        new = theta
        for free_loadings in False, True:
            new = _newton_step(gram, target, new, starts, lams, tolerance, free_loadings)
        self.theta[:, positions] = new
        self._residual -= (new - theta) @ columns


def _newton_step(
    gram: Floats,
    target: Floats,
    theta: Floats,
    starts: Ints,
    lams: Floats,
    tolerance: float,
    free_loadings: bool,
) -> Floats:
    """Minimise over each part's loadings, or else over its line and the size of its bend.

    Roughness penalties steady the other coefficients, so sweeps settle those quickly.
    """
    loadings, curves, now, widths, owners = [], [], [], [], []
    for block, own in enumerate(np.split(theta, starts[1:-1], axis=1)):
        left, values, right = np.linalg.svd(own, full_matrices=False)
        for part in range(numerical_rank(values)):
            if free_loadings:
                axes, shapes = np.eye(len(own)), np.tile(right[part], (len(own), 1))
            else:
                shapes = _line_and_bend(right[part])
                axes = np.tile(left[:, part], (len(shapes), 1))
            now.append(values[part] * (axes @ left[:, part]) * (shapes @ right[part]))
            loadings.append(axes)
            curves.append(np.pad(shapes, ((0, 0), (starts[block], starts[-1] - starts[block + 1]))))
            widths.append(len(shapes))
            owners.append(block)
    if not owners:
        return theta
    axes, basis = np.vstack(loadings), sparse.csr_array(np.vstack(curves))
    system = (basis @ (basis @ gram).T) * (axes @ axes.T), (basis @ target.T * axes).sum(axis=1)
    found = newton_solution(*system, np.concatenate(now), np.array(widths), lams[owners], tolerance)
    return axes.T * found @ basis


def _line_and_bend(curve: Floats) -> Floats:
    """Orthonormal rows: a term's first column, and what else `curve` holds."""
    line, bend = np.eye(1, len(curve)), np.append(0.0, curve[1:])
    return np.vstack([line, bend / np.linalg.norm(bend)]) if bend.any() else line
