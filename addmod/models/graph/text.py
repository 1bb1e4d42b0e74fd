"""What is said of a fitted graph: its summary, diagnostics, comparison and methods paragraph."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from addmod.copula.correlations import METHOD_LABELS, TIES_NOTE, correlation_phrase
from addmod.models.graph.record import Comparison, GraphChoice, GraphRecords, GraphSource
from addmod.report.methods import Methods
from addmod.report.tables import Description, Facts, Table, number, pvalue

_CRITERIA = {None: "given", "ebic": "refitted EBIC", "stars": "StARS", "cv": "cross-validation"}
_TUNED = (
    ", the value with the fewest expected wrong edges, adjusting the penalty for any pattern of "
    "signs among the stronger edges"
)
_WITH_NOISE = (
    "on the latent correlations, treating each normal score as its latent "
    "variable plus an error of known variance"
)
_OWN_PRICES = ", and kept the edges whose empirical Bayes probability exceeded one half"
_FORMAT_1_NOTES = {  # by settings that only those files have
    "by_spearman": "Because of heavy ties, refining judged edges by Spearman's correlations.",
    "coarse": "Edges that heavy ties explain were removed: {:,}.",
    "drifting": "The rows look like time series, which gives false edges. Fit their differences.",
}
_MOST_HUBS = 15


def describe(records: GraphRecords, edges: pd.DataFrame, shown: int) -> Description:
    source, choice, estimate = records.source, records.choice, records.estimate
    size, degree = len(source.names), estimate.precision.degree
    facts = _data_facts(source, source.nobs, source.dropped)
    if source.least_pair_nobs < source.nobs:
        facts += [
            ("Rows per pair, mean", f"{source.pair_nobs:,.1f}"),
            ("Rows per pair, least", number(source.least_pair_nobs)),
        ]
    facts += [
        ("Variables", number(size)),
        ("Correlation", _correlation(source, choice)),
        ("Repair", number(source.repair, 2) if source.repair else "none needed"),
        ("Edges", number(len(edges))),
        ("Density", f"{2 * len(edges) / (size * (size - 1)):.2%}"),
        ("Isolated variables", number(int((degree == 0).sum()))),
        ("Estimator", _estimator(choice)),
    ]
    if not choice.settings.get("nodewise"):
        facts += [
            ("Lambda" if choice.search is None else "Starting lambda", number(estimate.lam)),
            ("Lambda chosen by", _CRITERIA[choice.criterion] if choice.criterion else "the user"),
        ]
    if choice.gamma is not None and not _has_own_prices(choice):
        facts += [("EBIC gamma", f"{choice.gamma:g}")]
    if source.penalize_diagonal:
        facts += [("Diagonal penalised", "yes")]
    constraints = {"Known edges": source.known, "Forbidden edges": source.forbidden}
    facts += [(label, number(count)) for label, count in constraints.items() if count]
    failure = "no" if estimate.converged else f"no ({estimate.residual:.1e})"
    facts += [
        ("Log-likelihood", f"{estimate.loglik:,.1f}"),
        ("Converged", "yes" if records.converged else failure),
    ]
    blocks: list[Facts | Table] = [Facts(facts)]
    if min(shown, len(edges)):
        title = "Edges" if shown >= len(edges) else f"The strongest {shown} of {len(edges):,} edges"
        table = edges.head(shown).rename(columns={"partial_correlation": "partial correlation"})
        formats = {"partial correlation": ".3f", "stability": ".2f"}
        blocks.append(Table(title, table, {name: formats[name] for name in table.columns[2:]}))
    return Description(_title(source), blocks, _notes(records))


def diagnostics(choice: GraphChoice, nodes: pd.DataFrame) -> list[Table]:
    hubs = nodes.sort_values(["degree", "strength"], ascending=False, kind="stable").head(
        _MOST_HUBS
    )
    tables = [Table("The most connected variables", hubs, dict.fromkeys(hubs.columns[1:], ".2f"))]
    if choice.search is not None:
        stages = choice.search.reset_index().rename(columns={"false_edges": "false by chance"})
        tables.append(Table("Refining", stages, {"gamma": ".2f", "false by chance": ".2f"}))
    return tables


def comparison(records: GraphRecords, edges: pd.DataFrame) -> tuple[pd.Series, dict[str, str]]:
    source, choice, estimate = records.source, records.choice, records.estimate
    labels = [f"{first} – {second}" for first, second in zip(edges["source"], edges["target"])]
    cells = pd.Series(
        [f"{value:.3f}" for value in edges["partial_correlation"]],
        pd.Index(labels, object, name="edge"),
        object,
        "Cells are partial correlations; a blank is an absent edge.",
    )
    nodewise = choice.settings.get("nodewise")
    return cells, {
        "Observations": number(source.nobs),
        "Variables": number(len(source.names)),
        "Edges": number(len(edges)),
        "Correlation": _correlation(source, choice),
        "Estimator": _estimator(choice),
        "Criterion": "EBIC" if nodewise else _CRITERIA[choice.criterion],
        "Lambda": "" if nodewise else number(estimate.lam),
    }


def methods(records: GraphRecords) -> Methods:
    source, choice, estimate = records.source, records.choice, records.estimate
    phrase = correlation_phrase(source.method, latent=_is_latent(source, choice))
    ranked = source.method not in ("pearson", "given")
    family = "nonparanormal" if ranked else "Gaussian"
    sentences = [
        f"We estimated the conditional independence graph of {len(source.names):,} variables from "
        f"{source.nobs:,} observations, under a {family} model"
        f"{' (Liu, Lafferty and Wasserman, 2009)' if ranked else ''}.",
        f"The correlations were {phrase}.",
    ]
    if source.adjust:
        model = "an ordered probit with a level for each value" if ranked else "least squares"
        sentences[1] = (
            f"Each variable was regressed on {source.adjust} by {model}, and the correlations were "
            "those of the residuals."
        )
    if source.latent:
        sentences.append(
            f"The model had {source.latent} hidden common factor{'s' * (source.latent > 1)}, with "
            "loadings estimated by maximum likelihood."
        )
    citations = ["nonparanormal"] * ranked + ["skeptic"] * ("Liu" in sentences[1])
    if lost := sum(count for why, count in source.dropped.items() if why != "repeated"):
        sentences.append(f"We left out {lost:,} rows with missing values.")
    sentences += _data_notes(source, choice)
    diagonal = "penalising" if source.penalize_diagonal else "not penalising"
    if not choice.settings.get("nodewise"):
        sentences.append(
            "We applied the graphical lasso (Friedman, Hastie and Tibshirani, 2008), "
            f"{diagonal} the diagonal, at λ = {number(estimate.lam)}{_tuning(choice)}."
        )
        citations += ["glasso"] + ["stars"] * (choice.criterion == "stars")
    if source.known or source.forbidden:
        sentences.append(f"Unpenalised edges: {source.known:,}; excluded: {source.forbidden:,}.")
    if choice.search is not None:
        start = "the empty graph" if choice.settings.get("nodewise") else "that graph"
        sentences.append(
            f"From {start} we added and removed edges stepwise, to minimise the extended BIC "
            f"(Foygel and Drton, 2010) with γ = {choice.gamma:g}"
            f"{_TUNED if choice.settings['tuned'] else ''}."
        )
        if choice.settings.get("nodewise"):
            sentences.append("The search used the pseudo-likelihood of nodewise regressions.")
        if choice.settings.get("latent_search"):
            how = _WITH_NOISE if source.coarse else "by the joint likelihood of edges and loadings"
            prices = _OWN_PRICES if _has_own_prices(choice) else ""
            sentences.append(f"We then searched again {how}{prices}.")
        sentences.append(
            "Partial correlations are maximum likelihood estimates on the final graph."
        )
    if choice.gamma is not None:
        citations.append("ebic_graph")
    return Methods(" ".join(sentences), citations)


def describe_groups(
    records: Mapping[Any, GraphRecords], tests: Comparison, shown: int
) -> Description:
    sources, differences = [each.source for each in records.values()], tests.differences
    source, sizes = sources[0], [each.nobs for each in sources]
    repeated = sum(each.dropped.get("repeated", 0) for each in sources)
    dropped = source.dropped | ({"repeated": repeated} if repeated else {})
    facts = [
        *_data_facts(source, sum(sizes), dropped),
        ("Groups by", tests.by),
        ("Variables", number(len(source.names))),
        ("Any difference, p", pvalue(tests.pvalue)),
        ("Permutations", number(tests.permutations)),
        ("Pairs with p < 0.05", number(int((differences["pvalue"] < 0.05).sum()))),
    ]
    levels = pd.Index(map(str, records), name=tests.by)
    edges = [len(each.estimate.precision.edges) for each in records.values()]
    groups = pd.DataFrame({"observations": sizes, "edges": edges}, levels)
    blocks: list[Facts | Table] = [Facts(facts), Table("Groups", groups)]
    if shown:
        headings = [*differences.columns[:4], *(f"in {level}" for level in levels)]
        table = differences.head(shown).set_axis(headings, axis=1)
        formats = dict.fromkeys(headings[2:], ".3f") | {"pvalue": "pvalue"}
        blocks.append(
            Table(f"The clearest differences of {len(differences):,} pairs", table, formats)
        )
    gap = "the largest partial correlation less the smallest"
    if len(levels) == 2:
        gap = f"the partial correlation in group {levels[1]} less that in group {levels[0]}"
    notes = [
        f"A difference is {gap}. Its p-value is adjusted over all "
        "pairs. An edge that only one group's graph has need not differ.",
        *source.notes,
    ]
    return Description(f"{_title(source)}s by group", blocks, notes)


def group_methods(records: Mapping[Any, GraphRecords], tests: Comparison) -> Methods:
    each = {level: methods(own) for level, own in records.items()}
    sentences = [f"Where {tests.by} is {level}: {own.text}" for level, own in each.items()]
    sentences.append(
        f"We compared the groups' partial correlations on {tests.permutations:,} permutations of "
        "the rows, by the sum and the maximum of Cochran's Q over all pairs. The maximum's "
        "distribution also adjusted each pair's p-value (Westfall and Young, 1993)."
    )
    citations = [key for own in each.values() for key in own.citations]
    return Methods(" ".join(sentences), [*dict.fromkeys(citations), "westfall_young"])


def _data_facts(source: GraphSource, nobs: int, dropped: dict[str, int]) -> list[tuple[str, str]]:
    given = {
        "Formula": source.formula,
        "Adjusted for": source.adjust,
        "Hidden factors": source.latent,
    }
    return [
        *((label, str(value)) for label, value in given.items() if value),
        ("Observations", number(nobs)),
        *((f"Dropped ({why})", number(count)) for why, count in dropped.items()),
    ]


def _is_latent(source: GraphSource, choice: GraphChoice) -> bool:
    """Whether the weights are corrected for ties, as the plain lasso's are not."""
    return bool(source.coarse) and choice.search is not None


def _correlation(source: GraphSource, choice: GraphChoice) -> str:
    if _is_latent(source, choice):
        return "latent"
    return "of residuals" if source.adjust else METHOD_LABELS[source.method]


def _has_own_prices(choice: GraphChoice) -> bool:
    return bool(choice.settings.get("latent_search") and choice.settings["tuned"])


def _title(source: GraphSource) -> str:
    return "Gaussian graph" if source.method in ("pearson", "given") else "Nonparanormal graph"


def _estimator(choice: GraphChoice) -> str:
    return "graphical lasso" if choice.search is None else "stepwise refit"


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
    notes = list(source.notes)
    if count := source.dropped.get("repeated"):
        notes.append(f"Rows that repeat another, too often for chance, were left out: {count:,}.")
    if _is_latent(source, choice):
        notes.append(TIES_NOTE.format(count=source.coarse, estimates="weights"))
    if source.serial:
        notes.append(
            f"Neighbouring rows are alike (correlation {source.serial:.2f}). The extended BIC and "
            "the tests count each pair's effective number of rows, by Bartlett's formula."
        )
    if source.least_pair_nobs < source.nobs:
        notes.append(
            "Each correlation uses the rows where both variables are observed, and the likelihood "
            f"takes their mean number, {source.pair_nobs:,.1f}, as n."
        )
        if choice.search is not None:
            notes.append("In refining, EM steps made these correlations agree with each other.")
    notes += [
        note.format(choice.settings[key])
        for key, note in _FORMAT_1_NOTES.items()
        if choice.settings.get(key)
    ]
    if choice.settings.get("cut_short"):
        notes.append("The stepwise search reached its limit on work while it was still improving.")
    if source.repair:
        notes.append(
            "The correlation matrix was indefinite; its repair changed no entry by more than "
            f"{number(source.repair, 2)}."
        )
    return notes


def _notes(records: GraphRecords) -> list[str]:
    source, choice, estimate = records.source, records.choice, records.estimate
    notes, edges = _data_notes(source, choice), len(estimate.precision.edges)
    if estimate.is_ambiguous:
        notes.append(
            "The graph is dense for a model with hidden factors. Other edges with other loadings "
            "may fit as well."
        )
    if choice.criterion == "stars" and 4 * edges < len(source.names) < 30:
        notes.append("Among so few variables, a single unsettled edge can stop StARS early.")
    if source.coarse and choice.search is None:
        notes.append(
            "Heavy ties shrink these weights further. fit() with no lam or criterion, or with "
            "refine=True, gives weights on the latent scale."
        )
    if not edges:
        notes.append("No edge was selected.")
    return notes
