"""A factor of many levels has no dense columns, and is otherwise like any term."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import addmod as am
from tests.mixed.clustered import clustered

TABLE = clustered().assign(k=[f"k{k}" for k in np.random.default_rng(1).integers(0, 65, 900)])


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ g + z + h", "gaussian"),
        ("y ~ 0 + g + z", "gaussian"),
        ("y ~ k + z + C(g, Treatment('g005'))", "gaussian"),
        ("count ~ g + z", "poisson"),
    ],
)
def test_a_parametric_factor_matches_statsmodels(formula, family):
    kind = getattr(sm.families, family.title())()
    expected = smf.glm(formula, TABLE, family=kind).fit()
    results = am.spam(formula, TABLE, family=family, scale=1 if family == "poisson" else None).fit()
    names = results.params.index
    assert results.kind == "mixed" and list(names) == results.model.exog_names
    np.testing.assert_allclose(results.params, expected.params[names], atol=1e-5)
    np.testing.assert_allclose(results.bse, expected.bse[names], 1e-4)
    np.testing.assert_allclose(
        results.cov_params(), expected.cov_params().loc[names, names], atol=1e-5
    )
    np.testing.assert_allclose(results.predict(TABLE), expected.fittedvalues, atol=1e-4)
    assert [results.aic, results.df_resid] == pytest.approx([expected.aic, expected.df_resid])


def test_a_parametric_factor_has_its_test_effects_and_clustered_errors():
    table, formula = TABLE.assign(y=TABLE["x"]), "y ~ z + g"
    results, expected = am.spam(formula, table).fit(), smf.ols(formula, table).fit()
    pvalue = sm.stats.anova_lm(expected, typ=2).loc["g", "PR(>F)"]
    assert results.inference().loc["g", "pvalue"] == pytest.approx(pvalue, rel=1e-3)
    found = results.effect("g", ["g003"], ref="g002").iloc[0]
    ends = expected.t_test("g[T.g003] - g[T.g002]").conf_int()[0]
    np.testing.assert_allclose([found.lower, found.upper], ends, atol=1e-5)
    within = TABLE[["y", "z"]] - TABLE.groupby("g")[["y", "z"]].transform("mean")
    robust = smf.ols("y ~ z", within).fit(cov_type="cluster", cov_kwds={"groups": TABLE["g"]})
    assert am.spam(formula, TABLE).fit(folds="g").bse["z"] == pytest.approx(
        robust.bse["z"], rel=0.05
    )


def test_what_the_levels_determine_is_aliased_and_a_level_without_events_is_flagged():
    assert am.spam("y ~ w + z + g", TABLE).fit().params.isna().tolist()[:4] == [0, 1, 0, 0]
    table = TABLE.assign(count=TABLE["count"].where(TABLE["g"] != "g009", 0))
    errors = am.spam("count ~ z + g", table, family="poisson").fit().bse
    assert list(errors.index[errors.isna()]) == ["g[T.g009]"]


def test_a_factor_in_s_is_selected_or_dropped_like_any_term():
    results = am.spam("y ~ s(k) + s(g) + s(x)", TABLE).fit()
    assert results.active == ["s(g)", "s(x)"]
    assert results.inclusion["s(k)"] < 0.5 < results.inclusion["s(g)"]
    assert (results.inference()["pvalue"][["s(k)", "s(g)"]] < 0.01).tolist() == [False, True]
    values = results.predict(TABLE, "terms")["s(g)"]
    assert results.norms["s(g)"] == pytest.approx(np.sqrt(np.mean(values**2)))
    np.testing.assert_allclose(results.effect("s(g)", TABLE["g"])["estimate"], values)
    random = am.spam("y ~ s(x) + (1 | g)", TABLE).fit()
    np.testing.assert_allclose(results.fittedvalues, random.fittedvalues, atol=0.1)


def test_the_test_of_a_factor_in_s_keeps_its_level():
    random, g, pvalues = np.random.default_rng(0), [f"g{at % 80}" for at in range(400)], []
    for _ in range(200):
        results = am.spam("y ~ s(g, keep=True)", {"y": random.normal(size=400), "g": g}).fit()
        pvalues.append(results.smooth_tests()["pvalue"].item())
    assert 0.015 < np.mean(np.less(pvalues, 0.05)) < 0.09


@pytest.mark.parametrize("term", ["s(g)", "g"])
def test_missing_values_can_be_a_level(term):
    gaps = TABLE.assign(g=TABLE["g"].where(TABLE["g"] != "g069"))
    found, whole = (
        am.spam(f"y ~ {term} + z", each, missing="level").fit() for each in (gaps, TABLE)
    )
    np.testing.assert_allclose(found.predict(gaps), whole.fittedvalues, atol=1e-6)
    columns = ["estimate", "upper"]
    pd.testing.assert_frame_equal(found.effect(term)[columns], whole.effect(term)[columns])


def test_the_penalised_estimator_still_has_a_column_for_each_level():
    results = am.spam("y ~ s(k) + z + g", TABLE).fit(0.0)
    expected = smf.ols("y ~ k + z + g", TABLE).fit()
    np.testing.assert_allclose(results.predict(TABLE), expected.fittedvalues, atol=1e-3)
    assert results.params["g[T.g001]"] == pytest.approx(expected.params["g[T.g001]"], abs=1e-3)


def test_values_of_a_large_factor_under_the_wrong_name_are_refused():
    random = np.random.default_rng(0)
    data = {"g": np.arange(400) % 80, "y": random.normal(size=400)}
    with pytest.raises(am.OptionError, match="needs a column"):
        am.spam("y ~ C(g)", data).fit().effect("C(g)", at={"h": [1]})
