"""Remove the files that the application does not use, including every GPL-only part of Qt."""

import re
from pathlib import Path

from targets import Target, remove_paths

QT_MODULES = (
    "Core", "DBus", "Gui", "Network", "OpenGL", "OpenGLWidgets", "PrintSupport", "Svg", "Test", "Widgets",
    "WaylandClient", "XcbQpa",
)  # fmt: skip
QT_PLUGINS = (
    "xcb", "windows", "cocoa", "offscreen", "modernwindowsstyle", "macstyle", "xdgdesktopportal", "svg",
    "svgicon", "jpeg", "ico", "composeplatforminputcontextplugin", "ibusplatforminputcontextplugin",
    "wayland", "xdg-shell", "adwaita", "bradient",
)  # fmt: skip

_QT_ALLOWLIST = re.compile(
    rf"(lib)?Qt6?({'|'.join(QT_MODULES)})\.(?!pyi).*"
    r"|(lib)?pyside6\.abi3\.(?!lib).*|libicu.*|(msvcp|vcruntime|concrt)140.*|.*\.py|support|plugins"
)
_UNUSED_RUNTIME_GLOBS = (
    "conda-meta", "include", "libs", "man", "share/man", "share/doc", "share/info", "share/zoneinfo",
    "Scripts", "Tools", "compiler_compat", "*-conda-*", "lib/pkgconfig", "lib/cmake", "etc", "lib/*.a",
    "lib/lib*.la", "lib/libpython*", "*.pdb", "DLLs/*.pdb", "DLLs/_tkinter*", "DLLs/*test*",
    "**/vcamp140.dll", "CACHEDIR.TAG",
)  # fmt: skip
_UNUSED_STANDARD_LIBRARY_GLOBS = (
    "test", "idlelib", "tkinter", "turtledemo", "ensurepip", "venv", "curses", "config-*",
    "lib-dynload/readline*", "lib-dynload/_curses*", "lib-dynload/_tkinter*", "lib-dynload/*test*",
)  # fmt: skip
_UNUSED_PACKAGE_GLOBS = (
    "bin", ".lock", "**/tests", "joblib/test", "onnx/backend/test", "onnx/test", "pyqtgraph/examples",
    "onnxruntime/transformers", "onnxruntime/capi/libonnxruntime.*", "cv2/data/*.xml",
    "cv2/opencv_videoio_ffmpeg*", "pydicom/data/test_files", "pydicom/data/charset_files",
    "imagecodecs/_heif.*", "imagecodecs/_jetraw.*", "imagecodecs/_jpegxs.*",
    "skimage/data/*", "mahotas/demos/*", "matplotlib/mpl-data/sample_data", "fontTools/**/*.c",
)  # fmt: skip
# mahotas imports its tests and demos, and scikit-image reads its modules' names from their stubs.
_PRESERVED_GLOBS = (
    "mahotas/tests/__init__.py", "mahotas/demos/__init__.py", "skimage/data/*.py", "skimage/data/*.pyi",
)  # fmt: skip

SMOKE_TEST_SCRIPT = """
import numpy, skimage.data
from huggingface_hub import hf_hub_download
from mammoview.evaluation.report.plots import render_dot_plot
from mammoview.features.feature_sets import FEATURE_SETS
pixels = numpy.arange(256, dtype="uint8").reshape(16, 16)
for feature_set in FEATURE_SETS.values():
    feature_set.compute(pixels, pixels > 9)
render_dot_plot("title", "axis", [("row", 0.5)])
"""
"""Exercises the pruned packages that mammoview imports lazily."""


def prune_runtime(target: Target, runtime: Path) -> None:
    """Remove unused files from an installed runtime, and move shared libraries to where they are loaded."""
    packages = target.get_site_packages(runtime)
    for directory, patterns in (
        (runtime, (*_UNUSED_RUNTIME_GLOBS, "**/__pycache__")),
        (target.get_standard_library(runtime), _UNUSED_STANDARD_LIBRARY_GLOBS),
    ):
        for pattern in patterns:
            remove_paths(directory.glob(pattern))
    remove_paths(path for path in runtime.glob("bin/*") if not re.fullmatch(r"python[0-9.]*", path.name))
    prune_packages(packages)
    prune_qt(packages / "PySide6")
    if target.name == "windows":
        # Beside python.exe they are found without conda's changes to PATH.
        for library in (runtime / "Library" / "bin").glob("*.dll"):
            library.replace(runtime / library.name)
        remove_paths([runtime / "Library"])
    if target.name == "linux":
        # Qt looks beside itself. libxcb must remain the system's, which the graphics drivers also load.
        for helper in runtime.glob("lib/libxcb-*.so.?"):
            if re.match(r"libxcb-(cursor|icccm|image|keysyms|render-util|util)\.", helper.name):
                (packages / "PySide6" / "Qt" / "lib" / helper.name).write_bytes(helper.read_bytes())
        remove_paths([*runtime.glob("lib/libxcb*"), *runtime.glob("lib/libX*")])


def prune_packages(packages: Path) -> None:
    """Remove tests, sample data and unused codecs from the site-packages directory `packages`."""
    preserved_files = {
        path: path.read_bytes() for pattern in _PRESERVED_GLOBS for path in packages.glob(pattern)
    }
    for pattern in _UNUSED_PACKAGE_GLOBS:
        remove_paths(packages.glob(pattern))
    for path, content in preserved_files.items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)


def prune_qt(pyside: Path) -> None:
    """Remove everything not on the allowlist, so that a new Qt module is left out until its licence is
    checked.
    """
    qt = pyside / "Qt" if (pyside / "Qt").is_dir() else pyside
    for directory in (pyside, qt, qt / "lib"):
        remove_paths(
            path
            for path in directory.glob("*")
            if not _QT_ALLOWLIST.fullmatch(path.name) and path not in (qt, qt / "lib")
        )
    remove_paths([pyside / "lib"])
    for plugin in list(qt.glob("plugins/*/*")):
        if re.sub(r"^(lib)?q?", "", plugin.stem) not in QT_PLUGINS:
            remove_paths([plugin])
    remove_paths(directory for directory in qt.glob("plugins/*") if not any(directory.iterdir()))
