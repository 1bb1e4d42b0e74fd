"""Everything that a CCA fit needs to score new rows and describe itself. It holds no rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.formula import DesignFrame, Terms, Variables
from addmod.models.cca.blocks import Block
from addmod.models.cca.covariates import CovariateEffects
from addmod.models.cca.folds import Splits
from addmod.models.cca.held_out import Uncertainty, summarize
from addmod.models.cca.problem import Problem
from addmod.models.cca.search import Search, standardized
from addmod.models.cca.tuning import Outcome
from addmod.models.effects import variable_ranges
from addmod.records import storable
from addmod.terms.basis import Basis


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

    # Files of format 1 lack these.
    own_loadings: Floats | None = None  # like `loadings`, with the term's own side's score
    uncertainty: Uncertainty | None = None
    repeats: int = 1  # of the folds that tuned the first pair
    notes: tuple[str, ...] = ()
    adjust: str | None = None
    effects: tuple[CovariateEffects | None, ...] = (None, None)  # by side, on its active terms


def cca_record(
    problem: Problem, search: Search, splits: Splits, outcome: Outcome, *, tuned: bool
) -> CCARecord:
    frame, whole, pairs = problem.frame, problem.basis, outcome.pairs
    scores = standardized(search.scores(pairs))
    coefs = np.zeros((len(pairs), whole.width))
    chosen = np.zeros((len(pairs), len(whole)), bool)
    own, cross = np.zeros((2, *chosen.shape))
    effects = []
    for side, block in enumerate(search.blocks):
        side_coefs = np.array([pair.coefs[side] for pair in pairs])
        coefs[:, whole.positions(block.terms)] = block.basis_coefs(side_coefs)
        for at in np.flatnonzero(np.any([pair.chosen[side] for pair in pairs], axis=0)).tolist():
            term, values = block.terms[at], _term_values(block, side_coefs, at)
            chosen[:, term] = [pair.chosen[side][at] and v.any() for pair, v in zip(pairs, values)]
            own[:, term], cross[:, term] = (values * scores[[side, 1 - side]]).mean(axis=2)
        kept = np.flatnonzero(chosen[:, block.terms].any(axis=0))
        effects.append(block.effects and block.effects.take(kept, block.side.starts))
    active = np.flatnonzero(chosen.any(axis=0))
    left = active[frame.terms.left[active]]
    for pair, shares in zip(coefs, np.round(cross * whole.norms(coefs), 9)[:, left]):
        if len(shares):
            pair *= _sign(whole, left[shares.argmax()], pair, problem.inside)
    basis, needed = whole.take(active)
    training = (scores[0] * scores[1]).mean(axis=1)
    held_out = summarize(outcome.held_out, training, splits.units)
    return CCARecord(
        formula=frame.formula,
        constraint="max" if search.capped else "sum",
        terms=frame.terms.savable(),
        variables=frame.variables,
        kinds=whole.pieces.kind,
        ranges=variable_ranges(whole, len(frame.variables)),
        fenced=problem.fenced,
        nobs=frame.nobs,
        dropped=frame.dropped,
        tuned=tuned,
        folds=outcome.folds,
        seed=splits.seed,
        converged=all(pair.converged for pair in pairs),
        bounds=np.array([setting[:2] for setting in outcome.settings], float),
        forms=tuple(setting.form for setting in outcome.settings),
        correlations=held_out.correlations,
        fold_correlations=held_out.by_fold,
        training_correlations=training,
        active=active,
        basis=basis,
        needed=needed,
        coefs=coefs.take(whole.positions(whole.with_fixed(active)), axis=1),
        chosen=chosen[:, active],
        loadings=cross[:, active],
        own_loadings=own[:, active],
        uncertainty=held_out.uncertainty,
        repeats=len(outcome.validation.sums) // outcome.folds,
        notes=frame.notes,
        adjust=problem.adjustment.text if problem.adjustment else None,
        effects=tuple(effects),
    )


def _term_values(block: Block, coefs: Floats, term: int) -> Floats:
    """Pair by row, standardised."""
    span = slice(*block.side.starts[term : term + 2])
    return standardized(coefs[:, span] @ block.columns[span])


def _sign(basis: Basis, term: int, coefs: Floats, rows: DesignFrame) -> float:
    """The sign that makes a term rise with its variable or, if it has no trend, bend upwards."""
    x = rows.covariates[basis.variable[term]]
    seen = ~np.isnan(x)
    x = standardized((x[seen] - x[seen].min()) / (np.ptp(x[seen]) or 1.0))
    values = standardized(basis.values(np.array([term]), coefs[None], rows)[0])[seen]
    moments = [np.mean(values * each) for each in (x, x * x - 1, 1.0)]
    return next((float(np.sign(moment)) for moment in moments if abs(moment) > 1e-6), 1.0)
