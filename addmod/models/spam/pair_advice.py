"""The strong pairs that a fit has left in its residuals."""

from __future__ import annotations

import re

import numpy as np

from addmod.engine.pair_space import PairSpace
from addmod.formula import PairSearch, SmoothOptions
from addmod.formula.wording import spelling
from addmod.models.regression.training import Training
from addmod.runtime.parallel import single_threaded_blas

# A pair is named if the odds that it matters are at least a hundred to one, given the search,
_LEAST_ODDS = np.log(100)
# and if it would explain this share of the deviance that is left.
_LEAST_SHARE = 0.01
_MOST_NAMED = 3
_SEARCH = re.compile(r"\bti\((?:[^,]*,)?\s*\.\s*[,)]")


def missed_pairs(training: Training) -> tuple[str, ...]:
    """The terms to add, strongest first, as a formula would have them."""
    frame = training.rows.frame
    terms, names = frame.terms, frame.variables.names
    variables = np.union1d(terms.variable, np.append(terms.partner, terms.by)).astype(np.int64)
    variables = variables[variables >= 0]
    if (
        "ti(.)" in frame.formula.replace(" ", "")
        or len(variables) < 2
        or not training.rows.complete
    ):
        return ()
    second = np.maximum(terms.partner, terms.by)
    written = set(zip(terms.variable[second >= 0].tolist(), second[second >= 0].tolist()))
    search = PairSearch((), tuple(variables.tolist()), tuple(written), SmoothOptions())
    with single_threaded_blas():
        fit = training.average
        space = PairSpace(training.rows, training.basis, fit, search)
        offers = space.offers(fit, [], 0.0, _LEAST_ODDS)
    least = _LEAST_SHARE * fit.mode.quadratic.deviance / (2 * fit.mode.dispersion)
    pairs = [space.variables_of(offer) for offer in offers if offer.evidence > least]

    def spelt(variable: int) -> str:
        name = names[variable]
        is_column = name == frame.encoder.raw_column(variable)
        return spelling(name) if is_column else name

    return tuple(f"ti({spelt(a)}, {spelt(b)})" for a, b in pairs[:_MOST_NAMED])


def pair_advice(formula: str, pairs: tuple[str, ...] | None) -> list[str]:
    if not pairs:
        return []
    start = formula if len(formula) <= 200 else "..."
    return [
        f"The residuals hold {'a strong interaction' if len(pairs) == 1 else 'strong interactions'}"
        f" that this model lacks. Try {' + '.join([start, *pairs])}, or add ti(.) to search all "
        "pairs."
    ]


def search_sentence(formula: str) -> str:
    """For the report's methods."""
    return (
        "Pairs of variables were searched for interactions in the residuals of the additive fit, "
        "and the prior allowed for the number searched."
    ) * bool(_SEARCH.search(formula))
