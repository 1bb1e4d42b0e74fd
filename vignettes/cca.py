"""Sparse additive CCA: the bodies of penguins, then genes against fatty acids in 40 mice.

The second part reads nutrimouse.csv (Martin et al., 2007) from the folder that ADDMOD_DATA names.
It has columns gene_*, lipid_*, genotype and diet.
"""

import os
import sys
from pathlib import Path

import pandas as pd

import addmod as am

output = Path(os.environ.get("ADDMOD_OUTPUT", Path(__file__).parent / "output"))
output.mkdir(parents=True, exist_ok=True)

# Three species and two sexes leave room for three pairs.
body = "s(bill_length) + s(bill_depth) + s(flipper_length) + s(body_mass)"
traits = "s(species) + s(sex) + s(island) + s(nitrogen_15) + s(carbon_13)"
penguins = am.cca(f"{body} ~ {traits}", am.datasets.load("penguins")).fit(n_components=3)
print(penguins.summary())
penguins.plot(component=2).savefig(output / "cca_penguins.png", dpi=150)

if "ADDMOD_DATA" not in os.environ:
    print("For the second part, set ADDMOD_DATA to a folder that holds nutrimouse.csv.")
    sys.exit(0)
mice = pd.read_csv(Path(os.environ["ADDMOD_DATA"], "nutrimouse.csv"))

# The lipids add up to 100, which does no harm: the fit inverts no covariance matrix.
formula = 's(matches("^gene_")) ~ s(matches("^lipid_"))'
results = am.cca(formula, mice).fit()
print(results.summary())
print(results.permutation_test(99))
print(results.stability().head(10))

# The fit never saw the design of the experiment.
results.plot_scores(color="genotype").savefig(output / "cca_nutrimouse_scores.png", dpi=150)
results.plot().savefig(output / "cca_nutrimouse.png", dpi=150)
results.plot_risk().savefig(output / "cca_nutrimouse_risk.png", dpi=150)

# Given diet and genotype, little of the link is left.
print(am.cca(formula, mice, adjust="diet + genotype").fit().summary())
