"""Report missing Linux system libraries before Qt aborts on them. This module does not import Qt."""

import ctypes
import os
import sys
from importlib.util import find_spec
from pathlib import Path

from mammoview.errors import MammoviewError

# Shared library name -> (Debian or Ubuntu package, Fedora package).
PACKAGES_BY_LIBRARY = {
    "libEGL.so.1": ("libegl1", "libglvnd-egl"),
    "libGL.so.1": ("libgl1", "libglvnd-glx"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon"),
    "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11"),
    "libX11-xcb.so.1": ("libx11-xcb1", "libX11-xcb"),
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm"),
    "libxcb-image.so.0": ("libxcb-image0", "xcb-util-image"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms"),
    "libxcb-randr.so.0": ("libxcb-randr0", "libxcb"),
    "libxcb-render-util.so.0": ("libxcb-render-util0", "xcb-util-renderutil"),
    "libxcb-shape.so.0": ("libxcb-shape0", "libxcb"),
    "libxcb-xkb.so.1": ("libxcb-xkb1", "libxcb"),
}


def check_system_libraries() -> None:
    """Raise MammoviewError if, on Linux, Qt's libraries cannot be loaded or there is no display."""
    if sys.platform != "linux":
        return
    platform = os.environ.get("QT_QPA_PLATFORM") or (
        "wayland" if os.environ.get("WAYLAND_DISPLAY") else "xcb"
    )
    spec = find_spec("PySide6")
    qt_directory = Path(spec.origin or "").parent / "Qt" if spec else Path()
    qt_library = qt_directory / (
        "plugins/platforms/libqxcb.so" if platform == "xcb" else "lib/libQt6Gui.so.6"
    )
    if qt_library.exists() and (cause := _get_load_error(str(qt_library))):
        raise MammoviewError(_format_install_hint(cause))
    # From a list such as "wayland;xcb", Qt uses the first platform that has a display.
    uses_xcb = platform.endswith("xcb") and not ("wayland" in platform and os.environ.get("WAYLAND_DISPLAY"))
    if uses_xcb and not os.environ.get("DISPLAY"):
        raise MammoviewError(
            "there is no display to open the window on (DISPLAY is not set); "
            "`mammoview --help` lists the commands"
        )


def _get_load_error(library: str) -> str | None:
    try:
        ctypes.CDLL(library)
    except OSError as error:
        return str(error)
    return None


def _format_install_hint(cause: str) -> str:
    missing = [packages for library, packages in PACKAGES_BY_LIBRARY.items() if _get_load_error(library)]
    lines = [f"the window needs a system library that is not installed ({cause})."]
    if missing:
        debian, fedora = (" ".join(dict.fromkeys(names)) for names in zip(*missing, strict=True))
        lines += [f"Debian or Ubuntu: sudo apt install {debian}", f"Fedora: sudo dnf install {fedora}"]
    return "\n".join(lines)
