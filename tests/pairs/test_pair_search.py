import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import addmod as am
from addmod.engine import pair_search, pair_space
from addmod.sklearn import SpAMRegressor
from tests.pairs.designs import pairs_of, table, with_product

SEARCH = "y ~ s(.) + ti(.)"


@pytest.fixture(scope="module")
def found():
    return am.spam(SEARCH, with_product()).fit()


def test_pairs_of_every_kind_are_found_without_main_effects():
    data, noise = table(1500)
    g, h = data.g.map({"a": -1, "b": 0, "c": 1}), data.h.isin(["u", "v"]) - 0.5
    data["y"] = data.x5 * data.x1 + np.sin(2 * data.x3) * g + 2 * g * h + noise
    assert pairs_of(am.spam(SEARCH, data).fit()) == {"ti(x1, x5)", "ti(x3, g)", "ti(g, h)"}


def test_an_additive_truth_gets_few_pairs_though_its_noise_is_uneven_and_wild():
    false = 0
    for seed in range(8):
        data, _ = table(400, 15, seed, correlation=0.5)
        noise = np.random.default_rng(seed + 99).standard_t(3, 400) * np.exp(data.x2 / 2)
        false += len(pairs_of(am.spam(SEARCH, data.assign(y=data.x0**2 + data.x1 + noise)).fit()))
    assert false <= 2


def test_an_anchor_finds_what_modifies_a_treatment():
    data = with_product().assign(treated=np.arange(800) % 2)
    data["y"] += 1.5 * data.treated * data.x4
    results = am.spam("y ~ treated + s(.) + ti(treated, .)", data).fit()
    assert pairs_of(results) == {"ti(x4, treated)"}
    at = pd.DataFrame({"x4": [1.0, 1.0], "treated": [0, 1]})
    both = results.effect("ti(x4, treated)", at, mains=True)["estimate"]
    rows = data.head(1).loc[[0, 0]].assign(x4=1.0, treated=[0, 1])
    assert np.diff(both) == pytest.approx(np.diff(results.predict(rows)))
    assert np.diff(both) == pytest.approx(1.5, abs=0.4)


def test_a_pair_can_be_ruled_out_and_a_shaped_variable_stays_out():
    data = with_product()
    assert pairs_of(am.spam(f"{SEARCH} - ti(x1, x2)", data).fit()) == set()
    shaped = am.spam(f'{SEARCH} + s(x1, shape="increasing")', data).fit()
    assert pairs_of(shaped) == set()
    assert "undo a shape" in " ".join(shaped.summary().as_text().split())


@pytest.mark.parametrize(
    "family",
    ["binomial", "poisson", "gamma", "negative_binomial", "t", "multinomial", "ordinal", "cox"],
)
def test_every_family_finds_the_pair(family):
    data, noise = table(900, 4)
    rng, eta = np.random.default_rng(1), 0.5 * data.x0 + np.tanh(data.x1) * data.x2
    latent, formula = 1.5 * eta + rng.logistic(size=900), SEARCH
    data["y"] = {
        "binomial": latent > 0,
        "gamma": rng.gamma(3, np.exp(eta)),
        "t": eta + rng.standard_t(3, 900),
        "multinomial": pd.cut(latent, [-99, -1, 1, 99], labels=list("pqr")).astype(str),
        "ordinal": pd.cut(latent, [-99, -1, 1, 99], labels=list("pqr")),
        "cox": rng.exponential(np.exp(-eta)),
    }.get(family, rng.poisson(rng.gamma(8, np.exp(eta) / 4)))
    if family == "cox":
        data["event"], formula = noise < 1, "Surv(y, event) ~ s(.) + ti(.)"
    results = am.spam(formula, data, family=family).fit()
    assert {pair for pair in pairs_of(results) if results.inclusion[pair] > 0.9} == {"ti(x1, x2)"}
    assert results.inference().loc["ti(x1, x2)", "pvalue"] < 1e-4
    assert results.plot("ti(x1, x2)").axes


def test_pairs_go_with_random_effects():
    data = with_product().assign(school=np.arange(800) % 40)
    data["y"] += 2 * np.random.default_rng(5).normal(size=40)[data.school]
    results = am.spam(f"{SEARCH} + (1 | school)", data).fit()
    assert pairs_of(results) == {"ti(x1, x2)"}
    assert "ti(x1, x2)" in results.summary().as_text()


def test_weights_offsets_and_missing_values():
    data = with_product(1200).assign(w=np.tile([1.0, 3.0, 0.0], 400))
    data["o"] = 2 * data.x3 * data.x4
    data["y"] += data.o + (data.w == 0) * 5 * data.x5 * data.x6
    data.loc[::10, "x1"] = np.nan
    results = am.spam(SEARCH, data, weights="w", offset="o").fit()
    assert pairs_of(results) == {"ti(x1, x2)"}
    assert np.isfinite(results.predict(data)).all()


def test_the_fit_ignores_units_and_the_order_of_rows(found):
    data = with_product()
    other = data.assign(x1=1e6 * data.x1 + 7, y=data.y * 1e-9).iloc[::-1]
    predicted = am.spam(SEARCH, other).fit().predict(other).sort_index()
    np.testing.assert_allclose(1e9 * predicted, found.predict(data), atol=1e-4)


def test_inclusion_and_tests_allow_for_all_the_pairs_searched(found):
    assert found.inclusion["ti(x1, x2)"] > 0.99
    text = " ".join(found.summary(inference=True).as_text().split())
    assert "searched 45 pairs" in text and "adjusted for all 55" in text
    count = len(found.active)
    assert f"{count} of 55" in text and f"Set to zero: {55 - count} terms" in text
    assert "The 55 candidate terms" in found.methods()
    data = with_product()
    data["y"] -= 0.8 * data.x1 * data.x2
    named, searched = (
        am.spam(f"y ~ s(.) + {pair}", data).fit().inference().loc["ti(x1, x2)"]
        for pair in ("ti(x1, x2)", "ti(.)")
    )
    assert searched["pvalue"] / named["unadjusted"] == pytest.approx(90, rel=0.8)


def test_a_saved_search_predicts_and_draws_alike(found, tmp_path):
    found.save(tmp_path / "pairs.addmod")
    loaded, new = am.load(tmp_path / "pairs.addmod"), with_product(seed=1)
    pd.testing.assert_series_equal(loaded.predict(new), found.predict(new))
    pd.testing.assert_frame_equal(*(r.effect("ti(x1, x2)", mains=True) for r in (loaded, found)))
    assert loaded.summary().as_text() == found.summary().as_text()


def test_the_penalty_is_refused_until_the_pairs_are_known(found):
    model = am.spam(SEARCH, with_product())
    for call in model.path, lambda: model.fit(0.1), lambda: model.fit(criterion="bic"):
        with pytest.raises(am.OptionError, match="default fit"):
            call()
    assert "ti(x1, x2)" in found.model.fit(0.1).active


def test_a_search_that_finds_nothing_gives_the_additive_fit():
    data = with_product(300, 40).assign(
        y=lambda d: d.y - d.x1 * d.x2 + d.iloc[:, :40].sum(axis=1) / 10
    )
    additive, searched = (am.spam(formula, data).fit() for formula in ("y ~ s(.)", SEARCH))
    pd.testing.assert_series_equal(searched.fittedvalues, additive.fittedvalues)


def test_many_variables_are_screened(monkeypatch):
    monkeypatch.setattr(pair_space, "MOST_VARIABLES", 10)
    data = with_product(1000, 60)
    data["y"] += data.x1 * data.x2 + data.x3 + 0.5 * data.x3 * data.x40
    results = am.spam(SEARCH, data).fit()
    assert pairs_of(results) == {"ti(x1, x2)", "ti(x3, x40)"}
    assert "screened the 62 variables" in " ".join(results.summary().as_text().split())


def test_a_search_with_nothing_to_pair_is_the_additive_fit():
    results = am.spam("y ~ s(x0) + s(k) + ti(.)", with_product(200).assign(k=1.0)).fit()
    assert pairs_of(results) == set()
    assert "searched 0 pairs" in results.summary().as_text()


def test_tall_data_are_searched_on_a_sample_and_then_in_full(monkeypatch):
    data = with_product(6000, 5)
    data["y"] += 0.09 * data.x3 * data.x4
    whole = am.spam(SEARCH, data).fit()
    for module in pair_search.__name__, "addmod.data.rows":
        monkeypatch.setattr(f"{module}.MOST_SAMPLED_ROWS", 500)
    sampled = am.spam(SEARCH, data).fit()
    assert pairs_of(sampled) == pairs_of(whole) == {"ti(x1, x2)", "ti(x3, x4)"}
    assert (sampled.predict(data) - whole.predict(data)).std() < 0.03


@pytest.mark.parametrize(
    "formula", [SEARCH, "y ~ s(x0) + s(x1, x2, k=20)", "y ~ s(x0) + x1 + x2 + ti(x1, x2)"]
)
def test_dask_gives_what_memory_does(formula, monkeypatch):
    monkeypatch.setattr("addmod.data.distributed.survey.SAMPLE_ROWS", 1000)
    data = with_product(3000, 4)
    memory, spread = (
        am.spam(formula, d).fit() for d in (data, dd.from_pandas(data, npartitions=3))
    )
    assert spread.active == memory.active
    assert spread.scale == pytest.approx(memory.scale, rel=0.03)
    assert spread.predict(data).corr(memory.predict(data)) > 0.98


def test_the_estimator_counts_a_pair_s_columns_as_used():
    data = with_product(400, 5).drop(columns=["g", "h"])
    model = SpAMRegressor(formula="s(.) + ti(.)").fit(data.drop(columns="y"), data.y)
    assert model.get_support()[:3].all() and model.score(data.drop(columns="y"), data.y) > 0.5


def test_a_fit_names_the_pair_that_it_lacks_in_a_formula_that_runs():
    data = with_product().rename(columns={"x2": "dose mg"})
    text = " ".join(am.spam("y ~ s(.)", data).fit().summary().as_text().split())
    advised = text.split("Try ")[1].split(", or add")[0]
    assert advised == "y ~ s(.) + ti(x1, `dose mg`)"
    assert "lacks" not in am.spam(advised, data).fit().summary().as_text()
