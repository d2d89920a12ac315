"""The paper preset, compared with reference implementations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from skimage.filters import threshold_otsu

from mammoview.evaluation.mask_metrics import compute_dice
from mammoview.pipeline import segment_image
from mammoview.segmentation.histograms import compute_otsu_threshold, fit_adaptive_k_means, fit_fuzzy_c_means
from mammoview.segmentation.paper import threshold_region
from mammoview.segmentation.smoothing import apply_adaptive_median_filter
from mammoview.values.presets import PAPER_PRESET
from mammoview.values.segmentation import SegmentationSettings
from tests.segmentation.generated_images import generate_image
from tests.segmentation.reference_steps import (
    apply_reference_adaptive_median,
    compute_reference_contrast,
    find_reference_breast,
    segment_by_reference,
)

SHAPES = array_shapes(min_dims=2, max_dims=2, max_side=20)
FEW_LEVELS = st.sampled_from([0, 0, 1, 100, 101, 255])


@pytest.mark.slow
@pytest.mark.parametrize("side", "LR")
def test_the_preset_equals_direct_library_calls(side):
    image, _ = generate_image(2, side=side)
    result = segment_image(image, SegmentationSettings(preset=PAPER_PRESET))
    smoothed, roi = segment_by_reference(image.pixels)
    assert np.array_equal(result.breast.mask, find_reference_breast(image.pixels))
    assert np.array_equal(result.smoothed_pixels, smoothed)
    assert np.array_equal(result.region.mask, roi)


def test_the_preset_removes_the_label_and_finds_the_muscle():
    image, truth = generate_image(1)
    result = segment_image(image, SegmentationSettings(preset=PAPER_PRESET))
    assert result.breast.chest_wall == "left"
    assert not (result.breast.mask & truth.labels).any()
    assert compute_dice(result.breast.label_mask, truth.labels) > 0.7
    assert truth.pectoral[result.pectoral.mask].mean() > 0.9


@given(arrays(np.uint8, SHAPES, elements=FEW_LEVELS | st.integers(0, 255)))
def test_adaptive_median_equals_its_definition(pixels):
    assert np.array_equal(apply_adaptive_median_filter(pixels), apply_reference_adaptive_median(pixels))


def test_adaptive_median_removes_only_impulses():
    ramp = np.add.outer(np.arange(40), 2 * np.arange(40)).astype(np.uint8) + 20
    noisy = ramp.copy()
    noisy[5::7, 5::7], noisy[8::7, 8::7] = 255, 0
    error = np.abs(apply_adaptive_median_filter(noisy).astype(int) - ramp)[2:-2, 2:-2]
    assert error.max() <= 3
    assert (error == 0).mean() > 0.9


@pytest.mark.slow
@given(st.integers(0, 1000))
def test_otsu_and_contrast_equal_scikit_image(seed):
    random = np.random.default_rng(seed)
    pixels = random.normal(random.choice([60, 170], (24, 30)), 25).clip(0, 255).astype(np.uint8)
    assert compute_otsu_threshold(pixels) == threshold_otsu(pixels)
    assert threshold_region.compute_haralick_contrast(pixels) == pytest.approx(
        compute_reference_contrast(pixels)
    )


def test_clustering_finds_three_separate_groups():
    counts = np.zeros(256)
    counts[[39, 40, 41, 119, 120, 121, 209, 210, 211]] = 100
    assert fit_fuzzy_c_means(counts) == pytest.approx([40, 120, 210], abs=0.5)
    assert fit_adaptive_k_means(counts) == pytest.approx([40, 120, 210], abs=1.5)


@pytest.mark.parametrize(("noise", "tolerance"), [(2, 0.20), (15, 0.13)])
def test_contrast_determines_tolerance(noise, tolerance):
    pixels = np.random.default_rng(0).normal(120, noise, (60, 60)).astype(np.uint8)
    result = threshold_region.grow_region(pixels, np.ones((60, 60), bool), (30, 30))
    assert result.threshold.automatic_value == tolerance


@pytest.mark.parametrize("method", ["grow", "fixed", "otsu", "fuzzy"])
def test_each_method_segments_only_the_seeded_square(method):
    pixels = np.full((80, 80), 60, np.uint8)
    pixels[:, 70:] = 30
    pixels[10:30, 10:30] = pixels[45:65, 45:65] = 200
    result = threshold_region.grow_region(pixels, np.ones((80, 80), bool), (20, 20), method=method)
    assert result.mask[10:30, 10:30].all()
    assert result.mask.sum() == 400
