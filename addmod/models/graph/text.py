"""What is said of a fitted graph: its summary, diagnostics, comparison and methods paragraph."""

from __future__ import annotations

import pandas as pd

from addmod.models.graph.record import GraphChoice, GraphEstimate, GraphSource
from addmod.report.methods import Methods
from addmod.report.tables import Description, Facts, Table, number

_LABELS = {
    "spearman": "Spearman",
    "kendall": "Kendall",
    "truncated": "normal scores",
    "pearson": "Pearson",
    "given": "as given",
}
_ESTIMATES = {
    "spearman": "estimated as 2 sin(πρ/6) from Spearman's ρ (Liu et al., 2012)",
    "kendall": "estimated as sin(πτ/2) from Kendall's τ-b (Liu et al., 2012)",
    "truncated": "those of the Winsorised normal scores",
    "pearson": "Pearson's",
    "given": "supplied as a matrix",
}
_CRITERIA = {None: "given", "ebic": "refitted EBIC", "stars": "StARS", "cv": "cross-validation"}
_TUNED = (
    ", the value with the fewest expected wrong edges, adjusting the penalty for any pattern of "
    "signs among the stronger edges"
)
_MOST_HUBS = 15


def describe(
    source: GraphSource,
    choice: GraphChoice,
    estimate: GraphEstimate,
    edges: pd.DataFrame,
    shown: int,
) -> Description:
    size, degree = len(source.names), estimate.precision.degree
    facts = [("Formula", source.formula)] if source.formula else []
    facts += [("Observations", number(source.nobs))]
    facts += [(f"Dropped ({why})", number(count)) for why, count in source.dropped.items()]
    if source.least_pair_nobs < source.nobs:
        facts += [
            ("Rows per pair, mean", f"{source.pair_nobs:,.1f}"),
            ("Rows per pair, least", number(source.least_pair_nobs)),
        ]
    facts += [
        ("Variables", number(size)),
        ("Correlation", _LABELS[source.method]),
        ("Repair", number(source.repair, 2) if source.repair else "none needed"),
        ("Edges", number(len(edges))),
        ("Density", f"{2 * len(edges) / (size * (size - 1)):.2%}"),
        ("Isolated variables", number(int((degree == 0).sum()))),
        ("Estimator", _estimator(choice)),
        ("Lambda" if choice.search is None else "Starting lambda", number(estimate.lam)),
        ("Lambda chosen by", _CRITERIA[choice.criterion] if choice.criterion else "the user"),
    ]
    if choice.gamma is not None:
        facts += [("EBIC gamma", f"{choice.gamma:g}")]
    if source.penalize_diagonal:
        facts += [("Diagonal penalised", "yes")]
    facts += [(label, number(count)) for label, count in _constraints(source) if count]
    facts += [
        ("Log-likelihood", f"{estimate.loglik:,.1f}"),
        ("Converged", "yes" if estimate.converged else f"no ({estimate.residual:.1e})"),
    ]
    blocks: list[Facts | Table] = [Facts(facts)]
    if min(shown, len(edges)):
        title = "Edges" if shown >= len(edges) else f"The strongest {shown} of {len(edges):,} edges"
        table = edges.head(shown).rename(columns={"partial_correlation": "partial correlation"})
        formats = {"partial correlation": ".3f", "stability": ".2f"}
        blocks.append(Table(title, table, {name: formats[name] for name in table.columns[2:]}))
    return Description(_title(source), blocks, _notes(source, choice, len(edges)))


def diagnostics(choice: GraphChoice, nodes: pd.DataFrame) -> list[Table]:
    hubs = nodes.sort_values(["degree", "strength"], ascending=False, kind="stable").head(
        _MOST_HUBS
    )
    tables = [Table("The most connected variables", hubs, {"strength": ".2f"})]
    if choice.search is not None:
        stages = choice.search.reset_index().rename(columns={"false_edges": "false by chance"})
        tables.append(Table("Refining", stages, {"gamma": ".2f", "false by chance": ".2f"}))
    return tables


def comparison(
    source: GraphSource, choice: GraphChoice, estimate: GraphEstimate, edges: pd.DataFrame
) -> tuple[pd.Series, dict[str, str]]:
    labels = [f"{first} – {second}" for first, second in zip(edges["source"], edges["target"])]
    cells = pd.Series(
        [f"{value:.3f}" for value in edges["partial_correlation"]],
        pd.Index(labels, object, name="edge"),
        object,
        "Cells are partial correlations; a blank is an absent edge.",
    )
    return cells, {
        "Observations": number(source.nobs),
        "Variables": number(len(source.names)),
        "Edges": number(len(edges)),
        "Correlation": _LABELS[source.method],
        "Estimator": _estimator(choice),
        "Criterion": _CRITERIA[choice.criterion],
        "Lambda": number(estimate.lam),
    }


def methods(source: GraphSource, choice: GraphChoice, estimate: GraphEstimate) -> Methods:
    ranked = source.method not in ("pearson", "given")
    family = "nonparanormal" if ranked else "Gaussian"
    sentences = [
        f"We estimated the conditional independence graph of {len(source.names):,} variables from "
        f"{source.nobs:,} observations, under a {family} model"
        f"{' (Liu, Lafferty and Wasserman, 2009)' if ranked else ''}.",
        f"The correlations were {_ESTIMATES[source.method]}.",
    ]
    citations = ["nonparanormal"] * ranked + ["skeptic"] * (
        source.method in ("spearman", "kendall")
    )
    if source.dropped:
        sentences.append(f"We left out {sum(source.dropped.values()):,} rows with missing values.")
    sentences += _data_notes(source, choice)
    diagonal = "penalising" if source.penalize_diagonal else "not penalising"
    sentences.append(
        f"We applied the graphical lasso (Friedman, Hastie and Tibshirani, 2008), {diagonal} the "
        f"diagonal, at λ = {number(estimate.lam)}{_tuning(choice)}."
    )
    citations += ["glasso"] + ["stars"] * (choice.criterion == "stars")
    if source.known or source.forbidden:
        sentences.append(f"Unpenalised edges: {source.known:,}; excluded: {source.forbidden:,}.")
    if choice.search is not None:
        sentences.append(
            "From that graph we added and removed edges stepwise, to minimise the extended BIC "
            f"(Foygel and Drton, 2010) with γ = {choice.gamma:g}"
            f"{_TUNED if choice.settings['tuned'] else ''}. "
            "Partial correlations are maximum likelihood estimates on the final graph."
        )
    if choice.gamma is not None:
        citations.append("ebic_graph")
    return Methods(" ".join(sentences), citations)


def _title(source: GraphSource) -> str:
    return "Gaussian graph" if source.method in ("pearson", "given") else "Nonparanormal graph"


def _estimator(choice: GraphChoice) -> str:
    return "graphical lasso" if choice.search is None else "stepwise refit"


def _constraints(source: GraphSource) -> list[tuple[str, int]]:
    return [("Known edges", source.known), ("Forbidden edges", source.forbidden)]


def _tuning(choice: GraphChoice) -> str:
    clauses = {
        None: "",
        "ebic": ", which minimised the extended BIC (Foygel and Drton, 2010; γ = {gamma:g}) with "
        "the likelihood refitted on each graph",
        "stars": ", chosen by StARS (Liu, Roeder and Wasserman, 2010) on {subsamples} subsamples "
        "of {rows:,} rows, with cut-off {cutoff:g} and seed {seed}",
        "cv": ", which maximised the held-out likelihood in {folds}-fold cross-validation with "
        "seed {seed}",
    }
    return clauses[choice.criterion].format(**choice.settings)


def _data_notes(source: GraphSource, choice: GraphChoice) -> list[str]:
    notes = []
    if source.least_pair_nobs < source.nobs:
        notes.append(
            "Each correlation uses the rows where both variables are observed, and the likelihood "
            f"takes their mean number, {source.pair_nobs:,.1f}, as n."
        )
        if choice.search is not None:
            notes.append("In refining, EM steps made these correlations agree with each other.")
    if choice.settings.get("by_spearman"):
        notes.append("Because of heavy ties, refining judged edges by Spearman's correlations.")
    if count := choice.settings.get("coarse"):
        notes.append(f"Edges that heavy ties explain were removed: {count:,}.")
    if choice.settings.get("cut_short"):
        notes.append("The stepwise search reached its limit on work while it was still improving.")
    if source.repair:
        notes.append(
            "The correlation matrix was indefinite; its repair changed no entry by more than "
            f"{number(source.repair, 2)}."
        )
    return notes


def _notes(source: GraphSource, choice: GraphChoice, edges: int) -> list[str]:
    notes = _data_notes(source, choice)
    if choice.criterion == "stars" and 4 * edges < len(source.names) < 30:
        notes.append("Among so few variables, a single unsettled edge can stop StARS early.")
    if choice.settings.get("drifting"):
        notes.append(
            "Most variables change little from row to row. If they are time series, the rows are "
            "not independent and many edges are false: fit their differences."
        )
    if not edges:
        notes.append("No edge was selected.")
    return notes
