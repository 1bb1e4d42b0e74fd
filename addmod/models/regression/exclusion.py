"""A fit without some of its terms, for `predict(exclude=)`."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from addmod.errors import OptionError
from addmod.formula.wording import listing, near_match, quote
from addmod.models.regression.fit_record import FitRecord

Record = TypeVar("Record", bound=FitRecord)


def excluded_labels(
    record: FitRecord, exclude: Any, random: Collection[str] = (), *, only_random: bool = False
) -> set[str]:
    """`exclude` is a label or several. "random" stands for all of `random`."""
    known = [*record.parametric_terms, *record.terms.labels, *random]
    squeezed, labels = {label.replace(" ", ""): label for label in known}, set[str]()
    several = isinstance(exclude, Iterable) and not isinstance(exclude, str)
    for label in exclude if several else [exclude]:
        if not isinstance(label, str):
            raise OptionError(f'exclude takes labels of terms, such as "s(x)", not {quote(label)}.')
        if label == "random":
            labels.update(random)
        elif (found := squeezed.get(label.replace(" ", ""))) is not None:
            labels.add(label if label in known else found)
        else:
            match = near_match(label, known) or near_match(f"s({label})", known)
            advice = f"Did you mean {quote(match)}?" if match else f"It has {listing(known)}."
            raise OptionError(f"exclude names {quote(label)}, no term of this model. {advice}")
    if only_random and (others := sorted(labels - set(random))):
        raise OptionError(
            f"Here exclude takes only random terms, and not {others[0]}. Use predict(exclude=), "
            "or contrast() for a difference with its interval."
        )
    return labels


def without_terms(record: Record, labels: Collection[str]) -> Record:
    """The excluded terms are zero, and their variables are no longer needed."""
    whole, fixed = record.basis, record.basis.fixed
    kept = np.flatnonzero([record.terms.labels[term] not in labels for term in record.active])
    (basis, needed), blocks = whole.take(kept), whole.with_fixed(kept)
    coefs, own = record.coefs[:, whole.positions(blocks)], basis.span(len(basis))
    if spans := [span for label, span in record.parametric_terms.items() if label in labels]:
        params = coefs[:, own] @ fixed.to_params.T
        for span in spans:
            params[:, int(fixed.intercept) :][:, span] = 0.0
        estimable = np.append([True] * fixed.intercept, fixed.estimable).astype(bool)
        coefs[:, own] = np.linalg.solve(fixed.to_params[estimable], params[:, estimable].T).T
    changes: dict[str, Any] = {"active": record.active[kept], "needed": record.needed[needed]}
    return replace(record, basis=basis, coefs=coefs, edf=record.edf[blocks], **changes)
