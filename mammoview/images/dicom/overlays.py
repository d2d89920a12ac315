"""Read overlay planes (DICOM PS3.3 C.9.2) and display shutters (C.7.6.11, C.7.6.15).

DICOM counts rows and columns from 1, and gives the row first.
"""

from collections.abc import Iterator
from contextlib import suppress

import cv2
import numpy as np
from pydicom.dataset import Dataset

from mammoview.images.dicom.attributes import (
    get_number,
    get_numbers,
    get_string,
    get_strings,
    iter_frame_scopes,
)
from mammoview.values import Mask
from mammoview.values.geometry import Shape
from mammoview.values.image import OverlayPlane

_OVERLAY_GROUPS = range(0x6000, 0x6020, 2)
_DESCRIPTION_ELEMENT, _ORIGIN_ELEMENT, _FIRST_FRAME_ELEMENT, _LABEL_ELEMENT, _DATA_ELEMENT = (
    0x0022,
    0x0050,
    0x0051,
    0x1500,
    0x3000,
)
_SHUTTER_EDGES = ("UpperHorizontal", "LowerHorizontal", "LeftVertical", "RightVertical")


def find_overlay_groups(dataset: Dataset) -> list[int]:
    """Return the group numbers of the overlay planes, except one that is a bitmap shutter."""
    groups = [group for group in _OVERLAY_GROUPS if group << 16 | _DATA_ELEMENT in dataset]
    return [group for group in groups if group != get_number(dataset, "ShutterOverlayGroup")]


def read_overlay_planes(dataset: Dataset, frame: int) -> tuple[OverlayPlane, ...]:
    """Return the valid overlay planes that apply to `frame`."""
    return tuple(
        filter(None, (_read_overlay_plane(dataset, group, frame) for group in find_overlay_groups(dataset)))
    )


def _read_overlay_plane(dataset: Dataset, group: int, frame: int) -> OverlayPlane | None:
    """Return the plane in `group`, or None if it is malformed or applies to other frames."""
    tag = group << 16
    with suppress(AttributeError, TypeError, ValueError):
        bits = dataset.overlay_array(group)
        if bits.ndim == 3 or get_numbers(dataset, tag | _FIRST_FRAME_ELEMENT):
            bits = bits.reshape(-1, *bits.shape[-2:])
            index = frame + 1 - int(get_number(dataset, tag | _FIRST_FRAME_ELEMENT, 1))
            if not 0 <= index < len(bits):
                return None
            bits = bits[index]
        row, column = get_numbers(dataset, tag | _ORIGIN_ELEMENT) or (1, 1)
        name = (
            get_string(dataset, tag | _LABEL_ELEMENT)
            or get_string(dataset, tag | _DESCRIPTION_ELEMENT)
            or "Overlay"
        )
        return OverlayPlane(name, bits.astype(bool), int(row) - 1, int(column) - 1)
    return None


def compute_shutter_mask(dataset: Dataset, frame: int, shape: Shape, aspect_ratio: float) -> Mask | None:
    """Return a mask of `shape` of the pixels that any shutter hides, or None if that is none or all.

    `aspect_ratio` is the pixel height divided by its width.
    """
    mask = None
    for scope in iter_frame_scopes(dataset, "FrameDisplayShutterSequence", frame):
        for aperture in _iter_shutter_apertures(scope, frame, shape, aspect_ratio):
            # Ignore a degenerate aperture: some writers store zeros for an absent shutter.
            if np.count_nonzero(aperture) > aperture.size / 1000:
                mask = ~aperture if mask is None else mask | ~aperture
    return mask if mask is not None and mask.any() and not mask.all() else None


def _iter_shutter_apertures(scope: Dataset, frame: int, shape: Shape, aspect_ratio: float) -> Iterator[Mask]:
    shutter_shapes = {name.upper() for name in get_strings(scope, "ShutterShape")}
    if not shutter_shapes:
        return
    rows, columns = np.ogrid[1 : shape[0] + 1, 1 : shape[1] + 1]
    if "RECTANGULAR" in shutter_shapes:
        default_edges = (1, shape[0], 1, shape[1])
        top, bottom, left, right = (
            get_number(scope, f"Shutter{edge}Edge", default)
            for edge, default in zip(_SHUTTER_EDGES, default_edges, strict=True)
        )
        if max(top, left) > 1 or bottom < shape[0] or right < shape[1]:
            yield ((top <= rows) & (rows <= bottom)) & ((left <= columns) & (columns <= right))
    if "CIRCULAR" in shutter_shapes and len(center := get_numbers(scope, "CenterOfCircularShutter")) == 2:
        radius = get_number(scope, "RadiusOfCircularShutter")
        yield (columns - center[1]) ** 2 <= radius**2 - ((rows - center[0]) * aspect_ratio) ** 2
    vertices = get_numbers(scope, "VerticesOfThePolygonalShutter")
    if "POLYGONAL" in shutter_shapes and len(vertices) >= 6 and len(vertices) % 2 == 0:
        corners = np.clip(np.reshape(vertices, (-1, 2))[:, ::-1] - 1, -(2**15), 2**15).astype(np.int32)
        yield cv2.fillPoly(np.zeros(shape, np.uint8), [corners], (1,)).view(bool)
    group = int(get_number(scope, "ShutterOverlayGroup"))
    if (
        "BITMAP" in shutter_shapes
        and group in _OVERLAY_GROUPS
        and (plane := _read_overlay_plane(scope, group, frame))
    ):
        yield ~plane.to_image_mask(shape)
