"""Library commands with a concurrent writer, and after a writer was killed."""

import json

from mammoview.atomic_files import TEMPORARY_FILE_PREFIX
from mammoview.cli import library_cases, main
from mammoview.store import LibrarySnapshot
from tests.store.libraries import add_cases


def test_info_reports_deleted_temporary_files(tmp_path, capsys):
    add_cases(tmp_path, [1])
    (temporary_file := tmp_path / f"{TEMPORARY_FILE_PREFIX}1.h5").touch()
    assert main(["library", "info", str(tmp_path), "--check", "--json"]) == 0
    output = capsys.readouterr()
    (message,) = json.loads(output.out)["swept"]
    assert str(temporary_file) in message and message in output.err and not temporary_file.exists()


def test_edit_preserves_concurrent_change(tmp_path, monkeypatch):
    add_cases(tmp_path, [1])
    command, find_cases = (
        ["library", "edit", "film-1", "--library", str(tmp_path)],
        library_cases.resolve_cases,
    )

    def find_then_edit_elsewhere(store, names):
        monkeypatch.setattr(library_cases, "resolve_cases", find_cases)
        assert main([*command, "--note", "elsewhere"]) == 0
        return find_cases(store, names)

    monkeypatch.setattr(library_cases, "prepare_library", lambda arguments: None)
    monkeypatch.setattr(library_cases, "resolve_cases", find_then_edit_elsewhere)
    assert main([*command, "--density", "d"]) == 0
    diagnosis = LibrarySnapshot.open(tmp_path).cases[0].diagnosis
    assert (diagnosis.note, diagnosis.density) == ("elsewhere", "D")
