"""The results of a model of several classes."""

from __future__ import annotations

from addmod.models.spam.results import SpAMResults


class MultinomialResults(SpAMResults):
    """A fitted model of classes with no order."""

    kind = "multinomial"


class OrdinalResults(SpAMResults):
    """A fitted model of ordered classes."""

    kind = "ordinal"
