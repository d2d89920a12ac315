"""Parsing of a case table into rows that each refer to one image."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from mammoview.errors import ImageError
from mammoview.images import readers
from mammoview.sources.entries import get_file_change_token
from mammoview.sources.tables import lesion_locations, vocabulary
from mammoview.sources.tables.cells import cell_to_text, parse_identifier
from mammoview.sources.tables.frames import read_frame_indices
from mammoview.sources.tables.image_paths import ImagePath, resolve_image_paths
from mammoview.sources.tables.lesion_locations import LesionLocation, RowSpacingGetter
from mammoview.sources.tables.row_labels import RowLabels, read_row_labels
from mammoview.sources.tables.table_reader import TableReader
from mammoview.values import ProgressCallback
from mammoview.values.image import Extent, ImageHeader, Laterality

MAX_FILES_PER_DIRECTORY = 1000


@dataclass(slots=True)
class CaseRow:
    """A parsed row. A field named after a column holds its value, or None if the cell is empty."""

    index: int
    image_path: ImagePath = field(repr=False)
    labels: RowLabels
    location: LesionLocation | None
    spacing_mm: float | None
    side: Laterality | None
    view: str | None
    density: str | None
    patient: str | None = field(repr=False)
    issuer: str | None = field(repr=False)
    exam: str | None = field(repr=False)
    exam_date: str | None = field(repr=False)
    lesion_id: str | None = field(repr=False)
    frame_index: int | None
    extent: Extent | None

    @property
    def has_lesion(self) -> bool:
        """Whether the row describes a lesion, or a location on an image that is not normal."""
        return self.labels.describes_lesion or (self.is_located and self.labels.pathology != "normal")

    @property
    def is_located(self) -> bool:
        """Whether the row gives a location, or names a crop, whose lesion is centered."""
        return self.location is not None or self.extent == "crop"


def read_case_rows(table: TableReader, progress: ProgressCallback) -> tuple[list[CaseRow], RowSpacingGetter]:
    """Return the valid rows in order, and a function that returns a row's pixel spacing.

    A row that names a directory is repeated for each matching image. Errors are recorded in `table`.
    """
    images = resolve_image_paths(table, progress)
    spacings = lesion_locations.read_spacings(table)
    get_spacing = lesion_locations.make_spacing_getter(images, spacings)
    columns = (
        range(len(table)),
        images,
        read_row_labels(table),
        lesion_locations.read_lesion_locations(table, get_spacing),
        spacings,
        table.parse_column("side", vocabulary.parse_side),
        table.parse_column("view", vocabulary.parse_view),
        table.parse_column("density", vocabulary.parse_density),
        table.parse_column("patient", parse_identifier),
        table.parse_column("issuer", parse_identifier),
        table.parse_column("exam", parse_identifier),
        table.parse_column("exam_date", cell_to_text),
        table.parse_column("lesion_id", parse_identifier),
        read_frame_indices(table),
        table.parse_column("extent", vocabulary.parse_extent),
    )
    rows: list[CaseRow] = []
    for values in zip(*columns, strict=True):
        row = CaseRow(*values)
        if row.index in table.row_errors or not images[row.index]:
            continue
        if row.image_path.is_directory:
            progress("Looking into folders", row.index, len(table))
            rows += _expand_directory_row(table, row)
        else:
            rows.append(row)
    return rows, get_spacing


def _expand_directory_row(table: TableReader, row: CaseRow) -> list[CaseRow]:
    """Return a copy of `row` for each image in its directory that has the row's side and view.

    Images of the other breast must not receive the row's labels.
    """
    files = []
    for path in Path(row.image_path.path).rglob("*"):
        files.append(path)
        if len(files) > MAX_FILES_PER_DIRECTORY:
            table.reject_row(
                row.index, "file", f"it is a folder of over {MAX_FILES_PER_DIRECTORY:,} files, not one exam."
            )
            return []
    headers = dict(_iter_headers(sorted(files)))
    matching_headers = {
        path: header
        for path, header in headers.items()
        if row.side in (None, header.side) and row.view in (None, header.view)
    }
    if len({header.patient_id for header in headers.values()} - {None}) > 1:
        reason = "it is a folder with the images of several patients."
    elif len(matching_headers) > 1 and row.location:
        reason = "it is a folder with several matching images, and the location can apply to only one."
    elif len(matching_headers) > 1 and row.has_lesion and not row.side:
        reason = "it is a folder of images, and the row does not say which breast has the lesion."
    else:
        images = [
            ImagePath(
                str(path),
                str(Path(row.image_path.raw_text, path.relative_to(row.image_path.path))),
                get_file_change_token(path.stat()),
            )
            for path in matching_headers
        ]
        # If no image matches, keep the directory as a missing file, so that the build reports it.
        return [
            replace(row, image_path=image) for image in images or [row.image_path._replace(change_token="")]
        ]
    table.reject_row(row.index, "file", reason)
    return []


def _iter_headers(files: list[Path]) -> Iterator[tuple[Path, ImageHeader]]:
    for path in files:
        with suppress(ImageError):
            yield path, readers.read_header(path)
