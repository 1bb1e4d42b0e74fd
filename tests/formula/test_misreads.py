"""What read_csv leaves of an untidy file gives the clean frame, or an error naming the cause."""

import io
import unicodedata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from addmod import AddmodError, DataError


def houses():
    rng = np.random.default_rng(4)
    return pd.DataFrame(
        {
            "price": rng.uniform(500, 3000, 30).round(2),
            "größe": rng.uniform(2, 9, 30).round(1),
            "rooms": rng.integers(1, 6, 30),
            "new": rng.random(30) > 0.5,
            "city": np.resize(["Köln", "Oslo", "São Paulo"], 30),
        }
    )


CLEAN = houses().to_csv(index=False, lineterminator="\n")
HEADER, *LINES = CLEAN.splitlines()


def lines(*parts):
    return "\n".join(parts)


def with_cell(column, value):
    table = houses().astype(object)
    table.loc[3, column] = value
    return table.to_csv(index=False)


HARMLESS = {
    "row numbers": houses().to_csv(),
    "row numbers twice": pd.read_csv(io.StringIO(houses().to_csv())).to_csv(),
    "row names": houses().rename(index="house {}".format).to_csv(),
    "empty rows": lines(HEADER, *LINES[:5], ",,,,", *LINES[5:], *[",,,,"] * 100),
    "empty columns": lines(*(f",{line},," for line in (HEADER, *LINES))),
    "spaces in values": lines(HEADER, *(line.replace(",", ", ") + " " for line in LINES)),
    "space in one label": with_cell("city", " Köln\xa0"),
    "decomposed accent": with_cell("city", unicodedata.normalize("NFD", "Köln")),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_untidiness_gives_the_clean_frame(build, name):
    clean = build("price ~ s(.)", houses())
    frame = build("price ~ s(.)", pd.read_csv(io.StringIO(HARMLESS[name])))
    assert frame.terms.labels == clean.terms.labels
    assert frame.variables.levels == clean.variables.levels
    assert_array_equal(frame.covariates, clean.covariates)
    assert_array_equal(frame.response, clean.response)


TOTALS = ",".join(str(houses()[name].sum().round(2)) for name in ("price", "größe", "rooms"))
HARMFUL = {
    "semicolons": (houses().to_csv(index=False, sep=";"), 'sep=";"'),
    "semicolons and commas": (houses().to_csv(index=False, sep=";", decimal=","), 'sep=";"'),
    "tabs": (houses().to_csv(index=False, sep="\t"), r'sep="\t"'),
    "decimal commas": (houses().to_csv(index=False, decimal=","), 'decimal=","'),
    "padded header": (lines(HEADER.replace(",", " , "), *LINES), "stray spaces"),
    "title": (lines("Houses,,,,", HEADER, *LINES), "skiprows"),
    "bare title": (lines("Houses", HEADER, *LINES), "skiprows"),
    "repeated header": (lines(HEADER, *LINES[:9], HEADER, *LINES[9:]), "header row is repeated"),
    "units": (lines(HEADER, "EUR,m,,,", *LINES), "a unit"),
    "trailing separator": (lines(HEADER, *(line + "," for line in LINES)), "index_col=False"),
    "labelled total": (lines(HEADER, *LINES, TOTALS + ",True,Total"), "is a total"),
    "plain total": (lines(HEADER, *LINES, TOTALS + ",True,Oslo"), "is a total"),
    "total of numbers alone": (lines(HEADER, *LINES, TOTALS + ",,"), "is a total"),
    "stray mark": (with_cell("größe", "?"), "na_values=['?']"),
    "mark among few values": (with_cell("rooms", "-"), "na_values=['-']"),
    "blank among few values": (with_cell("rooms", " "), "numbers as text, such as ' '"),
    "currency": (with_cell("price", "$12.50"), "'$12.50'"),
    "wide letters": (with_cell("city", "Ｏslo"), "one spelling"),
    "line that names the separator": (lines("sep=,", HEADER, *LINES), "skiprows=1"),
    "other case": (with_cell("city", "OSLO"), "'OSLO' and 'Oslo'"),
}


@pytest.mark.parametrize("name", HARMFUL)
@pytest.mark.parametrize("formula", ["price ~ s(.)", "price ~ s(größe) + rooms + city"])
def test_harmful_misreading_is_named(build, name, formula):
    text, cause = HARMFUL[name]
    with pytest.raises(AddmodError) as caught:
        build(formula, pd.read_csv(io.StringIO(text)), missing="level")
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    "name", ["semicolons", "semicolons and commas", "title", "bare title", "repeated header"]
)
def test_misreading_is_named_when_the_formula_names_no_column(build, name):
    text, cause = HARMFUL[name]
    with pytest.raises(AddmodError) as caught:
        build("~ .", pd.read_csv(io.StringIO(text)), "graph")
    assert cause in str(caught.value)


def test_column_without_a_heading_is_not_taken_in_silence(build):
    table = pd.read_csv(io.StringIO(CLEAN.replace("rooms", "")))
    with pytest.raises(DataError, match="no heading"):
        build("price ~ s(.)", table)
    assert len(build("price ~ s(.) + s(`Unnamed: 2`)", table).terms) == 4


@pytest.mark.parametrize("term", ["s(.)", "s(n)", "n", "log(n)", "I(n > 1)", "s(a, by=n)"])
@pytest.mark.parametrize(
    ("spoil", "example"),
    [
        (lambda x: [f"{v:.2f}".replace(".", ",") for v in x], r"'1,\d+'"),
        (lambda x: [f" {v:.0f} " for v in x], r"' \d '"),
        (lambda x: ["n/a", *x[1:]], "'n/a'"),
        (lambda x: [f"{v:.3f} kg" for v in x], r"'1\.\d+ kg'"),
        (lambda x: [str(v) for v in x], r"'1\.\d+'"),
    ],
)
def test_numbers_as_text_are_named_with_a_value(build, data, term, spoil, example):
    with pytest.raises(DataError, match=f"'n' holds numbers as text, such as {example}"):
        build(f"y ~ {term}", data.assign(n=spoil(list(data.b))))


def test_dates_as_text_are_named(build, data):
    days = pd.date_range("2020", periods=20).repeat(2)
    for odd in ("unknown", "2020-02-30"):
        with pytest.raises(DataError, match=rf"'day' holds dates.*'{odd}'"):
            build("y ~ s(.)", data.assign(day=[odd, *days.strftime("%Y-%m-%d")[1:]]))
    data["day"] = days.strftime("%d/%m/%Y")
    with pytest.raises(DataError, match=r"'day' holds dates.*'01/01/2020'.*to_datetime"):
        build("y ~ s(.)", data)
    assert len(build("y ~ s(C(day))", data).variables.levels[0]) == 20


@pytest.mark.parametrize(
    "column",
    [
        [f"P{i:03}" for i in range(40)],
        pd.Categorical([f"P{i:03}" for i in range(40)]),
        np.arange(40) + 1000,
        np.arange(40.0)[::-1],
    ],
)
@pytest.mark.parametrize("wildcard", ["s(.)", "."])
def test_identifier_is_not_taken_by_the_dot(build, data, column, wildcard):
    data["patient_id"] = column
    data.loc[3, "patient_id"] = np.nan
    frame, without = build(f"y ~ {wildcard}", data), build(f"y ~ {wildcard} - patient_id", data)
    assert frame.notes == ("Left out as an identifier: 'patient_id'.",)
    assert (frame.nobs, without.notes) == (40, ())
    assert frame.encoder.columns() == ["a", "b", "z", "g"]


def test_identifier_that_is_named_or_alone_is_an_error(build, data):
    data["who"] = [f"P{i}" for i in range(40)]
    with pytest.raises(DataError, match=r"'who' looks like an identifier.*such as 'P0'"):
        build("y ~ s(who)", data)
    with pytest.raises(DataError, match=r"identifier: 'who'\. No column is left"):
        build("y ~ s(.)", data[["y", "who"]])


def test_empty_column_is_left_out_by_the_dot_and_is_otherwise_an_error(build, data):
    data["b"] = np.nan
    assert build("y ~ (. - g)**2", data).parametric_names == ("a", "z", "a:z")
    assert build("y ~ s(.)", data).notes == ("Left out as empty: 'b'.",)
    with pytest.raises(DataError, match="'b' is empty"):
        build("y ~ s(b)", data)


def test_two_spellings_among_many_labels_are_remarked_on(build, data):
    data["g"] = np.resize([*(f"site {i}" for i in range(15)), "SITE 3"], 40)
    assert "'SITE 3' and 'site 3'" in build("y ~ s(.)", data).notes[0]


@pytest.mark.parametrize(
    "labels",
    [
        ["1", "2", "3"],
        ["<18", "18-65", ">65"],
        ["1. Married", "2. Single"],
        ["AA", "Aa", "aa"],
        ["5mg", "10mg", "placebo"],
        ["01/02/2020", "01/02/2021"],
        ["yes", "2", "3"],
        ["01", "23", "7p"],
        ["5%", "10%"],
        [*map(str, range(100, 116)), "207a", "207b"],
        [*map(str, range(2, 11)), *"JQKA"],
        [f"{i:03}" for i in range(20)],
        [f"{5 * i}-{5 * i + 4}" for i in range(20)],
        [f"{year}-{year % 100 + 1:02}" for year in range(2005, 2020)],
        ["Total", "Partial"],
        [f"site {i}" for i in range(20)],
    ],
)
def test_genuine_factors_pass(build, data, labels):
    data["g"] = np.resize(labels, 40)[::-1]
    data["time"] = data["valid"] = np.arange(40)
    assert build("y ~ s(.)", data).variables.levels == {3: tuple(sorted(labels))}


def test_doubling_series_is_not_a_total(build):
    dose = 2.0 ** np.arange(15)
    assert build("y ~ s(dose)", {"y": 3 * dose, "dose": dose}).nobs == 15
