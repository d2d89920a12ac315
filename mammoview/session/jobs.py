"""Background jobs, grouped by a job key under which the newest job supersedes the others.

Work must not use or import Qt: PySide6 initializes each class on first use, which intermittently crashes if
it happens on another thread while the event loop runs.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any, Protocol

from mammoview.errors import CancelledError, get_user_message
from mammoview.session.events import Event
from mammoview.values import ProgressCallback


class WorkerPool(Protocol):
    """The worker threads, and dispatch to the session's thread."""

    def submit_work(self, work: Callable[[], None], on_finished: Callable[[], None]) -> None:
        """Run `work` on another thread, and then `on_finished` on the session's."""

    def call_later(self, callback: Callable[[], object]) -> None:
        """Call `callback` on the session's thread, after pending changes are painted."""

    def wait_for_done(self) -> None:
        """Block until no work is running."""


@dataclass(eq=False)
class JobTask:
    """The part of a job that its worker accesses. It holds no widgets, which must be freed on the GUI
    thread.
    """

    work: Callable[[ProgressCallback], Any]
    progress_status: tuple[str, int, int]
    start_time: float = 0.0
    is_cancelled: bool = False
    result: Any = None
    error: Exception | None = None

    def report_progress(self, task: str, completed_count: int, total_count: int) -> None:
        """Record the progress, or raise `CancelledError` if the job is cancelled."""
        if self.is_cancelled:
            raise CancelledError
        self.progress_status = task, completed_count, total_count

    def execute_work(self) -> None:
        """Run the work, and store its result or exception."""
        try:
            self.result = self.work(self.report_progress)
        except Exception as error:
            self.error = error


@dataclass(frozen=True)
class _Job:
    task: JobTask
    on_result: Callable[[Any], object]
    on_error: Callable[[str], object]
    on_cancel: Callable[[], object] | None
    shows_progress: bool
    is_write: bool


class JobScheduler:
    """Runs one job per key, and queues only the newest. Callbacks run on the session's thread."""

    def __init__(self, worker_pool: WorkerPool) -> None:
        self._worker_pool = worker_pool
        self._running_jobs: dict[str, _Job] = {}
        self._pending_jobs: dict[str, _Job] = {}
        self._is_closed = False
        self._sliced_write_count = 0

        self.changed: Event[()] = Event()
        self.error_reported: Event[str] = Event()
        """Emitted with the user-facing error message of a job that has no `on_error`."""
        self.unexpected_error_raised: Event[BaseException] = Event()

    def call_later(self, callback: Callable[[], object]) -> None:
        """Call `callback` on the session's thread, after pending changes are painted."""
        self._worker_pool.call_later(callback)

    def submit_job[Value](
        self,
        job_key: str,
        work: Callable[[ProgressCallback], Value],
        on_result: Callable[[Value], object],
        *,
        title: str = "",
        on_error: Callable[[str], object] | None = None,
        on_cancel: Callable[[], object] | None = None,
        let_running_job_finish: bool = False,
        is_write: bool = False,
    ) -> None:
        """Run `work` on a worker, superseding the job under `job_key`.

        A job with a `title` shows its progress, and the user can cancel it, which calls `on_cancel`. With
        `let_running_job_finish`, the running job still delivers its result, so that a drag shows intermediate
        results. `is_write` identifies a step of an export or a save, which closing the window waits for.
        """
        if self._is_closed:
            return
        if not let_running_job_finish:
            self.cancel_jobs(job_key)
        task = JobTask(work, (title, 0, 0))
        self._pending_jobs[job_key] = _Job(
            task, on_result, on_error or self.error_reported.emit, on_cancel, bool(title), is_write
        )
        self._start_pending_job(job_key)

    def cancel_jobs(self, *job_keys: str) -> None:
        """Cancel the jobs under `job_keys`. None of their callbacks is called."""
        for job_key in job_keys:
            self._pending_jobs.pop(job_key, None)
            if job_key in self._running_jobs:
                self._running_jobs[job_key].task.is_cancelled = True

    def is_busy(self, job_key: str) -> bool:
        """Return whether a job that is not cancelled is running or queued under `job_key`."""
        return job_key in self._pending_jobs or (
            job_key in self._running_jobs and not self._running_jobs[job_key].task.is_cancelled
        )

    def is_busy_except(self, *job_keys: str) -> bool:
        """Return whether any key other than `job_keys` is busy."""
        return any(
            self.is_busy(job_key)
            for job_key in (*self._running_jobs, *self._pending_jobs)
            if job_key not in job_keys
        )

    @property
    def has_pending_writes(self) -> bool:
        jobs = (*self._running_jobs.values(), *self._pending_jobs.values())
        return self._sliced_write_count > 0 or any(job.is_write and not job.task.is_cancelled for job in jobs)

    def track_write[Result](self, steps: Generator[None, None, Result]) -> Generator[None, None, Result]:
        """Return `steps`, which run on the session's thread, as a pending write until they end."""

        def run_steps() -> Generator[None, None, Result]:
            try:
                return (yield from steps)
            finally:
                self._sliced_write_count -= 1

        self._sliced_write_count += 1
        return run_steps()

    @property
    def is_idle(self) -> bool:
        return not self._running_jobs

    def get_displayed_job(self) -> tuple[str, JobTask] | None:
        """Return the key and task for the progress bar: the oldest titled job, so that the bar is stable."""
        jobs = [(job_key, job) for job_key, job in self._running_jobs.items() if not job.task.is_cancelled]
        jobs += self._pending_jobs.items()
        return next(((job_key, job.task) for job_key, job in jobs if job.shows_progress), None)

    def abort_job(self, job_key: str | None = None) -> None:
        """Cancel the job under `job_key`, by default the displayed job, and call its `on_cancel`."""
        if job_key is None and (displayed_job := self.get_displayed_job()):
            job_key = displayed_job[0]
        if job_key is not None and self.is_busy(job_key):
            job = self._pending_jobs.get(job_key) or self._running_jobs[job_key]
            self.cancel_jobs(job_key)
            if job.on_cancel:
                job.on_cancel()
            self.changed.emit()

    def close(self) -> None:
        """Cancel all jobs, wait for the workers, and reject further jobs."""
        self._is_closed = True
        self.cancel_jobs(*self._running_jobs)
        self._worker_pool.wait_for_done()
        self._running_jobs.clear()

    def _start_pending_job(self, job_key: str) -> None:
        if job_key in self._pending_jobs and job_key not in self._running_jobs:
            job = self._running_jobs[job_key] = self._pending_jobs.pop(job_key)
            job.task.start_time = monotonic()
            self._worker_pool.submit_work(job.task.execute_work, partial(self._on_job_finished, job_key))
        self.changed.emit()

    def _on_job_finished(self, job_key: str) -> None:
        if self._is_closed:
            return
        job = self._running_jobs.pop(job_key)
        task = job.task
        result, error, task.result, task.error = task.result, task.error, None, None
        self._start_pending_job(job_key)
        if task.is_cancelled:
            return
        if error is None:
            job.on_result(result)
        elif message := get_user_message(error):
            job.on_error(message)
        else:
            job.on_error("An unexpected error stopped this.")
            self.unexpected_error_raised.emit(error)
