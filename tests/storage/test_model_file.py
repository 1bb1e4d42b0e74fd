import hashlib
import json
import os
import pickle
import subprocess
import sys
import tracemalloc
import zlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import addmod as am
from addmod.files import write_atomically
from addmod.report.tables import Facts
from addmod.storage import migrations
from addmod.storage.model_file import FORMAT, read_model, write_model

seeded = settings(max_examples=100, deadline=None, derandomize=True, database=None)

DTYPES = st.sampled_from(["f8", "f4", "i8", "i4", "u1", "?", "M8[s]", "m8[ns]"]).map(np.dtype)
ARRAYS = arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, min_side=0, max_side=3))
LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(st.sampled_from('a"\\\n\0é中😀')),
    st.slices(9),
    ARRAYS,
    ARRAYS.map(np.transpose),
    DTYPES.flatmap(arrays.from_dtype),
)
STATES = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.dictionaries(st.sampled_from([1, "1", "array", "record"]), inner),
        inner.map(Facts),
    ),
    max_leaves=8,
)
MIXED = pd.DataFrame(
    {
        "float": [1.5, np.nan],
        "text": ["a", None],
        "object": pd.Series([("a", 1), "b"], dtype=object),
        "string": pd.array(["a", None], "string"),
        "nullable": pd.array([2**60 + 1, None], "Int64"),
        "flag": pd.array([True, None], "boolean"),
        "level": pd.Categorical(["b", None], ["b", "a"], ordered=True),
        "date": pd.to_datetime(["2020-01-01", None]),
        "zoned": pd.to_datetime(["2020-01-01", None]).tz_localize("Europe/Paris"),
    }
)
FRAMES = [
    MIXED,
    MIXED.iloc[:0],
    MIXED.iloc[:, :0],
    MIXED.set_axis([7, 7]).set_axis(["same"] * MIXED.shape[1], axis=1),
    *(MIXED.set_index(name) for name in MIXED),
    MIXED.set_index(["text", "level"]),
    pd.DataFrame(np.eye(2), columns=pd.MultiIndex.from_product([["s(x)"], ["y1", "y2"]])),
    pd.DataFrame(),
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("storage") / "fit.addmod"


@pytest.fixture(scope="module")
def saved(path):
    write_model(path, "spam", {"knots": np.arange(9.0), "names": ("a", "b")}, {})
    return path.read_bytes()


def round_trip(value, path):
    write_model(path, "spam", {"value": value}, {})
    return read_model(path)[1]["value"]


def sealed(state, kind="spam", size=None, file_format=FORMAT):
    """A file with a right checksum around contents that addmod would not write."""
    contents = (
        json.dumps({"kind": kind, "versions": {}, "state": state}).encode() + b"\n" + bytes(8)
    )
    body = b"addmod model %d %d\n" % (file_format, size or len(contents)) + zlib.compress(contents)
    return body + hashlib.sha256(body).digest()


def assert_same(loaded, value):
    assert type(loaded) is type(value)
    if isinstance(value, np.ndarray | np.generic):
        assert (loaded.dtype, loaded.shape) == (value.dtype, value.shape)
        assert loaded.tobytes() == value.tobytes() and loaded.flags.fnc == value.flags.fnc
    elif isinstance(value, Facts):
        assert_same(loaded.items, value.items)
    elif isinstance(value, dict):
        assert_same(list(loaded.items()), list(value.items()))
    elif isinstance(value, list | tuple):
        for pair in zip(loaded, value, strict=True):
            assert_same(*pair)
    else:
        assert repr(loaded) == repr(value)


@seeded
@given(value=STATES)
def test_any_state_comes_back_the_same(value, path):
    assert_same(round_trip(value, path), value)


@pytest.mark.parametrize("frame", FRAMES)
def test_pandas_objects_keep_labels_and_dtypes(frame, path):
    columns = [column for _, column in frame.items()]
    loaded, index, loaded_columns = round_trip([frame, frame.index, columns], path)
    pd.testing.assert_frame_equal(loaded, frame, check_exact=True)
    pd.testing.assert_index_equal(index, frame.index, exact=True)
    for pair in zip(loaded_columns, columns, strict=True):
        pd.testing.assert_series_equal(*pair, check_exact=True)


def test_loaded_arrays_suit_compiled_kernels(path):
    _, loaded = round_trip([np.ones(3, "u1"), np.arange(6.0).astype(">f8")[::2]], path)
    assert loaded.flags.carray and loaded.dtype == np.float64
    assert loaded.tolist() == [0, 2, 4]


def test_a_sparse_path_of_many_terms_makes_a_small_file(path):
    labels = [f"s(gene_{j})" for j in range(100_000)]
    norms = pd.DataFrame(np.eye(20, len(labels)), columns=labels)
    assert round_trip(norms, path).equals(norms)
    assert path.stat().st_size < 1_000_000


def test_a_new_process_finds_records_that_it_has_not_imported(path):
    write_model(path, "spam", {"facts": Facts([("a", "b")])}, {})
    code = (
        "import sys, addmod.storage.model_file as s; print(s.read_model(sys.argv[1])[1]['facts'])"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, path], text=True)
    assert printed.strip() == "Facts(items=[('a', 'b')])"


def test_every_truncation_is_refused(saved, path):
    for length in range(len(saved)):
        path.write_bytes(saved[:length])
        with pytest.raises(am.ModelFileError, match="damaged"):
            am.load(path)


@seeded
@given(data=st.data())
def test_any_altered_or_added_byte_is_refused(data, saved, path):
    at = data.draw(st.integers(0, len(saved)))
    byte = data.draw(st.binary(min_size=1, max_size=1).filter(lambda b: b != saved[at : at + 1]))
    path.write_bytes(saved[:at] + byte + saved[at + data.draw(st.integers(0, 1)) :])
    with pytest.raises(am.ModelFileError):
        am.load(path)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"addmod model 3 in some later layout", "newer addmod"),
        (sealed(None, kind="forest"), "newer addmod"),
        (pickle.dumps({"kind": "spam"}), "not a model that addmod saved"),
        (b"y,x\n1,2\n", "not a model that addmod saved"),
        (sealed(None, size=10**15), "impossible size"),
        (sealed(None, size=5), "not the size"),
        (sealed({"array": ["<f8", False, 10**6, 10**6]}), "damaged"),
        (sealed({"array": ["<f8", False, -1]}), "damaged"),
        (sealed({"array": ["|O", False, 1]}), "damaged"),
        (sealed({"print": ["text"]}), "damaged"),
        (sealed({"record": ["poem", "this", {"dict": [[], []]}]}), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_or_impossible_file_is_refused_by_name(contents, message, path):
    path.write_bytes(contents)
    with pytest.raises(am.ModelFileError, match=message):
        am.load(path)
    assert "this" not in sys.modules


@pytest.mark.parametrize("honest_size", [False, True])
def test_an_oversized_file_is_refused_unread(honest_size, saved, path):
    with path.open("wb") as file:
        file.write(b"addmod model 2 %d\n" % 2**26 if honest_size else saved)
        file.truncate(2**26)
    tracemalloc.start()
    with pytest.raises(am.ModelFileError, match="damaged"):
        am.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


@pytest.mark.parametrize(
    "state",
    [
        {"series": [{"range_index": [0, 10**9, 1, None]}, None, {"array": ["<f8", False]}]},
        {"tuple": [{"range_index": [0, 10**9, 1, None]}]},
        {"tuple": [{"array": ["<f8", False, 10**9, 0]}]},
        [{"range_index": [0, 10**6, 1, None]}] * 1000,
    ],
)
def test_a_small_file_cannot_state_vast_lengths(state, path):
    path.write_bytes(sealed(state))
    with pytest.raises(am.ModelFileError, match="damaged") as raised:
        am.load(path)
    assert "out of proportion" in str(raised.value.__cause__)


def test_contents_that_would_outgrow_memory_are_refused(path, monkeypatch):
    monkeypatch.setattr("addmod.limits.machine_memory", lambda: 2**26)
    path.write_bytes(sealed([[]] * 2**20))
    with pytest.raises(am.LimitError, match="Loading"):
        am.load(path)


@pytest.mark.parametrize(
    ("file_format", "expected"), [(1, {"new": Facts(6)}), (2, {"old": Facts(3)})]
)
def test_only_an_older_file_passes_through_the_migrations(file_format, expected, path, monkeypatch):
    monkeypatch.setitem(migrations.RECORDS, "facts", lambda items: Facts(2 * items))
    monkeypatch.setitem(migrations.STATES, "spam", lambda state: {"new": state["old"]})
    record = {"record": ["facts", {"dict": [["items"], [3]]}]}
    path.write_bytes(sealed({"dict": [["old"], [record]]}, file_format=file_format))
    assert read_model(path)[1] == expected


def test_contents_that_are_no_model_are_refused(path):
    write_model(path, "graph", {"unexpected": 1}, {})
    with pytest.raises(am.ModelFileError, match="not a graph model"):
        am.load(path)


@pytest.mark.parametrize("value", [print, {1, 2}, np.zeros(1, "f8,f8"), np.array([print])])
def test_what_cannot_be_saved_leaves_the_old_file(value, saved, path):
    path.write_bytes(saved)
    with pytest.raises(TypeError, match="cannot be saved"):
        write_model(path, "spam", {"value": value}, {})
    assert path.read_bytes() == saved


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def chunks():
        yield b"new"
        raise KeyboardInterrupt

    target = tmp_path / "fit.addmod"
    target.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        write_atomically(target, chunks())
    assert list(tmp_path.iterdir()) == [target] and target.read_bytes() == b"old"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and permissions")
def test_overwriting_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "fit.addmod", tmp_path / "latest.addmod"
    target.touch(0o600)
    link.symlink_to(target)
    write_atomically(link, [b"new"])
    assert link.is_symlink() and target.read_bytes() == b"new"
    assert target.stat().st_mode & 0o777 == 0o600
