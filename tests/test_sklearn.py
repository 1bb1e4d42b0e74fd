"""`am.model`, and the scikit-learn estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import addmod as am
from addmod.sklearn import SpAMClassifier, SpAMRegressor, SpAMSurvival


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((200, 5)), columns=["a", "b", "y", "noise 1", "noise 2"])
    X["g"] = rng.choice(["u", "v"], 200)
    signal = np.sin(6 * X["a"]) + 2 * X["b"] + X["y"] + (X["g"] == "u")
    return X, (signal + 0.2 * rng.standard_normal(200)).rename("out")


@pytest.mark.parametrize(
    ("formula", "options", "name"),
    [
        ("a ~ s(b)", {}, "SpAM"),
        ("a + b ~ s(y)", {}, "CRAM"),
        ("cbind(a, b) ~ s(y)", {"standardize": False}, "CRAM"),
        ("cbind(a, b) ~ s(y)", {"family": "binomial"}, "SpAM"),
        ("s(a) + s(b) ~ s(y)", {}, "CCA"),
        ("~ a + b + y", {"method": "kendall"}, "Graph"),
    ],
)
def test_the_formulas_shape_picks_the_model(data, formula, options, name):
    assert type(am.model(formula, data[0], **options)) is getattr(am, name)


def test_an_option_of_another_model_is_refused(data):
    with pytest.raises(am.OptionError, match=r"am\.spam.*kernel"):
        am.model("a ~ s(b)", data[0], kernel="sobolev")


@parametrize_with_checks([SpAMRegressor(), SpAMClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [SpAMRegressor(lam=0.1), SpAMClassifier(lam=0.1)])
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_the_regressor_is_the_default_fit_on_any_table(data, convert):
    X, y = data
    fitted = SpAMRegressor().fit(convert(X), y)
    expected = am.spam("out ~ s(.)", X.assign(out=y)).fit()
    np.testing.assert_allclose(fitted.predict(convert(X)), expected.predict(X))
    assert list(fitted.feature_names_in_[fitted.get_support()]) == ["a", "b", "y", "g"]
    np.testing.assert_allclose(fitted.feature_importances_, expected.norms)


@pytest.mark.parametrize("left", ["", "~ ", "out ~ ", "`y` ~ "])
def test_a_formula_names_the_columns_and_y_is_the_response(data, left):
    X, y = data
    fitted = SpAMRegressor(left + "s(sqrt(a)) + b + g", kernel="matern", lam=0.01).fit(X, y)
    expected = am.rkhs("out ~ s(sqrt(a)) + b + g", X.assign(out=y), kernel="matern").fit(0.01)
    np.testing.assert_allclose(fitted.predict(X), expected.predict(X))
    assert list(fitted.get_support(indices=True)) == [0, 1, 5]
    assert list(np.flatnonzero(fitted.feature_importances_)) == [0, 1, 5]


def test_a_transformed_response_is_refused(data):
    with pytest.raises(am.FormulaError, match="TransformedTargetRegressor"):
        SpAMRegressor("log(out) ~ s(a)").fit(*data)


def test_pipelines_searches_and_selection_work(data):
    X, y = data[0].drop(columns="g").to_numpy(), data[1]
    pipeline = make_pipeline(StandardScaler(), SpAMRegressor("s(x0) + s(x1)"))
    search = GridSearchCV(pipeline, {"spamregressor__lam": [5.0, 0.01]}, cv=3).fit(X, y)
    assert search.best_params_ == {"spamregressor__lam": 0.01} and search.best_score_ > 0.5
    selection = make_pipeline(SelectFromModel(SpAMRegressor(), threshold=1e-12), LinearRegression())
    assert list(selection.fit(X, y)[0].get_support(indices=True)) == [0, 1, 2]


def test_splits_follow_their_rows_past_zero_weights(data):
    X, y = data
    weights, groups = np.tile([0.0, 1.0, 2.0, 1.0], 50), np.arange(200) // 40
    kept = weights > 0
    expected = SpAMRegressor().fit(X[kept], y[kept], weights[kept], groups[kept]).results_.risk
    for cv in (KFold(5), GroupKFold(5), list(KFold(5).split(X))):
        own_groups = groups if isinstance(cv, GroupKFold) else None
        risk = SpAMRegressor(cv=cv).fit(X, y, weights, own_groups).results_.risk
        np.testing.assert_allclose(risk["cv"], expected["cv"])


@pytest.mark.parametrize("cv", [3, KFold(3), GroupKFold(3)])
def test_groups_stay_whole_in_as_many_folds_as_cv_has(cv):
    rng, site = np.random.default_rng(0), np.arange(300) % 30
    X = pd.DataFrame({"site": pd.Categorical(site), "x": rng.normal(size=300)})
    y = rng.normal(size=30)[site] + rng.normal(0, 0.1, 300)
    results = SpAMRegressor(cv=cv).fit(X, y, groups=site).results_
    assert results.risk["cv"].min() > 0.5 * y.var()
    assert "3-fold" in str(results.summary())


def test_copied_rows_count_as_weights_and_do_not_leak_across_folds(data):
    X, y = data
    counts = np.random.default_rng(1).poisson(2, len(y))
    rows = np.repeat(np.arange(len(y)), counts)
    copied, weighted = SpAMRegressor().fit(X.iloc[rows], y[rows]), SpAMRegressor().fit(X, y, counts)
    np.testing.assert_allclose(copied.predict(X), weighted.predict(X))
    assert list(copied.get_support(indices=True)) == [0, 1, 2, 5]


def test_replicates_of_a_design_are_not_taken_for_copies():
    rng = np.random.default_rng(2)
    X = rng.integers(0, 4, (300, 2))
    assert SpAMClassifier(lam=0.01).fit(X, rng.random(300) < X[:, 0] / 4).results_.nobs == 300


def test_missing_values_get_a_level_or_an_error(data):
    X, y = data
    gappy = X.assign(a=X["a"].mask(X.index < 20))
    for estimator in SpAMRegressor(), SpAMRegressor("s(a) + b", missing="level"):
        assert np.isfinite(estimator.fit(gappy, y).predict(gappy)).all()
        assert estimator.results_.nobs == 200
    for estimator in SpAMRegressor(missing="raise"), SpAMRegressor("s(a) + b"):
        with pytest.raises(am.DataError, match="'a'"):
            estimator.fit(gappy, y)
    with pytest.raises(am.DataError, match="NaN in 'a'"):
        SpAMClassifier(lam=0.01).fit(X, y > y.median()).predict(gappy)


def test_two_classes_give_the_logistic_fit(data):
    X, labels = data[0], np.where(data[1] > 2, "high", "low")
    fitted = SpAMClassifier(lam=0.02).fit(X, labels)
    expected = am.spam("out ~ s(.)", X.assign(out=labels), family="binomial").fit(0.02)
    np.testing.assert_allclose(fitted.predict_proba(X)[:, 1], expected.predict(X))


@pytest.mark.parametrize("family", [None, "binomial"])
def test_three_species_are_told_apart(family):
    penguins = am.datasets.load("penguins").dropna()
    X, y = penguins.drop(columns="species"), penguins["species"]
    fitted = SpAMClassifier(family=family).fit(X[::2], y[::2])
    names = fitted.results_ if family else fitted.results_.classes
    assert list(names) == list(fitted.classes_) == sorted(set(y))
    assert fitted.score(X[1::2], y[1::2]) > 0.95
    np.testing.assert_allclose(fitted.predict_proba(X).sum(axis=1), 1)


def test_ratings_keep_their_order_though_classes_are_sorted(data):
    X, y = data[0], pd.qcut(data[1], 3, ["low", "middle", "high"])
    fitted = SpAMClassifier("s(a) + b", family="ordinal").fit(X, y)
    expected = am.spam("out ~ s(a) + b", X.assign(out=y), family="ordinal").fit().predict(X)
    np.testing.assert_allclose(fitted.predict_proba(X), expected[["high", "low", "middle"]])
    with pytest.raises(am.DataError, match="no order"):
        fitted.fit(X, y.astype(str))


def test_survival_takes_two_columns_or_a_structured_array(data):
    X, random = data[0], np.random.default_rng(1)
    y = pd.DataFrame(
        {"time": random.exponential(np.exp(-data[1])), "dead": random.random(200) < 0.8}
    )
    expected = am.spam("Surv(time, dead) ~ s(.)", X.join(y)).fit()
    for target in y, y[["dead", "time"]].to_records(index=False):
        fitted = SpAMSurvival().fit(X, target)
        np.testing.assert_allclose(fitted.predict(X), expected.predict(X, "linear"))
        assert fitted.score(X, target) == pytest.approx(expected.concordance)
    np.testing.assert_allclose(fitted.predict_survival(X, [0.1]), expected.survival(X, [0.1]))
    assert cross_val_score(SpAMSurvival(), X, y, cv=3).min() > 0.65


def test_pairs_and_the_averaged_fit_reach_the_estimators(data):
    X, y = data
    y = y + 8 * (X["noise 1"] - 0.5) * (X["noise 2"] - 0.5)
    paired = SpAMRegressor("s(.) + ti(.)", family="t").fit(X, y)
    assert "ti(noise 1, noise 2)" in paired.results_.active
    assert paired.get_support().all()
    averaged = am.spam("out ~ s(.)", X.assign(out=y)).fit(sparse=False)
    np.testing.assert_allclose(SpAMRegressor(sparse=False).fit(X, y).predict(X), averaged.predict())
