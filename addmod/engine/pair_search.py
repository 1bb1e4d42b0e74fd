"""`ti(.)`: add the pairs that a fit's residuals point to, and refine those that need it.

The additive model comes first, and pairs explain only what it leaves (Yu, Bien and Tibshirani,
2019). The pairs that were searched and not offered count as absent in the prior, so the more there
are, the more evidence one needs.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from addmod.arrays import Ints
from addmod.data.observations import MOST_SAMPLED_ROWS, Rows
from addmod.data.rows import TrainingRows
from addmod.engine.default_fit import AveragedFit, Candidates, refit
from addmod.engine.likelihood import Likelihood
from addmod.engine.pair_space import Draft, PairSpace
from addmod.formula import SmoothOptions
from addmod.terms.basis import Basis
from addmod.terms.pieces import Pieces
from addmod.terms.tensor import PAIR_GROUP
from addmod.terms.term import moments_of

_MOST_ROUNDS = 5
# Rounds end when the last raised the fit's degrees of freedom by less than this share.
_LITTLE_GAIN = 0.05
# A pair is offered to the fit if its log odds of mattering are at least this.
_LEAST_ODDS = -2.0
# The additive fit stands if fewer pairs than this are expected to matter.
_LEAST_EXPECTED = 0.5
# Terms with fewer degrees of freedom leave the fit, up to ten times as many in all.
_NEGLIGIBLE_DF = 0.05
# A term needs more resolution if the data keep this share of the rougher half of its columns,
_UNRESOLVED = 0.2
# unless these explain less than this share of what the noise does.
_IMMATERIAL = 0.005
_MOST_COLUMNS = 1800


@dataclass(frozen=True)
class PairedFit:
    """The pairs that were found are the last terms of the rows' frame, and of the basis."""

    fit: AveragedFit
    rows: TrainingRows
    basis: Basis  # of all candidates


def with_pairs(rows: TrainingRows, candidates: Candidates, fit: AveragedFit) -> PairedFit:
    """From the fit of the terms that the formula wrote. It need not ask for a search."""
    frame, likelihood = rows.frame, fit.mode.likelihood
    if frame.pair_search is None and not fit.basis.products:
        return PairedFit(fit, rows, candidates.basis)
    space = PairSpace(rows, candidates.basis, fit, frame.pair_search)
    search = _Search(space, candidates, fit)
    # Each round costs passes over the rows, so a sample finds all that it can first.
    is_plain = type(likelihood) is Likelihood and likelihood.clusters is None
    if is_plain and likelihood.family.adds_over_rows and rows.nobs > 2 * MOST_SAMPLED_ROWS:
        search.run_on(Rows(rows.sample()))
    search.run()
    if search.found_nothing():
        search.fit, search.whole = fit, candidates.basis
    if frame.pair_search is None:
        return PairedFit(search.fit, rows, search.whole)

    # The pairs that have left the fit rejoin those that were rejected.
    fit, written = search.fit, len(candidates.basis)
    staying = np.union1d(np.arange(written), fit.terms).astype(np.int64)
    whole = search.whole.subset(staying)
    fit = replace(fit, terms=np.searchsorted(staying, fit.terms), inclusion=fit.inclusion[staying])
    pairs = zip(whole.variable[written:].tolist(), whole.other[written:].tolist())
    terms = frame.terms.with_pairs(pairs, frame.variables, frame.pair_search.options)
    rows = copy.copy(rows)
    rows.frame = replace(frame, terms=terms, pair_search=None, notes=(*frame.notes, space.note))
    rows.rejected_pairs = space.count - (len(whole) - written)
    return PairedFit(fit, rows, whole)


class _Search:
    """The changing state: a fit, and the basis of all terms that it has been offered."""

    def __init__(self, space: PairSpace, written: Candidates, fit: AveragedFit) -> None:
        self._space, self._written = space, written
        self.fit, self.whole = fit, written.basis
        self._resolved: set[int] = set()  # terms that can have no more resolution
        self._drafts: dict[int, Draft] = {}  # by term, of all that were added or refined

    def run(self) -> None:
        for _ in range(_MOST_ROUNDS):
            before, staying = self.fit.edf.sum(), self._staying()
            room = _MOST_COLUMNS // len(self.fit.coefs) - self.whole.pieces.width[staying].sum()
            drafts = self._finer(room)
            room -= sum(len(draft.penalty) for draft, _, _ in drafts.values())
            found = slice(len(self._written.basis), None)
            tried = list(zip(self.whole.variable[found], self.whole.other[found]))
            present = float(self.fit.inclusion[found].sum())
            new = self._space.drafts(self.fit, tried, present, _LEAST_ODDS, room)
            drafts |= dict(enumerate(new, len(self.whole)))
            if not drafts:
                return
            self._refit(staying, drafts)
            if self.fit.edf.sum() < (1 + _LITTLE_GAIN) * before:
                return

    def run_on(self, sample: Rows) -> None:
        """Search these rows, and then fit what was found to all."""
        start, rows = self.fit, self.fit.mode.likelihood.rows
        self.fit = _moved(start, sample)
        self.run()
        staying, self.fit = self._staying(), _moved(self.fit, rows)
        # A main effect that the sample cannot see may be plain in all rows.
        staying = np.union1d(staying, start.terms[start.edf[:-1] > 10 * _NEGLIGIBLE_DF])
        if drafts := {term: draft for term, draft in self._drafts.items() if term in staying}:
            self._refit(staying, drafts)
        else:
            self.fit, self.whole, self._drafts = start, self._written.basis, {}
        self._resolved.clear()

    def _staying(self) -> Ints:
        """The fit's terms, but for found pairs and main effects that together are next to zero."""
        fit = self.fit
        may_leave = (fit.terms >= len(self._written.basis)) | (fit.basis.other < 0)
        may_leave &= fit.basis.is_candidate & (self._space.count > 0)
        edf = np.where(may_leave & (fit.edf[:-1] < _NEGLIGIBLE_DF), fit.edf[:-1], np.inf)
        order = np.argsort(edf, kind="stable")
        return np.sort(fit.terms[order[edf[order].cumsum() > 10 * _NEGLIGIBLE_DF]])

    def found_nothing(self) -> bool:
        changed = np.array(list(self._drafts), np.int64)
        is_written = changed < len(self._written.basis)
        return not is_written.any() and self.fit.inclusion[changed].sum() < _LEAST_EXPECTED

    def _finer(self, room: int) -> dict[int, Draft]:
        """By term, with at most `room` more columns in all."""
        fit, drafts = self.fit, {}
        basis, shrinkage = fit.basis, fit.mode.by_column(fit.mode.shrinkage).max(axis=0)
        noise = fit.mode.dispersion * fit.mode.likelihood.rows.nobs / fit.scales.information
        for block in sorted(basis.products, key=lambda block: -fit.edf[block]):
            term, own = int(fit.terms[block]), basis.span(block)
            rough = slice((own.start + own.stop) // 2, own.stop)
            is_material = (fit.coefs[:, rough] ** 2).sum() > _IMMATERIAL * noise
            if term in self._resolved or not is_material or shrinkage[rough].mean() < _UNRESOLVED:
                continue
            variables = int(basis.variable[block]), int(basis.other[block])
            draft = basis.products[block].finer(self._space.request(*variables))
            if draft is None or (more := len(draft.penalty) - (own.stop - own.start)) > room:
                self._resolved.add(term)
                continue
            room -= more
            drafts[term] = (draft, *variables)
        return drafts

    def _refit(self, staying: Ints, drafts: dict[int, Draft]) -> None:
        fit, whole, written = self.fit, self.whole, self._written
        self._drafts |= drafts
        changed = np.array(sorted(drafts), np.int64)
        new = _built(fit.mode.likelihood.rows, whole, [drafts[term] for term in changed.tolist()])
        # A pair's variables may have main effects that the noise had hidden.
        mains = (whole.other < 0) & np.isin(whole.variable, [new.variable, new.other])
        terms = reduce(np.union1d, (staying, changed, np.flatnonzero(mains & whole.is_alive)))
        basis = _replaced(fit.extended_basis(whole, terms[terms < len(whole)]), new, terms, changed)
        self.whole = _replaced(whole, new, np.union1d(np.arange(len(whole)), changed), changed)

        offered, rejected = len(self.whole) - len(written.basis), dict(written.rejected or {})
        rejected[PAIR_GROUP] = rejected.get(PAIR_GROUP, 0.0) + self._space.count - offered
        df_given = np.pad(written.df_given, (0, offered))
        candidates = replace(written, basis=self.whole, df_given=df_given, rejected=rejected)
        start = fit.start_for(terms, basis, np.intersect1d(changed, fit.terms))
        self.fit = refit(fit, candidates, terms, basis, start)


def _moved(fit: AveragedFit, rows: Rows) -> AveragedFit:
    """The same coefficients and prior, as a start on other rows."""
    likelihood = fit.mode.likelihood
    information = fit.scales.information * rows.nobs / likelihood.rows.nobs
    mode = replace(fit.mode, likelihood=replace(likelihood, rows=rows))
    return replace(fit, mode=mode, scales=replace(fit.scales, information=information))


def _built(rows: Rows, whole: Basis, drafts: list[Draft]) -> Basis:
    """Orthonormal and pure on all of `rows`, in one pass over them."""
    moments = rows.total(partial(moments_of, drafts))
    built = [draft.whitened(own, SmoothOptions()) for (draft, _, _), own in zip(drafts, moments)]
    variable, other = np.array([variables for _, *variables in drafts], np.int64).T
    never = np.zeros(len(drafts), bool)
    pieces = reduce(Pieces.joined, (entry for _, entry in built))
    products = {at: term for at, (term, _) in enumerate(built)}
    return Basis(pieces, products, whole.fixed, variable, other, never, never)


def _replaced(old: Basis, new: Basis, terms: Ints, changed: Ints) -> Basis:
    """Of `terms`, whose first ones `old` has, with the blocks of `new` for those `changed`."""
    source = np.arange(len(terms))
    source[np.searchsorted(terms, changed)] = len(old) + np.arange(len(new))
    return old.joined(new).subset(source)
