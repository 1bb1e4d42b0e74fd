"""Choosing a graph: solve the lasso's path, choose a point on it, and refine that."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.copula.ranks import training_rows
from addmod.errors import DataError, OptionError
from addmod.models.graph import resampling
from addmod.models.graph.candidates import Candidates
from addmod.models.graph.ebic import PATH_GAMMA, score_path
from addmod.models.graph.glasso import FIT_TOLERANCE, GlassoSolution
from addmod.models.graph.grid import GRID_SIZE, extended
from addmod.models.graph.inference import Pilot
from addmod.models.graph.record import GraphChoice
from addmod.models.graph.stepwise import Refined

_LEAST_TRAINING_ROWS = 4


@dataclass(frozen=True)
class FitOptions:
    lam: float | None = None
    criterion: str = "ebic"
    refine: bool = True
    gamma: float | None = None
    lams: Floats | None = None
    folds: Any = 5
    subsamples: int = 20
    cutoff: float = 0.05
    seed: int = 0
    n_jobs: int | None = None


@dataclass(frozen=True, eq=False)
class Selected:
    solutions: list[GlassoSolution]  # along the path
    solution: GlassoSolution
    choice: GraphChoice
    stars: resampling.Stars | None = None
    refined: Refined | None = None


def select_graph(candidates: Candidates, options: FitOptions) -> Selected:
    is_default = options.refine and options.criterion == "ebic" and options.lams is None
    nodewise = is_default and options.lam is None and candidates.stepwise.needs_nodewise
    if options.lam is not None or nodewise:
        # A nodewise search finds its way from the empty graph sooner than the lasso would.
        lam = candidates.grid()[0] if options.lam is None else options.lam
        solutions = list(candidates.solve([lam], FIT_TOLERANCE))
        selected = Selected(solutions, solutions[0], GraphChoice())
    else:
        grid = candidates.grid() if options.lams is None else options.lams
        lams = extended(grid) if options.lams is None else grid
        rule = {"ebic": _by_ebic, "stars": _by_stars, "cv": _by_cv}[options.criterion]
        selected = rule(candidates, lams, len(grid), options)
    if options.refine:
        selected = _refine(candidates, selected, options.gamma, nodewise)
    elif selected.solution.residual > FIT_TOLERANCE and options.lam is None:
        (solution,) = candidates.solve([selected.solution.lam], FIT_TOLERANCE)
        selected = replace(selected, solution=solution)
    if selected.stars is not None:
        stability = selected.stars.stability(selected.solution.precision.edges)
        selected = replace(selected, choice=replace(selected.choice, stability=stability))
    return selected


def find_pilot(candidates: Candidates, refined: Refined | None = None) -> Pilot:
    """Where tests start from: the plain inverse if that is sound, or else a stepwise graph."""
    inverse = None if candidates.source.latent else Pilot.from_inverse(candidates.estimate)
    if inverse is not None:
        return inverse
    refined = refined or select_graph(candidates, FitOptions()).refined
    assert refined is not None
    return Pilot.from_graph(refined)


def _risk(solutions: list[GlassoSolution], **columns: Floats) -> pd.DataFrame:
    edges = [len(solution.precision.edges) for solution in solutions]
    lams = pd.Index([solution.lam for solution in solutions], name="lam")
    return pd.DataFrame({"edges": edges, **columns}, lams)


def _lowest(scores: Floats) -> int:
    if np.isnan(scores).all():
        raise DataError("No lambda gave a fit that converged. Try larger ones.")
    return int(np.nanargmin(scores))


def _by_ebic(candidates: Candidates, lams: Floats, least: int, options: FitOptions) -> Selected:
    gamma = PATH_GAMMA if options.gamma is None else options.gamma
    search = candidates.search(rough=options.refine)
    if options.refine and options.lams is None:
        # Refining needs only a start: long steps serve, as far as the first clear turn.
        lams, least = extended(candidates.grid(GRID_SIZE // 2), step=0.5), 1
    scored = score_path(candidates.solve(lams, candidates.tolerance), search, gamma, least=least)
    risk = _risk(scored.solutions, loglik=scored.loglik, ebic=scored.ebic)
    choice = GraphChoice("ebic", {"gamma": gamma}, risk, gamma=gamma)
    return Selected(scored.solutions, scored.solutions[_lowest(scored.ebic)], choice)


def _by_stars(candidates: Candidates, lams: Floats, least: int, options: FitOptions) -> Selected:
    _check_resampling(candidates, "stars")
    rows = resampling.subsample_size(candidates.estimate.nobs)
    _check_training_rows(rows, "stars")
    orders = candidates.estimate.shuffled_rows(options.seed, options.subsamples)
    subsamples = [order[:rows] for order in orders]
    stars = resampling.stars(candidates, lams, subsamples, options.cutoff, options.n_jobs)
    solutions = list(candidates.solve(lams[: len(stars.instability)], candidates.tolerance))
    settings = {
        "subsamples": options.subsamples,
        "rows": rows,
        "cutoff": options.cutoff,
        "seed": options.seed,
    }
    choice = GraphChoice("stars", settings, _risk(solutions, instability=stars.instability))
    return Selected(solutions, solutions[stars.chosen], choice, stars)


def _by_cv(candidates: Candidates, lams: Floats, least: int, options: FitOptions) -> Selected:
    _check_resampling(candidates, "cv")
    assert candidates.frame is not None
    training = training_rows(candidates.frame, options.folds, options.seed)
    _check_training_rows(min(map(len, training)), "cv")
    losses = resampling.cross_validate(candidates, lams, training, options.n_jobs)
    solutions = list(candidates.solve(lams[: losses.shape[1]], candidates.tolerance))
    means, errors = losses.mean(axis=0), losses.std(axis=0, ddof=1) / np.sqrt(len(losses))
    settings = {"folds": len(training), "seed": options.seed}
    choice = GraphChoice("cv", settings, _risk(solutions, cv=means, cv_se=errors))
    return Selected(solutions, solutions[_lowest(means)], choice)


def _refine(
    candidates: Candidates, selected: Selected, gamma: float | None, nodewise: bool
) -> Selected:
    lam = selected.solution.lam
    refined = candidates.stepwise.refine(selected.solution.precision.edges, gamma, nodewise)
    if refined is None:
        raise DataError(
            f"The graph at lam={lam:g} is too dense to refit without a penalty. "
            "Raise lam, or set refine=False."
        )
    table = pd.DataFrame(
        {
            "edges": [len(stage.refit.edges) for stage in refined.stages],
            "false_edges": [stage.false_edges for stage in refined.stages],
        },
        pd.Index([stage.gamma for stage in refined.stages], name="gamma"),
    )
    settings = selected.choice.settings | {
        "tuned": gamma is None,
        "cut_short": refined.cut_short,
        "nodewise": nodewise,
        "latent_search": refined.target.noise is not None,
    }
    fit = refined.fit
    return replace(
        selected,
        solution=GlassoSolution(lam, fit.precision, fit.residual, fit.converged),
        choice=replace(selected.choice, search=table, gamma=refined.gamma, settings=settings),
        refined=refined,
    )


def _check_resampling(candidates: Candidates, criterion: str) -> None:
    if not candidates.estimate.has_rows:
        raise OptionError(
            f"criterion={criterion!r} resamples rows, and a correlation matrix has none. "
            "Use 'ebic', or give am.graph the observations."
        )
    if candidates.source.latent:
        raise OptionError(f"criterion={criterion!r} does not allow for latent=. Use 'ebic'.")


def _check_training_rows(rows: int, criterion: str) -> None:
    if rows < _LEAST_TRAINING_ROWS:
        raise DataError(f"criterion={criterion!r} would fit on only {rows} rows. Use 'ebic'.")
