"""The Boston analysis of Ravikumar, Lafferty, Liu and Wasserman (2009).

Ten covariates are joined by twenty irrelevant ones: ten uniform columns and ten shuffled copies.
Kernel smoothers and GCV should keep six real covariates and none of the twenty.

`black` is derived from race, and is here only because the paper used it. Leave it out of your own
models: addmod/datasets/boston.md explains why.
"""

import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import addmod as am

OUTPUT = Path(os.environ.get("ADDMOD_OUTPUT", Path(__file__).parent / "output"))
SELECTED_IN_PAPER = ["crime", "nox", "rooms", "pupil_teacher", "black", "low_status"]
COVARIATES = [*SELECTED_IN_PAPER, "industry", "age", "distance", "tax"]
DRAWS = 10

boston = am.datasets.load("boston")[["value", *COVARIATES]]


def with_noise(seed):
    rng = np.random.default_rng(seed)
    uniform = {f"uniform_{j + 1}": rng.random(len(boston)) for j in range(10)}
    shuffled = {f"shuffled_{name}": rng.permutation(boston[name]) for name in COVARIATES}
    return boston.assign(**uniform, **shuffled)


fits = [
    am.spam('value ~ s(., bs="kernel")', with_noise(seed)).fit(criterion="gcv")
    for seed in range(DRAWS)
]
print(fits[0].summary())

print("\nDifferences from the paper's six terms, by draw of the noise:")
paper = {f"s({name})" for name in SELECTED_IN_PAPER}
for seed, fit in enumerate(fits):
    changes = [f"+ {term}" for term in fit.active if term not in paper]
    changes += [f"- {term}" for term in sorted(paper - set(fit.active))]
    print(f"  {seed}: {' '.join(changes) or 'none'}")
print(f"{sum(set(fit.active) == paper for fit in fits)} of {DRAWS} draws agree exactly.")

OUTPUT.mkdir(parents=True, exist_ok=True)
fits[0].plot().savefig(OUTPUT / "boston_components.png", dpi=150)
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
fits[0].plot_path(ax=left)
fits[0].plot_risk(ax=right)
figure.savefig(OUTPUT / "boston_path.png", dpi=150)
print(f"Figures are in {OUTPUT}.")
