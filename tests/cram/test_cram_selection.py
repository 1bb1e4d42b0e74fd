"""What the default fit finds, and what it does not depend on."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import addmod as am

ALL = 'matches("^y") ~ s(.)'


def excess(fitted, mean):
    return ((fitted - mean.to_numpy()) ** 2).mean(axis=None)


def test_two_shared_curves_give_rank_two_and_half_the_risk_of_separate_fits(draw):
    ours = separate = 0.0
    for seed in range(3):
        data, mean = draw(seed, responses=12)
        fit = am.cram(ALL, data).fit()
        assert (fit.rank, fit.active) == (2, ["s(x0)", "s(x1)"])
        apart = [am.spam(f'{name} ~ s(matches("^x"))', data).fit().predict() for name in mean]
        ours += excess(fit.predict(), mean)
        separate += excess(np.column_stack(apart), mean)
    assert ours < separate / 2


@pytest.mark.parametrize("smooth", ["s(.)", 's(., bs="loclin")'])
def test_the_refit_undoes_shrinkage(draw, penalty, smooth):
    data, mean = draw(responses=10)
    model = am.cram(f'matches("^y") ~ {smooth}', data, penalty=penalty)
    fit = model.fit()
    assert fit.relax == 1 and fit.ranks.tolist() == [1, 1, 0, 0, 0]
    assert excess(fit.predict(), mean) < 0.6 * excess(model.fit(relax=0).predict(), mean)
    assert_allclose(model.fit(fit.lam, relax=1).predict(), fit.predict(), atol=0.02)


def test_two_curves_of_one_covariate_are_told_apart(draw, penalty):
    data, rng = draw(responses=10)[0].filter(like="x"), np.random.default_rng(3)
    angle = 2 * np.pi * data["x0"]
    y = np.column_stack([np.sin(angle), np.cos(angle)]) @ rng.normal(size=(2, 10))
    data = data.join(pd.DataFrame(y + rng.normal(size=y.shape)).add_prefix("y"))
    assert am.cram(ALL, data, penalty=penalty).fit().ranks.tolist() == [2, 0, 0, 0, 0]


def test_correlated_noise_is_not_taken_for_a_curve(draw, penalty):
    data, mean = draw(responses=10)
    noise = data[mean.columns] - mean
    data[mean.columns] = noise.add(2 * noise.pop("y0"), axis=0).assign(y0=noise["y1"])[mean.columns]
    assert am.cram(ALL, data, penalty=penalty).fit().rank == 0


def test_two_curves_are_found_among_many_covariates(draw):
    fit = am.cram(ALL, draw(rows=120, covariates=120, responses=10)[0]).fit()
    assert (fit.rank, fit.active) == (2, ["s(x0)", "s(x1)"])


def test_more_responses_than_rows(draw, penalty):
    fit = am.cram(ALL, draw(rows=50, responses=80)[0], penalty=penalty).fit()
    assert (fit.rank, fit.active) == (2, ["s(x0)", "s(x1)"])


def test_the_refit_predicts_from_nearly_collinear_spectra():
    meat = am.datasets.load("tecator").iloc[:, np.r_[:3, 3:103:3]]
    train, test = meat[meat.index % 4 < 3], meat[meat.index % 4 == 3]
    fit = am.cram("water + fat + protein ~ s(.)", train).fit(0.01, relax=1)
    assert excess(fit.predict(test) / fit.scales, test.iloc[:, :3] / fit.scales) < 0.2


def test_compressed_rows_give_the_fit_of_the_rows(draw, monkeypatch):
    data = draw(rows=5000, covariates=3)[0].assign(w=lambda d: 1 + d.x2)
    formula = 'matches("^y") ~ s(x0) + s(x1) + x2'
    compressed = am.cram(formula, data, weights="w").fit()
    monkeypatch.setattr("addmod.models.cram.responses._ROWS_TO_COMPRESS", np.inf)
    plain = am.cram(formula, data, weights="w").fit()
    assert compressed.rank == plain.rank == 2
    assert_allclose(compressed.predict(), plain.predict(), atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"lam": 0.15}])
def test_units_and_orders_do_not_matter(data, penalty, options):
    fit = am.cram(ALL, data, penalty=penalty).fit(**options)
    units = pd.Series([1e6, 1e-5, 1, 3], ["y0", "y1", "y2", "y3"])
    changed = data.assign(**(data[units.index] + 50) * units, x0=data["x0"] * 1e4 - 7)
    changed = changed.sample(frac=1, random_state=0).iloc[:, ::-1]
    other = am.cram(ALL, changed, penalty=penalty).fit(**options)
    assert other.lam == pytest.approx(fit.lam) and other.active == fit.active[::-1]
    restored = (other.predict() / units - 50).loc[data.index, units.index]
    assert_allclose(restored, fit.predict(), atol=1e-4)
    assert_allclose(other.loadings.loc[units.index], fit.loadings, atol=1e-4)
    assert_allclose(other.singular_values, fit.singular_values, atol=1e-4)


def test_the_number_of_jobs_does_not_matter(data, penalty):
    model = am.cram(ALL, data, penalty=penalty)
    pd.testing.assert_frame_equal(model.fit(n_jobs=1).predict(), model.fit(n_jobs=2).predict())


@pytest.mark.parametrize("criterion", ["gcv", "cp", "aic", "bic", "ebic"])
def test_each_criterion_gives_a_fair_penalised_fit(draw, penalty, criterion):
    data, mean = draw()
    fit = am.cram(ALL, data, penalty=penalty).fit(criterion=criterion)
    assert fit.relax == 0 and excess(fit.predict(), mean) < 0.3 * mean.var().mean()


def test_kept_terms_stay_outside_the_rank(draw, penalty):
    data, mean = draw(responses=6)
    fit = am.cram('matches("^y") ~ s(x0, keep=True) + s(.)', data, penalty=penalty).fit()
    assert (fit.rank, fit.active) == (1, ["s(x0)", "s(x1)"])
    assert excess(fit.predict(), mean) < 0.07


def test_bands_and_intervals_hold_their_level(draw):
    covered = []
    for seed in range(4):
        data, mean = draw(seed, responses=6)
        table = am.cram(ALL, data).fit().get_prediction().summary_frame()
        covered.append((table["mean_ci_lower"] < mean) & (mean < table["mean_ci_upper"]))
    assert np.mean(covered) > 0.94


def test_tests_and_stability_pick_out_the_true_terms(data):
    fit = am.cram(ALL, data).fit()
    assert (fit.inference()["pvalue"][fit.norms.index] < 0.05).tolist() == [1, 1, 0, 0, 0]
    assert "coef" in fit.inference(response="y0")
    assert fit.stability(pairs=4)["frequency"].tolist() == [1, 1, 0, 0, 0]


def test_the_urine_data_run_with_the_joint_penalty_and_local_linear_smoothers(real_data):
    responses = "pigment_creatinine + phosphate + phosphorus + creatinine + choline"
    formula = f'{responses} ~ s(matches("^(group|volume|gravity)$"), bs="loclin")'
    fit = am.cram(formula, real_data("urine45")).fit()
    assert fit.converged and 1 <= fit.rank < 5 and fit.rsquared.mean() > 0.4
