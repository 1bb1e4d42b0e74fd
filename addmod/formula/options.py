"""The options of `s()` and `ti()`, and which of them go together."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from addmod import limits
from addmod.errors import (
    AddmodError,
    LimitError,
    OptionError,
    check_choice,
    check_count,
    check_number,
)
from addmod.formula.evaluation import evaluate_constant
from addmod.formula.syntax import Atom
from addmod.formula.wording import quote, shorten, suggestion
from addmod.records import storable

_SPLINE = ("k", "knots", "df", "fx")
_OPTIONS_OF_BASIS = {
    "cr": (*_SPLINE, "shape"),
    "cc": _SPLINE,
    "kernel": ("h", "df"),
    "loclin": ("h", "df"),
    "linear": (),
}
_OPTIONS_OF_KIND = {
    "s": ("bs", *_SPLINE, "h", "shape", "keep", "by"),
    "ti": ("bs", "k", "df", "fx", "keep"),
    "surface": ("bs", "k", "df", "fx", "keep"),
    "search": ("bs", "k"),
    "re": ("bs",),
    "fs": ("bs", "k"),
}
_SHAPES = (("increasing", "decreasing"), ("convex", "concave"))
# mgcv's bases that are fitted as our own splines.
_MGCV_BASES = {**dict.fromkeys(("tp", "ts", "cs", "ps", "bs"), "cr"), "cp": "cc"}
# scam's bases, each of which stands for a shape.
_SCAM_BASES = {
    "mpi": ("increasing",),
    "mpd": ("decreasing",),
    "cx": ("convex",),
    "cv": ("concave",),
    "micx": ("increasing", "convex"),
    "micv": ("increasing", "concave"),
    "mdcx": ("decreasing", "convex"),
    "mdcv": ("decreasing", "concave"),
}
_OTHER_BASES = {
    **dict.fromkeys(("ds", "gp", "ad"), 'The nearest is bs="cr".'),
    "sz": 'For a curve per level, write s(x, by=g) or s(x, g, bs="fs").',
}


@storable("smooth_options")
@dataclass(frozen=True)
class SmoothOptions:
    """What was written in `s()`. None means that an option was not given."""

    bs: Any = None
    k: int | None = None
    knots: tuple[float, ...] | None = None
    df: float | None = None
    fx: bool = False
    h: float | None = None
    keep: bool = False
    partner_k: int | None = None  # of ti()'s second variable; None means the same as k
    shape: tuple[str, ...] = ()  # increasing or decreasing, then convex or concave

    def __hash__(self) -> int:
        # The user's own smoother need not be hashable.
        basis = self.bs if isinstance(self.bs, str) else None
        return hash((basis, self.k, self.knots, self.df, self.fx, self.h, self.keep, self.shape))


def read_options(atom: Atom, context: Mapping[str, Any], notes: list[str]) -> SmoothOptions:
    """`notes` gains a sentence if a basis of mgcv's is replaced."""
    if atom.margin is not None:
        pair = read_options(atom._replace(kind="ti", margin=None), context, notes)
        k = (pair.k, pair.partner_k or pair.k)[atom.margin]
        return SmoothOptions(k=k, fx=pair.fx, keep=pair.keep)
    given = {}
    for keyword in atom.options:
        name, known = keyword.arg or "", _OPTIONS_OF_KIND[atom.kind]
        place = atom.token.part(keyword.col_offset, keyword.end_col_offset or 0)
        if place.text != name:
            place = atom.token
        if name not in known:
            raise place.error(
                f"This term has no option {shorten(name)}=.{suggestion(name, known)} "
                f"Its options are {', '.join(known)}."
            )
        if name == "bs" and atom.kind in ("re", "fs"):
            continue
        try:
            value = _read_value(name, keyword.value, context)
        except LimitError:
            raise
        except AddmodError as error:
            raise place.error(shorten(str(error), 300)) from None
        if name == "bs" and isinstance(value, str) and value in _MGCV_BASES:
            written, value = value, _MGCV_BASES[value]
            spline = f'{"natural" if value == "cr" else "cyclic"} cubic spline, bs="{value}"'
            own = "surface" if atom.kind == "surface" else spline
            notes.append(f'bs="{written}" was fitted as addmod\'s own {own}.')
        if name == "bs" and isinstance(value, str) and value in _SCAM_BASES:
            if atom.kind != "s":
                raise place.error(f'bs="{value}" is a shape, which only s() of one variable has.')
            name, value = "shape", _SCAM_BASES[value]
        if name in given:
            raise place.error("The shape is given twice, by bs= and by shape=. Keep one.")
        if name == "k" and isinstance(value, list):
            if atom.kind != "ti" or len(value) != 2:
                raise place.error("k is one number, or one for each variable of ti(a, b).")
            value, given["partner_k"] = value
        if value is not None and value is not False:
            given[name] = value
    if problem := _conflict(atom.kind, given):
        raise atom.token.error(problem)
    return SmoothOptions(**given | {"bs": "surface"} if atom.kind == "surface" else given)


def _read_value(name: str, node: ast.expr, context: Mapping[str, Any]) -> Any:
    if name == "bs" and isinstance(node, ast.Name) and node.id not in context:
        raise OptionError(
            f'Put the basis in quotes, as in bs="cr", or pass {quote(node.id)} in context=.'
        )
    value = evaluate_constant(node, context)
    if value is None:
        return None
    if name == "bs":
        return _basis(value, named=isinstance(node, ast.Name | ast.Call))
    if name == "knots":
        return _knots(value)
    if name in ("fx", "keep"):
        if not isinstance(value, bool | np.bool_):
            raise OptionError(f"{name} must be True or False, not {value!r}.")
        return bool(value)
    if name == "shape":
        return _shape(value)
    if name == "k":
        return [*map(_knot_count, value)] if isinstance(value, list | tuple) else _knot_count(value)
    if isinstance(value, int) and abs(value) > 10**300:
        value = np.inf
    return (
        check_number(name, value, 1) if name == "df" else check_number(name, value, 0, strict=True)
    )


def _knot_count(value: Any) -> int | None:
    if isinstance(value, int | float) and value == -1:  # mgcv's way to ask for the default
        return None
    whole = isinstance(value, float) and value.is_integer()
    count = check_count("k", int(value) if whole else value, least=3)
    limits.check_limit(count, limits.KNOTS, "k", "Use fewer knots.")
    return count


def _shape(value: Any) -> tuple[str, ...]:
    words = list(map(str, value if isinstance(value, list | tuple) else [value]))
    for word in words:
        check_choice("shape", word, _SHAPES[0] + _SHAPES[1])
    for one, opposite in _SHAPES:
        if one in words and opposite in words:
            raise OptionError(f"A curve cannot be both {one} and {opposite}. Give one of them.")
    return tuple(word for pair in _SHAPES for word in pair if word in words)


def _basis(value: object, *, named: bool) -> object:
    if isinstance(value, list) and value and set(map(str, value)) <= {"cr", *_MGCV_BASES} - {"cp"}:
        value = next((each for each in value if each != "cr"), "cr")  # one for each margin
    if isinstance(value, str) and value in _OPTIONS_OF_BASIS | _MGCV_BASES | _SCAM_BASES:
        return str(value)  # A subclass of str could not be saved.
    if named and not isinstance(value, str | int | float | list | tuple):
        return value
    choices = ", ".join(f'"{basis}"' for basis in _OPTIONS_OF_BASIS)
    advice = _OTHER_BASES.get(str(value), f"Choose from {choices}, or a smoother in context=.")
    raise OptionError(f"bs={quote(value)} is not supported. {advice}")


def _knots(value: object) -> tuple[float, ...]:
    try:
        knots = np.asarray(value, dtype=float)
    except (TypeError, ValueError, OverflowError):
        knots = np.empty(0)
    if knots.ndim != 1 or len(knots) < 2 or not np.isfinite(knots).all():
        raise OptionError(
            "knots must be a list of finite numbers, as in knots=[0, 5, 10]. For a count, use k=."
        )
    limits.check_limit(len(knots), limits.KNOTS, "The number of knots", "Use fewer.")
    if len(np.unique(knots)) < len(knots):
        raise OptionError("knots must all differ.")
    return tuple(np.sort(knots).tolist())


def _conflict(kind: str, given: dict[str, Any]) -> str | None:
    basis = given.get("bs", "cr")
    built_in = isinstance(basis, str)
    if kind != "s" and not (built_in and basis == "cr"):
        return 'A term of two variables is built from splines, so it takes only bs="cr".'
    for name in given:
        if name not in ("bs", "keep", "partner_k", *(_OPTIONS_OF_BASIS[basis] if built_in else ())):
            takers = [f'bs="{key}"' for key, names in _OPTIONS_OF_BASIS.items() if name in names]
            chosen = f'bs="{basis}"' if built_in else "your own smoother"
            return f"{name}= does not apply to {chosen}. It goes with {' or '.join(takers)}."
    for name in ("fx", "h"):
        if "df" in given and name in given:
            return f"df= and {name}= both set the smoothness. Give one of them."
    count = given.get("k")
    knots = given.get("knots", ())
    if len(knots) == 2 and basis != "cc":
        return 'knots= needs at least three, ends included. For a line, write bs="linear".'
    if len(knots) > 2:
        if count not in (None, len(knots)):
            return f"k={count} does not agree with the {len(knots)} knots. Give one of them."
        count = len(knots)
    if count is not None:
        most = count - 1 - (basis == "cc")
        if kind == "ti":
            most *= (given.get("partner_k") or count) - 1
        if given.get("df", 0) > most:
            return f"{count} knots allow at most df={most}. Lower df=, or use more knots."
    return None
