"""Run the segmentation steps in order: breast, pectoral muscle, ROI and calcifications."""

import math
from dataclasses import replace

from mammoview.detection import calcification_clusters
from mammoview.errors import MammoviewError, RegionError
from mammoview.pipeline.crop_steps import build_crop_breast, build_crop_pectoral, get_crop_circle
from mammoview.pipeline.preset_steps import STEPS_BY_PRESET
from mammoview.segmentation.masks import apply_mask, circle_to_mask, compute_equivalent_circle
from mammoview.segmentation.paper import threshold_region
from mammoview.segmentation.pectoral.control_points import control_points_to_mask
from mammoview.segmentation.polygons import rasterize_polygon
from mammoview.segmentation.quality_checks import (
    get_breast_warning,
    get_implant_warning,
    get_pectoral_warning,
    get_region_warning,
)
from mammoview.segmentation.region import region_growing
from mammoview.segmentation.smoothing import apply_adaptive_median_filter
from mammoview.values import Array, Mask
from mammoview.values.calcifications import Calcifications
from mammoview.values.geometry import Circle, Point
from mammoview.values.image import WorkingImage
from mammoview.values.presets import Preset
from mammoview.values.segmentation import (
    Anatomy,
    BreastResult,
    CalcificationResult,
    PectoralResult,
    RegionMethod,
    RegionResult,
    Segmentation,
    SegmentationSettings,
)

PointOrCircle = Point | tuple[float, float, float]
"""A seed point (x, y) for region growing, or a circular ROI (x, y, radius)."""

_SEED_ON_IMPLANT_WARNING = (
    "The selected point lies on the implant, so the region and its matches may show only the implant."
)
_MAGNIFIED_VIEW_MODIFIERS = frozenset({"magnification", "spot compression"})
_DEFAULT_SETTINGS = SegmentationSettings()


def build_settings(image: WorkingImage, at: PointOrCircle | None, preset: Preset) -> SegmentationSettings:
    """Return settings on the working grid for `at`, which is in the stored file's pixels."""
    if at is None:
        return SegmentationSettings(preset=preset)
    x, y, *radius = at
    if radius and not 0 < radius[0] < float("inf"):
        raise MammoviewError(f"A radius must be a number above 0, not {radius[0]}.")
    circle = image.grid.circle_to_working(Circle(x, y, radius[0] if radius else 0))
    return SegmentationSettings(preset=preset, seed=(circle.x, circle.y), radius=circle.radius or None)


def segment_image(
    image: WorkingImage,
    settings: SegmentationSettings = _DEFAULT_SETTINGS,
    previous: Segmentation | None = None,
) -> Segmentation:
    """Run all segmentation steps on `image`.

    Steps whose settings are unchanged reuse their result from `previous`, which must be for the same image.
    The default ROI of a crop is its centered circle.
    Raises NoBreastError, and RegionError for a seed point or ROI outside the breast.
    """
    if previous and previous.settings.preset != settings.preset:
        previous = None
    if image.header.extent == "crop" and settings.seed is None:
        circle = get_crop_circle(image.grid.shape)
        is_automatic = settings.region_threshold is None and settings.region_method == "grow"
        settings = replace(
            settings, seed=(circle.x, circle.y), radius=circle.radius if is_automatic else None
        )

    def is_unchanged(*names: str) -> bool:
        return previous is not None and all(
            getattr(previous.settings, name) == getattr(settings, name) for name in names
        )

    if previous and is_unchanged("breast_threshold"):
        breast = previous.breast
    else:
        breast = _run_breast_step(image, settings, previous.breast if previous else None)
    if previous and is_unchanged("breast_threshold", "pectoral_threshold", "pectoral_edge"):
        pectoral, anatomy, smoothed = previous.pectoral, previous.anatomy, previous.smoothed_pixels
        previous_region = previous.calcifications.grown_region if previous.calcifications else previous.region
        reusable_region = previous_region if is_unchanged("seed", "region_method") else None
    else:
        pectoral = _run_pectoral_step(image, settings, breast, previous.pectoral if previous else None)
        anatomy = _build_anatomy(image, breast, pectoral)
        smoothed = apply_adaptive_median_filter(apply_mask(anatomy.pixels, anatomy.tissue))
        reusable_region = None
    region = _run_region_step(anatomy, settings, smoothed, reusable_region)
    if not STEPS_BY_PRESET[settings.preset].detects_calcifications:
        return Segmentation(settings, breast, pectoral, anatomy, smoothed, region)
    # Calcifications do not depend on the masks' settings, and detecting them again would slow every drag.
    calcifications = (
        previous.calcifications.in_breast
        if previous and previous.calcifications
        else calcification_clusters.detect_breast_calcifications(anatomy, image.high_resolution_pixels)
    )
    return Segmentation(
        settings,
        breast,
        pectoral,
        anatomy,
        smoothed,
        *_run_calcification_step(anatomy, settings, region, calcifications),
    )


def segment_anatomy(image: WorkingImage) -> Anatomy:
    """Segment the breast, the pectoral muscle and any implant with the default preset."""
    breast = _run_breast_step(image, _DEFAULT_SETTINGS, None)
    return _build_anatomy(image, breast, _run_pectoral_step(image, _DEFAULT_SETTINGS, breast, None))


def segment_region_at(
    anatomy: Anatomy,
    seed: Point,
    radius: float | None = None,
    *,
    method: RegionMethod = "grow",
    threshold: float | None = None,
    calcifications: Calcifications | None = None,
) -> RegionResult:
    """Return the ROI that `segment_image` produces for `seed` with the default preset.

    `seed` (x, y) and `radius` are in working-grid pixels. If the breast's `calcifications` are not passed,
    they are detected on the working grid.
    """
    settings = SegmentationSettings(
        seed=seed, radius=radius, region_method=method, region_threshold=threshold
    )
    grown_region = _run_region_step(anatomy, settings, None, None)
    return _run_calcification_step(
        anatomy,
        settings,
        grown_region,
        calcification_clusters.detect_breast_calcifications(anatomy)
        if calcifications is None
        else calcifications,
    )[0]


def _run_breast_step(
    image: WorkingImage, settings: SegmentationSettings, previous: BreastResult | None
) -> BreastResult:
    if image.header.extent == "crop":
        return build_crop_breast(image.pixels)
    segment_breast = STEPS_BY_PRESET[settings.preset].segment_breast
    result = segment_breast(
        image.pixels, image.header, threshold=settings.breast_threshold, previous=previous
    )
    quality_warnings = (
        get_breast_warning(result.mask, result.chest_wall),
        get_implant_warning(result.implant, image.header),
    )
    return replace(result, doubt=" ".join(filter(None, quality_warnings)) or None)


def _run_pectoral_step(
    image: WorkingImage,
    settings: SegmentationSettings,
    breast_result: BreastResult,
    previous: PectoralResult | None,
) -> PectoralResult:
    if image.header.extent == "crop":
        return build_crop_pectoral(image.pixels)
    threshold, view = settings.pectoral_threshold, image.header.view
    if view == "MLO" and _MAGNIFIED_VIEW_MODIFIERS.intersection(image.header.view_modifiers):
        view = None  # a magnified view may exclude the muscle
    segment_pectoral = STEPS_BY_PRESET[settings.preset].segment_pectoral
    result = segment_pectoral(image.pixels, breast_result, view=view, threshold=threshold, previous=previous)
    if settings.pectoral_edge is not None:
        return replace(
            result,
            mask=control_points_to_mask(settings.pectoral_edge, breast_result),
            edge=settings.pectoral_edge,
        )
    return replace(
        result,
        doubt=get_pectoral_warning(
            image.pixels, breast_result.mask, result.mask, breast_result.chest_wall, view
        ),
    )


def _build_anatomy(
    image: WorkingImage, breast_result: BreastResult, pectoral_result: PectoralResult
) -> Anatomy:
    pixels = apply_mask(image.pixels, breast_result.mask)
    return Anatomy(
        pixels,
        breast_result.mask,
        pectoral_result.mask,
        breast_result.chest_wall,
        breast_result.implant,
        image.high_resolution_pixels,
        image.header.extent,
    )


def _run_region_step(
    anatomy: Anatomy, settings: SegmentationSettings, smoothed: Array | None, previous: RegionResult | None
) -> RegionResult:
    tissue = anatomy.tissue
    if previous:
        seed = previous.seed
    elif settings.seed is not None:
        seed = settings.seed
    else:
        assert smoothed is not None
        seed = STEPS_BY_PRESET[settings.preset].find_default_seed(anatomy, smoothed)
    if not _contains_point(anatomy.breast, seed):
        raise RegionError("the selected point is not on the breast")
    on_implant = anatomy.implant is not None and _contains_point(anatomy.implant, seed)
    allowed_mask = (
        anatomy.breast if on_implant or anatomy.implant is None else anatomy.breast & ~anatomy.implant
    )
    if not _contains_point(tissue, seed):  # a lesion may overlie the muscle, or show through saline
        tissue, smoothed = allowed_mask, None
    threshold = settings.region_threshold
    if STEPS_BY_PRESET[settings.preset].grows_to_margin and settings.region_method == "grow":
        result = region_growing.grow_region(
            anatomy.pixels, tissue, seed, threshold=threshold, previous=previous
        )
    else:
        smoothed = (
            apply_adaptive_median_filter(apply_mask(anatomy.pixels, tissue)) if smoothed is None else smoothed
        )
        result = threshold_region.grow_region(
            smoothed, tissue, seed, method=settings.region_method, threshold=threshold, previous=previous
        )
    if settings.radius is None or settings.seed is None:
        quality_warning = (
            _SEED_ON_IMPLANT_WARNING
            if on_implant
            else get_region_warning(anatomy.pixels, anatomy.breast, result.mask)
        )
        return replace(result, doubt=quality_warning)
    if not 0 < settings.radius < math.inf:
        raise RegionError(f"the ROI radius must be positive and finite, got {settings.radius}")
    if settings.outline:
        mask = rasterize_polygon(settings.outline, tissue.shape) & allowed_mask
        if not mask.any():
            raise RegionError("the ROI outline is not on the breast")
        circle = compute_equivalent_circle(mask)
    else:
        circle = Circle(*seed, settings.radius)
        mask = circle_to_mask(circle, tissue.shape) & allowed_mask
    return replace(result, mask=mask, circle=circle, doubt=_SEED_ON_IMPLANT_WARNING if on_implant else None)


def _run_calcification_step(
    anatomy: Anatomy,
    settings: SegmentationSettings,
    grown_region: RegionResult,
    breast_calcifications: Calcifications,
) -> tuple[RegionResult, CalcificationResult]:
    """Return the final ROI and its calcifications.

    A seed point on a cluster makes the cluster's hull the ROI, unless the cluster lies in a mass or the user
    has set the ROI's radius, tolerance or method.
    """
    threshold = calcification_clusters.build_calcification_threshold(
        breast_calcifications, settings.calcification_threshold
    )
    calcifications = calcification_clusters.select_calcifications_in_mask(
        breast_calcifications.select_subset(breast_calcifications.strengths >= threshold.value),
        anatomy.breast,
    )
    is_user_defined = (
        settings.radius or settings.region_threshold is not None or settings.region_method != "grow"
    )
    cluster = calcification_clusters.find_cluster_at(calcifications, grown_region.seed)
    if (
        is_user_defined
        or len(cluster) < calcification_clusters.MIN_CLUSTER_SIZE
        or calcification_clusters.is_mass(anatomy, grown_region.mask)
    ):
        return grown_region, CalcificationResult(
            calcification_clusters.select_calcifications_in_mask(calcifications, grown_region.mask),
            threshold,
            False,
            breast_calcifications,
            grown_region,
        )
    mask = calcification_clusters.compute_cluster_mask(cluster, grown_region.seed, anatomy.breast)
    cluster_region = replace(grown_region, mask=mask, circle=compute_equivalent_circle(mask), doubt=None)
    return cluster_region, CalcificationResult(
        calcification_clusters.select_calcifications_in_mask(calcifications, mask),
        threshold,
        True,
        breast_calcifications,
        grown_region,
    )


def _contains_point(mask: Mask, point: Point) -> bool:
    if not all(map(math.isfinite, point)):
        return False
    x, y = round(point[0]), round(point[1])
    return 0 <= y < mask.shape[0] and 0 <= x < mask.shape[1] and bool(mask[y, x])
