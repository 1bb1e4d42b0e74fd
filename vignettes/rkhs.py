"""The doubly penalised model of Raskutti, Wainwright and Yu (2012), on the Boston data.

Lambda decides which terms enter, and rho how much they may bend. The default fit is then compared
across kernels, and with splines, on rows that it has not seen.
"""

import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import addmod as am

OUTPUT = Path(os.environ.get("ADDMOD_OUTPUT", Path(__file__).parent / "output"))
FORMULA = "value ~ s(.)"

boston = am.datasets.load("boston").drop(columns="black")
model = am.rkhs(FORMULA, boston)
results = model.fit()
print(results.summary())

fold = np.random.default_rng(0).permutation(len(boston)) % 3
errors = {}
for name in ("sobolev", "gaussian", "matern", "splines"):
    predicted = pd.Series(np.nan, boston.index)
    for held_out in range(3):
        train, test = boston[fold != held_out], boston[fold == held_out]
        each = (
            am.spam(FORMULA, train) if name == "splines" else am.rkhs(FORMULA, train, kernel=name)
        )
        predicted[test.index] = each.fit().predict(test)
    errors[name] = ((boston["value"] - predicted) ** 2).mean()
print("\nHeld-out mean squared error:")
print(pd.Series(errors).round(1).to_string())

OUTPUT.mkdir(parents=True, exist_ok=True)
results.plot().savefig(OUTPUT / "rkhs_components.png", dpi=150)
figure, axes = plt.subplots(1, 3, figsize=(9, 2.9), sharey=True, layout="constrained")
for ax, rho in zip(axes, (0.1, 0.003, 0.00001)):
    model.fit(0.1, rho=rho).plot("s(low_status)", ax=ax, bands=False)
    ax.set_title(f"λ = 0.1, ρ = {rho:g}")
figure.savefig(OUTPUT / "rkhs_rho.png", dpi=150)
print(f"\nFigures are in {OUTPUT}.")
