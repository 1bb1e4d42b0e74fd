"""A new process that imports, fits Boston and prints a summary, against statsmodels' OLS."""

import argparse
import os
import subprocess
import sys
import tempfile
from importlib.resources import files

from harness import best_time, print_table

ADDMOD = """
import addmod as am
print(am.spam({formula!r}, am.datasets.load("boston")).fit().summary())
"""
STATSMODELS = """
import pandas as pd
import statsmodels.formula.api as smf
print(smf.ols({formula!r}, pd.read_csv({path!r})).fit().summary())
"""
ALL = "crime zoned industry river nox rooms age distance highways tax pupil_teacher low_status"


def run(script, cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    command = [sys.executable, "-c", script]
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)


def measure(columns, repeats):
    path = str(files("addmod.datasets") / "boston.csv")
    ours = ADDMOD.format(formula="value ~ " + " + ".join(f"s({name})" for name in columns))
    theirs = STATSMODELS.format(formula="value ~ " + " + ".join(columns), path=path)
    with tempfile.TemporaryDirectory() as cache:
        first = best_time(lambda: run(ours, cache), 1)
        later = best_time(lambda: run(ours, cache), repeats)
        peer = best_time(lambda: run(theirs, cache), repeats)
    return {
        "terms": len(columns),
        "statsmodels": peer,
        "addmod": later,
        "addmod / statsmodels": later / peer,
        "first run, compiling": first,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    rows = [measure(columns, repeats) for columns in (["crime", "tax"], ALL.split())]
    print_table(rows, dict.fromkeys(list(rows[0])[1:], ".2f"))


if __name__ == "__main__":
    main()
