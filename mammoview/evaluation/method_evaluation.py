"""Cross-validated evaluation of one combination of feature set and selection method."""

from dataclasses import dataclass, replace

from mammoview.evaluation.cross_validation import run_image_queries, run_lesion_queries
from mammoview.evaluation.gallery_metrics import score_lesion_separation, score_malignancy_separation
from mammoview.evaluation.precision_recall import build_relevance_table
from mammoview.search.folds import FOLD_COUNT, NO_HELD_OUT_FOLDS
from mammoview.search.library import Library
from mammoview.search.search_spec import NO_SELECTION
from mammoview.values import Array, ProgressCallback, ignore_progress
from mammoview.values.presets import DEFAULT_PRESET, Preset
from mammoview.values.progress import scale_progress
from mammoview.values.search import Options, Score

PRECISION_RANK = 15
_PROGRESS_TITLE = "Scoring on held-out patients"


@dataclass(frozen=True, eq=False)
class MethodEvaluation:
    """The selected features, retrieval scores and costs of one set of search options."""

    options: Options
    selected_features: tuple[str, ...]
    feature_families: tuple[str, ...]
    """The family of each selected feature."""
    total_feature_count: int
    effects: tuple[tuple[str, str | None, float], ...]
    """For graph analysis: (feature, the direct effect that mediates it or None, p-value)."""
    note: str
    precision: Score
    """At `PRECISION_RANK`, for the options' label, under the strict protocol."""
    precision_at_k: Array
    recall_at_k: Array
    storage_bytes: int
    """Size of the indexed points."""
    query_seconds: float
    fit_seconds: float
    lesion_auc: Score | None = None
    """AUC of the fraction of lesions among the matches, for lesions against normal tissue."""
    cancer_auc: Score | None = None
    """The same for malignant against benign. Each is None if a class has too few patients."""


def evaluate_method(
    library: Library,
    options: Options,
    preset: Preset = DEFAULT_PRESET,
    *,
    progress: ProgressCallback = ignore_progress,
) -> MethodEvaluation:
    """Fit and cross-validate the search that `options` and `preset` describe.

    A region search is scored on the annotated lesions and the first candidate of each normal image. If the
    label is "abnormal", no selection uses it and the library has no normal case, "pathology" is scored.
    """
    resolved_options = library.resolve_options(options, preset)
    has_normal_case = any(case.diagnosis.normal for case in library.cases.label_representatives)
    if (resolved_options.method, resolved_options.label) == (
        NO_SELECTION,
        "abnormal",
    ) and not has_normal_case:
        resolved_options = replace(resolved_options, label="pathology")
    search = library.build_search_spec(resolved_options, preset)
    comparison = search.comparison
    library.get_rows(comparison, progress)
    fit_fraction = 1 / (FOLD_COUNT + 1)
    index = library.get_index(
        search, NO_HELD_OUT_FOLDS, scale_progress(progress, 0, fit_fraction, task=_PROGRESS_TITLE)
    )
    fold_progress = scale_progress(progress, fit_fraction, 1, task=_PROGRESS_TITLE)
    if comparison.whole:
        retrieval_run = run_image_queries(library, search, fold_progress)
    else:
        retrieval_run = run_lesion_queries(library, search, None, fold_progress)
    relevance, columns, fitted_space = (
        build_relevance_table(retrieval_run, resolved_options.label),
        comparison.columns,
        index.fitted_space,
    )
    selected_indices = columns.indices.searchsorted(fitted_space.space.columns).tolist()
    lesion_separation, malignancy_separation = (
        score_lesion_separation(retrieval_run),
        score_malignancy_separation(retrieval_run),
    )
    return MethodEvaluation(
        resolved_options,
        tuple(columns.names[i] for i in selected_indices),
        tuple(columns.families[i] for i in selected_indices),
        len(columns.names),
        tuple(
            (
                columns.names[effect.column],
                None if effect.via is None else columns.names[effect.via],
                effect.p_value,
            )
            for effect in fitted_space.effects
        ),
        fitted_space.note,
        relevance.compute_precision(PRECISION_RANK),
        *relevance.compute_curves(),
        index.ranker.points.nbytes,
        retrieval_run.median_query_seconds,
        fitted_space.duration_s,
        lesion_separation.auc if lesion_separation else None,
        malignancy_separation.auc if malignancy_separation else None,
    )
