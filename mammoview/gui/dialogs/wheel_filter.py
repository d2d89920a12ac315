"""Event filter that stops the mouse wheel from changing combo boxes in a scrolling form."""

from PySide6.QtCore import QEvent, QObject
from PySide6.QtWidgets import QComboBox, QWidget


class _WheelEventFilter(QObject):
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Wheel:
            event.ignore()
            return True
        return False


def disable_combo_wheel(form: QWidget) -> QWidget:
    """Make the combo boxes in `form` pass wheel events on to the scroll area, and return `form`."""
    event_filter = _WheelEventFilter(form)
    for combo in form.findChildren(QComboBox):
        combo.installEventFilter(event_filter)
    return form
