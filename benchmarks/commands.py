"""Time every CLI command and API call. A first run includes filling the library's caches.

With real data, the library is mini-MIAS and the query images are from elsewhere. Builds, downloads and `pacs
get` are timed in other areas.
"""

import json
import os
import subprocess
import sys
import time
from statistics import median

from pydicom import dcmread

from benchmarks.full_size_images import write_full_size_dicom
from benchmarks.menus import LARGE_LIBRARY_IMAGE_COUNT
from benchmarks.scale import generate_feature_tables
from mammoview.images.png_writer import write_png
from mammoview.library.build import build_from_entries
from mammoview.selection.methods import SELECTION_METHODS
from mammoview.sources import source_readers, synthetic
from mammoview.store import LibrarySnapshot
from tests.images import dicom_files
from tests.pacs.servers import StrictPacs
from tests.store.generated_libraries import generate_library

REPEATS = 3
API_CALLS_SCRIPT = """
import json, sys, time
import mammoview
path, image_path = sys.argv[1:]
for call in (
    "mammoview.fetch_weights()",
    "library = mammoview.Library.open(path)",
    "image = mammoview.open_film(image_path)",
    "mammoview.segment(image)",
    "mammoview.query(library, image)",
    "mammoview.query(library, image, options=mammoview.Options(whole=True))",
    "mammoview.query(library, image, options=mammoview.Options(text='benign'))",
    *(f"mammoview.describe(image, features={name!r})" for name in ("learned", "region", "fused")),
):
    times = []
    for _ in range(2):
        started = time.perf_counter()
        exec(call)
        times.append(time.perf_counter() - started)
    print(json.dumps([call.split(" = ")[-1], *times]))
"""


def measure_tables(data, temp_directory):
    """Build a small and a large library, and yield (header, rows) for each group of commands."""
    library, large_library = temp_directory / "library", temp_directory / "large"
    build_from_entries(
        library,
        source_readers.read_source_entries(data / "all-mias.tar.gz")
        if data
        else synthetic.build_demo_entries(),
    )
    generate_library(large_library, LARGE_LIBRARY_IMAGE_COUNT, generate_feature_tables)
    yield from time_command_groups(data, temp_directory, library, large_library)


def time_command_groups(data, temp_directory, library, large_library):
    """Yield (header, rows) of the first and repeated run times, in ms."""
    paths = {"LIB": library, "OUT": temp_directory / "out", **_write_inputs(data, temp_directory)}
    # Use cached bytecode, as an installed program does, and isolated settings.
    xdg_directories = {f"XDG_{kind}_HOME": str(temp_directory / kind) for kind in ("DATA", "CONFIG")}
    environment = os.environ | xdg_directories | {"PYTHONPYCACHEPREFIX": str(temp_directory / "bytecode")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)

    def run_python(*arguments):
        process = subprocess.run(
            [sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stderr
        return process.stdout

    def time_command(line):
        started = time.perf_counter()
        run_python("-m", "mammoview", *(paths.get(argument, argument) for argument in line.split()))
        return time.perf_counter() - started

    def time_commands(repeated, once):
        for line in repeated:
            yield (
                f"`{line}`",
                _format_milliseconds(time_command(line)),
                _format_milliseconds(median(time_command(line) for _ in range(REPEATS))),
            )
        for line in once:
            yield f"`{line}`", _format_milliseconds(time_command(line)), ""

    def time_library_commands(path):
        paths.update(
            LIB=path,
            CASE=next(case.name for case in LibrarySnapshot.open(path).cases if case.diagnosis.lesions),
        )
        read_commands = "library info LIB", "library history CASE --library LIB", "library review LIB"
        write_commands = (
            "library add DICOM --library LIB --pathology benign",
            "library edit CASE --library LIB --note seen",
            "library undo CASE --library LIB",
            "library remove CASE --library LIB",
            "query RASTER --library LIB",
        )
        return time_commands(
            ("query RASTER --library LIB", "query RASTER --library LIB --whole", *read_commands),
            write_commands,
        )

    time_command("--self-test")
    header = "ms, first", "ms, again"
    image_commands = (
        "info",
        "studies",
        "marks",
        "render -o PNG",
        "segment --out OUT",
        "features",
        "query --library LIB",
    )
    lines = [f"{arguments} {image}" for arguments in image_commands for image in ("RASTER", "DICOM")]
    lines += ["query --library LIB DICOM --dicom-out OUT", "features DICOM --features fused --whole"]
    yield ("Command", *header), time_commands(["--help", "--self-test", *lines, "studies DIRECTORY"], ())

    feature_sets = [
        "--whole --features fused",
        "--features fused",
        "--features statistical",
        "--preset paper",
    ]
    methods = [f"--features region --method {method}" for method in SELECTION_METHODS]
    lines = [f"query RASTER --library LIB {options}" for options in (*feature_sets, *methods)]
    yield ("Feature sets and methods", *header), time_commands(lines, ["evaluate --library LIB"] * 2)

    for name, path in (
        ("Changing a library", library),
        (f"With {LARGE_LIBRARY_IMAGE_COUNT:,} images", large_library),
    ):
        yield (name, *header), time_library_commands(path)

    pacs_server = StrictPacs([dcmread(paths["DICOM"])])
    paths["ADDRESS"] = pacs_server.server().address
    lines = ["save saved ADDRESS", "servers", "echo --server saved", "find --server saved --patient-id P1"]
    lines = [f"pacs {line}" for line in (*lines, "send --server saved DICOM")]
    yield ("PACS", *header), time_commands(lines, ["pacs remove saved"])
    pacs_server.stop()

    calls = map(json.loads, run_python("-c", API_CALLS_SCRIPT, library, paths["DICOM"]).splitlines())
    yield (
        ("API, 14 MP", *header),
        ((f"`{call}`", *map(_format_milliseconds, times)) for call, *times in calls),
    )


def _format_milliseconds(seconds):
    return f"{seconds * 1000:.0f}"


def _write_inputs(data, temp_directory):
    """Write a PNG of about 1 MP, a DICOM image of 14 MP and 400 DICOM files; return paths by placeholder."""
    raster_path, directory = temp_directory / "image.png", temp_directory / "studies"
    if data:
        write_png(
            raster_path,
            source_readers.read_source_entries(data / "cbis-masses" / "cases.csv")
            .items[77]
            .read_image()
            .pixels,
        )
    else:
        write_png(raster_path, synthetic.generate_image(700).mammogram.pixels)
    pixels = synthetic.generate_image(701, side="L", view="MLO", finding="spiculated").mammogram.pixels
    dicom = write_full_size_dicom(
        temp_directory / "image.dcm", pixels, ImageLaterality="L", ViewPosition="MLO", PatientID="P1"
    )
    directory.mkdir(exist_ok=True)
    for index in range(400):
        dicom_files.write_dicom(
            directory / f"{index}.dcm", PatientID=f"P{index // 4}", StudyInstanceUID=f"1.2.{index // 4}"
        )
    return {
        "RASTER": raster_path,
        "DICOM": dicom,
        "DIRECTORY": directory,
        "PNG": temp_directory / "rendered.png",
    }
