"""Isoprenoid genes of Arabidopsis thaliana: a nonparanormal graph against a Gaussian one.

The data are 118 arrays on 39 genes (Wille et al., 2004), which Liu, Lafferty and Wasserman (2009)
analysed in this way. ADDMOD_DATA names a folder with arabidopsis.csv, a column of intensities for
each gene, and arabidopsis_genes.csv, with the columns gene and pathway.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import addmod as am

if "ADDMOD_DATA" not in os.environ:
    print("Set ADDMOD_DATA to a folder that holds arabidopsis.csv and arabidopsis_genes.csv.")
    sys.exit(0)
data = Path(os.environ["ADDMOD_DATA"])
output = Path(os.environ.get("ADDMOD_OUTPUT", Path(__file__).parent / "output"))
output.mkdir(parents=True, exist_ok=True)

expression = np.log(pd.read_csv(data / "arabidopsis.csv"))
pathways = pd.read_csv(data / "arabidopsis_genes.csv", index_col="gene")["pathway"]

# Both fits get the same gamma, so that they differ only in the correlations.
nonparanormal = am.graph("~ .", expression, method="truncated").fit(gamma=0.5)
gaussian = am.graph("~ .", expression, method="pearson").fit(gamma=0.5)
print(nonparanormal.summary(edges=10))
print(nonparanormal.difference(gaussian)["status"].value_counts())

# One layout serves all three figures, so that an edge is in the same place in each.
layout = nonparanormal.layout()
figures = {
    "nonparanormal": nonparanormal.plot(pathways, layout=layout),
    "gaussian": gaussian.plot(pathways, layout=layout),
    "difference": nonparanormal.plot_difference(
        gaussian, pathways, names=("nonparanormal", "Gaussian"), layout=layout
    ),
    # Genes 5, 8 and 18 are far from normal even as logarithms.
    "transformations": nonparanormal.plot_transformations(expression.columns[[4, 7, 17]]),
}
for name, figure in figures.items():
    figure.savefig(output / f"arabidopsis_{name}.png", dpi=150)
