"""Multiscale detection of bright blobs, without a model or a library."""

import cv2
import numpy as np

from mammoview.detection.search_mask import compute_search_mask
from mammoview.segmentation.masks import (
    apply_mask,
    compute_bounding_box,
    compute_distance_transform,
    downsample_image,
    get_disk_kernel,
)
from mammoview.values import WORKING_SPACING_MM, Array, Mask
from mammoview.values.geometry import Circle
from mammoview.values.segmentation import Anatomy

BLOB_RADII_MM = (4.0, 6.0, 9.0, 13.5)
_DOWNSAMPLE_FACTOR = 6
_COARSE_SPACING_MM = _DOWNSAMPLE_FACTOR * WORKING_SPACING_MM
_FULL_THICKNESS_DEPTH_PX = 60
"""The distance from the skin, in coarse pixels, beyond which breast thickness is constant."""
_EDGE_FALLOFF_MM, _SKIN_FALLOFF_MM = 6, 35
"""A blob's score is attenuated within these distances of the tissue boundary and of the skin."""


def detect_bright_blobs(anatomy: Anatomy, max_count: int) -> list[Circle]:
    """Return 1 to `max_count` blobs on the working grid, highest score first.

    Each is centered inside the search mask and outside the other blobs. The score is the smaller principal
    curvature of the blurred image, normalized for scale (Lindeberg 1998), so ridges and edges score 0.
    """
    tissue, search_mask = anatomy.tissue, compute_search_mask(anatomy)
    rows, columns = box = compute_bounding_box(tissue)
    image, weight = (
        downsample_image(apply_mask(anatomy.pixels[box], tissue[box]), _DOWNSAMPLE_FACTOR),
        downsample_image(tissue[box], _DOWNSAMPLE_FACTOR),
    )
    edge_distance_mm = (
        compute_distance_transform(np.pad(weight < 0.9, 1, constant_values=True))[1:-1, 1:-1]
        * _COARSE_SPACING_MM
    )
    air = downsample_image(anatomy.breast[box], _DOWNSAMPLE_FACTOR) < 0.5
    skin_distance_mm = (
        np.minimum(compute_distance_transform(air), _FULL_THICKNESS_DEPTH_PX) * _COARSE_SPACING_MM
    )

    gray = image / np.maximum(weight, 0.5)
    detrended = (image - _estimate_thickness_profile(gray, weight > 0.9, skin_distance_mm) * weight).astype(
        np.float32
    )
    strengths = np.stack(
        [_compute_blob_response(detrended, weight, radius / _COARSE_SPACING_MM) for radius in BLOB_RADII_MM]
    )
    # Skin folds, the nipple and the image border produce bright blobs that are seldom lesions.
    strength = (
        strengths.max(axis=0)
        * gray
        * np.minimum(edge_distance_mm / _EDGE_FALLOFF_MM, 1)
        * np.minimum(skin_distance_mm, _SKIN_FALLOFF_MM)
    )
    y, x = np.nonzero((strength >= cv2.dilate(strength, get_disk_kernel(3))) & (strength > 0))
    order = np.argsort(-strength[y, x], kind="stable")
    zoom_y, zoom_x = np.divide(tissue[box].shape, image.shape)
    blobs: list[Circle] = []
    for row, column in zip(y[order], x[order], strict=True):
        blob = Circle(
            float(columns.start + (column + 0.5) * zoom_x - 0.5),
            float(rows.start + (row + 0.5) * zoom_y - 0.5),
            BLOB_RADII_MM[int(strengths[:, row, column].argmax())] / WORKING_SPACING_MM,
        )
        separations = (
            np.hypot(blob.x - other.x, blob.y - other.y) > max(blob.radius, other.radius) for other in blobs
        )
        if all(separations) and search_mask[round(blob.y), round(blob.x)]:
            blobs.append(blob)
        if len(blobs) >= max_count:
            break
    if not blobs:
        innermost_point = cv2.minMaxLoc(compute_distance_transform(~search_mask))[3]
        blobs.append(Circle(innermost_point[0], innermost_point[1], BLOB_RADII_MM[0] / WORKING_SPACING_MM))
    return blobs[:max_count]


def _estimate_thickness_profile(gray: Array, inside: Mask, skin_distance_mm: Array) -> Array:
    """Return the mean gray level at each pixel's distance from the skin, where the breast thins."""
    depths, bin_count = skin_distance_mm / _COARSE_SPACING_MM, _FULL_THICKNESS_DEPTH_PX + 1
    bins = depths[inside].astype(int)
    means = np.bincount(bins, gray[inside], bin_count) / np.maximum(np.bincount(bins, minlength=bin_count), 1)
    return np.interp(depths, np.arange(bin_count) + 0.5, np.maximum.accumulate(means))


def _compute_blob_response(image: Array, weight: Array, radius: float) -> Array:
    """Return the smaller principal curvature, in gray levels, at the scale of a disk of `radius` pixels."""
    sigma = radius / 2**0.5
    blurred = cv2.GaussianBlur(image, (0, 0), sigma) / np.maximum(
        cv2.GaussianBlur(weight, (0, 0), sigma), 1e-3
    )
    xx, yy, xy = (cv2.Sobel(blurred, cv2.CV_32F, dx, dy) / 4 for dx, dy in ((2, 0), (0, 2), (1, 1)))
    return sigma**2 * (-(xx + yy) / 2 - np.hypot((xx - yy) / 2, xy))
