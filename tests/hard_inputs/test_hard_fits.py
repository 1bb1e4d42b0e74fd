"""Degenerate problems, weights, families and new rows, through every model that they touch."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.genmod import families
from statsmodels.genmod.families import links

import addmod as am
from tests.models import ADDITIVE, KINDS, REGRESSIONS, answer, fit, pose, table, truth

DATA = table()
SIGNAL = (truth(DATA) - 0.6) / 2
regressions = pytest.mark.parametrize("kind", REGRESSIONS)
with_families = pytest.mark.parametrize("kind", ["spam", "rkhs"])


@regressions
@pytest.mark.parametrize("case", ["constant", "nothing selected", "no smooth"])
def test_a_fit_with_no_curve_can_be_shown_and_saved(kind, case, tmp_path):
    data = DATA.assign(y=3.3, z=-1.0) if case == "constant" else DATA
    model = pose(kind, data, "c" if case == "no smooth" else None)
    results = model.fit(lam=1e3) if case == "nothing selected" else model.fit()
    assert results.active == []
    assert answer(results, data).mean() == pytest.approx(data.y.mean())
    results.report(tmp_path / "fit.html")
    results.save(tmp_path / "fit.addmod")
    assert str(am.load(tmp_path / "fit.addmod").summary()) == str(results.summary())


@regressions
def test_a_supplied_lambda_or_grid_gives_the_automatic_answer(kind):
    model = pose(kind, DATA)
    automatic = model.path(nlam=12)
    lams = np.asarray(automatic.lams)
    assert_allclose(model.path(lams[[7, 2, 4]]).norms, automatic.norms.iloc[[2, 4, 7]], atol=2e-3)
    assert_allclose(model.fit(lams[4]).norms, automatic.norms.iloc[4], atol=2e-3)


@regressions
def test_the_grid_follows_a_response_with_little_noise(kind):
    data = DATA.assign(y=1e3 * DATA.a + DATA.b + 1e-3 * DATA.y, z=DATA.a)
    results = fit(kind, data)
    assert "s(b)" in results.active
    assert np.std(answer(results, data) - data.y) < 0.2


@regressions
@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_weight_zero_drops_a_row_and_the_unit_of_weights_is_free(kind, unit):
    data = DATA.assign(w=DATA.index % 4, y=DATA.y.mask(DATA.index % 4 == 0, 99.0))
    kept = fit(kind, data[data.w > 0], weights="w")
    assert_allclose(
        answer(fit(kind, data, weights=data.w * unit), DATA), answer(kept, DATA), atol=1e-6
    )


@regressions
def test_at_lambda_zero_weights_and_offsets_give_least_squares(kind):
    data = DATA.assign(w=np.exp(9 * DATA.d), o=1e6 * DATA.c)
    results = pose(kind, data, "a + b + offset(o)", weights="w").fit(lam=0)
    expected = sm.WLS(data.y - data.o, sm.add_constant(data[["a", "b"]]), data.w).fit()
    assert_allclose(answer(results, data), expected.fittedvalues + data.o, rtol=1e-7)


@regressions
def test_a_wide_offset_follows_into_folds_and_predictions(kind):
    offset = 1e8 * DATA.c
    data = DATA.assign(o=offset, y=DATA.y + offset, z=DATA.z + offset)
    moved = fit(kind, data, "s(a) + s(b) + offset(o)")
    plain = fit(kind, DATA, "s(a) + s(b)")
    assert_allclose(answer(moved, data) - offset, answer(plain, DATA), atol=1e-3)


def draw(name):
    """A response of this family, and its mean."""
    rng, mean = np.random.default_rng(1), np.exp(1 + SIGNAL)
    if name == "Binomial":
        chance = 1 / (1 + np.exp(-4 * SIGNAL))
        return rng.binomial(1, chance), chance
    return {
        "Gaussian": mean + 0.3 * rng.normal(size=len(mean)),
        "Poisson": rng.poisson(mean),
        "Gamma": rng.gamma(8, mean / 8),
        "InverseGaussian": rng.wald(mean, 30),
        "NegativeBinomial": rng.negative_binomial(10, 10 / (10 + mean)),
        "Tweedie": rng.poisson(mean) * rng.gamma(20, 1 / 20, len(mean)),
    }[name], mean


LINKS = {
    "Gaussian": "Log InversePower",
    "Binomial": "Logit Probit Cauchy CLogLog LogLog",
    "Poisson": "Log Identity Sqrt",
    "Gamma": "Log Identity InversePower",
    "InverseGaussian": "Log Identity InversePower InverseSquared",
    "NegativeBinomial": "Log Identity",
    "Tweedie": "Log",
}
SHAPES = {"NegativeBinomial": {"alpha": 0.1}, "Tweedie": {"var_power": 1.3}}
CASES = [(name, link, "cr") for name in LINKS for link in LINKS[name].split()]
CASES += [
    (name, LINKS[name].split()[0], smoother)
    for name in LINKS
    for smoother in ("cc", "kernel", "loclin", "rkhs")
]


@pytest.mark.filterwarnings("ignore:The .* link function does not respect")
@pytest.mark.parametrize(("name", "link", "smoother"), CASES)
def test_every_family_link_and_smoother_recovers_the_mean(name, link, smoother):
    y, mean = draw(name)
    family = getattr(families, name)(link=getattr(links, link)(), **SHAPES.get(name, {}))
    kind, option = ("rkhs", "") if smoother == "rkhs" else ("spam", f', bs="{smoother}"')
    right = " + ".join(f"s({x}{option})" for x in "abc")
    results = fit(kind, DATA.assign(y=y), right, family=family)
    assert results.converged
    assert np.abs(results.predict(DATA) - mean).mean() < 0.5 * np.abs(mean - mean.mean()).mean()


@with_families
def test_separable_classes_and_large_counts_stay_finite(kind):
    separated = fit(kind, DATA.assign(y=DATA.a > 0), family="binomial")
    assert ((separated.predict(DATA) > 0.5) == (DATA.a > 0)).mean() > 0.95
    assert np.isfinite(separated.predict(DATA, which="linear")).all()
    mean = 1000 * np.exp(SIGNAL)
    counts = fit(kind, DATA.assign(y=np.random.default_rng(0).poisson(mean)), family="poisson")
    assert_allclose(counts.predict(DATA), mean, rtol=0.08)
    rare = fit(kind, DATA.assign(y=DATA.index == 4), family="binomial")
    assert rare.predict(DATA).max() < 0.2


@with_families
def test_exposures_over_ten_orders_of_magnitude_leave_the_rate(kind):
    data = DATA.assign(t=np.exp(12 * DATA.c))
    data["y"] = np.random.default_rng(0).poisson(data.t * np.exp(SIGNAL))
    results = fit(kind, data, "s(a) + s(b) + offset(log(t))", family="poisson")
    assert np.abs(np.log(results.predict(data.assign(t=1.0))) - SIGNAL).median() < 0.02


@pytest.mark.parametrize("kind", KINDS)
def test_any_rows_and_columns_get_the_values_of_the_full_table(kind):
    results = fit(kind, DATA)
    whole = answer(results, DATA)
    for rows in [7], [9, 3, 3], []:
        part = answer(results, DATA.iloc[rows, ::-1].assign(spare="x"))
        assert list(part.index) == rows
        assert_allclose(part, whole[rows], atol=1e-12)


@pytest.mark.parametrize("kind", ADDITIVE)
def test_gaps_unseen_levels_and_far_values_in_new_rows(kind):
    data = DATA.assign(g=np.where(DATA.c > 0, "u", "v"), y=DATA.y + 3 * (DATA.c > 0))
    results = fit(kind, data, "s(a) + s(b) + s(g)")
    gapped = answer(results, data.assign(a=data.a.mask(data.index == 2)))
    assert_array_equal(gapped.isna(), data.index == 2)
    with pytest.warns(am.DataWarning, match=r"'g'.*'w'"):
        unseen = answer(results, data.assign(g="w"))
    assert unseen.mean() == pytest.approx(answer(results, data).mean(), abs=1e-8)
    far, edge = (answer(results, data.assign(a=a)) for a in (1e12, data.a.max()))
    pd.testing.assert_series_equal(far, edge)


@with_families
@pytest.mark.parametrize(
    ("change", "right", "family", "cause"),
    [
        ({"y": DATA.y * 1e150}, None, "gaussian", "other units"),
        ({"y": DATA.y * 1e-150}, None, "gaussian", "other units"),
        ({"y": np.exp(DATA.y) * 1e-100}, None, "gamma", "other units"),
        ({"y": 1, "t": 400 * DATA.c**2}, "s(a) + offset(t)", "poisson", r"offset\(log"),
        ({"y": 1}, None, families.NegativeBinomial(links.CLogLog(), alpha=1), "link"),
    ],
)
def test_what_floating_point_or_the_link_cannot_carry_is_refused(
    kind, change, right, family, cause
):
    with pytest.raises(am.AddmodError, match=cause):
        fit(kind, DATA.assign(**change), right, family=family)


@pytest.mark.parametrize(("power", "link"), [(1, "Identity"), (0.5, "Sqrt")])
@pytest.mark.filterwarnings("ignore:The .* link function does not respect")
def test_a_power_link_is_the_link_of_that_name(power, link):
    data = DATA.assign(y=draw("Tweedie")[0])
    fits = (
        fit("spam", data, family=families.Tweedie(each, var_power=1.3)).fittedvalues
        for each in (links.Power(power), getattr(links, link)())
    )
    assert_allclose(*fits)


def test_tests_of_overdispersed_counts_hold_their_level():
    """Large counts vary far more than a multiple of their mean, and they decide the slope of z."""
    rng, rejected = np.random.default_rng(0), 0
    for _ in range(200):
        x = rng.uniform(-1, 1, 300)
        mean = np.exp(2 + 2 * x)
        data = {"x": x, "z": rng.normal(size=300), "y": rng.negative_binomial(2, 2 / (2 + mean))}
        rejected += am.spam("y ~ x + z", data, family="poisson").fit().pvalues["z"] < 0.05
    assert rejected <= 18
