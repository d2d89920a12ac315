"""The experiments of "Automated and effective content-based image retrieval for digital mammography"."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from mammoview.errors import LibraryError
from mammoview.evaluation.cross_validation import EvaluationProtocol, run_image_queries
from mammoview.evaluation.precision_recall import RelevanceTable, build_relevance_table
from mammoview.evaluation.report import comparison
from mammoview.evaluation.report.comparison import (
    BALANCED_MEAN_LABEL,
    SUBSAMPLE_COUNT,
    MethodResult,
    render_method_comparison,
    subsample_balanced_means,
    subsample_precision,
)
from mammoview.evaluation.report.fitting import evaluate_feature_rows, require_both_classes
from mammoview.evaluation.report.html_blocks import (
    PAPER_PROTOCOL_TITLE,
    STRICT_PROTOCOL_TITLE,
    Html,
    format_number,
    render_conclusion,
    render_paragraph,
    render_table,
)
from mammoview.evaluation.report.plots import Curve, render_dot_plot, render_line_plot
from mammoview.evaluation.report.variants import (
    BASELINE_TITLES,
    HIGH_CONTRAST_SWEEP,
    LOW_CONTRAST_SWEEP,
    SEGMENTATION_TITLES,
    VariantFeatures,
    compute_variant_features,
)
from mammoview.search.library import Library
from mammoview.segmentation.paper.threshold_region import (
    DENSE_CONTRAST_THRESHOLD,
    DENSE_TOLERANCE,
    FATTY_TOLERANCE,
)
from mammoview.values import Array, Mask, ProgressCallback
from mammoview.values.presets import PAPER_PRESET
from mammoview.values.progress import iterate_with_progress
from mammoview.values.search import Options

PRECISION_RANK = 15
_QUERY_COUNTS_BY_CLASS = {"normal": 10, "abnormal": 10}
_PUBLISHED_BY_CLASS = {"normal": 0.72, "abnormal": 0.613, BALANCED_MEAN_LABEL: 0.6665}
# Precision and recall at 15, from the paper's table 4.
_PUBLISHED_BY_DESCRIPTOR = {
    "region": (0.6665, 0.0698),
    "haralick-5": (0.5867, 0.0590),
    "gabor-statistics": (0.607, 0.0616),
    "gradient-texture": (0.633, 0.0656),
    "aura": (0.6165, 0.0637),
}
_STORED_COPY_NOTE = (
    "Every row is computed from the library's copies of the images, which are blanked outside the breast, so "
    "the paper's choice may score a little differently here than on the original images."
)


class RegionGrowingExperiments:
    """The first paper's experiments. Each method yields the blocks of one report section."""

    def __init__(self, library: Library, progress: ProgressCallback) -> None:
        self._library, self._progress = library, progress

    def evaluate_pipeline(self) -> Iterator[Html]:
        """Yield the precision and recall of the paper's pipeline, beside the published values."""
        yield render_paragraph(
            "The paper preset: one region grown from the brightest pixel, 122 values, 35 of them selected by "
            "mRMR. The paper scores 10 normal and 10 abnormal queries at 15 matches and names no test "
            "split. Its protocol is taken to be this: scaling and selection see every image, and the query "
            "and its other breast stay in the library, so the first match is the query itself. That reading "
            f"favours the paper. Its one draw of queries is repeated {SUBSAMPLE_COUNT:,} times."
        )
        library = self._library
        require_both_classes(library)
        search = library.build_search_spec(
            Options(whole=True, features="region", method="mrmr"), PAPER_PRESET
        )
        protocols: tuple[EvaluationProtocol, ...] = ("strict", "whole library", "other images")
        strict_table, paper_table, leave_one_out_table = (
            build_relevance_table(run_image_queries(library, search, self._progress, protocol), "abnormal")
            for protocol in protocols
        )
        yield comparison.render_class_table(STRICT_PROTOCOL_TITLE, strict_table, PRECISION_RANK)
        yield comparison.render_class_table(
            f"{PAPER_PROTOCOL_TITLE}, over all queries", paper_table, PRECISION_RANK
        )
        yield _render_published_comparison(
            f"{PAPER_PROTOCOL_TITLE}, in draws of 10 queries of each class", paper_table
        )
        yield _render_published_comparison(
            "The same, but with the query's image taken out of the library", leave_one_out_table
        )
        published, strict_precision = (
            _PUBLISHED_BY_CLASS[BALANCED_MEAN_LABEL],
            strict_table.compute_precision(PRECISION_RANK),
        )
        subsample_means = subsample_precision(paper_table, PRECISION_RANK, _QUERY_COUNTS_BY_CLASS)
        assert strict_precision.chance is not None
        paper_verdict = comparison.format_reproduction_verdict(subsample_means, published)
        strict_verdict = "does not reproduce" if strict_precision.high < published else "is not ruled out"
        is_above_chance = strict_precision.low > strict_precision.chance
        yield render_conclusion(
            f"Under the paper's own protocol, the published {published:.2%} {paper_verdict}. Under the "
            f"strict protocol it {strict_verdict}, and the pipeline is "
            f"{'' if is_above_chance else 'not shown to be '}better than chance."
        )
        for title, relevance in ((STRICT_PROTOCOL_TITLE, strict_table), (PAPER_PROTOCOL_TITLE, paper_table)):
            class_tables = comparison.split_by_class(relevance) | {BALANCED_MEAN_LABEL: relevance}
            yield from comparison.plot_metrics_by_rank(title, class_tables, balanced=relevance)
        yield _plot_exceedance(
            {
                PAPER_PROTOCOL_TITLE: subsample_means,
                STRICT_PROTOCOL_TITLE: subsample_precision(
                    strict_table, PRECISION_RANK, _QUERY_COUNTS_BY_CLASS
                ),
            },
            published,
        )

    def sweep_thresholds(self, *, high_contrast: bool) -> Iterator[Html]:
        """Yield the comparison of region growing thresholds on the high-contrast or low-contrast images."""
        thresholds = HIGH_CONTRAST_SWEEP if high_contrast else LOW_CONTRAST_SWEEP
        published_threshold, query_count = (DENSE_TOLERANCE, 10) if high_contrast else (FATTY_TOLERANCE, 5)
        relation = f"{'above' if high_contrast else 'up to'} {DENSE_CONTRAST_THRESHOLD}"
        yield render_paragraph(
            f"The paper judges six thresholds by the curves of {query_count} queries. Here the group is the "
            f"images whose measured contrast is {relation}, whatever their density. They are the queries, "
            "and are grown with each threshold in turn; the other images keep their own. The paper's "
            "queries are taken to be abnormal, which it says of the high-contrast group only. "
            f"{_STORED_COPY_NOTE}"
        )
        group_mask = self._variants.high_contrast == high_contrast
        if (
            len(set(self._variants.image_rows.get_labels(self._library.cases, "abnormal")[group_mask]) - {""})
            < 2
        ):
            raise LibraryError(
                f"It needs normal and abnormal images with a contrast {relation}. "
                f"Images in that group: {group_mask.sum()}."
            )
        method_results = []
        for i, step_progress in iterate_with_progress(
            f"Sweeping thresholds, contrast {relation}", range(len(thresholds)), self._progress
        ):
            values = np.where(
                group_mask[:, None], self._variants.sweep_values[:, i], self._variants.values["grow"]
            )
            method_results.append(
                self._evaluate_variant(
                    f"Threshold {thresholds[i]:.2f}", values, step_progress, query_mask=group_mask
                )
            )
        yield from render_method_comparison(
            method_results, thresholds.index(published_threshold), PRECISION_RANK, {"abnormal": query_count}
        )
        yield comparison.plot_precision_recall(
            STRICT_PROTOCOL_TITLE, {result.name: result.strict_protocol for result in method_results}
        )
        abnormal_tables = {
            result.name: comparison.split_by_class(result.paper_protocol)["abnormal"]
            for result in method_results
        }
        yield comparison.plot_precision_recall(
            f"{PAPER_PROTOCOL_TITLE}, all abnormal queries", abnormal_tables
        )

    def compare_segmentations(self) -> Iterator[Html]:
        """Yield the comparison of the four region segmentation methods."""
        yield render_paragraph(
            "The same features and selection on the regions of four segmentations. The paper plots 10 "
            f"queries to 40 matches; they are taken to be 5 of each class. {_STORED_COPY_NOTE}"
        )
        method_results = [
            self._evaluate_variant(SEGMENTATION_TITLES[name], self._variants.values[name], step_progress)
            for name, step_progress in iterate_with_progress(
                "Comparing segmentations", SEGMENTATION_TITLES, self._progress
            )
        ]
        yield from render_method_comparison(method_results, 0, 40, {"normal": 5, "abnormal": 5})
        for title, relevance_tables in (
            (STRICT_PROTOCOL_TITLE, {result.name: result.strict_protocol for result in method_results}),
            (PAPER_PROTOCOL_TITLE, {result.name: result.paper_protocol for result in method_results}),
        ):
            yield from comparison.plot_metrics_by_rank(
                title, relevance_tables, balanced=relevance_tables[method_results[0].name]
            )

    def compare_descriptors(self) -> Iterator[Html]:
        """Yield the comparison of the paper's descriptor with the four baselines."""
        yield render_paragraph(
            "Four earlier descriptors against the paper's 35 values. Each is taken on the paper's grown "
            f"region, standardised, with no selection. {_STORED_COPY_NOTE}"
        )
        method_results = {
            "region": self._evaluate_variant(
                "The paper's 35 values", self._variants.values["grow"], self._progress
            )
        }
        for name, step_progress in iterate_with_progress(
            "Comparing descriptors", BASELINE_TITLES, self._progress
        ):
            method_results[name] = self._evaluate_variant(
                BASELINE_TITLES[name], self._variants.values[name], step_progress, baseline=name
            )
        yield from render_method_comparison(
            list(method_results.values()), 0, PRECISION_RANK, _QUERY_COUNTS_BY_CLASS
        )
        rows = []
        for name, result in method_results.items():
            precision, recall = _PUBLISHED_BY_DESCRIPTOR[name]
            verdict = comparison.format_reproduction_verdict(
                subsample_precision(result.paper_protocol, PRECISION_RANK, _QUERY_COUNTS_BY_CLASS), precision
            )
            recalls = subsample_balanced_means(
                result.paper_protocol.compute_recall_by_query()[:, PRECISION_RANK - 1],
                result.paper_protocol.classes,
                _QUERY_COUNTS_BY_CLASS,
            )
            rows.append(
                (
                    result.name,
                    f"{precision:.4f}",
                    verdict,
                    f"{recall:.4f}",
                    comparison.format_subsample_interval(recalls),
                )
            )
        header = ("", "Published precision", "That figure", "Published recall", "Our recall (95% of draws)")
        yield render_table(f"{PAPER_PROTOCOL_TITLE}, beside the paper's table 4", header, rows)
        for name in _QUERY_COUNTS_BY_CLASS:
            scores = [
                (
                    result.name,
                    comparison.split_by_class(result.strict_protocol)[name].compute_precision(PRECISION_RANK),
                )
                for result in method_results.values()
            ]
            yield render_dot_plot(
                f"{STRICT_PROTOCOL_TITLE}: {name} queries", f"Precision at {PRECISION_RANK}", scores
            )

    @cached_property
    def _variants(self) -> VariantFeatures:
        require_both_classes(self._library)
        return compute_variant_features(self._library, self._progress)

    def _evaluate_variant(
        self,
        name: str,
        values: Array,
        progress: ProgressCallback,
        *,
        query_mask: Mask | None = None,
        baseline: str = "",
    ) -> MethodResult:
        image_rows = replace(self._variants.image_rows, values=values)
        features, method = (baseline, "none") if baseline else ("region", "mrmr")
        return evaluate_feature_rows(self._library, name, image_rows, features, method, progress, query_mask)


def _render_published_comparison(caption: str, relevance: RelevanceTable) -> Html:
    rows = []
    for name, class_relevance in (
        comparison.split_by_class(relevance) | {BALANCED_MEAN_LABEL: relevance}
    ).items():
        subsample_means = subsample_precision(
            class_relevance,
            PRECISION_RANK,
            _QUERY_COUNTS_BY_CLASS if name == BALANCED_MEAN_LABEL else {name: _QUERY_COUNTS_BY_CLASS[name]},
        )
        published = _PUBLISHED_BY_CLASS[name]
        verdict = comparison.format_reproduction_verdict(subsample_means, published)
        rows.append(
            (
                name,
                comparison.format_subsample_interval(subsample_means),
                format_number(class_relevance.compute_precision(PRECISION_RANK).chance),
                f"{published:.4f}",
                verdict,
            )
        )
    return render_table(
        caption,
        ("Class", f"Precision at {PRECISION_RANK} (95% of draws)", "Chance", "Published", "That figure"),
        rows,
    )


def _plot_exceedance(means_by_protocol: Mapping[str, Array], published: float) -> Html:
    levels = np.linspace(0.4, 0.8, 81)
    curves = [
        Curve(
            name,
            levels,
            np.array([comparison.compute_exceedance_fraction(subsample_means, level) for level in levels]),
        )
        for name, subsample_means in means_by_protocol.items()
    ]
    curves.append(Curve("Published", np.full(2, published), np.array([0, 1]), is_reference=True))
    return render_line_plot(
        "Sampling variation with 20 queries",
        f"Precision at {PRECISION_RANK}",
        "Share of draws that reach it",
        curves,
    )
