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
from dataclasses import replace
from typing import Any

import numpy as np

from addmod.records import build_record
from addmod.storage.format1_encoder import migrate_encoder

State = dict[str, Any]


def _family(**fields: Any) -> Any:
    return build_record(fields.pop("name"), fields)


def _product(first: Any, second: Any, level: int, **fields: Any) -> Any:
    if second is not None:
        return build_record("tensor", {"margins": (first, second), **fields})
    if level < 0:
        return build_record("by_number", {"margins": (first,), **fields})
    return build_record("by_level", {"margins": (first,), "level": level, **fields})


def _fit(**fields: Any) -> Any:
    tuning = {name: fields.pop(name) for name in ("lam", "folds", "seed", "path")}
    tuning["chosen_by"] = fields["chosen_by"]
    return build_record("fit", {**fields, "tuning": build_record("tuning", tuning)})


def _block_diagonal(sizes: Any, values: Any) -> Any:
    from scipy.linalg import block_diag

    parts = np.split(values, np.cumsum(sizes**2)[:-1])
    return block_diag(np.zeros((0, 0)), *(p.reshape(n, n) for p, n in zip(parts, sizes)))


def _spam(state: State) -> State:
    """Three accounts of the uncertainty become fits, each with its covariance."""
    record, mean, curves = state["record"], state["mean_uncertainty"], state["curve_uncertainty"]
    basis, coefs = record.basis, record.coefs[0]
    df = mean["residual_df"] if record.family.is_linear else np.inf

    def of_mean(old: State | None) -> Any:
        if old is None:
            return None
        fields = {name: old[name] for name in ("shift", "covariance", "omitted")}
        fields |= {"terms": record.active, "places": basis.positions(old["blocks"])}
        return build_record("joint_fit", {"basis": basis, "coefs": coefs, "df": df, **fields})

    shown = basis.joined(curves["dropped_basis"])
    own, width = len(coefs) - basis.fixed.width, len(curves["shift"])
    of_terms = {
        "terms": curves["terms"],
        "basis": shown,
        "coefs": np.insert(coefs, own, np.zeros(width - own)),
        "shift": np.pad(curves["shift"], (0, basis.fixed.width)),
        "places": np.arange(width),
        "covariance": curves["covariance"],
        "df": df,
    }
    return state | {
        "noise": mean["dispersion"],
        "mean_fit": of_mean(mean),
        "usual_fit": of_mean(state["usual_uncertainty"]),
        "term_fit": build_record("joint_fit", of_terms),
        "term_sizes": curves["sizes"],
        "separation": (np.zeros(len(basis.fixed.to_params), bool), record.active[:0]),
        "dominant_row": None,
        "cluster_count": None,
    }


def _with_margins(state: State) -> State:
    record = state["record"]
    margins = [
        _spam(margin | {"record": replace(record, coefs=coefs[None])})
        for margin, coefs in zip(state["margins"], record.coefs)
    ]
    return state | {"margins": margins}


def _with_encoder(state: State, kind: str) -> State:
    if not isinstance(state.get("encoder"), dict):
        return state
    return state | {"encoder": migrate_encoder(state["encoder"], kind)}


RECORDS: dict[str, Callable[..., Any]] = {
    "family": _family,
    "product": _product,
    "fit": _fit,
    "blocks": _block_diagonal,
    "mean_uncertainty": dict,
    "curve_uncertainty": dict,
}

STATES: dict[str, Callable[[State], State]] = {"spam": _spam, "rkhs": _spam, "cram": _with_margins}


def migrate_record(tag: str, fields: dict[str, Any]) -> Any:
    return RECORDS[tag](**fields) if tag in RECORDS else build_record(tag, fields)


def migrate_state(kind: str, state: State) -> State:
    state = _with_encoder(state, kind)
    return STATES[kind](state) if kind in STATES else state
