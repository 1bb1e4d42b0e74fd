"""From a formula and a table to arrays: names, types and the choice of rows are settled here.

Text goes through `tokens`, `syntax` and `plan`; data through `tables`, `columns` and `rows`.
`build` joins the two in a `DesignFrame`, whose `Encoder` treats new rows in the same way.
"""

from addmod.formula.build import build_frame
from addmod.formula.encoder import Encoder, NewRows
from addmod.formula.frame import DesignFrame
from addmod.formula.options import SmoothOptions
from addmod.formula.syntax import formula_shape
from addmod.formula.terms import Terms, Variables

__all__ = [
    "DesignFrame",
    "Encoder",
    "NewRows",
    "SmoothOptions",
    "Terms",
    "Variables",
    "build_frame",
    "formula_shape",
]
