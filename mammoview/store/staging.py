"""Temporary directories in which a pack or a library is assembled before it is renamed to its destination."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from mammoview.atomic_files import TEMPORARY_FILE_PREFIX, fsync_directory
from mammoview.errors import LibraryError
from mammoview.store.library_directory import LOCK_FILE_NAME, prepare_library_directory

_STAGING_PREFIX = f"{TEMPORARY_FILE_PREFIX}pack-"
_CONTENT_NAME = "content"


@contextmanager
def reserve_staging_path(destination: Path) -> Iterator[Path]:
    """Yield an unused path in a temporary directory beside `destination`, which is deleted on exit.

    The directory has the permissions of a new library. Those that killed processes left are deleted first.
    An OSError within the block raises LibraryError.
    """
    directory = destination.parent / f"{_STAGING_PREFIX}{secrets.token_hex(8)}"
    try:
        _delete_abandoned_directories(destination.parent)
        prepare_library_directory(directory)
        with FileLock(directory / LOCK_FILE_NAME):
            yield directory / _CONTENT_NAME
        fsync_directory(destination.parent)
    except OSError as error:
        raise LibraryError(f"{destination} cannot be written: {error.strerror or error}") from error
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def _delete_abandoned_directories(parent: Path) -> None:
    # The content is created under the lock, so a free lock means that its process has ended.
    for content in list(parent.glob(f"{_STAGING_PREFIX}*/{_CONTENT_NAME}")):
        with suppress(OSError):  # Including filelock.Timeout.
            with FileLock(content.with_name(LOCK_FILE_NAME), timeout=0):
                pass
            shutil.rmtree(content.parent)
