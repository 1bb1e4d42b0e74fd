"""Pieces of error messages, which stay short whatever the data hold."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Sequence

_BARE_NAME = re.compile(r"[^\W\d][\w.]*")
KEYWORDS = frozenset({"True", "False", "None", "and", "or", "not", "in"})


def shorten(text: str, width: int = 60) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def quote(value: object) -> str:
    return repr(shorten(str(value)))


def listing(values: Sequence[object], most: int = 5) -> str:
    shown = ", ".join(quote(value) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def spelling(name: str) -> str:
    """A column's name as a formula must have it."""
    if _BARE_NAME.fullmatch(name) and name not in KEYWORDS:
        return name
    return "`" + name.replace("`", "``") + "`"


def near_match(name: str, candidates: Iterable[str]) -> str | None:
    folded = {candidate.strip().casefold(): candidate for candidate in candidates}
    wanted = name.strip().casefold()[:200]
    if wanted in folded:
        return folded[wanted]
    # difflib is slow, so among very many names it sees only those that start or end alike.
    pool = list(folded)
    if len(pool) > 2000:
        pool = [key for key in pool if key[:3] == wanted[:3] or key[-3:] == wanted[-3:]][:2000]
    close = difflib.get_close_matches(wanted, pool, n=1)
    return folded[close[0]] if close else None


def suggestion(name: str, candidates: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest candidate; or nothing."""
    match = near_match(name, candidates)
    return "" if match is None else f" Did you mean {shorten(spelling(match))}?"
