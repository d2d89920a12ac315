"""Implants, images without a skin line, inverted images and the search mask."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from mammoview.detection.blobs import detect_bright_blobs
from mammoview.detection.search_mask import compute_search_mask
from mammoview.evaluation.mask_metrics import compute_dice
from mammoview.images.polarity import is_negative_image
from mammoview.pipeline import MASK_NAMES, get_step_masks, segment_anatomy, segment_image, write_masks
from mammoview.segmentation.masks import compute_distance_transform, dilate_mask
from mammoview.values.segmentation import Anatomy, SegmentationSettings
from tests.segmentation.generated_images import create_working_image, find_center, generate_image

MODALITY_HEADER = {"view": "MLO", "instance_uid": "2.25.1"}


def generate_implant_image(gain, **header):
    image, truth = generate_image(labels=False)
    y, x = np.indices(image.pixels.shape)
    thickness = np.clip(1 - ((y - 600) / 200) ** 2 - (x / 220) ** 2, 0, 1) ** 0.25
    return create_working_image(0.65 * image.pixels + gain * thickness, **header), truth, thickness > 0


@pytest.mark.parametrize("gain", [500, 90], ids=["silicone", "saline"])
@pytest.mark.parametrize("flip", [np.asarray, np.fliplr], ids=["left", "right"])
def test_segments_implant_and_retains_anterior_tissue(gain, flip):
    image, truth, implant = generate_implant_image(gain)
    result = segment_image(create_working_image(flip(image.pixels)))
    anatomy, implant = result.anatomy, flip(implant)
    assert compute_dice(anatomy.implant, implant) > 0.95
    assert anatomy.tissue[implant].mean() < 0.005
    assert compute_dice(anatomy.tissue, flip(truth.breast & ~truth.pectoral) & ~implant) > 0.96
    clearance = compute_distance_transform(implant)
    assert min(clearance[round(blob.y), round(blob.x)] for blob in detect_bright_blobs(anatomy, 10)) > 20
    assert "taken for an implant" in result.breast.doubt


def test_implant_touching_skin_is_not_a_label():
    image, truth = generate_image(labels=False)
    y, x = np.indices(image.pixels.shape)
    implant = np.hypot(x, y - np.flatnonzero(truth.breast[:, 100]).max() + 170) < 230
    anatomy = segment_anatomy(
        create_working_image(np.where(implant, 255, 0.65 * image.pixels), has_implant=True)
    )
    assert compute_dice(anatomy.implant, implant) > 0.93


def test_warns_only_if_header_disagrees_about_implant():
    assert segment_image(generate_implant_image(500, has_implant=True)[0]).breast.doubt is None
    without_implant = generate_image()[0].pixels
    assert (
        "none was found"
        in segment_image(create_working_image(without_implant, has_implant=True)).breast.doubt
    )
    assert (
        segment_image(
            create_working_image(without_implant, has_implant=True, view_modifiers=("implant displaced",))
        ).breast.doubt
        is None
    )


def test_chest_wall_mass_is_searchable_and_not_an_implant():
    image, _ = generate_image(view="CC", density="fatty")
    y, x = np.indices(image.pixels.shape)
    mass = cv2.GaussianBlur((np.hypot(x - 20, y - 520) < 90) * 90.0, (0, 0), 3)
    anatomy = segment_anatomy(create_working_image(image.pixels + mass))
    assert anatomy.implant is None
    assert compute_search_mask(anatomy)[520, 20]


@pytest.mark.parametrize("radius", [None, 60])
def test_seed_on_implant_warns_and_adjacent_roi_excludes_implant(radius):
    image, _, implant = generate_implant_image(500, has_implant=True)
    on_implant = segment_image(image, SegmentationSettings(seed=find_center(implant), radius=radius))
    assert any("lies on the implant" in warning for warning in on_implant.quality_warnings)
    beside_implant = segment_image(image, SegmentationSettings(seed=(245, 600), radius=radius), on_implant)
    assert not (beside_implant.region.mask & beside_implant.anatomy.implant).any()


@pytest.mark.slow
def test_writes_implant_mask_only_if_detected(tmp_path):
    for image, names in (
        (generate_implant_image(500)[0], {*MASK_NAMES, "implant"}),
        (generate_image()[0], set(MASK_NAMES)),
    ):
        result = segment_image(image)
        write_masks(tmp_path, image, result)
        assert {path.stem for path in tmp_path.iterdir()} == get_step_masks(result).keys() == names


def generate_tile():
    return cv2.resize(
        generate_image()[0].pixels[450:800, 20:280], None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC
    )


@pytest.mark.parametrize("surround", [None, 0, 20, 255])
def test_tile_or_collimated_field_is_all_tissue(surround):
    margins = ((0, 0), (0, 0)) if surround is None else ((150, 150), (0, 250))
    pixels = np.pad(generate_tile(), margins, constant_values=surround or 0)
    result = segment_image(create_working_image(pixels, **MODALITY_HEADER))
    assert not is_negative_image(pixels)
    assert compute_dice(result.anatomy.tissue, np.pad(np.ones(generate_tile().shape, bool), margins)) > 0.985
    assert result.pectoral.edge == () and result.pectoral.doubt is None
    assert "whole field" in result.breast.doubt


def test_digital_breast_includes_dark_fat_and_bright_chest_wall():
    image, truth = generate_image(labels=False)
    depth = compute_distance_transform(~truth.breast)
    pixels = np.where(depth < 60, 60, image.pixels.clip(60)) * truth.breast
    pixels[:, :30] = 240 * truth.breast[:, :30]
    assert compute_dice(segment_anatomy(create_working_image(pixels)).breast, truth.breast) > 0.993


@pytest.mark.parametrize("name", ["abdomen", "paddle", "skin fold"])
def test_search_mask_excludes_artifacts(name):
    image, truth = generate_image(labels=False, density="fatty")
    pixels, breast = np.pad(image.pixels, ((0, 250), (0, 0))), np.pad(truth.breast, ((0, 250), (0, 0)))
    artifact = np.zeros(pixels.shape, np.uint8)
    if name == "abdomen":
        fold = np.flatnonzero(breast[:, 40]).max()
        cv2.fillPoly(
            artifact, [np.array([(0, fold), (40, fold + 20), (150, len(artifact)), (0, len(artifact))])], 1
        )
        pixels = np.where(artifact, 170, pixels)
    elif name == "paddle":
        pixels = np.where(cv2.line(artifact, (0, 750), (700, 750), 1, 24), 255, pixels)
    else:
        cv2.line(artifact, (60, 700), (220, 860), 1, 8)
        pixels = (pixels + cv2.GaussianBlur(artifact * 90.0, (0, 0), 2)).clip(0, 255)
    artifact = artifact > 0
    breast |= artifact & (name == "abdomen")
    pectoral = np.pad(truth.pectoral, ((0, 250), (0, 0)))
    search_mask = compute_search_mask(Anatomy((pixels * breast).astype(np.uint8), breast, pectoral, "left"))
    assert search_mask[artifact & breast].mean() < 0.1
    # The remaining exclusion is mostly the dark periphery.
    assert search_mask[breast & ~pectoral & ~dilate_mask(artifact, 40)].mean() > 0.75


@pytest.mark.slow
@settings(max_examples=60)
@given(st.data(), array_shapes(min_dims=2, max_dims=2, max_side=12), st.sampled_from([1, 5, 20]))
def test_search_mask_is_nonempty_subset_of_tissue(data, shape, zoom):
    pixels, breast, pectoral = (
        data.draw(arrays(dtype, shape)).repeat(zoom, 0).repeat(zoom, 1) for dtype in (np.uint8, bool, bool)
    )
    breast[0, 0] = True
    anatomy = Anatomy(
        pixels * breast, breast, pectoral & breast, data.draw(st.sampled_from(["left", "right"]))
    )
    search_mask = compute_search_mask(anatomy)
    assert search_mask.any() and not (search_mask & ~anatomy.tissue).any()


POSITIVE_IMAGES = {
    "oblique": lambda: generate_image()[0].pixels,
    "small CC": lambda: generate_image(view="CC", side="R")[0].pixels[::6, ::6],
    "implant": lambda: generate_implant_image(500)[0].pixels,
    "white margin": lambda: np.pad(generate_image()[0].pixels, 120, constant_values=255),
    "grey air": lambda: (0.7 * generate_image()[0].pixels + 40).astype(np.uint8),
}


@pytest.mark.parametrize("name", POSITIVE_IMAGES)
def test_detects_inverted_polarity(name):
    pixels = POSITIVE_IMAGES[name]()
    assert not is_negative_image(pixels)
    assert is_negative_image(255 - pixels)


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=30)))
def test_image_and_its_inverse_are_never_both_negative(gray):
    assert not (is_negative_image(gray) and is_negative_image(255 - gray))


@pytest.mark.parametrize(("flip", "chest_wall"), [(np.asarray, "left"), (np.fliplr, "right")])
def test_accepts_breast_fragmented_by_clipped_fat(flip, chest_wall):
    image, truth = generate_image(view="CC", labels=False)
    lobules = cv2.GaussianBlur(np.random.default_rng(0).normal(size=image.pixels.shape), (0, 0), 8)
    # The window clips most of the retroglandular fat, and edge enhancement keeps the skin visible.
    darkening = np.interp(np.arange(image.pixels.shape[1]), (0, 300), (160, 60))
    is_interior = compute_distance_transform(~truth.breast) > 10
    pixels = np.where(is_interior, image.pixels + 30 * lobules / lobules.std() - darkening, 60) * truth.breast
    anatomy = segment_anatomy(create_working_image(flip(pixels)))
    assert anatomy.chest_wall == chest_wall
    assert compute_dice(anatomy.breast, flip(truth.breast)) > 0.99
