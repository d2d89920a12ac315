"""Convert DICOM graphic types to annotation geometry, and resolve image references.

DICOM puts (0, 0) at the top left pixel's corner (PS3.3 C.10.5.1.2, C.18.6), half a pixel from our origin.
"""

import math
from collections.abc import Iterator, Sequence

from pydicom.dataset import Dataset

from mammoview.images.dicom.attributes import get_numbers, get_string, get_values
from mammoview.values.annotations import AnnotationKind
from mammoview.values.geometry import Point

ALL_FRAMES = -1
"""The frame index of a reference without Referenced Frame Number (PS3.3 table 10-3)."""

_ELLIPSE_VERTEX_COUNT = 48

Graphic = tuple[AnnotationKind, tuple[Point, ...]]


def read_points(item: Dataset, keyword: str) -> list[Point]:
    """Return the attribute `keyword` as (x, y) pairs, without coordinate conversion."""
    coordinates = get_numbers(item, keyword)
    return list(zip(coordinates[::2], coordinates[1::2], strict=False))


def from_dicom_coordinates(points: Sequence[Point]) -> tuple[Point, ...]:
    """Convert from DICOM's pixel-corner origin to the stored grid's pixel-center origin."""
    return tuple((x - 0.5, y - 0.5) for x, y in points)


def to_dicom_coordinates(points: Sequence[Point]) -> list[Point]:
    """Convert from the stored grid's pixel-center origin to DICOM's pixel-corner origin."""
    return [(x + 0.5, y + 0.5) for x, y in points]


def parse_graphics(graphic_type: str, points: tuple[Point, ...]) -> list[Graphic]:
    """Return the graphics for a DICOM Graphic Type. Empty for an unknown type or a wrong point count."""
    match graphic_type, len(points):
        case ("POINT" | "MULTIPOINT", _) | ("POLYLINE", 1):
            return [(AnnotationKind.POINT, (point,)) for point in points]
        case "CIRCLE", 2:
            return [(AnnotationKind.REGION, points)]
        case "ELLIPSE", 4:
            return [(AnnotationKind.OUTLINE, _ellipse_to_polygon(points))]
        case "POLYLINE" | "INTERPOLATED", count if count > 1:
            is_closed = count > 3 and points[0] == points[-1]
            return [(AnnotationKind.OUTLINE, points[:-1]) if is_closed else (AnnotationKind.LINE, points)]
    return []


def get_referenced_frames(reference: Dataset) -> list[int]:
    """Return the zero-based indices in Referenced Frame Number. Empty if all frames are referenced."""
    return [max(0, int(number) - 1) for number in get_values(reference, "ReferencedFrameNumber")]


def iter_referenced_frames(reference: Dataset) -> Iterator[tuple[str, int]]:
    """Yield the image UID with each referenced zero-based frame index, or with `ALL_FRAMES`."""
    for frame in get_referenced_frames(reference) or [ALL_FRAMES]:
        yield get_string(reference, "ReferencedSOPInstanceUID"), frame


def _ellipse_to_polygon(axes: tuple[Point, ...]) -> tuple[Point, ...]:
    """Return the vertices of an ellipse, given the endpoints of its major axis and then its minor axis."""
    a, b, c, d = (complex(*point) for point in axes)
    angles = (2 * math.pi * index / _ELLIPSE_VERTEX_COUNT for index in range(_ELLIPSE_VERTEX_COUNT))
    vertices = ((a + b + (b - a) * math.cos(angle) + (d - c) * math.sin(angle)) / 2 for angle in angles)
    return tuple((point.real, point.imag) for point in vertices)
