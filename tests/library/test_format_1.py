"""Opening and migrating a format 1 library.

release_0_1_0/ holds three synthetic images, their table, and the library that release 0.1.0 built from them.
A public image was then added, and IM0002 was manually edited to malignant.
"""

import json
import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from mammoview.cli import main
from mammoview.images.readers import mammogram_from_pixels
from mammoview.images.working_image import to_working_image
from mammoview.library import editing, privacy_review
from mammoview.library.build import build_from_entries
from mammoview.library.case_names import CaseNameIndex
from mammoview.library.patients.patient_index import PatientIndex
from mammoview.sources import source_readers
from mammoview.store import LibrarySnapshot
from mammoview.values.image import ImageHeader
from tests.store.libraries import read_all_files
from tests.store.test_fault_tolerance import create_killed_copies


@pytest.fixture
def library(tmp_path):
    return shutil.copytree(Path(__file__).with_name("release_0_1_0"), tmp_path / "old") / "library"


def read_library_contents(library):
    store = LibrarySnapshot.open(library)
    assert store.verify_checksums() == ()
    rows = [
        column.tobytes()
        for table in store.list_table_versions()
        for column in store.read_table(*table)[1].values()
    ]
    return (
        store.cases,
        store.case_keys,
        rows,
        [store.read_anatomy(case.digest).pixels.tobytes() for case in store.cases],
    )


def test_opens_completely_without_rewriting_format(library):
    store = LibrarySnapshot.open(library)
    assert [case.diagnosis.pathology for case in store.cases] == ["benign", "malignant", "normal", "normal"]
    assert [case.scale for case in store.cases] == ["unknown"] * 3 + ["stated"]
    assert store.cases[1].diagnosis.details["PESEL"] == "58112054321"
    full_image = store.read_full_image(store.cases[1].digest)
    assert not full_image.is_full_resolution and full_image.mammogram.header.spacing_mm is None

    mirrored = cv2.imread(str(library.with_name("IM0002.png")), 0)[:, ::-1].copy()
    for _ in ("computed", "cached"):
        assert PatientIndex(LibrarySnapshot.open(library)).find_patient_cases(
            to_working_image(mammogram_from_pixels(mirrored, ImageHeader("x")))
        ).tolist() == [1]
    assert PatientIndex(store).find_cases_by_patient_ids(["120"]).tolist() == [1]
    assert json.loads((library / "mammoview-library.json").read_text())["format_version"] == 1


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_first_write_is_atomic_at_every_kill_point(library):
    before = read_library_contents(library)
    change = (
        "case, provenance = writer.list_cases()[0]; "
        "writer.write_records([CaseRecord(case, provenance=provenance)])"
    )
    versions = set()
    for copy in create_killed_copies(library, change):
        assert read_library_contents(copy) == before
        versions.add(LibrarySnapshot.open(copy).format_version)
    assert versions == {1, 2}


@pytest.mark.slow
def test_rebuild_adds_full_resolution_and_preserves_edit(library):
    before = LibrarySnapshot.open(library).cases
    for conflicts in (["row 3, IM0002.png"], []):
        report = build_from_entries(
            library, source_readers.read_source_entries(library.with_name("cases.csv"))
        )
        assert [
            location for location, _ in report.conflicts
        ] == conflicts and not report.added + report.failed
    store = LibrarySnapshot.open(library)
    assert [case.diagnosis.pathology for case in store.cases] == [case.diagnosis.pathology for case in before]
    assert store.cases[1].diagnosis.note == "Extent 120 mm. Compare US /MRI/ biopsy"
    full_image, source = (
        store.read_full_image(before[1].digest),
        cv2.imread(str(library.with_name("IM0002.png")), 0),
    )
    breast = full_image.grid.mask_to_stored(store.read_anatomy(before[1].digest).breast)
    assert full_image.is_full_resolution and np.array_equal(full_image.mammogram.pixels, source * breast)
    assert store.cases[1].scale == "stated" and PatientIndex(store).patient_count == 4


def test_privacy_review_lists_and_removes_names_and_columns(library, capsys):
    assert main(["library", "edit", "IM0003", "--library", str(library), "--density", "c"]) == 0
    before = read_all_files(library)
    assert main(["library", "review", str(library)]) == 0 and read_all_files(library) == before
    output = capsys.readouterr().out
    assert "(2): IM0002, IM0003" in output and "PESEL (cases: 3" in output and ": age" not in output

    assert main(["library", "review", str(library), "--remove", "--keep-column", "PESEL"]) == 0
    stored = b"".join(read_all_files(library).values())
    assert [word for word in (b"Smith", b"Lind", b"A7781", b"IM000") if word in stored] == []
    store = LibrarySnapshot.open(library)
    assert store.cases[0].diagnosis.note == "Mrs [removed] was recalled. Accession [removed]."
    assert store.cases[0].diagnosis.details.keys() == {"PESEL", "age"}
    assert (
        CaseNameIndex(store).find_cases("IM0002") == [store.cases[1]]
        and store.cases[3].name == "synthetic-014-LMLO"
    )
    assert not privacy_review.is_review_due(store) and not privacy_review.review_identifiers(store)


def test_migrates_read_only_library_in_memory(library, monkeypatch):
    def refuse_lock(*_, **__):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("filelock.FileLock.acquire", refuse_lock)
    before = read_all_files(library)
    store = LibrarySnapshot.open(library)
    assert [store.get_provenance(case.digest).needs_privacy_review for case in store.cases] == [
        True,
        True,
        True,
        False,
    ]
    assert [case.exam for case in store.cases] == ["", "", "", store.cases[3].patient]
    assert store.verify_checksums() == () and PatientIndex(store).patient_count == 4
    assert read_all_files(library) == before


def test_rewriting_a_shard_stores_the_migrated_cases(library):
    removed, *remaining = LibrarySnapshot.open(library).cases
    editing.remove_cases(library, [removed.digest])
    store = LibrarySnapshot.open(library)
    assert (
        list(store.cases) == remaining and store.format_version == 2 and privacy_review.is_review_due(store)
    )
