"""The learnt prior, against exact posteriors and the properties that the manual states."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import RidgeCV

import addmod as am
from addmod.engine.prior import Mixture, Sizes, update_beliefs
from addmod.engine.quadratic import Quadratic


def table(random, rows, terms):
    return pd.DataFrame(random.normal(size=(rows, terms))).add_prefix("x")


@pytest.mark.parametrize("flat", [0, 3])
def test_the_posterior_by_rows_is_that_by_columns_and_by_hand(flat):
    random = np.random.default_rng(0)
    root, coefs = random.normal(size=(40, 12)), random.normal(size=40)
    precisions = np.append(np.zeros(flat), np.exp(3 * random.normal(size=40 - flat)))
    score, gram = root @ random.normal(size=12), root @ root.T
    covariance = np.linalg.inv(gram + np.diag(precisions))
    for quadratic in Quadratic(coefs, score, 0, 0, gram), Quadratic(coefs, score, 0, 0, root=root):
        posterior = quadratic.posterior(precisions)
        assert_allclose(posterior.mean, covariance @ (score + gram @ coefs), atol=1e-6)
        assert_allclose(posterior.shrinkage, np.diag(covariance @ gram), atol=1e-7)
        assert_allclose(posterior.covariance(np.array([1, 7])), covariance[[1, 7]], atol=1e-6)


def test_a_lone_line_gets_its_exact_posterior():
    data = table(np.random.default_rng(0), 50, 1).assign(y=0.0)
    basis = am.spam("y ~ s(x0, bs='linear')", data)._basis
    mixture, sizes = Mixture(basis, np.array([0])), Sizes.between(0.02, 1.0)
    evidence = mixture.evidence(sizes, np.array([[0.3, 0]]), np.array([[0.02, 1]]))
    beliefs = update_beliefs(evidence, sizes, None, {})
    variances = sizes.variances / max(basis.pieces.knot_variances()[0], 1)
    joint = np.append(1, sizes.chances) * stats.norm.pdf(0.3, scale=np.sqrt(variances + 0.02))
    chances = joint / joint.sum()
    assert beliefs.inclusion[0] == pytest.approx(1 - chances[0])
    assert mixture.shrinkage(beliefs)[0].item() == pytest.approx(
        chances @ (variances / (variances + 0.02))
    )


def test_inclusion_is_calibrated():
    chances, truths = [], []
    for random in map(np.random.default_rng, range(40)):
        data = table(random, 150, 20)
        matters = random.random(20) < 0.3
        slopes = matters * random.normal(size=20) * 0.3
        data["y"] = data @ slopes + random.normal(size=150)
        chances += list(am.spam("y ~ s(.)", data).fit().inclusion)
        truths += list(matters)
    bins = pd.DataFrame({"chance": chances, "true": truths}, dtype=float)
    means = bins.groupby(np.digitize(chances, [0.15, 0.4, 0.9])).mean()
    assert_allclose(means["chance"], means["true"], atol=0.2)


def test_copies_share_their_chance_and_their_effect():
    random = np.random.default_rng(1)
    data = table(random, 300, 30)
    data["x1"] = data.x0 + 1e-3 * random.normal(size=300)
    model = am.spam("y ~ s(.)", data.assign(y=data.x0 + random.normal(size=300)))
    averaged = model.fit(sparse=False)
    assert averaged.inclusion.iloc[:2].between(0.3, 0.8).all()
    assert_allclose(averaged.norms.iloc[:2], 0.5, atol=0.15)
    assert len(averaged.active) == 30 > 4 > len(model.fit().active)


@pytest.mark.parametrize(("rows", "terms"), [(40, 10), (40, 30), (300, 20)])
def test_a_linear_truth_is_fitted_about_as_well_as_by_ridge(rows, terms):
    ours, ridge = [], []
    for random in map(np.random.default_rng, range(12)):
        x, new = table(random, rows, terms), table(random, 500, terms)
        slopes = random.normal(size=terms) * 1.5 / np.sqrt(terms)
        y = x @ slopes + random.normal(size=rows)
        fit = am.spam("y ~ s(.)", x.assign(y=y)).fit(sparse=False)
        peer = RidgeCV(np.geomspace(0.01, 1000, 30)).fit(x, y)
        for losses, predicted in (ours, fit.predict(new)), (ridge, peer.predict(new)):
            losses.append(1 + np.mean((predicted - new @ slopes) ** 2))
    assert np.mean(ours) < 1.15 * np.mean(ridge)


def test_one_wild_value_costs_the_other_rows_little():
    ratios = []
    for random in map(np.random.default_rng, range(20)):
        data = table(random, 200, 6) / 3 + 1
        signal = np.sin(4 * data.x0) + 2 * data.x1 + 3 * (data.x2 - 1) ** 2
        data["y"] = signal + random.normal(size=200) / 2
        wild = data.assign(x1=data.x1.mask(data.index == 0, 999))
        fits = [am.spam("y ~ s(.)", each).fit() for each in (wild, data)]
        assert {"s(x0)", "s(x1)", "s(x2)"} <= set(fits[0].active)
        ratios.append([np.mean((fit.fittedvalues - signal)[1:] ** 2) for fit in fits])
    wild, clean = np.mean(ratios, axis=0)
    assert wild < 1.3 * clean


def test_clusters_and_copied_rows_are_no_fresh_evidence():
    counts = []
    for random in map(np.random.default_rng, range(8)):
        group = np.arange(600) // 15
        data = table(random, 40, 10).iloc[group].reset_index(drop=True)
        data["y"] = random.normal(size=40)[group] + random.normal(size=600) / 2
        model = am.spam("y ~ s(.)", data)
        resampled = table(random, 200, 11).sample(frac=1, replace=True, random_state=random)
        fits = model.fit(), model.fit(folds=group), am.spam("x10 ~ s(.)", resampled).fit()
        counts.append([len(fit.active) for fit in fits])
    plain, grouped, copied = np.mean(counts, axis=0)
    assert max(grouped, copied) < 1.5 < 4 < plain


def test_a_jagged_curve_gets_more_knots_and_a_smooth_one_does_not():
    random = np.random.default_rng(0)
    data = table(random, 1000, 2)
    data["y"] = 2 * (data.x0 > 0.3) + data.x1 + random.normal(size=1000) / 3
    assert am.spam("y ~ s(x0) + s(x1)", data).fit().check_k()["k"].tolist() == [48, 10]
    assert am.spam("y ~ s(x0, k=10) + x1", data).fit().check_k()["k"].tolist() == [10]


@pytest.mark.parametrize("terms", ["s(crime)", "s(crime) + s(tax)", "s(rooms) + s(low_status)"])
def test_curves_do_not_chase_the_towns_of_boston(terms):
    results = am.spam(f"value ~ {terms}", am.datasets.load("boston")).fit()
    assert results.edf.between(2, 9).all()


@pytest.mark.parametrize(
    ("formula", "rows", "waves"),
    [
        ("y ~ s(x0, keep=True)", 500, 30),
        ("y ~ g + s(x0, by=g)", 1000, 30),
        ("y ~ g + s(x0, keep=True) + s(x0, by=g, keep=True)", 1000, 30),
        ("y ~ s(x0, by=z)", 500, 30),
        ("y ~ s(x0)", 60_000, 60),
    ],
)
def test_every_kind_of_spline_gets_the_knots_that_its_residuals_ask_for(formula, rows, waves):
    random = np.random.default_rng(0)
    x, z, g = random.random(rows), random.normal(1, 0.1, rows), random.choice(["a", "b"], rows)
    data, noise = pd.DataFrame({"x0": x, "z": z, "g": g}), random.normal(size=rows) / 2
    wavy = am.spam(formula, data.assign(y=np.sin(waves * x) + noise)).fit()
    assert np.std(wavy.predict() - np.sin(waves * x)) < 0.2
    gentle = am.spam(formula, data.assign(y=np.sin(3 * x) + noise)).fit()
    assert gentle.check_k()["k"].max() <= 18


@pytest.mark.parametrize(("rows", "terms"), [(600, 15), (250, 300)])
@pytest.mark.parametrize("family", ["gamma", "tweedie", "poisson"])
def test_a_steep_curve_under_a_log_link_does_not_pass_for_noise(family, rows, terms):
    for random in map(np.random.default_rng, range(6)):
        data = table(random, rows, terms)
        mean = np.exp(1 + 1.2 * data.x0.abs() ** 1.5 - 1.5 * np.tanh(2 * data.x1) + 0.9 * data.x2)
        data["y"] = {
            "gamma": random.gamma(1, mean),
            "tweedie": random.gamma(random.poisson(np.sqrt(mean)), np.sqrt(mean)),
            "poisson": random.poisson(mean),
        }[family]
        fitted = am.spam("y ~ s(.)", data, family=family).fit().predict()
        assert np.mean(np.log(fitted / mean) ** 2) < 0.25


@pytest.mark.parametrize("smooths", ["s(.)", "s(., keep=True)"])
def test_huge_counts_do_not_unsettle_a_mixed_model(smooths):
    for random in map(np.random.default_rng, range(4)):
        data, group = table(random, 500, 2), random.integers(25, size=500)
        mean = np.exp(1.2 * data.x0**2 + 2 * np.sin(2 * data.x1) + random.normal(0, 0.5, 25)[group])
        data = data.assign(y=random.poisson(mean), group=group)
        results = am.spam(f"y ~ {smooths} + (1 | group)", data, family="poisson").fit()
        assert 0.25 < results.variance_components["sd"].iloc[0] < 0.8
