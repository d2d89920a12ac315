"""Grouping into patients and studies, view selection, and slice stacks."""

import itertools
import json

import numpy as np
import pytest
from pydicom import uid

from mammoview.cli import main
from mammoview.images.grayscale import render_image
from mammoview.images.pixel_spacing import set_manual_spacing
from mammoview.images.stacks import read_frame, read_study_image
from mammoview.images.studies import find_best_prior, find_priors, find_studies, locate_file, relabel_image
from mammoview.images.view_selection import is_bilateral_pair
from mammoview.values.image import ImageKind
from tests.images.dicom_files import create_item, generate_tissue, write_dicom

SPOT_COMPRESSION, MAGNIFIED, IMPLANT_DISPLACED = "399055006", "R-102D6", "399209000"
SYNTHETIC = {"ImageType": ["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "GENERATED_2D"]}
SLICE = {"ImageType": ["DERIVED", "PRIMARY", "TOMO"], "SeriesInstanceUID": "1.9"}


def write_view(path, label="LMLO", pixels=None, **attributes):
    defaults = {"StudyInstanceUID": "1.1", "ImageLaterality": label[:1], "ViewPosition": label[1:]}
    return write_dicom(path, pixels, **defaults | attributes)


def create_modifier(code, *nested):
    return create_item(CodeValue=code, CodeMeaning="any wording", ViewModifierCodeSequence=list(nested))


def create_view_attributes(*modifiers):
    return {
        "ViewCodeSequence": [create_item(CodeValue="399368009", ViewModifierCodeSequence=list(modifiers))]
    }


def find_single_study(directory):
    (study,) = find_studies([directory]).studies
    return study


def get_primary_names(study):
    return {label: header.name for label, header in study.hanging.primary.items()}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"PatientID": "ANON"}, {"PatientID": "ANON", "StudyInstanceUID": "1.2"}),
        ({"PatientID": "ANON", "StudyInstanceUID": None}, {"PatientID": "ANON", "StudyInstanceUID": None}),
        ({"PatientBirthDate": "19500101"}, {"PatientBirthDate": "19700101"}),
        ({}, {"PatientName": "Other^Woman"}),
        ({}, {"PatientID": "P2"}),
        ({"IssuerOfPatientID": "North"}, {"IssuerOfPatientID": "South", "StudyInstanceUID": "1.2"}),
    ],
    ids=str,
)
def test_different_patients_share_no_study_or_prior(tmp_path, first, second):
    write_view(tmp_path / "a", "LCC", **first)
    write_view(tmp_path / "b", "RCC", StudyDate="20200101", **second)
    studies = find_studies([tmp_path]).studies
    assert [study.patient_index for study in studies] == [0, 1]
    assert not any(find_priors(study, studies) for study in studies)


def test_groups_by_study_uid_regardless_of_date(tmp_path):
    write_view(tmp_path / "a", "LCC")
    write_view(tmp_path / "b", "RCC", StudyDate="20240201", PatientName="")
    write_view(tmp_path / "c", "RMLO", StudyInstanceUID="1.2")
    studies = find_studies([tmp_path]).studies
    assert [(study.patient_index, study.summary) for study in studies] == [(0, "RCC LCC"), (0, "RMLO")]


def test_merges_prior_from_another_directory(tmp_path):
    write_view(tmp_path / "now" / "a", "LCC")
    write_view(
        tmp_path / "then" / "a",
        "LCC",
        StudyInstanceUID="1.2",
        StudyDate="20200101",
        PatientName="SAMPLE^ONE^B",
    )
    write_view(tmp_path / "then" / "b", "RML", StudyInstanceUID="1.3", StudyDate="20210101")
    initial = find_studies([tmp_path / "now"])
    merged = find_studies([tmp_path / "then"], known_studies=initial.studies)
    assert (
        merged.opened_indices == (1, 2)
        and find_priors(merged.studies[0], merged.studies) == merged.studies[1:]
    )
    prior = find_best_prior(merged.studies[0], merged.studies)
    assert prior.hanging.find_comparable(merged.studies[0].headers[0]).path == tmp_path / "then" / "a"
    assert find_studies([tmp_path / "now"], known_studies=merged.studies).studies == merged.studies


@pytest.mark.parametrize(
    ("better", "worse", "badge"),
    [
        ({}, SYNTHETIC, "synthetic 2D"),
        ({}, {"ImageType": ["DERIVED", "PRIMARY", "TOMO_2D"]}, "synthetic 2D"),
        ({}, {"SeriesDescription": "L MLO C-View"}, "synthetic 2D"),
        ({}, {"SOPClassUID": uid.SecondaryCaptureImageStorage}, "capture"),
        ({}, {"LossyImageCompression": "01"}, "lossy"),
        ({}, {"PartialView": "YES"}, "partial view"),
        ({}, {"PaddleDescription": "7.5cm Spot"}, "spot compression"),
        ({}, {"EstimatedRadiographicMagnificationFactor": 1.8}, "magnification"),
        ({}, {"PresentationIntentType": "FOR PROCESSING"}, "raw"),
        (
            {"BreastImplantPresent": "YES"},
            create_view_attributes(create_modifier(IMPLANT_DISPLACED)),
            "implant displaced",
        ),
        (SYNTHETIC, create_view_attributes(create_modifier(SPOT_COMPRESSION)), "spot compression"),
        (SYNTHETIC, SLICE, "tomosynthesis"),
        (
            {"ImageType": ["ORIGINAL", "PRIMARY", "", "", "LOW_ENERGY"]},
            {"ImageType": ["DERIVED", "PRIMARY", "POST_CONTRAST", "SUBTRACTION"]},
            "subtraction",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_selects_primary_by_image_kind_and_badges_alternate(tmp_path, better, worse, badge):
    for names in ("ab", "ba"):
        write_view(tmp_path / names[0], InstanceNumber=1, **better)
        write_view(tmp_path / names[1], InstanceNumber=2, **worse)
        views = find_single_study(tmp_path).hanging
        primary, alternate = views.get_same_view_images(views.primary["LMLO"])
        assert (
            primary.name + alternate.name == names
            and badge in alternate.badges
            and views.alternates == (alternate,)
        )


def test_prefers_latest_exposure(tmp_path):
    for name, time in (("a", "101500"), ("b", "101730.25"), ("c", "0959")):
        write_view(tmp_path / name, AcquisitionTime=time)
    assert get_primary_names(find_single_study(tmp_path)) == {"LMLO": "b"}


def test_pairs_same_kind_unless_that_drops_a_full_view(tmp_path):
    write_view(tmp_path / "acquired", "LCC")
    write_view(tmp_path / "left", "LCC", **SYNTHETIC)
    write_view(tmp_path / "right", "RCC", **SYNTHETIC)
    write_view(tmp_path / "whole", "LMLO")
    write_view(tmp_path / "left spot", "LMLO", **create_view_attributes(create_modifier(SPOT_COMPRESSION)))
    write_view(tmp_path / "right spot", "RMLO", **create_view_attributes(create_modifier(SPOT_COMPRESSION)))
    study = find_single_study(tmp_path)
    assert get_primary_names(study) == {"RCC": "right", "LCC": "left", "RMLO": "right spot", "LMLO": "whole"}
    assert study.hanging.find_contralateral(study.hanging.primary["RMLO"]).name == "left spot"
    assert study.hanging.find_contralateral(study.hanging.primary["LMLO"]) is None


def test_pairs_modifiers_regardless_of_order_nesting_or_coding(round_trip_dicom):
    spellings = [
        create_view_attributes(create_modifier(SPOT_COMPRESSION), create_modifier(MAGNIFIED)),
        create_view_attributes(create_modifier("399163009"), create_modifier("R-102D7")),
        create_view_attributes(create_modifier(MAGNIFIED, create_modifier(SPOT_COMPRESSION))),
        create_view_attributes(create_modifier(SPOT_COMPRESSION))
        | {"ViewModifierCodeSequence": [create_modifier(MAGNIFIED)]},
    ]
    for left, right in itertools.combinations(spellings, 2):
        assert is_bilateral_pair(
            round_trip_dicom(ImageLaterality="L", **left).header,
            round_trip_dicom(ImageLaterality="R", **right).header,
        )


def test_images_without_view_are_all_primary_until_relabeled(tmp_path):
    for index, name in enumerate("ab"):
        write_view(tmp_path / name, "L", InstanceNumber=-index)
    write_view(tmp_path / "capture", "", SOPClassUID=uid.SecondaryCaptureImageStorage)
    study = find_single_study(tmp_path)
    assert get_primary_names(study) == {"L": "a", "L 2": "b"}
    (study,) = relabel_image([study], study.hanging.primary["L 2"], "R", "CC")
    assert get_primary_names(study) == {"RCC": "b", "L": "a"}
    assert render_image(read_study_image(study.hanging.primary["RCC"]))[40, -1] > 200


@pytest.mark.parametrize("keyword", ["InstanceNumber", "SliceLocation", "ImagePositionPatient"])
def test_merges_slice_files_into_ordered_alternate_stack(tmp_path, keyword):
    for name, height in zip("abcd", (3, 0, 2, 1), strict=True):
        position_attributes = {keyword: height}
        if keyword == "ImagePositionPatient":
            position_attributes = {keyword: [0, 0, height], "ImageOrientationPatient": [0, -1, 0, 1, 0, 0]}
        write_view(
            tmp_path / name,
            pixels=generate_tissue() + height,
            PixelSpacing=[0.09 - height / 100] * 2,
            **SLICE,
            **position_attributes,
        )
    write_view(tmp_path / "flat")
    study = find_single_study(tmp_path)
    (stack,) = study.hanging.alternates
    assert get_primary_names(study) == {"LMLO": "flat"} and [file.name for file in stack.file_paths] == list(
        "bdca"
    )
    assert locate_file([study], tmp_path / "c") == (0, stack, 2)
    mammogram = read_study_image(stack)
    for frame in range(4):
        mammogram = read_frame(mammogram, frame)
        assert (mammogram.frame_index, mammogram.header.frame_count, mammogram.pixels.min()) == (
            frame,
            4,
            100 + frame,
        )
        assert mammogram.header.spacing_mm == pytest.approx(0.09 - frame / 100)
    assert find_studies([tmp_path / "a"], known_studies=[study]).studies == (study,)


def test_frames_have_individual_spacing_and_shared_orientation(tmp_path):
    groups = [
        create_item(PixelMeasuresSequence=[create_item(PixelSpacing=[mm, mm])]) for mm in (0.1, 0.095, 0.09)
    ]
    frames = np.stack([np.zeros_like(generate_tissue()), generate_tissue(), generate_tissue()])
    factor = {"EstimatedRadiographicMagnificationFactor": 1.07, "ImagerPixelSpacing": [0.14, 0.14]}
    write_view(tmp_path / "stack", "RCC", frames, PerFrameFunctionalGroupsSequence=groups, **factor)
    first = read_study_image(find_single_study(tmp_path).headers[0])
    last = read_frame(first, 2)
    assert (first.header.spacing_mm, last.header.spacing_mm) == (0.1, 0.09)
    assert (
        first.orientation == last.orientation
        and last.orientation.flip_columns
        and last.header.badges == first.header.badges
    )
    assert read_frame(set_manual_spacing(first, 0.3), 1).header.spacing_mm == 0.3


def test_accepts_tomosynthesis_stored_as_ct(round_trip_dicom):
    header = round_trip_dicom(Modality="CT", SOPClassUID=uid.CTImageStorage, BodyPartExamined="BREAST").header
    assert header.kind is ImageKind.TOMOSYNTHESIS


def test_studies_command_lists_each_file_once_without_patient_details(tmp_path, capsys):
    files = [write_view(tmp_path / f"slice{number}", InstanceNumber=number, **SLICE) for number in (1, 2)]
    view_2d, prior = (
        write_view(tmp_path / "flat"),
        write_view(tmp_path / "old", StudyInstanceUID="1.2", StudyDate="20200101"),
    )
    assert main(["studies", str(tmp_path), str(tmp_path / "absent"), "--json"]) == 1
    output = capsys.readouterr()
    keys = ("patient", "study", "hung", "others", "priors")
    assert [[json.loads(line)[key] for key in keys] for line in output.out.splitlines()] == [
        [1, 1, {"LMLO": str(view_2d)}, list(map(str, files)), [2]],
        [1, 2, {"LMLO": str(prior)}, [], []],
    ]
    assert "absent" in output.err and "Sample" not in output.out
    assert main(["studies", str(tmp_path)]) == 0
    assert "slice1  (tomosynthesis, 2 frames)" in capsys.readouterr().out
