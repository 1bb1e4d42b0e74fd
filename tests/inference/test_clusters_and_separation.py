import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import addmod as am


@pytest.fixture(scope="module")
def pupils():
    random, school = np.random.default_rng(0), np.arange(2400) // 20
    sector, size = random.integers(0, 2, 120)[school], random.normal(size=120)[school]
    ses = random.normal(size=2400)
    y = sector + ses + size + random.normal(size=120)[school] + 2 * random.normal(size=2400)
    return pd.DataFrame({"school": school, "sector": sector, "size": size, "ses": ses, "y": y})


def test_clusters_reach_errors_where_nothing_is_selected(pupils):
    model = am.spam("y ~ sector + ses", pupils)
    groups = {"groups": pupils.school}
    expected = smf.ols("y ~ sector + ses", pupils).fit(cov_type="cluster", cov_kwds=groups).bse
    np.testing.assert_allclose(model.fit(folds="school").bse, expected, rtol=0.03)
    tests = model.fit().inference(groups="school")
    np.testing.assert_allclose(tests["std_err"], expected, rtol=0.03)
    assert "120 groups" in str(model.fit().summary(groups="school"))


@pytest.mark.parametrize("keep", [False, True])
def test_clusters_widen_the_bands_and_intervals_of_cluster_level_terms(pupils, keep):
    model = am.spam(f"y ~ s(size, bs='linear', keep={keep}) + s(ses, keep={keep})", pupils)
    widths = []
    for results in model.fit(), model.fit(folds="school"):
        bands = [results.effect(term, [-1.0, 1.0]) for term in ("s(size)", "s(ses)")]
        ends = results.get_prediction(pupils.head(200)).conf_int()
        widths.append([(each.upper - each.lower).mean() for each in (*bands, ends)])
    size, ses, mean = np.divide(widths[1], widths[0])
    assert 0.75 < ses < 1.25
    assert 1.3 < size < 3
    assert mean > 1.25


def test_clusters_on_dask_reach_errors(pupils, monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    expected = am.spam("y ~ sector + ses", pupils).fit(folds="school").bse
    lazy = dd.from_pandas(pupils, npartitions=3)
    collected = am.spam("y ~ sector + ses", lazy).fit(folds="school")
    np.testing.assert_allclose(collected.bse, expected)
    monkeypatch.setattr("addmod.data.distributed.survey.SAMPLE_ROWS", 1000)
    partitioned = am.spam("y ~ sector + ses", lazy).fit(folds="school")
    np.testing.assert_allclose(partitioned.bse, expected, rtol=0.5)


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.random(400), "g": random.choice(list("abc"), 400)})
    return data.assign(y=random.poisson(np.exp(data.x)), event=random.binomial(1, data.x))


@pytest.mark.parametrize(("family", "name"), [("poisson", "y"), ("binomial", "event")])
@pytest.mark.parametrize("term", ["x", "s(x)"])
def test_a_level_without_events_is_named_and_has_no_test(rows, family, name, term):
    data = rows.assign(y=rows[name].where(rows.g != "c", 0))
    results = am.spam(f"y ~ {term} + g", data, family=family).fit()
    tests = results.inference()
    assert tests.loc["g[T.c]", ["std_err", "lower", "pvalue"]].isna().all()
    peer = getattr(sm.families, family.title())()
    others = smf.glm("y ~ x + g", data[data.g != "c"], family=peer).fit()
    assert tests.loc["g[T.b]", "std_err"] == pytest.approx(others.bse["g[T.b]"], rel=0.05)
    assert "Separation: g[T.c]" in str(results.summary())


def test_a_smooth_that_separates_is_named_and_a_strong_one_is_not(rows):
    apart = rows.assign(y=abs(rows.x - 0.5) > 0.25)
    results = am.spam("y ~ s(x, keep=True)", apart, family="binomial").fit()
    assert "Separation: s(x)" in str(results.summary())
    assert results.smooth_tests()["pvalue"].isna().all()
    strong = am.spam("event ~ s(x, keep=True) + g", rows, family="binomial").fit()
    assert "Separation" not in str(strong.summary())


def test_a_wild_response_has_its_row_named(rows):
    wild = rows.assign(y=rows.y.mask(rows.index == 17, 999)).set_axis(rows.index + 100)
    assert "Row 117 alone" in str(am.spam("y ~ s(x) + g", wild).fit().summary())
    assert "alone" not in str(am.spam("y ~ s(x) + g", rows).fit().summary())
