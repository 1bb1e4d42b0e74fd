"""New rows are treated exactly as the fitted ones were."""

import pickle
import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from addmod import DataError, FormulaError
from addmod.formula.expressions import Expression
from addmod.storage import model_file as storage
from addmod.storage.format1_encoder import migrate_encoder

FORMULA = (
    "scale(y) ~ s(a) + s(g) + s(I(b - median(b))) + s(I(g == 'q')) + C(g, Sum):z + poly(a, 2) "
    "+ bs(b, df=5) + cr(z, df=3) + cc(a, df=3) + offset(log(b)) + ns(z, 2) "
    "+ factor(g, labels=1:3):b"
)
PARTS = ("covariates", "parametric", "offset", "response")


def through_file(encoder, context=None):
    with tempfile.TemporaryDirectory() as folder:
        storage.write_model(f"{folder}/model", "spam", {"it": encoder.with_functions(None)}, {})
        return storage.read_model(f"{folder}/model")[1]["it"].with_functions(context)


@pytest.mark.parametrize("rows", [[7], [30, 2, 2, 11], [], list(range(40))])
@pytest.mark.parametrize(
    "copy", [lambda e: e, through_file, lambda e: pickle.loads(pickle.dumps(e))]
)
def test_any_rows_get_the_values_of_the_full_frame(build, data, rows, copy):
    frame = build(FORMULA, data)
    new = data.iloc[rows, ::-1].assign(spare=[[]] * len(rows))
    encoded = copy(frame.encoder).encode(new, response=True)
    assert encoded.index.equals(new.index)
    for part in PARTS:
        assert_allclose(getattr(encoded, part), getattr(frame, part)[..., rows], atol=1e-12)


def test_missing_values_stay_in_place(build, data):
    frame = build(FORMULA, data)
    new = data[:3].copy()
    new.loc[1] = np.nan
    encoded = frame.encoder.encode(new, response=True)
    alone = frame.encoder.encode(dict.fromkeys(data), response=True)
    for part in PARTS:
        assert np.isnan(getattr(encoded, part)[..., 1]).all()
        assert np.isnan(getattr(alone, part)).all()
        assert_allclose(getattr(encoded, part)[..., ::2], getattr(frame, part)[..., :3:2])


@pytest.mark.parametrize("term", ["g", "C(g)", "a:g", "s(a, by=g)"])
@pytest.mark.parametrize("level", ["new", 1])
def test_unseen_level_is_named(build, data, term, level):
    with pytest.raises(DataError, match=rf"g\)?' has the level '{level}'"):
        build(f"y ~ {term}", data).encoder.encode({"a": 1.5, "g": level})


@pytest.mark.parametrize("term", ["s(g)", "s(C(g))", "s(factor(g))", "ti(g, a)"])
def test_unseen_level_inside_a_smooth_is_the_average_one(build, data, term):
    encoder = build(f"y ~ {term}", data).encoder
    with pytest.warns(UserWarning, match="'new'.*average"):
        rows = encoder.encode({"a": 1.5, "g": ["q", "new", None]})
    assert_array_equal(rows.covariates[0], [1, -1, np.nan])


def test_levels_match_however_they_are_stored(build, data):
    data = data.assign(n=np.resize([1, 2, 3], 40), f=data.z > 0)
    data["c"] = data.n.astype(float).astype("category")
    encoder = build("y ~ s(C(n)) + s(c) + s(f) + s(g)", data).encoder
    new = {"n": [2.0], "c": [3], "f": [1], "g": pd.Categorical([" r"], ["zzz", " r"])}
    assert encoder.encode(new).covariates.ravel().tolist() == [1, 2, 1, 2]


def test_labels_inside_an_expression_may_be_new_and_are_not_kept(build, data):
    data["name"] = [f"person {'x' * i}" for i in range(40)]
    context = {"size": lambda column: column.str.len()}
    encoder = build("y ~ s(size(name)) + s(I(g == 'p'))", data, context=context).encoder
    assert encoder.encode({"name": "abc", "g": "new"}).covariates.ravel().tolist() == [3, 0]
    assert b"person" not in pickle.dumps(encoder.with_functions(None))


@pytest.mark.parametrize("term", ["s(a)", "a", "I(a == 1)"])
@pytest.mark.parametrize("value", ["1,5", pd.Timestamp("2020-01-01")])
def test_change_of_type_is_named(build, data, term, value):
    with pytest.raises(DataError, match="'a' held numbers in the fit"):
        build(f"y ~ {term}", data).encoder.encode({"a": [value]})


@pytest.mark.parametrize("term", ["s(a)", "a", "log(a)", "offset(a)"])
def test_absent_column_is_never_taken_from_elsewhere(build, data, term):
    encoder = build(f"y ~ {term}", data, context={"a": 1.0}).encoder
    with pytest.raises(DataError, match="no column 'a'"):
        encoder.encode(data.drop(columns="a"))


def test_only_the_columns_asked_for_are_read(build, data):
    frame = build("y ~ s(a) + s(g) + s(log(b)) + z", data)
    options = {"variables": np.array([2, 0]), "parametric": False}
    assert frame.encoder.columns(**options) == ["b", "a"]
    encoded = frame.encoder.encode(data[["a", "b"]], **options)
    assert_array_equal(encoded.covariates, frame.covariates[[2, 0]])
    assert frame.encoder.encode(data[["z"]], variables=np.array([], int)).covariates.shape == (
        0,
        40,
    )


def test_partition_with_one_class_keeps_the_coding_and_its_weights(build, data):
    data["r"] = np.where(data.z > 0, "yes", "no")
    part = data[data.z > 0]
    encoded = build("r ~ s(a)", data, weights="b").encoder.encode(part, response=True)
    assert_array_equal(encoded.response, np.ones((1, len(part))))
    assert_array_equal(encoded.weights, part.b)


def test_saved_encoder_keeps_constants_and_asks_for_functions(build, data):
    context = {"f": np.cos, "shift": np.float32(2), "order": ["r", "q", "p"]}
    frame = build("y ~ s(f(a + shift)) + C(g, levels=order)", data, context=context)
    assert frame.parametric_names[0].endswith("[T.q]")
    with pytest.raises(FormulaError, match=r"context=\{'f': f\}"):
        through_file(frame.encoder).encode(data)
    encoded = through_file(frame.encoder, {"f": np.cos}).encode(data)
    assert_allclose(encoded.covariates[0], np.cos(data.a + 2))
    assert_array_equal(encoded.parametric, frame.parametric)


@pytest.mark.parametrize("label", ["it's", 'a "b"', "back\\slash", "two\nlines", "a\xa0b", ")"])
def test_strings_in_expressions_survive_saving(build, data, label):
    data["g"] = data.g.replace("p", label)
    literal = label.replace("\\", "\\\\").replace("'", "\\'")
    encoder = through_file(build(f"y ~ s(I(g == '{literal}'))", data).encoder)
    assert_array_equal(encoder.encode(data).covariates[0], data.g == label)


@pytest.mark.parametrize("text", ["np.save('{}', a)", "open('{}', 'w')", "(a).tofile('{}')"])
def test_altered_expression_runs_no_code(build, data, tmp_path, text):
    encoder = build("y ~ s(log(a))", data).encoder
    source = Expression(text.format(tmp_path / "made"), "log(a)")
    encoder.recipes[0] = replace(encoder.recipes[0], source=source)
    with pytest.raises(FormulaError):
        through_file(encoder).encode(data)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I(a > 1 & a < 3)", [0, 1, 0]),  # which was a > (1 & a) < 3
        ("I((a > 1) & (a < 3) | (a == 0))", [0, 1, 1]),
    ],
)
def test_format_1_keeps_the_precedence_that_it_was_fitted_with(text, expected):
    number = {"kind": "number", "levels": [], "ordered": False, "zone": None}
    recipe = {"expression": text, "label": text, "scale": number, "inputs": {"a": number}}
    recipe |= {"parts": [], "constants": {}, "functions": [], "states": []}
    state = {"names": [text], "recipes": [[0, recipe]], "design": {"factors": [], "blocks": []}}
    encoder = migrate_encoder({**state, "offsets": [], "responses": [], "weights": None}, "spam")
    values = through_file(encoder).encode({"a": [1, 2, 0, 5]}).covariates[0]
    assert values.tolist() == [*expected, "|" not in text]


def test_raw_values_reach_a_transformed_variable(build, data):
    data["t"] = pd.date_range("1970-01-01", periods=40)
    encoder = build("y ~ s(log(a)) + s(scale(t)) + s(g) + s(I(a * b))", data).encoder
    assert_allclose(encoder.from_raw(0, [1, 100]), np.log([1, 100]))
    assert_allclose(encoder.from_raw(1, "1970-01-01"), -19.5 / np.arange(40).std(ddof=1))
    assert_array_equal(encoder.from_raw(2, ["r", "p"]), [2, 0])
    assert [encoder.raw_column(i) for i in range(4)] == ["a", "t", "g", None]
    with pytest.raises(DataError, match="columns 'a', 'b'"):
        encoder.from_raw(3, [1])
    with pytest.raises(DataError, match="level 'new'"):
        encoder.from_raw(2, "new")
