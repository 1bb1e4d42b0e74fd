"""inference() and stability()."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.stats.multitest import multipletests

import addmod as am
from addmod.inference.block_tests import holm
from benchmarks.scenarios import Scenario, scaled

BASE = Scenario(150, 8, 0.7, scaled(0.8)[:2])
WIDE = replace(BASE, rows=100, terms=120)


def unshrunk(data, formula="y ~ s(.)", **options):
    """A quick fit, for tests that do not depend on lambda."""
    return am.spam(formula, data, **options).fit(lam=1e6)


@pytest.mark.parametrize(
    "scenario", [BASE, WIDE, replace(BASE, noise="overdispersed")], ids=["few", "wide", "counts"]
)
def test_the_family_wise_level_holds_with_power(scenario):
    false, power = [], []
    for draw in map(scenario.draw, range(25)):
        table = unshrunk(draw.data, family=scenario.family).inference(n_jobs=1)
        rejected = table.pvalue.drop("Intercept") < 0.05
        false.append(rejected.drop(list(draw.components)).any())
        power.append(rejected[list(draw.components)].mean())
    assert sum(false) <= 3
    assert np.mean(power) > 0.7


@pytest.mark.parametrize("more", ["", " + site"])
def test_a_treatment_is_covered_though_its_confounders_are_weak(more):
    scenario = replace(WIDE, signals=(("line", 0.3), ("bowl", 0.3)), treatment=0.5)
    covered, naive, sites = [], [], np.resize(list("abcde"), scenario.rows)
    for draw in map(scenario.draw, range(20)):
        results = unshrunk(draw.data.assign(site=sites), "y ~ s(.) + t" + more)
        row = results.inference(n_jobs=1).loc["t"]
        covered.append(row.lower < 0.5 < row.upper)
        naive.append(results.params["t"])
    assert sum(covered) >= 17
    assert np.mean(naive) > 0.75


def test_a_common_factor_makes_no_term_significant():
    scenario = replace(WIDE, rho=0.5, equal=True, signals=(("line", 0.15),) * 20)
    false = 0
    for draw in map(scenario.draw, range(12)):
        pvalues = unshrunk(draw.data).inference(n_jobs=1).pvalue
        false += pvalues.drop(["Intercept", *draw.components]).min() < 0.05
    assert false <= 2


def test_near_copies_do_not_stand_in_for_a_difference_of_spectra():
    tecator = am.datasets.load("tecator")
    x = tecator.filter(like="channel").iloc[:, ::2]
    false = 0
    for random in map(np.random.default_rng, range(5)):
        true = random.choice(x.columns, 3, replace=False)
        columns = x[true].assign(one=1.0).to_numpy()
        mean = columns @ np.linalg.lstsq(columns, tecator.fat / 3, rcond=None)[0]
        pvalues = unshrunk(x.assign(y=random.normal(mean))).inference(n_jobs=1).pvalue
        false += pvalues.drop(["Intercept", *(f"s({name})" for name in true)]).min() < 0.05
    assert false <= 1


def test_a_term_that_separates_the_classes_is_significant(mixed):
    results = unshrunk(mixed.assign(y=mixed.b > 0), "y ~ s(a) + s(b)", family="binomial")
    pvalues = results.inference().pvalue
    assert pvalues["s(b)"] < 1e-10 < 0.01 < pvalues["s(a)"]


def test_groups_of_folds_are_the_default(mixed):
    model, groups = am.spam("y ~ s(a) + s(e) + z", mixed), np.arange(len(mixed)) // 10
    results = model.fit(folds=groups)
    pd.testing.assert_frame_equal(results.inference(), results.inference(groups=groups))
    assert "30 groups" in str(results.summary(inference=True))


def test_tests_ignore_row_order_units_and_jobs():
    data = WIDE.draw(0).data
    first = unshrunk(data).inference(n_jobs=1)
    shuffled = data.sample(frac=1, random_state=1)
    other = unshrunk(shuffled.assign(y=shuffled.y * 1e6, x0=shuffled.x0 / 1e3))
    assert_allclose(other.inference(n_jobs=2).pvalue, first.pvalue, rtol=1e-3)


def test_groups_keep_the_level_of_clustered_rows():
    rejections = []
    for seed in range(20):
        random, group = np.random.default_rng(seed), np.arange(300) // 10
        values = random.normal(size=(30, 4))[group] + random.normal(size=(300, 4)) / 3
        results = unshrunk(pd.DataFrame(values, columns=list("abcy")))
        tables = results.inference(), results.inference(groups=group)
        rejections.append([table.pvalue.tail(3).min() < 0.05 for table in tables])
    plain, grouped = np.sum(rejections, axis=0)
    assert grouped <= 2 < 10 < plain


def test_a_factor_is_also_tested_whole(mixed):
    table = am.spam("y ~ s(a) + s(e) + g + h", mixed).fit().inference()
    assert table.pvalue["g"] < 1e-3 < table.pvalue["h[T.q]"]
    assert ((table.lower > 0) | (table.upper < 0)).equals(
        (table.pvalue < 0.05) & table.coef.notna()
    )


def test_tall_data_are_tested_from_their_cross_products(monkeypatch):
    data = replace(BASE, rows=4000, signals=scaled(0.1)[:2]).draw(0).data
    tall = unshrunk(data)
    monkeypatch.setattr("addmod.engine.compress.MOST_COLUMNS", 0)
    plain = unshrunk(data)
    assert plain.training.penalized.stays_on_rows
    assert_allclose(tall.inference().unadjusted, plain.inference().unadjusted, rtol=1e-2)
    assert_allclose(tall.effect("s(x0)"), plain.effect("s(x0)"), rtol=1e-2)
    assert (tall.stability(pairs=5).frequency[["s(x0)", "s(x2)"]] >= 0.7).all()


def test_holm_matches_statsmodels():
    pvalues = np.array([0.04, 0.001, 0.3, 0.011])
    assert_allclose(holm(pvalues, 6), multipletests([*pvalues, 1, 1], method="holm")[1][:4])


def test_the_stability_bound_holds():
    scenario, false, found = replace(BASE, rows=120, terms=40, rho=0.3), [], []
    for draw in map(scenario.draw, range(6)):
        table = unshrunk(draw.data).stability(size=4, pairs=5, n_jobs=1)
        noise = table.frequency.drop(list(draw.components))
        false.append([(noise >= cut).sum() for cut in (0.6, 0.8)])
        found.append(table.frequency[list(draw.components)].min())
        stable = table[table.frequency > 0.5]
        assert_allclose(stable.false_selections, 16 / 40 / (2 * stable.frequency - 1))
        assert table.frequency.sum() == pytest.approx(4)
    assert (np.mean(false, axis=0) <= 16 / 40 / np.array([0.2, 0.6])).all()
    assert min(found) >= 0.9


def test_stability_ignores_row_order_and_jobs():
    data = BASE.draw(0).data
    first = unshrunk(data).stability(pairs=4, size=4, n_jobs=1)
    second = unshrunk(data[::-1]).stability(pairs=4, size=4, n_jobs=2)
    pd.testing.assert_frame_equal(first, second)
