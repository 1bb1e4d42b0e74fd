import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import addmod as am
from tests.families.samples import table


def test_parametric_fit_is_the_maximum_of_the_likelihood():
    data = table(1000)
    data["y"] -= np.sin(3 * data["a"])
    data["y"] = (
        data["b"] + (data["y"] - data["b"] - 0.5 * (data["g"] == "v")) / data["share"] ** 0.5
    )

    def loss(p):
        spread = np.exp(p[2]) / data["share"] ** 0.5
        return -stats.t.logpdf(data["y"], np.exp(p[3]), p[0] + p[1] * data["b"], spread).sum()

    best = optimize.minimize(loss, [0, 1, -0.7, 1.4])
    results = am.spam("y ~ b", data, family="t", weights="share").fit()
    assert_allclose(results.params, best.x[:2], atol=1e-4)
    assert results.family.df == pytest.approx(np.exp(best.x[3]), rel=1e-2)
    assert results.llf == pytest.approx(-best.fun, abs=1e-4)
    assert_allclose(results.bse, np.sqrt(best.hess_inv.diagonal()[:2]), rtol=0.1)


def test_wild_responses_cost_little():
    risks = []
    for seed in range(20):
        data, random = table(400, seed), np.random.default_rng(seed + 100)
        truth = np.sin(3 * data["a"]) + data["b"]
        data["clean"] = truth + random.normal(0, 0.5, 400)
        data["wild"] = data["clean"] + (data.index < 20) * random.uniform(20, 1e4, 400)
        fits = (
            am.spam(f"{y} ~ s(a) + s(b) + s(c) + s(d)", data, family=family).fit()
            for y, family in (("wild", "t"), ("clean", "gaussian"))
        )
        risks.append([((fit.predict() - truth) ** 2).mean() for fit in fits])
    assert np.divide(*np.mean(risks, axis=0)) < 1.3


def test_units_do_not_matter(data):
    first, second = (
        am.spam("y ~ s(a) + s(b) + s(c)", own, family="t").fit().predict()
        for own in (data, data.assign(y=1e6 * data["y"] + 1e7))
    )
    assert_allclose(second, 1e6 * first + 1e7, rtol=1e-6)


def test_intervals_for_new_rows_have_heavy_tails():
    data, new = table(2000), table(20_000, seed=1)
    results = am.spam("y ~ s(a) + b + g", data, family="t").fit()
    ends = results.get_prediction(new).conf_int(obs=True, alpha=0.01)
    assert 0.985 < new["y"].between(ends["lower"], ends["upper"]).mean() < 0.995


@pytest.mark.parametrize("share", [0.9, 1.0])
def test_a_response_that_is_mostly_one_value_fits_that_value(share, data):
    own = data.assign(y=data["y"].mask(data.index < share * len(data), 2.0))
    results = am.spam("y ~ s(a) + b", own, family="t").fit()
    assert_allclose(results.predict(), 2, atol=1e-6)
    assert "Rows used" in str(results.summary())
