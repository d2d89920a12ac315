"""Small dialogs that prompt for license acceptance, a confirmation or a name."""

from collections.abc import Callable, Sequence
from typing import cast

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QImage, QPixmap
from PySide6.QtWidgets import QBoxLayout, QCheckBox, QLabel, QLineEdit, QPlainTextEdit, QScrollArea, QWidget

from mammoview.gui.dialogs.base import Dialog
from mammoview.gui.widgets import create_column, create_label


class LicenseDialog(Dialog):
    """The mini-MIAS license, which the user must accept before the download starts."""

    def __init__(self, parent: QWidget, license_text: str, on_accepted: Callable[[], object]) -> None:
        super().__init__(parent, "Download mini-MIAS", (600, 420))
        self.terms_view = QPlainTextEdit(license_text, readOnly=True, tabChangesFocus=True)
        self.terms_view.setAccessibleName("Licence")
        self.license_checkbox = QCheckBox("I &accept these terms, and will use the images for research only")
        self.accept_button = self.add_accept_button("Download", on_accepted)
        self.accept_button.setEnabled(False)
        self.license_checkbox.toggled.connect(self.accept_button.setEnabled)
        self.setLayout(create_column(self.terms_view, self.license_checkbox, self.button_box, margin=12))


class ConfirmationDialog(Dialog):
    """A question with a Cancel button and an accept button labeled `action_text`."""

    def __init__(
        self, parent: QWidget, action_text: str, question: str, on_accepted: Callable[[], object]
    ) -> None:
        super().__init__(parent, action_text, (420, 120))
        self.accept_button = self.add_accept_button(action_text, on_accepted)
        self.accept_button.setAutoDefault(False)
        self.setLayout(create_column(create_label(question, wrap=True), self.button_box, margin=12))


class ImageReviewDialog(ConfirmationDialog):
    """Confirmation dialog that also displays `images`, unscaled."""

    def __init__(
        self,
        parent: QWidget,
        action_text: str,
        question: str,
        images: Sequence[QImage],
        on_accepted: Callable[[], object],
    ) -> None:
        super().__init__(parent, action_text, question, on_accepted)
        content, scroll_area = QWidget(), QScrollArea()
        content.setLayout(create_column(*(QLabel(pixmap=QPixmap.fromImage(image)) for image in images)))
        scroll_area.setWidget(content)
        scroll_area.setAlignment(Qt.AlignmentFlag.AlignCenter)
        scroll_area.setAccessibleName("Images to review")
        cast(QBoxLayout, self.layout()).insertWidget(1, scroll_area, stretch=1)
        size = (content.size() + QSize(60, 180)).expandedTo(self.size())
        self.resize(size.boundedTo(parent.screen().availableSize() * 0.92))


class NameDialog(Dialog):
    """Prompt for a non-empty name."""

    def __init__(
        self, parent: QWidget, title: str, explanation: str, on_accepted: Callable[[str], object]
    ) -> None:
        super().__init__(parent, title, (400, 120))
        self.name_edit = QLineEdit(placeholderText="Name")
        self.name_edit.setAccessibleName("Name")
        self.accept_button = self.add_accept_button(
            "Save", lambda: on_accepted(self.name_edit.text().strip())
        )
        self.accept_button.setEnabled(False)
        self.name_edit.textChanged.connect(lambda text: self.accept_button.setEnabled(bool(text.strip())))
        self.setLayout(
            create_column(create_label(explanation, wrap=True), self.name_edit, self.button_box, margin=12)
        )
        self.name_edit.setFocus()
