"""Effects, their bands, and intervals for predictions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import addmod as am
from addmod.inference.fit import Linear
from benchmarks.scenarios import STRONG, Scenario, scaled

BASE = Scenario(200, 10)
WEAK = STRONG[:2] + (("line", 0.17), ("bowl", 0.17)) * 2
CASES = {
    "default": (BASE, "", {}),
    "gentle curves": (replace(BASE, signals=(("gentle", 1.0),) * 4), "", {}),
    "weak terms": (replace(BASE, signals=WEAK, gap=1), "", {}),
    "shrunken": (BASE, "", {"lam": 0.3}),
    "kernel": (BASE, ', bs="kernel"', {"lam": 0.1}),
    "wide": (Scenario(120, 200, signals=WEAK, gap=1), "", {}),
    "counts": (replace(BASE, signals=scaled(0.4), noise="overdispersed"), "", {"lam": 0.3}),
    "tweedie": (replace(BASE, signals=scaled(0.4), noise="tweedie"), "", {"lam": 0.3}),
}


@pytest.mark.parametrize("case", CASES)
def test_bands_and_intervals_cover(case):
    scenario, smooth, options = CASES[case]
    found = []
    for seed in range(10):
        train, new = scenario.draw(seed), scenario.draw(1000 + seed)
        results = am.spam(f"y ~ s(.{smooth})", train.data, family=scenario.family).fit(**options)
        bands = [
            truth(band.x).between(band.lower, band.upper).mean()
            for label, truth in train.components.items()
            for band in [results.effect(label, train.data[label[2:-1]])]
        ]
        table = results.get_prediction(new.data).summary_frame()
        mean = pd.Series(new.mean).between(table.mean_ci_lower, table.mean_ci_upper)
        observed = new.data.y.between(table.obs_ci_lower, table.obs_ci_upper)
        found.append([np.mean(bands), mean.mean(), observed.mean()])
    coverage = np.mean(found, axis=0)
    # Terms at the edge of detection are shrunk further than their intervals allow for.
    assert coverage.min() > (0.86 if scenario.signals == WEAK else 0.9)
    assert coverage.max() < 0.99


def test_half_width_is_a_quantile_of_the_folded_normal():
    shifts = np.array([0.0, 0.1, 1, 3, 100])
    for alpha in (0.5, 0.05, 1e-4):
        expected = stats.foldnorm.ppf(1 - alpha, shifts / 2, scale=2)
        assert_allclose(
            Linear(0 * shifts, shifts, np.full(5, 4.0), np.inf).half_width(alpha), expected
        )


def test_effects_are_the_terms_of_predictions(fitted, mixed):
    terms = fitted.predict(mixed, "terms")
    assert_allclose(fitted.effect("s(a)", mixed.a).estimate, terms["s(a)"])
    assert_allclose(fitted.effect("s(g)", mixed.g).estimate, terms["s(g)"])
    assert_allclose(fitted.effect("ti(b, c)", mixed).estimate, terms["ti(b, c)"])
    slopes = fitted.predict(mixed.assign(z=mixed.z + 1), "terms")["s(c):z"] - terms["s(c):z"]
    assert_allclose(fitted.effect("s(c):z", mixed.c).estimate, slopes)
    partial = fitted.partial_residuals("s(a)")
    assert_allclose(partial.residual, terms["s(a)"] + fitted.resid)


def test_grids_show_levels_dates_and_missing_values(fitted, mixed):
    assert list(fitted.effect("s(g)").x) == list("uvw")
    assert fitted.effect("s(day)").x.iloc[-1] == mixed.day.max()
    assert list(fitted.effect("ti(b, c)")) == ["x", "x2", "estimate", "lower", "upper"]
    holes = mixed.assign(a=mixed.a.mask(mixed.index < 30))
    last = am.spam("y ~ s(a)", holes, missing="level").fit().effect("s(a)").iloc[-1]
    assert np.isnan(last.x)
    assert last.lower < last.estimate < last.upper


def test_a_dropped_term_is_zero_within_a_band():
    results = am.spam("y ~ s(.)", Scenario(100, 60).draw(0).data).fit(lam=0.6)
    for label in results.norms.index.difference(results.active):
        band = results.effect(label)
        assert (band.estimate == 0).all()
        assert (band.upper > 0).all()


@pytest.mark.parametrize(
    ("label", "advice"), [("s(dya)", r"s\(day\)"), ("s(w)", r"h\[p\]"), (3, "label")]
)
def test_a_wrong_label_gets_advice(fitted, label, advice):
    with pytest.raises(am.AddmodError, match=advice):
        fitted.effect(label)


def test_prediction_keeps_every_row_in_place(mixed):
    holes = mixed.assign(a=mixed.a.mask(mixed.index == 3)).set_axis(mixed.index // 2)
    results = am.spam("y ~ s(a) + z", holes, weights="weight").fit()
    table = results.get_prediction().summary_frame()
    pd.testing.assert_frame_equal(table, results.get_prediction(holes).summary_frame())
    assert_allclose(table["mean"], results.predict(holes))
    assert table.isna().sum().tolist() == [1] * 6


def test_intervals_for_proportions_follow_the_trials():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=1000), "trials": random.integers(20, 200, 1000)})
    data["share"] = random.binomial(data.trials, stats.norm.cdf(data.x / 2)) / data.trials
    results = am.spam("share ~ s(x)", data[:500], family="binomial", weights="trials").fit()
    ends = results.get_prediction(data[500:]).conf_int(obs=True)
    assert 0.93 < data.share[500:].between(ends.lower, ends.upper).mean() < 0.995
