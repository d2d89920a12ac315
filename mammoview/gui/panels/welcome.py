"""The page that is displayed until an image is opened."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QPushButton, QWidget

from mammoview.gui.widgets import create_button, create_column, create_label, create_row, wrap_layout


def create_welcome_page(actions: Mapping[str, QAction]) -> QWidget:
    """Return the page that offers to open an image, a directory or a library case."""
    button_texts = {
        "open": "Open a mammogram…",
        "open directory": "Open a folder of studies…",
        "browse": "Browse the library…",
    }
    hint = create_label("or drop files here\nDICOM, PGM, PNG, JPEG or TIFF", "muted")
    hint.setAlignment(Qt.AlignmentFlag.AlignCenter)
    buttons = create_column(
        *(create_prompt_button(actions[name], text) for name, text in button_texts.items()), hint
    )
    reopen_button = create_prompt_button(actions["last study"], "Reopen the last study")
    buttons.insertWidget(0, reopen_button)
    actions["last study"].enabledChanged.connect(reopen_button.setVisible)
    buttons.setSpacing(10)
    page = wrap_layout(create_column(None, create_row(None, buttons, None), None))
    page.setBackgroundRole(page.palette().ColorRole.Base)
    page.setAutoFillBackground(True)
    return page


def create_prompt_button(action: QAction, text: str) -> QPushButton:
    """Return a large button that triggers `action` and is enabled with it."""
    button = create_button(text, action.trigger)
    button.setMinimumSize(230, 34)
    button.setEnabled(action.isEnabled())
    action.enabledChanged.connect(button.setEnabled)
    return button
