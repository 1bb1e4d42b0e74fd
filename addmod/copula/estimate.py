"""What the data say about the correlations of their latent normal variables."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.copula.completion import Completion
from addmod.copula.conditional import conditional_scores, residual_scores
from addmod.copula.correlations import estimate_correlation, shared_counts, standardise
from addmod.copula.latent import latent_correlation
from addmod.copula.margins import Margins, fit_margins
from addmod.copula.ranks import shuffled_rows
from addmod.copula.repair import Repaired, repair, repaired_correlation
from addmod.copula.scores import Scores, is_coarse, normal_scores

LEAST_ROWS = 3
RANK_INFLATION = np.pi**2 / 9  # n times the null variance of a sine-transformed rank correlation

_LEAST_BLOCKS = 10


@dataclass(frozen=True, eq=False)
class CorrelationEstimate:
    """The correlation matrix, the precision of its entries, and the margins.

    Graphs, their tests and components share it. Each part is worked out on first use.
    """

    values: Floats  # variable by row; no rows if only a matrix was given
    method: str
    nobs: int
    coarse: Bools  # the variables with heavy ties, which measure their latent normals with error
    residuals: Scores | None = None  # the scores given covariates, if there are any
    covariate_count: int = 0
    given: Floats | None = None
    autocorrelations: Floats | None = None  # variable by lag, if the rows are a series

    @classmethod
    def from_values(
        cls, values: Floats, method: str, covariates: Floats | None = None
    ) -> CorrelationEstimate:
        """`covariates` are centred and orthonormal rows."""
        coarse = np.zeros(len(values), bool) if method == "pearson" else is_coarse(values)
        if covariates is None or not len(covariates):
            return cls(values, method, values.shape[1], coarse)
        if method == "pearson":
            residuals = residual_scores(values, covariates)
        else:
            residuals = conditional_scores(values, covariates, coarse)
        return cls(values, method, values.shape[1], coarse, residuals, len(covariates))

    @classmethod
    def from_matrix(cls, matrix: Floats, nobs: int) -> CorrelationEstimate:
        size = len(matrix)
        return cls(np.empty((size, 0)), "given", nobs, np.zeros(size, bool), given=matrix)

    def take(self, rows: Ints) -> CorrelationEstimate:
        """The estimate from some of the rows. The covariates' effects are not fitted again."""
        residuals = self.residuals and self.residuals.take(rows)
        count = round(self.covariate_count * len(rows) / self.nobs)
        values = self.values.take(rows, axis=1)
        return replace(
            self, values=values, nobs=len(rows), residuals=residuals, covariate_count=count
        )

    def as_series(self) -> CorrelationEstimate:
        """The same estimate, from rows that depend on their neighbours."""
        missing, lags = np.isnan(self.values), range(1, int(2 * np.sqrt(self.nobs)))
        scores, seen = np.where(missing, 0.0, self.scores.values), 1.0 * ~missing
        sums, counts = (
            np.column_stack([np.einsum("vr,vr->v", each[:, lag:], each[:, :-lag]) for lag in lags])
            for each in (scores, seen)
        )
        return replace(self, autocorrelations=sums / np.maximum(counts, 1))

    @property
    def design_effects(self) -> Floats:
        """What dependence among the rows multiplies each correlation's variance by (Bartlett)."""
        if self.autocorrelations is None:
            return np.broadcast_to(1.0, (self.size, self.size))
        return np.maximum(1 + 2 * self.autocorrelations @ self.autocorrelations.T, 1.0)

    def shuffled_rows(self, seed: int, count: int) -> list[Ints]:
        """Random orders of the rows. A series moves in blocks that outlast its dependence."""
        if self.autocorrelations is None:
            return shuffled_rows(self.values, seed, count)
        length = 4 * self.design_effects.mean()
        blocks = np.array_split(np.arange(self.nobs), max(int(self.nobs / length), _LEAST_BLOCKS))
        rng = np.random.default_rng(seed)
        orders = (rng.permutation(len(blocks)) for _ in range(count))
        return [np.concatenate([blocks[block] for block in order]) for order in orders]

    @property
    def size(self) -> int:
        return len(self.values)

    @property
    def has_rows(self) -> bool:
        return self.given is None

    def matrix(self) -> Floats:
        """The estimate by `method`, with no repair and no correction for ties."""
        if self.given is not None:
            return self.given.copy()
        return estimate_correlation(*self._to_correlate)

    @cached_property
    def repaired(self) -> Repaired:
        """`matrix`, made positive semidefinite."""
        if self.given is not None:
            return repair(self.given, self.nobs)
        return repaired_correlation(*self._to_correlate)

    @property
    def _to_correlate(self) -> tuple[Floats, str]:
        return (self.residuals.values, "pearson") if self.residuals else (self.values, self.method)

    @cached_property
    def shared(self) -> Floats | None:
        """The number of rows behind each correlation, if any value is missing."""
        return shared_counts(self.values) if np.isnan(self.values).any() else None

    @property
    def counts(self) -> Floats:
        """The number of rows behind each correlation."""
        rows = float(self.nobs) if self.shared is None else self.shared
        return np.broadcast_to(rows, (self.size, self.size))

    @cached_property
    def pair_nobs(self) -> float:
        """The mean number of rows behind a correlation, less those that covariates use up."""
        rows = float(self.nobs)
        if self.shared is not None:
            rows = float(self.shared[~np.eye(self.size, dtype=bool)].mean())
        return max(rows - self.covariate_count, float(LEAST_ROWS))

    @cached_property
    def scores(self) -> Scores:
        if self.residuals:
            return self.residuals
        if not self.has_rows:
            return Scores.exact(self.values)
        if self.method == "pearson":
            return Scores.exact(standardise(self.values)[0])
        return normal_scores(self.values, self.coarse)

    @property
    def total_noise(self) -> Floats:
        """Each variable's error of measurement, with its missing values counted as more of it."""
        noise = self.scores.noise if self.coarse.any() else 0.0
        return np.asarray((1 + noise) * self.nobs / np.maximum(self.counts.diagonal(), 1) - 1)

    @property
    def inflation(self) -> float:
        """n times the variance of an entry of `latent` for independent, exact variables."""
        by_sine = self.method in ("spearman", "kendall") and not self.coarse.any()
        return RANK_INFLATION if by_sine else 1.0

    @cached_property
    def of_scores(self) -> Floats:
        """The correlations of the scores."""
        if self.given is not None:
            return self.given
        return estimate_correlation(self.scores.values, "pearson")

    def correct_for_ties(self, of_scores: Floats) -> tuple[Floats, Floats]:
        """Latent correlations from those of the scores, and how fast the scores' move with them."""
        if not self.coarse.any():
            return of_scores, np.broadcast_to(1.0, of_scores.shape)
        return latent_correlation(self.scores, of_scores, self.counts)

    def latent(self) -> Floats:
        """The estimate on the latent scale. It is `matrix` unless a variable has heavy ties."""
        return self.correct_for_ties(self.of_scores)[0] if self.coarse.any() else self.matrix()

    @cached_property
    def observed(self) -> Repaired:
        """The matrix in which to look for structure: ties attenuate it, but add no noise to it."""
        return repair(self.of_scores, self.nobs) if self.coarse.any() else self.repaired

    @cached_property
    def completion(self) -> Completion | None:
        """What makes the entries of `observed` agree with each other, if values are missing."""
        if self.shared is None:
            return None
        pairwise = self.of_scores if self.coarse.any() else self.matrix()
        return Completion(self.scores.values, pairwise)

    @cached_property
    def margins(self) -> Margins | None:
        return fit_margins(self.values, self.method) if self.has_rows else None
