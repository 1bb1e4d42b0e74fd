import numpy as np
import pandas as pd
import pytest
from scipy import stats

import addmod as am
from addmod.copula import kendall, repair
from addmod.copula.correlations import estimate_correlation
from addmod.copula.estimate import CorrelationEstimate


def tied(rows, size, missing):
    rng = np.random.default_rng(rows)
    values = rng.normal(size=(size, rows)) + rng.normal(size=rows)
    values[::2] = values[::2].round()
    return np.where(rng.random(values.shape) < missing, np.nan, values)


@pytest.mark.parametrize("method", ["truncated", "spearman"])
def test_correlations_match_huge(peer, method):
    frame, values = peer
    correlation = am.graph("~ .", frame, method=method).correlation
    np.testing.assert_allclose(correlation, values[method], atol=1e-10)
    assert list(correlation.index) == list(correlation.columns) == list(frame)


@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize(
    ("rows", "size"), [(15, 2), (64, 5), (65, 4), (700, 3), (kendall.MOST_ROWS_FOR_BITS + 1, 3)]
)
def test_kendall_matches_scipy(rows, size, missing):
    values = tied(rows, size, missing)
    expected = [[stats.kendalltau(a, b, nan_policy="omit")[0] for a in values] for b in values]
    np.testing.assert_allclose(kendall.kendall_tau(values), expected, atol=1e-12)


def test_both_kendall_algorithms_agree_on_many_variables(monkeypatch):
    values = tied(130, 135, 0.05)
    by_bits = kendall.kendall_tau(values)
    monkeypatch.setattr(kendall, "MOST_ROWS_FOR_BITS", 0)
    np.testing.assert_array_equal(by_bits, kendall.kendall_tau(values))


def test_missing_values_are_ranked_among_the_observed_and_correlated_pairwise():
    frame = pd.DataFrame(tied(90, 4, 0.2).T).add_prefix("x")
    expected = 2 * np.sin(np.pi / 6 * frame.rank().corr())
    np.testing.assert_allclose(am.graph("~ .", frame).correlation, expected, atol=1e-12)
    pearson = am.graph("~ .", frame, method="pearson").correlation
    np.testing.assert_allclose(pearson, frame.corr(), atol=1e-12)


@pytest.mark.parametrize("method", ["spearman", "kendall"])
def test_an_indefinite_estimate_is_repaired_and_the_repair_reported(chain, method):
    model = am.graph("~ .", chain(10, 20), method=method)
    results = model.fit(lam=0.02)
    repaired = results.training.candidates.problem.correlation
    assert np.linalg.eigvalsh(model.correlation)[0] < -0.01
    assert np.linalg.eigvalsh(repaired)[0] > -1e-10
    assert results.repair == pytest.approx(np.abs(repaired - model.correlation).max(axis=None))
    assert "indefinite" in str(results.summary())
    assert np.linalg.eigvalsh(results.precision)[0] > 0


def test_a_definite_estimate_is_left_alone(chain):
    assert am.graph("~ .", chain(100, 5)).fit().repair == 0


def test_the_low_rank_repair_is_small_beside_sampling_error(chain, monkeypatch):
    matrix = estimate_correlation(chain(60, 300).to_numpy().T.copy(), "kendall")
    exact = repair.repair(matrix, 60)
    monkeypatch.setattr(repair, "_MOST_NODES_EXACT", 0)
    cheap = repair.repair(matrix, 60)
    assert np.linalg.matrix_rank(cheap.matrix) <= 70 < np.linalg.matrix_rank(exact.matrix)
    assert np.linalg.eigvalsh(cheap.matrix)[0] > -1e-10
    assert np.std(cheap.matrix - matrix) < 0.3 / np.sqrt(60)


def test_completion_matches_the_textbook_expectation_step():
    values = tied(40, 5, 0.25)
    covariance = 0.5 + 0.5 * np.eye(5)
    scores = stats.zscore(values, axis=1, nan_policy="omit").T
    spread = np.zeros((5, 5))
    for row in scores:
        gap = np.isnan(row)
        slopes = covariance[gap][:, ~gap] @ np.linalg.inv(covariance[~gap][:, ~gap])
        row[gap] = slopes @ row[~gap]
        spread[np.ix_(gap, gap)] += covariance[gap][:, gap] - slopes @ covariance[~gap][:, gap]
    expected = np.cov(scores.T, bias=True) + spread / 40
    expected /= np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    completion = CorrelationEstimate.from_values(values, "pearson").completion
    found = completion.correlation(np.linalg.inv(covariance)).matrix
    np.testing.assert_allclose(found, expected, atol=1e-10)
