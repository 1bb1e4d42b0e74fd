"""What the benchmarks share: timing, running a peer in its own interpreter, and printing."""

import hashlib
import os
import pickle
import shlex
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from peers import exchange

from addmod.files import write_atomically
from addmod.report.markdown import write_markdown
from addmod.report.tables import Description, Table

PEERS = Path(__file__).parent / "peers"


def best_time(function, repeats=3):
    """The least wall-clock time of `repeats` calls, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_memory(function):
    """The most bytes that Python, numpy and numba hold at once for one call."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run_peer(variable, script, arrays, **options):
    """Run `peers/<script>` under the interpreter that the environment variable names.

    The script reads `arrays` and `options` (numbers or strings) through `peers/exchange`, times
    itself, and writes back numbers, strings and arrays, which are returned by name.
    """
    if variable not in os.environ:
        sys.exit(f"Set {variable} to the peer's interpreter: see benchmarks/README.md.")
    with tempfile.TemporaryDirectory() as folder:
        exchange.write(Path(folder, "in"), arrays | options)
        command = [*shlex.split(os.environ[variable]), str(PEERS / script), folder]
        done = subprocess.run(command, cwd=PEERS, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{script} failed:\n{done.stderr[-3000:]}")
        return exchange.read(Path(folder, "out"))


def cached_peer(variable, script, arrays, **options):
    """`run_peer`, remembered in the folder ADDMOD_PEER_CACHE by script, options and data."""
    if "ADDMOD_PEER_CACHE" not in os.environ:
        return run_peer(variable, script, arrays, **options)
    digest = hashlib.sha256((PEERS / script).read_bytes() + repr(sorted(options.items())).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{np.shape(array)}".encode() + np.asarray(array, float).tobytes())
    path = Path(os.environ["ADDMOD_PEER_CACHE"], f"{Path(script).stem}-{digest.hexdigest()[:24]}")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, [pickle.dumps(run_peer(variable, script, arrays, **options))])
    return pickle.loads(path.read_bytes())


def print_table(frame, formats=None):
    """Print a frame, or a list of rows as dicts, as Markdown."""
    table = Table("", pd.DataFrame(frame), formats or {})
    print(write_markdown(Description("", [table])), flush=True)


def add_names(parser, known):
    """Let the command line pick among `known`; all of them by default."""

    def check(name):
        if name not in known:
            parser.error(f"{name!r} is not known. Choose from {', '.join(known)}.")
        return name

    parser.add_argument("names", nargs="*", type=check, default=list(known), help=" ".join(known))
