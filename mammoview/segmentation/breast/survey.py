"""Coarse analysis of an image: presence of a breast, chest wall side and background level."""

from dataclasses import dataclass

import cv2
import numpy as np

from mammoview.errors import NoBreastError
from mammoview.segmentation.breast.artifacts import compute_border_interior_mask, detect_opaque_plates
from mammoview.segmentation.breast.clipped_fat import find_clipped_body
from mammoview.segmentation.breast.plausibility import (
    is_rectangle,
    require_breast_condition,
    validate_breast,
    validate_tissue_field,
    validate_tissue_texture,
)
from mammoview.segmentation.breast.tissue_field import MIN_AIR_FRACTION, find_tissue_field
from mammoview.segmentation.histograms import (
    GRAY_LEVELS,
    compute_histogram,
    compute_otsu_threshold,
    compute_quantile,
)
from mammoview.segmentation.masks import (
    BoundingBox,
    compute_bounding_box,
    dilate_mask,
    downsample_image,
    get_disk_kernel,
    open_mask,
    orient_chest_wall_left,
    select_largest_component,
    select_marked_components,
)
from mammoview.values import WORKING_SPACING_MM, Array, Mask
from mammoview.values.image import ImageHeader
from mammoview.values.segmentation import ChestWall

DOWNSAMPLE_FACTOR = 4
COARSE_SPACING_MM = DOWNSAMPLE_FACTOR * WORKING_SPACING_MM
_MIN_BREAST_AREA_MM2 = 1200
_MIN_BRIGHTNESS = 8
_CORE_THRESHOLD_FRACTION = 0.2
"""A fraction of the brightness that film fog, tape and flare do not reach."""
_OPAQUE_RADIUS_MM = 15
_MIN_SKIN_STEP_FRACTION = 0.24
"""The step within 2 mm of the air, as a fraction of the breast's median. Scanned film has less."""


@dataclass(frozen=True, eq=False)
class ImageSurvey:
    """The result of `survey_image`. Arrays cover `box` at `COARSE_SPACING_MM`, with the chest wall on the
    left.
    """

    box: BoundingBox
    """The image without its padding, on the working grid."""
    chest_wall: ChestWall
    image: Array
    background: Array
    valid_mask: Mask
    """False on scanner borders and opaque labels."""
    plate_mask: Mask
    core_mask: Mask
    """The pixels that are certainly breast."""
    brightness: float
    """Dense tissue's level above the background. Thresholds scale with it, to be window-invariant."""
    background_noise: float
    """The median absolute deviation of the background from its local level."""
    is_background_masked: bool = False
    """Whether a digital unit has zeroed the air, so there is no fog, border or flare."""
    is_all_tissue: bool = False
    """Whether tissue fills `box`, with no skin line."""
    has_clipped_fat: bool = False
    """Whether `core_mask` includes fat that is as black as the air."""


def survey_image(pixels: Array, header: ImageHeader) -> ImageSurvey:
    """Locate and validate the breast in 8-bit `pixels` on the working grid. Raises NoBreastError."""
    min_level = int(pixels.min())
    box = compute_bounding_box(cv2.erode(pixels, np.ones((3, 3))) > min_level, margin=1)
    require_breast_condition(
        _is_large_enough(pixels[box]), "the image is blank or contains only small objects"
    )
    image = downsample_image(pixels[box], DOWNSAMPLE_FACTOR)
    # Only a mammography unit writes these attributes.
    is_from_modality = bool(header.view_modifiers or (header.instance_uid and header.view))
    field = find_tissue_field(image)
    if field is not None:
        return _survey_tissue_field(pixels, _upscale_box(field, box, image.shape), is_from_modality)
    try:
        body = _find_premasked_body(image, min_level)
        return _survey_breast(pixels, box, image, body, min_level, is_from_modality)
    except NoBreastError:
        # Fat that is clipped to black fragments the outline. The restored outline must pass the same checks.
        body = find_clipped_body(image, min_level, COARSE_SPACING_MM)
        if body is None or is_rectangle(body):
            raise
    return _survey_breast(pixels, box, image, body, min_level, is_from_modality, has_clipped_fat=True)


def _survey_breast(
    pixels: Array,
    box: BoundingBox,
    image: Array,
    premasked_body: Mask | None,
    min_level: int,
    is_from_modality: bool,
    *,
    has_clipped_fat: bool = False,
) -> ImageSurvey:
    gray = _exclude_opaque_pixels(image.astype(np.uint8))
    otsu_threshold = compute_otsu_threshold(gray)
    dense_level = compute_quantile(np.where(otsu_threshold < GRAY_LEVELS, compute_histogram(gray), 0), 0.75)
    smoothed = cv2.GaussianBlur(image, (0, 0), 1.2 / COARSE_SPACING_MM)
    if premasked_body is None:
        samples = _select_background_samples(smoothed, otsu_threshold, min_level, dense_level)
        level = float(np.median(smoothed[samples])) if samples.any() else float(min_level)
    else:
        samples, level = ~premasked_body, float(min_level)
    brightness = dense_level - level
    require_breast_condition(
        brightness >= _MIN_BRIGHTNESS,
        f"the contrast is {brightness:.0f} grey levels, below the minimum of {_MIN_BRIGHTNESS}",
    )

    if premasked_body is None:
        inside = compute_border_interior_mask(image, COARSE_SPACING_MM, brightness)
        foreground = (image - level) * inside
        plates, bright = (
            detect_opaque_plates(foreground, brightness, foreground < 0.1 * brightness),
            foreground > _CORE_THRESHOLD_FRACTION * brightness,
        )
    else:
        inside, bright = np.ones(image.shape, bool), premasked_body
        plates = detect_opaque_plates(image - level, brightness, ~premasked_body)
    inside &= ~plates
    core = select_largest_component(open_mask(bright & inside, round(4 / COARSE_SPACING_MM)))
    # A spot magnification of a small breast shows little of it.
    min_area_mm2 = _MIN_BREAST_AREA_MM2 / (3 if is_from_modality else 1)
    require_breast_condition(
        core.sum() * COARSE_SPACING_MM**2 >= min_area_mm2, "the image contains only labels or small objects"
    )

    if premasked_body is None:
        near_level = inside & ~dilate_mask(core, 2) & (np.abs(smoothed - level) < 0.06 * brightness)
        background, noise = _estimate_background(smoothed, samples & near_level, level, brightness)
    else:
        background, noise = np.full_like(image, level), 0.0
    # With a narrow window, fat is nearly black and the core contains only the gland.
    above_background = open_mask(
        (image > background + 0.03 * brightness) & inside, round(7 / COARSE_SPACING_MM)
    )
    extent = select_marked_components(above_background, core) | core
    if is_rectangle(core) or (samples & ~core).mean() < MIN_AIR_FRACTION:
        return _survey_tissue_field(
            pixels, _upscale_box(compute_bounding_box(extent), box, image.shape), is_from_modality
        )
    validate_tissue_texture(pixels[box], image, core, brightness)
    validate_breast((image - level) / brightness, core, extent, inside, is_from_modality=is_from_modality)

    weights = 1.0 if has_clipped_fat else np.clip(image - background, 0, None) ** 0.5
    chest_wall = _find_chest_wall(weights * extent)
    image, background, inside, plates, core = (
        orient_chest_wall_left(array, chest_wall) for array in (image, background, inside, plates, core)
    )
    return ImageSurvey(
        box,
        chest_wall,
        image,
        background,
        inside,
        plates,
        core,
        brightness,
        noise,
        premasked_body is not None,
        has_clipped_fat=has_clipped_fat,
    )


def _survey_tissue_field(pixels: Array, box: BoundingBox, is_from_modality: bool) -> ImageSurvey:
    require_breast_condition(_is_large_enough(pixels[box]), "the image contains only labels or small objects")
    image = downsample_image(pixels[box], DOWNSAMPLE_FACTOR)
    brightness, full_mask = float(np.percentile(image, 90)), np.ones(image.shape, bool)
    require_breast_condition(
        brightness >= _MIN_BRIGHTNESS,
        f"the contrast is {brightness:.0f} grey levels, below the minimum of {_MIN_BRIGHTNESS}",
    )
    validate_tissue_texture(pixels[box], image, full_mask, brightness)
    validate_tissue_field(image / brightness, is_from_modality=is_from_modality)
    chest_wall = _find_chest_wall(image + 1)
    image, background = orient_chest_wall_left(image, chest_wall), np.zeros_like(image)
    return ImageSurvey(
        box,
        chest_wall,
        image,
        background,
        full_mask,
        ~full_mask,
        full_mask,
        brightness,
        0,
        is_all_tissue=True,
    )


def _exclude_opaque_pixels(gray: Array) -> Array:
    """Return the pixel values outside any large white object, which would bias Otsu's threshold."""
    opaque = open_mask(gray >= int(gray.max()) - 5, round(_OPAQUE_RADIUS_MM / COARSE_SPACING_MM))
    return gray[~opaque] if 0 < opaque.mean() < 0.3 else gray


def _is_large_enough(content: Array) -> bool:
    return bool(content.size * WORKING_SPACING_MM**2 >= _MIN_BREAST_AREA_MM2 and min(content.shape) >= 50)


def _upscale_box(coarse: BoundingBox, box: BoundingBox, shape: tuple[int, ...]) -> BoundingBox:
    """Convert `coarse`, a box on a grid of `shape` that covers `box`, to the working grid."""

    def upscale_axis(axis: int) -> slice:
        start, zoom = box[axis].start, (box[axis].stop - box[axis].start) / shape[axis]
        return slice(start + round(coarse[axis].start * zoom), start + round(coarse[axis].stop * zoom))

    return upscale_axis(0), upscale_axis(1)


def _find_premasked_body(image: Array, min_level: int) -> Mask | None:
    """Return the body mask if a digital unit has zeroed the air, leaving a step at the skin, else None.

    Everything inside that step is the patient, however dark and uniform.
    """
    body = select_largest_component(open_mask(image > min_level + 2, 3))
    air, skin = ~dilate_mask(body, 2), body & dilate_mask(~body, 2)
    if not (skin.any() and air.any()) or is_rectangle(body) or (image[air] < min_level + 1).mean() < 0.9:
        return None
    step = np.percentile(cv2.dilate(image, get_disk_kernel(1))[skin], 25) - min_level
    return (
        body
        if step > max(_MIN_SKIN_STEP_FRACTION * (np.median(image[body]) - min_level), _MIN_BRIGHTNESS)
        else None
    )


def _select_background_samples(
    smoothed: Array, otsu_threshold: int, min_level: int, dense_level: int
) -> Mask:
    """Return a mask of dark, flat pixels, excluding padding, which may be darker than the air."""
    slope = cv2.magnitude(cv2.Sobel(smoothed, -1, 1, 0), cv2.Sobel(smoothed, -1, 0, 1)) / (
        8 * COARSE_SPACING_MM
    )
    samples = (smoothed <= otsu_threshold + 1) & (slope < 0.002 * (dense_level - min_level))
    empty = smoothed < min_level + 0.05
    unpadded_samples = samples & (empty.mean(axis=0) < 0.8) & (empty.mean(axis=1) < 0.8)[:, None]
    return unpadded_samples if unpadded_samples.sum() > 0.1 * samples.sum() else samples


def _estimate_background(
    smoothed: Array, samples: Mask, level: float, brightness: float
) -> tuple[Array, float]:
    """Return the background level at every pixel, and the background noise."""
    residual = smoothed - _interpolate_samples(smoothed, samples, level)
    noise = float(np.median(np.abs(residual[samples]))) if samples.any() else 0.0
    # A faint nipple is also flat, but is slightly brighter than the surrounding background.
    outliers = dilate_mask(samples & (residual > max(0.003 * brightness, 2 * noise)), 1)
    return _interpolate_samples(smoothed, samples & ~outliers, level), noise


def _interpolate_samples(image: Array, samples: Mask, level: float) -> Array:
    """Interpolate the samples over the whole image by normalized convolution at two scales."""
    weight = samples.astype(np.float32)
    stacked = cv2.merge([(image - level) * weight, weight])
    downsampled = cv2.resize(stacked, (len(image.T) // 4, len(image) // 4), interpolation=cv2.INTER_AREA)
    near, far = (
        cv2.GaussianBlur(downsampled, (0, 0), sigma_mm / (4 * COARSE_SPACING_MM)) for sigma_mm in (6, 20)
    )
    sums = near + 0.02 * far
    return level + cv2.resize(sums[..., 0] / (sums[..., 1] + 1e-5), image.shape[::-1])


def _find_chest_wall(tissue: Array) -> ChestWall:
    """Return the side with more tissue or, if the sides are similar, with more tissue at the top."""
    heights = np.count_nonzero(tissue, axis=0)
    crop = tissue[
        compute_bounding_box((tissue > 0) & (heights > heights.max() / 5))
    ]  # tape may extend to either side
    band = max(crop.shape[1] // 8, 1)
    left, right = crop[:, :band].sum(axis=1), crop[:, -band:].sum(axis=1)
    if abs(left.sum() - right.sum()) < 0.15 * (left.sum() + right.sum()):
        left, right = left[: len(crop) // 6], right[: len(crop) // 6]
    return "left" if left.sum() >= right.sum() else "right"
