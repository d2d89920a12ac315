"""The library directory and its marker file, which holds the format version and the pseudonym key."""

import hmac
import json
import secrets
import stat
import zlib
from pathlib import Path
from typing import NamedTuple

from mammoview.atomic_files import TEMPORARY_FILE_PREFIX, inherit_directory_permissions, write_atomically
from mammoview.errors import LibraryError
from mammoview.values.packs import is_pack_path

IMAGE_FORMAT_VERSION = 2
"""The format of a library without crops, which release 0.2.0 can therefore still share."""
CROP_FORMAT_VERSION = 3
FORMAT_VERSION = CROP_FORMAT_VERSION
"""The newest format that this release reads."""
MARKER_FILE_NAME = "mammoview-library.json"
LOCK_FILE_NAME = "mammoview-library.lock"
_IGNORED_FILE_NAMES = {".DS_Store", "desktop.ini", "Thumbs.db"}


class LibraryMarker(NamedTuple):
    """The content of the marker file. `secret` is the pseudonym key in hexadecimal."""

    format_version: int
    secret: str


def is_library(path: Path) -> bool:
    """Return whether `path` contains a marker file or an image shard."""
    return (path / MARKER_FILE_NAME).is_file() or any(path.glob("films-*-*-????????.h5"))


def validate_format_version(version: int, path: Path) -> None:
    """Raise LibraryError if `version` is newer than `FORMAT_VERSION`."""
    if version > FORMAT_VERSION:
        raise LibraryError(
            f"{path} is in a newer format (version {version}; this release reads up to {FORMAT_VERSION}). "
            "It was left untouched. Update mammoview to open it."
        )


def read_marker(path: Path) -> LibraryMarker | None:
    """Return the library's marker, or None if the file is missing or corrupt.

    Raises LibraryError if `path` is not a library or has a newer format.
    """
    if not is_library(path):
        if is_pack_path(path) and path.is_file():
            raise LibraryError(f"{path} is a pack. Unpack it first, with `mammoview library unpack`.")
        reason = "is not a mammoview library" if path.exists() else "does not exist"
        raise LibraryError(f"{path} {reason}")
    try:
        marker = json.loads((path / MARKER_FILE_NAME).read_bytes())
        validate_format_version(marker["format_version"], path)
        secret = bytes.fromhex(marker["secret"])
        return (
            LibraryMarker(marker["format_version"], secret.hex())
            if zlib.crc32(secret) == marker["crc32"]
            else None
        )
    except FileNotFoundError, ValueError, KeyError, TypeError:
        return None


def prepare_library_directory(path: Path) -> None:
    """Create the directory for a new library, or accept an empty one unchanged.

    Raises LibraryError if `path` is anything else that is not a library.
    """
    if not path.exists():
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _is_group_shared(path.parent):
            inherit_directory_permissions(path)
    ignored_names = {LOCK_FILE_NAME, *_IGNORED_FILE_NAMES}
    is_empty = path.is_dir() and all(
        file.name in ignored_names or file.name.startswith(TEMPORARY_FILE_PREFIX) for file in path.iterdir()
    )
    if not is_empty and not is_library(path):
        raise LibraryError(f"{path} exists and is not a mammoview library. Choose a new or empty folder.")


def _is_group_shared(directory: Path) -> bool:
    """Return whether `directory` is writable by its group, but not world-writable as /tmp is."""
    mode = directory.stat().st_mode
    is_group_directory = bool(mode & stat.S_ISGID) or not mode & stat.S_IRWXO
    return is_group_directory and bool(mode & stat.S_IWGRP) and not mode & stat.S_IWOTH


def write_marker(path: Path, secret: str | None = None, format_version: int = IMAGE_FORMAT_VERSION) -> None:
    """Write the marker file with the hexadecimal key `secret`, or with a new random key."""
    key = bytes.fromhex(secret) if secret else secrets.token_bytes(32)
    marker = {"format_version": format_version, "secret": key.hex(), "crc32": zlib.crc32(key)}
    write_atomically(path / MARKER_FILE_NAME, json.dumps(marker, indent=1).encode(), access="inherit")


def compute_pseudonym(secret: str, identifier: str) -> str:
    """Return the first 16 hex digits of the HMAC-SHA-256 of `identifier` under `secret`.

    Letter case is ignored, and so are leading zeros, which spreadsheets drop.
    """
    normalized = identifier.strip().casefold().lstrip("0")
    return hmac.digest(bytes.fromhex(secret), normalized.encode(errors="replace"), "sha256").hex()[:16]
