"""Test the licence checks and pruning. packaging/prove_*.sh test the built installers."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import mammoview


def write_files(directory, names, content=b""):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


@pytest.mark.parametrize(
    ("licence", "expected_is_gpl"),
    [
        ("GPL-3.0-only", True),
        ("MIT AND AGPL-3.0-or-later", True),
        ("GNU General Public License v2 (GPLv2)", True),
        ("LGPL-3.0-only OR GPL-2.0-only OR GPL-3.0-only", False),
        ("GPL-3.0-only WITH GCC-exception-3.1", False),
        ("BSD-3-Clause", False),
    ],
)
def test_recognizes_gpl_licences(import_script, licence, expected_is_gpl):
    assert import_script("licences").is_gpl(licence) == expected_is_gpl


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cv2/.dylibs/libx264.164.dylib", b""),
        ("lib/libreadline.so.8.3", b""),
        ("opencv.libs/libavcodec-1a2b.so.63", b"libavcodec license: GPL version 3"),
    ],
)
def test_rejects_bundled_gpl_library(import_script, tmp_path, name, content):
    write_files(
        tmp_path, ["opencv.libs/libavutil-1a2b.so.61", "history.py"], b"libavutil license: LGPL version 2.1"
    )
    import_script("licences").reject_gpl_libraries(tmp_path)
    write_files(tmp_path, [name], content)
    with pytest.raises(SystemExit, match=Path(name).name):
        import_script("licences").reject_gpl_libraries(tmp_path)


@pytest.mark.parametrize(
    ("retained", "removed"),
    [
        (
            ["QtCore.abi3.so", "Qt/lib/libQt6Core.so.6", "Qt/plugins/platforms/libqxcb.so"],
            [
                "Qt/lib/libQt6QuickTimeline.so.6",
                "Qt/plugins/platforminputcontexts/libqtvirtualkeyboardplugin.so",
            ],
        ),
        (
            [
                "Qt/lib/libQt6WaylandClient.so.6",
                "Qt/plugins/platforms/libqwayland.so",
                "Qt/plugins/wayland-shell-integration/libxdg-shell.so",
            ],
            ["Qt/lib/libQt6WaylandCompositor.so.6", "Qt/plugins/wayland-shell-integration/libivi-shell.so"],
        ),
        (
            ["QtGui.pyd", "Qt6Gui.dll", "pyside6.abi3.dll", "plugins/platforms/qwindows.dll"],
            ["Qt6Lottie.dll", "designer.exe", "qml/QtQuick/plugin.dll"],
        ),
        (
            ["Qt/lib/QtSvg.framework/Versions/A/QtSvg", "Qt/plugins/platforms/libqcocoa.dylib"],
            ["Qt/lib/QtQmlCompiler.framework/Versions/A/QtQmlCompiler", "Linguist.app/Contents/Info.plist"],
        ),
    ],
)
def test_qt_pruning_retains_only_allowlisted_files(import_script, tmp_path, retained, removed):
    write_files(tmp_path, [*retained, *removed])
    import_script("pruning").prune_qt(tmp_path)
    assert import_script("targets").list_files(tmp_path) == sorted(tmp_path / name for name in retained)


def test_all_imported_qt_modules_are_shipped(import_script):
    code = "".join(path.read_text("utf-8") for path in Path(mammoview.__file__).parent.rglob("*.py"))
    used = set(re.findall(r"PySide6(?:\.| import )Qt(\w+)", code))
    assert "Widgets" in used
    assert used <= set(import_script("pruning").QT_MODULES)


def test_collects_wheel_licence_texts(import_script, tmp_path):
    info = tmp_path / "site" / "example-1.0.dist-info"
    write_files(info, ["METADATA"], b"Name: example\nVersion: 1.0\nLicense-Expression: MIT\n")
    write_files(info, ["RECORD"], b"example-1.0.dist-info/licenses/TERMS,,\n")
    write_files(info, ["licenses/TERMS"], b"the terms")
    import_script("licences").collect_licences(tmp_path, info.parent, tmp_path / "out")
    assert (tmp_path / "out" / "example" / "licenses" / "TERMS").read_bytes() == b"the terms"
    assert (tmp_path / "out" / "README.txt").read_text().endswith("example 1.0: MIT\n")


@pytest.mark.skipif(sys.platform != "linux", reason="Only OpenCV's wheel for Linux is shipped with FFmpeg")
def test_ffmpeg_source_offer_names_shipped_version(import_script, tmp_path):
    (library,) = Path(find_spec("cv2").origin).parents[1].glob("opencv*.libs/libavutil*")
    write_files(tmp_path, [f"site/opencv.libs/{library.name}"], library.read_bytes())
    import_script("licences").collect_licences(tmp_path, tmp_path / "site", tmp_path / "out")
    offer = (tmp_path / "out" / "FFmpeg-source.txt").read_text()
    assert re.search(r"releases/ffmpeg-\d+\.\d+[.\d]*tar", offer)
    assert "--enable-shared" in offer
    for file_name in re.findall(r"[\w.-]+\.txt", (tmp_path / "out" / "README.txt").read_text()):
        assert (tmp_path / "out" / file_name).is_file()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="It needs symbolic links")
def test_pruned_packages_still_work_without_their_tests_and_samples(import_script, tmp_path):
    names = ("skimage", "mahotas", "matplotlib", "fontTools", "huggingface_hub", "pywt")
    for name in names:
        shutil.copytree(Path(find_spec(name).origin).parent, tmp_path / name, copy_function=os.symlink)
    import_script("pruning").prune_packages(tmp_path)
    assert not [path for pattern in ("*.jpg", "test_*.py") for path in tmp_path.rglob(pattern)]
    check = f"assert all(__import__(name).__file__.startswith({str(tmp_path)!r}) for name in {names})"
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run(
        [sys.executable, "-Bc", import_script("pruning").SMOKE_TEST_SCRIPT + check],
        env=environment,
        check=True,
    )
