import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA, SparsePCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import addmod as am
from addmod.models.pca.transformer import NonparanormalPCA


def blocks(rows, size=30, seed=0):
    """Normal columns. The first eight share one factor, and the next five another."""
    rng = np.random.default_rng(seed)
    factors = np.zeros((size, 2))
    factors[:8, 0], factors[8:13, 1] = 0.75, 0.7
    own = np.sqrt(1 - (factors**2).sum(axis=1))
    values = rng.normal(size=(rows, 2)) @ factors.T + own * rng.normal(size=(rows, size))
    return pd.DataFrame(values).add_prefix("x"), factors / np.linalg.norm(factors, axis=0)


def sine(loadings, truth):
    return np.sqrt(1 - np.abs(np.asarray(loadings).T @ truth).max(axis=0) ** 2).mean()


@pytest.fixture(scope="module")
def results():
    return am.pca("~ .", np.exp(blocks(300)[0])).fit()


def test_pearson_gives_the_usual_components():
    frame = am.datasets.load("breast_cancer").iloc[:, 1:11]
    ours = am.pca("~ .", frame, method="pearson").fit(3)
    standard = (frame - frame.mean()) / frame.std(ddof=0)
    peer = PCA(3).fit(standard)
    assert_allclose(ours.loadings.T, peer.components_, atol=1e-9)
    assert_allclose(ours.explained_variance_ratio, peer.explained_variance_ratio_)
    assert_allclose(ours.transform(frame), peer.transform(standard), atol=1e-8)


def test_components_are_eigenvectors_of_the_graphs_correlations():
    frame = am.datasets.load("boston")
    fit, matrix = am.pca("~ .", frame).fit(4), am.graph("~ .", frame).latent_correlation
    assert_allclose(matrix @ fit.loadings, fit.loadings * fit.explained_variance, atol=1e-9)
    assert_allclose(fit.explained_variance, np.linalg.eigvalsh(matrix)[::-1][:4])


@pytest.mark.parametrize("sparse", [False, True])
def test_units_skew_and_the_order_of_rows_change_nothing(sparse):
    frame = blocks(150)[0]
    changed = np.exp(3 * frame).sample(frac=1, random_state=0) * 1e-20
    before, after = (am.pca("~ .", each).fit(sparse=sparse) for each in (frame, changed))
    assert_allclose(before.loadings, after.loadings, atol=1e-9)


def test_binary_columns_keep_their_share_of_variance():
    normal = blocks(3000)[0]
    shares = am.pca("~ .", normal > 0.4).fit(2).explained_variance_ratio
    assert_allclose(shares, np.array([1 + 7 * 0.75**2, 1 + 4 * 0.7**2]) / 30, rtol=0.06)


@pytest.mark.parametrize(("rows", "size"), [(300, 30), (60, 150)])
def test_the_suggested_number_is_the_true_one(rows, size):
    fits = [am.pca("~ .", blocks(rows * 2, size, seed)[0]).fit() for seed in range(4)]
    assert [fit.suggested_components for fit in fits].count(2) >= 3


@pytest.mark.parametrize("shape", [(100, 12), (25, 60)])
@pytest.mark.parametrize("cuts", [None, [0.5]])
def test_noise_seldom_suggests_a_component(shape, cuts):
    noise = np.random.default_rng(0).normal(size=(30, *shape))
    frames = (
        pd.DataFrame(x if cuts is None else np.digitize(x, cuts)).add_prefix("x") for x in noise
    )
    fits = [am.pca("~ .", frame).fit() for frame in frames]
    assert sum(fit.suggested_components > 0 for fit in fits) <= 4
    assert all(fit.n_components >= 1 for fit in fits)


@pytest.mark.parametrize(("change", "ratio"), [(pd.DataFrame, 1.0), (np.exp, 0.5)])
def test_sparse_components_beat_sparse_pca(change, ratio):
    errors = []
    for seed in range(3):
        normal, truth = blocks(200, 60, seed)
        frame = change(1.5 * normal)
        peer = SparsePCA(2, random_state=0).fit((frame - frame.mean()) / frame.std())
        ours = am.pca("~ .", frame).fit(2, sparse=True).loadings
        assert_allclose(np.linalg.norm(ours, axis=0), 1)
        errors.append([sine(ours, truth), sine(peer.components_.T, truth)])
    ours, theirs = np.mean(errors, axis=0)
    assert ours < ratio * theirs


def test_given_counts_find_the_supports_and_variance_is_not_counted_twice():
    normal, truth = blocks(400)
    model = am.pca("~ .", normal)
    assert ((model.fit(nonzeros=[8, 5]).loadings != 0) == (truth != 0)).all(axis=None)
    fit = model.fit(6, nonzeros=10)
    basis = np.linalg.svd(fit.loadings, full_matrices=False)[0]
    assert fit.explained_variance.sum() == pytest.approx(
        np.trace(basis.T @ model.correlation @ basis)
    )


def test_a_missing_value_takes_its_conditional_mean():
    frame = blocks(500, 14)[0]
    model = am.pca("~ .", frame, method="pearson")
    fit, matrix = model.fit(2), model.correlation.to_numpy()
    new = frame[:3].copy()
    new.iloc[0, [0, 9]] = new.iloc[1] = np.nan
    row = ((new.iloc[0] - frame.mean()) / frame.std(ddof=0)).to_numpy().copy()
    gap = np.isnan(row)
    row[gap] = matrix[gap][:, ~gap] @ np.linalg.solve(matrix[~gap][:, ~gap], row[~gap])
    scores = fit.transform(new)
    assert_allclose(scores.iloc[0], row @ fit.loadings, atol=0.02)
    assert scores.iloc[1].isna().all()
    assert_allclose(scores.iloc[2], fit.transform().iloc[2])


def test_saving_changes_nothing(results, tmp_path):
    results.save(tmp_path / "pca")
    loaded, new = am.load(tmp_path / "pca"), np.exp(blocks(9, seed=1)[0]).mask(np.eye(9, 30) > 0)
    assert str(loaded.summary()) == str(results.summary())
    pd.testing.assert_frame_equal(loaded.transform(new), results.transform(new), check_exact=True)
    with pytest.raises(am.OptionError, match="no rows"):
        loaded.transform()


def test_plots_draw_their_tables(results):
    assert_allclose(
        results.plot_scree().axes[0].lines[0].get_ydata(), results.scree["eigenvalue"][:20]
    )
    points = results.plot_scores(groups=list("ab") * 150).axes[0].collections[0].get_offsets()
    assert_allclose(points, results.transform().iloc[::2, :2])
    assert len(results.plot().axes) == 2
    assert "PC2: x8" in str(am.compare([results, results]))


def test_one_component_with_odd_names_is_reported(tmp_path):
    frame = blocks(60, 13)[0].iloc[:, :3].set_axis(["<b>R&D</b>", "$x$", "=1"], axis=1)
    am.pca("~ .", frame).fit(1, sparse=True).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;R&amp;D" in page
    assert "truncated power" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 31}, "at most 30"),
        ({"n_components": 0.9}, "whole number"),
        ({"sparse": "yes"}, "True or False"),
        ({"nonzeros": 40}, "at most 30"),
        ({"n_components": 3, "nonzeros": [2, 2]}, "one for each"),
        ({"sparse": True, "folds": 1}, "folds"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(am.OptionError, match=message):
        am.pca("~ .", blocks(50)[0]).fit(**options)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_transformer_passes_scikit_learns_checks():
    check_estimator(NonparanormalPCA(2))


def test_the_transformer_works_in_a_pipeline_with_gaps_and_a_constant():
    data = am.datasets.load("breast_cancer")
    X = data.iloc[:, 1:].mask(np.random.default_rng(0).random((569, 30)) < 0.1).assign(flat=1.0)
    pipeline = make_pipeline(NonparanormalPCA(3), LogisticRegression())
    assert cross_val_score(pipeline, X, data["malignant"], cv=3).mean() > 0.9
    assert not NonparanormalPCA(3).fit(X).components_[:, -1].any()


def test_shares_of_an_indefinite_matrix_add_up_to_one():
    items = pd.DataFrame(np.random.default_rng(0).random((30, 15)) < 0.3).add_prefix("x")
    model = am.pca("~ .", items)
    assert np.linalg.eigvalsh(model.correlation)[0] < -0.05
    assert model.fit(15).explained_variance_ratio.sum() == pytest.approx(1)
