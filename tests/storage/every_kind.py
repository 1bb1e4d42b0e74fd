"""One model of every kind. Run as a module before a release, to save them in its format."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import addmod as am
from addmod.storage.model_file import FORMAT
from tests.models import table


def rows(count=200, seed=0):
    data, random = table(count, seed), np.random.default_rng(seed + 1)
    school = random.integers(70, size=count)
    return data.assign(
        g=random.choice(["u", "v"], count),
        school=[f"s{each}" for each in school],
        clustered=data.y + np.sin(school),
        crossed=data.y + 2 * data.a * data.c,
        grade=np.digitize(data.y + random.normal(size=count), [0, 1.5]),
        time=random.exponential(np.exp(-data.y / 2)),
        event=random.random(count) < 0.8,
    )


def models(data):
    numbers = "~ a + b + c + y + z"
    return {
        "spam": am.spam("y ~ g + s(a, by=g) + s(b) + s(c)", data),
        "pairs": am.spam("crossed ~ s(a) + s(b) + s(c) + ti(.)", data[["crossed", *"abc"]]),
        "surface": am.spam("y ~ s(a, b, k=20)", data),
        "shape": am.spam("y ~ s(a) + s(b, shape='convex')", data),
        "mixed": am.spam("clustered ~ s(a) + s(b) + (1 | school)", data),
        "large_factor": am.spam("clustered ~ s(a) + s(b) + s(school)", data),
        "cox": am.spam("Surv(time, event) ~ s(a) + s(b) + strata(g)", data),
        "multinomial": am.spam("grade ~ s(a) + s(b)", data, family="multinomial"),
        "ordinal": am.spam("grade ~ s(a) + s(b)", data, family="ordinal"),
        "t": am.spam("y ~ s(a) + s(b)", data, family="t"),
        "rkhs": am.rkhs("y ~ s(a) + s(b)", data),
        "cram": am.cram("y + z ~ s(a) + s(b)", data),
        "cca": am.cca("s(y) + s(z) ~ s(a) + s(b)", data, adjust="g"),
        "graph": am.graph(numbers, data),
        "graphs": am.graph(numbers, data, by="g"),
        "pca": am.pca(numbers, data),
    }


def numbers(results, new):
    """What the results say of new rows, or the weights of grouped graphs."""
    if hasattr(results, "graphs"):
        found = [graph.edges.select_dtypes("number") for graph in results.graphs.values()]
        return pd.concat(found).to_numpy().ravel()
    method = next(name for name in ("predict", "transform", "logpdf") if hasattr(results, name))
    return np.asarray(getattr(results, method)(new), float).ravel()


if __name__ == "__main__":
    folder, data, expected = Path(__file__).parents[1] / "saved" / f"format{FORMAT}", rows(), {}
    data.head(4).to_csv(folder / "rows.csv", index=False)
    for name, model in models(data).items():
        results = model.fit()
        results.save(folder / f"{name}.addmod")
        expected[name] = numbers(results, data.head(4)).tolist()
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(each)}" for name, each in expected.items())
    (folder / "expected.json").write_text(f"{{\n{lines}\n}}\n")
