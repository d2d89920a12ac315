"""The frame of a multi-frame image that a table row refers to."""

from functools import partial
from os import PathLike

from mammoview.errors import ImageError
from mammoview.images import readers
from mammoview.sources.tables.cells import Cell, InvalidCellError, cell_to_text, parse_number
from mammoview.sources.tables.table_reader import TableReader
from mammoview.values.image import Mammogram

FIRST_FRAME_NUMBERS = {"slice": 0, "frame": 1}
"""The number of the first frame, by column: slices are array indices, and frames follow DICOM."""
_MAX_FRAME_NUMBER = 9999


def read_frame_indices(table: TableReader) -> list[int | None]:
    """Return each row's zero-based frame index, or None where the row gives none."""
    slices, frames = (
        table.parse_column(column, partial(_parse_frame_index, first_number=first_number))
        for column, first_number in FIRST_FRAME_NUMBERS.items()
    )
    for row, indices in enumerate(zip(slices, frames, strict=True)):
        if None not in indices and indices[0] != indices[1]:
            table.reject_row(
                row, "frame", "it contradicts the slice. Slices count from 0, and frames from 1."
            )
    return [frame if index is None else index for index, frame in zip(slices, frames, strict=True)]


def describe_frame_numbering(table: TableReader) -> list[str]:
    """Return a note for each frame column, which says where its count starts and how to change that."""
    return [
        f"Column {heading.text} is assumed to count from {FIRST_FRAME_NUMBERS[column]}. If it counts from "
        f'{FIRST_FRAME_NUMBERS[other]}, read it as {other}: --column "{heading.text}={other}".'
        for heading in table.headings
        for column, other in (("slice", "frame"), ("frame", "slice"))
        if column in heading.columns
    ]


def read_row_image(path: str | PathLike[str], frame_index: int | None, *, is_required: bool) -> Mammogram:
    """Decode the frame that a row names. A file with one frame is that slice, whatever its number.

    Without `frame_index`, a multi-frame image raises ImageError if `is_required`, or else gives frame 0.
    """
    mammogram = readers.read_mammogram(path)
    frame_count = mammogram.header.frame_count
    if frame_count > 1 and frame_index is None and is_required:
        raise ImageError(f"it has {frame_count} frames, and the row names none in a slice or frame column")
    return readers.read_mammogram(path, frame=frame_index) if frame_count > 1 and frame_index else mammogram


def _parse_frame_index(cell: Cell, first_number: int) -> int:
    value = parse_number(cell, first_number, _MAX_FRAME_NUMBER, "frames")
    if not value.is_integer():
        raise InvalidCellError(f"{cell_to_text(cell)!r} is not an integer.")
    return int(value) - first_number
