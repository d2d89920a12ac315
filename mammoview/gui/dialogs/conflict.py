"""Dialog for resolving a conflict between two windows that changed the same value."""

from collections.abc import Callable

from PySide6.QtWidgets import QDialogButtonBox, QPushButton, QWidget

from mammoview.gui.dialogs.base import Dialog
from mammoview.gui.widgets import create_column, create_label
from mammoview.values.merge import Resolution


class ConflictDialog(Dialog):
    """Prompt for the version to save. `resolve` receives "local" or "remote"."""

    def __init__(self, parent: QWidget, message: str, resolve: Callable[[Resolution], object]) -> None:
        super().__init__(parent, "Conflicting changes", (520, 120))
        self._resolve = resolve
        self.button_box.setStandardButtons(QDialogButtonBox.StandardButton.Cancel)
        self.local_button = self._add_button("Keep this window's", "local")
        self.remote_button = self._add_button("Keep the other window's", "remote")
        text = f"{message} Which version do you want to keep? All other changes of both windows are kept."
        self.setLayout(create_column(create_label(text, wrap=True), self.button_box, margin=12))

    def _add_button(self, text: str, resolution: Resolution) -> QPushButton:
        def on_clicked() -> None:
            self.accept()
            self._resolve(resolution)

        button = self.button_box.addButton(text, QDialogButtonBox.ButtonRole.ActionRole)
        button.setAutoDefault(False)
        button.clicked.connect(on_clicked)
        return button
