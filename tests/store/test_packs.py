"""Packing and unpacking of libraries."""

import errno
import hashlib
import json
import os
import shutil
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mammoview.cli import main
from mammoview.errors import CancelledError, LibraryError
from mammoview.store import LibrarySnapshot, LibraryWriter, library_directory
from mammoview.store.pack_index import INDEX_FILE_NAME
from mammoview.store.packing import write_pack
from mammoview.store.unpacking import import_pack, unpack_library
from tests.store.libraries import (
    ROI_TABLE,
    add_cases,
    compute_digest,
    create_record,
    list_intact_cases,
    read_all_files,
    run_python,
    write_case_records,
)

TESTS_DIRECTORY = Path(__file__).parents[1]
CLINIC_LIBRARY = TESTS_DIRECTORY / "compatibility" / "release_0_2_0" / "library"
FORMAT_1_LIBRARY = TESTS_DIRECTORY / "library" / "release_0_1_0" / "library"


@pytest.fixture
def pack_path(tmp_path):
    return tmp_path / "output" / "cases.mvpack"


@pytest.fixture(scope="module")
def pack_bytes(tmp_path_factory):
    """Return a pack of cases 0 and 1."""
    directory = tmp_path_factory.mktemp("pack")
    add_cases(directory / "library", range(2))
    write_pack(directory / "library", directory / "cases.mvpack")
    return (directory / "cases.mvpack").read_bytes()


def list_packed_cases(pack_path):
    unpack_library(pack_path, pack_path.with_name("unpacked"))
    return list_intact_cases(pack_path.with_name("unpacked"))


def call_once(callback):
    """Return a progress callback that calls `callback` at its first report."""
    callbacks = [callback]
    return lambda *_: callbacks and callbacks.pop()()


def remove_case(library, number):
    with LibraryWriter.open(library) as writer:
        writer.remove_cases([compute_digest(number)])


def rewrite_pack(path, members=None, compression=zipfile.ZIP_STORED, **index_values):
    """Replace members and values of the index, with valid ZIP checksums."""
    with zipfile.ZipFile(path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()} | (members or {})
    index = json.loads(contents[INDEX_FILE_NAME]) | index_values
    for name, content in (members or {}).items():
        index["sha256"].setdefault(name, hashlib.sha256(content).hexdigest())
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in (contents | {INDEX_FILE_NAME: json.dumps(index)}).items():
            archive.writestr(name, content)


@pytest.mark.slow
@pytest.mark.parametrize("source", [CLINIC_LIBRARY, FORMAT_1_LIBRARY])
def test_round_trip_preserves_a_released_library(source, tmp_path, pack_path):
    library = shutil.copytree(source, tmp_path / "clinic")
    assert write_pack(library, pack_path).is_patient_data
    unpack_library(pack_path, tmp_path / "copy")
    expected, actual = LibrarySnapshot.open(library), LibrarySnapshot.open(tmp_path / "copy")
    assert actual.verify_checksums() == () and actual.deleted_orphan_files == ()
    assert list(actual.cases) == list(expected.cases)
    assert actual.compute_pseudonym("1") == expected.compute_pseudonym("1")
    for case in expected.cases:
        assert actual.get_provenance(case.digest) == expected.get_provenance(case.digest)
        np.testing.assert_array_equal(
            *(store.read_full_image(case.digest).mammogram.pixels for store in (actual, expected))
        )
    assert actual.list_table_versions() == expected.list_table_versions()
    for table in expected.list_table_versions():
        np.testing.assert_equal(actual.read_table(*table), expected.read_table(*table))


@pytest.mark.slow
def test_commands_warn_of_patient_data_and_keep_it_private(tmp_path, pack_path, capsys):
    library = shutil.copytree(CLINIC_LIBRARY, tmp_path / "clinic")
    pack_path.parent.mkdir()
    pack_path.touch(0o666)
    for arguments in (["pack", library, "-o", pack_path], ["unpack", pack_path, "-o", tmp_path / "copy"]):
        assert main(["library", *map(str, arguments)]) == 0
        output, messages = capsys.readouterr()
        assert "verified 7 images" in output and "cases.mvpack is patient data" in messages
    if os.name == "posix":
        paths = [pack_path, tmp_path / "copy", *(tmp_path / "copy").rglob("*")]
        assert {path.stat().st_mode & 0o077 for path in paths} == {0}
    assert main(["library", "info", str(pack_path)]) == 1
    assert "library unpack" in capsys.readouterr().err


@pytest.mark.slow
def test_pack_omits_leftovers_of_a_removed_case_while_the_library_is_locked(library, pack_path):
    old_files = read_all_files(library)
    remove_case(library, 5)
    with LibraryWriter.open(library) as writer:
        for name in old_files.keys() - read_all_files(library).keys():
            (library / name).write_bytes(old_files[name])
        removed = create_record(5)
        writer.write_rows("uncommitted", "1", {"0" * 32: removed.tables[ROI_TABLE]})
        writer.write_fitted("cache", removed.tables[ROI_TABLE])
        (library / "pixels").mkdir()
        for name in ("notes.txt", ".mammoview-unfinished-1.h5", f"pixels/{'0' * 16}.h5"):
            (library / name).write_bytes(b"film-5")
        write_pack(library, pack_path)
    for trace in (b"film-5", removed.packed_anatomy.tobytes(), removed.tables[ROI_TABLE]["values"].tobytes()):
        assert any(trace in content for content in read_all_files(library).values())
        assert trace not in pack_path.read_bytes()
    assert list_packed_cases(pack_path) == [0, 1, 2, 3, 4, 6, 7, 8, 9]


@pytest.mark.parametrize("patient", ["0123456789abcdef", "public-1"])
def test_only_patient_data_keeps_tombstones(tmp_path, pack_path, patient):
    write_case_records(tmp_path / "library", range(2), patient=patient)
    remove_case(tmp_path / "library", 1)
    index = write_pack(tmp_path / "library", pack_path)
    unpack_library(pack_path, tmp_path / "copy")
    with LibraryWriter.open(tmp_path / "copy") as writer:
        has_tombstone = writer.index_tombstones().has_image_or_patient(compute_digest(1), "")
    assert has_tombstone == index.is_patient_data == (patient != "public-1")


def test_pack_with_crops_requires_their_format_version(library, pack_path):
    write_case_records(library, [10], extent="crop")
    assert write_pack(library, pack_path).format_version == library_directory.CROP_FORMAT_VERSION
    unpack_library(pack_path, pack_path.with_name("copy"))
    store = LibrarySnapshot.open(pack_path.with_name("copy"))
    assert store.format_version == library_directory.CROP_FORMAT_VERSION
    assert store.cases[10].extent == "crop"


def test_additions_and_edits_during_packing_are_not_in_the_snapshot(library, pack_path):
    def modify_library():
        add_cases(library, range(10, 15))
        with LibraryWriter.open(library) as writer:
            record = create_record(1)
            writer.write_records([replace(record, case=replace(record.case, title="edited"))])

    write_pack(library, pack_path, progress=call_once(modify_library))
    assert list_packed_cases(pack_path) == list(range(10))


@pytest.mark.parametrize("fraction", [0, 0.9])
def test_case_removed_during_packing_is_omitted(library, pack_path, fraction):
    remove = call_once(lambda: remove_case(library, 0))
    write_pack(library, pack_path, progress=lambda _, done, total: done / total >= fraction and remove())
    assert list_packed_cases(pack_path) == list(range(1, 10))


@pytest.mark.slow
def test_pack_beside_a_writer_process_is_a_prefix_of_its_cases(library, pack_path):
    code = "for number in range(10, 10**6):\n    add_cases(path, [number])\n    print(flush=True)"
    with run_python(code, library) as process:
        try:
            process.stdout.readline()
            write_pack(library, pack_path)
            assert process.poll() is None
        finally:
            process.kill()
    numbers = list_packed_cases(pack_path)
    assert len(numbers) > 10 and numbers == list(range(len(numbers)))


def test_damaged_library_is_refused_and_the_previous_pack_is_kept(library, pack_path):
    write_pack(library, pack_path)
    expected = read_all_files(pack_path.parent)
    shard_path = min(library.glob("films-*"))
    shard_path.write_bytes(shard_path.read_bytes()[:-100])
    with pytest.raises(LibraryError, match=f"{shard_path.name} is damaged"):
        write_pack(library, pack_path)
    assert read_all_files(pack_path.parent) == expected


def test_existing_files_are_not_overwritten(library, pack_path, tmp_path):
    (tmp_path / "scan.dcm").write_bytes(b"image")
    write_pack(library, pack_path)
    expected = read_all_files(tmp_path)
    with pytest.raises(LibraryError, match="exists"):
        write_pack(library, tmp_path / "scan.dcm")
    with pytest.raises(LibraryError, match="inside the library"):
        write_pack(library, library / "cases.mvpack")
    with pytest.raises(LibraryError, match="new directory"):
        unpack_library(pack_path, library)
    assert read_all_files(tmp_path) == expected


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [(CancelledError(), CancelledError), (OSError(errno.ENOSPC, "No space left on device"), LibraryError)],
)
def test_interruption_leaves_no_files(library, pack_path, error, expected_type):
    def raise_halfway(_, done, total):
        if done > total / 2:
            raise error

    with pytest.raises(expected_type):
        write_pack(library, pack_path, progress=raise_halfway)
    assert not list(pack_path.parent.iterdir())
    write_pack(library, pack_path)
    with pytest.raises(expected_type):
        unpack_library(pack_path, pack_path.with_name("copy"), progress=raise_halfway)
    assert list(pack_path.parent.iterdir()) == [pack_path]


@pytest.mark.slow
def test_files_of_a_killed_unpack_are_deleted_by_the_next(library, pack_path):
    write_pack(library, pack_path)
    code = (
        "from mammoview.store.unpacking import unpack_library\n"
        "unpack_library(path, path.with_name('unpacked'), progress=lambda *_: os._exit(9))"
    )
    assert run_python(code, pack_path).wait() == 9
    assert len(list(pack_path.parent.iterdir())) == 2 and not pack_path.with_name("unpacked").exists()
    assert list_packed_cases(pack_path) == list(range(10))
    assert sorted(os.listdir(pack_path.parent)) == ["cases.mvpack", "unpacked"]  # noqa: PTH208


def test_insufficient_disk_space_is_reported_before_unpacking(library, pack_path, monkeypatch):
    write_pack(library, pack_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(LibraryError, match="MB free"):
        list_packed_cases(pack_path)


@pytest.mark.slow
@given(st.data(), st.booleans())
def test_corrupt_pack_is_refused_or_unpacks_intact(pack_bytes, data, is_truncated):
    # The ZIP structure and the index are in the last kilobyte.
    offset = data.draw(st.integers(0, len(pack_bytes) - 1) | st.integers(-1000, -1))
    content = bytearray(pack_bytes[:offset] if is_truncated else pack_bytes)
    if not is_truncated:
        content[offset] ^= data.draw(st.integers(1, 255))
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory) / "cases.mvpack").write_bytes(content)
        try:
            unpack_library(path, path.with_name("copy"))
        except LibraryError as error:
            assert "is damaged or incomplete" in str(error) or "not a mammoview library pack" in str(error)
            assert list(path.parent.iterdir()) == [path]
        else:
            assert not is_truncated and list_intact_cases(path.with_name("copy")) == [0, 1]


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"pack_version": 2, "sha256": "another schema"}, "newer pack"),
        ({"format_version": library_directory.FORMAT_VERSION + 1}, "newer format"),
        ({"members": {library_directory.MARKER_FILE_NAME: b"{}"}}, "SHA-256 mismatch"),
        ({"members": {"../notes.txt": b""}}, "not those of a library"),
        ({"members": {"films-000009-0-00000000.h5": b"text"}}, "damaged files"),
        ({"compression": zipfile.ZIP_DEFLATED}, "compressed"),
    ],
)
def test_invalid_pack_is_refused(pack_bytes, tmp_path, changes, expected_message):
    (path := tmp_path / "cases.mvpack").write_bytes(pack_bytes)
    rewrite_pack(path, **changes)
    with pytest.raises(LibraryError, match=expected_message):
        unpack_library(path, tmp_path / "copy")
    assert list(tmp_path.iterdir()) == [path]


def test_import_unpacks_each_pack_once_and_keeps_edits(library, pack_path, tmp_path):
    write_pack(library, pack_path)
    first_path, _ = import_pack(pack_path, tmp_path / "libraries")
    remove_case(first_path, 0)
    assert import_pack(pack_path, tmp_path / "libraries")[0] == first_path
    add_cases(library, [10])
    write_pack(library, pack_path)
    second_path, _ = import_pack(pack_path, tmp_path / "libraries")
    assert (first_path.name, second_path.name) == ("cases", "cases (2)")
    assert list_intact_cases(first_path) == list(range(1, 10))
    assert list_intact_cases(second_path) == list(range(11))
