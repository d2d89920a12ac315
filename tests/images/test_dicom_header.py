"""DICOM header parsing: pixel spacing, orientation, view, laterality and patient attributes."""

import datetime
import itertools
import subprocess
import sys

import numpy as np
import pytest
from pydicom.sr.codedict import codes

from mammoview.errors import ImageError
from mammoview.images.grayscale import apply_default_window, render_image
from mammoview.images.readers import read_mammogram
from mammoview.images.working_image import to_working_image
from mammoview.values.geometry import Orientation
from mammoview.values.patients import IdentityMatch, PatientIdentity, compare_identities
from tests.images.dicom_files import create_item, generate_tissue, write_dicom

ORIENTATIONS = [Orientation(*flags) for flags in itertools.product((False, True), repeat=3)]
OPPOSITE_DIRECTIONS = str.maketrans("APLRHF", "PARLFH")


@pytest.mark.parametrize(
    ("attributes", "spacing", "calibration"),
    [
        (
            {"EstimatedRadiographicMagnificationFactor": 1.8, "PixelSpacing": [0.3, 0.3]},
            1 / 18,
            "magnification 1.8",
        ),
        ({"EstimatedRadiographicMagnificationFactor": 0}, 0.1, "detector"),
        ({"PixelSpacing": [0.1, 0.1]}, 0.1, "detector"),
        ({"PixelSpacing": [0.09, 0.09], "PixelSpacingCalibrationType": "FIDUCIAL"}, 0.09, "fiducial"),
        ({"ImagerPixelSpacing": [0, 0], "PixelSpacing": [0.07, 0.07]}, 0.07, "pixel spacing"),
        ({"ImagerPixelSpacing": None, "NominalScannedPixelSpacing": [0.05, 0.05]}, 0.05, "scanned film"),
    ],
)
def test_reads_spacing_and_its_calibration(round_trip_dicom, attributes, spacing, calibration):
    header = round_trip_dicom(**attributes).header
    assert header.spacing_mm == pytest.approx(spacing)
    assert calibration in header.spacing_calibration


def test_spacing_is_none_if_not_stated(round_trip_dicom):
    header = round_trip_dicom(ImagerPixelSpacing=None, EstimatedRadiographicMagnificationFactor=1.8).header
    assert header.spacing_mm is None and header.spacing_calibration is None


def test_resamples_non_square_pixels_to_square(round_trip_dicom):
    assert to_working_image(round_trip_dicom(ImagerPixelSpacing=[0.2, 0.1])).pixels.shape == (96, 32)


@pytest.mark.parametrize(
    ("side", "view", "standard"),
    [
        ("L", "CC", ("A", "R")),
        ("R", "CC", ("P", "L")),
        ("L", "MLO", ("A", "F")),
        ("R", "MLO", ("P", "FL")),
        ("L", "MLO", ("A", "RF")),
        ("R", "XCCL", ("P", "LH")),
        ("R", None, ("P", "F")),
    ],
)
def test_applies_patient_orientation(round_trip_dicom, side, view, standard):
    upright = round_trip_dicom()
    for stored_orientation in ORIENTATIONS:
        row_direction, column_direction = standard
        row_direction = (
            row_direction.translate(OPPOSITE_DIRECTIONS) if stored_orientation.flip_columns else row_direction
        )
        column_direction = (
            column_direction.translate(OPPOSITE_DIRECTIONS)
            if stored_orientation.flip_rows
            else column_direction
        )
        directions = (
            [column_direction, row_direction]
            if stored_orientation.transpose
            else [row_direction, column_direction]
        )
        stored = np.ascontiguousarray(stored_orientation.revert_array(upright.pixels))
        mammogram = round_trip_dicom(
            stored, ImageLaterality=side, ViewPosition=view, PatientOrientation=directions
        )
        np.testing.assert_array_equal(render_image(mammogram), apply_default_window(upright))
        np.testing.assert_allclose(
            to_working_image(mammogram).pixels, to_working_image(upright).pixels, atol=1
        )


def test_orients_slice_by_direction_cosines(round_trip_dicom):
    plane = create_item(
        PlaneOrientationSequence=[create_item(ImageOrientationPatient=[0, 1, 0, 0.7, 0, 0.7])]
    )
    mammogram = round_trip_dicom(
        ImageLaterality="L", ViewPosition="MLO", SharedFunctionalGroupsSequence=[plane]
    )
    assert mammogram.orientation == Orientation(flip_rows=True, flip_columns=True)


@pytest.mark.parametrize("orientation", ["", "A", ["A", "A"], ["L", "F"], ["A", ""]])
def test_ignores_invalid_patient_orientation(round_trip_dicom, orientation):
    mammogram = round_trip_dicom(ImageLaterality="L", PatientOrientation=orientation)
    assert mammogram.orientation == Orientation() and not mammogram.header.has_orientation


@pytest.mark.parametrize(
    ("code", "position", "view"),
    [
        ("R-10226", None, "MLO"),
        ("R-10224", None, "ML"),
        ("399162004", "", "CC"),
        ("399260004", "MLO", "ML"),
        ("private", "LM", "LM"),
        (None, "LMLO", "MLO"),
        (None, "LMO", "LMO"),
        (None, None, None),
    ],
)
def test_reads_view_from_code_and_not_description(round_trip_dicom, code, position, view):
    sequence = code and [create_item(CodeValue=code, CodeMeaning="cranio-caudal")]
    assert (
        round_trip_dicom(
            ViewCodeSequence=sequence, ViewPosition=position, SeriesDescription="R CC"
        ).header.view
        == view
    )


def test_each_standard_view_code_has_unique_name(round_trip_dicom):
    concepts = codes.cid4014.concepts.values()
    views = {
        round_trip_dicom(ViewCodeSequence=[create_item(CodeValue=code.value)]).header.view
        for code in concepts
    }
    assert len(views - {None}) == len(concepts)


@pytest.mark.parametrize(
    ("attributes", "side"),
    [
        ({"Laterality": "R"}, "R"),
        ({"ImageLaterality": "L", "Laterality": "R"}, "L"),
        ({"ImageLaterality": "B"}, None),
    ],
)
def test_image_laterality_overrides_series_laterality(round_trip_dicom, attributes, side):
    assert round_trip_dicom(**attributes).header.side == side


def test_reads_patient_details_and_omits_them_from_repr(round_trip_dicom):
    others = [create_item(PatientID="X9")]
    header = round_trip_dicom(
        PatientBirthDate="19600102", OtherPatientIDsSequence=others, LossyImageCompression="01"
    ).header
    assert (header.patient_name, header.other_patient_ids, header.is_lossy) == ("Sample One", ("X9",), True)
    assert (header.study_date, header.birth_date) == (datetime.date(2024, 1, 31), datetime.date(1960, 1, 2))
    assert not any(detail in repr(header) for detail in ("Sample", "P1", "X9", "1960", "2024"))


def replace_file_bytes(path, *replacements):
    content = path.read_bytes()
    for old, new in replacements:
        assert old in content and len(old) == len(new)
        content = content.replace(old, new)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    "charset", [b"ISO_IR 192", b"ISO IR 100", b"NO_SUCH_CS", b"\\\\\\\\\\\xff\xfe\x00\x00 ", b"hex       "]
)
@pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
def test_tolerates_invalid_character_set(tmp_path, charset):
    path = write_dicom(tmp_path / "image.dcm", SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Zoë")
    mammogram = read_mammogram(replace_file_bytes(path, (b"ISO_IR 100", charset)))
    np.testing.assert_array_equal(mammogram.pixels, generate_tissue())


@pytest.mark.slow
def test_tolerates_malformed_values_without_printing_them(tmp_path):
    path = write_dicom(
        tmp_path / "image.dcm", SpecificCharacterSet="ISO_IR 100", StudyInstanceUID="1.2.3.4.55"
    )
    replace_file_bytes(
        path,
        (b"1.2.3.4.55", b"Sample One"),
        (b"20240131", b"Sample  "),
        (b"0.1\\0.1", b"Sample "),
        (b"ISO_IR 100", b"Sample One"),
    )
    script = (
        "import logging, sys, mammoview.cli; logging.basicConfig(level=0); sys.exit(mammoview.cli.main())"
    )
    process = subprocess.run([sys.executable, "-c", script, "info", path], capture_output=True, text=True)
    assert process.returncode == 0
    assert "Sample" not in process.stdout + process.stderr


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"Modality": "CT"}, "CT"),
        ({"Modality": "MR", "BodyPartExamined": "BREAST"}, "MR"),
        ({"Modality": "DX", "BodyPartExamined": "CHEST"}, "CHEST"),
    ],
)
def test_rejects_other_modality_or_body_part(round_trip_dicom, attributes, cause):
    with pytest.raises(ImageError, match=f"not a mammogram.*{cause}"):
        round_trip_dicom(**attributes)


@pytest.mark.parametrize("attributes", [{"Modality": "CR", "BodyPartExamined": "BREAST"}, {"Modality": "OT"}])
def test_accepts_general_projection_modality(round_trip_dicom, attributes):
    assert round_trip_dicom(**attributes).pixels.shape == (96, 64)


def test_links_cbis_ddsm_images_of_one_patient(round_trip_dicom):
    ids = "Mass-Training_P_00820_LEFT_CC", "Calc-Test_P_00820_RIGHT_MLO", "Mass-Training_P_00821_LEFT_CC"
    first, second, other = (
        PatientIdentity.from_header(round_trip_dicom(PatientID=value).header) for value in ids
    )
    assert compare_identities(first, second) is not IdentityMatch.DIFFERENT
    assert compare_identities(first, other) is IdentityMatch.DIFFERENT
