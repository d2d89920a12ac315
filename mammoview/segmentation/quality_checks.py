"""Quality warnings for masks. They depend only on the mask and the image, so they apply to every preset."""

import cv2
import numpy as np

from mammoview.segmentation.histograms import compute_intensity_range
from mammoview.segmentation.masks import (
    compute_area_mm2,
    compute_bounding_box,
    dilate_mask,
    find_outer_contours,
    orient_chest_wall_left,
)
from mammoview.values import Array, Mask
from mammoview.values.image import ImageHeader
from mammoview.values.segmentation import ChestWall

_BREAST_AREA_RANGE_CM2 = 35, 600
_MAX_PECTORAL_FRACTION, _MAX_REGION_FRACTION = 0.4, 0.15
"""Fractions of the breast area."""
_MIN_REGION_MM2, MAX_REGION_MM2 = 7, 2000
_REGION_WARNING_MM2 = MAX_REGION_MM2 - 50
"""Below the limit, so that a region that was reduced to it keeps its quality warning."""
_MIN_PECTORAL_EDGE_CONTRAST, _MIN_REGION_EDGE_CONTRAST = 0.03, 0.035
"""Fractions of the breast's intensity range."""


def is_full_field(breast: Mask) -> bool:
    """Return whether the breast mask is a rectangle, as for a tile or a collimated view."""
    return bool(breast[compute_bounding_box(breast)].all())


def get_implant_warning(implant: Mask | None, header: ImageHeader) -> str | None:
    """Return a warning if implant detection and the header disagree, else None."""
    if implant is not None and not header.has_implant:
        return "A bright body on the chest wall was taken for an implant, and is not searched."
    if implant is None and header.has_implant and "implant displaced" not in header.view_modifiers:
        return "The file states an implant, but none was found. If one shows, it was taken for tissue."
    return None


def get_breast_warning(mask: Mask, chest_wall: ChestWall) -> str | None:
    """Return a warning if the breast mask has an implausible size or shape, else None."""
    if is_full_field(mask):
        return "No skin line shows, so the whole field is taken for tissue."
    area = compute_area_mm2(mask) / 100
    if not _BREAST_AREA_RANGE_CM2[0] <= area <= _BREAST_AREA_RANGE_CM2[1]:
        size = "small" if area < _BREAST_AREA_RANGE_CM2[0] else "large"
        return f"The breast measures {area:.0f} sq cm, which is unusually {size}."
    crop = orient_chest_wall_left(mask[compute_bounding_box(mask)], chest_wall)
    if crop[:, :25].any(axis=1).mean() < 0.5:
        return "The outline has no straight side at the chest wall. The image may be lying on its side."
    if crop.mean() > 0.93:
        return "The outline fills the image, so the skin line may have been missed."
    outline = max(find_outer_contours(crop), key=len)
    hull = cv2.convexHull(outline)
    if cv2.contourArea(outline) < 0.8 * cv2.contourArea(hull) or _compute_smoothed_perimeter(
        outline
    ) > 1.2 * _compute_smoothed_perimeter(hull):
        return "The outline is ragged. It may have lost tissue or included a label."
    return None


def get_pectoral_warning(
    pixels: Array, breast: Mask, pectoral: Mask, chest_wall: ChestWall, view: str | None = None
) -> str | None:
    """Return a warning if the muscle is missing on an MLO view, too large or weak-edged, else None."""
    if not pectoral.any():
        expected = view == "MLO" and not is_full_field(breast)
        return "No pectoral muscle was found, though an oblique view should show it." if expected else None
    fraction = np.count_nonzero(pectoral) / np.count_nonzero(breast)
    if fraction > _MAX_PECTORAL_FRACTION:
        return f"The muscle takes {fraction:.0%} of the breast. It may have leaked into tissue."
    box = compute_bounding_box(pectoral, margin=15)
    crop, inside, muscle = (
        orient_chest_wall_left(array[box], chest_wall)[::4] for array in (pixels, breast, pectoral)
    )
    rows = np.flatnonzero(muscle.any(axis=1))
    edge = muscle.shape[1] - 1 - muscle[rows, ::-1].argmax(axis=1)
    offsets = np.arange(3, 15)
    inner, outer = (np.clip(edge[:, None] + side * offsets, 0, crop.shape[1] - 1) for side in (-1, 1))
    contrasts = (crop[rows[:, None], inner].mean(axis=1) - crop[rows[:, None], outer].mean(axis=1)) * inside[
        rows, outer[:, 0]
    ]
    if not len(rows) or np.median(contrasts) < _MIN_PECTORAL_EDGE_CONTRAST * compute_intensity_range(
        pixels, breast
    ):
        return "The muscle's edge is weak. Drag it if it is misplaced."
    return None


def get_region_warning(pixels: Array, breast: Mask, region: Mask) -> str | None:
    """Return a warning if the ROI is too small, too large or weak-edged, else None."""
    area = compute_area_mm2(region)
    if area < _MIN_REGION_MM2:
        return "The region is under 3 mm across. Raise the tolerance or draw a circle."
    if area > min(_REGION_WARNING_MM2, _MAX_REGION_FRACTION * compute_area_mm2(breast)):
        return f"The region covers {area / 100:.0f} sq cm. It may have leaked into surrounding tissue."
    box = compute_bounding_box(region, margin=10)
    crop, inside = pixels[box], region[box]
    surround = dilate_mask(inside, 8) & ~inside & breast[box]
    if not surround.any() or crop[inside].mean() - crop[
        surround
    ].mean() < _MIN_REGION_EDGE_CONTRAST * compute_intensity_range(pixels, breast):
        return "The region's edge is weak: it has little contrast with the surrounding tissue."
    return None


def _compute_smoothed_perimeter(contour: Array) -> float:
    """Return the perimeter in pixels, ignoring deviations under 2 mm."""
    return cv2.arcLength(cv2.approxPolyDP(contour, 10, True), True)
