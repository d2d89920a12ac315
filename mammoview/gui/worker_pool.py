"""Run the session's jobs on a private QThreadPool and deliver their results on the GUI thread."""

from collections.abc import Callable

from PySide6.QtCore import QObject, Qt, QThreadPool, QTimer, Signal


class QtWorkerPool(QObject):
    """The Qt implementation of the session's worker pool."""

    _work_finished = Signal(int)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._pool = QThreadPool(self)
        # Enough for a thread per job key: opening an image must never queue behind a library build.
        self._pool.setMaxThreadCount(16)
        self._pool.setExpiryTimeout(-1)
        self._pool.setStackSize(8 << 20)  # The macOS default is too small for BLAS.
        # Callbacks reference widgets, which must be destroyed on the GUI thread, so workers get only an ID.
        self._callbacks: dict[int, Callable[[], None]] = {}
        self._last_work_id = 0
        self._work_finished.connect(self._on_work_finished, Qt.ConnectionType.QueuedConnection)

    def submit_work(self, work: Callable[[], None], on_finished: Callable[[], None]) -> None:
        """Run `work` on a worker thread, then `on_finished` on the GUI thread."""
        work_id = self._last_work_id = self._last_work_id + 1
        self._callbacks[work_id] = on_finished

        def run_work() -> None:
            work()
            self._work_finished.emit(work_id)

        self._pool.start(run_work)

    def call_later(self, callback: Callable[[], object]) -> None:
        """Run `callback` in a later iteration of the event loop."""
        QTimer.singleShot(1, self, callback)

    def wait_for_done(self) -> None:
        """Block until all submitted work has finished."""
        self._pool.waitForDone()

    def _on_work_finished(self, work_id: int) -> None:
        self._callbacks.pop(work_id)()
