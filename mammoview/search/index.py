"""The search index: a library's feature rows as points in a fitted space."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from mammoview.search.filters import MatchFilter
from mammoview.search.fitting import FittedSpace
from mammoview.search.ranking import DistanceRanker, take_distinct
from mammoview.search.rows import FeatureRows, SearchItem
from mammoview.store import CaseSequence
from mammoview.values import Array, Mask
from mammoview.values.cases import Pathology
from mammoview.values.search import DIAGNOSIS_GROUPS

RankedRows = Iterator[tuple[float, int]]
"""(distance, row index) pairs, nearest first."""


class SearchIndex:
    """Nearest-neighbor queries over the feature rows of one library."""

    def __init__(self, cases: CaseSequence, rows: FeatureRows, fit: FittedSpace) -> None:
        self.cases, self.rows, self.fitted_space = cases, rows, fit
        points = (
            fit.space.transform_values(rows.values) if len(rows) else np.zeros((0, len(fit.space.columns)))
        )
        self.ranker = DistanceRanker(points)
        self._filter_cache: tuple[MatchFilter, Mask] | None = None

    def get_item(self, row: int) -> SearchItem:
        """Return the image, lesion or candidate at index `row`."""
        return next(self.rows.iter_items(self.cases, slice(row, row + 1)))

    def find_nearest_rows(self, values: Array, allowed: Mask, count: int) -> list[int]:
        """Return up to `count` deduplicated row indices nearest to the feature vector `values`.

        `allowed` is a mask over the rows.
        """
        ranked = self._bind_query(values)(np.flatnonzero(allowed))
        return take_distinct((row for _, row in ranked), self._deduplication_keys.__getitem__, count)

    def rank_by_diagnosis(
        self, values: Array, match_filter: MatchFilter, excluded_cases: Array
    ) -> dict[Pathology | None, RankedRows]:
        """Lazily rank, per pathology, the rows that pass `match_filter` and are not in `excluded_cases`."""
        rank_rows, excluded = self._bind_query(values), set(excluded_cases.tolist())
        groups = self.rows_by_diagnosis
        if match_filter:
            passing = self._get_filter_mask(match_filter)
            groups = {diagnosis: rows[passing[rows]] for diagnosis, rows in groups.items()}
        return {
            diagnosis: (hit for hit in rank_rows(rows) if self.rows.cases[hit[1]] not in excluded)
            for diagnosis, rows in groups.items()
        }

    @cached_property
    def rows_by_diagnosis(self) -> dict[Pathology | None, Array]:
        """The row indices of each pathology."""
        codes = {diagnosis: code for code, diagnosis in enumerate(DIAGNOSIS_GROUPS)}
        row_codes = self.rows.map_by_label_group(self.cases, lambda item: codes[item.pathology], np.int8)
        return {diagnosis: np.flatnonzero(row_codes == code) for diagnosis, code in codes.items()}

    @cached_property
    def _deduplication_keys(self) -> list[list[object]]:
        return [item.deduplication_keys for item in self.rows.iter_items(self.cases)]

    def _bind_query(self, values: Array) -> Callable[[Array], RankedRows]:
        return self.ranker.bind_query(self.fitted_space.space.transform_values(values[None])[0])

    def _get_filter_mask(self, match_filter: MatchFilter) -> Mask:
        cached = self._filter_cache
        if not cached or cached[0] != match_filter:
            passing = self.rows.map_by_label_group(self.cases, match_filter.matches_labels, bool)
            if match_filter.text:
                rows = np.flatnonzero(passing)
                passing[rows] = [
                    match_filter.matches_text(item) for item in self.rows.iter_items(list(self.cases), rows)
                ]
            self._filter_cache = cached = match_filter, passing
        return cached[1]
