import cvxpy
import numpy as np
import pytest
from statsmodels.multivariate.cancorr import CanCorr

import addmod as am
from addmod.models.cca import screening as cca_screening
from addmod.models.cca.sweeps import allocate_norms

LINEAR = 'matches("^y") ~ matches("^x")'


@pytest.mark.parametrize("capped", [False, True])
@pytest.mark.parametrize("bound", [0.0, 0.4, 1.0, 1.7, 2.5, 30.0])
@pytest.mark.parametrize("kept", [0, 2])
def test_norms_solve_the_convex_step(capped, bound, kept):
    sizes, keep = np.random.default_rng(1).uniform(size=12), np.arange(12) < kept
    norms, best = np.zeros(12), cvxpy.Variable(12, nonneg=True)
    allocate_norms(np.arange(12), sizes, keep, bound, capped, norms)
    unit = best <= 1 if capped else cvxpy.norm(best) <= 1
    cvxpy.Problem(cvxpy.Maximize(sizes @ best), [unit, cvxpy.sum(best[kept:]) <= bound]).solve()
    np.testing.assert_allclose(norms, best.value, atol=2e-4)


@pytest.mark.parametrize("constraint", ["sum", "max"])
@pytest.mark.parametrize("rows", [50, 3000])
def test_one_line_a_side_gives_the_plain_correlation(blocks, constraint, rows):
    data = blocks(rows, 1).assign(y0=lambda d: np.exp(d.y0) - d.x0)
    plain = abs(data.y0.corr(data.x0))
    for bound in np.inf, None:
        results = am.cca("y0 ~ x0", data, constraint=constraint).fit(bound)
        left, right = results.transform(data)
        assert results.training_correlations[1] == pytest.approx(plain, abs=1e-10)
        assert left[1].corr(right[1]) == pytest.approx(plain, abs=1e-10)
        assert left[1].corr(data.y0) == pytest.approx(1)


@pytest.mark.parametrize("rows", [80, 3000])
def test_unbounded_refit_of_lines_is_classical_cca(blocks, rows):
    data = blocks(rows, 3)
    data[:] = data.to_numpy() @ (np.eye(6) + np.random.default_rng(2).uniform(0, 0.7, (6, 6)))
    results = am.cca(LINEAR, data).fit(np.inf, relax=1, n_components=3)
    classical = CanCorr(data.filter(like="y"), data.filter(like="x")).cancorr
    np.testing.assert_allclose(results.training_correlations, classical, atol=1e-6)


def test_unbounded_lines_give_the_leading_singular_vectors(linked):
    norms = am.cca(LINEAR, linked).fit(np.inf).norms
    u, _, v = np.linalg.svd(linked.corr().to_numpy()[:6, 6:])
    np.testing.assert_allclose(norms, np.abs([*u[:, 0], *v[0]]), atol=1e-5)


@pytest.mark.parametrize("constraint", ["sum", "max"])
def test_bounded_fit_is_a_fixed_point_of_dense_smoothers(model, linked, constraint):
    import patsy

    data = linked.rank()
    results = model(data, ", k=4, fx=True", constraint=constraint).fit((1.3, 1.6))
    scores = [side[1].to_numpy() for side in results.transform()]
    for name, other, bound in (("y", scores[1], 1.3), ("x", scores[0], 1.6)):
        smooths, fits = [], []
        for column in data.filter(like=name):
            basis = patsy.dmatrix("0 + cr(x, df=4)", {"x": data[column]})
            smooths.append(basis @ np.linalg.lstsq(basis, other, rcond=None)[0])
            fits.append(results.effect(column, data[column]).estimate)
        sizes, norms = np.std(smooths, axis=1), np.zeros(6)
        allocate_norms(np.arange(6), sizes, np.zeros(6, bool), bound, constraint == "max", norms)
        np.testing.assert_allclose(fits, (norms / sizes)[:, None] * smooths, atol=1e-5)


def test_norms_meet_each_constraint(model, linked):
    summed = model(linked).fit(1.5)
    for _, norms in summed.norms.groupby(summed.sides):
        assert (norms.sum(), (norms**2).sum()) == pytest.approx((1.5, 1))
    capped = model(linked, constraint="max").fit(2.25)
    for _, norms in capped.norms.groupby(capped.sides):
        np.testing.assert_allclose(np.sort(norms), [0, 0, 0, 0.25, 1, 1])


def test_screening_in_tiles_matches_a_pair_by_pair_sum(model, blocks, monkeypatch):
    monkeypatch.setattr(cca_screening, "_TILE", (7, 11))
    data = blocks(60, 7).assign(y2=1.0, x6=2.0, x1=lambda d: d.x1 > 0)
    left, right = (block.probes for block in model(data)._blocks)
    folds, sets = np.split(np.arange(60), 4), [(), (2,), (0, 3)]
    for out, found in zip(sets, cca_screening.screen(left, right, folds, sets)):
        inside = [rows for fold, rows in enumerate(folds) if fold not in out]
        a, b = (
            np.hstack([p.columns[:, r] - p.columns[:, r].mean(1, keepdims=True) for r in inside])
            for p in (left, right)
        )
        slow = np.full((7, 7), -np.inf)
        for j, k in np.ndindex(7, 7):
            cross = a[slice(*left.starts[j : j + 2])] @ b[slice(*right.starts[k : k + 2])].T
            if cross.size:
                excess = (cross**2).sum() / (14 * len(inside)) - left.trace[j] * right.trace[k]
                slow[j, k] = excess * left.weight[j] * right.weight[k]
        np.testing.assert_allclose(found.left, slow.max(axis=1), atol=1e-4)
        np.testing.assert_allclose(found.right, slow.max(axis=0), atol=1e-4)
        np.testing.assert_array_equal(found.partner, slow.argmax(axis=1))


@pytest.mark.parametrize("adjust", [None, "x2"])
def test_compressed_rows_give_the_same_fit(model, blocks, monkeypatch, adjust):
    data = blocks(3000, 3).assign(y0=lambda d: d.x0**2 + d.y0, y1=lambda d: d.x1 + 2 * d.y1)
    compressed = model(data, adjust=adjust).fit(1.4, n_components=2)
    monkeypatch.setattr("addmod.models.cca.search._ROWS_TO_COMPRESS", np.inf)
    on_rows = model(data, adjust=adjust).fit(1.4, n_components=2)
    np.testing.assert_allclose(compressed.component_norms, on_rows.component_norms, atol=1e-6)
    np.testing.assert_allclose(compressed.correlations, on_rows.correlations, atol=1e-4)
