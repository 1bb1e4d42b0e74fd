"""Each size that can explode has a limit, and is refused before the work that it would take."""

import numpy as np
import pytest

import addmod as am
from addmod import limits
from tests.combinations.cases import simulate


@pytest.fixture(scope="module")
def table():
    rows = np.arange(6000)
    return simulate(len(rows), groups=151, shops=2000).assign(
        code=rows % 101, u=rows % 1999, v=rows % 120, patient=rows % 5500
    )


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("y ~ (shop | g)", None, r"effects for each level .* 2,000, and the limit is 50\b"),
        ("y ~ (shop || g)", None, "effects for each level"),
        ("y ~ s(a, g, bs='fs', k=51)", None, "limit is 50. Lower k"),
        ("y ~ ti(a, g)", None, r"levels of 'g' in ti\(a, g\) is 151, and the limit is 150\b"),
        ("y ~ te(shop, f)", None, "levels of 'shop'"),
        ("y ~ ti(a, b, k=101)", None, "products .* is 10,201, and the limit is 10,000"),
        ("y ~ ti(C(code), C(v))", None, "products"),
        ("y ~ s(a, b, k=1001)", None, "limit is 1,000"),
        ("y ~ shop * f * g", None, "columns of 'shop:g' is .* limit is 5,000"),
        ("Surv(time, event) ~ C(patient)", None, r"5,499, and the limit is 5,000.*strata\(g\)"),
        ("code ~ s(x)", "ordinal", "limit for classes is 100"),
        ("code ~ s(x)", "multinomial", "limit for classes is 100"),
        ("shop ~ s(x)", "multinomial", "limit for classes is 100"),
    ],
)
def test_the_constructor_refuses(table, formula, family, message):
    with pytest.raises(am.AddmodError, match=message):
        am.spam(formula, table, family=family)


def test_sizes_at_the_limits_are_taken(table):
    am.spam("y ~ ti(a, g)", table[table["g"] != "g0"].head(600))
    am.spam("y ~ s(x) + C(patient)", table)  # Codes stand for its dummies.
    am.spam("code ~ s(x)", table[table["code"] > 0].head(600), family="ordinal")


def test_crossed_levels_beyond_the_memory_are_refused(table, monkeypatch):
    monkeypatch.setattr(limits, "machine_memory", lambda: 1e8)
    with pytest.raises(am.LimitError, match="memory"):
        am.spam("y ~ (1 | shop) + (1 | u)", table).fit()


def test_groups_of_a_graph(table):
    with pytest.raises(am.AddmodError, match="2 to 20 groups"):
        am.graph("~ x + a + b", table, by="g")


def test_canonical_pairs(table):
    with pytest.raises(am.LimitError, match="limit is 50"):
        am.cca("s(y) ~ s(x)", table.head(300)).fit(n_components=51)


def test_rows_of_a_lookup_table(table):
    results = am.spam("y ~ ti(a, b, keep=True)", table.head(300)).fit()
    edges = np.linspace(-0.9, 0.9, 1500)
    with pytest.raises(am.LimitError, match="fewer bands"):
        results.lookup_table({"a": edges, "b": edges})
