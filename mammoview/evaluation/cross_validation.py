"""Retrieval under patient-level cross-validation (the strict protocol) and under the papers' protocols.

Under the strict protocol a query is ranked against the other folds, in a space fitted without its fold.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mammoview.errors import LibraryError
from mammoview.evaluation.hit_rate import find_lesion_at
from mammoview.search.folds import FOLD_COUNT, NO_HELD_OUT_FOLDS, HeldOutFolds
from mammoview.search.index import SearchIndex
from mammoview.search.library import Library
from mammoview.search.row_provider import RoisByCase
from mammoview.search.rows import FeatureRows
from mammoview.search.search_spec import ComparisonSpec, SearchSpec
from mammoview.values import Array, Mask, ProgressCallback, ignore_progress
from mammoview.values.progress import scale_progress
from mammoview.values.search import RoiCandidate, SeedRoi, SelectionLabel

MAX_RANK = 100
"""Number of matches recorded for each query."""
MAX_QUERY_IMAGE_COUNT = 3000
"""A larger library is evaluated on a sample of this many images."""
_RADIUS_COUNT = 20
"""Quantiles of the lesion radii from which a normal query's radius is drawn."""

EvaluationProtocol = Literal["strict", "whole library", "other images"]
"""The last two are the papers': one fit on all images, searched with or without the query's image."""


@dataclass(frozen=True, eq=False)
class RetrievalRun:
    """Queries with their ranked matches."""

    library: Library
    queries: FeatureRows
    searched_rows: FeatureRows
    searchable_masks: list[Mask]
    """For each fold, a mask of the searched rows that its queries may match."""
    matches: list[list[int]]
    """For each query, indices into `searched_rows`, nearest first."""
    median_query_seconds: float
    """The median time to rank one query."""
    protocol: EvaluationProtocol = "strict"

    @property
    def patients(self) -> Array:
        """The patient index of each query."""
        return self.library.patients.patient_indices[self.queries.cases]

    def get_class_labels(self, label: SelectionLabel) -> tuple[Array, Array]:
        """Return the class labels of the queries and of the searched rows, with "" for unknown."""
        return self.queries.get_labels(self.library.cases, label), self.searched_rows.get_labels(
            self.library.cases, label
        )


def run_image_queries(
    library: Library,
    search: SearchSpec,
    progress: ProgressCallback = ignore_progress,
    protocol: EvaluationProtocol = "strict",
) -> RetrievalRun:
    """Run one automatic query for each image: the whole image, or its first ROI candidate.

    Crops are not queried.
    """
    comparison, row_provider = search.comparison, library.row_provider
    cases = select_query_cases(library, comparison, include_crops=False)
    if not cases and select_query_cases(library, comparison):
        raise LibraryError("This library has only crops to query, and this lookup needs whole images.")
    if comparison.whole:
        queries = row_provider.build_rows(comparison, cases, progress)
    else:
        first_candidates = {
            case: [(candidates[0], None)]
            for case, candidates in row_provider.get_candidates(cases, progress).items()
        }
        rois = row_provider.build_region_rows(comparison.extractor, first_candidates, progress)
        queries = FeatureRows.from_image_features(rois.cases, rois.values)
    return _run_queries(library, search, queries, progress, protocol)


def run_lesion_queries(
    library: Library,
    search: SearchSpec,
    rois: Mapping[int, Sequence[SeedRoi]] | None = None,
    progress: ProgressCallback = ignore_progress,
) -> RetrievalRun:
    """Run a query for each of `rois`, which are keyed by case index and lie on the working grid.

    Without `rois`, the queries are the annotated lesions and the first candidate of each normal image. Cases
    whose patient is in the model's training set are excluded.
    """
    cases = select_query_cases(library, search.comparison)
    regions: RoisByCase
    if rois is None:
        regions = library.row_provider.get_rois(cases, 1, progress)
        if search.comparison.extractor.model is None:  # The model reads only the center of a region.
            regions = _frame_like_lesions(library, regions)
    else:
        held_out_cases = set(rois) - set(find_model_training_cases(library, search.comparison).tolist())
        regions = {
            case: [(roi, find_lesion_at(library.cases[case].diagnosis, roi.seed)) for roi in rois[case]]
            for case in sorted(held_out_cases)
        }
    return run_region_queries(library, search, regions, progress)


def _frame_like_lesions(library: Library, regions: RoisByCase) -> RoisByCase:
    """Return `regions` with each candidate replaced by a circle at its center, with some lesion's radius.

    The papers' features tell a circle from a grown region. With circles for lesions alone, the framing would
    give away the label.
    """
    radii = sorted(roi.radius or 0 for rois in regions.values() for roi, lesion in rois if lesion is not None)
    if not radii:
        return regions

    def frame_candidate(case: int, candidate: RoiCandidate) -> SeedRoi:
        # Chosen by the digest, so that the cached features of a query are found again.
        quantile = (int(library.cases[case].digest[:4], 16) % _RADIUS_COUNT + 0.5) / _RADIUS_COUNT
        return SeedRoi((candidate.circle.x, candidate.circle.y), radii[int(quantile * len(radii))])

    return {
        case: [
            (frame_candidate(case, roi) if isinstance(roi, RoiCandidate) else roi, lesion)
            for roi, lesion in rois
        ]
        for case, rois in regions.items()
    }


def run_region_queries(
    library: Library, search: SearchSpec, regions: RoisByCase, progress: ProgressCallback
) -> RetrievalRun:
    """Run a query for each of `regions` under the strict protocol."""
    queries = library.row_provider.build_region_rows(search.comparison.extractor, regions, progress)
    return _run_queries(library, search, queries, progress)


def find_model_training_cases(library: Library, comparison: ComparisonSpec | None = None) -> Array:
    """Return the indices of the cases whose patient is in the model's training set.

    The result is empty if `comparison` does not use the model. Every region search does, for its candidates.
    """
    if (
        comparison and comparison.whole and not comparison.extractor.model
    ) or not library.model.is_available():
        return np.zeros(0, int)
    return library.patients.find_cases_by_patient_ids(library.model.training_patients)


def select_query_cases(
    library: Library, comparison: ComparisonSpec | None = None, *, include_crops: bool = True
) -> list[int]:
    """Return the sorted indices of up to `MAX_QUERY_IMAGE_COUNT` cases outside the model's training set.

    The sample is chosen by digest, so it does not depend on the order of the cases.
    """
    cases = library.cases
    held_out_cases = np.setdiff1d(
        np.arange(len(cases)), find_model_training_cases(library, comparison)
    ).tolist()
    if not include_crops:
        held_out_cases = [case for case in held_out_cases if cases[case].extent == "image"]
    return sorted(sorted(held_out_cases, key=lambda case: cases[case].digest)[-MAX_QUERY_IMAGE_COUNT:])


def _run_queries(
    library: Library,
    search: SearchSpec,
    queries: FeatureRows,
    progress: ProgressCallback,
    protocol: EvaluationProtocol = "strict",
) -> RetrievalRun:
    if not len(queries):
        raise LibraryError("This library has no cases to score.")
    library.get_rows(search.comparison, progress)
    return rank_by_fold(
        library,
        queries,
        lambda held_out_folds, fold_progress: library.get_index(search, held_out_folds, fold_progress),
        progress,
        protocol,
    )


def rank_by_fold(
    library: Library,
    queries: FeatureRows,
    build_index: Callable[[HeldOutFolds, ProgressCallback], SearchIndex],
    progress: ProgressCallback = ignore_progress,
    protocol: EvaluationProtocol = "strict",
) -> RetrievalRun:
    """Rank the matches of `queries`, fold by fold.

    `build_index` must return an index of the same rows for every set of held-out folds.
    """
    folds = library.folds.fold_indices
    shared_index = None if protocol == "strict" else build_index(NO_HELD_OUT_FOLDS, progress)
    searchable_masks, matches, durations_s = [], {}, []
    for fold in range(FOLD_COUNT):
        fold_progress = scale_progress(
            progress, fold / FOLD_COUNT, (fold + 1) / FOLD_COUNT, task="Scoring on held-out patients"
        )
        fold_progress("", 0, 0)
        index = shared_index or build_index(frozenset({fold}), fold_progress)
        row_cases = index.rows.cases
        searchable_masks.append(np.ones(len(row_cases), bool) if shared_index else folds[row_cases] != fold)
        for query in np.flatnonzero(folds[queries.cases] == fold).tolist():
            allowed_mask = (
                row_cases != queries.cases[query] if protocol == "other images" else searchable_masks[fold]
            )
            start_time = time.perf_counter()
            matches[query] = index.find_nearest_rows(queries.values[query], allowed_mask, MAX_RANK)
            durations_s.append(time.perf_counter() - start_time)
    ordered_matches = [matches[i] for i in range(len(matches))]
    return RetrievalRun(
        library,
        queries,
        index.rows,
        searchable_masks,
        ordered_matches,
        float(np.median(durations_s)),
        protocol,
    )
