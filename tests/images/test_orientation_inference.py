"""Orientation inference for images with laterality but no patient orientation."""

import csv
import itertools
from unittest.mock import Mock

import numpy as np
import pytest

from mammoview.images import grayscale
from mammoview.images.grayscale import render_image
from mammoview.images.orientation_inference import find_chest_wall, set_side_and_view
from mammoview.images.readers import read_mammogram
from mammoview.images.working_image import to_working_image
from mammoview.values.geometry import Orientation
from tests.images.dicom_files import generate_tissue

ORIENTATIONS = [Orientation(*flags) for flags in itertools.product((False, True), repeat=3)]


def generate_oblique_view():
    """Return a left MLO view that crosses the top edge, with the pectoral muscle in that corner."""
    y, x = np.ogrid[:300, :220]
    breast = ((x / 170) ** 2 + ((y - 180) / 100) ** 2 < 1) | ((x < 70 + y / 3) & (y < 180))
    texture = np.random.default_rng(0).integers(0, 300, breast.shape)
    return (breast * (1500 + texture + 1200 * (x < 60 - y / 2.5))).astype("u2")


def test_composition_equals_sequential_application():
    array = np.arange(6).reshape(2, 3)
    for first, second in itertools.product(ORIENTATIONS, repeat=2):
        np.testing.assert_array_equal(
            first.compose_with(second).apply_to_array(array),
            second.apply_to_array(first.apply_to_array(array)),
        )


@pytest.mark.parametrize("side", "LR")
@pytest.mark.parametrize("orientation", ORIENTATIONS, ids=str)
def test_infers_upright_mlo_from_any_stored_orientation(round_trip_dicom, side, orientation):
    standard = generate_oblique_view() if side == "L" else generate_oblique_view()[:, ::-1]
    upright, stored = round_trip_dicom(standard), orientation.revert_array(standard)
    mammogram = round_trip_dicom(stored, ImageLaterality=side, ViewPosition="MLO")
    np.testing.assert_array_equal(mammogram.pixels, stored)
    np.testing.assert_array_equal(render_image(mammogram), render_image(upright))
    np.testing.assert_allclose(to_working_image(mammogram).pixels, to_working_image(upright).pixels, atol=1)
    assert mammogram.header.badges == (() if orientation == Orientation() else ("orientation assumed",))


def test_skips_inference_with_orientation_or_without_laterality(round_trip_dicom):
    assert (
        round_trip_dicom(
            generate_oblique_view()[::-1],
            ImageLaterality="L",
            ViewPosition="MLO",
            PatientOrientation=["A", "F"],
        ).orientation
        == Orientation()
    )
    assert round_trip_dicom(generate_tissue()[:, ::-1], ViewPosition="CC").orientation == Orientation()


def test_relabeling_side_reorients_reversibly(round_trip_dicom):
    unlabelled = round_trip_dicom()
    right = set_side_and_view(unlabelled, "R", "CC")
    assert right.header.view_label == "RCC" and right.orientation == Orientation(flip_columns=True)
    assert to_working_image(right).digest == to_working_image(unlabelled).digest
    left = set_side_and_view(right, "L", "CC")
    assert left.orientation == Orientation() and not left.header.badges


def test_flips_real_mlo_views_only_when_upside_down(data, round_trip_dicom):
    with (data / "screening" / "films.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row["view"] == "MLO"][::2]
    flip_counts = np.zeros(2)
    for row in rows:
        gray = render_image(read_mammogram(data / "screening" / f"{row['image_id']}.jpg"))
        for upside_down, pixels in enumerate((gray, gray[::-1])):
            labels = {"ImageLaterality": row["laterality"], "ViewPosition": "MLO"}
            flip_counts[upside_down] += round_trip_dicom(
                pixels, WindowWidth=None, **labels
            ).orientation.flip_rows
    assert flip_counts[0] <= 0.04 * len(rows) and flip_counts[1] >= 0.9 * len(rows)


@pytest.mark.parametrize("orientation", ORIENTATIONS, ids=str)
def test_prefers_longer_filled_edge_as_chest_wall(round_trip_dicom, orientation):
    y, x = np.ogrid[:300, :220]
    breast = x < np.minimum(70 + y / 25, (300 - y) * 0.7)
    standard = (breast * (1500 + 1200 * (x < 50 - y / 3))).astype("u2")
    mammogram = round_trip_dicom(orientation.revert_array(standard), ImageLaterality="L", ViewPosition="MLO")
    np.testing.assert_array_equal(mammogram.orientation.apply_to_array(mammogram.pixels), standard)


@pytest.mark.parametrize("side", "LR")
def test_dark_fat_at_chest_wall_does_not_mirror_image(round_trip_dicom, side):
    y, x = np.ogrid[:300, :180]
    breast = (x / 178) ** 2 + ((y - 150) / 148) ** 2 < 1
    gland = breast & (x > 60) & (abs(y - 150) < x - 50)
    pixels = (80 * breast + 3500 * gland).astype("u2")[:, :: 1 if side == "L" else -1]
    mammogram = round_trip_dicom(np.ascontiguousarray(pixels), ImageLaterality=side, ViewPosition="CC")
    assert mammogram.orientation == Orientation()
    for stated_side in (side, None):
        assert find_chest_wall(render_image(mammogram), stated_side) == ("left" if side == "L" else "right")


def test_polarity_and_orientation_share_a_single_thumbnail(round_trip_dicom, monkeypatch):
    render = Mock(wraps=grayscale.apply_default_window)
    monkeypatch.setattr(grayscale, "apply_default_window", render)
    mammogram = round_trip_dicom(generate_oblique_view()[::-1], ImageLaterality="L", ViewPosition="MLO")
    assert mammogram.orientation == Orientation(flip_rows=True)
    assert render.call_count == 1
