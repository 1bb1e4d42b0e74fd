"""What a fit keeps of its model, for the methods that go back to the rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from addmod.copula.ranks import midranks
from addmod.models.graph.candidates import Candidates
from addmod.models.graph.fitting import find_pilot
from addmod.models.graph.glasso import GlassoSolution
from addmod.models.graph.inference import PairEstimates, Pilot, estimate_pairs
from addmod.models.graph.stepwise import Refined


@dataclass(frozen=True, eq=False)
class Training:
    model: Any
    candidates: Candidates
    solutions: Sequence[GlassoSolution]
    risk: pd.DataFrame | None = None
    refined: Refined | None = None

    @cached_property
    def pilot(self) -> Pilot:
        return find_pilot(self.candidates, self.refined)

    @cached_property
    def pairs(self) -> PairEstimates:
        return estimate_pairs(self.candidates.estimate, self.pilot)

    def has_same_rows(self, other: Training) -> bool:
        """Whether both fits have some variable whose ranks are the same, row for row."""
        own, others = self.candidates, other.candidates
        if own.estimate.values.shape[1] != others.estimate.values.shape[1]:
            return False
        if not own.estimate.has_rows:
            return own.estimate is others.estimate
        seen = {ranks.tobytes() for ranks in midranks(own.estimate.values)}
        return any(ranks.tobytes() in seen for ranks in midranks(others.estimate.values))
