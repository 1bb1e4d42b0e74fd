"""The evidence in a fit's residuals for each of many pairs, with no pair fitted.

Every variable is reduced to its few smoothest columns. One matrix product then gives the score of
every product of two, which ranks the pairs. The best are weighed again, one after another, against
what the fit and the pairs before them can already express.
"""

from __future__ import annotations

import heapq
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.data.observations import Observations
from addmod.engine.default_fit import AveragedFit
from addmod.engine.quadratic import inverse_root
from addmod.families.base import Curvature, Family
from addmod.runtime.parallel import in_slices
from addmod.terms.basis import Basis
from addmod.terms.pieces import Pieces, starts_of
from addmod.terms.tensor import frequencies, stiffnesses

# A pair is offered at one of these resolutions.
ORDERS = (3, 8, 16)
# However common pairs are, one that the data speak against would only crowd the fit.
_LEAST_EVIDENCE = -2.0
_MOST_LEVELS = 30
_SIZES = 5
_MOST_SAMPLED_ROWS = 20_000
_VALUES_AT_ONCE = 2**20
# The best few pairs are weighed, and others whose first evidence falls short by less than `_DOUBT`.
_LEAST_WEIGHED, _MOST_WEIGHED, _DOUBT = 12, 60, 3.0
_MOST_WEIGHED_COLUMNS, _MOST_PAIR_COLUMNS = 500, 150


@dataclass(frozen=True)
class Features:
    """The smoothest columns of some variables. The first `leading` are paired with all."""

    variables: Ints
    margins: tuple[Pieces, ...]
    leading: int
    highest: int  # frequency

    @cached_property
    def _widths(self) -> Ints:
        counts = [np.count_nonzero(frequencies(each) <= self.highest) for each in self.margins]
        return np.minimum(counts, _MOST_LEVELS)

    @cached_property
    def starts(self) -> Ints:
        return starts_of(self._widths)

    @cached_property
    def frequency(self) -> Ints:
        return np.concatenate([frequencies(m)[:w] for m, w in zip(self.margins, self._widths)])

    @cached_property
    def variance(self) -> Floats:
        """By column: under the prior, relative to the largest of its variable."""
        own = [stiffnesses(m)[:w] for m, w in zip(self.margins, self._widths)]
        return np.concatenate([each.min() / each for each in own])

    def columns(self, covariates: Floats, places: Ints | None = None) -> Floats:
        """Of all variables, or of some with zeros for the rest."""
        out = np.zeros((self.starts[-1], covariates.shape[1]))
        for at in range(len(self.margins)) if places is None else places:
            margin, own = self.margins[at], out[self.starts[at] : self.starts[at + 1]]
            first = np.eye(len(own), len(margin.gain))
            margin.add_functions(0, covariates[self.variables[at]], first, own)
        return out


@dataclass(frozen=True)
class Offer:
    """A pair of places among the features' variables."""

    first: int
    second: int
    order: int
    evidence: float  # the log of its Bayes factor


@dataclass(frozen=True)
class _Block:
    """A pair's products: their columns of the features, and their prior variances at size one."""

    offer: Offer
    left: Ints
    right: Ints
    variance: Floats


class PairScores:
    """Of one fit. Scores are of all rows, and their variances of a sample."""

    def __init__(self, fit: AveragedFit, features: Features) -> None:
        likelihood = fit.mode.likelihood
        rows, curvature = likelihood.rows, likelihood.curvature(fit.mode.coefs)
        self._fit, self._features = fit, features
        y = rows.observations.response[0]
        sampled: Ints | slice = slice(None)
        if len(y) > _MOST_SAMPLED_ROWS and likelihood.clusters is None:
            sampled = np.sort(np.argsort(y, kind="stable")[:: 1 + len(y) // _MOST_SAMPLED_ROWS])
        self._sample = rows.observations.take(sampled)
        self._curvature = Curvature(curvature.score[:, sampled], curvature.weights[sampled])
        self._scale = rows.nobs / len(self._sample.weights)
        if rows.complete:
            self._scores = _product_sums(features, rows.observations.covariates, curvature.score)
        else:
            at_fit = likelihood.family, fit.basis, fit.coefs
            self._scores = rows.total(partial(_product_scores, features, *at_fit))
        noise = fit.mode.dispersion / fit.scales.information
        self._sizes = np.geomspace(3 * noise, max(fit.scales.signal / 10, 30 * noise), _SIZES)

    def best(self, allowed: Bools, present: float, count: int, least_odds: float) -> list[Offer]:
        """Those of the `allowed` pairs whose log odds of mattering are at least `least_odds`.

        Beforehand, one more than the `present` pairs among `count` are expected to matter.
        """
        least = least_odds - np.log((present + 1) / (count + 1))
        blocks = self._ranked(allowed, least - _DOUBT)
        if not blocks:
            return []
        contest, offers = self._contest(blocks), list[Offer]()
        queue = [(-contest.weigh(at)[0], at) for at in range(len(blocks))]
        heapq.heapify(queue)
        # A pair's evidence seldom rises as others enter, so only the leader is weighed again.
        while queue:
            at = heapq.heappop(queue)[1]
            evidence, size = contest.weigh(at)
            if queue and evidence < -queue[0][0] - 1e-6:
                heapq.heappush(queue, (-evidence, at))
                continue
            prior_odds = np.log((present + len(offers) + 1) / (count + 1))
            if evidence < max(least_odds - prior_odds, _LEAST_EVIDENCE):
                break
            offers.append(replace(blocks[at].offer, evidence=evidence))
            contest.admit(at, size)
        return offers

    def _ranked(self, allowed: Bools, least: float) -> list[_Block]:
        """The likeliest pairs, if their products were independent of each other and of the fit."""
        features, curvature, starts = self._features, self._curvature, self._features.starts
        # Half of the noise is the residuals' own, so that no single row can make a pair.
        noise = self._fit.mode.dispersion * curvature.weights + (curvature.score**2).mean(axis=0)
        covariates, split = self._sample.covariates, starts[features.leading]
        variance = _product_sums(features, covariates, noise[None] * self._scale / 2, power=2)[0]
        variance *= (
            self._own_shares()
            .repeat(np.diff(starts), 1)
            .repeat(np.diff(starts)[: features.leading], 0)
        )
        squares = (self._scores**2).sum(axis=0) / (variance + 1e-300)
        information = variance / self._fit.mode.dispersion / self._fit.mode.dispersion
        information *= np.outer(features.variance[:split], features.variance)
        orders = np.outer(features.frequency[:split], features.frequency)

        logs = np.full((len(ORDERS), *allowed.shape), -np.inf)
        for size in self._sizes:
            ratio = size * information
            each = (squares * ratio / (1 + ratio) - len(self._scores) * np.log1p(ratio)) / 2
            for at, order in enumerate(ORDERS):
                sums = np.add.reduceat(each * (orders <= order), starts[: features.leading], 0)
                sums = np.add.reduceat(sums, starts[:-1], 1)
                np.maximum(logs[at], sums - at * 1.0, out=logs[at])
        evidence = np.where(allowed, logs.max(axis=0), -np.inf)

        blocks, room = [], _MOST_WEIGHED_COLUMNS
        count = np.clip(np.count_nonzero(evidence > least), _LEAST_WEIGHED, _MOST_WEIGHED)
        for place in np.argsort(-evidence, axis=None)[: min(count, allowed.sum())]:
            a, b = divmod(int(place), allowed.shape[1])
            order = ORDERS[logs[:, a, b].argmax()]
            own = orders[starts[a] : starts[a + 1], starts[b] : starts[b + 1]]
            left, right = np.nonzero(own <= order) + starts[[[a], [b]]]
            variances = features.variance[left] * features.variance[right]
            most = np.argsort(-variances, kind="stable")[:_MOST_PAIR_COLUMNS]
            if len(most) <= room:
                room -= len(most)
                offer = Offer(a, b, order, evidence[a, b])
                blocks.append(_Block(offer, left[most], right[most], variances[most]))
        return blocks

    def _own_shares(self) -> Floats:
        """By pair: roughly how much of a product the main effects leave, given the correlation."""
        features = self._features
        step = 1 + len(self._sample.weights) // 2000
        lines = features.columns(self._sample.covariates[:, ::step].copy())[features.starts[:-1]]
        lines /= np.linalg.norm(lines, axis=1, keepdims=True) + 1e-150
        squares = (lines[: features.leading] @ lines.T) ** 2
        return np.maximum((1 - squares) / (1 + 2 * squares), 1e-3)

    def _contest(self, blocks: list[_Block]) -> _Contest:
        """The blocks' products, once the fit has taken its share of them."""
        fit, sample, curvature = self._fit, self._sample, self._curvature
        left = np.concatenate([block.left for block in blocks])
        right = np.concatenate([block.right for block in blocks])
        places = np.unique([(block.offer.first, block.offer.second) for block in blocks])
        features = self._features.columns(sample.covariates, places)
        products = features[left]
        products *= features[right]

        is_fitted = fit.mode.is_fitted.reshape(fit.coefs.shape).max(axis=0)
        owner = np.append(fit.basis.pieces.owner, [len(fit.basis)] * fit.basis.fixed.width)
        used = np.unique(owner[is_fitted]).astype(np.int64)
        own = fit.basis.positions(used)
        fitted = is_fitted[own]
        root = np.sqrt(curvature.weights * self._scale)
        columns = fit.basis.columns(used, sample)[fitted] * root
        precisions = fit.mode.by_column(fit.mode.precisions).mean(axis=0)[own[fitted]]

        deviation = np.sqrt(np.concatenate([block.variance for block in blocks]))
        products *= root
        products *= deviation[:, None]
        whitener = inverse_root(columns @ columns.T, precisions)
        shares = products @ columns.T @ whitener.T @ whitener
        products -= shares @ columns
        information = products @ products.T + (shares * precisions) @ shares.T
        starts = starts_of(np.array([len(block.left) for block in blocks]))
        likelihood, score = fit.mode.likelihood, self._scores[:, left, right] * deviation
        rows = likelihood.rows.nobs if likelihood.family.has_free_scale else np.inf
        contest = _Contest(information, score, starts, self._sizes, fit.mode.dispersion, rows)
        residuals = curvature.score / np.sqrt(curvature.weights + 1e-300)
        for block, own in enumerate(np.split(products, starts[1:-1])):
            contest.allow_for_noise(
                block, own / np.sqrt(self._scale), residuals, likelihood.clusters
            )
        return contest


@dataclass
class _Contest:
    """Blocks of products with equal prior variances, which compete to explain the residuals."""

    information: Floats
    score: Floats  # predictor by product
    starts: Ints
    sizes: Floats  # the prior variances that a block may have
    dispersion: float
    rows: float  # from which the dispersion is estimated; infinite if it is known
    inflation: dict[int, float] = field(default_factory=dict)  # of the noise, by block

    def weigh(self, block: int) -> tuple[float, float]:
        """The log Bayes factor, and the likeliest size."""
        own, noise = self._span(block), self.dispersion * self.inflation.get(block, 1.0)
        strengths, axes = np.linalg.eigh(self.information[own, own])
        ratio = np.outer(self.sizes, np.maximum(strengths, 0) / noise)
        squares = ((self.score[:, own] @ axes / noise) ** 2).sum(axis=0)
        logs = squares * self.sizes[:, None] / (1 + ratio) - len(self.score) * np.log1p(ratio)
        logs = logs.sum(axis=1) / 2
        return float(np.logaddexp.reduce(logs) - np.log(len(logs))), self.sizes[logs.argmax()]

    def allow_for_noise(
        self, block: int, products: Floats, residuals: Floats, clusters: Ints | None
    ) -> None:
        """A pattern counts for less if it lies on noisy rows, on a few wild ones, or on clusters.

        Each row's noise is its residual from the pattern that the other rows give.
        """
        evidence, size = self.weigh(block)
        if evidence < 0:
            return
        root, explained = self._fitted(block, size)
        whitened = root @ products
        pattern, leverage = explained @ whitened, np.einsum("ai,ai->i", whitened, whitened)
        seen = (pattern * (residuals - pattern) / np.maximum(1 - leverage, 1e-3)).sum(axis=0)
        seen = seen if clusters is None else np.bincount(clusters, seen)
        modelled = self.dispersion * (pattern**2).sum() + 1e-300
        self.inflation[block] = max(seen @ seen / modelled, 1.0)

    def admit(self, block: int, size: float) -> None:
        root, explained = self._fitted(block, size)
        taken = root @ self.information[self._span(block)]
        self.score -= explained @ taken
        self.information -= taken.T @ taken
        fall = float((explained**2).sum()) / self.rows
        self.dispersion = max(self.dispersion - fall, self.dispersion / 4)

    def _fitted(self, block: int, size: float) -> tuple[Floats, Floats]:
        """The root of the block's posterior covariance, and its score times that."""
        own = self._span(block)
        root = inverse_root(self.information[own, own], self.dispersion / size)
        return root, self.score[:, own] @ root.T

    def _span(self, block: int) -> slice:
        return slice(self.starts[block], self.starts[block + 1])


def _product_scores(
    features: Features, family: Family, basis: Basis, coefs: Floats, rows: Observations
) -> Floats:
    at_fit = rows.response, rows.predictor(basis, coefs), rows.weights
    return _product_sums(features, rows.covariates, family.curvature(*at_fit, expected=True).score)


def _product_sums(features: Features, x: Floats, values: Floats, power: int = 1) -> Floats:
    """For each row of `values`, leading column and column: the sum of their products' powers.

    Single precision halves the time, and errs by far less than the noise.
    """
    split, width = features.starts[features.leading], features.starts[-1]
    step, unit = max(_VALUES_AT_ONCE // width, 1000), np.abs(values).max() or 1.0

    def add(begin: int, end: int) -> Floats:
        sums = np.zeros((len(values), split, width))
        for start in range(begin * step, end * step, step):
            part = np.ascontiguousarray(x[:, start : start + step])
            columns = features.columns(part).astype(np.float32) ** power
            for total, each in zip(sums, values[:, start : start + step] / unit):
                total += (columns[:split] * each.astype(np.float32)) @ columns.T
        return sums

    return unit * np.sum(in_slices(add, -(-x.shape[1] // step), work=x.shape[1] * width), axis=0)
