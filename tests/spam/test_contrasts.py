"""Effects against a reference, slopes, simultaneous bands and contrasts."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit
from statsmodels.api import families

import addmod as am
from benchmarks import contrast_coverage

HERE = Path(__file__).parent
ENDS = ["estimate", "lower", "upper"]


@pytest.fixture(scope="module")
def data():
    random, n = np.random.default_rng(0), 700
    data = pd.DataFrame(random.uniform(1, 3, (n, 3)), columns=["a", "b", "noise"])
    data["g"], data["t"] = random.choice(list("uvw"), n), random.integers(0, 2, n)
    eta = 1.5 * np.sin(3 * data.a) + 3 * np.log(data.b) + 0.7 * data.t - 2
    return data.assign(y=random.binomial(1, expit(eta)), z=eta + random.normal(size=n))


@pytest.fixture(scope="module")
def results(data):
    return am.spam("y ~ s(a) + s(log(b)) + s(noise) + g + t", data, family="binomial").fit()


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_contrasts_match_mgcv(family):
    rows = pd.DataFrame(json.loads((HERE / "../inference/mgcv_values.json").read_text())["rows"])
    fit = am.spam(f"{family} ~ s(a, keep=True) + s(b, keep=True) + z", rows, family=family).fit()
    expected = json.loads((HERE / "mgcv_contrasts.json").read_text())[family]
    for scale, (estimate, error) in expected.items():
        found = fit.contrast(rows.assign(a=0.3, z=1), rows.assign(a=0.7, z=0), scale, average=True)
        assert found.estimate.item() == pytest.approx(estimate, abs=0.2 * error)
        assert found.std_err.item() == pytest.approx(error, rel=0.08)


def test_an_average_effect_matches_statsmodels(data):
    peer = smf.logit("y ~ t + a + b", data).fit(disp=0).get_margeff(dummy=True)
    fit = am.spam("y ~ t + a + b", data, family="binomial").fit()
    found = fit.contrast(data.assign(t=1), data.assign(t=0), "mean", average=True)
    assert_allclose(found.iloc[0], peer.summary_frame().iloc[0, [0, 1, 4, 5, 3]], rtol=1e-4)


# Estimates and errors from marginaleffects 0.6.0, on statsmodels' GLM: avg_comparisons for sex, for
# bmi and, with "lnratioavg", for bp; then comparisons for bp in the first three rows.
MARGINALEFFECTS = {
    "binomial": [
        [-0.04586209, 0.03915442],
        [0.4978771, 0.05654133],
        [0.8235658, 0.1840944],
        [0.3231326, 0.08091319],
        [0.2346642, 0.06240196],
        [0.365093, 0.07288211],
    ],
    "gamma": [
        [-9.950862, 6.545567],
        [98.69169, 10.9201],
        [0.2936515, 0.04930767],
        [58.1705, 9.290284],
        [35.23718, 6.568708],
        [52.6644, 8.451965],
    ],
}


@pytest.mark.parametrize(("family", "y"), [("binomial", "severe"), ("gamma", "progression")])
def test_contrasts_match_marginaleffects(family, y):
    data = am.datasets.load("diabetes").eval("severe = progression > 180")
    fit = am.spam(f"{y} ~ C(sex) * bmi + bp + I(bp**2)", data, family=family).fit()

    def contrast(rows, name, low, high, **options):
        sides = rows.assign(**{name: high}), rows.assign(**{name: low})
        return fit.contrast(*sides, "mean", **options)[["estimate", "std_err"]]

    ratio = contrast(data, "bp", 80, 110, average=True, exp=True)
    found = [
        contrast(data, "sex", 1, 2, average=True),
        contrast(data, "bmi", 25, 35, average=True),
        ratio.assign(estimate=np.log(ratio.estimate)),
        contrast(data.head(3), "bp", 80, 110),
    ]
    assert_allclose(pd.concat(found), MARGINALEFFECTS[family], rtol=1e-4)


def test_a_ratio_of_means_under_a_log_link_is_the_rate_ratio(data):
    fit = am.spam("y ~ t + s(a, keep=True)", data, family="poisson").fit()
    sides = data.assign(t=1), data.assign(t=0)
    expected = np.exp([fit.params["t"], *fit.conf_int().loc["t"]])
    for scale in "link", "mean":
        for average in True, False:
            found = fit.contrast(*sides, scale, exp=True, average=average)
            assert_allclose(found[ENDS].iloc[-1], expected, rtol=1e-6)


def test_a_contrast_agrees_with_effect_predict_and_inference(results, data):
    new, base = data.head(3).assign(a=[1.2, 2.0, 2.7], b=2.0), data.head(1).assign(a=2.0, b=2.0)
    new[["g", "t", "noise"]] = base[["g", "t", "noise"]].iloc[0].tolist()
    found, effect = results.contrast(new, base), results.effect("a", at=new.a, ref=2)
    assert_allclose(found[ENDS], effect[ENDS], atol=1e-10)
    assert found.iloc[1].tolist() == [0, 0, 0, 0, 1]
    change = results.predict(new) - results.predict(base).item()
    assert_allclose(results.contrast(new, base, "mean").estimate, change, atol=1e-10)
    treated = results.contrast(data.assign(t=1), data.assign(t=0), average=True)
    assert_allclose(treated.iloc[0], results.inference().loc["t"].iloc[:5])
    assert_allclose(results.effect("t", at=[1], ref=0)[ENDS], treated[ENDS])


def test_a_contrast_reads_what_predict_reads_and_keeps_gaps_in_place(results, data):
    new = (
        data.head(4).drop(columns="noise").assign(a=[1.5, np.nan, 2.5, 2.0]).set_axis(list("pqrs"))
    )
    base = data.head(4).assign(a=1.0)
    found = results.contrast(new, base, "mean")
    assert found.estimate.isna().to_dict() == {"p": False, "q": True, "r": False, "s": False}
    average = results.contrast(new, base, "mean", average=True)
    assert average.estimate.item() == pytest.approx(found.estimate.mean())


def test_the_difference_between_two_groups_curves(data):
    data = data.assign(z=data.z + (data.g == "u") * (data.a - 2) * 2)
    fit, grid = am.spam("z ~ g + s(a, by=g) + s(b)", data).fit(), pd.DataFrame({"a": [1.3, 2.7]})
    found = fit.contrast(grid.assign(g="u", b=2), grid.assign(g="v", b=2))
    assert (np.abs(found.estimate - [-1.4, 1.4]) < 3 * found.std_err).all()
    assert (found.pvalue < 0.001).all()


def test_intervals_hold_their_level_under_confounding():
    design = "candidate"
    draws = [contrast_coverage.draw(s, *contrast_coverage.DESIGNS[design]) for s in range(150)]
    assert 0.9 <= np.mean(draws, axis=0)[0] <= 0.99


def test_a_reference_shifts_the_curve_and_exp_transforms_it(results):
    plain, against = (results.effect("log(b)", at=[1.5, 2, 3], ref=ref) for ref in (None, 2))
    assert_allclose(against.estimate, plain.estimate - plain.estimate[1], atol=1e-12)
    ratios = results.effect("log(b)", at=[1.5, 2, 3], ref=2, exp=True)
    assert_allclose(ratios[ENDS], np.exp(against[ENDS]))
    assert ratios[ENDS].iloc[1].tolist() == [1, 1, 1]
    assert results.effect("g", ref="v").estimate[1] == 0


@pytest.mark.parametrize("term", ["a", "log(b)"])
def test_a_slope_is_per_unit_of_the_column(results, term):
    at = np.array([0.5, 1.4, 2.2, 9])
    below, above = (results.effect(term, at=at + step).estimate for step in (-1e-4, 1e-4))
    slopes = results.effect(term, at=at, derivative=True)
    assert_allclose(slopes.estimate, (above - below) / 2e-4, atol=1e-5)


def test_the_slope_of_a_polynomial_has_the_usual_interval(data):
    peer = smf.ols("z ~ I(a - 2) + I((a - 2) ** 2)", data).fit()
    found = am.spam("z ~ poly(a, 2)", data).fit().effect("poly(a, 2)", at=[2], derivative=True)
    assert_allclose(found[["lower", "upper"]].iloc[0], peer.conf_int().iloc[1], rtol=1e-6)


@pytest.mark.parametrize("design", ["peak", "kept"])
def test_a_simultaneous_band_holds_what_smoothing_would_flatten(design):
    curve = contrast_coverage.CURVES[design]
    missed = sum(not contrast_coverage.draw_band(seed, *curve)[0] for seed in range(100))
    assert 1 <= missed <= 8


def test_a_simultaneous_band_holds_the_whole_curve():
    random, x, held = np.random.default_rng(1), np.linspace(0, 1, 150), []
    truth = np.sin(5 * x) - np.sin(5 * x).mean()
    for _ in range(200):
        data = {"x": x, "y": truth + random.normal(size=150) / 2}
        fit = am.spam("y ~ s(x, k=8, fx=True)", data).fit()
        bands = (fit.effect("x", at=x, simultaneous=joint) for joint in (False, True))
        held.append([((band.lower <= truth) & (truth <= band.upper)).all() for band in bands])
    pointwise, simultaneous = np.mean(held, axis=0)
    assert pointwise < 0.75
    assert 0.91 <= simultaneous <= 0.985


def test_a_term_far_from_selection_has_an_interval_of_some_width():
    data = pd.DataFrame(np.random.default_rng(2).normal(size=(60, 300))).add_prefix("x")
    fit = am.spam("y ~ s(.)", data.assign(y=data.x0 * 3 + data.x299 / 3).drop(columns="x299")).fit()
    name = fit.inclusion.idxmin()[2:-1]
    one = fit.contrast(data.assign(**{name: 1}), data.assign(**{name: -1}), average=True)
    many = fit.contrast(data.head(1).assign(x0=0), data.tail(1).assign(x0=0))
    for found in one, many:
        assert found.lower.item() < -0.01
        assert found.upper.item() > 0.01


def test_a_loaded_model_gives_the_same_contrasts(results, data, tmp_path):
    results.save(tmp_path / "fit")
    loaded = am.load(tmp_path / "fit")
    for ask in (
        lambda fit: fit.contrast(data.head(9), data.tail(9), "mean"),
        lambda fit: fit.effect("a", ref=2, simultaneous=True),
        lambda fit: fit.effect("t"),
    ):
        pd.testing.assert_frame_equal(ask(loaded), ask(results))
    assert str(loaded.summary(exp=True)) == str(results.summary(exp=True))


def test_a_file_of_the_first_format_gives_effects_and_refuses_contrasts():
    old = am.load(HERE / "../saved/spam.addmod")
    term = old.active[0]
    assert old.effect(term, ref=old.effect(term).x[3]).iloc[3, 1:].tolist() == [0, 0, 0]
    with pytest.raises(am.DataError, match="Fit the model again"):
        old.contrast({}, {})


def test_a_separated_level_has_no_interval(data):
    data = data.assign(y=data.y * (data.g != "w"))
    fit = am.spam("y ~ g + t", data, family="binomial").fit()
    assert fit.effect("g").upper.isna().tolist() == [False, False, True]
    found = fit.contrast(pd.DataFrame({"g": ["v", "w"], "t": 0}), {"g": ["u"], "t": [0]})
    assert found.pvalue.isna().tolist() == [False, True]


def test_bad_requests_name_the_remedy(results, data):
    probit = am.spam("y ~ a * t", data, family=families.Binomial(families.links.Probit())).fit()
    for ask, message in (
        (lambda: results.effect("a", ref=[1, 2]), "one value"),
        (lambda: results.effect("a", ref=2, derivative=True), "drop ref"),
        (lambda: results.effect("g", derivative=True), "no slope"),
        (lambda: results.effect("g", ref="x"), "not among"),
        (lambda: results.contrast(data.head(2), data.head(3)), "same number"),
        (lambda: results.contrast(data, data, "response"), "'mean'"),
        (lambda: probit.summary(exp=True), "no ratio"),
        (lambda: probit.effect("a:t"), "contrast"),
    ):
        with pytest.raises(am.AddmodError, match=message):
            ask()
