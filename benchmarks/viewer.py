"""Benchmark the viewer on 4096 x 3328 16-bit images, with software rendering at 1920 x 1080.

`python -m benchmarks.viewer` compares its CPU time with that of pyqtgraph's ImageItem.
"""

import itertools
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyqtgraph as pg
from pydicom import uid
from PySide6.QtWidgets import QApplication

from benchmarks.harness import Benchmark
from benchmarks.images import ensure_large_dicom
from mammoview.gui.viewer.widget import Viewer
from mammoview.images.readers import read_mammogram
from mammoview.images.working_image import to_working_image
from tests.gui.viewer.scenes import create_segmentation


def create_benchmarks(data: Path | None, temp_directory: Path) -> Iterator[Benchmark]:
    """Yield the first paint, and single frames of windowing, panning and zooming."""
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    application = QApplication.instance() or QApplication([])
    viewer = Viewer()
    viewer.resize(1920, 1080)
    viewer.show()

    def create_frame_benchmark(name: str, change: Callable[[int], object]) -> Benchmark:
        """Return a benchmark that calls `change` with alternating sign and repaints."""
        signs = itertools.cycle((1, -1))

        def paint() -> None:
            change(next(signs))
            application.processEvents()

        return Benchmark(name, paint, repeats=30)

    def create_navigation_benchmarks(scenario: str) -> Iterator[Benchmark]:
        navigator, view = viewer.navigator, viewer.panes[0].view
        yield create_frame_benchmark(
            f"Window frame, {scenario}", lambda sign: viewer.adjust_window(sign / 50, sign / 50)
        )
        yield create_frame_benchmark(
            f"Pan frame, {scenario}", lambda sign: navigator.pan_views(view, sign * np.array((7, 5)))
        )
        yield create_frame_benchmark(f"Zoom frame, {scenario}", lambda sign: viewer.zoom_by(1.05**sign))

    for encoding, syntax in (
        ("uncompressed", uid.ExplicitVRLittleEndian),
        ("lossless JPEG", uid.JPEGLosslessSV1),
    ):
        path = ensure_large_dicom(temp_directory, syntax)
        opening = create_frame_benchmark(
            f"File to first image, {encoding}",
            lambda _, path=path: viewer.show_images([read_mammogram(path)]),
        )
        yield replace(
            opening, peer=lambda path=path: read_mammogram(path), peer_name="decoding alone", repeats=9
        )

    mammogram = viewer.active_mammogram
    image = to_working_image(mammogram)
    breast = image.pixels > 20
    steps = {
        sign: create_segmentation(image, breast=breast, region=image.pixels > 200 + 5 * sign)
        for sign in (1, -1)
    }
    yield create_frame_benchmark(
        "Overlay frame", lambda sign: viewer.set_segmentation(mammogram, image, steps[sign])
    )
    viewer.set_segmentation(mammogram, image, create_segmentation(image, breast=breast))
    yield from create_navigation_benchmarks("fitted")
    # Just over half size is the slowest scale: it has the most stored pixels per screen pixel.
    viewer.zoom_by(0.55 / viewer.panes[0].view.scale)
    yield from create_navigation_benchmarks("filling the screen")

    views = itertools.product(("CC", "MLO"), "RL", (0, 1))
    eight_views = [
        replace(
            mammogram,
            header=replace(mammogram.header, view=view_name, side=side),
            pixels=mammogram.pixels.copy(),
        )
        for view_name, side, _ in views
    ]
    viewer.set_hanging("prior")
    viewer.show_images(eight_views[::2], eight_views[1::2])
    yield from create_navigation_benchmarks("eight views")
    viewer.close()


def compare_with_pyqtgraph(
    temp_directory: Path, frame_count: int = 10
) -> Iterator[tuple[str, float, float, float]]:
    """Yield each movement's CPU seconds per frame: the viewer, then ImageItem with and without averaging.

    Without averaging ImageItem skips pixels, which can hide calcifications.
    """
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    application = QApplication.instance() or QApplication([])
    mammogram = read_mammogram(ensure_large_dicom(temp_directory, uid.ExplicitVRLittleEndian))
    viewer, canvas = Viewer(), pg.GraphicsView()
    box = pg.ViewBox(lockAspect=True, invertY=True, defaultPadding=0)
    canvas.setCentralItem(box)
    item = pg.ImageItem(mammogram.pixels, axisOrder="row-major", levels=(0, 4095))
    box.addItem(item)
    viewer.show_images([mammogram])
    for widget in (viewer, canvas):
        widget.resize(1920, 1080)
        widget.show()
    application.processEvents()
    view = viewer.panes[0].view

    def time_frames(change: Callable[[int], object]) -> float:
        times = []
        for sign in (1, -1) * (frame_count // 2 + 1):
            started = time.process_time()
            change(sign)
            application.processEvents()
            application.processEvents()  # A scene asks for its repaint in the first round.
            times.append(time.process_time() - started)
        return float(np.median(times[2:]))

    movements = {
        "Window": (
            lambda sign: viewer.adjust_window(sign / 50, sign / 50),
            lambda sign: item.setLevels((100 + 50 * sign, 4000)),
        ),
        "Pan": (
            lambda sign: viewer.navigator.pan_views(view, sign * np.array((7, 5))),
            lambda sign: box.translateBy(x=7 * sign / view.scale, y=5 * sign / view.scale),
        ),
        "Zoom a notch": (lambda sign: viewer.zoom_by(1.25**sign), lambda sign: box.scaleBy([0.8**sign] * 2)),
        # Far enough for the image item to average anew.
        "Zoom twofold": (lambda sign: viewer.zoom_by(0.5**sign), lambda sign: box.scaleBy([2.0**sign] * 2)),
    }
    for scale, scenario in ((view.scale, "fitted"), (0.55, "filling the screen")):
        box.scaleBy([view.scale / scale] * 2)
        viewer.zoom_by(scale / view.scale)
        for name, (move_viewer, move_peer) in movements.items():
            peer_times = []
            for averaging in (True, False):
                item.setAutoDownsample(averaging)
                peer_times.append(time_frames(move_peer))
            yield f"{name}, {scenario}", time_frames(move_viewer), *peer_times
    viewer.close()
    canvas.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        for movement, seconds, averaged, skipped in compare_with_pyqtgraph(Path(directory)):
            print(
                f"{movement}: ours {1000 * seconds:.0f} ms; image item {averaged / seconds:.1f} times that "
                f"with averaging, {skipped / seconds:.1f} without"
            )
