"""The list of dataclasses that a saved model may hold."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

Record = TypeVar("Record", bound=type)

RECORDS: dict[str, type] = {}


def storable(tag: str) -> Callable[[Record], Record]:
    """Let a frozen dataclass be saved. The tag and the field names are part of the file format."""

    def register(record: Record) -> Record:
        RECORDS[tag] = record
        return record

    return register


def build_record(tag: str, fields: dict[str, Any]) -> Any:
    return RECORDS[tag](**fields)
