"""Properties of every kind of fit, on tables of mixed columns."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import addmod as am
from tests.models import ADDITIVE, KINDS, REGRESSIONS, answer, chosen, fit, table

quick = settings(
    max_examples=5, deadline=None, derandomize=True, database=None, phases=[Phase.generate]
)
SHAPES = {
    "plain": lambda x: x,
    "skewed": lambda x: np.exp(4 * x),
    "tied": lambda x: np.round(3 * x),
    "mostly zero": lambda x: np.maximum(x - 0.6, 0),
    "incomplete": lambda x: x.mask(x.index % 9 == 0),
}
TERMS = ["s(a)", "s(b, k=6)", 's(c, bs="loclin")', "s(d)", "s(g)", "ti(a, d)"]


@st.composite
def problems(draw, kind):
    """A table, the terms of a formula, and options."""
    data = table(draw(st.integers(60, 160)), draw(st.integers(0, 1000)))
    for name in "bc":
        data[name] = SHAPES[draw(st.sampled_from(list(SHAPES)))](data[name])
    if kind == "graph":
        return data, list(data), {}
    data["g"] = np.resize(["u", "v", "w"], len(data))
    terms = TERMS[:2] + draw(st.lists(st.sampled_from(TERMS[2:]), unique=True))
    return data, terms, {"missing": draw(st.sampled_from(["drop", "level"]))}


def assert_same(before, after, kind, unit=1.0):
    if kind == "graph":  # a density changes with the units by a constant
        before, after = before - before.mean(), after - after.mean()
    assert_allclose(after / unit, before, atol=2e-3)


@pytest.mark.parametrize("kind", KINDS)
@quick
@given(st.data())
def test_units_and_the_order_of_rows_change_nothing(kind, source):
    data, terms, options = source.draw(problems(kind))
    units = {name: 10.0 ** source.draw(st.integers(-30, 30)) for name in "abcdyz"}
    moved = data.assign(**{name: data[name] * unit for name, unit in units.items()})
    shuffled = moved.sample(frac=1, random_state=0)
    before, after = (fit(kind, each, " + ".join(terms), **options) for each in (data, shuffled))
    assert chosen(before) == chosen(after)
    rows = data.dropna().index
    unit = units["y"] if kind in REGRESSIONS else 1.0
    assert_same(answer(before, data.loc[rows]), answer(after, moved.loc[rows]), kind, unit)


@pytest.mark.parametrize("kind", KINDS)
@quick
@given(st.data())
def test_the_order_of_terms_changes_nothing(kind, source):
    data, terms, options = source.draw(problems(kind))
    orders = terms, source.draw(st.permutations(terms))[::-1]
    before, after = (fit(kind, data, " + ".join(order), **options) for order in orders)
    assert chosen(before) == chosen(after)
    assert_same(answer(before, data.dropna()), answer(after, data.dropna()), kind)


@pytest.mark.parametrize("kind", REGRESSIONS)
@quick
@given(st.data())
def test_terms_and_intercept_add_up(kind, source):
    data, terms, options = source.draw(problems(kind))
    results = fit(kind, data.assign(e=data.d**3), " + ".join([*terms, "e"]), **options)
    new = data.assign(a=1.5 * data.a, e=data.d).dropna()
    parts, linear = (results.predict(new, which=which) for which in ("terms", "linear"))
    total = parts.T.groupby(level=1).sum().T if kind == "cram" else parts.sum(axis=1)
    assert_allclose(total + results.params.loc["Intercept"], linear, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@quick
@given(source=st.data())
def test_saving_and_loading_change_nothing(kind, tmp_path_factory, source):
    data, terms, options = source.draw(problems(kind))
    results = fit(kind, data, " + ".join(terms), **options)
    path = tmp_path_factory.mktemp("saved") / "fit.addmod"
    results.save(path)
    loaded = am.load(path)
    assert_array_equal(answer(loaded, data), answer(results, data))
    assert str(loaded.summary()) == str(results.summary())
    if kind in ADDITIVE:
        pd.testing.assert_frame_equal(loaded.effect("s(a)"), results.effect("s(a)"))
