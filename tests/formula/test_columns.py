"""Every kind of table, name and type gives the same numbers."""

import datetime
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from addmod import DataError, FormulaError
from tests.formula.test_encoder import through_file

NAMES = [
    *("crime rate", "class", "lambda", "µg", "Sepal.Length", "x.1", "1st", "s", "C", "np", "log"),
    *("a-b", "a~b", "a+b)", "it's", 'say "x"', "back`tick", "a\\", "_0", "True", ".", "2020"),
    *("日本語", "two\nlines", " padded ", "<b>", "pi", "T"),
]


@pytest.mark.parametrize("name", NAMES)
def test_any_name_works(build, data, name):
    renamed = data.rename(columns={"a": name})
    quoted = "`" + name.replace("`", "``") + "`"
    frame = build(f"y ~ s({quoted}) + s(log({quoted})) + {quoted}:g", renamed)
    assert frame.terms.labels == (f"s({name})", f"s(log({name}))")
    assert_allclose(frame.covariates, [data.a, np.log(data.a)])
    assert build("y ~ s(.)", renamed).variables.names[0] == name
    restored = through_file(frame.encoder)
    assert_allclose(restored.encode(renamed).covariates, frame.covariates)


@pytest.mark.parametrize("name", ["class", "µg", "Sepal.Length", "x.1", "1st", "s", "C", "log"])
def test_names_of_letters_and_dots_need_no_quotes(build, data, name):
    frame = build(f"y ~ s({name}) + log({name}) + C(g)", data.rename(columns={"a": name}))
    assert_allclose([frame.covariates[0], frame.parametric[0]], [data.a, np.log(data.a)])


def test_similar_names_do_not_share_what_they_learn(build, data):
    data = data.assign(**{"a b": data.a, "a-b": 100 * data.b})
    frame = build("y ~ scale(`a b`) + scale(`a-b`)", data)
    assert_allclose(frame.parametric.std(axis=1, ddof=1), 1)


def test_names_need_not_be_strings(build, data):
    numbered = pd.DataFrame(data[["y", "a", "b"]].to_numpy())
    frame = build("`0` ~ s(.)", numbered, weights=2)
    assert frame.terms.labels == ("s(1)",)
    assert_array_equal(frame.weights, data.b)


def test_repeated_name_matters_only_if_used(build, data):
    data.columns = ["y", "a", "b", "b", "g"]
    assert build("y ~ s(a)", data).nobs == build("y ~ s(.) - b", data).nobs == 40
    for formula in ("y ~ s(b)", "y ~ s(.)", "y ~ log(b)"):
        with pytest.raises(DataError, match="Several columns are named 'b'"):
            build(formula, data)


def test_two_terms_never_share_a_label(build, data):
    with pytest.raises(FormulaError, match="both be called"):
        build("y ~ s(log(a)) + s(`log(a)`)", data.assign(**{"log(a)": 1.0}))


WHOLE = np.resize([100, 3, 120, 7, 55], 40)
NUMBER_TYPES = ["int8", "uint8", "float16", "float32", ">f8", "Int64", "Float32", "object"]


@pytest.mark.parametrize(
    "column",
    [
        *(pd.Series(WHOLE).astype(t) for t in [*NUMBER_TYPES, "int64[pyarrow]", "Sparse[int]"]),
        pd.Series([float(v) for v in WHOLE], dtype=object),
        pd.Series([Decimal(int(v)) for v in WHOLE]),
        pd.Series([Decimal(int(v)) for v in WHOLE], dtype=pd.ArrowDtype(pa.decimal128(5, 1))),
    ],
    ids=lambda column: str(column.dtype),
)
def test_numbers_of_any_type_are_numbers_and_never_overflow(build, data, column):
    frame = build("y ~ s(n) + I(n * n) + n:m", data.assign(n=column, m=column))
    assert not frame.variables.levels
    assert_array_equal(frame.covariates[0], WHOLE)
    assert_array_equal(frame.parametric, [WHOLE**2, WHOLE**2])


@pytest.mark.parametrize(
    "dtype", [object, "string", "string[pyarrow]", pd.ArrowDtype(pa.string()), "category"]
)
def test_text_of_any_type_is_a_factor(build, data, dtype):
    text = data.g.astype(dtype).mask(data.index == 0)
    frame = build("y ~ s(g) + g", data.assign(g=text))
    assert frame.variables.levels == {0: ("p", "q", "r")}
    assert_array_equal(frame.parametric, [data.g[1:] == "q", data.g[1:] == "r"])


@pytest.mark.parametrize("dtype", [bool, "boolean", "bool[pyarrow]", object])
def test_booleans_are_two_level_factors_and_responses(build, data, dtype):
    data["f"] = (data.z > 0).astype(dtype)
    frame = build("y ~ s(f) + f + I(f * a)", data)
    assert frame.variables.levels == {0: ("False", "True")}
    assert frame.parametric_names[0] == "f[T.True]"
    assert_allclose(frame.parametric, [data.z > 0, (data.z > 0) * data.a])
    only_true = build("f ~ a", data[data.z > 0])
    assert only_true.response.all() and only_true.response_levels is None


def test_two_labels_are_coded_in_their_order(build, data):
    data["r"] = np.where(data.z > 0, "spam", "ham")
    frame = build("r ~ a", data)
    assert frame.response_levels == ("ham", "spam")
    assert_array_equal(frame.response[0], data.z > 0)
    data["r"] = pd.Categorical(data.r, ["spam", "unused", "ham"])
    assert build("r ~ a", data).response_levels == ("spam", "ham")


def test_declared_factors_keep_digits_and_order(build, data):
    data["n"] = pd.Categorical(np.resize(["10", "2", "1.5"], 40), ["10", "9", "2", "1.5"])
    data["code"] = np.resize([10, 2, 1], 40)
    frame = build("y ~ s(n) + s(C(code))", data)
    assert frame.variables.levels == {0: ("10", "2", "1.5"), 1: ("1", "2", "10")}


def test_large_integer_codes_stay_apart(build, data):
    data["code"] = np.resize([2**60, 2**60 + 1], 40)
    assert len(build("y ~ s(C(code))", data).variables.levels[0]) == 2


DAYS = pd.date_range("2021-03-01", periods=40)


@pytest.mark.parametrize(
    "column",
    [
        DAYS,
        DAYS.as_unit("s"),
        DAYS.date,
        DAYS.to_period("D"),
        DAYS.astype(object),
        pd.array(DAYS.date, dtype="date32[pyarrow]"),
        pd.array(DAYS, dtype="timestamp[us][pyarrow]"),
    ],
    ids=["usual", "seconds", "date", "period", "object", "arrow date", "arrow stamp"],
)
def test_dates_are_days_and_are_shown_as_dates(build, data, column):
    frame = build(
        "y ~ s(t) + I(t > '2021-03-10')", data.assign(t=pd.Series(column, dtype=column.dtype))
    )
    assert_array_equal(frame.covariates[0], 18687 + np.arange(40))
    assert frame.parametric.sum() == 30
    assert list(frame.variables.display(0, frame.covariates[0])) == list(DAYS)
    assert_array_equal(frame.variables.numeric(0, ["2021-03-02"]), [18688])


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y/%m/%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%MZ", " %Y-%m-%dT01:00+01:00"],
)
def test_dates_as_iso_text_are_dates(build, data, form):
    data["t"] = DAYS.strftime(form)
    frame = build("y ~ s(.) + I(t > '2021-03-10') + s(t)", data)
    assert_array_equal(frame.covariates[-1], 18687 + np.arange(40))
    assert frame.variables.scale(4).kind == "date" and frame.parametric.sum() == 30
    assert_array_equal(frame.encoder.encode(data[3:4]).covariates, frame.covariates[:, 3:4])
    assert len(build("y ~ s(C(t))", data).variables.levels[0]) == 40


@pytest.mark.parametrize("dtype", [object, "date32[pyarrow]"])
def test_year_9999_is_a_date(build, data, dtype):
    frame = build("y ~ s(t)", data.assign(t=pd.array([*DAYS.date[1:], datetime.date.max], dtype)))
    assert frame.covariates[0, -1] == (datetime.date.max - datetime.date(1970, 1, 1)).days
    assert frame.variables.display(0, frame.covariates[0])[-1].year == 9999


@pytest.mark.parametrize(
    "convert", [lambda t: t, lambda t: t.to_pandas(types_mapper=pd.ArrowDtype)]
)
def test_arrow_keeps_the_order_of_a_dictionary_and_the_size_of_an_integer(build, data, convert):
    data["g"] = pd.Categorical(data.g, ["r", "p", "q"], ordered=True)
    codes = pa.array([None, *(2**63 + i % 2 for i in range(39))], pa.uint64())
    table = convert(pa.Table.from_pandas(data).append_column("code", codes))
    variables = build("y ~ s(g) + s(C(code))", table).variables
    assert variables.levels == {0: ("r", "p", "q"), 1: (str(2**63), str(2**63 + 1))}
    assert variables.scale(0).ordered


@pytest.mark.parametrize("dtype", ["float16", "float32", "Float32", "float32[pyarrow]"])
def test_short_floats_are_the_decimals_that_they_show(build, data, dtype):
    data["x"] = np.resize([0.1, 0.7, 0, -12.3, 2e4], 40)
    formula = "y ~ I(x == 0.1) + floor(x * 10) + C(x)"
    clean, short = build(formula, data), data.astype({"x": dtype})
    frame = build(formula, short)
    assert frame.parametric_names == clean.parametric_names
    assert_array_equal(frame.parametric, clean.parametric)
    assert_array_equal(clean.encoder.encode(short).parametric, clean.parametric)


def test_float32_categories_have_the_names_that_they_show(build, data):
    data["x"] = pd.Categorical(np.resize(np.float32([0.1, 0.2]), 40))
    assert build("y ~ x", data).parametric_names == ("x[T.0.2]",)


def test_time_zones_name_instants(build, data):
    data["t"] = DAYS.tz_localize("Europe/Paris")
    frame = build("y ~ s(t)", data)
    assert list(frame.variables.display(0, frame.covariates[0])) == list(data.t)
    assert_array_equal(frame.variables.numeric(0, "2021-03-01"), frame.covariates[0, :1])
    elsewhere = data.assign(t=data.t.dt.tz_convert("Asia/Tokyo"))
    assert_array_equal(frame.encoder.encode(elsewhere).covariates, frame.covariates)
    with pytest.raises(DataError, match="tz_localize"):
        frame.encoder.encode(data.assign(t=DAYS))


@pytest.mark.parametrize("dtype", ["timedelta64[s]", object, "duration[us][pyarrow]"])
def test_durations_are_days(build, data, dtype):
    hours = pd.Series(pd.to_timedelta(np.arange(40), unit="h"))
    frame = build("y ~ s(t)", data.assign(t=hours.astype(dtype).mask(hours.index == 39)))
    assert_allclose(frame.covariates[0], np.arange(39) / 24)
    assert list(frame.variables.display(0, frame.covariates[0])) == list(hours[:39])


@pytest.mark.parametrize("bad", [[[1, 2]] * 40, np.full(40, 1j)], ids=["lists", "complex"])
def test_unusable_column_matters_only_if_used(build, data, bad):
    data["bad"] = bad
    assert build("y ~ s(.) - bad", data).nobs == 40
    assert build("y ~ s(.)", data).notes == ("Left out as neither numbers nor labels: 'bad'.",)
    with pytest.raises(DataError, match="'bad' holds"):
        build("y ~ s(bad)", data)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda d: pl.from_pandas(d).with_columns(pl.col("a").fill_null(float("nan"))),
        pa.Table.from_pandas,
        pa.RecordBatch.from_pandas,
        dict,
        lambda d: {name: column.tolist() for name, column in d.items()},
        lambda d: pl.from_pandas(d).to_dict(),
        lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    ],
    ids=["polars", "polars NaN", "arrow", "batch", "series", "lists", "polars series", "backed"],
)
def test_every_kind_of_table_gives_the_same_frame(build, data, convert):
    data = data.assign(
        n=pd.array(WHOLE, dtype="Int64"),
        f=pd.array(data.z > 0),
        c=data.g.astype("category"),
        t=DAYS.tz_localize("Europe/Paris"),
        day=DAYS.date,
        gap=[datetime.timedelta(hours=h) for h in range(40)],
        price=[Decimal(int(v)) / 4 for v in WHOLE],
    )
    for row, name in enumerate(["a", "g", "n", "f", "c", "t"]):
        data[name] = data[name].mask(data.index == row)
    formula = "y ~ s(.) + C(n)"
    expected, frame = (build(formula, each, missing="drop") for each in (data, convert(data)))
    assert frame.dropped == {"missing": 6}
    assert frame.variables == expected.variables
    assert frame.parametric_names == expected.parametric_names
    assert_allclose(frame.covariates, expected.covariates)
    assert_allclose(
        expected.encoder.encode(convert(data)).covariates, expected.encoder.encode(data).covariates
    )


def test_polars_enum_is_ordered(build, data):
    table = pl.from_pandas(data).with_columns(pl.col("g").cast(pl.Enum(["r", "p", "q"])))
    assert build("~ g + a", table, "graph").variables.levels == {0: ("r", "p", "q")}


def test_what_is_not_a_table_is_refused_by_name(build, data):
    import dask.dataframe as dd

    for thing, advice in [
        (dd.from_pandas(data, npartitions=2), "Dask"),
        (pl.from_pandas(data).lazy(), "collect"),
        (data.to_numpy(), "pd.DataFrame"),
        (None, "must be a pandas"),
        (data.iloc[0], "iloc"),
        ("data.csv", "read_csv"),
        ({"y": [1, 2], "a": [1, 2, 3]}, "differ in length"),
        ({"y": data.y, "a": data.a[::-1]}, "different indexes"),
        ({"y": [1, 2], "a": np.eye(2)}, "one column"),
        (data.iloc[:0], "no rows"),
    ]:
        with pytest.raises(DataError, match=advice):
            build("y ~ s(a)", thing)


LAYOUTS = {
    "rows": lambda x, names: pd.DataFrame(x, columns=names, copy=False),
    "columns": lambda x, names: pd.DataFrame(np.asfortranarray(x), columns=names, copy=False),
    "blocks": lambda x, names: pd.DataFrame(dict(zip(names, x.T.copy())), copy=False),
    "reversed": lambda x, names: pd.DataFrame(x[::-1, ::-1], columns=names[::-1]).iloc[::-1, ::-1],
    "dict": lambda x, names: dict(zip(names, x.T)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(70_001, 61), (3001, 701)])
def test_numbers_are_copied_once_whatever_their_layout(build, layout, shape):
    values = np.random.default_rng(1).random(shape)
    values[[5, -1], [0, -1]] = np.nan
    table = LAYOUTS[layout](values, [f"x{i}" for i in range(shape[1])])
    tracemalloc.start()
    frame = build("x7 ~ s(.)", table, missing="drop")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes + 6e6
    assert np.array_equal(frame.covariates, np.delete(np.delete(values, 7, 1), [5, -1], 0).T)
    assert frame.covariates.flags.c_contiguous


@pytest.mark.parametrize("extra", [{}, {"who": [f"p{i}" for i in range(20)]}])
def test_wide_table_is_read_like_any_other(build, extra):
    values = np.random.default_rng(1).random((20, 1200))
    values[:, 9] = np.nan
    table = LAYOUTS["blocks"](values, [f"x{i}" for i in range(1200)])
    frame = build("x7 ~ s(.)", pd.concat([table, pd.DataFrame(extra)], axis=1))
    assert_array_equal(frame.covariates, np.delete(values, [7, 9], 1).T)


def test_arrays_are_our_own(build):
    values = np.asfortranarray(np.random.default_rng(2).random((30, 5)))
    table = pd.DataFrame(values, columns=[*"yabow"], copy=False)
    frame = build("y ~ s(a) + b + offset(o)", table, weights="w")
    for array in (frame.response, frame.covariates, frame.parametric, frame.offset, frame.weights):
        assert array.flags.writeable and array.flags.c_contiguous and array.dtype == np.float64
        assert not np.shares_memory(array, values)


def test_huge_finite_numbers_are_not_infinite(build, data):
    assert build("y ~ s(a)", data.assign(a=data.a * 8e307)).nobs == 40


@pytest.mark.parametrize(
    ("name", "response"),
    {
        "arabidopsis": "AACT1",
        "bikeshare": "bikers",
        "boston": "medv",
        "california": "median_house_value",
        "eyedata": "trim32",
        "nutrimouse": "genotype",
        "ozone": "upo3",
        "riboflavin": "y",
        "saheart": "chd",
        "sp500_prices": "MMM",
        "spam": "type",
        "urine45": "creatinine",
        "wage": "wage",
        "yeast": "alpha0",
    }.items(),
)
def test_real_data_give_a_term_for_each_column(build, real_data, name, response):
    table = real_data(name)
    frame = build(f"{response} ~ s(.)", table)
    assert list(frame.variables.names) == list(table.columns.drop(response))
    assert frame.nobs == table[response].count()
