import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mammoview.errors import LibraryError
from mammoview.store import CaseRecord, LibrarySnapshot, LibraryWriter, pack_anatomy
from mammoview.store.case_serialization import pack_case_line, unpack_cases, unpack_provenance
from mammoview.store.provenance import CaseLabels, CaseProvenance, LabelVersion
from mammoview.store.records import unpack_anatomy
from mammoview.values.cases import Diagnosis, Lesion
from mammoview.values.geometry import Circle
from mammoview.values.segmentation import Anatomy
from tests.store.generated_libraries import make_anatomy, make_case
from tests.store.libraries import (
    ROI_TABLE,
    add_cases,
    compute_digest,
    create_record,
    create_rows,
    list_case_numbers,
    list_digests_with_table,
    list_intact_cases,
    read_all_files,
)


def remove_cases(path, *numbers):
    with LibraryWriter.open(path) as writer:
        writer.remove_cases(map(compute_digest, numbers))


def relabel_case(path, number, diagnosis):
    with LibraryWriter.open(path) as writer:
        writer.write_records([CaseRecord(replace(make_case(number), diagnosis=diagnosis))])


def test_cases_round_trip_and_survive_copying(library, tmp_path):
    assert list_intact_cases(library) == list(range(10))
    copy = shutil.copytree(library, tmp_path / "copy", copy_function=shutil.copy)
    assert list_intact_cases(copy) == list(range(10))
    assert LibrarySnapshot.open(copy).revision == LibrarySnapshot.open(library).revision


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from(["left", "right"]))
def test_anatomy_of_any_shape_round_trips(rows, columns, wall):
    pixels = np.random.default_rng(rows).integers(0, 256, (rows, columns), np.uint8)[:, ::-1]
    restored = unpack_anatomy(pack_anatomy(Anatomy(pixels, pixels > 99, pixels > 200, wall, pixels == 7)))
    assert np.array_equal(restored.implant, pixels == 7)
    assert np.array_equal(restored.pixels, pixels) and restored.chest_wall == wall
    assert np.array_equal(restored.breast, pixels > 99) and np.array_equal(restored.pectoral, pixels > 200)


@given(st.text(), st.dictionaries(st.text(), st.text(), max_size=3), st.floats(-1e6, 1e6))
def test_any_label_text_round_trips(text, details, x):
    lesions = (
        Lesion(Circle(x, 0, 0), text, "benign", details),
        Lesion(histology=text or None, high_risk=True),
    )
    case = replace(make_case(1), title=text, diagnosis=Diagnosis(lesions, note=text, details=details))
    earlier = LabelVersion(CaseLabels(Diagnosis(lesions), text, frozenset({text})), "2020-01-01", "edit")
    provenance = CaseProvenance(
        text, source_diagnosis=Diagnosis(note=text), history=(earlier,), fingerprint=b"\t\n"
    )
    (line,) = pack_case_line(case, provenance).splitlines()
    assert (unpack_cases([line]), unpack_provenance(line, case)) == ([case], provenance)


@pytest.mark.slow
@settings(max_examples=15)
@given(st.lists(st.tuples(st.booleans(), st.lists(st.integers(0, 9), unique=True, max_size=5)), max_size=6))
def test_any_sequence_of_additions_and_removals_preserves_case_order(steps):
    with tempfile.TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as patch:
        patch.setattr("mammoview.store.writer.MAX_SHARD_CASES", 3)
        expected = {}
        with LibraryWriter.open(Path(directory), create=True) as writer:
            for adding, numbers in steps:
                if adding:
                    writer.write_records([create_record(number) for number in numbers])
                    expected |= dict.fromkeys(numbers)
                else:
                    writer.remove_cases(map(compute_digest, numbers))
                    expected = dict.fromkeys(n for n in expected if n not in numbers)
            assert [case for case, _ in writer.list_cases()] == [make_case(number) for number in expected]
        assert list_intact_cases(Path(directory)) == list(expected)


def test_reads_only_requested_cases_and_columns(library, monkeypatch):
    store = LibrarySnapshot.open(library)
    sizes = []
    monkeypatch.setattr("mammoview.store.hdf.decode_array", lambda rows: sizes.append(rows.size) or rows)
    row_case_indices, table = store.read_table(
        *ROI_TABLE, [compute_digest(7), compute_digest(4), compute_digest(2), "unknown"], ["rank"]
    )
    assert row_case_indices.tolist() == [2, 2, 7, 7, 7]
    assert {name: column.tolist() for name, column in table.items()} == {"rank": [0, 1, 0, 1, 2]}
    assert sum(sizes) == 5


def test_new_feature_version_replaces_old_rows_without_mixing(library):
    store = LibrarySnapshot.open(library)
    revision = store.revision
    assert store.write_table_rows(
        "rois", "version 2", {compute_digest(n): create_rows(n, 50) for n in range(6)}
    )
    assert list_digests_with_table(store, *ROI_TABLE) == {compute_digest(n) for n in (6, 7, 9)}
    row_case_indices, table = store.read_table("rois", "version 2")
    assert np.array_equal(table["values"], np.concatenate([create_rows(n, 50)["values"] for n in range(6)]))
    assert set(row_case_indices) == {1, 2, 3, 5}

    assert store.write_table_rows(
        "rois", "version 2", {compute_digest(n): create_rows(n, 50) for n in range(6, 10)}
    )
    assert LibrarySnapshot.open(library).list_table_versions() == [("rois", "version 2")]
    assert create_rows(7)["values"].tobytes() not in b"".join(read_all_files(library).values())
    assert LibrarySnapshot.open(library).revision == revision


def test_fitted_arrays_preserve_dtypes(library):
    arrays = {"a/b": np.float16([[1, 2]]), "words": np.array(["größe", ""]), "one": np.array(True)}
    store = LibrarySnapshot.open(library)
    assert store.read_fitted("head: ../x") is None
    assert store.write_fitted("head: ../x", arrays)
    for name, restored in store.read_fitted("head: ../x").items():
        assert restored.dtype == arrays[name].dtype and np.array_equal(restored, arrays[name])
    with pytest.raises(TypeError):
        store.write_fitted("objects", {"x": np.array([object()])})


def test_removal_deletes_all_case_data_from_disk(library):
    stale_snapshot = LibrarySnapshot.open(library)
    stale_snapshot.write_fitted("index", {"rows": create_rows(5)["values"]})
    byte_strings = [make_anatomy(5).pixels.tobytes()[:999], create_rows(5)["values"].tobytes(), b"film-5"]
    byte_strings.append(compute_digest(5).encode())
    assert all(byte_string in b"".join(read_all_files(library).values()) for byte_string in byte_strings)

    remove_cases(library, 5)
    # A snapshot that still has the case must not write it back.
    assert not stale_snapshot.write_fitted("index", {"rows": create_rows(5)["values"]})
    stale_snapshot.write_table_rows(*ROI_TABLE, {compute_digest(5): create_rows(5)})

    assert not any(byte_string in b"".join(read_all_files(library).values()) for byte_string in byte_strings)
    assert list_intact_cases(library) == [0, 1, 2, 3, 4, 6, 7, 8, 9]
    assert stale_snapshot.read_fitted("index") is None


def test_snapshot_follows_replaced_shards(library):
    image_reader, row_reader = LibrarySnapshot.open(library), LibrarySnapshot.open(library)
    remove_cases(library, 5)
    add_cases(library, [10])
    assert np.array_equal(image_reader.read_anatomy(compute_digest(6)).pixels, make_anatomy(6).pixels)
    with pytest.raises(LibraryError, match="no longer"):
        image_reader.read_anatomy(compute_digest(5))
    assert set(row_reader.read_table(*ROI_TABLE)[0]) == {1, 2, 3, 6, 7, 9}
    assert list_case_numbers(row_reader) == list(range(10)) and row_reader.errors == ()


def test_features_survive_relabeling_but_not_a_moved_circle(library):
    diagnosis = make_case(1).diagnosis
    revision = LibrarySnapshot.open(library).revision
    relabel_case(library, 1, replace(diagnosis, note="proven"))
    store = LibrarySnapshot.open(library)
    assert store.cases[1].diagnosis.note == "proven" and store.revision != revision
    assert compute_digest(1) in list_digests_with_table(store, *ROI_TABLE)

    relabel_case(library, 1, replace(diagnosis, lesions=(Lesion(Circle(1, 2, 3)),)))
    store.write_table_rows(*ROI_TABLE, {compute_digest(1): create_rows(1)})
    assert compute_digest(1) not in list_digests_with_table(LibrarySnapshot.open(library), *ROI_TABLE)
    assert create_rows(1)["values"].tobytes() not in b"".join(read_all_files(library).values())


def test_single_additions_append_to_existing_shards(tmp_path):
    for number in range(12):
        add_cases(tmp_path, [number])
    assert len(list(tmp_path.glob("*-*.h5"))) == 2
    assert list_intact_cases(tmp_path) == list(range(12))


@pytest.mark.skipif(os.name != "posix", reason="modes are POSIX's")
def test_new_library_is_readable_by_owner_only(tmp_path):
    previous_umask = os.umask(0)
    try:
        add_cases(tmp_path / "new", [1])
        LibrarySnapshot.open(tmp_path / "new").write_fitted("head", {"x": np.ones(1)})
    finally:
        os.umask(previous_umask)
    assert {path.stat().st_mode & 0o077 for path in (tmp_path / "new", *tmp_path.glob("new/*"))} == {0}


def test_rejects_foreign_directory_or_file(tmp_path):
    (tmp_path / "thesis.h5").write_text("mine")
    for path in (tmp_path, tmp_path / "thesis.h5"):
        with pytest.raises(LibraryError, match="not a mammoview library"):
            add_cases(path, [1])
        with pytest.raises(LibraryError, match="not a mammoview library"):
            LibrarySnapshot.open(path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("thesis.h5", "mine")]


def test_preserves_foreign_files_inside_library(library):
    for name in ("notes.txt", "films-old.h5", "fitted-mine.h5"):
        (library / name).write_text("mine")
    remove_cases(library, *range(10))
    assert list(read_all_files(library).values()).count(b"mine") == 3
    assert list_intact_cases(library) == []


def test_pseudonyms_are_specific_to_a_library(library, tmp_path):
    add_cases(tmp_path / "other", [1])
    snapshot, other_snapshot = LibrarySnapshot.open(library), LibrarySnapshot.open(tmp_path / "other")
    assert (
        snapshot.compute_pseudonym("00ab12")
        == snapshot.compute_pseudonym(" AB12")
        != snapshot.compute_pseudonym("ab13")
    )
    assert snapshot.compute_pseudonym("ab12") != other_snapshot.compute_pseudonym("ab12")


TERMS = st.sampled_from([None, "a", "b"])
LESIONS = st.builds(
    Lesion,
    circle=st.none() | st.builds(Circle, st.integers(1, 9), st.just(5), st.just(2)),
    finding=TERMS,
    pathology=st.sampled_from([None, "benign", "malignant"]),
    category=TERMS,
    histology=TERMS,
    finding_id=TERMS,
)
DIAGNOSES = st.builds(
    Diagnosis, st.lists(LESIONS, max_size=2).map(tuple), st.booleans(), TERMS, st.sampled_from("xy")
)


@pytest.mark.slow
@settings(max_examples=25)
@given(st.lists(DIAGNOSES, min_size=1, max_size=6))
def test_label_groups_ignore_only_notes_circle_geometry_and_finding_ids(diagnoses):
    def strip_ignored_fields(diagnosis):
        lesions = (replace(item, circle=bool(item.circle), finding_id=None) for item in diagnosis.lesions)
        return replace(diagnosis, lesions=tuple(lesions), note="")

    diagnoses += [replace(item, note="z") for item in diagnoses]
    expected_cases = [replace(make_case(number), diagnosis=item) for number, item in enumerate(diagnoses)]
    with tempfile.TemporaryDirectory() as directory:
        with LibraryWriter.open(Path(directory), create=True) as writer:
            writer.write_records([CaseRecord(case, pack_anatomy(make_anatomy(0))) for case in expected_cases])
        cases = LibrarySnapshot.open(directory).cases
    last = cases[-1]
    assert cases.label_group_indices.tolist() == [
        list(map(strip_ignored_fields, diagnoses)).index(strip_ignored_fields(item)) for item in diagnoses
    ]
    assert (
        list(cases) == expected_cases and cases[1:] == tuple(expected_cases[1:]) and list(cases)[-1] is last
    )
