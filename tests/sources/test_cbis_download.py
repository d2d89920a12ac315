"""CBIS-DDSM downloads. Every URL is that of a loopback server that the test starts."""

import argparse
import csv
import email.utils
import io
import json
import threading
import time
from collections import Counter
from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mammoview.cli import library_download, main
from mammoview.errors import CancelledError, SourceError
from mammoview.library import editing, prefetch
from mammoview.library.build import build_from_entries
from mammoview.sources import cbis, http_download, s3
from mammoview.sources.cbis import download, idc
from mammoview.sources.cbis.services import DownloadAbortedError
from mammoview.store import LibrarySnapshot
from mammoview.values.geometry import Circle
from tests.sources.cbis_copy import CROP_SHAPE, Collection, encode_dicom, serve_collection
from tests.sources.test_cbis import assert_first_patient_matches

IDC_OPERATIONS = ("sql", "ListObjectsV2", "GetObject")


@pytest.fixture(scope="module")
def collection():
    return Collection()


@pytest.fixture(autouse=True)
def server(collection, monkeypatch):
    monkeypatch.setattr(http_download, "RETRY_DELAYS_SECONDS", (0,))
    with serve_collection(collection) as server:
        monkeypatch.setattr(download, "DEFAULT_URLS", server.urls)
        yield server


def fetch_choices(tmp_path, **url_changes):
    return download.fetch_download_choices(tmp_path / "lists", replace(download.DEFAULT_URLS, **url_changes))


def run_download(tmp_path, *options):
    paths = ["-o", str(tmp_path / "lib"), "--folder", str(tmp_path / "lists")]
    return main(["library", "download", "cbis-ddsm", *paths, "--accept-licence", "--jobs", "1", *options])


def read_cases(tmp_path):
    return {case.name: case for case in LibrarySnapshot.open(tmp_path / "lib").cases}


def fail_operations(server, operations, response):
    server.override_response = lambda operation, series: response if operation in operations else None


@pytest.mark.slow
def test_default_download_stores_every_crop_and_fetches_no_mask(server, collection, model, tmp_path):
    assert run_download(tmp_path) == 0
    cases = read_cases(tmp_path)
    assert [case.extent for case in cases.values()] == ["crop"] * 7
    assert len(server.fetched) == 7
    assert all(len(collection.series[series][index]) < 50_000 for series, index in server.fetched)
    cc, mlo, calcifications = (
        cases[f"P_00001_LEFT_{name}_1"] for name in ("CC_mass", "MLO_mass", "MLO_calc")
    )
    assert cc.get_finding_key(0) == mlo.get_finding_key(0) != calcifications.get_finding_key(0)
    assert (mlo.side, mlo.view, mlo.diagnosis.density) == ("L", "MLO", "C")
    assert run_download(tmp_path) == 0 and len(server.fetched) == 7


def test_real_tables_give_unique_names_in_balanced_order(data, tmp_path):
    directory = tmp_path / "lists"
    directory.mkdir()
    for name in cbis.TABLE_FILE_NAMES:
        (directory / name).write_bytes((data / "cbis-ddsm" / name).read_bytes())
    rows = csv.DictReader((data / "cbis-ddsm" / "idc-series.csv").read_text().splitlines())
    rows = [row | {"series_size_MB": float(row["series_size_MB"])} for row in rows]
    (directory / "idc-series.json").write_text(json.dumps({"rows": rows, "truncated": False}))
    choices = fetch_choices(tmp_path)
    assert len({entry.name for entry in choices.crops.entries}) == 3568
    assert choices.whole_images.summary.startswith("3,032 whole images of 1,566 patients, with 3,568 lesions")
    counts = Counter()
    for entry in choices.crops.entries.items[:2000]:
        counts[entry.diagnosis.pathology, entry.diagnosis.finding == "calcification"] += 1
        if counts.total() % 100 == 0:
            assert len(counts) == 4 and max(counts.values()) - min(counts.values()) <= 20


@pytest.mark.parametrize("url_changes", [{}, {"idc_index": None}], ids=["idc", "nbia"])
def test_whole_images_have_circles_from_masks(server, collection, tmp_path, url_changes):
    plan = fetch_choices(tmp_path, **url_changes).whole_images
    assert not server.fetched
    assert plan.entries.items[-1].patient_id == "P_00005"
    assert_first_patient_matches(collection, [entry.fetch(lambda _: None) for entry in plan.entries])
    assert plan.size_bytes == sum(server.series_sizes[series] for series, _ in server.fetched)


@pytest.mark.parametrize("operations", [IDC_OPERATIONS, IDC_OPERATIONS[1:]], ids=["index", "bucket"])
def test_falls_back_to_nbia_and_reads_only_header_of_mask(server, tmp_path, operations):
    failed_operations = []

    def block_idc(operation, series):
        if operation in operations:
            failed_operations.append(operation)
            return 403, b""
        return None

    server.override_response, chunk_sizes = block_idc, []
    for entry in fetch_choices(tmp_path).crops.entries:
        assert entry.fetch(chunk_sizes.append).read_image().pixels.shape == CROP_SHAPE
    assert sum(chunk_sizes) < 7 * 50_000
    assert len(failed_operations) <= 2


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda file: (200, file[:-1] + bytes([file[-1] ^ 1])), "does not match its checksum"),
        (lambda file: (200, file[:-2]), "bytes, not"),
        (lambda file: (200, file[:99], {"Content-Length": len(file), "Connection": "close"}), "could not be"),
        (lambda file: (500, b""), "answered 500"),
    ],
    ids=["bit flip", "short body", "connection closed", "server error"],
)
def test_corrupt_response_is_retried_and_never_accepted(server, collection, tmp_path, corrupt, message):
    entry, remaining_errors = fetch_choices(tmp_path, nbia=None).crops.entries.items[0], [None] * 3

    def corrupt_object(operation, series):
        if operation == "GetObject" and remaining_errors:
            remaining_errors.pop()
            return corrupt(min(collection.series[series], key=len))
        return None

    server.override_response = corrupt_object
    with pytest.raises(SourceError, match=message):
        entry.read_image()
    assert entry.read_image().pixels.shape == CROP_SHAPE and not remaining_errors


@pytest.mark.parametrize(
    ("plan", "operation", "message"),
    [
        ("whole_images", "getImage", "damaged zip"),
        ("crops", "getSingleImage", "not a DICOM image"),
        ("crops", "getSOPInstanceUIDs", "not a list of instances"),
    ],
)
def test_invalid_nbia_response_fails_one_entry(server, tmp_path, plan, operation, message):
    entry = getattr(fetch_choices(tmp_path, idc_index=None), plan).entries.items[0]
    fail_operations(server, [operation], (200, b"<html>"))
    with pytest.raises(SourceError, match=message):
        entry.read_image()


def test_truncated_nbia_crop_is_rejected(server, collection, tmp_path):
    entry = fetch_choices(tmp_path, idc_index=None).crops.entries.items[0]
    fail_operations(
        server, ["getSingleImage"], (200, min(list(collection.series.values())[1], key=len)[:-500])
    )
    with pytest.raises(SourceError, match="damaged file"):
        entry.read_image()


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_delays_every_request_of_service(server, tmp_path, monkeypatch, status):
    first, second = fetch_choices(tmp_path, nbia=None).crops.entries.items[:2]
    clock = argparse.Namespace(now=0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds + 1e-9)
    monkeypatch.setattr(http_download, "time", clock)
    request_times = []

    def throttle_once(operation, series):
        request_times.append(clock.now)
        return (status, b"", {"Retry-After": "120"}) if len(request_times) == 1 else None

    def cancel_while_waiting(byte_count):
        if clock.now > 5:
            raise CancelledError

    server.override_response = throttle_once
    with pytest.raises(CancelledError):
        first.fetch(cancel_while_waiting)
    assert clock.now < 6
    second.read_image()
    assert request_times == pytest.approx([0, 120, 120])


def test_very_long_retry_after_aborts_download(server, tmp_path):
    entry = fetch_choices(tmp_path, nbia=None).crops.entries.items[0]
    fail_operations(server, IDC_OPERATIONS, (503, b"", {"Retry-After": "3600"}))
    with pytest.raises(DownloadAbortedError, match="no requests for 60 minutes"):
        entry.read_image()


def test_retry_after_may_be_http_date():
    header = email.utils.formatdate(time.time() + 1000, usegmt=True)
    assert 900 < http_download.parse_retry_after(header) <= 1000


@given(st.text(max_size=40))
def test_parsers_accept_or_reject_any_text(text):
    assert http_download.parse_retry_after(text) >= 0
    with pytest.raises(ValueError, match=r"not XML|ListBucketResult"):
        s3.parse_listing(text.encode())
    with pytest.raises(SourceError):
        idc.parse_index(text.encode())


def test_prefetcher_runs_requests_concurrently_and_keeps_order(server, tmp_path):
    entries = fetch_choices(tmp_path, nbia=None).crops.entries
    barrier = threading.Barrier(len(entries), timeout=20)

    def wait_for_all_requests(operation, series):
        if operation == "GetObject":
            barrier.wait()

    server.override_response = wait_for_all_requests
    prefetcher = prefetch.EntryPrefetcher(lambda: None, lambda entry, reason: pytest.fail(reason))
    downloaded = prefetcher.iter_downloaded((entry, entry.name) for entry in entries)
    assert [(entry.name, tag) for entry, tag in downloaded] == [(entry.name, entry.name) for entry in entries]


@pytest.mark.slow
def test_outage_keeps_completed_cases_and_download_resumes(server, model, tmp_path, monkeypatch):
    monkeypatch.setattr(prefetch, "MAX_CONCURRENT_DOWNLOADS", 1)
    entries = fetch_choices(tmp_path).crops.entries
    server.override_response = lambda operation, series: (503, b"") if len(server.fetched) >= 3 else None
    with pytest.raises(DownloadAbortedError, match="resumes"):
        build_from_entries(tmp_path / "lib", entries, jobs=1)
    assert len(read_cases(tmp_path)) == 3
    server.override_response = lambda operation, series: None
    report = build_from_entries(tmp_path / "lib", fetch_choices(tmp_path).crops.entries, jobs=1)
    assert (len(report.unchanged), len(report.added), len(server.fetched)) == (3, 4, 7)
    assert not report.messages


@pytest.mark.slow
def test_missing_series_is_reported_and_others_are_stored(server, collection, model, tmp_path):
    missing_series = list(collection.series)[1]
    server.override_response = lambda operation, series: (
        (404, b"") if series == missing_series and operation in ("GetObject", "getSingleImage") else None
    )
    report = build_from_entries(tmp_path / "lib", fetch_choices(tmp_path).crops.entries, jobs=1)
    assert len(report.added) == 6 and [name for name, _ in report.failed] == ["P_00001_LEFT_CC_mass_1"]


def test_build_is_cancelled_while_server_stalls(server, tmp_path):
    entries = fetch_choices(tmp_path).crops.entries
    requested_event, released_event = threading.Event(), threading.Event()

    def stall_request(operation, series):
        requested_event.set()
        released_event.wait(20)

    def cancel_after_request(task, done, total):
        if requested_event.is_set():
            raise CancelledError

    server.override_response = stall_request
    with pytest.raises(CancelledError):
        build_from_entries(tmp_path / "lib", entries, jobs=1, progress=cancel_after_request)
    released_event.set()
    assert not server.fetched and not read_cases(tmp_path)


@pytest.mark.parametrize("operations", [cbis.TABLE_FILE_NAMES[1:2], ("sql", "getSeries")])
def test_does_not_cache_captive_portal_page(server, tmp_path, operations):
    fail_operations(server, operations, (200, b"<html>\nSign in\n</html>"))
    with pytest.raises(SourceError, match="is not CBIS-DDSM's"):
        fetch_choices(tmp_path)
    fail_operations(server, (), None)
    assert fetch_choices(tmp_path).crops.patient_count == 5


def test_truncated_index_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setitem(idc.INDEX_QUERY, "max_rows", 3)
    with pytest.raises(SourceError, match="is not CBIS-DDSM's idc-series"):
        fetch_choices(tmp_path, nbia=None)


def parse_options(*options):
    library_download.configure_parser(parser := argparse.ArgumentParser())
    return parser.parse_args(["cbis-ddsm", *options])


def test_mirror_disables_service_without_mirror(server):
    nbia_only = library_download.build_service_urls(parse_options("--url", server.url))
    assert (nbia_only.nbia, nbia_only.idc_index, nbia_only.idc_bucket) == (server.url, None, None)
    idc_only = library_download.build_service_urls(parse_options("--bucket-url", server.url))
    assert idc_only == replace(server.urls, idc_bucket=server.url, nbia=None)


def test_command_prints_size_and_requires_confirmation(server, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("n"))
    assert (
        main(["library", "download", "cbis-ddsm", "-o", str(tmp_path / "lib"), "--folder", str(tmp_path)])
        == 1
    )
    assert "Crops of 7 lesions of 5 patients: about 3.7 MB" in capsys.readouterr().err and not server.fetched


@pytest.mark.slow
def test_whole_image_replaces_its_crops_and_keeps_edits(server, collection, model, tmp_path):
    run_download(tmp_path)
    crops = read_cases(tmp_path)
    for name, note, changes in (
        ("mass", "First", {"histology": "IDC"}),
        ("calc", "Second", {"category": "2"}),
    ):
        crop = crops[f"P_00001_LEFT_MLO_{name}_1"]
        lesions = (replace(crop.diagnosis.lesions[0], **changes),)
        diagnosis = replace(crop.diagnosis, note=note, lesions=lesions)
        editing.update_labels(tmp_path / "lib", crop.digest, diagnosis, title=note)
    assert run_download(tmp_path, "--whole-image", "P_00001_LEFT_MLO_mass_1") == 0
    cases = read_cases(tmp_path)
    assert crops.keys() ^ cases.keys() == {
        f"P_00001_LEFT_MLO{suffix}" for suffix in ("", "_mass_1", "_calc_1")
    }
    whole_image = cases["P_00001_LEFT_MLO"]
    mass, calcifications = whole_image.diagnosis.lesions
    assert (mass.histology, mass.category, calcifications.histology, calcifications.category) == (
        "IDC",
        "4",
        None,
        "2",
    )
    assert (whole_image.diagnosis.note, whole_image.title) == ("First\nSecond", "First; Second")
    assert whole_image.get_finding_key(0) == cases["P_00001_LEFT_CC_mass_1"].get_finding_key(0)

    server.fetched.clear()
    report = build_from_entries(tmp_path / "lib", fetch_choices(tmp_path).crops.entries, jobs=1)
    assert (len(report.unchanged), report.messages, server.fetched) == (7, (), [])
    assert run_download(tmp_path, "--whole-image", "P_00001_LEFT_MLO") == 1


def replace_file(collection, monkeypatch, series_index, file_index, transform):
    series = list(collection.series)[series_index]
    files = list(collection.series[series])
    pixels = download.readers.decode_mammogram(files[file_index], "file").pixels
    files[file_index] = encode_dicom(transform(pixels), collection.image_ids[series], series)
    monkeypatch.setitem(collection.series, series, files)


def build_first_view(tmp_path, plan):
    entries = [entry for entry in plan.entries if entry.name.startswith("P_00001_LEFT_CC")]
    build_from_entries(tmp_path / "lib", entries, jobs=1)


@pytest.mark.slow
def test_moved_circle_follows_reorientation_of_whole_image(collection, model, tmp_path, monkeypatch):
    choices, offsets = fetch_choices(tmp_path), []
    for directory in (tmp_path / "original", tmp_path / "mirrored"):
        directory.mkdir()
        build_first_view(directory, choices.crops)
        (crop,) = read_cases(directory).values()
        (lesion,) = crop.diagnosis.lesions
        lesion = replace(lesion, circle=Circle(lesion.circle.x + 6, lesion.circle.y - 4, 9))
        editing.update_labels(directory / "lib", crop.digest, replace(crop.diagnosis, lesions=(lesion,)))
        build_first_view(directory, choices.whole_images)
        (case,) = read_cases(directory).values()
        provenance = LibrarySnapshot.open(directory / "lib").get_provenance(case.digest)
        x, y, radius = astuple(case.diagnosis.lesions[0].circle)
        source_circle = provenance.source_diagnosis.lesions[0].circle
        offsets += [x - source_circle.x, y - source_circle.y, radius]
        for series_index, file_index in ((0, 0), (1, 0), (1, 1)):
            replace_file(collection, monkeypatch, series_index, file_index, np.fliplr)
    assert offsets == pytest.approx([6, -4, 9, -6, -4, 9], abs=0.1)


@pytest.mark.slow
def test_crop_stays_if_whole_image_cannot_locate_its_lesion(collection, model, tmp_path, monkeypatch):
    replace_file(collection, monkeypatch, 1, 1, lambda mask: mask[:, :400])
    choices = fetch_choices(tmp_path)
    build_first_view(tmp_path, choices.crops)
    build_first_view(tmp_path, choices.whole_images)
    assert set(read_cases(tmp_path)) == {"P_00001_LEFT_CC", "P_00001_LEFT_CC_mass_1"}
