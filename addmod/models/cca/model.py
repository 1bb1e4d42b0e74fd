"""Sparse additive canonical correlation analysis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from addmod.arrays import Floats
from addmod.errors import DataError, OptionError, check_choice, check_count, check_number
from addmod.formula import DesignFrame, build_frame
from addmod.formula.wording import listing
from addmod.limits import check_limit
from addmod.models.cca.blocks import make_block
from addmod.models.cca.fences import fenced
from addmod.models.cca.folds import further_partitions, make_partition
from addmod.models.cca.pairs import FORMS
from addmod.models.cca.path import BoundPath, bound_path_record
from addmod.models.cca.record import cca_record, warn_if_unsettled
from addmod.models.cca.results import CCAResults, Training
from addmod.models.cca.validation import Grid, Search, default_bounds
from addmod.runtime.parallel import single_threaded_blas
from addmod.terms.build import build_basis

_MOST_COMPONENTS = 50


class CCA:
    """Two blocks of terms, ready to fit. See `cca` for the arguments."""

    kind = "cca"

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        constraint: str = "sum",
        missing: str = "drop",
        context: Any = None,
    ) -> None:
        self.constraint = check_choice("constraint", constraint, ("sum", "max"))
        self.frame: DesignFrame = build_frame(
            formula, data, model="cca", missing=missing, context=context
        )
        terms = self.frame.terms
        self._inside, self._fenced = fenced(self.frame)
        self._basis = build_basis(self._inside)
        projections = np.array([options.fx for options in terms.options], bool)[terms.option]
        left, right = (
            make_block(self._basis, np.flatnonzero(side), self._inside, projections)
            for side in (terms.left, ~terms.left)
        )
        self._blocks = left, right
        for name, block in zip(("left", "right"), self._blocks):
            if not block.side.gain.any():
                raise DataError(
                    f"The {name} side does not vary, so it has no correlation: each of "
                    f"{listing([terms.labels[term] for term in block.terms])} has one value."
                )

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
            seed: Sets the folds.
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
        partition = make_partition(self.frame, folds, check_count("seed", seed, least=0))
        search = self._search(Grid(left, right, forms), partition.folds)
        with single_threaded_blas():
            outcome = search.run(n_components, n_jobs).averaged_with(
                [
                    self._search(search.grid, other.folds).run(n_components, n_jobs)
                    for other in further_partitions(self.frame, folds, seed)
                ]
            )
            warn_if_unsettled(outcome.pairs)
            record = cca_record(self, search, outcome, tuned=bound is None, seed=seed)
        training = Training(self, search, partition, outcome.validation, folds)
        return CCAResults(record, self.frame.encoder, training)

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
        partition = make_partition(self.frame, folds, check_count("seed", seed, least=0))
        search = self._search(Grid(grid, grid, ("bounded",)), partition.folds)
        with single_threaded_blas():
            record = bound_path_record(self.frame.terms.labels, search, search.validate(n_jobs))
        return BoundPath(record, (self, folds, seed))

    def _search(self, grid: Grid, folds: list[Any]) -> Search:
        return Search(self._blocks, self.constraint == "max", grid, folds)

    def _default_bounds(self) -> tuple[float, ...]:
        terms = max(len(block.terms) for block in self._blocks)
        return default_bounds(terms, self.frame.nobs, capped=self.constraint == "max")

    def _check_components(self, count: int) -> None:
        check_limit(
            check_count("n_components", count), _MOST_COMPONENTS, "n_components", "Lower it."
        )
        columns = min(int(np.count_nonzero(block.side.gain)) for block in self._blocks)
        most = max(min(self.frame.nobs // 3, columns), 1)
        if count > most:
            raise OptionError(
                f"n_components is {count}, but these terms and rows allow at most {most}."
            )


def _checked_bound(name: str, value: Any) -> float:
    return np.inf if isinstance(value, float) and value == np.inf else check_number(name, value, 0)


def cca(
    formula: str, data: Any, *, constraint: str = "sum", missing: str = "drop", context: Any = None
) -> CCA:
    """Sparse additive canonical correlation, such as `"s(y1) + s(y2) ~ s(x1) + s(x2)"`.

    Args:
        formula: Any term may be set to zero. A plain column is a straight line.
        data: A pandas, polars or Arrow table, or a dict of columns.
        constraint: Besides the bound on their sum, either the "sum" of a side's squared norms
            is at most one, or their "max" is.
        missing: "drop" such rows, give missing values their own "level", or "raise".
        context: Functions, values and smoothers that the formula names.
    """
    return CCA(formula, data, constraint=constraint, missing=missing, context=context)
