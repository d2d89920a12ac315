"""Parsing of lesion locations: a center or a box, with a size in pixels, millimeters or centimeters."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

from mammoview.errors import ImageError
from mammoview.images import readers
from mammoview.sources.tables.cells import Cell, parse_number
from mammoview.sources.tables.columns import MM_PER_UNIT
from mammoview.sources.tables.image_paths import ImagePath
from mammoview.sources.tables.table_reader import TableReader
from mammoview.values.geometry import Point

MAX_COORDINATE = 30_000
MAX_RADIUS = 5_000
MAX_SIZE_MM = 300
# A hand-drawn box may extend this many pixels beyond the image's edge.
MAX_OVERHANG = 500

RowSpacingGetter = Callable[[int], float | None]
"""Returns the pixel spacing in mm of a row's image, or None if it is unknown."""


class LesionLocation(NamedTuple):
    """A lesion's center and radius, in stored pixels."""

    center: Point
    radius: float | None
    """For a box, half its longer side."""


def read_spacings(table: TableReader) -> list[float | None]:
    """Return each row's pixel spacing in mm, or None."""
    return table.parse_column("spacing_mm", partial(parse_number, low=0.01, high=2, unit="mm"))


def make_spacing_getter(
    images: Sequence[ImagePath | None], spacings: Sequence[float | None]
) -> RowSpacingGetter:
    """Return a function from a row index to its pixel spacing in mm.

    The spacing comes from any row of the same image, or else from its header, which is read lazily.
    """
    spacing_by_path = {
        image.path: spacing for image, spacing in zip(images, spacings, strict=True) if image and spacing
    }
    paths = [image.path if image else "" for image in images]

    @cache
    def read_header_spacing(path: str) -> float | None:
        try:
            return readers.read_header(path).spacing_mm
        except ImageError:  # Reported when the image is decoded.
            return None

    def get_spacing(row: int) -> float | None:
        return spacing_by_path.get(paths[row]) or read_header_spacing(paths[row])

    return get_spacing


def needs_xy_mode(table: TableReader) -> bool:
    """Return whether x and y come with only a width or height, and so could be a center or a corner."""
    is_unambiguous = any(column in table for column in ("radius", "xmin", "xmax", "centre_x"))
    has_box_size = any(
        f"{side}{unit}" in table for side in ("width", "height") for unit in ("", "_mm", "_cm")
    )
    return "x" in table and has_box_size and not is_unambiguous


def read_lesion_locations(table: TableReader, get_spacing: RowSpacingGetter) -> list[LesionLocation | None]:
    """Return each row's location in stored pixels, or None. Errors are recorded in `table`."""
    empty_locations: list[LesionLocation | None] = [None] * len(table)
    if needs_xy_mode(table) and not table.mapping.xy:
        table.layout_errors.append(
            "With a width and height, x and y could be the lesion's centre or its box's top left corner. "
            "Say which (--xy centre or --xy corner), or head them 'centre x' or 'xmin', and likewise for y."
        )
        return empty_locations
    center_columns, corner_columns = ("x", "y"), ("xmin", "ymin")
    if "centre_x" in table or "centre_y" in table:
        center_columns = "centre_x", "centre_y"
    if "xmin" not in table and table.mapping.xy != "centre" and (table.mapping.xy or "xmax" in table):
        center_columns, corner_columns = ("centre_x", "centre_y"), ("x", "y")
    centers = _read_points(table, *center_columns, 0)
    corners = _read_points(table, *corner_columns, -MAX_OVERHANG)
    bottom_right_corners = _read_points(table, "xmax", "ymax", 0)
    anchor_points = [
        center_point or corner_point for center_point, corner_point in zip(centers, corners, strict=True)
    ]

    radii = _read_pixel_sizes(table, "radius", MAX_RADIUS)
    for row, radius in enumerate(radii):
        if radius and not anchor_points[row]:
            table.reject_row(row, center_columns[0], "it has no value. A location needs both x and y.")
    fill_sizes = partial(_fill_sizes_from_units, table, get_spacing)
    radii = fill_sizes("radius", radii, anchor_points)
    lacks_radius = [location and not radius for location, radius in zip(anchor_points, radii, strict=True)]
    diameters = fill_sizes(
        "diameter", _read_pixel_sizes(table, "diameter_px", 2 * MAX_RADIUS, lacks_radius), lacks_radius
    )
    # With both corners or a radius, a width and height describe the image.
    has_box_size = "xmax" not in table and (corner_columns[0] in table or "radius" not in table)
    widths, heights = (
        fill_sizes(side, _read_pixel_sizes(table, side, 2 * MAX_RADIUS, anchor_points), anchor_points)
        if has_box_size
        else [None] * len(table)
        for side in ("width", "height")
    )

    locations = empty_locations
    for row, (point, top_left, bottom_right) in enumerate(
        zip(centers, corners, bottom_right_corners, strict=True)
    ):
        if not (point or top_left or bottom_right) or (not point and top_left == bottom_right == (0, 0)):
            continue
        diameter = 2 * (radii[row] or 0) or diameters[row]
        width, height = widths[row] or heights[row] or diameter, heights[row] or widths[row] or diameter
        if top_left and bottom_right:
            width, height = bottom_right[0] - top_left[0], bottom_right[1] - top_left[1]
            if min(width, height) <= 0:
                table.reject_row(row, "xmax" if width <= 0 else "ymax", "the box ends before it begins.")
                continue
        if not point and top_left and width and height:
            point = max(0, top_left[0] + width / 2), max(0, top_left[1] + height / 2)
        if point:
            longer_side = max(width, height) if width and height else None
            locations[row] = LesionLocation(point, radii[row] or (longer_side and max(1, longer_side / 2)))
        else:
            reason = "a box needs both corners, or one and its size. A size in mm needs the pixel spacing."
            table.reject_row(row, corner_columns[0], reason)
    return locations


def _read_points(table: TableReader, x_column: str, y_column: str, minimum: float) -> list[Point | None]:
    points: list[Point | None] = [None] * len(table)
    if x_column in table or y_column in table:
        parse_coordinate = partial(parse_number, low=minimum, high=MAX_COORDINATE, unit="px")
        for row, (x, y) in enumerate(
            zip(
                table.parse_column(x_column, parse_coordinate),
                table.parse_column(y_column, parse_coordinate),
                strict=True,
            )
        ):
            if x is not None and y is not None:
                points[row] = x, y
            elif x is not None or y is not None:
                table.reject_row(
                    row,
                    x_column if x is None else y_column,
                    "it has no value. A location needs both x and y.",
                )
    return points


def _read_pixel_sizes(
    table: TableReader, column: str, maximum: float, required_rows: Sequence[object] | None = None
) -> list[float | None]:
    return table.parse_column(
        column, partial(parse_number, low=1, high=maximum, unit="px"), required_rows=required_rows
    )


def _fill_sizes_from_units(
    table: TableReader,
    get_spacing: RowSpacingGetter,
    size: str,
    pixel_sizes: list[float | None],
    required_rows: Sequence[object],
) -> list[float | None]:
    """Fill the missing `pixel_sizes` of `required_rows` in place from the mm and cm columns of `size`."""
    for unit in (unit for unit in MM_PER_UNIT if f"{size}_{unit}" in table):
        is_missing = [
            is_required and not pixel_size
            for is_required, pixel_size in zip(required_rows, pixel_sizes, strict=True)
        ]
        for row, length_mm in enumerate(
            table.parse_column(
                f"{size}_{unit}", partial(_parse_length_mm, unit=unit), required_rows=is_missing
            )
        ):
            if length_mm and is_missing[row] and (spacing := get_spacing(row)):
                pixel_sizes[row] = length_mm / spacing
    return pixel_sizes


def _parse_length_mm(cell: Cell, unit: str) -> float:
    """Return the length in mm, or the longest of several, as in "12 x 8"."""
    sides: Sequence[Cell] = (
        re.split("[x\N{MULTIPLICATION SIGN}*]", cell.lower()) if isinstance(cell, str) else [cell]
    )
    scale = MM_PER_UNIT[unit]
    lengths = (side.strip() if isinstance(side, str) else side for side in sides)
    return scale * max(parse_number(length, 0.1 / scale, MAX_SIZE_MM / scale, unit) for length in lengths)
