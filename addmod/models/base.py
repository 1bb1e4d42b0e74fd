"""What the results of every model can do: summarise, report and save themselves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from addmod.report.methods import Methods, software_versions
from addmod.report.summary import make_summary

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from addmod.files import FilePath
    from addmod.report.escaped import Summary
    from addmod.report.tables import Description, Table


class cached_table(cached_property):
    """A cached table that is handed out as a copy, so that no edit reaches the results."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        table = super().__get__(instance, owner)
        return table if instance is None or table is None else table.copy()

    def __set__(self, instance: Any, value: Any) -> None:
        """Python consults `__get__` before the cache only if this exists."""
        raise AttributeError(self.attrname)


class Results:
    """The base of every results class. Public attributes cannot be assigned or deleted."""

    kind: ClassVar[str]
    # Set on loading, so that a later report names the software that did the fitting.
    _saved_versions: dict[str, str] | None = None

    def summary(self, **options: Any) -> Summary:
        """The fit as a statsmodels `Summary`, which also writes HTML, LaTeX, Markdown and CSV."""
        return make_summary(self._describe(**options))

    def report(self, path: FilePath, **options: Any) -> None:
        """Write one self-contained HTML page with the summary, figures, diagnostics and methods.

        The options are those of `summary`.
        """
        from addmod.report.page import write_page

        write_page(
            path,
            description=self._describe(**options),
            figures=self._figures(),
            diagnostics=self._diagnostics(),
            methods=self._methods(),
            versions=self._versions(),
        )

    def save(self, path: FilePath) -> None:
        """Write a file for `addmod.load`. It holds no training rows and no pickle."""
        from addmod.storage.model_file import write_model

        write_model(path, self.kind, self._state(), self._versions())

    def detach(self) -> None:
        """Work out now all that `summary` and `save` need of the training rows."""
        self._state()

    @classmethod
    def from_saved(cls, state: dict[str, Any], context: Any, versions: dict[str, str]) -> Results:
        """What `addmod.load` makes of a file's contents."""
        results = cls._restore(state, context)
        results._saved_versions = versions
        return results

    def __setattr__(self, name: str, value: object) -> None:
        self._refuse_public(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self._refuse_public(name)
        super().__delattr__(name)

    def _refuse_public(self, name: str) -> None:
        if not name.startswith("_"):
            raise AttributeError(f"Results do not change: to alter {name!r}, fit the model again.")

    def _versions(self) -> dict[str, str]:
        return self._saved_versions or software_versions()

    def _describe(self) -> Description:
        raise NotImplementedError

    def _figures(self) -> Iterator[tuple[str, Figure]]:
        """The report's figures, each after its caption. The report closes them."""
        raise NotImplementedError

    def _diagnostics(self) -> Sequence[Table]:
        return ()

    def _methods(self) -> Methods:
        raise NotImplementedError

    def comparison(self) -> tuple[pd.Series, dict[str, str]]:
        """Text cells by term or edge, and fit statistics. The Series' name says what cells hold."""
        raise NotImplementedError

    def _state(self) -> dict[str, Any]:
        """All that `_restore` needs, without the training rows."""
        raise NotImplementedError

    @classmethod
    def _restore(cls, state: dict[str, Any], context: Any) -> Results:
        raise NotImplementedError
