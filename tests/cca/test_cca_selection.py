import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, ShuffleSplit

import addmod as am
from addmod.models.cca.folds import Splits


@pytest.mark.parametrize("constraint", ["sum", "max"])
@pytest.mark.parametrize("link", [np.square, np.abs, np.cos, np.positive])
def test_one_link_among_150_variables_a_side_is_found(model, blocks, link, constraint):
    data = blocks(650, 150, seed=11)
    data["y40"] = link(data.x99) + 0.1 * data.y40
    results = model(data[:150], constraint=constraint).fit()
    left, right = results.transform(data[150:])
    assert results.active == ["s(y40)", "s(x99)"]
    assert min(results.correlations[1], left[1].corr(right[1])) > 0.9


def test_later_pairs_are_new_links_with_uncorrelated_scores(fitted):
    assert fitted.active == ["s(y1)", "s(y3)", "s(x0)", "s(x2)", "s(x4)"]
    assert (fitted.correlations > [0.95, 0.7]).all()
    assert list(fitted.component_norms[2].nlargest(2).sort_index().index) == ["s(x0)", "s(y3)"]
    for side in fitted.transform():
        assert side[1].corr(side[2]) == pytest.approx(0, abs=1e-9)


def test_a_strong_link_is_not_found_twice(model, blocks):
    data = blocks(200, 30, seed=3)
    data["y0"], data["y1"] = data.x0 + 0.05 * data.y0, data.x1**2 + 0.8 * data.y1
    assert model(data).fit(n_components=2).active == ["s(y0)", "s(y1)", "s(x0)", "s(x1)"]


def test_a_factor_gives_a_pair_for_each_contrast():
    formula = "s(bill_length) + s(bill_depth) + s(flipper_length) + s(body_mass) ~ s(species)"
    results = am.cca(formula, am.datasets.load("penguins")).fit(n_components=2)
    assert (results.correlations > [0.95, 0.75]).all()


def test_many_faint_lines_are_kept_together(model, blocks):
    data = blocks(1150, 60, seed=4)
    true = [f"{side}{j}" for side in "yx" for j in range(10)]
    data[true] += 0.6 * np.random.default_rng(0).standard_normal((1150, 1))
    results = model(data[:150]).fit()
    left, right = results.transform(data[150:])
    assert left[1].corr(right[1]) > 0.7
    assert len({f"s({name})" for name in true} & set(results.active)) >= 18


def test_unrelated_blocks_report_near_zero(model, blocks):
    fits = [model(blocks(100, 25, seed)).fit() for seed in range(12)]
    assert abs(np.mean([fit.correlations[1] for fit in fits])) < 0.08
    assert np.mean([fit.training_correlations[1] for fit in fits]) > 0.35
    assert "may be noise" in str(fits[0].summary())


def test_held_out_figure_is_that_of_fits_without_each_fold(blocks):
    data = blocks(120, 8).assign(y0=lambda d: d.x0 + d.y0, fold=np.arange(120) % 4)
    formula = 'matches("^y") ~ matches("^x")'
    results = am.cca(formula, data).fit(1, folds="fold")
    for fold, held in data.groupby("fold"):
        left, right = (
            am.cca(formula, data.drop(held.index)).fit(1).transform(held, extrapolate="linear")
        )
        assert results.fold_correlations[1][fold + 1] == pytest.approx(
            left[1].corr(right[1]), abs=0.02
        )


@pytest.mark.parametrize("spoil", ["wild row", "heavy tails", "rare levels"])
def test_a_few_rows_make_no_correlation_and_hide_none(model, blocks, spoil):
    data = blocks(150, 40, seed=5)
    signal = np.abs(data.x0) + 0.35 * data.y0
    others = data.columns.drop(["y0", "x0"])
    if spoil == "wild row":
        data.loc[17, others] = 1e4
    elif spoil == "heavy tails":
        data[others] /= blocks(150, 40, seed=6)[others]
    else:
        data[["y1", "x1"]] = np.where(data[["y1", "x1"]] > 0, "a", "b")
        data.loc[17, ["y1", "x1"]] = "rare"
        data[["y2", "x2"]] = (data.index == 30)[:, None] * np.ones(2)
    assert abs(model(data).fit().correlations[1]) < 0.25
    results = model(data.assign(y0=signal)).fit()
    assert results.active == ["s(y0)", "s(x0)"]
    assert results.correlations[1] > 0.75


@pytest.mark.parametrize("constraint", ["sum", "max"])
def test_units_and_order_change_nothing(model, linked, constraint):
    changed = (linked * np.geomspace(1e-7, 1e7, 12) + np.geomspace(1e-6, 1e8, 12)).iloc[:, ::-1]
    changed = changed.sample(frac=1, random_state=0)
    first, second = (model(d, constraint=constraint).fit(n_components=2) for d in (linked, changed))
    np.testing.assert_allclose(first.correlations, second.correlations, atol=1e-6)
    for one, other in zip(first.transform(), second.transform()):
        np.testing.assert_allclose(one, other.sort_index(), atol=1e-5)


def test_the_leading_left_term_rises(model, linked):
    for sign in 1, -1:
        data = linked.assign(y1=sign * linked.y1)
        left, right = model(data).fit().transform()
        assert left[1].corr(data.y1) > 0.9
        assert left[1].corr(right[1]) > 0.9


def test_results_do_not_depend_on_jobs(model, linked, fitted):
    threaded = model(linked).fit(n_components=2, n_jobs=2)
    pd.testing.assert_series_equal(threaded.correlations, fitted.correlations, check_exact=True)
    tests = [fitted.permutation_test(5, n_jobs=jobs) for jobs in (1, 2)]
    pd.testing.assert_series_equal(*tests, check_exact=True)


def test_a_bound_gives_the_same_fit_on_the_path(model, linked):
    built = model(linked)
    path = built.path([2.0, 1.0, 1.4])
    assert list(path.bounds) == [1.0, 1.4, 2.0]
    np.testing.assert_allclose(path.norms.loc[1.4], built.fit(1.4).norms, atol=1e-12)
    assert path.at(1.4).correlations[1] == pytest.approx(path.risk.cv[1.4], abs=0.01)
    assert path.risk.left_terms.is_monotonic_increasing


def test_permutation_test_finds_a_link_and_never_gives_zero(fitted):
    test = fitted.permutation_test(19)
    assert test.pvalue == 1 / 20
    assert test.statistic > 0.9 > 0.4 > test.null_95


def test_permutation_test_holds_its_level(model, blocks):
    fits = (model(blocks(40, 3, seed), ", k=4").fit(1.3, folds=3) for seed in range(100))
    pvalues = np.array([fit.permutation_test(9, seed=i).pvalue for i, fit in enumerate(fits)])
    assert (pvalues <= 0.1).mean() < 0.19
    assert pvalues.mean() == pytest.approx(0.55, abs=0.08)


def test_groups_stay_whole_in_folds_and_shuffles(model, blocks):
    group = np.arange(120) // 6
    data = (blocks(20, 2).iloc[group].reset_index(drop=True) + 0.1 * blocks(120, 2, 1)).assign(
        g=group
    )
    splits = Splits(model(data).frame, "g", 0)
    for parts in splits.partition(0), splits.partition(1), *splits.halves(2, 0):
        assert sum(len(set(group[rows])) for rows in parts) == 20
    (rows,) = splits.shuffles(splits.groups, 1, 0)
    assert (group[rows] == group).all()
    assert sorted(rows) == list(range(120)) != list(rows)


def test_a_splitter_must_hold_out_each_row_once(model, linked):
    assert len(model(linked).fit(1, folds=KFold(4)).fold_correlations) == 4
    with pytest.raises(am.OptionError, match="each row once"):
        model(linked).fit(folds=ShuffleSplit(4, random_state=0))


def test_nutrimouse_gives_the_same_terms_for_each_seed(real_data):
    built = am.cca('s(matches("^gene_")) ~ s(matches("^lipid_"))', real_data("nutrimouse"))
    fits = [built.fit(seed=seed) for seed in range(3)]
    found = [set(fit.active) for fit in fits]
    assert len(set.intersection(*found)) >= 0.8 * len(set.union(*found))
    assert min(fit.correlations[1] for fit in fits) > 0.4


def test_on_few_rows_the_fit_hardly_depends_on_the_seed(model, blocks):
    data = blocks(40, 15).assign(y0=lambda d: d.x0 + 0.7 * d.y0)
    fits = [model(data).fit(seed=seed) for seed in range(4)]
    assert np.std([fit.correlations[1] for fit in fits]) < 0.08
    assert all(fit.active == fits[0].active for fit in fits)


def test_stability_tells_linked_terms_from_noise(fitted):
    table = fitted.stability(pairs=10)
    assert table.frequency[table.selected].min() > 0.8
    assert table.frequency[~table.selected].max() < 0.4
    assert table.frequency.is_monotonic_decreasing
    pd.testing.assert_frame_equal(table, fitted.stability(pairs=10, n_jobs=2))


def test_the_interval_covers_the_correlation_on_new_rows(model, blocks):
    covered = []
    for seed in range(100):
        data = blocks(2170, 3, seed).assign(y0=lambda d: d.x0**2 + d.x1 + 2 * d.y0)
        results = model(data[:170]).fit(1.3)
        left, right = results.transform(data[170:])
        lower, upper = results.conf_int(0.2).loc[1]
        covered.append(lower < left[1].corr(right[1]) < upper)
    assert 0.72 < np.mean(covered) < 0.94


def test_copied_rows_are_not_taken_for_evidence(model, blocks):
    widths, pvalues = [], []
    for seed in range(30):
        data = blocks(40, 3, seed)
        once, copied = (model(pd.concat([data] * k), ", k=4").fit(1.3, folds=3) for k in (1, 6))
        widths.append([np.ptp(fit.conf_int().to_numpy()) for fit in (once, copied)])
        pvalues.append(copied.permutation_test(9, seed=seed).pvalue)
    assert np.divide(*np.mean(widths, axis=0)) == pytest.approx(1, abs=0.2)
    assert np.mean(pvalues) == pytest.approx(0.55, abs=0.11)
    ratings = blocks(500, 2).round()
    assert Splits(model(ratings).frame, 5, 0).units.max() == 499


def test_a_narrow_side_gives_the_bounded_fit_of_the_rows(model, linked, monkeypatch):
    data = linked.drop(columns=["y0", "y2", "y4", "y5"])
    short = model(data).fit(1.4, n_components=2)
    monkeypatch.setattr("addmod.models.cca.pairs._NARROW", 0)
    plain = model(data).fit(1.4, n_components=2)
    np.testing.assert_allclose(short.component_norms, plain.component_norms, atol=1e-5)
