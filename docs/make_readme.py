"""Run the README's first example, and put what it prints and draws into the README."""

import contextlib
import io
import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent
README = DOCS.parent / "README.md"

text = README.read_text(encoding="utf-8")
example = re.search(r"```python\n(.*?)```\s+```text\n(.*?)```", text, re.DOTALL)
with contextlib.redirect_stdout(io.StringIO()) as printed:
    exec(example[1], {})
start, end = example.span(2)
README.write_text(text[:start] + printed.getvalue() + text[end:], encoding="utf-8")
plt.savefig(DOCS / "example.png", dpi=110, metadata={"Software": None})
