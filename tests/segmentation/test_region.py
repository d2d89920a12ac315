"""Region growing from a seed point, and the default seed."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mammoview.detection.blobs import detect_bright_blobs
from mammoview.errors import RegionError
from mammoview.evaluation.mask_metrics import compute_dice
from mammoview.pipeline import segment_anatomy, segment_image, segment_region_at
from mammoview.segmentation.masks import circle_to_mask, compute_area_mm2
from mammoview.values.geometry import Circle
from mammoview.values.segmentation import SegmentationSettings
from tests.segmentation.generated_images import create_working_image, find_center, generate_image


@pytest.fixture(scope="module")
def anatomy():
    return segment_anatomy(generate_image()[0])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 5))
def test_segments_mass_regardless_of_seed_position(seed):
    image, truth = generate_image(seed, density="fatty")
    anatomy, (x, y) = segment_anatomy(image), find_center(truth.lesion)
    region = segment_region_at(anatomy, (x, y))
    assert compute_dice(region.mask, truth.lesion) > 0.85
    assert region.doubt is None
    for offset_x, offset_y in ((6, 0), (-4, 5), (0, -7)):
        assert compute_dice(segment_region_at(anatomy, (x + offset_x, y + offset_y)).mask, region.mask) > 0.95


@pytest.mark.slow
@given(st.floats(0, 1), st.none() | st.floats(0, 300))
def test_any_seed_gives_bounded_region_containing_it(anatomy, fraction, tolerance):
    rows, columns = np.nonzero(anatomy.breast)
    y, x = (int(axis[round(fraction * (len(rows) - 1))]) for axis in (rows, columns))
    region = segment_region_at(anatomy, (x, y), threshold=tolerance)
    assert region.mask[y, x]
    assert not (region.mask & ~anatomy.breast).any()
    assert compute_area_mm2(region.mask) < (2000 if tolerance is None else 7500)
    assert (np.diff(region.curve_areas_mm2) >= 0).all()


def test_a_region_that_follows_the_fibroglandular_disc_is_limited_and_has_a_warning():
    region = segment_image(generate_image()[0], SegmentationSettings(seed=(315, 707))).region
    assert 1950 < compute_area_mm2(region.mask) < 2000 and "leaked" in region.doubt


def test_a_circumscribed_mass_above_the_area_limit_is_outlined_whole():
    image, truth = generate_image(finding="normal", density="fatty")
    mass = circle_to_mask(Circle(*find_center(truth.breast & ~truth.pectoral), 150), image.pixels.shape)
    region = segment_region_at(
        segment_anatomy(create_working_image(0.75 * image.pixels + 60 * mass)), find_center(mass)
    )
    assert compute_area_mm2(region.mask) > 2500 and compute_dice(region.mask, mass) > 0.95


def test_segments_mass_overlying_pectoral():
    image, truth = generate_image(finding="normal")
    mass = circle_to_mask(Circle(*find_center(truth.pectoral), 25), image.pixels.shape)
    anatomy = segment_anatomy(create_working_image(0.85 * image.pixels + 30 * mass))
    assert anatomy.pectoral[mass].all()
    assert compute_dice(segment_region_at(anatomy, find_center(mass)).mask, mass) > 0.85


def test_warns_about_seed_on_uniform_tissue(anatomy):
    x, y = find_center(anatomy.breast)
    flat = circle_to_mask(Circle(x, y, 170), anatomy.pixels.shape) & anatomy.breast
    result = segment_image(
        create_working_image(np.where(flat, 130, anatomy.pixels)), SegmentationSettings(seed=(x, y))
    )
    assert "weak" in result.region.doubt


@pytest.mark.parametrize("seed", [(-5, 300), (1e9, 0), (float("nan"), 300), "beside the breast"])
def test_rejects_seed_outside_breast(anatomy, seed):
    with pytest.raises(RegionError, match="not on the breast"):
        segment_region_at(anatomy, (anatomy.pixels.shape[1] - 1, 0) if isinstance(seed, str) else seed)


def test_radius_gives_circular_roi(anatomy):
    x, y = find_center(anatomy.breast)
    region = segment_region_at(anatomy, (x, y), 40)
    assert region.circle == Circle(x, y, 40)
    assert region.mask.sum() == pytest.approx(np.pi * 40**2, rel=0.01)
    assert np.array_equal(segment_region_at(anatomy, (x, y), 1e6).mask, anatomy.breast)
    with pytest.raises(RegionError, match="radius"):
        segment_region_at(anatomy, (x, y), 0)


@pytest.mark.parametrize("method", ["grow", "otsu", "fuzzy", "fixed"])
def test_segment_region_at_equals_segment_image(anatomy, method):
    image, truth = generate_image()
    seed = find_center(truth.lesion)
    opened = segment_image(image, SegmentationSettings(seed=seed, region_method=method)).region
    assert np.array_equal(segment_region_at(anatomy, seed, method=method).mask, opened.mask)


def test_strongest_blob_is_the_mass_and_the_default_seed():
    image, truth = generate_image(2, density="fatty")
    result = segment_image(image)
    first, *others = detect_bright_blobs(result.anatomy, 4)
    assert truth.lesion[round(first.y), round(first.x)]
    assert result.region.seed == (first.x, first.y)
    assert len(others) == 3
    assert all(np.hypot(blob.x - first.x, blob.y - first.y) > first.radius for blob in others)
