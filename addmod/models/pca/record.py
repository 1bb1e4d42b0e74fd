"""What fitted components consist of, and so what their file holds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Floats
from addmod.copula.margins import Margins
from addmod.records import storable

_LEAST_OWN_VARIANCE = 0.01


@storable("pca_record")
@dataclass(frozen=True, eq=False)
class PCARecord:
    formula: str
    names: tuple[str, ...]
    method: str
    nobs: int
    pair_nobs: float
    dropped: dict[str, int]
    notes: tuple[str, ...]
    coarse: int  # variables with heavy ties
    loadings: Floats  # variable by component, of unit length
    variances: Floats  # what each component adds to those before it
    eigenvalues: Floats  # the largest of the correlation matrix
    by_chance: Floats  # the bar for each of those
    suggested: int
    sparse: bool
    folds: int  # that chose the numbers of nonzeros, or 0
    margins: Margins
    factor: Floats  # factor @ factor.T, with a unit diagonal, stands for the correlations

    @property
    def shares(self) -> Floats:
        """Of the total variance. An indefinite matrix has more than its trace to share out."""
        return self.variances / max(len(self.names), float(self.eigenvalues.sum()))

    def project(self, values: Floats) -> Floats:
        """Row by component. A missing value takes its conditional mean; an empty row is NaN."""
        scores = self.margins.scores(values)[0].T.copy()
        missing = np.isnan(values).T
        rows = np.flatnonzero(missing.any(axis=1))
        own = np.maximum(1 - np.square(self.factor).sum(axis=1), _LEAST_OWN_VARIANCE)
        weights = self.factor / own[:, None]
        information = np.eye(self.factor.shape[1]) + self.factor.T @ weights
        patterns, which = np.unique(missing[rows], axis=0, return_inverse=True)
        ends = np.cumsum(np.bincount(which.ravel()))
        for gaps, members in zip(patterns, np.split(rows[np.argsort(which.ravel())], ends)):
            known = information - self.factor[gaps].T @ weights[gaps]
            factors = np.linalg.solve(known, weights[~gaps].T @ scores[members][:, ~gaps].T)
            scores[np.ix_(members, gaps)] = (
                np.nan if gaps.all() else (self.factor[gaps] @ factors).T
            )
        return np.asarray(scores @ self.loadings)
