"""House values in Boston (Harrison and Rubinfeld, 1978), with curves of a known shape.

A valuation should not fall when a house gains a room. The free curve does, among small houses.
"""

import os
from pathlib import Path

import pandas as pd

import addmod as am

OUTPUT = Path(os.environ.get("ADDMOD_OUTPUT", Path(__file__).parent / "output"))

boston = am.datasets.load("boston")
others = "s(distance) + s(tax) + s(pupil_teacher)"
free = am.spam(f"value ~ s(rooms) + s(low_status) + s(crime) + s(nox) + {others}", boston).fit()
shaped = am.spam(
    "value ~ s(rooms, shape='increasing') + s(low_status, shape=['decreasing', 'convex'])"
    f" + s(crime, shape='decreasing') + s(nox, shape='decreasing') + {others}",
    boston,
).fit()
print(shaped.summary())

print("\nThe effect of rooms against six, in $1,000:")
rooms = [4, 5, 6, 7, 8]
curves = {
    name: fit.effect("s(rooms)", at=rooms, ref=6).set_index("x")
    for name, fit in (("free", free), ("shaped", shaped))
}
print(pd.concat(curves, axis=1).round(1))

print("\nA shape that is wrong. Given the rest, value does not rise with distance from work:")
wrong = "value ~ s(distance, shape='increasing') + s(rooms) + s(low_status) + s(crime) + s(nox)"
print(am.spam(wrong, boston).fit().summary())

OUTPUT.mkdir(parents=True, exist_ok=True)
shaped.plot().savefig(OUTPUT / "shapes_components.png", dpi=150)
shaped.report(OUTPUT / "shapes.html")
print(f"\nFigures and a report are in {OUTPUT}.")
