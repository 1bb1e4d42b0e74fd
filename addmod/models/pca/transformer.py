"""Nonparanormal components as a scikit-learn transformer. It needs the `sklearn` extra."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from addmod.arrays import Floats
from addmod.formula.wording import spelling
from addmod.models.pca.model import PCA


class NonparanormalPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """`am.pca` on every column of X. Values may be missing, and constant columns load 0.

    Args:
        n_components: By default, as many as parallel analysis suggests.
        sparse: Give each component only some of the columns.
        nonzeros: How many; by default cross-validation chooses.
        method: The estimate of the correlations.
        random_state: For the folds and the parallel analysis.

    Attributes:
        results_: The `PCAResults`, with the summary and the plots.
        components_: Component by column, each of unit length.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        sparse: bool = False,
        nonzeros: Any = None,
        method: str = "spearman",
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.sparse = sparse
        self.nonzeros = nonzeros
        self.method = method
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> NonparanormalPCA:
        table, seed = self._table(X, reset=True), self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        # A column may well be constant within one fold of a pipeline.
        varying = table.columns[(table.min() < table.max()) & (table.count() > 2)]
        named = varying if len(varying) > 1 else table.columns
        model = PCA("~ " + " + ".join(map(spelling, named)), table, method=self.method)
        self.results_ = model.fit(
            self.n_components, sparse=self.sparse, nonzeros=self.nonzeros, seed=int(seed)
        )
        self.components_ = self.results_.loadings.reindex(table.columns, fill_value=0).to_numpy().T
        self.explained_variance_ = self.results_.explained_variance.to_numpy()
        self.explained_variance_ratio_ = self.results_.explained_variance_ratio.to_numpy()
        self.n_components_ = self._n_features_out = self.results_.n_components
        return self

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        return np.array(self.results_.transform(self._table(X, reset=False)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _table(self, X: Any, *, reset: bool) -> pd.DataFrame:
        least: Any = {"ensure_min_samples": 3, "ensure_min_features": 2} if reset else {}
        values = validate_data(
            self, X, reset=reset, dtype=float, ensure_all_finite="allow-nan", **least
        )
        numbered = [f"x{at}" for at in range(values.shape[1])]
        return pd.DataFrame(values, columns=list(getattr(self, "feature_names_in_", numbered)))
