"""Benchmark a library build on two cores against one.

`python -m benchmarks.library_build [IMAGE_COUNT ...]` is the slow check that build time is linear in the
image count and that memory is constant. The default counts are 322 and 3,220.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from benchmarks.harness import Benchmark
from mammoview.library.build import build_from_entries
from mammoview.sources import synthetic
from mammoview.store import LibrarySnapshot
from mammoview.values.cases import SourceEntry

ROOT = Path(__file__).parents[1]

# Set the affinity before any library sizes its thread pool.
BUILD_WITH_AFFINITY_SCRIPT = """
import sys, psutil
psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[: int(sys.argv[1])])
from mammoview.cli import main
sys.exit(main(["library", "build", sys.argv[2], "-o", sys.argv[3]]))
"""
BUILD_GENERATED_SCRIPT = (
    "import sys, benchmarks.library_build as b; b.build_generated_library(sys.argv[1], int(sys.argv[2]))"
)


def create_benchmarks(data: Path | None, temp_directory: Path) -> Iterator[Benchmark]:
    """Yield the mini-MIAS build, if the data and two cores are available."""
    if data and hasattr(psutil.Process, "cpu_affinity") and len(psutil.Process().cpu_affinity()) > 1:
        build = partial(_run_build, data / "all-mias.tar.gz", temp_directory / "built")
        name = "Library build of mini-MIAS on two cores"
        yield Benchmark(
            name, partial(build, 2), partial(build, 1), "one core", min_ratio=1.7, repeats=1, peer_repeats=1
        )


def _run_build(source: Path, library: Path, core_count: int) -> None:
    subprocess.run(
        [sys.executable, "-c", BUILD_WITH_AFFINITY_SCRIPT, str(core_count), source, library],
        check=True,
        capture_output=True,
    )
    shutil.rmtree(library)


def _generate_mammogram(seed: int):
    return _generate_image(seed).mammogram


def _generate_image(seed: int) -> synthetic.SyntheticImage:
    return synthetic.generate_image(seed, finding="normal" if seed % 3 else "circumscribed")


def build_generated_library(library: str, image_count: int) -> None:
    """Build a library of generated images and print the CPU seconds used, including workers."""
    entries = [
        SourceEntry(
            f"image-{seed}",
            partial(_generate_mammogram, seed),
            _generate_image(seed).diagnosis,
            synthetic.SOURCE_NAME,
            public=True,
        )
        for seed in range(image_count)
    ]
    assert len(build_from_entries(library, entries).added) == image_count
    print(sum(psutil.Process().cpu_times()[:4]))


def measure_build(image_count: int) -> str:
    """Return a report of the CPU time, peak resident memory (with workers) and disk size of a build."""
    with tempfile.TemporaryDirectory() as library:
        build_process = psutil.Popen(
            [sys.executable, "-c", BUILD_GENERATED_SCRIPT, library, str(image_count)],
            cwd=ROOT,
            stdout=subprocess.PIPE,
        )
        peak_bytes = 0
        while build_process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak_bytes = max(
                    peak_bytes,
                    sum(process.memory_info().rss for process in (build_process, *build_process.children())),
                )
            time.sleep(0.1)
        seconds, size_bytes = float(build_process.communicate()[0]), LibrarySnapshot.open(library).size_bytes
    return (
        f"{image_count} images: {seconds:.0f} s of processor time, {seconds / image_count:.3f} s an image, "
        f"peak memory {peak_bytes / 1e6:.0f} MB, {size_bytes / image_count / 1e6:.2f} MB an image on disk"
    )


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or (322, 3220)):
        print(measure_build(count), flush=True)
