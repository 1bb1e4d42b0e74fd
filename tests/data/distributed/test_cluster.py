"""Fits and resampling on worker processes."""

import os

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import addmod as am
from addmod.runtime.parallel import run_jobs


def resampled(table):
    """Folds, halves, tests, permutations and StARS."""
    data = table.head(300)
    fit = am.spam("y ~ s(a) + s(b) + s(c)", data).fit(n_jobs=2)
    pairs = am.cca("s(y) ~ s(a) + s(c)", data).fit(n_jobs=2)
    graph = am.graph("~ y + y2 + a + z", data).fit(criterion="stars", n_jobs=2)
    values = [
        fit.risk["cv"],
        fit.norms,
        fit.stability(pairs=2, n_jobs=2)["frequency"],
        fit.inference(n_jobs=2)["pvalue"],
        pairs.correlations,
        pairs.permutation_test(n_permutations=9, n_jobs=2),
        graph.precision,
    ]
    return np.concatenate([np.ravel(np.asarray(each, float)) for each in values])


@pytest.mark.parametrize("backend", ["dask", "loky"])
def test_resampling_does_not_depend_on_the_backend(client, table, backend):
    with joblib.parallel_config(backend=backend):
        assert os.getpid() not in run_jobs(lambda _: os.getpid(), range(2), n_jobs=2)
        found = resampled(table)
    # Another process may round its sums differently.
    assert_allclose(found, resampled(table), rtol=1e-10)


def test_parquet_files_are_fitted_from_the_needed_columns_alone(client, table, tmp_path):
    lists = pd.Series([[1]] * len(table), table.index)
    for number in range(4):
        table.assign(unreadable=lists).iloc[number::4].to_parquet(tmp_path / f"{number}.parquet")
    frame, formula = dd.read_parquet(tmp_path), "count ~ s(a) + s(b) + g"
    ours, theirs = (am.spam(formula, d, family="poisson").fit(lam=0.01) for d in (frame, table))
    assert "unreadable" not in ours.model._rows._partitions._parts[0].compute()
    assert_allclose(ours.predict(frame).compute().sort_index(), theirs.fittedvalues, rtol=1e-3)


def test_losing_a_worker_does_not_change_the_answer(client, table, tmp_path):
    fuse = tmp_path / "fuse"

    def read(number):
        if number == 5 and fuse.exists():
            fuse.unlink()
            os._exit(1)
        return table.iloc[number::8]

    model = am.spam("y ~ s(a) + s(b) + s(c)", dd.from_map(read, range(8), meta=table.head(0)))
    expected = model.fit()
    fuse.touch()
    found = model.fit()
    assert not fuse.exists()
    pd.testing.assert_frame_equal(found.risk, expected.risk, check_exact=True)
    assert_array_equal(found.norms, expected.norms)
