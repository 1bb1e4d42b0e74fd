"""A prediction task, and how addmod and each peer fare on it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from harness import cached_peer
from scipy.special import expit, xlogy

import addmod as am

FORMULA = "y ~ s(.)"
_MEANS = {"gaussian": np.asarray, "binomial": expit, "poisson": np.exp}


@dataclass(frozen=True)
class Task:
    """Fit `y` in `train`, then predict `target` (true means, or held-out responses) for `new`."""

    train: pd.DataFrame
    new: pd.DataFrame
    target: np.ndarray
    family: str
    noise: Sequence[str]

    def loss(self, mean):
        """Mean deviance from the target; for a Gaussian response, the mean squared error."""
        target, mean = self.target, np.asarray(mean)
        if self.family == "gaussian":
            return np.mean((target - mean) ** 2)
        if self.family == "poisson":
            return 2 * np.mean(xlogy(target, target / mean) - target + mean)
        mean = np.clip(mean, 1e-12, 1 - 1e-12)
        ones, zeros = xlogy(target, target / mean), xlogy(1 - target, (1 - target) / (1 - mean))
        return 2 * np.mean(ones + zeros)

    def score(self, mean, kept, seconds):
        noise = len(set(kept) & set(self.noise))
        return {"loss": self.loss(mean), "noise": noise, "terms": len(kept), "seconds": seconds}

    def arrays(self):
        """The data for a peer. New rows are held to the training range, as addmod holds them."""
        covariates = self.train[self.new.columns]
        factor = covariates.dtypes.map(lambda kind: kind == "category").to_numpy(bool)
        codes = {name: lambda f, name=name: f[name].cat.codes for name in self.new.columns[factor]}
        x, new = (frame.assign(**codes).to_numpy(float) for frame in (covariates, self.new))
        new = np.clip(new, x.min(axis=0), x.max(axis=0))
        return {"x": x, "y": self.train["y"].to_numpy(float), "new": new, "factor": factor}


def score_addmod(task, **options):
    """The default fit, or the one that `options` ask `fit` for."""
    start = time.perf_counter()
    results = am.spam(FORMULA, task.train, family=task.family).fit(**options)
    seconds = time.perf_counter() - start
    return task.score(results.predict(task.new), [label[2:-1] for label in results.active], seconds)


def score_peer(task, variable, script, run=cached_peer, **options):
    found = run(variable, script, task.arrays(), family=task.family, **options)
    kept = task.new.columns[found["kept"] == 1]
    return task.score(_MEANS[task.family](found["linear"]), kept, found["seconds"])


def score_peers(task):
    """Each peer's score, by name. mgcv runs where it has fewer coefficients than rows."""
    n, p = len(task.train), task.new.shape[1]
    # On long data grpreg's default path spends its whole budget of iterations on tiny lambdas.
    path = {"folds": 10} if n <= 1000 else {"folds": 5, "nlam": 40, "min_ratio": 0.001}
    scores = {
        name: score_peer(task, "ADDMOD_RSCRIPT_GRPREG", "grpreg_cv.R", penalty=penalty, **path)
        for name, penalty in {"grpreg lasso": "grLasso", "grpreg MCP": "grMCP"}.items()
    }
    if 9 * p < n:
        # Without discrete=TRUE, bam takes minutes on a few hundred binary rows.
        discrete = n > 2000 or task.family != "gaussian"
        options = {"select": True, "discrete": discrete, "threads": 1, "repeats": 1}
        scores["mgcv"] = score_peer(task, "ADDMOD_RSCRIPT", "mgcv_select.R", **options)
    return scores


def mean_scores(tasks, *, peers_only=False):
    """A row for each method, of its scores averaged over `tasks`."""
    frames = []
    for task in tasks:
        scores = score_peers(task) | ({} if peers_only else {"addmod": score_addmod(task)})
        frames.append(pd.DataFrame(scores).T)
    return sum(frames) / len(frames)


def comparison(scores):
    """From each problem's `mean_scores`: a table of "loss (noise terms)", and addmod's ratio."""
    rows = {}
    for name, means in scores.items():
        row = {method: f"{row.loss:.4g} ({row.noise:.1f})" for method, row in means.iterrows()}
        if "addmod" in means.index:
            row["over best peer"] = means.loss["addmod"] / means.loss.drop("addmod").min()
        rows[name] = row
    order = ["grpreg lasso", "grpreg MCP", "mgcv", "addmod", "over best peer"]
    return pd.DataFrame(list(rows.values()), list(rows), order).dropna(axis=1, how="all")


def verdict(scores):
    ratios = comparison(scores)["over best peer"]
    noise = np.mean([means.noise["addmod"] for means in scores.values()])
    return (
        f"addmod's loss over the best peer's: geometric mean {np.exp(np.log(ratios).mean()):.3f}, "
        f"worst {ratios.max():.3f} ({ratios.idxmax()}). Noise terms kept: {noise:.2f} on average."
    )
