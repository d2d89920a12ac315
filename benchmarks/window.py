"""Benchmark the real window: launch, time to gallery, slider drags and the longest GUI thread stalls."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count, cycle
from pathlib import Path

import cv2
import numpy as np

from benchmarks.full_size_images import write_full_size_dicom
from benchmarks.harness import Benchmark
from mammoview.gui.main_window import MainWindow
from mammoview.images.png_writer import write_png
from mammoview.session.libraries.background_tasks import ensure_demo_library
from mammoview.sources import synthetic
from mammoview.values import ignore_progress
from tests.gui.driver import (
    click_image,
    find_tissue_point,
    measure_longest_stall,
    process_events_for,
    show_window,
    wait_for_gallery,
    wait_until,
    wait_until_idle,
)
from tests.images import dicom_files

# Each script exits after its first paint of the image.
MAMMOVIEW_LAUNCH_SCRIPT = """
import os
from mammoview.cli import main
from mammoview.gui.viewer.pane import ImagePane
paint = ImagePane.paintEvent
ImagePane.paintEvent = lambda *arguments: (paint(*arguments), os._exit(0))
main()
"""
BASELINE_LAUNCH_SCRIPT = """
import os, sys
import numpy as np
import PySide6.QtWidgets
import pyqtgraph as pg
from PIL import Image
paint = pg.ImageItem.paint
pg.ImageItem.paint = lambda *arguments: (paint(*arguments), os._exit(0))
pg.mkQApp()
window = pg.GraphicsLayoutWidget()
item = pg.ImageItem(np.asarray(Image.open(sys.argv[1])), axisOrder="row-major")
window.addViewBox(lockAspect=True, invertY=True).addItem(item)
window.showMaximized()
pg.exec()
"""


def create_benchmarks(data: Path | None, temp_directory: Path) -> Iterator[Benchmark]:
    """Yield the launch, open, click, drag, paging and scrolling benchmarks."""
    png_paths, dicom_paths = _write_images(temp_directory)
    library = ensure_demo_library(temp_directory, ignore_progress)
    # Both start from compiled bytecode, as an installed program does.
    environment = os.environ | {
        "XDG_DATA_HOME": str(temp_directory),
        "PYTHONPYCACHEPREFIX": str(temp_directory / "bytecode"),
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)

    def create_launcher(script: str, *arguments: object) -> Callable[[], object]:
        command = [sys.executable, "-c", script, *map(str, arguments)]
        return lambda: subprocess.run(command, env=environment, check=True)

    yield Benchmark(
        "Launch to first image",
        create_launcher(MAMMOVIEW_LAUNCH_SCRIPT, png_paths[0], "--library", library),
        create_launcher(BASELINE_LAUNCH_SCRIPT, png_paths[0]),
        "bare PySide6 and pyqtgraph window",
        min_ratio=1 / 1.5,
    )
    with _show_window_with_gallery(temp_directory, png_paths[0], library) as window:
        for name, paths in (("14 MP DICOM", dicom_paths), ("1 MP image", png_paths)):
            yield Benchmark(f"Window: open to gallery, {name}", _create_opener(window, paths))
        points = cycle([find_tissue_point(window, fraction) for fraction in np.linspace(0.3, 0.8, 12)])

        def click() -> None:
            click_image(window, next(points))
            wait_for_gallery(window)
            process_events_for(0)

        yield Benchmark("Window: click to gallery", click)
        for step in window.segmentation_panel.threshold_controls:
            with _hold_slider(window, step) as frame:
                yield Benchmark(f"Window: one frame of a drag, {step} threshold", frame, repeats=40)
        yield from _create_paging_benchmarks(window, dicom_paths, temp_directory)
    if data:
        homes = (temp_directory / f"building {index}" for index in count())

        def show_first_gallery() -> None:
            with show_window(next(homes), (1920, 1080)) as window:
                window.session.open_initial_inputs(png_paths[:1])
                window.session.library_manager.build_collection(data / "all-mias.tar.gz")
                wait_for_gallery(window)

        yield Benchmark("Window: first gallery while mini-MIAS is being built", show_first_gallery, repeats=3)


def _create_paging_benchmarks(
    window: MainWindow, dicom_paths: list[Path], temp_directory: Path
) -> Iterator[Benchmark]:
    worklist = window.session.worklist

    def open_first_study() -> None:
        worklist.close_images()
        worklist.open_paths(dicom_paths)
        wait_until_idle(window)

    def page_down() -> None:
        worklist.step_study(1)
        wait_until(lambda: worklist.study_index == 1)
        wait_for_gallery(window)
        process_events_for(0)

    yield Benchmark("Window: Page Down to gallery, 14 MP DICOM", page_down, setup=open_first_study)
    pixels = cv2.resize(synthetic.generate_image(400).mammogram.pixels.astype(np.uint16) * 16, (2048, 2560))
    slices = np.stack([pixels + frame for frame in range(60)])
    worklist.open_paths(
        [dicom_files.write_dicom(temp_directory / "stack.dcm", slices, ImagerPixelSpacing=[0.09] * 2)]
    )
    wait_until_idle(window)
    steps = cycle([1] * 59 + [-1] * 59)

    def scroll() -> None:
        window.viewer.step_frame(next(steps))
        process_events_for(0)

    scroll()
    wait_until_idle(window)
    yield Benchmark("Window: one frame of a 60-frame, 5 MP stack", scroll, repeats=100)


def measure_tables(data: Path | None, temp_directory: Path):
    """Yield the (header, rows) of the stall table."""
    rows = ((task, f"{seconds * 1000:.0f}") for task, seconds in measure_stalls(data, temp_directory).items())
    yield ("Longest stall of the GUI thread while", "ms"), rows


def measure_stalls(data: Path | None, temp_directory: Path) -> dict[str, float]:
    """Return, for each task, the longest delay of a 1 ms timer on the GUI thread, in seconds."""
    png_paths, dicom_paths = _write_images(temp_directory)
    library = ensure_demo_library(temp_directory / "stalls", ignore_progress)
    # Only a new process has the network and the libraries still to load.
    command = [
        sys.executable,
        "-m",
        "benchmarks.first_use",
        temp_directory / "first use",
        png_paths[0],
        library,
    ]
    longest_stalls = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[1], timeout=300))
    with _show_window_with_gallery(temp_directory, png_paths[0], library) as window:

        def open_images() -> None:
            for paths in (dicom_paths, png_paths):
                for open_next in [_create_opener(window, paths)] * len(paths):
                    open_next()

        def drag_sliders() -> None:
            for step in window.segmentation_panel.threshold_controls:
                with _hold_slider(window, step) as frame:
                    for _ in range(40):
                        frame()

        def fit_methods() -> None:
            for method in ("mrmr", "sfs", "genetic", "graph"):
                window.session.search.set_options(features="region", method=method)
                wait_until_idle(window)
            window.session.search.set_options(features=None, method=None)

        def build_library() -> None:
            if data:
                window.session.library_manager.build_collection(data / "all-mias.tar.gz")
            else:
                window.session.library_manager.open_demo()
            wait_until(lambda: not window.session.library_manager.is_preparing, 1800)

        for name, task in {
            "opening": open_images,
            "dragging": drag_sliders,
            "building": build_library,
            "fitting": fit_methods,
        }.items():
            longest_stalls[name] = measure_longest_stall(window, task)
    return longest_stalls


def _write_images(temp_directory: Path) -> tuple[list[Path], list[Path]]:
    png_paths, dicom_paths = [], []
    for seed in range(400, 405):
        pixels = synthetic.generate_image(seed).mammogram.pixels
        png_paths.append(temp_directory / f"window-{seed}.png")
        write_png(png_paths[-1], pixels)
        identifiers = {"PatientID": f"P{seed}", "StudyInstanceUID": f"1.2.{seed}"}
        dicom_paths.append(
            write_full_size_dicom(temp_directory / f"window-{seed}.dcm", pixels, **identifiers)
        )
    return png_paths, dicom_paths


@contextmanager
def _show_window_with_gallery(temp_directory: Path, image: Path, library: Path) -> Iterator[MainWindow]:
    with show_window(temp_directory / "window", (1920, 1080)) as window:
        window.session.open_initial_inputs([image], library_path=library)
        wait_for_gallery(window)
        wait_until_idle(window)
        yield window


def _create_opener(window: MainWindow, paths: list[Path]) -> Callable[[], None]:
    path_cycle = cycle(paths)

    def open_next() -> None:
        previous_image = window.session.active_image
        window.session.worklist.open_paths([next(path_cycle)])
        wait_until(lambda: window.session.active_image is not previous_image)
        wait_for_gallery(window)
        process_events_for(0)

    return open_next


@contextmanager
def _hold_slider(window: MainWindow, step: str) -> Iterator[Callable[[], None]]:
    """Hold a slider down, and yield a function that moves it and waits until the new outline is painted."""
    control = window.segmentation_panel.threshold_controls[step]
    wait_until(lambda: control.histogram.plot)
    start = control.slider.value()
    positions = cycle(start + (3 if start < 300 else -3) * move_count for move_count in range(1, 25))

    def move_slider() -> None:
        control.slider.setValue(next(positions))
        wait_until(lambda: window.session.active_image.is_up_to_date)
        process_events_for(0)

    control.slider.setSliderDown(True)
    yield move_slider
    control.slider.setSliderDown(False)
    window.session.search.reset_settings()
    wait_until_idle(window)
