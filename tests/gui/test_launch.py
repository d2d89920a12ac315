"""Test starting the application, the single-instance server and the self-test."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import imagecodecs
import pytest

from mammoview.cli import main
from mammoview.gui import system_libraries
from mammoview.gui.single_instance import InstanceServer, get_socket_name, send_to_running_instance
from mammoview.session.self_test import run_self_test
from mammoview.sources import synthetic
from tests.gui.driver import wait_until, wait_until_idle

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses XDG directories and Linux libraries")


@pytest.fixture
def data_directory(tmp_path, monkeypatch):
    """Yield an isolated data directory. The runtime directory is separate because socket paths must be
    short.
    """
    with tempfile.TemporaryDirectory() as runtime:
        monkeypatch.setenv("XDG_RUNTIME_DIR", runtime)
        monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
        yield tmp_path / "mammoview"


@linux_only
def test_second_instance_forwards_paths_to_running_window(window, demo_images, data_directory):
    name = get_socket_name(data_directory)
    assert not send_to_running_instance(name, demo_images)
    listener = InstanceServer(name, window)
    listener.paths_received.connect(window.open_external_paths)
    assert Path(name).stat().st_mode & 0o077 == 0
    with subprocess.Popen(
        [sys.executable, "-m", "mammoview", demo_images[2].name], cwd=demo_images[2].parent
    ) as second_process:
        try:
            wait_until(lambda: second_process.poll() is not None, 30)
        finally:
            second_process.kill()
    wait_until_idle(window)
    listener.close()
    assert second_process.returncode == 0 and window.viewer.active_mammogram.header.path == demo_images[2]


@linux_only
def test_first_image_needs_no_heavy_import_and_exit_is_clean(demo_images, demo_library, data_directory):
    script = """
import sys
from PySide6.QtCore import QTimer
from mammoview.cli import main
from mammoview.gui.viewer.widget import Viewer

show_images = Viewer.show_images
def show_first_images(viewer, *images, active):
    heavy = {"sklearn", "scipy", "skimage", "h5py", "pydicom", "onnxruntime", "pyqtgraph"}
    heavy |= {"pynetdicom", "dicomweb_client", "keyring", "requests"}
    print(*heavy & set(sys.modules), "shown")
    show_images(viewer, *images, active=active)
    QTimer.singleShot(300, viewer.window().close)
Viewer.show_images = show_first_images
sys.exit(main())
"""
    command = [sys.executable, "-c", script, demo_images[0], "--library", demo_library]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (process.returncode, process.stdout) == (0, "shown\n"), process.stderr
    assert (data_directory / "preferences.ini").exists() and not (data_directory / "errors.log").exists()


@linux_only
def test_missing_system_library_error_names_its_package(monkeypatch, capsys):
    def get_load_error(library):
        return "libxcb-cursor.so.0: not found" if "xcb-cursor" in library or "libqxcb" in library else None

    monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
    monkeypatch.setattr(system_libraries, "_get_load_error", get_load_error)
    assert main([]) == 1
    assert "sudo apt install libxcb-cursor0\n" in capsys.readouterr().err


@linux_only
@pytest.mark.parametrize("platform", ["", "wayland;xcb"])
def test_missing_display_exits_with_message(data_directory, platform):
    environment = {
        name: value
        for name, value in os.environ.items()
        if "DISPLAY" not in name and name != "QT_QPA_PLATFORM"
    }
    environment |= {"QT_QPA_PLATFORM": platform} if platform else {}
    process = subprocess.run(
        [sys.executable, "-m", "mammoview"], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 1 and process.stderr.startswith("mammoview: ")


@pytest.mark.parametrize("with_weights", [True, False])
def test_self_test_checks_decoders_model_and_lookup(with_weights, model, monkeypatch, tmp_path, capsys):
    entries = synthetic.build_demo_entries()[:3]
    monkeypatch.setattr(synthetic, "build_demo_entries", lambda: entries)
    if not with_weights:
        monkeypatch.setenv("MAMMOVIEW_WEIGHTS", str(tmp_path))
    assert main(["--self-test"]) == (not with_weights)
    verdicts = [line.split(":")[0].split() for line in capsys.readouterr().out.splitlines()]
    assert verdicts == [
        ["ok", "decoders"],
        ["ok" if with_weights else "FAILED", "model"],
        ["ok" if with_weights else "FAILED", "demo", "lookup"],
    ]


def test_self_test_reports_missing_decoder(monkeypatch):
    monkeypatch.setattr(imagecodecs, "jpeg2k_decode", None)
    name, passed, message = next(run_self_test())
    assert (name, passed) == ("decoders", False)
    assert "jpeg-2000.dcm" in message and "rle" not in message
