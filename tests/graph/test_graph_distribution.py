import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import addmod as am
from addmod.copula.margins import fit_margins

RNG = np.random.default_rng(0)
SAMPLES = {
    "lognormal": np.exp(3 * RNG.normal(size=400)),
    "cauchy": RNG.standard_cauchy(400),
    "mostly zero": np.maximum(RNG.normal(size=400) - 1.2, 0),
    "counts": RNG.poisson(30, 400).astype(float),
    "binary": np.arange(400.0) % 2,
    "three rows": np.array([1.0, 2.0, 7.0]),
    "tiny": RNG.normal(size=50) * 1e-200,
    "huge": RNG.normal(size=50) * 1e200,
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_margin_is_increasing_and_reports_its_own_slope(name):
    margins = fit_margins(SAMPLES[name][None], "spearman")
    knots = margins.knots[0]
    width = np.ptp(knots)
    ends = np.concatenate([[knots[0] - width], knots, [knots[-1] + width]])
    points = np.linspace(ends[:-1], ends[1:], 12, axis=1)[:, 1:-1]
    step = 1e-5 * np.diff(ends).repeat(10)
    points = points.reshape(1, -1)
    scores, log_slopes = margins.scores(points)
    assert (np.diff(scores) > 0).all()
    rise = margins.scores(points + step)[0] - margins.scores(points - step)[0]
    np.testing.assert_allclose(np.log(rise / (2 * step)), log_slopes, atol=1e-4)


@pytest.mark.parametrize("name", ["cauchy", "tiny", "huge"])
def test_a_margin_has_an_exact_inverse(name):
    margins = fit_margins(SAMPLES[name][None], "spearman")
    scores = np.linspace(-5, 5, 301)[None]
    np.testing.assert_allclose(margins.scores(margins.values(scores))[0], scores, atol=1e-9)


@pytest.mark.parametrize("method", ["spearman", "truncated", "pearson"])
@pytest.mark.parametrize("diagonal", [False, True])
def test_the_density_integrates_to_one(chain, method, diagonal):
    frame = np.exp(chain(200, 2, 0.7) / 2)
    results = am.graph("~ .", frame, method=method, penalize_diagonal=diagonal).fit(0.2)
    axis = 1 + np.sinh(np.linspace(-7, 8, 700)) / 4
    grid = pd.DataFrame({"x0": axis.repeat(700), "x1": np.tile(axis, 700)})
    density = np.exp(results.logpdf(grid).to_numpy()).reshape(700, 700)
    assert integrate.trapezoid(integrate.trapezoid(density, axis), axis) == pytest.approx(
        1, abs=2e-3
    )


def test_the_pearson_density_is_multivariate_normal(chain):
    frame = chain(100, 4) * [1, 10, 0.1, 3] + 5
    results = am.graph("~ .", frame, method="pearson").fit(0)
    expected = stats.multivariate_normal(frame.mean(), frame.cov(ddof=0)).logpdf(frame)
    np.testing.assert_allclose(results.logpdf(frame), expected, atol=1e-6)


def test_the_density_of_new_rows_is_near_the_truth(chain):
    results = am.graph("~ .", np.exp(chain(2000, 5))).fit()
    normal = chain(5000, 5, seed=1)
    covariance = 0.5 ** np.abs(np.subtract.outer(range(5), range(5)))
    truth = stats.multivariate_normal(cov=covariance).logpdf(normal) - normal.sum(axis=1)
    assert 0 < (truth - results.logpdf(np.exp(normal))).mean() < 0.06


def test_transform_gives_normal_scores_row_by_row(chain):
    frame = np.exp(chain(500, 3)).set_axis(np.arange(500) // 2)
    results = am.graph("~ .", frame).fit()
    scores = results.transform(frame)
    assert np.abs(scores - stats.norm.ppf(frame.rank() / 501)).mean(axis=None) < 0.03
    part = frame.iloc[[7, 3], ::-1].assign(spare="a")
    pd.testing.assert_frame_equal(results.transform(part), scores.iloc[[7, 3]])


def test_missing_values_stay_in_place_and_outliers_stay_finite(chain):
    results = am.graph("~ .", chain(100, 2)).fit()
    rows = pd.DataFrame({"x0": [np.nan, 1e12, 0.0], "x1": 0.0})
    assert results.transform(rows).isna().sum().tolist() == [1, 0]
    assert np.isfinite(results.logpdf(rows)).tolist() == [False, True, True]


@pytest.mark.parametrize("diagonal", [False, True])
def test_samples_have_the_fitted_margins_and_dependence(chain, diagonal):
    frame = np.exp(chain(1000, 4))
    results = am.graph("~ .", frame, penalize_diagonal=diagonal).fit(0.2)
    sample = results.sample(20_000)
    covariance = np.linalg.inv(results.precision)
    np.testing.assert_allclose(
        results.transform(sample).cov(), covariance / covariance[0, 0], atol=0.04
    )
    assert all(stats.ks_2samp(sample[name], frame[name])[0] < 0.03 for name in frame)
    assert sample.min(axis=None) > 0
    pd.testing.assert_frame_equal(results.sample(5, seed=1), results.sample(5, seed=1))
    assert not results.sample(5, seed=1).equals(results.sample(5, seed=2))


def test_samples_keep_levels_dates_and_a_mass_at_zero(chain):
    latent = chain(500, 4)
    frame = pd.DataFrame(
        {
            "amount": np.maximum(latent["x0"] - 0.5, 0),
            "item": pd.cut(latent["x1"], [-9, -1, 0, 9], labels=["low", "mid", "high"]),
            "flag": latent["x2"] > 1,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(100 * latent["x3"], "D"),
        }
    )
    results = am.graph("~ .", frame).fit()
    sample = results.sample(10_000)
    assert (sample["amount"] == 0).mean() == pytest.approx((frame["amount"] == 0).mean(), abs=0.02)
    assert (sample["item"] == "mid").mean() == pytest.approx(
        (frame["item"] == "mid").mean(), abs=0.02
    )
    assert sample["flag"].dtype == bool
    assert sample["day"].dtype.kind == "M"
    assert np.isfinite(results.logpdf(sample)).all()
    assert len(results.plot_transformations().axes) == 4
