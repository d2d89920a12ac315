"""The private, size-limited cache directory for retrieved studies."""

import hashlib
import shutil
import tempfile
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from mammoview.pacs.errors import PacsError

MAX_CACHE_GB = 10
_PERSISTENT_DIRECTORY_NAME = "kept"


def hash_file_name(*texts: str) -> str:
    """Return a deterministic file name for `texts` that reveals none of them and is safe as a path."""
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:24]


class StudyCache:
    """A least-recently-used cache of study directories.

    It is emptied by `close` or, after a crash, by the next cache that opens. With `persistent`, studies are
    retained.
    """

    def __init__(self, *, limit_gb: float = MAX_CACHE_GB, persistent: bool = False) -> None:
        self.limit_gb, self._is_persistent = limit_gb, persistent
        root = user_cache_path("mammoview", appauthor=False) / "studies"
        root.mkdir(0o700, parents=True, exist_ok=True)
        root.chmod(0o700)
        with FileLock(root / "lock"):
            for entry in root.iterdir():
                if entry.is_dir() and not (persistent and entry.name == _PERSISTENT_DIRECTORY_NAME):
                    _remove_if_abandoned(entry)
            self.path = root / _PERSISTENT_DIRECTORY_NAME if persistent else Path(tempfile.mkdtemp(dir=root))
            self.path.mkdir(0o700, exist_ok=True)
            self._ownership_lock = FileLock(self.path / "lock", thread_local=False)
            with suppress(Timeout):  # Two processes may share the persistent directory.
                self._ownership_lock.acquire(timeout=0)
        directories = sorted(
            filter(Path.is_dir, self.path.iterdir()), key=lambda directory: directory.stat().st_mtime
        )
        self._sizes_by_directory = {
            directory: sum(file.stat().st_size for file in directory.iterdir()) for directory in directories
        }
        """Bytes in each study directory, least recently used first."""
        self._pinned_directories: set[Path] = set()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the cache and, unless it is persistent, delete its studies."""
        self._ownership_lock.release()
        if not self._is_persistent:
            shutil.rmtree(self.path, ignore_errors=True)

    def get_study_directory(self, *key: str) -> Path:
        """Create or return the directory for `key`, and pin it until `pin_directories` omits it."""
        directory = self.path / hash_file_name(*key)
        with self._lock:
            directory.mkdir(0o700, exist_ok=True)
            self._sizes_by_directory[directory] = self._sizes_by_directory.pop(directory, 0)
            self._pinned_directories.add(directory)
        return directory

    def pin_directories(self, directories: Iterable[Path]) -> None:
        """Set the study directories that are in use. Any other may be evicted."""
        with self._lock:
            self._pinned_directories = set(directories)

    def reserve_space(self, directory: Path, byte_count: int) -> None:
        """Account for `byte_count` more bytes in `directory`, evicting unpinned studies as needed.

        Raises `PacsError` if the pinned studies alone exceed the limit.
        """
        with self._lock:
            evictable = [
                candidate
                for candidate in self._sizes_by_directory
                if candidate != directory and candidate not in self._pinned_directories
            ]
            while sum(self._sizes_by_directory.values()) + byte_count > self.limit_gb * 1e9:
                if not evictable:
                    raise PacsError(f"the open studies fill the cache, whose limit is {self.limit_gb:g} GB")
                shutil.rmtree(evictable[0], ignore_errors=True)
                del self._sizes_by_directory[evictable.pop(0)]
            self._sizes_by_directory[directory] = self._sizes_by_directory.get(directory, 0) + byte_count


def _remove_if_abandoned(directory: Path) -> None:
    """Delete `directory` unless a running process holds its lock."""
    try:
        with FileLock(directory / "lock", timeout=0):
            pass
    except Timeout:
        return
    shutil.rmtree(directory, ignore_errors=True)
