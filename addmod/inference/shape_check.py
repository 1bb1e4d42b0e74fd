"""Where the fit without `shape=` clearly lacks the shape that a term was given."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np

from addmod.arrays import Floats
from addmod.inference.fit import Fit
from addmod.terms.shape import Shape, shapes_of

# A bound on the chance of any false alarm: Bonferroni's, with a test for each two knots.
_LEVEL = 0.05
_MOST_PLACES = 30


@dataclass(frozen=True)
class Contradiction:
    term: int
    what: str  # "falls", "rises", "bends down" or "bends up"
    between: Floats  # two values of the variable
    errors: float  # by how many standard errors


def contradictions(fit: Fit, predictors: Floats) -> list[Contradiction]:
    """The worst of each term that has any. The rows of `predictors` are what has the shape."""
    from scipy.special import stdtr

    shapes = [shape for shape in shapes_of(fit.basis) if _is_testable(fit, shape)]
    found = []
    for shape in shapes:
        x, means = shape.local_means()
        some = np.unique(np.linspace(0, len(x) - 1, min(len(x), _MOST_PLACES)).round().astype(int))
        kinds = _comparisons(shape, x[some])
        own = [
            _worst(fit, shape, np.kron(row[:, None], means[:, some]), x[some], *kind)
            for kind in kinds
            for row in predictors
        ]
        if own:
            worst = max(own, key=lambda each: each.errors)
            tests = comb(len(some), 2) * len(own) * len(shapes)
            chance = tests * stdtr(max(fit.df, 1), -worst.errors)
            found += [worst] * bool(chance < _LEVEL)
    return found


def _is_testable(fit: Fit, shape: Shape) -> bool:
    """A fit of very many terms may lack its covariance, and given knots may lack rows."""
    spanned = fit.spanned(fit.places_in(np.array([shape.block])))[0]
    return len(spanned) > 0 and bool(shape.cubics.any(axis=(1, 2)).all())


def _comparisons(shape: Shape, x: Floats) -> list[tuple[str, Floats]]:
    """Point by comparison: weights on a function's values. The shape allows no negative sum."""
    unit, found = np.eye(len(x)), []
    if shape.direction and len(x) > 1:
        first, last = np.triu_indices(len(x), 1)
        rises = unit[:, last] - unit[:, first]
        found.append(("falls" if shape.direction > 0 else "rises", shape.direction * rises))
    if shape.bend and len(x) > 2:
        first, middle, last = np.array(list(combinations(range(len(x)), 3))).T
        share = (x[middle] - x[first]) / (x[last] - x[first])
        sags = (1 - share) * unit[:, first] + share * unit[:, last] - unit[:, middle]
        found.append(("bends down" if shape.bend > 0 else "bends up", shape.bend * sags))
    return found


def _worst(
    fit: Fit, shape: Shape, columns: Floats, x: Floats, what: str, weights: Floats
) -> Contradiction:
    found = fit.linear(columns @ weights, fit.places_in(np.array([shape.block])))
    errors = -(found.estimate + found.shift) / (np.sqrt(found.variance) + 1e-300)
    between = x[np.flatnonzero(weights[:, errors.argmax()])[[0, -1]]]
    return Contradiction(int(fit.terms[shape.block]), what, between, float(errors.max()))
