"""Which pairs a search looks at, and the margins from which it builds them."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.data.rows import TrainingRows
from addmod.engine.default_fit import AveragedFit
from addmod.engine.pair_scores import Features, Offer, PairScores
from addmod.formula import DesignFrame, PairSearch, SmoothOptions, Terms
from addmod.formula.wording import listing
from addmod.terms.basis import Basis
from addmod.terms.build import build_basis, unit_weights
from addmod.terms.pieces import Kind, Pieces
from addmod.terms.tensor import Tensor, has_free_resolution, main_effects
from addmod.terms.term import Request, Term

# Beyond this many variables, or as many pairs as they make, the variables are screened.
MOST_VARIABLES = 200
_MOST_PAIRS = MOST_VARIABLES * (MOST_VARIABLES - 1) // 2
# The search sees this many frequencies of each variable, and fewer if there are many pairs.
_FREQUENCIES = ((500, 6), (3000, 4), (_MOST_PAIRS, 3))
MOST_LEVELS = 60  # of a factor in a found pair
_STRONGEST = 10  # main effects, against which all variables are screened
_USABLE = (Kind.LINEAR, Kind.SPLINE, Kind.CYCLIC, Kind.FACTOR)

# A term that is still to be made orthonormal, and its two variables.
Draft = tuple[Term, int, int]


class PairSpace:
    """With no `search` it is empty. `fit` is that of the written terms, whose basis is `whole`."""

    def __init__(
        self, rows: TrainingRows, whole: Basis, fit: AveragedFit, search: PairSearch | None
    ) -> None:
        self._rows, self._frame, self._whole, self._fit = rows, rows.frame, whole, fit
        self._search = search = search or PairSearch((), (), (), SmoothOptions())
        levels = rows.frame.variables.levels
        self._unshaped = _without_shapes(rows.frame, search.variables)
        self._eligible = np.array(
            [v for v in self._unshaped if len(levels.get(v, ())) <= MOST_LEVELS], np.int64
        )
        self._screened_out = 0
        self._place = {variable: at for at, variable in enumerate(search.variables)}

    @cached_property
    def features(self) -> Features:
        anchors = np.intersect1d(self._search.anchors, self._eligible).astype(np.int64)
        others = np.setdiff1d(self._eligible, anchors)
        most = _MOST_PAIRS // max(len(anchors), 1) if self._search.anchors else MOST_VARIABLES
        if len(others) > most:
            others = np.sort(others[np.argsort(-self._promise(others), kind="stable")[:most]])
        variables = np.append(anchors, others)
        margins = self._margins(variables)
        varies = np.array([margin.gain.any() for margin in margins], bool)
        leading = int(varies[: len(anchors)].sum() if self._search.anchors else varies.sum())
        pairs = min(_pair_count(leading, int(varies.sum())), _MOST_PAIRS)
        highest = next(highest for limit, highest in _FREQUENCIES if pairs <= limit)
        margins = [margin for margin, used in zip(margins, varies) if used]
        self._screened_out = len(self._eligible) - len(variables)
        return Features(variables[varies], tuple(margins), leading, highest)

    @cached_property
    def count(self) -> int:
        """Of pairs, the screened ones included: the data chose among them all."""
        total = len(self.features.variables) + self._screened_out
        leading = self.features.leading if self._search.anchors else total
        skipped = _pair_count(self.features.leading, len(self.features.variables))
        return _pair_count(leading, total) - skipped + int(self._allowed([]).sum())

    @property
    def note(self) -> str:
        """For the summary."""
        paired, pairs = len(self.features.variables), int(self._allowed([]).sum())
        searched = f"ti(.) searched {pairs:,} pair{'s' * (pairs != 1)}"
        if self._screened_out:
            searched += (
                f". It screened the {paired + self._screened_out:,} variables, and paired only "
                f"the {paired:,} that said most about the response's mean or spread"
            )
        for before, after, reason in (
            (self._search.variables, self._unshaped, "since a pair could undo a shape"),
            (self._unshaped, self._eligible, f"for having over {MOST_LEVELS} levels"),
        ):
            if names := [self._frame.variables.names[v] for v in np.setdiff1d(before, after)]:
                searched += f". It left out {listing(names)}, {reason}"
        return searched + "."

    def offers(
        self, fit: AveragedFit, tried: list[tuple[int, int]], present: float, least_odds: float
    ) -> list[Offer]:
        """The pairs that the residuals of `fit` point to, strongest first."""
        allowed = self._allowed(tried)
        if not allowed.any():
            return []
        scores = PairScores(fit, self.features)
        return scores.best(allowed, present, self.count, least_odds)

    def variables_of(self, offer: Offer) -> tuple[int, int]:
        """In the table's order."""
        pair = self.features.variables[[offer.first, offer.second]].tolist()
        first, second = sorted(pair, key=self._place.__getitem__)
        return first, second

    def drafts(
        self,
        fit: AveragedFit,
        tried: list[tuple[int, int]],
        present: float,
        least_odds: float,
        room: int,
    ) -> list[Draft]:
        """Of the `offers`, as far as they have at most `room` columns."""
        drafts: list[Draft] = []
        margins = dict(zip(self.features.variables.tolist(), self.features.margins))
        for offer in self.offers(fit, tried, present, least_odds):
            pair = self.variables_of(offer)
            if has_free_resolution(self._search.options) and self._search.options.bs is None:
                own = margins[pair[0]], margins[pair[1]]
                draft: Term | None = Tensor.on(own, main_effects(self._frame, pair), offer.order)
            else:
                draft = Tensor.draft(self.request(*pair))
            if draft is not None and len(draft.penalty) <= room:
                room -= len(draft.penalty)
                drafts.append((draft, *pair))
        return drafts

    def request(self, first: int, second: int) -> Request:
        frame, pair = self._frame, (first, second)
        x, other = frame.covariates[first], frame.covariates[second]
        data = x, other, unit_weights(frame), partial(_margin, frame, pair)
        return Request("ti(.)", self._search.options, True, -1, *data, main_effects(frame, pair))

    def _allowed(self, tried: list[tuple[int, int]]) -> Bools:
        """By leading variable and variable. Each pair is there once."""
        features = self.features
        place = {variable: at for at, variable in enumerate(features.variables.tolist())}
        allowed = ~np.tri(features.leading, len(place), dtype=bool)
        for pair in (*self._search.skipped, *tried):
            first, second = sorted(place.get(variable, -1) for variable in pair)
            if 0 <= first < features.leading:
                allowed[first, second] = False
        return allowed

    def _margins(self, variables: Ints) -> list[Pieces]:
        """The columns of each variable's main effect, or else of a default spline."""
        whole, pieces = self._whole, self._whole.pieces
        has_gaps = np.bincount(pieces.owner, pieces.gain == 0, len(whole)) > 0
        terms = self._frame.terms
        is_fixed = np.array([options.fx for options in terms.options], bool)[terms.option]
        usable = np.isin(pieces.kind, _USABLE) & ~whole.keep & ~has_gaps & ~is_fixed
        own = dict(zip(whole.variable[usable].tolist(), np.flatnonzero(usable)))
        margins = {v: pieces.take(np.array([own[v]])) for v in variables.tolist() if v in own}
        if lacking := [v for v in variables.tolist() if v not in own]:
            built = _curves(self._frame, lacking, SmoothOptions())
            margins |= {v: built.take(np.array([at])) for at, v in enumerate(lacking)}
        return [margins[v] for v in variables.tolist()]

    def _promise(self, variables: Ints) -> Floats:
        """Those with main effects come first. The rest go by what they say of the residuals.

        A variable in a pair changes their spread, and may change the slope of a strong main effect.
        """
        fit, whole, covariates = self._fit, self._whole, self._rows.observations.covariates
        curvature = fit.mode.likelihood.curvature(fit.mode.coefs)
        score = curvature.score / np.sqrt(curvature.weights + 1e-300)
        strongest = np.argsort(-fit.basis.norms(fit.coefs).sum(axis=0))[:_STRONGEST]
        slopes = _standardized(covariates[fit.basis.variable[strongest]]) * score[0]
        targets = _standardized(np.vstack([np.abs(score).mean(axis=0), score, slopes]))
        promise = np.zeros(len(self._frame.variables))
        for some in np.array_split(variables, 1 + variables.size * covariates.shape[1] // 2**20):
            x = _standardized(covariates[some])
            squares = (x @ targets.T) ** 2 + (_standardized(np.abs(x)) @ targets.T) ** 2
            squares[:, 1 + len(score) :] -= 2 * np.log(len(slopes) + 1) * x.shape[1]
            promise[some] = squares.max(axis=1) / x.shape[1]
        matters = np.zeros(len(promise))
        np.maximum.at(matters, whole.variable, fit.inclusion)
        matters[np.setdiff1d(variables, whole.variable)] = 0.5  # Parametric terms are kept.
        return (promise + 100 * matters)[variables]


def _without_shapes(frame: DesignFrame, variables: tuple[int, ...]) -> Ints:
    """Those that read no column of a curve with a shape, which a pair could undo."""
    terms, columns = frame.terms, partial(frame.encoder.columns, parametric=False)
    is_shaped = np.array([bool(options.shape) for options in terms.options], bool)
    shaped = terms.variable[is_shaped[terms.option]]
    if len(shaped):
        taken = set(columns(variables=shaped))
        variables = tuple(
            v for v in variables if taken.isdisjoint(columns(variables=np.array([v])))
        )
    return np.array(variables, np.int64)


def _standardized(rows: Floats) -> Floats:
    known = ~np.isnan(rows)
    mean = np.nansum(rows, axis=1) / np.maximum(known.sum(axis=1), 1)
    rows = np.where(known, rows - mean[:, None], 0.0)
    return rows / (rows.std(axis=1, keepdims=True) + 1e-300)


def _pair_count(leading: int, total: int) -> int:
    return leading * total - leading * (leading + 1) // 2


def _curves(frame: DesignFrame, variables: list[int], options: SmoothOptions) -> Pieces:
    """The columns that s() would give each of these variables."""
    none, labels = np.full(len(variables), -1), tuple(frame.variables.names[v] for v in variables)
    terms = Terms(labels, np.array(variables), none, none, none, none + 1, (options,), none > 0)
    return build_basis(replace(frame, terms=terms)).pieces


def _margin(
    frame: DesignFrame, pair: tuple[int, int], side: int, options: SmoothOptions, _: Bools | None
) -> Pieces:
    return _curves(frame, [pair[side]], options)
