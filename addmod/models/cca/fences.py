"""Fences on heavy tails, beyond which a curve stays level."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from addmod.arrays import Bools
from addmod.formula import DesignFrame
from addmod.terms.knots import quantile_knots

_STEPS = 20  # so that the second and the last but one knot are the 5% and 95% points
_REACH = 0.75


def fenced(frame: DesignFrame) -> tuple[DesignFrame, Bools]:
    """The frame with far values moved in to a fence, and which variables had any.

    The fences lie three quarters of the distance between the 5% and 95% points of the distinct
    values outside those points: at 4.1 standard deviations, for a normal variable. Lines, cycles,
    given knots, factors and by= variables are left alone.
    """
    terms, x = frame.terms, frame.covariates
    exact = [each.bs in ("linear", "cc") or each.knots is not None for each in terms.options]
    exact_terms = np.array(exact, bool)[terms.option]
    spared = [terms.variable[exact_terms], terms.partner[exact_terms], terms.by]
    spared.append(np.array(list(frame.variables.levels), np.int64))
    variables = np.setdiff1d(np.arange(len(x)), np.concatenate(spared))
    knots = quantile_knots(x, variables, _STEPS + 1)
    least, low, high, most = knots.places[:, [0, 1, -2, -1]].T
    low, high = low - _REACH * (high - low), high + _REACH * (high - low)
    far = (knots.count > _STEPS) & ((least < low) | (most > high))
    moved = np.isin(np.arange(len(x)), variables[far])
    if far.any():
        x = x.copy()
        x[moved] = np.clip(x[moved], low[far, None], high[far, None])
    return replace(frame, covariates=x), moved
