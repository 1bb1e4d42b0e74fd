"""Values passed between a benchmark and a peer's process. exchange.R is the same for R.

A folder holds `index`, with a tab-separated line of name, kind and text for each value, and one
file for each array: little-endian doubles in column-major order.
"""

import sys
from pathlib import Path

import numpy as np


def write(folder, values):
    folder.mkdir()
    lines = []
    for name, value in values.items():
        if isinstance(value, str):
            lines.append(f"{name}\ttext\t{value}\n")
        elif np.ndim(value) == 0:
            lines.append(f"{name}\tnumber\t{float(value)!r}\n")
        else:
            array = np.asarray(value, dtype="<f8")
            np.ascontiguousarray(array.T).tofile(folder / f"{name}.bin")
            lines.append(f"{name}\tarray\t{' '.join(map(str, array.shape))}\n")
    (folder / "index").write_text("".join(lines))


def read(folder):
    values = {}
    for line in (folder / "index").read_text().splitlines():
        name, kind, text = line.split("\t")
        if kind == "array":
            shape = [int(size) for size in text.split()]
            values[name] = np.fromfile(folder / f"{name}.bin", "<f8").reshape(shape, order="F")
        else:
            values[name] = float(text) if kind == "number" else text
    return values


def read_inputs():
    return read(Path(sys.argv[1], "in"))


def write_outputs(**values):
    write(Path(sys.argv[1], "out"), values)
