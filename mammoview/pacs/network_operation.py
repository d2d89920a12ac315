"""Cancellable network operations, each on a worker thread."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from time import monotonic

from mammoview.errors import CancelledError
from mammoview.pacs.errors import PacsError, create_timeout_error
from mammoview.values import ProgressCallback

MAX_OBJECT_GB = 4
_POLL_INTERVAL_S = 0.05


class NetworkOperation:
    """The state that the network threads share with the calling thread."""

    def __init__(self, task_name: str) -> None:
        self.progress_status = task_name, 0, 0
        self.is_stopped = False
        self.error: PacsError | None = None
        """Why the operation was stopped, or None if the caller cancelled it."""
        self.idle_timeout_s: float | None = None
        """Stop after this many seconds without activity. For protocols that lack a suitable timeout."""
        self.last_activity_time = monotonic()
        self.object_bytes = 0
        self.callback_queue: SimpleQueue[Callable[[], object]] = SimpleQueue()
        """Callbacks to run on the calling thread."""
        self._stop_callbacks: list[Callable[[], object]] = []

    def raise_if_stopped(self) -> None:
        """Raise `error`, or `CancelledError`, if the operation has been stopped."""
        if self.is_stopped:
            raise self.error or CancelledError

    def record_activity(self, byte_count: int = 0) -> None:
        """Reset the idle timer and add `byte_count` to the current object, stopping above `MAX_OBJECT_GB`."""
        self.last_activity_time = monotonic()
        self.object_bytes += byte_count
        if self.object_bytes > MAX_OBJECT_GB * 1e9:
            self.stop_operation(
                PacsError(f"the server sent an object larger than the limit of {MAX_OBJECT_GB} GB")
            )

    @contextmanager
    def call_on_stop(self, close: Callable[[], object]) -> Iterator[None]:
        """Call `close` if the operation is stopped during the block. It must unblock any pending I/O."""
        self._stop_callbacks.append(close)
        try:
            self.raise_if_stopped()
            yield
        finally:
            self._stop_callbacks.remove(close)

    def stop_operation(self, error: PacsError | None = None) -> None:
        """Mark the operation as stopped and call the `call_on_stop` callbacks. The first error is
        retained.
        """
        self.error, self.is_stopped = self.error or error, True
        for close in self._stop_callbacks.copy():
            with suppress(OSError, ValueError, RuntimeError):
                close()


def run_network_operation[Value](
    task_name: str, work: Callable[[NetworkOperation], Value], progress: ProgressCallback
) -> Value:
    """Run `work` on a worker thread, while reporting its progress and running its queued callbacks.

    On cancellation its sockets are closed, but the thread is not joined: it may be blocked in a DNS lookup.
    """
    operation = NetworkOperation(task_name)
    future: Future[Value] = Future()

    def run_work() -> None:
        try:
            future.set_result(work(operation))
        except Exception as error:
            future.set_exception(error)
        operation.callback_queue.put(lambda: None)

    progress(*operation.progress_status)
    threading.Thread(target=run_work, name="pacs", daemon=True).start()
    try:
        while not ((future.done() or operation.is_stopped) and operation.callback_queue.empty()):
            try:
                callback = operation.callback_queue.get(timeout=_POLL_INTERVAL_S)
            except Empty:
                if (
                    timeout := operation.idle_timeout_s
                ) and monotonic() - operation.last_activity_time > timeout:
                    operation.stop_operation(create_timeout_error(timeout))
            else:
                callback()
            progress(*operation.progress_status)
        operation.raise_if_stopped()
        return future.result()
    finally:
        operation.stop_operation()
