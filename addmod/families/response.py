"""Check a response against its family, and bring it to the form that the solvers take."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from addmod.arrays import Bools
from addmod.errors import DataError
from addmod.families.base import Family
from addmod.formula import DesignFrame
from addmod.formula.wording import quote


def prepare_response(frame: DesignFrame, family: Family) -> DesignFrame:
    """A binomial response becomes a proportion, with its trials among the weights."""
    name = quote(frame.response_names[0])
    if family.name == "binomial":
        return _from_counts(frame) if len(frame.response) == 2 else _from_one_column(frame)
    if frame.response_levels is not None:
        first, second = map(quote, frame.response_levels)
        raise DataError(
            f'The response {name} holds the labels {first} and {second}: pass family="binomial".'
        )
    y = frame.response[0]
    power = family.parameter or 0.0
    if family.name in ("gamma", "inverse_gaussian") or (family.name == "tweedie" and power >= 2):
        _refuse(frame, y <= 0, f"must be positive in the {family.title} family")
    elif family.name != "gaussian":
        _refuse(frame, y < 0, f"cannot be negative in the {family.title} family")
    return frame


def check_size(frame: DesignFrame, family: Family) -> None:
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


def _refuse(frame: DesignFrame, wrong: Bools, rule: str, column: int = 0) -> None:
    if wrong.any():
        at = int(np.argmax(wrong))
        raise DataError(
            f"The response {quote(frame.response_names[column])} {rule}, but is "
            f"{frame.response[column, at]:g} in row {frame.index[frame.positions[at]]}."
        )


def _from_one_column(frame: DesignFrame) -> DesignFrame:
    y = frame.response[0]
    low, high = y.min(), y.max()
    if (low, high) in ((1, 2), (-1, 1)) and ((y == low) | (y == high)).all():
        labels = f"{low:g}", f"{high:g}"
        return replace(frame, response=(frame.response == high) * 1.0, response_levels=labels)
    rule = "must be 0 or 1, a proportion, two labels or cbind(successes, failures)"
    _refuse(frame, (y < 0) | (y > 1), f"{rule} in the binomial family")
    return frame


def _from_counts(frame: DesignFrame) -> DesignFrame:
    for column, counts in enumerate(frame.response):
        _refuse(frame, counts < 0, "is a count", column)
    trials = frame.response.sum(axis=0)
    if not trials.any():
        raise DataError("Successes and failures are zero in every row.")
    if not trials.all():
        dropped = frame.dropped | {"no trials": int((trials == 0).sum())}
        frame, trials = (
            replace(frame.take(np.flatnonzero(trials)), dropped=dropped),
            trials[trials > 0],
        )
    return replace(
        frame,
        response=frame.response[:1] / trials,
        response_names=("cbind({}, {})".format(*frame.response_names),),
        weights=trials if frame.weights is None else trials * frame.weights,
    )
