"""Test the step that adds a library pack to an installer. No installer is built."""

import sys
from pathlib import Path

import pytest

from mammoview.errors import LibraryError
from mammoview.library.pack_terms import verify_distributable_pack
from mammoview.sources import cbis, mias
from mammoview.store.packing import write_pack
from mammoview.values import packs
from tests.store.libraries import write_case_records


def create_pack(directory, **case_fields):
    """Return a pack with one CBIS-DDSM case, and one with `case_fields`."""
    write_case_records(directory / "library", [0], source=cbis.SOURCE_NAME)
    write_case_records(directory / "library", [1], **{"source": cbis.SOURCE_NAME} | case_fields)
    write_pack(directory / "library", directory / "cases.mvpack")
    return directory / "cases.mvpack"


@pytest.fixture
def install_pack(import_script, tmp_path):
    (tmp_path / "licences").mkdir()
    return lambda pack: import_script("bundled_library").install_pack(
        pack, Path(sys.executable), tmp_path / "site-packages", tmp_path / "licences"
    )


@pytest.mark.slow
def test_pack_is_installed_where_the_program_finds_it_with_its_credit(install_pack, tmp_path, monkeypatch):
    install_pack(pack := create_pack(tmp_path))
    relative_path = Path("mammoview", *packs.BUNDLED_PACKS_DIRECTORY.parts[-2:])
    monkeypatch.setattr(packs, "BUNDLED_PACKS_DIRECTORY", tmp_path / "site-packages" / relative_path)
    assert packs.find_bundled_pack().read_bytes() == pack.read_bytes()
    assert cbis.ATTRIBUTION in (tmp_path / "licences" / "library.txt").read_text(encoding="utf-8")


@pytest.mark.slow
def test_build_exits_for_a_pack_with_mias(install_pack, tmp_path, capfd):
    with pytest.raises(SystemExit):
        install_pack(create_pack(tmp_path, source=mias.SOURCE_NAME))
    assert "holds mini-MIAS" in capfd.readouterr().err and not (tmp_path / "site-packages").exists()


@pytest.mark.parametrize(
    ("case_fields", "expected_message"),
    [({"patient": "0123456789abcdef"}, "patient data"), ({"source": "Other"}, "unknown terms: Other")],
)
def test_private_and_uncredited_cases_are_not_distributable(tmp_path, case_fields, expected_message):
    with pytest.raises(LibraryError, match=expected_message):
        verify_distributable_pack(create_pack(tmp_path, **case_fields))


def test_directory_and_oversized_pack_are_refused(import_script, tmp_path, monkeypatch):
    script = import_script("bundled_library")
    with pytest.raises(SystemExit, match="library pack"):
        script.get_pack_size(tmp_path)
    monkeypatch.setattr(script, "MAX_PACK_BYTES", 1000)
    with pytest.raises(SystemExit, match="over the limit"):
        script.get_pack_size(create_pack(tmp_path))
