"""Tables, curves and reproduction tests that the report's experiments share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mammoview.evaluation.bootstrap import bootstrap_score
from mammoview.evaluation.precision_recall import RelevanceTable
from mammoview.evaluation.report.html_blocks import (
    PAPER_PROTOCOL_TITLE,
    STRICT_PROTOCOL_TITLE,
    Html,
    format_interval,
    format_score,
    format_score_and_chance,
    render_conclusion,
    render_table,
)
from mammoview.evaluation.report.plots import Curve, render_line_plot
from mammoview.values import Array

SUBSAMPLE_COUNT = 10_000
BALANCED_MEAN_LABEL = "Mean of the classes"


@dataclass(frozen=True, eq=False)
class MethodResult:
    """One method's results. All methods of an experiment have the same queries, in the same order."""

    name: str
    strict_protocol: RelevanceTable
    paper_protocol: RelevanceTable


def split_by_class(relevance: RelevanceTable) -> dict[str, RelevanceTable]:
    """Return the table of each class's queries, by class name."""
    return {
        name: relevance.select_queries(relevance.classes == name)
        for name in np.unique(relevance.classes).tolist()
    }


def render_class_table(caption: str, relevance: RelevanceTable, k: int) -> Html:
    """Return a table of precision and recall at `k` for each class and for their mean."""
    rows = [
        (
            name,
            len(class_relevance.classes),
            *format_score_and_chance(class_relevance.compute_precision(k)),
            *format_score_and_chance(class_relevance.compute_recall(k)),
        )
        for name, class_relevance in (*split_by_class(relevance).items(), (BALANCED_MEAN_LABEL, relevance))
    ]
    return render_table(
        caption, ("Class", "Queries", f"Precision at {k}", "Chance", f"Recall at {k}", "Chance"), rows
    )


def plot_metrics_by_rank(
    title: str, relevance_tables: Mapping[str, RelevanceTable], *, balanced: RelevanceTable
) -> list[Html]:
    """Return plots of precision and of recall against k, each with the chance curve of `balanced`."""
    curves = {name: relevance.compute_curves() for name, relevance in relevance_tables.items()}
    ranks = np.arange(1, min(len(precision) for precision, _ in curves.values()) + 1)
    plots = []
    for i, metric_name in enumerate(("Precision", "Recall")):
        lines = [Curve(name, ranks, pair[i][: len(ranks)]) for name, pair in curves.items()]
        lines.append(
            Curve(
                "Chance for the mean",
                ranks,
                balanced.compute_chance_curves()[i][: len(ranks)],
                is_reference=True,
            )
        )
        plots.append(
            render_line_plot(f"{title}: {metric_name.lower()}", "Matches, k", f"{metric_name} at k", lines)
        )
    return plots


def plot_precision_recall(title: str, relevance_tables: Mapping[str, RelevanceTable]) -> Html:
    """Return a plot of each table's precision against recall, with the first table's chance curve."""
    lines = [Curve(name, *relevance.compute_curves()[::-1]) for name, relevance in relevance_tables.items()]
    precision, recall = next(iter(relevance_tables.values())).compute_chance_curves()
    return render_line_plot(
        title, "Recall", "Precision", [*lines, Curve("Chance", recall, precision, is_reference=True)]
    )


def subsample_balanced_means(values: Array, classes: Array, counts: Mapping[str, int]) -> Array:
    """Return the balanced mean of `values` in each of `SUBSAMPLE_COUNT` random subsamples.

    `counts` is the number of queries to draw from each class, without replacement; a smaller class is taken
    whole. The draws are seeded, so all methods get the same subsamples.
    """
    values_by_class = {name: values[classes == name] for name in counts}
    return np.mean(
        [
            class_values[_draw_subsample_indices(name, len(class_values), counts[name])].mean(axis=1)
            for name, class_values in values_by_class.items()
        ],
        axis=0,
    )


@lru_cache(maxsize=16)
def _draw_subsample_indices(class_name: str, query_count: int, sample_size: int) -> Array:
    rng = np.random.default_rng(list(class_name.encode()))
    return np.array(
        [
            rng.choice(query_count, min(sample_size, query_count), replace=False)
            for _ in range(SUBSAMPLE_COUNT)
        ]
    )


def subsample_precision(relevance: RelevanceTable, k: int, counts: Mapping[str, int]) -> Array:
    """Return the balanced precision at `k` in each subsample of `subsample_balanced_means`."""
    return subsample_balanced_means(
        relevance.compute_precision_by_query()[:, k - 1], relevance.classes, counts
    )


def format_subsample_interval(subsample_means: Array) -> str:
    """Format the mean of `subsample_means` with their central 95% range."""
    return format_interval(
        float(subsample_means.mean()), *np.percentile(subsample_means, (2.5, 97.5)).tolist()
    )


def compute_exceedance_fraction(subsample_means: Array, published: float) -> float:
    """Return the fraction of subsamples that reach `published`, allowing for its rounding."""
    return float(np.mean(subsample_means >= published - 5e-4))


def format_reproduction_verdict(subsample_means: Array, published: float) -> str:
    """Format whether `published` lies above, within or below the central 95% of the subsamples."""
    fraction = compute_exceedance_fraction(subsample_means, published)
    verdict = (
        "does not reproduce"
        if fraction < 0.025
        else "is exceeded"
        if fraction > 0.975
        else "is within sampling error"
    )
    return f"{verdict}: {round(fraction * len(subsample_means)):,} of {len(subsample_means):,} draws reach it"


def render_method_comparison(
    method_results: Sequence[MethodResult], claimed_best_index: int, k: int, counts: Mapping[str, int]
) -> list[Html]:
    """Return a table of the methods under each protocol, and the verdict on the paper's claim."""
    subsample_means = np.array(
        [subsample_precision(result.paper_protocol, k, counts) for result in method_results]
    )
    is_best = np.isclose(subsample_means, subsample_means.max(axis=0))
    win_fractions = (is_best / is_best.sum(axis=0)).mean(axis=1)
    paper_tables = [
        result.paper_protocol.select_queries(np.isin(result.paper_protocol.classes, list(counts)))
        for result in method_results
    ]
    strict_rows = [
        (
            result.name,
            *format_score_and_chance(result.strict_protocol.compute_precision(k)),
            *format_score_and_chance(result.strict_protocol.compute_recall(k)),
        )
        for result in method_results
    ]
    paper_rows = [
        (
            result.name,
            format_subsample_interval(means),
            format_score_and_chance(relevance.compute_precision(k))[1],
            f"{win_fraction:.0%}",
        )
        for result, means, relevance, win_fraction in zip(
            method_results, subsample_means, paper_tables, win_fractions, strict=True
        )
    ]
    query_description = " and ".join(f"{count} {name}" for name, count in counts.items())
    return [
        render_table(
            f"{STRICT_PROTOCOL_TITLE}, {len(method_results[0].strict_protocol.classes)} queries",
            ("", f"Precision at {k}", "Chance", f"Recall at {k}", "Chance"),
            strict_rows,
        ),
        render_table(
            f"{PAPER_PROTOCOL_TITLE}: draws of {query_description} queries",
            ("", f"Precision at {k} (95% of draws)", "Chance", "Draws in which it is best"),
            paper_rows,
        ),
        render_claim_verdict(
            [result.name for result in method_results],
            [result.strict_protocol for result in method_results],
            paper_tables,
            claimed_best_index,
            k,
        ),
    ]


def render_claim_verdict(
    names: Sequence[str],
    strict_tables: Sequence[RelevanceTable],
    paper_tables: Sequence[RelevanceTable],
    claimed_best_index: int,
    k: int,
) -> Html:
    """Return a conclusion on whether the method at `claimed_best_index` is the best.

    The test is a bootstrap interval of its paired difference in precision at `k` from the best other method.
    """
    sentences = [f"The paper finds “{names[claimed_best_index]}” best."]
    for protocol, relevance_tables in (
        ("its own protocol, over all queries,", paper_tables),
        ("the strict protocol", strict_tables),
    ):
        means = np.array([relevance.compute_precision(k).value for relevance in relevance_tables])
        best_other_index = max(
            (i for i in range(len(names)) if i != claimed_best_index), key=lambda i: means[i]
        )
        claimed_precisions, other_precisions = (
            relevance_tables[i].compute_precision_by_query()[:, k - 1]
            for i in (claimed_best_index, best_other_index)
        )
        difference = bootstrap_score(
            claimed_precisions - other_precisions,
            relevance_tables[claimed_best_index].patients,
            relevance_tables[claimed_best_index].classes,
        )
        verdict = (
            "that reproduces"
            if difference.low > 0
            else "its lead is within sampling error"
            if difference.value > 1e-9
            else "that does not reproduce"
        )
        rank = 1 + int((means > means[claimed_best_index] + 1e-9).sum())
        sentences.append(
            f"Under {protocol} {verdict}: it ranks {rank} of {len(names)}, and differs from the best of the "
            f"others, “{names[best_other_index]}”, by {format_score(difference)}."
        )
    return render_conclusion(" ".join(sentences))
