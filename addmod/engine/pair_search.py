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

from addmod.arrays import Floats, Ints
from addmod.data.rows import TrainingRows
from addmod.engine.default_fit import AveragedFit, Candidates, refit
from addmod.engine.pair_space import PairSpace
from addmod.formula import SmoothOptions
from addmod.terms.basis import Basis
from addmod.terms.pieces import Pieces
from addmod.terms.tensor import PAIR_GROUP
from addmod.terms.term import Term, moments_of

_MOST_ROUNDS = 5
# A pair is offered if its log odds of mattering are at least this.
_LEAST_ODDS = -2.0
# A term with fewer degrees of freedom leaves the fit.
_NEGLIGIBLE_DF = 0.05
# A term needs more resolution if the data keep this share of the rougher half of its columns.
_UNRESOLVED = 0.2
_MOST_COLUMNS = 1800

# A draft of a term, and its two variables.
_Draft = tuple[Term, int, int]


@dataclass(frozen=True)
class PairedFit:
    """The pairs that were found are the last terms of the rows' frame, and of the basis."""

    fit: AveragedFit
    rows: TrainingRows
    basis: Basis  # of all candidates


def with_pairs(rows: TrainingRows, candidates: Candidates, fit: AveragedFit) -> PairedFit:
    """From the fit of the terms that the formula wrote. It need not ask for a search."""
    frame, written = rows.frame, len(candidates.basis)
    if frame.pair_search is None and not fit.basis.products:
        return PairedFit(fit, rows, candidates.basis)
    space = PairSpace(rows, candidates.basis, fit, frame.pair_search)
    resolved: set[int] = set()
    for _ in range(_MOST_ROUNDS):
        whole, found = candidates.basis, fit.terms >= written
        is_small = fit.edf[:-1] < _NEGLIGIBLE_DF
        leaving = is_small & (found | space.may_drop(fit.basis))
        room = _MOST_COLUMNS // len(fit.coefs) - fit.basis.pieces.width[~leaving].sum()
        finer = _finer_drafts(space, fit, resolved, room)
        room -= sum(len(draft.penalty) for draft, _, _ in finer.values())
        tried = list(zip(whole.variable[written:], whole.other[written:]))
        present = float(fit.inclusion[fit.terms[found]].sum())
        drafts = space.drafts(fit, tried, present, _LEAST_ODDS, room)
        if not (drafts or finer):
            break
        new = _built(rows, whole, [*finer.values(), *drafts])
        changed = np.append(list(finer), np.arange(len(drafts)) + len(whole)).astype(np.int64)
        # A pair's variables may have main effects that the noise had hidden.
        mains = (whole.other < 0) & np.isin(whole.variable, [new.variable, new.other])
        terms = reduce(
            np.union1d, (fit.terms[~leaving], changed, np.flatnonzero(mains & whole.is_alive))
        )
        basis = _replaced(fit.extended_basis(whole, terms[terms < len(whole)]), new, terms, changed)
        whole = _replaced(whole, new, np.arange(len(whole) + len(drafts)), changed)
        rejected = rows.rejected_pairs + space.count - (len(whole) - written)
        candidates = _offering(candidates, whole, rejected)
        before = fit
        fit = refit(fit, candidates, terms, basis, _start(fit, terms, basis, list(finer)))
        gained = (
            fit.edf[:-1][np.isin(terms, changed)].sum()
            - before.edf[:-1][np.isin(before.terms, changed)].sum()
        )
        if gained < 0.05 * fit.edf.sum():
            break
    return _without_leavers(rows, space, candidates, fit, written)


def _finer_drafts(
    space: PairSpace, fit: AveragedFit, resolved: set[int], room: int
) -> dict[int, _Draft]:
    """By candidate. Those that can have no more resolution are added to `resolved`."""
    basis, drafts = fit.basis, {}
    shrinkage = fit.mode.by_column(fit.mode.shrinkage).max(axis=0)
    for block in sorted(basis.products, key=lambda block: -fit.edf[block]):
        term, own = int(fit.terms[block]), shrinkage[basis.span(block)]
        if term in resolved or len(own) == 0 or own[len(own) // 2 :].mean() < _UNRESOLVED:
            continue
        variables = int(basis.variable[block]), int(basis.other[block])
        draft = basis.products[block].finer(space.request(*variables))
        if draft is None or len(draft.penalty) - len(own) > room:
            resolved.add(term)
            continue
        room -= len(draft.penalty) - len(own)
        drafts[term] = (draft, *variables)
    return dict(sorted(drafts.items()))


def _built(rows: TrainingRows, whole: Basis, drafts: list[_Draft]) -> Basis:
    """Orthonormal and pure on all rows, in one pass over them."""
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


def _offering(candidates: Candidates, whole: Basis, rejected: int) -> Candidates:
    df_given = np.zeros(len(whole), bool)
    shared = min(len(whole), len(candidates.df_given))
    df_given[:shared] = candidates.df_given[:shared]
    others = (candidates.rejected or {}) | {PAIR_GROUP: float(rejected)}
    return replace(candidates, basis=whole, df_given=df_given, rejected=others)


def _start(fit: AveragedFit, terms: Ints, basis: Basis, refined: list[int]) -> Floats:
    """The fit's coefficients, with each refined term's values carried over to its new columns."""
    start = fit.carried(terms, basis, fit.mode.coefs, 0.0).reshape(len(fit.coefs), -1)
    held = fit.mode.likelihood.rows.observations
    held = held.take(slice(None, None, 1 + len(held.weights) // 25_000))
    for term in refined:
        old, new = (np.searchsorted(each, [term]) for each in (fit.terms, terms))
        values = fit.basis.values(old, fit.coefs, held) * held.weights / held.weights.sum()
        start[:, basis.positions(new)] = values @ basis.columns(new, held).T
    return start.ravel()


def _without_leavers(
    rows: TrainingRows, space: PairSpace, candidates: Candidates, fit: AveragedFit, written: int
) -> PairedFit:
    """The pairs that are no longer in the fit rejoin those that were rejected."""
    frame, found = rows.frame, fit.terms[fit.terms >= written]
    if frame.pair_search is None:
        return PairedFit(fit, rows, candidates.basis)
    staying = np.append(np.arange(written), found).astype(np.int64)
    whole = candidates.basis.subset(staying)
    fit = replace(fit, terms=np.searchsorted(staying, fit.terms), inclusion=fit.inclusion[staying])
    pairs = zip(whole.variable[written:].tolist(), whole.other[written:].tolist())
    terms = frame.terms.with_pairs(pairs, frame.variables, frame.pair_search.options)
    rows = copy.copy(rows)
    rows.frame = replace(frame, terms=terms, pair_search=None, notes=(*frame.notes, space.note))
    rows.rejected_pairs = space.count - len(found)
    return PairedFit(fit, rows, whole)
