"""The bands of shaped terms, the summary's warning, and saving."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline

import addmod as am
from addmod.models.spam.shaped import shape_notes
from addmod.terms.shape import _natural_b_splines, shapes_of
from tests.shapes.tables import UP, along, has_shape, table

GRID = np.linspace(-0.5, 1.5, 801)


@pytest.fixture(scope="module")
def data():
    return table()


@pytest.fixture(scope="module")
def results(data):
    formula = f"y ~ s(a, {UP}) + s(b, shape='convex') + s(c, shape='decreasing') + s(d, {UP})"
    return am.spam(f"{formula} + s(grade, {UP})", data).fit()


@pytest.mark.parametrize(
    "options", [{}, {"ref": 0.7}, {"simultaneous": True}, {"extrapolate": "linear"}]
)
@pytest.mark.parametrize(
    ("term", "shape"), [("a", "increasing"), ("c", "decreasing"), ("d", "increasing")]
)
def test_both_edges_of_a_band_are_monotone(results, term, shape, options):
    band = results.effect(term, at=GRID, **options)
    assert has_shape(band["lower"], shape) and has_shape(band["upper"], shape)
    assert band["estimate"].between(band["lower"], band["upper"]).all()
    assert (band["upper"] - band["lower"]).max() > 0.01


def test_a_band_does_not_depend_on_the_other_points(results):
    whole, one = results.effect("a", at=GRID), results.effect("a", at=GRID[[450]])
    np.testing.assert_allclose(one.iloc[0], whole.iloc[450])


def test_slopes_have_the_sign_or_the_order_that_the_shape_gives_them(results):
    assert results.effect("a", at=GRID, derivative=True)["lower"].min() > -1e-8
    assert results.effect("c", at=GRID, derivative=True)["upper"].max() < 1e-8
    slopes = results.effect("b", at=GRID, derivative=True)
    assert np.diff(slopes[["estimate", "lower", "upper"]], axis=0).min() > -1e-6
    assert slopes["estimate"].iloc[0] < -1 and slopes["estimate"].iloc[-1] > 1


def test_bands_keep_their_level_on_a_plateau_and_raise_no_alarm():
    rng, grid, covered, alarms = np.random.default_rng(3), np.linspace(0.02, 0.98, 25), [], 0
    for _ in range(80):
        x = rng.uniform(size=400)
        truth, curve = (3 * np.maximum(each - 0.6, 0) for each in (x, grid))
        results = am.spam(f"y ~ s(x, {UP})", {"x": x, "y": truth + rng.normal(0, 0.7, 400)}).fit()
        level, against = results.effect("x", at=grid), results.effect("x", at=grid, ref=0.1)
        pairs = (level, curve - truth.mean()), (against, curve)
        covered.append([((b["lower"] <= t) & (t <= b["upper"])).mean() for b, t in pairs])
        alarms += bool(shape_notes(results))
    level, against = np.mean(covered, axis=0)
    assert 0.93 < level < 0.985 and 0.93 < against < 0.99 and alarms <= 2


def test_a_jump_that_the_spline_overshoots_is_no_contradiction():
    rng = np.random.default_rng(4)
    x = rng.uniform(size=20_000)
    data = {"x": x, "y": (x > 0.37) + rng.normal(0, 0.1, len(x))}
    assert "contradict" not in str(am.spam(f"y ~ s(x, {UP})", data).fit().summary())


@pytest.mark.parametrize(
    ("term", "said"),
    [
        (f"s(b, {UP})", "s(b) (increasing): left free, it falls between 0."),
        ("s(b, shape='concave')", "s(b) (concave): left free, it bends up"),
        ("s(grade, shape='decreasing')", "s(grade) (decreasing): left free, it rises between"),
        ("s(a, by=g, shape='decreasing')", "s(a):g[q] (decreasing): left free, it rises"),
    ],
)
def test_the_summary_says_where_the_data_contradict_a_shape(data, term, said):
    text = " ".join(str(am.spam(f"y ~ {term}", data).fit().summary()).split())
    assert f"The data contradict the shape of {said}" in text


def test_local_means_are_those_of_the_rows(data):
    gaps = data.assign(a=(data.a**3).mask(data.e < 0.1))
    basis = am.spam(f"y ~ s(a, {UP})", gaps, missing="level").fit().training.basis
    (shape,), x = shapes_of(basis), gaps.a.dropna().to_numpy()
    weights = CubicSpline(shape.knots, _natural_b_splines(shape.knots), bc_type="natural")(x)
    assert weights.min() > -1e-12 and np.allclose(weights.sum(axis=1), 1)
    weights /= weights.sum(axis=0)
    places, means = shape.local_means()
    np.testing.assert_allclose(places, x @ weights, atol=1e-8)
    np.testing.assert_allclose(means, basis.pieces.columns(0, x) @ weights, atol=1e-8)


def test_a_shaped_fit_saves_loads_and_reports(results, data, tmp_path):
    results.save(tmp_path / "fit.addmod")
    loaded = am.load(tmp_path / "fit.addmod")
    np.testing.assert_array_equal(along(loaded, data, "b"), along(results, data, "b"))
    pd.testing.assert_frame_equal(loaded.effect("a"), results.effect("a"))
    assert str(loaded.summary()) == str(results.summary())
    assert "convex" in str(results.summary()) and "contradict" not in str(results.summary())
    results.report(tmp_path / "fit.html")
    assert "s(b) to be convex" in (tmp_path / "fit.html").read_text(encoding="utf-8")


def test_sql_follows_a_convex_curve_beyond_the_range(results, data):
    rows = data.iloc[:7].assign(b=np.linspace(-1, 2, 7))[[*"abcd", "grade"]].astype({"grade": int})
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql("rows", database)
        found = database.execute(f"SELECT {results.to_sql(dialect='sqlite')} FROM rows").fetchall()
    np.testing.assert_allclose(np.ravel(found), results.predict(rows), atol=1e-9)
