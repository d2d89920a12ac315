"""Retry of failed saves before the window closes."""

from collections.abc import Callable, Hashable

from mammoview.errors import MammoviewError


class PendingWrites:
    """Runs writes, and retains those that fail for `retry_all`."""

    def __init__(self, report_error: Callable[[str], object]) -> None:
        self._report_error = report_error
        self._failed_writes: dict[Hashable, tuple[str, Callable[[], object]]] = {}

    def submit(self, key: Hashable, description: str, write: Callable[[], object]) -> None:
        """Call `write`, which supersedes a failed write with the same `key`. A failure is reported."""
        self._failed_writes[key] = description, write
        if message := self._attempt_write(key):
            self._report_error(message)

    def discard(self, key: Hashable) -> None:
        """Drop the failed write `key` without retrying it."""
        self._failed_writes.pop(key, None)

    def retry_all(self) -> list[str]:
        """Repeat the failed writes in order, and return the distinct messages of those that fail again."""
        return list(dict.fromkeys(filter(None, map(self._attempt_write, list(self._failed_writes)))))

    def _attempt_write(self, key: Hashable) -> str | None:
        description, write = self._failed_writes[key]
        try:
            write()
        except (MammoviewError, OSError) as error:
            return f"{description} could not be saved. {getattr(error, 'strerror', None) or error}"
        self.discard(key)
        return None
