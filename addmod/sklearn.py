"""Sparse additive models as scikit-learn estimators. They need the `sklearn` extra."""

from __future__ import annotations

import re
import warnings
from itertools import chain
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy.special import log_expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from addmod.arrays import Floats, Ints
from addmod.data.copies import find_copies
from addmod.data.folds import Grouped, factorize_labels
from addmod.errors import DataError, FormulaError, OptionError, check_choice
from addmod.families.base import Family
from addmod.families.registry import as_family
from addmod.families.risk_sets import with_slots
from addmod.formula.tables import open_table
from addmod.formula.wording import listing
from addmod.models.pca.transformer import NonparanormalPCA
from addmod.models.rkhs.model import RKHS
from addmod.models.spam.results import SpAMResults
from addmod.models.sparse_additive import SpAM
from addmod.models.survival.concordance import concordance

__all__ = ["NonparanormalPCA", "SpAMClassifier", "SpAMRegressor", "SpAMSurvival"]

_LEFT_SIDE = re.compile(r"\s*(?:`([^`]+)`|([\w.]*))\s*~")
_COLUMNS_TRIED_FIRST = 5


class _SpAMEstimator(BaseEstimator):
    def __init__(
        self,
        formula: str | None = None,
        *,
        family: Any = None,
        kernel: Any = None,
        sparse: bool = True,
        lam: float | None = None,
        criterion: str = "cv",
        relax: float | None = None,
        cv: Any = 5,
        missing: str = "auto",
        context: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.formula = formula
        self.family = family
        self.kernel = kernel
        self.sparse = sparse
        self.lam = lam
        self.criterion = criterion
        self.relax = relax
        self.cv = cv
        self.missing = missing
        self.context = context
        self.random_state = random_state
        self.n_jobs = n_jobs

    def get_support(self, indices: bool = False) -> np.ndarray:
        """Which columns the predictions depend on: a mask, or their positions."""
        check_is_fitted(self)
        return np.flatnonzero(self.support_) if indices else self.support_.copy()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing != "raise"
        return tags

    def _target(self, X: Any, y: Any, dtype: Any) -> np.ndarray:
        if y is None:
            raise DataError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        y = check_array(y, ensure_2d=False, dtype=dtype, input_name="y", estimator=self)
        check_consistent_length(X, y)
        return column_or_1d(y, warn=True)

    def _table(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """A frame keeps its names and types. The columns of an array are x0, x1, and so on."""
        if nw.dependencies.is_into_dataframe(X):
            if not isinstance(X, pd.DataFrame):
                table = open_table(X)
                X = pd.DataFrame({name: table.array(at) for at, name in enumerate(table.names)})
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            finite = "allow-nan" if self.missing != "raise" else True
            options: Any = {"ensure_all_finite": finite, "ensure_min_samples": 2 if reset else 1}
            X = pd.DataFrame(
                validate_data(self, X, reset=reset, dtype=float, **options), copy=False
            )
        return X.set_axis(self._names(), axis=1).set_axis(pd.RangeIndex(len(X), name="row"))

    def _names(self) -> list[str]:
        numbered = (f"x{at}" for at in range(self.n_features_in_))
        return list(getattr(self, "feature_names_in_", numbered))

    def _formula(self, table: pd.DataFrame) -> tuple[str, str]:
        """The right-hand side, and the name that `y` takes."""
        text = "s(.)" if self.formula is None else self.formula
        left = _LEFT_SIDE.match(text) if isinstance(text, str) else None
        if not isinstance(text, str) or (left is None and "~" in text.split("`")[0]):
            raise FormulaError(
                'formula must be a right-hand side, such as "s(a) + b". The response is y as '
                "given: to transform it, use TransformedTargetRegressor."
            )
        name = left and (left[1] or left[2])
        if not name:
            name = "y"
            while name in table:
                name += "_"
        return text[left.end() if left else 0 :].strip(), name

    def _fit_each(
        self, table: pd.DataFrame, y: Any, responses: Any, family: Any, weights: Any, groups: Any
    ) -> list[SpAMResults]:
        check_choice("missing", self.missing, ("auto", "level", "raise"))
        right, name = self._formula(table)
        kind = as_family(family)
        names = [name, f"{name} event"][: 1 + kind.needs_all_rows]
        left = ", ".join(f"`{each}`" for each in names)
        formula = f"Surv({left}) ~ {right}" if kind.needs_all_rows else f"{left} ~ {right}"
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        rows, weights, folds = self._rows_and_folds(table, y, weights, groups, kind)
        table, fits = table.drop(columns=names, errors="ignore").iloc[rows], []
        options = {"family": family, "weights": weights}
        options |= {"missing": self.missing, "context": self.context}
        options |= {} if self.kernel is None else {"kernel": self.kernel}
        tuning = {"criterion": self.criterion, "relax": self.relax, "n_jobs": self.n_jobs}
        tuning |= {} if self.sparse is True else {"sparse": self.sparse}
        for response in responses:
            own = pd.DataFrame(response).iloc[rows].set_axis(names, axis=1)
            data = pd.concat([table, own.set_axis(table.index)], axis=1)
            model: Any = (SpAM if self.kernel is None else RKHS)(formula, data, **options)
            if "missing" in model.frame.dropped:
                gaps = table.columns[table.iloc[~model.frame.used].isna().any().to_numpy()]
                read = gaps.intersection(model.frame.encoder.columns())
                raise DataError(
                    f"X has NaN in {listing(list(read))}. Impute missing values first, or pass "
                    'missing="level".'
                )
            fits.append(model.fit(self.lam, folds=folds, seed=seed, **tuning))
        self._set_support(fits)
        return fits

    def _rows_and_folds(
        self, table: pd.DataFrame, y: Any, weights: Any, groups: Any, family: Family
    ) -> tuple[Ints, Floats | None, Any]:
        """The rows that remain once copies are merged, their weights, and a model's `folds=`."""
        folds, splits, apart = self.cv, [], []
        if groups is not None:
            check_consistent_length(y, groups)
            apart.append(factorize_labels(np.asarray(groups), "groups")[0])
        if not isinstance(folds, Integral):
            splitter = check_cv(folds, y, classifier=is_classifier(self))
            with warnings.catch_warnings():  # `Grouped` heeds the groups if the splitter does not.
                warnings.filterwarnings("ignore", "The groups parameter is ignored")
                splits = list(splitter.split(table, y, groups))
            splits = [[np.isin(np.arange(len(y)), rows) for rows in pair] for pair in splits]
        rows: Ints = np.arange(len(y))
        if family.weights_count_copies:
            rows, weights = _merge_copies(table, y, weights, [*apart, *chain(*splits)])
        if not isinstance(folds, Integral):
            folds = [(train[rows], test[rows]) for train, test in splits]
        return rows, weights, folds if groups is None else Grouped(apart[0][rows], folds)

    def _set_support(self, fits: list[SpAMResults]) -> None:
        squares = pd.Series(0.0, self._names())
        used = pd.Series(False, squares.index)
        for fit in fits:
            frame = fit.model.frame
            terms, encoder = fit.terms, fit.encoder
            read = np.column_stack([terms.variable, terms.partner, terms.by])
            for own in np.flatnonzero(np.isin(terms.labels, fit.active)):
                variables = read[own][read[own] >= 0]
                columns = encoder.columns(variables=variables, parametric=False)
                used[columns] = True
                squares[columns] += fit.norms[terms.labels[own]] ** 2
            columns = encoder.columns(variables=np.zeros(0, np.int64))
            used[columns] = True
            if frame.parametric_terms:
                parts = fit.predict(which="terms")
                together = sum(parts[label].to_numpy() for label in frame.parametric_terms)
                squares[columns] += np.nanvar(together, axis=0).mean()
        self.support_ = used.to_numpy(copy=True)
        self.feature_importances_ = np.sqrt(squares.to_numpy() / len(fits))

    def _predictions(self, fits: list[SpAMResults], X: Any, which: str) -> Floats:
        """Row by fit, or by class."""
        table = self._table(X, reset=False)
        values = np.column_stack([fit.predict(table, which) for fit in fits])
        if np.isnan(values).any():
            row = int(np.isnan(values).any(axis=1).argmax())
            names = table.columns[table.iloc[row].isna().to_numpy() & self.support_]
            raise DataError(
                f"Row {row} of X has NaN in {', '.join(map(repr, names[:3])) or 'a term'}, for "
                "which the fit has no missing level. Impute missing values first."
            )
        return values


class SpAMRegressor(RegressorMixin, _SpAMEstimator):
    """A sparse additive model of a number.

    Args:
        formula: The right-hand side, by default `"s(.)"`. An array's columns are x0, x1, ...
            `"s(.) + ti(.)"` also searches all pairs.
        family: As for `addmod.spam`, such as "poisson", or "t" for a response with outliers.
        kernel: If given, the model is `addmod.rkhs` with this kernel.
        lam: As for a model's `fit`, as are `sparse`, `criterion`, `relax` and `n_jobs`.
        cv: The number of folds, a splitter, or a list of splits.
        missing: "level" gives missing values their own level, "auto" does so only in the columns
            of `s(.)`, and "raise" nowhere. Any other missing value is an error.
        context: Functions, values and smoothers that the formula names.
        random_state: Sets the folds.

    Attributes:
        results_: The fit, with its summary, plots and inference.
        support_: Which columns the predictions depend on.
        feature_importances_: By column: the root mean square of the terms that read it.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> SpAMRegressor:
        """Rows with one label in `groups` share a fold."""
        table = self._table(X, reset=True)
        y = self._target(table, y, float)
        weights = _weights(sample_weight, y)
        family = "gaussian" if self.family is None else self.family
        if not as_family(family).adds_over_rows:
            raise OptionError(f"For family={family!r}, use SpAMClassifier or SpAMSurvival.")
        (self.results_,) = self._fit_each(table, y, [y], family, weights, groups)
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self._predictions([self.results_], X, "mean")[:, 0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = not as_family(self.family or "gaussian").allows_negative
        return tags


class SpAMClassifier(ClassifierMixin, _SpAMEstimator):
    """A sparse additive model of a class. The arguments are those of `SpAMRegressor`.

    By default two classes get a logistic model, and more a multinomial one. `family` may also be
    "ordinal" or "ordinal_probit", for numbers or an ordered categorical; or "binomial", which fits
    each class against the rest, as a `kernel` does.

    Attributes:
        classes_: The labels, sorted.
        results_: The fit or, where each of several classes has its own, a dict of them by class.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> SpAMClassifier:
        """Rows with one label in `groups` share a fold."""
        table, dtype = self._table(X, reset=True), getattr(y, "dtype", None)
        y = self._target(table, y, None)
        check_classification_targets(y)
        weights = _weights(sample_weight, y)
        self.classes_ = np.unique(y if weights is None else y[weights > 0])
        if len(self.classes_) < 2:
            raise DataError("y has only one class, among the rows that have weight.")
        usual = "multinomial" if len(self.classes_) > 2 and self.kernel is None else "binomial"
        family = usual if self.family is None else self.family
        check_choice("family", family, ("binomial", "multinomial", "ordinal", "ordinal_probit"))
        if family == "binomial":
            fitted = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
            responses: Any = (1.0 * (y == label) for label in fitted)
        else:
            responses = [_labelled_classes(y, self.classes_, dtype)]
        fits = self._fit_each(table, y, responses, family, weights, groups)
        self.results_: Any = fits[0] if len(fits) == 1 else dict(zip(fitted.tolist(), fits))
        return self

    def decision_function(self, X: Any) -> Floats:
        """The log odds of the second class or, with more than two, a score for each."""
        check_is_fitted(self)
        if isinstance(self.results_, dict):
            return self._predictions(list(self.results_.values()), X, "linear")
        if self.results_.kind not in ("multinomial", "ordinal"):
            return self._predictions([self.results_], X, "linear")[:, 0]
        places = self.results_.classes.get_indexer([str(label) for label in self.classes_])
        logs = np.log(np.maximum(self._predictions([self.results_], X, "mean")[:, places], 1e-300))
        return logs if len(places) > 2 else logs[:, 1] - logs[:, 0]

    def predict_proba(self, X: Any) -> Floats:
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return softmax(np.column_stack([0 * scores, scores]), axis=1)
        return softmax(log_expit(scores) if isinstance(self.results_, dict) else scores, axis=1)

    def predict(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return self.classes_[1 * (scores > 0) if scores.ndim == 1 else scores.argmax(axis=1)]


class SpAMSurvival(_SpAMEstimator):
    """A sparse additive Cox model. The arguments are those of `SpAMRegressor`.

    `y` has two columns, the time and then the event, or is a structured array of scikit-survival.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> SpAMSurvival:
        """Rows with one label in `groups` share a fold."""
        table, y = self._table(X, reset=True), _times_and_events(y)
        check_consistent_length(table, y)
        family = check_choice("family", self.family or "cox", ("cox",))
        weights = _weights(sample_weight, y[:, 0])
        (self.results_,) = self._fit_each(table, y[:, 1], [y], family, weights, groups)
        return self

    def predict(self, X: Any) -> Floats:
        """The log of the relative hazard, so that a higher value means an earlier event."""
        check_is_fitted(self)
        return self._predictions([self.results_], X, "linear")[:, 0]

    def predict_survival(self, X: Any, times: Any) -> Floats:
        """Row by time: the chance of no event by then."""
        check_is_fitted(self)
        results: Any = self.results_
        return results.survival(self._table(X, reset=False), times).to_numpy()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's concordance."""
        risk, y = self.predict(X), _times_and_events(y)
        check_consistent_length(risk, y)
        weights = _weights(sample_weight, risk)
        strata = self.results_.encoder.strata_of(open_table(self._table(X, reset=False)))
        response = with_slots(np.vstack([y.T, strata]))
        return concordance(response, risk, np.ones(len(y)) if weights is None else weights).estimate

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _labelled_classes(y: np.ndarray, classes: np.ndarray, dtype: Any) -> pd.Categorical:
    """They have an order if they are numbers, or came with one."""
    is_given = isinstance(dtype, pd.CategoricalDtype) and bool(dtype.ordered)
    order = classes[np.argsort(dtype.categories.get_indexer(classes))] if is_given else classes
    codes = np.maximum(pd.Index(order).get_indexer(y), 0)  # Any other label has no weight.
    labels = [str(label) for label in order]
    return pd.Categorical.from_codes(codes, labels, is_given or y.dtype.kind in "biuf")


def _times_and_events(y: Any) -> Floats:
    if names := getattr(getattr(y, "dtype", None), "names", None):
        y = np.column_stack([y[name] for name in sorted(names, key=lambda n: y[n].dtype == bool)])
    y = np.asarray(y, float)
    if (
        y.ndim != 2
        or y.shape[1] != 2
        or np.isnan(y[:, 0]).any()
        or not np.isin(y[:, 1], (0, 1)).all()
    ):
        raise DataError("y must have two full columns: the time, and then an event of 0 or 1.")
    return y


def _merge_copies(
    table: pd.DataFrame, y: np.ndarray, weights: Floats | None, apart: list[np.ndarray]
) -> tuple[Ints, Floats | None]:
    """One of each set of copied rows, and their total weights. Rows that differ in `apart` stay.

    They come in an order set by their content, so that not even rounding tells copies from weights.
    """
    rows = np.arange(len(y)) if weights is None else np.flatnonzero(weights)

    def hashes(columns: pd.DataFrame) -> Ints:
        return pd.util.hash_pandas_object(columns.iloc[rows], index=False).to_numpy().view(np.int64)

    if pd.Index(hashes(table.iloc[:, :_COLUMNS_TRIED_FIRST])).is_unique:
        return np.arange(len(y)), weights
    if find_copies(covariates := hashes(table), y[rows]) is None:
        return np.arange(len(y)), weights
    keys = [covariates, pd.factorize(y[rows], sort=True)[0], *(each[rows] for each in apart)]
    _, first, copy_of = np.unique(keys, return_index=True, return_inverse=True, axis=1)
    totals = np.bincount(copy_of.ravel(), None if weights is None else weights[rows])
    return rows[first], totals.astype(float)


def _weights(sample_weight: Any, y: np.ndarray) -> Floats | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, float)
    if weights.shape not in ((), y.shape):
        raise DataError(f"sample_weight has shape {weights.shape}, but there are {len(y)} rows.")
    if not (weights >= 0).all() or not weights.any():
        raise DataError("sample_weight must be zero or more in every row, and not zero in all.")
    return np.broadcast_to(weights, y.shape)
