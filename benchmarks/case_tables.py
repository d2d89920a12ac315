"""Benchmark reading a long case table into entries, including locating every image file."""

import csv
import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import openpyxl

from benchmarks.harness import Benchmark
from mammoview.sources import source_readers

ROW_COUNT = 200_000
HEADINGS = (
    "file",
    "patient",
    "side",
    "view",
    "density",
    "finding",
    "pathology",
    "x",
    "y",
    "radius",
    "birads",
    "age",
)


def write_long_table(directory: Path, row_count: int = ROW_COUNT) -> tuple[Path, Path]:
    """Write a case table as CSV and XLSX, with four empty image files for each patient; return both paths."""
    rng = random.Random(0)
    lines = [HEADINGS]
    for index in range(row_count):
        patient, side, view = f"P{index // 4:06}", "LR"[index % 2], ("CC", "MLO")[index // 2 % 2]
        image = Path("images", patient, f"{side}{view}.dcm")
        (directory / image).parent.mkdir(parents=True, exist_ok=True)
        (directory / image).touch()
        labels = (
            rng.choice("ABCD"),
            rng.choice(("mass", "calcification")),
            rng.choice(("benign", "malignant")),
        )
        circle = rng.randrange(3000), rng.randrange(4000), rng.randrange(20, 300)
        lines.append(
            (str(image), patient, side, view, *labels, *circle, rng.randrange(2, 6), 40 + index % 40)
        )
    with (directory / "cases.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows(lines)
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.calculate_dimension = lambda: f"A1:L{len(lines)}"  # As Excel states it.
    for line in lines:
        sheet.append(line)
    book.save(directory / "cases.xlsx")
    return directory / "cases.csv", directory / "cases.xlsx"


def create_benchmarks(data: Path | None, temp_directory: Path) -> Iterator[Benchmark]:
    """Yield a benchmark for each table format."""
    for table in write_long_table(temp_directory):
        yield Benchmark(
            f"A table of {ROW_COUNT:,} rows, {table.suffix}",
            partial(source_readers.read_source_entries, table),
            repeats=3,
        )
