"""From a graph's problem to its results: solve the path, choose a point, and refine it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats, Ints
from addmod.data.folds import make_folds
from addmod.errors import DataError, OptionError, check_count
from addmod.models.graph import resampling
from addmod.models.graph.candidates import Candidates
from addmod.models.graph.ebic import PATH_GAMMA, score_path
from addmod.models.graph.glasso import FIT_TOLERANCE, GlassoSolution
from addmod.models.graph.grid import GRID_SIZE, extended
from addmod.models.graph.inputs import drifts
from addmod.models.graph.path import GraphPath
from addmod.models.graph.record import GraphChoice
from addmod.models.graph.search import EdgeSearch

if TYPE_CHECKING:
    from addmod.formula import DesignFrame
    from addmod.models.graph.results import GraphResults

_LEAST_TRAINING_ROWS = 4


@dataclass(frozen=True)
class FitOptions:
    lam: float | None
    criterion: str
    refine: bool
    gamma: float | None
    lams: Floats | None
    folds: Any
    subsamples: int
    cutoff: float
    seed: int
    n_jobs: int | None


@dataclass(frozen=True)
class _Selected:
    solutions: list[GlassoSolution]
    position: int
    choice: GraphChoice
    stars: resampling.Stars | None = None
    search: EdgeSearch | None = None


def select_graph(candidates: Candidates, options: FitOptions) -> GraphResults:
    if options.lam is not None:
        solutions = list(candidates.solve([options.lam], FIT_TOLERANCE))
        selected = _Selected(solutions, 0, GraphChoice())
    else:
        grid = candidates.grid() if options.lams is None else options.lams
        lams = extended(grid) if options.lams is None else grid
        rule = {"ebic": _by_ebic, "stars": _by_stars, "cv": _by_cv}[options.criterion]
        selected = rule(candidates, lams, len(grid), options)
    solution, choice = selected.solutions[selected.position], selected.choice
    if options.refine:
        search = selected.search or candidates.search(rough=True)
        solution, choice = _refine(candidates, search, solution, choice, options.gamma)
    elif solution.residual > FIT_TOLERANCE and options.lam is None:
        (solution,) = candidates.solve([solution.lam], FIT_TOLERANCE)
    if selected.stars is not None:
        choice = replace(choice, stability=selected.stars.stability(solution.precision.edges))
    frame = candidates.model._frame
    if frame is not None and drifts(frame.covariates):
        choice = replace(choice, settings=choice.settings | {"drifting": True})
    return candidates.results(
        solution, choice, GraphPath(candidates, selected.solutions, choice.risk)
    )


def _risk(solutions: list[GlassoSolution], **columns: Floats) -> pd.DataFrame:
    edges = [len(solution.precision.edges) for solution in solutions]
    lams = pd.Index([solution.lam for solution in solutions], name="lam")
    return pd.DataFrame({"edges": edges, **columns}, lams)


def _lowest(scores: Floats) -> int:
    if np.isnan(scores).all():
        raise DataError("No lambda gave a fit that converged. Try larger ones.")
    return int(np.nanargmin(scores))


def _by_ebic(candidates: Candidates, lams: Floats, least: int, options: FitOptions) -> _Selected:
    gamma = PATH_GAMMA if options.gamma is None else options.gamma
    search = candidates.search(rough=options.refine)
    if options.refine and options.lams is None:
        # Refining needs only a start: long steps serve, as far as the first clear turn.
        lams, least = extended(candidates.grid(GRID_SIZE // 2), step=0.5), 1
    scored = score_path(candidates.solve(lams, candidates.tolerance), search, gamma, least=least)
    risk = _risk(scored.solutions, loglik=scored.loglik, ebic=scored.ebic)
    choice = GraphChoice("ebic", {"gamma": gamma}, risk, gamma=gamma)
    return _Selected(scored.solutions, _lowest(scored.ebic), choice, search=search)


def _by_stars(candidates: Candidates, lams: Floats, least: int, options: FitOptions) -> _Selected:
    frame, resampler = _resampler(candidates, "stars")
    rows = resampling.subsample_size(frame.nobs)
    _check_training_rows(rows, "stars")
    orders = resampling.shuffled_rows(frame.covariates, options.seed, options.subsamples)
    subsamples = [order[:rows] for order in orders]
    stars = resampling.stars(resampler, lams, subsamples, options.cutoff, options.n_jobs)
    solutions = list(candidates.solve(lams[: len(stars.instability)], candidates.tolerance))
    settings = {
        "subsamples": options.subsamples,
        "rows": rows,
        "cutoff": options.cutoff,
        "seed": options.seed,
    }
    choice = GraphChoice("stars", settings, _risk(solutions, instability=stars.instability))
    return _Selected(solutions, stars.chosen, choice, stars)


def _by_cv(candidates: Candidates, lams: Floats, least: int, options: FitOptions) -> _Selected:
    frame, resampler = _resampler(candidates, "cv")
    training = _training_rows(frame, options.folds, options.seed)
    _check_training_rows(min(map(len, training)), "cv")
    losses = resampling.cross_validate(resampler, lams, training, options.n_jobs)
    solutions = list(candidates.solve(lams[: losses.shape[1]], candidates.tolerance))
    means, errors = losses.mean(axis=0), losses.std(axis=0, ddof=1) / np.sqrt(len(losses))
    settings = {"folds": len(training), "seed": options.seed}
    choice = GraphChoice("cv", settings, _risk(solutions, cv=means, cv_se=errors))
    return _Selected(solutions, _lowest(means), choice)


def _refine(
    candidates: Candidates,
    own: EdgeSearch,
    solution: GlassoSolution,
    choice: GraphChoice,
    gamma: float | None,
) -> tuple[GlassoSolution, GraphChoice]:
    stand_in = candidates.source.method == "kendall" and candidates.by_spearman
    search = stand_in.search(rough=True) if stand_in else own
    start = search.refit(solution.precision.edges)
    stages = search.stages(start, gamma) if start else []
    final = None
    if stages:
        best = max(stages, key=lambda stage: stage.merit) if gamma is None else stages[-1]
        edges = candidates.firm_edges(best.refit.edges) if gamma is None else best.refit.edges
        coarse = len(best.refit.edges) - len(edges)
        refit = own.refit(edges) if stand_in or coarse else best.refit
        final = refit and own.finish(refit)
    if final is None:
        raise DataError(
            f"The graph at lam={solution.lam:g} is too dense to refit without a penalty. "
            "Raise lam, or set refine=False."
        )
    table = pd.DataFrame(
        {
            "edges": [len(stage.refit.edges) for stage in stages],
            "false_edges": [stage.false_edges for stage in stages],
        },
        pd.Index([stage.gamma for stage in stages], name="gamma"),
    )
    refined = GlassoSolution(solution.lam, final.precision, final.residual, final.converged)
    settings = {"tuned": gamma is None, "cut_short": search.cut_short, "coarse": coarse}
    settings |= {"by_spearman": bool(stand_in)}
    return refined, replace(
        choice,
        search=table,
        gamma=best.gamma,
        settings=choice.settings | settings,
    )


def _resampler(candidates: Candidates, criterion: str) -> tuple[DesignFrame, resampling.Resampler]:
    frame, problem = candidates.model._frame, candidates.problem
    if frame is None:
        raise OptionError(
            f"criterion={criterion!r} resamples rows, and a correlation matrix has none. "
            "Use 'ebic', or give am.graph the observations."
        )
    method = candidates.source.method
    return frame, resampling.Resampler(
        frame.covariates, method, problem.weights, problem.penalize_diagonal
    )


def _training_rows(frame: DesignFrame, folds: Any, seed: int) -> list[Ints]:
    if isinstance(folds, Integral):  # Dealt by ranks, so that a monotone change moves no row.
        count = min(check_count("folds", folds, least=2), frame.nobs)
        (order,) = resampling.shuffled_rows(frame.covariates, seed, 1)
        return [np.delete(order, slice(fold, None, count)) for fold in range(count)]
    training: list[Ints] = [np.flatnonzero(rows) for rows in make_folds(frame, folds, seed).train]
    if len(training) < 2:
        raise OptionError("folds gives one split, and cross-validation needs at least two.")
    return training


def _check_training_rows(rows: int, criterion: str) -> None:
    if rows < _LEAST_TRAINING_ROWS:
        raise DataError(f"criterion={criterion!r} would fit on only {rows} rows. Use 'ebic'.")
