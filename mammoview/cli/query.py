"""`mammoview query`: print the most similar library cases for each image."""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from mammoview import api
from mammoview.cli.console import print_messages, process_batch, show_progress_bar
from mammoview.cli.inputs import add_input_options, collect_query_rows, get_row_location
from mammoview.cli.json_output import serialize_circle
from mammoview.cli.search_options import add_search_options, build_search_options, open_libraries
from mammoview.images.working_image import to_working_image
from mammoview.session.libraries.library_set import LibrarySet
from mammoview.session.search.gallery import Gallery
from mammoview.session.studies.analysis import NO_PROMINENT_CANDIDATE_NOTE
from mammoview.sources.tables.point_table import QueryRow
from mammoview.values.geometry import Circle
from mammoview.values.search import Match


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `mammoview query` to `parser`."""
    add_input_options(parser)
    parser.add_argument(
        "--library",
        dest="libraries",
        type=Path,
        action="append",
        required=True,
        metavar="LIB",
        help="the library; repeat it to search several together",
    )
    parser.add_argument("--patient", metavar="ID", help="the images' patient, whose cases are excluded")
    add_search_options(parser)
    parser.add_argument("-k", type=int, default=15, metavar="N", help="how many matches (15)")
    parser.add_argument(
        "--dicom-out",
        type=Path,
        metavar="DIR",
        help="write the gallery and a report as new series of each image's DICOM study",
    )


def run_command(arguments: argparse.Namespace) -> int:
    """Search the libraries for each input row, print the results, and return the exit status."""
    rows = collect_query_rows(arguments, whole=arguments.whole)
    options = replace(build_search_options(arguments), k=arguments.k)
    printed_notes: set[str] = set()
    with show_progress_bar() as progress:
        libraries = open_libraries(arguments.libraries, arguments, progress)

    def process_row(row: QueryRow) -> None:
        image = to_working_image(row.read_image())
        with show_progress_bar() as progress:
            row_options = replace(options, patient_ids=tuple(filter(None, (row.patient, arguments.patient))))
            query_answer, request, result = api.run_query_with_details(
                libraries, image, get_row_location(row), row_options, arguments.preset, progress
            )
        library_errors = (error for library in libraries for error in library.store.errors)
        notes = (
            f"{row.path}: {note}" if note == NO_PROMINENT_CANDIDATE_NOTE else note
            for note in query_answer.notes
        )
        new_notes = [note for note in (*notes, *library_errors) if note not in printed_notes]
        printed_notes.update(new_notes)
        print_messages(*new_notes)
        print(
            json.dumps(_serialize_answer(row, query_answer))
            if arguments.json
            else _format_answer(row, query_answer),
            flush=True,
        )
        if arguments.dicom_out:
            from mammoview.cli.dicom_output import write_query_as_dicom  # Qt is slow to import.

            gallery = Gallery(LibrarySet(libraries, {}), request, result)
            paths = write_query_as_dicom(
                arguments.dicom_out, gallery, query_answer.region, is_user_selected=bool(row.seed)
            )
            print_messages(*(f"wrote {path}" for path in paths))

    return process_batch(rows, process_row, lambda row: str(row.path))


def _serialize_answer(row: QueryRow, answer: api.Answer) -> dict[str, Any]:
    groups = {name or "unknown": matches for name, matches in answer.by_diagnosis.items() if name or matches}
    return {
        "image": str(row.path),
        "features": answer.options.features,
        "region": answer.region and _serialize_rounded_circle(answer.region),
        "suggestions": [_serialize_rounded_circle(circle) for circle in answer.suggestions],
        "matches": [_serialize_match(match) for match in answer.matches],
        "by_diagnosis": {
            name: [_serialize_match(match) for match in matches] for name, matches in groups.items()
        },
        "doubts": answer.doubts,
    }


def _serialize_match(match: Match) -> dict[str, Any]:
    return {
        "case": match.case.name,
        "patient": match.case.patient,
        "distance": round(match.distance, 5),
        "finding": match.finding,
        "pathology": match.pathology,
        "density": match.case.diagnosis.density,
        "closeness": match.closeness,
        "source": match.case.source,
        "library": str(match.library),
        "region": match.circle and _serialize_rounded_circle(match.circle),
        "size_mm": match.size_mm and round(match.size_mm, 1),
        "high_risk": bool(match.lesion and match.lesion.high_risk),
        "terms": match.lesion.terms if match.lesion else {},
    }


def _serialize_rounded_circle(circle: Circle) -> dict[str, float]:
    record = serialize_circle(circle)
    return {key: round(float(value), 1) for key, value in record.items()}


def _get_pathology_label(match: Match) -> str | None:
    return "high-risk" if match.lesion and match.lesion.high_risk else match.pathology


def _format_answer(row: QueryRow, answer: api.Answer) -> str:
    roi = answer.region
    lines = [
        f"{row.path}: "
        + (f"region at {roi.x:.0f},{roi.y:.0f}, radius {roi.radius:.0f}" if roi else "whole image")
    ]
    if answer.suggestions:
        lines.append(
            "  Candidates: "
            + "  ".join(f"{candidate.x:.0f},{candidate.y:.0f}" for candidate in answer.suggestions)
        )
    lines += [f"  Warning: {warning}" for warning in answer.doubts]
    if not answer.matches:
        lines.append("  The library has no other patient's case to compare.")
    elif all(match.closeness == "far" for match in answer.matches):
        lines.append("  Nothing in this library is close. The least distant cases:")
    table = [
        (
            match.case.name,
            match.finding,
            _get_pathology_label(match),
            match.case.diagnosis.density,
            match.closeness,
        )
        for match in answer.matches
    ]
    widths = [max(len(cell or "-") for cell in column) for column in zip(*table, strict=True)]
    for rank, (cells, match) in enumerate(zip(table, answer.matches, strict=True), 1):
        text = "  ".join((cell or "-").ljust(width) for cell, width in zip(cells, widths, strict=True))
        lines.append(f"  {rank:>2}  {text}  {match.distance:.3f}")
    for diagnosis, matches in answer.by_diagnosis.items() if answer.matches else ():
        if matches:
            lines.append(
                f"  Nearest {diagnosis or 'unknown'}: {matches[0].case.name}, {matches[0].closeness}"
            )
        elif diagnosis:
            lines.append(f"  No other patient in the library has a {diagnosis} case to compare.")
    return "\n".join(lines)
