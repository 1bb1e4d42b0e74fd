"""What the results of survival times and of classes share: a response that is not one number."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import pandas as pd

from addmod.arrays import Floats
from addmod.errors import AddmodError
from addmod.formula import NewRows
from addmod.inference.score_tests import Directions
from addmod.models.spam.results import SpAMResults
from addmod.report.tables import Description, Facts, Table


class UndefinedError(AddmodError, AttributeError):
    """Results were asked for something that their family does not have."""


class VariantResults(SpAMResults):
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

    def _reworded(
        self,
        description: Description,
        noun: str,
        facts: Sequence[tuple[str, str]],
        tables: Sequence[Table] = (),
        notes: Sequence[str] = (),
    ) -> Description:
        """With more `facts` in place of the dispersion, which is one unless it was given.

        A partial likelihood's deviance grows with the risk sets, so its share means little.
        """
        first, *blocks = description.blocks
        assert isinstance(first, Facts)
        hidden = {"Dispersion": self.scale == 1, "Deviance explained": self.kind == "cox"}
        own = [item for item in first.items if not hidden.get(item[0])]
        kind = "Sparse additive " if self.selects else "Additive " * bool(len(self._record.terms))
        title = f"{kind}{noun} model"
        blocks = [Facts([*own[:4], *facts, *own[4:]]), *blocks, *tables]
        return Description(title[0].upper() + title[1:], blocks, [*description.notes, *notes])


def check_table(title: str, tests: pd.DataFrame) -> Table:
    frame = tests.rename(columns={"pvalue": "p-value"})
    return Table(title, frame, {"chi2": ".2f", "p-value": "pvalue"})
