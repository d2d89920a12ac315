"""Offline help: the reader's guide and the list of shortcuts."""

from collections.abc import Iterable
from importlib.resources import files
from typing import Any

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QImage, QTextCursor
from PySide6.QtWidgets import QMenu, QTextBrowser, QTreeWidget, QTreeWidgetItem, QWidget

from mammoview.gui.dialogs.base import Dialog
from mammoview.gui.viewer.input_handler import GESTURE_HELP
from mammoview.gui.widgets import create_column, format_shortcut, get_action_text

GUIDE_DIRECTORY = files("mammoview.resources") / "guide"
MAX_IMAGE_WIDTH_PX = 760


class _GuideBrowser(QTextBrowser):
    """Text browser that loads the guide's images from package resources, scaled to fit."""

    def loadResource(self, kind: int, name: QUrl | str) -> Any:
        image = QImage.fromData((GUIDE_DIRECTORY / QUrl(name).fileName()).read_bytes())
        ratio = self.devicePixelRatioF()
        width = round(min(image.width(), MAX_IMAGE_WIDTH_PX) * ratio)
        image = image.scaledToWidth(width, Qt.TransformationMode.SmoothTransformation)
        image.setDevicePixelRatio(ratio)
        return image


class GuideDialog(Dialog):
    """Viewer for the Markdown guide in `GUIDE_DIRECTORY`."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, "Reader's guide", (MAX_IMAGE_WIDTH_PX + 110, 800))
        self.browser = _GuideBrowser(openLinks=False)
        self.browser.setAccessibleName("Reader's guide")
        self.browser.document().setDocumentMargin(22)
        self.browser.setMarkdown((GUIDE_DIRECTORY / "README.md").read_text(encoding="utf-8"))
        # Qt's Markdown import leaves no margin above headings.
        cursor = QTextCursor(self.browser.document())
        while cursor.movePosition(QTextCursor.MoveOperation.NextBlock):
            if (block_format := cursor.blockFormat()).headingLevel():
                block_format.setTopMargin(24)
                cursor.setBlockFormat(block_format)
        self.setLayout(create_column(self.browser, self.button_box, margin=8))


class ShortcutsDialog(Dialog):
    """List of the mouse gestures and of every menu shortcut."""

    def __init__(self, parent: QWidget, menus: Iterable[QMenu]) -> None:
        super().__init__(parent, "Shortcuts", (680, 720))
        self.shortcut_tree = QTreeWidget(columnCount=2)
        self.shortcut_tree.setHeaderHidden(True)
        self.shortcut_tree.setAlternatingRowColors(True)
        self.shortcut_tree.setAccessibleName("Shortcuts")
        self._add_section("On the image", GESTURE_HELP)
        for menu in menus:
            actions = [action for action in menu.actions() if not action.shortcut().isEmpty()]
            self._add_section(
                get_action_text(menu.menuAction()),
                [(format_shortcut(action), get_action_text(action)) for action in actions],
            )
        self.shortcut_tree.expandAll()
        self.shortcut_tree.resizeColumnToContents(0)
        self.setLayout(create_column(self.shortcut_tree, self.button_box, margin=8))

    def _add_section(self, title: str, rows: Iterable[tuple[str, str]]) -> None:
        section = QTreeWidgetItem(self.shortcut_tree, [title])
        font = section.font(0)
        font.setBold(True)
        section.setFont(0, font)
        section.addChildren([QTreeWidgetItem(list(row)) for row in rows])
