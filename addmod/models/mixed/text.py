"""What random effects add to a summary, a methods paragraph and a comparison."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol

import pandas as pd

from addmod.formula import Encoder
from addmod.models.mixed.large_factors import coded_factors
from addmod.models.mixed.record import MixedRecord
from addmod.report.methods import Methods
from addmod.report.tables import Description, Facts, Table, number


class Mixed(Protocol):
    @property
    def record(self) -> MixedRecord: ...
    @property
    def encoder(self) -> Encoder: ...
    @property
    def variance_components(self) -> pd.DataFrame: ...
    @property
    def random_correlations(self) -> pd.DataFrame: ...
    @property
    def icc(self) -> pd.Series: ...


def with_random_effects(description: Description, results: Mixed) -> Description:
    record, (facts, *tables) = results.record, description.blocks
    assert isinstance(facts, Facts)
    if not record.layout.with_role("random"):
        return description
    items = _without_adjusted(dict(facts.items))
    items["Variances"] = "REML" if record.family.is_linear else "Laplace"
    blocks = [Facts(list(items.items())), *tables, _component_table(results)]
    return Description(description.title, blocks, [*_notes(results), *description.notes])  # type: ignore[arg-type]


def _without_adjusted(facts: dict[str, str]) -> dict[str, str]:
    return {label: value for label, value in facts.items() if label != "Adj. R-squared"}


def _component_table(results: Mixed) -> Table:
    table, layout = results.variance_components, results.record.layout
    levels = {p.part.term.group: layout.groups[p.group].levels for p in layout.with_role("random")}
    groups = table["group"].where(~table["group"].duplicated() & (table["term"] != ""))
    columns = {
        "term": table["term"],
        "SD": table["sd"],
        "[0.025": table["lower"],
        "0.975]": table["upper"],
        "levels": groups.map(levels).astype(float),
        "ICC": groups.map(results.icc).astype(float),
    }
    frame = pd.DataFrame(columns).set_axis(pd.Index(table["group"].tolist()))
    formats = {"levels": ",.0f", "ICC": ".3f"}
    return Table("Random effects", frame.dropna(axis=1, how="all"), formats)


def _notes(results: Mixed) -> list[str]:
    family, rows = results.record.family, results.random_correlations.dropna().to_numpy()
    pairs = [f"{a} with {b} by {group}, {round(r, 2) + 0.0:.2f}" for group, a, b, r in rows[:10]]
    more = "; see .random_correlations" * (len(rows) > 10)
    notes = [f"Correlations: {'; '.join(pairs)}{more}."] if pairs else []
    quality = "R-squared" if family.is_linear else "The deviance explained"
    scale = "" if family.is_linear else f" SD and ICC are on the {family.link.lower()} scale."
    return [*notes, f"{quality} includes the random effects.{scale}"]


def with_methods(methods: Methods, record: MixedRecord) -> Methods:
    layout, sentences = record.layout, []
    if random := layout.with_role("random"):
        counts = {place.part.term.label: layout.groups[place.group].levels for place in random}
        terms = ", ".join(f"{label} with {count:,} levels" for label, count in counts.items())
        how = (
            "REML" if record.family.is_linear else "maximum likelihood, in Laplace's approximation"
        )
        sentences.append(
            f"The random terms were {terms}. Their variances were estimated by {how}, and "
            "intervals use Satterthwaite's degrees of freedom."
        )
    if smooth := layout.labels("smooth"):
        sentences.append(f"The levels of {', '.join(smooth)} were shrunk by an estimated variance.")
    return replace(methods, text=" ".join([methods.text, *sentences]))


def with_comparison(
    cells: pd.Series, facts: dict[str, str], results: Mixed
) -> tuple[pd.Series, dict[str, str]]:
    """A large parametric factor gets one row, as tables of fixed effects give it."""
    table = results.variance_components
    for factor in coded_factors(results.encoder.design.factors):
        cells = cells.drop(list(factor.level_names))
        cells[factor.recipe.label] = f"{factor.level_count:,} levels"
    own = {f"SD of {t} by {g}": number(sd) for g, t, sd in table.to_numpy()[:, :3] if t}
    return cells, (_without_adjusted(facts) if own else facts) | own
