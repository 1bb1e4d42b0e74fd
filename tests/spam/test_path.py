import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import addmod as am
from addmod.engine import backfit
from tests.spam.reference import orthonormal, penalised_block, simulate, smooths, spline_block


def path_violation(model, path, blocks, mean=lambda eta: eta, weights=None):
    """The worst error in the group lasso's optimality conditions, as a share of lambda."""
    y, worst = model.frame.response[0], 0.0
    weights = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    basis = model._basis
    for solution in path._at.args[1]:
        coefs = np.zeros((1, basis.width))
        coefs[:, basis.positions(basis.with_fixed(solution.terms))] = solution.coefs
        parts = [basis.values(np.array([j]), coefs, model.frame)[0] for j in range(len(basis) + 1)]
        score = weights * (y - mean(sum(parts)))
        for block, part in zip(blocks, parts):
            gradient, beta = block.T @ score, block.T @ (weights * part)
            if beta.any():
                error = np.linalg.norm(gradient - solution.lam * beta / np.linalg.norm(beta))
            else:
                error = np.linalg.norm(gradient) - solution.lam
            worst = max(worst, error / solution.lam)
    return worst


@pytest.mark.parametrize(
    ("n", "p", "skewed", "correlation"),
    [
        (200, 8, False, 0.5),
        (100, 60, True, 0.7),
        (150, 6, True, 0.99),
        (600, 400, False, 0.2),
        (6000, 5, True, 0.5),
    ],
)
def test_every_point_is_optimal_to_one_percent(n, p, skewed, correlation):
    data = simulate(n, p, skewed=skewed, correlation=correlation)
    model = am.spam("y ~ s(., k=6, fx=True) - signal", data)
    path = model.path(nlam=25, min_ratio=0.01)
    blocks = [spline_block(data[f"x{j}"].to_numpy(), 6) for j in range(p)]
    assert path.converged.all()
    assert path_violation(model, path, blocks) < 0.01


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_other_families_are_optimal_with_weights(family):
    data, rng = simulate(400, 12), np.random.default_rng(1)
    mean = expit if family == "binomial" else np.exp
    data["y"] = (
        rng.binomial(1, expit(data.signal))
        if family == "binomial"
        else rng.poisson(np.exp(data.signal / 2))
    )
    weights = rng.uniform(0.5, 3, len(data))
    model = am.spam("y ~ s(., k=5, fx=True) - signal", data, family=family, weights=weights)
    blocks = [spline_block(data[f"x{j}"].to_numpy(), 5, weights) for j in range(12)]
    assert path_violation(model, model.path(nlam=20, min_ratio=0.01), blocks, mean, weights) < 0.01


@pytest.mark.parametrize("lam", [0.3, 0.03])
def test_penalised_splines_match_cvxpy(lam):
    data = simulate(120, 4, skewed=True, correlation=0.8)
    intercept, fitted, penalty, parts = cp.Variable(), 0, 0, []
    for j in range(4):
        columns, roughness = penalised_block(data[f"x{j}"].to_numpy(), 8, 4.5)
        values, vectors = np.linalg.eigh(roughness)
        root, beta = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T, cp.Variable(7)
        penalty += cp.sum_squares(root @ beta) / 2 + lam * cp.norm(cp.hstack([beta, root @ beta]))
        parts.append(columns @ beta)
        fitted += parts[-1]
    cp.Problem(
        cp.Minimize(cp.sum_squares(data.y.to_numpy() - intercept - fitted) / 240 + penalty)
    ).solve()
    results = am.spam("y ~ " + smooths(4, ", k=8, df=4.5"), data).fit(lam=lam)
    expected = np.array([part.value for part in parts]).T
    np.testing.assert_allclose(results.predict(which="terms"), expected, atol=2e-3)


def test_factors_offsets_and_kept_terms_match_cvxpy():
    data, rng = simulate(150, 4), np.random.default_rng(2)
    data["g"], data["w"] = rng.choice(list("abcd"), 150), rng.uniform(0.2, 2, 150)
    data["y"] += data.g == "b"
    w = data.w.to_numpy()
    blocks = [spline_block(data[name].to_numpy(), 5, w) for name in ("x0", "x1")]
    blocks.append(orthonormal(pd.get_dummies(data.g).to_numpy(float), w)[0])
    betas, fixed = [cp.Variable(block.shape[1]) for block in blocks], cp.Variable(2)
    fitted = (
        fixed[0]
        + fixed[1] * data.x2.to_numpy()
        + data.x3.to_numpy()
        + sum(b @ v for b, v in zip(blocks, betas))
    )
    loss = w / w.sum() @ cp.square(data.y.to_numpy() - fitted) / 2
    cp.Problem(cp.Minimize(loss + 0.15 * (cp.norm(betas[1]) + cp.norm(betas[2])))).solve()
    formula = "y ~ s(x0, k=5, fx=True, keep=True) + s(x1, k=5, fx=True) + s(g) + x2 + offset(x3)"
    results = am.spam(formula, data, weights="w").fit(lam=0.15)
    np.testing.assert_allclose(results.fittedvalues, fitted.value, atol=1e-3)
    np.testing.assert_allclose(results.params, fixed.value, atol=1e-3)


@pytest.mark.parametrize("n", [150, 5000])
def test_lambda_zero_is_least_squares(n):
    data = simulate(n, 4, skewed=True, correlation=0.95)
    columns = sm.add_constant(
        np.hstack([spline_block(data[f"x{j}"].to_numpy(), 7) for j in range(4)])
    )
    results = am.spam("y ~ " + smooths(4, ", k=7, fx=True"), data).fit(lam=0)
    np.testing.assert_allclose(
        results.fittedvalues, sm.OLS(data.y, columns).fit().fittedvalues, atol=1e-6
    )
    np.testing.assert_allclose(results.edf, 6)


def test_a_supplied_grid_in_any_order_gives_the_automatic_answer():
    model = am.spam("y ~ " + smooths(6), simulate())
    path = model.path(nlam=20)
    lams = path.lams[[12, 3, 19, 7]]
    np.testing.assert_allclose(model.path(lams).norms.loc[lams], path.norms.loc[lams], atol=5e-3)
    np.testing.assert_allclose(model.fit(lam=lams[0]).norms, path.at(lams[0]).norms, atol=1e-6)
    assert not path.norms.iloc[0].any()
    assert path.norms.iloc[1].any()


def test_risk_follows_its_formulas():
    data = simulate()
    model = am.spam("y ~ x5 + " + smooths(5, ", df=3"), data)
    path = model.path(nlam=12)
    lam = path.lams[4]
    row, results = path.risk.loc[lam], path.at(lam)
    rss, df = (results.resid**2).sum(), 2 + 3 * len(results.active)
    assert row.df == pytest.approx(df)
    assert row.gcv == pytest.approx(rss / 200 / (1 - df / 200) ** 2, rel=2e-3)
    assert row.bic == pytest.approx(200 * np.log(rss / 200) + np.log(200) * df, abs=0.5)
    noise = (row.cp - row.deviance / 200) * 200 / (2 * df)
    assert noise == pytest.approx(path.risk.eval("deviance / (200 - df)")[path.risk.gcv.idxmin()])


@pytest.mark.parametrize("criterion", ["cp", "gcv", "aic", "bic", "ebic"])
def test_a_criterion_picks_its_least_value_also_with_more_columns_than_rows(criterion):
    results = am.spam("y ~ s(.) - signal", simulate(120, 150)).fit(criterion=criterion)
    assert results.relax == 0
    assert results.lam == results.risk[criterion].idxmin()
    assert "s(x2)" in results.active


def test_the_grid_is_extended_past_its_end():
    data = simulate(300, 3)
    data["y"] = 1e4 * data.x0 + np.sin(2 * data.x1) + 0.1 * (data.y - data.signal)
    model = am.spam("y ~ " + smooths(3), data)
    assert "s(x1)" in model.fit(criterion="bic").active
    assert model.fit().norms["s(x1)"] > 0.5


def test_a_shortfall_warns_with_numbers(monkeypatch):
    monkeypatch.setattr(backfit, "_MOST_SWEEPS", 1)
    model = am.spam("y ~ " + smooths(6), simulate(correlation=0.99))
    with pytest.warns(am.ConvergenceWarning, match=r"stopped short at \d+ of 10 lambdas"):
        assert not model.path(nlam=10).converged.all()


def test_nearly_collinear_spectra_converge():
    model = am.spam("fat ~ s(.) - water - protein", am.datasets.load("tecator"))
    assert model.path().converged.all()
    assert model.fit().rsquared > 0.95
