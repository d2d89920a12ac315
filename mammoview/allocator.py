"""Tune glibc's malloc. On other C libraries these functions do nothing."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def retain_freed_memory() -> None:
    """Make a worker process retain freed memory, because each image allocates the same large arrays."""
    _set_malloc_option(_TRIM_THRESHOLD, 256 << 20)
    _set_malloc_option(_MMAP_THRESHOLD, 32 << 20)


def use_single_arena() -> None:
    """Limit malloc to one arena. In the GUI, each thread's arena would grow to the size of a study."""
    _set_malloc_option(_ARENA_MAX, 1)


def _set_malloc_option(option: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(option, value)
