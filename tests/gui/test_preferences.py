"""Test that an invalid value in preferences.ini is treated as absent."""

import json
import re
from pathlib import Path

import pytest

import mammoview
from mammoview.gui.preferences import IniPreferences
from mammoview.session.pending_writes import PendingWrites
from mammoview.session.search.named_settings import NamedSettings
from tests.gui.driver import show_window, wait_until_idle

SOURCE = "\n".join(path.read_text("utf-8") for path in Path(mammoview.__file__).parent.rglob("*.py"))
NAMES = sorted({"last retrieved", *re.findall(r'preferences\.get_value\("([^"]+)"', SOURCE)})
VALID_ENTRY = {
    "preset": "paper",
    "region_method": "grow",
    "whole": None,
    "features": None,
    "method": "mrmr",
    "label": "abnormal",
    "parameters": [["count", 10]],
}


def store_preferences(directory, values):
    preferences = IniPreferences(directory)
    for name, value in values.items():
        preferences.set_value(name, value)
    preferences.sync_file()
    return IniPreferences(directory)


@pytest.mark.parametrize("value", [5, None, "a\0", [5], [[], []], ["a\0", "b"]])
def test_every_preference_that_is_read_rejects_a_value_of_the_wrong_type(tmp_path, value):
    preferences = store_preferences(tmp_path, dict.fromkeys(NAMES, value))
    assert "layout" in NAMES
    assert [name for name in NAMES if preferences.get_value(name, "default") != "default"] == []


@pytest.mark.parametrize("name,value", [("hanging", "five"), ("layout", ["a"]), ("last retrieved", ["a"])])
def test_a_value_outside_its_range_is_rejected(tmp_path, name, value):
    assert store_preferences(tmp_path, {name: value}).get_value(name) is None


@pytest.mark.parametrize(
    "entry", [5, {}, *(VALID_ENTRY | {key: [5]} for key in (*VALID_ENTRY, "breast_threshold"))]
)
def test_an_invalid_named_settings_entry_does_not_hide_the_others(tmp_path, entry):
    preferences = store_preferences(tmp_path, {"settings": {"valid": VALID_ENTRY, "invalid": entry}})
    assert NamedSettings(preferences, None, PendingWrites(pytest.fail)).names == ["valid"]


@pytest.mark.slow
@pytest.mark.parametrize("text", ["5", json.dumps(json.dumps(["x", "y"])), "@Rect(1 2 3 4)"])
def test_the_window_opens_a_study_with_invalid_preferences(qtbot, demo_images, tmp_path, text):
    lines = [f"{name.replace(' ', '%20')}={text}" for name in NAMES]
    (tmp_path / "preferences.ini").write_text("\n".join(["[General]", *lines]))
    with show_window(tmp_path, size=None) as window:
        window.session.open_initial_inputs(demo_images[:1])
        wait_until_idle(window)
        assert (
            window.session.active_image.working_image is not None
            and window.session.named_settings.names == []
        )
