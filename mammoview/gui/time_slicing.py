"""Run work that must stay on the GUI thread in short time slices between events."""

from collections.abc import Callable, Generator
from importlib import import_module
from time import monotonic

from PySide6 import QtCore, QtGui, QtWidgets

TIME_SLICE_S = 0.008


def run_in_time_slices[Value](
    owner: QtCore.QObject, steps: Generator[None, None, Value], on_result: Callable[[Value], object]
) -> None:
    """Advance the generator `steps` from the event loop and pass its return value to `on_result`.

    `steps` yields wherever it may pause. It is abandoned if `owner` is destroyed.
    """

    def run_slice() -> None:
        deadline = monotonic() + TIME_SLICE_S
        try:
            next(steps)
            while monotonic() < deadline:
                next(steps)
        except StopIteration as stop:
            on_result(stop.value)
        else:
            QtCore.QTimer.singleShot(1, owner, run_slice)

    QtCore.QTimer.singleShot(1, owner, run_slice)


def load_pyqtgraph() -> Generator[None]:
    """Import pyqtgraph in small steps, for `run_in_time_slices`.

    Most of its import time is PySide6's lazy class initialization, which is triggered here one class at a
    time.
    """
    for module in (QtCore, QtGui, QtWidgets):
        for name in dir(module):
            getattr(module, name)
            yield
    import_module("pyqtgraph")
    yield
