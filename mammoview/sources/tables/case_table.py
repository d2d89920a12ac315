"""Conversion of a case table to source entries, and a preview of how it was parsed."""

import gc
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mammoview.sources.entries import SourceEntries
from mammoview.sources.tables import lesion_locations
from mammoview.sources.tables.case_rows import CaseRow, read_case_rows
from mammoview.sources.tables.cells import cell_to_text
from mammoview.sources.tables.columns import CASE_COLUMNS
from mammoview.sources.tables.frames import describe_frame_numbering
from mammoview.sources.tables.headings import Heading
from mammoview.sources.tables.histology import HIGH_RISK
from mammoview.sources.tables.image_paths import PROGRESS_INTERVAL_ROWS
from mammoview.sources.tables.lesion_locations import RowSpacingGetter
from mammoview.sources.tables.mapping import NO_MAPPING, TableMapping
from mammoview.sources.tables.point_table import QueryRow, read_point_table
from mammoview.sources.tables.row_labels import DESCRIPTOR_COLUMNS
from mammoview.sources.tables.table_entries import ASSUMED_RADIUS_MM, EntryBuilder
from mammoview.sources.tables.table_reader import TableReader, UnknownValue
from mammoview.values import ProgressCallback, ignore_progress

__all__ = ["QueryRow", "TablePreview", "preview_table", "read_entries", "read_point_table"]

_MAX_LISTED_ROWS = 5


@dataclass(frozen=True)
class TablePreview:
    """A parsed table, for display. No image has been decoded."""

    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]
    """The first cell is the spreadsheet row number. A row with an error is shown unparsed."""
    errors: tuple[str, ...]
    """Any error prevents a build. A mapping resolves those that the next three fields describe."""
    headings: tuple[Heading, ...]
    unknown_values: tuple[UnknownValue, ...]
    needs_xy_mode: bool
    """x and y could be a center or a corner, so `TableMapping.xy` is required."""
    entries: SourceEntries

    @property
    def notes(self) -> tuple[str, ...]:
        return self.entries.notes


def read_entries(
    path: Path, *, mapping: TableMapping = NO_MAPPING, progress: ProgressCallback = ignore_progress
) -> SourceEntries:
    """Return an entry for each image of the case table at `path`.

    Raises SourceError with a list of the table's errors, if it has any.
    """
    with _pause_garbage_collection():
        table = TableReader(path, CASE_COLUMNS, mapping)
        entries = _build_entries(table, *read_case_rows(table, progress), progress)
    table.raise_for_errors()
    return entries


def preview_table(
    path: Path, *, mapping: TableMapping = NO_MAPPING, progress: ProgressCallback = ignore_progress
) -> TablePreview:
    """Parse the case table at `path`, returning its errors instead of raising them.

    Raises SourceError only if the file is not a table, or lacks a heading that `mapping` names.
    """
    with _pause_garbage_collection():
        table = TableReader(path, CASE_COLUMNS, mapping)
        rows, get_spacing = read_case_rows(table, progress)
        entries = _build_entries(table, list(rows), get_spacing, progress)
    preview_rows = _PreviewRows(table, rows)
    return TablePreview(
        preview_rows.header,
        preview_rows,
        table.errors,
        table.headings,
        table.unknown_values,
        lesion_locations.needs_xy_mode(table),
        entries,
    )


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Disable the garbage collector within the block.

    A long table allocates millions of acyclic objects, and scanning them would take a fifth of the time.
    """
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _build_entries(
    table: TableReader, rows: list[CaseRow], get_spacing: RowSpacingGetter, progress: ProgressCallback
) -> SourceEntries:
    """Return the entries of `rows`, clearing the list so that each row is freed once it is converted."""
    absent_rows = [row for row in rows if row.image_path.is_absent_directory]
    rows[:] = (row for row in rows if not row.image_path.is_absent_directory)
    rows_by_image: dict[tuple[str, int | None], list[CaseRow]] = defaultdict(list)
    for row in rows:
        rows_by_image[row.image_path.path, row.frame_index].append(row)
    notes, image_count = _build_notes(table, rows, absent_rows, rows_by_image.values()), len(rows_by_image)
    rows.clear()
    builder, entries = EntryBuilder(table, get_spacing), []
    for image_index, key in enumerate(list(rows_by_image)):
        if image_index % PROGRESS_INTERVAL_ROWS == 0:
            progress("Checking the table", image_index, image_count)
        if entry := builder.build_entry(rows_by_image.pop(key)):
            entries.append(entry)
    return SourceEntries(tuple(entries), notes)


def _build_notes(
    table: TableReader, rows: list[CaseRow], absent_rows: list[CaseRow], images: Iterable[list[CaseRow]]
) -> tuple[str, ...]:
    rows_by_note = {
        "No such folder in this copy, so left out": absent_rows,
        "No such file": [row for row in rows if not row.image_path.change_token],
        "Not at the path given, but found in the table's folder": [
            row for row in rows if row.image_path.is_relocated
        ],
        "No pathology, so it stays unknown and is not taken for normal": [
            row for row in rows if not row.labels.pathology and not row.labels.high_risk
        ],
        "A high-risk lesion, so neither benign nor malignant": [row for row in rows if row.labels.high_risk],
        "No patient, so only a DICOM patient id can keep this patient's images apart from a query": [
            image_rows[0]
            for image_rows in images
            if not image_rows[0].patient and not any(row.patient for row in image_rows)
        ],
        "A lesion without x and y is found by whole-image lookup only": [
            row for row in rows if not row.is_located and row.labels.pathology in ("benign", "malignant")
        ],
        f"No size that can be turned into pixels, so a radius of {ASSUMED_RADIUS_MM} mm is assumed": [
            row for row in rows if row.location and not row.location.radius and row.has_lesion
        ],
        "A location on a normal image is ignored": [
            row for row in rows if row.location and not row.has_lesion and row.extent != "crop"
        ],
    }
    row_numbers_by_note = {
        note: [table.sheet.row_numbers[row.index] for row in affected]
        for note, affected in rows_by_note.items()
    }
    row_numbers_by_note["Fewer cells than headings, so the last columns are taken as empty"] = list(
        table.sheet.short_rows
    )
    notes = [
        f"{note}: {_format_row_numbers(sorted(set(affected)))}."
        for note, affected in row_numbers_by_note.items()
        if affected
    ]
    notes += [
        f"No cell of {column} says {text!r}, so its meaning was not used."
        for column, text in table.unused_values
    ]
    notes += describe_frame_numbering(table)
    if ignored_headings := [heading.text for heading in table.headings if heading.is_ignored]:
        notes.append(f"Columns left out, as not known to be clinical: {', '.join(ignored_headings)}.")
    return tuple(notes)


def _format_row_numbers(row_numbers: list[int]) -> str:
    listed_numbers, omitted_count = (
        ", ".join(map(str, row_numbers[:_MAX_LISTED_ROWS])),
        len(row_numbers) - _MAX_LISTED_ROWS,
    )
    return f"row{'s' * (len(row_numbers) > 1)} {listed_numbers}" + (
        f" and {omitted_count} more" if omitted_count > 0 else ""
    )


class _PreviewRows(Sequence[tuple[str, ...]]):
    """Preview rows, formatted on access because few rows of a long table are ever displayed."""

    def __init__(self, table: TableReader, rows: list[CaseRow]) -> None:
        self._table = table
        self._parsed_rows = {row.index: row for row in rows if row.index not in table.row_errors}
        self._columns = [next(iter(heading.columns), None) for heading in table.headings]
        names = [
            column or heading.text for column, heading in zip(self._columns, table.headings, strict=True)
        ]
        # Values derived from several columns are appended.
        self._derived_columns = ["image"] * bool(table.mapping.file_pattern)
        self._derived_columns += ["pathology"] * (
            "pathology" not in table and any(row.labels.pathology or row.labels.high_risk for row in rows)
        )
        has_circle_columns = (
            all(column in table for column in ("x", "y", "radius")) and table.mapping.xy != "corner"
        )
        self._derived_columns += ["centre and radius"] * (
            not has_circle_columns and any(row.location for row in rows)
        )
        self.header = ("row", *names, *self._derived_columns)

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, index: Any) -> Any:
        indices = range(len(self))[index]
        return (
            tuple(map(self._format_row, indices)) if isinstance(indices, range) else self._format_row(indices)
        )

    def _format_row(self, index: int) -> tuple[str, ...]:
        parsed_cells = _format_parsed_row(self._parsed_rows[index]) if index in self._parsed_rows else {}
        cells = (
            parsed_cells.get(column or "", cell_to_text(raw_cells[index]))
            for column, raw_cells in zip(self._columns, self._table.sheet.columns, strict=True)
        )
        derived = (parsed_cells.get(name, "") for name in self._derived_columns)
        return str(self._table.sheet.row_numbers[index]), *cells, *derived


def _format_parsed_row(row: CaseRow) -> dict[str, str]:
    labels, location = row.labels, row.location if row.has_lesion else None
    values = {
        **{column: getattr(row, column) for column in ("side", "view", "density", "patient", "spacing_mm")},
        **{column: getattr(labels, column) for column in ("finding", *DESCRIPTOR_COLUMNS)},
        "pathology": HIGH_RISK if labels.high_risk else labels.pathology,
        "birads": labels.category,
        "image": row.image_path.raw_text,
        "centre and radius": location
        and ", ".join(
            f"{coordinate:.6g}"
            for coordinate in (*location.center, location.radius)
            if coordinate is not None
        ),
    }
    if labels.pathology == "normal":
        values |= dict.fromkeys(("x", "y", "radius"))
    return {column: "" if value is None else cell_to_text(value) for column, value in values.items()}
