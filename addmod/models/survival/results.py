"""The results of Cox's model."""

from __future__ import annotations

from addmod.models.spam.results import SpAMResults


class CoxResults(SpAMResults):
    """A fitted model of the hazard."""

    kind = "cox"
