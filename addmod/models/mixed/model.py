"""The part of a model that deals with random effects and large factors."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

from addmod.data.folds import Grouped
from addmod.data.rows import TrainingRows
from addmod.engine.likelihood import Likelihood
from addmod.engine.method import Method
from addmod.engine.mixed.layout import Layout
from addmod.engine.mixed.likelihood import MixedLikelihood
from addmod.errors import OptionError
from addmod.models.mixed import large_factors as large
from addmod.models.mixed.parts import cluster_labels, layout_of, mean_terms, random_parts
from addmod.models.regression.model import RegressionModel
from addmod.models.regression.path import Path, Tuning
from addmod.terms.basis import Basis

# A default fit's path has dense columns for up to this many levels, and otherwise none.
_MOST_LEVELS_ON_PATH = 300
_FOLDS = 5


class MixedModel(RegressionModel):
    _layout: Layout | None = None  # None if all terms have dense columns

    @property
    def exog_names(self) -> list[str]:
        names, coded = (
            super().exog_names,
            large.coded_factors(self._rows.frame.encoder.design.factors),
        )
        return names[: len(names) - len(coded)] + [n for each in coded for n in each.level_names]

    def _build_basis(self) -> Basis:
        rows, family, frame = self._rows, self._family, self._rows.frame
        self._layout = None
        if not family.adds_over_rows and frame.random:
            raise OptionError(
                f"The {family.title} family has no random effects. Leave out "
                f"{frame.random[0].label}, and pass folds={frame.random[0].group!r} to fit(), so "
                "that selection and errors allow for the clusters."
            )
        if frame.random:
            rows.require_memory(f"The random term {frame.random[0].label}")
        if not (family.adds_over_rows and rows.in_memory):
            return super()._build_basis()
        smooths, flat = large.large_smooths(frame), large.flat_groups(frame)
        parts = random_parts(frame, family) + large.smooth_parts(frame, smooths)
        if not (parts or flat):
            return super()._build_basis()
        self._layout = layout_of(parts, flat, frame)
        basis = TrainingRows(large.without_factors(frame, smooths, flat)).basis()
        return replace(basis, keep=basis.keep | mean_terms(frame))

    def _likelihood(self, folds: Any) -> Likelihood:
        if self._layout is None:
            return super()._likelihood(folds)
        plain = Likelihood(self._rows, self._family, self._basis, self._rows.clusters(folds))
        return MixedLikelihood.of(plain, self._layout)

    def _fit(
        self, method: Method, lam: Any, sparse: bool, criterion: str, relax: Any, *others: Any
    ) -> Any:
        options: Any = method, lam, sparse, criterion, relax, *others
        if self._layout is None or (lam is None and criterion == "cv" and relax in (None, 1)):
            return super()._fit(*options)
        return self._dense._fit(*options)

    def _path(self, *options: Any) -> Path:
        has_dense = self._layout is not None and not self._rows.frame.random
        return self._dense._path(*options) if has_dense else super()._path(*options)

    def _near(self, method: Method, solutions: Any, lam: float) -> Any:
        if self._layout is None:
            return super()._near(method, solutions, lam)
        return self._dense.fit(lam)

    def _default_tuning(
        self, method: Method, splits: Any, seed: int, n_jobs: int | None
    ) -> tuple[Tuning, Any]:
        """A path that leaves out the levels is validated on whole clusters."""
        layout, frame = self._layout, self._rows.frame
        if layout is None:
            return super()._default_tuning(method, splits, seed, n_jobs)
        if not frame.random and layout.starts[-1] <= _MOST_LEVELS_ON_PATH:
            return self._dense._default_tuning(method, splits, seed, n_jobs)
        if splits is None or splits.groups is None:
            count = _FOLDS if splits is None else len(splits)
            splits = self._rows.folds(Grouped(cluster_labels(layout, frame), count), seed)
        return super()._default_tuning(method, splits, seed, n_jobs)

    @cached_property
    def _dense(self) -> MixedModel:
        """The same model with a column for each level, as the penalised estimator needs."""
        if random := self._rows.frame.random:
            raise OptionError(
                f"The penalised estimator has no random effects, such as {random[0].label}. Use "
                "fit() without lam=, criterion= or relax=."
            )
        model = copy.copy(self)
        vars(model).pop("_penalized", None)
        model._rows = TrainingRows(large.with_dummies(self._rows.frame))
        model._layout, model._basis = None, model._rows.basis()
        return model
