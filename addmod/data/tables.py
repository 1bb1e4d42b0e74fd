"""From a formula and a table of any kind to training rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from addmod.data.rows import TrainingRows
from addmod.errors import DataError, OptionError
from addmod.families.base import Family
from addmod.formula import DesignFrame, build_frame
from addmod.formula.tables import is_dask
from addmod.formula.wording import quote


def open_rows(formula: str, data: Any, family: Family, **options: Any) -> TrainingRows:
    """`options` are those of `build_frame`."""
    options["two_column_response"] = family.takes_two_columns
    options["accepts"] = (*options.get("accepts", ()), *family.accepts)
    if is_dask(data) or not family.adds_over_rows:  # Then every level needs a column.
        options["accepts"] = tuple(each for each in options["accepts"] if each != "levels")
    if is_dask(data) and options["model"] != "rkhs":
        from addmod.data.distributed.rows import open_partitions

        if family.needs_all_rows:
            raise OptionError(
                f"The {family.title} family needs all rows at once, and so cannot take a Dask "
                "DataFrame. Call .compute() first."
            )
        rows = open_partitions(formula, data, family, **options)
    else:
        rows = TrainingRows(family.read(build_frame(formula, data, **options)))
    _check_size(rows.frame, family)
    return rows


def _check_size(frame: DesignFrame, family: Family) -> None:
    """Refuse responses and offsets that the arithmetic cannot carry."""
    if frame.nobs < 2:
        raise DataError("One row is too few to fit a model to.")
    # Standard errors of losses need a response's fourth power, and variances up to its third.
    limit = 1e70 if family.is_linear else 1e30
    for name, size in zip(frame.response_names, np.abs(frame.response).max(axis=1)):
        if size > limit or 0 < size < 1 / limit:
            raise DataError(
                f"The response {quote(name)} reaches {size:.3g}, and its powers would leave the "
                "range of floating point. Give it in other units."
            )
    if frame.offset is not None and family.link == "Log" and np.ptp(frame.offset) > 60:
        raise DataError(
            f"The offset spans {np.ptp(frame.offset):.4g} on the log scale. "
            "For an exposure t, write offset(log(t))."
        )
