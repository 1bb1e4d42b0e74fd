"""Tests of edges, comparison of groups, and stability."""

import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import addmod as am


@pytest.mark.parametrize(
    ("rows", "size", "coarse", "gaps", "repeats"),
    [
        (200, 12, False, 0, 40),
        (70, 90, False, 0, 8),
        (400, 16, True, 0.1, 25),
        (2000, 12, True, 0, 30),
    ],
)
def test_intervals_cover_and_tests_hold_their_level(
    chain, chain_partials, coarsen, rows, size, coarse, gaps, repeats
):
    truth, covered, false_alarms = chain_partials(size)[np.triu_indices(size, 1)], [], 0
    for seed in range(repeats):
        frame = (coarsen if coarse else np.exp)(chain(rows, size, seed=seed))
        frame = frame.mask(np.random.default_rng(seed).random(frame.shape) < gaps)
        pairs = am.graph("~ .", frame).fit().training.pairs
        lower, upper = pairs.intervals(0.05)
        covered.append((lower <= truth) & (truth <= upper))
        false_alarms += pairs.pvalues()[truth == 0].min() < 0.05 / len(truth)
    assert 0.93 <= np.mean(covered) <= 0.97
    assert 0.92 <= np.array(covered)[:, truth != 0].mean() <= 0.98
    assert false_alarms <= stats.binom.ppf(0.99, repeats, 0.05)


def test_with_many_rows_inference_is_that_of_plain_partial_correlations(chain):
    frame = chain(5000, 5)
    table = am.graph("~ .", frame, method="pearson").fit(lam=0.9).inference()
    inverse = pd.DataFrame(np.linalg.inv(frame.corr()), frame.columns, frame.columns)
    for pair in table.itertuples():
        block = inverse.loc[[pair.source, pair.target], [pair.source, pair.target]].to_numpy()
        partial = -block[0, 1] / np.sqrt(block[0, 0] * block[1, 1])
        assert pair.partial_correlation == pytest.approx(partial)
        expected = np.tanh(np.arctanh(partial) + np.array([-1.96, 1.96]) / np.sqrt(5000 - 6))
        assert_allclose([pair.lower, pair.upper], expected, atol=2e-3)
    holm = np.minimum(np.maximum.accumulate(table["unadjusted"] * np.arange(10, 0, -1)), 1)
    assert_allclose(table["pvalue"], holm)
    given = am.Graph.from_correlation(frame.corr(), 5000).fit().inference()
    assert_allclose(np.sort(given["lower"]), np.sort(table["lower"]), atol=2e-3)


def test_a_pair_never_seen_together_has_no_test(chain):
    frame = chain(200, 4)
    frame.iloc[:100, 0] = frame.iloc[100:, 2] = np.nan
    table = am.graph("~ .", frame).fit().inference().set_index(["source", "target"])
    assert list(table.index[table["pvalue"].isna()]) == [("x0", "x2")]


def test_rare_items_that_never_meet_are_not_significant():
    items = pd.DataFrame(np.random.default_rng(0).random((300, 12)) < 0.03).add_prefix("x")
    assert am.graph("~ .", items).fit().inference()["pvalue"].min() > 0.05


def two_groups(chain, rows, size, seed=0, *, broken=False):
    first, second = chain(rows[0], size, seed=seed), chain(rows[1], size, seed=seed + 1000)
    if broken:  # x0 stands apart in the second group
        second["x0"] = second["x0"].to_numpy()[::-1]
    return pd.concat([first, second + 0.7], ignore_index=True), np.repeat(["a", "b"], rows)


def test_the_group_tests_hold_their_level(chain, coarsen, monkeypatch):
    monkeypatch.setattr("addmod.models.graph.group_test.PERMUTATIONS", 49)
    fits = []
    for seed in range(40):
        frame, group = two_groups(chain, (70, 250), 6, seed)
        frame = coarsen(frame).mask(np.random.default_rng(seed).random(frame.shape) < 0.05)
        fits.append(am.graph("~ .", frame.assign(group=group), by="group").fit())
    assert stats.kstest([fit.pvalue for fit in fits], "uniform").pvalue > 0.01
    assert sum(fit.differences["pvalue"].min() <= 0.05 for fit in fits) <= 5


@pytest.fixture(scope="module")
def grouped(chain):
    frame, group = two_groups(chain, (500, 300), 6, broken=True)
    return am.graph("~ .", frame.assign(group=group), by="group").fit()


def test_the_edge_that_differs_is_the_one_named(grouped):
    assert grouped.pvalue <= 0.002
    (found,) = grouped.differences.query("pvalue < 0.01").itertuples()
    assert (found.source, found.target) == ("x0", "x1")
    assert found.difference == pytest.approx(-0.447, abs=0.15)
    assert {level: graph.nobs for level, graph in grouped.graphs.items()} == {"a": 500, "b": 300}
    legend = grouped.plot_difference(alpha=0.01).axes[0].get_legend()
    assert [text.get_text() for text in legend.texts][1:] == [
        "highest for a (1)",
        "highest for b (0)",
    ]


def test_groups_are_saved_and_reported(grouped, tmp_path):
    grouped.save(tmp_path / "groups")
    loaded = am.load(tmp_path / "groups")
    assert str(loaded.summary()) == str(grouped.summary())
    pd.testing.assert_frame_equal(loaded.graphs["b"].sample(5), grouped.graphs["b"].sample(5))
    loaded.report(tmp_path / "report.html")
    assert "Westfall" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_three_adjusted_groups_keep_their_order_and_skip_unlabelled_rows(chain):
    levels = ["low", "mid", "high"]
    dose = pd.Categorical(np.resize([*levels, None], 400), levels)
    results = am.graph("~ .", chain(400, 6).assign(dose=dose), by="dose", adjust="x5").fit()
    assert (list(results.graphs), results.nobs) == (levels, 300)
    assert results.pvalue > 0.05
    assert (results.differences["difference"] >= 0).all()
    assert re.search(r"Dropped \(no group\): +100", str(results.summary()))


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("x0", "2 to 20 groups"),
        ("sit", "site"),
        ("site", "'c' there are 2 rows"),
        (["site"], "one column"),
    ],
)
def test_unusable_groups_are_refused(chain, by, message):
    frame = chain(62, 4).assign(site=["a", "b"] * 30 + ["c"] * 2)
    with pytest.raises(am.AddmodError, match=message):
        am.graph("~ x1 + x2 + x3", frame, by=by)


def test_the_difference_of_two_samples_lists_no_chance_edges(chain):
    frame = chain(600, 14, 0.2)
    first, second = (am.graph("~ .", half).fit() for half in (frame[:300], frame[300:]))
    assert set(first.difference(second, test=False)["status"]) == {"both", "first", "second"}
    assert set(first.difference(second)["status"]) == {"both"}
    frame, group = two_groups(chain, (400, 400), 6, broken=True)
    first, second = (am.graph("~ .", rows).fit() for _, rows in frame.groupby(group))
    (found,) = first.difference(second).query("status != 'both'").itertuples()
    assert (found.source, found.target, found.status) == ("x0", "x1", "first")


def test_centralities_and_predictability_match_their_definitions(chain):
    frame = chain(2000, 5) * [1, -1, 1, 1, 1]
    results = am.graph("~ .", frame).fit(gamma=2)
    table, weights = results.centralities(), results.partial_correlation - np.eye(5)
    assert_allclose(table["expected_influence"], weights.sum())
    assert list(table["betweenness"]) == [0, 3, 4, 3, 0]
    lengths = nx.floyd_warshall_numpy(
        nx.from_numpy_array((1 / weights.abs()).replace(np.inf, 0).to_numpy())
    )
    assert_allclose(table["closeness"], 4 / lengths.sum(axis=1))
    assert_allclose(table["predictability"], [0.25, 0.4, 0.4, 0.4, 0.25], atol=0.06)


@pytest.mark.parametrize("options", [{}, {"lam": 0.23}])
def test_stability_tells_firm_edges_from_chance_ones(chain, coarsen, options):
    results = am.graph("~ .", coarsen(chain(1500, 8))).fit(**options)
    one, two = (results.stability(subsamples=40, n_jobs=count) for count in (1, 2))
    pd.testing.assert_frame_equal(one.centralities, two.centralities, check_exact=True)
    assert set(map(tuple, one.edges.query("frequency == 1")[["source", "target"]].to_numpy())) == {
        (f"x{j}", f"x{j + 1}") for j in range(7)
    }
    assert_allclose(one.centralities.loc["strength", "estimate"], results.nodes["strength"])
    assert one.coefficients["strength"] >= 0.5
    assert len(one.plot().axes) == len(one.plot_case_dropping().axes[0].get_legend().texts) == 4


def test_the_centralities_of_noise_are_not_stable(chain):
    stability = am.graph("~ .", chain(150, 10, 0)).fit(gamma=0).stability(subsamples=100)
    assert stability.coefficients.max() < 0.25
    assert "Case dropping" in str(stability)


def test_intervals_for_strength_cover(chain, chain_partials):
    truth, covered = chain_partials(10).sum(axis=1), []
    for seed in range(20):
        stability = (
            am.graph("~ .", chain(600, 10, seed=seed)).fit().stability(subsamples=60, n_jobs=1)
        )
        table = stability.centralities.loc["strength"]
        covered.append((table["lower"] <= truth) & (truth <= table["upper"]))
    assert 0.9 <= np.mean(covered) <= 0.99


def test_what_needs_rows_says_so(chain, tmp_path):
    am.graph("~ .", chain(100, 4)).fit().save(tmp_path / "graph")
    loaded, given = am.load(tmp_path / "graph"), am.Graph.from_correlation(np.eye(3), 50).fit()
    for call in loaded.inference, loaded.stability, given.stability:
        with pytest.raises(am.OptionError, match="rows"):
            call()
