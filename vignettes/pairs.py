"""From a table of house values to the interactions in it, and their figures.

The additive model's summary points to a pair in its residuals. A search then finds the pairs, and
cross-validation, which repeats the search in every fold, shows what they are worth.

The column `black` is left out: addmod/datasets/boston.md explains why.
"""

import os
from pathlib import Path

import addmod as am

OUTPUT = Path(os.environ.get("ADDMOD_OUTPUT", Path(__file__).parent / "output"))

boston = am.datasets.load("boston").drop(columns="black")

additive = am.spam("value ~ s(.)", boston).fit()
print(additive.summary())

paired = am.spam("value ~ s(.) + ti(.)", boston).fit()
print(paired.summary(inference=True))

for name, results in ("Additive", additive), ("With pairs", paired):
    print(f"{name}: cross-validated RMSE {results.validate().scores.loc['rmse', 'estimate']:.2f}")

pairs = paired.norms.filter(like="ti(").nlargest(4).index.tolist()
print("The largest pairs:", ", ".join(pairs))

OUTPUT.mkdir(parents=True, exist_ok=True)
paired.plot(pairs).savefig(OUTPUT / "pairs_alone.png", dpi=150)
paired.plot(pairs, mains=True).savefig(OUTPUT / "pairs_with_main_effects.png", dpi=150)
print(f"Figures are in {OUTPUT}.")
