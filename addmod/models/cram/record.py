"""What a constrained-rank fit records beyond any regression's. It holds no rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.data.observations import Observations
from addmod.engine.estimate import Estimate
from addmod.models.cram.default_fit import DefaultFit
from addmod.models.cram.low_rank import numerical_rank
from addmod.models.cram.responses import is_constant, moments
from addmod.models.effects import variable_ranges
from addmod.models.regression.training import Training
from addmod.records import storable


@storable("cram")
@dataclass(frozen=True)
class CramRecord:
    penalty: str
    scales: Floats  # by response: what it was divided by
    ranges: Floats  # by variable
    # By response, in its own units, with the weights as given.
    residual_squares: Floats
    null_squares: Floats
    gaps: Ints | None = None  # by response: the used rows that lack it
    # Of a default fit, by rank from zero: as in `Selection`.
    evidence: Floats | None = None
    losses: Floats | None = None
    rank_given: bool = False


def cram_record(
    penalty: str, scales: Floats, training: Training, fit: DefaultFit | None
) -> CramRecord:
    rows, basis = training.rows, training.basis
    weight, mean, variance = moments(rows)
    null = np.where(is_constant(mean, variance), 0.0, variance)
    null = weight * (null if basis.fixed.intercept else null + mean**2)
    residual = rows.total(partial(_residual_squares, training.estimate)) * (null > 0)
    ranges = variable_ranges(basis, len(rows.frame.variables))
    gaps = np.isnan(rows.frame.response).sum(axis=1)
    record = CramRecord(penalty, scales, ranges, residual, null, gaps)
    if fit is None or fit.selection is None:
        return record
    given = getattr(training.method, "rank", None) is not None
    evidence, losses = fit.selection.evidence, fit.selection.losses
    return replace(record, evidence=evidence, losses=losses, rank_given=given)


def _residual_squares(estimate: Estimate, rows: Observations) -> Floats:
    residual = rows.response - rows.predictor(estimate.basis, estimate.coefs)
    return np.nan_to_num(residual) ** 2 @ rows.weights


def signed_directions(stack: Floats, names: Sequence[str]) -> tuple[Floats, Floats]:
    """The nonzero singular values, and their loadings with the largest of each positive.

    Among equals, the response whose name sorts first decides, so that their order does not matter.
    """
    vectors, values, _ = np.linalg.svd(stack, full_matrices=False)
    rank = int(numerical_rank(values))
    vectors, by_name = vectors[:, :rank], np.argsort(names)
    sizes = np.abs(vectors[by_name])
    leaders = by_name[(sizes >= sizes.max(axis=0) * (1 - 1e-6)).argmax(axis=0)]
    return values[:rank], vectors * np.sign(vectors[leaders, np.arange(rank)])
