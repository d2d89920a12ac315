"""Reading of a point table: query images, each with an optional ROI."""

from dataclasses import dataclass, field
from pathlib import Path

from mammoview.images.header_overrides import HeaderOverrides
from mammoview.sources.tables import lesion_locations, vocabulary
from mammoview.sources.tables.cells import parse_identifier
from mammoview.sources.tables.columns import POINT_COLUMNS
from mammoview.sources.tables.frames import read_frame_indices, read_row_image
from mammoview.sources.tables.image_paths import resolve_image_paths
from mammoview.sources.tables.mapping import NO_MAPPING, TableMapping
from mammoview.sources.tables.table_reader import TableReader
from mammoview.values import ignore_progress
from mammoview.values.geometry import Point
from mammoview.values.image import Mammogram


@dataclass(frozen=True)
class QueryRow:
    """A query image, with its seed point and radius in stored pixels if the table gives them."""

    path: Path
    seed: Point | None = None
    radius: float | None = None
    row_number: int | None = None
    """The spreadsheet row number. None for an image that did not come from a table."""
    patient: str | None = None
    frame_index: int | None = None
    overrides: HeaderOverrides = field(default_factory=HeaderOverrides)
    """The row's side, spacing and extent."""
    lesion_id: str | None = None

    def read_image(self) -> Mammogram:
        """Decode the row's frame, or the first if it names none, and apply `overrides`."""
        return self.overrides.apply_to_mammogram(
            read_row_image(self.path, self.frame_index, is_required=False)
        )


def read_point_table(
    path: Path, *, file_heading: str = "file", mapping: TableMapping = NO_MAPPING
) -> list[QueryRow]:
    """Return the rows of a point table, in order.

    The column "file", or `file_heading`, is required, and the rest of `POINT_COLUMNS` are optional. Raises
    SourceError with a list of the table's errors, if it has any.
    """
    table = TableReader(path, {**POINT_COLUMNS, "file": (file_heading, *POINT_COLUMNS["file"])}, mapping)
    images = resolve_image_paths(table, ignore_progress)
    spacings = lesion_locations.read_spacings(table)
    locations = lesion_locations.read_lesion_locations(
        table, lesion_locations.make_spacing_getter(images, spacings)
    )
    patients = table.parse_column("patient", parse_identifier)
    frame_indices = read_frame_indices(table)
    sides = table.parse_column("side", vocabulary.parse_side)
    extents = table.parse_column("extent", vocabulary.parse_extent)
    lesion_ids = table.parse_column("lesion_id", parse_identifier)
    table.raise_for_errors()
    return [
        QueryRow(
            Path(image.path),
            location.center if location else None,
            location.radius if location else None,
            table.sheet.row_numbers[index],
            patients[index],
            frame_indices[index],
            HeaderOverrides(side=sides[index], spacing_mm=spacings[index], extent=extents[index]),
            lesion_ids[index],
        )
        for index, (image, location) in enumerate(zip(images, locations, strict=True))
        if image
    ]
