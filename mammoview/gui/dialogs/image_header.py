"""Dialog that displays an image's header."""

from collections.abc import Sequence

from PySide6.QtWidgets import QLineEdit, QTreeWidget, QTreeWidgetItem, QWidget

from mammoview.gui.dialogs.base import Dialog
from mammoview.gui.widgets import create_column, create_label
from mammoview.images.header_attributes import filter_attributes
from mammoview.values.image import HeaderAttribute

MAX_ROW_COUNT = 2000


class HeaderDialog(Dialog):
    """Searchable table of header attributes, limited to `MAX_ROW_COUNT` rows."""

    def __init__(self, parent: QWidget, rows: Sequence[HeaderAttribute], *, patient_details: bool) -> None:
        super().__init__(parent, "Header", (760, 560))
        self._rows, self._shows_patient_details = rows, patient_details
        self.search_edit = QLineEdit(placeholderText="Search tags, names and values", clearButtonEnabled=True)
        self.search_edit.setAccessibleName("Search")
        self.attribute_tree = QTreeWidget()
        self.attribute_tree.setRootIsDecorated(False)
        self.attribute_tree.setUniformRowHeights(True)
        self.attribute_tree.setAccessibleName("Header")
        self.attribute_tree.setHeaderLabels(["Tag", "Name", "Value"])
        self.attribute_tree.setColumnWidth(1, 280)
        self._count_label = create_label(tone="muted")
        self.setLayout(
            create_column(
                self.search_edit, self.attribute_tree, self._count_label, self.button_box, margin=12
            )
        )
        self.search_edit.textChanged.connect(self._populate_tree)
        self.search_edit.setFocus()
        self._populate_tree("")

    def _populate_tree(self, search_text: str) -> None:
        rows = filter_attributes(self._rows, search_text, patient_details=self._shows_patient_details)
        self.attribute_tree.clear()
        self.attribute_tree.addTopLevelItems(
            [
                QTreeWidgetItem([row.tag, "   " * row.depth + row.name, row.value])
                for row in rows[:MAX_ROW_COUNT]
            ]
        )
        suffix = "" if self._shows_patient_details else "; patient details are hidden"
        self._count_label.setText(f"{min(len(rows), MAX_ROW_COUNT)} of {len(self._rows)} rows{suffix}")
