"""Shaped fits have their shape everywhere, and are the best that have it."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline

import addmod as am
from tests.shapes.tables import UP, along, has_shape, table

SHAPES = ["increasing", "decreasing", "convex", "concave"]
SHAPES += [f"{direction} {bend}" for direction in SHAPES[:2] for bend in SHAPES[2:]]
KNOTS = [0.0, 0.1, 0.3, 0.35, 0.5, 0.8, 1.0]


@pytest.fixture(scope="module")
def data():
    return table()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("options", ["", ", keep=True", ", fx=True, k=25"])
def test_the_shape_holds_between_the_knots_and_beyond_the_range(data, shape, options):
    sign = -1 if "decreasing" in shape else 1
    formula = f"y ~ s(a, shape={shape.split()}{options}) + s(b) + s(c)"
    results = am.spam(formula, data.assign(y=sign * data.y)).fit()
    for how in "level", "linear":
        values = along(results, data, extrapolate=how)
        assert has_shape(values, shape) and np.ptp(values) > 1
    assert np.isnan(along(results, data, extrapolate="nan")[[0, -1]]).all()


def test_a_curve_stays_level_wherever_its_shape_allows(data):
    results = am.spam("y ~ s(b, shape=['increasing', 'convex'])", data).fit()
    values = along(results, data, "b")
    assert values[0] == values[500] and values[-1] > values[-500] + 0.5


@pytest.mark.parametrize("sparse", [True, False])
@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("y", "gaussian"),
        ("event", "binomial"),
        ("count", "poisson"),
        ("count", "negative_binomial"),
        ("count", "tweedie"),
        ("cost", "gamma"),
        ("cost", "inverse_gaussian"),
    ],
)
def test_every_family_keeps_the_shapes_that_a_free_fit_lacks(data, response, family, sparse):
    formula = f"{response} ~ s(a, {UP}) + s(b, shape='convex') + s(c) + s(d, {UP}) + s(grade)"
    results = am.spam(formula, data, family=family).fit(sparse=sparse)
    assert results.converged and {"s(a)", "s(b)"} <= set(results.active)
    for name, shape in ("a", "increasing"), ("b", "convex"), ("d", "increasing"):
        assert has_shape(along(results, data, name), shape)
    free = am.spam(f"{response} ~ s(a) + s(b) + s(c) + s(grade)", data, family=family).fit()
    assert not has_shape(along(free, data), "increasing")


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("shape", ["increasing", "increasing concave"])
def test_unpenalised_fits_match_cvxpy_on_scipys_splines(data, family, shape):
    data = data.assign(b=0.5 * data.b + 0.5 * data.a)
    y = data[{"gaussian": "y", "binomial": "event", "poisson": "count"}[family]]
    fixed = f"knots={KNOTS}, fx=True, keep=True"
    formula = f"{y.name} ~ s(a, shape={shape.split()}, {fixed}) + s(b, shape='convex', {fixed}) + c"
    results = am.spam(formula, data, family=family).fit()

    spline, grid = (
        CubicSpline(KNOTS, np.eye(len(KNOTS)), bc_type="natural"),
        np.linspace(0, 1, 4000),
    )
    first, second, slope = cp.Variable(len(KNOTS)), cp.Variable(len(KNOTS)), cp.Variable()
    eta = spline(data.a) @ first + spline(data.b) @ second + slope * data.c.to_numpy()
    slopes = spline([1.0] if "concave" in shape else grid, 1)
    held = [slopes @ first >= 0, spline(KNOTS[1:-1], 2) @ second >= 0, second[0] == 0]
    held += [spline(KNOTS[1:-1], 2) @ first <= 0] * ("concave" in shape)
    cumulant = {"gaussian": eta**2 / 2, "binomial": cp.logistic(eta), "poisson": cp.exp(eta)}
    loss = cp.sum(cumulant[family]) - y.to_numpy() @ eta
    cp.Problem(cp.Minimize(loss / len(y)), held).solve(solver="CLARABEL")
    np.testing.assert_allclose(results.predict(which="linear"), eta.value, atol=1e-3)


def test_a_smoothed_fit_matches_cvxpy_under_the_same_prior(data):
    results = am.spam(f"y ~ s(a, {UP}) + s(b, shape='convex') + s(c)", data).fit(sparse=False)
    average = results.training.average
    basis, coefs = average.basis, cp.Variable(average.basis.width)
    columns = basis.columns(np.arange(4), results.model.frame)
    loss = cp.sum_squares(columns.T @ coefs - data.y.to_numpy())
    loss += cp.sum_squares(cp.multiply(np.sqrt(average.mode.precisions), coefs))
    held = []
    for term, order in (0, 1), (1, 2):
        grid = np.linspace(*basis.pieces.bounds[term], 1000)
        rows = np.diff(basis.pieces.columns(term, grid), order).T * 100**order
        held.append(rows @ coefs[basis.span(term)] >= 0)
    cp.Problem(cp.Minimize(loss), held).solve(solver="CLARABEL")
    np.testing.assert_allclose(results.fittedvalues, coefs.value @ columns, atol=1e-2)


def test_an_ordered_factor_matches_isotonic_regression(data):
    from scipy.optimize import isotonic_regression

    results = am.spam(f"y ~ s(grade, {UP}, keep=True)", data).fit()
    assert has_shape(results.effect("s(grade)")["estimate"], "increasing")
    exact = data.assign(y=np.array([0, 0, 2, 1, 3, 5, 4, 0.0])[data.grade.cat.codes])
    exact["y"] += 1e-4 * data.e
    means = exact.groupby("grade", observed=True).y.agg(["mean", "size"])
    fitted = am.spam(f"y ~ s(grade, {UP})", exact).fit().predict(means.reset_index())
    expected = isotonic_regression(means["mean"], weights=means["size"]).x
    np.testing.assert_allclose(fitted, expected, atol=1e-4)


def test_a_shape_that_does_not_bind_changes_nothing(data):
    shaped, free = (
        am.spam(f"y ~ s(a) + s(b) + s(c, bs='cr', k=3{shape})", data).fit()
        for shape in (", shape='decreasing'", "")
    )
    np.testing.assert_allclose(shaped.fittedvalues, free.fittedvalues, atol=1e-7)
    pd.testing.assert_series_equal(shaped.edf, free.edf)


def test_a_term_that_runs_the_wrong_way_is_dropped_or_flat(data):
    assert am.spam(f"y ~ s(a) + s(b) + s(c, {UP})", data).fit().active == ["s(a)", "s(b)"]
    kept = am.spam(f"y ~ s(a) + s(b) + s(c, {UP}, keep=True)", data).fit()
    assert kept.norms["s(c)"] == 0 and kept.edf["s(c)"] == pytest.approx(0, abs=1e-6)


def test_terms_that_stand_in_for_dropped_ones_keep_their_shape():
    rng = np.random.default_rng(1)
    x = rng.uniform(size=(150, 1)) + 0.1 * rng.normal(size=(150, 60))
    data = pd.DataFrame(x).add_prefix("x").assign(y=(x[:, :8] > 0.5).sum(axis=1))
    results = am.spam(f"y ~ s(., {UP})", data.assign(y=data.y + rng.normal(size=150))).fit()
    assert 2 < len(results.active) < 30
    for label in results.active:
        assert has_shape(along(results, data, label[2:-1]), "increasing")


def test_each_level_of_by_and_a_varying_coefficient_have_the_shape(data):
    results = am.spam("y ~ s(a, by=g, shape=['increasing', 'concave']) + s(b)", data).fit()
    for level in "pqr":
        values = along(results, data.assign(g=level))
        assert has_shape(values, "increasing concave") and np.ptp(values) > 1
    results = am.spam(f"y ~ s(a, by=e, {UP})", data.assign(y=data.y * data.e)).fit()
    curve = results.effect("s(a):e", at=np.linspace(-1, 2, 2000))["estimate"]
    assert has_shape(curve, "increasing") and np.ptp(curve) > 1


def test_missing_values_have_a_level_outside_the_order(data):
    gaps = data.assign(a=data.a.mask(data.e < 0.2), y=data.y - 5 * (data.e < 0.2))
    results = am.spam(f"y ~ s(a, {UP})", gaps, missing="level").fit()
    values = along(results, gaps)
    assert has_shape(values, "increasing") and np.ptp(values) > 1.5
    assert results.predict(pd.DataFrame({"a": [np.nan]}))[0] < values[0] - 3


@pytest.mark.parametrize("noise", [0.0, 1e-8])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_long_tails_and_exact_data_do_not_break_the_shape(data, unit, noise):
    x = np.exp(12 * data.a) * unit
    exact = pd.DataFrame({"x": x, "y": (np.minimum(data.a, 0.5) + noise * data.e) / unit})
    results = am.spam(f"y ~ s(x, {UP})", exact).fit()
    curve = results.predict({"x": np.geomspace(x.min() / 2, x.max() * 2, 5000)}).to_numpy()
    assert np.diff(curve).min() >= -1e-14 * curve.max() and results.rsquared > 0.97


def test_a_true_shape_lowers_the_risk():
    rng, grid, risks = np.random.default_rng(2), np.linspace(0, 1, 200), {"": 0.0, f", {UP}": 0.0}
    for _ in range(30):
        x = rng.uniform(size=300)
        data = {"x": x, "y": np.tanh(15 * (x - 0.5)) + rng.normal(size=300)}
        for shape in risks:
            fitted = am.spam(f"y ~ s(x{shape})", data).fit().predict({"x": grid})
            risks[shape] += ((fitted - np.tanh(15 * (grid - 0.5))) ** 2).mean()
    assert risks[f", {UP}"] < 0.9 * risks[""]


def test_a_dask_table_gives_the_same_shaped_fit(data):
    dd = pytest.importorskip("dask.dataframe")
    data = data.assign(a=data.a.round(2), b=data.b.round(2))
    formula = f"event ~ s(a, by=g, {UP}) + s(b, shape='convex')"
    spread, held = (
        am.spam(formula, each, family="binomial").fit() for each in (dd.from_pandas(data, 3), data)
    )
    assert has_shape(along(spread, data), "increasing")
    assert has_shape(along(spread, data, "b"), "convex")
    np.testing.assert_allclose(spread.predict(data), held.predict(data), atol=0.02)


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.fit(0.1),
        lambda model: model.fit(criterion="bic"),
        lambda model: model.fit(relax=0.5),
        lambda model: model.path(),
        lambda model: model.fit().path,
    ],
)
def test_the_penalised_estimator_is_refused(data, call):
    with pytest.raises(am.AddmodError, match=r"cannot keep the shape of s\(a\)"):
        call(am.spam(f"y ~ s(a, {UP}) + s(b)", data))


@pytest.mark.parametrize(
    "other", ["ti(a, b)", "a", "a:g", "I(a**2)", "s(log(a))", "s(a, by=g)", "s(b, by=a)"]
)
def test_a_term_that_could_undo_the_shape_is_refused(data, other):
    with pytest.raises(am.AddmodError, match=r"s\(a\) has a shape, but 'a' is also in"):
        am.spam(f"y ~ s(a, {UP}) + {other}", data)


def test_a_search_anchored_on_a_shaped_variable_is_refused_and_others_leave_it_out(data):
    data = data[list("yabcd")].assign(y=data.y + 6 * data.a * data.b + 6 * data.c * data.d)
    with pytest.raises(am.AddmodError, match=r"also in ti\(a, \.\)"):
        am.spam(f"y ~ s(a, {UP}) + s(.) + ti(a, .)", data)
    results = am.spam(f"y ~ s(a, {UP}) + s(.) + ti(.)", data).fit()
    assert "ti(c, d)" in results.active and not any("ti(a" in each for each in results.active)
    assert has_shape(along(results, data), "increasing")


def test_a_varying_coefficient_may_lose_its_level_but_not_its_line(data):
    results = am.spam(f"y ~ e + s(a, by=e, {UP})", data).fit()
    assert has_shape(along(results, data), "increasing") and results.active
    with pytest.raises(am.AddmodError, match="already hold its straight part"):
        am.spam(f"y ~ e + a:e + s(a, by=e, {UP})", data)


@pytest.mark.parametrize("gap", [0.0, 1e-3, 0.03])
def test_near_copies_fit_as_well_as_one_of_them(data, gap):
    data, term = data.assign(twin=data.a + gap * data.e), f"{UP}, keep=True"
    one = am.spam(f"y ~ s(a, {term})", data).fit()
    two = am.spam(f"y ~ s(a, {term}) + s(twin, {term})", data).fit()
    assert two.rsquared > one.rsquared - 0.005
    assert all(has_shape(along(two, data, name), "increasing") for name in ("a", "twin"))


@pytest.mark.parametrize(
    ("response", "family"), [("y", "t"), ("level", "ordinal"), ("Surv(1 / cost, event)", "cox")]
)
def test_robust_ordinal_and_survival_fits_keep_the_shape(data, response, family):
    results = am.spam(f"{response} ~ s(a, {UP}) + s(b, shape='convex')", data, family=family).fit()
    assert results.converged and results.active == ["s(a)", "s(b)"]
    assert has_shape(along(results, data), "increasing")
    assert has_shape(along(results, data, "b"), "convex")
    assert has_shape(results.effect("a")["lower"], "increasing")
    assert "contradict" not in str(results.summary())


def test_each_class_has_the_shape_against_the_first(data):
    results = am.spam(f"level ~ s(a, {UP}) + s(b)", data, family="multinomial").fit()
    rows = results.new_rows(pd.DataFrame({"a": np.linspace(-1, 2, 3001), "b": 0.5}))
    logs = np.log(results.record.family.mean(results.record.predictor(rows))).T
    odds = logs[:, 1:] - logs[:, :1]
    assert np.diff(odds, axis=0).min() > -1e-14 and np.ptp(odds, axis=0).min() > 0.5
    assert "contradict" not in str(results.summary())
    wrong = am.spam("level ~ s(a, shape='decreasing')", data, family="multinomial").fit()
    assert "contradict" in str(wrong.summary())


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("event", "binomial")])
def test_the_shape_holds_beside_random_effects(data, response, family):
    site = np.arange(len(data)) % 30
    data = data.assign(site=site, y=data.y + np.sin(site))
    formula = f"{response} ~ s(a, {UP}) + s(b, shape='convex') + (1 | site)"
    results = am.spam(formula, data, family=family).fit()
    assert results.converged and results.active == ["s(a)", "s(b)"]
    assert has_shape(along(results, data), "increasing")
    assert has_shape(along(results, data, "b"), "convex")
