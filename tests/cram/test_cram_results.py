"""Labels, identities, reports, files and hard inputs."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import addmod as am

ALL = 'matches("^y") ~ s(.)'
MIXED = (
    "cbind(y0, y1, y2) ~ s(x0) + s(x1, by=g) + s(h) + ti(x0, x2) + s(x3, by=x4) + x2 + offset(o)"
)


@pytest.fixture
def mixed(data):
    rng = np.random.default_rng(5)
    g, h = rng.choice(["a", "b"], len(data)), rng.choice(list("pqrs"), len(data))
    return data.assign(g=g, h=h, o=rng.normal(size=len(data)), w=rng.uniform(0.5, 2, len(data)))


def texts(figure):
    figure.canvas.draw()
    return {each.get_text() for each in figure.findobj(plt.Text)}


@pytest.mark.parametrize("options", [{"lam": 0.03}, {}])
def test_terms_add_up_to_the_prediction(mixed, penalty, options):
    fit = am.cram(MIXED, mixed, penalty=penalty, weights="w").fit(**options)
    terms = fit.predict(mixed, which="terms")
    assert terms.columns.names == ["term", "response"]
    total = terms.T.groupby("response").sum().T + fit.params.loc["Intercept"]
    assert_allclose(total, fit.predict(mixed), atol=1e-10)
    assert_allclose(fit.resid.T**2 @ mixed["w"], fit.ssr)
    assert_allclose(fit.resid.T @ mixed["w"], 0, atol=1e-4)
    assert_allclose(fit.predict(mixed.iloc[[7], ::-1]), fit.predict().iloc[[7]])


def test_singular_values_loadings_and_norms_describe_the_stacked_curves(data, penalty):
    fit = am.cram(ALL, data, penalty=penalty).fit(0.25)
    terms = fit.predict(which="terms")
    stack = np.concatenate([terms[label] / fit.scales for label in fit.norms.index])
    _, values, right = np.linalg.svd(stack / np.sqrt(len(data)), full_matrices=False)
    assert_allclose(fit.singular_values, values[values > 1e-8])
    assert_allclose(abs(right[: fit.rank] @ fit.loadings), np.eye(fit.rank), atol=1e-7)
    assert (fit.loadings.max() == fit.loadings.abs().max()).all()
    assert_allclose(fit.response_norms, np.sqrt((terms**2).mean()).unstack(), atol=1e-10)
    assert_allclose(fit.norms**2, (fit.response_norms**2).mean(axis=1))


def test_effects_are_the_latent_curves_times_their_loadings(data):
    fit, at = am.cram(ALL, data).fit(), data["x0"][:9]
    effect = fit.effect("s(x0)", at).pivot(index="x", columns="response", values="estimate")
    latent = fit.latent_effect("s(x0)", at).pivot(index="x", columns="latent", values="estimate")
    assert_allclose(latent @ fit.loadings.T * fit.scales, effect, atol=1e-10)
    assert_allclose(effect.loc[at], fit.predict(data[:9], "terms")["s(x0)"])
    assert list(fit.effect("x4", response="y1")) == ["response", "x", "estimate", "lower", "upper"]
    assert_frame_equal(fit.get_prediction(data).summary_frame()["mean"], fit.predict(data))


def test_an_offset_is_in_the_units_of_the_responses(data, penalty):
    offset = 10 * data.pop("x4")
    plain = am.cram(ALL, data, penalty=penalty).fit(0.1)
    moved = data.assign(**data.filter(like="y").add(offset, axis=0), o=offset)
    fit = am.cram(f"{ALL} + offset(o)", moved, penalty=penalty).fit(0.1)
    assert_allclose(fit.resid, plain.resid, atol=1e-6)
    assert_allclose(fit.effect("x0")["upper"], plain.effect("x0")["upper"], atol=1e-4)


def test_a_missing_value_or_no_weight_drops_the_row(data, penalty):
    clean = am.cram(ALL, data[3:], penalty=penalty).fit()
    data.loc[0, "y2"] = data.loc[1, "x0"] = np.nan
    weights = (data.index != 2) * 1.0
    fit = am.cram(
        ALL, data.set_axis(data.index // 2), penalty=penalty, weights=weights, missing="drop"
    ).fit()
    assert_allclose(fit.fittedvalues, clean.fittedvalues, atol=1e-8)
    assert fit.predict().isna().all(axis=1).tolist()[:4] == [True, True, True, False]


@pytest.mark.parametrize("options", [{}, {"lam": 0.1}])
def test_a_fit_with_gaps_can_be_tested_shown_and_saved(mixed, options, tmp_path):
    mixed.loc[::3, "y0"] = mixed.loc[1::5, "y2"] = np.nan
    fit = am.cram(MIXED, mixed, weights="w").fit(**options)
    assert fit.nobs == 200 and "107 values of the responses are missing" in str(fit.summary())
    assert fit.inference()["pvalue"]["s(x0)"] < 0.001
    assert fit.stability(pairs=2)["frequency"]["s(x0)"] == 1
    assert len(fit.partial_residuals("x0", response="y0")) == fit.counts["y0"]
    fit.report(tmp_path / "fit.html")
    fit.save(tmp_path / "fit")
    assert_frame_equal(am.load(tmp_path / "fit").effect("x0"), fit.effect("x0"))


def test_missing_values_may_have_a_level(data, penalty):
    data.loc[::7, "x0"] = np.nan
    fit = am.cram(ALL, data, penalty=penalty, missing="level").fit()
    assert fit.nobs == len(data) and fit.predict(data).notna().all(axis=None)
    assert "NA" in texts(fit.plot_latent())


HARD = {
    "a constant response": (ALL, lambda d: d.assign(y1=0.1), 2),
    "only constant responses": (ALL, lambda d: d.assign(y0=0.0, y1=0.1, y2=3.3, y3=-1e9), 0),
    "a repeated response": (ALL, lambda d: d.assign(y4=d.y0), 2),
    "responses that add up to 100": (ALL, lambda d: d.assign(y4=100 - d.y0 - d.y1), 2),
    "no noise": (ALL, lambda d: d.assign(y0=d.x0, y1=-d.x0, y2=2 * d.x0, y3=d.x0 + 1), 1),
    "few distinct values": (ALL, lambda d: d.assign(x2=1.0, x3=d.x3 > 0.5, x4=d.x4 // 0.34), 2),
    "mostly zeros": (ALL, lambda d: d.assign(x2=np.exp(9 * d.x2) * (d.x3 > 0.9)), 2),
    "a repeated covariate": (ALL, lambda d: d.assign(x2=d.x0), 2),
    "no smooth term": ("y0 + y1 ~ x0", lambda d: d, 0),
    "only kept terms": ("y0 + y1 ~ s(x0, keep=True)", lambda d: d, 0),
    "one straight line": ('y0 + y1 + y2 ~ s(x0, bs="linear")', lambda d: d, 1),
    "no intercept": ("y0 + y1 ~ 0 + x1 + s(x0)", lambda d: d, 1),
}


@pytest.mark.parametrize("case", HARD)
def test_hard_inputs_give_a_sensible_fit_that_can_be_shown(data, penalty, case, tmp_path):
    formula, change, rank = HARD[case]
    fit = am.cram(formula, change(data), penalty=penalty).fit()
    assert fit.rank == rank and np.isfinite(fit.predict()).all(axis=None)
    assert "nan" not in str(fit.summary()).lower()
    if penalty == "joint":
        fit.plot(responses="y1")
        fit.save(tmp_path / "fit")
        assert str(am.load(tmp_path / "fit").summary()) == str(fit.summary())


def test_a_saved_or_pickled_fit_does_the_same(mixed, tmp_path):
    fit = am.cram(MIXED, mixed).fit(0.05)
    fit.save(tmp_path / "fit")
    for copy in (am.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        assert_frame_equal(copy.predict(mixed, "terms"), fit.predict(mixed, "terms"))
        assert_frame_equal(copy.effect("s(h)"), fit.effect("s(h)"))
        assert_frame_equal(copy.loadings, fit.loadings)
        assert_frame_equal(*(each.get_prediction(mixed).conf_int() for each in (copy, fit)))
        assert copy.summary().as_latex() == fit.summary().as_latex()
    loaded = am.load(tmp_path / "fit")
    assert "h" in texts(loaded.plot(["s(h)", "ti(x0, x2)", "s(x3):x4"], "y0"))
    with pytest.raises(am.DataError, match="no training rows"):
        loaded.predict()


def test_names_show_as_typed_in_summaries_plots_and_reports(data, tmp_path):
    data = data.rename(columns={"y0": "<b>R&D</b> 5%_{x}", "y1": "$y$", "x0": "$x$"})
    fit = am.cram("`<b>R&D</b> 5%_{x}` + `$y$` ~ s(`$x$`) + s(x1)", data).fit()
    text = str(fit.summary())
    assert all(part in text for part in ("Rank:", "singular value", "R-squared", "<b>R&D</b>"))
    assert {r"\$x\$", r"\$y\$"} <= texts(fit.plot()) & texts(fit.plot_latent())
    fit.report(tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text(encoding="utf-8")
    assert "<b>R&D" not in page and "&lt;b&gt;R&amp;D" in page and "Foygel" in page


def test_a_plot_draws_its_table(data):
    fit, ax = am.cram(ALL, data).fit(), plt.figure().add_subplot()
    assert fit.plot("x0", "y2", ax=ax) is ax.figure
    x, y = max((line.get_data() for line in ax.lines), key=lambda pair: len(pair[0]))
    assert_allclose(y, fit.effect("x0", x, response="y2")["estimate"])


def test_fits_can_be_compared(data):
    fits = [am.cram(ALL, data, penalty=each).fit(0.3) for each in ("joint", "component")]
    text = str(am.compare([*fits, am.spam("y0 ~ s(x0)", data).fit(0.3)]))
    assert all(part in text for part in ("s(x0)", "joint", "component", "Rank"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: am.cram(ALL, d, family="poisson"), "Poisson"),
        (lambda d: am.cram(ALL, d, penalty="nuclear"), "'joint', 'component'"),
        (lambda d: am.cram(ALL, d, standardize="no"), "True or False"),
        (lambda d: am.cram(ALL, d.assign(y1=["a", "b"] * 100)), "y1"),
        (lambda d: am.cram(ALL, d).fit(rank=5), "at most 4"),
        (lambda d: am.cram(ALL, d).fit(0.1, rank=1), "default fit"),
        (lambda d: am.cram(ALL, d).fit(0.1).rank_evidence, "no penalty"),
        (lambda d: am.cram(ALL, d.assign(y1=d.y1[:2])), "'y1' has only 2 values"),
        (lambda d: am.cram("s(y0) ~ s(x0)", d), "am.cca"),
        (lambda d: am.cram(ALL, d).fit(0.3).effect("x0", response="y9"), "not a response"),
        (lambda d: am.cram(ALL, d).fit(0.3).plot(ax=plt.gca()), "one term and one response"),
    ],
)
def test_bad_input_is_refused_by_name(data, call, message):
    with pytest.raises(am.AddmodError, match=message):
        call(data)
