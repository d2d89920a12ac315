"""The shared JSON store: locking, version checks, damaged files and temporary files."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec import Struct, field

from mammoview.atomic_files import TEMPORARY_FILE_PREFIX
from mammoview.json_store import DamagedFileError, JsonStore, UnreadableFileError, remove_temporary_files


class Document(Struct):
    entries: list[str] = field(name="stored_key")


@pytest.fixture
def store(tmp_path):
    return JsonStore(tmp_path / "store.json", Document, 2)


def append_entry(store, entry):
    store.update(lambda document: Document([*(document.entries if document else ()), entry]))


def test_concurrent_updates_are_all_saved(store):
    entries = [str(number) for number in range(12)]
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda entry: append_entry(store, entry), entries))
    assert sorted(store.read().entries) == sorted(entries)


def test_stores_version_schema_keys_and_surrogates(store):
    append_entry(store, "caf\udce9")
    assert store.path.read_text() == '{"version": 2, "stored_key": ["caf\\udce9"]}'
    assert store.read() == Document(["caf\udce9"])


def test_does_not_overwrite_newer_version(store):
    store.path.write_text('{"version": 3}')
    with pytest.raises(UnreadableFileError, match="version 3"):
        append_entry(store, "a")
    assert store.path.read_text() == '{"version": 3}'


@pytest.mark.parametrize(
    "content", [b"", b"\xff", b"[]", b"{}", b'{"version": "1"}', b'{"version": 1, "stored_key": [1]}']
)
def test_reports_damaged_file_and_renames_it_on_update(store, tmp_path, content):
    store.path.write_bytes(content)
    with pytest.raises(DamagedFileError, match=r"store\.json"):
        store.read()
    append_entry(store, "a")
    assert store.read() == Document(["a"])
    assert [path.read_bytes() for path in tmp_path.glob("*damaged*")] == [content]


def test_removes_temporary_file_of_killed_process(store, tmp_path):
    append_entry(store, "a")
    script = (
        "import os, pathlib, sys; from mammoview import atomic_files; os.fsync = lambda _: os._exit(9); "
        "atomic_files.write_atomically(pathlib.Path(sys.argv[1]), b'private text')"
    )
    subprocess.run([sys.executable, "-c", script, store.path], check=False)
    assert len(list(tmp_path.glob(f"{TEMPORARY_FILE_PREFIX}*"))) == 1
    remove_temporary_files(tmp_path)
    assert not list(tmp_path.glob(f"{TEMPORARY_FILE_PREFIX}*")) and store.read() == Document(["a"])
