"""Pairs, shapes, random effects, survival times, classes and offsets."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from addmod import AddmodError, DataError, FormulaError
from addmod.formula import SmoothOptions, Survival, build_frame, is_survival

EVERYTHING = ("surface", "search", "shape", "random", "survival", "classes")


@pytest.fixture
def build():
    return lambda formula, data, **options: build_frame(
        formula, data, model="spam", accepts=EVERYTHING, **options
    )


@pytest.fixture
def study(data):
    return data.assign(clinic=np.arange(40) % 4 + 1, status=np.arange(40) % 3)


def options_of(frame):
    terms = frame.terms
    return dict(zip(terms.labels, (terms.options[i] for i in terms.option)))


@pytest.mark.parametrize(
    ("formula", "labels"),
    [
        ("y ~ te(a, b)", "s(a) s(b) ti(a,b)"),
        ("y ~ te(a, b) + te(a, z) + s(.)", "s(a) s(b) ti(a,b) s(z) ti(a,z) s(g)"),
        ("y ~ g + te(a, g)", "s(a) ti(a,g)"),
        ("y ~ ti(a) + ti(g, a)", "s(a) ti(g,a)"),
        ("y ~ s(a, b) + s(z, b) + s(.)", "s(a,b) s(z,b) s(g)"),
        ("y ~ s(.) + (1 + a | g)", "s(b) s(z)"),
        ("y ~ s(.) + ti(g, .)", "s(a) s(b) s(z) s(g)"),
    ],
)
def test_formula_gives_these_smooths(build, data, formula, labels):
    assert [label.replace(" ", "") for label in build(formula, data).terms.labels] == labels.split()


def test_margins_have_their_own_knots_unless_written_out(build, data):
    assert options_of(build("y ~ te(a, b, k=c(5, 4)) + s(a, k=9) + ti(g, z, k=6)", data)) == {
        "s(a)": SmoothOptions(k=9),
        "s(b)": SmoothOptions(k=4),
        "ti(a, b)": SmoothOptions(k=5, partner_k=4),
        "ti(g, z)": SmoothOptions(k=6),
    }


def test_surface_is_one_term(build, data):
    frame = build("y ~ s(a, b, k=30)", data)
    assert options_of(frame) == {"s(a, b)": SmoothOptions(bs="surface", k=30)}
    assert frame.terms.partner.tolist() == [1]


def test_search_covers_the_variables_in_the_order_of_the_table(build, data):
    frame = build("y ~ s(z) + g + log(a) + poly(b, 2) + ti(., k=4) + ti(z, g)", data)
    search, names = frame.pair_search, frame.variables.names
    assert [names[row] for row in search.variables] == ["log(a)", "z", "g"]
    assert (search.anchors, search.skipped, search.options.k) == ((), ((0, 1),), 4)
    assert_allclose(frame.encoder.encode(data).covariates, frame.covariates)
    terms = frame.terms.with_pairs([search.variables[:2]], frame.variables, search.options)
    assert terms.labels == ("s(z)", "ti(z, g)", "ti(log(a), z)")
    assert (terms.variable[2], terms.partner[2], terms.options[terms.option[2]].k) == (2, 0, 4)


def test_search_takes_anchors_and_leaves_out_removed_pairs(build, data):
    search = build("y ~ s(.) + ti(g, .) + ti(., b) - ti(g, a)", data).pair_search
    assert (search.anchors, search.skipped) == ((3, 1), ((0, 3),))
    assert build("y ~ s(.)", data).pair_search is None


def test_shape_reaches_numbers_and_ordered_factors(build, data):
    data["dose"] = pd.Categorical(data.g, ordered=True)
    frame = build("y ~ s(., shape='increasing') + s(a, shape=['convex', 'decreasing']) - b", data)
    assert {label: each.shape for label, each in options_of(frame).items()} == {
        "s(z)": ("increasing",),
        "s(g)": (),
        "s(dose)": ("increasing",),
        "s(a)": ("decreasing", "convex"),
    }


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("(1 | clinic)", [("(1 | clinic)", "clinic", "Intercept", True)]),
        ("(a | g)", [("(1 + a | g)", "g", "Intercept a", True)]),
        ("(0 + a | g)", [("(0 + a | g)", "g", "a", True)]),
        ("(a - 1 | g)", [("(0 + a | g)", "g", "a", True)]),
        ("(a + log(b) || g)", [("(1 + a + log(b) || g)", "g", "Intercept a log(b)", False)]),
        ("(g | clinic)", [("(1 + g | clinic)", "clinic", "Intercept g[T.q] g[T.r]", True)]),
        ("(0 + g | clinic)", [("(0 + g | clinic)", "clinic", "g[p] g[q] g[r]", True)]),
        ("(1 | g:clinic)", [("(1 | g:clinic)", "g:clinic", "Intercept", True)]),
        (
            "(1 | g/clinic)",
            [
                ("(1 | g)", "g", "Intercept", True),
                ("(1 | clinic:g)", "clinic:g", "Intercept", True),
            ],
        ),
        ("s(clinic, bs='re')", [("s(clinic)", "clinic", "Intercept", True)]),
        ("s(a, clinic, bs='re')", [("s(a, clinic)", "clinic", "a", True)]),
        ("s(g, a, bs='re')", [("s(g, a)", "g", "a", True)]),
    ],
)
def test_random_effects_are_read_as_in_lme4_and_mgcv(build, study, written, expected):
    frame = build(f"y ~ {written}", study)
    assert [(r.label, r.group, " ".join(r.names), r.correlated) for r in frame.random] == expected
    assert len(frame.terms) == len(frame.parametric) == 0
    for term in frame.random:
        groups = study.groupby(term.group.split(":")).ngroup()
        assert_array_equal(frame.covariates[term.variable], groups)


def test_random_slopes_and_curves_point_at_their_values(build, study):
    frame = build("y ~ s(clinic) + (a + g | clinic) + s(b, g, bs='fs', k=5)", study)
    slopes, curves = frame.random
    expected = [np.ones(40), study.a, study.g == "q", study.g == "r"]
    assert_array_equal(slopes.columns(frame.covariates), expected)
    assert_array_equal(frame.covariates[[0, curves.curve]], [study.clinic, study.b])
    assert (curves.label, curves.group, curves.k) == ("s(b, g)", "g", 5)


@pytest.mark.parametrize(("group", "code"), [("clinic", 1), ("clinic:g", 3)])
@pytest.mark.parametrize("clinics", [[2.0, 99, np.nan], ["2", "99", None]])
def test_unseen_group_has_the_code_minus_one(build, study, group, code, clinics):
    encoder = build(f"y ~ (1 | {group})", study).encoder
    with pytest.warns(UserWarning, match="99"):
        rows = encoder.encode({"clinic": clinics, "g": "p"})
    assert_array_equal(rows.covariates, [[code, -1, np.nan]])


def test_row_without_its_group_is_dropped_even_where_missing_is_a_level(build, study):
    study.loc[3, "g"] = None
    assert build("y ~ s(a) + (1 | g)", study, missing="level").nobs == 39


def test_survival_response_holds_the_raw_rows(build, study):
    formula = "Surv(a, a + b, status == 2) ~ 0 + s(.) + strata(g, clinic)"
    frame = build(formula, study)
    strata = study.groupby(["g", "clinic"]).ngroup()
    assert_allclose(frame.response, [study.a, study.a + study.b, study.status == 2, strata])
    assert frame.terms.labels == ("s(y)", "s(z)")
    assert (frame.survival.has_start, frame.survival.strata[0], frame.intercept) == (1, "p:1", 1)
    assert_array_equal(frame.encoder.encode(study[5:9], response=True).response[-1], strata[5:9])
    assert_array_equal(frame.encoder.encode(study, response=True).response, frame.response)
    assert is_survival(formula)
    assert not is_survival("y ~ a")


@pytest.mark.parametrize("written", ["a, status", "event=status, time=a", "a, event=status"])
def test_survival_arguments_may_be_named(build, study, written):
    frame = build(f"Surv({written}) ~ z", study)
    assert_array_equal(frame.response, [study.a, study.status, np.zeros(40)])
    assert frame.survival == Survival(has_start=False)


def test_classes_keep_their_order(build, data):
    frame = build("g ~ a", data)
    assert (frame.response_levels, frame.response_ordered) == (("p", "q", "r"), False)
    data["g"] = pd.Categorical(data.g, ["r", "p", "q"], ordered=True)
    frame = build("g ~ a", data)
    assert (frame.response_levels, frame.response_ordered) == (("r", "p", "q"), True)
    assert_array_equal(frame.response[0], data.g.cat.codes)


def test_offset_column_is_read_from_new_rows_unless_one_is_passed(build, data):
    frame = build("y ~ s(.) + offset(b)", data, offset="a")
    assert frame.terms.labels == ("s(z)", "s(g)")
    assert_allclose(frame.offset, data.a + data.b)
    assert_allclose(frame.encoder.encode(data).offset, frame.offset)
    assert_allclose(
        frame.encoder.encode(data.drop(columns="a"), offset=data.y).offset, data.y + data.b
    )


def test_offset_values_must_come_again_with_new_rows(build, data):
    offset = np.log(data.a).mask(data.index == 2)
    frame = build("y ~ s(z)", data, offset=offset[::-1])
    assert_allclose(frame.offset, offset.dropna())
    assert_allclose(frame.encoder.encode(data[:2], offset=[1, 2]).offset, [1, 2])
    with pytest.raises(DataError, match="pass offset="):
        frame.encoder.encode(data)
    with pytest.raises(DataError, match="3 offsets for 40 rows"):
        build("y ~ z", data, offset=[1, 2, 3])


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ s(a, b)",
        "y ~ s(.) + ti(.)",
        "y ~ s(a, shape='convex')",
        "y ~ a + (1 | g)",
        "y ~ s(g, bs='re')",
        "y ~ s(a, g, bs='fs')",
        "Surv(a, z > 0) ~ b",
        "g ~ a",
    ],
)
def test_model_that_does_not_accept_a_feature_names_one_that_does(data, formula):
    with pytest.raises(AddmodError, match=r"am\.spam"):
        build_frame(formula, data, model="rkhs")


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ ti(.)", "s(.) + ti(.)"),
        ("y ~ s(.) + ti(a, ., k=4) + ti(b, .)", "same options"),
        ("y ~ s(.) + ti(y, .)", "both sides"),
        ("y ~ te(a, .)", "Name a column"),
        ("y ~ te(a, b, z)", "one or two"),
        ("y ~ s(a, k=c(4, 5))", "one number"),
        ("y ~ s(a, g)", "by=g"),
        ("y ~ s(a, b, by=g)", "by="),
        ("y ~ s(a, shape='up')", "'increasing'"),
        ("y ~ s(a, shape=['convex', 'concave'])", "both convex and concave"),
        ("y ~ s(a, shape='convex', bs='cc')", "does not apply"),
        ("y ~ s(g, shape='increasing')", "ordered Categorical"),
        ("y ~ a + 1 | g", "own brackets"),
        ("y ~ (0 | g)", "neither"),
        ("y ~ (a:b | g)", "I(a * b)"),
        ("y ~ (1 | g*a)", "After the bar"),
        ("y ~ (1 | g) + (a | g)", "(0 + x | g)"),
        ("y ~ a * (1 | g)", "interaction"),
        ("y ~ (y | g)", "both sides"),
        ("y ~ (1 | I(a > 0))", "one level"),
        ("y ~ s(g, bs='fs')", "a variable and a factor"),
        ("y ~ a + strata(g)", "Surv"),
        ("y ~ Surv(a, b)", "left of ~"),
        ("Surv(a) ~ b", "Surv(time, event)"),
        ("Surv(a, z > 0, type='left') ~ b", "Surv(time, event)"),
        ("Surv(a, g) ~ b", "g == 'p'"),
        ("Surv(g, z > 0) ~ b", "times"),
        ("Surv(a, z > 0) ~ s(a)", "both sides"),
    ],
)
def test_mistake_is_explained(build, data, formula, advice):
    with pytest.raises((FormulaError, DataError)) as caught:
        build(formula, data)
    assert advice in str(caught.value)


def test_adjustment_is_the_right_side_of_a_regression(data):
    frame = build_frame("~ s(a) + g", data, model="adjust")
    assert (frame.terms.labels, frame.parametric_names) == (("s(a)",), ("g[T.q]", "g[T.r]"))


def test_reserved_columns_and_rows_are_left_out(data):
    frame = build_frame("~ .", data, model="graph", reserved=["g"], rows=data.z.to_numpy() > -1)
    assert frame.variables.names == ("y", "a", "b", "z")
    assert frame.dropped == {"missing": (data.z <= -1).sum()}
    assert_array_equal(frame.column("g"), data.g[data.z > -1])


def test_row_with_some_of_its_responses_can_stay(data):
    data.loc[[0, 1], "y"] = data.loc[[1, 2], "a"] = np.nan
    frame = build_frame("y + log(a) ~ s(b)", data, model="cram", partial_responses=True)
    assert_allclose(frame.response, [data.y.drop(1), np.log(data.a.drop(1))])
