"""Every way to give folds and clusters, and the detector of copied rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, TimeSeriesSplit

import addmod as am
from addmod.data.copies import find_copies, frame_hashes
from addmod.data.folds import Grouped, fold_groups, group_codes, make_folds
from addmod.formula import build_frame
from tests.models import table

FOLD = np.arange(200) % 3
SPLITS = [(np.flatnonzero(k != FOLD), np.flatnonzero(k == FOLD)) for k in range(3)]


def frame_of(data, formula="y ~ s(a) + s(b) + c", model="spam"):
    return build_frame(formula, data, model=model, missing="drop")


@pytest.fixture(scope="module")
def frame():
    data = table().assign(fold=FOLD, tags=[[k, k] for k in FOLD])
    return frame_of(data.assign(a=data.a.mask(data.index % 10 == 0)))


@pytest.mark.parametrize(
    "folds",
    [
        "fold",
        FOLD,
        FOLD + 2**60,
        [("site", k) for k in FOLD],
        pd.Series(FOLD).map({0: "a", 1: "b", 2: "c"}),
        PredefinedSplit(FOLD),
        PredefinedSplit(FOLD[np.arange(200) % 10 > 0]),
        SPLITS,
        iter(SPLITS),
        [(k != FOLD, k == FOLD) for k in range(3)],
        [[train.tolist(), test.tolist()] for train, test in SPLITS],
    ],
    ids=lambda folds: type(folds).__name__,
)
def test_folds_follow_their_rows_past_dropped_ones(frame, folds):
    assert_array_equal(make_folds(frame, folds, 0).numbers(), FOLD[frame.used])


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        ("tags", "not a list"),
        ("flod", "fold"),
        (None, "must be a count"),
        (True, "whole number"),
        (2.5, "whole number"),
        (500, "too few"),
        (FOLD[1:], "each of the 200 rows"),
        (np.zeros(200), "two groups"),
        (["a", np.nan] * 100, "missing values"),
        (pd.Series(FOLD, np.arange(200)[::-1]), "index"),
        (KFold, "must be a count"),
        (GroupKFold(3), "column's name"),
        ([], "needs training rows"),
        ([([1, 2], [2, 3])], "other rows"),
        ([([1, 2], [200])], "among the data's 200 rows"),
        ([([1.5], [2.5])], "positions"),
        (Grouped(FOLD, TimeSeriesSplit(3)), "from other groups"),
    ],
)
def test_unusable_folds_are_refused_with_the_reason(frame, folds, message):
    with pytest.raises(am.AddmodError, match=message):
        make_folds(frame, folds, 0)


def test_only_labels_are_clusters(frame):
    for folds in "fold", FOLD, Grouped(FOLD, 2):
        assert_array_equal(fold_groups(frame, folds), group_codes(frame, "fold"))
    assert all(fold_groups(frame, folds) is None for folds in (5, KFold(3), SPLITS))


@pytest.mark.parametrize(("folds", "count"), [(10, 10), (3, 3), (KFold(4), 4), (SPLITS, 3)])
def test_no_group_is_split(frame, folds, count):
    made = make_folds(frame, Grouped(np.arange(200) % 29, folds), 0)
    assert len(made) == count
    assert (pd.Series(made.numbers()).groupby(made.groups).nunique() == 1).all()


def test_a_split_in_time_does_not_train_on_a_tested_group(frame):
    made = make_folds(frame, Grouped(np.arange(200) // 7, TimeSeriesSplit(3)), 0)
    for train, test in zip(made.train, made.test):
        assert made.groups[train].max() + 1 == made.groups[test].min()


@pytest.mark.parametrize(
    ("formula", "model"),
    [("I(y > 1) ~ s(a) + b", "spam"), ("y + z ~ s(a)", "cram"), ("~ a + b + y", "graph")],
)
def test_folds_depend_on_neither_order_nor_units(formula, model):
    data = table()
    other = data.sample(frac=1, random_state=0).assign(a=lambda d: 1000 * d.a + 5)
    first, second = (make_folds(frame_of(d, formula, model), 5, 0).numbers() for d in (data, other))
    assert_array_equal(first[other.index], second)
    assert np.bincount(first).tolist() == [40] * 5


@pytest.mark.parametrize("stratified", [True, False])
@pytest.mark.parametrize("response", ["y", "I(y > 1)"])
def test_copies_of_a_row_share_a_fold(response, stratified):
    data = table().sample(frac=1, replace=True, random_state=0)
    made = make_folds(frame_of(data, f"{response} ~ s(a) + b"), 5, 0, stratified=stratified)
    assert (pd.Series(made.numbers(), data.index).groupby(level=0).nunique() == 1).all()
    assert made.test.sum(axis=1).min() > 25


def test_copies_are_told_from_a_design_s_replicates():
    data = table().sample(frac=1, replace=True, random_state=0)
    assert_array_equal(find_copies(*frame_hashes(frame_of(data))), pd.factorize(data.index)[0])
    assert find_copies(*frame_hashes(frame_of(table()))) is None
    assert find_copies(*frame_hashes(frame_of(table(1000).round()))) is None
