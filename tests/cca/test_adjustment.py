import numpy as np
import pytest

import addmod as am
from addmod.models.adjustment import Adjustment, adjusted_frame

BODY = ["bill_length", "bill_depth", "flipper_length", "body_mass", "sex", "species"]


@pytest.fixture(scope="module")
def penguins():
    return am.datasets.load("penguins")[BODY]


def build(data, adjust="s(body_mass) + sex * species", formula="~ ."):
    return adjusted_frame(formula, data, adjust, model="graph", missing="pairwise", context=None)


def test_the_dot_leaves_out_covariates_and_rows_that_lack_them(penguins):
    frame, _, _ = build(penguins)
    assert frame.variables.names == ("bill_length", "bill_depth", "flipper_length")
    assert frame.used.tolist() == penguins.notna().all(axis=1).tolist()
    assert frame.dropped == {"missing": 11}


def test_columns_are_orthonormal_and_span_the_covariates(penguins):
    data = penguins.dropna()
    _, columns, adjustment = build(data, "body_mass + s(body_mass, k=4) + sex * species")
    assert adjustment.width == 3 + 5
    np.testing.assert_allclose(np.cov(columns, bias=True), np.eye(8), atol=1e-9)
    cell = ((data.sex == data.sex.iloc[0]) & (data.species == data.species.iloc[0])).to_numpy()
    assert ((columns @ cell / len(data)) ** 2).sum() == pytest.approx(cell.var())


def test_new_rows_get_the_same_columns(penguins):
    frame, columns, adjustment = build(penguins)
    again = Adjustment.from_state(adjustment.to_state(), None).columns(penguins)
    np.testing.assert_allclose(again[:, frame.used], columns, atol=1e-10)
    assert np.isnan(again[:, ~frame.used]).all()


@pytest.mark.parametrize(
    ("adjust", "message"),
    [
        (["sex"], "one string"),
        ("s(.)", "names its covariates"),
        ("sexx", "Did you mean sex"),
        ("s(bill_depth)", "both in the formula and in adjust"),
        ("s(body_mass, k=30)", "too few"),
    ],
)
def test_bad_covariates_are_named(penguins, adjust, message):
    with pytest.raises(am.AddmodError, match=message):
        build(penguins[:12], adjust, "~ bill_length + bill_depth")
