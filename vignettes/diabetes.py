"""Disease progression in the diabetes data of Efron, Hastie, Johnstone and Tibshirani (2004).

The default fit chooses among ten baseline measurements, and finds which act linearly.
"""

import os
from pathlib import Path

import addmod as am

OUTPUT = Path(os.environ.get("ADDMOD_OUTPUT", Path(__file__).parent / "output"))

diabetes = am.datasets.load("diabetes")
results = am.spam("progression ~ s(.)", diabetes).fit()
print(results.summary())

print("\nThe effect of body mass index, about the mean:")
print(results.effect("s(bmi)", at=[20, 25, 30, 35]).round(1).to_string(index=False))

OUTPUT.mkdir(parents=True, exist_ok=True)
results.plot().savefig(OUTPUT / "diabetes_components.png", dpi=150)
results.plot_risk().savefig(OUTPUT / "diabetes_risk.png", dpi=150)
results.plot_diagnostics().savefig(OUTPUT / "diabetes_diagnostics.png", dpi=150)
results.report(OUTPUT / "diabetes.html")
print(f"\nFigures and a report are in {OUTPUT}.")
