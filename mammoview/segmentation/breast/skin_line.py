"""Segment the breast as the pixels above the local background that are connected to its core."""

from dataclasses import dataclass

import cv2
import numpy as np

from mammoview.errors import NoBreastError
from mammoview.segmentation.breast.artifacts import detect_lettering
from mammoview.segmentation.breast.implant import find_implant_outline
from mammoview.segmentation.breast.survey import COARSE_SPACING_MM, ImageSurvey, survey_image
from mammoview.segmentation.histograms import compute_histogram
from mammoview.segmentation.masks import (
    as_uint8,
    compute_bounding_box,
    compute_distance_transform,
    dilate_mask,
    fill_contours,
    open_mask,
    orient_chest_wall_left,
    paste_into_zeros,
    select_largest_component,
    select_marked_components,
)
from mammoview.values import Array, Mask
from mammoview.values.image import ImageHeader
from mammoview.values.segmentation import BreastResult, Threshold

SKIN_THRESHOLD_FRACTION = 0.01
"""The skin line's level above the background, as a fraction of dense tissue's brightness."""
MIN_BREAST_WIDTH_MM = 26.0
"""Narrower objects, such as tape, bars and scratches, are removed."""
MAX_NIPPLE_LENGTH_MM = 14.0
"""Narrow protrusions that end within this distance of the breast are retained."""
_OUTLINE_OPENING_RADIUS = 4
"""In working-grid pixels."""
_LABEL_HALO_MM, _PERIPHERY_WIDTH_MM = 15, 12
"""The width of a label's halo, and of the faint periphery outside the breast's core."""


@dataclass(frozen=True, eq=False)
class ForegroundMap:
    """The intermediate results that do not depend on the user's threshold."""

    survey: ImageSurvey
    intensity: Array
    """Gray levels above the background, on the coarse grid. Zero on labels and borders."""
    skin_edge_mask: Mask
    """On the working grid: False just outside a sharp skin line, which the coarse grid blurs."""


@dataclass(frozen=True, eq=False)
class AutomaticBreastMask:
    """The breast and implant masks at the automatic threshold, on the working grid."""

    foreground: ForegroundMap
    threshold: float
    mask: Mask
    implant: Mask | None


def segment_breast(
    pixels: Array,
    header: ImageHeader,
    *,
    threshold: float | None = None,
    previous: BreastResult | None = None,
) -> BreastResult:
    """Segment the breast, labels and implant in 8-bit `pixels` on the working grid.

    `threshold` is in gray levels above the local background. `previous` is a result for the same image, whose
    intermediate results are reused. Raises NoBreastError.
    """
    automatic = get_automatic_breast_mask(previous) if previous else _compute_automatic_mask(pixels, header)
    survey, mask, implant = automatic.foreground.survey, automatic.mask, automatic.implant
    value = automatic.threshold if threshold is None else threshold
    if value != automatic.threshold:
        mask = _threshold_foreground(automatic.foreground, value, pixels.shape)
        implant = implant & mask if implant is not None and implant[mask].any() else None

    background_level = float(np.median(survey.background[::8, ::8]))
    labels = (pixels > int(background_level + 0.1 * survey.brightness)) & ~dilate_mask(mask, 1)
    counts = previous.threshold.histogram if previous else compute_histogram(pixels[survey.box])
    max_threshold, unit = round(0.3 * survey.brightness), "grey levels above the background"
    threshold_info = Threshold(
        value, automatic.threshold, 0, max_threshold, counts, background_level, 1, "Threshold", unit
    )
    return BreastResult(mask, labels, survey.chest_wall, threshold_info, implant, cache=automatic)


def get_automatic_breast_mask(breast: BreastResult) -> AutomaticBreastMask:
    """Return the automatic mask cached in a result of `segment_breast`."""
    automatic: AutomaticBreastMask = breast.cache
    return automatic


def _compute_automatic_mask(pixels: Array, header: ImageHeader) -> AutomaticBreastMask:
    survey = survey_image(pixels, header)
    intensity = cv2.GaussianBlur(survey.image, (0, 0), 0.7) - survey.background
    edge_threshold = survey.background + 0.2 * (
        cv2.dilate(intensity, np.ones((3, 3))) - 0.15 * survey.brightness
    )
    skin_edge_mask = cv2.medianBlur(pixels[survey.box], 3) >= _upsample_to_box(edge_threshold, survey)
    if survey.has_clipped_fat:
        interior = ~dilate_mask(~survey.core_mask, 2)
        intensity[interior] = np.maximum(intensity[interior], survey.brightness)
        skin_edge_mask |= _upsample_to_box(255 * interior, survey) > 127
    foreground = ForegroundMap(
        survey, intensity * (survey.valid_mask & ~_detect_labels(survey)), skin_edge_mask
    )
    if survey.is_all_tissue:
        threshold, mask = 0.0, paste_into_zeros(np.ones(skin_edge_mask.shape, bool), survey.box, pixels.shape)
    else:
        threshold = max(SKIN_THRESHOLD_FRACTION * survey.brightness, 6 * survey.background_noise, 1.0)
        mask = _threshold_foreground(foreground, threshold, pixels.shape)
    return AutomaticBreastMask(
        foreground, threshold, mask, _segment_implant(survey, mask, header.has_implant)
    )


def _segment_implant(survey: ImageSurvey, breast: Mask, is_declared: bool) -> Mask | None:
    crop = orient_chest_wall_left(breast[survey.box], survey.chest_wall)
    coarse = cv2.resize(as_uint8(crop), survey.image.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    vertices = find_implant_outline(
        survey.image, coarse.view(bool), COARSE_SPACING_MM, is_declared=is_declared
    )
    if vertices is None:
        return None
    zoom = np.divide(crop.shape, coarse.shape)[::-1]
    polygon = ((vertices + 0.5) * zoom - 0.5).round().astype(np.int32)
    mask = fill_contours([polygon], crop.shape) & crop
    return (
        paste_into_zeros(orient_chest_wall_left(mask, survey.chest_wall), survey.box, breast.shape)
        if mask.any()
        else None
    )


def _detect_labels(survey: ImageSurvey) -> Mask:
    """Return a coarse mask of lettering and of the halo of large labels, which may overlap the periphery."""
    tissue = survey.core_mask.copy()
    tissue[:, : compute_bounding_box(survey.core_mask)[1].start + 3] = (
        True  # the muscle may be disconnected from the gland
    )
    letters = detect_lettering(
        (survey.image - survey.background) * survey.valid_mask,
        survey.brightness,
        tissue,
    )
    halo = (_compute_distance_mm(open_mask(letters | survey.plate_mask, 4)) < _LABEL_HALO_MM) & (
        _compute_distance_mm(survey.core_mask) > _PERIPHERY_WIDTH_MM
    )
    return (dilate_mask(letters, 2) | halo) & ~survey.core_mask


def _compute_distance_mm(mask: Mask) -> Array:
    return compute_distance_transform(mask) * COARSE_SPACING_MM


def _threshold_foreground(foreground: ForegroundMap, threshold: float, shape: tuple[int, ...]) -> Mask:
    survey, above_threshold = foreground.survey, foreground.intensity > threshold
    # Extend the breast under borders, or the opening would round off its corners there.
    under_border = dilate_mask(survey.core_mask, 10) & ~survey.valid_mask
    # Pad the far side with background, so that the opening removes a narrow strip along it.
    padded = np.pad(above_threshold | under_border, ((0, 0), (0, 1)))
    opened = open_mask(padded, round(MIN_BREAST_WIDTH_MM / 2 / COARSE_SPACING_MM))[:, :-1] & survey.valid_mask
    body = select_largest_component(
        select_marked_components(opened, survey.core_mask) | survey.core_mask & above_threshold
    )
    near_border = dilate_mask(~survey.valid_mask, 2)
    near_border[[0, -1]] = True
    protrusions = open_mask(above_threshold, 2) & ~body
    body |= protrusions & ~select_marked_components(
        protrusions, _compute_distance_mm(body) > np.where(near_border, 5, MAX_NIPPLE_LENGTH_MM)
    )
    blurred = cv2.GaussianBlur(body * np.float32(255), (0, 0), 1)
    mask = (_upsample_to_box(blurred, survey) > 127) & foreground.skin_edge_mask
    # Lossy compression leaves ringing beside a sharp skin line.
    mask = select_largest_component(
        open_mask(mask, _OUTLINE_OPENING_RADIUS) if survey.is_background_masked else mask
    )
    if not mask.any():
        raise NoBreastError(f"no breast was found: too few pixels exceed the threshold of {threshold:g}")
    return paste_into_zeros(mask, survey.box, shape)


def _upsample_to_box(coarse: Array, survey: ImageSurvey) -> Array:
    """Resample a coarse array to 8-bit values over the survey's box on the working grid."""
    rows, columns = survey.box
    levels = orient_chest_wall_left(np.clip(coarse, 0, 255).astype(np.uint8), survey.chest_wall)
    return cv2.resize(levels, (columns.stop - columns.start, rows.stop - rows.start))
