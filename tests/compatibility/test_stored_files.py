"""Files written by release 0.2.0 open without loss."""

import csv
import json
from dataclasses import astuple
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pydicom
import pytest

import mammoview
from mammoview.images.readers import read_mammogram
from mammoview.pacs.servers import PacsServer, load_servers
from mammoview.session.annotation_store.storage import AnnotationStore, compute_image_key
from mammoview.session.teaching.result_store import TeachingResultStore
from mammoview.values.presets import DEFAULT_PRESET, PAPER_PRESET
from mammoview.values.segmentation import SegmentationSettings
from tests.compatibility.conftest import RELEASE_DIRECTORY
from tests.gui.driver import show_window

RECORDED_OUTPUTS = json.loads((RELEASE_DIRECTORY / "json_outputs.json").read_bytes())
DATA_DIRECTORY = Path("data/mammoview")


def assert_contains(actual, expected):
    """Assert that two JSON values are equal, except that objects in `actual` may have additional keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == (pytest.approx(expected) if isinstance(expected, float) else expected)


@pytest.mark.parametrize("command_line", RECORDED_OUTPUTS)
def test_json_output_has_the_recorded_keys_and_values(command_line, run_json_command, user_directory):
    records = run_json_command(command_line)
    for record in records:
        if "library" in record:
            record["library"] = str(Path(record["library"]).relative_to(user_directory.resolve()))
    assert_contains(records, RECORDED_OUTPUTS[command_line])


def test_classical_features_have_the_recorded_columns_and_values(run_command):
    header, row = csv.reader(run_command("features images/query.dcm --at 40,70").splitlines())
    expected_header, expected_row = csv.reader(Path("features.csv").read_text("utf-8").splitlines())
    assert header == expected_header
    np.testing.assert_allclose(np.array(row[1:], float), np.array(expected_row[1:], float), 1e-3, 1e-5)


def test_library_retains_edits_and_their_history_through_a_rebuild(run_command):
    expected = Path("history.txt").read_text("utf-8")
    assert run_command("library history c --library library") == expected
    run_command("library build cases.csv -o library --issuer Generated --jobs 1")
    assert run_command("library history c --library library") == expected
    assert "BI-RADS 4a" in run_command("library undo c --library library --to-source")


def test_library_retains_full_resolution_pixels_and_a_manual_outline():
    library = mammoview.Library.open("library")
    case = library.cases[2]
    expected = pydicom.dcmread("images/b.dcm").pixel_array
    np.testing.assert_array_equal(library.read_mammogram(case).pixels[40:120, :60], expected[40:120, :60])
    assert library.read_anatomy(case).pectoral.sum() == 3523


def test_library_excludes_the_query_patient_by_stored_pseudonym(run_json_command):
    command_line = "query images/query.dcm --library library --whole --features region --method none --json"
    (unfiltered,) = run_json_command(command_line)
    (filtered,) = run_json_command(f"{command_line} --patient GEN-B")
    all_names, names = ({match["case"] for match in answer["matches"]} for answer in (unfiltered, filtered))
    assert all_names - names == {"case-4dcf0a5e-LCC"}


def test_saved_annotations_retain_every_correction():
    saved = AnnotationStore(DATA_DIRECTORY / "marks").load_edits(
        compute_image_key(read_mammogram(Path("images/query.dcm")))
    )
    edge = (50, 0), (0, 60)
    assert saved.settings == SegmentationSettings(
        DEFAULT_PRESET, 20, 150, edge, "otsu", 0.4, (80, 140), 20, 3
    )
    assert (saved.nipple, astuple(saved.side_and_view), saved.spacing_mm) == ((88, 80), ("L", "MLO"), 0.4)
    assert astuple(saved.grid) == ((160, 112), (320, 224), (False, False, False))


def test_saved_servers_retain_every_setting():
    senders, tls_files = ("NODE2@127.0.0.1",), ("ca.pem", "client.pem", "client.key")
    web_address = "https://localhost:8443/dicom-web"
    assert load_servers() == {
        "main": PacsServer(
            "dicom://ARCHIVE@127.0.0.1:11104", "main", "READER1", "move", 11113, senders, timeout=12
        ),
        "web": PacsServer(
            web_address, "web", "MAMMOVIEW", "auto", 11112, (), "password", "reader", *tls_files
        ),
    }
    assert load_servers()["web"].keyring_account == f"web password reader {web_address}", (
        "the keyring's user name"
    )


def test_teaching_results_survive_a_save():
    path = DATA_DIRECTORY / "teaching.json"
    expected_rounds = json.loads(path.read_bytes())["rounds"]
    records = TeachingResultStore(path)
    records.save_case_list("Other", ["0" * 64])
    assert records.read_case_lists()["Masses"] == {
        mammoview.Library.open("library").cases[i].digest for i in range(3)
    }
    (saved_round,) = records.read_rounds()
    assert saved_round.started_at == datetime(2026, 12, 1, 9, 30, tzinfo=UTC)
    assert saved_round.summary.startswith("2 cases. Found 1 of 2 lesions, 1 false")
    assert_contains(json.loads(path.read_bytes())["rounds"], expected_rounds)


@pytest.mark.slow
def test_window_restores_preferences_and_named_settings(qtbot, user_directory):
    with show_window(user_directory / DATA_DIRECTORY, None) as window:
        session = window.session
        assert not session.match_browser.options.group_by_diagnosis
        assert session.worklist.last_study_paths == [Path("images/query.dcm")]
        session.worklist.open_paths([Path("images/a-cc.dcm"), Path("images/a-ml.dcm")])
        qtbot.waitUntil(lambda: bool(session.worklist.current_images), timeout=60_000)
        assert session.worklist.hanging == "pair"
        session.named_settings.apply_settings("Dense")
        assert session.search.settings == SegmentationSettings(
            PAPER_PRESET, 20, 150, None, "fuzzy", 0.4, None, None, 3
        )
        assert session.search.options == mammoview.Options(
            False, "fused", "mrmr", "pathology", (("count", 10),)
        )
