"""Small real data sets that ship with the package."""

from __future__ import annotations

from importlib.resources import files

import pandas as pd

from addmod.errors import check_choice

__all__ = ["describe", "load", "names"]


def names() -> list[str]:
    """The names that `load` and `describe` take."""
    entries = (entry.name for entry in files(__name__).iterdir())
    return sorted(entry.removesuffix(".csv") for entry in entries if entry.endswith(".csv"))


def load(name: str) -> pd.DataFrame:
    """A fresh copy of the data set `name`."""
    check_choice("name", name, names())
    with files(__name__).joinpath(f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)


def describe(name: str) -> str:
    """The columns, source and licence of the data set `name`, as Markdown."""
    check_choice("name", name, names())
    return files(__name__).joinpath(f"{name}.md").read_text(encoding="utf-8")
