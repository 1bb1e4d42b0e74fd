"""The stated limits. Each is checked before the work that it guards begins."""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path

from addmod.errors import LimitError

FORMULA_CHARACTERS = 20_000_000
TERM_CHARACTERS = 100_000
NESTING = 100
SMOOTH_TERMS = 5_000_000
INTERACTION_PRODUCTS = 250_000
FACTORS_IN_INTERACTION = 10
KNOTS = 1_000
FACTOR_LEVELS = 20_000

# No machine refuses this much, so small problems never ask how much memory there is.
_SMALL_BYTES = 2**26


def check_limit(count: int, limit: int, what: str, remedy: str) -> None:
    if count > limit:
        raise LimitError(f"{what} is {count:,}, and the limit is {limit:,}. {remedy}")


@cache
def machine_memory() -> float:
    """Bytes of physical memory, or a container's allowance; infinite where neither is known."""
    sizes = [float("inf")]
    if hasattr(os, "sysconf"):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    allowance = Path("/sys/fs/cgroup/memory.max")
    if os.access(allowance, os.R_OK) and (text := allowance.read_text().strip()).isdigit():
        sizes.append(int(text))
    return min(sizes)


def check_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse work that cannot fit. `what` is the subject of a sentence, and `remedy` a sentence."""
    if n_bytes > _SMALL_BYTES and n_bytes > machine_memory():
        raise LimitError(
            f"{what[:1].upper()}{what[1:]} would need about {n_bytes / 1e9:,.1f} GB of memory, "
            f"and this machine has {machine_memory() / 1e9:,.1f} GB. {remedy}"
        )
