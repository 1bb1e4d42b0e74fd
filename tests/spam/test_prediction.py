import numpy as np
import pandas as pd
import pytest

import addmod as am
from tests.spam.reference import simulate

FORMULA = "y ~ s(x0) + s(x1, bs='loclin') + s(x5) + s(g) + x2 * h + ti(x0, x3) + offset(x4)"


@pytest.fixture(scope="module")
def data():
    frame = simulate(400).assign(g=np.tile(list("abcd"), 100), h=np.repeat(["u", "v"], 200))
    frame["y"] += (frame.g == "b") + frame.x4 + frame.x0 * frame.x3
    return frame.set_axis(np.arange(400) // 2)


@pytest.fixture(scope="module")
def results(data):
    return am.spam(FORMULA, data).fit()


def test_terms_and_intercept_add_up_and_have_the_stated_norms(results, data):
    terms = results.predict(data, which="terms")
    total = terms.sum(axis=1) + results.params["Intercept"]
    np.testing.assert_allclose(total, results.predict(data, which="linear"), atol=1e-10)
    smooth = terms[results.norms.index]
    np.testing.assert_allclose(smooth.mean(), 0, atol=1e-9)
    np.testing.assert_allclose(np.sqrt((smooth**2).mean()), results.norms, atol=1e-7)


def test_any_subset_gets_the_values_of_the_full_frame(results, data):
    for rows in ([7], [300, 2, 2, 41], []):
        subset = data.iloc[rows, ::-1].assign(spare="text")
        pd.testing.assert_series_equal(
            results.predict(subset), results.fittedvalues.iloc[rows], rtol=1e-12
        )


@pytest.mark.parametrize("column", ["x0", "x1", "x2", "x3", "x4", "g", "h"])
def test_a_missing_value_gives_nan_in_place(results, data, column):
    new = data.iloc[:3].reset_index(drop=True)
    new.loc[1, column] = None
    assert results.predict(new).isna().tolist() == [False, True, False]


def test_an_unseen_level_is_named(results, data):
    with pytest.warns(am.DataWarning, match="'g'.*'zz'"):
        terms = results.predict(data.assign(g="zz"), "terms")
    np.testing.assert_allclose(terms["s(g)"], 0, atol=1e-12)


def test_extrapolation_is_level_linear_or_nan(data):
    results = am.spam("y ~ s(x0)", data).fit()
    top = data.x0.max()
    new = pd.DataFrame({"x0": [top - 1e-6, top, top + 1e6]})
    near, edge, far = results.predict(new)
    assert far == edge
    straight = results.predict(new, extrapolate="linear").iloc[2]
    assert straight == pytest.approx(edge + (edge - near) * 1e12, rel=1e-3)
    assert results.predict(new, extrapolate="nan").isna().tolist() == [False, False, True]


def test_dropped_rows_keep_their_place(data):
    holed = data.copy()
    holed.iloc[3, holed.columns.get_loc("y")] = holed.iloc[8, 0] = np.nan
    results = am.spam("y ~ s(x0) + s(x1)", holed).fit()
    assert np.flatnonzero(results.predict().isna()).tolist() == [3, 8]
    assert len(results.fittedvalues) == results.nobs == 398


def test_results_outlive_changes_to_the_data_and_to_their_outputs(data):
    mine = data.copy()
    results = am.spam("y ~ s(x0) + x2", mine).fit()
    before = results.fittedvalues.copy(), results.risk.copy()
    mine.iloc[:, :3] = 0.0
    for output in (results.fittedvalues, results.risk, results.params, results.norms):
        output.iloc[:] = output.iloc[::-1].to_numpy()
    pd.testing.assert_series_equal(results.fittedvalues, before[0])
    pd.testing.assert_frame_equal(results.risk, before[1])
