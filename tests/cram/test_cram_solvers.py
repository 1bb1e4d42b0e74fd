"""The penalised fits, against cvxpy, dense smoother matrices and simpler models."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import addmod as am
from addmod.models.cram import joint

ALL = 'matches("^y") ~ s(.)'


def curves(fit):
    """Term by row by response."""
    terms = fit.predict(which="terms")
    return np.array([terms[label].to_numpy() for label in fit.norms.index])


def spline_columns(x, k):
    """Orthonormal, centred natural splines on quantile knots."""
    from scipy.interpolate import CubicSpline

    knots = np.quantile(np.unique(x), np.linspace(0, 1, k))
    columns = CubicSpline(knots, np.eye(k), bc_type="natural")(x)[:, 1:]
    return np.linalg.qr(columns - columns.mean(axis=0))[0] * np.sqrt(len(x))


def cone_program(blocks, y, lam, penalty, fixed):
    cvxpy = pytest.importorskip("cvxpy")
    coefs = [cvxpy.Variable((block.shape[1], y.shape[1])) for block in blocks]
    fit = fixed @ cvxpy.Variable((fixed.shape[1], y.shape[1]))
    fit = fit + sum(block @ own for block, own in zip(blocks, coefs))
    stacks = [cvxpy.vstack(coefs)] if penalty == "joint" else coefs
    objective = cvxpy.sum_squares(y - fit) / (2 * len(y)) + lam * sum(map(cvxpy.normNuc, stacks))
    cvxpy.Problem(cvxpy.Minimize(objective)).solve(solver="CLARABEL")
    return fit.value


@pytest.mark.parametrize("lam", [0.3, 0.03])
@pytest.mark.parametrize("smooth", ["k=4, fx=True", 'bs="linear"'])
def test_matches_cvxpy_on_strongly_correlated_covariates(draw, penalty, smooth, lam):
    data = draw(rows=60, covariates=4, responses=3, overlap=4.0, noise=0.5)[0]
    assert data["x0"].corr(data["x1"]) > 0.9
    formula = f'y0 + y1 + y2 ~ x3 + s(matches("^x[012]"), {smooth})'
    fit = am.cram(formula, data, penalty=penalty, standardize=False).fit(lam)
    blocks = [spline_columns(data[f"x{j}"], 4 if "k" in smooth else 2) for j in range(3)]
    fixed = np.column_stack([np.ones(60), data["x3"]])
    expected = cone_program(blocks, data.filter(like="y").to_numpy(), lam, penalty, fixed)
    assert_allclose(fit.fittedvalues, expected, atol=3e-4)


def dense_smoother(x, linear):
    distance = (x - x[:, None]) / (1.06 * x.std(ddof=1) * len(x) ** -0.2)
    matrix = np.exp(-(distance**2) / 2)
    if linear:
        first, second = ((matrix * distance**power).sum(1, keepdims=True) for power in (1, 2))
        matrix = matrix * (second - distance * first)
    matrix /= matrix.sum(axis=1, keepdims=True)
    return matrix - matrix.mean(axis=0)


def shrunk(smooths, lam):
    left, values, right = np.linalg.svd(np.concatenate(smooths), full_matrices=False)
    values = np.maximum(values - lam * np.sqrt(smooths.shape[1]), 0)
    return ((left * values) @ right).reshape(smooths.shape)


@pytest.mark.parametrize("bs", ["kernel", "loclin"])
def test_local_smoothers_reach_the_fixed_point_of_dense_backfitting(draw, penalty, bs):
    data = draw(rows=120, covariates=3, overlap=1.5)[0]
    fit = am.cram(f'matches("^y") ~ s(., bs="{bs}")', data, penalty=penalty, standardize=False)
    fit = fit.fit(0.25)
    own, residual = curves(fit), fit.resid.to_numpy()
    smoothers = [dense_smoother(data[f"x{j}"].to_numpy(), bs == "loclin") for j in range(3)]
    smooths = smoothers @ (residual + own)
    groups = [smooths] if penalty == "joint" else smooths[:, None]
    assert fit.converged and own.any()
    assert_allclose(np.concatenate([shrunk(each, 0.25) for each in groups]), own, atol=3e-3)


@pytest.mark.parametrize("options", [{"lam": 0.1}, {"criterion": "gcv"}, {}])
def test_one_response_under_the_component_penalty_is_spam(data, options):
    formula = 'y0 ~ s(matches("^x"))'
    ours = am.cram(formula, data, penalty="component").fit(**options)
    spam = am.spam(formula, data).fit(**options)
    assert (ours.lam, ours.relax, ours.rank) == (spam.lam, spam.relax, 1)
    assert_allclose(ours.predict()["y0"], spam.predict(), atol=1e-12)
    pd.testing.assert_frame_equal(ours.effect("x0").iloc[:, 1:], spam.effect("x0"))


def test_one_response_under_the_joint_penalty_is_refitted_as_spam_is(data):
    assert am.cram('y0 ~ s(matches("^x"))', data).fit().active == ["s(x0)", "s(x1)"]


def test_no_penalty_gives_weighted_least_squares(data, penalty):
    weights = np.random.default_rng(1).uniform(0.2, 3, len(data))
    model = am.cram('matches("^y") ~ s(., bs="linear")', data, penalty=penalty, weights=weights)
    x, root = data.filter(like="x").assign(one=1).to_numpy(), np.sqrt(weights)[:, None]
    slopes = np.linalg.lstsq(x * root, data.filter(like="y") * root, rcond=None)[0]
    assert_allclose(model.fit(0).fittedvalues, x @ slopes, atol=1e-7)


def test_the_path_starts_empty_and_gains_rank(data, penalty):
    model = am.cram(ALL, data, penalty=penalty)
    path = model.path(nlam=12)
    ranks = [path.at(lam).rank for lam in (path.lams[0], 0.999 * path.lams[0], path.lams[-1])]
    assert ranks[0] == 0 < ranks[1] < ranks[2] == 4 and path.converged.all()
    assert_allclose(path.at(0.2).predict(), model.fit(0.2).predict(), atol=1e-5)


def test_the_joint_solver_needs_no_stored_matrices(data, monkeypatch):
    model = am.cram('matches("^y") ~ s(x0, bs="loclin") + s(.)', data)
    stored = model.fit(0.1).predict()
    monkeypatch.setattr(joint, "_MOST_STORED_COLUMNS", 0)
    assert_allclose(model.fit(0.1).predict(), stored, atol=1e-5)


def test_nearly_collinear_spectra_meet_the_optimality_conditions():
    meat = am.datasets.load("tecator").iloc[:, np.r_[:3, 3:103:5]]
    fit = am.cram('water + fat + protein ~ s(., bs="linear")', meat, standardize=False).fit(0.005)
    x = meat.iloc[:, 3:]
    x = ((x - x.mean()) / x.std(ddof=0)).to_numpy()
    slopes = np.einsum("ij,jik->jk", x, curves(fit)) / len(x)
    gradient = x.T @ fit.resid.to_numpy() / len(x)
    assert np.linalg.norm(gradient, 2) == pytest.approx(0.005, rel=1e-4)
    assert (gradient * slopes).sum() == pytest.approx(0.005 * np.linalg.norm(slopes, "nuc"), 1e-4)


def test_standardising_equals_dividing_by_hand(data, penalty):
    deviations = data.filter(like="y").std(ddof=0)
    divided = data.assign(**(data.filter(like="y") / deviations))
    by_hand = am.cram(ALL, divided, penalty=penalty, standardize=False).fit(0.1)
    fit = am.cram(ALL, data, penalty=penalty).fit(0.1)
    assert_allclose(fit.predict(), by_hand.predict() * deviations, atol=1e-6)
    assert_allclose(fit.scales, deviations)


def test_deflated_steps_reach_the_solution_of_the_stored_curvature(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 60)) + rng.normal(size=(150, 1))
    y = np.column_stack([np.sin(x[:, 0]), x[:, 1]]) @ rng.normal(size=(2, 4))
    data = pd.DataFrame(x).add_prefix("x")
    data = data.join(pd.DataFrame(y + rng.normal(size=y.shape)).add_prefix("y"))
    model = am.cram("matches('^y') ~ x0 + s(.)", data)
    stored = model.fit(lam=0.3)
    monkeypatch.setattr(joint, "_MOST_STORED_COLUMNS", 0)
    np.testing.assert_allclose(model.fit(lam=0.3).fittedvalues, stored.fittedvalues, atol=1e-5)


@pytest.mark.parametrize("smooth", ["", ', bs="linear"'])
def test_the_component_path_converges_on_spectra(smooth):
    meat = am.datasets.load("tecator").iloc[:, np.r_[:3, 3:103:3]]
    model = am.cram(f"water + fat + protein ~ s(.{smooth})", meat, penalty="component")
    assert model.path(nlam=15, min_ratio=5e-3).converged.all()
