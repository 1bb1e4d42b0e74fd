"""The methods paragraph of a report."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from dataclasses import dataclass

from addmod.version import __version__

_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "formulaic", "statsmodels")


@dataclass(frozen=True)
class Methods:
    """How a model was fitted, in plain text, and the keys of `CITATIONS` for the works it names."""

    text: str
    citations: Sequence[str] = ()


def software_versions() -> dict[str, str]:
    from importlib.metadata import version

    libraries = {name: version(name) for name in _LIBRARIES}
    return {"addmod": __version__, "Python": platform.python_version(), **libraries}


def software_sentence(versions: dict[str, str]) -> str:
    first, *others, last = (f"{name} {version}" for name, version in versions.items())
    return f"The model was fitted with {first}, on {', '.join(others)} and {last}."
