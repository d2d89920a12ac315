"""Study discovery in directories and DICOMDIRs."""

import datetime

import pytest
from pydicom import uid
from pydicom.fileset import FileSet

from mammoview.errors import CancelledError
from mammoview.images.png_writer import write_png
from mammoview.images.studies import find_best_prior, find_contralateral_file, find_studies, get_primary_views
from tests.images.dicom_files import create_dataset, generate_tissue, write_dicom


def write_exam(directory, **attributes):
    for view in ("MLO", "CC"):
        for side in "LR":
            write_dicom(directory / f"{view}{side}", ImageLaterality=side, ViewPosition=view, **attributes)


def test_groups_directory_by_patient_and_date(tmp_path):
    write_exam(tmp_path / "a", StudyDate="20200101")
    write_exam(tmp_path / "b" / "deeper")
    write_exam(tmp_path / "c", StudyDate="20220101")
    write_exam(tmp_path / "d", PatientName="Sample^Two", StudyDate="20230101")
    (tmp_path / "notes.dcm").write_text("not an image")
    write_dicom(tmp_path / "report", PixelData=None, SOPClassUID=uid.MammographyCADSRStorage)
    chest = write_dicom(tmp_path / "chest", Modality="CT")

    result = find_studies([tmp_path, tmp_path / "a" / "CCL"])

    assert [(study.title, study.date.year) for study in result.studies] == [
        ("Sample One, P1", 2024),
        ("Sample One, P1", 2022),
        ("Sample One, P1", 2020),
        ("Sample Two, P1", 2023),
    ]
    assert {study.summary for study in result.studies} == {"RCC LCC RMLO LMLO"}
    assert result.errors == ((chest, "not a mammogram: its modality is CT"),)
    assert find_best_prior(result.studies[0], result.studies).date == datetime.date(2022, 1, 1)
    assert find_best_prior(result.studies[3], result.studies) is None


def test_discovery_reads_only_headers(tmp_path):
    path = write_dicom(tmp_path / "image")
    path.write_bytes(path.read_bytes()[:-5000])
    assert len(find_studies([tmp_path]).studies) == 1


def test_anonymous_images_are_not_merged_into_one_patient(tmp_path):
    for name, study in (("a", "1.1"), ("b", "1.1"), ("c", "1.2")):
        write_dicom(tmp_path / name, PatientID="", PatientName="", StudyInstanceUID=study)
    for name in ("image10", "image9"):
        write_png(tmp_path / f"{name}.png", generate_tissue(300, 200))
    names = [sorted(header.name for header in study.headers) for study in find_studies([tmp_path]).studies]
    assert names == [["a", "b"], ["c"], ["image9"], ["image10"]]


def test_groups_mias_pair_as_study(tmp_path):
    for number in (9, 10, 11):
        write_png(tmp_path / f"mdb{number:03d}.png", generate_tissue())
    assert [study.summary for study in find_studies([tmp_path]).studies] == ["RMLO LMLO", "LMLO"]
    assert find_contralateral_file(tmp_path / "mdb010.png") == tmp_path / "mdb009.png"
    assert find_contralateral_file(tmp_path / "mdb011.png") is None


@pytest.mark.parametrize("lower_case", [False, True])
def test_finds_study_by_dicomdir_or_directory(tmp_path, lower_case):
    disc = FileSet()
    required = {"StudyTime": "1200", "StudyID": "1", "SeriesNumber": 1, "InstanceNumber": 1}
    for side in "LR":
        disc.add(
            create_dataset(ImageLaterality=side, StudyInstanceUID="1.2", SeriesInstanceUID="1.3", **required)
        )
    disc.write(tmp_path)
    if lower_case:
        for path in sorted(tmp_path.rglob("*"), reverse=True):
            path.rename(path.with_name(path.name.lower()))
    for root in (tmp_path, tmp_path / ("dicomdir" if lower_case else "DICOMDIR")):
        result = find_studies([root])
        assert [study.summary for study in result.studies] == ["R L"] and not result.errors


def test_reports_error_for_each_explicit_path(tmp_path):
    (tmp_path / "notes.txt").write_text("not an image")
    errors = dict(find_studies([tmp_path, tmp_path / "notes.txt", tmp_path / "absent"]).errors)
    assert errors[tmp_path] == "it holds no images"
    assert "known format" in errors[tmp_path / "notes.txt"]
    assert "cannot be read" in errors[tmp_path / "absent"]


def test_primary_views_exclude_repeats_and_raw_images(tmp_path):
    write_exam(tmp_path / "a raw", PresentationIntentType="FOR PROCESSING")
    write_exam(tmp_path / "processed")
    write_dicom(tmp_path / "repeat", ImageLaterality="R", ViewPosition="CC")
    views = get_primary_views(find_studies([tmp_path]).studies[0])
    assert [(view.view_label, view.is_for_processing) for view in views] == [
        (label, False) for label in ("RCC", "LCC", "RMLO", "LMLO")
    ]


def test_progress_callback_cancels_discovery(tmp_path):
    def cancel(*_):
        raise CancelledError

    with pytest.raises(CancelledError):
        find_studies([write_dicom(tmp_path / "image")], cancel)
