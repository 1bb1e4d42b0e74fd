"""`to_sql` reproduces `predict`, in real databases."""

import sqlite3
import warnings
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot
from numpy.testing import assert_allclose
from statsmodels.api import families

import addmod as am

LABELS = ["it's", 'a "b"', "x'); DROP TABLE t; --", "back\\slash", "_0", "é\n%s"]
NAME = 'odd "name"; --'


def table(rows, seed):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.uniform(1, 3, (rows, 3)), columns=list("abc"))
    data["g"], data["h"] = random.choice(LABELS, rows), random.choice(list("pq"), rows)
    data["n"], data["flag"] = random.integers(1, 5, rows), random.random(rows) < 0.4
    data["day"] = pd.Timestamp("2020") + pd.to_timedelta(random.integers(0, 900, rows), "D")
    data[NAME], data["gaps"] = data.a * 1e6 * data.c, data.b.mask(random.random(rows) < 0.1)
    data["lost"] = data.h.mask(random.random(rows) < 0.1)
    eta = np.sin(3 * data.a) + (data.b - 2) * (data.c - 2 + (data.h == "p")) + (data.g == "it's")
    data["y"] = eta + random.normal(size=rows) / 4
    data["count"] = random.poisson(np.exp(eta / 2)) + 0.0
    return data.assign(yes=data.y > 0.3, kind=np.digitize(data.y, [-0.3, 0.7]))


@pytest.fixture(scope="module")
def data():
    return table(400, 0)


@pytest.fixture(scope="module")
def new():
    """With values beyond the range, and a gap in each column."""
    new = table(60, 1).astype({"flag": "boolean", "n": "Int64"})
    new.loc[:9, ["a", "b", "c"]] = np.random.default_rng(2).uniform(0.1, 9, (10, 3))
    for row, name in enumerate(["a", "b", "c", "g", "h", "n", "flag", "day", NAME], start=10):
        new.loc[row, name] = None
    return new


def run(results, rows, dialect, **options):
    query = f"SELECT {results.to_sql(dialect, **options)} FROM t"
    with closing(sqlite3.connect(":memory:") if dialect == "sqlite" else duckdb.connect()) as db:
        if dialect == "sqlite":
            rows.to_sql("t", db)
        else:
            db.register("t", rows)
        return np.array(db.execute(query).fetchall(), float)[:, 0]


def check(results, rows, outcome=None, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*did not see")
        expected = results.predict(rows, **options)
    expected = expected if outcome is None else expected.iloc[:, outcome]
    assert expected.nunique() > 1
    for dialect in "sqlite", "duckdb":
        found = run(results, rows, dialect, outcome=outcome, **options)
        assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    "right",
    [
        "s(a) + s(b) + s(g) + ti(b, c) + s(b, by=h)",
        f"s(`{NAME}`) + s(day) + s(flag) + s(n) + s(factor(n)) + s(log(a))",
        's(a, bs="cc") + s(b, by=c) + s(c, bs="loclin") + s(n, bs="linear")',
        "ti(h, b) + ti(c, g) + ti(g, h) + ti(flag, a)",
        "s(b, c) + s(a)",
        's(a, shape="convex") + s(b, shape="increasing")',
        "g * a + h:b + C(n, Sum) + flag + day + b:c",
        "0 + h + poly(a, 3) + ns(b, 4) + cr(c, df=4):flag + scale(n)",
        "I(a > 2 & b < 2.5) + pmax(a, b, 2) + ifelse(h == 'p', a^2, -b) + round(c * 2) + I(n / 3)",
        "cut(a, c(0, 2, 2.5, Inf)) + I(g %in% c('_0', \"it's\")) + I(b - mean(b)) + I(n %% 2)",
        "relevel(h, 'q') + I(day > '2021-01-01') + tanh(a) + log(b, 2) + ifelse(c > 2, 'x', 'y')",
    ],
)
@pytest.mark.parametrize("extrapolate", ["level", "linear", "nan"])
def test_every_kind_of_term(data, new, right, extrapolate, fits={}):  # noqa: B006
    if right not in fits:
        fits[right] = am.spam(f"y ~ {right}", data).fit(sparse="shape" in right)
    check(fits[right], new, extrapolate=extrapolate)


def test_missing_values_that_have_a_level(data, new):
    for right in "s(gaps) + s(lost) + ti(gaps, c) + ti(lost, a)", "gaps * lost", "s(gaps, c)":
        check(am.spam(f"y ~ {right}", data, missing="level").fit(sparse=False), new)


def test_an_unseen_level_is_average_in_a_smooth_and_null_in_a_parametric_term(data, new):
    strange = new.assign(h=np.where(new.index % 2, new.h, "new"))
    check(am.spam("y ~ s(h) + s(b, by=h) + ti(h, c)", data).fit(sparse=False), strange)
    found = run(am.spam("y ~ h", data).fit(), strange, "sqlite")
    assert np.isnan(found[::2]).all()
    assert np.isfinite(found[1::2]).all()


@pytest.mark.parametrize(
    ("left", "family", "outcome"),
    [
        ("yes", "binomial", None),
        ("yes", families.Binomial(families.links.CLogLog()), None),
        ("yes", families.Binomial(families.links.Cauchy()), None),
        ("count", "poisson", None),
        ("y", "t", None),
        ("I(count + 1)", families.InverseGaussian(), None),
        ("Surv(c, yes)", "cox", None),
        ("kind", "multinomial", 1),
        ("kind", "ordinal", 1),
    ],
)
def test_every_link(data, new, left, family, outcome):
    offset = " + offset(log(c))" * (family == "poisson")
    results = am.spam(f"{left} ~ s(a) + b + h{offset}", data, family=family).fit()
    check(results, new, outcome)


def test_a_kernel_model_and_a_loaded_one(data, new, tmp_path):
    am.rkhs("y ~ s(a) + s(b)", data).fit().save(tmp_path / "fit")
    check(am.load(tmp_path / "fit"), new, which="linear")


def test_an_absent_column_is_an_error_in_sqlite(data):
    results = am.spam("y ~ .", data[["y", "a"]].rename(columns={"a": "a`b"})).fit()
    check(results, data.rename(columns={"a": "a`b"}))
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        run(results, data, "sqlite")


def test_a_long_sum_stays_shallow():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(1300, 1100))).add_prefix("x")
    check(am.spam("x0 ~ .", wide).fit(), wide.head())


@pytest.mark.parametrize("dialect", ["postgres", "mysql", "bigquery", "tsql", "spark"])
def test_names_and_labels_stay_text_in_other_dialects(data, dialect):
    sql = am.spam(f"y ~ g + log(`{NAME}`)", data).fit().to_sql(dialect, table="t")
    (tree,) = sqlglot.parse(f"SELECT {sql}", read=dialect)
    assert {column.name for column in tree.find_all(sqlglot.exp.Column)} == {"g", NAME}
    assert {each.name for each in tree.find_all(sqlglot.exp.Literal) if each.is_string} == {
        "",
        *LABELS,
    }


@pytest.mark.parametrize(
    ("formula", "options", "asked", "message"),
    [
        ("y ~ own(a)", {"context": {"own": np.log}}, {}, r"function own\(\)"),
        ("y ~ a", {"offset": np.arange(400.0)}, {}, "offset"),
        ("yes ~ a", {"family": families.Binomial(families.links.Probit())}, {}, "linear"),
        ("y ~ day", {}, {"dialect": "mysql"}, "count of days"),
        ("y ~ a", {}, {"dialect": "excel"}, "sqlite"),
        ("kind ~ a", {"family": "multinomial"}, {}, "outcome"),
    ],
)
def test_what_cannot_be_expressed_is_refused(data, formula, options, asked, message):
    with pytest.raises(am.AddmodError, match=message):
        am.spam(formula, data, **options).fit().to_sql(**asked)
