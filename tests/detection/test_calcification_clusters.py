"""Calcification and cluster detection on generated images finer than the working grid."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist, pdist

from mammoview.detection.calcification_clusters import find_cluster_at
from mammoview.images.readers import mammogram_from_pixels
from mammoview.images.working_image import to_working_image
from mammoview.pipeline import segment_image
from mammoview.sources.synthetic import generate_image
from mammoview.values.calcifications import Calcifications
from mammoview.values.geometry import Orientation
from mammoview.values.image import ImageHeader
from mammoview.values.segmentation import SegmentationSettings

OFFSETS_MM = np.array([(-3, 0), (3, 0), (0, 2), (1, -2), (-1.5, -1.5), (0, 0), (1.5, 1), (-1.5, 1.2)])


def generate_cluster_image(spacing, *, finding="normal", orientation=None):
    """Return an image with a 6 mm cluster of eight 0.15 mm calcifications, and its working-grid center."""
    phantom, zoom = generate_image(31, finding=finding, density="fatty"), 0.2 / spacing
    center = np.argwhere(phantom.lesion if phantom.lesion.any() else phantom.breast & ~phantom.pectoral).mean(
        axis=0
    )[::-1]
    smooth = cv2.GaussianBlur(phantom.mammogram.pixels.astype(np.float32), (0, 0), 2)
    gray = cv2.resize(smooth, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    dots = np.zeros_like(gray)
    x, y = np.rint((center + OFFSETS_MM / 0.2 + 0.5) * zoom - 0.5).astype(int).T
    dots[y, x] = 1
    dots = cv2.GaussianBlur(dots, (0, 0), 0.09 / spacing)
    noise = np.random.default_rng(0).normal(0, 2.5, gray.shape) * (gray > 20)
    pixels = np.clip(gray + 22 * dots / dots.max() + noise, 0, 255).astype(np.uint8)
    orientation = orientation or Orientation()
    stored = mammogram_from_pixels(
        np.ascontiguousarray(orientation.revert_array(pixels)), ImageHeader("cluster", spacing_mm=spacing)
    )
    image = to_working_image(replace(stored, orientation=orientation))
    return image, tuple(center.tolist())


@pytest.fixture(scope="module")
def segmented_cluster():
    image, center = generate_cluster_image(0.1)
    return image, segment_image(image, SegmentationSettings(seed=center))


@pytest.mark.slow
@pytest.mark.parametrize(
    "spacing, orientation", [(0.1, Orientation()), (0.07, Orientation(True, True, False))]
)
def test_seed_on_cluster_outlines_it_and_locates_each_calcification(spacing, orientation):
    image, center = generate_cluster_image(spacing, orientation=orientation)
    result = segment_image(image, SegmentationSettings(seed=center))
    calcifications = result.calcifications.in_region
    assert (
        result.calcifications.is_cluster_outline
        and len(calcifications) == 8
        and calcifications.extent_mm == pytest.approx(6, abs=0.3)
    )
    assert cdist(calcifications.points, center + OFFSETS_MM / 0.2).min(axis=0).max() < 1
    assert result.region.circle.radius * 0.2 < 4.5


def test_raising_threshold_reduces_count_then_falls_back_to_grown_region(segmented_cluster):
    image, before = segmented_cluster
    strengths = np.sort(before.calcifications.in_region.strengths)
    fewer, empty = (
        segment_image(image, replace(before.settings, calcification_threshold=value), before)
        for value in (strengths[2], 99)
    )
    assert (len(fewer.calcifications.in_region), fewer.calcifications.is_cluster_outline) == (6, True)
    assert (len(empty.calcifications.in_region), empty.calcifications.is_cluster_outline) == (0, False)
    assert np.array_equal(empty.region.mask, before.calcifications.grown_region.mask)


def test_circular_roi_is_preserved_and_counts_calcifications(segmented_cluster):
    image, before = segmented_cluster
    circled = segment_image(image, replace(before.settings, radius=40), before)
    assert circled.region.circle.radius == 40 and len(circled.calcifications.in_region) == 8


def test_noise_is_not_a_cluster(segmented_cluster):
    image, before = segmented_cluster
    x, y = before.region.seed
    for offset_y in (-120, 120):
        assert not segment_image(
            image, SegmentationSettings(seed=(x, y + offset_y)), before
        ).calcifications.is_cluster_outline


@pytest.mark.slow
def test_calcified_mass_retains_its_outline():
    image, center = generate_cluster_image(0.1, finding="circumscribed")
    result = segment_image(image, SegmentationSettings(seed=center))
    assert not result.calcifications.is_cluster_outline and len(result.calcifications.in_region) >= 5


@given(st.integers(0, 10_000), st.integers(1, 80))
def test_cluster_equals_single_linkage_component(seed, count):
    points = np.random.default_rng(seed).uniform(0, 200, (count + 1, 2))
    labels = connected_components(cdist(points, points) <= 25)[1]
    cluster = find_cluster_at(Calcifications(points[1:], np.ones(count), np.ones(count)), tuple(points[0]))
    assert np.array_equal(cluster.points, points[1:][labels[1:] == labels[0]])
    assert cluster.extent_mm == pytest.approx(0.2 * pdist(cluster.points).max(initial=0), rel=0.006)
