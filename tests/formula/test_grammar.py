"""What a formula means, and what is said when it means nothing."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from addmod import AddmodError, FormulaError, OptionError
from addmod.formula import SmoothOptions, formula_shape

MEANINGS = [
    ("y ~ s(a) + s(b) + z", "s(a) s(b)", "z"),
    ("y ~ s(.)", "s(a) s(b) s(z) s(g)", ""),
    ("y ~ s( . , k = 6 )", "s(a) s(b) s(z) s(g)", ""),
    ("y ~\n  s(a) +\n  s (b)", "s(a) s(b)", ""),
    ("y ~ s(.) + z", "s(a) s(b) s(g)", "z"),
    ("y ~ s(a) + .", "s(a)", "b z g[T.q] g[T.r]"),
    ("scale(y) ~ .", "", "a b z g[T.q] g[T.r]"),
    ("y ~ s(z, k=4) + s(.)", "s(z) s(a) s(b) s(g)", ""),
    ("y ~ s(.) + s(log(a))", "s(b) s(z) s(g) s(log(a))", ""),
    ("y ~ s(.) + offset(log(a))", "s(b) s(z) s(g)", ""),
    ("I(y - z) ~ s(.)", "s(a) s(b) s(g)", ""),
    ("I(y - z) ~ s(z)", "s(z)", ""),
    ("y ~ s(.) - s(a) - g", "s(b) s(z)", ""),
    ("y ~ -a + s(.)", "s(b) s(z) s(g)", ""),
    ("y ~ s(.) - (a + b)", "s(z) s(g)", ""),
    ("y ~ (s(.) - a) - b", "s(z) s(g)", ""),
    ("y ~ (s(a) + (s(b) + z))", "s(a) s(b)", "z"),
    ("y ~ (s(a) + s(b) - s(a))", "s(b)", ""),
    ("y ~ s(a) + s(b) - b", "s(a)", ""),
    ("y ~ s(a) + a - a", "s(a)", ""),
    ("y ~ s(a) + s(`a`)", "s(a)", ""),
    ('y ~ s(matches("^[ab]$")) + .', "s(a) s(b)", "z g[T.q] g[T.r]"),
    ('y ~ . + s(matches("^(a|b\\)?)"))', "s(a) s(b)", "z g[T.q] g[T.r]"),
    (r'y ~ s(matches(r"\w")) - matches("[zg]")', "s(a) s(b)", ""),
    ("y ~ s(a, by=g)", "s(a):g[p] s(a):g[q] s(a):g[r]", "g[T.q] g[T.r]"),
    ("y ~ s(a, by=g) + s(g)", "s(a):g[p] s(a):g[q] s(a):g[r] s(g)", ""),
    ("y ~ s(a, by=g) + C(g)", "s(a):g[p] s(a):g[q] s(a):g[r]", "C(g)[T.q] C(g)[T.r]"),
    (
        "y ~ s(a, by=g) + factor(g)",
        "s(a):g[p] s(a):g[q] s(a):g[r]",
        "factor(g)[T.q] factor(g)[T.r]",
    ),
    ("y ~ a + ((z > 0) + (g == 'p'))", "", "a z>0[T.True] g=='p'[T.True]"),
    ("y ~ s(a) + s(a, by=z)", "s(a) s(a):z", ""),
    ("y ~ s(., by=z) - g", "s(a):z s(b):z", ""),
    ("y ~ s(.) + ti(a, b) + ti(b, a)", "s(a) s(b) s(z) s(g) ti(a,b)", ""),
    ("y ~ s(.) + a:b", "s(z) s(g)", "a:b"),
    ("y ~ . + a:b - g", "", "a b z a:b"),
    ("y ~ a*b - a", "", "b a:b"),
    ("y ~ (. - g)^2", "", "a b z a:b a:z b:z"),
    ("y ~ {a**2} + I(a*b) + Q('z')", "", "a**2 I(a*b) z"),
    ("y ~ 0 + g", "", "g[p] g[q] g[r]"),
    ("y ~ 1", "", ""),
]


@pytest.mark.parametrize(("formula", "smooths", "parametric"), MEANINGS)
def test_formula_gives_these_terms(build, data, formula, smooths, parametric):
    frame = build(formula, data)
    assert [label.replace(" ", "") for label in frame.terms.labels] == smooths.split()
    assert [name.replace(" ", "") for name in frame.parametric_names] == parametric.split()


MISTAKES = [
    ("y s(a)", "needs a ~"),
    ("y ~ a ~ b", "one ~"),
    ("y ~", "term is missing"),
    ("y ~ s(a) +", "term is missing"),
    ("y ~ s(a) s(b)", "+ is missing"),
    ("y ~ s(a", "never closed"),
    ("y ~ (a + b", "closing bracket"),
    ("y ~ a)", "never opened"),
    ("y ~ `a", "never closed"),
    ("y ~ s(aa)", "Did you mean a?"),
    ("y ~ s(A)", "Did you mean a?"),
    ("y ~ s(.) - s(typo)", "no column 'typo'"),
    ("y ~ s(a) - s(b)", "cannot be removed"),
    ("y ~ a - a:b", "cannot be removed"),
    ("y ~ max(a, 0)", "pmax"),
    ("y ~ (a > 1 | g)", "inside I()"),
    ("y ~ a*a", "I(x**2)"),
    ("y ~ a + a:a", "I(x**2)"),
    ("y ~ a:b:a", "I(x**2)"),
    ("y ~ relevel(g, ref='x')", "not among the levels"),
    ("y ~ factor(g, labels=c('u', 'v'))", "each level"),
    ("y ~ cut(a, c(1.5, 2))", "undefined in row"),
    ("y ~ ns(round(a), 5)", "knots coincide"),
    ("y ~ I(a %in% 1:999999999)", "sequence"),
    ("y ~ a^2", "I(x**2)"),
    ("y ~ a**2", "I(x**2)"),
    ('y ~ s(a, bs="gp")', 'bs="cr"'),
    ("y ~ lgo(a)", "Did you mean log?"),
    ('y ~ s("a")', "without quotes"),
    ("y ~ s(a):g", "by=g"),
    ("y ~ log(s(a))", "inside another call"),
    ("y ~ s(log(.))", "inside an expression"),
    ("y ~ s(.) + .", "earlier ."),
    ('y ~ s(matches("^nothing"))', "No column's name matches"),
    ('y ~ s(matches("("))', "not a regular expression"),
    ("y ~ 2*a", "not a term"),
    ("y ~ (0 + a)", "outside all brackets"),
    ("y ~ s(y)", "both sides"),
    ("log(a) ~ s(a)", "both sides"),
    ("y ~ cbind(a, b)", "left of ~"),
    ("y:a ~ b", "am.cram"),
    ("y ~ s(poly(a, 2))", "several columns"),
    ("y ~ s(a, k=4) + s(a, k=5)", "twice"),
    ("y ~ s(a, kk=4)", "Did you mean k?"),
    ("y ~ s(a, k=4, k=5)", "twice"),
    ("y ~ s(a, k=2)", "at least 3"),
    ("y ~ s(a, k=4.5)", "whole number"),
    ("y ~ s(a, k=K)", "context="),
    ("y ~ s(a, bs=cr)", "in quotes"),
    ("y ~ s(a, df=0)", "at least 1"),
    ("y ~ s(a, k=5, df=5)", "at most df=4"),
    ("y ~ s(a, df=3, fx=True)", "one of them"),
    ("y ~ s(a, h=0.1)", 'bs="kernel"'),
    ('y ~ s(a, bs="kernel", h=0)', "above 0"),
    ('y ~ s(a, bs="kernel", k=5)', "does not apply"),
    ('y ~ s(a, bs="kernel", h=1, df=3)', "one of them"),
    ('y ~ s(a, bs="linear", df=3)', "does not apply"),
    ("y ~ s(a, knots=5)", "use k="),
    ("y ~ s(a, knots=[1, 2])", "at least three"),
    ("y ~ s(a, knots=[1, 1, 2])", "differ"),
    ("y ~ s(a, k=5, knots=[1, 1.5, 2])", "does not agree"),
    ("y ~ s(a, keep=1)", "True or False"),
    ("y ~ s(g, k=5)", "is a factor"),
    ("y ~ s(g, by=a)", "is a factor"),
    ("y ~ s(a, by=a)", "another variable"),
    ("y ~ ti(a, a)", "two different"),
    ("y ~ ti(a, b, by=g)", "by="),
    ('y ~ ti(a, b, bs="cc")', "only"),
    ("y ~ offset(g)", "must hold numbers"),
    ("y ~ log(g)", "holds labels"),
    ("y ~ I(g == 'typo')", "no level 'typo'"),
    ("y ~ I(g < 'q')", "no order"),
    ("y ~ C(g, Treatment('x'))", "not among the levels"),
    ("y ~ C(g, Tretment)", "not a coding"),
    ("g ~ a", 'family="multinomial", or family="ordinal"'),
]


@pytest.mark.parametrize(("formula", "advice"), MISTAKES)
def test_mistake_is_explained_briefly(build, data, formula, advice):
    with pytest.raises(AddmodError) as caught:
        build(formula, data)
    assert advice in str(caught.value)
    assert len(str(caught.value)) < 400


@pytest.mark.parametrize(
    ("formula", "token"),
    [
        ("y ~ s(a) + s(bb) + z", "s(bb)"),
        ("y ~ s(a, k=5, fx=1)", "fx"),
        ("y ~ z + I(a$b)", "$"),
        ("y ~ " + "a + " * 5000 + "oops + b", "oops"),
    ],
    ids=["column", "option", "operator", "long"],
)
def test_error_underlines_the_token(build, data, formula, token):
    with pytest.raises(FormulaError) as caught:
        build(formula, data)
    *_, excerpt, marks = str(caught.value).splitlines()
    assert excerpt[marks.index("^") : len(marks)] == token


@pytest.mark.parametrize(
    ("formula", "shape"),
    [
        ("log(y) ~ s(.)", "spam"),
        ("y + a ~ s(.)", "cram"),
        ("cbind(y, a) ~ s(.)", "cram"),
        ('matches("^[ya]") ~ s(.)', "cram"),
        ("s(y) + a ~ s(.)", "cca"),
        ("~ . - g", "graph"),
    ],
)
def test_shape_decides_the_model(build, data, formula, shape):
    data["y"] += 10
    assert formula_shape(formula) == shape
    assert build(formula, data, shape).nobs == 40
    with pytest.raises(FormulaError, match=r"am\.(spam|cram|cca|graph)"):
        build(formula, data, "spam" if shape != "spam" else "graph")


@pytest.mark.parametrize(
    ("formula", "intercept"),
    [("y ~ a", True), ("y ~ a - 1", False), ("y ~ -1 + a", False), ("y ~ 0 + a + 1", True)],
)
def test_intercept_can_be_removed(build, data, formula, intercept):
    assert build(formula, data).intercept is intercept


def test_options_are_read_and_pass_factors_by(build, data):
    formula = 'y ~ s(., k=K, keep=True) + s(a, bs="cc", knots=[0, 2*pi]) + s(b, bs=mine)'
    mine = type("Unhashable", (), {"__hash__": None})()
    terms = build(formula, data, context={"K": np.int64(6), "mine": mine}).terms
    assert dict(zip(terms.labels, (terms.options[i] for i in terms.option))) == {
        "s(z)": SmoothOptions(k=6, keep=True),
        "s(g)": SmoothOptions(keep=True),
        "s(a)": SmoothOptions(bs="cc", knots=(0, 2 * np.pi)),
        "s(b)": SmoothOptions(bs=mine),
    }
    assert [options.bs for options in terms.savable().options] == [None, "cc", "user", None]


def test_terms_point_at_their_variables(build, data):
    frame = build("y ~ s(a, by=g) + s(b, by=z) + ti(a, b)", data)
    terms = frame.terms
    assert frame.variables.names == ("a", "g", "b", "z")
    assert terms.variable.tolist() == [0, 0, 0, 2, 0]
    assert terms.by.tolist() == [1, 1, 1, 3, -1]
    assert terms.level.tolist() == [0, 1, 2, -1, -1]
    assert terms.partner.tolist() == [-1, -1, -1, -1, 2]
    assert_array_equal(frame.variables.display(1, frame.covariates[1]), data["g"])


def test_two_columns_are_a_binomial_response_only_when_asked(build, data):
    frame = build("cbind(a, b - a) ~ s(.)", data, two_column_response=True)
    assert_allclose(frame.response, [data.a, data.b - data.a])
    assert frame.variables.names == ("y", "z", "g")
    for formula in ("a + b ~ z", "cbind(a, b, y) ~ z"):
        with pytest.raises(FormulaError, match=r"am\.cram"):
            build(formula, data, two_column_response=True)


def test_cca_has_smooth_and_linear_terms_on_both_sides(build, data):
    frame = build("s(y) + a ~ s(.) + b", data, "cca")
    terms = frame.terms
    assert terms.labels == ("s(y)", "a", "s(z)", "s(g)", "b")
    assert terms.left.tolist() == [True, True, False, False, False]
    assert [terms.options[i].bs for i in terms.option] == [None, "linear", None, None, "linear"]
    assert frame.response.shape == frame.parametric.shape == (0, 40)
    with pytest.raises(FormulaError, match="both sides"):
        build("s(y) + s(a) ~ s(a)", data, "cca")


def test_graph_takes_only_factors_that_can_be_ranked(build, data):
    with pytest.raises(AddmodError, match=r"'g'.*no order"):
        build("~ a + g", data, "graph")
    assert build("~ .", data, "graph").notes == ("Left out as labels with no order: 'g'.",)
    with pytest.raises(FormulaError, match="no s"):
        build("~ s(a) + s(b)", data, "graph")
    data["two"] = np.where(data.z > 0, "yes", "no")
    data["g"] = pd.Categorical(data.g, ["r", "p", "q"], ordered=True)
    frame = build("~ g + two + log(a)", data, "graph")
    assert_allclose(frame.covariates, [data.g.cat.codes, data.z > 0, np.log(data.a)])
    assert len(frame.terms) == 0


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("exp10(a)", lambda d: 10**d.a),
        ("sqrt(a) + np.log1p(b)", lambda d: np.sqrt(d.a) + np.log1p(d.b)),
        ("(a > 1.5) + (b > 1.5)", lambda d: (d.a > 1.5) * 1 + (d.b > 1.5)),
        ("1.2 < a <= 1.7", lambda d: d.a.between(1.2, 1.7)),
        ("(g in ['p', 'r']) and not z > 0", lambda d: (d.g != "q") & (d.z <= 0)),
        ("where(g == 'p', a, -1e-1)", lambda d: np.where(d.g == "p", d.a, -0.1)),
        ("a - mean(a)", lambda d: d.a - d.a.mean()),
        ("scale(a) * center(b)", lambda d: (d.a - d.a.mean()) / d.a.std() * (d.b - d.b.mean())),
        ("clip(z, -top, top)", lambda d: d.z.clip(-0.5, 0.5)),
        ("size(g)", lambda d: d.g.str.len()),
    ],
)
def test_expression_has_its_value(build, data, expression, expected):
    context = {"top": 0.5, "size": lambda column: column.str.len()}
    frame = build(f"y ~ s(I({expression}))", data, context=context)
    assert_allclose(frame.covariates[0], expected(data).astype(float))


@pytest.mark.parametrize(
    "call",
    [
        "open('{path}', 'w')",
        "I(open('{path}', 'w'))",
        "np.save('{path}', a)",
        "np.savetxt('{path}', a)",
        "a.tofile('{path}')",
        "I((a).tofile('{path}'))",
        "I(__import__('pathlib').Path('{path}').touch())",
        "s(a, k=open('{path}', 'w'))",
        "s(a, bs=eval(\"open('{path}', 'w')\"))",
        "C(g, open('{path}', 'w'))",
        "C(g, levels=open('{path}', 'w'))",
        "I([open('{path}', 'w') for a in a])",
        "I((lambda: open('{path}', 'w'))())",
        '{{f\'{{open("{path}", "w")}}\'}}',
    ],
)
def test_formula_runs_no_code(build, data, tmp_path, call):
    with pytest.raises(AddmodError):
        build("y ~ " + call.format(path=tmp_path / "made"), data, context={"np": np})
    assert not list(tmp_path.iterdir())


def test_function_cannot_write_into_the_data(build, data):
    before = data.copy()
    with pytest.raises(FormulaError, match="1 unnamed"):
        build("y ~ sqrt(a, b)", data)
    build("y ~ spoil(a)", data, context={"spoil": lambda column: column.__imul__(2)})
    pd.testing.assert_frame_equal(data, before)


def test_variables_never_come_from_the_context(build, data):
    for formula in ("y ~ s(w)", "y ~ s(log(w))", "y ~ s(I(a * w))"):
        with pytest.raises(AddmodError, match="data"):
            build(formula, data, context={"w": np.ones(40)})


def test_arguments_of_the_wrong_kind_are_named(build, data):
    with pytest.raises(FormulaError, match="comes first"):
        build(data, "y ~ a")
    with pytest.raises(OptionError, match="'level'"):
        build("y ~ a", data, missing="pairwise")
    with pytest.raises(OptionError, match="context"):
        build("y ~ a", data, context=np.log)


def test_smooths_and_main_effects_import_neither_formulaic_nor_narwhals():
    script = (
        "import sys, pandas; from addmod.formula import build_frame;"
        "data = pandas.DataFrame({'y': [1, 2, 3], 'a': [2, 1, 4], 'b': [1, 5, 2], 'g': [*'ppq']});"
        "build_frame('y ~ s(.) + log(b) + g', data, model='spam');"
        "sys.exit('formulaic' in sys.modules or 'narwhals' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
