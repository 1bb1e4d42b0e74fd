"""Writing a file so that a failure leaves what was there before."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from addmod.errors import OptionError

FilePath = str | os.PathLike[str]


def as_path(path: FilePath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"path must be the name of a file, not {type(path).__name__}.")
    return Path(path).expanduser()


def write_atomically(path: FilePath, chunks: Iterable[bytes]) -> None:
    target = as_path(path).resolve()
    if not target.parent.is_dir():
        raise OptionError(f"Cannot write {path}: create the folder {target.parent} first.")
    if target.exists() and not target.is_file():
        raise OptionError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    draft = target.with_name(f".addmod-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)  # A private file stays private.
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
