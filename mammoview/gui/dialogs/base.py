"""Base class of the dialogs."""

from collections.abc import Callable

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QPushButton, QWidget


class Dialog(QDialog):
    """Dialog with a Close button, deleted when closed.

    Display it with `open` or `show`, never with `exec`, which runs a nested event loop.
    """

    def __init__(self, parent: QWidget, title: str, size: tuple[int, int] | None = None) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        if size:
            self.resize(QSize(*size).boundedTo(parent.screen().availableSize() * 0.92))
        self.button_box = QDialogButtonBox(QDialogButtonBox.StandardButton.Close, self)
        self.button_box.rejected.connect(self.reject)
        self.button_box.accepted.connect(self.accept)

    def add_accept_button(self, text: str, on_accepted: Callable[[], object]) -> QPushButton:
        """Replace Close with Cancel, then add and return an accept button labeled `text`."""
        self.button_box.setStandardButtons(QDialogButtonBox.StandardButton.Cancel)
        self.accepted.connect(on_accepted)
        return self.button_box.addButton(text, QDialogButtonBox.ButtonRole.AcceptRole)
