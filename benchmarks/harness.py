"""Define and time a benchmark."""

import threading
import time
from collections.abc import Callable
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass

import cv2
import numpy as np
import psutil
from threadpoolctl import threadpool_limits

COLUMNS = ("Path", "Median ms", "95% ms", "Peak MB", "Peer", "Peer ms", "Ratio", "Floor")


@dataclass(frozen=True)
class Benchmark:
    """An operation and an optional peer implementation, timed alternately after a warm-up call."""

    name: str
    function: Callable[[], object]
    peer: Callable[[], object] | None = None
    peer_name: str = ""
    min_ratio: float | None = None
    """The minimum acceptable ratio of the peer's time to the time of `function`."""
    repeats: int = 9
    peer_repeats: int | None = None
    """A lower count for a slow peer. With 1 it gets no warm-up."""
    single_threaded: bool = False
    setup: Callable[[], object] = lambda: None
    """Runs, untimed, before each call of `function`."""


def run_benchmark(benchmark):
    """Return the table cells of a benchmark (see `COLUMNS`), and whether it meets its minimum ratio."""
    peer_repeats = (benchmark.peer_repeats or benchmark.repeats) if benchmark.peer else 0
    times, peer_times = [], []
    with _limit_to_one_thread() if benchmark.single_threaded else nullcontext():
        # Sample memory only during the warm-up, since sampling takes time.
        benchmark.setup()
        peak_bytes = _measure_peak_bytes(benchmark.function)
        if peer_repeats > 1:
            benchmark.peer()
        for repeat_index in range(benchmark.repeats):
            benchmark.setup()
            times.append(_time_call(benchmark.function))
            if repeat_index < peer_repeats:
                peer_times.append(_time_call(benchmark.peer))
    cells = [
        benchmark.name,
        _format_milliseconds(np.median(times)),
        _format_milliseconds(np.percentile(times, 95)),
        f"{peak_bytes / 1e6:.0f}",
    ]
    if not peer_times:
        return [*cells, benchmark.peer_name, "", "", ""], True
    ratio = np.median(peer_times) / np.median(times)
    has_passed = ratio >= (benchmark.min_ratio or 0)
    min_ratio = f"{benchmark.min_ratio:.2g}{'' if has_passed else ' (missed)'}" if benchmark.min_ratio else ""
    return [
        *cells,
        benchmark.peer_name,
        _format_milliseconds(np.median(peer_times)),
        f"{ratio:.{2 if ratio < 10 else 0}f}",
        min_ratio,
    ], has_passed


def _time_call(function):
    # A peer's idle threads spin briefly after its call, and would slow the next one.
    time.sleep(0.05)
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def _format_milliseconds(seconds):
    return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f}"


def _measure_peak_bytes(function):
    """Call `function` and return the peak resident bytes of this process and its children."""
    finished, peak, process = threading.Event(), [0], psutil.Process()

    def sample_memory():
        while True:
            with suppress(psutil.Error):
                peak[0] = max(
                    peak[0], sum(member.memory_info().rss for member in (process, *process.children(True)))
                )
            if finished.wait(0.02):
                return

    sampler = threading.Thread(target=sample_memory)
    sampler.start()
    try:
        function()
    finally:
        finished.set()
        sampler.join()
    return peak[0]


@contextmanager
def _limit_to_one_thread():
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        cv2.setNumThreads(threads)
