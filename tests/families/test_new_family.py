"""The family that CONTRIBUTING.md writes out needs nothing more."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import xlogy
from statsmodels.genmod.families import NegativeBinomial

import addmod as am
from addmod.families.glm import GLMFamily
from addmod.families.registry import FAMILIES
from addmod.records import RECORDS, storable
from tests.models import table, truth


def test_the_guides_family_fits_tests_and_saves(tmp_path, monkeypatch):
    guide = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text("utf-8")
    names = {"np": np, "xlogy": xlogy, "dataclass": dataclass}
    names |= {"GLMFamily": GLMFamily, "storable": storable}
    monkeypatch.setitem(RECORDS, "geometric", None)
    exec(re.search(r"```py\n(.*?)```", guide, re.S)[1], names)
    monkeypatch.setitem(FAMILIES, "geometric", names["Geometric"])
    data = table(600)
    data["y"] = np.random.default_rng(0).geometric(1 / (1 + np.exp(truth(data)))) - 1

    lines = am.spam("y ~ a + b", data, family="geometric", scale=1).fit()
    expected = smf.glm("y ~ a + b", data, family=NegativeBinomial(alpha=1)).fit()
    assert_allclose(lines.params, expected.params, atol=1e-5)

    results = am.spam("y ~ s(a) + s(b) + s(c)", data, family="geometric").fit()
    assert results.active == ["s(a)", "s(b)"]
    assert results.inference().loc["s(a)", "pvalue"] < 1e-6
    assert (results.effect("s(a)").eval("upper - lower") > 0).all()
    results.save(tmp_path / "model")
    assert_allclose(am.load(tmp_path / "model").predict(data), results.predict(data))
