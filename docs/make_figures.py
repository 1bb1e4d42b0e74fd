"""Run the examples of the README and the manual, and put what they print and draw in the pages.

A `text` block straight after a `python` block is its output, and an image straight after either is
its figure. Usage: make_figures.py [page ...]
"""

import contextlib
import io
import os
import re
import sys
import tempfile
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*ROOT.glob("*.md"), ROOT / "datasets" / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLE = re.compile(
    r"^(?P<indent> *)```python\b[^\n]*\n(?P<code>.*?)^(?P=indent)```"
    r"(?:\s+^```text\n(?P<output>.*?)^```)?"
    r"(?:\s+^!\[[^]]*\]\((?P<image>[^)]+)\))?",
    re.MULTILINE | re.DOTALL,
)


def run(page, draw=None):
    """The page's text with fresh output. Its blocks share a namespace. `draw` saves a figure."""
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}

    def refreshed(example):
        padding = "\n" * text.count("\n", 0, example.start("code"))  # for a traceback's line
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(padding + textwrap.dedent(example["code"]), page, "exec"), namespace)
        if draw and example["image"]:
            draw(page.parent / example["image"])
        plt.close("all")
        if example["output"] is None:
            return example[0]
        start, end = example.span("output")
        output = "".join(f"{line.rstrip()}\n" for line in printed.getvalue().splitlines())
        return text[example.start() : start] + output + text[end : example.end()]

    return EXAMPLE.sub(refreshed, text)


def main(pages):
    drawn = set()

    def draw(path):
        """A figure belongs to the first page that shows it. Few colours keep its file small."""
        if path not in drawn:
            drawn.add(path)
            plt.savefig(picture := io.BytesIO(), dpi=100)
            Image.open(picture).convert("RGB").quantize(128).save(path, optimize=True)

    for page in pages:
        examples = EXAMPLE.finditer(page.read_text(encoding="utf-8"))
        if any(example["output"] is not None or example["image"] for example in examples):
            page.write_text(run(page, draw), encoding="utf-8")


if __name__ == "__main__":
    named = [Path(name).resolve() for name in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as scratch:  # for the files that the examples write
        os.chdir(scratch)
        main(named or PAGES)
        os.chdir(ROOT)
