"""What the results of a mixed model answer, and what they refuse."""

import sqlite3

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import addmod as am
from tests.mixed.clustered import clustered

TABLE = clustered()
MODELS = [
    ("y ~ s(x) + s(w) + t + (1 + z | g) + (1 | h)", "gaussian"),
    ("event ~ s(x) + t + s(g) + s(x, h, bs='fs', k=4)", "binomial"),
    ("count ~ g + s(x, keep=True) + t + (1 | h)", "poisson"),
]


@pytest.fixture(scope="module", params=MODELS, ids=lambda each: each[1])
def results(request):
    return am.spam(request.param[0], TABLE, family=request.param[1]).fit()


@pytest.fixture(scope="module")
def slopes():
    return am.spam("y ~ s(x) + t + (1 + z | g)", TABLE).fit()


def test_the_terms_add_up_and_any_can_be_excluded(results):
    terms, whole = results.predict(TABLE, "terms"), results.predict(TABLE, "linear")
    np.testing.assert_allclose(terms.sum(axis=1) + results.params["Intercept"], whole)
    for label in terms:
        np.testing.assert_allclose(
            results.predict(TABLE, "linear", exclude=label), whole - terms[label]
        )
    np.testing.assert_allclose(results.fittedvalues, results.predict(TABLE))


def test_a_saved_model_answers_alike(results, tmp_path):
    results.save(tmp_path / "model")
    loaded, rows = am.load(tmp_path / "model"), TABLE.head(9)
    assert str(loaded.summary()) == str(results.summary())
    for ask in (
        lambda each: each.get_prediction(rows).summary_frame(),
        lambda each: each.contrast(rows, rows.tail(1), "mean"),
        lambda each: each.variance_components,
        lambda each: each.random_effects,
    ):
        pd.testing.assert_frame_equal(ask(loaded), ask(results))


def test_sql_gives_the_predictions(results):
    database, rows = sqlite3.connect(":memory:"), TABLE.head(50)
    rows.to_sql("rows", database)
    found = database.execute(
        f"SELECT {results.to_sql('sqlite', which='linear')} FROM rows"
    ).fetchall()
    database.close()
    np.testing.assert_allclose(np.ravel(found), results.predict(rows, "linear"), atol=1e-9)


def test_the_report_has_the_components_and_the_levels(slopes, tmp_path):
    slopes.report(tmp_path / "page.html", inference=True)
    page = (tmp_path / "page.html").read_text()
    assert all(text in page for text in ("Random effects", "ICC", "effects in order", "REML"))
    points = slopes.plot_random_effects("g", "z").axes[0].lines[-1].get_xdata()
    assert len(points) == 70 and (np.diff(points) >= 0).all()


def test_a_new_level_is_the_average_one_with_a_wider_interval(slopes):
    rows = TABLE.head(5)
    average = slopes.get_prediction(rows.drop(columns="g"), exclude="random").summary_frame()
    with pytest.warns(UserWarning, match="did not see"):
        new = slopes.get_prediction(rows.assign(g="new")).summary_frame()
    np.testing.assert_allclose(new["mean"], slopes.predict(rows[["x", "t"]], exclude="random"))
    assert (new["mean_se"] > 1.5 * slopes.get_prediction(rows).se_mean).all()
    np.testing.assert_allclose(new["obs_ci_upper"], average["obs_ci_upper"], atol=0.05)
    assert slopes.predict(rows.assign(g=[None, *rows["g"][1:]])).isna().tolist() == [1, 0, 0, 0, 0]


def test_a_contrast_has_the_levels_slopes_only_if_it_names_the_levels(slopes):
    new, base = TABLE.head(4).assign(z=1.0), TABLE.head(4).assign(z=0.0)
    gap = slopes.predict(new) - slopes.predict(base)
    np.testing.assert_allclose(slopes.contrast(new, base)["estimate"], gap)
    assert not slopes.contrast(new.drop(columns="g"), base.drop(columns="g"))["estimate"].any()


def test_a_variance_of_zero_is_reported_as_that():
    table = TABLE.assign(y=TABLE["y"] - TABLE.groupby("g")["y"].transform("mean"))
    results = am.spam("y ~ t + (1 | g)", table).fit()
    row = results.variance_components.iloc[0]
    assert row.sd == row.lower == results.icc["g"] == 0 < row.upper
    assert not results.random_effects["estimate"].any()


@pytest.mark.parametrize("response", ["0 * y + 3", "w"])
def test_a_response_without_noise_is_fitted_exactly(response):
    table = TABLE.assign(y=TABLE.eval(response))
    results = am.spam("y ~ s(x) + (1 | g)", table).fit()
    np.testing.assert_allclose(results.fittedvalues, table["y"], atol=1e-5)
    assert "Random effects" in str(results.summary())


def test_the_smooth_about_which_curves_vary_is_kept():
    formula = "body_mass ~ s(flipper_length) + s(flipper_length, species, bs='fs')"
    assert am.spam(formula, am.datasets.load("penguins")).fit().active == ["s(flipper_length)"]


def test_separation_leaves_the_variance_finite():
    results = am.spam("t ~ x + (1 | g)", TABLE.assign(x=TABLE["t"]), family="binomial").fit()
    assert results.params.abs().max() < 200 and "Separation" in str(results.summary())


def test_validation_and_the_path_hold_out_whole_clusters(slopes):
    by_cluster, by_row = (slopes.validate(folds=folds).scores["estimate"] for folds in (None, 5))
    assert by_cluster["rmse"] > 1.1 * by_row["rmse"]
    table = clustered(600, 12)
    risk = am.spam("y ~ s(w) + (1 | g)", table).fit().risk["cv"]
    assert risk.iloc[-1] > 1.05 * am.spam("y ~ s(w)", table).fit().risk["cv"].min()


def test_a_lookup_table_has_each_levels_intercept():
    results = am.spam("y ~ t + (1 | g)", TABLE).fit()
    values = results.lookup_table().query("term == '(1 | g)'")["value"]
    np.testing.assert_allclose(values, results.random_effects["estimate"])


def test_ordinary_terms_can_be_excluded_without_their_columns():
    results = am.spam("y ~ s(x) + s(g, keep=True, fx=True) + h", TABLE).fit()
    expected = results.params["Intercept"] + results.predict(TABLE, "terms")["s(g)"]
    found = results.predict(TABLE[["g", "h"]], exclude=["s(x)", "h", "random"])
    np.testing.assert_allclose(found, expected)
    with pytest.raises(am.AddmodError, match="Did you mean"):
        results.predict(TABLE, exclude="x")


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (
            lambda: am.spam("y ~ s(x) + (1 | g)", TABLE).fit(0.1),
            "penalised estimator has no random",
        ),
        (lambda: am.spam("y ~ (1 | g)", dd.from_pandas(TABLE, 2)), "Dask"),
        (lambda: am.spam("h ~ x + (1 | g)", TABLE, family="multinomial"), "no random effects"),
        (lambda: am.spam("Surv(weight, event) ~ x + (1 | g)", TABLE), "no random effects"),
        (lambda: am.spam("y ~ (1 | g)", TABLE.assign(g="a")), "has one level"),
        (lambda: am.spam("y ~ (1 | g)", TABLE.assign(g=range(900))), "has one row"),
        (lambda: am.spam("y ~ (z | g)", TABLE.assign(z=2.0)), "is constant"),
        (lambda: am.spam("y ~ h + (1 | h)", TABLE), "Keep one"),
        (lambda: am.spam("y ~ g + (1 | g)", TABLE), "Keep one"),
        (lambda: am.spam("y ~ s(g) + (z | g)", TABLE), "both give"),
        (lambda: am.spam("y ~ (z | g)", TABLE).fit().lookup_table(), "one value for each level"),
    ],
)
def test_what_cannot_be_done_is_refused(attempt, message):
    with pytest.raises(am.AddmodError, match=message):
        attempt()
