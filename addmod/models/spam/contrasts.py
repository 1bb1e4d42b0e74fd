"""Differences and ratios between the predictions for two sets of rows, by the delta method."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Bools, Floats, Ints
from addmod.errors import DataError, OptionError
from addmod.families.base import Family
from addmod.formula import Encoder, NewRows
from addmod.formula.tables import open_table
from addmod.inference.fit import Fit, Linear
from addmod.models.spam.curves import with_interval
from addmod.models.spam.tables import TableResults

NO_ROWS = "No row can be predicted in both new and base, for missing values."
NO_RATIO = "A ratio of means needs means above zero. Drop exp=True."
_VALUES_AT_ONCE = 2**18
_STEP = 1e-5


@dataclass(frozen=True)
class _Side:
    """Rows with some of the model's variables. One row stands for any number."""

    covariates: Floats
    parametric: Floats
    offset: Floats

    def take(self, rows: Ints) -> _Side:
        if len(self.offset) == 1:
            rows = 0 * rows
        return _Side(self.covariates[:, rows], self.parametric[:, rows], self.offset[rows])


@dataclass(frozen=True, kw_only=True)
class ContrastOptions:
    """See `contrast`."""

    on_mean: bool
    exp: bool
    average: bool
    alpha: float
    extrapolate: str
    offset: Any

    def offset_of(self, table: Any, encoder: Encoder) -> Any:
        """On the link's scale an offset cancels, so it need not be given."""
        cancels = self.offset is None and encoder.needs_offset and not self.on_mean
        return np.zeros(len(open_table(table))) if cancels else self.offset


def contrast_table(
    results: TableResults, tables: tuple[Any, Any], options: ContrastOptions
) -> pd.DataFrame:
    results.require_joint_covariance()
    encoder, variables = results.encoder, _shared_variables(results, tables)
    encoded = [
        encoder.encode(table, variables=variables, offset=options.offset_of(table, encoder))
        for table in tables
    ]
    index = paired_index(*encoded)
    new, base = (
        _Side(rows.covariates, rows.parametric, np.zeros(len(rows.index)) + _offset(rows))
        for rows in encoded
    )
    comparison = _Comparison(results, variables, new, base, options.on_mean, options.extrapolate)
    if options.average:
        found, index = comparison.average(len(index), options.exp), pd.Index(["average"])
    else:
        found = comparison.by_row(len(index), options.exp)
    table = contrast_columns(found, options)
    outcomes = len(table) // max(len(index), 1)
    if outcomes <= 1:
        return table.set_axis(index)
    labels = results.record.response_levels if options.on_mean else results.link_outcomes[0]  # type: ignore[index]
    table["class"] = np.repeat(np.array(labels, object), len(index))
    return table.set_axis(index[np.tile(np.arange(len(index)), outcomes)])


def contrast_columns(found: Linear, options: ContrastOptions) -> pd.DataFrame:
    centred = found.centred
    table = pd.DataFrame(
        with_interval(found.estimate, centred.interval(options.alpha), exp=options.exp)
    )
    table.insert(1, "std_err", centred.std_err)
    table["pvalue"] = np.where((centred.estimate == 0) & (centred.variance == 0), 1, centred.pvalue)
    return table


def _offset(rows: NewRows) -> Floats | float:
    return 0.0 if rows.offset is None else rows.offset


def _shared_variables(results: TableResults, tables: tuple[Any, Any]) -> Ints:
    """Those of the selected terms, and those of dropped terms that both tables have."""
    encoder, terms = results.encoder, results.record.terms
    present = set.intersection(*(set(open_table(table).names) for table in tables))
    has = np.array([name in present for name in encoder.names], bool)
    for at in encoder.recipes:
        has[at] = present.issuperset(encoder.columns(variables=np.array([at]), parametric=False))
    offered = np.intersect1d(np.flatnonzero(has), [terms.variable, terms.partner, terms.by])
    return np.union1d(results.record.needed, offered).astype(np.int64)


def paired_index(new: NewRows, base: NewRows) -> pd.Index:
    sizes = len(new.index), len(base.index)
    if 0 in sizes or (sizes[0] != sizes[1] and 1 not in sizes):
        raise OptionError(
            f"new has {sizes[0]:,} rows and base has {sizes[1]:,}. They are paired in order, so "
            "they need the same number, or one of them a single row."
        )
    return new.index if sizes[0] >= sizes[1] else base.index


@dataclass(frozen=True)
class _Comparison:
    """Results are by outcome, then by row."""

    results: TableResults
    variables: Ints  # of the model, which are the rows of the sides' covariates
    new: _Side
    base: _Side
    on_mean: bool
    extrapolate: str

    def by_row(self, count: int, ratio: bool) -> Linear:
        parts, order = [], []
        moved = np.broadcast_to(self._moved_columns.any(axis=0), count)
        for rows in (np.flatnonzero(moved), np.flatnonzero(~moved)):
            if len(rows) == 0:
                continue
            fit = self._fit(moved[rows[0]])
            for some, places, *sides in self._batches(fit, rows):
                parts.append(self._difference(fit, places, sides, ratio))
                order.append(some)
        values = np.concatenate(parts, axis=2)[:, :, np.argsort(np.concatenate(order))]
        values[2] += self._separated(count)
        return Linear(*values.reshape(4, -1))

    def average(self, count: int, ratio: bool) -> Linear:
        """Over the rows that can be predicted on both sides."""
        fit, used = self._fit(bool(self._moved_columns.any())), np.zeros(count, bool)
        totals: list[Any] = [0.0] * 4
        for some, places, *sides in self._batches(fit, np.arange(count)):  # noqa: B007
            used[some] = ~np.isnan(sides[0][0] + sides[1][0]).any(axis=0)
            sums = [_total(each, used[some]) for side in sides for each in side]
            totals = [total + each[..., None] for total, each in zip(totals, sums)]
        if not used.any():
            raise DataError(NO_ROWS)
        means = [total / used.sum() for total in totals]
        estimate, shift, variance, df = self._difference(fit, places, [means[:2], means[2:]], ratio)
        variance = variance + self._separated(count)[used].mean()
        return Linear(estimate.ravel(), shift.ravel(), variance.ravel(), df.ravel())

    def _fit(self, parametric: bool) -> Fit:
        """A parametric effect is that of `inference()`, and a smooth one that of `effect()`."""
        results, moved = self.results, self.variables[self._moved_variables]
        if parametric:
            return results.parametric_fit
        terms = np.flatnonzero(np.isin(results.record.terms.variable, moved))
        return results.difference_fit(int(terms[0]) if len(moved) == 1 and len(terms) else None)

    @cached_property
    def _moved_variables(self) -> Bools:
        return np.any(np.abs(self.new.covariates - self.base.covariates) > 0, axis=1)

    @cached_property
    def _moved_columns(self) -> Bools:
        return np.abs(self.new.parametric - self.base.parametric) > 0

    def _batches(self, fit: Fit, rows: Ints) -> Iterator[tuple[Any, ...]]:
        """Rows, the coefficients that matter, and for each side its values and their gradient."""
        terms, count = self.results.record.terms, len(fit.basis)
        first, second = terms.variable[fit.terms], np.maximum(terms.partner, terms.by)[fit.terms]
        known = np.append(self.variables, -1)
        blocks = np.flatnonzero(np.isin(first, known) & np.isin(second, known))
        place = [np.where(v < 0, -1, np.searchsorted(self.variables, v)) for v in (first, second)]
        basis = replace(fit.basis, variable=place[0], other=place[1])
        is_dropped = ~np.isin(fit.terms, self.results.record.active)
        differs = np.append((self.new.covariates != self.base.covariates).any(axis=1), False)
        differs = np.append(differs[place[0][blocks]] | differs[place[1][blocks]], True)
        blocks = np.append(blocks, count)
        if not self.on_mean:  # On this scale, what is the same on both sides cancels.
            blocks, differs = blocks[differs], differs[differs]
        places, outside = fit.places_in(blocks), self._outside(fit)
        widths = np.diff(basis.starts)[blocks]
        optional, changed = (
            np.append(is_dropped, False)[blocks].repeat(widths),
            differs.repeat(widths),
        )
        step = max(_VALUES_AT_ONCE // max(len(places), 1), 500)
        for start in range(0, len(rows), step):
            some, sides = rows[start : start + step], list[tuple[Floats, Floats]]()
            for side in (self.new.take(some), self.base.take(some)):
                if not sides:
                    columns = basis.columns(blocks, side, self.extrapolate)
                else:
                    columns[changed] = basis.columns(blocks[differs], side, self.extrapolate)
                # predict() reads no dropped term, so a gap in one does not lose the row.
                if np.isnan(side.covariates).any() or self.extrapolate == "nan":
                    columns[optional] = np.nan_to_num(columns[optional])
                predictors = len(self.results.record.coefs)
                eta = fit.coefs[places].reshape(predictors, len(columns)) @ columns + side.offset
                values, slopes = self._outcomes(eta)
                gradient = (slopes[:, :, None] * columns).reshape(len(values), -1, len(some))
                if self.on_mean:
                    gradient = self.results.mean_gradient(fit, places, eta, gradient)
                if len(outside[0]):
                    lines = np.nan_to_num(side.covariates[outside[0]]) * outside[1][:, None]
                    gradient = np.hstack([gradient, np.abs(slopes).max(axis=1)[:, None] * lines])
                sides.append((values, gradient))
            yield some, places, *sides

    def _outside(self, fit: Fit) -> tuple[Ints, Floats]:
        """The variables that differ in terms too unlikely to be in `fit`, and their slopes' errors.

        Only a size is kept of such a term, so it stands as a line of that size.
        """
        results, variable = self.results, self.results.record.terms.variable
        moved = self.variables[self._moved_variables]
        terms = np.setdiff1d(np.flatnonzero(np.isin(variable, moved)), fit.terms)
        spans = np.ptp(results.ranges[variable[terms]], axis=1)
        errors = results.term_sizes[terms] * np.sqrt(12) / np.where(spans > 0, spans, np.inf)
        return np.searchsorted(self.variables, variable[terms]), errors

    def _outcomes(self, eta: Floats) -> tuple[Floats, Floats]:
        """Outcome by row; and their derivatives, outcome by predictor by row."""
        if self.on_mean:
            return _means(self.results.record.family, eta)
        weights = (self.results.link_outcomes or (None, np.ones((1, 1))))[1]
        return weights @ eta, weights[:, :, None]

    def _difference(self, fit: Fit, places: Ints, sides: list[Any], ratio: bool) -> Floats:
        """Estimate, shift, variance and df, each outcome by row."""
        if ratio and self.on_mean:
            if any((values <= 0).any() for values, _ in sides):
                raise DataError(NO_RATIO)
            sides = [(np.log(values), gradient / values[:, None]) for values, gradient in sides]
        estimate, gradients = sides[0][0] - sides[1][0], sides[0][1] - sides[1][1]
        found = [fit.linear(gradient[: len(places)], places) for gradient in gradients]
        shift, variance = np.array([[each.shift, each.variance] for each in found]).swapaxes(0, 1)
        variance += (gradients[:, len(places) :] ** 2).sum(axis=1)
        df = [np.broadcast_to(each.df, each.variance.shape) for each in found]
        return np.array([estimate, shift, variance, df])

    def _separated(self, count: int) -> Floats:
        """By row: NaN where a coefficient that matters is infinite, and otherwise zero."""
        separated = self._moved_columns[self.results.separated_columns].any(axis=0)
        return np.broadcast_to(np.where(separated, np.nan, 0.0), count)


def _total(values: Floats, rows: Bools) -> Floats:
    return (values if rows.all() else values[..., rows]).sum(axis=-1)


def _means(family: Family, eta: Floats) -> tuple[Floats, Floats]:
    means = family.mean(eta)
    if len(means) == 1:
        return means, family.slope(eta)[None]
    steps = _STEP * np.eye(len(eta))[:, :, None]
    slopes = [(family.mean(eta + step) - family.mean(eta - step)) / (2 * _STEP) for step in steps]
    return means, np.stack(slopes, axis=1)
