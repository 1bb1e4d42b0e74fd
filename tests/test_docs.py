"""Every ```python block of the manual runs. The blocks of one page share a namespace."""

import re
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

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


def test_indented_blocks_are_found_and_other_fences_are_not(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```py\nskipped\n```\n- item\n\n  ```python\n  found = 1\n  ```\n")
    assert examples(page) == ["\n" * 6 + "found = 1\n"]
