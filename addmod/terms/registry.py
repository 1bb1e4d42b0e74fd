"""The kinds of term in two variables. The first whose `draft` answers builds a term."""

from addmod.terms.surface import Surface
from addmod.terms.tensor import Tensor
from addmod.terms.term import Term
from addmod.terms.varying import ByLevel, ByNumber

KINDS: tuple[type[Term], ...] = (ByLevel, ByNumber, Surface, Tensor)
