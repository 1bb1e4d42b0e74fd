"""How the contents of a format-1 file become today's.

A file is rebuilt from its leaves up. Each record passes through the function that `RECORDS` has
for its tag, and then the whole state through the one that `STATES` has for its kind. So a
function receives values whose own records are today's already. A tag or kind that has no
function is taken as it stands.

A record's function takes the saved fields as keywords. It returns today's record, which
`build_record` makes by tag, or any value that the function of the enclosing record or state
expects.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from addmod.storage.records import build_record

State = dict[str, Any]

RECORDS: dict[str, Callable[..., Any]] = {}

STATES: dict[str, Callable[[State], State]] = {}


def migrate_record(tag: str, fields: dict[str, Any]) -> Any:
    return RECORDS[tag](**fields) if tag in RECORDS else build_record(tag, fields)


def migrate_state(kind: str, state: State) -> State:
    return STATES[kind](state) if kind in STATES else state
