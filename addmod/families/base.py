"""What the engine asks of a response distribution.

Arrays run along the rows: `y` is response by row, and `eta` is linear predictor by row.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.errors import DataError
from addmod.formula import DesignFrame
from addmod.formula.wording import quote
from addmod.runtime.grams import weighted_gram

# Adds `function(y, eta, weights)` over all training rows, at the present fit.
Total = Callable[[Callable[[Floats, Floats, Floats], Any]], Any]
# Gives the cross-products of some columns under any weights by row.
Products = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Curvature:
    """The log likelihood's slope and curvature in the linear predictors, row weights included.

    A family whose rows or predictors are coupled overrides `root` and `_gram`. Its `weights` are
    then a diagonal stand-in, which only steers the backfitting sweeps.
    """

    score: Floats  # predictor by row
    weights: Floats  # by row
    is_expected: bool = True  # whether this is the Fisher information

    def root(self, columns: Floats) -> Floats:
        """A matrix R such that R R' is the information about the coefficients of `columns`.

        With several predictors, R has a row for each predictor and column, in that order.
        """
        return columns * np.sqrt(self.weights)

    def gram(self, columns: Floats, products: Products | None = None) -> Floats:
        """R R', for which a caller may know a quicker way to the columns' `products`."""
        return self._gram(columns, products or partial(weighted_gram, columns))

    def _gram(self, columns: Floats, products: Products) -> Floats:
        return products(self.weights)

    def joint_gram(self, columns: Floats) -> Floats:
        """With the parameters that `gram` profiles out as further columns, so that it adds up."""
        return self.gram(columns)

    def row_scores(self, columns: Floats) -> Floats:
        """Coefficient by row: each row's share of the score, for sandwich estimates."""
        return (self.score[:, None] * columns).reshape(-1, columns.shape[1])

    def undone_scores(self, columns: Floats, places: Ints, inverse: Floats) -> Floats:
        """`row_scores` at `places`, for independent rows, where `row_roots` gives no leverages."""
        return self.row_scores(columns)[places]

    def row_roots(self, columns: Floats) -> Floats | None:
        """`root`, if it has one column for each row, from which leverages follow."""
        return self.root(columns) if type(self) is Curvature else None


@dataclass(frozen=True)
class Family:
    """A new family overrides what differs, and is listed in `addmod.families.registry`."""

    link: str = "Identity"
    parameter: float | None = None  # of the variance, such as the negative binomial's alpha
    scale: float | None = None  # the dispersion, where the user fixed it

    name: ClassVar[str]
    title: ClassVar[str]
    default_link: ClassVar[str] = "Identity"
    parameter_name: ClassVar[str] = ""
    # What the left side of its formulas may hold, beyond one column: see `build_frame`.
    accepts: ClassVar[tuple[str, ...]] = ()
    takes_two_columns: ClassVar[bool] = False
    # Whether it has one predictor and a diagonal curvature, so that rows can be compressed.
    adds_over_rows: ClassVar[bool] = True
    needs_all_rows: ClassVar[bool] = False  # whether a row's loss depends on other rows
    has_intercept: ClassVar[bool] = True  # or else thresholds or a baseline take its place
    weights_count_copies: ClassVar[bool] = True  # whether a weight of two fits as two rows do
    widens_prior: ClassVar[bool] = False  # see `addmod.engine.separable`
    estimates_scale: ClassVar[bool] = False
    models_probabilities: ClassVar[bool] = False
    allows_negative: ClassVar[bool] = False

    @property
    def predictors(self) -> int:
        return 1

    @property
    def is_linear(self) -> bool:
        """Whether the deviance is a sum of squared residuals."""
        return False

    @property
    def has_free_scale(self) -> bool:
        return self.estimates_scale and self.scale is None

    @property
    def has_unknowns(self) -> bool:
        """Whether `refitted` estimates anything."""
        return False

    @property
    def may_be_overdispersed(self) -> bool:
        """Whether its dispersion is one unless the data deny it."""
        return False

    @property
    def largest_variance(self) -> float:
        """Of a plausible linear predictor, where the link leaves it no units."""
        return 4.0

    @property
    def label(self) -> str:
        """As a summary names it."""
        detail = f", {self.parameter_name} {self.parameter:.3g}" if self.parameter_name else ""
        return self.title if self.is_linear else f"{self.title} ({self.link.lower()}{detail})"

    def read(self, frame: DesignFrame) -> DesignFrame:
        """Check the response of some rows, and bring it to the form that the methods here take."""
        return frame

    def suited_to(self, frame: DesignFrame) -> Family:
        """This family with what it needs to know of the whole response, which it may refuse."""
        return self

    def strata(self, y: Floats) -> Floats:
        """By row: the code of its baseline, in a family with no intercept."""
        return np.zeros(y.shape[1])

    def start(self, y: Floats, weights: Floats, offset: Floats) -> Floats:
        """A constant for each predictor, from which Newton's method is safe."""
        raise NotImplementedError

    def deviance(self, y: Floats, eta: Floats, weights: Floats) -> Floats:
        """Each row's share of the deviance. Rows of weight zero take no part."""
        raise NotImplementedError

    def curvature(
        self, y: Floats, eta: Floats, weights: Floats, *, expected: bool = False
    ) -> Curvature:
        """For Newton's method or, if `expected`, for standard errors."""
        raise NotImplementedError

    def copies(self, y: Floats, weights: Floats) -> Floats | float:
        """By row: how many like rows it stands for."""
        return 1.0

    def allows(self, eta: Floats) -> bool:
        """Whether every linear predictor stands for a possible distribution."""
        return True

    def pearson(self, y: Floats, eta: Floats, weights: Floats) -> float:
        """The sum of the squared standardised residuals, for a family that has a dispersion."""
        return 0.0

    def dispersion(self, total: Total, pearson: float, residual_df: float) -> float:
        if self.has_free_scale:
            return pearson / residual_df
        return self.scale or 1.0

    def profiled(self, total: Total) -> Family:
        """With the parameters that belong to every fit, such as thresholds, at their best."""
        return self

    def refitted(self, total: Total, edf: float) -> Family:
        """With its own parameters estimated afresh; itself, once they have settled."""
        return self

    def for_null_model(self) -> Family:
        """The family whose constant fit the deviance is compared with."""
        return self

    def likeliest_scale(self, mean_deviance: float, scale: float) -> float:
        """The dispersion at which the likelihood is reported."""
        return scale

    def log_likelihood(self, y: Floats, eta: Floats, weights: Floats, scale: float) -> float:
        return -float(self.deviance(y, eta, weights).sum()) / 2

    def mean(self, eta: Floats) -> Floats:
        """What `predict` returns."""
        return eta

    def slope(self, eta: Floats) -> Floats:
        """The derivative of the mean."""
        return np.ones_like(eta)

    def outcomes(self, y: Floats) -> Bools:
        """Kind by row: the kinds of row, such as events, without which nothing can be fitted."""
        return np.ones((1, y.shape[1]), bool)

    def is_separated(self, deviance: float, null_deviance: float) -> bool:
        """Whether the fit is so near to perfect that less shrinkage would only inflate it."""
        return False


def refuse_rows(frame: DesignFrame, wrong: Bools, rule: str, column: int = 0) -> None:
    if wrong.any():
        at = int(np.argmax(wrong))
        raise DataError(
            f"The response {quote(frame.response_names[column])} {rule}, but is "
            f"{frame.response[column, at]:g} in row {frame.index[frame.positions[at]]}."
        )


def refuse_labels(frame: DesignFrame) -> None:
    if frame.response_levels is not None:
        first, second = map(quote, frame.response_levels[:2])
        raise DataError(
            f"The response {quote(frame.response_names[0])} holds the labels {first} and "
            f'{second}: pass family="binomial".'
        )
