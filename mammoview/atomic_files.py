"""Atomic file replacement: write a temporary file, fsync it, and rename it to the destination."""

import errno
import os
import secrets
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

TEMPORARY_FILE_PREFIX = ".mammoview-unfinished-"

FileAccess = Literal["default", "private", "inherit"]
"""Permissions: from the umask or the replaced file, owner only, or inherited from the directory."""

_DISK_ERROR_CODES = (errno.EIO, errno.ENOSPC, errno.EDQUOT)


def write_atomically(path: Path, content: bytes | memoryview, *, access: FileAccess = "default") -> None:
    """Write `content` to `path`, so that a crash leaves either the old or the new file."""
    with replace_atomically(path, access=access) as temporary_path:
        temporary_path.write_bytes(content)


@contextmanager
def replace_atomically(path: Path, *, access: FileAccess = "default") -> Iterator[Path]:
    """Yield an empty temporary file with the suffix of `path`, and rename it to `path` unless the block
    raises.
    """
    temporary_path = path.with_name(f"{TEMPORARY_FILE_PREFIX}{secrets.token_hex(8)}{path.suffix}")
    temporary_path.touch(0o666 if access == "default" and not path.exists() else 0o600, exist_ok=False)
    try:
        yield temporary_path
        with temporary_path.open("r+b") as stream:
            os.fsync(stream.fileno())
        if access == "inherit":
            inherit_directory_permissions(temporary_path)
        elif access == "default":
            with suppress(OSError):
                temporary_path.chmod(stat.S_IMODE(path.stat().st_mode))
        _retry_on_sharing_violation(lambda: temporary_path.replace(path))
    finally:
        temporary_path.unlink(missing_ok=True)
    fsync_directory(path.parent)


def inherit_directory_permissions(path: Path) -> None:
    """Give `path` the group and the read and write permissions of its parent directory, ignoring the
    umask.
    """
    if os.name != "posix":
        return  # Windows inherits ACLs automatically.
    directory_stat = path.parent.stat()
    mode = (
        directory_stat.st_mode & 0o2777 | 0o700 if path.is_dir() else directory_stat.st_mode & 0o666 | 0o600
    )
    if path.stat().st_gid != directory_stat.st_gid:
        try:
            os.chown(path, -1, directory_stat.st_gid)
        except OSError:
            # The file's group differs from the directory's, so it gets only the permissions of "others".
            mode = mode & 0o707 | (mode & 0o007) << 3
    with suppress(OSError):  # FAT and many network shares have no modes.
        path.chmod(mode)


def delete_file(path: Path) -> None:
    """Delete `path` if it exists."""
    _retry_on_sharing_violation(lambda: path.unlink(missing_ok=True))


def fsync_directory(directory: Path) -> None:
    """Make renames and deletions in `directory` durable. Windows and many network shares do not support
    this.
    """
    try:
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno in _DISK_ERROR_CODES:
            raise


def _retry_on_sharing_violation(operation: Callable[[], object]) -> None:
    """Call `operation`, retrying for 5 s on Windows, where an open file cannot be replaced or deleted."""
    for _ in range(100 if os.name == "nt" else 0):
        try:
            operation()
        except PermissionError:
            time.sleep(0.05)
        else:
            return
    operation()
