"""`map_parallel` with worker processes and with Dask."""

import itertools
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from mammoview.errors import CancelledError, LibraryError
from mammoview.parallel import map_parallel


def get_thread_counts_and_pid(item):
    import cv2
    from threadpoolctl import threadpool_info

    pools = {pool["num_threads"] for pool in threadpool_info()}
    return item, {cv2.getNumThreads(), int(os.environ["OMP_NUM_THREADS"]), *pools}, os.getpid()


def crash_on_two(item):
    return os._exit(1) if item == 2 else 10 // item


def list_workers(parent):
    return [
        child
        for child in parent.children()
        if child.status() != "zombie" and "spawn_main" in " ".join(child.cmdline())
    ]


@pytest.mark.slow
def test_yields_ordered_results_from_single_threaded_workers_with_bounded_lookahead(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    counter = itertools.count()

    def take_twenty():
        with closing(map_parallel(get_thread_counts_and_pid, counter, jobs=2)) as results:
            return list(itertools.islice(results, 20))

    with ThreadPoolExecutor(1) as executor:
        items, threads, pids = zip(*executor.submit(take_twenty).result(), strict=True)
    assert items == tuple(range(20)) and next(counter) < 32
    assert set.union(*threads) == {1} and os.environ["OMP_NUM_THREADS"] == "4"
    assert os.getpid() not in pids and not any(map(psutil.pid_exists, pids))


def test_small_input_runs_in_process():
    assert list(map_parallel(lambda _: os.getpid(), range(2), jobs=2)) == [os.getpid()] * 2


@pytest.mark.slow
def test_worker_crash_loses_only_its_item_and_errors_propagate():
    results = map_parallel(
        crash_on_two, [1, 2, 5, 10, 0], jobs=2, on_worker_death=lambda item: f"lost {item}"
    )
    assert list(itertools.islice(results, 4)) == [10, "lost 2", 2, 1]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_cancelling_does_not_wait_for_running_work():
    def cancel_once_started():
        if len(list_workers(psutil.Process())) == 2:
            raise CancelledError

    with pytest.raises(CancelledError):
        list(map_parallel(time.sleep, [600] * 9, jobs=2, on_poll=cancel_once_started))
    assert list_workers(psutil.Process()) == []


@pytest.mark.slow
def test_workers_do_not_outlive_a_killed_parent():
    code = """
from mammoview.parallel import map_parallel
list(map_parallel(exec, ["import os, time; os.write(1, b'busy\\\\n'); time.sleep(600)"] * 9, jobs=2))
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        assert [parent.stdout.readline().strip() for _ in range(2)] == [b"busy"] * 2
        parent.kill()
        # The pipe reaches EOF only after every process that holds it has exited.
        assert parent.communicate(timeout=60)[0] == b""


def test_reports_invalid_scheduler_address():
    pytest.importorskip("distributed")
    with pytest.raises(LibraryError, match="No Dask scheduler answers at nonsense://"):
        list(map_parallel(abs, [1], scheduler="nonsense://127.0.0.1:1"))


@pytest.mark.slow
def test_raises_when_last_dask_worker_is_lost(monkeypatch, tmp_path):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("mammoview.parallel.WORKER_RESTART_TIMEOUT_SECONDS", 0)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with distributed.LocalCluster(n_workers=1, processes=False, protocol="tcp", **options) as cluster:
        results = map_parallel(abs, itertools.count(), scheduler=cluster.scheduler_address)
        assert next(results) == 0
        cluster.scale(0)
        with pytest.raises(LibraryError, match=r"has had no workers.*run the same command again"):
            list(results)
