"""Test the job scheduler with the Qt worker pool."""

import threading

import pytest
from PySide6.QtCore import QObject

from mammoview.errors import ImageError
from mammoview.gui.worker_pool import QtWorkerPool
from mammoview.session.jobs import JobScheduler
from tests.gui.driver import wait_until


@pytest.fixture
def jobs(qapp):
    owner = QObject()
    jobs = JobScheduler(QtWorkerPool(owner))
    yield jobs
    jobs.close()


def run_until_cancelled(progress):
    while True:
        progress("Working", 1, 2)
        threading.Event().wait(0.001)


@pytest.mark.parametrize(("let_finish", "expected_results"), [(False, [3]), (True, [0, 3])])
def test_newest_job_supersedes_queued_jobs(jobs, let_finish, expected_results):
    gate, started, results = threading.Event(), [], []
    for index in range(4):

        def run_job(progress, index=index):
            started.append(index)
            gate.wait(10)
            return index

        jobs.submit_job("drag", run_job, results.append, let_running_job_finish=let_finish)
    gate.set()
    wait_until(lambda: jobs.is_idle)
    assert (started, results) == ([0, 3], expected_results)


def test_job_runs_on_worker_thread_and_calls_back_on_gui_thread(jobs):
    threads = []
    jobs.submit_job(
        "a",
        lambda progress: threading.get_ident(),
        lambda worker: threads.extend([worker, threading.get_ident()]),
    )
    wait_until(lambda: threads)
    assert threads[0] != threads[1] == threading.get_ident()


def test_abort_cancels_only_the_displayed_job(jobs):
    events = []
    jobs.submit_job(
        "build",
        run_until_cancelled,
        events.append,
        title="Building",
        on_cancel=lambda: events.append("stopped"),
    )
    jobs.submit_job("open", lambda progress: "opened", events.append)
    wait_until(lambda: events and jobs.get_displayed_job()[1].progress_status == ("Working", 1, 2))
    jobs.abort_job()
    wait_until(lambda: jobs.is_idle)
    assert events == ["opened", "stopped"]


def test_expected_and_unexpected_errors_use_separate_signals(jobs):
    def raise_image_error(progress):
        raise ImageError("truncated")

    messages, crashes = [], []
    jobs.error_reported.connect(messages.append)
    jobs.unexpected_error_raised.connect(crashes.append)
    jobs.submit_job("a", raise_image_error, print)
    wait_until(lambda: jobs.is_idle)
    assert (messages, crashes) == (["truncated"], [])
    jobs.submit_job("a", lambda progress: 1 / 0, print)
    wait_until(lambda: jobs.is_idle)
    assert isinstance(crashes[0], ZeroDivisionError)


def test_close_cancels_jobs_and_waits(jobs):
    has_ended = threading.Event()

    def run_job(progress):
        try:
            run_until_cancelled(progress)
        finally:
            has_ended.set()

    jobs.submit_job("a", run_job, print)
    jobs.close()
    assert has_ended.is_set()
