"""One positional mask decides the rows, before anything is learned from them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from addmod import DataError


def test_missing_values_drop_rows_by_position(build, data):
    data.loc[1, "y"] = data.loc[2, "a"] = data.loc[3, "g"] = data.loc[4, "b"] = np.nan
    data.loc[5, "z"] = np.nan  # not in the formula
    data.index = np.arange(40) // 4
    formula = "y ~ s(scale(a)) + g + offset(b)"
    frame, clean = build(formula, data), build(formula, data.iloc[np.r_[0, 5:40]])
    assert np.flatnonzero(~frame.used).tolist() == [1, 2, 3, 4]
    assert frame.dropped == {"missing": 4} and frame.index.equals(data.index)
    for name in ("response", "covariates", "parametric", "offset"):
        assert_array_equal(getattr(frame, name), getattr(clean, name))


def test_a_comparison_of_a_missing_value_is_missing(build, data):
    data.loc[0, "a"] = np.nan
    frame = build("y ~ s(I(a > 1.5))", data, missing="level")
    assert np.isnan(frame.covariates[0]).tolist() == [True] + [False] * 39


def test_zero_weight_equals_dropping_the_row(build, data):
    data["w"] = np.where(data.g == "p", 0, data.b)
    data.loc[data.g == "p", "a"] = np.inf
    formula = "y ~ s(.) + g + scale(z)"
    frame, clean = (build(formula, d, weights="w") for d in (data, data[data.g != "p"]))
    assert frame.dropped == {"zero weight": 14}
    assert frame.variables.names == ("a", "b")
    assert frame.parametric_names == ("g[T.r]", "scale(z)")
    for name in ("weights", "covariates", "parametric"):
        assert_array_equal(getattr(frame, name), getattr(clean, name))


def test_weights_follow_their_labels_or_are_refused(build, data):
    weights = data.b.rename("w")
    for given in (weights.to_numpy(), list(weights), weights, weights[::-1], data.b):
        assert_array_equal(build("y ~ a", data, weights=given).weights, weights)
    assert_array_equal(build("y ~ a", data[5:], weights=weights).weights, weights[5:])
    assert "b" not in build("y ~ s(.)", data, weights=data.b).variables.names
    for table, given in [(data[::-1], weights), (data, weights[1:])]:
        with pytest.raises(DataError, match="to_numpy"):
            build("y ~ a", table, weights=given)


@pytest.mark.parametrize(
    ("weights", "advice"),
    [
        ("z", "not negative"),
        ("g", "must be numbers"),
        ("bb", "Did you mean b"),
        (np.ones(39), "39 weights for 40 rows"),
        (np.full(40, np.inf), "finite"),
        (np.zeros(40), "all weights are zero"),
        (np.ones((40, 2)), "one column"),
        (2.0, "one column"),
    ],
)
def test_bad_weights_are_named(build, data, weights, advice):
    with pytest.raises(DataError, match=advice):
        build("y ~ a", data, weights=weights)


@pytest.fixture
def sieve():
    rng = np.random.default_rng(3)
    values = np.where(rng.random((200, 300)) < 0.01, np.nan, rng.random((200, 300)))
    values[:30, 17] = np.nan
    return pd.DataFrame(values).add_prefix("x").assign(y=rng.random(200))


def test_dropping_most_rows_is_an_error(build, sieve):
    with pytest.raises(DataError, match=r"in 'x17' .*missing=\"level\""):
        build("y ~ s(.)", sieve, missing="drop")
    with pytest.raises(DataError, match='missing="pairwise"'):
        build("~ .", sieve, "graph", missing="drop")
    assert_array_equal(build("y ~ s(.)", sieve, missing="level").covariates, sieve.T[:-1])


def test_gaps_under_the_dot_keep_their_rows_and_those_in_named_terms_do_not(build, sieve):
    frame = build("y ~ s(.) + s(x17)", sieve)
    assert_array_equal(frame.used, sieve.x17.notna())
    assert_array_equal(frame.covariates[:17], sieve[frame.used].T[:17])
    assert frame.notes[0].startswith("Missing values have a level of their own in 'x")


def test_rows_without_a_response_are_no_loss(build, data):
    data.loc[10:, "y"] = np.nan
    assert build("y ~ s(.)", data).dropped == {"missing": 30}


def test_missing_values_get_a_level_or_an_indicator(build, data):
    data["w"] = 1.0
    for row, name in enumerate(["y", "w", "a", "z", "g"]):
        data.loc[row, name] = np.nan
    frame = build("y ~ s(a) + s(g) + z + g", data, missing="level", weights="w")
    rest = data[2:]
    assert frame.dropped == {"missing": 2}
    assert np.argwhere(np.isnan(frame.covariates)).tolist() == [[0, 0], [1, 2]]
    assert frame.parametric_names == ("z", "z[missing]", "g[T.q]", "g[T.r]", "g[T.missing]")
    assert frame.parametric_terms == {"z": slice(0, 2), "g": slice(2, 5)}
    filled = rest.z.fillna(rest.z.mean())
    assert_allclose(
        frame.parametric, [filled, rest.z.isna(), rest.g == "q", rest.g == "r", rest.g.isna()]
    )
    assert_array_equal(frame.encoder.encode(rest).parametric, frame.parametric)


def test_pairwise_drops_only_empty_rows(build, data):
    data.loc[0, ["a", "b"]] = data.loc[1, "a"] = np.nan
    frame = build("~ a + b", data, "graph", missing="pairwise")
    assert frame.dropped == {"missing": 1}
    assert_array_equal(frame.covariates, data[["a", "b"]][1:].T)
    assert build("~ a + b + z", data, "graph", missing="pairwise").nobs == 40


def test_missing_can_raise(build, data):
    data.loc[7, "a"] = np.nan
    with pytest.raises(DataError, match="'a' is missing in row 7"):
        build("y ~ s(.)", data, missing="raise")


@pytest.mark.parametrize(
    ("formula", "value", "message"),
    [
        ("y ~ s(log(a))", 0, r"log\(a\) is infinite in row 107, where a = 0"),
        ("log(a) ~ s(b)", 0, r"log\(a\) is infinite in row 107"),
        ("y ~ offset(log(a))", 0, r"log\(a\) is infinite in row 107"),
        ("y ~ sqrt(a)", -1, r"sqrt\(a\) is undefined in row 107"),
        *((f, np.inf, "'a' is infinite in row 107") for f in ("y ~ s(.)", "y ~ a", "a ~ b")),
        ("y ~ scale(a)", -np.inf, "'a' is infinite in row 107"),
    ],
)
def test_infinity_is_named_with_its_row(build, data, formula, value, message):
    data.index += 100
    encoder = build(formula, data).encoder
    data.loc[107, "a"], data.loc[101, "y"] = value, np.nan
    with pytest.raises(DataError, match=message):
        build(formula, data)
    with pytest.raises(DataError, match=message):
        encoder.encode(data, response=True)


def test_constant_columns_pass(build, data):
    frame = build("y ~ s(.) + scale(two) + only", data.assign(one=1, two=2, word="x", only="x"))
    assert frame.terms.labels[-2:] == ("s(one)", "s(word)")
    assert_array_equal(frame.parametric, np.zeros((1, 40)))
    assert frame.notes == ("No effect can be estimated for a factor with one level: 'only'.",)


def test_taken_rows_keep_their_columns_together(build, data):
    data.loc[0, "a"] = np.nan
    frame = build("y ~ s(a) + z + offset(z)", data, weights="b")
    part = frame.take(np.array([9, 2, 4])).take(np.array([2, 0]))
    rows = data.iloc[[5, 10]]
    assert np.flatnonzero(part.used).tolist() == [5, 10]
    assert part.column("g").tolist() == rows.g.tolist()
    shown = part.to_pandas()
    assert shown.index.equals(rows.index)
    assert_array_equal(shown, rows[["y", "z", "a", "z", "b"]])


def test_pickled_frame_leaves_other_columns_behind(build, data):
    frame = build("y ~ s(a) + g", data.assign(secret="do not keep"))
    saved = pickle.dumps(frame)
    assert b"do not keep" not in saved
    assert pickle.loads(saved).parametric_terms == {"g": slice(0, 2)}
