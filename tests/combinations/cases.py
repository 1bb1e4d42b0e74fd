"""One simulated table, and the families, terms and settings that are crossed on it."""

from dataclasses import dataclass

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl

import addmod as am

RESPONSES = {
    "gaussian": "y",
    "t": "y",
    "binomial": "event",
    "quasibinomial": "cbind(wins, losses)",
    "poisson": "count",
    "quasipoisson": "count",
    "negative_binomial": "count",
    "gamma": "size",
    "inverse_gaussian": "size",
    "tweedie": "amount",
    "cox": "Surv(time, event)",
    "multinomial": "grade",
    "ordinal": "grade",
    "ordinal_probit": "grade",
}
# Each stands beside s(x), the strongest term.
TERMS = {
    "smooth": "s(a)",
    "keep": "s(a, keep=True)",
    "factor": "s(f)",
    "large factor": "s(shop)",
    "large parametric factor": "shop",
    "by factor": "f + s(a, by=f)",
    "by number": "s(a, by=b)",
    "pair": "s(a) + s(b) + ti(a, b)",
    "pair with factor": "s(a) + s(f) + ti(a, f)",
    "search": "s(a) + s(b) + ti(.)",
    "te": "te(a, b)",
    "surface": "s(a, b)",
    "cyclic": "s(hour, bs='cc')",
    "kernel": "s(a, bs='kernel')",
    "shape": "s(a, shape='increasing')",
    "random intercept": "s(a) + (1 | g)",
    "random slope": "(1 + a | g)",
    "crossed": "(1 | g) + (1 | shop)",
    "random curve": "s(a, g, bs='fs')",
    "parametric": "a * f + b",
}
SOURCES = {
    "pandas": lambda table: table,
    "polars": lambda table: pl.DataFrame(
        {name: _polars_column(column) for name, column in table.items()}
    ),
    "dask": lambda table: dd.from_pandas(table, npartitions=2, sort=False),
}
SETTINGS = ("weights", "offset", "missing", "clusters")


def _polars_column(column):
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pl.Series(list(column), dtype=pl.Enum(list(column.cat.categories)))
    return pl.from_pandas(column)


def simulate(n=240, seed=0, *, groups=12, shops=60):
    """A response for every family, all driven by one additive predictor."""
    rng = np.random.default_rng(seed)
    x, a, b = rng.uniform(-1, 1, (3, n))
    hour = rng.uniform(0, 24, n)
    f, g, shop = (rng.permutation(n) % levels for levels in (3, groups, shops))
    eta = np.sin(2.5 * x) + 0.6 * a + 0.9 * a * b + 0.3 * np.cos(hour * np.pi / 12) + 0.3 * (f - 1)
    eta += 0.3 * rng.normal(size=groups)[g] + 0.2 * rng.normal(size=shops)[shop]
    chance = 1 / (1 + np.exp(-1.5 * eta))
    wins = rng.binomial(6, chance)
    grade = np.digitize(2 * eta + rng.logistic(size=n), [-1, 1])
    return pd.DataFrame(
        {
            "x": x,
            "a": a,
            "b": b,
            "hour": hour,
            "f": np.array(["p", "q", "r"])[f],
            "g": [f"g{level}" for level in g],
            "shop": [f"s{level}" for level in shop],
            "w": rng.uniform(0.5, 2, n),
            "o": rng.normal(0, 0.1, n),
            "y": eta + 0.4 * rng.standard_t(5, n),
            "event": rng.binomial(1, chance),
            "wins": wins,
            "losses": 6 - wins,
            "count": rng.poisson(np.exp(1 + eta) * rng.gamma(8, 1 / 8, n)),
            "size": np.exp(eta / 2) * rng.gamma(8, 1 / 8, n),
            "amount": rng.gamma(2 * rng.poisson(2 * np.exp(eta)), 0.5),
            "time": np.ceil(50 * rng.exponential(np.exp(-eta))),
            "grade": pd.Categorical.from_codes(grade, ["low", "mid", "high"], ordered=True),
        }
    )


@dataclass(frozen=True)
class Case:
    family: str
    terms: tuple[str, ...]
    settings: tuple[str, ...] = ()
    source: str = "pandas"
    method: str = "spam"

    def __str__(self):
        return "-".join([self.method, self.family, *self.terms, *self.settings, self.source])

    def table(self, **options):
        table = simulate(**options)
        if "missing" in self.settings:
            table.loc[3::17, "a"] = table.loc[5::23, "x"] = table.loc[7::29, "f"] = None
            table.loc[11, ["y", "size", "amount", "count", "time"]] = np.nan
        return table

    def formula(self, *, reverse=False):
        terms = " + ".join(["s(x)", *(TERMS[name] for name in self.terms)])
        if reverse:
            terms = " + ".join([*(TERMS[name] for name in reversed(self.terms)), "s(x)"])
        return f"{RESPONSES[self.family]} ~ {terms}"

    def model(self, table, *, reverse=False):
        return getattr(am, self.method)(
            self.formula(reverse=reverse),
            SOURCES[self.source](table),
            family=self.family,
            weights="w" if "weights" in self.settings else None,
            offset="o" if "offset" in self.settings else None,
            missing="level" if "missing" in self.settings else "auto",
        )

    def fit(self, table, *, reverse=False, **options):
        folds = "g" if "clusters" in self.settings else None
        return self.model(table, reverse=reverse).fit(folds=folds, **options)
