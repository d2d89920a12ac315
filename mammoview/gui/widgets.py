"""Widget and layout factories. Text is always displayed as plain text, never interpreted as markup."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
from PySide6.QtCore import QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QAction, QImage, QKeySequence, QResizeEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QLabel,
    QLayout,
    QListWidget,
    QMessageBox,
    QPushButton,
    QScrollArea,
    QToolButton,
    QWidget,
)

from mammoview.values import Array

LayoutItem = QWidget | QLayout | None
ModelIndex = QModelIndex | QPersistentModelIndex


def create_label(text: str = "", tone: str = "", *, wrap: bool = False) -> QLabel:
    """Return a plain-text label. `tone` is "muted", "warning" or "heading", as in the theme's style sheet."""
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setText(text)
    label.setProperty("tone", tone)
    label.setWordWrap(wrap)
    return label


def set_optional_text(target: QLabel, text: str) -> None:
    """Set the text of `target`, and hide it if `text` is empty."""
    target.setText(text)
    target.setVisible(bool(text))


def format_tooltip(lines: Iterable[str]) -> str:
    """Return `lines` as escaped HTML, since Qt tooltips have no plain-text mode."""
    return "<p>" + "<br>".join(escape(line) for line in lines) + "</p>"


def escape_mnemonics(text: str) -> str:
    """Return `text` with ampersands doubled, so that Qt does not treat them as mnemonics."""
    return text.replace("&", "&&")


def get_action_text(action: QAction) -> str:
    """Return the text of `action` without its mnemonic and trailing ellipsis."""
    return action.text().replace("&", "").removesuffix("…")


def format_shortcut(action: QAction) -> str:
    """Return the primary shortcut of `action` in the platform's notation."""
    return action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)


def create_button(text: str, on_clicked: Callable[[], object]) -> QPushButton:
    """Return a push button that calls `on_clicked` and never becomes a dialog's default."""
    button = QPushButton(text)
    button.setAutoDefault(False)
    button.clicked.connect(lambda: on_clicked())
    return button


def create_tool_button(text: str, accessible_name: str) -> QToolButton:
    """Return a framed tool button whose tooltip is `accessible_name`."""
    button = QToolButton()
    button.setText(text)
    button.setAccessibleName(accessible_name)
    button.setToolTip(accessible_name)
    button.setProperty("framed", True)
    return button


def create_action_button(action: QAction, text: str) -> QToolButton:
    """Return a tool button that triggers `action`. The short label `text` becomes the action's icon text."""
    action.setIconText(text)
    button = create_tool_button(text, get_action_text(action))
    button.setDefaultAction(action)
    return button


def create_combo_box(accessible_name: str, titles: Mapping[Any, str]) -> QComboBox:
    """Return a combo box from `titles`, which maps item data to item text.

    Its `activated` signal is emitted only for the user's selections.
    """
    combo_box = QComboBox()
    combo_box.setAccessibleName(accessible_name)
    combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    combo_box.setMinimumContentsLength(7)
    for value, title in titles.items():
        combo_box.addItem(title, value)
    return combo_box


def select_combo_value(box: QComboBox, value: object) -> None:
    """Select the item whose data is `value`, or none if there is no such item."""
    box.setCurrentIndex(box.findData(value))


class CompactListWidget(QListWidget):
    """A list sized to at most `MAX_VISIBLE_ROWS` rows, and hidden when empty.

    A click or Enter calls `on_selected` with the row index.
    """

    MAX_VISIBLE_ROWS = 4

    def __init__(self, accessible_name: str, on_selected: Callable[[int], object]) -> None:
        super().__init__()
        self._lines: Sequence[str] = ()
        self.setAccessibleName(accessible_name)
        self.setWordWrap(True)
        self.setAlternatingRowColors(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        for signal in (self.clicked, self.activated):
            signal.connect(lambda index: on_selected(index.row()))

    def set_lines(self, lines: Sequence[str]) -> None:
        """Replace the rows with `lines`. The selection is preserved if they are unchanged."""
        if lines != self._lines:
            self._lines = lines
            self.clear()
            self.addItems(lines)
        self.setVisible(bool(lines))
        self._fit_height()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_height()

    def _fit_height(self) -> None:
        self.doItemsLayout()  # Wrapped row heights are valid only after a layout.
        items = map(self.item, range(min(self.count(), self.MAX_VISIBLE_ROWS)))
        self.setFixedHeight(
            sum(self.visualItemRect(item).height() for item in items) + 2 * self.frameWidth() + 2
        )


def create_row(*items: LayoutItem, margin: int = 0, stretch: int | None = None) -> QBoxLayout:
    """Return a horizontal layout.

    Extra space goes to each None in `items` and to the item at index `stretch`.
    """
    return _create_box_layout(QBoxLayout.Direction.LeftToRight, items, margin, stretch)


def create_column(*items: LayoutItem, margin: int = 0, stretch: int | None = None) -> QBoxLayout:
    """Return a vertical layout, with the same parameters as `create_row`."""
    return _create_box_layout(QBoxLayout.Direction.TopToBottom, items, margin, stretch)


def _create_box_layout(
    direction: QBoxLayout.Direction, items: Iterable[LayoutItem], margin: int, stretch: int | None
) -> QBoxLayout:
    layout = QBoxLayout(direction)
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(5)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)
    if stretch is not None:
        layout.setStretch(stretch, 1)
    return layout


def wrap_layout(layout: QLayout) -> QWidget:
    """Return a new widget that holds `layout`."""
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def create_scroll_area(widget: QWidget) -> QScrollArea:
    """Wrap `widget` in a frameless scroll area, so that it cannot force the window beyond a small screen."""
    area = QScrollArea()
    area.setWidget(widget)
    area.setWidgetResizable(True)
    area.setFrameShape(QScrollArea.Shape.NoFrame)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return area


def array_to_qimage(pixels: Array) -> QImage:
    """Return a QImage copy of a uint8 array of shape (rows, columns) or (rows, columns, 3)."""
    pixels = np.ascontiguousarray(pixels)
    image_format = QImage.Format.Format_RGB888 if pixels.ndim == 3 else QImage.Format.Format_Grayscale8
    return QImage(pixels.data, pixels.shape[1], pixels.shape[0], pixels.strides[0], image_format).copy()


def show_message_box(parent: QWidget, title: str, text: str, details: str = "") -> QMessageBox:
    """Open and return a plain-text message box without blocking, so that job results still arrive."""
    box = QMessageBox(QMessageBox.Icon.NoIcon, title, "", QMessageBox.StandardButton.Close, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(text)
    box.setDetailedText(details)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.open()
    return box
