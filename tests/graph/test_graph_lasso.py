import numpy as np
import pandas as pd
import pytest
from sklearn.covariance import graphical_lasso

import addmod as am
from addmod.models.graph import glasso


def violation(correlation, results, penalties):
    precision = results.precision.to_numpy()
    slope = np.linalg.inv(precision) - np.asarray(correlation)
    penalties = np.where(np.eye(len(slope)), 0, np.minimum(penalties, 1e9))
    at_bound = np.abs(slope - penalties * np.sign(precision))
    return np.where(precision != 0, at_bound, np.abs(slope) - penalties).max()


def test_precision_matches_glassofast_with_the_diagonal_penalised(peer):
    frame, values = peer
    model = am.graph("~ .", frame, method="truncated", penalize_diagonal=True)
    np.testing.assert_allclose(model.fit(lam=0.1).precision, values["precision"], atol=1e-6)
    penalties = np.add.outer(np.arange(1, 8), np.arange(1, 8)) / 60
    weighted = model.fit(lam=penalties).precision
    np.testing.assert_allclose(weighted, values["weighted_precision"], atol=1e-6)


def test_precision_matches_scikit_learn_with_the_diagonal_free(chain):
    model = am.graph("~ .", chain(100, 15))
    _, expected = graphical_lasso(model.correlation.to_numpy(), 0.1, tol=1e-8, enet_tol=1e-10)
    np.testing.assert_allclose(model.fit(lam=0.1).precision, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("rows", "size", "strength", "tol"),
    [(200, 30, 0.5, 1e-7), (20, 60, 0.7, 1e-7), (100, 20, 0.995, 1e-6), (150, 250, 0.6, 1.1e-3)],
)
def test_every_point_of_a_path_is_optimal_and_positive_definite(chain, rows, size, strength, tol):
    model = am.graph("~ .", chain(rows, size, strength), method="truncated")
    path = model.path(nlam=6, min_ratio=0.1)
    assert path.n_edges.iloc[0] == 0 < path.n_edges.iloc[1]
    for lam in path.lams:
        results = path.at(lam)
        precision = results.precision.to_numpy()
        assert violation(model.correlation, results, lam) < tol
        assert (precision == precision.T).all()
        assert np.linalg.eigvalsh(precision)[0] > 0


def test_the_cheap_bound_on_the_residual_holds(chain, monkeypatch):
    monkeypatch.setattr(glasso, "_MOST_NODES_EXACT", 0)
    model = am.graph("~ .", chain(200, 80, 0.8), method="pearson")
    path = model.path([0.5, 0.2, 0.05], tol=1e-3)
    for lam, bound in path.residuals.items():
        assert violation(model.correlation, path.at(lam), lam) <= 1.01 * bound + 1e-12 < 1.02e-3


def test_a_supplied_grid_in_any_order_gives_the_same_fits(chain):
    model = am.graph("~ .", chain(100, 12))
    path = model.path([0.1, 0.4, 0.05, 0.4])
    assert list(path.lams) == [0.4, 0.1, 0.05]
    for lam in (0.1, 0.25):
        np.testing.assert_allclose(path.at(lam).precision, model.fit(lam).precision, atol=1e-6)
    edges = path.at(0.1).edges.set_index(["source", "target"])["partial_correlation"]
    np.testing.assert_allclose(path.partial_correlations.loc[0.1][edges.index], edges)


def test_no_penalty_inverts_the_correlations_unless_they_are_singular(chain):
    model = am.graph("~ .", chain(100, 8))
    np.testing.assert_allclose(model.fit(0).precision, np.linalg.inv(model.correlation), atol=1e-6)
    with pytest.raises(am.DataError, match="singular"):
        am.graph("~ .", chain(10, 20)).fit(0)


@pytest.mark.parametrize(
    "options", [{"lam": 0.2}, {"lam": 5}, {}, {"criterion": "stars"}, {"criterion": "cv"}]
)
def test_known_edges_stay_and_forbidden_ones_never_enter(chain, options):
    model = am.graph("~ .", chain(200, 8), known=[("x7", "x0")], forbidden=[("x1", "x2")])
    precision = model.fit(**options).precision
    assert precision.loc["x0", "x7"] != 0
    assert precision.loc["x1", "x2"] == 0


def test_a_labelled_penalty_matrix_is_aligned_by_name(chain):
    frame = chain(100, 6)
    weights = np.add.outer(np.arange(6.0), np.arange(6.0)) / 4
    weights[0, 1] = weights[1, 0] = np.inf
    labelled = pd.DataFrame(weights, frame.columns, frame.columns).iloc[::-1, ::-1]
    model = am.graph("~ .", frame, penalty=labelled)
    assert violation(model.correlation, model.fit(0.1), 0.1 * weights) < 1e-7


def test_stopping_short_warns(chain, monkeypatch):
    monkeypatch.setattr(glasso, "MOST_SWEEPS", 2)
    with pytest.warns(am.ConvergenceWarning, match="residual"):
        assert not am.graph("~ .", chain(100, 20)).fit(0.02).converged


def test_stock_returns_give_the_graph_of_r_glasso(real_data):
    returns = np.log(real_data("sp500_prices")).diff().iloc[1:]
    sectors = real_data("sp500_info").set_index("ticker")["sector"]
    edges = am.graph("~ .", returns, method="truncated", penalize_diagonal=True).fit(0.55).edges
    assert len(edges) == 1319
    within = edges["source"].map(sectors) == edges["target"].map(sectors)
    assert round(within.mean(), 2) == 0.97
