"""What all five kinds of model promise alike."""

import inspect
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info

import addmod as am
from tests.models import KINDS, REGRESSIONS, answer, chosen, fit, formula, pose, table

DATA = table().rename(index="row {}".format)
CLASSES = dict(zip(KINDS, (am.SpAM, am.RKHS, am.CRAM, am.CCA, am.Graph)))
REGRESSION_FIT = {"lam": None, "criterion": "cv", "relax": None, "folds": None, "seed": 0}
FIT_DEFAULTS = dict.fromkeys(REGRESSIONS, REGRESSION_FIT) | {
    "cca": {"bound": None, "n_components": 1, "seed": 0},
    "graph": {"lam": None, "criterion": "ebic"},
}
every_kind = pytest.mark.parametrize("kind", KINDS)


@cache
def fitted(kind):
    return fit(kind, DATA)


def outputs(results):
    """Every public attribute that is not a method."""
    values = {name: getattr(results, name, None) for name in dir(results) if name[0] != "_"}
    return {name: value for name, value in values.items() if not callable(value)}


@every_kind
def test_every_way_in_gives_the_same_fit(kind):
    text, columns = formula(kind), DATA.to_dict("list")
    models = [CLASSES[kind].from_formula(text, DATA), CLASSES[kind](formula=text, data=columns)]
    models += [pose(kind, pl.DataFrame(columns)), pose(kind, pa.table(columns))]
    models += [am.model(text, DATA)] * (kind != "rkhs")
    for model in models:
        assert type(model) is CLASSES[kind]
        assert_array_equal(answer(model.fit(n_jobs=1), DATA), answer(fitted(kind), DATA))


@every_kind
def test_options_are_keyword_only_and_an_unknown_one_raises(kind):
    model = pose(kind, DATA)
    found = inspect.signature(model.fit).parameters
    assert {name: found[name].default for name in FIT_DEFAULTS[kind]} == FIT_DEFAULTS[kind]
    assert all(each.kind is each.KEYWORD_ONLY for each in list(found.values())[1:])
    for call in (
        lambda: getattr(am, kind)(formula(kind), DATA, "drop"),
        lambda: pose(kind, DATA, colour=1),
        lambda: CLASSES[kind].from_formula(formula(kind), DATA, colour=1),
        lambda: model.fit(colour=1),
        lambda: model.path(colour=1),
        lambda: fitted(kind).summary(colour=1),
        lambda: fitted(kind).plot(colour=1),
    ):
        with pytest.raises(TypeError):
            call()


@every_kind
@pytest.mark.parametrize("option", [{"seed": "a"}, {"n_jobs": "all"}, {"n_jobs": 0}, {"folds": 1}])
def test_a_bad_value_names_its_option(kind, option):
    criterion = {"criterion": "cv"} if kind == "graph" else {}
    with pytest.raises(am.AddmodError, match=next(iter(option))):
        pose(kind, DATA).fit(**option, **criterion)


@pytest.mark.parametrize("kind", REGRESSIONS)
def test_regression_outputs_are_labelled(kind):
    results, labels = fitted(kind), ["s(a)", "s(b)", "s(c)", "s(d)"]
    assert results.active == labels[:2]
    assert list(results.norms.index) == list(results.path.norms.columns) == labels
    assert (results.nobs, results.converged) == (len(DATA), True)
    assert list(results.params.index) == ["Intercept"]
    assert len(results.risk) == len(results.path.lams) == len(results.path.norms)
    frames = [results.predict(DATA, which=which) for which in ("mean", "linear", "terms")]
    frames += [results.fittedvalues, results.resid, results.get_prediction(DATA).summary_frame()]
    assert all(frame.index.equals(DATA.index) for frame in frames)
    assert {"x", "estimate", "lower", "upper"} <= set(results.effect("s(a)"))
    assert "pvalue" in results.inference()
    model = pose(kind, DATA)
    assert model.fit(lam=0.1).relax == model.fit(criterion="gcv").relax == 0


@every_kind
def test_results_never_change(kind):
    data = DATA.copy()
    model = pose(kind, data)
    results = model.fit(n_jobs=1)
    data.iloc[:] = 0.0
    model.fit(0.2 if kind != "cca" else 2)
    for name, value in outputs(results).items():
        with pytest.raises(AttributeError):
            setattr(results, name, None)
        if isinstance(value, list | dict):
            value.clear()
        elif isinstance(value, pd.Series | pd.DataFrame):
            value.iloc[:] = value.iloc[::-1].to_numpy()
            value.index = range(1, len(value) + 1)
    assert str(results.summary()) == str(fitted(kind).summary())
    for name, value in outputs(fitted(kind)).items():
        if isinstance(value, pd.Series | pd.DataFrame | list | dict):
            assert repr(getattr(results, name)) == repr(value), name


@every_kind
def test_a_pickled_model_fits_as_before(kind):
    model = pickle.loads(pickle.dumps(pose(kind, DATA)))
    assert_array_equal(answer(model.fit(n_jobs=1), DATA), answer(fitted(kind), DATA))


def test_saved_and_pickled_fits_answer_in_a_new_process(tmp_path):
    for kind in KINDS:
        fitted(kind).save(tmp_path / f"{kind}.addmod")
        (tmp_path / f"{kind}.pickle").write_bytes(pickle.dumps(fitted(kind)))
    script = """
import pickle, pathlib, addmod, pandas
from tests.models import answer, table
loaded = {f.name: addmod.load(f) for f in pathlib.Path().glob("*.addmod")}
loaded |= {f.name: pickle.loads(f.read_bytes()) for f in pathlib.Path().glob("*.pickle")}
pandas.DataFrame({name: answer(fit, table()) for name, fit in loaded.items()}).to_csv("out.csv")
"""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    answers = pd.read_csv(tmp_path / "out.csv", index_col=0)
    assert answers.shape[1] == 2 * len(KINDS)
    for name, values in answers.items():
        assert_allclose(values, answer(fitted(name.split(".")[0]), DATA), atol=1e-12)


def test_fits_in_threads_leave_each_other_and_blas_alone():
    models = {kind: pose(kind, DATA) for kind in KINDS}
    expected = {kind: answer(fitted(kind), DATA) for kind in KINDS}
    before = threadpool_info()
    kinds = [kind for kind in KINDS for _ in range(2)] + list(KINDS)
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda kind: models[kind].fit(), kinds))
    for kind, results in zip(kinds, fits):
        assert chosen(results) == chosen(fitted(kind))
        assert_allclose(answer(results, DATA), expected[kind], atol=1e-10)
    assert all(library in threadpool_info() for library in before)
