"""Tables on which a crossing of features once failed, or easily could."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import addmod as am
from tests.combinations.cases import Case, simulate


def test_rare_events_give_the_same_fit_on_dask():
    rng = np.random.default_rng(2)
    table = pd.DataFrame(rng.normal(size=(60_000, 3)), columns=["a", "b", "c"]).assign(y=0)
    odds = np.exp(table["a"] + 0.8 * np.sin(2 * table["b"]))
    table.loc[rng.choice(len(table), 29, replace=False, p=odds / odds.sum()), "y"] = 1
    with dask.config.set(scheduler="synchronous"):
        fits = [
            am.spam("y ~ s(.)", data, family="binomial").fit()
            for data in (table, dd.from_pandas(table, npartitions=3))
        ]
    assert "s(a)" in fits[0].active
    assert_allclose(*(each.predict(table, which="linear") for each in fits), atol=0.05)


@pytest.mark.parametrize("family", ["t", "poisson", "cox", "ordinal"])
def test_a_far_outlier_leaves_the_other_rows_alone(family):
    case, table = Case(family, ("smooth",)), simulate(400)
    wild = table.assign(a=table["a"].mask(table.index == 0, 999.0))
    clean, found = (case.fit(each).predict(table[1:], which="linear") for each in (table, wild))
    assert np.std(found - clean) < 0.1 * np.std(clean)


def test_a_level_in_one_class_does_not_unsettle_the_thresholds():
    case, table = Case("ordinal", ("smooth", "large parametric factor")), simulate(seed=4)
    assert (table.groupby("shop")["grade"].max() == "low").any()
    results = case.fit(table)
    assert results.converged
    assert results.predict(table, which="linear").abs().max() < 1000


def test_two_rows_a_level_give_the_variance_of_the_levels():
    rng = np.random.default_rng(0)
    x, pair = rng.uniform(size=1000), np.arange(1000) // 2
    table = {"x": x, "pair": pair, "y": x + rng.normal(size=500)[pair] + rng.normal(0, 0.5, 1000)}
    found = am.spam("y ~ s(x) + (1 | pair)", table).fit().variance_components
    assert_allclose(found["sd"], [1, 0.5], rtol=0.1)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "cox"])
def test_few_clusters_widen_the_intervals(family):
    table = simulate(groups=3)
    new, base = table.head(1).assign(x=0.6), table.head(1).assign(x=-0.6)
    found = Case(family, ("smooth",), ("clusters",)).fit(table).contrast(new, base).iloc[0]
    assert np.isfinite(found).all()
    assert found["upper"] - found["estimate"] > 2.5 * found["std_err"]


def test_a_lookup_table_spans_a_by_number():
    table = simulate()
    found = Case("gaussian", ("by number",)).fit(table, sparse=False).lookup_table(3)
    assert_allclose([found["from2"].min(), found["to2"].max()], table["b"].agg(["min", "max"]))


def test_a_separated_factor_in_two_clusters_has_no_test():
    settings = ("weights", "offset", "missing", "clusters")
    case = Case("binomial", ("large parametric factor",), settings, "dask")
    table = case.table(seed=7, groups=2)
    table.loc[table["f"] == "p", "event"] = 0
    with dask.config.set(scheduler="synchronous"):
        assert np.isnan(case.fit(table, lam=0.03).inference().loc["shop", "pvalue"])
