"""Diagnostics, the summary, and what a saved fit can still do."""

# ruff: noqa: F811
import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import addmod as am
from benchmarks.scenarios import Scenario
from tests.inference.conftest import fitted, mixed  # noqa: F401


def test_concurvity_is_an_adjusted_r_squared():
    data = Scenario(200, 3, 0.8, (("line", 1.0),) * 3, gap=1).draw(0).data
    table = am.spam('y ~ s(., bs="linear")', data).fit().concurvity()
    expected = sm.OLS(data.x1, sm.add_constant(data[["x0", "x2"]])).fit().rsquared_adj
    assert_allclose(table.concurvity["s(x1)"], expected, atol=0.005)
    assert table.nearest["s(x0)"] == "s(x1)"
    assert_allclose(table.with_nearest["s(x0)"], data.x0.corr(data.x1) ** 2, atol=0.005)


def test_the_summary_flags_a_near_copy():
    data = Scenario(300, 6, 0.0, (("wave", 1.0),)).draw(0).data
    assert "concurvity" not in str(am.spam("y ~ s(.)", data).fit().summary())
    data["x5"] = 0.99 * data.x0 + 0.141 * data.x5
    summary = str(am.spam("y ~ s(.)", data).fit().summary())
    assert re.search(r"s\(x[05]\) with (dropped )?s\(x[05]\)", summary)


@pytest.mark.parametrize(("frequency", "least", "most"), [(3, 0, 3), (30, 20, 20)])
def test_check_k_holds_its_level_and_finds_a_fast_wave(frequency, least, most):
    rejections = 0
    for seed in range(20):
        random = np.random.default_rng(seed)
        data = pd.DataFrame(random.uniform(size=(300, 2)), columns=["a", "b"])
        data["y"] = np.sin(frequency * data.a) + 3 * data.a + data.b + random.normal(size=300) / 2
        rejections += am.spam("y ~ s(., keep=True, k=10)", data).fit().check_k().pvalue.min() < 0.05
    assert least <= rejections <= most


def test_calibration_adds_up():
    data = replace(Scenario(400, 4), noise="binomial").draw(0).data
    results = am.spam("y ~ s(.)", data, family="binomial").fit(lam=0.02, relax=1)
    table = results.calibration()
    assert table["count"].tolist() == [40] * 10
    assert_allclose(table.observed.mean(), data.y.mean())
    assert table.predicted.between(table.lower, table.upper).sum() >= 8


def test_only_a_summary_with_inference_has_tests(fitted):
    plain, tested = str(fitted.summary()), str(fitted.summary(inference=True))
    assert "p-value" not in plain
    assert "curved" in plain
    assert tested.count("<0.001") >= 4


def test_a_summary_gives_the_coefficient_that_allows_for_dropped_confounders(tmp_path):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(300, 10))).add_prefix("z")
    confounder = data.iloc[:, :4].sum(axis=1)
    data["x"] = confounder / 2 + 0.7 * random.normal(size=300)
    data["y"] = 0.5 * data.x + 0.12 * confounder + random.normal(size=300)
    results = am.spam("y ~ x + s(.)", data).fit()
    tested = results.inference().loc["x"]
    assert results.params["x"] - tested["coef"] > tested["std_err"]
    results.save(tmp_path / "fit")
    for fit in results, am.load(tmp_path / "fit"):
        shown = fit.summary().tables[1].block.frame.loc["x"]
        assert_allclose(shown, tested[["coef", "std_err", "lower", "upper"]])
        assert f"{tested['coef']:.4f} (" in str(am.compare([fit]))


def test_terms_are_sorted_by_their_size_and_only_a_given_k_is_lowered():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.integers([3, 6, 30], size=(900, 3)), columns=["a", "b", "rare"])
    data["rare"] = np.where(data.rare == 0, "yes", "no")
    data["y"] = 0.3 * data.a + 0.4 * data.b + 3 * (data.rare == "yes") + random.normal(size=900)
    results = am.spam("y ~ s(.)", data).fit()
    summary = results.summary()
    assert results.norms.idxmax() == "s(b)"
    assert list(summary.tables[-1].block.frame.index) == ["s(rare)", "s(b)", "s(a)"]
    assert "lowered" not in str(summary) and "three values: s(a)." in str(summary)
    assert "s(b) to 6" in str(am.spam("y ~ s(b, k=8)", data).fit().summary())


def test_a_missing_level_is_not_counted_as_a_knot():
    data = Scenario(300, 1, 0.0, (("wave", 1.0),)).draw(0).data
    data.loc[:20, "x0"] = np.nan
    assert "up to 7 knots" in am.spam("y ~ s(x0, k=7)", data, missing="level").fit().methods()


def test_a_cox_model_is_named_and_compared_by_its_own_facts():
    data = Scenario(200, 2).draw(0).data.eval("t = exp(y)").assign(g=[0, 1] * 100, event=1)
    results = am.spam("Surv(t, event) ~ x0 + strata(g)", data).fit()
    assert "a Cox model" in results.methods() and "stratified by g." in results.methods()
    table = str(am.compare([results]))
    assert "Concordance" in table and "Dispersion" not in table


def test_a_wide_summary_stays_one_screen_and_its_file_small(tmp_path):
    model = am.spam("y ~ s(.)", Scenario(200, 1000).draw(0).data)
    results = model.fit(lam=0.1)
    assert len(results.active) > 60
    assert len(str(results.summary()).splitlines()) < 55
    for fit in results, model.fit():
        fit.save(tmp_path / "fit")
        assert (tmp_path / "fit").stat().st_size < 2e6
    with pytest.raises(am.DataError, match="simultaneous"):
        am.load(tmp_path / "fit").effect("x0", simultaneous=True)


def test_rounding_a_large_covariance_keeps_the_errors_even_of_near_copies(monkeypatch):
    data = Scenario(300, 100).draw(0).data
    data["x99"] = data.x0 + 0.02 * data.x99
    model = am.spam("y ~ s(.)", data)

    def errors(fit):
        difference = fit.contrast(data[:150], data[150:]).std_err
        return np.append(fit.get_prediction(data).se_mean, difference)

    rounded = errors(model.fit(lam=0.04))
    monkeypatch.setattr("addmod.models.spam.compact._MOST_EXACT", np.inf)
    assert 0 < np.abs(rounded / errors(model.fit(lam=0.04)) - 1).max() < 2e-3


@pytest.mark.parametrize("formula", [None, "y ~ s(a, keep=True) + g"])
def test_a_loaded_fit_gives_the_same_answers(fitted, mixed, formula, tmp_path):
    results = am.spam(formula, mixed, weights="weight").fit() if formula else fitted
    results.save(tmp_path / "fit")
    for copy in am.load(tmp_path / "fit"), pickle.loads(pickle.dumps(results)):
        assert str(copy.summary()) == str(results.summary())
        assert all(copy.effect(term).equals(results.effect(term)) for term in copy.norms.index)
        tables = (each.get_prediction(mixed).summary_frame() for each in (copy, results))
        pd.testing.assert_frame_equal(*tables, check_exact=True)
    with pytest.raises(am.AddmodError, match="no training rows"):
        am.load(tmp_path / "fit").stability()


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("constant ~ s(a) + s(b) + z", "gaussian"),
        ("constant ~ s(a, keep=True) + z", "gaussian"),
        ("constant ~ s(a) + s(b)", "poisson"),
        ("w ~ s(a) + s(constant)", "gaussian"),
        ("w ~ 0 + s(a)", "gaussian"),
        ("y ~ 1", "gaussian"),
        ("h ~ z + g", "binomial"),
    ],
)
def test_everything_works_with_nothing_to_find(mixed, formula, family, tmp_path):
    results = am.spam(formula, mixed.assign(constant=3.0), family=family).fit()
    assert not (results.inference().pvalue.drop("Intercept", errors="ignore") < 0.01).any()
    assert np.isfinite(results.get_prediction().summary_frame()).all(axis=None)
    assert all(np.isfinite(results.effect(term)).all(axis=None) for term in results.norms.index)
    assert len(results.stability(pairs=1)) == len(results.norms)
    assert len(results.concurvity()) == len(results.active)
    assert not (results.check_k().pvalue < 0.01).any()
    assert results.calibration()["count"].sum() == results.nobs
    assert "nan" not in f"{results.summary(inference=True)}{am.compare([results])}"
    assert results.methods().startswith("We fitted")
    results.save(tmp_path / "fit")


@pytest.fixture(scope="module")
def claims():
    random, n = np.random.default_rng(1), 500
    data = pd.DataFrame(random.uniform(0.2, 1, (n, 4)), columns=["a", "b", "years", "z"])
    data["claims"] = random.poisson(data.years * np.exp(2 * data.a + 0.5 * data.z))
    data.loc[:19, "b"] = np.nan
    formula = "claims ~ s(a) + s(b) + z + offset(log(years))"
    return am.spam(formula, data, family="poisson").fit(), data.dropna()


def test_a_summary_gives_ratios_events_and_sizes(claims):
    results, data = claims
    facts, parametric, smooth = (table.data for table in results.summary(exp=True).tables)
    assert ["Events", f"{data.claims.sum():,}"] in facts
    assert parametric[0][1] == "rate ratio"
    expected = np.exp(results.inference().loc["z", ["coef", "lower", "upper"]])
    assert_allclose(np.array(parametric[2][1:4], float), expected, atol=1e-3)
    size = np.exp(np.ptp(results.predict(data, "terms")["s(a)"].quantile([0.05, 0.95])))
    assert float(smooth[1][1]) == pytest.approx(size, abs=0.01)
    assert smooth[1][3] == "linear, rising"


def test_a_report_has_ratios_scores_and_a_full_methods_paragraph(claims, tmp_path):
    results, data = claims
    results.report(tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text()
    for part in "rate ratio", "Events", "gini", "5-fold", "offset was log(years)", "Holm":
        assert part in page
    assert "Rows left out: 20" in results.methods()
    results.report(tmp_path / "fit.html", test=data.head(99))
    assert "99 test rows" in (tmp_path / "fit.html").read_text()


def test_a_long_formula_wraps_and_too_few_knots_are_mentioned():
    x = np.random.default_rng(2).random((400, 16))
    data = pd.DataFrame(x).add_prefix("column").assign(y=np.sin(30 * x[:, 0]) + 3 * x[:, 0])
    results = am.spam("y~s(column0,k=5)+" + "+".join(data.columns[1:-1]), data).fit()
    text = str(results.summary())
    assert max(map(len, text.splitlines())) == 78
    assert "between the knots of s(column0)" in text


def test_stability_is_sorted(claims):
    assert claims[0].stability(pairs=3).frequency.is_monotonic_decreasing
