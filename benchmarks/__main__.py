"""Run the benchmarks and print Markdown tables: python -m benchmarks [AREA ...] [--data DIR] [--only TEXT]

Each area is a module with `create_benchmarks` or `measure_tables`. It runs in a separate process, so that its
peak memory is measured alone.
"""

import argparse
import subprocess
import sys
import tempfile
from importlib import import_module
from itertools import chain
from pathlib import Path

from benchmarks.harness import COLUMNS, run_benchmark

AREAS = (
    "segmentation",
    "features",
    "selection",
    "images",
    "precision",
    "lookup",
    "scale",
    "viewer",
    "window",
    "menus",
    "commands",
    "library_build",
    "case_tables",
    "pacs",
)
DEFAULT_DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"


def main():
    """Run the requested areas and return the exit status."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=", ".join(AREAS))
    parser.add_argument(
        "--data",
        type=Path,
        default=DEFAULT_DATA_DIRECTORY,
        help="the real images; without them, generated ones",
    )
    parser.add_argument("--only", default="", metavar="TEXT", help="rows whose name holds this")
    arguments = parser.parse_args()
    if unknown := set(arguments.areas) - set(AREAS):
        parser.error(f"no such area: {', '.join(unknown)}")
    if len(arguments.areas) == 1:
        return run_area(
            arguments.areas[0], arguments.data if arguments.data.is_dir() else None, arguments.only
        )
    options = ["--data", str(arguments.data), "--only", arguments.only]
    commands = [[sys.executable, "-m", __package__, area, *options] for area in arguments.areas or AREAS]
    return max([subprocess.run(command).returncode for command in commands])


def run_area(area, data, name_filter):
    """Print the tables of an area. Return 1 if a benchmark missed its minimum ratio, else 0."""
    module, outcomes = import_module(f"{__package__}.{area}"), []

    def run_benchmarks(temp_directory):
        for benchmark in module.create_benchmarks(data, temp_directory):
            if name_filter in benchmark.name:
                cells, has_passed = run_benchmark(benchmark)
                outcomes.append(has_passed)
                yield cells

    print(f"\n### {area.replace('_', ' ').capitalize()}")
    with tempfile.TemporaryDirectory() as temp_directory:
        if hasattr(module, "create_benchmarks"):
            print_table(COLUMNS, run_benchmarks(Path(temp_directory)))
        if hasattr(module, "measure_tables") and not name_filter:
            for header, rows in module.measure_tables(data, Path(temp_directory)):
                print_table(header, rows)
    return int(not all(outcomes))


def print_table(header, rows):
    """Print a Markdown table, flushing each row as it is produced."""
    print()
    for cells in chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    raise SystemExit(main())
