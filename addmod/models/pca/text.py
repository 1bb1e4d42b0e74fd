"""What is said of fitted components: their summary, comparison and methods paragraph."""

from __future__ import annotations

import numpy as np
import pandas as pd

from addmod.copula.correlations import METHOD_LABELS, TIES_NOTE, correlation_phrase
from addmod.models.pca.record import PCARecord
from addmod.report.methods import Methods
from addmod.report.tables import Description, Facts, Table, number

_MOST_COLUMNS = 8


def leading_variables(loadings: pd.DataFrame, count: int) -> pd.DataFrame:
    """The variables that load most, taken from each component in turn and listed by component."""
    sizes = loadings.abs()
    if len(loadings) <= count:  # The table's own order often means something.
        return loadings[(sizes > 0).any(axis=1)]
    ranks = sizes.rank(ascending=False, method="first").where(sizes > 0).min(axis=1).dropna()
    kept = sizes.loc[ranks.nsmallest(count).index]
    order = np.lexsort([-kept.max(axis=1), kept.to_numpy().argmax(axis=1)])
    return loadings.loc[kept.index[order]]


def describe(record: PCARecord, loadings: pd.DataFrame, shown: int) -> Description:
    size = len(record.names)
    facts = [("Formula", record.formula), ("Observations", number(record.nobs))]
    facts += [(f"Dropped ({why})", number(count)) for why, count in record.dropped.items()]
    if record.pair_nobs < record.nobs:
        facts += [("Rows per pair, mean", f"{record.pair_nobs:,.1f}")]
    facts += [
        ("Variables", number(size)),
        ("Correlation", _correlation(record)),
        ("Components", number(len(record.variances))),
        ("Suggested", number(record.suggested)),
    ]
    shares = record.shares
    columns = {"variance": record.variances, "share": shares, "cumulative": shares.cumsum()}
    variances = pd.DataFrame(columns, loadings.columns.rename("component"))
    if record.sparse:
        variances["variables"] = (loadings != 0).sum()
    formats = {"variance": ".3f", "share": ".1%", "cumulative": ".1%"}
    blocks: list[Facts | Table] = [Facts(facts), Table("Components", variances, formats)]
    if shown:
        table = leading_variables(loadings.iloc[:, :_MOST_COLUMNS], shown)
        whole = len(table) == (loadings != 0).any(axis=1).sum()
        title = "Loadings" if whole else f"Loadings of the leading {len(table)} variables"
        blocks.append(Table(title, table.where(table != 0), dict.fromkeys(table, ".3f")))
    return Description(_title(record), blocks, _notes(record))


def diagnostics(scree: pd.DataFrame, components: int) -> list[Table]:
    table = scree.head(components + 5).rename(columns={"by_chance": "by chance"})
    return [Table("Parallel analysis", table, dict.fromkeys(table, ".3f"))]


def comparison(record: PCARecord, loadings: pd.DataFrame) -> tuple[pd.Series, dict[str, str]]:
    cells = {
        f"{component}: {name}": f"{value:.3f}"
        for component, column in loadings.items()
        for name, value in column[column != 0].items()
    }
    return pd.Series(cells, dtype=object, name="Cells are loadings.").rename_axis("loading"), {
        "Observations": number(record.nobs),
        "Correlation": _correlation(record),
        "Components": number(len(record.variances)),
        "Variance explained": f"{record.shares.sum():.1%}",
    }


def methods(record: PCARecord) -> Methods:
    ranked = record.method != "pearson"
    model = " under a nonparanormal model (Han and Liu, 2012)" * ranked
    phrase = correlation_phrase(record.method, latent=bool(record.coarse))
    sentences = [
        f"We took {len(record.variances)} principal components of {len(record.names):,} variables "
        f"on {record.nobs:,} observations{model}.",
        f"The correlations were {phrase}.",
        *_data_notes(record),
        f"Parallel analysis (Horn, 1965) at the 95th percentile suggested {record.suggested}.",
    ]
    citations = ["copula_pca"] * ranked + ["skeptic"] * ("Liu" in phrase) + ["parallel_analysis"]
    if record.sparse:
        chosen = f"chosen by {record.folds}-fold cross-validation" if record.folds else "given"
        sentences.append(
            "The components were made sparse by the truncated power method (Yuan and Zhang, 2013), "
            f"with the numbers of variables {chosen}."
        )
        citations.append("truncated_power")
    return Methods(" ".join(sentences), citations)


def _title(record: PCARecord) -> str:
    words = ["sparse"] * record.sparse + ["nonparanormal"] * (record.method != "pearson")
    return " ".join([*words, "principal components"]).capitalize()


def _correlation(record: PCARecord) -> str:
    return "latent" if record.coarse else METHOD_LABELS[record.method]


def _data_notes(record: PCARecord) -> list[str]:
    notes = list(record.notes)
    if record.coarse:
        notes.append(TIES_NOTE.format(count=record.coarse, estimates="correlations"))
    if record.pair_nobs < record.nobs:
        notes.append("Each correlation uses the rows where both variables are observed.")
    return notes


def _notes(record: PCARecord) -> list[str]:
    notes = _data_notes(record)
    if not record.suggested:
        notes.append("No eigenvalue exceeds what independent variables give by chance.")
    if record.folds and np.mean(record.loadings != 0) > 0.5:
        notes.append("Cross-validation found most variables useful. nonzeros= gives fewer.")
    if record.sparse:
        notes.append("A component's variance is what it adds to those before it. A blank is 0.")
    return notes
