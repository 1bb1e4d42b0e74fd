"""How well a fit predicts rows that it did not see."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.arrays import Ints
from addmod.errors import OptionError, check_choice
from addmod.families.glm import GLMFamily
from addmod.models.spam.residual_checks import calibration_table
from addmod.models.spam.scores import HeldOut, Score, risk_ranks, with_optimism
from addmod.report.figures import panels
from addmod.report.summary import make_summary
from addmod.report.tables import Description, Facts, Table, interval_headings, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TEST_TABLE = "a test table"
_MOST_POINTS = 500  # of a ROC or lift curve


@dataclass(frozen=True, repr=False, eq=False)
class Validation:
    """What `validate` returns: `scores`, `summary()`, `plot()` and the tables behind the plots."""

    rows: HeldOut
    _score: Callable[[HeldOut], dict[str, Score]]
    source: str  # TEST_TABLE, or the kind of cross-validation
    alpha: float
    _left_out: int
    splits: list[tuple[Ints, Ints]] | None = None  # of a cross-validation: positions in the table

    @cached_property
    def by_name(self) -> dict[str, Score]:
        return with_optimism(self._score, self.rows)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """By score: `estimate`, `lower`, `upper`, and under `null` that of the best constant."""
        null = self._score(self.rows.null)
        values = [
            (score.estimate, *score.interval(self.alpha, self.rows.clusters), null[name].estimate)
            for name, score in self.by_name.items()
        ]
        index = pd.Index(list(self.by_name), name="score")
        table = pd.DataFrame(values, index, ["estimate", "lower", "upper", "null"])
        table.loc["explained", "null"] = 0.0
        return table

    @property
    def nobs(self) -> int:
        return len(self.rows.weights)

    def calibration(self, *, bins: int = 10) -> pd.DataFrame:
        """The mean response, with an interval, in bins of rows sorted by their prediction.

        With several classes, each row counts once for each class.
        """
        rows, family = self._offering("calibration"), self.rows.family
        y, scale = rows.y[0], 1.0
        if len(rows.mean) == 1 and (not family.models_probabilities or (y % 1).any()):
            scale = family.pearson(rows.y, rows.eta, rows.weights) / len(y)
        return calibration_table(family, y, rows.mean, rows.weights, scale, bins, self.alpha)

    def roc(self) -> pd.DataFrame:
        """The shares of non-events and of events that are predicted at or above each threshold."""
        rows = self._offering("roc")
        events = rows.weights * rows.y[0]
        shares = {"false_positive": rows.weights - events, "true_positive": events}
        return _accumulated(rows.mean[0], shares)

    def lift(self) -> pd.DataFrame:
        """The shares of the exposure and of the response at or above each predicted rate."""
        rows = self._offering("lift")
        table = _accumulated(
            rows.rate, {"exposure": rows.exposure, "response": rows.weights * rows.y[0]}
        )
        return table.assign(lift=table["response"] / table["exposure"])

    def summary(self) -> Any:
        """The scores, with the writers of any other summary."""
        facts = [("Rows scored", number(self.nobs)), ("Rows left out", number(self._left_out))]
        blocks = [Facts([("Held out by", self.source), *facts]), self.table()]
        return make_summary(Description("Validation", blocks, self.notes()))  # type: ignore[arg-type]

    def plot(self, which: str | None = None, *, ax: Axes | None = None) -> Figure:
        """Draw "calibration", "roc", "lift" or "scores"; by default, the curves that there are."""
        from addmod.report import validation_plots

        kinds = [check_choice("which", which, [*self.curves, "scores"])] if which else self.curves
        kinds = kinds or ["scores"]
        figure, axes = panels(
            len(kinds), ax, (4.2, 3.8), f"name it, as in plot({kinds[0]!r}, ax=ax)"
        )
        if len(kinds) > 1:
            figure.set_size_inches(3.2 * len(kinds), 3.1)
        for kind, panel in zip(kinds, axes):
            if kind == "calibration":
                is_share = self.rows.family.models_probabilities or len(self.rows.mean) > 1
                validation_plots.draw_calibration(panel, self.calibration(), is_share=is_share)
            elif kind == "roc":
                validation_plots.draw_roc(panel, self.roc(), self.by_name["auc"].estimate)
            elif kind == "lift":
                validation_plots.draw_lift(panel, self.lift())
            else:
                validation_plots.draw_scores(panel, self.scores)
        return figure

    def __repr__(self) -> str:
        return f"<Validation of {self.nobs:,} rows by {self.source}: see scores, summary(), plot()>"

    # These, with `rows` and `by_name`, serve the package's own modules.

    def table(self) -> Table:
        ends = interval_headings(self.alpha)
        frame = self.scores.set_axis(["estimate", *ends, "null model"], axis=1).rename_axis(None)
        in_range = 0.01 < frame["estimate"].iloc[0] < 1000
        spec = ",.3f" if in_range else "3 digits"
        return Table("Held-out scores", frame, dict.fromkeys(frame, spec))

    def sentence(self) -> str:
        """For a methods paragraph."""
        if self.source == TEST_TABLE:
            return f"Predictions were scored on {self.nobs:,} test rows."
        return (
            f"Predictions were scored by {self.source}, with the whole fit repeated in each fold."
        )

    def notes(self) -> list[str]:
        notes = [
            "The null model is the constant that best fits the scored rows. Deviance is a mean "
            "over them, and explained is the share of the null model's that the fit removes."
        ]
        if self.rows.clusters is not None:
            count = len(np.unique(self.rows.clusters))
            notes.append(f"Intervals allow for dependence within {count:,} groups.")
        return notes

    @property
    def curves(self) -> list[str]:
        """Those that suit the family."""
        offered = {
            "calibration": isinstance(self.rows.family, GLMFamily) or len(self.rows.mean) > 1,
            "roc": "auc" in self.by_name,
            "lift": "observed/expected" in self.by_name,
        }
        return [name for name, has in offered.items() if has]

    def _offering(self, curve: str) -> HeldOut:
        if curve not in self.curves:
            raise OptionError(f"The {self.rows.family.title} family has no {curve} curve.")
        return self.rows


def _accumulated(risk: Any, amounts: dict[str, Any]) -> pd.DataFrame:
    """From the highest risk down. A long curve is thinned evenly along its length."""
    codes = risk_ranks(risk)
    columns = {
        "threshold": np.append(np.inf, (np.bincount(codes, risk) / np.bincount(codes))[::-1])
    }
    for name, amount in amounts.items():
        columns[name] = np.append(0, np.bincount(codes, amount)[::-1].cumsum())
        columns[name] /= columns[name][-1] or np.nan
    table = pd.DataFrame(columns)
    if len(table) <= _MOST_POINTS:
        return table
    length = table[list(amounts)].sum(axis=1).to_numpy()
    rows = np.searchsorted(length, np.linspace(0, length[-1], _MOST_POINTS))
    return table.iloc[np.unique(rows)].reset_index(drop=True)
