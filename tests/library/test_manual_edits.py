"""Builds preserve manual edits."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mammoview import pipeline
from mammoview.cli import main
from mammoview.images.working_image import to_working_image
from mammoview.library import editing
from mammoview.library.build import build_from_entries
from mammoview.library.case_loading import load_case
from mammoview.library.exam_import import ExamImage, add_exam
from mammoview.library.labels import merging
from mammoview.sources import source_readers
from mammoview.store import LibrarySnapshot
from mammoview.store.provenance import CaseLabels
from mammoview.values.cases import Diagnosis, Lesion
from mammoview.values.geometry import Circle
from tests.library.generated_images import create_entry, generate_image, save_image

MASS = Lesion(Circle(100, 100, 20), "mass", "benign")
OTHER = Lesion(Circle(300, 300, 10), "calcification", "benign")


def read_single_case(library):
    (case,) = LibrarySnapshot.open(library).cases
    return case


def replace_first_lesion(diagnosis, **changes):
    return replace(diagnosis, lesions=(replace(diagnosis.lesions[0], **changes), *diagnosis.lesions[1:]))


@pytest.mark.slow
def test_edits_survive_moved_table_and_conflicts_are_reported(tmp_path, capsys):
    circle, library = generate_image(1).diagnosis.index_lesion.circle, tmp_path / "library"
    (tmp_path / "first").mkdir()
    table = (
        f"file,patient,pathology,density,x,y,radius\nimage1.png,7,benign,B,{circle.x:.0f},{circle.y:.0f},30\n"
    )
    save_image(tmp_path / "first", 1).with_name("a.csv").write_text(table)
    build_from_entries(library, source_readers.read_source_entries(tmp_path / "first" / "a.csv"))
    case = read_single_case(library)
    diagnosis = replace_first_lesion(case.diagnosis, pathology="malignant")
    second = Lesion(Circle(circle.x + 5, circle.y + 90, 9), "calcification")
    edited = editing.update_labels(
        library, case.digest, replace(diagnosis, lesions=(*diagnosis.lesions, second), note="IDC")
    )

    copy = shutil.move(tmp_path / "first", tmp_path / "second") / "a_v2.csv"
    copy.write_text(table)
    report = build_from_entries(library, source_readers.read_source_entries(copy))
    assert (report.unchanged, report.conflicts) == (("image1",), ()) and read_single_case(library) == edited

    copy.write_text(table.replace("benign,B", "benign,C").replace(",30", ",40"))
    assert not build_from_entries(library, source_readers.read_source_entries(copy)).conflicts
    diagnosis = read_single_case(library).diagnosis
    assert (diagnosis.density, diagnosis.note, diagnosis.lesions[1]) == ("C", "IDC", second)
    assert (diagnosis.lesions[0].pathology, diagnosis.lesions[0].circle.radius) == ("malignant", 40)

    copy.write_text("file,patient,pathology\nimage1.png,7,normal\n")
    ((location, description),) = build_from_entries(
        library, source_readers.read_source_entries(copy)
    ).conflicts
    assert location == "row 2, image1.png" and "lesion 1 stays" in description
    assert read_single_case(library).diagnosis.lesions == diagnosis.lesions

    def run_and_read_diagnosis(command):
        assert main(["library", *command.split(), "image1", "--library", str(library)]) == 0
        return read_single_case(library).diagnosis

    assert run_and_read_diagnosis("undo --to-source").normal
    assert run_and_read_diagnosis("undo").pathology == "malignant"
    assert run_and_read_diagnosis("undo --to 1") == case.diagnosis
    run_and_read_diagnosis("history")
    assert "calcification, unknown" in capsys.readouterr().out.partition("1\tuntil the edit")[2]
    run_and_read_diagnosis("history --forget")
    assert not any(
        b"IDC" in path.read_bytes() for path in (*library.glob("films-*"), library / "catalogue.h5")
    )


def test_edit_remains_protected_after_source_agrees_with_it():
    benign = Diagnosis((MASS, OTHER))
    malignant = replace_first_lesion(benign, pathology="malignant")
    labels, conflicts = merging.merge_source_labels(
        merging.apply_user_edit(CaseLabels(benign), malignant, ""), benign, malignant, ""
    )
    assert not conflicts
    corrected = Diagnosis((replace(OTHER, pathology="malignant"), replace(MASS, histology="cyst")))
    labels, conflicts = merging.merge_source_labels(labels, malignant, corrected, "")
    assert labels.diagnosis.lesions == (malignant.lesions[0], corrected.lesions[0])
    assert "lesion 1's pathology stays malignant, though the source says benign" in conflicts


def test_merge_omits_deleted_lesion_and_adds_new_row():
    third = Lesion(Circle(500, 100, 5))
    ours = merging.apply_user_edit(CaseLabels(Diagnosis((MASS, OTHER))), Diagnosis((OTHER,)), "")
    labels, conflicts = merging.merge_source_labels(
        ours, Diagnosis((MASS, OTHER)), Diagnosis((MASS, OTHER, third)), ""
    )
    assert (labels.diagnosis.lesions, conflicts) == ((OTHER, third), [])


LESIONS = st.builds(
    Lesion,
    st.sampled_from([None, MASS.circle, OTHER.circle, Circle(105, 100, 30)]),
    st.sampled_from([None, "mass"]),
    st.sampled_from([None, "benign", "malignant"]),
)
DIAGNOSES = st.just(Diagnosis(normal=True)) | st.builds(
    Diagnosis,
    st.lists(LESIONS, max_size=3, unique_by=lambda lesion: lesion.circle).map(tuple),
    note=st.sampled_from(["", "a", "b"]),
)


@given(DIAGNOSES, DIAGNOSES, DIAGNOSES)
def test_source_merge_changes_only_unedited_fields(first, edit, second):
    ours = merging.apply_user_edit(CaseLabels(first), edit, "")
    assert merging.merge_source_labels(ours, first, first, "") == (ours, [])
    assert merging.merge_source_labels(CaseLabels(first), first, second, "") == (CaseLabels(second), [])
    merged = merging.merge_source_labels(ours, first, second, "")[0].diagnosis
    assert merged.note == (second.note if edit.note == first.note else edit.note)
    assert not (merged.normal and merged.lesions)


@pytest.mark.slow
def test_corrected_spacing_rescales_manual_lesions(tmp_path):
    library, circle = tmp_path / "library", generate_image(1).diagnosis.index_lesion.circle
    build_from_entries(library, [create_entry(tmp_path, 1, diagnosis=Diagnosis(density="B"))])
    editing.update_labels(library, read_single_case(library).digest, Diagnosis((Lesion(circle),)))
    build_from_entries(
        library,
        [
            replace(
                create_entry(tmp_path, 1, diagnosis=Diagnosis(density="B"), spacing_mm=0.1), change_token="2"
            )
        ],
    )
    moved = read_single_case(library).diagnosis.index_lesion.circle
    assert (moved.x, moved.y, moved.radius) == pytest.approx(
        (circle.x / 2, circle.y / 2, circle.radius / 2), abs=0.5
    )


@pytest.mark.slow
def test_corrected_outline_round_trips_and_survives_build(tmp_path):
    library = tmp_path / "library"
    build_from_entries(library, [create_entry(tmp_path, 1)])
    digest = read_single_case(library).digest
    loaded = load_case(LibrarySnapshot.open(library), digest)
    settings = replace(loaded.segmentation.settings, pectoral_edge=((150.0, 0.0), (0.0, 200.0)))
    corrected = pipeline.segment_image(loaded.working_image, settings, loaded.segmentation).anatomy
    assert not np.array_equal(corrected.pectoral, loaded.segmentation.anatomy.pectoral)
    breast = corrected.breast.copy()
    breast[-150:] = False
    assert loaded.mammogram.pixels[-150:].any()
    editing.save_outlines(library, digest, replace(corrected, breast=breast))

    build_from_entries(library, [create_entry(tmp_path, 1, "renamed")])
    reloaded = load_case(LibrarySnapshot.open(library), digest)
    assert np.array_equal(reloaded.segmentation.pectoral.mask, corrected.pectoral & breast)
    assert (
        np.array_equal(reloaded.segmentation.breast.mask, breast)
        and not reloaded.mammogram.pixels[-150:].any()
    )


@pytest.mark.slow
def test_exam_views_share_density_and_findings(tmp_path):
    library, views = tmp_path / "library", []
    for seed in (1, 3, 2):
        mammogram, lesions = generate_image(seed).mammogram, generate_image(seed).diagnosis.lesions
        header = replace(mammogram.header, patient_id=None, patient_name=None, synthetic=False)
        mammogram = replace(mammogram, header=header)
        diagnosis = Diagnosis(
            tuple(replace(lesion, finding_id="1") for lesion in lesions), density="B" * (seed == 1)
        )
        views.append(ExamImage(to_working_image(mammogram), mammogram, diagnosis))
    assert len(add_exam(library, views, title="Two views of a cyst").added) == 3
    first, *_ = LibrarySnapshot.open(library).cases
    diagnosis = replace_first_lesion(first.diagnosis, pathology="malignant", mass_shape="round")
    editing.update_labels(library, first.digest, replace(diagnosis, density="C"))

    store = LibrarySnapshot.open(library)
    first, second, normal = store.get_exam_cases(first)
    assert {(case.title, case.diagnosis.density) for case in store.cases} == {("Two views of a cyst", "C")}
    assert first.get_finding_key(0) == second.get_finding_key(0) and not normal.diagnosis.lesions
    assert (second.diagnosis.pathology, second.diagnosis.index_lesion.mass_shape) == ("malignant", "oval")
    assert store.read_full_image(normal.digest).is_full_resolution


@pytest.mark.slow
def test_library_is_writable_during_build(tmp_path, monkeypatch):
    monkeypatch.setattr("mammoview.library.ingestion.ingester._MAX_BATCH_IMAGES", 1)
    library, stored = tmp_path / "library", []

    def edit_during_build(task, done, total):
        if done == 1 and not stored:
            store = LibrarySnapshot.open(library)
            stored.append(store.write_fitted("index", {"x": np.ones(1)}))
            editing.update_labels(library, store.cases[0].digest, Diagnosis(note="seen"))

    build_from_entries(
        library, [create_entry(tmp_path, 1), create_entry(tmp_path, 2)], progress=edit_during_build
    )
    assert stored == [True] and [case.diagnosis.note for case in LibrarySnapshot.open(library).cases] == [
        "seen",
        "",
    ]


@pytest.mark.slow
def test_build_reports_quality_warnings_per_image(tmp_path):
    entries = [
        replace(create_entry(tmp_path, seed, spacing_mm=None), location=f"row {seed}") for seed in (1, 2)
    ]
    report = build_from_entries(tmp_path / "library", entries)
    assert any(line.startswith("row 1; row 2: ") and "assumed" in line for line in report.messages)
    store = LibrarySnapshot.open(tmp_path / "library")
    header = store.read_full_image(store.cases[0].digest).mammogram.header
    assert (store.cases[0].scale, header.spacing_mm, header.spacing_calibration) == ("assumed", None, None)
