"""A graph of skewed measurements: cell nuclei in 569 breast masses.

Most of the columns have a long right tail. A Gaussian graph changes when they are logged, and a
nonparanormal one does not. The nonparanormal model also gives new rows a higher density.
"""

import os
from pathlib import Path

import numpy as np

import addmod as am

output = Path(os.environ.get("ADDMOD_OUTPUT", Path(__file__).parent / "output"))
output.mkdir(parents=True, exist_ok=True)

# Perimeter and area all but repeat the radius.
nuclei = am.datasets.load("breast_cancer").filter(regex="^(?!.*(malignant|perimeter|area|worst))")
res = am.graph("~ .", nuclei).fit()
print(res.summary(edges=10))

logged = np.log(nuclei + 0.001)
for method in ("spearman", "pearson"):
    raw, after = (am.graph("~ .", frame, method=method).fit() for frame in (nuclei, logged))
    changed = (raw.difference(after)["status"] != "both").sum()
    fitted = am.graph("~ .", nuclei[::2], method=method).fit()
    print(
        f"{method}: taking logs changes {changed} edges; "
        f"held-out log density {fitted.logpdf(nuclei[1::2]).mean():.1f} a row"
    )

groups = {name: "mean" if name.startswith("mean") else "standard error" for name in nuclei}
res.plot(groups=groups).savefig(output / "breast_cancer_graph.png", dpi=150)
res.plot_transformations().savefig(output / "breast_cancer_transformations.png", dpi=150)
res.report(output / "breast_cancer_graph.html")
