"""Terms that overlap, and the period of a cyclic term."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import addmod as am


@pytest.fixture(scope="module")
def data():
    random, n = np.random.default_rng(0), 1000
    g, z = random.choice(list("abc"), n), random.normal(size=n)
    x = random.normal(45, 10, n) + 10 * (g == "b")
    y = x / 10 + np.sin(x / 6) + z + random.normal(size=n) / 2
    return pd.DataFrame({"g": g, "x": x, "z": z, "y": y})


def band_error(results, term):
    band = results.effect(term)
    return (band.upper - band.lower).median() / 3.92


@pytest.mark.parametrize("keep", [False, True])
def test_a_gap_in_the_covariate_is_no_effect_of_the_group(data, keep):
    row = am.spam(f"y ~ g + z + s(x, by=g, keep={keep})", data).fit().inference().loc["g[T.b]"]
    assert row.lower < 0 < row.upper < 0.25


def test_straight_group_curves_compare_the_groups_at_the_common_mean(data):
    ours = am.spam("y ~ g + s(x, by=g, bs='linear', keep=True)", data).fit()
    theirs = smf.ols("y ~ g * center(x)", data).fit()
    assert_allclose(ours.params, theirs.params[ours.params.index])
    assert_allclose(ours.bse, theirs.bse[ours.params.index], rtol=1e-6)


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize(
    "terms",
    [
        "x + z + s(x, keep={})",
        "g + z + s(x, keep={0}) + s(x, by=g, keep={0})",
        "z + s(x, keep={0}) + s(x, by=z, keep={0})",
        "x * z + s(x, keep={0}) + ti(x, z, keep={0})",
        "g + z + s(x, keep={0}) + s(g, keep={0})",
    ],
)
def test_overlapping_terms_have_usable_errors(data, terms, keep):
    results = am.spam("y ~ " + terms.format(keep), data).fit()
    assert band_error(results, "s(x)") < 0.3
    assert results.inference()["std_err"].max() < 0.5
    assert results.scale == pytest.approx(0.25, rel=0.12)


def test_a_kept_smooth_has_the_df_that_it_asks_for(data):
    assert am.spam("y ~ s(x, df=3, keep=True)", data).fit().edf.item() == pytest.approx(3)


@pytest.mark.parametrize(("values", "period"), [((1, 13), 12), ((0, 24), 24), ((0, 25), 24)])
def test_whole_numbers_wrap_round_one_step_after_the_last(values, period):
    time = np.tile(np.arange(*values), 30)
    truth = np.sin(2 * np.pi * time / period)
    y = truth + np.random.default_rng(0).normal(size=len(time)) / 10
    results = am.spam("y ~ s(time, bs='cc')", {"time": time, "y": y}).fit()
    assert_allclose(results.predict({"time": time + period}), truth, atol=0.05)
