"""Variance components, the levels' effects and fit statistics, as tables."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd

from addmod.arrays import Floats
from addmod.engine.mixed.components import Scoring
from addmod.engine.mixed.likelihood import MixedLikelihood
from addmod.engine.mixed.system import Prior, System
from addmod.errors import OptionError
from addmod.inference.fit import Fit
from addmod.inference.levels import chi_square_ratios, dispersion_df, variance_bounds
from addmod.models.mixed.posterior import LevelPosterior
from addmod.models.mixed.record import MixedRecord
from addmod.models.regression.training import Training
from addmod.models.spam.fit_statistics import FitStatistics, fit_statistics
from addmod.records import storable

ALPHA = 0.05
# The variance of the latent noise that each link of a binary response stands for.
_LATENT_VARIANCES = {"Logit": np.pi**2 / 3, "Probit": 1.0, "CLogLog": np.pi**2 / 6}


@storable("mixed_statistics")
@dataclass(frozen=True, kw_only=True)
class MixedStatistics(FitStatistics):
    level_df: float  # of the effects that are not in the record's basis
    parameters: float  # that the marginal likelihood has, beyond those of the record's basis
    row_variance: float  # of a typical row's noise on the link's scale, or NaN


def likelihood_of(training: Training) -> MixedLikelihood:
    likelihood = training.average.mode.likelihood
    assert isinstance(likelihood, MixedLikelihood)
    return likelihood


def scoring_of(training: Training) -> Scoring:
    mode, edf = training.average.mode, float(training.average.edf.sum())
    return likelihood_of(training).scoring(mode.coefs, mode.precisions, edf)[0]


def variance_table(training: Training, record: MixedRecord, scale: float) -> pd.DataFrame:
    rows, labels, places = [], [], record.layout.with_role("random")
    scoring = scoring_of(training) if record.layout.count else None
    for place in places:
        assert scoring is not None
        rows += list(np.sqrt(scale * variance_bounds(scoring, place, ALPHA)))
        labels += [(place.part.term.group, name) for name in place.part.names]
    if record.family.is_linear:
        df = dispersion_df(scoring) if scoring else record.nobs - likelihood_of(training).flat_df
        ends = chi_square_ratios(df, ALPHA) if record.family.has_free_scale else [1.0, 1.0]
        rows.append(np.sqrt(scale * np.append(1.0, ends)))
        labels.append(("Residual", ""))
    table = pd.DataFrame(labels, columns=["group", "term"], dtype=str)
    return table.assign(**dict(zip(("sd", "lower", "upper"), np.reshape(rows, (-1, 3)).T)))


def correlation_table(prior: Prior) -> pd.DataFrame:
    rows = []
    for place in prior.layout.with_role("random"):
        part = place.part
        if part.order > 1:
            covariance = part.to_names @ prior.reported_covariance(place) @ part.to_names.T
            sd = np.sqrt(covariance.diagonal())
            for a, b in zip(*np.triu_indices(part.order, 1)):
                value = covariance[a, b] / (sd[a] * sd[b]) if sd[a] * sd[b] else np.nan
                rows.append((part.term.group, part.names[a], part.names[b], np.clip(value, -1, 1)))
    return pd.DataFrame(rows, columns=["group", "term", "other", "correlation"])


def variance_shares(posterior: LevelPosterior, row_variance: float) -> pd.Series:
    """By factor."""
    prior, totals = posterior.prior, dict[str, float]()
    for place in prior.layout.with_role("random"):
        group = place.part.term.group
        totals[group] = totals.get(group, 0.0) + posterior.dispersion * prior.mean_variance(place)
    shares = pd.Series(totals, dtype=float, name="icc").rename_axis("group")
    return shares / (shares.sum() + row_variance)


def effect_table(record: MixedRecord, posterior: LevelPosterior, fit: Fit) -> pd.DataFrame:
    """The bends of a curve are many numbers, and so are left out."""
    tables, columns = [], ["group", "term", "level", "estimate", "std_err", "lower", "upper"]
    for place in record.layout.with_role("random"):
        part, levels = place.part, record.variables.levels[place.part.term.variable]
        for name, row in () if part.is_shared else zip(part.names, part.to_names):
            design = posterior.level_design(place, np.arange(len(levels), dtype=float), row)
            found = posterior.combinations(fit, design, record.effects, 0.0)
            shown = 1.0 - posterior.prior.is_zero(place)
            numbers = shown * np.array([found.estimate, found.std_err, *found.interval(ALPHA)])
            tables.append(
                pd.DataFrame(dict(zip(columns, [part.term.group, name, levels, *numbers + 0.0])))
            )
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)


def with_levels(lookup: pd.DataFrame, record: MixedRecord, *, exp: bool) -> pd.DataFrame:
    """`lookup` has rows of zeros for a large parametric factor, and none for a random term."""
    layout, tables = record.layout, [lookup.copy()]
    for place in layout.with_role("flat", "random"):
        part, term = place.part, place.part.term
        if part.names != ("Intercept",):
            raise OptionError(
                f"A lookup table has one value for each level, so it cannot hold {term.label}. "
                "Use to_sql(), or random_effects."
            )
        values = layout.of_part(record.effects, place) @ part.to_names[0]
        values = np.exp(values) if exp else values
        if part.role == "flat":
            tables[0].loc[lookup["term"] == term.label, "value"] = values
        else:
            keys = {
                "term": term.label,
                "variable": term.group,
                "level": record.variables.levels[term.variable],
            }
            tables.append(pd.DataFrame(keys | {"value": values, "error": 0.0}))
    table = pd.concat(tables, ignore_index=True)
    table.attrs = lookup.attrs
    return table


def mixed_statistics(training: Training, record: MixedRecord) -> MixedStatistics:
    """The deviance is given the effects. The likelihood is marginal over the random ones."""
    likelihood, mode, layout = likelihood_of(training), training.average.mode, record.layout
    family, held, modes = record.family, training.rows.observations, likelihood.modes(mode.coefs)
    eta = record.predictor(record.rows_of(training.rows.frame))
    data, prior = (held.response, eta, held.weights), modes.system.prior
    deviance, spherical = float(family.deviance(*data).sum()), prior.inverse_root @ record.effects
    random, added = layout.with_role("random"), layout.with_role("random", "flat")
    penalty = sum(float((layout.of_part(spherical, place) ** 2).sum()) for place in random)
    alone = replace(prior, silent=layout.labels("smooth", "flat"))
    system = System(alone, modes.system.information) if alone.silent else modes.system
    scale = max(family.likeliest_scale((deviance + penalty) / record.nobs, mode.dispersion), 1e-300)
    marginal = (penalty / scale + system.factored.logdet) / 2 if random else 0.0
    plain = fit_statistics(training)
    given = {"deviance": deviance, "pearson_chi2": family.pearson(*data), "scale": mode.dispersion}
    return MixedStatistics(
        **asdict(plain) | given | {"llf": family.log_likelihood(*data, scale) - marginal},
        level_df=sum(float(layout.of_part(modes.system.shares, place).sum()) for place in added),
        parameters=likelihood.flat_df + sum(len(place.part.patterns) for place in random),
        row_variance=_row_variance(record, held.response[0], held.weights, mode.dispersion),
    )


def _row_variance(record: MixedRecord, y: Floats, weights: Floats, dispersion: float) -> float:
    """Under a log link, that of a lognormal with the mean and variance of a typical row."""
    family, mean = record.family, np.average(y, weights=weights)
    if family.models_probabilities:
        return _LATENT_VARIANCES.get(family.link, np.nan)
    if family.link not in ("Identity", "Log"):
        return np.nan
    variance = float(dispersion * family.variance(np.array([mean]))[0] * np.mean(1 / weights))  # type: ignore[attr-defined]
    return variance if family.link == "Identity" else float(np.log1p(variance / mean**2))
