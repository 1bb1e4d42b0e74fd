"""Fits in which a difference within a smooth term is free of the shrinkage of the other terms.

A confounder that was shrunk or dropped passes its effect to the terms that it predicts, so the
posterior's own intervals for such a difference are too sure.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from addmod.arrays import Ints
from addmod.engine.default_fit import with_variances
from addmod.inference.confounding import Controls, loose_variances, with_all_terms
from addmod.inference.fit import Fit
from addmod.inference.reference import Reference, term_fit
from addmod.models.regression.training import Training
from addmod.runtime.parallel import single_threaded_blas

# With this many rows to a term, and no more columns, one fit of all terms serves every difference.
_ROWS_PER_TERM, _MOST_COLUMNS = 15, 800
# How much looser a curve's prior is than a test's. A test loses only power if its curve is too
# smooth. An interval would lose its level, and a simultaneous band would miss every sharp peak.
DIFFERENCES, WHOLE_CURVES = 4.0, 64.0


@single_threaded_blas()
def fit_of_all_terms(training: Training, looser: float) -> Fit | None:
    """None if the terms are too many for that."""
    whole, average = training.basis, training.average
    terms, rows = np.flatnonzero(whole.is_alive), training.rows.nobs
    if not training.family.estimates_scale:  # Rare events say less than their rows suggest.
        rows = min(rows, int(5 * average.mode.likelihood.information(average.mode.coefs)))
    if len(terms) * _ROWS_PER_TERM > rows or whole.width * len(average.coefs) > _MOST_COLUMNS:
        return None
    # The solve that follows starts from these variances, and may only raise them.
    floor = np.pad(looser * loose_variances(average, average.basis), (0, whole.fixed.width))
    variances = np.maximum(average.mode.variances, np.tile(floor, len(average.coefs)))
    fit = with_all_terms(replace(average, mode=replace(average.mode, variances=variances)), whole)
    reference = Reference(fit, np.arange(len(terms)), training.sample())
    return term_fit(reference, training.estimate)


@single_threaded_blas()
def fit_for_term(training: Training, term: int, others: Ints, looser: float) -> Fit:
    """With the terms that predict this one. The covariance spans `others` too."""
    fit = Controls(training.average, training.basis, training.rows.sample()).fit_for(term)
    terms = np.union1d(fit.terms, training.estimate.terms)
    basis = training.average.extended_basis(training.basis, terms)
    floor = looser * loose_variances(fit, basis) * (terms == term)[basis.pieces.owner]
    blocks = np.flatnonzero(np.isin(terms, [*others, term]))
    reference = Reference(with_variances(fit, terms, basis, floor), blocks, training.sample())
    return term_fit(reference, training.estimate)
