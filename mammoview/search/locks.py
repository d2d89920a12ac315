"""Per-key locks, which prevent duplicate computation and can be cancelled while waiting."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from mammoview.values import ProgressCallback


class KeyedLocks:
    """A set of locks, created on demand for each key."""

    def __init__(self) -> None:
        self._locks: dict[Hashable, threading.Lock] = {}

    @contextmanager
    def acquire_lock(self, key: Hashable, progress: ProgressCallback) -> Iterator[None]:
        """Hold the lock of `key`. While waiting, call `progress` every 0.1 s; it may raise to cancel."""
        lock = self._locks.setdefault(key, threading.Lock())
        while not lock.acquire(timeout=0.1):
            progress("Preparing the library", 0, 0)
        try:
            yield
        finally:
            lock.release()
