import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import addmod as am
from addmod.families.cox import Cox
from addmod.families.risk_sets import with_slots
from tests.families.samples import table

LATE = "Surv(start, time, event) ~ a + b + g"
CASES = {
    "plain": ("Surv(time, event) ~ a + b + g + year", None, None),
    "late": (f"{LATE} + strata(site) + offset(c)", None, None),
    "counts": ("Surv(time, event) ~ a + b + g", "count", None),
    "shares": ("Surv(time, event) ~ a + b + g", "share", None),
    "clusters": (LATE, None, "id"),
}


def fitted(name, data):
    formula, weights, folds = CASES[name]
    return am.spam(formula, data, weights=weights).fit(folds=folds)


@pytest.mark.parametrize("name", CASES)
def test_parametric_fits_match_coxph(name, data, r_values):
    results, theirs = fitted(name, data), r_values[name]
    assert_allclose(results.params, theirs["coef"], atol=1e-6)
    assert_allclose(results.bse, theirs["se"], rtol=1e-5)
    assert_allclose([results.llnull, results.llf], theirs["llf"], rtol=1e-8)
    assert_allclose(results.resid_martingale[:20], theirs["martingale"], atol=1e-6)
    assert results.concordance == pytest.approx(theirs["concordance"], abs=1e-7)


@pytest.mark.parametrize("name", ["plain", "late"])
def test_curves_and_the_test_of_proportional_hazards_match_r(name, data, r_values):
    results, theirs = fitted(name, data), r_values[name]
    curves = results.get_survival(data[:3], [2, 5, 10])
    for column, values in theirs["curves"].items():
        assert_allclose(curves[column], values, atol=1e-6)
    assert_allclose(results.survival(data[:3], [2, 5, 10]).to_numpy().ravel(), curves["estimate"])
    assert_allclose(results.check_proportional()["chi2"], theirs["zph"], rtol=1e-4)


def test_schoenfeld_residuals_and_the_error_of_concordance_match_r(data, r_values):
    results, theirs = fitted("plain", data), r_values["plain"]
    assert_allclose((results.resid_schoenfeld**2).sum(), theirs["schoenfeld"], rtol=1e-6)
    score = results.validate(data).by_name["concordance"]
    assert np.linalg.norm(score.influence) == pytest.approx(theirs["concordance_se"], rel=1e-5)


def test_fit_matches_statsmodels(data):
    from statsmodels.duration.hazard_regression import PHReg

    theirs = PHReg(data["time"], data[["a", "b"]], data["event"], ties="efron").fit()
    results = am.spam("Surv(time, event) ~ a + b", data).fit()
    assert_allclose([results.params, results.bse], [theirs.params, theirs.bse], rtol=1e-6)


def test_the_root_of_the_information_reproduces_it(data):
    y = with_slots(np.array([data["start"], data["time"], data["event"], data["site"] == "p"]))
    curvature = Cox("Log").curvature(y, data[["a"]].to_numpy().T, data["share"].to_numpy())
    columns = data[["a", "b", "c"]].to_numpy().T
    root = curvature.root(columns)
    assert_allclose(root @ root.T, curvature.gram(columns), atol=1e-9)


def test_cutting_follow_up_into_rows_changes_nothing(data):
    cut = data["time"] / 2
    parts = data.assign(start=0.0, time=cut, event=False), data.assign(start=cut)
    whole = am.spam("Surv(time, event) ~ a + g", data).fit()
    pieces = am.spam("Surv(start, time, event) ~ a + g", pd.concat(parts)).fit()
    assert_allclose([whole.params, whole.bse], [pieces.params, pieces.bse], rtol=1e-7)


@pytest.mark.parametrize("event", ["one", "two", "three == 2", "I(label == 'dead')"])
def test_every_coding_of_events_gives_one_fit(event, data):
    own = data.assign(one=1 * data["event"], two=data["event"] + 1)
    own["three"] = np.where(data["event"], 2, data["id"] % 2)
    own["label"] = np.where(data["event"], "dead", "alive")
    expected = am.spam("Surv(time, event) ~ a", data).fit().params
    assert_allclose(am.spam(f"Surv(time, {event}) ~ a", own).fit().params, expected)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Surv(time, rating) ~ a", "holds 0, 1, 2, 3"),
        ("Surv(time, b > 5) ~ a", "no events"),
        ("Surv(time, start, event) ~ a", "must come after"),
        ("Surv(time + 0, time, event) ~ a", "must come after"),
        ("Surv(b, event) ~ a", "cannot be negative"),
        ("time ~ a", r"write Surv\(time, event\)"),
    ],
)
def test_bad_responses_are_refused(formula, message, data):
    with pytest.raises(am.AddmodError, match=message):
        am.spam(formula, data, family="cox")


def test_what_is_constant_within_strata_has_no_coefficient(data):
    results = am.spam("Surv(time, event) ~ site + a + strata(site)", data).fit()
    assert list(results.params.isna()) == [True, False]


def test_a_level_with_no_events_has_no_error(data):
    own = data.assign(event=data["event"] & (data["g"] != "w"))
    results = am.spam("Surv(time, event) ~ a + g", own).fit()
    assert list(results.bse.isna()) == [False, False, True]
    assert "Separation: g[T.w]" in str(results.summary())


def test_survival_is_one_at_first_and_unknown_after_follow_up(data):
    results = am.spam("Surv(time, event) ~ s(a) + b + strata(site)", data).fit()
    new = data[:3].assign(b=[0.0, np.nan, 0.0])
    found = results.survival(new, [0, 3, 1e6])
    assert found.isna().to_numpy().tolist() == [[0, 0, 1], [1, 1, 1], [0, 0, 1]]
    assert found.iloc[0, 0] == 1 > found.iloc[0, 1]


def test_a_saved_model_gives_survival_curves(data, tmp_path):
    results = am.spam("Surv(time, event) ~ s(a) + s(c) + b + strata(site)", data).fit()
    results.save(tmp_path / "model")
    loaded = am.load(tmp_path / "model")
    assert loaded.get_survival(data, [1, 5]).equals(results.get_survival(data, [1, 5]))


def test_an_effect_that_fades_is_found():
    data, random = table(600), np.random.default_rng(1)
    early = random.exponential(np.exp(-1.5 * data["a"]))
    data["time"] = np.where(early < 0.5, early, 0.5 + random.exponential(size=600))
    pvalues = am.spam("Surv(time, d < 9) ~ s(a) + b", data).fit().check_proportional()["pvalue"]
    assert pvalues["s(a)"] < 1e-4 < 0.01 < pvalues["b"]


def test_wide_data_give_the_terms_that_matter():
    data = table(200)
    noise = pd.DataFrame(np.random.default_rng(2).normal(size=(200, 300))).add_prefix("x")
    own = data[["time", "event", "a", "b"]].join(noise)
    inclusion = am.spam("Surv(time, event) ~ s(.)", own).fit().inclusion
    assert list(inclusion.index[inclusion > 0.95]) == ["s(a)", "s(b)"]
