"""Each regression plot shows its table, whatever the terms and however many."""

import io
from itertools import pairwise
from xml.etree import ElementTree

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import addmod as am
from addmod.families.binomial import Binomial
from addmod.families.gaussian import Gaussian
from addmod.families.negative_binomial import NegativeBinomial
from addmod.families.poisson import Poisson
from addmod.families.tweedie import Gamma, InverseGaussian, Tweedie
from addmod.inference.quantile_residuals import quantile_residuals
from addmod.report.component_plots import MOST_POINTS
from addmod.report.diagnostic_plots import draw_qq
from addmod.report.path_plots import plot_norms

ODD_NAMES = ["<b>R&D</b> 5%_{x}", "=1+1", "$x$"]


def shown_text(figure):
    drawing = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(drawing, format="svg")
    texts = ElementTree.fromstring(drawing.getvalue()).findall(".//{*}text")
    return {"".join(text.itertext()) for text in texts}


def curve(ax):
    return next(line for line in ax.lines if line.get_zorder() == 3)


@pytest.fixture(scope="module")
def varied():
    rng, n = np.random.default_rng(0), 400
    a, b, gappy = rng.random((3, n))
    frame = pd.DataFrame({"a": a, "b": b, "gappy": gappy, "z": rng.standard_normal(n)})
    frame["skewed"] = np.exp(2 * rng.standard_normal(n))
    frame["zeros"] = frame["skewed"].to_numpy()[::-1] * (rng.random(n) < 0.3)
    frame["g"], frame["h"] = rng.choice(["u", "v"], n), rng.choice(["p", "q", None], n)
    days = rng.uniform(0, 900, n)
    frame["day"] = pd.Timestamp("2020-01-01", tz="Europe/Paris") + pd.to_timedelta(days, "D")
    frame["wait"], frame["two"] = pd.to_timedelta(rng.random(n), "h"), rng.integers(0, 2, n)
    frame["y"] = np.sin(6 * a) + gappy + np.log(frame["skewed"]) + rng.standard_normal(n)
    frame.loc[:29, "gappy"] = np.nan
    formula = "y ~ s(a) + s(a, by=z) + s(b, by=g) + ti(a, b) + s(.)"
    return am.spam(formula, frame, missing="level").fit(1e-3)


def test_a_panel_shows_the_effect_and_its_partial_residuals(varied):
    ax = varied.plot("s(a)").axes[0]
    x, y = curve(ax).get_data()
    effect = varied.effect("s(a)", at=x)
    np.testing.assert_allclose(y, effect["estimate"])
    cloud, band = ax.collections
    assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(effect["upper"].max())
    assert np.isin(cloud.get_offsets()[:, 1], varied.partial_residuals("s(a)")["residual"]).all()
    at_the_edge = sum(len(line.get_xdata()) for line in ax.lines if line.get_marker() in "v^")
    assert len(cloud.get_offsets()) + at_the_edge == varied.nobs


def test_every_kind_of_term_gets_the_axis_that_suits_it(varied):
    figure = varied.plot(varied.active)
    axes, texts = dict(zip(varied.active, figure.axes)), shown_text(figure)
    scales = [axes[f"s({name})"].get_xscale() for name in ("a", "skewed", "zeros")]
    assert scales == ["linear", "log", "symlog"]
    assert [tick.get_text() for tick in axes["s(h)"].get_xticklabels()] == ["p", "q", "missing"]
    assert [tick.get_text() for tick in axes["s(two)"].get_xticklabels()] == ["0", "1"]
    assert {"NA", "2021", "Slope of z", "ti(a, b)", "s(b):g[u]", "wait (minutes)"} <= texts
    limits = {ax.get_ylim() for label, ax in axes.items() if label not in ("ti(a, b)", "s(a):z")}
    assert len(limits) == 1
    assert varied.plot("s(skewed)", xscale="linear").axes[0].get_xscale() == "linear"


def test_a_loaded_model_draws_the_same_curves_without_rows(varied, tmp_path):
    varied.save(tmp_path / "fit.addmod")
    loaded, terms = am.load(tmp_path / "fit.addmod"), ["s(skewed)", "s(h)", "s(day)"]
    for before, after in zip(varied.plot(terms).axes, loaded.plot(terms).axes):
        np.testing.assert_array_equal(curve(before).get_xydata(), curve(after).get_xydata())
        assert before.get_xscale() == after.get_xscale()
    assert loaded.plot("ti(a, b)").axes[0].get_title() == "ti(a, b)"
    with pytest.raises(am.DataError, match="no training rows"):
        loaded.plot_diagnostics()


def test_names_show_as_typed():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.random((80, 3)), columns=ODD_NAMES)
    frame = frame.assign(g=["$a$", "_b"] * 40, **{"$y$": frame.sum(axis=1) + np.arange(80) % 2})
    results = am.spam("`$y$` ~ s(.)", frame).fit(0.01)
    labels = {f"s({name})" for name in ODD_NAMES}
    texts = {text.lstrip("\u200b") for text in shown_text(results.plot())}
    assert {*ODD_NAMES, *labels, "$a$", "_b"} <= texts
    assert labels <= shown_text(results.plot_path())
    assert "$y$" in shown_text(results.plot_diagnostics())


@pytest.mark.parametrize(
    ("formula", "lam", "message"),
    [
        ("y ~ s(x)", 100.0, "No smooth term was selected"),
        ("y ~ x", None, "No smooth term is in the formula"),
        ("constant ~ s(x)", None, "No smooth term was selected"),
    ],
)
def test_a_fit_with_no_curve_still_draws(formula, lam, message):
    x = np.linspace(0, 1, 30)
    results = am.spam(formula, {"x": x, "y": np.sin(9 * x), "constant": 0 * x + 2}).fit(lam)
    assert message in shown_text(results.plot())
    assert "No term enters the path" in shown_text(results.plot_path())
    assert "GCV" in shown_text(results.plot_risk()) or results.risk["cv"].notna().all()
    assert "Normal quantile" in shown_text(results.plot_diagnostics())


def test_many_terms_and_rows_are_thinned():
    x = np.random.default_rng(2).random((2500, 15))
    frame = pd.DataFrame(x).add_prefix("x").assign(y=x @ np.arange(1, 16))
    figure = am.spam("y ~ s(., k=3)", frame).fit(0.01).plot()
    assert [ax.get_xlabel() for ax in figure.axes] == [f"x{j}" for j in range(14, 2, -1)]
    assert figure.get_suptitle() == "The 12 largest of 15 selected terms"
    assert len(figure.axes[0].collections[0].get_offsets()) <= MOST_POINTS


def test_a_wide_path_names_its_leading_terms():
    norms = pd.DataFrame(np.outer([0, 1, 2], np.arange(3000.0)), [1, 0.1, 0.0])
    legend = plot_norms(norms, chosen=0.1).axes[0].get_legend()
    names = [text.get_text() for text in legend.get_texts()]
    assert names == [*map(str, range(2999, 2991, -1)), "2,991 other terms"]


def test_the_risk_plot_marks_the_criterion_that_chose_lambda():
    results = am.spam("progression ~ s(.)", am.datasets.load("diabetes")).fit(criterion="bic")
    figure, ax = plt.subplots()
    assert results.plot_risk(ax=ax) is figure and ax.get_ylabel() == "BIC"
    risk, mark = ax.lines[:2]
    np.testing.assert_array_equal(risk.get_ydata(), results.risk["bic"])
    assert list(mark.get_xydata()[0]) == [results.lam, results.risk["bic"].min()]
    with pytest.raises(am.OptionError, match="name one term"):
        results.plot(ax=ax)


def test_a_thinned_qq_plot_keeps_its_extremes():
    residuals, ax = np.random.default_rng(3).standard_normal(50_000), plt.subplot()
    draw_qq(ax, residuals, ylabel="")
    points = ax.collections[-1].get_offsets()
    assert len(points) <= MOST_POINTS and np.abs(points[:, 0] - points[:, 1])[200:-200].max() < 0.1
    np.testing.assert_array_equal(points[-50:, 1], np.sort(residuals)[-50:])


@pytest.fixture(scope="module")
def binary():
    rng, n = np.random.default_rng(6), 600
    frame = pd.DataFrame({"a": rng.random(n), "z": rng.random(n), "g": rng.choice(["u", "v"], n)})
    frame["skewed"], frame["dummy"] = np.exp(1.2 * rng.standard_normal(n)), rng.integers(0, 2, n)
    eta = 2 * np.sin(6 * frame["a"]) + 0.3 * frame["skewed"] + frame["dummy"] - 1
    frame["y"] = rng.random(n) < expit(eta)
    formula = 'y ~ s(a) + s(skewed, bs="linear") + z + g + dummy'
    return am.spam(formula, frame, family="binomial").fit()


@pytest.mark.parametrize(
    "options",
    [{"ref": 0.5, "exp": True}, {"derivative": True}, {"alpha": 0.2}],
)
def test_a_plot_takes_the_options_of_effect(binary, options):
    ax = binary.plot("a", **options).axes[0]
    x, y = curve(ax).get_data()
    effect = binary.effect("a", at=x, **options)
    np.testing.assert_allclose(y, effect["estimate"])
    top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(effect["upper"].max())
    assert (ax.get_yscale() == "log") == (ax.get_ylabel() == "Odds ratio") == ("exp" in options)


def test_parametric_terms_are_drawn_with_their_whole_intervals(binary):
    axes = binary.plot(parametric=True).axes
    assert [ax.get_xlabel() for ax in axes] == ["a", "skewed", "z", "g", "dummy"]
    ax, effect = binary.plot("g", exp=True).axes[0], binary.effect("g", exp=True)
    assert ax.get_ylim()[0] < effect["lower"].min() < effect["upper"].max() < ax.get_ylim()[1]
    assert [tick.get_text() for tick in axes[-1].get_xticklabels()] == ["0", "1"]


def test_a_line_has_a_linear_axis_and_a_tail_does_not_set_the_scale(binary):
    ax, effect = binary.plot("skewed").axes[0], binary.effect("skewed")
    assert ax.get_xscale() == "linear"
    assert effect["estimate"].max() < ax.get_ylim()[1] < effect["upper"].max()


def test_ticks_do_not_overlap():
    rng = np.random.default_rng(7)
    frame = pd.DataFrame(rng.random((200, 8)) * 10.0 ** np.arange(-3, 5) * 3).add_prefix("x")
    frame["y"] = (frame / frame.max()).sum(axis=1) + rng.normal(size=200) / 9
    figure = am.spam("y ~ s(.)", frame).fit().plot()
    figure.draw_without_rendering()
    for ax in figure.axes:
        boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
        assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def tweedie(rng, mean, dispersion):
    counts = rng.poisson(2 * mean**0.5 / dispersion)
    return rng.gamma(counts, dispersion * mean**0.5 / 2)


def beta_binomial(rng, chance):
    """Ten trials, with 3.25 times the binomial variance."""
    return rng.binomial(10, rng.beta(3 * chance, 3 * (1 - chance))) / 10


LOGIT, POISSON = Binomial("Logit"), Poisson("Log")
NEGATIVE_BINOMIAL, TWEEDIE = NegativeBinomial("Log", 0.5), Tweedie("Log", 1.5)
# Family, weight, scale and a sampler, given the mean.
RESPONSES = {
    "gaussian": (Gaussian(), 4, 9, lambda rng, mean: rng.normal(mean, 1.5)),
    "binary": (LOGIT, 1, 1, lambda rng, mean: rng.binomial(1, mean)),
    "weighted binary": (LOGIT, 3, 1, lambda rng, mean: rng.binomial(1, mean)),
    "binomial": (LOGIT, 6, 1, lambda rng, mean: rng.binomial(6, mean) / 6),
    "overdispersed binomial": (LOGIT, 10, 3.25, beta_binomial),
    "poisson": (POISSON, 1, 1, lambda rng, mean: rng.poisson(mean)),
    "rate": (POISSON, 2.5, 1, lambda rng, mean: rng.poisson(2.5 * mean) / 2.5),
    "overdispersed": (POISSON, 1, 4, lambda rng, mean: rng.poisson(rng.gamma(mean / 3, 3))),
    "negative binomial": (NEGATIVE_BINOMIAL, 1, 1, lambda rng, m: rng.poisson(rng.gamma(2, m / 2))),
    "gamma": (Gamma("Log"), 2, 4, lambda rng, mean: rng.gamma(0.5, 2 * mean)),
    "wald": (InverseGaussian("Log"), 1, 0.5, lambda rng, mean: rng.wald(mean, 2)),
    "tweedie": (TWEEDIE, 1, 2, lambda rng, mean: tweedie(rng, mean, 2)),
    "long tweedie series": (TWEEDIE, 1, 0.01, lambda rng, mean: tweedie(rng, mean, 0.01)),
}


@pytest.mark.parametrize("name", RESPONSES)
def test_quantile_residuals_are_normal_under_the_model_alone(name):
    (family, weight, scale, sample), rng = RESPONSES[name], np.random.default_rng(4)
    eta = rng.uniform(-2, 1, 3000)
    y, weights = 1.0 * sample(rng, family.mean(eta)), np.full(3000, float(weight))
    right, again, wrong = (
        quantile_residuals(family, y, eta + shift, weights, scale) for shift in (0, 0, 1)
    )
    assert stats.kstest(right, "norm").pvalue > 0.01 > 1e3 * stats.kstest(wrong, "norm").pvalue
    np.testing.assert_array_equal(right, again)


def test_a_binary_fit_shows_calibration_and_a_straight_qq_plot():
    rng = np.random.default_rng(5)
    x = rng.random(800)
    data = {"x": x, "y": rng.random(800) < expit(2 * np.sin(6 * x))}
    results = am.spam("y ~ s(x)", data, family="binomial").fit(0.01, relax=1)
    _, qq, calibration = results.plot_diagnostics().axes
    assert np.corrcoef(qq.collections[-1].get_offsets().T)[0, 1] > 0.997
    table = results.calibration()[["predicted", "observed"]]
    np.testing.assert_array_equal(calibration.lines[-1].get_xydata(), table)
