"""Ordered classes: P(y <= k) = F(threshold k - linear predictor), with F logistic or normal."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.errors import DataError
from addmod.families.base import Curvature, Family, Products, Total
from addmod.families.classes import class_codes, class_weights, read_classes
from addmod.formula import DesignFrame
from addmod.formula.wording import listing, quote
from addmod.records import storable
from addmod.runtime.grams import weighted_gram

_MOST_STEPS = 50
_TOLERANCE = 1e-16  # of the fall in deviance that a step promises, relative to the deviance
_FAR = {"Logit": 200.0, "Probit": 25.0}  # where a tail is still above zero, as is its square


@dataclass(frozen=True)
class OrdinalCurvature(Curvature):
    """A row's likelihood depends on the distances to its class's lower and upper threshold.

    `slopes` are its log's derivatives in these two. `bends` are minus the second derivatives: in
    the lower, in both and in the upper. The thresholds are profiled out of `gram` and `root`.
    """

    codes: Ints = field(kw_only=True)
    count: int = field(kw_only=True)  # of thresholds
    slopes: Floats = field(kw_only=True)
    bends: Floats = field(kw_only=True)

    def by_threshold(self, lower: Floats, upper: Floats) -> Floats:
        """Threshold by row: `lower` at each row's lower threshold, and `upper` at its upper."""
        out, rows = np.zeros((self.count + 2, len(self.codes))), np.arange(len(self.codes))
        out[self.codes, rows], out[self.codes + 1, rows] = lower, upper
        return out[1:-1]

    @cached_property
    def threshold_score(self) -> Floats:
        lower, upper = (self._by_class(each) for each in self.slopes)
        return lower[1:] + upper[:-1]

    def threshold_information(self, factor: Floats | float = 1.0) -> Floats:
        """With each row's share multiplied by `factor`."""
        lower, both, upper = (self._by_class(each * factor) for each in self.bends)
        return np.diag(lower[1:] + upper[:-1]) + np.diag(both[1:-1], 1) + np.diag(both[1:-1], -1)

    @cached_property
    def shared(self) -> Floats:
        """Threshold by row: the information that it shares with the row's linear predictor."""
        return -self.by_threshold(self.bends[0] + self.bends[1], self.bends[1] + self.bends[2])

    def joint_gram(self, columns: Floats) -> Floats:
        cross, own = self.shared @ columns.T, weighted_gram(columns, self.weights)
        return np.block([[own, cross.T], [cross, self.threshold_information()]])

    def _gram(self, columns: Floats, products: Products) -> Floats:
        explained = self._whitened @ columns.T
        return products(self.weights) - explained.T @ explained

    def root(self, columns: Floats) -> Floats:
        _, sizes, axes = np.linalg.svd(self._whitened / np.sqrt(self.weights), full_matrices=False)
        own, kept = super().root(columns), np.sqrt(np.maximum(1 - sizes**2, 0))
        return own - (own @ axes.T * (1 - kept)) @ axes

    def row_scores(self, columns: Floats) -> Floats:
        """Less what each row moves through the thresholds."""
        scores = self._whitener @ self.by_threshold(*self.slopes)
        return self.score * columns - (columns @ self._whitened.T) @ scores

    @cached_property
    def _whitener(self) -> Floats:
        sizes, axes = np.linalg.eigh(self.threshold_information())
        return (axes / np.sqrt(np.maximum(sizes, 1e-14 * sizes[-1]))).T

    @cached_property
    def _whitened(self) -> Floats:
        return self._whitener @ self.shared

    def _by_class(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.codes, values, self.count + 1), float)


@storable("ordinal")
@dataclass(frozen=True)
class Ordinal(Family):
    thresholds: tuple[float, ...] = ()

    name = title = "ordinal"
    default_link = "Logit"
    accepts = ("classes",)
    adds_over_rows = has_intercept = False
    models_probabilities = True

    @property
    def label(self) -> str:
        return f"ordinal (cumulative {self.link.lower()})"

    def read(self, frame: DesignFrame) -> DesignFrame:
        levels, name = frame.response_levels, frame.response_names[0]
        if levels is not None and len(levels) > 2 and not frame.response_ordered:
            raise DataError(
                f"The labels of the response {quote(name)} have no order: {listing(levels)}. Give "
                "it one with pd.Categorical(values, [lowest, ..., highest], ordered=True), or "
                "use numbers."
            )
        if levels is not None and not frame.response_ordered and levels != ("False", "True"):
            raise DataError(
                f"The two labels of the response {quote(name)} have no order. Make it an ordered "
                'categorical, or pass family="binomial".'
            )
        return read_classes(frame)

    def suited_to(self, frame: DesignFrame) -> Family:
        from scipy.special import logit, ndtri

        sizes = class_weights(frame)
        sizes[sizes == 0] = sizes.sum() / (2 * frame.nobs)
        quantiles = (logit if self.link == "Logit" else ndtri)(sizes.cumsum()[:-1] / sizes.sum())
        level = 0.0 if frame.offset is None else frame.offset.mean()
        return replace(self, thresholds=tuple((quantiles + level).tolist()))

    def start(self, y: Floats, weights: Floats, offset: Floats) -> Floats:
        return np.zeros(1)

    def cdf(self, values: Floats) -> Floats:
        from scipy.special import expit, ndtr

        return (expit if self.link == "Logit" else ndtr)(values)

    def density(self, values: Floats) -> tuple[Floats, Floats]:
        """And the derivative of its log."""
        if self.link == "Probit":
            return np.exp(-(values**2) / 2) / np.sqrt(2 * np.pi), -values
        tail = np.exp(-np.abs(values))
        return tail / (1 + tail) ** 2, np.copysign((1 - tail) / (1 + tail), -values)

    def distances(self, codes: Ints, eta: Floats) -> tuple[Floats, Floats]:
        """From the linear predictor to the lower and the upper threshold of the classes `codes`."""
        far, cuts = _FAR[self.link], np.array([-np.inf, *self.thresholds, np.inf])
        lower, upper = cuts[codes] - eta, cuts[codes + 1] - eta
        # A class far out in a tail is moved in whole, and so keeps its width.
        excess = np.maximum(lower - far, 0) + np.minimum(upper + far, 0)
        return np.maximum(lower - excess, -2 * far), np.minimum(upper - excess, 2 * far)

    def deviance(self, y: Floats, eta: Floats, weights: Floats) -> Floats:
        return -2 * weights * np.log(self._between(*self.distances(class_codes(y), eta[0])))

    def curvature(
        self, y: Floats, eta: Floats, weights: Floats, *, expected: bool = False
    ) -> OrdinalCurvature:
        """The observed information serves for errors too, as it does in other software."""
        return self._curvature(class_codes(y), eta[0], weights)[0]

    def profiled(self, total: Total) -> Ordinal:
        """Newton's method on the thresholds."""
        family, sums = self, total(self._threshold_sums)
        moves = _free_moves(sums[:, -2] > 0)
        for _ in range(_MOST_STEPS):
            deviance, score = sums[-1, -1], sums[-1, :-2] @ moves
            information = moves.T @ sums[:-1, :-2] @ moves
            ridge = 1e-13 * information.trace() + 1e-200
            step = np.linalg.solve(information + ridge * np.eye(len(score)), score)
            promised, start, step = step @ score, np.array(family.thresholds), moves @ step
            if promised <= _TOLERANCE * deviance + 1e-200:
                break
            step /= max(np.abs(step).max() / 5, 1)
            while (np.diff(start + step) <= 0).any():
                step /= 2
            for _ in range(30):
                family = replace(self, thresholds=tuple((start + step).tolist()))
                if promised <= _TOLERANCE**0.5 * deviance:  # The next would promise the square.
                    return family
                if (sums := total(partial(Ordinal._threshold_sums, family)))[-1, -1] <= deviance:
                    break
                step /= 2
        return family

    def refitted(self, total: Total, edf: float) -> Family:
        family = self.profiled(total)
        before, after = (total(each._threshold_sums)[-1, -1] for each in (self, family))
        return self if before - after < 1e-10 + 1e-14 * before else family

    def mean(self, eta: Floats) -> Floats:
        """Class by row: the probabilities."""
        return self._between(*self.distances(np.arange(len(self.thresholds) + 1)[:, None], eta))

    def is_separated(self, deviance: float, null_deviance: float) -> bool:
        return deviance < 0.01 * null_deviance

    def outcomes(self, y: Floats) -> Bools:
        is_commonest = y[0] == np.bincount(class_codes(y)).argmax()
        return np.array([is_commonest, ~is_commonest])

    def _between(self, lower: Floats, upper: Floats) -> Floats:
        sign = np.where(lower > 0, -1.0, 1.0)  # The nearer tail keeps the digits.
        return np.maximum(sign * (self.cdf(sign * upper) - self.cdf(sign * lower)), 1e-300)

    def _curvature(
        self, codes: Ints, eta: Floats, weights: Floats
    ) -> tuple[OrdinalCurvature, Floats]:
        """And each row's probability."""
        ends = np.array(self.distances(codes, eta))
        chance, (density, tilt) = self._between(*ends), self.density(ends)
        slopes = density / chance
        slopes[0] *= -1
        own = slopes * (slopes - tilt)
        bends = np.array([own[0], slopes[0] * slopes[1], own[1]]) * weights
        slopes *= weights
        diagonal = np.maximum(bends[0] + 2 * bends[1] + bends[2], 1e-15 * weights)
        parts = {"codes": codes, "count": len(self.thresholds), "slopes": slopes, "bends": bends}
        return OrdinalCurvature(-slopes.sum(axis=0)[None], diagonal, True, **parts), chance  # type: ignore[arg-type]

    def _threshold_sums(self, y: Floats, eta: Floats, weights: Floats) -> Floats:
        """The thresholds' information, bordered by the classes' weights, score and deviance."""
        curvature, chance = self._curvature(class_codes(y), eta[0], weights)
        sums = np.zeros((curvature.count + 1, curvature.count + 2))
        sums[:, -2] = np.bincount(class_codes(y), weights, len(sums))
        sums[:-1, :-2], sums[-1, :-2] = curvature.threshold_information(), curvature.threshold_score
        sums[-1, -1] = -2 * weights @ np.log(chance)
        return sums


def _free_moves(is_seen: Bools) -> Floats:
    """Threshold by direction. A class that some fold lacks keeps its width, or it would vanish."""
    group = np.clip(is_seen[:-1].cumsum(), 1, max(is_seen.sum() - 1, 1)) - 1
    return np.eye(group[-1] + 1)[group]
