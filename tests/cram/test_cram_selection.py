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
def test_the_default_beats_the_penalised_fit(draw, penalty, smooth):
    data, mean = draw(responses=10)
    model = am.cram(f'matches("^y") ~ {smooth}', data, penalty=penalty)
    fit = model.fit()
    assert fit.relax == 1 and fit.ranks.tolist() == [1, 1, 0, 0, 0]
    assert excess(fit.predict(), mean) < 0.6 * excess(model.fit(relax=0).predict(), mean)
    assert_allclose(model.fit(fit.lam, relax=1).predict(), fit.predict(), atol=0.05)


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


def test_the_default_predicts_from_spectra_as_well_as_straight_lines():
    meat = am.datasets.load("tecator")
    train, test = meat[meat.index % 4 < 3], meat[meat.index % 4 == 3]
    errors = []
    for smooth in "s(.)", 's(., bs="linear")':
        fit = am.cram(f"water + fat + protein ~ {smooth}", train).fit()
        errors.append(excess(fit.predict(test) / fit.scales, test.iloc[:, :3] / fit.scales))
    assert errors[0] < errors[1] < 0.1


def test_yeast_has_a_low_rank_and_few_terms(real_data):
    fit = am.cram('matches("^alpha") ~ s(.)', real_data("yeast")).fit()
    assert 3 <= fit.rank <= 6 and len(fit.active) < 30


def test_a_given_rank_is_kept_and_the_evidence_points_to_the_true_one(draw):
    data, mean = draw(responses=8)
    model = am.cram(ALL, data)
    fits = [model.fit(rank=rank) for rank in range(5)]
    assert [fit.rank for fit in fits] == [0, 1, 2, 3, 4]
    assert np.argmin([excess(fit.predict(), mean) for fit in fits]) == 2
    assert model.fit(rank=1, sparse=False).rank == 1
    table = model.fit().rank_evidence
    assert table.probability[2] > 0.5 and table.loss[1] > 0.05 > 0.002 > table.loss[2]
    assert "log evidence" in str(fits[1].summary())


def test_the_averaged_fit_has_no_zeros_and_is_near_the_default(data):
    model = am.cram(ALL, data)
    fit, averaged = model.fit(), model.fit(sparse=False)
    assert len(averaged.active) > len(fit.active)
    assert excess(fit.predict(), averaged.predict()) < 0.01
    assert (fit.inclusion > 0.5).tolist() == [True, True, False, False, False]


def test_copied_rows_are_not_taken_for_evidence(draw):
    data = draw(rows=60, responses=6)[0]
    once, thrice = (am.cram(ALL, pd.concat([data] * times)).fit() for times in (1, 3))
    assert (thrice.rank, thrice.active) == (once.rank, once.active)


def test_rows_with_some_responses_missing_count_for_the_others(draw):
    data, mean = draw(responses=6)
    lacking = np.random.default_rng(1).random(mean.shape) < 0.3
    gaps = data.assign(**data[mean.columns].mask(lacking))
    fit, dropped = (am.cram(ALL, gaps, missing=how).fit() for how in ("auto", "drop"))
    assert fit.counts.tolist() == (~lacking).sum(axis=0).tolist()
    assert (fit.rank, fit.active) == (2, ["s(x0)", "s(x1)"])
    whole = excess(am.cram(ALL, data).fit().predict(), mean)
    assert excess(fit.predict(data), mean) < min(2 * whole, excess(dropped.predict(data), mean) / 3)
    assert_allclose((fit.resid**2).sum(), fit.ssr)


def test_gaps_in_a_linear_model_give_the_maximum_likelihood_estimate():
    rng = np.random.default_rng(0)
    x, first, second = rng.normal(size=(3, 4000))
    data = pd.DataFrame({"x": x, "y0": x + first, "y1": 0.8 * first + 0.6 * second - x})
    data.loc[data.y0 > 0.5, "y1"] = np.nan
    # Where gaps are nested, the likelihood factors into two regressions.
    seen, marginal = data.dropna(), np.polyfit(x, data.y0, 1)[::-1]
    given = np.linalg.lstsq(seen[["x", "y0"]].assign(one=1), seen.y1, rcond=None)[0]
    fit = am.cram("y0 + y1 ~ x", data).fit()
    assert_allclose(fit.params.y1, given[[2, 0]] + given[1] * marginal, atol=0.02)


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
    for seed in range(8):
        data, mean = draw(seed, responses=6)
        table = am.cram(ALL, data).fit().get_prediction().summary_frame()
        covered.append((table["mean_ci_lower"] < mean) & (mean < table["mean_ci_upper"]))
    assert 0.93 < np.mean(covered) < 0.985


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


def test_a_fit_that_has_not_settled_says_so(data, monkeypatch):
    assert am.cram(ALL, data).fit().converged
    monkeypatch.setattr("addmod.models.cram.latent._MOST_STEPS", 2)
    with pytest.warns(am.ConvergenceWarning, match="still moving"):
        fit = am.cram(ALL, data).fit()
    assert not fit.converged and "stopped short" in str(fit.summary())


@pytest.mark.parametrize("seed", range(3))
def test_gaps_beside_responses_that_have_no_noise_do_not_blow_up(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(150, 6))).add_prefix("x")
    data = data.assign(y0=data.x0 - data.x1, y1=np.exp(data.x2 / 3), x6=data.x0 + data.x3)
    data = data.assign(y2=data.x3 + data.x4**2, y3=data.x4**2 - data.x5)
    mean = data.filter(like="y")
    data.loc[:24, ["y2", "y3", "x4", "x5"]] = np.nan
    fit = am.cram(ALL, data).fit()
    assert (fit.rsquared > 0.99).all()
    assert (fit.predict().abs().max() < 3 * mean.abs().max()).all()


def test_intervals_allow_for_a_curve_too_faint_to_fit(draw):
    covered = []
    for seed in range(8):
        data, mean = draw(seed, responses=8)
        faint = np.outer(np.cos(3 * np.pi * data["x3"]), np.tile([0.2, -0.2], 4))
        data[mean.columns] += faint
        ends = am.cram(ALL, data).fit().get_prediction().conf_int()
        covered.append((ends["lower"] < mean + faint) & (mean + faint < ends["upper"]))
    assert 0.91 < np.mean(covered) < 0.98
