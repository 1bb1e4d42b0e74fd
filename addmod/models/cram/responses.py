"""The responses as the solvers see them: standardised, and weighted or compressed."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from addmod.arrays import Bools, Floats, Ints
from addmod.data.cross_products import MOST_COLUMNS
from addmod.data.observations import Observations
from addmod.data.rows import TrainingRows
from addmod.engine.compress import compressed_problem
from addmod.engine.penalized import Penalized
from addmod.errors import DataError
from addmod.families.gaussian import Gaussian
from addmod.formula import DesignFrame
from addmod.formula.wording import quote
from addmod.limits import check_memory
from addmod.models.cram.default_fit import LeastSquares
from addmod.terms.basis import Basis

_ROWS_TO_COMPRESS = 2000


def check_observed(frame: DesignFrame, width: int) -> None:
    """Each response has `width` parametric coefficients, and a variance, to itself."""
    counts = np.count_nonzero(~np.isnan(frame.response), axis=1)
    for name, count in zip(frame.response_names, counts):
        if count < max(min(width + 3, frame.nobs), 3):
            raise DataError(
                f"The response {quote(name)} has only {count} values in the {frame.nobs:,} rows "
                "that are used. Give it more, or leave it out."
            )


def moments(rows: TrainingRows) -> tuple[Floats, Floats, Floats]:
    """By response, less the offset: its total weight, mean and variance where it is observed."""
    weight, first, _ = _power_sums(np.zeros(1), rows.observations)
    centre = first / weight
    weight, first, second = rows.total(partial(_power_sums, centre))
    shift = first / weight
    return weight, centre + shift, np.maximum(second / weight - shift**2, 0)


def _power_sums(centre: Floats, rows: Observations) -> Floats:
    deviation = np.nan_to_num(rows.response - rows.offset - centre[:, None])
    return np.array([~np.isnan(rows.response), deviation, deviation**2]) @ rows.weights


def is_constant(mean: Floats, variance: Floats) -> Bools:
    return np.sqrt(variance) <= 1e-14 * np.abs(mean)


def response_scales(rows: TrainingRows) -> Floats:
    """Standard deviations. A response that varies by rounding alone is not magnified."""
    _, mean, variance = moments(rows)
    return np.where(is_constant(mean, variance), np.maximum(np.abs(mean), 1.0), np.sqrt(variance))


def standardized(rows: Observations, scales: Floats) -> Observations:
    """The offset is in the responses' own units, so it comes off first."""
    response = (rows.response - rows.offset) / scales[:, None]
    return replace(rows, response=response, offset=np.zeros_like(rows.offset))


def with_response(rows: Observations, response: Floats) -> Observations:
    return replace(rows, response=response)


def row_scales(rows: Observations) -> Floats:
    return np.sqrt(rows.weights / rows.weights.mean())


def least_squares(
    rows: TrainingRows, basis: Basis, df_given: Bools, clusters: Ints | None
) -> LeastSquares:
    """`rows` have no offset."""
    held, count, blocks = rows.observations, rows.nobs, np.arange(len(basis) + 1)
    tall = count > _ROWS_TO_COMPRESS + 2 * basis.width and basis.width <= MOST_COLUMNS
    needs_rows = clusters is not None or np.isnan(held.response).any()
    if rows.complete and (needs_rows or not tall):
        check_memory(40 * basis.width * count, "The fit", "Lower k, or leave out terms.")
        scale = row_scales(held)
        design, response = basis.columns(blocks, held) * scale, held.response * scale
        return LeastSquares(basis, df_given, design, response, count, clusters)
    whole = Penalized(rows, Gaussian(), basis)
    sums, root = whole.cross_products(None, whole.start[0]), np.sqrt(count)
    problem = compressed_problem(basis, sums, whole.family, whole.start[0])[0]
    return LeastSquares(
        basis, df_given, problem.design.columns(blocks) * root, problem.response * root, count
    )
