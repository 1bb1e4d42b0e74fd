import numpy as np
import pandas as pd
import pytest
from statsmodels.multivariate.cancorr import CanCorr

import addmod as am


@pytest.fixture(scope="module")
def confounded(blocks):
    def draw(rows, count, seed=0):
        age, sex = np.random.default_rng([seed, 1]).uniform(-2, 2, (2, rows))
        data = blocks(rows, count, seed).add(age + np.sign(sex), axis=0)
        return data.assign(age=age, sex=np.where(sex > 0, "f", "m"))

    return draw


def test_lines_give_classical_partial_cca(confounded):
    data = confounded(90, 3).assign(y0=lambda d: d.y0 + d.x1, y2=lambda d: d.y2 - d.x0 / 2)
    built = am.cca('matches("^y") ~ .', data, adjust="age + sex")
    results = built.fit(np.inf, relax=1, n_components=2)
    z, values = np.column_stack([np.ones(90), data.age, data.sex == "f"]), data.iloc[:, :6]
    residuals = values - z @ np.linalg.lstsq(z, values, rcond=None)[0]
    classical = CanCorr(residuals.filter(like="y"), residuals.filter(like="x")).cancorr
    np.testing.assert_allclose(results.training_correlations, classical[:2], atol=1e-5)
    np.testing.assert_allclose(z.T @ results.transform(data).left, 0, atol=1e-8)


def test_curves_do_not_find_the_product_of_two_covariates(model, confounded):
    data = confounded(1500, 3)
    assert model(data).fit().correlations[1] > 0.8
    assert model(data, adjust="s(age) + sex").fit().correlations[1] < 0.1


def test_a_link_is_found_under_confounding_and_saved(model, confounded, tmp_path):
    data = confounded(700, 8).assign(y1=lambda d: np.abs(d.x2) + d.age + (d.y1 - d.age) / 5)
    data.loc[0, "age"] = np.nan
    results = model(data[:200], adjust="s(age) + sex").fit()
    assert results.active == ["s(y1)", "s(x2)"]
    assert results.permutation_test(9).pvalue == 0.1
    left, right = results.transform()
    assert left[1].corr(right[1]) == pytest.approx(results.training_correlations[1], abs=1e-3)
    results.save(tmp_path / "fit.addmod")
    loaded = am.load(tmp_path / "fit.addmod")
    assert "s(age) + sex" in str(loaded.summary())
    new = loaded.transform(data)
    pd.testing.assert_frame_equal(new.right[:200], right)
    assert new.left[1][200:].corr(new.right[1][200:]) > 0.9


def test_the_order_of_rows_changes_nothing(model, confounded):
    data = confounded(170, 3)
    both = data, data.sample(frac=1, random_state=0)
    tests = [model(each, adjust="s(age) + sex").fit(1.3).permutation_test(5) for each in both]
    pd.testing.assert_series_equal(*tests)


def test_the_permutation_test_holds_its_level_given_covariates(model, confounded):
    pvalues = []
    for seed in range(100):
        data = confounded(60, 3, seed)
        data.iloc[:, :6] = np.exp(data.iloc[:, :6] / 2)
        results = model(data, ", k=4", adjust="s(age) + sex").fit(1.3, folds=3)
        pvalues.append(results.permutation_test(9, seed=seed).pvalue)
    assert 0.03 < np.mean(np.array(pvalues) <= 0.1) < 0.19
    assert np.mean(pvalues) == pytest.approx(0.55, abs=0.08)


def test_a_plain_factor_among_smooths_names_both_readings(confounded):
    data = confounded(60, 2)
    with pytest.raises(am.FormulaError, match=r'adjust="sex".*s\(sex\)'):
        am.cca("s(y0) ~ s(x0) + sex", data)
    assert "sex" in am.cca("s(y0) + s(y1) ~ sex", data).fit(2).active


def test_a_side_that_the_covariates_fix_is_refused(confounded):
    data = confounded(60, 2).assign(months=lambda d: 12 * d.age)
    with pytest.raises(am.DataError, match="fixed by adjust"):
        am.cca("s(y0) ~ months", data, adjust="age")
    constant = am.cca("s(y0) ~ months + s(x0) + s(x1)", data.assign(x1=1.0), adjust="age")
    assert constant.fit(3).active == ["s(y0)", "s(x0)"]
