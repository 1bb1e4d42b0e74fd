"""What the families of several classes share: reading the response as codes from zero."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from addmod.arrays import Floats, Ints
from addmod.errors import DataError
from addmod.formula import DesignFrame
from addmod.formula.wording import quote

MOST_CLASSES = 100


def read_classes(frame: DesignFrame) -> DesignFrame:
    """Numbers become classes in their own order."""
    values, codes = np.unique(frame.response[0], return_inverse=True)
    if len(values) > MOST_CLASSES:
        raise DataError(
            f"The response {quote(frame.response_names[0])} has {len(values):,} different values, "
            f"and the limit for classes is {MOST_CLASSES}. Group them, or choose another family."
        )
    if frame.response_levels is not None:
        return frame
    labels = tuple(f"{value:.15g}" for value in values)
    return replace(
        frame, response=codes[None].astype(float), response_levels=labels, response_ordered=True
    )


def class_codes(y: Floats) -> Ints:
    return y[0].astype(np.int64)


def class_weights(frame: DesignFrame) -> Floats:
    """Each class's total weight. A single class is refused."""
    assert frame.response_levels is not None
    sizes = np.bincount(class_codes(frame.response), frame.weights, len(frame.response_levels))
    if np.count_nonzero(sizes) < 2:
        raise DataError(
            f"The response {quote(frame.response_names[0])} has one class in every row that is "
            "used, and the model needs two or more."
        )
    return sizes.astype(float)
