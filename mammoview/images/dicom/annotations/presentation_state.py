"""Read the graphics and text of a softcopy presentation state (PS3.3 C.10.5). Its windows are ignored."""

from collections.abc import Callable, Iterator
from functools import partial

from pydicom.dataset import Dataset

from mammoview.images.dicom.annotations.graphics import (
    ALL_FRAMES,
    from_dicom_coordinates,
    iter_referenced_frames,
    parse_graphics,
    read_points,
)
from mammoview.images.dicom.attributes import get_code_string, get_number, get_string, get_values
from mammoview.values.annotations import Annotation, AnnotationKind, AnnotationOrigin
from mammoview.values.geometry import Point

PointReader = Callable[[Dataset, str, str], tuple[Point, ...]]
FrameReference = tuple[str, int]
"""An image UID, and a frame index or `ALL_FRAMES`."""


def read_presentation_state_annotations(state: Dataset) -> Iterator[tuple[str, Annotation]]:
    """Yield (image UID, annotation) pairs, with points on the stored grid. A frame may be `ALL_FRAMES`."""
    state_frames = _list_frames(*get_values(state, "ReferencedSeriesSequence"))
    area_frames = _list_frames(*get_values(state, "DisplayedAreaSelectionSequence"))
    origin = AnnotationOrigin.PRESENTATION_STATE
    for layer in get_values(state, "GraphicAnnotationSequence"):
        # A layer applies only within the state's frames, and each frame may have its own displayed area.
        frames = _narrow_frames(_list_frames(layer) or state_frames, state_frames)
        for uid, frame in _narrow_frames(frames, area_frames):
            read_stored_points = partial(_read_stored_points, state, uid, frame)
            for kind, points, text in _iter_layer_graphics(layer, read_stored_points):
                yield uid, Annotation(kind, points, text, frame=frame, origin=origin)


def _list_frames(*items: Dataset) -> list[FrameReference]:
    """Return the frames in the Referenced Image Sequences of `items`."""
    return [
        frame_reference
        for item in items
        for reference in get_values(item, "ReferencedImageSequence")
        for frame_reference in iter_referenced_frames(reference)
    ]


def _narrow_frames(references: list[FrameReference], scope: list[FrameReference]) -> list[FrameReference]:
    """Replace each reference to all frames of an image with those in `scope`, if it lists the image."""
    narrowed = []
    for uid, frame in references:
        scope_frames = [item for item in scope if item[0] == uid] if frame == ALL_FRAMES else []
        narrowed += scope_frames or [(uid, frame)]
    return list(dict.fromkeys(narrowed))


def _iter_layer_graphics(
    layer: Dataset, read_stored_points: PointReader
) -> Iterator[tuple[AnnotationKind, tuple[Point, ...], str]]:
    # A compound graphic comes with simple fallback graphics for older viewers. Those are skipped.
    compound_ids = set()
    for item in get_values(layer, "CompoundGraphicSequence"):
        kind, endpoints = (
            get_code_string(item, "CompoundGraphicType"),
            read_stored_points(item, "GraphicData", "CompoundGraphicUnits"),
        )
        if kind in ("ARROW", "RULER") and len(endpoints) == 2:
            compound_ids.add(get_string(item, "CompoundGraphicInstanceID"))
            # DICOM lists an arrow's tip first.
            yield (
                (AnnotationKind.ARROW, endpoints[::-1], "")
                if kind == "ARROW"
                else (AnnotationKind.RULER, endpoints, "")
            )
    for item in get_values(layer, "GraphicObjectSequence"):
        if get_string(item, "CompoundGraphicInstanceID") not in compound_ids - {""}:
            points = read_stored_points(item, "GraphicData", "GraphicAnnotationUnits")
            yield from (
                (*graphic, "") for graphic in parse_graphics(get_code_string(item, "GraphicType"), points)
            )
    for item in get_values(layer, "TextObjectSequence"):
        corner = read_stored_points(item, "BoundingBoxTopLeftHandCorner", "BoundingBoxAnnotationUnits")[:1]
        anchor = read_stored_points(item, "AnchorPoint", "AnchorPointAnnotationUnits")[:1]
        text = get_string(item, "UnformattedTextValue").replace("\r\n", "\n")
        if corner and anchor and get_code_string(item, "AnchorPointVisibility") == "Y":
            yield AnnotationKind.ARROW, corner + anchor, text
        elif text and (corner or anchor):
            yield AnnotationKind.TEXT, corner or anchor, text


def _read_stored_points(
    state: Dataset, uid: str, frame: int, item: Dataset, keyword: str, units: str
) -> tuple[Point, ...]:
    points = read_points(item, keyword)
    if get_code_string(item, units) == "PIXEL":
        return from_dicom_coordinates(points)
    corners = _get_displayed_area_corners(state, uid, frame)
    if get_code_string(item, units) != "DISPLAY" or len(corners) != 2:
        return ()
    (left, right), (top, bottom) = (sorted(coordinates) for coordinates in zip(*corners, strict=True))
    # The corners are one-based and inclusive.
    return from_dicom_coordinates(
        [
            (left - 1 + x * (right - left + 1), top - 1 + y * (bottom - top + 1))
            for x, y in (_revert_spatial_transform(state, point) for point in points)
        ]
    )


def _get_displayed_area_corners(state: Dataset, uid: str, frame: int) -> list[Point]:
    for area in get_values(state, "DisplayedAreaSelectionSequence"):
        area_frames = _list_frames(area)
        if not area_frames or (uid, frame) in area_frames or (uid, ALL_FRAMES) in area_frames:
            keywords = "DisplayedAreaTopLeftHandCorner", "DisplayedAreaBottomRightHandCorner"
            return [corner for keyword in keywords for corner in read_points(area, keyword)]
    return []


def _revert_spatial_transform(state: Dataset, point: Point) -> Point:
    """Map display fractions to image fractions. The display is rotated clockwise, then flipped."""
    x, y = point
    if get_code_string(state, "ImageHorizontalFlip") == "Y":
        x = 1 - x
    for _ in range(int(get_number(state, "ImageRotation")) // 90 % 4):
        x, y = y, 1 - x
    return x, y
