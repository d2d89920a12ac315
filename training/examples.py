"""Build augmented examples of masses, hard negatives, generated clusters and whole breasts."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from mammoview.models.dinov2 import crops
from mammoview.values import WORKING_SPACING_MM, Array, Mask
from training import calcifications
from training.augmentation import (
    augment_contrast,
    estimate_background,
    generate_noise,
    sample_log_uniform,
    sample_transform,
)
from training.dataset import MASS_ATTRIBUTES, MassImage

OUTPUT_NAMES = ("mass", "calcification", *MASS_ATTRIBUTES, "size")
"""The outputs of the ROI head. All are logits, except `size`, the log of the radius in cm."""
_CALCIFICATION_INDEX = OUTPUT_NAMES.index("calcification")


@dataclass(frozen=True, eq=False)
class RoiExample:
    """The inputs and targets of an ROI."""

    crops: tuple[Array, ...]
    """A crop for each of `CROP_SPECS`."""
    targets: Array
    """A value for each of `OUTPUT_NAMES`, NaN where unlabeled."""


@dataclass(frozen=True, eq=False)
class BreastExample:
    """The input and per-patch targets of a whole breast."""

    pixels: Array
    coverage: Array
    """(rows, columns): the fraction of each patch that is breast."""
    mass_targets: Array
    """(rows, columns): 1 at the mass's center, 0 away from it, and NaN on its margin."""
    candidate_coordinates: Array
    """(candidates, 2): the fractional (column, row) patch index of each candidate."""


def build_roi_example(
    rng: Generator,
    image: MassImage,
    point: Array | None,
    *,
    calcified: bool = False,
    overlay_image: MassImage | None = None,
) -> RoiExample:
    """Return an augmented example of normal tissue at `point`, or of the mass if that is None.

    `calcified` adds a generated cluster. Normal tissue from `overlay_image` is superimposed.
    """
    zoom = sample_log_uniform(rng, 0.8, 1.3) if rng.random() < 0.8 else sample_log_uniform(rng, 1.3, 1.9)
    targets = np.full(len(OUTPUT_NAMES), np.nan, np.float32)
    targets[:2] = point is None, calcified
    if point is None:
        point = image.center + rng.normal(0, 0.13 * image.radius + 4, 2)
        targets[2:] = *image.attributes, np.log(image.radius * zoom * WORKING_SPACING_MM / 10)
    else:
        point = point + rng.normal(0, 6, 2)
    neighborhood, inside = _extract_neighborhood(image, point, sample_transform(rng, zoom))
    if overlay_image:
        neighborhood += rng.uniform(0.2, 0.7) * _sample_texture(rng, overlay_image) * image.breast_range
    neighborhood = augment_contrast(rng, neighborhood, inside, digital_probability=0.3)
    detail_box = np.s_[(start := (len(neighborhood) - crops.DETAIL_CROP.width) // 2) : -start, start:-start]
    noise = sample_log_uniform(rng, 0.3, 3.0) * image.breast_range / 180
    neighborhood[detail_box] += noise * generate_noise(rng, neighborhood[detail_box].shape)
    if calcified or rng.random() < 0.15:
        noise_level = float(
            np.abs(neighborhood[detail_box] - cv2.GaussianBlur(neighborhood[detail_box], (0, 0), 2)).mean()
        )
        neighborhood[detail_box] += (
            _generate_calcifications(rng, calcified)
            * sample_log_uniform(rng, 4.5, 20)
            * max(noise_level, 1.1)
        )
    neighborhood = np.rint(neighborhood) * inside
    roi_crops = (
        crops.extract_crop(neighborhood, inside, spec, image.breast_range) for spec in crops.CROP_SPECS
    )
    return RoiExample(tuple(roi_crops), targets)


def build_breast_example(rng: Generator, image: MassImage) -> BreastExample:
    """Return the whole breast of `image` under a random transform and contrast."""
    transform = np.linalg.inv(sample_transform(rng, sample_log_uniform(rng, 0.85, 1.3), degrees=12))
    height, width = image.frame.pixels.shape
    corners = np.array([[0, 0], [width, 0], [0, height], [width, height]]) @ transform.T
    shift = rng.uniform(0, 30, 2) - corners.min(axis=0)
    size = tuple((corners.max(axis=0) + shift).astype(int).tolist())
    pixels, breast, tissue = (
        cv2.warpAffine(layer.view(np.uint8), np.column_stack([transform, shift]), size)
        for layer in (image.frame.pixels, image.frame.breast, image.frame.tissue)
    )
    pixels = augment_contrast(rng, pixels.astype(np.float32), breast > 0, digital_probability=0.2)
    windowed = crops.apply_window(
        crops.resample_whole_breast(pixels), *crops.compute_breast_window(pixels, tissue > 0)
    )
    coverage = crops.resample_whole_breast(breast, 1)
    center = crops.to_patch_coordinates(transform @ image.center + shift)
    radius = image.radius * np.sqrt(abs(np.linalg.det(transform))) * WORKING_SPACING_MM
    rows, columns = np.indices(coverage.shape)
    distances = (
        np.hypot(columns - center[0], rows - center[1]) * crops.PATCH_SIZE * crops.WHOLE_BREAST_SPACING_MM
    )
    mass_targets = np.where(
        distances <= max(0.6 * radius, 5), 1, np.where(distances > 1.2 * radius + 5, 0, np.nan)
    )
    candidates = crops.to_patch_coordinates(image.candidates.circles[:, :2] @ transform.T + shift)
    return BreastExample(windowed, coverage, mass_targets.astype(np.float32), candidates)


def clear_calcification_label(example: RoiExample) -> RoiExample:
    """Set the calcification target to NaN in place, for tissue that may hold unannotated ones."""
    example.targets[_CALCIFICATION_INDEX] = np.nan
    return example


def _extract_neighborhood(image: MassImage, point: Array, transform: Array) -> tuple[Array, Mask]:
    breast = crops.extract_neighborhood(image.frame.breast.view(np.uint8), point, transform)
    return crops.extract_neighborhood(image.frame.pixels, point, transform), breast > 0.5


def _sample_texture(rng: Generator, image: MassImage) -> Array:
    """Return high-pass normal tissue as a fraction of its breast's range. It adds as attenuation does."""
    points = image.candidates.circles[:, :2]
    normal_points = points[image.compute_distances(points) > image.radius + crops.DETAIL_CROP.width / 2]
    if not len(normal_points):
        return np.zeros(1, np.float32)
    neighborhood, inside = _extract_neighborhood(image, rng.choice(normal_points), sample_transform(rng, 1))
    interior_weights = np.clip(4 * cv2.blur(inside.astype(np.float32), (61, 61)) - 3, 0, 1)
    return (
        (neighborhood - estimate_background(neighborhood, inside, 6)) * interior_weights / image.breast_range
    )


def _generate_calcifications(rng: Generator, clustered: bool) -> Array:
    return (
        calcifications.generate_cluster(rng, crops.DETAIL_CROP.width)[0]
        if clustered
        else calcifications.generate_isolated(rng, crops.DETAIL_CROP.width)
    )
