"""Filtering, grouping and ordering of matches, shared by the window and the exports."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from mammoview.session import formatting
from mammoview.values.cases import Pathology
from mammoview.values.search import DIAGNOSIS_GROUPS, Match, SearchResult


@dataclass(frozen=True)
class GalleryOptions:
    """Display options, which do not affect the search."""

    group_by_diagnosis: bool = True
    hide_diagnoses: bool = False
    show_far_matches: bool = False

    @property
    def is_grouped(self) -> bool:
        """Whether matches are grouped. Even untitled groups would reveal hidden diagnoses."""
        return self.group_by_diagnosis and not self.hide_diagnoses


@dataclass(frozen=True)
class MatchGroup:
    """The matches of one pathology, or all matches if ungrouped, nearest first."""

    title: str
    """Empty if the matches are ungrouped."""
    pathology: Pathology | None
    matches: tuple[Match, ...]


@dataclass(frozen=True)
class GroupedMatches:
    """The matches to display, with their notes and warnings."""

    options: GalleryOptions = GalleryOptions()
    groups: tuple[MatchGroup, ...] = ()
    """Non-empty groups, ordered by the distance of their nearest match."""
    far_match_count: int = 0
    """The number of matches that are displayed only with `show_far_matches`."""
    notes: tuple[str, ...] = ()
    """Messages that must be displayed with the matches."""
    quality_warnings: tuple[str, ...] = ()
    """Warnings about the query's image or segmentation."""
    library_names: Mapping[Path, str] = field(default_factory=dict)

    @property
    def matches(self) -> tuple[Match, ...]:
        """All matches in stepping order: the nearest of each group, then the second nearest, and so on."""
        ranks = zip_longest(*(group.matches for group in self.groups))
        return tuple(match for rank in ranks for match in rank if match)

    def get_rank(self, match: Match) -> int:
        """Return the 1-based rank of `match` within its group."""
        return next(group.matches.index(match) + 1 for group in self.groups if match in group.matches)


def group_matches(
    result: SearchResult, gallery_options: GalleryOptions, library_pathologies: Collection[str]
) -> GroupedMatches:
    """Group and filter the matches of `result` for display.

    `library_pathologies` are all pathologies in the library, regardless of the filter.
    """
    if gallery_options.is_grouped:
        pathologies = [pathology for pathology in DIAGNOSIS_GROUPS if result.by_diagnosis.get(pathology)]
        pathologies.sort(key=lambda pathology: result.by_diagnosis[pathology][0].distance)
        all_groups = [
            MatchGroup(
                formatting.format_group_title(pathology, result.by_diagnosis[pathology]),
                pathology,
                result.by_diagnosis[pathology],
            )
            for pathology in pathologies
        ]
    else:
        all_groups = [MatchGroup("", None, result.matches)]
    # The nearest case of each diagnosis belongs to the differential, however far it is.
    min_count = 1 if gallery_options.is_grouped else 0
    near_groups = [
        MatchGroup(
            group.title,
            group.pathology,
            group.matches[:min_count] + _exclude_far_matches(group.matches[min_count:]),
        )
        for group in all_groups
    ]
    return GroupedMatches(
        gallery_options,
        tuple(
            group
            for group in (all_groups if gallery_options.show_far_matches else near_groups)
            if group.matches
        ),
        sum(len(group.matches) for group in all_groups) - sum(len(group.matches) for group in near_groups),
        tuple(filter(None, _collect_notes(result, gallery_options, library_pathologies))),
        result.quality_warnings,
    )


def _exclude_far_matches(matches: tuple[Match, ...]) -> tuple[Match, ...]:
    return tuple(match for match in matches if match.closeness != "far")


def _collect_notes(
    result: SearchResult, gallery_options: GalleryOptions, library_pathologies: Collection[str]
) -> list[str]:
    options = result.options
    is_filtered = bool(formatting.format_filters(options) or options.text.strip())
    if not result.matches:
        return [
            formatting.NO_FILTER_MATCH_MESSAGE if is_filtered else formatting.NO_OTHER_PATIENT_MESSAGE,
            *result.notes,
        ]
    notes = [formatting.NO_CLOSE_MATCH_MESSAGE if result.has_no_close_match else ""]
    if not gallery_options.hide_diagnoses:
        missing = [
            pathology
            for pathology in DIAGNOSIS_GROUPS
            if pathology and not result.by_diagnosis.get(pathology)
        ]
        filtered_out = [
            pathology for pathology in missing if is_filtered and pathology in library_pathologies
        ]
        notes += [
            formatting.format_missing_pathologies(
                [pathology for pathology in missing if pathology not in filtered_out]
            ),
            formatting.format_filtered_pathologies(filtered_out),
            formatting.get_mostly_normal_warning(
                result.matches if gallery_options.show_far_matches else _exclude_far_matches(result.matches)
            ),
        ]
    return [*notes, *result.notes]
