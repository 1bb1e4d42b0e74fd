import numpy as np
import pytest

import addmod as am
from addmod.data import cross_products as products
from tests.spam.reference import simulate


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_tables_give_the_cross_products_of_the_dense_columns(family):
    data = simulate(16_000, 5, skewed=True).assign(g=np.arange(16_000) % 9, w=lambda d: 1 + d.x4)
    data["y"] = np.round(np.abs(data.y))
    data.loc[:99, "x1"] = np.nan
    formula = "y ~ s(x0) + s(x2, k=4) + s(x1) + ti(x0, x2) + s(C(g)) + x3 + s(x4, bs='cc')"
    model = am.spam(formula, data, family=family, weights="w", missing="level")
    basis, rows, folds = model._basis, model._rows.observations, np.arange(16_000) % 2
    assert len(products._tabled_terms(basis, 8000)) == 4
    coefs = np.random.default_rng(0).normal(size=(1, basis.width)) / 100
    found = products.cross_products(basis, rows, model._family, coefs, folds, 2)

    columns = basis.columns(np.arange(len(basis) + 1), rows)
    score, information = model._family.working(rows.response, coefs @ columns)
    matrix = np.vstack([columns, score / information]) * np.sqrt(rows.weights * information)
    for fold, gram in enumerate(found.grams):
        expected = matrix[:, folds == fold] @ matrix[:, folds == fold].T
        np.testing.assert_allclose(gram, expected, atol=1e-8 * np.abs(expected).max())


def test_many_rows_get_knots_enough_that_no_other_term_stands_in():
    data = simulate(60_000, 6)
    data["y"] += np.sin(5 * data.x0)
    results = am.spam("y ~ s(.) - signal", data).fit()
    assert results.edf["s(x0)"] > 14
    assert results.norms[["s(x3)", "s(x4)", "s(x5)"]].max() < 0.01
    assert am.spam("y ~ s(x0, fx=True)", data).fit(lam=0).edf.item() == pytest.approx(9)
