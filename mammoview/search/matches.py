"""Merging of ranked rows from one or more libraries into overall and per-diagnosis matches."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import tee
from operator import attrgetter
from pathlib import Path

from mammoview.search.filters import MatchFilter
from mammoview.search.index import RankedRows, SearchIndex
from mammoview.search.ranking import take_distinct
from mammoview.search.rows import RowKind, SearchItem
from mammoview.values import Array
from mammoview.values.cases import Pathology
from mammoview.values.geometry import Circle
from mammoview.values.search import DIAGNOSIS_GROUPS, Match


@dataclass(frozen=True, eq=False)
class SearchTarget:
    """One library's index and exclusions in a search."""

    path: Path
    index: SearchIndex
    excluded_cases: Array
    """Indices of the cases that belong to the query's patient."""


@dataclass(slots=True)
class _Hit:
    distance: float
    target: SearchTarget
    row: int
    item: SearchItem


def find_nearest_matches(
    targets: Sequence[SearchTarget], values: Array, match_filter: MatchFilter, max_count: int
) -> tuple[tuple[Match, ...], dict[Pathology | None, tuple[Match, ...]]]:
    """Return the `max_count` matches nearest to the feature vector `values`, overall and per pathology.

    The indexes of all `targets` must share one fitted space.
    """
    ranked = {
        target: target.index.rank_by_diagnosis(values, match_filter, target.excluded_cases)
        for target in targets
    }
    groups = {
        diagnosis: tee(
            _merge_by_distance(_iter_hits(target, ranked[target][diagnosis]) for target in targets)
        )
        for diagnosis in DIAGNOSIS_GROUPS
    }

    def take_matches(hits: Iterator[_Hit]) -> tuple[Match, ...]:
        return tuple(map(_build_match, take_distinct(hits, attrgetter("item.deduplication_keys"), max_count)))

    by_diagnosis = {diagnosis: take_matches(hits) for diagnosis, (hits, _) in groups.items()}
    return take_matches(_merge_by_distance(hits_copy for _, hits_copy in groups.values())), by_diagnosis


def _iter_hits(target: SearchTarget, ranked: RankedRows) -> Iterator[_Hit]:
    return (_Hit(distance, target, row, target.index.get_item(row)) for distance, row in ranked)


def _merge_by_distance(streams: Iterable[Iterator[_Hit]]) -> Iterator[_Hit]:
    return iter(heapq.merge(*streams, key=attrgetter("distance")))


def _build_match(hit: _Hit) -> Match:
    item, index = hit.item, hit.target.index
    circle, details, lesion = None, dict(item.case.diagnosis.details), item.lesion
    if item.kind == RowKind.CANDIDATE:
        circle = Circle(*index.rows.circles[hit.row].tolist())
    elif item.kind == RowKind.LESION and lesion:
        circle, details = lesion.circle, details | dict(lesion.details)
    calibration = index.fitted_space.calibration
    closeness = calibration.classify_distance(hit.distance), calibration.get_distance_percentile(hit.distance)
    labels = item.finding, item.pathology, details
    return Match(item.case, circle, *labels, hit.distance, *closeness, hit.target.path, lesion)
