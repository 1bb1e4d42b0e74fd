"""`ti(a, b)`: the products of one variable's centred columns with another's."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from addmod.arrays import Floats
from addmod.storage.records import storable
from addmod.terms.term import Request, Term

DEFAULT_MARGIN_KNOTS = 5


@storable("tensor")
@dataclass(frozen=True)
class Tensor(Term):
    prior_group = 1

    @classmethod
    def draft(cls, request: Request) -> Term | None:
        if not request.is_pair:
            return None
        options = replace(request.options, df=None, fx=False)
        knots = options.k or DEFAULT_MARGIN_KNOTS
        first = request.margin(0, replace(options, k=knots), None)
        return cls((first, request.margin(1, replace(options, k=options.partner_k or knots), None)))

    def factors(self, x: Floats, other: Floats, extrapolate: str = "level") -> Floats:
        first, second = self.margins
        products = first.columns(0, x, extrapolate)[:, None] * second.columns(0, other, extrapolate)
        return products.reshape(products.shape[0] * products.shape[1], len(x))

    @property
    def penalty(self) -> Floats:
        return np.add.outer(*(margin.roughness for margin in self.margins)).ravel()
