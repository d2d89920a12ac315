"""The implementation of each segmentation step under each preset."""

from collections.abc import Callable
from dataclasses import dataclass

from mammoview.detection.blobs import detect_bright_blobs
from mammoview.segmentation.breast import skin_line
from mammoview.segmentation.paper import kmeans_pectoral, otsu_breast, threshold_region
from mammoview.segmentation.pectoral import muscle_mask
from mammoview.values import Array
from mammoview.values.geometry import Point
from mammoview.values.presets import DEFAULT_PRESET, PAPER_PRESET
from mammoview.values.segmentation import Anatomy, BreastResult, PectoralResult


@dataclass(frozen=True)
class PresetSteps:
    """The step functions and options of a preset."""

    segment_breast: Callable[..., BreastResult]
    segment_pectoral: Callable[..., PectoralResult]
    find_default_seed: Callable[[Anatomy, Array], Point]
    """Returns the seed point when the user has selected none, from the anatomy and the smoothed image."""
    grows_to_margin: bool
    """Whether region growing stops at the lesion's margin, rather than at a gray-level tolerance from the
    seed.
    """
    detects_calcifications: bool


def _seed_at_brightest_blob(anatomy: Anatomy, smoothed: Array) -> Point:
    blob = detect_bright_blobs(anatomy, 1)[0]
    return blob.x, blob.y


def _seed_at_brightest_pixel(anatomy: Anatomy, smoothed: Array) -> Point:
    return threshold_region.find_brightest_pixel(smoothed, anatomy.tissue)


def _segment_paper_pectoral(
    pixels: Array, breast: BreastResult, *, threshold: float | None, **unused: object
) -> PectoralResult:
    return kmeans_pectoral.segment_pectoral(pixels, breast, threshold=threshold)


STEPS_BY_PRESET = {
    DEFAULT_PRESET: PresetSteps(
        skin_line.segment_breast,
        muscle_mask.segment_pectoral,
        _seed_at_brightest_blob,
        grows_to_margin=True,
        detects_calcifications=True,
    ),
    PAPER_PRESET: PresetSteps(
        otsu_breast.segment_breast,
        _segment_paper_pectoral,
        _seed_at_brightest_pixel,
        grows_to_margin=False,
        detects_calcifications=False,
    ),
}
