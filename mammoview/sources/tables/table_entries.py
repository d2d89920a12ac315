"""Conversion of the rows of one image to a source entry."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from mammoview.errors import ImageError
from mammoview.images import readers
from mammoview.images.header_overrides import HeaderOverrides
from mammoview.sources.entries import build_change_token
from mammoview.sources.tables.case_rows import CaseRow
from mammoview.sources.tables.cells import Cell, cell_to_text
from mammoview.sources.tables.columns import is_clinical_heading
from mammoview.sources.tables.frames import read_row_image
from mammoview.sources.tables.lesion_locations import RowSpacingGetter
from mammoview.sources.tables.personal_columns import PersonalColumns
from mammoview.sources.tables.table_reader import TableReader
from mammoview.values import WORKING_SPACING_MM
from mammoview.values.cases import Diagnosis, Lesion, SourceEntry
from mammoview.values.geometry import Circle
from mammoview.values.image import Laterality, Mammogram
from mammoview.values.patients import normalize_id

ASSUMED_RADIUS_MM = 8

_IMAGE_LEVEL_COLUMNS = (
    "side",
    "view",
    "spacing_mm",
    "density",
    "patient",
    "issuer",
    "exam",
    "exam_date",
    "extent",
)
_NO_DETAILS: Mapping[str, str] = {}


@dataclass(slots=True)
class _TableImageReader:
    """Decodes an image, overriding its header with the table's values. Picklable."""

    path: str = field(repr=False)
    overrides: HeaderOverrides
    lesion_points: tuple[tuple[int, float, float], ...]
    """Each lesion's row number, x and y."""
    is_directory: bool
    frame_index: int | None

    def __call__(self) -> Mammogram:
        if self.is_directory:
            raise ImageError("it is a folder with no readable image that states the row's side and view")
        image = read_row_image(self.path, self.frame_index, is_required=True)
        rows, columns = image.pixels.shape
        for row_number, x, y in self.lesion_points:
            if x >= columns or y >= rows:
                raise ImageError(
                    f"row {row_number} gives ({x:g}, {y:g}), outside its {columns} x {rows} pixels"
                )
        return self.overrides.apply_to_mammogram(image)


class EntryBuilder:
    """Builds the source entries of a case table."""

    def __init__(self, table: TableReader, get_spacing: RowSpacingGetter) -> None:
        self._table, self._get_spacing = table, get_spacing
        self._source, self._row_numbers = table.path.name, table.sheet.row_numbers
        self._issuer = table.mapping.issuer or str(table.path.resolve())
        self._details = _read_row_details(table)
        self._notes = (
            list(map(cell_to_text, table.get_cells("note"))) if "note" in table else [""] * len(table)
        )
        self._retained_columns = tuple(
            heading.text
            for heading in table.headings
            if heading.is_retained and not is_clinical_heading(heading.text)
        )
        self._personal_columns = PersonalColumns(table)
        self._finding_numbers: dict[tuple[str | None, ...], dict[str, int]] = defaultdict(dict)

    def build_entry(self, rows: list[CaseRow]) -> SourceEntry | None:
        """Return the entry for the `rows` of one image.

        Returns None, and records an error in the table, if the rows contradict each other.
        """
        image_row = rows[0] if len(rows) == 1 else self._merge_image_rows(rows)
        if not image_row or not (diagnosis := self._build_diagnosis(image_row, rows)):
            return None
        path, row_number = image_row.image_path, self._row_numbers[image_row.index]
        lesion_points = [
            (self._row_numbers[row.index], *row.location.center)
            for row in rows
            if row.location and row.has_lesion
        ]
        personal_values = self._personal_columns.get_row_values(row.index for row in rows)
        # Omitted when absent, so that the change tokens of existing libraries stay valid.
        frame = () if image_row.frame_index is None else (image_row.frame_index,)
        crop = ("crop",) if image_row.extent == "crop" else ()
        return SourceEntry(
            path.name,
            _TableImageReader(
                path.path,
                HeaderOverrides(image_row.side, image_row.view, image_row.spacing_mm, image_row.extent),
                tuple(lesion_points),
                path.is_directory,
                image_row.frame_index,
            ),
            diagnosis,
            self._source,
            change_token=path.change_token
            and build_change_token(
                path.path,
                path.change_token,
                image_row.side,
                image_row.view,
                image_row.spacing_mm,
                image_row.patient,
                *frame,
                *crop,
            ),
            location=f"row {row_number}, {path.raw_text}",
            patient_id=image_row.patient,
            id_namespace=image_row.issuer or self._issuer,
            exam_id=image_row.exam or image_row.exam_date,
            identifiers=(*personal_values.identifiers, *self._list_formatted_ids(rows)),
            patient_names=personal_values.names,
            birth_dates=personal_values.birth_dates,
            retained_columns=self._retained_columns,
            extent=image_row.extent or "image",
        )

    def _list_formatted_ids(self, rows: list[CaseRow]) -> list[str]:
        """Return the patient cells that differ from the normalized id, since a note may repeat them."""
        raw_ids = (
            (cell_to_text(self._table.get_cells("patient")[row.index]), row.patient)
            for row in rows
            if row.patient
        )
        return [text for text, patient in raw_ids if text != patient and normalize_id(text) == patient]

    def _merge_image_rows(self, rows: list[CaseRow]) -> CaseRow | None:
        """Return the first row with the image-level values of all `rows`, or None if they conflict."""
        values: dict[str, Any] = {}
        for column in _IMAGE_LEVEL_COLUMNS:
            rows_with_value = [row for row in rows if getattr(row, column) is not None]
            for row in rows_with_value:
                if values.setdefault(column, getattr(row, column)) != getattr(row, column):
                    first_row_number = self._row_numbers[rows_with_value[0].index]
                    self._table.reject_row(
                        row.index, column, f"row {first_row_number} gives the same image another {column}."
                    )
                    return None
        return replace(rows[0], **values)

    def _build_diagnosis(self, image_row: CaseRow, rows: list[CaseRow]) -> Diagnosis | None:
        if len(rows) == 1 and image_row.has_lesion:
            lesion = self._build_lesion(image_row, image_row, _NO_DETAILS)
            return Diagnosis(
                (lesion,),
                False,
                image_row.density,
                self._notes[image_row.index],
                self._details[image_row.index],
            )
        lesion_rows = [row for row in rows if row.has_lesion]
        normal_rows = [row for row in rows if row.labels.pathology == "normal"]
        if normal_rows and lesion_rows:
            row_number = self._row_numbers[lesion_rows[0].index]
            reason = f"the image cannot be normal, since row {row_number} gives it a lesion."
            self._table.reject_row(normal_rows[0].index, "pathology", reason)
            return None
        if image_row.extent == "crop" and len(lesion_rows) > 1:
            row_number = self._row_numbers[lesion_rows[0].index]
            reason = f"a crop shows one lesion, which row {row_number} already describes."
            self._table.reject_row(lesion_rows[1].index, "extent", reason)
            return None
        # Details that all lesion rows share, or that a row without a lesion gives, describe the image.
        row_details = [self._details[row.index] for row in lesion_rows]
        lesion_headings = {
            heading
            for details in row_details
            for heading in details
            if any(other_details.get(heading) != details[heading] for other_details in row_details)
        }
        lesions: list[Lesion] = []
        for row, details in zip(lesion_rows, row_details, strict=True):
            lesion = self._build_lesion(
                image_row,
                row,
                {heading: details[heading] for heading in details if heading in lesion_headings},
            )
            for other in lesions:
                if lesion.circle and other.circle == lesion.circle and other.pathology != lesion.pathology:
                    self._table.reject_row(
                        row.index, "pathology", "an earlier row gives this same lesion another one."
                    )
                    return None
            if lesion not in lesions:
                lesions.append(lesion)
        note = (
            self._notes[image_row.index]
            if len(rows) == 1
            else _join_distinct(self._notes[row.index] for row in rows)
        )
        return Diagnosis(
            tuple(lesions),
            bool(normal_rows),
            image_row.density,
            note,
            self._collect_image_details(rows, lesion_headings),
        )

    def _collect_image_details(self, rows: list[CaseRow], excluded_headings: set[str]) -> Mapping[str, str]:
        row_details = [self._details[row.index] for row in rows]
        # A row without a lesion stores its category and histology as details of the image.
        for labels in (row.labels for row in rows if not row.has_lesion):
            if labels.category:
                row_details.append({"BI-RADS": labels.category})
            if labels.histology:
                row_details.append({"histology": labels.histology})
        if len(row_details) == 1:
            return row_details[0]
        headings = dict.fromkeys(
            heading for details in row_details for heading in details if heading not in excluded_headings
        )
        return {
            heading: _join_distinct(details.get(heading, "") for details in row_details)
            for heading in headings
        }

    def _build_lesion(self, image_row: CaseRow, row: CaseRow, details: Mapping[str, str]) -> Lesion:
        labels, circle = row.labels, None
        if row.location:
            radius = row.location.radius or ASSUMED_RADIUS_MM / (
                self._get_spacing(row.index) or WORKING_SPACING_MM
            )
            circle = Circle(*row.location.center, radius)
        return Lesion(
            circle,
            labels.finding,
            labels.pathology,
            details,
            category=labels.category,
            mass_shape=labels.mass_shape,
            mass_margin=labels.mass_margin,
            calcification_morphology=labels.calcification_morphology,
            calcification_distribution=labels.calcification_distribution,
            histology=labels.histology,
            high_risk=labels.high_risk,
            finding_id=row.lesion_id and self._assign_finding_id(image_row, row.lesion_id),
        )

    def _assign_finding_id(self, image_row: CaseRow, lesion_id: str) -> str:
        """Return the side followed by a sequence number within the exam and side.

        `lesion_id` is not stored: each breast may have a lesion 1, and it may be a specimen number.
        """
        side = image_row.side or _read_header_side(image_row.image_path.path)
        numbers_by_id = self._finding_numbers[
            image_row.issuer, image_row.patient, image_row.exam or image_row.exam_date, side
        ]
        return f"{side or ''}{numbers_by_id.setdefault(lesion_id, len(numbers_by_id) + 1)}"


def _read_header_side(path: str) -> Laterality | None:
    try:
        return readers.read_header(path).side
    except ImageError:
        return None


def _read_row_details(table: TableReader) -> list[Mapping[str, str]]:
    """Return each row's retained cells by heading. Equal rows share one mapping."""
    retained_cells = {
        heading.text: cells
        for heading, cells in zip(table.headings, table.sheet.columns, strict=True)
        if heading.is_retained
    }

    @cache
    def build_details(*cells: Cell) -> Mapping[str, str]:
        return {
            heading: cell_to_text(cell)
            for heading, cell in zip(retained_cells, cells, strict=True)
            if cell != ""
        }

    return (
        list(map(build_details, *retained_cells.values(), strict=True))
        if retained_cells
        else [_NO_DETAILS] * len(table)
    )


def _join_distinct(texts: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(filter(None, texts)))
