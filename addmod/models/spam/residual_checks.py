"""Tables that set a fit beside its training rows."""

from __future__ import annotations

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints
from addmod.engine.overlap import Overlap
from addmod.engine.reference import Reference
from addmod.families.base import Family
from addmod.inference.basis_check import between_knot_pvalues, spline_of
from addmod.inference.block_tests import holm
from addmod.inference.concurvity import joint_concurvity, nearest_terms
from addmod.inference.row_sample import RowSample
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.results import Training


def calibration_table(
    family: Family, y: Floats, mean: Floats, weights: Floats, scale: float, bins: int, alpha: float
) -> pd.DataFrame:
    """Rows in bins of about equal size by fitted mean. Tied rows share a bin."""
    from scipy.special import ndtri

    edges = np.quantile(mean, np.arange(1, bins) / bins, method="inverted_cdf")
    codes = np.unique(np.searchsorted(edges, mean), return_inverse=True)[1]
    total, z = np.bincount(codes, weights), ndtri(1 - alpha / 2)
    predicted, observed = (np.bincount(codes, weights * each) / total for each in (mean, y))
    if family.name == "binomial":  # Wilson's interval, which has a width at 0 and at 1.
        spread = z**2 * scale / total
        centre = (observed + spread / 2) / (1 + spread)
        reach = np.sqrt(spread * np.abs(observed * (1 - observed)) + spread**2 / 4) / (1 + spread)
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
    overlap, active = Overlap(training.problem), training.estimate.terms
    coefs = training.estimate.dense_coefs(overlap.basis)[0]
    nearest, shares = nearest_terms(overlap, active[blocks], coefs)
    columns = {
        "concurvity": joint_concurvity(overlap, active, coefs)[blocks],
        "nearest": pd.array([labels[term] if term >= 0 else "" for term in nearest], dtype=str),
        "with_nearest": shares,
    }
    return pd.DataFrame(columns, labels[active[blocks]])


def knot_table(
    record: FitRecord, reference: Reference, sample: RowSample, labels: pd.Index
) -> pd.DataFrame:
    found = {term: spline_of(reference.basis, term) for term in record.active.tolist()}
    splines = {term: spline for term, spline in found.items() if spline is not None}
    terms = np.array(list(splines), np.int64)
    spans = [np.count_nonzero(spline.inverse_width) for spline in splines.values()]
    columns = {
        "k": np.array(spans, np.int64) + 1,
        "edf": record.edf[np.searchsorted(record.active, terms)],
        "pvalue": holm(between_knot_pvalues(reference, sample, splines)),
    }
    return pd.DataFrame(columns, labels[terms])
