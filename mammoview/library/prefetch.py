"""Concurrent download of a build's remote entries, ahead of their analysis."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace

from mammoview.errors import CancelledError, MammoviewError, SourceError
from mammoview.sources.entries import RemoteEntry
from mammoview.values.cases import SourceEntry

MAX_CONCURRENT_DOWNLOADS = 8
_MAX_PREFETCHED_ENTRIES = 32
_MAX_PREFETCHED_BYTES = 200_000_000


class EntryPrefetcher:
    """Replaces each `RemoteEntry` by its downloaded entry, in order."""

    def __init__(
        self, on_poll: Callable[[], object], on_failure: Callable[[SourceEntry, str], object]
    ) -> None:
        """`on_poll` is called every 0.1 s of waiting. `on_failure` receives a failed entry and the reason."""
        self._on_poll, self._on_failure = on_poll, on_failure
        self.fatal_error: BaseException | None = None
        """The error that ended the iteration early. The caller raises it after storing earlier entries."""

    def iter_downloaded[Tag](
        self, items: Iterable[tuple[SourceEntry, Tag]]
    ) -> Generator[tuple[SourceEntry, Tag]]:
        """Yield `items` with their files in memory. Closing the generator cancels the running downloads."""
        executor = ThreadPoolExecutor(MAX_CONCURRENT_DOWNLOADS, thread_name_prefix="download")
        closed_event = threading.Event()
        pending: deque[tuple[RemoteEntry, Tag, Future[SourceEntry]]] = deque()

        def raise_if_closed(byte_count: int) -> None:
            if closed_event.is_set():
                raise CancelledError

        def drain_pending(max_count: int) -> Generator[tuple[SourceEntry, Tag]]:
            while not self.fatal_error and (
                len(pending) > max_count
                or sum(item[0].size_bytes for item in pending) > _MAX_PREFETCHED_BYTES
            ):
                remote_entry, tag, future = pending.popleft()
                if entry := self._wait_for_entry(remote_entry, future):
                    yield entry, tag

        try:
            for entry, tag in items:
                if isinstance(entry, RemoteEntry):
                    pending.append((entry, tag, executor.submit(entry.fetch, raise_if_closed)))
                    yield from drain_pending(_MAX_PREFETCHED_ENTRIES)
                else:
                    yield from drain_pending(0)
                    yield entry, tag
                if self.fatal_error:
                    return
            yield from drain_pending(0)
        finally:
            closed_event.set()
            executor.shutdown(wait=False, cancel_futures=True)

    def _wait_for_entry(self, entry: RemoteEntry, future: Future[SourceEntry]) -> SourceEntry | None:
        while not wait([future], timeout=0.1).done:
            self._on_poll()
        try:
            return replace(future.result(), diagnosis=entry.diagnosis)
        except SourceError as error:
            self._on_failure(entry, str(error))
        except MammoviewError as error:
            self.fatal_error = error
        return None
