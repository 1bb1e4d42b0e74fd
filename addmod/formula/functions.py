"""The fixed table of functions that a formula may call."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from functools import partial, reduce
from typing import Any

import numpy as np

from addmod import limits
from addmod.arrays import Floats
from addmod.formula import from_formulaic

# A column of the same name comes first.
CONSTANTS = {
    "pi": np.pi,
    "np.pi": np.pi,
    "np.e": np.e,
    "Inf": np.inf,
    "np.inf": np.inf,
    "TRUE": True,
    "T": True,
    "FALSE": False,
    "F": False,
    "NULL": None,
}

_UNARY = (
    "abs absolute arccos arccosh arcsin arcsinh arctan arctanh cbrt ceil cos cosh deg2rad exp "
    "exp2 expm1 floor log10 log1p log2 rad2deg reciprocal sign sin sinh sqrt square tan tanh "
    "trunc"
)
_BINARY = "arctan2 hypot mod power"

# Each has its number of arguments, since numpy would take a further one as the place to write.
ELEMENTWISE: dict[str, tuple[Callable[..., Any], Collection[int]]] = {
    **{name: (getattr(np, name), (1,)) for name in _UNARY.split()},
    **{name: (getattr(np, name), (2,)) for name in _BINARY.split()},
    "as.numeric": (np.positive, (1,)),
    "log": (lambda x, base=math.e: np.log(x) / np.log(base), (1, 2)),
    "maximum": (lambda *values: reduce(np.maximum, values), range(2, 10)),
    "minimum": (lambda *values: reduce(np.minimum, values), range(2, 10)),
    "clip": (np.clip, (3,)),
    "exp10": (partial(np.power, 10.0), (1,)),
    "logit": (lambda p: np.log(p) - np.log1p(-p), (1,)),
    "round": (lambda x, digits=0: np.round(x, int(digits)), (1, 2)),
}

State = dict[str, Any]


def _scale(
    state: State, x: Floats, center: float = True, scale: float = True, ddof: float = 1
) -> Floats:
    if not state:
        shift = x.mean() if center is True else center
        deviation = np.sqrt(np.sum((x - shift) ** 2) / max(len(x) - ddof, 1))
        state.update(center=float(shift), scale=float(deviation if scale is True else scale) or 1.0)
    return (x - state["center"]) / state["scale"]


def _statistic(statistic: Callable[[Floats], Any], state: State, x: Floats, *others: Any) -> float:
    if others:
        raise TypeError("it takes one column. To compare row by row, write pmax() or pmin()")
    if not state:
        state["value"] = float(statistic(x))
    return state["value"]


def _natural_spline(
    state: State, x: Floats, df: float | None = None, knots: Any = None, **options: Any
) -> dict[str, Floats]:
    """R's ns(): the cubic B-splines but the first, combined to have no curvature at the ends."""
    from scipy.interpolate import BSpline

    ends = options.pop("Boundary.knots", (x.min(), x.max()))
    if options:
        raise TypeError("ns() takes df=, knots= and Boundary.knots=")
    if not state:
        count = int(df or 1) if knots is None else np.size(knots) + 1
        limits.check_limit(count, limits.KNOTS, "The size of ns()", "Ask for fewer.")
        if knots is None:
            inside = x[(x >= min(ends)) & (x <= max(ends))]
            knots = np.quantile(inside, np.linspace(0, 1, count + 1)[1:-1])
        state["knots"] = np.r_[min(ends), np.sort(np.ravel(knots)), max(ends)].astype(float)
        if (np.diff(state["knots"]) <= 0).any():
            raise ValueError("its knots coincide or pass the ends. Lower df, or write s(x)")
    places = state["knots"]
    splines = BSpline(np.pad(places, 3, "edge"), np.eye(len(places) + 2)[:, 1:], 3)
    straight = np.linalg.qr(splines(places[[0, -1]], 2).T, mode="complete")[0][:, 2:]
    nearest = x.clip(places[0], places[-1])
    values = (splines(nearest) + (x - nearest)[:, None] * splines(nearest, 1)) @ straight
    return {str(i): column for i, column in enumerate(values.T, start=1)}


def sequence(start: float, stop: float, by: float = 1, **options: int) -> list[float]:
    """R's seq()."""
    length = options.pop("length.out", options.pop("length", None))
    if options:
        raise TypeError("seq() takes a start, an end, and by= or length.out=")
    count = int((stop - start) / by + 1e-10) + 1 if length is None else int(length)
    limits.check_limit(count, limits.FACTOR_LEVELS, "The length of a sequence", "Ask for fewer.")
    step = by if length is None else (stop - start) / max(count - 1, 1)
    return [start + i * step for i in range(count)]


# These learn from the rows that are fitted, and treat new rows with what they learned.
LEARNING: dict[str, Callable[..., Any]] = {
    "scale": _scale,
    "center": partial(_scale, scale=False),
    "standardize": partial(_scale, ddof=0),
    "sd": partial(_statistic, partial(np.std, ddof=1)),
    **{n: partial(_statistic, getattr(np, n)) for n in ("mean", "median", "std", "min", "max")},
    **{name: partial(from_formulaic.basis, name) for name in ("poly", "bs", "cr", "cc")},
    "ns": _natural_spline,
}

BASES = ("poly", "bs", "cr", "cc", "ns")
FACTORS = ("C", "factor", "ordered", "relevel", "interaction")

_R_NAMES = {
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "pmax": "maximum",
    "pmin": "minimum",
    "ifelse": "where",
    "ceiling": "ceil",
    "as.factor": "factor",
    "as.ordered": "ordered",
    "as.double": "as.numeric",
    "as.integer": "trunc",
    "as.character": "factor",
    "qlogis": "logit",
}
FUNCTION_NAMES = frozenset({"I", "c", "cut", "seq", "where", *FACTORS, *ELEMENTWISE, *LEARNING})

ADVICE = {
    "lo": 'is not supported. Write s(x, bs="loclin").',
    "ln": "is written log().",
    "S": "is written s().",
    "f": "is written factor().",
    "lag": "depends on the order of rows. Make the lagged column first, with shift().",
    "is.na": 'is not needed: missing="level" gives missing values an effect of their own.',
    "cluster": "is not a term. Give the clusters' column as fit(folds=...).",
}


def table_name(name: str) -> str:
    """`np.log` and `log` are one function, and so are `pmax` and `maximum`."""
    name = name.removeprefix("np.").removeprefix("numpy.")
    return _R_NAMES.get(name, name)
