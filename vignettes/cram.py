"""Several responses that share a few curves (Foygel, Horrell, Drton and Lafferty, 2012).

First the urine data of Smith, Gnanadesikan and Hughes (1962), under the paper's joint penalty and
local linear smoothing. This copy has a weight group where the paper has body weight, and three of
its response names are unconfirmed. Then 18 time points of the yeast cell cycle (Spellman et al.,
1998) on the binding of 106 transcription factors (Lee et al., 2002), with the default fit.
"""

import os
import sys
from pathlib import Path

import pandas as pd

import addmod as am

OUTPUT = Path(os.environ.get("ADDMOD_OUTPUT", Path(__file__).parent / "output"))
if "ADDMOD_DATA" not in os.environ:
    print("Set ADDMOD_DATA to the folder that holds urine45.csv and yeast.csv.gz.")
    sys.exit()
DATA = Path(os.environ["ADDMOD_DATA"])
OUTPUT.mkdir(parents=True, exist_ok=True)

urine = pd.read_csv(DATA / "urine45.csv")
responses = "pigment_creatinine + phosphate + phosphorus + creatinine + choline"
smooths = " + ".join(f's({name}, bs="loclin")' for name in ("group", "volume", "gravity"))
penalised = am.cram(f"{responses} ~ {smooths}", urine, penalty="joint").fit(relax=0)
print(penalised.summary())
penalised.plot().savefig(OUTPUT / "cram_urine.png", dpi=150)

yeast = pd.read_csv(DATA / "yeast.csv.gz")
train, test = yeast[yeast.index % 5 > 0], yeast[yeast.index % 5 == 0]
model = am.cram('matches("^alpha") ~ s(.)', train)

fits = {"default": model.fit(), "rank 2": model.fit(rank=2), "averaged": model.fit(sparse=False)}
observed = test[model.endog_names]
error = ((observed - train[model.endog_names].mean()) ** 2).mean(axis=None)
print(f"\nHeld-out mean squared error\ntraining means: {error:.4f}")
for name, fit in fits.items():
    error = ((observed - fit.predict(test)) ** 2).mean(axis=None)
    print(f"{name}: {error:.4f}, with rank {fit.rank} and {len(fit.active)} terms")

print(fits["default"].summary())
fits["default"].plot_latent().savefig(OUTPUT / "cram_yeast_latent.png", dpi=150)
