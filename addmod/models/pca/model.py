"""Principal components of variables that need not be normal (Han and Liu, 2012)."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.copula.checks import check_observations
from addmod.copula.correlations import METHODS
from addmod.copula.estimate import CorrelationEstimate
from addmod.copula.ranks import training_rows
from addmod.copula.repair import leading_axes
from addmod.errors import OptionError, check_choice, check_count, check_flag
from addmod.formula import build_frame
from addmod.limits import check_memory
from addmod.models.pca.record import PCARecord
from addmod.models.pca.results import PCAResults
from addmod.models.pca.sparse import sparse_axes
from addmod.models.pca.spectrum import chance_eigenvalues, suggest_count
from addmod.runtime.parallel import limited_threads

_EIGENVALUES = 50  # kept for the scree plot, and the most components that can be suggested
_ROWS_PER_VARIABLE = 10  # with fewer, small components are too noisy to help fill in a row


class PCA:
    """Principal components of the correlations of latent normal variables.

    Args:
        formula: The variables, as in `"~ ."` or `"~ a + b + c"`.
        data: A pandas, polars or Arrow table, or a dict of columns.
        method: The estimate of the correlations, as for `Graph`. `"pearson"` gives the usual
            components of standardised variables.
        missing: `"pairwise"` correlates each pair on the rows that it shares; or `"drop"`, or
            `"raise"`.
        context: Functions and values that the formula may use.
    """

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        method: str = "spearman",
        missing: str = "pairwise",
        context: Any = None,
    ) -> None:
        check_choice("method", method, METHODS)
        check_choice("missing", missing, ("pairwise", "drop", "raise"))
        self._frame = build_frame(formula, data, model="graph", missing=missing, context=context)
        check_observations(self._frame.covariates, self.names, "A component analysis")
        self._estimate = CorrelationEstimate.from_values(self._frame.covariates, method)

    @classmethod
    def from_formula(cls, formula: str, data: Any, **options: Any) -> PCA:
        """The constructor, under statsmodels' name for it."""
        return cls(formula, data, **options)

    def __repr__(self) -> str:
        return f"<PCA of {len(self.names):,} variables on {self.nobs:,} rows>"

    @property
    def names(self) -> list[str]:
        """The variables."""
        return list(self._frame.variables.names)

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._frame.nobs

    @property
    def correlation(self) -> pd.DataFrame:
        """The matrix that is decomposed: a graph's `latent_correlation`."""
        return pd.DataFrame(self._estimate.latent(), self.names, self.names, copy=False)

    def fit(
        self,
        n_components: int | None = None,
        *,
        sparse: bool = False,
        nonzeros: Any = None,
        folds: Any = 5,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> PCAResults:
        """Find the components.

        Args:
            n_components: By default, as many as parallel analysis suggests, and at least one.
            sparse: Give each component only some of the variables.
            nonzeros: How many variables each sparse component has: one count, or one for each.
                It implies `sparse`. By default cross-validation chooses.
            folds: For that choice: a count, a column of group labels, or a scikit-learn splitter.
            seed: For the folds and the parallel analysis.
            n_jobs: Cores to use; all by default. It does not change the result.
        """
        frame, estimate, size = self._frame, self._estimate, self._estimate.size
        sparse = check_flag("sparse", sparse) or nonzeros is not None
        seed = check_count("seed", seed, least=0)
        if n_components is None and np.ndim(nonzeros) == 1:
            n_components = len(nonzeros)
        most = min(size, frame.nobs - 1)
        if n_components is not None and check_count("n_components", n_components) > most:
            raise OptionError(
                f"n_components is {n_components}, and {size:,} variables on {frame.nobs:,} rows "
                f"have at most {most:,} components."
            )
        with limited_threads(n_jobs):
            matrix = estimate.latent()
            eigenvalues, axes = leading_axes(
                matrix, min(max(n_components or 0, _EIGENVALUES), most)
            )
            eigenvalues = np.maximum(eigenvalues, 0.0)
            by_chance = chance_eigenvalues(estimate, eigenvalues, axes, seed)
            suggested = suggest_count(eigenvalues, by_chance)
            count = n_components or max(suggested, 1)
            loadings, fold_count = axes[:, :count], 0
            if sparse:
                counts = _read_nonzeros(nonzeros, count, size)
                training = self._training_matrices(folds, seed) if nonzeros is None else []
                loadings = sparse_axes(matrix.copy(), frame.nobs, counts, training)
                fold_count = len(training)
                if nonzeros is None:
                    loadings = loadings[:, np.argsort(-_variances(matrix, loadings), kind="stable")]
        rank = len(eigenvalues) if frame.nobs >= _ROWS_PER_VARIABLE * size else max(suggested, 1)
        assert estimate.margins is not None
        record = PCARecord(
            formula=frame.formula,
            names=frame.variables.names,
            method=estimate.method,
            nobs=frame.nobs,
            pair_nobs=estimate.pair_nobs,
            dropped=dict(frame.dropped),
            notes=frame.notes,
            coarse=int(estimate.coarse.sum()),
            loadings=_with_signs(loadings),
            variances=np.maximum(_variances(matrix, np.linalg.qr(loadings)[0]), 0.0),
            eigenvalues=eigenvalues,
            by_chance=by_chance,
            suggested=suggested,
            sparse=sparse,
            folds=fold_count,
            margins=estimate.margins,
            factor=axes[:, :rank] * np.sqrt(eigenvalues[:rank]),
        )
        return PCAResults(record, frame.encoder, frame)

    def _training_matrices(self, folds: Any, seed: int) -> list[tuple[Floats, int]]:
        estimate, splits = self._estimate, training_rows(self._frame, folds, seed)
        check_memory(
            (4 * len(splits) + 32) * estimate.size**2,
            f"Cross-validating {estimate.size:,} variables",
            "Give nonzeros=, or keep fewer variables.",
        )
        parts = map(estimate.take, splits)
        return [(part.latent().astype(np.float32), part.nobs) for part in parts]  # type: ignore[misc]


def _read_nonzeros(nonzeros: Any, components: int, size: int) -> list[int | None]:
    if nonzeros is None:
        return [None] * components
    listed = list(nonzeros) if np.ndim(nonzeros) == 1 else [nonzeros] * components
    counts = [check_count("nonzeros", count) for count in listed]
    if len(counts) != components or max(counts) > size:
        raise OptionError(
            f"nonzeros must be one count of at most {size:,}, or {components} of them, one for "
            "each component."
        )
    return [*counts]


def _variances(matrix: Floats, axes: Floats) -> Floats:
    return np.asarray((axes * (matrix @ axes)).sum(axis=0))


def _with_signs(loadings: Floats) -> Floats:
    """Each component's largest loading is positive."""
    largest = loadings[np.abs(loadings).round(12).argmax(axis=0), np.arange(loadings.shape[1])]
    return np.asarray(loadings * np.sign(largest) + 0.0)


def pca(formula: str, data: Any, **options: Any) -> PCA:
    """Nonparanormal principal components of the variables in `formula`. `PCA` lists the options."""
    return PCA(formula, data, **options)
