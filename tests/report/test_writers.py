import copy
import csv
import io
import pickle
import re
import shutil
import subprocess
from xml.etree import ElementTree

import markdown
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.iolib import SimpleTable
from statsmodels.iolib.summary import Summary

from addmod.report.latex_text import latex_text
from addmod.report.layout import display_width
from addmod.report.summary import make_summary
from addmod.report.tables import Description, Facts, Table, format_column, number

NAMES = [
    "<b>R&D</b> 5%_{x}",
    "=1+1",
    "$x$",
    "s(x, df=5)",
    "[a](b) *c* _d_ `e`",
    'a|b \\ ~ ^ # "q" --',
    "λ µg Δé ñ ą ß m² 中文",
    "-2+3",
    "@home",
    "1. first",
]
WRITERS = ["as_text", "as_html", "as_latex", "as_markdown", "as_csv"]


def everywhere(name):
    """A summary that holds `name` in each of the nine places where text can stand."""
    frame = pd.DataFrame({name: [name], "norm": [-1.5]}, index=pd.Index([name], name=name))
    return make_summary(Description(name, [Facts([(name, name)]), Table(name, frame)], [name]))


def texts(html):
    return [element.text for element in ElementTree.fromstring(f"<r>{html}</r>").iter()]


def cells(text, **dialect):
    return [cell for row in csv.reader(io.StringIO(text), **dialect) for cell in row]


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (1234567, "1,234,567"),
        (np.int32(7), "7"),
        (0.0, "0"),
        (-2.0, "-2.000"),
        (0.99996, "1.000"),
        (0.00123456, "0.001235"),
        (123456.7, "123,457"),
        (1.5e-7, "1.500e-07"),
        (np.inf, "inf"),
        (np.nan, ""),
    ],
)
def test_numbers_have_four_significant_digits(value, shown):
    assert number(value) == shown


@pytest.mark.parametrize(
    ("values", "spec", "shown"),
    [
        ([12.0, 0.05, np.nan], None, ["12.0000", "0.0500", ""]),
        ([1e6, 1e-6], None, ["1,000,000", "1.000e-06"]),
        ([0.04, 1e-9, None], "pvalue", ["0.040", "<0.001", ""]),
        ([3.0, pd.NA, "all"], "d", ["3", "", "all"]),
        ([True, False], None, ["yes", "no"]),
    ],
)
def test_columns_are_formatted_together(values, spec, shown):
    assert format_column(values, spec) == shown


@pytest.mark.parametrize("name", NAMES)
def test_names_show_as_typed(name):
    summary = everywhere(name)
    assert summary.as_text().count(name) == 9
    assert texts(summary.as_html()).count(name) == 9
    assert [cell.removeprefix("'") for cell in cells(summary.as_csv())].count(name) == 9
    renderer = markdown.Markdown(extensions=["tables"])
    renderer.ESCAPED_CHARS += "$^~@="  # CommonMark lets any punctuation be escaped.
    assert texts(renderer.convert(summary.as_markdown())).count(name) == 9


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.text("=+-@;, \t\r\n\"'1a", max_size=6))
def test_no_csv_cell_is_a_formula(name):
    text = everywhere(name).as_csv()
    for cell in cells(text):
        assert not re.match(r"\s*[-+=@]", cell) or re.fullmatch(r"[-+][\d.,]+", cell)
    for cell in cells(text, delimiter=";"):
        assert not re.match(r"\s*[=@]", cell)


def test_csv_numbers_are_numbers_and_unrounded():
    frame = pd.DataFrame({"coef": [-1 / 3, -12345.678], "p": [1e-9, np.nan]}, index=["a", "b"])
    summary = make_summary(Description("", [Table("", frame, {"p": "pvalue"})]))
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(summary.as_csv()), index_col=0), frame)


def test_text_columns_align_whatever_the_script():
    frame = pd.DataFrame({"norm": [1.0, 2.0, 3.0]}, index=["中文", "e\u0301", "a\nb"])
    lines = str(make_summary(Description("", [Table("", frame)]))).splitlines()
    assert len(lines) == 7
    assert {display_width(line) for line in lines} == {78}


def test_facts_keep_their_order_and_fit_the_line():
    formula = "y ~ " + " + ".join(f"s(x{j})" for j in range(30))
    facts = Facts([("Formula", formula), ("A", "1"), ("B", "2"), ("Rule", "x" * 50), ("C", "3")])
    text = str(make_summary(Description("Fit", [facts])))
    assert re.findall(r"(\w+):", text) == ["Formula", "A", "B", "Rule", "C"]
    assert max(map(len, text.splitlines())) == 78


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("5%_{x}", r"5\%\_\{x\}"),
        ("$x$", r"\$x\$"),
        (r"\input", r"\textbackslash{}input"),
        ("é", r"\'{e}"),
        ("λ", r"\ensuremath{\lambda}"),
        ("Ω", r"\ensuremath{\Omega}"),
        ("m²", r"m\textsuperscript{2}"),
        ("[a]--", "{}[a]-{}-"),
        ("中", "{[U+4E2D]}"),
    ],
)
def test_latex_spells_special_characters(text, source):
    assert latex_text(text) == source


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_within_the_page(tmp_path):
    long = pd.DataFrame(
        np.random.default_rng(0).normal(size=(90, 5)),
        index=["a rather long label " * 4] * 30 + ["b"] * 60,
    )
    blocks = [Table("Long", long), Table("Wide", pd.DataFrame(np.ones((3, 40)), [*"abc"]))]
    summaries = [*map(everywhere, NAMES), make_summary(Description("", blocks))]
    body = "".join(summary.as_latex() for summary in summaries)
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(f"{preamble}\n{body}\\end{{document}}", encoding="ascii")
    command = ["pdflatex", "-halt-on-error", "-draftmode", "-interaction=nonstopmode", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout


def test_a_summary_and_its_tables_are_statsmodels_own_and_escape():
    summary = everywhere(NAMES[0])
    assert isinstance(summary, Summary)
    assert summary.tables[1].data[1] == [NAMES[0], NAMES[0], "-1.500"]
    for table in summary.tables:
        assert isinstance(table, SimpleTable)
        assert "<b>" not in table.as_html() + table._repr_html_() + table.as_latex_tabular()
    assert not any(cell[:1] == "=" for cell in cells(everywhere("=1+1").tables[1].as_csv()))


@pytest.mark.parametrize("writer", WRITERS)
def test_changes_made_in_statsmodels_way_show(writer):
    summary = everywhere("name")
    del summary.tables[1]
    summary.tables.append(SimpleTable([["added"]], headers=["heading"]))
    summary.add_extra_txt(["remark"])
    text = getattr(summary, writer)()
    assert "-1.5" not in text and "1.500" not in text and "added" in text and "remark" in text


@pytest.mark.parametrize("writer", WRITERS)
def test_a_table_without_rows_keeps_its_headings(writer):
    summary = make_summary(Description("", [Facts([]), Table("", pd.DataFrame({"norm": []}))]))
    assert "norm" in getattr(summary, writer)()


def test_a_summary_survives_pickling_and_copying():
    summary = everywhere("name")
    assert str(pickle.loads(pickle.dumps(summary))) == str(copy.deepcopy(summary)) == str(summary)
