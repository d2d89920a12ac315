"""Garbage collection restricted to the GUI thread. On a worker it could destroy a Qt object and crash."""

import gc
import sys

from PySide6.QtCore import QObject, QTimer

_FREEZE_OBJECT_COUNT = 50_000
"""Net allocations since the last collection above which objects are frozen instead of collected."""


class GuiThreadGarbageCollector(QObject):
    """Disables automatic garbage collection and collects once a second on a timer."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._module_count = 0
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._collect_garbage)
        self._timer.start(1000)
        gc.disable()

    def restore_automatic_collection(self) -> None:
        """Stop the timer, unfreeze all objects and re-enable automatic collection."""
        self._timer.stop()
        gc.unfreeze()
        gc.enable()

    def _collect_garbage(self) -> None:
        # Objects from imports and large libraries are long-lived, and traversing them would block the GUI.
        if len(sys.modules) != self._module_count or gc.get_count()[0] > _FREEZE_OBJECT_COUNT:
            self._module_count = len(sys.modules)
            gc.freeze()
        else:
            gc.collect()
