"""Threshold sliders and manual corrections."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mammoview.errors import NoBreastError
from mammoview.evaluation.mask_metrics import compute_dice
from mammoview.pipeline import get_step_masks, render_step_images, segment_image
from mammoview.segmentation.masks import compute_area_mm2
from mammoview.values.presets import DEFAULT_PRESET, PAPER_PRESET
from mammoview.values.segmentation import SegmentationSettings
from tests.segmentation.generated_images import find_center, generate_image

STEPS = ("breast", "pectoral", "region")
PRESETS = (DEFAULT_PRESET, PAPER_PRESET)


def segment_generated_image(preset=DEFAULT_PRESET, **options):
    image, truth = generate_image(**options)
    return image, segment_image(image, SegmentationSettings(preset=preset, seed=find_center(truth.lesion)))


def resegment(image, before, **changes):
    return segment_image(image, replace(before.settings, **changes), before)


def assert_masks_equal(first, second):
    for name, mask in get_step_masks(first).items():
        assert np.array_equal(mask, get_step_masks(second)[name]), name


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("preset", PRESETS)
def test_threshold_changes_its_mask_and_reuses_earlier_steps(preset, step):
    image, before = segment_generated_image(preset, density="dense")
    threshold = getattr(before, step).threshold
    assert threshold.min_value <= threshold.automatic_value == threshold.value < threshold.max_value
    assert threshold.histogram.shape == (256,)
    assert 0 <= threshold.histogram_offset + threshold.histogram_scale * threshold.value <= 255

    value = threshold.value + (threshold.max_value - threshold.value) / 2
    after = resegment(image, before, **{f"{step}_threshold": value})
    moved = getattr(after, step)
    assert (moved.threshold.value, moved.threshold.automatic_value) == (value, threshold.automatic_value)
    # Moving the threshold toward darker gray levels enlarges the mask.
    assert np.sign(moved.mask.sum() - getattr(before, step).mask.sum()) == -np.sign(threshold.histogram_scale)
    for earlier in STEPS[: STEPS.index(step)]:
        assert getattr(after, earlier) is getattr(before, earlier)
    assert_masks_equal(after, segment_image(image, after.settings))
    assert_masks_equal(resegment(image, after, **{f"{step}_threshold": threshold.automatic_value}), before)


@pytest.mark.slow
@settings(max_examples=20)
@given(st.sampled_from(PRESETS), st.sampled_from(["grow", "otsu", "fuzzy", "fixed"]), st.data())
def test_masks_are_nested_at_any_thresholds(preset, method, data):
    image, _ = generate_image()
    before = segment_image(image, SegmentationSettings(preset=preset, region_method=method))
    thresholds = {f"{step}_threshold": getattr(before, step).threshold for step in STEPS}
    values = {
        name: data.draw(st.floats(threshold.min_value, threshold.max_value))
        for name, threshold in thresholds.items()
    }
    try:
        after = resegment(image, before, **values)
    except NoBreastError:
        assert values["breast_threshold"] >= image.pixels.max()
        return
    assert after.region.mask.any()
    assert not ((after.region.mask | after.pectoral.mask) & ~after.breast.mask).any()
    assert not (after.breast.label_mask & after.breast.mask).any()


@pytest.mark.parametrize("preset", PRESETS)
def test_area_curve_predicts_region_area(preset):
    image, before = segment_generated_image(preset)
    region = before.region
    for value, area in list(zip(region.curve_thresholds, region.curve_areas_mm2, strict=True))[5::10]:
        mask = resegment(image, before, region_threshold=value).region.mask
        assert compute_area_mm2(mask) == pytest.approx(area, rel=0.15)


def test_warns_about_leaked_region():
    image, before = segment_generated_image(PAPER_PRESET)
    assert "leaked" in resegment(image, before, region_threshold=0.5).region.doubt


@pytest.mark.parametrize("side", "LR")
def test_control_points_move_pectoral_mask(side):
    image, before = segment_generated_image(side=side)
    assert (
        compute_dice(
            resegment(image, before, pectoral_edge=before.pectoral.edge).pectoral.mask, before.pectoral.mask
        )
        > 0.98
    )
    edge = list(before.pectoral.edge)
    x, y = edge[3] = edge[3][0] + (60 if side == "L" else -60), edge[3][1]
    after = resegment(image, before, pectoral_edge=tuple(edge))
    behind = round(y), round(x) + (-5 if side == "L" else 5)
    assert after.anatomy.pectoral[behind] and not before.anatomy.pectoral[behind]
    assert after.pectoral.edge == tuple(edge)


@pytest.mark.parametrize("preset", PRESETS)
def test_empty_edge_removes_pectoral_mask(preset):
    image, before = segment_generated_image(preset)
    after = resegment(image, before, pectoral_edge=())
    assert not after.anatomy.pectoral.any()
    assert after.pectoral.doubt is None
    assert_masks_equal(resegment(image, after, pectoral_edge=None), before)


def test_switching_preset_reuses_nothing():
    image, before = segment_generated_image()
    assert_masks_equal(
        resegment(image, before, preset=PAPER_PRESET), segment_generated_image(PAPER_PRESET)[1]
    )


def test_step_images_match_step_masks():
    image, result = segment_generated_image()
    original, labels_off, pectoral_off, smoothed, region = render_step_images(image, result).values()
    assert original[result.breast.label_mask].all() and not labels_off[result.breast.label_mask].any()
    assert labels_off[result.pectoral.mask].all() and not pectoral_off[result.pectoral.mask].any()
    assert 0 < np.abs(smoothed.astype(int) - pectoral_off).mean() < 2
    assert np.array_equal(region > 0, result.region.mask)


@pytest.mark.parametrize("name", ["pectoral_threshold", "region_threshold"])
@pytest.mark.parametrize("value", [-40, 300])
@pytest.mark.parametrize("preset", PRESETS)
def test_accepts_threshold_from_other_presets_range(preset, name, value):
    image, before = segment_generated_image(preset)
    assert resegment(image, before, **{name: value}).region.mask.any()
