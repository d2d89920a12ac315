"""The summary metrics that `evaluate` prints, under the strict protocol."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mammoview.errors import LibraryError
from mammoview.evaluation import gallery_metrics, neighbor_metrics
from mammoview.evaluation.bootstrap import Metric, bootstrap_score
from mammoview.evaluation.cross_validation import (
    RetrievalRun,
    run_image_queries,
    run_lesion_queries,
    run_region_queries,
    select_query_cases,
)
from mammoview.evaluation.hit_rate import compute_hit_rate
from mammoview.evaluation.precision_recall import build_relevance_table
from mammoview.library.feature_tables import get_lesion_rois
from mammoview.pipeline.candidates import DEFAULT_CANDIDATE_COUNT
from mammoview.search.library import Library
from mammoview.search.search_spec import SearchSpec
from mammoview.values import ProgressCallback, ignore_progress
from mammoview.values.presets import DEFAULT_PRESET, Preset
from mammoview.values.search import Options, SeedRoi, SelectionLabel


def compute_search_metrics(
    library: Library,
    options: Options,
    preset: Preset = DEFAULT_PRESET,
    *,
    rois: Mapping[int, Sequence[SeedRoi]] | None = None,
    progress: ProgressCallback = ignore_progress,
) -> list[Metric]:
    """Return every metric that the library's labels allow.

    `rois`, keyed by case index, replace the annotated lesions as the queries of the region precision metrics.
    """
    resolved_options = library.resolve_options(options, preset)
    search, metrics = library.build_search_spec(resolved_options, preset), []
    if not search.comparison.whole and library.row_provider.has_marked_lesions:
        lesion_run = run_lesion_queries(library, search, None, progress)
        metrics += _compute_gallery_metrics(lesion_run)
        metrics += _compute_neighbor_metrics(lesion_run)
        metrics += _compute_stability_metric(library, search, progress)
        metrics += _compute_hit_metrics(library, progress)
        lesion_run = lesion_run if rois is None else run_lesion_queries(library, search, rois, progress)
        metrics += [
            *_compute_precision_metric(
                lesion_run, "region_abnormal", "Annotated region, lesion or normal", "abnormal", 15
            ),
            *_compute_precision_metric(
                lesion_run, "lesion_finding", "Annotated lesion, same kind", "finding", 5
            ),
            *_compute_precision_metric(
                lesion_run, "lesion_pathology", "Annotated lesion, benign or malignant", "pathology", 5
            ),
        ]
    if metrics and not select_query_cases(library, include_crops=False):
        return metrics  # The remaining metrics require a breast.
    if not search.comparison.whole and library.row_provider.has_marked_lesions:
        automatic_run = run_image_queries(library, search, progress)
        metrics += _compute_precision_metric(
            automatic_run, "automatic", "Automatic lookup, normal or abnormal", "abnormal", 15
        )
    whole_image_run = run_image_queries(
        library, library.build_search_spec(replace(resolved_options, whole=True), preset), progress
    )
    return [
        *metrics,
        *_compute_precision_metric(
            whole_image_run, "film_abnormal", "Whole image, normal or abnormal", "abnormal", 15
        ),
        *_compute_precision_metric(
            whole_image_run, "film_density", "Whole image, same density", "density", 10
        ),
    ]


def _compute_precision_metric(
    retrieval_run: RetrievalRun, key: str, title: str, label: SelectionLabel, k: int
) -> list[Metric]:
    """Return the precision at `k`, or nothing if `label` cannot be scored.

    The labels "finding" and "pathology" are scored on lesions only.
    """
    with suppress(LibraryError):
        relevance = build_relevance_table(
            retrieval_run, label, lesions_only=label in ("finding", "pathology")
        )
        return [Metric(key, f"{title}, precision at {k}", relevance.compute_precision(k))]
    return []


def _compute_gallery_metrics(retrieval_run: RetrievalRun) -> list[Metric]:
    metrics = []
    if lesions := gallery_metrics.score_lesion_separation(retrieval_run):
        metrics += [
            Metric("gallery_auc", "Gallery AUC, lesion or normal", lesions.auc),
            Metric("blind_galleries", "Blind galleries: lesions shown no lesion", lesions.miss_rate),
            Metric(
                "false_alarms", "False alarms: normal images shown nothing normal", lesions.false_alarm_rate
            ),
        ]
    if cancers := gallery_metrics.score_malignancy_separation(retrieval_run):
        metrics += [
            Metric("cancer_auc", "Gallery AUC, malignant or benign", cancers.auc),
            Metric("blind_cancers", "Cancers shown no cancer", cancers.miss_rate),
        ]
    return metrics


def _compute_neighbor_metrics(retrieval_run: RetrievalRun) -> list[Metric]:
    scores = {
        ("same_morphology", "Same terms among five: calcification morphology"): (
            neighbor_metrics.score_term_agreement(retrieval_run, "calcification_morphology")
        ),
        ("same_margin", "Same terms among five: mass margin"): (
            neighbor_metrics.score_term_agreement(retrieval_run, "mass_margin")
        ),
        ("hubness", "Hubness: queries shown the most frequent case"): neighbor_metrics.score_hubness(
            retrieval_run
        ),
    }
    return [Metric(key, title, score) for (key, title), score in scores.items() if score]


def _compute_stability_metric(
    library: Library, search: SearchSpec, progress: ProgressCallback
) -> list[Metric]:
    """Return the stability under ROI perturbation, or nothing if no annotated lesion has a match."""
    lesion_rois = {
        case: get_lesion_rois(library.cases[case].diagnosis) for case in select_query_cases(library)
    }
    lesion_rois = {case: rois for case, rois in lesion_rois.items() if rois}
    if not lesion_rois:
        return []
    exact_rois = {case: [(roi, i) for i, roi in rois.items()] for case, rois in lesion_rois.items()}
    # The direction depends on the image's digest, so that it is the same in any library.
    perturbed_rois = {
        case: [
            (gallery_metrics.perturb_roi(roi, int(library.cases[case].digest[:4], 16) + i), i)
            for roi, i in rois
        ]
        for case, rois in exact_rois.items()
    }
    exact_run, perturbed_run = (
        run_region_queries(library, search, regions, progress) for regions in (exact_rois, perturbed_rois)
    )
    overlap_fractions = [
        gallery_metrics.compute_overlap_fraction(
            *(exact_run.searched_rows.cases[rows].tolist() for rows in pair)
        )
        for pair in zip(exact_run.matches, perturbed_run.matches, strict=True)
    ]
    if not any(exact_run.matches):
        return []
    score = bootstrap_score(np.array(overlap_fractions), exact_run.patients)
    return [Metric("steadiness", "Steadiness under a loose circle", score)]


def _compute_hit_metrics(library: Library, progress: ProgressCallback) -> list[Metric]:
    """Return the candidate hit rates on annotated whole images. A crop's candidate always hits."""
    cases = [
        case
        for case in select_query_cases(library, include_crops=False)
        if get_lesion_rois(library.cases[case].diagnosis)
    ]
    if not cases:
        return []
    candidates = library.row_provider.get_candidates(cases, progress)
    diagnoses = [library.cases[case].diagnosis for case in candidates]
    patients = library.patients.patient_indices[list(candidates)]
    return [
        Metric(
            "first_hit",
            "First candidate hits a lesion",
            compute_hit_rate(list(candidates.values()), diagnoses, patients, 1),
        ),
        Metric(
            "any_hit",
            "One of three candidates hits a lesion",
            compute_hit_rate(list(candidates.values()), diagnoses, patients, DEFAULT_CANDIDATE_COUNT),
        ),
    ]
