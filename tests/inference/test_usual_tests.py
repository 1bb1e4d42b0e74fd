"""Where nothing is selected, the results are those of statsmodels and mgcv."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.iolib.summary2 import summary_col

import addmod as am

MGCV = json.loads(Path(__file__).with_name("mgcv_values.json").read_text())
ROWS = pd.DataFrame(MGCV["rows"]).assign(
    g=lambda rows: np.resize(list("uvw"), len(rows)), w=lambda rows: 1 + 2 * rows.c
)
FAMILIES = {
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}
SHARED = ("params", "bse", "tvalues", "pvalues", "llf", "aic", "scale", "df_resid", "df_model")


def assert_same(ours, theirs, names):
    order = ours.params.index
    for name in names:
        expected = getattr(theirs, name)
        expected = expected[order] if name in SHARED[:4] else expected
        assert_allclose(getattr(ours, name), expected, rtol=1e-4, atol=1e-7, err_msg=name)
    assert_allclose(ours.conf_int(0.1), theirs.conf_int(0.1).loc[order], atol=1e-5)
    assert_allclose(ours.cov_params(), theirs.cov_params().loc[order, order], atol=1e-6)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("formula", ["gaussian ~ a + z * g", "gaussian ~ 0 + a + z"])
def test_linear_models_match_least_squares(formula, weights):
    ours = am.spam(formula, ROWS, weights=weights).fit()
    given = ROWS.w if weights else np.ones(len(ROWS))
    theirs = smf.wls(formula, ROWS, weights=given).fit()
    assert_same(ours, theirs, (*SHARED, "bic", "rsquared", "rsquared_adj", "ssr", "mse_resid"))
    expected = theirs.get_prediction(ROWS, weights=given).summary_frame(0.1)
    pd.testing.assert_frame_equal(ours.get_prediction(ROWS).summary_frame(0.1), expected)


@pytest.mark.parametrize("name", FAMILIES)
def test_generalised_linear_models_match_statsmodels(name):
    terms = f"{name} ~ np.sin(6.28 * a) + I((b - 0.5) ** 2) + z + g"
    ours = am.spam(terms + " + offset(c / 10)", ROWS, family=FAMILIES[name]).fit()
    theirs = smf.glm(terms, ROWS, family=FAMILIES[name], offset=ROWS.c / 10).fit(tol=1e-12)
    residuals = ("resid_pearson", "resid_deviance", "resid_working", "resid_response")
    assert_same(ours, theirs, (*SHARED, *residuals, "deviance", "null_deviance", "llnull"))
    expected = theirs.get_prediction(ROWS, offset=ROWS.c / 10).summary_frame()
    assert_allclose(ours.get_prediction(ROWS).summary_frame()[expected.columns], expected, 1e-4)


@pytest.mark.parametrize("family", MGCV["fits"])
def test_kept_terms_match_mgcv(family):
    theirs = MGCV["fits"][family]
    formula = f"{family} ~ s(a, keep=True) + s(b, keep=True) + s(c, keep=True) + z"
    ours = am.spam(formula, ROWS, family=family).fit()
    table = ours.get_prediction(ROWS.head(30)).summary_frame()
    assert np.abs((table["mean"] - theirs["mean"]) / theirs["mean_se"]).max() < 0.06
    assert_allclose(table["mean_se"], theirs["mean_se"], rtol=0.02)
    assert_allclose(ours.edf, theirs["edf"], atol=0.08)
    assert_allclose(ours.bse, theirs["bse"], rtol=0.005)
    assert_allclose(ours.scale, theirs["scale"], rtol=0.001)
    assert_allclose(ours.smooth_tests().ref_df, theirs["ref_df"], atol=0.1)
    assert_allclose(ours.smooth_tests().pvalue, theirs["pvalues"], rtol=0.05, atol=1e-4)
    assert "ref df" in str(ours.summary())


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize(
    ("name", "terms"),
    [
        ("by_factor", "g + s(a, by=g, k=6, keep=True) + s(b, keep=True) + z"),
        ("by_number", "s(a, keep=True) + s(b, keep=True) + s(c, by=z, keep=True)"),
        ("pair", "s(a, keep=True) + s(b, keep=True) + ti(a, c, keep=True) + s(c, keep=True) + z"),
    ],
)
def test_kept_terms_in_two_variables_track_mgcv(name, terms, family):
    theirs = MGCV["terms"][name][family]
    ours = am.spam(f"{family} ~ {terms}", ROWS, family=family).fit()
    table = ours.get_prediction(ROWS.head(30)).summary_frame()
    assert np.abs((table["mean"] - theirs["mean"]) / theirs["mean_se"]).mean() < 0.25
    assert 0.9 < np.mean(table["mean_se"] / theirs["mean_se"]) < 1.1
    slopes, errors = (list(theirs[each].values())[1:] for each in ("params", "bse"))
    assert_allclose(ours.bse.iloc[1:], errors, rtol=0.1)
    assert (np.abs(ours.params.iloc[1:] - slopes) < 0.25 * np.array(errors)).all()


def test_summary_col_takes_a_fit_that_selected_nothing():
    fits = [am.spam(f"gaussian ~ z{more}", ROWS).fit() for more in ("", " + s(a, keep=True)")]
    assert f"({fits[1].bse['z']:.4f})" in summary_col(fits, stars=True).as_text()


@pytest.mark.parametrize(
    "name", ["bse", "tvalues", "pvalues", "conf_int", "cov_params", "smooth_tests"]
)
def test_usual_tests_are_refused_after_selection(fitted, name):
    with pytest.raises(am.AddmodError, match=r"inference\(\)"):
        getattr(fitted, name)()
    assert not hasattr(fitted, "bse")


def test_an_aliased_coefficient_is_explained():
    ours = am.spam("gaussian ~ z + I(2 * z) + a", ROWS).fit()
    theirs = smf.ols("gaussian ~ z + a", ROWS).fit()
    assert_allclose(ours.bse.dropna(), theirs.bse)
    assert "combination of earlier columns" in str(ours.summary())
