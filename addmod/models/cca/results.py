"""The results of a sparse additive CCA."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.errors import DataError, OptionError, check_choice, check_count
from addmod.formula import Encoder, NewRows
from addmod.models.base import Results
from addmod.models.cca import text as cca_text
from addmod.models.cca.folds import Partition
from addmod.models.cca.path import BoundPath, BoundPathRecord, bound_path_record
from addmod.models.cca.permutation import exact_pvalue, shuffled_statistics
from addmod.models.cca.record import CCARecord
from addmod.models.cca.validation import Search, Validation
from addmod.models.effects import effect_grid, find_term
from addmod.models.regression.results import EXTRAPOLATIONS
from addmod.report.methods import Methods
from addmod.report.tables import Description, Table
from addmod.runtime.parallel import single_threaded_blas

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from addmod.models.cca.model import CCA

_MOST_PANELS_A_SIDE = 6


class Scores(NamedTuple):
    """Row by component."""

    left: pd.DataFrame
    right: pd.DataFrame


@dataclass(frozen=True)
class Training:
    """What results have only in the process that fitted them."""

    model: CCA
    search: Search
    partition: Partition
    validation: Validation
    folds: Any


class CCAResults(Results):
    """A fitted sparse additive CCA. Its canonical pairs are numbered from 1."""

    kind = "cca"

    def __init__(self, record: CCARecord, encoder: Encoder, training: Training | None) -> None:
        self._record, self._encoder, self._maybe_training = record, encoder, training

    @property
    def model(self) -> CCA:
        return self._training.model

    @property
    def nobs(self) -> int:
        return self._record.nobs

    @property
    def n_components(self) -> int:
        return len(self._record.coefs)

    @property
    def converged(self) -> bool:
        return self._record.converged

    @property
    def correlations(self) -> pd.Series:
        """Each pair's correlation on rows that its screening, tuning and fitting never saw."""
        return self._by_pair(self._record.correlations, "correlation")

    @property
    def training_correlations(self) -> pd.Series:
        """Each pair's correlation on the rows that it was fitted to, which flatters it."""
        return self._by_pair(self._record.training_correlations, "training_correlation")

    @property
    def fold_correlations(self) -> pd.DataFrame:
        """Fold by component. `correlations` is their mean, weighted by rows."""
        folds = pd.RangeIndex(1, len(self._record.fold_correlations) + 1, name="fold")
        return pd.DataFrame(self._record.fold_correlations, folds, self._pairs, copy=True)

    @property
    def bounds(self) -> pd.DataFrame:
        """Component by side."""
        return pd.DataFrame(self._record.bounds, self._pairs, ["left", "right"], copy=True)

    @property
    def forms(self) -> pd.Series:
        """By component: "bounded", "refitted", or "straight" for bounded straight lines."""
        return self._by_pair(list(self._record.forms), "form")

    @property
    def active(self) -> list[str]:
        """The labels of the terms that any pair selected, in the formula's order."""
        return [self._record.terms.labels[term] for term in self._record.active]

    @property
    def sides(self) -> pd.Series:
        """For every term, "left" or "right"."""
        sides = np.where(self._record.terms.left, "left", "right")
        return pd.Series(sides, self._labels, name="side")

    @property
    def norms(self) -> pd.Series:
        """The root mean square of every term, zeros included, over the rows and the pairs."""
        return ((self.component_norms**2).mean(axis=1) ** 0.5).rename("norm")

    @property
    def component_norms(self) -> pd.DataFrame:
        """Term by component."""
        norms = np.zeros((len(self._labels), self.n_components))
        norms[self._record.active] = self._record.basis.norms(self._record.coefs).T
        return pd.DataFrame(norms, self._labels, self._pairs)

    @property
    def path(self) -> BoundPath:
        """The bounded fits of the first pair, on the grid that was searched."""
        known = self._maybe_training
        source = None if known is None else (known.model, known.folds, self._record.seed)
        return BoundPath(self._path_record, source)

    @property
    def risk(self) -> pd.DataFrame:
        return self.path.risk

    def transform(self, data: Any = None, *, extrapolate: str = "level") -> Scores:
        """The left and the right scores of each row of `data`, by default the training data.

        Args:
            data: Only the columns of selected terms are read. A row with a missing value there
                gets NaN on that side.
            extrapolate: Beyond the training range a term stays "level", goes on "linear", or is
                "nan".
        """
        return Scores(*(self.scores(data, side=s, extrapolate=extrapolate) for s in Scores._fields))

    def scores(self, data: Any = None, *, side: str, extrapolate: str = "level") -> pd.DataFrame:
        """One side of `transform`, for data that lack the other side's columns."""
        check_choice("side", side, Scores._fields)
        check_choice("extrapolate", extrapolate, EXTRAPOLATIONS)
        record = self._record
        blocks = np.flatnonzero(record.terms.left[record.active] == (side == "left"))
        basis, needed = record.basis.take(blocks)
        coefs, variables = record.coefs[:, record.basis.positions(blocks)], record.needed[needed]
        if data is None:
            frame = self.model.frame
            rows = NewRows(frame.index, frame.covariates[variables], frame.parametric, None, None)
            values = np.full((len(coefs), len(frame.index)), np.nan)
            values[:, frame.positions] = basis.values(
                np.arange(len(basis)), coefs, rows, extrapolate
            )
        else:
            rows = self._encoder.encode(data, variables=variables, parametric=False)
            values = basis.values(np.arange(len(basis)), coefs, rows, extrapolate)
        return pd.DataFrame(values.T, rows.index, self._pairs, copy=False)

    def effect(
        self, term: str, at: Any = None, *, component: int = 1, extrapolate: str = "level"
    ) -> pd.DataFrame:
        """One term's part of its side's score: columns `x` and `estimate`.

        Args:
            term: Its label, such as "s(x)".
            at: Values of the variable. The default is a grid over the training range.
            component: Which canonical pair.
            extrapolate: As in `transform`.
        """
        check_choice("extrapolate", extrapolate, EXTRAPOLATIONS)
        record, coefs = self._record, self._record.coefs[self._pair(component)]
        position = find_term(record.terms, term)
        grid = effect_grid(record.terms, record.variables, record.ranges, position, at)
        estimate: Floats = np.where(np.isnan(grid.x), np.nan, 0.0)
        for block in np.flatnonzero(record.active == position).tolist():
            columns = grid.columns(record.basis, block, extrapolate)
            estimate = coefs[record.basis.span(block)] @ columns
        return grid.shown.assign(estimate=estimate)

    def permutation_test(
        self, n_permutations: int = 199, *, seed: int = 0, n_jobs: int | None = None
    ) -> pd.Series:
        """Test that the two sides are independent, by shuffling the rows of one.

        Each shuffle is screened, fitted and tuned as the data were. Where `folds` named groups,
        rows are shuffled within them.

        Returns:
            The `statistic`, which is the best cross-validated correlation over the grid; its
            `pvalue`; and the mean and the 95% point of its values under shuffling.
        """
        count, training = check_count("n_permutations", n_permutations), self._training
        shuffles = training.partition.shuffles(count, check_count("seed", seed, least=0))
        with single_threaded_blas():
            observed, shuffled = shuffled_statistics(training.search, shuffles, count, n_jobs)
        values = {
            "statistic": observed,
            "pvalue": exact_pvalue(observed, shuffled),
            "null_mean": shuffled.mean(),
            "null_95": np.quantile(shuffled, 0.95),
            "n_permutations": count,
        }
        return pd.Series(values, name="permutation test")

    def plot(self, terms: Sequence[str] | str | None = None, *, component: int = 1) -> Figure:
        """Draw one pair's curves, the left side above the right, and its scores.

        By default, these are the six largest terms of each side.
        """
        from addmod.models.cca.plots import Curve, plot_pair

        record, pair = self._record, self._pair(component)
        if terms is None:
            order = np.argsort(-record.basis.norms(record.coefs)[pair], kind="stable")
            shown = record.active[order[record.chosen[pair, order]]].tolist()
        else:
            shown = [
                find_term(record.terms, t) for t in ([terms] if isinstance(terms, str) else terms)
            ]
        known, sides = self._maybe_training, []
        for left in (True, False):
            own = [term for term in shown if record.terms.left[term] == left]
            curves = []
            for term in own[: _MOST_PANELS_A_SIDE if terms is None else None]:
                label, variable = record.terms.labels[term], record.terms.variable[term]
                names = [record.variables.names[v] for v in (variable, record.terms.partner[term])]
                x = None if known is None else known.model._inside.covariates[variable]
                rug = None if x is None else record.variables.display(variable, x)
                curves.append(
                    Curve(self.effect(label, component=component), label, names[0], names[1], rug)
                )
            sides.append((curves, len(own)))
        scores = None if known is None else self._score_table(None, component)
        return plot_pair(sides, scores, self._caption(component))

    def plot_scores(
        self, data: Any = None, *, component: int = 1, ax: Axes | None = None
    ) -> Figure:
        """Draw the two frames of `transform(data)` against each other."""
        from addmod.models.cca.plots import plot_scores

        return plot_scores(self._score_table(data, component), self._caption(component), ax)

    def plot_risk(self, *, ax: Axes | None = None) -> Figure:
        """Draw the correlations of `risk` against the bound."""
        from addmod.models.cca.plots import plot_correlations

        return plot_correlations(self.risk, self._record.bounds[0], ax)

    def __repr__(self) -> str:
        record = self._record
        held_out = ", ".join(f"{value:.3f}" for value in record.correlations)
        size = f"{len(record.active):,} of {len(record.terms):,} terms"
        return f"<CCAResults: {size}, held-out correlation {held_out}, {record.nobs:,} rows>"

    @property
    def _training(self) -> Training:
        if self._maybe_training is None:
            raise DataError("A loaded model holds no training rows, and this needs them.")
        return self._maybe_training

    @cached_property
    def _path_record(self) -> BoundPathRecord:
        training, labels = self._training, self._record.terms.labels
        with single_threaded_blas():
            return bound_path_record(labels, training.search, training.validation)

    @property
    def _labels(self) -> pd.Index:
        return pd.Index(self._record.terms.labels, name="term")

    @property
    def _pairs(self) -> pd.Index:
        return pd.RangeIndex(1, self.n_components + 1, name="component")

    def _by_pair(self, values: Any, name: str) -> pd.Series:
        return pd.Series(values, self._pairs, name=name, copy=True)

    def _pair(self, component: int) -> int:
        if check_count("component", component) > self.n_components:
            raise OptionError(
                f"component is {component}, but the fit has {self.n_components}. "
                "Fit again with a larger n_components."
            )
        return component - 1

    def _score_table(self, data: Any, component: int) -> pd.DataFrame:
        pair = self._pair(component)
        left, right = (side.to_numpy()[:, pair] for side in self.transform(data))
        return pd.DataFrame({"left": left, "right": right}).dropna()

    def _caption(self, component: int) -> str:
        return f"held out: {self._record.correlations[self._pair(component)]:.2f}"

    def _describe(self) -> Description:
        return cca_text.describe(self._record)

    def _figures(self) -> Iterator[tuple[str, Figure]]:
        for component in self._pairs:
            yield (
                f"Pair {component}: the largest terms of each side.",
                self.plot(component=component),
            )
        if len(self.path) > 1:
            yield "The first pair's correlation along the bounds.", self.plot_risk()
            yield "The norms of the first pair's bounded fits.", self.path.plot()

    def _diagnostics(self) -> Sequence[Table]:
        return cca_text.diagnostics(self.fold_correlations, self.risk)

    def _methods(self) -> Methods:
        return cca_text.methods(self._record)

    def _comparison(self) -> tuple[pd.Series, dict[str, str]]:
        return cca_text.comparison(self._record, self.norms)

    def _state(self) -> dict[str, Any]:
        encoder = self._encoder.to_state()
        return {"record": self._record, "encoder": encoder, "path": self._path_record}

    @classmethod
    def _restore(cls, state: dict[str, Any], context: Any) -> CCAResults:
        results = cls(state["record"], Encoder.from_state(state["encoder"], context), None)
        results._path_record = state["path"]
        return results
