"""Rows that depend on their neighbours."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import addmod as am


@pytest.fixture(scope="module")
def series(chain):
    """`chain` at each moment, with every column a first-order autoregression."""

    def draw(rows, size, autocorrelation, seed):
        values = signal.lfilter([1], [1, -autocorrelation], chain(rows + 50, size, seed=seed), 0)
        return pd.DataFrame(np.exp(values[50:])).add_prefix("x")

    return draw


@pytest.mark.parametrize("autocorrelation", [0.4, 0.8])
def test_edges_and_intervals_allow_for_dependent_rows(
    series, chain_partials, wrong_edges, autocorrelation
):
    fits = [am.graph("~ .", series(800, 12, autocorrelation, seed)).fit() for seed in range(20)]
    truth = chain_partials(12)[np.triu_indices(12, 1)]
    lower, upper = np.hstack([fit.training.pairs.intervals(0.05) for fit in fits])
    assert 0.93 <= np.mean((lower <= np.tile(truth, 20)) & (np.tile(truth, 20) <= upper)) <= 0.97
    assert np.mean(list(map(wrong_edges, fits))) < 1
    assert "Bartlett" in str(fits[0].summary())


def test_the_user_may_declare_the_rows_independent(series):
    frame = series(300, 8, 0.7, 0)
    declared = am.graph("~ .", frame, independent=True).fit()
    shuffled = am.graph("~ .", frame.sample(frac=1, random_state=0)).fit()
    pd.testing.assert_frame_equal(declared.inference(), shuffled.inference())


def test_two_stretches_of_one_series_do_not_differ(series, monkeypatch):
    monkeypatch.setattr("addmod.models.graph.group_test.PERMUTATIONS", 49)
    frames = (series(800, 5, 0.7, seed).assign(late=np.arange(800) > 300) for seed in range(30))
    pvalues = [am.graph("~ .", frame, by="late").fit().pvalue for frame in frames]
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


def test_intervals_for_strength_cover_in_a_series(series, chain_partials):
    truth, covered = chain_partials(6).sum(axis=1), []
    for seed in range(15):
        results = am.graph("~ .", series(1500, 6, 0.7, seed)).fit()
        table = results.stability(subsamples=40, n_jobs=1).centralities.loc["strength"]
        covered.append((table["lower"] <= truth) & (truth <= table["upper"]))
    assert 0.88 <= np.mean(covered) <= 0.99
