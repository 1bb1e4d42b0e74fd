"""Simulated data with a known truth, for checking intervals and tests."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

SHAPES = {
    "line": lambda x: x,
    "wave": lambda x: 1.4 * np.sin(2 * x),
    "bowl": lambda x: 0.7 * x**2,
    "bump": lambda x: 2.8 * np.exp(-(x**2)),
    "gentle": lambda x: x + 0.08 * x**2,
}
STRONG = (("line", 1.0), ("wave", 1.0), ("bowl", 0.8), ("bump", 0.8))


@dataclass(frozen=True)
class Draw:
    data: pd.DataFrame
    mean: np.ndarray
    components: dict[str, Callable]  # by label, centred on the rows of `data`


@dataclass(frozen=True)
class Scenario:
    """Normal covariates with correlation `rho` between neighbours, or between all if `equal`.

    Every `gap`-th covariate has one of `signals`, a shape and its size. With a `treatment`, the
    column `t` has that coefficient and depends on those same covariates.
    """

    rows: int
    terms: int
    rho: float = 0.5
    signals: tuple[tuple[str, float], ...] = STRONG
    noise: str = "gaussian"
    gap: int = 2
    equal: bool = False
    skewed: bool = False
    treatment: float | None = None

    @property
    def family(self) -> str:
        return {"heavy": "gaussian", "uneven": "gaussian", "overdispersed": "poisson"}.get(
            self.noise, self.noise
        )

    def draw(self, seed: int) -> Draw:
        random = np.random.default_rng(seed)
        x = random.normal(size=(self.terms, self.rows))
        shared = random.normal(size=self.rows)
        if self.equal:
            x = np.sqrt(self.rho) * shared + np.sqrt(1 - self.rho) * x
        else:
            for at in range(1, self.terms):
                x[at] = self.rho * x[at - 1] + np.sqrt(1 - self.rho**2) * x[at]
        shown = np.exp(x) if self.skewed else x
        data = pd.DataFrame(shown.T, columns=[f"x{at}" for at in range(self.terms)])
        eta, components, confounding = np.zeros(self.rows), {}, np.zeros(self.rows)
        for at, (shape, size) in zip(range(0, self.terms, self.gap), self.signals):
            values = SHAPES[shape](x[at])
            eta += size * values
            confounding += values - values.mean()
            components[f"s(x{at})"] = self._component(shape, size, values.mean())
        if self.treatment is not None:
            treated = confounding / confounding.std() + random.normal(size=self.rows) / 2
            data["t"], eta = treated, eta + self.treatment * treated
        mean, y = self._respond(random, eta - self._level, x)
        return Draw(data.assign(y=y), mean, components)

    @property
    def _level(self) -> float:
        """The expected linear predictor, so that every draw has the same intercept."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(40)
        return sum(
            size * np.average(SHAPES[shape](nodes), weights=weights) for shape, size in self.signals
        )

    def _component(self, shape: str, size: float, centre: float) -> Callable:
        return lambda x: size * (SHAPES[shape](np.log(x) if self.skewed else x) - centre)

    def _respond(self, random, eta, x):
        if self.family == "gaussian":
            errors = (
                random.standard_t(4, len(eta))
                if self.noise == "heavy"
                else random.normal(size=len(eta))
            )
            return eta, eta + errors * (np.exp(x[1] / 2) if self.noise == "uneven" else 1)
        if self.noise == "binomial":
            mean = 1 / (1 + np.exp(-eta))
            return mean, random.binomial(1, mean)
        mean = np.exp(eta + 1)
        if self.noise == "gamma":
            return mean, random.gamma(2, mean / 2)
        if self.noise == "tweedie":
            return mean, random.gamma(random.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2)
        return mean, random.poisson(mean if self.noise == "poisson" else random.gamma(2, mean / 2))


def scaled(factor: float) -> tuple[tuple[str, float], ...]:
    return tuple((shape, size * factor) for shape, size in STRONG)
