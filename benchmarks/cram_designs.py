"""Simulated responses that share a few curves."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

CURVES = (
    lambda x: np.sin(2 * np.pi * x),
    lambda x: (2 * x - 1) ** 2,
    lambda x: np.exp(2.5 * x),
    lambda x: np.cos(3 * np.pi * x),
    lambda x: x,
    lambda x: np.abs(x - 0.4),
)


@dataclass(frozen=True)
class Design:
    """Each of `rank` latent functions has unit variance, and `terms` covariates of its own."""

    rows: int = 200
    covariates: int = 10
    responses: int = 10
    rank: int = 2
    terms: int = 1
    noise: float = 1.0
    shared_noise: float = 0.0  # the correlation between two responses' noise
    overlap: float = 0.0  # the weight of what the covariates have in common
    positive: bool = False  # loadings of one sign, which leave the second direction weak
    decay: float = 1.0  # each latent function's size, over that of the one before

    def draw(self, seed):
        """Training rows, 2,000 new rows, and the true means of those."""
        rng = np.random.default_rng(seed)
        count, shape = self.rows + 2000, (self.rank, self.responses)
        x = rng.uniform(size=(count, self.covariates)) + self.overlap * rng.uniform(size=(count, 1))
        x /= 1 + self.overlap
        latent = np.zeros((count, self.rank))
        for at in range(self.rank * self.terms):
            curve = CURVES[at % len(CURVES)](x[:, at])
            latent[:, at % self.rank] += (curve - curve.mean()) / curve.std() / self.terms**0.5
        latent *= self.decay ** np.arange(self.rank)
        mean = latent @ (rng.uniform(0.3, 1.5, shape) if self.positive else rng.normal(size=shape))
        noise = np.sqrt(1 - self.shared_noise) * rng.normal(size=mean.shape)
        noise += np.sqrt(self.shared_noise) * rng.normal(size=(count, 1))
        names = [f"y{at}" for at in range(self.responses)]
        frame = (
            pd.DataFrame(x)
            .add_prefix("x")
            .join(pd.DataFrame(mean + self.noise * noise, None, names))
        )
        return frame[: self.rows], frame[self.rows :], pd.DataFrame(mean, None, names)[self.rows :]


DESIGNS = {
    "two curves": Design(),
    "two covariates": Design(covariates=2),
    "30 responses": Design(responses=30),
    "few rows": Design(rows=50, covariates=5),
    "more responses than rows": Design(rows=60, covariates=5, responses=80),
    "six terms": Design(rows=300, terms=3),
    "correlated covariates": Design(rows=300, terms=2, overlap=1.0),
    "correlated noise": Design(shared_noise=0.6),
    "similar loadings": Design(positive=True),
    "noisy": Design(noise=3.0, responses=12),
    "quiet": Design(noise=0.1),
    "200 covariates": Design(covariates=200),
    "rank 4": Design(rows=300, rank=4, terms=2, responses=15),
    "rank 1": Design(rank=1, terms=4),
    "fading ranks": Design(rows=300, rank=6, decay=0.5),
    "many weak terms": Design(rows=300, covariates=40, terms=15, noise=2.0),
    "no signal": Design(rank=0),
    "few rows of correlated noise": Design(rows=50, responses=20, rank=0, shared_noise=0.6),
}
