"""Measure the download of CBIS-DDSM's crops from a loopback server into a library.

    python -m benchmarks.crop_download [DIRECTORY ...] [--count N]

Each directory holds JPEG crops named like `mass_P_00016_LEFT_CC_1.jpg`, and a `cases.csv` with the columns
`file` and `pathology`. Without directories, crops are generated. Each is served as a 16-bit DICOM file beside
a larger mask. The gallery is that of the window, for a generated image that is opened at the start.
"""

import argparse
import csv
import io
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import cv2
import numpy as np

from mammoview.sources import cbis, synthetic
from mammoview.sources.cbis import download
from mammoview.values import Array
from tests.sources.cbis_copy import HEADINGS, encode_dicom, serve_collection

LESION_COUNT = 3568
MAX_FIRST_GALLERY_SECONDS = 20
MAX_TOTAL_SECONDS = 300
MAX_LIBRARY_BYTES = 400_000_000
_GENERATED_CROP_SIDE_PX = 516  # Gives the mean pixel count of the real crops.
_MASK_BYTES = 25_000_000
_POLL_INTERVAL_MS = 100  # Frequent polling would take processor time from the build.

LabeledCrop = tuple[str, str, Array]
"""(file stem, pathology, 8-bit pixels)."""


def read_crops(directories: Sequence[Path], count: int) -> Iterator[LabeledCrop]:
    """Yield up to `count` crops, evenly spaced through the tables of `directories`."""
    rows = [
        (directory / row["file"], row["pathology"])
        for directory in directories
        for row in csv.DictReader((directory / "cases.csv").read_text().splitlines())
    ]
    for index in np.linspace(0, len(rows), min(count, len(rows)), endpoint=False, dtype=int):
        path, pathology = rows[index]
        yield path.stem, pathology, np.asarray(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))


def generate_crops(count: int) -> Iterator[LabeledCrop]:
    """Yield `count` crops of smooth random texture with noise, in four equal classes."""
    rng, side = np.random.default_rng(0), _GENERATED_CROP_SIDE_PX
    for index in range(count):
        texture = cv2.resize(rng.normal(140, 25, (16, 16)), (side, side), interpolation=cv2.INTER_CUBIC)
        pixels = (texture + rng.normal(0, 3, (side, side))).clip(0, 255).astype(np.uint8)
        kind, pathology = ("mass", "calc")[index % 2], ("benign", "malignant")[index // 2 % 2]
        yield f"{kind}_P_{index:05}_LEFT_CC_1", pathology, pixels


def build_collection(crops: Iterator[LabeledCrop]) -> SimpleNamespace:
    """Return the series and tables of `crops`, for `serve_collection`.

    The low byte of each pixel is noise, so that a crop compresses no better than a 16-bit scan would.
    """
    rng, mask = np.random.default_rng(0), bytes(_MASK_BYTES)
    rows = {name: [HEADINGS[name[:4]]] for name in cbis.TABLE_FILE_NAMES}
    series = {}
    for index, (stem, pathology, pixels) in enumerate(crops):
        kind, _, patient_number, side, view, lesion_number = stem.split("_")
        uid = f"1.2.826.0.1.3680043.8.498.{index + 1}"
        pixels = pixels.astype(np.uint16) << 8 | rng.integers(0, 256, pixels.shape, np.uint16)
        series[uid] = [encode_dicom(pixels, stem, uid), mask]
        paths = [f"{stem}/{uid}/{uid}{suffix}/000000.dcm" for suffix in (".1", "", "")]
        kind_name = "mass" if kind == "mass" else "calcification"
        row = [f"P_{patient_number}", "2", side, view, lesion_number, kind_name, "", "", "4", pathology, "3"]
        rows[f"{kind}_case_description_{('train', 'test')[index // 2 % 2]}_set.csv"].append([*row, *paths])
    tables = {}
    for name, table_rows in rows.items():
        csv.writer(text := io.StringIO()).writerows(table_rows)
        tables[name] = text.getvalue().encode()
    return SimpleNamespace(series=series, tables=tables)


def run_server(directories: Sequence[Path], count: int, pipe: Connection) -> None:
    """Serve the crops, and send the URLs. After any message, send the indices of the fetched files."""
    collection = build_collection(read_crops(directories, count) if directories else generate_crops(count))
    with serve_collection(collection) as server:
        pipe.send((server.urls, len(collection.series)))
        pipe.recv()
        pipe.send([file_index for _, file_index in server.fetched])


def measure_download(directory: Path) -> tuple[float, float, int, int]:
    """Return the seconds to the first gallery and to the whole library, its bytes and its case count."""
    from tests.gui.driver import process_events_for, show_window, wait_until_idle

    def wait_until(condition: Callable[[], object]) -> None:
        while not condition():
            process_events_for(_POLL_INTERVAL_MS)

    with show_window(directory) as window:
        session, start_time = window.session, time.perf_counter()
        session.library_manager.error_reported.connect(lambda message: print(message, file=sys.stderr))
        session.worklist.open_generated_image(synthetic.generate_demo_query)
        session.library_manager.build_library(
            None, lambda progress: download.fetch_crop_entries(directory, progress)
        )
        wait_until(
            lambda: (
                session.match_browser.grouped_matches.matches
                or not (session.library_manager.is_preparing or session.library)
            ),
        )
        first_gallery_seconds = time.perf_counter() - start_time
        wait_until(lambda: not session.library_manager.is_preparing)
        total_seconds = time.perf_counter() - start_time
        wait_until_idle(window)
        if not session.library:
            raise SystemExit("The download built no library.")
        (path,) = session.library_manager.paths
        size_bytes = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
        return first_gallery_seconds, total_seconds, size_bytes, len(session.library.cases)


def main() -> int:
    """Print the measurements, and return 1 for an exceeded limit, a missing crop or a fetched mask."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directories", nargs="*", type=Path, metavar="DIRECTORY")
    parser.add_argument("--count", type=int, default=LESION_COUNT, help="the maximum number of crops")
    arguments = parser.parse_args()
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"
    context = multiprocessing.get_context("spawn")
    pipe, child_pipe = context.Pipe()
    server = context.Process(
        target=run_server, args=(arguments.directories, arguments.count, child_pipe), daemon=True
    )
    server.start()
    child_pipe.close()
    urls, crop_count = pipe.recv()
    with tempfile.TemporaryDirectory() as directory, patch.object(download, "DEFAULT_URLS", urls):
        start_cpu_seconds = sum(os.times()[:4])
        first_gallery_seconds, total_seconds, size_bytes, case_count = measure_download(Path(directory))
        cpu_seconds = sum(os.times()[:4]) - start_cpu_seconds  # Excludes the server, which is still running.
    pipe.send(None)
    mask_count = sum(pipe.recv())
    server.join()
    print(f"{case_count:,} of {crop_count:,} crops stored, {mask_count} masks fetched")
    print(
        f"Per crop, with start-up: {cpu_seconds / case_count:.3f} CPU s, {size_bytes / case_count:,.0f} bytes"
    )
    results = (
        ("First gallery", first_gallery_seconds, MAX_FIRST_GALLERY_SECONDS, "s"),
        ("All lesions", total_seconds, MAX_TOTAL_SECONDS, "s"),
        ("Library size", size_bytes / 1e6, MAX_LIBRARY_BYTES / 1e6, "MB"),
    )
    for name, value, limit, unit in results:
        print(f"{name}: {value:.1f} {unit} (limit {limit:.0f} {unit}{', missed' * (value > limit)})")
    return int(
        any(value > limit for _, value, limit, _ in results) or mask_count > 0 or case_count < crop_count
    )


if __name__ == "__main__":
    sys.exit(main())
