"""Scaling, selection and retrieval on feature rows that are not among the library's cached searches."""

from collections.abc import Mapping

from mammoview.descriptors.extractors import get_extractor
from mammoview.errors import LibraryError
from mammoview.evaluation.cross_validation import rank_by_fold
from mammoview.evaluation.precision_recall import build_relevance_table
from mammoview.evaluation.report.comparison import MethodResult
from mammoview.search.fitting import fit_space
from mammoview.search.folds import HeldOutFolds
from mammoview.search.index import SearchIndex
from mammoview.search.library import Library
from mammoview.search.rows import FeatureRows, RowKind, SearchItem
from mammoview.search.search_spec import ComparisonSpec, SearchSpec
from mammoview.values import Mask, ProgressCallback
from mammoview.values.search import SelectionLabel


def can_score_label(library: Library, label: SelectionLabel) -> bool:
    """Return whether the library has cases of at least two classes under `label`."""
    return len({SearchItem(case, RowKind.IMAGE).get_label(label) for case in library.cases} - {""}) >= 2


def require_both_classes(library: Library) -> None:
    """Raise `LibraryError` unless the library has both normal and abnormal images."""
    if not can_score_label(library, "abnormal"):
        raise LibraryError("It needs both normal and abnormal images.")


def build_search(features: str, method: str, parameters: Mapping[str, float] | None = None) -> SearchSpec:
    """Return the specification of a region search with this feature set and selection method."""
    comparison = ComparisonSpec(get_extractor(features), whole=False)
    return SearchSpec(comparison, method, parameters=tuple((parameters or {}).items()))


def evaluate_feature_rows(
    library: Library,
    name: str,
    image_rows: FeatureRows,
    features: str,
    method: str,
    progress: ProgressCallback,
    query_mask: Mask | None = None,
) -> MethodResult:
    """Evaluate normal against abnormal retrieval under the strict protocol and the paper's.

    All `image_rows` are searched. Those selected by `query_mask` (default: all) are the queries.
    """

    def build_fold_index(held_out_folds: HeldOutFolds, fold_progress: ProgressCallback) -> SearchIndex:
        training_rows = image_rows.select_subset(
            library.folds.get_training_mask(held_out_folds)[image_rows.cases]
        )
        if len(training_rows) < 2:
            raise LibraryError(
                f"Scoring on held-out patients needs at least 2 training images, got {len(training_rows)}."
            )
        training = library.build_training_set(training_rows, "abnormal")
        return SearchIndex(
            library.cases, image_rows, fit_space(build_search(features, method), training, fold_progress)
        )

    queries = image_rows if query_mask is None else image_rows.select_subset(query_mask)
    strict_run = rank_by_fold(library, queries, build_fold_index, progress)
    paper_run = rank_by_fold(library, queries, build_fold_index, progress, "whole library")
    return MethodResult(
        name, build_relevance_table(strict_run, "abnormal"), build_relevance_table(paper_run, "abnormal")
    )
