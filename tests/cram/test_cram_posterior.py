"""The default fit's algebra, against dense matrices and numerical integration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special

from addmod.models.cram.directions import find_directions
from addmod.models.cram.posterior import Posterior
from addmod.models.cram.spectrum import Spectrum

SIZES = np.array([2.0, 0.3])


@pytest.fixture(params=[6, 30], ids=["wide", "tall"])
def problem(request):
    rng = np.random.default_rng(0)
    columns, latent = rng.normal(size=(10, request.param)), rng.normal(size=(2, request.param))
    return columns, np.append(rng.uniform(0.1, 2, 9), 0.0), latent


def test_estimates_leave_out_their_own_prior(problem):
    columns, variances, latent = problem
    estimate, variance = Spectrum.of(columns, variances).estimates(columns, latent, SIZES)
    for k, a in np.ndindex(estimate.shape):
        others = SIZES[k] * variances * (np.arange(10) != a)
        weights = np.linalg.solve(
            np.eye(latent.shape[1]) + columns.T * others @ columns, columns[a]
        )
        assert variance[k, a] == pytest.approx(1 / (weights @ columns[a]))
        assert estimate[k, a] == pytest.approx(weights @ latent[k] * variance[k, a])


def test_constraints_give_the_posterior_on_their_subspace(problem):
    columns, variances, latent = problem
    combination, loadings = np.array([0.6, -0.8]), np.array([[1.0, 2.0], [-1.0, 0.5]])
    constraints = np.array([1, 4]), np.array([combination] * 2)
    found = Posterior(Spectrum.of(columns, variances), np.eye(2), loadings, SIZES, *constraints)

    free = linalg.null_space(np.kron(combination, np.eye(9)[[1, 4]]))
    root = np.sqrt(np.kron(SIZES, variances[:9]))[:, None] * free
    design = np.kron(np.eye(2), columns[:9].T) @ root
    inverse = np.linalg.inv(design.T @ design + np.eye(16))
    mean = (root @ inverse @ design.T @ latent.ravel()).reshape(2, 9)
    first = np.kron(loadings[0], np.eye(9)) @ root
    assert_allclose(found.coefs(latent), loadings @ mean, atol=1e-9)
    assert_allclose(found.covariance(loadings[0]), first @ inverse @ first.T, atol=1e-9)


@pytest.mark.parametrize("strength", [0.0, 3.0, 8.0])
def test_evidence_is_near_the_integral_over_directions_and_sizes(strength):
    rng = np.random.default_rng(1)
    values = np.array([1.0, 0.5, 0.2, 0.1, 0.05])
    data = rng.normal(size=(4, 5))
    data[0] += strength * np.sqrt(values) * rng.normal(size=5)
    directions = rng.normal(size=(40_000, 4))
    squares = (directions @ data) ** 2 / (directions**2).sum(axis=1, keepdims=True)
    ratios = np.outer(np.exp(np.arange(0, 30, 0.5)), values) / np.linalg.norm(values)
    logs = (squares @ (ratios / (1 + ratios)).T - np.log1p(ratios).sum(axis=1)) / 2
    exact = special.logsumexp(logs) + np.log(0.05 / len(directions))
    assert find_directions(data, values).evidence[0] == pytest.approx(exact, abs=0.7)
