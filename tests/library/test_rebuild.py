"""Rebuilds after a case was removed, or after a row's file was corrected."""

import pytest

from mammoview.images.working_image import to_working_image
from mammoview.library import editing
from mammoview.library.build import build_from_entries
from mammoview.library.case_names import CaseNameIndex
from mammoview.library.exam_import import ExamImage, add_exam
from mammoview.sources import source_readers
from mammoview.store import LibrarySnapshot
from tests.library.generated_images import create_entry, list_case_names, read_decode_log, save_image
from tests.store.libraries import read_all_files


@pytest.fixture
def library(tmp_path):
    return tmp_path / "library"


@pytest.fixture
def build_table(tmp_path, library):
    def build_rows(*rows, heading="file,patient,pathology", name="cases.csv"):
        for seed in range(5):
            if not (tmp_path / f"image{seed}.png").exists():
                save_image(tmp_path, seed)
        (tmp_path / name).write_text("\n".join([heading, *rows]))
        return build_from_entries(library, source_readers.read_source_entries(tmp_path / name), jobs=1)

    return build_rows


def find_case(library, name):
    (case,) = CaseNameIndex(LibrarySnapshot.open(library)).find_cases(name)
    return case


@pytest.mark.slow
def test_a_removed_image_is_skipped_without_decoding_until_it_is_added_explicitly(tmp_path, library):
    entries = [create_entry(tmp_path, 1, patient_id="H-7710")]
    build_from_entries(library, entries)
    removed = find_case(library, "image1")
    editing.remove_cases(library, [removed.digest])
    stored = b"".join(read_all_files(library).values())
    assert not any(text.encode() in stored for text in (removed.digest[:8], removed.patient, "H-7710"))

    read_decode_log(tmp_path)
    report = build_from_entries(library, entries)
    assert report.skipped == ("image1",) and list_case_names(library) == read_decode_log(tmp_path) == []
    assert report.summary == "0 images added, 1 skipped as removed." and "was removed" in report.messages[0]
    assert build_from_entries(library, [create_entry(tmp_path, 1, "renamed")]).skipped == ("renamed",)

    mammogram = entries[0].read_image()
    assert add_exam(library, [ExamImage(to_working_image(mammogram), mammogram)]).added
    assert build_from_entries(library, entries).updated == ("image1",)
    assert find_case(library, "image1").diagnosis == removed.diagnosis


@pytest.mark.slow
def test_new_images_are_skipped_only_for_a_patient_who_was_removed_entirely(build_table, library):
    rows = ["image0.png,A1,benign", "image1.png,A1,benign", "image2.png,B2,benign"]
    build_table(*rows)
    editing.remove_cases(library, [find_case(library, name).digest for name in ("image1", "image2")])
    report = build_table(*rows, "image3.png,A1,benign", "image4.png,B2,benign")
    assert report.skipped == ("row 3, image1.png", "row 4, image2.png", "row 6, image4.png")
    assert list_case_names(library) == ["image0", "image3"] and not report.failed


@pytest.mark.slow
@pytest.mark.parametrize("patient", ["A1", ""])
def test_corrected_row_withdraws_labels_from_replaced_image(build_table, library, patient):
    build_table(f"image1.png,{patient},malignant", "image2.png,B2,benign")
    report = build_table(f"image3.png,{patient},malignant", "image2.png,B2,benign")
    replaced_case = find_case(library, "image1")
    assert report.replaced == (("row 2, image3.png", replaced_case.name),) and not report.unlisted
    assert any(replaced_case.name in message for message in report.messages)
    assert [case.diagnosis.pathology for case in LibrarySnapshot.open(library).cases] == [
        None,
        "benign",
        "malignant",
    ]
    assert editing.undo_label_change(library, replaced_case.digest).diagnosis.pathology == "malignant"


@pytest.mark.slow
def test_a_file_that_was_overwritten_counts_as_corrected(build_table, library, tmp_path):
    build_table("image1.png,A1,malignant")
    save_image(tmp_path, 3, "image1")
    assert len(build_table("image1.png,A1,malignant").replaced) == 1
    assert [case.diagnosis.pathology for case in LibrarySnapshot.open(library).cases] == [None, "malignant"]


@pytest.mark.slow
def test_a_deleted_row_is_reported_and_keeps_its_labels(build_table, library, tmp_path):
    build_table("image0.png,A1,benign", "image1.png,A1,benign")
    assert not build_table("image2.png,A1,benign", name="more.csv").unlisted
    report = build_table("image1.png,A1,benign")
    assert report.unlisted == (find_case(library, "image0").name,) and not report.replaced
    assert {case.diagnosis.pathology for case in LibrarySnapshot.open(library).cases} == {"benign"}


@pytest.mark.slow
def test_a_new_batch_without_patient_ids_replaces_nothing(build_table):
    build_table("image0.png,benign", "image1.png,malignant", heading="file,pathology")
    report = build_table("image2.png,benign", "image3.png,malignant", heading="file,pathology")
    assert len(report.unlisted) == 2 and not report.replaced
