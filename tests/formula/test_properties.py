"""The reader agrees with formulaic, and ends any other text in a frame or an AddmodError."""

import os

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from addmod import AddmodError, FormulaError
from addmod.formula import build_frame
from tests.formula.test_encoder import through_file
from tests.formula.test_special_terms import EVERYTHING

RNG = np.random.default_rng(5)
DATA = pd.DataFrame(
    {
        **{name: RNG.uniform(1, 2, 30) for name in "yabc"},
        "g": pd.Categorical(np.resize([*"pqr"], 30)),
        "h": pd.Categorical(np.resize([*"uv"], 30)),
    }
)
UNTIDY = DATA.assign(
    b=DATA.b.mask(DATA.index == 3),
    g=DATA.g.astype(object).mask(DATA.index == 4),
    f=DATA.a > 1.5,
    t=pd.date_range("2020", periods=30),
)
SCALE = int(os.environ.get("ADDMOD_EXAMPLES", "1"))


def examples(count):
    return settings(max_examples=count * SCALE, deadline=None, derandomize=True, database=None)


def assert_agrees_with_formulaic(formula, frame):
    theirs = formulaic.model_matrix(formula, DATA, context={}).rhs
    assert frame.intercept == ("Intercept" in theirs)
    theirs = theirs.drop(columns="Intercept", errors="ignore")
    assert list(frame.parametric_names) == list(theirs.columns)
    assert_allclose(frame.parametric.T, theirs.to_numpy(float), atol=1e-12)


OPERATORS = st.sampled_from([" + ", " + ", " - ", ":", "*", "/", " %in% "])
SUMS = st.recursive(
    st.sampled_from(["a", "b", "c", "g", "h", "log(a)", "I(b * c)", "scale(c)"]),
    lambda inner: st.one_of(
        st.tuples(inner, OPERATORS, inner).map("".join),
        inner.map("({})".format),
        st.tuples(inner, inner, st.sampled_from(["**2", "^3"])).map(
            lambda parts: "({} + {}){}".format(*parts)
        ),
    ),
    max_leaves=6,
)


@examples(150)
@given(st.sampled_from(["", "0 + ", "-1 + ", "1 + "]), SUMS, st.sampled_from(["", " - 1"]))
def test_parametric_terms_agree_with_formulaic(start, terms, end):
    formula = f"y ~ {start}{terms}{end}"
    try:
        frame = build_frame(formula, DATA, model="spam")
    except FormulaError as error:
        # formulaic lets a removal or a power do nothing.
        assert any(
            word in str(error) for word in ("removed", "not among", "power", "no terms", "itself")
        )
        assume(False)
    assert_agrees_with_formulaic(formula, frame)


@pytest.mark.parametrize(
    "terms",
    [
        *(".", ". + a:g", ".**2", "0 + .", "a + a:g:h", "g:h", "poly(a, 3)", "center(a)"),
        *("bs(a, df=5)", "bs(a, knots=[1.5], degree=2)", "0 + cr(a, df=4)", "b:cc(a, df=4)"),
        *("C(g, Treatment('q'))", "C(g, contr.treatment(base='r')):a", "C(g, Sum) * h"),
        *("C(g, contr.helmert)", "C(g, Poly)", "C(g, Diff)", "0 + C(g, Sum)", "poly(a, 2):g"),
        *("C(g, levels=['r', 'p', 'q'])", "standardize(a)", "scale(a, center=False)"),
    ],
)
def test_codings_and_bases_agree_with_formulaic(terms):
    assert_agrees_with_formulaic(f"y ~ {terms}", build_frame(f"y ~ {terms}", DATA, model="spam"))


def ends_well(formula, model, missing="drop"):
    try:
        frame = build_frame(formula, UNTIDY, model=model, missing=missing, accepts=EVERYTHING)
    except AddmodError as error:
        assert 0 < len(str(error)) < 700
        return
    assert np.isfinite(frame.response).all() and np.isfinite(frame.parametric).all()
    assert len(frame.parametric) == len(frame.parametric_names)
    encoder = through_file(frame.encoder)
    again = encoder.encode(UNTIDY[frame.used], response=True)
    for part in ("covariates", "parametric", "response"):
        assert_allclose(getattr(again, part), getattr(frame, part), atol=1e-9)


SIGNS = "+ - * / : ** ^ ( ) ( ) , ~ ` ' \" [ ] { } = == < | % \\ %in% || & ! ::"
WORDS = "a b g f t y . 0 1 2.5 1e999 'p' k= by= bs= True None not in"
CALLS = "s( ti( C( I( log( offset( cbind( matches( poly( te( Surv( strata( (1|"
PIECES = [*SIGNS.split(), *WORDS.split(), *CALLS.split()]


@examples(600)
@given(
    st.sampled_from(["y ~ ", "y ~ s(", "~", ""]),
    st.lists(st.sampled_from([*PIECES, " "]) | st.text(max_size=2), max_size=10),
    st.sampled_from(["spam", "cram", "cca", "graph"]),
)
def test_any_text_ends_in_a_frame_or_an_addmod_error(start, pieces, model):
    ends_well(start + "".join(pieces), model)


FUNCTIONS = (
    "s s s ti offset cbind matches I C Q log scale center mean poly bs cr where clip round "
    "te Surv strata c seq ns factor ordered relevel cut interaction pmax"
)
KEYWORDS = [
    "",
    "",
    "",
    "",
    *(f"{k}=" for k in ["k", "by", "bs", "df", "h", "knots", "fx", "levels", "degree", "center"]),
    *(f"{k}=" for k in ["shape", "labels", "ref", "event"]),
]
VALUES = "a a b g h f t y . 0 3 -1 0.5 1e999 True None 'p' 'cc' '2020' [] [1,2,3] ['p','q','r'] Sum"
VALUES += " 're' 'fs' 'tp' 'convex' 1:3 TRUE"
EXPRESSIONS = st.recursive(
    st.sampled_from(VALUES.split()),
    lambda inner: st.one_of(
        st.builds(
            lambda name, first, rest: f"{name}({', '.join([first, *map(''.join, rest)])})",
            st.sampled_from(FUNCTIONS.split()),
            inner,
            st.lists(st.tuples(st.sampled_from(KEYWORDS), inner), max_size=2),
        ),
        st.tuples(
            inner, st.sampled_from(["+", "-", "*", "**", ":", "==", "<", " in ", " and "]), inner
        ).map("".join),
    ),
    max_leaves=5,
)


@examples(600)
@given(
    st.sampled_from(
        [
            "y ~ {}",
            "y ~ s({})",
            "y ~ I({})",
            "{} ~ c",
            "y ~ s(c, by={})",
            "y ~ ({} | h)",
            "y ~ (1 | {})",
            "Surv(y, f) ~ c + {}",
        ]
    ),
    EXPRESSIONS,
    st.sampled_from(["spam", "spam", "cram", "cca"]),
    st.sampled_from(["auto", "drop", "level"]),
)
def test_any_call_ends_in_a_frame_or_an_addmod_error(template, expression, model, missing):
    ends_well(template.format(expression), model, missing)
