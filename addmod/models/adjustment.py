"""`adjust=`: covariates that a CCA or a graph is conditional on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from addmod.arrays import Floats
from addmod.errors import DataError, FormulaError, OptionError
from addmod.formula import DesignFrame, Encoder, build_frame
from addmod.formula.expressions import names_in
from addmod.formula.syntax import Wildcard, atoms_in, read_formula
from addmod.formula.wording import quote
from addmod.terms.basis import Basis, Rows
from addmod.terms.build import build_basis

_LEAST_FREE_ROWS = 8


@dataclass(frozen=True, eq=False)
class Adjustment:
    """Turns a table into the covariates' columns. It holds no rows."""

    text: str
    encoder: Encoder
    basis: Basis
    centre: Floats
    mixing: Floats

    @property
    def width(self) -> int:
        """The degrees of freedom that the covariates take, besides the mean's."""
        return len(self.mixing)

    def columns(self, data: Any) -> Floats:
        """Column by row of `data`. A row with a missing covariate is NaN."""
        return self.mixing @ (_all_columns(self.basis, self.encoder.encode(data)) - self.centre)

    def to_state(self) -> dict[str, Any]:
        return {**vars(self), "encoder": self.encoder.with_functions(None)}

    @classmethod
    def from_state(cls, state: dict[str, Any], context: Mapping[str, Any] | None) -> Adjustment:
        return cls(**{**state, "encoder": state["encoder"].with_functions(context)})


class AdjustedFrame(NamedTuple):
    frame: DesignFrame
    # Column by row of `frame`: centred, and orthonormal in the mean over rows. Empty if unadjusted.
    covariates: Floats
    adjustment: Adjustment | None


def adjusted_frame(
    formula: str, data: Any, adjust: str | None, *, model: str, missing: str, context: Any
) -> AdjustedFrame:
    """`build_frame`, without the covariates under a dot, or the rows in which one is missing."""
    build = partial(build_frame, data=data, context=context)
    if adjust is None:
        frame = build(formula, model=model, missing=missing)
        return AdjustedFrame(frame, np.zeros((0, frame.nobs)), None)
    text = _checked_text(adjust)
    own_missing = missing if missing in ("level", "raise") else "drop"
    given = build(f"~ {text}", model="adjust", missing=own_missing)
    names = given.encoder.columns()
    _check_apart(formula, names)
    frame = build(formula, model=model, missing=missing, reserved=names, rows=given.used)
    if frame.nobs < given.nobs:
        given = build(f"~ {text}", model="adjust", missing=own_missing, rows=frame.used)
    basis = build_basis(given, knots=_knot_count(given.nobs))
    columns = _all_columns(basis, given)
    centre = columns.mean(axis=1, keepdims=True)
    columns -= centre
    variances, axes = np.linalg.eigh(columns @ columns.T / given.nobs)
    independent = variances > 1e-9
    mixing = (axes[:, independent] / np.sqrt(variances[independent])).T
    if given.nobs - len(mixing) < _LEAST_FREE_ROWS:
        raise DataError(
            f"adjust= takes {len(mixing):,} degrees of freedom, which leaves too few of the "
            f"{given.nobs:,} rows. Use fewer covariates, merge levels, or lower k."
        )
    adjustment = Adjustment(text, given.encoder, basis, centre, mixing)
    return AdjustedFrame(frame, mixing @ columns, adjustment)


def _knot_count(rows: int) -> int:
    """The curves are not penalised, since shrinking them would leave confounding behind."""
    return int(np.clip(round(1.5 * rows ** (1 / 3)), 4, 18))


def _all_columns(basis: Basis, rows: Rows) -> Floats:
    return basis.columns(np.arange(len(basis) + 1), rows)


def _checked_text(adjust: object) -> str:
    example = 'as in adjust="s(age) + gender"'
    if not isinstance(adjust, str) or not adjust.strip(" ~"):
        raise OptionError(f"adjust must be terms in one string, {example}, not {quote(adjust)}.")
    text = adjust.strip().removeprefix("~").strip()
    for atom in atoms_in(read_formula(f"~ {text}").right):
        if atom.kind == "offset" or Wildcard() in atom.arguments:
            raise atom.token.error(f"adjust= names its covariates, {example}.")
    return text


def _check_apart(formula: str, covariates: list[str]) -> None:
    """A column that the formula spells out cannot be a covariate too."""
    for side in filter(None, read_formula(formula)):
        added = (atom for removed, part in side.parts if not removed for atom in atoms_in(part))
        sources = (each for atom in added for each in atom.arguments)
        named = {n for each in sources if not isinstance(each, Wildcard) for n in names_in(each)}
        if both := sorted(named.intersection(covariates)):
            raise FormulaError(
                f"{quote(both[0])} is both in the formula and in adjust=. Remove it from one."
            )
