"""The kernel model against cvxpy on exact kernel matrices, and as a user meets it."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import addmod as am


def unit(x):
    return (x - x.min()) / np.ptp(x)


def gaps(x):
    return np.abs(np.subtract.outer(x, x))


def sobolev(x):
    u, d = unit(x), gaps(unit(x))
    first, second = u - 1 / 2, u**2 - u + 1 / 6
    fourth = d**4 - 2 * d**3 + d**2 - 1 / 30
    return np.outer(first, first) + np.outer(second, second) / 4 - fourth / 24


def matern(x):
    r = 5**0.5 * gaps(unit(x)) / 0.4
    return (1 + r + r**2 / 3) * np.exp(-r)


KERNELS = {
    "sobolev": ("sobolev", sobolev),
    "gaussian": ("gaussian", lambda x: np.exp(-((gaps(unit(x)) / 0.15) ** 2) / 2)),
    "matern": ("matern", matern),
    "brownian": (np.minimum.outer, lambda x: np.minimum.outer(x, x)),
}


def simulate(n=60, p=4, shared=3.0, seed=0):
    """Any two covariates have correlation shared^2 / (1 + shared^2)."""
    rng = np.random.default_rng(seed)
    x = (rng.random((n, p)) + shared * rng.random((n, 1))) / (1 + shared)
    frame = pd.DataFrame(x, columns=[f"x{j}" for j in range(p)])
    signal = 2 * np.sin(6 * x[:, 0]) + 12 * (x[:, 1] - 0.5) ** 2 - 1
    return frame.assign(y=signal + 0.4 * rng.standard_normal(n)), signal


def cone_program(frame, gram, lam, rho, loss=None, weights=None):
    """The components, term by row, and the linear predictor."""
    n, y = len(frame), frame["y"].to_numpy()
    w = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    centre, parts, penalty = np.eye(n) - w, [], 0
    for name in frame.filter(like="x"):
        values, vectors = np.linalg.eigh(centre @ gram(frame[name].to_numpy()) @ centre.T)
        kept = values > 1e-11 * values.max()
        beta = cp.Variable(kept.sum())
        parts.append(vectors[:, kept] * np.sqrt(values[kept]) @ beta)
        penalty += lam * cp.norm(cp.multiply(np.sqrt(w), parts[-1])) + rho * cp.norm(beta)
    eta = cp.Variable() + sum(parts)
    losses = cp.square(y - eta) / 2 if loss is None else loss(y, eta)
    cp.Problem(cp.Minimize(w @ losses + penalty)).solve(solver="CLARABEL")
    return np.array([part.value for part in parts]), eta.value


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize(("lam", "rho"), [(0.1, 0.01), (0.02, 0.001), (0.0, 0.02)])
def test_components_match_the_cone_program(name, lam, rho):
    frame, (kernel, gram) = simulate(n=50)[0], KERNELS[name]
    results = am.rkhs("y ~ s(.)", frame, kernel=kernel).fit(lam, rho=rho)
    parts, _ = cone_program(frame, gram, lam, rho)
    np.testing.assert_allclose(results.predict(which="terms").T, parts, atol=3e-3)
    assert list(results.norms > 0) == list(np.abs(parts).max(axis=1) > 1e-4)


def test_a_weighted_logistic_fit_matches_the_cone_program():
    frame, signal = simulate(n=80, p=3)
    rng = np.random.default_rng(1)
    frame["y"], weights = 1.0 * (rng.random(80) < expit(signal)), rng.integers(1, 4, 80)
    results = am.rkhs("y ~ s(.)", frame, family="binomial", weights=weights).fit(0.02, rho=0.002)
    loss = lambda y, eta: cp.logistic(eta) - cp.multiply(y, eta)  # noqa: E731
    _, eta = cone_program(frame, sobolev, 0.02, 0.002, loss, weights)
    np.testing.assert_allclose(results.predict(which="linear"), eta, atol=3e-3)


@pytest.mark.parametrize("name", ["sobolev", "gaussian", "matern"])
@pytest.mark.parametrize("skewed", [False, True])
def test_the_factor_has_the_kernels_eigenvalues_down_to_the_tolerance(name, skewed):
    x = np.random.default_rng(0).standard_normal(400)
    x = expit(2 * x - 1) ** 2 if skewed else x
    model = am.rkhs("y ~ s(x)", {"x": x, "y": np.sin(x)}, kernel=name)
    centre = np.eye(400) - 1 / 400
    exact = np.linalg.eigvalsh(centre @ KERNELS[name][1](x) @ centre / 400)[::-1]
    rank, error = model.fit(0.1).approximation.loc["s(x)"]
    np.testing.assert_allclose(model._variances, exact[: int(rank)], 1e-2, 1e-6 * exact[0])
    assert exact[int(rank)] < 1.5e-6 * exact[0] and error <= 1e-6 and rank < 30


def test_rank_follows_the_tolerance_and_a_binding_cap_is_reported():
    frame = simulate(n=300)[0]
    fits = [am.rkhs("y ~ s(x0)", frame, tolerance=each).fit(0.1) for each in (1e-5, 1e-8)]
    coarse, fine = (fit.approximation["rank"].item() for fit in fits)
    assert 3 * coarse < fine and "cap on the rank" not in str(fits[1].summary())
    capped = am.rkhs("y ~ s(x0, k=5)", frame).fit(0.1)
    assert capped.approximation["rank"].item() == 4 and "cap on the rank" in str(capped.summary())


@pytest.mark.parametrize("rho", [None, 0.0, 0.05])
def test_the_path_starts_where_the_first_term_enters(rho):
    model = am.rkhs("y ~ s(.)", simulate()[0])
    path = model.path(nlam=3, min_ratio=0.998, rho=rho)
    assert list(path.risk["terms"]) == [0, 1, 1]


@pytest.mark.parametrize("lam", [0.0, 0.003])
def test_covariates_correlated_past_0_9999_still_match_the_cone_program(lam):
    frame = simulate(n=50, shared=200)[0]
    results = am.rkhs("y ~ s(.)", frame).fit(lam, rho=0.001)
    parts, eta = cone_program(frame, sobolev, lam, 0.001)
    np.testing.assert_allclose(results.fittedvalues, eta, atol=1e-3)
    np.testing.assert_allclose(results.predict(which="terms").T, parts, atol=0.02)


def test_the_path_converges_on_a_spectrum():
    tecator = am.datasets.load("tecator")
    path = am.rkhs('fat ~ s(matches("^channel_0[1-4]"))', tecator).path(nlam=15)
    assert path.converged.all() and path.risk["deviance"].is_monotonic_decreasing


@pytest.mark.parametrize("options", [{}, {"criterion": "gcv"}])
def test_units_and_row_order_change_nothing(options):
    frame = simulate(n=150, shared=0.5)[0]
    other = frame.assign(y=1e4 * frame["y"] + 5, x0=1e6 - 1e-3 * frame["x0"])[::-1]
    first, second = (am.rkhs("y ~ s(.)", each).fit(**options) for each in (frame, other))
    assert first.active == second.active
    assert first.rho == pytest.approx(first.lam**2 / frame["y"].std(ddof=0))
    np.testing.assert_allclose(
        first.predict(frame), (second.predict(other)[::-1] - 5) / 1e4, 0, 1e-3
    )


@pytest.mark.parametrize("kernel", ["sobolev", "gaussian", "matern"])
def test_the_default_fit_finds_the_terms_and_undoes_shrinkage(kernel):
    frame, signal = simulate(n=300, p=15, shared=0.5)
    results = am.rkhs("y ~ s(.)", frame, kernel=kernel).fit()
    assert results.active == ["s(x0)", "s(x1)"]
    assert np.mean((results.fittedvalues - signal) ** 2) < 0.015


def test_tall_data_give_the_same_fit_through_cross_products():
    frame = simulate(n=5000, p=3)[0]
    compressed = am.rkhs("y ~ s(.)", frame)
    on_rows = am.rkhs("y ~ s(.)", frame)
    on_rows._compresses = lambda folds: False
    fits = [model.fit(0.05).fittedvalues for model in (compressed, on_rows)]
    np.testing.assert_allclose(*fits, atol=1e-4)


def test_with_no_term_selected_the_parametric_part_is_the_glm():
    frame, signal = simulate(n=200)
    rng = np.random.default_rng(2)
    frame = frame.assign(t=rng.uniform(1, 3, 200), y=rng.poisson(np.exp(signal / 2)))
    results = am.rkhs("y ~ s(x0) + x1 + offset(log(t))", frame, family="poisson").fit(50.0)
    design = sm.add_constant(frame["x1"])
    glm = sm.GLM(frame["y"], design, sm.families.Poisson(), exposure=frame["t"]).fit()
    np.testing.assert_allclose(results.params, glm.params, 1e-5)


def test_rho_spares_kept_terms_and_factors():
    frame = simulate(n=120)[0].assign(g=list("abc") * 40)
    frame["y"] += 3.0 * (frame["g"] == "a")
    results = am.rkhs("y ~ s(x0) + s(x3, keep=True) + s(g)", frame).fit(0.05, rho=100.0)
    assert results.active == ["s(x3)", "s(g)"]


def test_missing_values_and_interactions_are_fitted():
    frame, signal = simulate(n=400, shared=0.5)
    frame = frame.assign(g=list("ab") * 200)
    frame.loc[:79, "y"] += 3
    frame.loc[:79, "x2"] = np.nan
    formula = "y ~ s(x0) + s(x1, by=g) + s(x2) + ti(x0, x3)"
    results = am.rkhs(formula, frame, missing="level").fit(relax=1)
    assert results.active == ["s(x0)", "s(x1):g[a]", "s(x1):g[b]", "s(x2)"]
    assert np.mean((results.fittedvalues - signal - 3 * frame["x2"].isna()) ** 2) < 0.03


@pytest.mark.parametrize(
    "kernel",
    [
        lambda s, t: np.exp(-(np.subtract.outer(s, t) ** 2) / 0.045),
        lambda s, t: np.exp(-((s - t) ** 2) / 0.045),
        lambda s, t: np.exp(-((s[:, :1] - t[:, 0]) ** 2) / 0.045),
    ],
)
def test_a_users_kernel_saves_and_pickles_without_its_code(kernel, tmp_path):
    frame = simulate()[0].apply(unit)
    results = am.rkhs("y ~ s(.)", frame, kernel=kernel).fit(0.02)
    built_in = am.rkhs("y ~ s(.)", frame, kernel="gaussian").fit(0.02)
    np.testing.assert_allclose(results.fittedvalues, built_in.fittedvalues, atol=1e-6)
    results.save(tmp_path / "fit.addmod")
    for copy in (am.load(tmp_path / "fit.addmod"), pickle.loads(pickle.dumps(results))):
        pd.testing.assert_series_equal(copy.predict(frame), results.predict(frame))
        assert copy.rho == results.rho and str(copy.summary()) == str(results.summary())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ s(x0)", {"kernel": "rbf"}, "'gaussian'"),
        ("y ~ s(x0)", {"length_scale": 0.2}, "goes with"),
        ("y ~ s(x0)", {"kernel": lambda s, t: np.abs(s - t)}, r"semidefinite.*s\(x0\)"),
        ("y ~ s(x0)", {"kernel": lambda s, t: s - 2 * t}, "symmetric"),
        ("y ~ s(x0)", {"kernel": lambda s, t: np.nan * s * t}, "not finite"),
        ("y ~ s(x0)", {"kernel": lambda s: s}, "two arrays"),
        ("y ~ s(x0, df=3)", {}, 'bs="cr"'),
        ("y + x1 ~ s(x0)", {}, "cram"),
    ],
)
def test_bad_input_names_its_cause(formula, options, message):
    with pytest.raises(am.AddmodError, match=message):
        am.rkhs(formula, simulate()[0], **options)
