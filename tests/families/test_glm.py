"""Dispersion, weights, offsets and bounded links, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM

import addmod as am


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    x, exposure = random.uniform(-1, 1, 2000), random.uniform(1e-3, 1, 2000) ** 3
    mean = np.exp(0.5 * x)
    columns = {
        "event": 1 * (random.random(2000) < 0.3 * mean * exposure + 0.02),
        "binary": 1 * (random.random(2000) < 0.3 * mean),
        "count": random.poisson(3 * mean),
        "spread": random.poisson(3 * mean * random.gamma(2, 0.5, 2000)),
        "amount": random.gamma(3, mean),
    }
    return pd.DataFrame({"x": x, "exposure": exposure, "small": 1e-3 * (2 + x), **columns})


def assert_same(ours, theirs):
    assert_allclose([ours.params, ours.bse], [theirs.params, theirs.bse], rtol=1e-5)
    assert ours.scale == pytest.approx(theirs.scale, rel=1e-5)


def test_events_with_short_exposures_show_no_dispersion(rows):
    offset = np.log(rows["exposure"])
    theirs = GLM.from_formula("event ~ x", rows, family=families.Poisson(), offset=offset).fit()
    assert theirs.pearson_chi2 > 2 * theirs.df_resid
    assert_same(am.spam("event ~ x", rows, family="poisson", offset=offset).fit(), theirs)


@pytest.mark.parametrize(
    ("y", "family"), [("binary", "binomial"), ("count", "poisson"), ("spread", "poisson")]
)
def test_tallied_rows_give_the_fit_of_all_rows(y, family, rows):
    rows = rows.assign(x=rows["x"].round())
    tally = rows.value_counts(["x", y]).rename("n").reset_index()
    ours = am.spam(f"{y} ~ x", tally, family=family, weights="n").fit()
    assert_same(ours, am.spam(f"{y} ~ x", rows, family=family).fit())
    assert ours.is_overdispersed == (y == "spread")


@pytest.mark.parametrize(
    ("y", "family"), [("amount", "gaussian"), ("amount", "gamma"), ("binary", "binomial")]
)
def test_small_weights_are_var_weights(y, family, rows):
    ours = am.spam(f"{y} ~ x", rows, family=family, weights="small").fit()
    theirs = GLM.from_formula(f"{y} ~ x", rows, family=ours.family, var_weights=rows["small"])
    assert_same(ours, theirs.fit(tol=1e-12))


def test_overdispersion_is_found_unless_the_scale_is_given(rows):
    model = GLM.from_formula("spread ~ x", rows, family=families.Poisson())
    quasi = model.fit(scale="X2")
    found = am.spam("spread ~ x", rows, family="poisson").fit()
    assert found.scale == pytest.approx(quasi.scale, rel=1e-5)
    assert_same(am.spam("spread ~ x", rows, family="poisson", scale=1).fit(), model.fit())
    assert_same(am.spam("spread ~ x", rows, family="quasipoisson").fit(), quasi)


def test_quasibinomial_always_has_a_dispersion(rows):
    theirs = GLM.from_formula("binary ~ x", rows, family=families.Binomial()).fit(scale="X2")
    assert_same(am.spam("binary ~ x", rows, family="quasibinomial").fit(), theirs)


def test_an_offset_serves_new_rows(rows):
    offset = np.log(rows["small"])
    theirs = GLM.from_formula("count ~ x", rows, family=families.Poisson(), offset=offset).fit()
    ours = am.spam("count ~ x", rows, family="poisson", offset=offset, scale=1).fit()
    assert_allclose(ours.predict(rows, offset=offset), theirs.fittedvalues, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:The .* link function does not respect")
@pytest.mark.parametrize("link", [families.links.Log, families.links.Identity])
def test_bounded_binomial_links_reach_the_optimum(link, rows):
    from scipy.optimize import LinearConstraint, minimize

    family = families.Binomial(link())
    ours = am.spam("binary ~ x", rows, family=family).fit()
    assert_allclose(
        ours.params, GLM.from_formula("binary ~ x", rows, family=family).fit().params, 1e-4
    )

    # Here the best probability is one at the largest x.
    x = np.column_stack([np.ones(300), rows["x"][:300]])
    y = np.random.default_rng(1).random(300) < 0.7 + 0.6 * x[:, 1]
    ours = am.spam("y ~ x", {"x": x[:, 1], "y": y}, family=family).fit()

    def deviance(params):
        chance = family.link.inverse(x @ params).clip(1e-12, 1 - 1e-12)
        return -2 * np.log(np.where(y, chance, 1 - chance)).sum()

    inside = LinearConstraint(x, *family.link(np.array([1e-9, 1 - 1e-9])))
    best = minimize(deviance, [family.link(0.5), 0], constraints=inside, method="SLSQP", tol=1e-12)
    assert ours.converged
    assert ours.deviance == pytest.approx(best.fun, abs=1e-2)


@pytest.mark.parametrize("value", [0, 1])
def test_a_binomial_response_of_one_class_is_refused(value, rows):
    with pytest.raises(am.DataError, match="one class"):
        am.spam("y ~ s(x)", rows.assign(y=value), family="binomial")
