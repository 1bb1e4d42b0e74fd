"""What results on Dask offer, and what they refuse."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from sklearn.model_selection import KFold

import addmod as am

FORMULA = "y ~ s(a) + s(b) + s(c) + z + g"


class NothingRuns(Callback):
    def _start(self, graph):
        raise AssertionError("Something was computed.")


@pytest.fixture
def frame(table):
    return dd.from_pandas(table, npartitions=3)


def test_values_by_row_are_lazy_and_keep_the_index(table, frame):
    ours, theirs = (am.spam(FORMULA, d, weights="w").fit(lam=0.02) for d in (frame, table))
    names = ["fittedvalues", "resid", "resid_pearson", "resid_deviance", "resid_working"]
    with NothingRuns():
        lazy = [getattr(ours, name) for name in names]
        terms = ours.predict(frame, "terms")
    for name, values in zip(names, lazy):
        assert values.divisions == frame.divisions
        assert_series_equal(values.compute(), getattr(theirs, name), atol=1e-6)
    assert_frame_equal(terms.compute(), ours.predict(table, "terms"))


@pytest.mark.parametrize(
    ("constructor", "formula"),
    [(am.spam, FORMULA), (am.spam, "y ~ 1"), (am.rkhs, "y ~ s(a)"), (am.cram, "y + y2 ~ s(a) + g")],
)
@pytest.mark.parametrize("which", ["mean", "terms"])
def test_any_loaded_model_predicts_lazily(table, frame, tmp_path, constructor, formula, which):
    constructor(formula, table.head(300)).fit(lam=0.05).save(tmp_path / "model")
    loaded = am.load(tmp_path / "model")
    with NothingRuns():
        lazy = loaded.predict(frame, which)
    found, expected = lazy.compute(), loaded.predict(table, which)
    assert len(loaded.predict(frame[frame.a > 2], which).compute()) == 0
    assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected))


@pytest.mark.parametrize(("constructor", "left"), [(am.spam, "y"), (am.cram, "y + y2")])
def test_summary_report_and_saving_need_no_pass(table, frame, tmp_path, constructor, left):
    results = constructor(f"{left} ~ s(a) + s(c)", frame).fit()
    with NothingRuns():
        assert "12,000" in str(results.summary())
        results.report(tmp_path / "report.html")
        results.save(tmp_path / "model")
    assert "partial residuals" not in (tmp_path / "report.html").read_text()
    assert_frame_equal(am.load(tmp_path / "model").effect("s(a)"), results.effect("s(a)"))


def test_tests_and_stability_agree_with_memory(table, frame):
    ours, theirs = (am.spam(FORMULA, data).fit() for data in (frame, table))
    found, expected = ours.inference(), theirs.inference()
    assert_series_equal(found["pvalue"] < 0.01, expected["pvalue"] < 0.01)
    assert_allclose(found["std_err"], expected["std_err"], rtol=0.1)
    assert list(ours.stability(size=2, pairs=2)["frequency"]) == [1, 1, 0]
    assert list(ours.check_k().index) == ours.active


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda d: am.rkhs("y ~ s(a)", d), "cannot take a Dask"),
        (lambda d: am.cca("s(y) ~ s(a)", d), "cannot take a Dask"),
        (lambda d: am.graph("~ a + b", d), "cannot take a Dask"),
        (lambda d: am.spam('y ~ s(a, bs="kernel")', d), r's\(a\) uses bs="kernel"'),
        (lambda d: am.spam("y ~ s(a) + scale(z)", d), r"scale\(\) in scale\(z\)"),
        (lambda d: am.spam("y ~ s(a)", d, weights=np.ones(12_000)), "weights must be the name"),
        (lambda d: am.spam("y ~ s(aa)", d), "no column 'aa'"),
        (lambda d: am.spam("y ~ s(a)", d.y), "not a Dask Series"),
    ],
)
def test_what_cannot_work_is_refused_before_any_reading(frame, attempt, message):
    with NothingRuns(), pytest.raises(am.AddmodError, match=message):
        attempt(frame)


@pytest.mark.parametrize("rows", [500, 12_000])
def test_nothing_passes_the_sample_off_as_the_data(table, rows):
    model = am.spam("y ~ s(a)", dd.from_pandas(table.head(rows), npartitions=2))
    results = model.fit()
    attempts = {
        "model.frame": lambda: model.frame,
        "not a splitter": lambda: model.fit(folds=KFold(3)),
        "not labels by row": lambda: model.fit(folds=np.arange(rows) % 3),
        "partial_residuals": lambda: results.partial_residuals("s(a)"),
        "plot_diagnostics": results.plot_diagnostics,
        "get_prediction": results.get_prediction,
    }
    for message, attempt in attempts.items():
        with NothingRuns(), pytest.raises(am.AddmodError, match=message):
            attempt()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: d.assign(a=d.a.mask(d.index == 9, np.inf)), {}, "infinite in row 9"),
        (lambda d: d.assign(a=d.a.mask(d.index == 9)), {"missing": "raise"}, "missing in 1 of"),
        (lambda d: d.assign(a=d.a.mask(d.index > 7)), {}, "would drop 11,999 of 12,000"),
        (lambda d: d.assign(y=np.where(d.index == 9, -1, 1)), {"family": "poisson"}, "in row 9"),
    ],
)
def test_one_bad_row_among_many_is_found(table, change, options, message):
    frame = dd.from_pandas(change(table), npartitions=2)
    with pytest.raises(am.AddmodError, match=message):
        am.spam("y ~ s(a)", frame, **options).fit()


def test_data_that_change_between_passes_are_refused(table):
    lengths = [6000]
    frame = dd.from_map(lambda _: table.head(lengths[0]), [0], meta=table.head(0))
    model = am.spam("y ~ s(a)", frame)
    lengths[0] = 5000
    with pytest.raises(am.AddmodError, match="had 6,000 rows, and now has 5,000"):
        model.fit()
