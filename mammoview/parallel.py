"""Parallel `map` on a local process pool or a Dask cluster."""

import asyncio
import logging
import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import chain, islice
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from mammoview.allocator import retain_freed_memory
from mammoview.errors import LibraryError

SubmitFunction = Callable[[Callable[[Any], Any], Any], Future[Any]]

# Starting worker processes takes longer than processing this many items serially.
_MAX_SERIAL_ITEM_COUNT = 3
_QUEUED_ITEMS_PER_WORKER = 4
_WORKER_START_TIMEOUT_SECONDS = 60
_WORKER_POLL_SECONDS = 1
WORKER_RESTART_TIMEOUT_SECONDS = 15
"""How long a cluster may be without workers during the work. Dask restarts a crashed one within seconds."""
_THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


class WorkerDiedError(LibraryError):
    """A worker process exited while processing an item."""


def map_parallel[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    scheduler: str | None = None,
    jobs: int | None = None,
    on_poll: Callable[[], object] = lambda: None,
    on_worker_death: Callable[[Item], Result] | None = None,
) -> Generator[Result]:
    """Yield `function(item)` in order from single-threaded worker processes, with a bounded queue.

    `on_poll` is called every 0.1 s while a result is pending, and may raise to cancel. `on_worker_death`
    supplies the result for an item whose worker died. Closing the generator kills the workers. With one job
    or few items, the work runs in this process.
    """
    remaining_items = iter(items)
    initial_items = list(islice(remaining_items, _MAX_SERIAL_ITEM_COUNT + 1))
    remaining_items = chain(initial_items, remaining_items)
    if scheduler is None and (
        len(initial_items) <= _MAX_SERIAL_ITEM_COUNT or (jobs := jobs or _get_cpu_count()) == 1
    ):
        yield from map(function, remaining_items)
        return
    with (
        _connect_dask_cluster(scheduler) if scheduler else _start_process_pool(jobs or 1) as (
            submit,
            worker_count,
            check_workers,
        )
    ):
        pending: deque[tuple[Item, Future[Result]]] = deque()
        while True:
            free_slot_count = _QUEUED_ITEMS_PER_WORKER * worker_count - len(pending)
            pending.extend(
                (item, submit(function, item)) for item in islice(remaining_items, free_slot_count)
            )
            if not pending:
                return
            item, future = pending.popleft()
            while not wait([future], timeout=0.1).done:
                on_poll()
                check_workers()
            if on_worker_death and isinstance(future.exception(), WorkerDiedError):
                yield on_worker_death(item)
            else:
                yield future.result()


def get_thread_limit() -> int:
    """Return the thread count for numerical work: 1 in a worker, otherwise the CPU count.

    A lower OMP_NUM_THREADS takes precedence. Local and Dask workers receive their limit through it.
    """
    requested_count = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if not requested_count.isdecimal() or int(requested_count) < 1:
        return _get_cpu_count()
    return 1 if int(requested_count) == 1 else min(int(requested_count), _get_cpu_count())


def _get_cpu_count() -> int:
    import cv2

    return cv2.getNumberOfCPUs()  # Unlike `os.process_cpu_count`, this respects a cgroup CPU quota.


@contextmanager
def _connect_dask_cluster(address: str) -> Iterator[tuple[SubmitFunction, int, Callable[[], None]]]:
    """Connect to the scheduler, and yield a submit function, the thread count and a worker health check."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise LibraryError("Building on a cluster needs Dask: pip install distributed") from None
    # It logs a traceback for a lost connection, which is reported as a `LibraryError` here.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL + 1)
    try:
        client: Any = Client(address, timeout=10, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise LibraryError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_START_TIMEOUT_SECONDS)
        except TimeoutError:
            raise LibraryError(f"The Dask scheduler at {address} has no workers") from None
        last_seen_time = time.monotonic()

        def submit_item(function: Callable[[Any], Any], item: Any) -> Future[Any]:
            # Dask's own executor raises a TypeError when a worker is lost just after it delivers a result.
            result = client.gather(client.submit(function, item, pure=False), asynchronous=True)
            return asyncio.run_coroutine_threadsafe(result, client.loop.asyncio_loop)

        def check_workers() -> None:
            """Raise `LibraryError` once the cluster has lost its workers: Dask would wait for ever."""
            nonlocal last_seen_time
            if time.monotonic() - last_seen_time < _WORKER_POLL_SECONDS:
                return
            try:
                has_workers = bool(client.nthreads())
            except OSError as error:
                raise LibraryError(f"The connection to the Dask scheduler at {address} was lost") from error
            if has_workers:
                last_seen_time = time.monotonic()
            elif time.monotonic() - last_seen_time > WORKER_RESTART_TIMEOUT_SECONDS:
                raise LibraryError(
                    f"The Dask scheduler at {address} has had no workers for "
                    f"{WORKER_RESTART_TIMEOUT_SECONDS} seconds. Start one, and run the same command again."
                )

        try:
            yield submit_item, sum(client.nthreads().values()), check_workers
        except KilledWorker:
            raise WorkerDiedError(
                f"Dask workers at {address} died repeatedly on one item, perhaps for lack of memory"
            ) from None
        except CancelledError:
            raise LibraryError(f"The Dask scheduler at {address} stopped, or cancelled the work") from None


@contextmanager
def _start_process_pool(process_count: int) -> Iterator[tuple[SubmitFunction, int, Callable[[], None]]]:
    """Yield a submit function, the process count and a no-op health check. One thread manages each
    process.

    `ProcessPoolExecutor` is unsuitable: it cannot stop running work, and one crash fails all its items.
    """
    processes: list[BaseProcess] = []
    start_lock, shutdown_event, thread_state = threading.Lock(), threading.Event(), threading.local()

    def start_worker() -> Any:
        context = multiprocessing.get_context("spawn")
        parent_pipe, child_pipe = context.Pipe()
        with start_lock, child_pipe:
            if shutdown_event.is_set():
                raise LibraryError("No worker process was started: the process pool is shutting down")
            process = context.Process(target=_run_worker, args=(child_pipe,), daemon=True)
            process.start()
            processes.append(process)
        try:
            parent_pipe.recv()
        except EOFError, OSError:
            raise LibraryError(
                'Worker processes do not start. A script must build under `if __name__ == "__main__":`.'
            ) from None
        return parent_pipe

    def call_in_worker(function: Callable[[Any], Any], item: Any) -> Any:
        thread_state.pipe = getattr(thread_state, "pipe", None) or start_worker()
        try:
            thread_state.pipe.send((function, item))
            result, error = thread_state.pipe.recv()
        except EOFError, OSError:
            thread_state.pipe = None
            raise WorkerDiedError("A worker process ended unexpectedly, perhaps for lack of memory") from None
        if error is not None:
            raise error
        return result

    executor = ThreadPoolExecutor(process_count, thread_name_prefix="worker")
    try:
        yield (
            (lambda function, item: executor.submit(call_in_worker, function, item)),
            process_count,
            lambda: None,
        )
    finally:
        with start_lock:
            shutdown_event.set()
        for process in processes:
            process.kill()
        executor.shutdown(cancel_futures=True)
        for process in processes:
            process.join()


def _run_worker(pipe: Connection) -> None:
    """Receive (function, item) requests from `pipe` and send (result, error) responses until it closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent process handles Ctrl-C.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _limit_to_one_thread()
    retain_freed_memory()
    response: tuple[Any, Exception | None]
    try:
        pipe.send("ready")
        while True:
            function, item = pipe.recv()
            try:
                response = function(item), None
            except Exception as error:
                error.add_note(f"In the worker:\n{traceback.format_exc()}")
                response = None, error
            pipe.send(response)
    except EOFError, ConnectionError:
        return


def _exit_with_parent() -> None:
    """Block until the parent process exits, then terminate this process."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _limit_to_one_thread() -> None:
    """Limit loaded numerical libraries by API, and those that load later by environment variable."""
    os.environ.update(dict.fromkeys(_THREAD_COUNT_VARIABLES, "1"))
    import cv2
    from threadpoolctl import threadpool_limits

    cv2.setNumThreads(1)
    threadpool_limits(1)
