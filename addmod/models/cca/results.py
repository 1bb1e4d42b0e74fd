"""The results of a sparse additive CCA."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from addmod.errors import DataError, OptionError, check_choice, check_count, check_number
from addmod.formula import Encoder, NewRows
from addmod.formula.recipes import require_columns
from addmod.formula.tables import as_array, open_table
from addmod.models.adjustment import Adjustment
from addmod.models.base import Results
from addmod.models.cca import text as cca_text
from addmod.models.cca.folds import Splits
from addmod.models.cca.loadings import loading_table, term_effect
from addmod.models.cca.path import BoundPath, BoundPathRecord, bound_path_record
from addmod.models.cca.problem import Problem
from addmod.models.cca.record import CCARecord
from addmod.models.cca.resampling import exact_pvalue, selection_frequencies, shuffled_statistics
from addmod.models.cca.search import Search
from addmod.models.cca.tuning import Outcome
from addmod.models.effects import find_term
from addmod.models.regression.results import EXTRAPOLATIONS
from addmod.report.methods import Methods
from addmod.report.tables import Description, Table
from addmod.runtime.parallel import limited_threads

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PANELS_A_SIDE = 6


class Scores(NamedTuple):
    """Row by component."""

    left: pd.DataFrame
    right: pd.DataFrame


@dataclass(frozen=True)
class Training:
    """What results have only in the process that fitted them."""

    model: Any
    problem: Problem
    search: Search
    splits: Splits
    outcome: Outcome


class CCAResults(Results):
    """A fitted sparse additive CCA. Its canonical pairs are numbered from 1."""

    kind = "cca"

    def __init__(
        self,
        record: CCARecord,
        encoder: Encoder,
        adjustment: Adjustment | None,
        training: Training | None,
        saved_path: BoundPathRecord | None = None,
    ) -> None:
        self._record, self._encoder, self._adjustment = record, encoder, adjustment
        self._maybe_training, self._saved_path = training, saved_path

    @property
    def model(self) -> Any:
        """The `CCA` that was fitted."""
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
    def loadings(self) -> pd.DataFrame:
        """By component and selected term: `side`, `direction`, `norm` and two correlations.

        `loading` is the correlation of the term's curve with its own side's score, and
        `cross_loading` with the other side's, both on the training rows.
        """
        tables = [loading_table(self._record, pair) for pair in range(self.n_components)]
        return pd.concat(tables, keys=self._pairs)

    @property
    def path(self) -> BoundPath:
        """The bounded fits of the first pair, on the grid that was searched."""
        known = self._maybe_training
        if known is None:
            return BoundPath(self._path_record, None)
        fit = partial(known.model.fit, folds=known.splits.folds, seed=known.splits.seed)
        return BoundPath(self._path_record, fit)

    @property
    def risk(self) -> pd.DataFrame:
        return self.path.risk

    def transform(self, data: Any = None, *, extrapolate: str = "level") -> Scores:
        """The left and the right scores of each row of `data`, by default the training data.

        Args:
            data: Only the columns of selected terms are read. A row with a missing value there
                gets NaN on that side. Under `adjust` the covariates are read too, and their part
                is taken out of the scores.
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
            problem = self._training.problem
            frame, covariates = problem.frame, problem.covariates
            rows = NewRows(frame.index, frame.covariates[variables], frame.parametric, None, None)
            used: Any = frame.positions
        else:
            rows, used = self._encoder.encode(data, variables=variables, parametric=False), ...
            covariates = self._adjustment.columns(data) if self._adjustment else np.empty(0)
        found = basis.values(np.arange(len(basis)), coefs, rows, extrapolate)
        if effects := record.effects[side == "right"]:
            found -= effects.explained(coefs, basis.pieces.starts, covariates)
        values = np.full((len(coefs), len(rows.index)), np.nan)
        values[:, used] = found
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
        position = find_term(self._record.terms, term)
        return term_effect(self._record, position, self._pair(component), at, extrapolate)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for each pair's correlation on new rows, in columns 0 and 1."""
        check_number("alpha", alpha, 0, 1, strict=True)
        record = self._record
        if record.uncertainty is None:
            raise DataError("addmod 0.1.0 saved this model without its intervals. Fit it again.")
        return pd.DataFrame(record.uncertainty.interval(alpha), self._pairs)

    def stability(
        self, *, pairs: int = 25, seed: int = 0, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """By term: its `frequency` of selection on halves of the rows, its `side`, and `selected`.

        Each half is screened and fitted afresh, at this fit's bounds and forms. Where `folds`
        named groups, no group is cut.

        Args:
            pairs: How many times the rows are cut in two.
            seed: Sets the halves.
            n_jobs: How many are fitted at once. The result does not depend on it.
        """
        count, training = check_count("pairs", pairs), self._training
        halves = training.splits.halves(count, check_count("seed", seed, least=0))
        with limited_threads(n_jobs):
            settings = training.outcome.settings
            frequency = selection_frequencies(training.search, settings, halves, count, n_jobs)
        selected = np.isin(np.arange(len(frequency)), self._record.active)
        table = pd.DataFrame({"frequency": frequency, "side": self.sides, "selected": selected})
        return table.sort_values("frequency", ascending=False, kind="stable")

    def permutation_test(
        self, n_permutations: int = 199, *, seed: int = 0, n_jobs: int | None = None
    ) -> pd.Series:
        """Test that the two sides are independent, by shuffling the rows of one.

        Each shuffle is screened, fitted and tuned as the data were. Where `folds` named groups,
        rows are shuffled within them. Under `adjust`, the test is of independence given the
        covariates, and residuals are shuffled among rows whose covariates are alike.

        Returns:
            The `statistic`, which is the best cross-validated correlation over the grid; its
            `pvalue`; and the mean and the 95% point of its values under shuffling.
        """
        count, training = check_count("n_permutations", n_permutations), self._training
        check_count("seed", seed, least=0)
        with limited_threads(n_jobs):
            observed, shuffled = shuffled_statistics(
                training.search, training.splits, count, seed, n_jobs
            )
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
                x = None if known is None else known.problem.inside.covariates[variable]
                rug = None if x is None else record.variables.display(variable, x)
                curves.append(
                    Curve(self.effect(label, component=component), label, names[0], names[1], rug)
                )
            sides.append((curves, len(own)))
        scores = None if known is None else self._score_table(None, component)
        return plot_pair(sides, scores, self._caption(component))

    def plot_scores(
        self, data: Any = None, *, component: int = 1, color: Any = None, ax: Axes | None = None
    ) -> Figure:
        """Draw the two frames of `transform(data)` against each other.

        `color` is the name of a column, or a value for each row.
        """
        from addmod.models.cca.plots import plot_scores

        scores = self._score_table(data, component)
        colours = None if color is None else self._colours(data, color, len(scores))
        return plot_scores(scores, self._caption(component), ax, colours)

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
        if self._saved_path is not None:
            return self._saved_path
        training, labels = self._training, self._record.terms.labels
        with limited_threads(None):
            return bound_path_record(labels, training.search, training.outcome.validation)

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
        return pd.DataFrame({"left": left, "right": right})

    def _colours(self, data: Any, color: Any, count: int) -> pd.Series:
        """By position among the rows of `transform(data)`."""
        if not isinstance(color, str):
            values = as_array("color", color)
            if len(values) != count:
                raise OptionError(f"color has {len(values):,} values for {count:,} rows.")
            return pd.Series(values, name=getattr(color, "name", None))
        if data is None:
            frame = self._training.problem.frame
            return pd.Series(frame.column(color), frame.positions, name=color)
        table = open_table(data)
        require_columns(table, [color])
        return pd.Series(table.array(table.locate([color])[0]), name=color)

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

    def comparison(self) -> tuple[pd.Series, dict[str, str]]:
        return cca_text.comparison(self._record, self.norms)

    def _state(self) -> dict[str, Any]:
        return {
            "record": self._record,
            "encoder": self._encoder.with_functions(None),
            "path": self._path_record,
            "adjustment": self._adjustment and self._adjustment.to_state(),
        }

    @classmethod
    def _restore(cls, state: dict[str, Any], context: Any) -> CCAResults:
        saved = state.get("adjustment")
        adjustment = saved and Adjustment.from_state(saved, context)
        encoder = state["encoder"].with_functions(context)
        return cls(state["record"], encoder, adjustment, None, state["path"])
