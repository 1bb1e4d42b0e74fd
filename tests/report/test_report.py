import base64
import re
import subprocess
import sys
from functools import cached_property
from html import unescape
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import addmod as am
from addmod.models.base import Results
from addmod.report.figures import line_style, literal, panel_grid, single_axes
from addmod.report.methods import Methods
from addmod.report.tables import Description, Facts, Table
from addmod.storage import model_file as storage

NAMES = ["<b>R&D</b> 5%_{x}", "=1+1", "$x$", "_private", r"a\$b", "中文"]


class Norms(Results):
    """The least that a results class can be."""

    kind = "norms"

    def __init__(self, norms, points=10):
        self._norms, self._points = norms, points

    @cached_property
    def norms(self):
        return pd.Series(self._norms, name="Cells hold norms.", dtype=float)

    def _describe(self):
        return Description(
            "Norms", [Facts([("Rows used", "506")]), Table("", self.norms.to_frame())]
        )

    def _figures(self):
        figure, ax = single_axes()
        ax.scatter(*np.random.default_rng(0).normal(size=(2, self._points)))
        for position, name in enumerate(self._norms):
            ax.plot([0, 1], label=literal(name), **line_style(position))
        ax.legend(loc="upper left")
        yield f"Lines for {', '.join(self._norms)}.", figure

    def _diagnostics(self):
        return [Table("Concurvity", pd.DataFrame({"worst": [0.5]}))]

    def _methods(self):
        return Methods(f"We smoothed {', '.join(self._norms)}.", ["spam", "spam"])

    def comparison(self):
        return self.norms.map("{:.1f}".format), {"Terms": str(len(self._norms))}

    def _state(self):
        return {"norms": self._norms}

    @classmethod
    def _restore(cls, state, context):
        return cls(state["norms"])


def report(results, folder):
    results.report(folder / "fit.html")
    return (folder / "fit.html").read_text(encoding="utf-8")


def test_a_report_holds_every_part_and_needs_no_other_file(tmp_path):
    page = report(Norms({"s(a)": 1.0}), tmp_path)
    for part in ["Rows used", "Figure 1.", "Concurvity", "We smoothed", f"numpy {np.__version__}"]:
        assert part in page
    assert page.count("Ravikumar") == 1
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="(.*?)"', page))
    assert "<script" not in page and "url(" not in page
    assert not plt.get_fignums()


def test_names_show_as_typed_in_a_report_and_its_figures(tmp_path):
    page = report(Norms(dict.fromkeys(NAMES, 1.0)), tmp_path)
    assert "<b>R&D" not in page
    assert all(unescape(page).count(name) == 4 for name in NAMES)
    drawing = ElementTree.fromstring(base64.b64decode(re.search('base64,(.*?)"', page)[1]))
    assert set(NAMES) <= {text.strip("\u200b") for text in drawing.itertext()}


def test_a_report_is_repeatable_and_stays_small_with_many_points(tmp_path):
    results = Norms({"s(a)": 1.0}, points=20_000)
    page = report(results, tmp_path)
    assert len(page) < 500_000
    assert report(results, tmp_path) == page


@pytest.mark.parametrize(
    ("name", "remedy"), [("fit.pdf", "end in .html"), ("absent/fit.html", "create the folder")]
)
def test_a_bad_path_for_a_report_names_the_remedy(name, remedy, tmp_path):
    with pytest.raises(am.OptionError, match=remedy):
        Norms({"s(a)": 1.0}).report(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_loaded_model_reports_the_versions_that_fitted_it(tmp_path, monkeypatch):
    monkeypatch.setitem(storage.KINDS, "norms", f"{__name__}:Norms")
    results = Norms({"s(a)": 1.0})
    page = report(results, tmp_path)
    results.save(tmp_path / "fit.addmod")
    monkeypatch.setattr(am, "__version__", "99.0")
    assert report(am.load(tmp_path / "fit.addmod"), tmp_path) == page


def test_results_refuse_changes():
    results = Norms({"s(a)": 1.0})
    with pytest.raises(AttributeError, match="fit the model again"):
        results.norms = None
    with pytest.raises(AttributeError, match="fit the model again"):
        del results.norms


def test_compare_aligns_terms_under_labels():
    first, second = Norms({"s(a)": 1.0, "s(b)": 2.0}), Norms({"s(c)": 3.0, "s(a)": 4.0})
    table = am.compare([first, second], labels=["small", "large"], rename={"s(b)": "Age"})
    assert table.tables[0].data == [
        ["", "small", "large"],
        ["s(a)", "1.0", "4.0"],
        ["Age", "2.0", ""],
        ["s(c)", "", "3.0"],
        ["Terms", "2", "2"],
    ]
    assert str(table).count("Cells hold norms.") == 1
    assert table.as_latex().count(r"\midrule") == 2


def test_compare_labels_by_key_or_number_and_takes_empty_models():
    fits = [Norms({}), Norms({"s(a)": 1.0})]
    assert am.compare(fits).tables[0].data[0] == ["", "(1)", "(2)"]
    assert am.compare(dict(zip("xy", fits))).tables[0].data[0] == ["", "x", "y"]
    assert am.compare(fits, labels=["x", "x"]).tables[0].data[1] == ["s(a)", "", "1.0"]


@pytest.mark.parametrize(
    ("results", "options", "message"),
    [
        ([], {}, "list of fitted models"),
        (Norms({}), {}, "list of fitted models"),
        ([Norms({}), "fit"], {}, "Item 2 is a str"),
        ([Norms({})], {"labels": ["a", "b"]}, "one label for each"),
        ([Norms({})], {"labels": "a"}, "one label for each"),
        ([Norms({})], {"rename": {"s(z)": "Z"}}, r"s\(z\)"),
    ],
)
def test_compare_refuses_bad_input(results, options, message):
    with pytest.raises(am.OptionError, match=message):
        am.compare(results, **options)


@pytest.mark.parametrize("count", [0, 1, 4, 5, 13])
def test_a_grid_has_just_its_panels(count):
    figure, axes = panel_grid(count, sharey=True)
    assert figure.axes == axes and len(axes) == max(1, count)


def test_given_axes_are_used_and_other_things_refused():
    figure = plt.figure()
    ax = figure.subfigures(1, 2)[0].add_subplot()
    assert single_axes(ax) == (figure, ax)
    with pytest.raises(am.OptionError, match="one matplotlib Axes"):
        single_axes([ax])


def test_neighbouring_lines_differ_without_colour():
    assert len({line_style(position)["linestyle"] for position in range(5)}) == 5


def test_importing_loads_no_heavy_library():
    heavy = {"statsmodels", "matplotlib", "formulaic", "jinja2", "networkx", "joblib", "numba"}
    code = f"import sys, addmod; addmod.compare; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_public_name_resolves():
    assert all(hasattr(am, name) for name in am.__all__)
    assert set(dir(am)) == {*am.__all__, "__version__"}
    assert not hasattr(am, "gam")


def test_compare_tells_a_dropped_term_from_an_absent_one():
    data = am.datasets.load("diabetes")
    sparse = am.spam("progression ~ s(bmi) + s(age)", data).fit(20.0)
    other = am.spam("progression ~ s(age) + s(bp) + sex", data).fit(0.1)
    table = am.compare([sparse, other])
    rows = {label: cells for label, *cells in table.tables[0].data[1:6]}
    assert list(rows) == ["Intercept", "sex", "s(bmi)", "s(age)", "s(bp)"]
    assert rows["s(age)"][0] == "0" and rows["s(bp)"][0] == rows["s(bmi)"][1] == ""


@pytest.mark.parametrize(("backend", "stays_open"), [("inline", False), ("qtagg", True)])
def test_a_returned_figure_is_not_shown_again_by_a_notebook(backend, stays_open, monkeypatch):
    figure, _ = single_axes()
    monkeypatch.setattr(plt, "get_backend", lambda: backend)
    assert figure._repr_mimebundle_(include=None, exclude=None) is None
    assert plt.fignum_exists(figure.number) == stays_open
