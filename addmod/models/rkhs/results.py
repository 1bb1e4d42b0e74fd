"""The results of a doubly penalised kernel model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints
from addmod.models.spam.results import SpAMResults
from addmod.records import storable
from addmod.report.methods import Methods
from addmod.report.tables import Description, Facts, number

_TITLES = {"sobolev": "Sobolev", "gaussian": "Gaussian", "matern": "Matérn", "user": "user-defined"}


@storable("kernel")
@dataclass(frozen=True)
class KernelRecord:
    name: str
    length_scale: float | None
    tolerance: float
    rho: float
    tied: bool
    # By term. An error is NaN for a term that is outside the kernel's space.
    ranks: Ints
    errors: Floats


class RKHSResults(SpAMResults):
    """A fitted kernel model. It has all that `SpAMResults` has."""

    kind = "rkhs"
    _saved = (*SpAMResults._saved, "kernel")

    def __init__(self, record: Any, encoder: Any, training: Any, kernel: Any = None) -> None:
        super().__init__(record, encoder, training)
        self._given_kernel = kernel

    @cached_property
    def kernel(self) -> KernelRecord:
        """A default fit has no rho until its path is made."""
        return replace(self._given_kernel, rho=self.training.method.rho(self.lam))  # type: ignore[attr-defined]

    @property
    def _kernel(self) -> KernelRecord:
        return self._given_kernel or self.kernel

    @property
    def rho(self) -> float:
        """The weight of each term's Hilbert norm, in the penalised fit."""
        return self.kernel.rho

    @property
    def approximation(self) -> pd.DataFrame:
        """For each kernel term: its `rank`, and as `error` the tolerance that this reaches."""
        kernel = self._kernel
        return pd.DataFrame({"rank": kernel.ranks, "error": kernel.errors}, self.labels).dropna()

    def _describe(self, **options: Any) -> Description:
        description, kernel = super()._describe(**options), self._kernel
        facts, *tables = description.blocks
        scale = f", length {kernel.length_scale:g}" if kernel.length_scale else ""
        items = []
        for label, value in cast(Facts, facts).items:
            items.append((label, value))
            if label == "Family":
                items.append(("Kernel", _TITLES[kernel.name] + scale))
            elif label == "Lambda":
                items.append(
                    ("Rho", f"{number(kernel.rho)} ({'tied' if kernel.tied else 'given'})")
                )
        notes, short = list(description.notes), kernel.errors > kernel.tolerance
        if short.any():
            notes.append(
                f"A cap on the rank leaves {short.sum():,} of the terms with an error of up to "
                f"{np.nanmax(kernel.errors):.1e} in the kernel: see .approximation."
            )
        blocks = [Facts(items), *tables]
        return replace(
            description, title="Sparse additive kernel model", blocks=blocks, notes=notes
        )

    def _methods(self) -> Methods:
        methods, kernel = super()._methods(), self._kernel
        penalized = self._record.chosen_by != "none" and not self._record.is_default
        text = f"Smooth terms lay in the Hilbert space of a {_TITLES[kernel.name]} kernel"
        if kernel.length_scale:
            text += f" with a length scale of {kernel.length_scale:g} of each covariate's range"
        if penalized:
            tie = ", tied to the square of lambda" * kernel.tied
            text += (
                f", and the path also penalised their Hilbert norms, with rho = "
                f"{number(kernel.rho)}{tie} (Raskutti et al., 2012)"
            )
        citations = [*methods.citations, *["rkhs"] * penalized]
        return Methods(f"{methods.text} {text}.", citations)
