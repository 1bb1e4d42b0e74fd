"""A rating table gives the predictions, to within the error that it states."""

import numpy as np
import pandas as pd
import pytest

import addmod as am


@pytest.fixture(scope="module")
def data():
    random, n = np.random.default_rng(0), 3000
    data = pd.DataFrame({"age": random.uniform(18, 80, n), "value": random.lognormal(9, 1, n)})
    data["area"], data["fleet"] = random.choice(list("ABC"), n), random.integers(0, 2, n)
    data["power"] = random.uniform(40, 200, n)
    data["day"] = pd.Timestamp("2020") + pd.to_timedelta(random.integers(0, 900, n), "D")
    eta = np.exp(1 - data.age / 20) + 0.2 * np.log(data.value) + (data.area == "A") * data.age / 50
    data["claims"] = random.poisson(np.exp(eta + data.power / 200 - 2))
    return data.assign(power=data.power.mask(random.random(n) < 0.1))


def rate(table, row):
    """As a user would read the table."""
    picked = pd.Series(True, table.index)
    for suffix in ("", "2") if "variable2" in table else ("",):
        names, levels, lows, highs = (
            table[key + suffix] for key in ("variable", "level", "from", "to")
        )
        for at in names.dropna().index:
            value = row[names[at]]
            if pd.isna(value) or pd.notna(levels[at]):
                picked[at] &= levels[at] == ("(missing)" if pd.isna(value) else str(value))
            else:
                picked[at] &= lows[at] <= value <= highs[at]
    values = table[picked].groupby("term")["value"].last()
    assert len(values) == table.term.nunique()
    return values.sum()


@pytest.mark.parametrize(
    "right",
    [
        "s(age) + s(log(value)) + s(area) + s(power) + fleet",
        "area + s(age, by=area) + poly(value, 2) + s(day)",
        "area * fleet + ti(value, age) + power",
    ],
)
def test_the_stated_error_bounds_the_true_one(data, right):
    results = am.spam(f"claims ~ {right}", data, family="poisson", missing="level").fit(
        sparse=False
    )
    table, rows = results.lookup_table(6), data.head(40)
    errors = results.predict(rows, "linear") - [rate(table, row) for _, row in rows.iterrows()]
    assert table.attrs["max_error"] / 10 < errors.abs().max() <= table.attrs["max_error"]
    assert results.lookup_table(30).attrs["max_error"] < table.attrs["max_error"] / 2.5


def test_factors_are_exact_and_multiply(data):
    results = am.spam("claims ~ s(area) + fleet", data, family="poisson").fit()
    table = results.lookup_table(exp=True)
    assert table.attrs["max_error"] == 0
    product = table.value[table.level.isin(["B", "1"]) | table.level.isna()].prod()
    assert product == pytest.approx(results.predict({"area": ["B"], "fleet": [1]}).item())


def test_bands_may_be_given(data):
    results = am.spam("claims ~ s(age)", data, family="poisson").fit()
    table = results.lookup_table({"age": [25, 40]}).dropna(subset="from")
    assert table["to"].tolist() == [25, 40, data.age.max()]
    curve = results.effect("age", at=np.linspace(25, 40, 999)).estimate
    assert (curve - table.value.iloc[1]).abs().max() == pytest.approx(table.error.iloc[1], rel=1e-3)
    with pytest.raises(am.OptionError, match="'agee'"):
        results.lookup_table({"agee": 3})
