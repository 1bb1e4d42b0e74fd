import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize
from sklearn.model_selection import KFold

import addmod as am
from addmod.copula.ranks import shuffled_rows

METHODS = ["spearman", "kendall", "truncated", "pearson"]
CRITERIA = ["ebic", "stars", "cv"]


def least_loss(correlation, pattern):
    """tr(S T) - log det T at its minimum on a graph, by a general optimiser."""
    free = np.nonzero(np.triu(pattern))

    def loss(entries):
        half = np.zeros(pattern.shape)
        half[free] = entries
        precision = half + half.T
        if np.linalg.eigvalsh(precision)[0] <= 0:
            return 1e6, entries
        slope = 2 * (correlation - np.linalg.inv(precision))[free]
        return np.sum(correlation * precision) - np.linalg.slogdet(precision)[1], slope

    return optimize.minimize(loss, (free[0] == free[1]) / 2, jac=True).fun


def test_ebic_uses_the_likelihood_refitted_on_each_graph(chain):
    model = am.graph("~ .", chain(150, 7))
    path = model.path(nlam=5)
    for lam, row in path.risk.iterrows():
        loss = least_loss(model.correlation.to_numpy(), path.at(lam).precision.to_numpy() != 0)
        penalty = row["edges"] * (np.log(150) + 2 * np.log(7))
        assert row["ebic"] == pytest.approx(
            150 * (loss + 7 * np.log(2 * np.pi)) + penalty, abs=0.05
        )


def test_without_refining_the_fit_is_the_lasso_at_the_lowest_ebic(chain):
    model = am.graph("~ .", chain(150, 12))
    results = model.fit(refine=False)
    assert results.lam == results.risk["ebic"].idxmin()
    np.testing.assert_allclose(results.precision, model.fit(results.lam).precision, atol=1e-6)


def test_the_default_is_the_maximum_likelihood_fit_on_its_graph():
    model = am.graph("~ .", am.datasets.load("breast_cancer").iloc[:, 1:11])
    precision = model.fit().precision.to_numpy()
    gaps = np.linalg.inv(precision) - model.correlation.to_numpy()
    assert np.abs(gaps[precision != 0]).max() < 1e-6


def test_refining_lowers_the_ebic():
    results = am.graph("~ .", am.datasets.load("boston"), independent=True).fit(gamma=0.5)
    size = len(results.nodes)
    ebic = -2 * results.llf + results.n_edges * (np.log(506) + 2 * np.log(size))
    assert results.gamma == 0.5
    assert ebic < results.risk["ebic"].min() - 1


@pytest.mark.parametrize("kind", ["chain", "hub", "random", "cluster"])
def test_the_default_recovers_graphs_from_skewed_data(kind, wrong_edges):
    rng = np.random.default_rng(1)
    first, second = np.ogrid[:40, :40]
    together, draws = first // 10 == second // 10, rng.random((40, 40))
    joined = {
        "chain": second == first + 1,
        "hub": together & (first % 10 == 0),
        "random": draws < 0.07,
        "cluster": together & (draws < 0.4),
    }
    truth = np.triu(joined[kind], 1)
    precision = 0.3 * (truth + truth.T)
    precision += (0.2 - np.linalg.eigvalsh(precision)[0]) * np.eye(40)
    normal = rng.multivariate_normal(np.zeros(40), np.linalg.inv(precision), 600, method="cholesky")
    frame = pd.DataFrame(np.exp(normal)).add_prefix("x")
    assert wrong_edges(am.graph("~ .", frame).fit(), truth) <= 2
    assert wrong_edges(am.graph("~ .", frame, method="pearson").fit(), truth) > 10


def test_a_lone_edge_against_the_pattern_of_signs_is_found(wrong_edges):
    upper = -0.22 * (np.eye(30, k=1) + np.eye(30, k=2))
    upper[3, 20] = 0.25
    covariance = np.linalg.inv(np.eye(30) + upper + upper.T)
    rows = np.random.default_rng(0).multivariate_normal(
        np.zeros(30), covariance, 900, method="cholesky"
    )
    results = am.graph("~ .", pd.DataFrame(rows).add_prefix("x")).fit()
    assert wrong_edges(results, upper != 0) <= 1
    assert results.partial_correlation.loc["x3", "x20"] < 0


@pytest.mark.parametrize(("rows", "size"), [(10, 20), (30, 50), (300, 15)])
def test_noise_gives_next_to_no_edges(chain, rows, size):
    counts = [am.graph("~ .", chain(rows, size, 0, seed)).fit().n_edges for seed in range(6)]
    assert np.mean(counts) < 1


@pytest.mark.parametrize(("strength", "share"), [(0.5, 0.25), (0.9, 0.1), (0.9, 0.3)])
def test_missing_values_do_not_pass_for_edges(chain, wrong_edges, strength, share):
    frame = chain(300, 25, strength)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < share)
    assert wrong_edges(am.graph("~ .", frame).fit()) <= 3


@pytest.mark.parametrize("method", METHODS)
def test_four_level_items_give_their_graph(chain, wrong_edges, method):
    items = chain(400, 20).apply(np.digitize, bins=[-1, 0, 0.7])
    assert wrong_edges(am.graph("~ .", items, method=method).fit()) <= 3


@pytest.mark.parametrize("method", ["spearman", "kendall", "truncated"])
@pytest.mark.parametrize("cuts", [[-1, 0, 0.7], [0.3, 1, 1.6], [0.3]])
def test_coarse_items_do_not_join_their_neighbours(chain, wrong_edges, method, cuts):
    draws = (chain(1500, 20, 0.85, seed).apply(np.digitize, bins=cuts) for seed in range(5, 9))
    fits = [am.graph("~ .", items, method=method).fit() for items in draws]
    assert np.mean(list(map(wrong_edges, fits))) <= 2.5
    assert "heavy ties" in str(fits[0].summary())


def test_a_known_edge_between_coarse_items_stays(chain):
    items = chain(1500, 6, strength=0.85).apply(np.digitize, bins=[-1, 0, 0.7])
    assert am.graph("~ .", items, known=[("x0", "x2")]).fit().precision.loc["x0", "x2"] != 0


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_every_criterion_keeps_the_true_edges_with_every_method(chain, method, criterion):
    results = am.graph("~ .", chain(300, 30), method=method).fit(criterion=criterion, n_jobs=1)
    assert np.all(np.diagonal(results.precision, 1) != 0)
    assert results.n_edges < 200
    assert results.lam in results.risk.index[1:-1]


def test_stars_matches_its_definition(chain):
    frame, lams = chain(200, 25), [0.9, 0.3, 0.2, 0.1]
    results = am.graph("~ .", frame).fit(criterion="stars", lams=lams, subsamples=6)
    models = [am.graph("~ .", frame.iloc[o[:141]]) for o in shuffled_rows(frame.to_numpy().T, 0, 6)]
    shares = {lam: sum(model.fit(lam).precision != 0 for model in models) / 6 for lam in lams}
    expected = [(2 * share * (1 - share)).sum().sum() / (25 * 24) for share in shares.values()]
    np.testing.assert_allclose(results.risk["instability"], expected, atol=1e-3)
    assert results.lam == min(lam for lam, value in zip(lams, expected) if value <= 0.05)
    for edge in results.edges.itertuples():
        assert edge.stability == pytest.approx(shares[results.lam].loc[edge.source, edge.target])


def test_cross_validation_tracks_the_true_loss(chain):
    results = am.graph("~ .", chain(300, 20)).fit(criterion="cv")
    truth = 0.5 ** np.abs(np.subtract.outer(range(20), range(20)))
    precisions = (results.path.at(lam).precision.to_numpy() for lam in results.risk.index)
    losses = pd.Series([np.sum(truth * t) - np.linalg.slogdet(t)[1] for t in precisions])
    assert losses[results.risk.index.get_loc(results.lam)] < losses.min() + 0.05


def test_folds_may_be_groups_or_a_splitter(chain):
    frame = chain(120, 6).assign(site=np.repeat(list("abc"), 40))
    model = am.graph("~ . - site", frame)
    by_column, by_splitter = (model.fit(criterion="cv", folds=f) for f in ("site", KFold(3)))
    pd.testing.assert_frame_equal(by_column.risk, by_splitter.risk)


def test_the_grid_is_extended_while_the_criterion_falls(chain):
    model = am.graph("~ .", chain(200, 5, 0.99))
    assert model.fit(criterion="cv").lam < model.path().lams[-1]


@pytest.mark.parametrize("criterion", ["stars", "cv"])
def test_results_do_not_depend_on_n_jobs(chain, criterion):
    model = am.graph("~ .", chain(150, 25))
    one, two = (model.fit(criterion=criterion, n_jobs=count) for count in (1, 2))
    pd.testing.assert_frame_equal(one.risk, two.risk, check_exact=True)
    pd.testing.assert_frame_equal(one.edges, two.edges, check_exact=True)
    assert not one.risk.equals(model.fit(criterion=criterion, seed=1).risk)


@pytest.mark.parametrize("method", METHODS[:3])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_an_increasing_change_of_a_column_changes_nothing(chain, method, criterion):
    frame = chain(120, 12)
    changed = frame.assign(x0=np.exp(5 * frame["x0"]), x3=frame["x3"] ** 3, x4=frame["x4"] * 1e-200)
    before, after = (
        am.graph("~ .", data, method=method).fit(criterion=criterion, subsamples=5, n_jobs=1)
        for data in (frame, changed)
    )
    pd.testing.assert_frame_equal(before.precision, after.precision, check_exact=True)


@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_reversing_columns_changes_only_signs(method, criterion):
    frame = am.datasets.load("boston")
    signs = np.resize([1, -1, 1], frame.shape[1])
    before, after = (
        am.graph("~ .", data, method=method).fit(criterion=criterion, subsamples=5, n_jobs=1)
        for data in (frame, frame * signs)
    )
    np.testing.assert_allclose(
        before.precision * np.outer(signs, signs), after.precision, atol=1e-9
    )


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 1000), st.sampled_from(METHODS), st.sampled_from(CRITERIA))
def test_units_and_the_order_of_rows_and_columns_do_not_matter(chain, seed, method, criterion):
    rng = np.random.default_rng(seed)
    frame = chain(80, 10, seed=seed)
    moved = frame.iloc[rng.permutation(80), rng.permutation(10)] * 10.0 ** rng.integers(
        -200, 200, 10
    )
    before, after = (
        am.graph("~ .", data, method=method).fit(criterion=criterion, subsamples=5, n_jobs=1)
        for data in (frame, moved)
    )
    np.testing.assert_allclose(
        before.precision, after.precision.loc[frame.columns, frame.columns], atol=1e-5
    )


def test_a_search_that_runs_out_of_work_says_so(monkeypatch):
    model = am.graph("~ .", am.datasets.load("breast_cancer").iloc[:100], method="truncated")
    assert "limit on work" not in str(model.fit().summary())
    monkeypatch.setattr("addmod.models.graph.search._MOST_WORK", 0)
    with pytest.warns(am.ConvergenceWarning, match="limit on work"):
        results = model.fit()
    assert not results.converged
    assert re.search(r"Converged: +no\b.*limit on work", str(results.summary()), re.DOTALL)
