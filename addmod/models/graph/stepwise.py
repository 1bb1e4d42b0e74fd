"""The default estimate: a stepwise search for the edges, then their weights on the latent scale."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.copula.correlations import unit_diagonal
from addmod.copula.estimate import CorrelationEstimate
from addmod.copula.repair import Repaired, repair
from addmod.models.graph.components import NO_WEIGHTS
from addmod.models.graph.glasso import FIT_TOLERANCE
from addmod.models.graph.inputs import with_constraints
from addmod.models.graph.nodewise import NodewiseFitter
from addmod.models.graph.noisy import MOST_PARAMETERS, NoisyFitter
from addmod.models.graph.refit import GraphFitter, Refit, Refitter, fit_sparse_graph
from addmod.models.graph.search import EdgeSearch, Prices, Stage
from addmod.models.graph.target import Target

_LEAST_NODES_NODEWISE = 300
_MOST_SHARED_VARIANCE = 25  # a variable's squared correlations with all others, summed
_MOST_NODES_RESTARTED = 60  # among more, a factor is not mistaken for a few edges
_LOOSE_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Refined:
    fit: Refit
    target: Target  # what `fit` was fitted to
    stages: list[Stage]
    gamma: float
    prices: Prices  # the last that the search used
    cut_short: bool
    nodewise: bool
    added_variance: Floats | None  # of each weight, times n, from estimating hidden factors


@dataclass(frozen=True, eq=False)
class Stepwise:
    estimate: CorrelationEstimate
    weights: Floats
    factors: int
    order: Ints  # of the nodes in the solver

    @property
    def needs_nodewise(self) -> bool:
        """Whether the likelihood is too slow to search, and the pseudo-likelihood can stand in.

        Refits crawl when variables outnumber rows and each shares its variance with many others.
        """
        estimate = self.estimate
        wide = estimate.size > max(estimate.nobs, _LEAST_NODES_NODEWISE)
        if not wide or estimate.shared is not None or self.factors:
            return False
        matrix = estimate.observed.matrix
        by_chance = estimate.size / (estimate.nobs - 1)
        return bool(np.vdot(matrix, matrix) / estimate.size - by_chance > _MOST_SHARED_VARIANCE)

    def search(
        self, target: Target | None = None, *, rough: bool = True, nodewise: bool = False
    ) -> EdgeSearch:
        """A search, by default on the scale of the scores."""
        estimate = self.estimate
        if target is None:
            target = Target(estimate.observed, completion=estimate.completion, factors=self.factors)
        fitter: GraphFitter = (
            NodewiseFitter(target.matrix, target.ridge)
            if nodewise
            else Refitter(target.matrix, self.order, target.ridge)
        )
        return EdgeSearch(fitter, target, estimate.pair_nobs, self._scales, rough=rough)

    def refine(self, edges: Ints, gamma: float | None, nodewise: bool) -> Refined | None:
        """Search from `edges`. None if they are too many to fit without a penalty."""
        first = search = self.search(nodewise=nodewise)
        start = search.refit(edges)
        if start is None:
            return None
        stages = search.stages(start, gamma)
        chosen = max(stages, key=lambda stage: stage.merit) if gamma is None else stages[-1]
        fit, prices = self._finish(search, chosen.refit, FIT_TOLERANCE), chosen.prices
        added = None
        if fit is not None and (self.estimate.coarse.any() or self.factors):
            parameters = self.estimate.size * (1 + self.factors) + len(fit.edges)
            # With few rows, sampling error dwarfs the bias that the second search would remove.
            if parameters > MOST_PARAMETERS or self.estimate.size > self.estimate.nobs:
                fit = self._latent_weights(search.target, fit)
            else:
                search, fitter, fit = self._with_noise(search.target, fit)
                fit, prices = _search_latent(search, self._starts(fit), gamma)
                fit = search.finish(fit, FIT_TOLERANCE)
                if fit is not None and self.factors:
                    added = fitter.added_variance(fit.edges)
                    search.target.set_loadings(fitter.loadings())
        cut_short = first.cut_short or search.cut_short
        if fit is None:
            return None
        return Refined(fit, search.target, stages, chosen.gamma, prices, cut_short, nodewise, added)

    def repeat(self, whole: Refined) -> Refit | None:
        """One quick search from the edges of another fit and at its prices, as resampling needs."""
        search = self.search(nodewise=whole.nodewise)
        fit = search.refit(whole.fit.edges)
        if fit is None:
            return None
        if whole.target.noise is not None:
            search, _, fit = self._with_noise(search.target, search.expect(search.expect(fit)))
            return search.settle(fit, whole.prices)
        fit = self._finish(search, search.settle(fit, whole.prices), _LOOSE_TOLERANCE)
        return fit and self._latent_weights(search.target, fit)

    def _starts(self, fit: Refit) -> list[Ints]:
        """A factor can mimic a hub's edges, a local optimum. So start from a plain graph too."""
        if not self.factors or self.estimate.size > _MOST_NODES_RESTARTED:
            return [fit.edges]
        plain = replace(self, factors=0).search()
        empty = plain.refit(fit.edges[:0])
        assert empty is not None
        precision = plain.settle(empty, Prices(plain.penalty(1.0))).precision
        strongest = precision.edges[np.argsort(-np.abs(precision.partial_correlations))]
        counts = self.estimate.size // 2, self.estimate.size, len(strongest)
        return [fit.edges, *(np.sort(strongest[:count]) for count in counts)]

    def _finish(self, search: EdgeSearch, fit: Refit, tol: float) -> Refit | None:
        if not isinstance(search.fitter, NodewiseFitter):
            return search.finish(fit, tol)
        target = search.target
        final = fit_sparse_graph(target.matrix, target.ridge, fit.edges, _LOOSE_TOLERANCE)
        return final and final.with_unit_variances(target.ridge)

    @cached_property
    def _scales(self) -> Floats:
        """A known edge costs 0, a forbidden one infinity, and one with less information more."""
        estimate = self.estimate
        if estimate.shared is None and estimate.autocorrelations is None and not len(self.weights):
            return NO_WEIGHTS
        scales = estimate.design_effects
        if estimate.shared is not None:
            scales = scales * estimate.pair_nobs / np.maximum(estimate.shared, 1)
        return with_constraints(self.weights, scales)

    def _latent_target(self, observed: Target) -> Target:
        """The covariance of latent variables plus noise, with missing values expected once."""
        estimate, total = self.estimate, observed.total
        noise = estimate.scores.noise
        if estimate.coarse.any():
            of_scores = estimate.of_scores if estimate.shared is None else total.matrix
            latent = estimate.correct_for_ties(of_scores)[0]
            matrix, deviations = unit_diagonal(latent + np.diag(noise))
            mended = repair(matrix, estimate.nobs)
            total = Repaired(mended.matrix * np.outer(deviations, deviations), mended.singular)
        target = Target(total, noise=noise)
        if self.factors:
            loadings = observed.loadings * np.sqrt(1 + noise)[:, None]
            lengths = np.linalg.norm(loadings, axis=1, keepdims=True)
            target.set_loadings(loadings / np.maximum(lengths / 0.99, 1.0))
        return target

    def _with_noise(self, observed: Target, fit: Refit) -> tuple[EdgeSearch, NoisyFitter, Refit]:
        """A search by the full likelihood on the latent scale, and its fit on the same edges."""
        target, nobs = self._latent_target(observed), self.estimate.pair_nobs
        fitter = NoisyFitter(target, nobs, fit.precision)
        search = EdgeSearch(fitter, target, nobs, self._scales, rough=True)
        return search, fitter, search.refit(fit.edges) or fit

    def _latent_weights(self, observed: Target, fit: Refit) -> Refit:
        """Keep the edges, and move their correlations as far to the latent ones as has a fit."""
        if not self.estimate.coarse.any():
            return fit
        gap = self._latent_target(observed).matrix - observed.matrix
        fitter = Refitter(observed.matrix, self.order, observed.ridge)
        for share in (0.0, 0.5, 0.8, 1.0):
            fitter.aim_at(observed.matrix + share * gap, observed.ridge)
            moved = fitter.fit(fit.edges, _LOOSE_TOLERANCE)
            if moved is None or not moved.converged:
                break
            fit = moved.with_unit_variances(observed.ridge)
        return fit


def _search_latent(
    search: EdgeSearch, starts: list[Ints], gamma: float | None
) -> tuple[Refit, Prices]:
    """From the best of the starts, learn each pair's price and descend, and then once more."""
    best = starts[0]
    if len(starts) > 1:
        prices = Prices(max(search.loosest, search.penalty(0.0)))
        fits = [search.settle(start, prices) for start in map(search.refit, starts) if start]
        best = min(fits, key=lambda each: search.criterion(each, prices)).edges
    fit = search.refit(best)
    assert fit is not None  # The likelihood with noise has a maximum on every graph.
    reliabilities = 1 / search.target.total.matrix.diagonal()
    for _ in range(2):
        if gamma is None:
            prices = search.learn_prices(fit, reliabilities)
        else:
            prices = Prices(search.penalty(gamma))
        fit = search.settle(fit, prices)
    return fit, prices
