"""How often 95% contrasts and simultaneous bands hold the truth, under confounding.

    python benchmarks/contrast_coverage.py [draws] [design ...]

The exposure x depends on covariates that each affect the response a little, and so are apt to be
dropped. It enters as a parametric term, or as one of the candidates.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import addmod as am

# Rows, covariates, family, the exposure's term, and whether it is binary.
DESIGNS = {
    "treatment": (300, 15, "gaussian", "x", True),
    "risk": (600, 10, "binomial", "x", True),
    "curve": (300, 15, "gaussian", "s(x)", False),
    "candidate": (300, 15, "gaussian", "s(x)", True),
    "odds": (600, 10, "binomial", "s(x)", False),
    # These were written after the method was fixed.
    "wide": (150, 200, "gaussian", "x", True),
    "rates": (500, 25, "poisson", "s(x)", False),
    "mean_count": (400, 8, "poisson", "x", False),
}
# For simultaneous bands: rows, covariates, family, the formula's right side, and the curve of x.
CURVES = {
    "line": (300, 8, "gaussian", "s(.)", lambda x: 0.4 * x),
    "peak": (300, 8, "gaussian", "s(.)", lambda x: 1.2 * np.exp(-3 * x**2)),
    "kept": (300, 8, "gaussian", "s(., keep=True)", lambda x: 0.6 * np.tanh(x)),
    # These were written after the method was fixed.
    "hinge": (800, 8, "binomial", "s(.)", lambda x: np.maximum(x, 0)),
    "wave": (400, 8, "poisson", "s(., keep=True)", lambda x: 0.8 * np.sin(2.5 * x)),
    "wide_bowl": (200, 100, "gaussian", "s(.)", lambda x: 0.5 * x**2),
}
MEANS = {"gaussian": lambda eta: eta, "binomial": expit, "poisson": np.exp}
SIZES = {"gaussian": 1.0, "binomial": 1.0, "poisson": 0.4}


def simulate(seed, rows, columns, family, exposure, curve):
    """The table, and its true mean as a function of x. `exposure` makes x from a normal score."""
    random = np.random.default_rng(seed)
    z = random.normal(size=(rows, columns))
    x = exposure(z[:, :4].sum(axis=1) / 2 + 0.7 * random.normal(size=rows))
    others = 0.12 * z[:, :4].sum(axis=1) + np.sin(1.5 * z[:, 4]) + 0.4 * z[:, 5]

    def mean(x):
        return MEANS[family](SIZES[family] * (curve(x) + others))

    if family == "gaussian":
        y = random.normal(mean(x))
    else:
        y = random.binomial(1, mean(x)) if family == "binomial" else random.poisson(mean(x))
    return pd.DataFrame(z).add_prefix("z").assign(x=x, y=y), mean


def draw_band(seed, rows, columns, family, right, curve):
    """Whether the band holds the whole curve, its mean width, and the estimate's mean error."""
    data, _ = simulate(seed, rows, columns, family, lambda x: 4 * ndtr(x / 1.22) - 2, curve)
    found = am.spam(f"y ~ {right}", data, family=family).fit().effect("x", simultaneous=True)
    truth = SIZES[family] * (curve(found.x) - curve(data.x).mean())
    covered = truth.between(found.lower, found.upper).all()
    return covered, (found.upper - found.lower).mean(), (found.estimate - truth).mean()


def draw(seed, rows, columns, family, term, binary):
    """Whether the interval covers, its width, and the estimate's error."""
    exposure = (lambda x: (x > 0) * 1.0) if binary else (lambda x: x)
    curve = (lambda x: 0.5 * x) if term == "x" or binary else (lambda x: 0.6 * np.tanh(x))
    data, mean = simulate(seed, rows, columns, family, exposure, curve)
    results = am.spam(f"y ~ {term} + s(.)", data, family=family).fit()
    high, low = (1.0, 0.0) if binary else (1.0, -1.0)
    found = results.contrast(data.assign(x=high), data.assign(x=low), "mean", average=True).iloc[0]
    truth = (mean(high) - mean(low)).mean()
    return found.lower <= truth <= found.upper, found.upper - found.lower, found.estimate - truth


if __name__ == "__main__":
    draws = int(sys.argv[1]) if len(sys.argv) > 1 else 400
    print(f"{'design':12}{'coverage':>10}{'width':>8}{'bias':>8}")
    for name in sys.argv[2:] or [*DESIGNS, *CURVES]:
        one, design = (draw, DESIGNS[name]) if name in DESIGNS else (draw_band, CURVES[name])
        covered, width, bias = np.mean([one(seed, *design) for seed in range(draws)], 0)
        print(f"{name:12}{covered:10.3f}{width:8.3f}{bias:8.3f}", flush=True)
