"""What R's users write runs, with R's meaning."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from addmod import FormulaError
from addmod.formula import SmoothOptions


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("n > 2 & n < 6", lambda d: d.n.between(3, 5)),
        ("n < 2 | n > 6 && z > 0", lambda d: (d.n < 2) | ((d.n > 6) & (d.z > 0))),
        ("!n > 2 & n != 1", lambda d: d.n.isin([0, 2])),
        ("!(n > 2 & z > 0)", lambda d: (d.n <= 2) | (d.z <= 0)),
        ("-a^2 + 2^-b", lambda d: -(d.a**2) + 2**-d.b),
        ("g %in% c('p', 'r')", lambda d: d.g != "q"),
        ("!n %in% c(0, 3:5)", lambda d: ~d.n.isin([0, 3, 4, 5])),
        ("n %% 3 + n %/% 3", lambda d: d.n % 3 + d.n // 3),
        ("(z > 0) == TRUE", lambda d: d.z > 0),
        ("ifelse(z > 0, a, 0)", lambda d: d.a.where(d.z > 0, 0)),
        (
            "pmax(a, b, 1.5) - base::pmin(z, 0)",
            lambda d: d[["a", "b"]].max(axis=1).clip(1.5) - d.z.clip(None, 0),
        ),
        ("log(a, 2) + log(b, base=10)", lambda d: np.log2(d.a) + np.log10(d.b)),
        ("as.numeric(z > 0) + ceiling(a) + atan(z)", lambda d: (d.z > 0) + 2 + np.arctan(d.z)),
        ("ordered(n) >= 6", lambda d: d.n >= 6),
    ],
)
def test_expression_has_its_value_in_r(build, data, expression, expected):
    data["n"] = np.arange(40) % 8
    frame = build(f"y ~ s(I({expression}))", data)
    assert_allclose(frame.covariates[0], expected(data).astype(float))
    assert_allclose(frame.encoder.encode(data[7:8]).covariates[0], frame.covariates[0, 7])


@pytest.mark.parametrize(
    ("written", "levels"),
    [
        ("factor(n)", "1 2 10"),
        ("as.factor(g)", "p q r"),
        ("factor(g, levels=c('r', 'p', 'q'))", "r p q"),
        ("factor(n, labels=c('low', 'mid', 'top'))", "low mid top"),
        ("factor(n, c(10, 2, 1), c('top', 'mid', 'low'), ordered=TRUE)", "top mid low"),
        ("relevel(g, ref='q')", "q p r"),
        ("relevel(factor(n), '10')", "10 1 2"),
        ("ifelse(n > 5, g, ifelse(n > 1, 'mid', 'low'))", "low mid p q r"),
        ("relevel(g, 3)", "r p q"),
        ("cut(n, c(0, 2, Inf))", "(0,2] (2,inf]"),
        ("cut(n, c(1, 2, 10), include.lowest=TRUE)", "[1,2] (2,10]"),
        ("cut(n, c(1, 2, 10), include.lowest=T, right=F)", "[1,2) [2,10]"),
    ],
)
def test_factor_has_its_levels_in_r(build, data, written, levels):
    data["n"] = np.resize([10, 2, 1], 40)
    frame = build(f"y ~ s({written})", data)
    assert frame.variables.levels == {0: tuple(levels.split())}
    for row in range(3):
        alone = frame.encoder.encode(data[row : row + 1])
        assert alone.covariates[0, 0] == frame.covariates[0, row]


def test_cut_closes_its_intervals_on_the_right(build):
    table = {"y": [1, 2, 3], "x": [1, 2, 3]}
    assert_array_equal(build("y ~ s(cut(x, c(0, 2, 4)))", table).covariates, [[0, 0, 1]])
    assert_array_equal(build("y ~ s(cut(x, c(0, 2, 4), right=F))", table).covariates, [[0, 1, 1]])


@pytest.mark.parametrize(
    ("written", "from_r"),
    [
        (
            "splines::ns(x, df=3)",
            [
                0.1307797,
                -0.3409613,
                0.2101816,
                -0.1208101,
                0.5420886,
                -0.3341642,
                -0.8073237,
                0.4976653,
                1.309658,
            ],
        ),
        (
            "ns(x, knots=c(3, 9), Boundary.knots=c(2, 15))",
            [
                0.2983471,
                -0.8950413,
                0.5966942,
                0.00025679,
                0.5374877,
                -0.3521523,
                -1.928571,
                0.7857143,
                2.142857,
            ],
        ),
    ],
)
def test_natural_spline_has_the_columns_of_r(build, written, from_r):
    frame = build(f"y ~ {written}", {"x": [1, 2, 4, 7, 8, 12, 13, 20], "y": range(8)})
    assert_allclose(
        frame.encoder.encode({"x": [-1, 5, 25]}).parametric.T.ravel(), from_r, atol=1e-6
    )


@pytest.mark.parametrize("terms", ["cr(a, df=4)", "cc(a, df=4)", "0 + cr(a, df=5)"])
def test_spline_basis_leaves_the_constant_to_the_intercept(build, data, terms):
    frame = build(f"y ~ {terms}", data)
    assert len(frame.parametric) + frame.intercept == 5
    assert np.linalg.matrix_rank(np.vstack([frame.parametric, np.ones(40)])) == 5
    assert frame.parametric_names[0] == terms.removeprefix("0 + ") + "[1]"


def test_options_of_bs_have_their_names_in_r(build, data):
    frame = build("y ~ 0 + bs(a, df=5, intercept=TRUE, Boundary.knots=c(0, 3))", data)
    ends = frame.encoder.encode({"a": [0, 3]}).parametric
    assert_allclose(ends.T, [[1, 0, 0, 0, 0], [0, 0, 0, 0, 1]])


def test_options_of_mgcv_are_read(build, data):
    formula = "y ~ s(a, k=-1, fx=TRUE) + s(b, bs='cp', knots=seq(1, 2, length.out=3), keep=T)"
    frame = build(formula + " + ti(a, b, bs=c('tp', 'cr'))", data)
    assert frame.terms.options == (
        SmoothOptions(fx=True),
        SmoothOptions(bs="cc", knots=(1, 1.5, 2), keep=True),
        SmoothOptions(bs="cr"),
    )
    assert frame.notes[1] == """bs="tp" was fitted as addmod's own natural cubic spline, bs="cr"."""


@pytest.mark.parametrize(
    ("basis", "shape"),
    [("mpi", ("increasing",)), ("cv", ("concave",)), ("mdcx", ("decreasing", "convex"))],
)
def test_scams_bases_are_shapes(build, data, basis, shape):
    frame = build(f"y ~ s(a, bs='{basis}', k=6)", data, accepts=("shape",))
    assert frame.terms.options == (SmoothOptions(k=6, shape=shape),)


@pytest.mark.parametrize(
    ("term", "cause"),
    [("s(a, bs='mpi', shape='convex')", "given twice"), ("ti(a, b, bs='mpi')", "only s")],
)
def test_scams_bases_stand_alone(build, data, term, cause):
    with pytest.raises(FormulaError, match=cause):
        build(f"y ~ {term}", data, accepts=("shape",))
