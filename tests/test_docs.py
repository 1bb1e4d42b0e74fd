"""Every ```python block of the manual runs. The blocks of one page share a namespace."""

import re
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import addmod as am

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```python\b.*?\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def examples(page):
    """Each block's code, padded so that a traceback gives its line in the page."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])
        for block in BLOCK.finditer(text)
    ]


PAGES = [*ROOT.glob("*.md"), ROOT / "datasets" / "README.md", *ROOT.glob("docs/**/*.md")]


@pytest.mark.parametrize(
    "page", sorted(filter(examples, PAGES)), ids=lambda page: page.relative_to(ROOT).as_posix()
)
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", lambda: None)
    namespace = {"__name__": "__main__"}
    for code in examples(page):
        exec(compile(code, str(page), "exec"), namespace)
        plt.close("all")


def test_the_readme_shows_what_its_example_prints(capsys):
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    code, shown = re.search(r"```python\n(.*?)```\s+```text\n(.*?)```", text, re.DOTALL).groups()
    exec(code, {})
    assert capsys.readouterr().out == shown, "Run python docs/make_readme.py"


@pytest.mark.parametrize("page", ["README.md", "CONTRIBUTING.md"])
def test_links_outside_the_built_manual_lead_to_files(page):
    links = re.findall(r"\]\(([^)#]+)", (ROOT / page).read_text(encoding="utf-8"))
    assert links and [link for link in links if not (ROOT / link).exists()] == []


def test_the_reference_lists_every_public_name():
    pages = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/api/*.md"))
    assert set(am.__all__) <= set(re.findall(r"^::: .*\.(\w+)$", pages, re.MULTILINE))


def test_indented_blocks_are_found_and_other_fences_are_not(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```py\nskipped\n```\n- item\n\n  ```python\n  found = 1\n  ```\n")
    assert examples(page) == ["\n" * 6 + "found = 1\n"]
