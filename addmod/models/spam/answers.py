"""The questions that a paper asks of a fit: effects, contrasts, validation and a hand-over."""

from __future__ import annotations

from typing import Any

import pandas as pd

from addmod.errors import OptionError, check_choice, check_flag, check_number
from addmod.models.effects import Grid, find_term
from addmod.models.regression.results import EXTRAPOLATIONS
from addmod.models.spam.contrasts import contrast_table
from addmod.models.spam.curves import EffectOptions, parametric_effect
from addmod.models.spam.inputs import ParametricTerm, parametric_terms
from addmod.models.spam.shaped import shaped_effect
from addmod.models.spam.tables import TableResults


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
            alpha: One minus the band's level.
            extrapolate: As for `predict`.
        """
        options = EffectOptions(
            ref, self.check_exp(exp), derivative, simultaneous, alpha, extrapolate
        )
        found = self.find_term(term)
        if isinstance(found, ParametricTerm):
            return parametric_effect(self, found, at, options)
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
        return contrast_table(
            self,
            (new, base),
            on_mean=on_mean,
            exp=check_flag("exp", exp) if on_mean else self.check_exp(exp),
            average=check_flag("average", average),
            alpha=check_number("alpha", alpha, 0, 1, strict=True),
            extrapolate=check_choice("extrapolate", extrapolate, EXTRAPOLATIONS),
            offset=offset,
        )

    # The rest serves the package's own modules.

    def find_term(self, label: str) -> int | ParametricTerm:
        """The position of a smooth term or, failing that, a parametric one."""
        try:
            return find_term(self._record.terms, label)
        except OptionError:
            if not isinstance(label, str) or label not in self._record.parametric_terms:
                raise
        return parametric_terms(self._record, self._encoder)[label]

    def effect_on(
        self, term: int, grid: Grid, options: EffectOptions | None = None
    ) -> pd.DataFrame:
        return shaped_effect(self, term, grid, options or EffectOptions())
