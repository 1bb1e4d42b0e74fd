"""A progress bar that appears only when work is long."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

QUIET_SECONDS = 2.0


def progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, under a tqdm bar once they have taken a while. `TQDM_DISABLE=1` hides it."""
    remaining = iter(items)
    deadline = time.monotonic() + QUIET_SECONDS
    for done, item in enumerate(remaining, start=1):
        yield item
        if time.monotonic() > deadline:
            from tqdm import tqdm

            yield from tqdm(remaining, desc=description, total=total, initial=done, leave=False)
            return
