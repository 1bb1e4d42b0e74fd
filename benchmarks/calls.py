"""Every public call, at a small and a usual size, and with ten times the rows or the terms."""

import argparse
import io
import tempfile
from functools import cached_property
from pathlib import Path

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
from designs import LIN_ZHANG, Design
from harness import best_time, peak_memory, print_table, run_peer
from scipy.special import expit
from tasks import Task, score_addmod, score_peer
from tqdm import tqdm

import addmod as am
from addmod.sklearn import SpAMRegressor

SIZES = {
    "small": (300, 20),
    "usual": (3000, 60),
    "10 x rows": (30_000, 60),
    "10 x terms": (3000, 600),
}
TRUE_TERMS = 12
FAMILIES = "binomial", "poisson", "negative_binomial", "gamma", "t", "ordinal", "multinomial"


class Case:
    """Correlated covariates, a third skewed and a seventh tied, with two factors and weights."""

    def __init__(self, n, p):
        rng = np.random.default_rng([n, p])
        z = 0.8 * rng.normal(size=(n, p)) + 0.6 * rng.normal(size=(n, 1))
        x = z.copy()
        x[:, ::3], x[:, 1::7] = np.exp(z[:, ::3]), np.round(2 * z[:, 1::7])
        self.x = pd.DataFrame(x).add_prefix("x")
        parts = [0.7 * np.sin(z[:, j] * (1 + j % 3) / 1.5 + j) for j in range(TRUE_TERMS)]
        levels = rng.integers(8, size=(2, n))
        self.signal = sum(parts) - np.mean(sum(parts)) + (levels[0] % 2 - 0.5)
        self.weights = rng.uniform(0.5, 2, n)
        self.data = self.x.assign(g0=pd.Categorical(levels[0]), g1=pd.Categorical(levels[1]))
        self.responses = {
            "gaussian": self.signal + rng.normal(size=n) / np.sqrt(self.weights),
            "binomial": rng.random(n) < expit(self.signal),
            "poisson": rng.poisson(np.exp(1 + self.signal / 3)),
            "negative_binomial": rng.poisson(np.exp(1 + self.signal / 3) * rng.gamma(4, 0.25, n)),
            "gamma": np.exp(self.signal / 3) * rng.gamma(4, 0.25, n),
            "t": self.signal + rng.standard_t(3, n),
            "ordinal": np.digitize(self.signal + rng.logistic(size=n), [-1, 0, 1]),
            "multinomial": np.argmax(
                np.array([sum(parts[k::3]) for k in range(3)]) + rng.gumbel(size=(3, n)), axis=0
            ),
        }
        curves = np.column_stack([sum(parts[::2]), sum(parts[1::2])])
        several = curves @ rng.normal(size=(2, 6)) + rng.normal(size=(n, 6))
        self.blocks = self.x.join(pd.DataFrame(several).add_prefix("y"))
        self.frames = {name: self.data.assign(y=y) for name, y in self.responses.items()}
        times = rng.exponential(np.exp(-self.signal / 2))
        self.frames["cox"] = self.data.assign(time=np.minimum(times, 2), event=times < 2)
        groups = rng.integers(n // 10, size=n)
        shifted = self.responses["gaussian"] + rng.normal(size=n // 10)[groups]
        self.grouped = self.data.assign(y=shifted, group=groups)
        numbers = self.x.assign(y=self.responses["gaussian"])
        self.polars, self.dask = pl.from_pandas(numbers), dd.from_pandas(numbers, npartitions=4)
        self.written = "y ~ " + " + ".join(f"s({name})" for name in self.data)
        self.folder = tempfile.TemporaryDirectory()
        self.file = Path(self.folder.name, "model")

    def model(self, formula="y ~ s(.)", family="gaussian", kind=am.spam):
        return kind(formula, self.frames[family], family=family, weights=self.weights)

    @cached_property
    def fitted(self):
        self.one_row = self.data.head(1)
        return self.model().fit()

    def fresh(self):
        """Results that have cached nothing yet. The calls that use them include a fit."""
        return self.model().fit()

    def load(self):
        if not self.file.exists():
            self.fitted.save(self.file)
        return am.load(self.file)


def draw(figure):
    figure.savefig(io.BytesIO(), format="png")
    plt.close(figure)


CALLS = {
    "spam(), terms written out": lambda c: c.model(c.written),
    "path": lambda c: c.model().path(),
    "fit": lambda c: c.model().fit(),
    "fit, GCV": lambda c: c.model().fit(criterion="gcv"),
    **{
        f"fit, {bs}": lambda c, bs=bs: c.model(f"y ~ s(matches('^x'), bs='{bs}') + s(.)").fit()
        for bs in ("linear", "cc", "kernel", "loclin")
    },
    **{
        f"fit, {family}": lambda c, family=family: c.model(family=family).fit()
        for family in FAMILIES
    },
    "fit, cox": lambda c: c.model("Surv(time, event) ~ s(.)", "cox").fit(),
    "fit, ti(.)": lambda c: c.model("y ~ s(.) + ti(.)").fit(),
    "fit, shape": lambda c: c.model("y ~ s(x0, shape='increasing') + s(.)").fit(),
    "fit, (1 | group)": lambda c: am.spam("y ~ s(.) + (1 | group)", c.grouped).fit(),
    "fit, polars": lambda c: am.spam("y ~ s(.)", c.polars).fit(),
    "fit, Dask": lambda c: am.spam("y ~ s(.)", c.dask).fit(),
    "fit, scikit-learn": lambda c: SpAMRegressor().fit(c.x, c.responses["gaussian"]),
    "rkhs fit": lambda c: c.model(kind=am.rkhs).fit(),
    "cram fit": lambda c: am.cram("matches('^y') ~ s(.)", c.blocks).fit(),
    "cca fit": lambda c: am.cca("s(matches('^y')) ~ s(matches('^x'))", c.blocks).fit(),
    "graph fit": lambda c: am.graph("~ .", c.x.iloc[:, : c.x.shape[1] // 2]).fit(),
    "pca fit": lambda c: am.pca("~ .", c.x).fit(),
    "predict, one row": lambda c: c.fitted.predict(c.one_row),
    "predict, all rows": lambda c: c.fitted.predict(c.data),
    "fit + get_prediction": lambda c: c.fresh().get_prediction(c.data).summary_frame(),
    "fit + summary": lambda c: str(c.fresh().summary()),
    "fit + inference": lambda c: c.fresh().inference(),
    "fit + stability": lambda c: c.fresh().stability(),
    "fit + plot": lambda c: draw(c.fresh().plot()),
    "fit + report": lambda c: c.fresh().report(c.file.with_suffix(".html")),
    "fit + save": lambda c: c.fresh().save(c.file),
    "load": Case.load,
}


def measure(call, cases, *, memory):
    call(cases["small"])
    row = {}
    for size, case in cases.items():
        seconds = best_time(lambda case=case: call(case), 1)
        row[size] = (
            min(seconds, best_time(lambda case=case: call(case), 1)) if seconds < 0.3 else seconds
        )
    larger = list(SIZES)[2:]
    row["time growth"] = max(row[size] for size in larger) / row["usual"]
    if memory:
        usual, *peaks = (peak_memory(lambda s=s: call(cases[s])) for s in ["usual", *larger])
        row["memory growth"] = max(peaks) / usual
    return row


def beside_peers(usual):
    task = Task(usual.frames["gaussian"], usual.data, usual.signal, "gaussian", [])
    options = {"penalty": "grLasso", "folds": 5, "nlam": 50, "min_ratio": 0.01}
    grpreg = score_peer(task, "ADDMOD_RSCRIPT_GRPREG", "grpreg_cv.R", run_peer, **options)
    yield "fit, usual size", "cv.grpreg", grpreg["seconds"], score_addmod(task)["seconds"]

    design = Design(5000, 10, LIN_ZHANG * 2 + LIN_ZHANG[:2])
    train = design.draw().train
    new = pd.DataFrame(
        design.covariates(np.random.default_rng(1), 10**6, 10).T, columns=train.columns[1:]
    )
    arrays = {"x": train[new.columns].to_numpy(), "y": train["y"].to_numpy(), "new": new.to_numpy()}
    pygam = run_peer("ADDMOD_PYTHON_PYGAM", "pygam_predict.py", arrays)
    results, one = am.spam("y ~ s(.)", train).fit(), new.head(1)
    assert len(results.active) == 10
    yield "predict, 1 x 10", "pyGAM", pygam["one"], best_time(lambda: results.predict(one), 50)
    yield "predict, 1,000,000 x 10", "pyGAM", pygam["many"], best_time(lambda: results.predict(new))


def widest():
    train = Design(500, 100_000, LIN_ZHANG * 3).draw().train
    found = []
    peak = peak_memory(lambda: found.append(am.spam("y ~ s(.)", train).fit()))
    seconds = best_time(lambda: am.spam("y ~ s(.)", train).fit(), 1)
    print(
        f"500 x 100,000: {seconds:.1f} s, {len(found[0].active)} terms (12 are true), "
        f"and {peak / train.memory_usage().sum():.2f} times the frame's size in added memory."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only calls whose names hold one of these")
    parser.add_argument("--memory", action="store_true", help="add the growth of peak memory")
    given = parser.parse_args()
    plt.switch_backend("Agg")
    cases = {size: Case(*shape) for size, shape in SIZES.items()}
    chosen = [name for name in CALLS if any(word in name for word in given.words or [""])]
    rows = [
        {"seconds": name} | measure(CALLS[name], cases, memory=given.memory)
        for name in tqdm(chosen)
    ]
    print_table(rows, dict.fromkeys(SIZES, ".2g") | {"time growth": ".1f", "memory growth": ".1f"})
    if not given.words:
        columns = ["call", "peer", "peer seconds", "addmod seconds"]
        table = pd.DataFrame(beside_peers(cases["usual"]), columns=columns)
        table["times faster"] = table["peer seconds"] / table["addmod seconds"]
        print_table(table, {"times faster": ".1f"})
        widest()


if __name__ == "__main__":
    main()
