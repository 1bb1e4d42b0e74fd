"""Partitions give the fit that the same rows give in memory."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import addmod as am

TERMS = "s(a) + s(b) + s(c) + z + g"
STATISTICS = ["nobs", "deviance", "null_deviance", "pearson_chi2", "llf", "llnull", "scale"]


@pytest.fixture
def _folds_by_key(monkeypatch):
    monkeypatch.setattr("addmod.data.distributed.rows.MOST_ORDERED_ROWS", 0)


def both(formula, data, constructor=am.spam, parts=3, **options):
    frame = dd.from_pandas(data, npartitions=parts, sort=False)
    return constructor(formula, frame, **options), constructor(formula, data, **options)


def assert_same(ours, theirs, data, tolerance):
    assert ours.active == theirs.active
    found, expected = (each.predict(data.head(500), "terms") for each in (ours, theirs))
    assert_allclose(found, expected, atol=tolerance)
    assert_allclose(ours.params, theirs.params, atol=tolerance)
    assert_allclose(ours.norms, theirs.norms, atol=tolerance)


def assert_same_statistics(ours, theirs, tolerance):
    found, expected = ([getattr(each, name) for name in STATISTICS] for each in (ours, theirs))
    assert_allclose(found, expected, rtol=tolerance)


@pytest.mark.parametrize(
    "formula",
    [
        f"y ~ {TERMS} + offset(t)",
        "crossed ~ s(a) + s(d, fx=True) + s(c, by=g) + s(b, by=z) + ti(a, d)",
        'y ~ 0 + g + s(a, bs="cc") + s(b, df=6) + s(C(site)) + s(c, bs="linear") + I(g == "q"):z',
        "y ~ z + g",
    ],
)
def test_lambda_and_norms_mean_what_they_do_in_memory(table, formula):
    ours, theirs = (model.fit(lam=0.02) for model in both(formula, table, weights="w"))
    assert_same(ours, theirs, table, 1e-6)
    assert_same_statistics(ours, theirs, 1e-7)


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("label ~", "binomial"),
        ("coded ~", "binomial"),
        ("cbind(count, other) ~", "binomial"),
        ("spread ~ offset(log(t)) +", "poisson"),
        ("spread ~ offset(log(t)) +", "negative_binomial"),
        ("positive ~", "gamma"),
    ],
)
def test_other_families_reach_the_same_optimum(table, response, family):
    models = both(f"{response} {TERMS}", table, family=family, parts=2)
    ours, theirs = (model.fit(lam=0.02) for model in models)
    assert_same(ours, theirs, table, 1e-3)
    assert_same_statistics(ours, theirs, 2e-3)
    assert ours._record.dropped == theirs._record.dropped
    bands = (each.effect("s(a)")[["lower", "upper"]] for each in (ours, theirs))
    assert_allclose(*bands, atol=0.02)  # Only in memory can splines get more knots.


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_the_default_fit_agrees_on_continuous_covariates(table, response, family):
    rng = np.random.default_rng(1)
    data = table.assign(**{name: table[name] + rng.uniform(size=len(table)) / 60 for name in "abc"})
    models = both(f"{response} ~ {TERMS}", data, family=family)
    ours, theirs = (model.fit() for model in models)
    assert ours.active == ["s(a)", "s(b)"]
    assert_same(ours, theirs, data, 0.01 * data[response].std())


def test_knots_are_the_quantiles_of_all_distinct_values(table, monkeypatch):
    monkeypatch.setattr("addmod.data.distributed.knots.LISTED_VALUES", 0)
    skewed, rows = np.exp(2 * table.z), np.arange(len(table))
    columns = {"skewed": skewed, "inflated": skewed * (table.a > 0.3), "tied": skewed.round(1)}
    data = pd.DataFrame(columns | {"paired": np.repeat(skewed.to_numpy(), 2)[rows], "y": table.y})
    ours, theirs = (model._basis.pieces.low.reshape(4, -1) for model in both("y ~ s(.)", data))
    for name, found, expected, error in zip(data, ours, theirs, [1e-3, 1e-3, 0, 0.02]):
        distinct = np.unique(data[name])
        ranks = np.searchsorted(distinct, [found, expected]) / len(distinct)
        assert_allclose(*ranks, atol=error)


def test_separated_classes_keep_the_term_that_separates_them(table):
    data = table.assign(above=table.t > 1.5)
    models = both("above ~ s(t) + s(b)", data, family="binomial", parts=1)
    assert_allclose(*(model.fit(lam=1e-4).deviance for model in models), rtol=0.02)
    results = models[0].fit()
    assert results.active == ["s(t)"]
    assert ((results.predict(data) > 0.5) == data.above).mean() > 0.995


def test_paths_and_criteria_agree(table):
    models = both(f"label ~ {TERMS}", table, family="binomial", parts=1)
    ours, theirs = (model.path(nlam=6) for model in models)
    assert_allclose(ours.lams, theirs.lams, rtol=1e-3)
    assert_allclose(ours.norms, theirs.norms, atol=3e-3)
    assert_same(ours.at(0.01), theirs.at(0.01), table, 1e-3)
    ours, theirs = (model.fit(criterion="bic") for model in both(f"y ~ {TERMS}", table))
    assert_allclose(ours.lam, theirs.lam)


@pytest.mark.parametrize("penalty", ["joint", "component"])
def test_several_responses_agree(table, penalty):
    models = both(f"y + y2 ~ {TERMS}", table, am.cram, penalty=penalty, weights="w")
    ours, theirs = (model.fit(folds="site") for model in models)
    assert ours.rank == theirs.rank
    assert_allclose(ours.scales, theirs.scales)
    assert_allclose(ours.rsquared, theirs.rsquared, rtol=1e-6)
    assert_same(ours, theirs, table, 1e-3)


@pytest.mark.parametrize(
    ("constructor", "left", "folds"),
    [
        (am.spam, "y", "site"),
        (am.spam, "y", 5),
        (am.spam, "count", 4),
        (am.cram, "count + coded", 3),
    ],
)
def test_the_folds_are_those_of_memory(table, constructor, left, folds):
    data = table.assign(b=table.b.mask(table.site == 3))
    models = both(f"{left} ~ {TERMS}", data, constructor, missing="level")
    ours, theirs = (model.fit(folds=folds, seed=2) for model in models)
    assert_allclose(ours.risk["cv"], theirs.risk["cv"], rtol=1e-5)


@pytest.mark.parametrize("folds", [5, "site"])
def test_data_that_fit_in_the_sample_give_the_very_same_fit(table, folds):
    data = table.head(600)
    ours, theirs = (m.fit(folds=folds) for m in both(f"label ~ {TERMS}", data, family="binomial"))
    assert ours.lam == theirs.lam
    assert_same_statistics(ours, theirs, 1e-10)


@pytest.mark.usefixtures("_folds_by_key")
def test_neither_partitions_nor_the_order_of_rows_matter(table):
    data = table.assign(a=table.a + table.t / 100)
    first = am.spam(f"y ~ {TERMS}", dd.from_pandas(data, npartitions=1)).fit()
    shuffled = dd.from_pandas(data.sample(frac=1, random_state=0), npartitions=6, sort=False)
    second = am.spam(f"y ~ {TERMS}", shuffled).fit()
    assert_allclose(first.risk["cv"], second.risk["cv"], rtol=1e-7)
    assert_same(first, second, data, 1e-7)


@pytest.mark.usefixtures("_folds_by_key")
def test_copies_of_a_row_are_spread_over_the_folds(table):
    data = table.assign(a=table.a.round(1), c=table.c > 0.5)
    ours, theirs = (m.fit() for m in both("label ~ s(a) + s(c)", data, family="binomial"))
    assert_same(ours, theirs, data, 0.005)
    assert_allclose(ours.risk["cv"].min(), theirs.risk["cv"].min(), rtol=2e-3)


@pytest.mark.parametrize("missing", ["drop", "level"])
def test_what_is_rare_or_missing_is_not_overlooked(table, missing):
    data = table.assign(rare=0.0, h=pd.Categorical(np.where(table.c > 0.5, "u", "v")))
    data.iloc[-20:, data.columns.get_loc("g")] = "last"
    data.iloc[5000:5006, data.columns.get_loc("rare")] = np.arange(1.0, 7)
    for name, rows in {"y": slice(3100), "a": slice(4000, 4003), "z": slice(8000, 8500)}.items():
        data.iloc[rows, data.columns.get_loc(name)] = np.nan
    data.iloc[9000:9010, data.columns.get_loc("w")] = 0.0
    formula = "y ~ s(a) + s(rare, keep=True) + z + g * h + s(b, by=g)"
    models = both(formula, data, parts=4, missing=missing, weights="w")
    ours, theirs = (model.fit(lam=0.002) for model in models)
    assert ours._record.dropped == theirs._record.dropped
    assert_same(ours, theirs, data.iloc[::-1], 1e-5)
    pd.testing.assert_series_equal(ours.predict().compute(), theirs.predict(), atol=1e-5)
    pd.testing.assert_series_equal(ours.resid.compute(), theirs.resid, atol=1e-5)


@pytest.mark.parametrize("most_ordered", [0, 10**6])
@pytest.mark.parametrize("formula", ["y ~ s(a) + z", "count ~ s(a) + g"])
def test_folds_do_not_follow_the_order_within_a_partition(
    table, formula, most_ordered, monkeypatch
):
    monkeypatch.setattr("addmod.data.distributed.rows.MOST_ORDERED_ROWS", most_ordered)
    rng = np.random.default_rng(0)
    frame = dd.from_map(
        lambda part: table.iloc[part::3].sample(frac=1, random_state=rng.integers(2**31)),
        range(3),
        meta=table.head(0),
    )
    first, second = (am.spam(formula, frame).fit().risk["cv"] for _ in range(2))
    assert_allclose(first, second, rtol=1e-8)


def test_copies_share_a_fold_as_they_do_in_memory(table):
    data = table.sample(4000, replace=True, random_state=0).reset_index(drop=True)
    ours, theirs = (model.fit() for model in both(f"y ~ {TERMS}", data))
    assert_allclose(ours.risk["cv"], theirs.risk["cv"], rtol=1e-5)


@pytest.mark.parametrize("rows", [600, 6000])
@pytest.mark.parametrize("stated", [False, True])
def test_categories_have_the_order_that_pandas_gives(table, rows, stated, tmp_path):
    data = table.head(rows).sort_values(["label", "g"], ascending=False, ignore_index=True)
    if stated:
        data = data.astype({"g": pd.CategoricalDtype(["q", "r", "p"])})
    dd.from_pandas(data, npartitions=6).to_parquet(tmp_path)
    kinds = dict.fromkeys(["label"] if stated else ["label", "g"], "category")
    ours, theirs = (
        am.spam("label ~ z + g", each.astype(kinds), family="binomial").fit().params
        for each in (dd.read_parquet(tmp_path), data)
    )
    pd.testing.assert_series_equal(ours, theirs, atol=1e-3)


def test_an_unused_last_column_is_not_taken_for_empty(table):
    data = table[["y", "a", "z"]].set_axis(np.arange(len(table)) % 4000)
    assert_same(*(model.fit(lam=0.02) for model in both("y ~ s(a)", data)), data, 1e-6)


@pytest.mark.parametrize("rows", [600, 12_000])
def test_the_dot_takes_what_it_takes_in_memory(table, rows):
    data, at = table.head(rows)[["y", "a", "b", "g"]], np.arange(rows)
    data = data.assign(
        name=[f"person {i}" for i in at],
        user_id=at,
        empty=np.nan,
        day=pd.Series(pd.date_range("2020-01-01", periods=50).astype(str)).to_numpy()[at % 50],
        late=pd.Series([f"kind {i % 40}" for i in at], data.index).where(at >= rows - 120),
        b=data.b.mask(at % 3 > 0),
    )
    ours, theirs = (model.fit(lam=0.01) for model in both("y ~ s(.)", data, missing="auto"))
    assert list(ours.norms.index) == ["s(a)", "s(b)", "s(g)", "s(day)", "s(late)"]
    assert ours.nobs == rows
    assert_same(ours, theirs, data, 1e-6)
