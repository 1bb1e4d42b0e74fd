"""The kind of term that CONTRIBUTING.md writes out needs nothing more."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import addmod as am
from addmod import records
from addmod.formula import SmoothOptions
from addmod.terms import build
from addmod.terms.term import Term


def test_it_fits_as_least_squares_does_and_reports_and_saves(monkeypatch, tmp_path):
    guide = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text("utf-8")
    names = {"storable": records.storable, "dataclass": dataclass, "Term": Term, "np": np}
    names["SmoothOptions"] = SmoothOptions
    monkeypatch.setitem(records.RECORDS, "saddle", None)  # so that it is removed afterwards
    exec(re.search(r'```py\n(@storable\("saddle"\).*?)```', guide, re.S)[1], names)
    monkeypatch.setattr(build, "KINDS", (names["Saddle"], *build.KINDS))
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["a", "b", "y"])
    data["y"] += data.a * data.b

    results = am.spam("y ~ a + b + ti(a, b, keep=True)", data).fit()

    assert isinstance(results.record.basis.products[0], names["Saddle"])
    assert_allclose(results.predict(), smf.ols("y ~ a * b", data).fit().predict(), atol=1e-8)
    results.report(tmp_path / "report.html", validate=False)
    results.save(tmp_path / "model")
    assert_allclose(am.load(tmp_path / "model").predict(data), results.predict())
