"""The limits are above what users bring, and a refusal says what to change."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from addmod import LimitError, limits


def test_a_hundred_thousand_written_terms_pass(build):
    names = [f"gene_{i}" for i in range(100_000)]
    table = pd.DataFrame(np.random.default_rng(0).random((3, 100_001)), columns=[*names, "y"])
    frame = build("y ~ (" + " + ".join(f"s({name}, k=5)" for name in names) + ")", table)
    assert frame.variables.names == tuple(names)
    assert len(frame.terms.options) == 1


@pytest.mark.parametrize(
    ("right", "subject"),
    [
        (lambda: "a" + " " * limits.FORMULA_CHARACTERS, "length"),
        (lambda: "I(a" + " " * limits.TERM_CHARACTERS + ")", "one term"),
        (lambda: "(" * 5000 + "a" + ")" * 5000, "nesting"),
        (lambda: "log(" * 5000 + "a" + ")" * 5000, "nesting"),
        (lambda: "I(" + "-" * 5000 + "a)", "nesting"),
        (lambda: "I(" + "a + " * 5000 + "a)", "nesting"),
        (lambda: "a:" * 5000 + "a", "nesting"),
        (lambda: "s(a, k=10**9)", "k is"),
        (lambda: "poly(a, 1000000000)", "poly"),
        (lambda: "bs(a, df=1000000000)", "bs"),
        (lambda: ":".join(f"I(a > 1.{i})" for i in range(10, 40)), "one interaction"),
    ],
)
def test_excess_is_refused(build, data, right, subject):
    with pytest.raises(LimitError, match=subject):
        build("y ~ " + right(), data)


def test_too_many_products_levels_or_bytes_are_refused(build, monkeypatch):
    wide = pd.DataFrame(np.random.default_rng(0).random((5, 600))).add_prefix("x")
    with pytest.raises(LimitError, match="products"):
        build("x0 ~ .**2", wide)
    rows = np.arange(30_000)
    tall = {"y": np.sin(rows), "code": rows, "u": rows % 9000, "v": rows % 9001}
    with pytest.raises(LimitError, match=r"levels of 'C\(code\)'"):
        build("y ~ s(C(code))", tall)
    with pytest.raises(LimitError, match="number of columns"):
        build("y ~ C(u):C(v)", tall)
    monkeypatch.setattr(limits, "machine_memory", lambda: 1e8)
    with pytest.raises(LimitError, match=r"GB.*Write s\(g\)"):
        build("y ~ C(u % 4000)", tall)


def test_memory_is_measured_against_the_machine(monkeypatch):
    monkeypatch.setattr(limits, "machine_memory", lambda: 2e9)
    limits.check_memory(1e9, "the basis", "Lower k.")
    with pytest.raises(LimitError, match=r"The basis would need about 3\.0 GB.*2\.0 GB\. Lower k"):
        limits.check_memory(3e9, "the basis", "Lower k.")


def test_documented_limits_are_the_real_ones():
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text(encoding="utf-8")
    stated = {n: int(v.replace(",", "")) for v, n in re.findall(r"\| ([\d,]+) \| `(\w+)`", page)}
    assert stated == {
        name: value for name, value in vars(limits).items() if name.isupper() and name[0] != "_"
    }
