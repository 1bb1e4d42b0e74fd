"""Every ```python block of the manual runs, and prints what the page shows."""

import pkgutil
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import addmod as am

ROOT = Path(__file__).parents[1]
SCRIPT = runpy.run_path(str(ROOT / "docs" / "make_figures.py"))
run = SCRIPT["run"]
NUMBER = re.compile(r"(\d+\.\d+)")


def read(*patterns):
    return "".join(path.read_text("utf-8") for each in patterns for path in ROOT.glob(each))


@pytest.mark.parametrize(
    "page",
    sorted(page for page in SCRIPT["PAGES"] if "```python" in page.read_text("utf-8")),
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_the_examples_of_a_page_run_and_print_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", lambda: None)
    printed, shown = (NUMBER.split(text) for text in (run(page), page.read_text("utf-8")))
    assert "".join(printed[::2]).split() == "".join(shown[::2]).split(), "Run docs/make_figures.py"
    for ours, theirs in zip(printed[1::2], shown[1::2], strict=True):
        last_digit = 10.0 ** -len(theirs.partition(".")[2])  # Another BLAS may round it otherwise.
        assert float(ours) == pytest.approx(float(theirs), abs=1.5 * last_digit)


def test_indented_blocks_run_other_fences_do_not_and_stale_output_is_replaced(tmp_path):
    code = (
        "```py\nskipped\n```\n- item\n\n  ```python\n  x = 1\n  ```\n\n```python\nprint(x)\n```\n"
    )
    page, drawn = tmp_path / "page.md", []
    page.write_text(code + "\n```text\nstale\n```\n\n![One](one.png)\n")
    assert run(page, drawn.append) == code + "\n```text\n1\n```\n\n![One](one.png)\n"
    assert drawn == [tmp_path / "one.png"]


@pytest.mark.parametrize("page", ["README.md", "CONTRIBUTING.md"])
def test_links_outside_the_built_manual_lead_to_files(page):
    links = re.findall(r"\]\(([^)#]+)", read(page))
    assert links and [link for link in links if not (ROOT / link).exists()] == []


def test_the_reference_lists_every_public_name():
    assert set(am.__all__) <= set(re.findall(r"^::: .*\.(\w+)$", read("docs/api/*.md"), re.M))


def test_the_members_that_the_reference_names_exist():
    """mkdocstrings passes over a name that it cannot find."""
    lists = re.findall(
        r"^::: (\S+)\s+options:\s+members: \[(.*?)\]", read("docs/api/*.md"), re.M | re.S
    )
    assert lists
    for owner, names in lists:
        assert set(re.findall(r"\w+", names)) <= set(dir(pkgutil.resolve_name(owner))), owner


@pytest.mark.parametrize(
    ("folder", "page"), [("vignettes", "docs/index.md"), ("benchmarks", "benchmarks/README.md")]
)
def test_the_lists_of_scripts_are_complete(folder, page):
    listed = set(re.findall(r"`(\w+\.py)`", read(page)))
    assert {script.name for script in (ROOT / folder).glob("*.py")} - listed == set()
