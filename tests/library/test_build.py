"""Library builds: failures, deduplication, resumption and edits."""

import os
import pickle
import subprocess
import sys
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pytest

from mammoview import pipeline
from mammoview.errors import CancelledError, LibraryError
from mammoview.images.working_image import to_working_image
from mammoview.library import editing
from mammoview.library.build import build_from_entries
from mammoview.library.labels import merging
from mammoview.sources import synthetic
from mammoview.store import LibrarySnapshot
from mammoview.values.cases import Diagnosis, Lesion
from mammoview.values.geometry import Circle
from tests.library.generated_images import (
    crash_process,
    create_entry,
    generate_image,
    list_case_names,
    read_decode_log,
)
from tests.store.libraries import list_digests_with_table


def find_region_table(store):
    return next(table for table in store.list_table_versions() if table[0].startswith("region"))


def build_lesion_diagnosis(circle, pathology="benign"):
    return Diagnosis((Lesion(circle, "circumscribed", pathology),))


@pytest.fixture
def library(tmp_path):
    return tmp_path / "library"


@pytest.mark.slow
def test_reports_invalid_images_and_builds_the_rest(tmp_path, library):
    entries = [create_entry(tmp_path, seed) for seed in range(4)] + [
        create_entry(tmp_path, 4, is_for_processing=True)
    ]
    os.truncate(tmp_path / "image1.png", 5000)
    entries[2] = replace(entries[2], read_image=crash_process)
    progress_reports = []
    report = build_from_entries(
        library, entries, jobs=2, progress=lambda *report_args: progress_reports.append(report_args)
    )
    assert list_case_names(library) == list(report.added) == ["image0", "image3"]
    reasons = dict(report.failed)
    assert "truncated" in reasons["image1"] and "ended" in reasons["image2"] and "raw" in reasons["image4"]
    assert report.summary == "2 images added, 3 left out."
    assert ("Building the library", 5, 5) in progress_reports


@pytest.mark.slow
def test_stored_pixels_are_blank_outside_the_breast(tmp_path, library):
    build_from_entries(library, [create_entry(tmp_path, 1)])
    store = LibrarySnapshot.open(library)
    anatomy, generated = store.read_anatomy(store.cases[0].digest), generate_image(1)
    assert generated.mammogram.pixels[generated.labels].any() and not anatomy.pixels[generated.labels].any()
    assert not anatomy.pixels[~anatomy.breast].any() and anatomy.pixels[generated.lesion].all()


@pytest.mark.slow
def test_deduplicates_images_and_updates_labels(tmp_path, library):
    first = create_entry(tmp_path, 1)
    build_from_entries(library, [first, create_entry(tmp_path, 2)])
    report = build_from_entries(
        library, [create_entry(tmp_path, 1, "renamed"), create_entry(tmp_path, 2, diagnosis=Diagnosis())]
    )
    assert report.unchanged == ("renamed", "image2")
    assert LibrarySnapshot.open(library).cases[1].diagnosis.normal

    confirmed = replace(first.diagnosis, note="proven by biopsy")
    assert build_from_entries(library, [replace(first, diagnosis=confirmed)]).updated == ("image1",)
    store = LibrarySnapshot.open(library)
    assert (
        list_case_names(library) == ["image1", "image2"]
        and store.cases[0].diagnosis.note == "proven by biopsy"
    )
    assert store.cases[0].digest in list_digests_with_table(store, *find_region_table(store))


@pytest.mark.slow
def test_reports_contradictory_duplicates_on_every_run(tmp_path, library):
    duplicates = [create_entry(tmp_path, 1), create_entry(tmp_path, 1, "copy")]
    entries = [*duplicates, create_entry(tmp_path, 1, "other", diagnosis=Diagnosis(normal=True))]
    for _ in range(2):
        report = build_from_entries(library, entries)
        assert [name for name, reason in report.failed if "same image as image1" in reason] == ["other"]
        assert "copy is the same image as image1, and is stored once." in report.notes
        assert [case.diagnosis.normal for case in LibrarySnapshot.open(library).cases] == [False]


@pytest.mark.slow
def test_reports_out_of_bounds_lesion_and_preserves_off_breast_lesion(tmp_path, library):
    y, x = np.argwhere(generate_image(1).labels)[generate_image(1).labels.sum() // 2].tolist()
    lesions = (Lesion(Circle(5000, 10, 9), pathology="malignant"), Lesion(Circle(x, y, 9)))
    report = build_from_entries(library, [create_entry(tmp_path, 1, diagnosis=Diagnosis(lesions))])
    assert "image1: lesion 1 lies outside the image" in report.notes[0]
    assert "image1: lesion 2 lies off the breast" in report.notes[1]
    store = LibrarySnapshot.open(library)
    (case,) = store.cases
    assert case.diagnosis.lesions[0] == Lesion(pathology="malignant")
    assert (
        store.read_anatomy(case.digest).pixels[y, x]
        == to_working_image(generate_image(1).mammogram).pixels[y, x]
        > 0
    )


@pytest.mark.slow
def test_cancelled_build_commits_completed_cases_and_resumes(tmp_path, library):
    def cancel_after_two(task, done, total):
        if done == 2:
            raise CancelledError

    entries = [create_entry(tmp_path, seed) for seed in range(3)]
    with pytest.raises(CancelledError):
        build_from_entries(library, entries, progress=cancel_after_two)
    assert list_case_names(library) == read_decode_log(tmp_path) == ["image0", "image1"]
    assert build_from_entries(library, entries).summary == "1 image added, 2 already there."
    assert read_decode_log(tmp_path) == ["image2"]


@pytest.mark.slow
def test_killed_build_resumes_without_decoding_again(tmp_path, library):
    entries = [create_entry(tmp_path, seed) for seed in range(5)]
    build_from_entries(library, entries[:1])
    code = """
import pickle, sys
from mammoview.library import build
from mammoview.library.ingestion import ingester
ingester._MAX_BATCH_IMAGES = 1
def stall(task, done, total):
    if done == 3:
        print(flush=True)
        sys.stdin.read()
build.build_from_entries(sys.argv[1], pickle.load(sys.stdin.buffer), jobs=1, progress=stall)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", code, library], cwd=Path(__file__).parents[2], **pipes
    ) as run:
        pickle.dump(entries, run.stdin)
        run.stdin.flush()
        assert run.stdout.readline()
        run.kill()
    assert list_case_names(library) == read_decode_log(tmp_path) == ["image0", "image1", "image2"]
    assert (
        build_from_entries(library, entries).added == tuple(read_decode_log(tmp_path)) == ("image3", "image4")
    )
    assert LibrarySnapshot.open(library).verify_checksums() == ()


@pytest.mark.slow
def test_dask_cluster_build_equals_local_build(tmp_path):
    distributed = pytest.importorskip("distributed")
    entries = synthetic.build_demo_entries()[:4]
    build_from_entries(tmp_path / "here", entries, jobs=1)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path / "dask"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        build_from_entries(tmp_path / "there", entries, scheduler=cluster.scheduler_address)
        assert cluster.scheduler.n_tasks == len(entries)
    local, remote = LibrarySnapshot.open(tmp_path / "here"), LibrarySnapshot.open(tmp_path / "there")
    assert local.cases == remote.cases and local.list_table_versions() == remote.list_table_versions() != []
    for case in local.cases:
        assert np.array_equal(local.read_anatomy(case.digest).pixels, remote.read_anatomy(case.digest).pixels)
    for table in local.list_table_versions():
        np.testing.assert_equal(local.read_table(*table), remote.read_table(*table))


@pytest.mark.slow
def test_adds_edits_and_removes_open_image(tmp_path, library):
    source = [create_entry(tmp_path, 2, patient_id="H-7710")]
    build_from_entries(library, source)
    image = to_working_image(generate_image(1).mammogram)
    anatomy, circle = pipeline.segment_anatomy(image), generate_image(1).diagnosis.index_lesion.circle
    assert editing.add_image(library, image, anatomy, build_lesion_diagnosis(circle)).added
    assert editing.add_image(library, image, anatomy, build_lesion_diagnosis(circle)).unchanged
    with pytest.raises(LibraryError, match="raw"):
        editing.add_image(
            library,
            replace(image, header=replace(image.header, is_for_processing=True)),
            anatomy,
            build_lesion_diagnosis(None),
        )

    editing.update_labels(library, image.digest, build_lesion_diagnosis(circle, "malignant"))
    store = LibrarySnapshot.open(library)
    assert [case.diagnosis.pathology for case in store.cases] == ["normal", "malignant"]
    table = find_region_table(store)
    assert image.digest in list_digests_with_table(store, *table)
    with pytest.raises(LibraryError, match="does not lie on the breast"):
        editing.update_labels(
            library, image.digest, build_lesion_diagnosis(Circle(anatomy.pixels.shape[1] - 2, 500, 9))
        )
    editing.update_labels(library, image.digest, build_lesion_diagnosis(replace(circle, radius=50)))
    assert image.digest not in list_digests_with_table(LibrarySnapshot.open(library), *table)

    editing.update_labels(library, store.cases[0].digest, Diagnosis(normal=True, note="Edited: h-7710."))
    editing.remove_cases(library, [image.digest])
    build_from_entries(library, source)
    assert [case.diagnosis.note for case in LibrarySnapshot.open(library).cases] == ["Edited: [removed]."]
    with pytest.raises(LibraryError, match="no longer"):
        editing.update_labels(library, image.digest, Diagnosis())


def test_amend_diagnosis_preserves_unstated_fields():
    old = replace(build_lesion_diagnosis(Circle(50, 50, 20)), density="B", note="first")
    corrected = merging.amend_diagnosis(old, Diagnosis((Lesion(Circle(55, 50, 9), pathology="malignant"),)))
    assert corrected == replace(
        build_lesion_diagnosis(Circle(55, 50, 9), "malignant"), density="B", note="first"
    )
    assert len(merging.amend_diagnosis(old, build_lesion_diagnosis(Circle(200, 50, 9))).lesions) == 2
    assert merging.amend_diagnosis(old, Diagnosis(normal=True)).pathology == "normal"


@pytest.mark.slow
def test_corrected_spacing_replaces_pixels_and_invalidates_tables(tmp_path, library):
    build_from_entries(library, [create_entry(tmp_path, 2)])
    before = LibrarySnapshot.open(library)
    (case,) = before.cases
    before.write_table_rows("later", "1", {case.digest: {"x": np.ones(1)}})
    rows = len(before.read_anatomy(case.digest).pixels)
    build_from_entries(
        library, [replace(create_entry(tmp_path, 2, spacing_mm=0.1), change_token="corrected")]
    )
    after = LibrarySnapshot.open(library)
    assert len(after.read_anatomy(case.digest).pixels) == rows // 2 and not list_digests_with_table(
        after, "later", "1"
    )


@pytest.mark.slow
def test_readding_image_preserves_table_spacing(tmp_path, library):
    build_from_entries(library, [create_entry(tmp_path, 1, spacing_mm=0.1)])
    first = LibrarySnapshot.open(library).cases[0].diagnosis.index_lesion.circle
    image = to_working_image(generate_image(1).mammogram)
    confirmed = build_lesion_diagnosis(generate_image(1).diagnosis.index_lesion.circle, "malignant")
    editing.add_image(library, image, pipeline.segment_anatomy(image), confirmed, amend=True)
    store = LibrarySnapshot.open(library)
    (lesion,) = store.cases[0].diagnosis.lesions
    assert lesion.pathology == "malignant" and astuple(lesion.circle) == pytest.approx(astuple(first))
    assert len(store.read_anatomy(image.digest).pixels) == len(image.pixels) // 2
