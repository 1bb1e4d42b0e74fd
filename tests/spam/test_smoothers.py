import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline

import addmod as am
from tests.spam.reference import backfit, kernel_matrix, simulate, smooths, spline

RNG = np.random.default_rng(0)
SHAPES = {
    "uniform": RNG.random(400),
    "heavy tail": RNG.standard_cauchy(400),
    "mostly zero": RNG.exponential(size=400) * (RNG.random(400) < 0.1),
    "ties": RNG.poisson(3, 400) * 1.0,
    "far from zero": 1.7e9 + 1e3 * RNG.random(400),
}


def one_variable(x):
    ranks = pd.Series(x).rank(pct=True).to_numpy()
    return pd.DataFrame(
        {"x": x, "y": np.sin(5 * ranks) + 0.3 * np.random.default_rng(1).normal(size=len(x))}
    )


def projection(columns, y):
    return columns @ np.linalg.lstsq(columns, y, rcond=None)[0]


@pytest.mark.parametrize("shape", SHAPES)
def test_an_unpenalised_spline_is_the_natural_spline_projection(shape):
    data = one_variable(SHAPES[shape])
    results = am.spam("y ~ s(x, k=7, fx=True)", data).fit(lam=0)
    expected = projection(spline(data.x.to_numpy(), 7)(data.x), data.y)
    np.testing.assert_allclose(results.fittedvalues, expected, atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("bs", ["kernel", "loclin"])
def test_binned_kernels_are_close_to_the_exact_smoother(shape, bs):
    data = one_variable(SHAPES[shape])
    x, y = data.x.to_numpy(), data.y.to_numpy()
    matrix = kernel_matrix(x, 1.06 * x.std(ddof=1) * len(x) ** -0.2, bs == "loclin")
    results = am.spam(f"y ~ s(x, bs='{bs}')", data).fit(lam=0)
    expected = backfit([matrix], y, 0)[0]
    np.testing.assert_allclose(
        results.predict(which="terms")["s(x)"], expected, atol=1e-3 * y.std()
    )
    assert results.risk.df.iloc[-1] == pytest.approx(1 + np.trace(matrix), rel=1e-3)


@pytest.mark.parametrize("bs", ["kernel", "loclin"])
def test_kernel_backfitting_matches_dense_backfitting(bs):
    data = simulate(250, 5, skewed=True)
    matrices = [kernel_matrix(data[f"x{j}"].to_numpy(), 0.6, bs == "loclin") for j in range(5)]
    results = am.spam("y ~ " + smooths(5, f", bs='{bs}', h=0.6"), data).fit(lam=0.2)
    expected = backfit(matrices, data.y.to_numpy(), 0.2)
    np.testing.assert_allclose(results.predict(which="terms").T, expected, atol=1e-3 * data.y.std())


@pytest.mark.parametrize("bs", ["cr", "cc", "kernel", "loclin"])
def test_df_is_the_trace_of_the_centred_smoother(bs):
    risk = am.spam(f"y ~ s(x, bs='{bs}', df=5)", one_variable(SHAPES["uniform"])).path([0.01]).risk
    assert risk.df.iloc[0] == pytest.approx(6 + (bs in ("kernel", "loclin")), abs=0.01)


def test_a_cyclic_spline_is_the_periodic_projection_and_wraps():
    data = one_variable(24 * SHAPES["uniform"])
    results = am.spam("y ~ s(x, bs='cc', knots=[0, 3, 9, 14, 20, 24], fx=True)", data).fit(lam=0)
    periodic = CubicSpline([0, 3, 9, 14, 20, 24], np.eye(5)[[0, 1, 2, 3, 4, 0]], bc_type="periodic")
    np.testing.assert_allclose(
        results.fittedvalues, projection(periodic(data.x), data.y), atol=1e-7
    )
    np.testing.assert_allclose(
        results.predict(data.assign(x=data.x - 48)), results.fittedvalues, atol=1e-9
    )
    with pytest.raises(am.AddmodError, match="period from 0 to 12"):
        am.spam("y ~ s(x, bs='cc', knots=[0, 12])", data)


def test_interior_knots_are_joined_by_the_range():
    data = one_variable(SHAPES["uniform"])
    knots = [data.x.min(), 0.3, 0.5, 0.6, data.x.max()]
    results = am.spam("y ~ s(x, knots=[0.3, 0.5, 0.6], fx=True)", data).fit(lam=0)
    expected = projection(CubicSpline(knots, np.eye(5), bc_type="natural")(data.x), data.y)
    np.testing.assert_allclose(results.fittedvalues, expected, atol=1e-7)


def test_knots_with_no_data_between_them_lower_the_rank():
    data = one_variable(SHAPES["ties"].clip(0, 3))
    results = am.spam("y ~ s(x, knots=[0, 0.2, 0.4, 0.6, 0.8, 3], fx=True)", data).fit(lam=0)
    assert results.edf["s(x)"] <= 3 + 1e-9
    np.testing.assert_allclose(
        results.fittedvalues, data.groupby("x").y.transform("mean"), atol=1e-6
    )


@pytest.mark.parametrize("bs", ["cr", "cc", "kernel", "loclin", "linear"])
@pytest.mark.parametrize("distinct", [1, 2, 3])
def test_few_distinct_values_lower_the_basis(bs, distinct):
    data = simulate().assign(few=np.arange(200) % distinct)
    data["y"] += 2 * (data.few == 1) + 3 * (data.few == 2)
    results = am.spam(f"y ~ s(x2) + s(few, bs='{bs}')", data).fit()
    assert ("s(few)" in results.active) == (distinct > 1)
    assert results.edf["s(few)"] <= distinct - 1 + 1e-6
    note = {1: "Zero, having one value", 2: "linear", 3: "s(few)"}[distinct]
    assert note in str(results.summary())


class Moving:
    def smooth(self, x, y, weights):
        return kernel_matrix(x, 0.07, False, weights) @ y


def test_a_users_smoother_is_backfitted_and_saved_without_its_code(tmp_path):
    data = one_variable(SHAPES["uniform"])
    results = am.spam("y ~ s(x, bs=mine)", data, context={"mine": Moving()}).fit(lam=0.1)
    expected = backfit([kernel_matrix(data.x.to_numpy(), 0.07, False)], data.y.to_numpy(), 0.1)[0]
    np.testing.assert_allclose(results.predict(which="terms")["s(x)"], expected, atol=5e-3)
    results.save(tmp_path / "model")
    pd.testing.assert_series_equal(am.load(tmp_path / "model").predict(data), results.predict(data))


def test_a_curve_for_each_level_equals_separate_fits():
    data = simulate(400).assign(g=np.tile(["a", "b"], 200))
    data["y"] = np.where(data.g == "a", data.y, -data.y)
    results = am.spam("y ~ s(x0, by=g, k=5, fx=True)", data).fit(lam=0)
    for _, part in data.groupby("g"):
        expected = projection(spline(part.x0.to_numpy(), 5)(part.x0), part.y)
        np.testing.assert_allclose(results.fittedvalues[part.index], expected, atol=1e-6)


def test_varying_coefficients_and_interactions_span_their_products():
    data = simulate(400)
    a, b = (spline(data[name].to_numpy(), 4)(data[name]) for name in ("x0", "x1"))
    varying = am.spam("y ~ s(x0, by=x1, k=4, fx=True)", data).fit(lam=0)
    columns = np.column_stack([np.ones(400), a * data[["x1"]].to_numpy()])
    np.testing.assert_allclose(varying.fittedvalues, projection(columns, data.y), atol=1e-6)
    full = am.spam(f"y ~ {smooths(2, ', k=4, fx=True')} + ti(x0, x1, k=4, fx=True)", data).fit(
        lam=0
    )
    columns = (a[:, :, None] * b[:, None, :]).reshape(400, -1)
    np.testing.assert_allclose(full.fittedvalues, projection(columns, data.y), atol=1e-6)


def test_interactions_are_selected_like_any_term():
    data = simulate(600, correlation=0).assign(g=np.tile(["a", "b"], 300))
    data["y"] += data.x0 * data.x3 + np.cos(2 * data.x4) * (data.g == "b")
    results = am.spam(f"y ~ {smooths(3)} + ti(x0, x3) + ti(x1, x5) + s(x4, by=g)", data).fit()
    assert results.active == ["s(x0)", "s(x1)", "s(x2)", "ti(x0, x3)", "s(x4):g[b]"]


@pytest.mark.parametrize("bs", ["cr", "kernel", "linear"])
def test_a_missing_value_gets_its_own_level(bs):
    data = one_variable(SHAPES["uniform"])
    data.loc[:39, ["x", "y"]] = np.nan, 5.0
    results = am.spam(f"y ~ s(x, bs='{bs}')", data, missing="level").fit()
    assert results.nobs == 400
    assert results.predict(pd.DataFrame({"x": [np.nan]})).item() == pytest.approx(5, abs=0.1)


@pytest.mark.parametrize("bs", ["cr", "kernel", "loclin"])
@pytest.mark.parametrize("wild", [1e4, 1e9])
def test_one_wild_value_does_not_hide_the_curve(bs, wild):
    data = one_variable(SHAPES["uniform"])
    data.loc[0, "x"] = wild
    assert am.spam(f"y ~ s(x, bs='{bs}')", data).fit().resid[1:].std() < 0.35
