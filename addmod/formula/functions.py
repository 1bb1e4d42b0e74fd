"""The fixed table of functions that a formula may call."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from addmod import limits
from addmod.arrays import Floats

CONSTANTS = {"pi": np.pi, "np.pi": np.pi, "np.e": np.e}

_UNARY = (
    "abs absolute arccos arccosh arcsin arcsinh arctan arctanh cbrt ceil cos cosh deg2rad exp "
    "exp2 expm1 floor log log10 log1p log2 rad2deg reciprocal sign sin sinh sqrt square tan tanh"
)
_BINARY = "arctan2 hypot maximum minimum mod power"

# Each has its number of arguments, since numpy would take a further one as the place to write.
ELEMENTWISE: dict[str, tuple[Callable[..., Any], tuple[int, ...]]] = {
    **{name: (getattr(np, name), (1,)) for name in _UNARY.split()},
    **{name: (getattr(np, name), (2,)) for name in _BINARY.split()},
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
        spread = np.sqrt(np.sum((x - shift) ** 2) / max(len(x) - ddof, 1))
        state.update(center=float(shift), scale=float(spread if scale is True else scale) or 1.0)
    return (x - state["center"]) / state["scale"]


def _statistic(reduce: Callable[[Floats], Any], state: State, x: Floats) -> float:
    if not state:
        state["value"] = float(reduce(x))
    return state["value"]


def _basis(name: str, state: State, x: Floats, *arguments: Any, **options: Any) -> dict[str, Any]:
    """One of formulaic's bases, by column."""
    from formulaic.transforms import TRANSFORMS

    for size in (*arguments[:1], *arguments[2:3], options.get("df"), options.get("degree")):
        if isinstance(size, int | float):
            limits.check_limit(int(size), limits.KNOTS, f"The size of {name}()", "Ask for fewer.")
    if any(option.startswith("_") for option in options):
        raise TypeError("options do not start with an underscore")
    learned = copy.deepcopy(state)
    basis = TRANSFORMS[name](x, *arguments, **options, _state=learned)
    if not state:
        state.update(learned)
    if isinstance(basis, dict):
        return {str(key): np.asarray(column) for key, column in basis.items()}
    return {str(i): column for i, column in enumerate(np.asarray(basis).T, start=1)}


# These learn from the rows that are fitted, and treat new rows with what they learned.
LEARNING: dict[str, Callable[..., Any]] = {
    "scale": _scale,
    "center": partial(_scale, scale=False),
    "standardize": partial(_scale, ddof=0),
    "sd": partial(_statistic, partial(np.std, ddof=1)),
    **{n: partial(_statistic, getattr(np, n)) for n in ("mean", "median", "std", "min", "max")},
    **{name: partial(_basis, name) for name in ("poly", "bs", "cr", "cc")},
}

BASES = ("poly", "bs", "cr", "cc")
FACTORS = ("C", "factor", "interaction")
FUNCTION_NAMES = frozenset({"I", "c", "where", *FACTORS, *ELEMENTWISE, *LEARNING})

ADVICE = {
    "ns": "is R. Write s(x, k=df + 1, fx=True), or cr(x, df=...) for a parametric term.",
    "lo": 'is not supported. Write s(x, bs="loclin").',
    "ifelse": "is R. Write where(condition, a, b).",
    "pmin": "is R. Write minimum(a, b).",
    "pmax": "is R. Write maximum(a, b).",
    "ln": "is written log().",
    "S": "is written s().",
    "lag": "depends on the order of rows. Make the lagged column first, with shift().",
    "relevel": 'is R. Write C(g, Treatment("level")).',
    **dict.fromkeys(("as.factor", "f"), "is written C()."),
}


def table_name(name: str) -> str:
    """`np.log` and `log` are one function."""
    return name.removeprefix("np.").removeprefix("numpy.")
