"""A description as a statsmodels `Summary`. statsmodels is imported when one is first made."""

from __future__ import annotations

from typing import TYPE_CHECKING

from addmod.report.tables import Description

if TYPE_CHECKING:
    from addmod.report.escaped import Summary


def make_summary(description: Description) -> Summary:
    from addmod.report.escaped import Summary

    return Summary(description)
