"""Test the platform launchers without building an installer."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import mammoview


@pytest.mark.skipif(sys.platform != "linux", reason="It is the launcher for Linux")
@pytest.mark.parametrize(
    ("requested_platform", "expected_platforms"),
    [("wayland", "wayland;xcb"), ("wayland-egl", "wayland-egl;xcb"), ("offscreen",) * 2],
)
def test_qt_may_fall_back_from_wayland(import_script, tmp_path, requested_platform, expected_platforms):
    targets = import_script("targets")
    targets.install_file(targets.FILES / "mammoview.sh", tmp_path / "mammoview", 0o755)
    (tmp_path / "python").write_text('#!/bin/sh\necho "$QT_QPA_PLATFORM"\n')
    targets.install_file(tmp_path / "python", tmp_path / "runtime" / "bin" / "python3", 0o755)
    output = subprocess.check_output(
        [tmp_path / "mammoview"], env=os.environ | {"QT_QPA_PLATFORM": requested_platform}
    )
    assert output.decode().strip() == expected_platforms


def test_windows_shortcut_and_window_share_app_id(import_script):
    code = "".join(path.read_text("utf-8") for path in Path(mammoview.__file__).parent.rglob("*.py"))
    assert f'SetCurrentProcessExplicitAppUserModelID("{import_script("targets").APP_ID}")' in code


@pytest.mark.parametrize(
    ("argument", "status", "expected_mentions"), [("--help", 0, []), ("--no-such", 1, [True])]
)
def test_windows_launcher_shows_message_only_on_failure(
    import_script, monkeypatch, argument, status, expected_mentions
):
    monkeypatch.setattr(sys, "argv", ["mammoview", argument])
    messages = []
    assert import_script("files.start_window").run_application(messages.append) == status
    assert [argument in message for message in messages] == expected_mentions


def test_windows_launcher_reports_import_error(import_script, monkeypatch):
    monkeypatch.setitem(sys.modules, "mammoview.cli", None)
    messages = []
    assert import_script("files.start_window").run_application(messages.append) == 1
    assert "ModuleNotFoundError" in messages[0]
