"""The field of view, scale bar and sharpness of gallery thumbnails."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mammoview.pipeline import get_crop_circle
from mammoview.session.crops import CropBox, ImagePatch, ScaleBar
from mammoview.session.search.crop_widths import compute_common_width, compute_thumbnail_width
from mammoview.values import WORKING_SPACING_MM
from mammoview.values.geometry import Circle
from mammoview.values.search import Options, SearchResult


@given(st.integers(60, 600), st.floats(1, 400))
def test_lesion_and_margin_fit_and_small_lesions_keep_common_scale(common_width, radius):
    width = compute_thumbnail_width(common_width, Circle(500, 500, radius), None)
    assert (width / 2 - radius) * WORKING_SPACING_MM >= 1.9
    assert width >= common_width
    assert width == common_width or 4 * radius > common_width


@given(st.integers(60, 600), st.tuples(st.integers(8, 500), st.integers(8, 500)))
def test_crop_case_is_complete_and_fills_most_of_thumbnail(common_width, shape):
    width = compute_thumbnail_width(common_width, get_crop_circle(shape), shape)
    assert 0.6 * width <= max(shape) <= width
    assert width in (common_width, max(shape))


def test_common_width_contains_elongated_query():
    mask = np.zeros((400, 400), bool)
    mask[195:206, 50:351] = True
    result = SearchResult(Options(whole=False), Circle(200, 200, 32), (), {})
    assert compute_common_width(result, mask) > 320


@given(st.floats(1, 300))
def test_scale_bar_matches_its_label(width_mm):
    scale_bar = ScaleBar.from_crop_width(width_mm, is_assumed=False)
    assert scale_bar.width_fraction * width_mm == pytest.approx(scale_bar.length_mm)
    assert 0.14 < scale_bar.width_fraction < 0.37


def test_downsampling_keeps_calcifications_and_invents_none():
    pixels = np.random.default_rng(0).normal(100, 8, (800, 800)).astype(np.uint8)
    calcifications = [(202, 306), (450, 402), (610, 130)]
    for row, column in calcifications:
        pixels[row : row + 3, column : column + 3] = 180
    patch = replace(ImagePatch.from_working_pixels(pixels), scale_factors=(0.25, 0.25))
    thumbnail = patch.render_thumbnail(CropBox(0, 0, 200), 100, (1, 254), (), mirror=False)
    expected_positions = [[(row + 1) // 8, (column + 1) // 8] for row, column in calcifications]
    assert np.argwhere(thumbnail.pixels > 170).tolist() == expected_positions
    assert np.count_nonzero(thumbnail.pixels > 115) == len(calcifications)
