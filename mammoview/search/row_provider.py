"""Selection of the images, lesions and hard negatives that a library's cases contribute to a search."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np

from mammoview.descriptors.extractors import FeatureExtractor
from mammoview.library.feature_tables import (
    ArtifactTable,
    CandidateTable,
    RegionTable,
    get_lesion_rois,
    select_hard_negatives,
)
from mammoview.models.registry import ImageModel
from mammoview.search.rows import FeatureRows, RowKind
from mammoview.search.search_spec import ComparisonSpec
from mammoview.search.table_loader import FeatureTableLoader
from mammoview.store import LibrarySnapshot
from mammoview.values import ProgressCallback
from mammoview.values.cases import Case
from mammoview.values.search import RoiCandidate, SeedRoi

RoisByCase = Mapping[int, Sequence[tuple[SeedRoi, int | None]]]
"""By case index: (ROI, lesion index) pairs. The lesion index is None for a candidate."""


class RowProvider:
    """Builder of `FeatureRows` from a library's feature tables. Cases are given by index."""

    def __init__(
        self, store: LibrarySnapshot, tables: FeatureTableLoader, get_model: Callable[[], ImageModel | None]
    ) -> None:
        """`get_model` returns the model that detects candidates, or None if it is not installed."""
        self._store, self._tables, self._get_model = store, tables, get_model

    @cached_property
    def has_marked_lesions(self) -> bool:
        cases = self._store.cases.label_representatives
        return any(lesion.circle for case in cases for lesion in case.diagnosis.lesions)

    def provides_hard_negatives(self, case: Case) -> bool:
        """Return whether the candidates of `case` are indexed.

        True for images without lesions, and for all images if the library has no lesion with a circle, since
        ROI searches would otherwise return nothing.
        """
        return not case.diagnosis.lesions or not self.has_marked_lesions

    def get_rows_version(self, comparison: ComparisonSpec) -> tuple[str, str]:
        """Return the name of a comparison's rows, and a version that changes whenever they would."""
        if comparison.whole:
            return comparison.image_table.name, comparison.image_table.version
        regions, candidates = RegionTable(comparison.extractor), CandidateTable(self._get_model())
        version = f"{regions.version} {candidates.version} {ArtifactTable.version}"
        return f"{regions.name} {candidates.name}", version

    def build_rows(
        self, comparison: ComparisonSpec, cases: Sequence[int], progress: ProgressCallback
    ) -> FeatureRows:
        """Return the whole-image or ROI rows of `cases`, as `comparison` specifies."""
        if comparison.whole:
            # A crop has no whole-image row.
            cases = [case for case in cases if self._store.cases[case].extent == "image"]
            tables = self._tables.load_case_tables(comparison.image_table, cases, progress)
            values = {case: tables[case]["values"] for case in cases if case in tables}
            if not values:
                return FeatureRows.create_empty()
            case_indices = np.repeat(list(values), [len(case_values) for case_values in values.values()])
            return FeatureRows.from_image_features(case_indices, np.vstack(list(values.values())))
        regions = self._select_hard_negatives(self.get_rois(cases, None, progress), progress)
        return self.build_region_rows(comparison.extractor, regions, progress)

    def _select_hard_negatives(self, regions: RoisByCase, progress: ProgressCallback) -> RoisByCase:
        """Return `regions` with each image's candidates reduced to its hard negatives."""
        all_cases = self._store.cases
        candidates = {
            case: [roi for roi, _ in pairs]
            for case, pairs in regions.items()
            if self.provides_hard_negatives(all_cases[case])
        }
        # On an abnormal image, a candidate at the edge may be the lesion.
        lesion_free = {
            case: rois for case, rois in candidates.items() if not all_cases[case].diagnosis.lesions
        }
        tables = self._tables.load_roi_tables(ArtifactTable(), lesion_free, progress)
        return {
            **regions,
            **{
                case: [(roi, None) for roi in select_hard_negatives(rois, tables.get(case))]
                for case, rois in candidates.items()
            },
        }

    def get_rois(
        self, cases: Sequence[int], candidate_count: int | None, progress: ProgressCallback
    ) -> RoisByCase:
        """Return each case's lesion ROIs, or else its top `candidate_count` candidates (None for all)."""
        all_cases = self._store.cases
        candidates = self.get_candidates(
            [case for case in cases if self.provides_hard_negatives(all_cases[case])], progress
        )
        return {
            case: [(roi, None) for roi in candidates[case][:candidate_count]]
            if case in candidates
            else [(roi, lesion) for lesion, roi in get_lesion_rois(all_cases[case].diagnosis).items()]
            for case in cases
        }

    def get_candidates(
        self, cases: Sequence[int], progress: ProgressCallback
    ) -> dict[int, list[RoiCandidate]]:
        """Return each case's ROI candidates, best first."""
        candidate_table = CandidateTable(self._get_model())
        return {
            case: candidate_table.parse_candidates(table)
            for case, table in self._tables.load_case_tables(candidate_table, cases, progress).items()
        }

    def build_region_rows(
        self, extractor: FeatureExtractor, regions: RoisByCase, progress: ProgressCallback
    ) -> FeatureRows:
        """Return one feature row per ROI in `regions`."""
        rois_by_case = {case: [roi for roi, _ in pairs] for case, pairs in regions.items()}
        tables = self._tables.load_roi_tables(RegionTable(extractor), rois_by_case, progress)
        if not tables:
            return FeatureRows.create_empty()
        lesions = [lesion for case in tables for _, lesion in regions[case]]
        return FeatureRows(
            np.repeat(np.array(list(tables), np.int32), [len(regions[case]) for case in tables]),
            np.array([RowKind.CANDIDATE if index is None else RowKind.LESION for index in lesions], np.int8),
            np.array([index or 0 for index in lesions], np.int32),
            *(np.vstack([table[name] for table in tables.values()]) for name in ("circle", "values")),
        )
