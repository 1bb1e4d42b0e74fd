"""Score tests of whether a term's effect is the same at all times, or at all thresholds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints
from addmod.data.observations import Observations
from addmod.engine.default_fit import AveragedFit
from addmod.engine.quadratic import invert
from addmod.terms.basis import Basis

_MOST_CURVES = 30


@dataclass(frozen=True)
class Directions:
    """What is tested of each term: a parametric term's columns, or a smooth's fitted curve."""

    values: Floats  # direction by row
    by_term: dict[str, Ints]
    fitted: Floats  # the columns whose coefficients were estimated, column by row
    precisions: Floats  # of their priors

    @classmethod
    def of(
        cls,
        fit: AveragedFit,
        rows: Observations,
        parametric: dict[str, slice],
        smooths: dict[str, int],
    ) -> Directions:
        """`smooths` are positions among the candidates, by label. The largest are taken."""
        basis: Basis = fit.basis
        fixed, parts = basis.fixed, {}
        for label, span in parametric.items():
            parts[label] = (rows.parametric - fixed.centre[:, None])[span][fixed.estimable[span]]
        blocks = np.searchsorted(fit.terms, list(smooths.values())).astype(np.int64)
        norms = basis.norms(fit.coefs)[0, blocks]
        for at in np.sort(np.argsort(-norms, kind="stable")[:_MOST_CURVES]):
            parts[list(smooths)[at]] = basis.values(blocks[at : at + 1], fit.coefs, rows)
        parts = {label: own for label, own in parts.items() if own.any()}
        stops = np.cumsum([len(own) for own in parts.values()])
        by_term = {k: np.arange(stop - len(parts[k]), stop) for k, stop in zip(parts, stops)}
        free = fit.mode.is_fitted
        columns = basis.columns(np.arange(len(basis) + 1), rows)[free]
        values = np.vstack([np.zeros((0, len(rows.weights))), *parts.values()])
        return cls(values, by_term, columns, fit.mode.precisions[free])


def score_table(
    scores: Floats,
    information: Floats,
    precisions: Floats,
    by_term: dict[str, Ints],
    clusters: Ints | None,
) -> pd.DataFrame:
    """By term, and for all together: `chi2`, `df` and `pvalue`.

    `scores` (parameter by row) and `information` are of the fitted parameters, whose priors have
    `precisions`, and then of the tested ones, among which `by_term` picks.
    """
    from scipy.special import chdtrc, fdtrc

    count = len(precisions)
    taken = information[count:, :count] @ invert(information[:count, :count], precisions)
    total = scores[count:].sum(axis=1)
    variance = information[count:, count:] - taken @ information[:count, count:]
    if clusters is not None:
        sums = np.array(
            [np.bincount(clusters, row) for row in scores[count:] - taken @ scores[:count]]
        )
        sums = sums.reshape(len(total), clusters.max() + 1)
        variance = np.cov(sums).reshape(variance.shape) * sums.shape[1] if len(total) else variance
    rows, unit = {}, 1 / np.sqrt(information.diagonal()[count:] + 1e-300)
    for label, own in (by_term | {"all terms": np.arange(len(total))} if by_term else {}).items():
        sizes, axes = np.linalg.eigh(variance[np.ix_(own, own)] * np.outer(unit[own], unit[own]))
        seen = sizes > 1e-9
        chi2, df = (
            float((((total * unit)[own] @ axes[:, seen]) ** 2 / sizes[seen]).sum()),
            seen.sum(),
        )
        pvalue = chdtrc(df, chi2) if df else np.nan
        if clusters is not None:  # Hotelling's distribution, for a covariance from few groups.
            left = clusters.max() + 1 - df
            pvalue = fdtrc(df, left, chi2 * left / max(df * clusters.max(), 1))
        rows[label] = chi2, int(df), pvalue
    table = pd.DataFrame.from_dict(rows, "index", columns=["chi2", "df", "pvalue"])
    return table.astype({"chi2": float, "df": int, "pvalue": float}).rename_axis("term")
