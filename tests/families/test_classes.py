import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import addmod as am
from addmod.engine import likelihood
from tests.families.samples import table


def test_multinomial_matches_r_and_statsmodels(data, r_values):
    from statsmodels.formula.api import mnlogit

    results = am.spam("kind ~ a + b + g", data, family="multinomial", weights="count").fit()
    theirs = r_values["multinomial"]
    assert_allclose(results.params.T, theirs["coef"], atol=1e-5)
    assert_allclose(results.bse.T, theirs["se"], rtol=1e-5)
    assert results.aic == pytest.approx(theirs["aic"])
    results = am.spam("rating ~ a + b", data, family="multinomial").fit()
    theirs = mnlogit("rating ~ a + b", data).fit(disp=False)
    for name in "params", "bse", "pvalues", "llf", "llnull", "df_model":
        assert_allclose(getattr(results, name), getattr(theirs, name), atol=1e-5)
    assert_allclose(results.cov_params(), theirs.cov_params(), atol=1e-7)
    assert list(results.predict(data).columns) == [0, 1, 2, 3]


@pytest.mark.parametrize("family", ["ordinal", "ordinal_probit"])
def test_ordinal_matches_polr(family, data, r_values):
    results = am.spam("rating ~ a + b + g", data, family=family, weights="count").fit()
    theirs, cuts = r_values[family], results.thresholds
    assert_allclose([*results.params, *cuts["estimate"]], theirs["coef"], atol=1e-5)
    assert_allclose([*results.bse, *cuts["std_err"]], theirs["se"], rtol=1e-4)
    assert_allclose(results.predict(data[:3]), theirs["chances"], atol=1e-6)
    assert results.aic == pytest.approx(theirs["aic"])


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_two_classes_are_logistic_regression(family, data):
    ours, theirs = (am.spam("event ~ a + g", data, family=f).fit() for f in (family, "binomial"))
    found = ours.get_prediction(data).summary_frame().tail(len(data))
    expected = theirs.get_prediction(data).summary_frame()
    assert_allclose(found.iloc[:, :4], expected.iloc[:, :4], rtol=1e-5)
    rows = data.assign(a=1.0), data.assign(a=0.0)
    found, expected = (each.contrast(*rows, "mean", average=True) for each in (ours, theirs))
    assert_allclose(found.iloc[-1, :4].astype(float), expected.iloc[0, :4], rtol=1e-5)


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_errors_of_probabilities_in_a_saturated_model_are_those_of_shares(family, data):
    results = am.spam("rating ~ 1", data, family=family).fit()
    shares = data["rating"].value_counts(normalize=True).sort_index()
    errors = results.get_prediction(data[:1]).se_mean.iloc[0]
    assert_allclose(errors, np.sqrt(shares * (1 - shares) / len(data)), rtol=1e-5)


def test_the_fit_does_not_depend_on_which_class_comes_first(data):
    balanced = data.groupby("kind").head(70)
    renamed = balanced.assign(kind=balanced["kind"].replace({"x": "zz"}))[::-1]
    first, second = (
        am.spam("kind ~ s(a) + s(b) + s(c) + g", own, family="multinomial").fit().predict(data)
        for own in (balanced, renamed)
    )
    assert_allclose(first, second[["zz", "y", "z"]], atol=1e-8)


def test_effects_add_up_over_the_classes(data):
    results = am.spam("kind ~ s(a) + s(b) + g", data, family="multinomial").fit()
    assert_allclose(results.effect("s(a)").groupby("x")["estimate"].sum(), 0, atol=1e-12)
    for term in "s(a)", "g":
        chances = results.effect(term, scale="mean")
        assert_allclose(chances.groupby("x", observed=True)["estimate"].sum(), 1)
        assert chances.eval("0 < lower < estimate < upper < 1").all()


def test_solving_class_by_class_gives_the_same_optimum(data, monkeypatch):
    model = am.spam("rating ~ s(a, keep=True, df=4) + g", data, family="multinomial")
    whole = model.fit()
    monkeypatch.setattr(likelihood, "pays_to_join", lambda *_: False)
    apart = model.fit()
    assert_allclose(apart.predict(), whole.predict(), atol=1e-5)
    assert_allclose(apart.bse, whole.bse, rtol=1e-4)


def test_a_class_of_three_rows(data):
    own = data.assign(kind=data["kind"].mask(data.index < 3, "rare"))
    model = am.spam("kind ~ s(a) + s(b) + s(c)", own, family="multinomial")
    for results in model.fit(), model.fit(relax=0):
        assert {"s(a)", "s(b)"} <= set(results.active)
        assert results.predict()["rare"].mean() == pytest.approx(0.01, abs=1e-3)


def test_thirty_classes():
    random, data = np.random.default_rng(0), table(1500)
    utility = data[["a", "b"]].to_numpy() @ random.normal(0, 1.5, (2, 30))
    data["y"] = (utility + random.gumbel(size=utility.shape)).argmax(axis=1)
    results = am.spam("y ~ s(a) + s(b) + s(c) + s(d)", data, family="multinomial").fit()
    truth = np.exp(utility) / np.exp(utility).sum(axis=1, keepdims=True)
    assert results.active == ["s(a)", "s(b)"]
    assert (truth * np.log(truth / results.predict())).sum(axis=1).mean() < 0.05


def test_wide_separable_classes_get_confident_probabilities():
    random, y = np.random.default_rng(0), np.arange(160) % 4
    data = pd.DataFrame(random.normal(size=(4, 120))[y] + random.normal(size=(160, 120)))
    data = data.add_prefix("x").assign(y=y)
    chances = am.spam("y ~ s(.)", data[:80], family="multinomial").fit().predict(data[80:])
    assert -np.log(chances.to_numpy()[np.arange(80), y[80:]]).mean() < 0.15


def test_the_order_of_ratings_never_comes_from_the_alphabet(data):
    labels = np.array(["poor", "fair", "good", "best"])
    own = data.assign(label=labels[data["rating"]])
    with pytest.raises(am.DataError, match="have no order"):
        am.spam("label ~ a", own, family="ordinal")
    own["label"] = pd.Categorical(own["label"], [*labels[:2], "unused", *labels[2:]], ordered=True)
    named, numbered = (
        am.spam(f"{y} ~ a", own, family="ordinal").fit() for y in ("label", "rating")
    )
    assert list(named.predict().columns) == list(labels)
    assert_allclose(named.predict(), numbered.predict())


def test_odds_that_are_not_proportional_are_found():
    data, random = table(800), np.random.default_rng(1)
    noise = random.logistic(size=800) * np.exp(0.6 * data["c"])
    data["rating"] = np.digitize(data["a"] + noise, [-1.5, 0, 1.5])
    pvalues = (
        am.spam("rating ~ s(a) + c", data, family="ordinal").fit().check_proportional()["pvalue"]
    )
    assert pvalues["c"] < 1e-4 < 0.01 < pvalues["s(a)"]


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("kind ~ a", None, '"multinomial", or family="ordinal"'),
        ("y ~ a", "multinomial", "300 different values"),
        ("I(0 * rating) ~ a", "ordinal", "one class"),
        ("kind ~ a + offset(b)", "multinomial", "offset has no meaning"),
    ],
)
def test_bad_responses_are_refused(formula, family, message, data):
    with pytest.raises(am.AddmodError, match=message):
        am.spam(formula, data, family=family)


def test_folds_may_lack_a_rating(data):
    own = data.assign(rating=[1.5, 9, -1, *data["rating"][3:]])
    model = am.spam("rating ~ s(a) + s(b)", own, family="ordinal")
    assert model.fit(relax=0).active == ["s(a)", "s(b)"]
    assert model.fit().validate().scores.loc["explained", "estimate"] > 0


def test_ratings_that_a_column_sorts_have_no_errors(data):
    own = data.assign(rating=np.digitize(data["a"], [-0.5, 0.3]))
    assert np.isnan(am.spam("rating ~ a + b", own, family="ordinal").fit().bse["a"])
