"""File names of the cache of arrays fitted to a library's cases. All of them can be recomputed."""

import hashlib
from pathlib import Path


def get_fitted_path(library_path: Path, name: str) -> Path:
    """Return the cache file for `name`, which is hashed because it may contain any character."""
    return library_path / f"fitted-{hashlib.sha256(name.encode()).hexdigest()[:16]}.h5"


def list_fitted_files(library_path: Path) -> list[Path]:
    """Return the library's cache files, sorted by name."""
    return sorted(library_path.glob(f"fitted-{'[0-9a-f]' * 16}.h5"))
