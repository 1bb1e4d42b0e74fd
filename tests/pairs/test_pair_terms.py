import numpy as np
import pandas as pd
import pytest

import addmod as am
from tests.pairs.designs import table, with_product


def field(rows, seed=0, waves=3):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.uniform(-1, 1, (rows, 2)), columns=["a", "b"])
    data["truth"] = np.sin(waves * data.a) * np.sin(waves * data.b)
    return data.assign(y=data.truth + 0.3 * rng.normal(size=rows))


def error(results, waves):
    new = field(2000, 1, waves)
    return float(((results.predict(new) - new.truth) ** 2).mean())


@pytest.mark.parametrize("pair", ["ti(x0, x1)", "ti(.)"])
def test_main_effects_keep_what_they_can_express(pair):
    """They are those of the best additive fit, which for a product of correlates is a parabola."""
    data, noise = table(5000, 2, correlation=0.6)
    data["y"] = data.x0 * data.x1 + 0.3 * noise
    results, at = am.spam(f"y ~ s(x0) + s(x1) + {pair}", data).fit(), np.linspace(-1.5, 1.5, 7)
    powers = np.hstack([np.vander(data.x0, 7), np.vander(data.x1, 7)[:, :-1]])
    curve = np.linalg.lstsq(powers, data.y, rcond=None)[0][:7]
    expected = np.polyval(curve, at) - np.polyval(curve, data.x0).mean()
    np.testing.assert_allclose(results.effect("x0", at)["estimate"], expected, atol=0.1)
    values = results.predict(data, which="terms")["ti(x0, x1)"]
    for x in data.x0, data.x1:
        assert np.polyval(np.polyfit(x, values, 4), x).var() < 0.01 * values.var()


def test_a_pair_keeps_what_no_main_effect_can_take():
    data, noise = table(1000, 2, correlation=0.8)
    data["y"] = data.x0 * data.x1 + 0.1 * noise
    for mains in "", "x0 + x1 +":
        assert am.spam(f"y ~ {mains} ti(x0, x1)", data).fit().scale < 0.013


def test_an_unpenalised_pair_of_factors_gives_the_cell_means():
    data = with_product(300)
    options = "fx=True, keep=True"
    results = am.spam(f"y ~ g + h + ti(g, h, {options})", data).fit()
    np.testing.assert_allclose(
        results.fittedvalues, data.groupby(["g", "h"]).y.transform("mean"), atol=1e-6
    )


def test_a_new_level_modifies_nothing():
    data = with_product()
    results = am.spam("y ~ te(x0, g)", data.assign(y=data.y + data.x0 * (data.g == "a"))).fit()
    with pytest.warns(am.DataWarning):
        parts = results.predict(data.head(3).assign(g="new"), which="terms")
    assert (parts["ti(x0, g)"] == 0).all()


@pytest.mark.parametrize("term", ["te(a, b)", "s(a, b)"])
def test_resolution_follows_the_surface(term):
    smooth, bumpy = (am.spam(f"y ~ {term}", field(2500, waves=w)).fit() for w in (1, 9))
    assert error(smooth, 1) < 0.002 and error(bumpy, 9) < 0.02
    assert bumpy.edf.sum() > 3 * smooth.edf.sum()


def test_a_surface_turns_with_its_coordinates():
    data = field(600)
    turned = data.assign(a=0.6 * data.a - 0.8 * data.b + 100, b=0.8 * data.a + 0.6 * data.b)
    fits = (am.spam("y ~ s(a, b, k=25, keep=True)", d).fit().fittedvalues for d in (data, turned))
    np.testing.assert_allclose(*fits, atol=1e-4)


def test_an_unpenalised_surface_on_its_own_centres_is_the_thin_plate_interpolant():
    from scipy.interpolate import RBFInterpolator

    sites = field(20)
    data = pd.concat([sites.assign(y=sites.y + step) for step in (-0.1, 0.1)], ignore_index=True)
    results, new = am.spam("y ~ s(a, b, k=20, fx=True, keep=True)", data).fit(), field(50, 1) / 2
    expected = RBFInterpolator(sites[["a", "b"]], sites.y)(new[["a", "b"]])
    np.testing.assert_allclose(results.predict(new), expected, atol=1e-5)


@pytest.mark.parametrize(
    "b",
    [lambda d: 1.0, lambda d: 2 * d.a, lambda d: d.b > 0],
    ids=str.split("constant collinear binary"),
)
@pytest.mark.parametrize("term", ["te(a, b)", "s(a, b)"])
def test_a_degenerate_second_variable_leaves_a_curve(term, b):
    data = field(300).assign(y=lambda d: d.y - d.truth + np.sin(3 * d.a), b=b).astype(float)
    results = am.spam(f"y ~ {term}", data).fit()
    assert results.scale < 0.13 and results.plot().axes


def test_missing_coordinates_may_have_a_level():
    data = field(500)
    data.loc[:49, ["a", "y"]] = np.nan, 3.0
    results = am.spam("y ~ s(a, b)", data, missing="level").fit()
    assert results.predict(data)[:50].mean() == pytest.approx(3, abs=0.1)


def test_a_pair_s_band_covers():
    inside = []
    for seed in range(10):
        results, new = am.spam("y ~ te(a, b)", field(500, seed)).fit(), field(200, 99) * 0.9
        band = results.effect("ti(a, b)", new, mains=True)
        truth = np.sin(3 * new.a) * np.sin(3 * new.b) - field(500, seed).truth.mean()
        inside.append(truth.between(band["lower"], band["upper"]).mean())
    assert 0.9 < np.mean(inside) < 0.995


def test_a_pair_with_given_knots_follows_many_bumps():
    results = am.spam("y ~ s(a) + s(b) + ti(a, b, k=10)", field(1500, waves=9)).fit()
    assert error(results, 9) < 0.05
