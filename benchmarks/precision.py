"""The network in 7-bit integers against floats, here and as on a processor with AVX2 and no VNNI.

The second needs x86-64 Linux and a C compiler: `without_vnni.c` hides the newer instructions from a process.
"""

import os
import platform
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import COLUMNS, Benchmark, run_benchmark
from mammoview.models import weights
from mammoview.models.dinov2.network import Network

INPUT_SHAPES = {"A detail crop": (182, 182), "A whole breast": (420, 252)}


def create_benchmarks(data, temp_directory):
    weights.download_weights()
    integers, floats = (Network(weights.find_weights(), {}, quantized=choice) for choice in (True, False))
    for name, shape in INPUT_SHAPES.items():
        inputs = np.random.default_rng(0).random(shape, np.float32), slice(None)
        ours, peer = partial(integers.compute_tokens, *inputs), partial(floats.compute_tokens, *inputs)
        yield Benchmark(name, ours, peer, "floats", min_ratio=1, repeats=25)


def measure_tables(data, temp_directory):
    if platform.system() == "Linux" and platform.machine() == "x86_64" and shutil.which("cc"):
        source, preload_library = (
            Path(__file__).with_name("without_vnni.c"),
            temp_directory / "without_vnni.so",
        )
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", preload_library], check=True)
        environment = os.environ | {"LD_PRELOAD": str(preload_library)}
        output = subprocess.check_output([sys.executable, "-m", __name__], env=environment, text=True)
        yield ("With AVX2 alone", *COLUMNS[1:]), (line.split("\t") for line in output.splitlines())


if __name__ == "__main__":
    for benchmark in create_benchmarks(None, None):
        print(*run_benchmark(benchmark)[0], sep="\t")
