"""Saved servers, their secrets, and the cache."""

import datetime
import io
import re
import stat
from contextlib import suppress

import keyring
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keyring.backends import fail

from mammoview.cli import main
from mammoview.pacs.cache import StudyCache
from mammoview.pacs.errors import PacsError
from mammoview.pacs.retrieval import retrieve_study
from mammoview.pacs.servers import PacsServer, get_servers_path, load_servers, resolve_server, save_server
from mammoview.pacs.study_query import StudyQuery, parse_date_range
from tests.pacs.exams import create_exam

WEB_ADDRESS = "https://pacs.invalid/web"


def test_server_commands_store_and_remove_secret_in_keyring(secrets, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("sesame\n"))
    assert main(["pacs", "save", "main", WEB_ADDRESS, "--user", "reader", "--timeout", "5"]) == 0
    assert resolve_server("main") == PacsServer(
        WEB_ADDRESS, "main", login="password", user="reader", timeout=5
    )
    assert main(["pacs", "servers"]) == 0
    assert WEB_ADDRESS in capsys.readouterr().out
    assert list(secrets.values()) == ["sesame"] and "sesame" not in get_servers_path().read_text()
    assert main(["pacs", "remove", "main"]) == 0
    assert not secrets and not load_servers()


def test_secret_is_not_reused_when_address_changes():
    save_server(PacsServer(WEB_ADDRESS, "main", login="token"), "sesame")
    save_server(PacsServer(WEB_ADDRESS, "main", login="token", timeout=5))
    with pytest.raises(PacsError, match="no password or token"):
        save_server(PacsServer("https://other.invalid", "main", login="token"))


def test_save_fails_without_keyring(monkeypatch):
    monkeypatch.setattr(keyring.core, "_keyring_backend", fail.Keyring())
    with pytest.raises(PacsError, match="keyring is missing"):
        save_server(PacsServer(WEB_ADDRESS, "main", login="token"), "sesame")
    assert not get_servers_path().exists()


@pytest.mark.parametrize(
    ("address", "settings"),
    [
        ("https://reader:sesame@pacs.invalid", {}),
        ("https://pacs.invalid/web?token=sesame", {}),
        ("http://pacs.invalid", {"login": "token"}),
        ("dicom://A@pacs.invalid:104", {"login": "token"}),
        ("dicom://pacs.invalid:104", {}),
        ("dicom://A@pacs.invalid:99999", {}),
        ("dicom://SEVENTEEN_LETTERS@pacs.invalid", {}),
    ],
)
def test_rejects_unsafe_or_malformed_address_without_quoting_it(address, settings):
    with pytest.raises(PacsError) as raised:
        PacsServer(address, **settings)
    assert "sesame" not in str(raised.value)


@pytest.mark.parametrize("content", ['{"format": 2, "servers": []}', "{", '{"format": 1, "servers": [3]}'])
def test_newer_or_corrupt_servers_file_is_not_overwritten(content):
    get_servers_path().parent.mkdir()
    get_servers_path().write_text(content)
    with pytest.raises(PacsError, match="cannot be read"):
        save_server(PacsServer(WEB_ADDRESS, "main"))
    assert get_servers_path().read_text() == content


@given(st.sampled_from(["dicom://", "https://", ""]), st.text("aA1@:/[]%.\\ é"))
def test_any_address_parses_or_raises_pacs_error(scheme, rest):
    with suppress(PacsError):
        server = PacsServer(scheme + rest)
        assert server.host and 0 < server.port < 2**16


@given(st.dates(datetime.date(1900, 1, 1)), st.dates(datetime.date(1900, 1, 1)), st.sampled_from(["", "-"]))
def test_parses_date_ranges_with_or_without_separators(first, last, separator):
    start_text, end_text = (day.isoformat().replace("-", separator) for day in (first, last))
    assert [
        parse_date_range(text)
        for text in (start_text, f"{start_text}-{end_text}", f"{start_text}-", f"-{end_text}")
    ] == [
        (first, first),
        (first, last),
        (first, None),
        (None, last),
    ]


def test_cache_is_private_uses_hashed_names_and_is_emptied(start_strict_pacs, tmp_path):
    pacs = start_strict_pacs(create_exam(SOPInstanceUID="../../outside")[:1])
    with StudyCache() as cache:
        (path,) = retrieve_study(pacs.server(), StudyQuery(accession_number="A1"), cache).paths
        assert re.fullmatch(r"[0-9a-f]{24}/[0-9a-f]{24}\.dcm", path.relative_to(cache.path).as_posix())
        assert not any(stat.S_IMODE(entry.stat().st_mode) & 0o077 for entry in (path, *path.parents[:3]))
    assert not list(tmp_path.rglob("*.dcm"))


@pytest.mark.slow
def test_cache_enforces_limit_and_evicts_only_unpinned_studies(start_strict_pacs):
    pacs = start_strict_pacs([*create_exam(AccessionNumber="1")[:2], *create_exam(AccessionNumber="2")[:2]])
    with StudyCache(limit_gb=45e-6) as cache:
        first, second = (
            retrieve_study(pacs.server(), StudyQuery(accession_number=accession), cache) for accession in "12"
        )
        assert first.is_complete and "fill the cache" in second.errors[1]
        cache.pin_directories([])
        retried = retrieve_study(pacs.server(), StudyQuery(accession_number="2"), cache)
        assert retried.is_complete and retried.paths[0] == second.paths[0] and not first.directory.exists()


def test_cache_removes_abandoned_directories_but_not_active_ones():
    with StudyCache() as active_cache:
        (abandoned_directory := active_cache.path.with_name("crashed")).mkdir()
        directory = active_cache.get_study_directory("study")
        with StudyCache():
            assert directory.exists() and not abandoned_directory.exists()
    with StudyCache(persistent=True) as persistent_cache:
        directory = persistent_cache.get_study_directory("study")
    with StudyCache(persistent=True):
        assert directory.exists()
    with StudyCache():
        assert not directory.exists()
