"""Every vignette runs to its end, prints its findings and writes its figures."""

import runpy
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "vignettes"


@pytest.mark.parametrize("script", sorted(FOLDER.glob("[!_]*.py")), ids=lambda path: path.stem)
def test_a_vignette_prints_and_draws(script, tmp_path, monkeypatch, capsys):
    output = tmp_path / "output"
    monkeypatch.setenv("ADDMOD_OUTPUT", str(output))
    monkeypatch.setattr(sys, "argv", [str(script)])
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.chdir(tmp_path)
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        assert not stop.code
    printed = capsys.readouterr().out
    written = list(output.glob("*"))
    if not written and "ADDMOD_DATA" in printed:
        pytest.skip(printed.strip())
    assert printed and written
