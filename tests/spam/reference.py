"""Slow, dense versions of the smoothers, written without the package."""

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline


def simulate(n=200, p=6, seed=0, skewed=False, correlation=0.5):
    rng = np.random.default_rng(seed)
    z = np.sqrt(1 - correlation) * rng.normal(size=(n, p))
    z += np.sqrt(correlation) * rng.normal(size=(n, 1))
    frame = pd.DataFrame(np.exp(z) if skewed else z).add_prefix("x")
    frame["signal"] = np.sin(2 * z[:, 0]) + 0.5 * z[:, 1] ** 2 + 0.7 * z[:, 2]
    frame["y"] = frame.signal + 0.5 * rng.normal(size=n)
    return frame


def smooths(p, options=""):
    return " + ".join(f"s(x{j}{options})" for j in range(p))


def spline(x, k):
    """The cardinal natural splines on the default knots, as a function."""
    knots = np.quantile(np.unique(x), np.linspace(0, 1, k))
    return CubicSpline(knots, np.eye(k), bc_type="natural")


def orthonormal(columns, weights=None):
    """Centred columns of unit mean square with the same span, and the map to them."""
    weights = (
        np.full(len(columns), 1 / len(columns)) if weights is None else weights / weights.sum()
    )
    centred = columns - weights @ columns
    _, values, vectors = np.linalg.svd(centred * np.sqrt(weights)[:, None], full_matrices=False)
    keep = values > 1e-10 * values[0]
    mapping = vectors[keep].T / values[keep]
    return centred @ mapping, mapping


def spline_block(x, k, weights=None):
    return orthonormal(spline(x, k)(x), weights)[0]


def penalised_block(x, k, df):
    """Orthonormal columns, and the roughness matrix J for which (I + J)^-1 has trace `df`."""
    from scipy.optimize import brentq

    curve = spline(x, k)
    columns, mapping = orthonormal(curve(x))
    edges = np.linspace(x.min(), x.max(), 200_001)
    bends = curve((edges[1:] + edges[:-1]) / 2, 2) @ mapping
    roughness = bends.T @ bends
    values = np.maximum(np.linalg.eigvalsh(roughness), 0)
    log = brentq(lambda log: (1 / (1 + np.exp(log) * values)).sum() - df, -60, 5)
    return columns, np.exp(log) * roughness


def kernel_matrix(x, h, linear, weights=None):
    distance = x[None, :] - x[:, None]
    kernel = np.exp(-((distance / h) ** 2) / 2) * (1 if weights is None else weights)
    kernel /= kernel.sum(axis=1, keepdims=True)
    if linear:
        mean = (kernel * distance).sum(axis=1, keepdims=True)
        variance = (kernel * (distance - mean) ** 2).sum(axis=1, keepdims=True)
        kernel = kernel * (1 - mean * (distance - mean) / (variance + 1e-14 * h**2))
    return kernel


def backfit(matrices, y, lam):
    parts = np.zeros((len(matrices), len(y)))
    for _ in range(2000):
        before = parts.copy()
        for j, matrix in enumerate(matrices):
            smooth = matrix @ (y - y.mean() - parts.sum(axis=0) + parts[j])
            smooth -= smooth.mean()
            parts[j] = max(0, 1 - lam / np.sqrt(np.mean(smooth**2))) * smooth
        if np.abs(parts - before).max() < 1e-9:
            break
    return parts
