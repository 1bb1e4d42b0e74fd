"""The questions that a paper asks of a fit: effects, contrasts, validation and a hand-over."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import pandas as pd

from addmod.arrays import Bools, Floats
from addmod.errors import (
    DataError,
    OptionError,
    check_choice,
    check_count,
    check_flag,
    check_number,
)
from addmod.formula.tables import is_dask, open_table
from addmod.models.effects import Grid, find_term
from addmod.models.regression.results import EXTRAPOLATIONS
from addmod.models.spam import held_out, lookup
from addmod.models.spam.contrasts import ContrastOptions, contrast_table
from addmod.models.spam.curves import EffectOptions, parametric_effect
from addmod.models.spam.inputs import ParametricTerm, parametric_terms
from addmod.models.spam.pair_effects import pair_support, with_main_effects
from addmod.models.spam.scores import HeldOut, Score, usual_scores
from addmod.models.spam.shaped import shaped_effect
from addmod.models.spam.tables import TableResults
from addmod.models.spam.validation import TEST_TABLE, Validation


class AnswerResults(TableResults):
    def effect(
        self,
        term: str,
        at: Any = None,
        *,
        ref: Any = None,
        exp: bool = False,
        derivative: bool = False,
        simultaneous: bool = False,
        mains: bool = False,
        alpha: float = 0.05,
        extrapolate: str = "level",
    ) -> pd.DataFrame:
        """One term on the scale of the linear predictor: `x`, `estimate`, `lower` and `upper`.

        A dropped term has an estimate of zero, and a band that shows how large it may be. Under
        a numeric `by=`, the estimate is that variable's coefficient.

        Args:
            term: A label, such as "s(x)", or a parametric term of one variable.
            at: Values of the column; by default, its training range. For `ti()`, which adds
                the column `x2`, a table or a list of pairs.
            ref: A value of the column at which the curve is zero. By default a curve has mean
                zero, and a parametric factor is zero at its reference level.
            exp: Whether to give ratios, such as odds ratios under a logit link.
            derivative: Whether to give the slope, per unit of `x`; for dates, per day.
            simultaneous: Whether the band is to hold at all of the points at once.
            mains: For a pair, whether to add the main effects of its two variables.
            alpha: One minus the band's level.
            extrapolate: As for `predict`.
        """
        options = EffectOptions(
            ref, self.check_exp(exp), derivative, simultaneous, alpha, extrapolate
        )
        found = self.find_term(term)
        if isinstance(found, ParametricTerm):
            return self.parametric_effect(found, at, options)
        if mains:
            return with_main_effects(self, found, self.grid(found, at), options)
        return self.effect_on(found, self.grid(found, at), options)

    def contrast(
        self,
        new: Any,
        base: Any,
        scale: str = "link",
        *,
        exp: bool = False,
        average: bool = False,
        alpha: float = 0.05,
        extrapolate: str = "level",
        offset: Any = None,
    ) -> pd.DataFrame:
        """`new` less `base`, as `estimate`, `std_err`, `lower`, `upper` and `pvalue`.

        After selection, a change in a parametric term is estimated as in `inference()`, with the
        confounders that were shrunk or dropped put back. It then differs a little from the change
        in `predict`.

        Args:
            new: A table, as for `predict`.
            base: A table of as many rows, paired in order. Either may be a single row.
            scale: "link" compares linear predictors, and "mean" compares means.
            exp: Whether to give the ratio: the exponential of a difference on the link's scale,
                or the ratio of the means. `std_err` is then that of its logarithm.
            average: Whether to compare the averages over the rows, in one row.
            alpha: One minus the intervals' level.
            extrapolate: As for `predict`, as is `offset`, which serves both tables.
        """
        on_mean = check_choice("scale", scale, ("link", "mean")) == "mean"
        options = ContrastOptions(
            on_mean=on_mean,
            exp=check_flag("exp", exp) if on_mean else self.check_exp(exp),
            average=check_flag("average", average),
            alpha=check_number("alpha", alpha, 0, 1, strict=True),
            extrapolate=check_choice("extrapolate", extrapolate, EXTRAPOLATIONS),
            offset=offset,
        )
        if is_dask(new) or is_dask(base):
            raise DataError("contrast needs its rows in memory. Call .compute() on them first.")
        return self._contrast((new, base), options)

    def validate(
        self,
        test: Any = None,
        *,
        folds: Any = None,
        groups: Any = None,
        weights: Any = None,
        offset: Any = None,
        alpha: float = 0.05,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> Validation:
        """Scores and plots of the predictions for rows that the fit did not see.

        Args:
            test: A table with the response. Without it, the whole fit, selection included, is
                repeated without each fold of the training rows.
            folds: For that: a count, or any other `folds` of `fit`. By default the fit's own; or 5,
                and 10 with clusters.
            groups: Clusters of dependent rows, as labels or a column's name. By default, those
                that `fit` was given as `folds`.
            weights: Of the test rows. By default they come from the column that the fit used.
            offset: Of the test rows, as for `predict`.
            alpha: One minus the intervals' level.
            seed: Sets the folds.
            n_jobs: The most threads to use. The result does not depend on it.
        """
        check_number("alpha", alpha, 0, 1, strict=True)
        if test is not None:
            if folds is not None:
                raise OptionError("Give test or folds, not both: folds cut the training rows.")
            rows = held_out.table_rows(self, test, groups=groups, weights=weights, offset=offset)
            source, total, splits = TEST_TABLE, len(open_table(test)), None
        elif weights is not None or offset is not None:
            raise OptionError("weights and offset are those of a test table, which was not given.")
        else:
            seed = check_count("seed", seed, least=0)
            rows, splits = held_out.fold_rows(
                self, folds=folds, groups=groups, seed=seed, n_jobs=n_jobs
            )
            source, total = f"{len(splits)}-fold cross-validation", self.nobs
        return Validation(
            rows, self.held_out_scores, source, alpha, total - len(rows.weights), splits
        )

    def to_sql(
        self,
        dialect: str = "duckdb",
        *,
        which: str = "mean",
        extrapolate: str = "level",
        outcome: Any = None,
        table: str | None = None,
    ) -> str:
        """One SQL expression that gives what `predict` does, from the same columns.

        It is NULL where `predict` gives NaN, and at a level that `predict` refuses.

        Args:
            dialect: One of sqlglot's, such as "sqlite", "postgres", "bigquery" or "snowflake".
            which: "mean" or "linear".
            extrapolate: As for `predict`.
            outcome: The class to predict, where `predict` gives a column for each.
            table: A name or alias to put before each column.
        """
        from addmod.models.spam.sql.prediction import prediction_sql
        from addmod.models.spam.sql.writer import Writer, total

        check_choice("which", which, ("mean", "linear"))
        check_choice("extrapolate", extrapolate, EXTRAPOLATIONS)
        writer = Writer(dialect, table)

        def linear(weights: Floats) -> str:
            return total(self.sql_parts(writer, weights, extrapolate))

        return prediction_sql(writer, self._record, linear, which, outcome)

    def lookup_table(self, bands: Any = lookup.BANDS, *, exp: bool = False) -> pd.DataFrame:
        """Each term's `value` by `level`, or by band of a number, `from` one value `to` the next.

        The values that a row picks add up to its linear predictor, less any offset. `error` is
        the most by which the term departs from a value, and `attrs["max_error"]` bounds the error
        of the sum, within the training range.

        Args:
            bands: The most bands for each number; or a dict from column to a count, or to edges.
            exp: Whether to give factors that multiply, with relative errors.
        """
        return lookup.lookup_table(self, bands, exp=self.check_exp(exp))

    # The rest serves the package's own modules.

    def sql_parts(self, writer: Any, weights: Floats, extrapolate: str) -> list[str]:
        """What adds up to a combination of the linear predictors."""
        from addmod.models.spam.sql.prediction import linear_parts

        return linear_parts(writer, self._record, self._encoder, weights, extrapolate)

    @cached_property
    def pair_support(self) -> dict[int, Bools] | None:
        return pair_support(self._record, self.ranges, self.training.rows.observations)

    def held_out_scores(self, rows: HeldOut) -> dict[str, Score]:
        return usual_scores(rows)

    def find_term(self, label: str) -> int | ParametricTerm:
        """The position of a smooth term or, failing that, a parametric one."""
        try:
            return find_term(self._record.terms, label)
        except OptionError:
            if not isinstance(label, str) or label not in self._record.parametric_terms:
                raise
        return parametric_terms(self._record, self._encoder)[label]

    def parametric_effect(
        self, term: ParametricTerm, at: Any, options: EffectOptions
    ) -> pd.DataFrame:
        return parametric_effect(self, term, at, options)

    def effect_on(self, term: int, grid: Grid, options: EffectOptions) -> pd.DataFrame:
        return shaped_effect(self, term, grid, options)

    def _contrast(self, tables: tuple[Any, Any], options: ContrastOptions) -> pd.DataFrame:
        return contrast_table(self, tables, options)
