"""One small problem, posed to each kind of model, for the tests that cover them all."""

import numpy as np
import pandas as pd

import addmod as am

REGRESSIONS = ("spam", "rkhs", "cram")
ADDITIVE = (*REGRESSIONS, "cca")
KINDS = (*ADDITIVE, "graph")
SMOOTHS = "s(a) + s(b) + s(c) + s(d)"
_LEFT = {"spam": "y", "rkhs": "y", "cram": "y + z", "cca": "s(y) + s(z)", "graph": ""}


def truth(data):
    return np.sin(3 * data.a) + 2 * data.b**2


def table(rows=200, seed=0):
    """y and z depend on a and b. c and d are noise."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.uniform(-1, 1, (rows, 4)), columns=list("abcd"))
    noise = 0.3 * rng.normal(size=(2, rows))
    return data.assign(y=truth(data) + noise[0], z=np.sin(3 * data.a) - data.b**2 + noise[1])


def formula(kind, right=None):
    return f"{_LEFT[kind]} ~ {right or ('a + b + c + d + y + z' if kind == 'graph' else SMOOTHS)}"


def pose(kind, data, right=None, **options):
    return getattr(am, kind)(formula(kind, right), data, **options)


def fit(kind, data, right=None, **options):
    return pose(kind, data, right, **options).fit(n_jobs=1)


def answer(results, data):
    """What a fit says of each row: the mean of y, the right score, or the log density."""
    if results.kind == "graph":
        return results.logpdf(data)
    if results.kind == "cca":
        return results.transform(data)[1][1]
    mean = results.predict(data)
    return mean["y"] if results.kind == "cram" else mean


def chosen(results):
    """The terms or edges, in no order."""
    if results.kind == "graph":
        return set(map(frozenset, zip(results.edges["source"], results.edges["target"])))
    return set(results.active)
