"""CSV export of search results."""

from pathlib import Path

from mammoview.atomic_files import replace_atomically
from mammoview.export.search_export import SearchExport
from mammoview.session.formatting import RESEARCH_DISCLAIMER
from mammoview.sources.source_readers import get_attribution
from mammoview.sources.tables.spreadsheet import write_csv
from mammoview.values.cases import LESION_TERMS, Lesion
from mammoview.values.search import Match

_MATCH_COLUMNS = (
    "rank",
    "case",
    "source",
    "synthetic",
    "finding",
    "pathology",
    "density",
    "closeness",
    "distance",
)
COLUMNS = (
    *_MATCH_COLUMNS,
    "query",
    "settings",
    "notes",
    "credit",
    "group",
    "library",
    "high_risk",
    *LESION_TERMS,
)


def write_matches_csv(search_export: SearchExport, path: Path) -> None:
    """Write one row for each match, ranked within its group.

    The query, settings and notes are repeated in each row, so that tables can be concatenated.
    """
    shared_cells = (
        search_export.query_description,
        search_export.settings_description,
        " ".join([*search_export.notes, RESEARCH_DISCLAIMER]),
    )
    hide_diagnoses = search_export.grouped_matches.options.hide_diagnoses
    library_names = search_export.grouped_matches.library_names
    rows = [
        (
            rank,
            *_format_match_cells(match, hide_diagnosis=hide_diagnoses),
            *shared_cells,
            get_attribution(match.case.source),
            group.title,
            library_names[match.library],
            *_format_lesion_cells(None if hide_diagnoses else match.lesion),
        )
        for group in search_export.grouped_matches.groups
        for rank, match in enumerate(group.matches, 1)
    ]
    with (
        replace_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8-sig", newline="") as stream,
    ):
        write_csv(stream, COLUMNS, rows)


def _format_lesion_cells(lesion: Lesion | None) -> list[str]:
    terms = lesion.terms if lesion else {}
    return ["yes" if lesion and lesion.high_risk else "", *(terms.get(term, "") for term in LESION_TERMS)]


def _format_match_cells(match: Match, *, hide_diagnosis: bool) -> tuple[object, ...]:
    case = match.case
    diagnosis_cells = ("", "") if hide_diagnosis else (match.finding or "", match.pathology or "")
    source_cells = case.caption, case.source, "yes" if case.synthetic else "no"
    return (
        *source_cells,
        *diagnosis_cells,
        case.diagnosis.density or "",
        match.closeness,
        round(match.distance, 5),
    )
