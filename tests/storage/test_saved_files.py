"""Files that a release saved open whole.

Those in `saved/format2` come from `every_kind.py`, in 0.2.0. The rest come from 0.1.0.
Those in `saved` hold each kind's default fit to `table()`. Those in `saved/format1` span the terms
and families, on simulated data; `expected.json` has what 0.1.0 gave after loading each of them.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import addmod as am
from tests.models import REGRESSIONS, answer, table, truth
from tests.storage.every_kind import numbers

SAVED = Path(__file__).parents[1] / "saved"
EXPECTED = json.loads((SAVED / "format1" / "expected.json").read_text())
SECOND = json.loads((SAVED / "format2" / "expected.json").read_text())


def observed(results, name, expected):
    rows = pd.read_csv(SAVED / "format1" / "rows.csv", parse_dates=["day"])
    if name == "effect":
        return {term: results.effect(term)[::40] for term in expected}
    if name == "get_prediction":
        return results.get_prediction(rows).summary_frame()
    if name == "logpdf":
        return results.logpdf(rows.assign(gap=rows.b))
    value = getattr(results, name)
    return value(rows) if callable(value) else value


def assert_matches(found, expected, where):
    if isinstance(found, tuple):
        found, expected = dict(enumerate(found)), dict(enumerate(expected))
    if isinstance(expected, dict):
        found = {str(key): value for key, value in found.items()}
        for key, value in expected.items():
            assert_matches(found[str(key)], value, f"{where}, {key}")
    elif np.asarray(expected).dtype.kind == "U":
        assert list(found) == expected, where
    else:
        assert_allclose(*np.array([found, expected], float), rtol=1e-7, atol=1e-9, err_msg=where)


@pytest.mark.parametrize("file", EXPECTED)
def test_a_file_gives_what_it_gave_in_the_release(file, tmp_path):
    loaded = am.load(SAVED / "format1" / f"{file}.addmod")
    loaded.save(tmp_path / "again.addmod")
    for results in loaded, am.load(tmp_path / "again.addmod"):
        for name, expected in EXPECTED[file].items():
            assert_matches(observed(results, name, expected), expected, name)
        summary = str(results.summary())
        assert all(term in summary for term in EXPECTED[file].get("active", ["gap"]))


@pytest.mark.parametrize("file", ["by_factor-default", "cram_joint-default", "cca", "graph"])
def test_a_file_writes_its_report(file, tmp_path):
    am.load(SAVED / "format1" / f"{file}.addmod").report(tmp_path / "report.html")
    assert "0.1.0" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("kind", REGRESSIONS)
def test_a_regression_of_the_first_format_predicts_and_describes_itself(kind):
    loaded, new = am.load(SAVED / f"{kind}.addmod"), table(seed=1)
    assert (loaded.kind, loaded.active) == (kind, ["s(a)", "s(b)"])
    assert np.abs(answer(loaded, new) - truth(new)).mean() < 0.1
    assert "s(a)" in str(loaded.summary())
    assert (loaded.effect("s(a)").eval("upper - lower") > 0).all()


@pytest.mark.parametrize("file", SECOND)
def test_a_file_of_the_second_format_gives_what_its_fit_gave(file):
    loaded = am.load(SAVED / "format2" / f"{file}.addmod")
    found = numbers(loaded, pd.read_csv(SAVED / "format2" / "rows.csv"))
    assert_allclose(found, SECOND[file], rtol=1e-7, atol=1e-9)
    assert "Formula" in str(loaded.summary())


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.addmod")), ids=lambda path: path.stem)
def test_a_file_opens_in_a_process_that_has_imported_nothing_else(path):
    code = "import sys, addmod; print(addmod.load(sys.argv[1]).kind)"
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert done.stdout.strip() == path.stem, done.stderr
