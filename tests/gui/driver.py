"""Helpers that drive the real window, shared by the tests, benchmarks and screenshot script."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from PySide6.QtCore import QCoreApplication, QEvent, QEventLoop, QPoint, Qt, QTimer
from PySide6.QtTest import QTest

from mammoview.gui.app import create_application
from mammoview.gui.main_window import MainWindow
from mammoview.gui.preferences import IniPreferences
from mammoview.gui.viewer.image_view import transform_point


@contextmanager
def show_window(directory: Path, size: tuple[int, int] | None = (1366, 768)) -> Iterator[MainWindow]:
    """Yield a window that stores its preferences and libraries in `directory`.

    With `size` None, the saved geometry and layout are used.
    """
    create_application()
    window = MainWindow(IniPreferences(directory))
    if size:
        window.showNormal()
        window.resize(*size)
        window.docks.reset_layout()
    window.show()
    try:
        yield window
    finally:
        window.close()
        window.shut_down()
        window.deleteLater()
        QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        del window
        gc.collect()  # Qt objects must be finalized on the GUI thread.


def process_events_for(milliseconds: int) -> None:
    """Run the Qt event loop for `milliseconds`."""
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def wait_until(condition: Callable[[], object], timeout_s: float = 120) -> None:
    """Process events until `condition` is true. Raises TimeoutError after `timeout_s` seconds."""
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"condition is still false after {timeout_s} s")
        process_events_for(1)


def wait_until_idle(window: MainWindow) -> None:
    """Wait until no job is running and none is about to start."""

    def is_idle() -> bool:
        process_events_for(3)
        return window.session.jobs.is_idle

    wait_until(lambda: is_idle() and is_idle())


def measure_longest_stall(window: MainWindow, task: Callable[[], object]) -> float:
    """Run `task` and return the longest interval, in seconds, between ticks of a 1 ms GUI timer."""
    ticks = [time.perf_counter()]
    timer = QTimer(timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
    timer.start(1)
    task()
    wait_until_idle(window)
    timer.stop()
    return max(after - before for before, after in pairwise(ticks))


def wait_for_gallery(window: MainWindow) -> None:
    """Wait until the gallery and its thumbnails are ready, and assert that the search succeeded."""
    wait_until(lambda: window.session.gallery or window.session.search.is_stopped or window.error_banner.text)
    assert window.session.gallery, window.error_banner.text or window.session.search.status_message
    wait_until(lambda: not window.session.jobs.is_busy("crops"))


def trigger_commands(window: MainWindow, *names: str) -> None:
    """Trigger the named menu commands in order, waiting until the window is idle after each."""
    for name in names:
        assert window.menus.actions[name].isEnabled(), f"{name} is disabled"
        window.menus.actions[name].trigger()
        wait_until_idle(window)


def get_active_pane(window: MainWindow):
    """Return the pane that displays the active image."""
    return next(pane for pane in window.viewer.panes if pane.view.mammogram is window.viewer.active_mammogram)


def map_to_screen(window: MainWindow, point: tuple[float, float]) -> QPoint:
    """Convert a working-grid (x, y) point to coordinates of the active pane."""
    pane = get_active_pane(window)
    return QPoint(
        *(
            round(coordinate / pane.devicePixelRatioF())
            for coordinate in transform_point(pane.view.working_to_screen, point)
        )
    )


def click_image(window: MainWindow, point: tuple[float, float]) -> None:
    """Click the active image at a working-grid (x, y) point."""
    QTest.mouseClick(get_active_pane(window), Qt.MouseButton.LeftButton, pos=map_to_screen(window, point))


def find_tissue_point(window: MainWindow, fraction: float) -> tuple[float, float]:
    """Return `find_tissue_center` of the active image."""
    return find_tissue_center(window.session.active_image.segmentation.anatomy, fraction)


def find_tissue_center(anatomy, fraction: float) -> tuple[float, float]:
    """Return the working-grid (x, y) of the middle of the tissue row at `fraction` of the breast's height."""
    tissue = anatomy.breast & ~anatomy.pectoral
    rows = tissue.any(axis=1).nonzero()[0]
    row = rows[int(fraction * len(rows))]
    columns = tissue[row].nonzero()[0]
    return float(columns[len(columns) // 2]), float(row)


def select_combo_value(combo_box, value) -> None:
    """Select the item whose data is `value`, and emit `activated` as a user's choice does."""
    index = combo_box.findData(value)
    assert index >= 0, value
    combo_box.setCurrentIndex(index)
    combo_box.activated.emit(index)


def find_dialog(window: MainWindow, dialog_class):
    """Wait for a visible dialog of `dialog_class` and return it. There must be exactly one."""
    wait_until(lambda: any(child.isVisible() for child in window.findChildren(dialog_class)), 20)
    (dialog,) = (child for child in window.findChildren(dialog_class) if child.isVisible())
    return dialog
