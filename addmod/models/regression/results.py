"""What the results of SpAM, RKHS and CRAM share: the chosen fit, its norms and its predictions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.errors import DataError, check_choice
from addmod.formula import DesignFrame, Encoder, NewRows, Terms
from addmod.formula.tables import is_dask
from addmod.models.base import Results
from addmod.models.regression.exclusion import excluded_labels, without_terms
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.path import Path, Tuning
from addmod.models.regression.training import Training

EXTRAPOLATIONS = ("level", "linear", "nan")


class AdditiveResults(Results):
    """`record`, `encoder`, `training`, `tuning` and `has_rows` serve the package's own modules."""

    def __init__(self, record: FitRecord, encoder: Encoder, training: Training | None) -> None:
        self._record, self._encoder, self._training = record, encoder, training

    @property
    def record(self) -> FitRecord:
        return self._record

    @property
    def encoder(self) -> Encoder:
        return self._encoder

    @property
    def training(self) -> Training:
        if self._training is None:
            raise DataError("A loaded model holds no training rows, and this needs them.")
        return self._training

    @property
    def has_rows(self) -> bool:
        """Whether the training rows are in memory."""
        return self._training is not None and self._training.rows.in_memory

    @property
    def tuning(self) -> Tuning:
        return self._record.tuning or self.training.tuned[0]

    @property
    def model(self) -> Any:
        return self.training.model

    @property
    def terms(self) -> Terms:
        """All smooth terms, selected or not."""
        return self._record.terms

    @property
    def lam(self) -> float:
        """The penalty. A default fit uses none, and gives the path's cross-validated choice."""
        return self.tuning.lam

    @property
    def relax(self) -> float:
        """The share of the fit that is not the penalised estimator."""
        return self._record.relax

    @property
    def nobs(self) -> int:
        return self._record.nobs

    @property
    def converged(self) -> bool:
        return self._record.converged

    @property
    def family(self) -> Any:
        """statsmodels' family object, where it has one."""
        return getattr(self._record.family, "statsmodels", self._record.family)

    @property
    def path(self) -> Path:
        """The penalised fits down to `lam`, and a little beyond."""
        at = None if self._training is None else self._training.tuned[1]
        return Path(self.tuning.path, at, self.lam)

    @property
    def risk(self) -> pd.DataFrame:
        return self.path.risk

    @property
    def active(self) -> list[str]:
        """The labels of the nonzero terms, in the formula's order."""
        return [self._record.terms.labels[term] for term in self._record.active]

    @property
    def inclusion(self) -> pd.Series:
        """Each smooth term's chance of mattering, under the default fit's prior."""
        chances = self._record.inclusion
        if chances is None:
            chances = self.training.average.inclusion
        return pd.Series(chances, self.labels, name="inclusion", copy=True)

    @property
    def norms(self) -> pd.Series:
        """The root mean square of every smooth term, zeros included."""
        squares = self._record.basis.norms(self._record.coefs) ** 2
        return self._by_term(np.sqrt(squares.mean(axis=0)), "norm")

    @property
    def edf(self) -> pd.Series:
        """The effective degrees of freedom of every smooth term."""
        return self._by_term(self._record.edf[:-1], "edf")

    @property
    def params(self) -> Any:
        """The intercept and the parametric coefficients. One that the others determine is NaN."""
        basis = self._record.basis
        values = self._record.coefs[:, basis.span(len(basis))] @ basis.fixed.to_params.T
        values[:, int(basis.fixed.intercept) :][:, ~basis.fixed.estimable] = np.nan
        names = ["Intercept"] * basis.fixed.intercept + list(self._record.parametric_names)
        return self._labelled(values, pd.Index(names))

    @property
    def fittedvalues(self) -> Any:
        """The fitted means of the rows that were used."""
        return self._by_row(_fitted)

    @property
    def resid(self) -> Any:
        """The response less its fitted mean."""
        return self._by_row(_residuals)

    def predict(
        self,
        data: Any = None,
        which: str = "mean",
        *,
        extrapolate: str = "level",
        offset: Any = None,
        exclude: Any = None,
    ) -> Any:
        """One prediction for each row of `data`, which by default is the training data.

        Args:
            data: Only the columns of parametric and selected terms are read. A row with a
                missing value there, or one that the fit dropped, gets NaN. For a Dask DataFrame
                the result is lazy.
            which: "mean", "linear" (the linear predictor) or "terms" (a column for each term).
            extrapolate: Beyond the training range a smooth stays "level", goes on "linear",
                or is "nan".
            offset: The new rows' values of the model's `offset=`, or their column's name.
            exclude: Terms to count as zero: a label or several, or "random" for all random terms.
                The columns of such smooth and random terms are not read.
        """
        check_choice("which", which, ("mean", "linear", "terms"))
        if exclude is not None:
            rest = self._excluding(exclude)
            return rest.predict(data, which, extrapolate=extrapolate, offset=offset)
        check_choice("extrapolate", extrapolate, EXTRAPOLATIONS)
        if data is None:
            on_frame = partial(self._bare()._predict_training, which=which)
            return self.training.rows.by_row(on_frame, all_rows=True)
        if is_dask(data):
            from addmod.data.distributed.lazy import map_rows

            names = self._encoder.columns(variables=self._record.needed)
            predict = partial(self._bare().predict, which=which, extrapolate=extrapolate)
            return map_rows(data, names, predict, predict(pd.DataFrame(np.nan, [0], names)))
        return self._predict(self.new_rows(data, offset), which, extrapolate)

    def new_rows(self, data: Any, offset: Any = None) -> NewRows:
        """The variables of the active terms: of new rows, or of the used ones for `None`."""
        if data is None:
            return self._record.rows_of(self.model.frame)
        return self._encoder.encode(data, variables=self._record.needed, offset=offset)

    def linear_of(self, rows: NewRows) -> Floats:
        """Predictor by row, for what `new_rows` gave."""
        return self._record.predictor(rows)

    def linear_on(self, frame: DesignFrame) -> Floats:
        """The same for rows of the model's frame, which the fit need not have used."""
        return self.linear_of(self._record.rows_of(frame))

    @cached_property
    def group_column(self) -> str | None:
        """The column that named the fit's clusters."""
        return self.training.folds if isinstance(self.training.folds, str) else None

    @cached_property
    def labels(self) -> pd.Index:
        """Of all smooth terms."""
        return pd.Index(self._record.terms.labels, name="term")

    @property
    def candidate_count(self) -> int:
        """How many smooth terms the fit chose among."""
        return len(self._record.terms)

    def __repr__(self) -> str:
        record = self._record
        size = f"{len(record.active):,} of {self.candidate_count:,} smooth terms"
        lam = "" if record.is_default or record.chosen_by == "none" else f", lambda {self.lam:.4g}"
        return f"<{type(self).__name__}: {size}{lam}, {record.nobs:,} rows>"

    def _saved_record(self) -> FitRecord:
        return replace(self._record, tuning=self.tuning) if self._record.has_path else self._record

    def _bare(self) -> AdditiveResults:
        """Just what it takes to predict, which is light enough to send to workers."""
        bare = object.__new__(type(self))
        AdditiveResults.__init__(bare, self._record, self._encoder, None)
        return bare

    def _excluding(self, exclude: Any) -> AdditiveResults:
        """Only to predict with."""
        record = without_terms(self._record, excluded_labels(self._record, exclude))
        return type(self)(record, self._encoder, self._training)

    def _by_row(self, function: Callable[[FitRecord, DesignFrame, Floats], Floats]) -> Any:
        """`function` takes the linear predictor too. On Dask the result is lazy."""
        return self.training.rows.by_row(partial(self._bare()._on_used_rows, function))

    def _on_used_rows(self, function: Callable[..., Floats], frame: DesignFrame) -> Any:
        values = function(self._record, frame, self._record.predictor(self._record.rows_of(frame)))
        return self._labelled(values, used_index(frame))

    def _predict_training(self, frame: DesignFrame, which: str) -> Any:
        rows = replace(self._record.rows_of(frame), index=pd.Index(frame.positions))
        return (
            self._predict(rows, which, "level")
            .reindex(range(len(frame.index)))
            .set_axis(frame.index)
        )

    def _predict(self, rows: NewRows, which: str, extrapolate: str) -> Any:
        if which == "terms":
            labels, values = self._term_values(rows, extrapolate)
            flat = values.reshape(len(values) * values.shape[1], len(rows.index)).T
            return pd.DataFrame(flat, rows.index, self._term_columns(labels), copy=False)
        eta = self._record.predictor(rows, extrapolate)
        return self._labelled(self._record.family.mean(eta) if which == "mean" else eta, rows.index)

    def _labelled(self, values: Floats, index: pd.Index) -> Any:
        """Predictor by row, as a Series or, for a model of several, a frame."""
        return pd.Series(values[0], index, copy=False)

    def _by_term(self, values: Floats, name: str) -> pd.Series:
        everywhere = np.zeros(len(self._record.terms))
        everywhere[self._record.active] = values
        return pd.Series(everywhere, self.labels, name=name)

    def _term_values(self, rows: NewRows, extrapolate: str) -> tuple[list[str], Floats]:
        """Term by predictor by row. With the intercept, they add up to the linear predictor."""
        record, basis = self._record, self._record.basis
        labels = [*record.parametric_terms, *record.terms.labels]
        labels += ["offset"] * (rows.offset is not None)
        values = np.zeros((len(labels), len(record.coefs), rows.covariates.shape[1]))
        slopes = record.coefs[:, basis.span(len(basis))][:, int(basis.fixed.intercept) :]
        slopes = slopes @ basis.fixed.mixing
        for at, columns in enumerate(record.parametric_terms.values()):
            values[at] = slopes[:, columns] @ rows.parametric[columns]
        for block, term in enumerate(record.active):
            own = basis.values(np.array([block]), record.coefs, rows, extrapolate)
            values[len(record.parametric_terms) + term] = own
        if rows.offset is not None:
            values[-1] = rows.offset
        return labels, values

    def _term_columns(self, labels: list[str]) -> pd.Index:
        return pd.Index(labels, name="term")


def used_index(frame: DesignFrame) -> pd.Index:
    return frame.index if frame.nobs == len(frame.index) else frame.index[frame.positions]


def on_all_rows(frame: DesignFrame, values: Floats) -> Floats:
    """From the used rows to all of the table's, with NaN for the others."""
    padded = np.full((*values.shape[:-1], len(frame.index)), np.nan)
    padded[..., frame.positions] = values
    return padded


def _fitted(record: FitRecord, frame: DesignFrame, eta: Floats) -> Floats:
    return record.family.mean(eta)


def _residuals(record: FitRecord, frame: DesignFrame, eta: Floats) -> Floats:
    return frame.response - record.family.mean(eta)
