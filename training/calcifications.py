"""Generate calcifications, since the training images have only masses."""

import cv2
import numpy as np
from numpy.random import Generator

from mammoview.values import WORKING_SPACING_MM, Array
from training.augmentation import sample_log_uniform

_OVERSAMPLING = 3
"""Calcifications are drawn on a grid this much finer, and then averaged as a detector would."""


def generate_cluster(rng: Generator, width: int) -> tuple[Array, float]:
    """Return a square of `width` working pixels with a centered cluster, and the cluster's radius.

    Intensities are scaled so that the third brightest peak is at most 1.
    """
    radius = sample_log_uniform(rng, 2, 13) / WORKING_SPACING_MM
    count = round(
        sample_log_uniform(rng, 5, 16) * max(radius * WORKING_SPACING_MM / 4, 1) ** rng.uniform(0.5, 1.5)
    )
    angle, axis_ratio = rng.uniform(0, np.pi), rng.uniform(0.4, 1)
    transform = np.array(
        [[np.cos(angle), np.sin(angle)], [-np.sin(angle) * axis_ratio, np.cos(angle) * axis_ratio]]
    )
    # Calcifications form groups along ducts.
    group_centers = rng.normal(0, 0.4, (rng.integers(2, 8), 2))
    offsets = (rng.choice(group_centers, count) + rng.normal(0, 0.3, (count, 2))) @ transform * radius
    return _render_calcifications(rng, offsets - offsets.mean(axis=0), width), radius


def generate_isolated(rng: Generator, width: int) -> Array:
    """Return a square with one or two isolated dots, like dust or scattered benign calcifications."""
    offsets = np.vstack([rng.normal(0, 10, 2), rng.uniform(-width / 2, width / 2, 2)])
    return _render_calcifications(rng, offsets[: rng.integers(1, 3)], width)


def _render_calcifications(rng: Generator, offsets: Array, width: int) -> Array:
    canvas = np.zeros((width * _OVERSAMPLING, width * _OVERSAMPLING), np.float32)
    median_size_mm, linear_probability = sample_log_uniform(rng, 0.22, 0.65), rng.choice([0.05, 0.15, 0.4])
    for offset in offsets:
        size = rng.lognormal(0, 0.3)
        thickness = median_size_mm * size / WORKING_SPACING_MM * _OVERSAMPLING
        step = thickness * (0.9 if rng.random() < linear_probability else 0.3)
        path = (offset + width / 2) * _OVERSAMPLING + rng.normal(0, step, (3, 2)).cumsum(axis=0)
        brightness = min(size * rng.lognormal(-0.3, 0.3), 1.6)
        cv2.polylines(canvas, [path.astype(np.int32)], False, brightness, max(round(thickness * 0.8), 1))
    coarse = cv2.resize(canvas, (width, width), interpolation=cv2.INTER_AREA)
    blurred = cv2.GaussianBlur(coarse, (0, 0), rng.uniform(0.35, 0.9))
    peaks = np.sort(blurred[blurred == cv2.dilate(blurred, np.ones((3, 3), np.uint8))])[-3:]
    return np.minimum(blurred / max(float(peaks[0]), 0.4 * float(peaks[-1]), 1e-3), 2)
