"""Files of the first format keep loading. Each holds the default fit to `table()`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import addmod as am
from tests.models import REGRESSIONS, answer, table, truth

SAVED = Path(__file__).parents[1] / "saved"


@pytest.mark.parametrize("kind", REGRESSIONS)
def test_a_regression_of_the_first_format_predicts_and_describes_itself(kind):
    loaded, new = am.load(SAVED / f"{kind}.addmod"), table(seed=1)
    assert (loaded.kind, loaded.active) == (kind, ["s(a)", "s(b)"])
    assert np.abs(answer(loaded, new) - truth(new)).mean() < 0.1
    assert "s(a)" in str(loaded.summary())
    assert (loaded.effect("s(a)").eval("upper - lower") > 0).all()


@pytest.mark.parametrize("path", sorted(SAVED.iterdir()), ids=lambda path: path.stem)
def test_a_file_opens_in_a_process_that_has_imported_nothing_else(path):
    code = "import sys, addmod; print(addmod.load(sys.argv[1]).kind)"
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert done.stdout.strip() == path.stem, done.stderr
