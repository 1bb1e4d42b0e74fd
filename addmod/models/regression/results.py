"""What the results of SpAM, RKHS and CRAM share: the chosen fit, its norms and its predictions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.errors import DataError, check_choice
from addmod.formula import Encoder, NewRows
from addmod.formula.tables import is_dask
from addmod.models.base import Results
from addmod.models.regression.fit_record import FitRecord
from addmod.models.regression.path import Path
from addmod.models.regression.row_access import by_partition, on_partitions

if TYPE_CHECKING:
    from addmod.engine.estimator import Estimate
    from addmod.engine.method import Method
    from addmod.engine.problem import Problem
    from addmod.models.regression.model import RegressionModel

EXTRAPOLATIONS = ("level", "linear", "nan")


@dataclass(frozen=True)
class Training:
    """What results have only in the process that fitted them."""

    model: RegressionModel
    method: Method
    problem: Problem  # as it was solved: on the rows, or compressed
    estimate: Estimate


class AdditiveResults(Results):
    def __init__(self, record: FitRecord, encoder: Encoder, training: Training | None) -> None:
        self._record, self._encoder, self._maybe_training = record, encoder, training

    @property
    def model(self) -> RegressionModel:
        return self._training.model

    @property
    def lam(self) -> float:
        return self._record.lam

    @property
    def relax(self) -> float:
        """The refit's share of the fit."""
        return self._record.relax

    @property
    def nobs(self) -> int:
        return self._record.nobs

    @property
    def converged(self) -> bool:
        return self._record.converged

    @property
    def family(self) -> Any:
        """statsmodels' family object."""
        return self._record.family.statsmodels

    @property
    def path(self) -> Path:
        """The penalised fits that led to this one."""
        at: Callable[[float], Any] | None = None if self._maybe_training is None else self._at
        return Path(self._record.path, at, self.lam)

    @property
    def risk(self) -> pd.DataFrame:
        return self.path.risk

    @property
    def active(self) -> list[str]:
        """The labels of the nonzero terms, in the formula's order."""
        return [self._record.terms.labels[term] for term in self._record.active]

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
        return self._labelled(values, pd.Index(names), None)

    @property
    @by_partition
    def fittedvalues(self) -> Any:
        """The fitted means of the rows that were used."""
        return self._labelled(self._record.family.mean(self._eta).copy(), self._used_index, None)

    @property
    @by_partition
    def resid(self) -> Any:
        """The response less its fitted mean."""
        values = self.model.frame.response - self._record.family.mean(self._eta)
        return self._labelled(values, self._used_index, None)

    def predict(self, data: Any = None, which: str = "mean", *, extrapolate: str = "level") -> Any:
        """One prediction for each row of `data`, which by default is the training data.

        Args:
            data: Only the columns of parametric and selected terms are read. A row with a
                missing value there, or one that the fit dropped, gets NaN. For a Dask DataFrame
                the result is lazy.
            which: "mean", "linear" (the linear predictor) or "terms" (a column for each term).
            extrapolate: Beyond the training range a smooth stays "level", goes on "linear",
                or is "nan".
        """
        check_choice("which", which, ("mean", "linear", "terms"))
        check_choice("extrapolate", extrapolate, EXTRAPOLATIONS)
        if data is None and not self._has_rows:
            return on_partitions(
                self, methodcaller("predict", None, which, extrapolate=extrapolate), all_rows=True
            )
        if is_dask(data):
            return self._predict_lazily(data, which, extrapolate)
        rows = self._rows(data)
        if which == "terms":
            return self._term_frame(rows, extrapolate, data is None)
        eta = self._predictor(rows, extrapolate)
        values = self._record.family.mean(eta) if which == "mean" else eta
        return self._labelled(self._spread(values) if data is None else values, rows.index, None)

    def __repr__(self) -> str:
        record = self._record
        size = f"{len(record.active):,} of {len(record.terms):,} smooth terms"
        return f"<{type(self).__name__}: {size}, lambda {record.lam:.4g}, {record.nobs:,} rows>"

    @property
    def _training(self) -> Training:
        if self._maybe_training is None:
            raise DataError("A loaded model holds no training rows, and this needs them.")
        return self._maybe_training

    @property
    def _has_rows(self) -> bool:
        """Whether the training rows are in memory."""
        return self._maybe_training is not None and self.model._given_rows.source is None

    def _bare(self, training: Training | None = None) -> AdditiveResults:
        """Just what it takes to predict, which is light enough to send to workers."""
        bare = object.__new__(type(self))
        AdditiveResults.__init__(bare, self._record, self._encoder, training)
        return bare

    def _predict_lazily(self, data: Any, which: str, extrapolate: str) -> Any:
        from addmod.data.distributed.lazy import map_rows

        names = self._encoder.columns(variables=self._record.needed)
        predict = partial(self._bare().predict, which=which, extrapolate=extrapolate)
        return map_rows(data, names, predict, predict(pd.DataFrame(np.nan, [0], names)))

    def _at(self, lam: float) -> Any:
        training = self._training
        return training.model._at(training.method, training.estimate.solutions, lam)

    def _labelled(self, values: Floats, index: pd.Index, name: str | None) -> Any:
        """Response by row, as a Series or, for a model of several responses, a frame."""
        return pd.Series(values[0], index, name=name, copy=False)

    def _by_term(self, values: Floats, name: str) -> pd.Series:
        everywhere = np.zeros(len(self._record.terms))
        everywhere[self._record.active] = values
        return pd.Series(everywhere, self._labels, name=name)

    @cached_property
    def _labels(self) -> pd.Index:
        return pd.Index(self._record.terms.labels, name="term")

    @property
    def _used_index(self) -> pd.Index:
        frame = self.model.frame
        return frame.index if frame.nobs == len(frame.index) else frame.index[frame.positions]

    def _rows(self, data: Any) -> NewRows:
        """The variables of the active terms: of new rows, or of the used ones for `None`."""
        needed = self._record.needed
        if data is not None:
            return self._encoder.encode(data, variables=needed)
        frame = self.model.frame
        return NewRows(frame.index, frame.covariates[needed], frame.parametric, frame.offset, None)

    def _spread(self, values: Floats) -> Floats:
        """From the used rows to all training rows."""
        frame = self.model.frame
        spread = np.full((*values.shape[:-1], len(frame.index)), np.nan)
        spread[..., frame.positions] = values
        return spread

    def _predictor(self, rows: NewRows, extrapolate: str = "level") -> Floats:
        basis = self._record.basis
        eta = basis.values(np.arange(len(basis) + 1), self._record.coefs, rows, extrapolate)
        return eta if rows.offset is None else eta + rows.offset

    @cached_property
    def _eta(self) -> Floats:
        return self._predictor(self._rows(None))

    def _term_values(self, rows: NewRows, extrapolate: str) -> tuple[list[str], Floats]:
        """Term by response by row. With the intercept, they add up to the linear predictor."""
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

    def _term_frame(self, rows: NewRows, extrapolate: str, training: bool) -> pd.DataFrame:
        labels, values = self._term_values(rows, extrapolate)
        values = self._spread(values) if training else values
        flat = values.reshape(-1, len(rows.index)).T
        return pd.DataFrame(flat, rows.index, self._term_columns(labels), copy=False)

    def _term_columns(self, labels: list[str]) -> pd.Index:
        return pd.Index(labels, name="term")
