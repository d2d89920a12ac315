"""Stated, assumed and manually calibrated pixel spacing."""

import numpy as np
import pytest

from mammoview.errors import ImageError
from mammoview.images.grayscale import render_image
from mammoview.images.pixel_spacing import calibrate_by_line, get_pixel_spacing, harmonize_spacing
from mammoview.images.readers import mammogram_from_pixels
from mammoview.images.working_image import to_working_image
from mammoview.values.image import ImageHeader, ImageWarning, SpacingSource
from tests.images.dicom_files import generate_tissue

FACTOR = "EstimatedRadiographicMagnificationFactor"
DISTANCES = {"DistanceSourceToDetector": 660, "DistanceSourceToPatient": 330}


@pytest.mark.parametrize(
    ("attributes", "spacing", "calibration"),
    [
        (DISTANCES, 0.05, "magnification 2"),
        (DISTANCES | {FACTOR: 1}, 0.1, "at the detector"),
        (DISTANCES | {"PixelSpacing": [0.06, 0.06]}, 0.06, "pixel spacing"),
        (DISTANCES | {"DistanceSourceToPatient": 900}, 0.1, "at the detector"),
        (
            {FACTOR: 1, "PixelSpacing": [0.09, 0.09], "PixelSpacingCalibrationType": "GEOMETRY"},
            0.09,
            "geometry",
        ),
        (
            {FACTOR: 1.1, "PixelSpacing": [0.08, 0.08], "PixelSpacingCalibrationType": "FIDUCIAL"},
            0.08,
            "fiducial",
        ),
        ({FACTOR: 0.10256, "PixelSpacing": [0.975, 0.975]}, 0.1, "impossible magnification 0.1 "),
        ({FACTOR: 180}, 0.1, "impossible"),
    ],
    ids=str,
)
def test_selects_spacing_by_precedence_and_names_calibration(
    round_trip_dicom, attributes, spacing, calibration
):
    header = round_trip_dicom(**attributes).header
    assert header.spacing_mm == pytest.approx(spacing) and calibration in header.spacing_calibration
    assert header.spacing_source is SpacingSource.STATED and bool(header.quality_warnings) == (
        "impossible" in calibration
    )


def test_discards_placeholder_spacing(round_trip_dicom):
    header = round_trip_dicom(generate_tissue(700, 64), ImagerPixelSpacing=[1, 1]).header
    assert header.spacing_mm is None and header.warnings == (ImageWarning.INVALID_SPACING,)
    assert header.spacing_source is SpacingSource.ASSUMED and any(
        "assumed" in warning for warning in header.quality_warnings
    )


@pytest.mark.parametrize(("row_step", "column_step"), [(2, 1), (1, 2)])
@pytest.mark.parametrize("stated", ["spacing", "ratio"])
def test_renders_and_resamples_non_square_pixels_to_true_shape(
    round_trip_dicom, stated, row_step, column_step
):
    attributes = {"ImagerPixelSpacing": None, "PixelAspectRatio": [row_step, column_step]}
    attributes = (
        attributes if stated == "ratio" else {"ImagerPixelSpacing": [0.2 * row_step, 0.2 * column_step]}
    )
    mammogram = round_trip_dicom(generate_tissue(1000, 600)[::row_step, ::column_step], **attributes)
    assert render_image(mammogram).shape == to_working_image(mammogram).pixels.shape == (1000, 600)


def create_mammogram(length, shape=(2400, 800), **header_fields):
    pixels = np.zeros(shape, "u1")
    pixels[:length, :300] = 100
    return mammogram_from_pixels(pixels, ImageHeader("image", **header_fields))


def test_harmonizes_assumed_spacing_within_exam():
    large, small, reduced, stated = (
        create_mammogram(2300),
        create_mammogram(2000),
        create_mammogram(500, (600, 400)),
        create_mammogram(9, (2000, 9), spacing_mm=0.07),
    )
    assert get_pixel_spacing(large) != get_pixel_spacing(small)
    exam = harmonize_spacing([small, large, reduced, stated])
    assert [get_pixel_spacing(mammogram)[1] for mammogram in exam] == pytest.approx([0.1, 0.1, 0.46, 0.07])
    assert to_working_image(exam[0]).pixels.shape == to_working_image(exam[1]).pixels.shape
    assert exam[0].header.spacing_source is SpacingSource.ASSUMED and exam[3] is stated
    assert get_pixel_spacing(harmonize_spacing([create_mammogram(2400), *exam])[0]) == get_pixel_spacing(
        exam[0]
    )
    assert get_pixel_spacing(harmonize_spacing([small, create_mammogram(2300, spacing_mm=0.08)])[0]) == (
        0.08,
        0.08,
    )


def test_calibrates_by_line_of_known_length():
    unscaled = create_mammogram(2000, pixel_aspect=2)
    mammogram = calibrate_by_line(unscaled, (10, 10), (310, 210), 25)
    assert get_pixel_spacing(mammogram) == pytest.approx((0.1, 0.05))
    assert mammogram.header.spacing_source is SpacingSource.MANUAL and not mammogram.header.quality_warnings
    assert to_working_image(mammogram).digest == to_working_image(unscaled).digest
    for end, length in (((10, 10), 5), ((20, 10), 500), ((20, 10), -1), ((20, 10), float("nan"))):
        with pytest.raises(ImageError, match=r"too short|impossible"):
            calibrate_by_line(unscaled, (10, 10), end, length)


@pytest.mark.parametrize(
    ("name", "shape", "spacing"),
    [
        ("mdb001", (1024, 1024), 0.2),
        ("mdb001lm", (4320, 16), 0.05),
        ("mdb001", (512, 512), None),
        ("a", (1024, 1024), None),
    ],
)
def test_infers_mias_spacing_only_at_published_size(name, shape, spacing):
    assert mammogram_from_pixels(np.zeros(shape, "u1"), ImageHeader(name)).header.spacing_mm == spacing
