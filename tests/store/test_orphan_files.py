"""Orphan files of an interrupted write are reported, and deleted when the library is next opened."""

import errno
import shutil
from dataclasses import replace

import pytest

from mammoview.atomic_files import TEMPORARY_FILE_PREFIX
from mammoview.errors import LibraryError
from mammoview.store import CaseRecord, LibrarySnapshot, LibraryWriter, hdf
from tests.store.generated_libraries import make_case
from tests.store.libraries import (
    add_cases,
    compute_digest,
    list_case_numbers,
    list_intact_cases,
    read_all_files,
)
from tests.store.test_fault_tolerance import PIXEL_BYTES, ROW_BYTES, create_killed_copies, posix_only
from tests.store.test_full_resolution import create_mammogram, write_tiled_library


@pytest.fixture
def tiled_library(tmp_path):
    """Case 1 has full-resolution pixels, and case 5 has none."""
    write_tiled_library(tmp_path / "library", create_mammogram())
    add_cases(tmp_path / "library", [5])
    return tmp_path / "library"


def read_all_bytes(path):
    return b"".join(read_all_files(path).values())


def fill_disk(monkeypatch, file_prefix):
    write = hdf.write_hdf5

    def write_unless_full(path, *arguments, **options):
        if path.name.startswith(file_prefix):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, *arguments, **options)

    monkeypatch.setattr(hdf, "write_hdf5", write_unless_full)


def test_removal_on_full_disk_leaves_cases_intact(tiled_library, monkeypatch):
    fill_disk(monkeypatch, "")
    with (
        pytest.raises(LibraryError, match=r"No space left on device\. Nothing was removed"),
        LibraryWriter.open(tiled_library) as writer,
    ):
        writer.remove_cases([compute_digest(1), compute_digest(5)])
    store = LibrarySnapshot.open(tiled_library)
    assert list_case_numbers(store) == [1, 5] and store.verify_checksums() == ()
    assert store.read_full_image(compute_digest(1)).is_full_resolution and ROW_BYTES in read_all_bytes(
        tiled_library
    )


def test_partial_removal_is_reported_and_completed_when_space_is_available(library, monkeypatch):
    with monkeypatch.context() as patch:
        fill_disk(patch, "table")
        with (
            pytest.raises(LibraryError, match="Cases removed: 1 of 1"),
            LibraryWriter.open(library) as writer,
        ):
            writer.remove_cases([compute_digest(5)])
        (error,) = LibrarySnapshot.open(library).verify_checksums()
        assert "features of a removed" in error and ROW_BYTES in read_all_bytes(library)
    assert 5 not in list_intact_cases(library) and ROW_BYTES not in read_all_bytes(library)


@pytest.mark.slow
@posix_only
def test_open_completes_killed_removal_or_finds_cases_intact(tiled_library):
    deletion_messages = []
    for copy in create_killed_copies(
        tiled_library, "writer.remove_cases([compute_digest(1), compute_digest(5)])"
    ):
        store = LibrarySnapshot.open(copy)
        deletion_messages += store.deleted_orphan_files
        assert store.verify_checksums() == () and not LibrarySnapshot.open(copy).deleted_orphan_files
        assert not list(copy.rglob(f"{TEMPORARY_FILE_PREFIX}*"))
        if store.cases:
            assert (
                list_case_numbers(store) == [1, 5]
                and store.read_full_image(compute_digest(1)).is_full_resolution
            )
        else:
            assert not list(copy.glob("pixels/*"))
            assert not any(
                byte_string in read_all_bytes(copy) for byte_string in (PIXEL_BYTES, ROW_BYTES, b"film-5")
            )
    for kind in ("an old shard", "a temporary file", "pixels without", "features of", "labels of"):
        assert any(kind in message for message in deletion_messages), kind


@pytest.mark.slow
@posix_only
def test_open_deletes_orphan_tiles_of_killed_first_addition(tmp_path, tiled_library):
    (pixel_file,) = tiled_library.glob("pixels/*")
    change = f"""
with open_tiles(Path({str(pixel_file)!r})) as tiles:
    tiles = replace(tiles, content=tiles.content[...])
writer.write_records([replace(create_record(1), tiles=tiles)])
"""
    imports = "from dataclasses import replace\nfrom mammoview.store.tiles import open_tiles"
    deletion_messages = []
    for copy in create_killed_copies(tmp_path / "new", change, imports):
        if (copy / "mammoview-library.json").exists():
            store = LibrarySnapshot.open(copy)
            deletion_messages += store.deleted_orphan_files
            assert len(list(copy.glob("pixels/*"))) == len(store.cases)
    assert any("pixels without a case" in message for message in deletion_messages)


def test_open_replaces_catalog_with_obsolete_label(library):
    catalog = (library / "catalogue.h5").read_bytes()
    with LibraryWriter.open(library) as writer:
        writer.write_records([CaseRecord(replace(make_case(5), name="renamed"))])
    (library / "catalogue.h5").write_bytes(catalog)
    assert LibrarySnapshot.open(library).deleted_orphan_files and b"film-5" not in read_all_bytes(library)


def test_files_of_active_writer_are_neither_deleted_nor_reported(library):
    with LibraryWriter.open(library):
        (temporary_file := library / f"{TEMPORARY_FILE_PREFIX}1.h5").touch()
        store = LibrarySnapshot.open(library)
        assert temporary_file.exists() and store.verify_checksums() == store.deleted_orphan_files == ()
    assert LibrarySnapshot.open(library).deleted_orphan_files and not temporary_file.exists()


def test_read_only_library_opens_and_reports_orphan_files(library, monkeypatch):
    def refuse_lock(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    (temporary_file := library / f"{TEMPORARY_FILE_PREFIX}1.h5").touch()
    monkeypatch.setattr("filelock.FileLock.acquire", refuse_lock)
    store = LibrarySnapshot.open(library)
    assert len(store.cases) == 10 and store.errors == ()
    (error,) = store.verify_checksums()
    assert str(temporary_file) in error and temporary_file.exists()


@pytest.mark.parametrize("missing_patterns", [["films-*"], ["films-*", "catalogue.h5"]])
def test_preserves_tiles_whose_shard_is_missing(tiled_library, tmp_path, missing_patterns):
    copy = shutil.copytree(tiled_library, tmp_path / "copy", ignore=shutil.ignore_patterns(*missing_patterns))
    assert not LibrarySnapshot.open(copy).cases and len(list(copy.glob("pixels/*"))) == 1
