"""Held-out scores, against scikit-learn and in simulation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import metrics
from sklearn.model_selection import KFold

import addmod as am


def table(rows, seed):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.uniform(0.2, 1, (rows, 4)), columns=["a", "b", "w", "years"])
    eta = np.sin(6 * data.a) + data.b - 0.5
    return data.assign(
        y=eta + random.normal(size=rows),
        yes=random.binomial(1, expit(2 * eta)),
        count=random.poisson(data.years * np.exp(eta)),
        kind=np.digitize(eta + random.normal(size=rows) / 2, [-0.7, 0.3]) * 10,
        site=np.arange(rows) // 10,
    )


TRAIN, TEST = table(400, 0), table(300, 1)


def fit(left, family, right="s(a) + s(b)", **options):
    return am.spam(f"{left} ~ {right}", TRAIN, family=family, **options).fit()


def test_binary_scores_match_scikit_learn():
    results = fit("yes", "binomial", weights="w")
    found, chance = results.validate(TEST), results.predict(TEST)
    scores, given = found.scores.estimate, {"sample_weight": TEST.w}
    assert_allclose(scores["auc"], metrics.roc_auc_score(TEST.yes, chance, **given))
    assert_allclose(scores["brier"], metrics.brier_score_loss(TEST.yes, chance, **given))
    assert_allclose(scores["deviance"], 2 * metrics.log_loss(TEST.yes, chance, **given))
    linear = sm.add_constant(results.predict(TEST, "linear").to_numpy())
    peer = sm.GLM(TEST.yes, linear, sm.families.Binomial(), var_weights=TEST.w).fit()
    assert_allclose(scores["calibration_slope"], peer.params.iloc[1], rtol=1e-5)
    assert found.scores.null["auc"] == pytest.approx(0.5)
    roc = found.roc()
    assert_allclose(metrics.auc(roc.false_positive, roc.true_positive), scores["auc"])
    assert len(found.plot().axes) == 3


def test_other_scores_match_scikit_learn():
    results = fit("y", "gaussian")
    scores, mean = results.validate(TEST).scores, results.predict(TEST)
    assert_allclose(scores.estimate["rmse"] ** 2, metrics.mean_squared_error(TEST.y, mean))
    assert_allclose(scores.estimate["explained"], metrics.r2_score(TEST.y, mean))
    assert_allclose(scores.null["rmse"], TEST.y.std(ddof=0))

    results = fit("count", "poisson", "s(a) + s(b) + offset(log(years))")
    found = results.validate(TEST)
    flat = TEST.years * TEST["count"].sum() / TEST.years.sum()
    peer = [metrics.mean_poisson_deviance(TEST["count"], m) for m in (results.predict(TEST), flat)]
    assert_allclose(found.scores.loc["deviance", ["estimate", "null"]], peer)
    lift = found.lift()
    assert_allclose(
        2 * metrics.auc(lift.exposure, lift.response) - 1, found.scores.estimate["gini"]
    )

    results = fit("kind", "multinomial")
    scores, chances = results.validate(TEST).scores.estimate, results.predict(TEST)
    assert_allclose(scores["deviance"], 2 * metrics.log_loss(TEST.kind, chances))


@pytest.mark.parametrize(("left", "family"), [("yes", "binomial"), ("count", "poisson")])
def test_intervals_hold_the_score_of_the_population(left, family):
    results, population = fit(left, family), table(200 * 250, 2)
    truth = results.validate(population).scores.estimate
    tables = (results.validate(population[at::200]).scores for at in range(200))
    covered = np.mean([truth.between(each.lower, each.upper) for each in tables], axis=0)
    assert covered.min() >= 0.9
    assert 0.93 <= covered.mean() <= 0.97


def test_cross_validated_intervals_hold_the_score_of_the_fit():
    covered = []
    for seed in range(40):
        results = am.spam("y ~ s(a) + s(b) + s(w)", table(100, seed + 10)).fit()
        scores, truth = results.validate().scores, results.validate(table(5000, 3)).scores.estimate
        covered.append(truth.between(scores.lower, scores.upper))
    assert 0.88 <= np.mean(covered) <= 0.995


def test_copies_of_rows_in_groups_add_no_precision():
    results, twice = fit("y", "gaussian"), pd.concat([TEST, TEST]).rename_axis("id").reset_index()
    assert_allclose(results.validate(twice, groups="id").scores, results.validate(TEST).scores)


@pytest.mark.parametrize("options", [{}, {"lam": 0.1}, {"criterion": "bic"}])
def test_cross_validation_is_a_whole_new_fit_in_each_fold(options):
    errors, formula = np.zeros(len(TRAIN)), "y ~ s(a) + s(b) + s(w)" + " + ti(.)" * (not options)
    for train, test in KFold(3).split(TRAIN):
        fold = am.spam(formula, TRAIN.iloc[train]).fit(**options)
        errors[test] = TRAIN.y.iloc[test] - fold.predict(TRAIN.iloc[test])
    scores = am.spam(formula, TRAIN).fit(**options).validate(folds=KFold(3)).scores
    assert scores.estimate["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-6)


def test_cross_validation_keeps_the_groups_of_the_fit():
    found = am.spam("y ~ s(a)", TRAIN).fit(folds="site").validate()
    assert all(not set(TRAIN.site[a]) & set(TRAIN.site[b]) for a, b in found.splits)
    assert "within 40 groups" in str(found.summary())


def test_a_test_table_may_have_gaps_and_one_class(tmp_path):
    fit("I(yes + 1)", "binomial").save(tmp_path / "fit")
    results = am.load(tmp_path / "fit")
    cases = TEST[TEST.yes == 1].assign(a=lambda rows: rows.a.mask(rows.b > 0.9))
    found = results.validate(cases)
    assert found.nobs == cases.a.count()
    assert_allclose(found.scores.estimate["deviance"], -2 * np.log(results.predict(cases)).mean())
    assert np.isnan(found.scores.estimate["auc"])
    with pytest.raises(am.DataError, match="no training rows"):
        results.validate()
    with pytest.raises(am.DataError, match="knows only"):
        results.validate(TEST.assign(yes=2))
    with pytest.raises(am.DataError, match="'yes'"):
        results.validate(TEST.drop(columns="yes"))


@pytest.mark.parametrize("options", [{"test": TEST}, {"validate": True}])
def test_compare_gives_paired_differences(options):
    fits = {"b": fit("yes", "binomial", "s(b)"), "both": fit("yes", "binomial")}
    _, scores, differences = am.compare(fits | {"same": fits["b"]}, **options).tables
    rows = {name: cells for name, *cells in differences.data}
    estimate, lower, _, upper = (part.strip("()") for part in rows["auc"][0].split())
    assert 0 < float(lower) < float(estimate) < float(upper)
    assert rows["auc"][1] == "0"
    assert len(scores.data[0]) == 4
    with pytest.raises(am.OptionError, match="same response"):
        am.compare([fits["b"], fit("y", "gaussian")], **options)
