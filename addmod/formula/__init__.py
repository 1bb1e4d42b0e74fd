"""From a formula and a table to arrays: names, types and the choice of rows are settled here.

Text goes through `tokens`, `syntax`, `resolver` and `plan`; data through `tables`, `columns` and
`reader`. `build` joins the two in a `DesignFrame`, whose `Encoder` treats new rows alike.
"""

from addmod.formula.build import build_frame
from addmod.formula.encoder import Encoder, NewRows
from addmod.formula.frame import DesignFrame
from addmod.formula.options import SmoothOptions
from addmod.formula.responses import Survival
from addmod.formula.syntax import formula_shape, is_survival
from addmod.formula.terms import PairSearch, RandomTerm, Terms, Variables

__all__ = [
    "DesignFrame",
    "Encoder",
    "NewRows",
    "PairSearch",
    "RandomTerm",
    "SmoothOptions",
    "Survival",
    "Terms",
    "Variables",
    "build_frame",
    "formula_shape",
    "is_survival",
]
