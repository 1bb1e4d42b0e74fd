"""Tables that set a fit beside its training rows."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints
from addmod.errors import check_count
from addmod.families.binomial import Binomial
from addmod.inference.basis_check import between_knot_pvalues
from addmod.inference.concurvity import joint_concurvity, nearest_terms
from addmod.inference.sandwich import RowSample
from addmod.models.regression.training import Training

_MOST_ROWS = 10_000  # for concurvity, which needs no more precision than this gives


def calibration_table(
    family: Any, y: Floats, mean: Floats, weights: Floats, scale: float, bins: int, alpha: float
) -> pd.DataFrame:
    """Rows in bins of about equal size by fitted mean. Tied rows share a bin.

    `mean` is outcome by row. With several classes, each row counts once for each class.
    """
    from scipy.special import ndtri

    check_count("bins", bins)
    if len(mean) > 1:
        y, weights = (y == np.arange(len(mean))[:, None]).ravel(), np.tile(weights, len(mean))
        family, scale = Binomial("Logit"), 1.0
    mean = mean.ravel()
    edges = np.quantile(mean, np.arange(1, bins) / bins, method="inverted_cdf")
    codes = np.unique(np.searchsorted(edges, mean), return_inverse=True)[1]
    total, z = np.bincount(codes, weights), ndtri(1 - alpha / 2)
    predicted, observed = (np.bincount(codes, weights * each) / total for each in (mean, y))
    if family.models_probabilities:  # Wilson's interval, which has a width at 0 and at 1.
        margin = z**2 * scale / total
        centre = (observed + margin / 2) / (1 + margin)
        reach = np.sqrt(margin * np.abs(observed * (1 - observed)) + margin**2 / 4) / (1 + margin)
    else:
        centre = observed
        reach = z * np.sqrt(scale * np.bincount(codes, weights * family.variance(mean))) / total
    columns = {
        "predicted": predicted,
        "observed": observed,
        "lower": np.minimum(centre - reach, observed),
        "upper": np.maximum(centre + reach, observed),
        "count": np.bincount(codes),
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, len(total) + 1, name="bin"))


def concurvity_table(training: Training, labels: pd.Index, blocks: Ints) -> pd.DataFrame:
    """For some of the active terms, given by their places among them."""
    estimate, rows = training.estimate, training.rows.sample()
    if len(rows.weights) > _MOST_ROWS:
        order = np.argsort(rows.response[0], kind="stable")
        rows = rows.take(order[:: len(order) // _MOST_ROWS])
    nearest, shares = nearest_terms(estimate, blocks, training.basis, rows)
    columns = {
        "concurvity": joint_concurvity(estimate, rows)[blocks],
        "nearest": pd.array([labels[term] if term >= 0 else "" for term in nearest], dtype=str),
        "with_nearest": shares,
    }
    return pd.DataFrame(columns, labels[estimate.terms[blocks]])


def knot_table(
    training: Training, sample: RowSample, labels: pd.Index, *, quick: bool = False
) -> pd.DataFrame:
    """Its p-values are not adjusted. If `quick`, those that cannot be small are one."""
    estimate = training.estimate
    found = {block: estimate.basis.spline_of(block) for block in range(len(estimate.terms))}
    splines = {block: spline for block, spline in found.items() if spline is not None}
    blocks = np.array(list(splines), np.int64)
    spans = [np.count_nonzero(spline.inverse_width) for spline in splines.values()]
    columns = {
        "k": np.array(spans, np.int64) + 1,
        "edf": estimate.edf[blocks],
        "pvalue": between_knot_pvalues(estimate, training.family, sample, splines, quick),
    }
    return pd.DataFrame(columns, labels[estimate.terms[blocks]])


def dominant_row(training: Training) -> tuple[str, float] | None:
    """The label of a row that holds most of the residual variance, and its share."""
    rows, family, estimate = training.rows, training.family, training.estimate
    if not (rows.in_memory and family.has_free_scale) or rows.nobs < 20:
        return None
    held = rows.observations
    fit = held.response, held.predictor(estimate.basis, estimate.coefs), held.weights
    # A flexible fit can chase a wild row, which then shows only about the mean.
    level = family.start(held.response, held.weights, held.offset)[:, None] + held.offset
    for squares in family.deviance(*fit), family.deviance(held.response, level, held.weights):
        at, scale = int(squares.argmax()), 1e-20 * float((held.response**2 @ held.weights).sum())
        if squares[at] > max(squares.sum() / 2, scale * family.is_linear):
            return str(rows.frame.index[rows.frame.positions[at]]), squares[at] / squares.sum()
    return None
