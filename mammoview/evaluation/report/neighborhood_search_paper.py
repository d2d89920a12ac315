"""The comparison of "Neighbourhood search feature selection method for content-based mammogram retrieval"."""

from collections.abc import Iterator

from mammoview.descriptors.extractors import LEARNED_FEATURES
from mammoview.errors import SelectionError
from mammoview.evaluation.cross_validation import EvaluationProtocol, run_image_queries, run_lesion_queries
from mammoview.evaluation.method_evaluation import PRECISION_RANK, MethodEvaluation, evaluate_method
from mammoview.evaluation.precision_recall import RelevanceTable, build_relevance_table
from mammoview.evaluation.report.comparison import plot_precision_recall, render_claim_verdict
from mammoview.evaluation.report.fitting import require_both_classes
from mammoview.evaluation.report.html_blocks import (
    PAPER_PROTOCOL_TITLE,
    STRICT_PROTOCOL_TITLE,
    Html,
    format_score_and_chance,
    render_paragraph,
    render_table,
)
from mammoview.evaluation.report.plots import render_dot_plot
from mammoview.search.library import Library
from mammoview.selection.methods import SELECTION_METHODS
from mammoview.values import ProgressCallback
from mammoview.values.progress import iterate_with_progress
from mammoview.values.search import Options

_CLAIMED_BEST_METHOD = "neighbourhood"


def compare_on_fused_features(library: Library, progress: ProgressCallback) -> Iterator[Html]:
    """Yield the report section that compares the selection methods on whole images."""
    yield render_paragraph(
        "Whole images by the 524 fused values, normal or abnormal, with each method's default parameters. "
        "Only the paper's abstract and appendices were available. They give no figure, only the claim that "
        "neighbourhood search is best, and the search here is this project's reading of them. The paper's "
        "protocol is taken to be selection on every image, scored on those same images with the query left "
        "in the library. That rewards a search for fitting the answers."
    )
    yield from _compare_selection_methods(library, "fused", progress, whole=True)


def compare_on_learned_features(library: Library, progress: ProgressCallback) -> Iterator[Html]:
    """Yield the report section that compares the selection methods on the learned region features."""
    yield render_paragraph(
        "The default region lookup, lesion or normal. The queries are the annotated lesions and the first "
        "candidate of each normal image. No paper ran this, so only the strict protocol is shown."
    )
    yield from _compare_selection_methods(library, LEARNED_FEATURES, progress, whole=False)


def _compare_selection_methods(
    library: Library, features: str, progress: ProgressCallback, *, whole: bool
) -> Iterator[Html]:
    def compute_relevance(
        method: str, step_progress: ProgressCallback, protocol: EvaluationProtocol = "strict"
    ) -> RelevanceTable:
        search = library.build_search_spec(Options(whole, features, method))
        retrieval_run = (
            run_image_queries(library, search, step_progress, protocol)
            if whole
            else run_lesion_queries(library, search, None, step_progress)
        )
        return build_relevance_table(retrieval_run, "abnormal")

    require_both_classes(library)
    # Compute any missing features first, so that they report their progress separately.
    compute_relevance("none", progress)
    evaluations: dict[str, MethodEvaluation] = {}
    strict_tables: dict[str, RelevanceTable] = {}
    paper_tables: dict[str, RelevanceTable] = {}
    rows: list[tuple[object, ...]] = []
    for name, step_progress in iterate_with_progress(
        f"Comparing selection methods on {features}", SELECTION_METHODS, progress
    ):
        title = SELECTION_METHODS[name].title
        try:
            evaluations[title] = evaluate_method(
                library, Options(whole, features, name), progress=step_progress
            )
        except SelectionError as error:
            rows.append((title, f"No result, since one of its fits failed: {error}"))
            continue
        evaluation, strict_tables[title] = evaluations[title], compute_relevance(name, step_progress)
        if whole:
            paper_tables[title] = compute_relevance(name, step_progress, "whole library")
        costs = (
            f"{evaluation.storage_bytes / 1000:,.1f}",
            f"{evaluation.query_seconds * 1000:.2f}",
            f"{evaluation.fit_seconds:.1f}",
        )
        rows.append(
            (
                title,
                *format_score_and_chance(evaluation.precision),
                f"{len(evaluation.selected_features)} of {evaluation.total_feature_count}",
                *costs,
            )
        )
    header = (
        "Method",
        f"Precision at {PRECISION_RANK}",
        "Chance",
        "Selected features",
        "Storage, kB",
        "Query, ms",
        "Fit, s",
    )
    yield render_table(STRICT_PROTOCOL_TITLE, header, rows)
    yield render_paragraph(
        "Selected features, storage and fitting time are those of the fit on the whole library. Storage is "
        "that of the searched points. Query time is the median to project and rank one query, without "
        "computing its features. Times were taken on the computer that ran each step, and vary with its load."
    )
    if notes := [(title, result.note) for title, result in evaluations.items() if result.note]:
        yield render_table("Screening and sampling", ("Method", "Note"), notes)
    if paper_tables:
        scores = [
            (title, *format_score_and_chance(result.compute_precision(PRECISION_RANK)))
            for title, result in paper_tables.items()
        ]
        yield render_table(
            f"{PAPER_PROTOCOL_TITLE}, over all queries",
            ("Method", f"Precision at {PRECISION_RANK}", "Chance"),
            scores,
        )
    if (claimed_best_title := SELECTION_METHODS[_CLAIMED_BEST_METHOD].title) in paper_tables:
        yield render_claim_verdict(
            list(paper_tables),
            list(strict_tables.values()),
            list(paper_tables.values()),
            list(paper_tables).index(claimed_best_title),
            PRECISION_RANK,
        )
    yield render_dot_plot(
        STRICT_PROTOCOL_TITLE,
        f"Precision at {PRECISION_RANK}",
        [(title, result.precision) for title, result in evaluations.items()],
    )
    yield render_dot_plot(
        "Dimension",
        "Selected features",
        [(title, len(result.selected_features)) for title, result in evaluations.items()],
    )
    times = [(title, result.query_seconds * 1000) for title, result in evaluations.items()]
    yield render_dot_plot("Retrieval time", "Milliseconds a query", times)
    yield plot_precision_recall(STRICT_PROTOCOL_TITLE, strict_tables)
