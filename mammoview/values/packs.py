"""The file names of library packs, which are needed at startup, before the store is imported."""

from importlib.resources import files
from pathlib import Path

PACK_SUFFIX = ".mvpack"
BUNDLED_PACKS_DIRECTORY = Path(str(files("mammoview.resources"))) / "libraries"
"""Exists only in an installer that was built with `--library`."""


def is_pack_path(path: Path) -> bool:
    """Return whether `path` has the suffix of a library pack."""
    return path.suffix.lower() == PACK_SUFFIX


def find_bundled_pack() -> Path | None:
    """Return the pack that was installed with the program, or None."""
    return min(BUNDLED_PACKS_DIRECTORY.glob(f"*{PACK_SUFFIX}"), default=None)
