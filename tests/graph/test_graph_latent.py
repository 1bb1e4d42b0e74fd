"""Coarse columns, covariates and hidden factors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import addmod as am
from addmod.copula.conditional import conditional_scores
from addmod.models.graph.refit import Refitter, fit_sparse_graph


@pytest.mark.parametrize(
    ("strength", "cuts"), [(0.57, (0, 0)), (0.8, (0.9, 0.3)), (-0.4, (1, -0.5))]
)
def test_two_binary_columns_get_the_tetrachoric_correlation(chain, strength, cuts):
    frame = chain(20_000, 2, strength) > np.array(cuts)
    corner = stats.norm.ppf(frame.mean())

    def excess(r):
        both = stats.multivariate_normal.cdf(corner, cov=[[1, r], [r, 1]])
        return both - frame.all(axis=1).mean()

    model, expected = am.graph("~ .", frame), optimize.brentq(excess, -0.95, 0.95, xtol=1e-5)
    assert model.latent_correlation.iloc[0, 1] == pytest.approx(expected, abs=1e-3)
    assert model.fit().edges.loc[0, "partial_correlation"] == pytest.approx(expected, abs=2e-3)


def test_an_empty_cell_does_not_give_a_perfect_correlation():
    frame = pd.DataFrame({"a": np.arange(200) < 12, "b": np.arange(200) >= 188})
    assert -0.6 < am.graph("~ .", frame).latent_correlation.iloc[0, 1] < 0


@pytest.mark.parametrize("most_parameters", [2000, 0])
def test_mixed_columns_have_latent_weights(
    chain, chain_partials, coarsen, most_parameters, monkeypatch
):
    monkeypatch.setattr("addmod.models.graph.stepwise.MOST_PARAMETERS", most_parameters)
    results = am.graph("~ .", coarsen(chain(2000, 25, 0.4))).fit()
    ratios = np.diagonal(results.partial_correlation, 1) / np.diagonal(chain_partials(25, 0.4), 1)
    assert_allclose(ratios.reshape(-1, 4).mean(axis=0), 1, atol=0.1)
    assert ratios.mean() == pytest.approx(1, abs=0.04)


def test_the_fit_with_noise_is_a_minimum_of_its_likelihood(chain, coarsen):
    model = am.graph("~ .", coarsen(chain(3000, 5)))
    results = model.fit()
    noise = np.diag(results.training.candidates.estimate.scores.noise)
    observed, precision = model.latent_correlation.to_numpy() + noise, results.precision.to_numpy()
    free = np.nonzero(np.triu(precision))

    def loss(entries):
        trial = np.zeros((5, 5))
        trial[free] = trial[free[::-1]] = entries
        covariance = np.linalg.inv(trial) + noise
        return np.linalg.slogdet(covariance)[1] + np.trace(np.linalg.solve(covariance, observed))

    assert_allclose(optimize.minimize(loss, precision[free]).x, precision[free], atol=0.01)


def test_conditional_scores_are_the_residuals_of_an_ordered_probit():
    rng = np.random.default_rng(0)
    covariates = rng.normal(size=(2, 400))
    levels = np.digitize(covariates[0] - 0.5 * covariates[1] + rng.normal(size=400), [-1, 0, 1.5])
    peer = OrderedModel(levels, covariates.T).fit(method="bfgs", disp=False)
    cuts, shifts = peer.model.transform_threshold_params(peer.params), peer.params[:2] @ covariates
    expected = stats.truncnorm.mean(cuts[levels] - shifts, cuts[levels + 1] - shifts)
    found = conditional_scores(1.0 * levels[None], covariates, np.array([True])).values[0]
    assert_allclose(found, stats.zscore(expected), atol=2e-3)


@pytest.mark.parametrize("coarse", [False, True])
def test_a_strong_confounder_is_adjusted_away(chain, chain_partials, coarsen, wrong_edges, coarse):
    rng = np.random.default_rng(1)
    age, sex = rng.uniform(20, 70, 1200), rng.choice(["f", "m"], 1200)
    shifts = np.outer(np.sin(age / 8), rng.uniform(0.7, 1.5, 12)) + np.outer(
        sex == "m", rng.normal(0, 1.5, 12)
    )
    latent = chain(1200, 12) + shifts
    latent = (latent - latent.mean()) / latent.std()
    frame = (coarsen(latent) if coarse else np.exp(latent)).assign(age=age, sex=sex)
    results = am.graph("~ .", frame, adjust="s(age) + sex").fit()
    assert wrong_edges(results) <= 1 < 5 < wrong_edges(am.graph("~ . - age - sex", frame).fit())
    weights = np.diagonal(results.partial_correlation, 1)
    assert weights.mean() == pytest.approx(np.diagonal(chain_partials(12), 1).mean(), rel=0.06)
    assert "s(age) + sex" in str(results.summary())
    with pytest.raises(am.OptionError, match="adjust="):
        results.sample(3)


@pytest.mark.parametrize("slope", [0.5, 1.5])
def test_adjusted_binary_columns_keep_their_latent_correlation(chain, slope):
    age = np.random.default_rng(1).normal(size=20_000)
    items = (chain(20_000, 2).add(slope * age, axis=0) > 0).assign(age=age)
    found = am.graph("~ .", items, adjust="age").latent_correlation.iloc[0, 1]
    assert found == pytest.approx(0.5, abs=0.03)


def test_adjusting_pearsons_correlations_is_least_squares(chain):
    frame = chain(100, 4)
    residuals = frame.apply(lambda x: x - np.polyval(np.polyfit(frame.x3, x, 1), frame.x3)).iloc[
        :, :3
    ]
    adjusted = am.graph("~ .", frame, method="pearson", adjust="x3").correlation
    assert_allclose(adjusted, residuals.corr(), atol=1e-10)


@pytest.mark.parametrize(("factors", "gaps"), [(1, 0), (1, 0.1), (2, 0)])
def test_hidden_factors_are_found_and_held_fixed(chain, wrong_edges, factors, gaps, tmp_path):
    rng = np.random.default_rng(2)
    loadings = np.column_stack([rng.uniform(0.6, 1.2, 24), rng.normal(0, 0.8, 24)])[:, :factors]
    frame = np.exp(chain(800, 24) + rng.normal(size=(800, factors)) @ loadings.T)
    frame = frame.mask(rng.random(frame.shape) < gaps)
    results = am.graph("~ .", frame, latent=factors).fit()
    assert wrong_edges(results) <= 2 < 8 < wrong_edges(am.graph("~ .", frame).fit())
    loadings = loadings / np.sqrt(1 + (loadings**2).sum(axis=1, keepdims=True))
    assert (
        np.abs(results.loadings @ results.loadings.T - loadings @ loadings.T).mean(axis=None) < 0.05
    )
    results.save(tmp_path / "graph")
    drawn = am.load(tmp_path / "graph").sample(4000).corr("spearman")
    assert np.abs(drawn - frame.corr("spearman")).mean(axis=None) < 0.04


def test_further_starts_escape_a_factor_that_mimics_hubs(wrong_edges):
    """From the first start alone, most draws end over 30 edges wrong. A few still do."""
    hubs = np.zeros((40, 40))
    hubs[0, 1:20] = hubs[20, 21:] = 0.2
    covariance, wrong = np.linalg.inv(np.eye(40) + hubs + hubs.T), []
    for seed in range(2, 7):
        rng = np.random.default_rng(seed)
        rows = stats.zscore(rng.normal(size=(1000, 40)) @ np.linalg.cholesky(covariance).T)
        frame = pd.DataFrame(rows + np.outer(rng.normal(size=1000), rng.uniform(0.5, 1.2, 40)))
        wrong.append(wrong_edges(am.graph("~ .", frame.add_prefix("x"), latent=1).fit(), hubs != 0))
    assert np.median(wrong) <= 3


def test_the_methods_name_the_correlations_that_were_used(chain, coarsen):
    model = am.graph("~ .", coarsen(chain(200, 4)))
    assert "Spearman" not in model.fit()._methods().text
    assert "Spearman" in model.fit(lam=0.1)._methods().text


def test_factors_that_the_variables_cannot_bear_are_refused(chain):
    with pytest.raises(am.OptionError, match="fewer factors"):
        am.graph("~ .", chain(100, 4), latent=2)
    results = am.graph("~ .", chain(300, 6), latent=1).fit()
    assert "may fit as well" in str(results.summary())
    with pytest.raises(am.OptionError, match="hidden factors"):
        results.inference()


def test_a_wide_entangled_table_is_searched_node_by_node(chain):
    frame = chain(150, 320, 0.8) + 0.8 * np.random.default_rng(1).normal(size=(150, 1))
    model = am.graph("~ .", frame)
    results = model.fit()
    assert "pseudo-likelihood" in results._methods().text
    assert np.mean(np.diagonal(results.precision, 1) != 0) > 0.97
    assert results.n_edges < 350
    precision, target = (
        results.precision.to_numpy(),
        results.training.candidates.problem.correlation,
    )
    assert np.abs(np.linalg.inv(precision) - target)[precision != 0].max() < 3e-3


def test_trees_that_hang_from_a_cycle_have_a_closed_form(chain):
    matrix = chain(50, 8).corr().to_numpy().copy()
    edges = np.sort(
        [8 * a + b for a, b in [(0, 1), (1, 2), (2, 3), (0, 3), (3, 4), (4, 5), (6, 7)]]
    )
    whole = Refitter(matrix, np.arange(8, dtype=np.int32), 0.01).fit(edges, 1e-10)
    for each, expected in (edges, whole), (edges[-3:], None):
        found = fit_sparse_graph(matrix, 0.01, each, 1e-10).precision.dense()
        assert_allclose(np.linalg.inv(found).ravel()[each], matrix.ravel()[each], atol=1e-8)
        assert expected is None or np.allclose(found, expected.precision.dense())
