"""Cox's proportional hazards, with Efron's treatment of ties."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.errors import DataError, FormulaError
from addmod.families.base import Curvature, Family, Products, refuse_rows
from addmod.families.risk_sets import RiskSets, Times, with_slots
from addmod.formula import DesignFrame
from addmod.formula.wording import quote, spelling
from addmod.records import storable
from addmod.runtime.grams import gram_root

R_CODING = ("1", "2")  # the response's levels, where 1 is censored and 2 an event


@dataclass(frozen=True)
class CoxCurvature(Curvature):
    """The score is the weighted martingale residual."""

    risk_sets: RiskSets = field(kw_only=True)

    def _gram(self, columns: Floats, products: Products) -> Floats:
        return self.risk_sets.gram(columns, products=products)

    def root(self, columns: Floats) -> Floats:
        """For more columns than rows, beside which a factor over the rows costs little."""
        root = gram_root(self.gram(np.eye(columns.shape[1])))
        return columns @ root if root.size else np.zeros((len(columns), 1))

    def row_scores(self, columns: Floats) -> Floats:
        return self.risk_sets.row_scores(columns)

    def undone_scores(self, columns: Floats, places: Ints, inverse: Floats) -> Floats:
        """By HC2: a fit shrinks the residual of a row that it leans on."""
        sets, own = self.risk_sets, columns[places]
        scores = sets.row_scores(own)
        # What a row's expected events give to the score is their count times its centred columns.
        centred = sets.schoenfeld(own) * sets.events - scores
        leverage = np.einsum("ai,ai->i", centred, inverse @ centred) / (sets.expected() + 1e-100)
        return scores / np.sqrt(np.maximum(1 - leverage, 1e-3))


@storable("cox")
@dataclass(frozen=True)
class Cox(Family):
    """The linear predictor is the log of the relative hazard. `Times` names the rows of `y`."""

    name = "cox"
    title = "Cox"
    default_link = "Log"
    accepts = ("survival",)
    adds_over_rows = has_intercept = weights_count_copies = False
    needs_all_rows = True

    @property
    def label(self) -> str:
        return "Cox (Efron's ties)"

    def read(self, frame: DesignFrame) -> DesignFrame:
        if frame.survival is None:
            raise FormulaError(
                "The Cox family needs times and events: write Surv(time, event) ~ on the left."
            )
        response, names = frame.response.copy(), frame.response_names
        *_, stop, event, _ = response
        is_r_coding = bool(event.max() == 2 and np.isin(event, (1, 2)).all())
        event -= is_r_coding
        if not np.isin(event, (0, 1)).all():
            codes = np.unique(event)
            listed = ", ".join(f"{code:g}" for code in codes[:5]) + ", ..." * (len(codes) > 5)
            raise DataError(
                f"The event {quote(names[-2])} holds {listed}, but must be 0 and 1, False and "
                "True, or 1 and 2. Say which is the event, as in "
                f"Surv({spelling(names[-3])}, {spelling(names[-2])} == {codes[-1]:g})."
            )
        response = with_slots(response)
        if frame.survival.has_start:
            times, rule = Times.of(response), f"must come after the start {quote(names[0])}"
            is_unseen = (event > 0) & (times.entry >= times.exit)
            refuse_rows(frame, (stop < response[0]) | is_unseen, rule, 1)
        else:
            refuse_rows(frame, stop < 0, "is a time, and cannot be negative")
        return replace(frame, response=response, response_levels=R_CODING if is_r_coding else None)

    def suited_to(self, frame: DesignFrame) -> Family:
        if not Times.of(frame.response).event.any():
            raise DataError(
                f"There are no events: {quote(frame.response_names[-2])} marks every row that is "
                "used as censored. A Cox model needs some."
            )
        return self

    def strata(self, y: Floats) -> Floats:
        return Times.of(y).stratum

    def start(self, y: Floats, weights: Floats, offset: Floats) -> Floats:
        return np.zeros(1)

    def deviance(self, y: Floats, eta: Floats, weights: Floats) -> Floats:
        return RiskSets(y, eta[0], weights).deviance()

    def curvature(
        self, y: Floats, eta: Floats, weights: Floats, *, expected: bool = False
    ) -> CoxCurvature:
        sets = RiskSets(y, eta[0], weights)
        counts = sets.expected()
        # A row that is never at risk beside another still needs a weight to be divided by.
        diagonal = sets.diagonal(counts) + 1e-12 * weights
        return CoxCurvature((sets.events - counts)[None], diagonal, risk_sets=sets)

    def log_likelihood(self, y: Floats, eta: Floats, weights: Floats, scale: float) -> float:
        """The log partial likelihood."""
        from scipy.special import gammaln

        sets = RiskSets(y, eta[0], weights)
        ties = np.bincount(sets.exit[sets.events > 0] - 1, minlength=len(sets.deaths))
        deaths, ties = sets.deaths[ties > 0], ties[ties > 0]
        best = -deaths @ (np.log(deaths / ties) + gammaln(ties + 1) / ties)
        return float(best - sets.deviance().sum() / 2)

    def mean(self, eta: Floats) -> Floats:
        return np.exp(np.minimum(eta, 700))

    def slope(self, eta: Floats) -> Floats:
        return self.mean(eta)

    def outcomes(self, y: Floats) -> Bools:
        return Times.of(y).event[None] > 0

    def is_separated(self, deviance: float, null_deviance: float) -> bool:
        """Even so much is left only by a predictor that all but sorts the events."""
        return deviance < 0.25 * null_deviance
