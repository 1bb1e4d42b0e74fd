"""New rows are treated exactly as the fitted ones were."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from addmod import DataError, FormulaError, ModelFileError
from addmod.formula import Encoder
from addmod.storage import model_file as storage

FORMULA = (
    "scale(y) ~ s(a) + s(g) + s(I(b - median(b))) + s(I(g == 'q')) + C(g, Sum):z + poly(a, 2) "
    "+ bs(b, df=5) + cr(z, df=3) + cc(a, df=3) + offset(log(b))"
)
PARTS = ("covariates", "parametric", "offset", "response")


def through_json(encoder, context=None):
    def restore(entry):
        return np.array(entry["array"]) if set(entry) == {"array"} else entry

    text = json.dumps(encoder.to_state(), default=lambda array: {"array": array.tolist()})
    return Encoder.from_state(json.loads(text, object_hook=restore), context)


@pytest.mark.parametrize("rows", [[7], [30, 2, 2, 11], [], list(range(40))])
@pytest.mark.parametrize(
    "copy", [lambda e: e, through_json, lambda e: pickle.loads(pickle.dumps(e))]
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


@pytest.mark.parametrize("term", ["s(g)", "g", "C(g)", "a:g", "s(a, by=g)"])
@pytest.mark.parametrize("level", ["new", 1])
def test_unseen_level_is_named(build, data, term, level):
    with pytest.raises(DataError, match=rf"g\)?' has the level '{level}'"):
        build(f"y ~ {term}", data).encoder.encode({"a": 1.5, "g": level})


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
    assert "person" not in str(encoder.to_state())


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


def test_long_columns_that_lie_side_by_side_are_not_copied(build, data):
    values = np.random.default_rng(0).random((3, 20_000))
    new = pd.DataFrame(values.T, columns=["a", "b", "z"], copy=False)
    encoder = build("y ~ s(a) + s(b)", data).encoder
    covariates = encoder.encode(new).covariates
    assert np.shares_memory(covariates, values) and not covariates.flags.writeable
    assert_array_equal(covariates, values[:2])
    values[1, 77] = np.inf
    with pytest.raises(DataError, match="'b' is infinite in row 77"):
        encoder.encode(new)


def test_saved_encoder_keeps_constants_and_asks_for_functions(build, data):
    context = {"f": np.cos, "shift": np.float32(2), "order": ["r", "q", "p"]}
    frame = build("y ~ s(f(a + shift)) + C(g, levels=order)", data, context=context)
    assert frame.parametric_names[0].endswith("[T.q]")
    with pytest.raises(FormulaError, match=r"context=\{'f': f\}"):
        through_json(frame.encoder).encode(data)
    encoded = through_json(frame.encoder, {"f": np.cos}).encode(data)
    assert_allclose(encoded.covariates[0], np.cos(data.a + 2))
    assert_array_equal(encoded.parametric, frame.parametric)


@pytest.mark.parametrize("label", ["it's", 'a "b"', "back\\slash", "two\nlines", "a\xa0b", ")"])
def test_strings_in_expressions_survive_saving(build, data, label):
    data["g"] = data.g.replace("p", label)
    literal = label.replace("\\", "\\\\").replace("'", "\\'")
    encoder = through_json(build(f"y ~ s(I(g == '{literal}'))", data).encoder)
    assert_array_equal(encoder.encode(data).covariates[0], data.g == label)


def test_altered_state_runs_no_code(build, data, tmp_path):
    state = build("y ~ s(log(a))", data).encoder.to_state()
    for text in ("np.save('{}', a)", "open('{}', 'w')", "(a).tofile('{}')"):
        state["recipes"][0][1]["expression"] = text.format(tmp_path / "made")
        with pytest.raises((FormulaError, ModelFileError)):
            Encoder.from_state(state).encode(data)
    assert not list(tmp_path.iterdir())
    with pytest.raises(ModelFileError):
        Encoder.from_state({"names": []})


def test_encoder_variables_and_terms_survive_a_model_file(build, data, tmp_path):
    data["t"] = pd.date_range("2020", periods=40, tz="UTC")
    frame = build(f"{FORMULA} + s(t, knots=[18263, 18280, 18300])", data)
    state = {"encoder": frame.encoder.to_state(), "rest": (frame.variables, frame.terms)}
    storage.write_model(tmp_path / "model", "spam", state, {})
    loaded = storage.read_model(tmp_path / "model")[1]
    assert loaded["rest"][0] == frame.variables
    assert loaded["rest"][1].options == frame.terms.options
    encoded = Encoder.from_state(loaded["encoder"]).encode(data, response=True)
    for part in PARTS:
        assert_allclose(getattr(encoded, part), getattr(frame, part), atol=1e-12)
