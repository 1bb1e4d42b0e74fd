import numpy as np
import pytest

import addmod as am

SHAPES = {
    "boston": (506, 14),
    "breast_cancer": (569, 31),
    "diabetes": (442, 11),
    "penguins": (344, 9),
    "tecator": (215, 103),
}


def test_names_lists_every_set():
    assert am.datasets.names() == sorted(SHAPES)


@pytest.mark.parametrize(("name", "shape"), SHAPES.items())
def test_each_set_has_its_shape_source_and_licence(name, shape):
    frame, text = am.datasets.load(name), am.datasets.describe(name)
    assert frame.shape == shape
    assert all(column.isidentifier() for column in frame)
    assert "Source:" in text and "Licence:" in text


def test_copies_match_scikit_learn():
    source = pytest.importorskip("sklearn.datasets")
    covariates, response = source.load_diabetes(return_X_y=True, scaled=False)
    np.testing.assert_allclose(am.datasets.load("diabetes"), np.c_[response, covariates])
    covariates, benign = source.load_breast_cancer(return_X_y=True)
    np.testing.assert_allclose(am.datasets.load("breast_cancer"), np.c_[1 - benign, covariates])


def test_boston_matches_another_copy(real_data):
    other = real_data("boston")
    np.testing.assert_allclose(am.datasets.load("boston"), np.roll(other, 1, axis=1))


@pytest.mark.parametrize("function", [am.datasets.load, am.datasets.describe])
def test_an_unknown_name_lists_the_known_ones(function):
    with pytest.raises(am.OptionError, match="'boston'"):
        function("Boston housing")
