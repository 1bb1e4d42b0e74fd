"""What the results of survival times and of classes share: a response that is not one number."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, NoReturn

import pandas as pd

from addmod.arrays import Floats
from addmod.errors import AddmodError
from addmod.formula import NewRows
from addmod.inference.score_tests import Directions
from addmod.models.spam.results import SpAMResults
from addmod.report.tables import Table


class UndefinedError(AddmodError, AttributeError):
    """Results were asked for something that their family does not have."""


class VariantResults(SpAMResults):
    _noun: ClassVar[str]

    @property
    def model_name(self) -> str:
        kind = "sparse additive " if self.selects else "additive " * bool(len(self._record.terms))
        return f"{kind}{self._noun} model"

    @property
    def resid_pearson(self) -> pd.Series:
        self._undefined("resid_pearson", "resid")

    @property
    def resid_working(self) -> pd.Series:
        self._undefined("resid_working", "resid")

    def partial_residuals(self, term: str) -> pd.DataFrame:
        self._undefined("partial_residuals", "resid")

    def _undefined(self, name: str, instead: str) -> NoReturn:
        raise UndefinedError(
            f"The {self._record.family.title} family has no {name}. See {instead}."
        )

    def _term_values(self, rows: NewRows, extrapolate: str) -> tuple[list[str], Floats]:
        """With no intercept to make up for it, parametric terms are measured from their means."""
        fixed = self._record.basis.fixed
        if not fixed.intercept:
            rows = replace(rows, parametric=rows.parametric - fixed.centre[:, None])
        return super()._term_values(rows, extrapolate)

    def _directions(self) -> Directions:
        record, rows = self._record, self.training.rows.observations
        smooths = dict(zip(self.active, record.active.tolist()))
        return Directions.of(self.training.average, rows, record.parametric_terms, smooths)

    def _proportional_tables(self, check: Callable[[], pd.DataFrame], question: str) -> list[Table]:
        """`check_proportional` for the report, if it has anything to test."""
        if not self.has_rows or (tests := check()).empty:
            return []
        title = f"{question} (yes, if the p-value is small)"
        frame = tests.rename(columns={"pvalue": "p-value"})
        return [Table(title, frame, {"chi2": ".2f", "p-value": "pvalue"})]
