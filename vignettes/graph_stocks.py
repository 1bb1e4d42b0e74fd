"""The S&P 500, 2003 to 2008: stocks cluster by sector, which the model is never told.

ADDMOD_DATA names a folder with sp500_prices.csv.gz, a column of closing prices for each stock, and
sp500_info.csv, with the columns ticker and sector. R's huge package has them as `stockdata`.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import addmod as am

if "ADDMOD_DATA" not in os.environ:
    print("Set ADDMOD_DATA to a folder that holds sp500_prices.csv.gz and sp500_info.csv.")
    sys.exit(0)
data = Path(os.environ["ADDMOD_DATA"])
output = Path(os.environ.get("ADDMOD_OUTPUT", Path(__file__).parent / "output"))
output.mkdir(parents=True, exist_ok=True)

returns = np.log(pd.read_csv(data / "sp500_prices.csv.gz")).diff().iloc[1:]
sectors = pd.read_csv(data / "sp500_info.csv", index_col="ticker")["sector"]

# The prices are not adjusted for splits, each of which looks like a crash. Winsorised normal
# scores take the sting out of such days, and Pearson's correlation does not.
model = am.graph("~ .", returns, method="truncated", penalize_diagonal=True)
fits = {
    "lasso": model.fit(lam=0.55),
    "default": model.fit(),
    "pearson": am.graph("~ .", returns, method="pearson").fit(),
}
print(fits["lasso"].summary(edges=10))
for name, res in fits.items():
    within = res.edges["source"].map(sectors) == res.edges["target"].map(sectors)
    print(f"{name}: {res.n_edges:,} edges, {within.mean():.0%} of them within a sector")

for name in ("lasso", "default"):
    fits[name].plot(groups=sectors).savefig(output / f"stocks_{name}.png", dpi=150)
