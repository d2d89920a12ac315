"""Base dialog for listing and deleting locally saved items."""

from collections.abc import Callable, Iterable
from pathlib import Path

from PySide6.QtWidgets import QAbstractItemView, QListWidget, QWidget

from mammoview.gui.dialogs.base import Dialog
from mammoview.gui.widgets import create_button, create_column, create_label, create_row


class SavedItemsDialog(Dialog):
    """Multi-selection list with a Delete button and the path where the items are stored."""

    def __init__(
        self,
        parent: QWidget,
        title: str,
        size: tuple[int, int],
        *,
        list_name: str,
        storage_path: Path,
        on_delete_requested: Callable[[list[int]], object],
    ) -> None:
        """Create the dialog. `on_delete_requested` receives the indexes of the selected rows."""
        super().__init__(parent, title, size)
        self.item_list = QListWidget()
        self.item_list.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.item_list.setAccessibleName(list_name)
        self.delete_button = create_button(
            "Delete…",
            lambda: on_delete_requested([index.row() for index in self.item_list.selectedIndexes()]),
        )
        self.delete_button.setEnabled(False)
        self.item_list.itemSelectionChanged.connect(
            lambda: self.delete_button.setEnabled(bool(self.item_list.selectedItems()))
        )
        self.location_label = create_label(
            f"Saved on this computer only, in {storage_path}", "muted", wrap=True
        )
        buttons = create_row(
            create_button("Select all", self.item_list.selectAll), self.delete_button, None, self.button_box
        )
        self.setLayout(create_column(self.location_label, self.item_list, buttons, margin=12))

    def set_rows(self, texts: Iterable[str]) -> None:
        """Replace the list's rows with `texts`."""
        self.item_list.clear()
        self.delete_button.setEnabled(False)
        self.item_list.addItems(list(texts))
