"""The file that `save` writes and `load` reads.

It is the line "addmod model <format> <size>", a zlib stream that expands to <size> bytes, and the
SHA-256 of both. The stream holds one line of JSON, then the arrays' bytes: see `states`.
"""

from __future__ import annotations

import hashlib
import json
import re
import zlib
from importlib import import_module
from typing import Any, BinaryIO

from addmod.errors import AddmodError, ModelFileError
from addmod.files import FilePath, as_path, write_atomically
from addmod.limits import check_memory
from addmod.records import build_record
from addmod.storage.migrations import migrate_record, migrate_state
from addmod.storage.states import Packer, Unpacker
from addmod.version import __version__

FORMAT = 2

# A file names its kind, which one line here ties to the class of its results.
KINDS = {
    "cox": "addmod.models.survival.results:CoxResults",
    "multinomial": "addmod.models.classes.results:MultinomialResults",
    "ordinal": "addmod.models.classes.results:OrdinalResults",
    "mixed": "addmod.models.mixed.results:MixedResults",
    "spam": "addmod.models.spam.results:SpAMResults",
    "rkhs": "addmod.models.rkhs.results:RKHSResults",
    "cram": "addmod.models.cram.results:CRAMResults",
    "cca": "addmod.models.cca.results:CCAResults",
    "graph": "addmod.models.graph.results:GraphResults",
    "graph_groups": "addmod.models.graph.groups:GroupResults",
    "pca": "addmod.models.pca.results:PCAResults",
}

_MAGIC = b"addmod model "
_HEADING = re.compile(_MAGIC + rb"(\d{1,9})(?: (\d{1,18})\n)?")
_LONGEST_HEADING = 64
_BYTES_AT_ONCE = 2**16
# zlib cannot expand its input further than this.
_GREATEST_EXPANSION = 1032
# Nor does it lengthen its input by over an eighth. This covers its framing, and the file's.
_MOST_OVERHEAD = 1024
# Parsed, the shortest values of JSON take this many times their text.
_JSON_EXPANSION = 30
_TOO_LARGE = "Load it on a larger machine."


def load(path: FilePath, context: Any = None) -> Any:
    """Read results that `save` wrote. Nothing in the file is run as code.

    If the model was built with `context=`, pass the same functions and smoothers here.
    """
    kind, state, versions = read_model(path)
    try:
        results = _results_class(kind).from_saved(state, context, versions)
    except AddmodError:
        raise
    except Exception as error:
        raise _damaged(path, f"its contents are not a {kind} model") from error
    return results


def _results_class(kind: str) -> Any:
    module, name = KINDS[kind].split(":")
    return getattr(import_module(module), name)


def write_model(path: FilePath, kind: str, state: dict[str, Any], versions: dict[str, str]) -> None:
    packer = Packer()
    tree = {"kind": kind, "versions": versions, "state": packer.pack(state)}
    chunks = [json.dumps(tree, separators=(",", ":")).encode(), b"\n", *packer.chunks]
    heading = b"%s%d %d\n" % (_MAGIC, FORMAT, sum(map(len, chunks)))
    stream = zlib.compressobj(level=1)
    body = b"".join([heading, *map(stream.compress, chunks), stream.flush()])
    write_atomically(path, [body, hashlib.sha256(body).digest()])


def read_model(path: FilePath) -> tuple[str, dict[str, Any], dict[str, str]]:
    """The kind, state and software versions that `write_model` was given."""
    file_format, contents = _read_contents(path)
    end = contents.find(b"\n")
    check_memory(_JSON_EXPANSION * end + 2 * len(contents), f"Loading {path}", _TOO_LARGE)
    try:
        tree = json.loads(contents[:end])
        kind, versions = tree["kind"], dict(tree["versions"])
        if kind in KINDS:
            _results_class(kind)  # Importing it registers the records that it saves.
            is_old = file_format < FORMAT
            record = migrate_record if is_old else build_record
            unpacker = Unpacker(memoryview(contents)[end + 1 :], record, len(contents))
            state = unpacker.unpack(tree["state"])
            return kind, migrate_state(kind, state) if is_old else state, versions
    except Exception as error:
        raise _damaged(path, "its contents cannot be read") from error
    raise _newer(path)


def _read_contents(path: FilePath) -> tuple[int, bytearray]:
    """The number of the file's format, and its expanded stream."""
    source = as_path(path)
    with source.open("rb") as file:
        first = file.readline(_LONGEST_HEADING)
        heading = _HEADING.match(first)
        if heading is None and not _MAGIC.startswith(first[: len(_MAGIC)]):
            raise ModelFileError(
                f"{path} is not a model that addmod saved. Use results.save(path)."
            )
        if heading is not None and int(heading[1]) > FORMAT:
            raise _newer(path)
        if heading is None or heading[2] is None:
            raise _damaged(path, "it is cut short or altered")
        size, stored = int(heading[2]), source.stat().st_size
        if not 0 < size <= _GREATEST_EXPANSION * stored:
            raise _damaged(path, "it is cut short or states an impossible size")
        if stored > size + size // 8 + _MOST_OVERHEAD:
            raise _damaged(path, "it is not the size that it states")
        check_memory(2 * size, f"Loading {path}", _TOO_LARGE)
        return int(heading[1]), _expand(file, first, size, path)


def _expand(file: BinaryIO, heading: bytes, size: int, path: FilePath) -> bytearray:
    """A piece at a time, so that reading stops at the first sign of damage."""
    stream, digest, contents = zlib.decompressobj(), hashlib.sha256(heading), bytearray()
    while not stream.eof and (piece := file.read(_BYTES_AT_ONCE)):
        try:
            contents += stream.decompress(piece, size + 1 - len(contents))
        except zlib.error as error:
            raise _damaged(path, "it cannot be expanded") from error
        if len(contents) > size:
            raise _damaged(path, "it is not the size that it states")
        digest.update(piece[: len(piece) - len(stream.unused_data)])
    if stream.unused_data + file.read(digest.digest_size + 1) != digest.digest():
        raise _damaged(path, "it is cut short or altered")
    if len(contents) < size:
        raise _damaged(path, "it is not the size that it states")
    return contents


def _damaged(path: FilePath, sign: str) -> ModelFileError:
    return ModelFileError(f"{path} is damaged: {sign}. Restore a copy, or save the model again.")


def _newer(path: FilePath) -> ModelFileError:
    return ModelFileError(
        f"{path} was saved by a newer addmod than this one, {__version__}. Upgrade addmod."
    )
