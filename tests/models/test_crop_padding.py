"""Tests of crop padding, and of retrieval between crops and whole images with the image model."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mammoview import pipeline
from mammoview.images.lesion_crops import to_lesion_crop
from mammoview.images.working_image import to_working_image
from mammoview.models.crop_padding import PADDING_PX, pad_crop
from mammoview.models.registry import DEFAULT_MODEL
from mammoview.sources.tables.case_table import read_entries
from mammoview.values.segmentation import Anatomy

PAIR_COUNT = 20


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(1, 90), st.integers(1, 90))
def test_padding_preserves_pixels_and_continues_gray_level(row_count, column_count):
    pixels = np.random.default_rng(0).integers(120, 130, (row_count, column_count), np.uint8)
    mask = np.ones(pixels.shape, bool)
    crop = Anatomy(pixels, mask, ~mask, "left", extent="crop")
    padded, (x, y) = pad_crop(crop, (0, 0))
    assert padded.pixels.shape == (row_count + 2 * PADDING_PX, column_count + 2 * PADDING_PX)
    assert np.array_equal(padded.pixels[y : y + row_count, x : x + column_count], pixels)
    assert padded.pixels.min() >= 115 and padded.pixels.max() <= 135
    image = replace(crop, extent="image")
    assert pad_crop(image, (1, 2)) == (image, (1, 2))


def embed_lesion(mammogram, center):
    image = to_working_image(mammogram)
    return DEFAULT_MODEL.embedder.embed_roi(
        pipeline.segment_anatomy(image), image.grid.point_to_working(center)
    )


@pytest.mark.slow
def test_crop_and_its_whole_image_retrieve_each_other(model, data):
    entries = {entry.patient_id: entry for entry in read_entries(data / "cbis-masses" / "cases.csv")}
    crop_embeddings, image_embeddings = [], []
    for entry in list(entries.values())[:PAIR_COUNT]:
        mammogram, circle = entry.read_image(), entry.diagnosis.lesions[0].circle
        width_px = round(2.4 * circle.radius)
        pixels = cv2.getRectSubPix(mammogram.pixels, (width_px, width_px), (circle.x, circle.y))
        crop = to_lesion_crop(replace(mammogram, pixels=pixels))
        crop_embeddings.append(embed_lesion(crop, ((width_px - 1) / 2, (width_px - 1) / 2)))
        image_embeddings.append(embed_lesion(mammogram, (circle.x, circle.y)))
    distances = np.linalg.norm(np.array(crop_embeddings)[:, None] - image_embeddings, axis=2)
    for axis in (0, 1):
        assert np.mean(distances.argmin(axis=axis) == np.arange(PAIR_COUNT)) >= 0.7
