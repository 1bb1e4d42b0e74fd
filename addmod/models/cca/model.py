"""Sparse additive canonical correlation analysis."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from addmod.arrays import Floats
from addmod.errors import OptionError, check_choice, check_count, check_number, warn_unconverged
from addmod.formula import DesignFrame
from addmod.limits import check_limit
from addmod.models.cca.folds import Splits
from addmod.models.cca.pairs import EXACT, FORMS
from addmod.models.cca.path import BoundPath, bound_path_record
from addmod.models.cca.problem import make_problem
from addmod.models.cca.record import cca_record
from addmod.models.cca.results import CCAResults, Training
from addmod.models.cca.search import Grid, Search, default_bounds
from addmod.models.cca.tuning import Tuner
from addmod.runtime.parallel import limited_threads

_MOST_COMPONENTS = 50


class CCA:
    """Two blocks of terms, ready to fit. See `cca` for the arguments."""

    kind = "cca"

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        adjust: str | None = None,
        constraint: str = "sum",
        missing: str = "auto",
        context: Any = None,
    ) -> None:
        self.constraint = check_choice("constraint", constraint, ("sum", "max"))
        self._problem = make_problem(formula, data, adjust, missing, context)
        self.frame: DesignFrame = self._problem.frame
        self._blocks = self._problem.blocks

    @classmethod
    def from_formula(cls, formula: str, data: Any, **options: Any) -> CCA:
        return cls(formula, data, **options)

    @property
    def formula(self) -> str:
        return self.frame.formula

    def __repr__(self) -> str:
        left, right = (len(block.terms) for block in self._blocks)
        return f"<CCA model: {self.frame.nobs:,} rows, {left:,} left and {right:,} right terms>"

    def fit(
        self,
        bound: float | tuple[float, float] | None = None,
        *,
        n_components: int = 1,
        relax: int | None = None,
        folds: Any = 5,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> CCAResults:
        """Fit the model. With no arguments, cross-validation picks the bounds and the form.

        Args:
            bound: The most that a side's norms may add up to: one number, or (left, right).
                1 keeps one term, and `numpy.inf` all.
            n_components: How many canonical pairs to find.
            relax: 0 is the bounded fit, and 1 a refit of the terms that the bound admits. It is 0
                by default where `bound` is given.
            folds: A count, group labels or their column's name, or a scikit-learn splitter.
            seed: Sets the folds. They are drawn repeatedly, so that it matters little.
            n_jobs: How many folds run at once. The result does not depend on it.
        """
        self._check_components(n_components)
        if relax is not None and check_number("relax", relax, 0, 1) not in (0, 1):
            raise OptionError(f"For CCA, relax is 0 or 1, not {relax!r}.")
        forms: tuple[str, ...] = ("refitted" if relax else "bounded",)
        if bound is None:
            left = right = self._default_bounds()
            if relax is None:
                bends = any((b.straight_gain != b.side.gain).any() for b in self._blocks)
                forms = FORMS if bends else FORMS[:2]
        else:
            both = list(bound) if np.ndim(bound) == 1 else [bound, bound]  # type: ignore[arg-type]
            if len(both) != 2:
                raise OptionError("bound is one number, or (left, right). For several, use path().")
            left, right = ((_checked_bound("bound", each),) for each in both)
        splits = Splits.of(self.frame, folds, seed)
        search = self._search(Grid(left, right, forms))
        with limited_threads(n_jobs):
            outcome = Tuner(search, splits, n_jobs).run(n_components)
            record = cca_record(self._problem, search, splits, outcome, tuned=bound is None)
        if short := sum(not pair.converged for pair in outcome.pairs):
            warn_unconverged(
                f"{short} of {n_components} canonical pairs were still moving after "
                f"{EXACT.sweeps:,} sweeps, as happens when two pairs are almost equally correlated."
            )
        training = Training(self, self._problem, search, splits, outcome)
        return CCAResults(record, self.frame.encoder, self._problem.adjustment, training)

    def path(
        self,
        bounds: Sequence[float] | Floats | None = None,
        *,
        folds: Any = 5,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> BoundPath:
        """The first pair at each of `bounds`, from the smallest up, with no choice among them."""
        if bounds is None:
            grid = self._default_bounds()
        elif np.ndim(bounds) != 1 or len(bounds) == 0:
            raise OptionError(f"bounds must be a list of one or more numbers, not {bounds!r}.")
        else:
            grid = tuple(sorted({_checked_bound("Each of bounds", each) for each in bounds}))
        splits = Splits.of(self.frame, folds, seed)
        search = self._search(Grid(grid, grid, ("bounded",)))
        with limited_threads(n_jobs):
            validation = Tuner(search, splits, n_jobs).validate()
            record = bound_path_record(self.frame.terms.labels, search, validation)
        return BoundPath(record, partial(self.fit, folds=splits.folds, seed=seed))

    def _search(self, grid: Grid) -> Search:
        return Search(self._blocks, self.constraint == "max", grid)

    def _default_bounds(self) -> tuple[float, ...]:
        terms = max(len(block.terms) for block in self._blocks)
        return default_bounds(terms, self.frame.nobs, capped=self.constraint == "max")

    def _check_components(self, count: int) -> None:
        check_limit(
            check_count("n_components", count), _MOST_COMPONENTS, "n_components", "Lower it."
        )
        columns = min(int(np.count_nonzero(block.side.gain)) for block in self._blocks)
        most = max(min((self.frame.nobs - len(self._blocks[0].covariates)) // 3, columns), 1)
        if count > most:
            raise OptionError(
                f"n_components is {count}, but these terms and rows allow at most {most}."
            )


def _checked_bound(name: str, value: Any) -> float:
    return np.inf if isinstance(value, float) and value == np.inf else check_number(name, value, 0)


def cca(
    formula: str,
    data: Any,
    *,
    adjust: str | None = None,
    constraint: str = "sum",
    missing: str = "auto",
    context: Any = None,
) -> CCA:
    """Sparse additive canonical correlation, such as `"s(y1) + s(y2) ~ s(x1) + s(x2)"`.

    Args:
        formula: Any term may be set to zero. A plain column is a straight line.
        data: A pandas, polars or Arrow table, or a dict of columns.
        adjust: Covariates, such as "s(age) + gender". The correlation is then what is left given
            them, and a dot or pattern in the formula leaves them out.
        constraint: Besides the bound on their sum, either the "sum" of a side's squared norms
            is at most one, or their "max" is.
        missing: "drop" such rows, give missing values their own "level", or "raise". Where much is
            missing in columns that a dot or pattern chose, "auto" keeps the rows, and a missing
            value adds nothing to its score. Otherwise it drops.
        context: Functions, values and smoothers that the formula names.
    """
    return CCA(
        formula, data, adjust=adjust, constraint=constraint, missing=missing, context=context
    )
