import numpy as np
import pandas as pd
import polars as pl
import pytest

import addmod as am


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.assign(flat=1.5), "'flat'.*- flat"),
        (lambda frame: frame.assign(gone=np.nan), "gone"),
        (lambda frame: frame.assign(rare=[1, 2] + [np.nan] * 28), "fewer than 3.*'rare'"),
        (lambda frame: frame.assign(x1=frame["x1"].mask(frame.index == 4, np.inf)), "x1"),
        (lambda frame: frame.corr(), "from_correlation"),
        (lambda frame: frame.cov(), "from_correlation"),
        (lambda frame: frame[["x0"]], "two variables"),
        (lambda frame: frame[:2], "rows"),
    ],
)
def test_unusable_data_are_refused_by_name(chain, change, message):
    with pytest.raises(am.AddmodError, match=message):
        am.graph("~ .", change(chain(30, 4)))


@pytest.mark.parametrize(
    ("model", "fit", "message"),
    [
        ({"method": "skeptic"}, {}, "spearman"),
        ({"missing": "level"}, {}, "pairwise"),
        ({"penalize_diagonal": "no"}, {}, "True or False"),
        ({"known": [("x0", "y")]}, {}, "'y'"),
        ({"known": ("x0", "x1")}, {}, "pairs"),
        ({"known": [("x0", "x1")], "forbidden": [("x1", "x0")]}, {}, "both"),
        ({"penalty": np.ones((3, 3))}, {}, "4 by 4"),
        ({"penalty": np.tri(4)}, {}, "symmetric"),
        ({}, {"lam": -1}, "lam"),
        ({}, {"lam": [0.1, 0.2]}, "lam"),
        ({}, {"lam": 0.1, "criterion": "stars"}, "nothing to choose"),
        ({}, {"lams": [0.1, np.nan]}, "lambda"),
        ({}, {"criterion": "ric"}, "ebic"),
        ({}, {"criterion": "cv", "folds": 1}, "folds"),
        ({}, {"criterion": "stars", "n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_options_are_refused(chain, model, fit, message):
    with pytest.raises(am.OptionError, match=message):
        am.graph("~ .", chain(30, 4), **model).fit(**fit)


def test_an_unordered_factor_is_named(chain):
    frame = chain(30, 4).assign(colour=list("rgb") * 10)
    assert "colour" in str(am.graph("~ .", frame).fit().summary())
    with pytest.raises(am.AddmodError, match="colour"):
        am.graph("~ x0 + colour", frame)


def test_a_graph_too_large_for_memory_is_refused_at_once(chain, monkeypatch):
    monkeypatch.setattr("addmod.limits.machine_memory", lambda: 1e8)
    with pytest.raises(am.LimitError, match="2,500 variables"):
        am.graph("~ .", chain(5, 2500))


def test_a_correlation_matrix_gives_the_fit_of_its_data(chain):
    model = am.graph("~ .", chain(200, 10))
    given = am.Graph.from_correlation(model.correlation.iloc[::-1], 200)
    results = given.fit()
    pd.testing.assert_frame_equal(results.edges, model.fit().edges)
    assert results.sample(2000).std().between(0.9, 1.1).all()
    with pytest.raises(am.OptionError, match="observations"):
        results.logpdf(chain(5, 10))
    with pytest.raises(am.OptionError, match="resamples rows"):
        given.fit(criterion="stars")


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[2, 0], [0, 2]], "covariance"),
        ([[1, 0.5], [0, 1]], "triangles"),
        ([[1, np.nan], [np.nan, 1]], "finite"),
        ([[1, 2], [2, 1]], "between -1 and 1"),
        (np.ones((5, 2)), "square"),
        (pd.DataFrame({"name": ["a", "b"], "a": [1, 0], "b": [0, 1]}), "index_col"),
    ],
)
def test_what_is_no_correlation_matrix_is_refused(matrix, message):
    with pytest.raises(am.DataError, match=message):
        am.Graph.from_correlation(matrix, 50)


def test_the_rows_used_are_stated(chain):
    frame = chain(100, 3).set_axis([0] * 100)
    frame.iloc[:10, 0] = frame.iloc[5:25, 1] = frame.iloc[-1] = np.nan
    pairwise, dropped = (am.graph("~ .", frame, missing=way).fit() for way in ("pairwise", "drop"))
    assert (pairwise.nobs, dropped.nobs) == (99, 74)
    assert f"{(89 + 79 + 74) / 3:.1f}" in str(pairwise.summary())


@pytest.mark.parametrize("options", [{}, {"lam": 0.01}])
def test_variables_never_seen_together_get_no_edge(chain, options):
    frame = chain(200, 3, 0.8)
    frame.iloc[:100, 0] = frame.iloc[100:, 2] = np.nan
    results = am.graph("~ .", frame).fit(**options)
    assert set(results.to_networkx().edges) == {("x0", "x1"), ("x1", "x2")}


@pytest.mark.parametrize("method", ["spearman", "pearson"])
def test_a_repeated_column_is_joined_to_its_twin(chain, method):
    frame = chain(200, 6)
    results = am.graph("~ .", frame.assign(twin=2 * frame["x2"]), method=method).fit()
    assert tuple(results.edges.loc[0, ["source", "target"]]) == ("x2", "twin")
    assert results.converged
    assert np.linalg.eigvalsh(results.precision)[0] > 0


def test_any_kind_of_table_gives_the_same_graph_and_is_left_unchanged(chain):
    frame = chain(60, 4)
    original, expected = frame.copy(), am.graph("~ .", frame).fit().edges
    for table in (pl.from_pandas(frame), frame.to_dict("list"), frame.convert_dtypes()):
        pd.testing.assert_frame_equal(am.Graph.from_formula("~ .", table).fit().edges, expected)
    pd.testing.assert_frame_equal(frame, original)


@pytest.mark.parametrize("name", ["arabidopsis", "california", "urine45", "spam"])
def test_real_data_give_a_connected_converged_graph(real_data, name):
    results = am.graph("~ .", real_data(name).select_dtypes("number")).fit()
    assert results.converged
    assert (results.nodes["degree"] > 0).mean() > 0.8


@pytest.mark.parametrize(("rows", "size", "drift"), [(60, 20, 0), (300, 4, 0), (100, 10, 0.5)])
def test_random_walks_are_refused_unless_the_user_insists(chain, rows, size, drift):
    walks = (chain(rows, size, 0) + drift).cumsum()
    with pytest.raises(am.DataError, match=r"differences.*independent=True"):
        am.graph("~ .", walks)
    assert am.graph("~ .", walks, independent=True).fit().n_edges
    assert am.graph("~ .", walks.diff()).fit().n_edges <= 2


@pytest.mark.parametrize("strength", [0.5, 0.99, 0.99999])
def test_sorted_rows_are_no_time_series(chain, strength):
    frame = chain(200, 6, strength)
    for ordered in frame.sort_values("x2"), frame.round(1).sort_values(["x0", "x1"]):
        assert "Neighbouring rows" not in str(am.graph("~ .", ordered).fit(lam=0.5).summary())


@pytest.mark.parametrize("coarse", [False, True])
def test_repeated_rows_count_once(chain, coarsen, coarse):
    frame = (coarsen if coarse else np.exp)(chain(300, 16)).sample(
        frac=1, replace=True, random_state=0
    )
    results = am.graph("~ .", frame).fit()
    pd.testing.assert_frame_equal(
        results.edges, am.graph("~ .", frame.drop_duplicates()).fit().edges
    )
    assert "repeat another" in str(results.summary())
    assert am.graph("~ .", frame, independent=True).nobs == 300


@pytest.mark.parametrize(("size", "cuts"), [(3, [0]), (12, [0]), (6, [-1, 0, 1]), (20, [1.5])])
def test_rows_that_are_equal_by_chance_all_stay(chain, size, cuts):
    items = chain(500, size, 0.7).apply(np.digitize, bins=cuts)
    assert items.duplicated().any()
    assert am.graph("~ .", items).nobs == 500


@pytest.mark.parametrize(
    "total",
    [
        lambda frame: frame.sum(axis=1),
        lambda frame: frame.iloc[:, 1:4].mean(axis=1).round(2),
        lambda frame: 2 * frame.x0 + 0.3 * frame.x4,
    ],
)
@pytest.mark.parametrize("first", [False, True])
def test_a_sum_of_columns_is_named(chain, total, first):
    frame = np.exp(chain(200, 6))
    frame.insert(0 if first else 6, "total", total(frame))
    frame.iloc[::7, 2] = np.nan
    model = am.graph("~ .", frame)
    with pytest.raises(am.DataError, match=r"'total' is a sum.*- total"):
        model.fit()
    assert model.fit(lam=0.2).converged


def test_nearly_collinear_spectra_are_no_sum():
    assert am.graph("~ .", am.datasets.load("tecator").iloc[:, 40:55]).fit().n_edges >= 14
