"""Everything that a CCA fit needs to score new rows and describe itself. It holds no rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.errors import warn_unconverged
from addmod.formula import DesignFrame, Terms, Variables
from addmod.models.cca.pairs import EXACT, Pair
from addmod.models.cca.validation import Outcome, Search, standardized
from addmod.models.effects import variable_ranges
from addmod.storage.records import storable
from addmod.terms.basis import Basis

if TYPE_CHECKING:
    from addmod.models.cca.model import CCA


@storable("cca")
@dataclass(frozen=True)
class CCARecord:
    formula: str
    constraint: str
    terms: Terms
    variables: Variables
    kinds: Ints  # of every term's smoother
    ranges: Floats  # by variable
    fenced: Bools  # by variable
    nobs: int
    dropped: dict[str, int]

    tuned: bool
    folds: int
    seed: int
    converged: bool
    bounds: Floats  # pair by side
    forms: tuple[str, ...]
    correlations: Floats
    fold_correlations: Floats  # fold by pair
    training_correlations: Floats

    active: Ints
    basis: Basis  # of the active terms alone
    needed: Ints  # the variables that `basis` reads
    coefs: Floats  # pair by column of `basis`
    chosen: Bools  # pair by active term
    loadings: Floats  # pair by active term: its correlation with the other side's score


def cca_record(
    model: CCA, search: Search, outcome: Outcome, *, tuned: bool, seed: int
) -> CCARecord:
    frame, whole, pairs = model.frame, model._basis, outcome.pairs
    coefs = np.zeros((len(pairs), whole.width))
    chosen = np.zeros((len(pairs), len(whole)), bool)
    for side, block in enumerate(search.blocks):
        coefs[:, whole.positions(block.terms)] = [pair.coefs[side] for pair in pairs]
        chosen[:, block.terms] = [pair.chosen[side] for pair in pairs]
    active = np.flatnonzero(chosen.any(axis=0))
    left = frame.terms.left[active]
    rows = model._inside
    u, v = (standardized(whole.values(active[side], coefs, rows)) for side in (left, ~left))
    loadings = np.zeros((len(pairs), len(active)))
    for at, term in enumerate(active):
        values = whole.values(active[at : at + 1], coefs, rows)
        loadings[:, at] = (standardized(values) * (v if left[at] else u)).mean(axis=1)
        chosen[:, term] &= values.any(axis=1)
    shares = np.round(loadings * whole.norms(coefs)[:, active], 9)[:, left]
    for own, share in zip(coefs, shares):
        if len(share):
            own *= _direction(whole, active[left][share.argmax()], own, rows)
    basis, needed = whole.take(active)
    return CCARecord(
        formula=frame.formula,
        constraint=model.constraint,
        terms=frame.terms.savable(),
        variables=frame.variables,
        kinds=whole.pieces.kind,
        ranges=variable_ranges(whole, len(frame.variables)),
        fenced=model._fenced,
        nobs=frame.nobs,
        dropped=frame.dropped,
        tuned=tuned,
        folds=len(search.folds),
        seed=seed,
        converged=all(pair.converged for pair in pairs),
        bounds=np.array([setting[:2] for setting in outcome.settings], float),
        forms=tuple(setting.form for setting in outcome.settings),
        correlations=outcome.correlations,
        fold_correlations=outcome.fold_correlations,
        training_correlations=(u * v).mean(axis=1),
        active=active,
        basis=basis,
        needed=needed,
        coefs=coefs.take(whole.positions(whole.with_fixed(active)), axis=1),
        chosen=chosen[:, active],
        loadings=loadings,
    )


def _direction(basis: Basis, term: int, coefs: Floats, rows: DesignFrame) -> float:
    """The sign that makes a term rise with its variable or, if it has no trend, bend upwards."""
    x = rows.covariates[basis.variable[term]]
    seen = ~np.isnan(x)
    x = standardized((x[seen] - x[seen].min()) / (np.ptp(x[seen]) or 1.0))
    values = standardized(basis.values(np.array([term]), coefs[None], rows)[0])[seen]
    moments = [np.mean(values * each) for each in (x, x * x - 1, 1.0)]
    return next((float(np.sign(moment)) for moment in moments if abs(moment) > 1e-6), 1.0)


def warn_if_unsettled(pairs: Sequence[Pair]) -> None:
    if short := sum(not pair.converged for pair in pairs):
        warn_unconverged(
            f"{short} of {len(pairs)} canonical pairs were still moving after {EXACT.sweeps:,} "
            "sweeps, as happens when two pairs are almost equally correlated."
        )
