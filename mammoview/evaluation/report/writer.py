"""Assembly of the report's sections into an HTML file."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import get_args

from mammoview.atomic_files import write_atomically
from mammoview.errors import LibraryError, MammoviewError, SelectionError, WeightsError
from mammoview.evaluation.bootstrap import Metric
from mammoview.evaluation.cross_validation import run_image_queries, run_lesion_queries, select_query_cases
from mammoview.evaluation.method_evaluation import PRECISION_RANK
from mammoview.evaluation.precision_recall import build_relevance_table
from mammoview.evaluation.report import (
    comparison,
    graph_analysis_paper,
    html_blocks,
    neighborhood_search_paper,
)
from mammoview.evaluation.report.fitting import can_score_label
from mammoview.evaluation.report.html_blocks import (
    STRICT_PROTOCOL_TITLE,
    Html,
    render_conclusion,
    render_paragraph,
)
from mammoview.evaluation.report.region_growing_paper import RegionGrowingExperiments
from mammoview.images.mias_names import MIAS_IMAGE_COUNT
from mammoview.search.library import Library
from mammoview.segmentation.paper.threshold_region import DENSE_CONTRAST_THRESHOLD
from mammoview.sources import mias, source_readers
from mammoview.values import ProgressCallback, ignore_progress
from mammoview.values.presets import DEFAULT_PRESET, Preset
from mammoview.values.search import Options, SelectionLabel

_SMALL_LIBRARY_IMAGE_COUNT = 100
_NO_LABEL_MESSAGE = "The library needs cases of two classes of some label."


def validate_report_path(path: Path) -> None:
    """Raise `MammoviewError` unless `path` is an .html file name in an existing directory.

    Called before the evaluation, which takes minutes. The suffix check protects images and tables from being
    overwritten.
    """
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise MammoviewError(f"the report needs a file name that ends in .html, not {path}")
    if not path.parent.is_dir():
        raise MammoviewError(f"there is no directory {path.parent} for the report")


def write_report(
    library: Library,
    path: Path,
    metrics: Sequence[Metric],
    options: Options,
    preset: Preset = DEFAULT_PRESET,
    *,
    progress: ProgressCallback = ignore_progress,
) -> list[str]:
    """Run the experiments and write the report to `path` atomically.

    `metrics` are the summary metrics of `options` and `preset`. Returns a message for each experiment that
    could not run; the report contains the same messages.
    """
    validate_report_path(path)
    resolved_options, region_growing = (
        library.resolve_options(options, preset),
        RegionGrowingExperiments(library, progress),
    )
    experiments: dict[str, Callable[[], Iterator[Html]]] = {
        "Headline figures": partial(_render_summary, metrics, resolved_options, preset),
        "This lookup by class and against k": partial(
            _render_class_results, library, resolved_options, preset, progress
        ),
        "First paper: precision and recall by class and against k": region_growing.evaluate_pipeline,
        f"First paper: the growing threshold, contrast above {DENSE_CONTRAST_THRESHOLD}": partial(
            region_growing.sweep_thresholds, high_contrast=True
        ),
        f"First paper: the growing threshold, contrast up to {DENSE_CONTRAST_THRESHOLD}": partial(
            region_growing.sweep_thresholds, high_contrast=False
        ),
        "First paper: four segmentations": region_growing.compare_segmentations,
        "First paper: four baseline descriptors": region_growing.compare_descriptors,
        "Second paper: selection methods on whole images": partial(
            neighborhood_search_paper.compare_on_fused_features, library, progress
        ),
        "Selection methods on the learned features": partial(
            neighborhood_search_paper.compare_on_learned_features, library, progress
        ),
        "Third paper: classifiers on the selected features": partial(
            graph_analysis_paper.compare_classifiers, library, progress
        ),
    }
    sections, skipped = [], []
    for title, experiment in experiments.items():
        blocks: list[Html] = []
        try:
            for block in experiment():
                blocks.append(block)  # Blocks yielded before an error stay in the report.
        except (LibraryError, SelectionError, WeightsError) as error:
            blocks.append(html_blocks.render_skipped_notice(error))
            skipped.append(f"“{title}” could not run. {error}")
        sections.append((title, blocks))
    progress("Writing the report", 0, 0)
    sections.append(("Sources", list(_render_sources(library))))
    text = html_blocks.render_document(
        f"Evaluation of {library.path.resolve().name}", _render_introduction(library, skipped), sections
    )
    write_atomically(path, text.encode(errors="replace"))
    return skipped


def _render_introduction(library: Library, skipped: Sequence[str]) -> Iterator[Html]:
    cases, patient_count = library.cases, len(set(library.patients.patient_indices.tolist()))
    yield render_paragraph(
        f"Research and teaching. Not for diagnosis. Images: {len(cases):,}. Patients: {patient_count:,}."
    )
    yield render_paragraph(
        "Figures follow the strict protocol unless labelled as a paper's own. Patients are divided into "
        "five folds. A query's patient is absent from the library that it searches and from all scaling, "
        "selection and training. Precision and recall are averaged within each class and then over the "
        "classes. Brackets hold a 95% interval from resampling patients, and chance is what random matches "
        "would score."
    )
    if len(cases) != MIAS_IMAGE_COUNT or any(case.source != mias.SOURCE_NAME for case in cases):
        yield render_conclusion(
            f"The published figures are for the {MIAS_IMAGE_COUNT} images of MIAS. This library holds other "
            "images, so what this page says of reproducing them tells how they carry over, not whether "
            "they were right."
        )
    if len(cases) < _SMALL_LIBRARY_IMAGE_COUNT:
        yield render_conclusion(
            f"This library is small. Where {PRECISION_RANK} matches are much of it, any lookup scores "
            "near chance. Where it has fewer images than an experiment asks for, as matches or as "
            "queries, all are taken."
        )
    if (sample_size := len(select_query_cases(library))) < len(cases):
        yield render_conclusion(
            f"The queries, and the first paper's comparisons, use a sample of {sample_size:,} images."
        )
    if skipped:
        yield render_conclusion(f"Experiments that could not run: {len(skipped)}. Each section says why.")
    yield from map(render_conclusion, library.store.errors)


def _render_summary(metrics: Sequence[Metric], resolved_options: Options, preset: Preset) -> Iterator[Html]:
    parameters = "".join(f", {name} = {value:g}" for name, value in resolved_options.parameters)
    label = "" if resolved_options.method == "none" else f" for the label “{resolved_options.label}”"
    yield render_paragraph(
        f"Preset: {preset.name}. Features: {resolved_options.features}. "
        f"Selection: {resolved_options.method}{label}{parameters}."
    )
    if not metrics:
        raise LibraryError(_NO_LABEL_MESSAGE)
    rows = [
        (metric.title, *html_blocks.format_score_and_chance(metric.score), metric.score.queries)
        for metric in metrics
    ]
    yield html_blocks.render_table(STRICT_PROTOCOL_TITLE, ("Measure", "Value", "Chance", "Queries"), rows)


def _render_class_results(
    library: Library, resolved_options: Options, preset: Preset, progress: ProgressCallback
) -> Iterator[Html]:
    label = next(
        (
            candidate_label
            for candidate_label in (resolved_options.label, *get_args(SelectionLabel))
            if can_score_label(library, candidate_label)
        ),
        None,
    )
    if label is None:
        raise LibraryError(_NO_LABEL_MESSAGE)
    search = library.build_search_spec(resolved_options, preset)
    retrieval_runs = {}
    if search.comparison.whole or select_query_cases(library, include_crops=False):
        title = "Whole image" if search.comparison.whole else "Automatic lookup"
        retrieval_runs[title] = run_image_queries(library, search, progress)
    if not search.comparison.whole and library.row_provider.has_marked_lesions:
        retrieval_runs["Annotated lesion or normal candidate"] = run_lesion_queries(
            library, search, None, progress
        )
    for title, retrieval_run in retrieval_runs.items():
        relevance = build_relevance_table(retrieval_run, label)
        yield comparison.render_class_table(f"{STRICT_PROTOCOL_TITLE}. {title}", relevance, PRECISION_RANK)
        class_tables = comparison.split_by_class(relevance) | {comparison.BALANCED_MEAN_LABEL: relevance}
        yield from comparison.plot_metrics_by_rank(title, class_tables, balanced=relevance)


def _render_sources(library: Library) -> Iterator[Html]:
    papers = [
        ("First", "Automated and effective content-based image retrieval for digital mammography"),
        ("Second", "Neighbourhood search feature selection method for content-based mammogram retrieval"),
        ("Third", "Feature Reduction in Graph Analysis"),
    ]
    yield html_blocks.render_table("Papers", ("Paper", "Title"), papers)
    counts = Counter(case.source for case in library.cases)
    rows = [(name, count, source_readers.get_attribution(name)) for name, count in counts.items()]
    yield html_blocks.render_table("Images", ("Source", "Images", "Credit"), rows)
