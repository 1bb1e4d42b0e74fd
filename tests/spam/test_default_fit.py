import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.model_selection import KFold, TimeSeriesSplit

import addmod as am
from addmod.data.folds import make_folds
from addmod.engine import compress, default_fit, likelihood
from tests.spam.reference import simulate, smooths

TRUE = ["s(x0)", "s(x1)", "s(x2)"]
ALL = "y ~ s(.) - signal"


def with_response(family, n=800, p=8):
    data, rng = simulate(n, p), np.random.default_rng(3)
    mean = np.exp(np.minimum(data.signal, 4) / 2)
    draws = {
        "gaussian": lambda: data.y,
        "binomial": lambda: rng.binomial(1, expit(1.5 * data.signal - 1)),
        "poisson": lambda: rng.poisson(3 * mean),
        "negative_binomial": lambda: rng.poisson(5 * mean * rng.gamma(4, 1 / 4, n)),
        "gamma": lambda: mean * rng.gamma(4, 1 / 4, n),
        "tweedie": lambda: rng.gamma(2 * rng.poisson(3 * np.sqrt(mean)), np.sqrt(mean) / 6),
    }
    return data.assign(y=draws[family]())


def test_it_finds_the_terms_and_their_shapes_among_many():
    data = simulate(300, 500)
    results = am.spam(ALL, data).fit()
    assert set(TRUE) <= set(results.active)
    assert results.norms.drop(TRUE).sum() < 0.05
    assert np.mean((results.fittedvalues - data.signal) ** 2) < 0.03
    assert results.edf["s(x0)"] > 4
    assert results.edf["s(x2)"] < 2


def test_pure_noise_selects_next_to_nothing():
    counts = [
        len(am.spam(ALL, simulate(150, 30, seed).eval("y = y - signal")).fit().active)
        for seed in range(10)
    ]
    assert np.mean(counts) <= 1


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial", "gamma", "tweedie"])
@pytest.mark.parametrize("bs", ["cr", "loclin"])
def test_every_family_finds_the_terms(family, bs):
    results = am.spam(f"y ~ s(., bs='{bs}') - signal", with_response(family), family=family).fit()
    assert set(results.norms.nlargest(3).index) == set(TRUE)
    assert len(results.active) <= 4


def test_alpha_is_the_maximum_likelihood_estimate():
    data = with_response("negative_binomial")
    results = am.spam("y ~ signal", data, family="negative_binomial").fit()
    expected = sm.NegativeBinomial(data.y, sm.add_constant(data.signal)).fit(
        disp=0, gtol=1e-8, maxiter=200
    )
    np.testing.assert_allclose([*results.params, results.family.alpha], expected.params, rtol=1e-4)


def test_overdispersed_counts_select_no_noise():
    data = with_response("negative_binomial", p=20).eval("y = 40 * y")
    results = am.spam(ALL, data, family="poisson").fit()
    assert len(results.active) <= 4
    assert results.scale > 40


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_units_row_order_and_term_order_change_nothing(family):
    data = with_response(family, 300)
    first = am.spam("y ~ " + smooths(8), data, family=family).fit()
    other = data.sample(frac=1, random_state=1).eval("x0 = 1e6 * x0 + 3e6\nx1 = x1 / 1e7")
    unit = 1e-5 if family == "gaussian" else 1
    formula = "y ~ " + " + ".join(f"s(x{j})" for j in reversed(range(8)))
    second = am.spam(formula, other.assign(y=unit * other.y), family=family).fit()
    assert set(second.active) == set(first.active)
    assert second.lam == pytest.approx(unit * first.lam)
    np.testing.assert_allclose(
        second.fittedvalues.sort_index() / unit, first.fittedvalues, atol=1e-4
    )


def test_the_fit_is_the_same_on_any_number_of_threads():
    model = am.spam(ALL, simulate())
    first = model.fit(n_jobs=1)
    pd.testing.assert_frame_equal(model.fit(n_jobs=2).risk, first.risk, check_exact=True)
    refit = model.fit(lam=first.lam, relax=first.relax)
    np.testing.assert_allclose(refit.norms, first.norms, atol=0.02)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(first)).predict(), first.predict())


def test_relax_blends_the_two_fits():
    model = am.spam(ALL, simulate())
    low, half, high = (model.fit(lam=0.1, relax=relax).fittedvalues for relax in (0, 0.5, 1))
    np.testing.assert_allclose(half, (low + high) / 2, atol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("options", [{}, {"relax": 0}])
def test_cross_products_give_the_fit_of_the_rows(family, options, monkeypatch):
    data = with_response(family, 32_000, 5).eval("w = 1 + (x4 > 0)\nshift = x3 / 10")
    formula = f"y ~ {smooths(3)} + s(x4) + x3 + offset(shift)"
    tall = am.spam(formula, data, family=family, weights="w").fit(**options)
    monkeypatch.setattr(compress, "MOST_COLUMNS", 0)
    monkeypatch.setattr(likelihood, "MOST_COLUMNS", 0)
    plain = am.spam(formula, data, family=family, weights="w").fit(**options)
    difference = tall.predict(which="linear") - plain.predict(which="linear")
    assert 0 < np.sqrt(np.mean(difference**2)) < 0.02


def test_a_working_set_gives_nearly_the_fit_of_all_terms(monkeypatch):
    data = simulate(300, 60)
    whole = am.spam(ALL, data).fit()
    monkeypatch.setattr(default_fit, "_SMALL_WORK", 0)
    grown = am.spam(ALL, data).fit()
    assert len(grown.training.average.terms) < len(whole.training.average.terms)
    assert grown.active == whole.active
    assert np.std(grown.fittedvalues - whole.fittedvalues) < 0.02


def test_one_event_is_fitted_though_no_fold_could_hold_it_out():
    model = am.spam("y ~ s(x0)", simulate().assign(y=np.eye(200)[0]), family="binomial")
    assert "cv" not in model.fit().risk
    with pytest.raises(am.DataError, match="Cross-validation is impossible"):
        model.fit(relax=0)


def test_cross_validated_risk_is_the_held_out_loss():
    data = simulate(120, 3)
    formula = "y ~ s(x0, bs='linear', keep=True) + x1 + s(x2)"
    results = am.spam(formula, data).fit(folds=KFold(4), relax=0)
    errors = []
    for train, test in KFold(4).split(data):
        null = am.spam("y ~ x0 + x1", data.iloc[train]).fit()
        errors += list(data.y.iloc[test] - null.predict(data.iloc[test]))
    assert results.risk.cv.iloc[0] == pytest.approx(np.mean(np.square(errors)), rel=0.05)


def test_folds_keep_groups_whole_and_take_splitters():
    data = simulate().assign(site=np.arange(200) % 25)
    model = am.spam("y ~ " + smooths(6), data)
    folds = make_folds(model.frame, "site", 0)
    assert (data.assign(fold=folds.numbers()).groupby("site").fold.nunique() == 1).all()
    for given in ("site", data.site, TimeSeriesSplit(3)):
        assert set(TRUE) <= set(model.fit(folds=given).active)


def test_weight_zero_drops_the_row_and_the_unit_of_weights_is_free():
    data = simulate().assign(w=np.tile([0, 1, 2, 5], 50))
    weighted = am.spam("y ~ " + smooths(6), data, weights=1e4 * data.w).fit()
    dropped = am.spam("y ~ " + smooths(6), data[data.w > 0], weights="w").fit()
    np.testing.assert_allclose(weighted.predict(data), dropped.predict(data), atol=1e-5)


def test_binomial_responses_in_every_form_agree():
    data = with_response("binomial", 300, 3)
    forms = [data.y, data.y == 1, data.y.map({0: "no", 1: "yes"}), data.y + 1]
    fits = [am.spam("y ~ " + smooths(3), data.assign(y=y), family="binomial").fit() for y in forms]
    counts = data.assign(failures=1 - data.y)
    fits.append(
        am.spam("cbind(y, failures) ~ " + smooths(3), counts, family=sm.families.Binomial()).fit()
    )
    for fit in fits[1:]:
        np.testing.assert_allclose(fit.fittedvalues, fits[0].fittedvalues, atol=1e-6)


def test_separable_classes_stay_finite_and_the_path_says_why_it_stops():
    data = simulate(200, 4).eval("y = x0 > 0")
    model = am.spam(ALL, data, family="binomial")
    results = model.fit()
    assert results.norms.idxmax() == "s(x0)"
    assert ((results.fittedvalues > 0.5) == data.y).mean() > 0.97
    path = model.path(min_ratio=1e-6)
    assert path.saturated
    assert "separated" in repr(path)


def test_large_counts_converge():
    data = simulate()
    data["y"] = np.random.default_rng(0).poisson(1000 * np.exp(data.signal / 4))
    model = am.spam(ALL, data, family="poisson")
    assert model.path().converged.all()
    assert np.abs(np.log(model.fit().fittedvalues / 1000) - data.signal / 4).mean() < 0.02


@pytest.mark.parametrize(
    ("family", "value"),
    [("gaussian", 3.3), ("gaussian", 0), ("poisson", 2)],
)
@pytest.mark.parametrize("options", [{}, {"criterion": "gcv"}, {"lam": 0}])
def test_a_constant_response_is_its_own_fit(family, value, options):
    results = am.spam("y ~ s(x0) + s(x1) + x2", simulate().assign(y=value), family=family).fit(
        **options
    )
    assert results.active == []
    np.testing.assert_allclose(results.fittedvalues, value, atol=1e-6)
    assert "Intercept" in str(results.summary())


def test_a_variable_that_is_constant_within_a_fold_is_harmless():
    data = simulate().assign(rare=np.eye(200)[0], g=["lone"] + ["a", "b"] * 99 + ["a"])
    results = am.spam(f"y ~ {smooths(3)} + s(rare) + g", data).fit()
    assert set(TRUE) <= set(results.active)


@pytest.mark.parametrize(
    ("y", "family", "message"),
    [
        (np.ones(200), "binomial", "one class"),
        (np.zeros(200), "poisson", "zero in every row"),
        (np.arange(200) - 1, "poisson", "cannot be negative.*row 0"),
        (np.arange(200), "gamma", "must be positive"),
        (np.arange(200), "binomial", "0 or 1"),
        (["a", "b"] * 100, "gaussian", 'family="binomial"'),
        (np.arange(200), "poison", "Choose from"),
        (np.arange(200), sm.families.Poisson, "brackets"),
    ],
)
def test_a_response_that_does_not_suit_the_family_is_named(y, family, message):
    with pytest.raises(am.AddmodError, match=message):
        am.spam("y ~ s(x0)", simulate().assign(y=y), family=family).fit()


@pytest.mark.parametrize(
    "options",
    [
        {"lam": -1},
        {"lam": np.nan},
        {"relax": 2},
        {"criterion": "CV"},
        {"folds": 1},
        {"folds": 999},
        {"folds": "nothing"},
        {"folds": [1, 2]},
        {"seed": -1},
        {"lam": 1, "criterion": "gcv"},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(am.AddmodError):
        am.spam("y ~ s(x0)", simulate()).fit(**options)


def test_a_response_far_from_zero_changes_only_the_intercept():
    data = simulate()
    near, far = (am.spam(ALL, data.assign(y=data.y + shift)).fit() for shift in (0, 1e9))
    np.testing.assert_allclose(far.norms, near.norms, atol=1e-4)


def test_copies_of_a_row_share_a_fold():
    data = pd.concat([simulate(100)] * 3)
    numbers = make_folds(am.spam(ALL, data).frame, 5, 0).numbers().reshape(3, 100)
    assert (numbers == numbers[0]).all()
    assert np.bincount(numbers[0]).tolist() == [20] * 5


def test_a_gamma_path_converges_where_fisher_scoring_overshoots():
    data = simulate(300)
    data["y"] = np.exp(1.5 * data.signal) * np.random.default_rng(0).gamma(2, 1 / 2, 300)
    assert am.spam(ALL, data, family="gamma").path().converged.all()
