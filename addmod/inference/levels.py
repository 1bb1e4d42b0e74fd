"""Intervals for variance components, and tests of large factors."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from addmod.arrays import Floats
from addmod.data.observations import Rows
from addmod.engine.mixed.components import Scoring
from addmod.engine.mixed.layout import Place
from addmod.engine.mixed.likelihood import MixedLikelihood, State
from addmod.engine.mixed.system import System
from addmod.engine.newton import Mode
from addmod.families.gaussian import Gaussian
from addmod.inference.block_tests import KNOWN_SCALE_DF

# The variances that a factor may have, as shares of the sampling variance of a level's effect.
_SIZES = np.geomspace(0.1, 1e4, 21)


def variance_bounds(scoring: Scoring, place: Place, alpha: float) -> Floats:
    """For each name of a part: its variance over the dispersion, and the ends of its interval.

    A variance plus a typical level's sampling variance is taken to be a scaled chi-square, as it
    is in a balanced design. Its degrees of freedom come from the information.
    """
    part, prior = place.part, scoring.system.prior
    precisions = scoring.precisions[place.group][:, place.columns, place.columns]
    sizes = np.einsum("laa->l", precisions)
    sizes, axes = np.linalg.eigh(np.average(precisions, 0, np.maximum(sizes, 1e-300)))
    typical = axes * np.maximum(sizes, 1e-12 / prior.units[place.group]) @ axes.T
    if part.is_shared:
        slopes, totals = np.ones((1, 1)), np.trace(typical)[None] / (typical**2).sum()
        variances = prior.variances[place.variances] * (not prior.is_zero(place))
    else:
        own = part.to_names
        slopes = np.einsum("na,jab,nb->nj", own, part.patterns, own)
        totals = np.einsum("na,ab,nb->n", own, np.linalg.inv(typical), own)
        variances = np.einsum("na,ab,nb->n", own, prior.reported_covariance(place), own)
    gradient = -np.outer(variances, scoring.trade_off)
    gradient[:, place.variances] += slopes
    totals = np.maximum(totals, variances)
    # Separation leaves no information, and errors that would overflow.
    errors = np.minimum(np.abs(gradient @ scoring.error_root.T) / totals[:, None], 1e6)
    df = 1 / ((errors**2).sum(axis=1) + (variances / totals) ** 2 / scoring.residual_df)
    ends = np.maximum(totals * (chi_square_ratios(df, alpha) - 1) + variances, 0)
    return np.vstack([variances, ends]).T


def dispersion_df(scoring: Scoring) -> float:
    """Of the chi-square that the dispersion's estimate follows."""
    return 1 / (1 / scoring.residual_df + ((scoring.error_root @ scoring.trade_off) ** 2).sum())


def chi_square_ratios(df: Floats | float, alpha: float) -> Floats:
    """The ends of a variance's interval, over its estimate."""
    from scipy.special import chdtri

    df = np.maximum(df, 0.5)
    return np.array([df / chdtri(df, alpha / 2), df / chdtri(df, 1 - alpha / 2)])


def smooth_factor_chance(scoring: Scoring, place: Place, prior: float) -> float:
    """That the factor has any effect, given the chance `prior` beforehand."""
    from scipy.special import expit, logit, logsumexp

    scores, information = _scores_without_prior(scoring, place)
    variances = _SIZES[:, None] / information.mean()
    growth = 1 + variances * information
    evidence = (scores**2 * variances / growth - np.log(growth)).sum(axis=1) / 2
    return float(expit(logsumexp(evidence) - np.log(len(_SIZES)) + logit(prior)))


def smooth_factor_test(scoring: Scoring, place: Place, *, is_exact: bool) -> Floats:
    """The df, F and p-value of the score test that the factor's variance is zero.

    Unless the scores are normal (`is_exact`), their own spread may lower the df.
    """
    from scipy.special import fdtrc

    scores, information = _scores_without_prior(scoring, place)
    own = place.columns.start
    free = (
        scoring.expected[place.group][own, own] / scoring.precisions[place.group][:, own, own].sum()
    )
    mean, variance = free * information.sum(), 2 * free * (information**2).sum()
    statistic = scores @ scores / mean
    if not is_exact:
        variance = max(variance, ((scores**2 / max(statistic, 1) - information) ** 2).sum())
    df = 2 * mean**2 / variance
    left = min(max(scoring.residual_df - len(scores), 1.0), KNOWN_SCALE_DF)
    return np.array([df, statistic, fdtrc(df, left, statistic)])


def flat_factor_pvalue(mode: Mode, place: Place, residual_df: float) -> float:
    """Wald's test of all its levels: the squares of its effects that the other terms leave."""
    from scipy.special import fdtrc

    likelihood = mode.likelihood
    assert isinstance(likelihood, MixedLikelihood)
    modes, layout, held = (
        likelihood.modes(mode.coefs),
        likelihood.layout,
        likelihood.rows.observations,
    )
    own = np.zeros(len(modes.effects))
    layout.of_part(own, place)[:] = layout.of_part(modes.effects, place)
    values, weights = likelihood.design.times(own), modes.curvature.weights
    rows = replace(held, response=values[None], weights=weights, offset=0 * values)
    prior = replace(modes.system.prior, silent=(place.part.term.label,))
    state = State(prior, 0 * own, 0 * values, System(prior, modes.system.information))
    others = replace(likelihood, rows=Rows(rows), family=Gaussian(), state=state)
    quadratic = others.expand(0 * mode.coefs)
    squares = quadratic.deviance - quadratic.posterior(mode.precisions).decrement
    df = np.count_nonzero(own)
    return float(
        fdtrc(df, min(residual_df, KNOWN_SCALE_DF), max(squares, 0) / df / mode.dispersion)
    )


def _scores_without_prior(scoring: Scoring, place: Place) -> tuple[Floats, Floats]:
    """By level: its score and information as they would be at a variance of zero."""
    prior, own = scoring.system.prior, place.columns.start
    precisions = np.maximum(scoring.precisions[place.group][:, own, own], 0)
    room = np.maximum(1 - prior.covariance(place)[0, 0] * precisions, 1e-12)
    return prior.layout.of_part(scoring.scores, place)[:, 0] / room, precisions / room
