"""Several fits side by side."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Sized
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.errors import OptionError, check_flag
from addmod.models.base import Results
from addmod.report.summary import make_summary
from addmod.report.tables import Description, Table, with_ends

if TYPE_CHECKING:
    from addmod.report.escaped import Summary


def compare(
    results: Iterable[Results] | Mapping[str, Results],
    *,
    labels: Sequence[str] | None = None,
    rename: Mapping[str, str] | None = None,
    title: str = "Comparison of models",
    test: Any = None,
    validate: bool = False,
    **validation: Any,
) -> Summary:
    """A summary with a column for each fit, and the fits' terms (or edges) aligned in rows.

    Args:
        results: Fitted models, or a dict from column label to fitted model.
        labels: The columns' labels. The default is (1), (2) and so on.
        rename: Labels to print in place of terms, such as `{"s(nox)": "Air pollution"}`.
        title: The table's title.
        test: A table on which to score the fits. Each score's difference from the first fit's
            has an interval.
        validate: Whether to score them by cross-validation, on the same folds.
        validation: Further options of `validate`, such as `folds`, `groups` and `alpha`.
    """
    fits = _checked_fits(results)
    if labels is None:
        numbers = (f"({position})" for position in range(1, len(fits) + 1))
        labels = list(results if isinstance(results, Mapping) else numbers)
    if isinstance(labels, str) or not isinstance(labels, Sized) or len(labels) != len(fits):
        raise OptionError(f"labels must be a list with one label for each of {len(fits)} models.")
    cells, statistics = zip(*(fit.comparison() for fit in fits))
    terms = _side_by_side([each.to_dict() for each in cells], labels)
    smooth = np.column_stack([terms.index.isin(_smooth_terms(fit)) for fit in fits])
    dropped = smooth & (terms == "").to_numpy()
    terms = terms.mask(dropped, "0").iloc[np.argsort(smooth.any(axis=1), kind="stable")]
    rename = rename or {}
    if unknown := [term for term in rename if term not in terms.index]:
        raise OptionError(f"rename names {unknown[0]!r}, which is no row of the table.")
    footer = _side_by_side(statistics, labels)
    rows = pd.concat([terms.rename(index=rename), footer]).rename_axis(cells[0].index.name)
    notes = list(dict.fromkeys(str(each.name) for each in cells if each.name))
    if dropped.any():
        notes.append("A term is 0 where it was set to zero, and blank where it was not offered.")
    tables = [Table("", rows, footer=len(footer))]
    if check_flag("validate", validate) or test is not None:
        scores, note = _score_tables(fits, labels, test, validation)
        tables, notes = [*tables, *scores], [*notes, note]
    elif validation:
        raise OptionError(f"{next(iter(validation))}= goes with test= or validate=True.")
    return make_summary(Description(title, tables, notes))


def _score_tables(
    fits: list[Any], labels: Sequence[str], test: Any, options: dict[str, Any]
) -> tuple[list[Table], str]:
    """On the rows that every fit can predict, so that differences are paired."""
    if not all(hasattr(fit, "validate") for fit in fits):
        raise OptionError("Only fits of am.spam and am.rkhs have held-out scores to compare.")
    from addmod.models.spam.scores import with_optimism  # It loads the numerical core.

    found = [fits[0].validate(test, **options)]
    if test is None:
        if len({len(fit.model.frame.index) for fit in fits}) > 1:
            raise OptionError("Cross-validation compares fits to one table. Pass test= for these.")
        options = options | {"folds": found[0].splits}
    found += [fit.validate(test, **options) for fit in fits[1:]]
    shared = reduce(np.intersect1d, (each.rows.positions for each in found))
    rows = [each.rows.take(np.flatnonzero(np.isin(each.rows.positions, shared))) for each in found]
    if len(shared) < 2 or not all(np.array_equal(each.y, rows[0].y) for each in rows):
        raise OptionError("Held-out scores compare fits of the same response, on the same rows.")
    scores = [with_optimism(fit.held_out_scores, own) for fit, own in zip(fits, rows)]
    names = [name for name in scores[0] if all(name in own for own in scores)]
    if len({(type(each.family), each.family.parameter) for each in rows}) > 1:
        names = [name for name in names if name not in ("deviance", "explained")]
    alpha = found[0].alpha
    clusters = next((each.clusters for each in rows if each.clusters is not None), None)

    def table(title: str, columns: list[dict[str, Any]], heads: Sequence[str]) -> Table:
        cells = [
            {n: with_ends(own[n].estimate, *own[n].interval(alpha, clusters)) for n in names}
            for own in columns
        ]
        return Table(title, _side_by_side(cells, heads))

    tables = [table("Held-out scores", scores, labels)]
    if changes := [{name: own[name] - scores[0][name] for name in names} for own in scores[1:]]:
        tables.append(table(f"Differences from {labels[0]}", changes, list(labels)[1:]))
    source = f"{len(shared):,} rows held out by {found[0].source}"
    return tables, f"Scores are of {source}, with {100 * (1 - alpha):g}% intervals."


def _checked_fits(results: Iterable[Results] | Mapping[str, Results]) -> list[Results]:
    listed = results.values() if isinstance(results, Mapping) else results
    fits = list(listed) if isinstance(listed, Iterable) else []
    if not fits:
        raise OptionError("compare takes a list of fitted models, as in compare([first, second]).")
    for position, fit in enumerate(fits, start=1):
        if not isinstance(fit, Results):
            raise OptionError(
                f"Item {position} is a {type(fit).__name__}, not the results of an addmod model. "
                "Pass what fit() returns."
            )
    if len({fit.kind == "graph" for fit in fits}) > 1:
        raise OptionError("A graph has edges, not terms: compare graphs only with other graphs.")
    if len({fit.kind == "pca" for fit in fits}) > 1:
        raise OptionError("Principal components have loadings: compare them only with each other.")
    return fits


def _smooth_terms(fit: Results) -> Sequence[str]:
    """All that the fit could have selected. A graph has none."""
    return fit.norms.index if hasattr(fit, "norms") else ()


def _side_by_side(columns: Sequence[Mapping[str, str]], labels: Sequence[str]) -> pd.DataFrame:
    """Rows in their order of first appearance, blank where a model lacks one."""
    rows = list(dict.fromkeys(row for column in columns for row in column))
    cells = [[column.get(row, "") for column in columns] for row in rows]
    return pd.DataFrame(cells, pd.Index(rows, dtype=object), [str(label) for label in labels])
