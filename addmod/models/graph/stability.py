"""How a graph and its centralities change when rows are left out.

Rows are drawn without replacement, since a bootstrap's repeated rows pass for edges. A random
half varies about the whole sample as much as the whole sample does about the truth.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtri

from addmod.arrays import Floats, Ints
from addmod.errors import DataError
from addmod.models.graph import plots, tables
from addmod.models.graph.candidates import Candidates
from addmod.models.graph.glasso import PATH_TOLERANCE, GlassoSolution
from addmod.models.graph.precision import SparsePrecision
from addmod.models.graph.refit import Refit
from addmod.models.graph.stepwise import Refined
from addmod.report.summary import make_summary
from addmod.report.tables import Description, Facts, Table
from addmod.runtime.parallel import run_jobs
from addmod.runtime.progress import progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from addmod.report.escaped import Summary

# The shares, the correlation and the certainty are those of Epskamp, Borsboom and Fried (2018).
DROPPED_SHARES = np.linspace(0.05, 0.75, 10)
LEAST_CORRELATION = 0.7
_CERTAINTY = 0.95

_MOST_NODES_PATHS = 100  # shortest paths are too slow to repeat in larger graphs
_LEAST_ROWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class GraphStability:
    """What `GraphResults.stability` returns.

    Attributes:
        edges: Each pair that was ever chosen: its `partial_correlation` in the fit, and the
            `frequency` with which a half of the rows chose it.
        centralities: By measure and variable: the `estimate`, with its `lower` and `upper` limit.
        case_dropping: By measure and share dropped: the `mean` correlation with the centralities
            of all rows, and the `lower` one that 95% of subsamples reach.
        coefficients: For each measure, the largest share that can be dropped while that lower
            correlation stays above 0.7. Over 0.5 is good, and under 0.25 too little to rank by.
        predictability: The share of each variable's latent variance that its neighbours explain.
        subsamples: The number of fits.
    """

    edges: pd.DataFrame
    centralities: pd.DataFrame
    case_dropping: pd.DataFrame
    coefficients: pd.Series
    predictability: pd.Series
    subsamples: int

    def __repr__(self) -> str:
        return str(self.summary())

    def summary(self) -> Summary:
        """The case-dropping coefficients, and the centralities of the strongest variables."""
        chosen = self.edges[self.edges["partial_correlation"] != 0]
        facts = [
            ("Subsamples", f"{self.subsamples:,}"),
            ("Edges", f"{len(chosen):,}"),
            ("In 90% of halves", f"{(chosen['frequency'] >= 0.9).sum():,}"),
            ("In under 50%", f"{(chosen['frequency'] < 0.5).sum():,}"),
        ]
        strongest = self.centralities.loc["strength"].nlargest(10, "estimate")
        strongest = strongest.assign(predictability=self.predictability)
        blocks: list[Facts | Table] = [
            Facts(facts),
            Table("Case dropping", self.coefficients.to_frame(), {"coefficient": ".2f"}),
            Table("The greatest strengths", strongest, dict.fromkeys(strongest, ".2f")),
        ]
        note = (
            "A coefficient is the largest share of rows that can be dropped while 95% of "
            "subsamples keep a correlation of 0.7 with the centralities of all rows."
        )
        return make_summary(Description("Stability of the graph", blocks, [note]))

    def plot(self) -> Figure:
        """Draw each centrality with its interval."""
        return plots.plot_centralities(self.centralities)

    def plot_case_dropping(self) -> Figure:
        """Draw `case_dropping`."""
        return plots.plot_case_dropping(self.case_dropping, LEAST_CORRELATION)


def assess_stability(
    candidates: Candidates,
    chosen: Refined | float,
    fitted: SparsePrecision,
    predictability: pd.Series,
    *,
    subsamples: int,
    alpha: float,
    seed: int,
    n_jobs: int | None,
) -> GraphStability:
    """Fit subsamples at the penalty that all rows chose: a stepwise search's, or a lambda."""
    nobs, names = candidates.estimate.nobs, predictability.index
    if nobs < _LEAST_ROWS:
        raise DataError(f"stability() needs at least {_LEAST_ROWS} rows, and there are {nobs}.")
    repeats = subsamples // (2 * len(DROPPED_SHARES))
    pairs = (subsamples - repeats * len(DROPPED_SHARES)) // 2
    orders = candidates.estimate.shuffled_rows(seed, max(pairs, repeats * len(DROPPED_SHARES)))
    samples = [half for order in orders[:pairs] for half in np.array_split(order, 2)]
    shares = np.repeat(DROPPED_SHARES, repeats)
    samples += [order[round(share * nobs) :] for order, share in zip(orders, shares)]
    jobs = run_jobs(partial(_measure, candidates, chosen), samples, n_jobs=n_jobs)
    graphs, found = zip(*progress(jobs, "Subsamples", len(samples)), strict=True)
    whole, measured = _centralities(fitted), np.array(found)
    measures = pd.Index(tables.CENTRALITIES[: len(whole)], name="measure")
    dropping = _case_dropping(whole, measured[2 * pairs :], measures)
    holds = dropping["lower"].unstack().loc[measures].ge(LEAST_CORRELATION).cumprod(axis=1)
    return GraphStability(
        edges=_frequencies(names, fitted, graphs[: 2 * pairs]),
        centralities=_intervals(whole, measured[: 2 * pairs], alpha, measures, names),
        case_dropping=dropping,
        coefficients=(holds * holds.columns.to_numpy()).max(axis=1).rename("coefficient"),
        predictability=predictability,
        subsamples=len(samples),
    )


def _measure(candidates: Candidates, chosen: Refined | float, rows: Ints) -> tuple[Ints, Floats]:
    fit: Refit | GlassoSolution | None
    if isinstance(chosen, Refined):
        fit = replace(candidates.stepwise, estimate=candidates.estimate.take(rows)).repeat(chosen)
    else:
        fit = next(candidates.take(rows).solve([chosen], PATH_TOLERANCE))
    if fit is None:
        raise DataError(
            f"The graph is too dense to refit on {len(rows):,} rows. Fit a sparser one with a "
            "larger gamma, or use fit(lam=...)."
        )
    return fit.precision.edges, _centralities(fit.precision)


def _centralities(precision: SparsePrecision) -> Floats:
    by_paths = tables.path_centralities(precision) if precision.size <= _MOST_NODES_PATHS else []
    return np.array([*tables.weight_sums(precision), *by_paths])


def _frequencies(
    names: pd.Index, fitted: SparsePrecision, graphs: tuple[Ints, ...]
) -> pd.DataFrame:
    edges, counts = np.unique(np.concatenate([fitted.edges, *graphs]), return_counts=True)
    places, partial = np.searchsorted(edges, fitted.edges), np.zeros(len(edges))
    partial[places] = fitted.partial_correlations
    counts[places] -= 1
    table = tables.pair_labels(names, *np.divmod(edges, len(names)))
    table = table.assign(partial_correlation=partial, frequency=counts / len(graphs))
    return tables.sort_rows(table, -counts / len(graphs), -np.abs(partial))


def _intervals(
    whole: Floats, halves: Floats, alpha: float, measures: pd.Index, names: pd.Index
) -> pd.DataFrame:
    reach = ndtri(1 - alpha / 2) * np.sqrt(np.mean((halves - whole) ** 2, axis=0))
    least = np.where(measures == "expected_influence", -np.inf, 0.0)[:, None]
    columns = {"estimate": whole, "lower": np.maximum(whole - reach, least), "upper": whole + reach}
    index = pd.MultiIndex.from_product([measures, names])
    return pd.DataFrame({name: column.ravel() for name, column in columns.items()}, index)


def _case_dropping(whole: Floats, parts: Floats, measures: pd.Index) -> pd.DataFrame:
    """Centralities that are all equal correlate with nothing, and count as 0."""
    whole, parts = (each - each.mean(axis=-1, keepdims=True) for each in (whole, parts))
    lengths = np.linalg.norm(whole, axis=-1) * np.linalg.norm(parts, axis=-1)
    correlations = (whole * parts).sum(axis=-1) / np.maximum(lengths, 1e-12)
    correlations = correlations.T.reshape(len(measures) * len(DROPPED_SHARES), -1)
    shares = pd.Index(DROPPED_SHARES.round(3), name="dropped")
    lower = np.quantile(correlations, 1 - _CERTAINTY, axis=1)
    columns = {"mean": correlations.mean(axis=1), "lower": lower}
    return pd.DataFrame(columns, pd.MultiIndex.from_product([measures, shares]))
