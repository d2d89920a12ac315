"""Recovery from real faults: killed writers, full disks, concurrent access and corrupt files."""

import json
import os
import shutil
import subprocess
from dataclasses import replace

import h5py
import numpy as np
import pytest

from mammoview.errors import LibraryError
from mammoview.store import CaseRecord, LibrarySnapshot, LibraryWriter
from tests.store.generated_libraries import make_anatomy, make_case
from tests.store.libraries import (
    ROI_TABLE,
    add_cases,
    compute_digest,
    create_rows,
    find_file_containing,
    list_case_numbers,
    list_digests_with_table,
    list_intact_cases,
    read_all_files,
    run_python,
)

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals, limits and modes")
PIXEL_BYTES = make_anatomy(5).pixels.tobytes()[:999]
ROW_BYTES = create_rows(5)["values"].tobytes()


def corrupt_byte(file, target, *, preserve_mtime=False):
    """Change the byte at `target`, an offset or a byte string to find. `preserve_mtime` simulates bit rot."""
    status, content = file.stat(), bytearray(file.read_bytes())
    content[content.index(target) + 1 if isinstance(target, bytes) else target] ^= 0x55
    file.write_bytes(content)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns + (0 if preserve_mtime else 10**10)))


KILL_AT_EVERY_STEP = """
import itertools, shutil, signal, h5py, imagecodecs
for step in itertools.count(1):
    copy = path.with_name(f"killed-{step}")
    if path.exists():
        shutil.copytree(path, copy)
    if not os.fork():
        steps = itertools.count(1)
        def hook(event, _):
            if event in ("os.rename", "os.remove", "os.chmod") and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(hook)
        with LibraryWriter.open(copy, create=True) as writer:
            exec(sys.argv[2])
        os._exit(0)
    if not os.WIFSIGNALED(os.wait()[1]):
        break
"""


def create_killed_copies(path, change, imports=""):
    """Return copies of the library after a SIGKILL before each step of `change`, then after its
    completion.
    """
    assert run_python(imports + KILL_AT_EVERY_STEP, path, change).wait() == 0
    copies = sorted(path.parent.glob("killed-*"), key=lambda copy: int(copy.name.split("-")[1]))
    assert len(copies) > 6
    return copies


@pytest.mark.slow
@posix_only
def test_addition_recovers_from_kill_at_any_step(library):
    outcomes = []
    for copy in create_killed_copies(library, "writer.write_records([create_record(10), create_record(11)])"):
        outcomes.append(list_intact_cases(copy))
        add_cases(copy, [])
        assert (create_rows(11)["values"].tobytes() in b"".join(read_all_files(copy).values())) == (
            11 in outcomes[-1]
        )
        add_cases(copy, [10, 11])
        assert list_intact_cases(copy) == list(range(12))
        assert len(read_all_files(copy)) == len(read_all_files(library))
    assert outcomes == sorted(outcomes) and {len(cases) for cases in outcomes} == {10, 12}


@pytest.mark.slow
@posix_only
def test_first_build_recovers_from_kill_at_any_step(tmp_path):
    for copy in create_killed_copies(tmp_path / "new", "writer.write_records([create_record(1)])"):
        add_cases(copy, [1, 2])
        assert list_intact_cases(copy) == [1, 2]


@pytest.mark.slow
@posix_only
def test_removal_recovers_from_kill_at_any_step(library):
    for copy in create_killed_copies(library, "writer.remove_cases([compute_digest(5)])"):
        assert set(list_case_numbers(LibrarySnapshot.open(copy))) | {5} == set(range(10))
        with LibraryWriter.open(copy) as writer:
            writer.remove_cases([compute_digest(5)])
        assert list_intact_cases(copy) == [0, 1, 2, 3, 4, 6, 7, 8, 9]
        assert not any(
            byte_string in b"".join(read_all_files(copy).values())
            for byte_string in (PIXEL_BYTES, ROW_BYTES, b"film-5")
        )


@pytest.mark.slow
@posix_only
def test_full_disk_is_reported_and_loses_no_committed_case(tmp_path):
    code = """
import resource
from mammoview.errors import LibraryError
resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))
try:
    for number in range(99):
        add_cases(path, [number])
except LibraryError as error:
    print(number, LibrarySnapshot.open(path).write_fitted("big", {"x": np.ones(9999)}), error)
"""
    finished, fitted, message = run_python(code, tmp_path).communicate()[0].split(maxsplit=2)
    assert "cannot be written: File too large" in message and fitted == "False"
    assert int(finished) > 2 and list_intact_cases(tmp_path) == list(range(int(finished)))
    assert not list(tmp_path.glob(".*"))
    add_cases(tmp_path, range(12))
    assert list_intact_cases(tmp_path) == list(range(12))


@pytest.mark.slow
def test_lock_rejects_second_writer_but_not_readers(library):
    code = "with LibraryWriter.open(path):\n print('locked', flush=True)\n input()"
    with run_python(code, library, stdin=subprocess.PIPE) as lock_holder:
        assert lock_holder.stdout.readline() == "locked\n"
        with pytest.raises(LibraryError, match="another writer"):
            add_cases(library, [10], timeout_s=0.05)
        assert not LibrarySnapshot.open(library).write_fitted("head", {"x": np.ones(1)})
        assert list_intact_cases(library) == list(range(10))
        lock_holder.kill()
    add_cases(library, [10])
    assert list_intact_cases(library) == list(range(11))


@pytest.mark.slow
def test_reader_sees_only_complete_cases_during_concurrent_writes(library):
    code = "for number in range(int(sys.argv[2]), 40, 2): add_cases(path, [number], timeout_s=60)"
    writers = [run_python(code, library, start) for start in (10, 11)]
    previous_cases = set()
    while any(writer.poll() is None for writer in writers):
        current_cases = set(list_intact_cases(library))
        assert current_cases >= previous_cases
        previous_cases = current_cases
    assert sorted(list_intact_cases(library)) == list(range(40))


@pytest.mark.slow
@posix_only
def test_read_only_library_is_readable_and_rejects_writes(library):
    code = """
from mammoview.errors import LibraryError
# Trigger the lazy imports before chroot.
list_intact_cases(path), LibrarySnapshot.open(path).write_fitted("head", {"x": np.ones(1)})
for file in (*path.iterdir(), path):
    file.chmod(0o555)
if os.getuid() == 0:
    os.chroot(path)
    os.setuid(65534)
    path = Path("/")
store = LibrarySnapshot.open(path)
print(len(list_intact_cases(path)), store.read_fitted("head")["x"][0])
rows = {compute_digest(1): create_rows(1)}
print(store.write_fitted("other", {"x": np.ones(1)}), store.write_table_rows("t", "r", rows))
try:
    add_cases(path, [10])
except LibraryError as error:
    print(error)
"""
    read_output, write_output, error_message = run_python(code, library).communicate()[0].splitlines()
    library.chmod(0o700)
    assert (read_output, write_output) == ("10 1.0", "False False")
    assert "cannot be written: Permission denied" in error_message


def test_corrupt_image_is_reported_preserved_and_affects_only_its_case(library):
    shard_path = find_file_containing(library, PIXEL_BYTES)
    corrupt_byte(shard_path, PIXEL_BYTES)
    damaged = shard_path.read_bytes()
    store = LibrarySnapshot.open(library)
    assert store.errors == (f"{shard_path} is damaged and was left untouched",)
    assert list_case_numbers(store) == [0, 1, 2, 3, 4, 6, 7, 8, 9]
    assert np.array_equal(store.read_anatomy(compute_digest(6)).pixels, make_anatomy(6).pixels)

    add_cases(library, [5])
    with LibraryWriter.open(library) as writer:
        writer.write_records([CaseRecord(replace(make_case(6), view="CC"))])
        with pytest.raises(LibraryError, match=f"Nothing was removed.*{shard_path.name}"):
            writer.remove_cases([compute_digest(4)])
    store = LibrarySnapshot.open(library)
    assert sorted(list_case_numbers(store)) == list(range(10)) and len(store.errors) == 1
    assert store.cases[list_case_numbers(store).index(6)].view == "CC"
    assert np.array_equal(store.read_anatomy(compute_digest(5)).pixels, make_anatomy(5).pixels)
    assert shard_path.read_bytes() == damaged


def test_bit_rot_is_detected_and_lost_rows_can_be_rewritten(library):
    image_shard, feature_shard = (
        find_file_containing(library, PIXEL_BYTES),
        find_file_containing(library, ROW_BYTES),
    )
    corrupt_byte(image_shard, PIXEL_BYTES, preserve_mtime=True)
    corrupt_byte(feature_shard, ROW_BYTES, preserve_mtime=True)
    assert len(LibrarySnapshot.open(library).verify_checksums()) == 2

    store = LibrarySnapshot.open(library)
    with pytest.raises(LibraryError, match=f"{image_shard.name} is damaged"):
        store.read_anatomy(compute_digest(5))
    assert set(store.read_table(*ROI_TABLE)[0]) == {1, 2, 3, 6, 7, 9}
    assert (
        compute_digest(5) not in list_digests_with_table(store, *ROI_TABLE)
        and feature_shard.name in store.errors[1]
    )
    assert store.write_table_rows(*ROI_TABLE, {compute_digest(5): create_rows(5)})
    assert 5 in LibrarySnapshot.open(library).read_table(*ROI_TABLE)[0] and compute_digest(
        5
    ) in list_digests_with_table(store, *ROI_TABLE)


@pytest.mark.parametrize("has_catalog", [True, False])
@pytest.mark.parametrize("truncated_size", [0, 100, 9000])
def test_truncated_shard_is_reported_and_other_shards_open(library, truncated_size, has_catalog):
    shard_path = find_file_containing(library, PIXEL_BYTES)
    os.truncate(shard_path, truncated_size)
    if not has_catalog:
        (library / "catalogue.h5").unlink()
    add_cases(library, [10])
    store = LibrarySnapshot.open(library)
    assert list_case_numbers(store) == [0, 1, 2, 3, 8, 9, 10]
    assert store.errors == (f"{shard_path} is damaged and was left untouched",)
    assert shard_path.stat().st_size == truncated_size


@pytest.mark.slow
def test_corrupt_byte_never_returns_wrong_data(tmp_path):
    add_cases(tmp_path, [5])
    (tmp_path / "catalogue.h5").unlink()
    shard_path = find_file_containing(tmp_path, ROW_BYTES)
    original = shard_path.read_bytes()
    for offset in range(0, len(original), 13):
        corrupt_byte(shard_path, offset)
        store = LibrarySnapshot.open(tmp_path)
        _, table = store.read_table(*ROI_TABLE)
        assert table["values"].tobytes() == ROW_BYTES if table else shard_path.name in store.errors[0]
        shard_path.write_bytes(original)


def test_missing_shard_is_reported(library):
    shard_path = find_file_containing(library, PIXEL_BYTES)
    shard_path.unlink()
    assert LibrarySnapshot.open(library).errors == (f"{shard_path} is missing",)


@pytest.mark.parametrize("name", ["catalogue.h5", "mammoview-library.json", "fitted-*"])
def test_cases_survive_corrupt_catalog_marker_or_cache(library, name):
    LibrarySnapshot.open(library).write_fitted("head", {"x": np.ones(99)})
    pseudonym = LibrarySnapshot.open(library).compute_pseudonym("123")
    (file,) = library.glob(name)
    corrupt_byte(file, file.stat().st_size // 2 if file.suffix == ".json" else 20)
    store = LibrarySnapshot.open(library)
    assert list_case_numbers(store) == list(range(10)) and store.compute_pseudonym("123") == pseudonym
    assert f"{file} is damaged" in store.verify_checksums()[0]


@pytest.mark.parametrize("file_kind", ["marker", "shard"])
def test_rejects_newer_format_without_modifying_files(library, file_kind):
    if file_kind == "marker":
        (library / "mammoview-library.json").write_text(json.dumps({"format_version": 4}))
    else:
        newer = shutil.copy(
            find_file_containing(library, PIXEL_BYTES), library / "films-000099-0-00000000.h5"
        )
        with h5py.File(newer, "r+") as file:
            file.attrs["format_version"] = 4
    original_files = read_all_files(library)
    for operation in (LibrarySnapshot.open, lambda path: add_cases(path, [10])):
        with pytest.raises(LibraryError, match=r"newer format \(version 4"):
            operation(library)
    assert read_all_files(library) == original_files
