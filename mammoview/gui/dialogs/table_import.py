"""Dialog for building a library from a table of cases."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QAbstractTableModel, QObject, Qt
from PySide6.QtWidgets import QFileDialog, QLineEdit, QPlainTextEdit, QTableView, QWidget

from mammoview.gui.dialogs.base import Dialog
from mammoview.gui.dialogs.table_mapping import TableMappingEditor
from mammoview.gui.widgets import ModelIndex, create_button, create_column, create_label, create_row
from mammoview.session.jobs import JobScheduler
from mammoview.session.libraries.manager import LibraryManager
from mammoview.values import ProgressCallback

if TYPE_CHECKING:
    from mammoview.sources.tables.case_table import TablePreview

MAX_MESSAGE_COUNT = 200


class TableImportDialog(Dialog):
    """Preview of the parsed table, with an editor for its column and value mappings."""

    def __init__(
        self, parent: QWidget, table_path: Path, jobs: JobScheduler, library_manager: LibraryManager
    ) -> None:
        super().__init__(parent, f"Build a library from {table_path.name}", (960, 700))
        self._table_path, self._jobs, self._library_manager = table_path, jobs, library_manager
        self._preview: TablePreview | None = None
        self.summary_label = create_label(tone="heading", wrap=True)
        self.preview_view = QTableView()
        self.preview_view.setTabKeyNavigation(False)
        self.preview_view.setAccessibleName("Preview of the table")
        self.preview_view.verticalHeader().hide()
        self.preview_view.horizontalHeader().setResizeContentsPrecision(30)
        self.message_view = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.message_view.setAccessibleName("Errors and notes")
        self.message_view.setMaximumHeight(90)
        self.mapping_editor = TableMappingEditor()
        self.mapping_editor.setFixedHeight(14 * self.fontMetrics().height())
        self.target_edit = QLineEdit(str(library_manager.personal_library_path))
        self.target_edit.setAccessibleName("Folder of the library")
        self.reload_button = create_button("Read again", lambda: self._load_preview(edited=True))
        self.accept_button = self.add_accept_button("Build", self._start_build)
        self.setLayout(
            create_column(
                create_row(self.summary_label, self.reload_button, stretch=0),
                self.preview_view,
                self.message_view,
                self.mapping_editor,
                create_row(
                    create_label("Library"),
                    self.target_edit,
                    create_button("Choose…", self._prompt_for_target),
                ),
                create_label("If that is a library already, the cases are added to it.", "muted"),
                self.button_box,
                margin=12,
            )
        )
        self.target_edit.textChanged.connect(self._update_build_button)
        self.accept_button.setAutoDefault(False)  # Enter in the pattern field only reloads the table.
        self.mapping_editor.changed.connect(self._load_preview)
        self.finished.connect(lambda: jobs.cancel_jobs("preview"))
        self._load_preview()

    def _load_preview(self, *, edited: bool = False) -> None:
        """Parse the table on a worker. `edited` means that the file may have changed since the last parse."""
        table_path, mapping = self._table_path, self.mapping_editor.mapping

        def on_error(cause: str) -> None:
            self.summary_label.setText(cause)
            if edited:  # The mappings may refer to a heading that was removed.
                self.mapping_editor.clear_mappings()
                self._load_preview()

        def parse_table(progress: ProgressCallback) -> TablePreview:
            from mammoview.sources.tables.case_table import preview_table

            return preview_table(table_path, mapping=mapping, progress=progress)

        self._preview = None
        self._update_build_button()
        self.summary_label.setText("Reading the table…")
        self._jobs.submit_job("preview", parse_table, self._show_preview, on_error=on_error)

    def _show_preview(self, preview: TablePreview) -> None:
        self._preview = preview
        self.preview_view.setModel(_PreviewTableModel(preview, self))
        self.preview_view.resizeColumnsToContents()
        messages = [*preview.errors[:MAX_MESSAGE_COUNT], *preview.notes]
        self.message_view.setPlainText("\n".join(messages))
        self.mapping_editor.show_preview(preview)
        self.summary_label.setText(
            f"Problems to explain below, or to correct in the table: {len(preview.errors)}"
            if preview.errors
            else f"Images: {len(preview.entries)}, in {len(preview.rows)} rows"
        )
        self._update_build_button()

    def _update_build_button(self) -> None:
        preview = self._preview
        self.accept_button.setEnabled(
            bool(preview and preview.entries and not preview.errors and self.target_edit.text().strip())
        )

    def _prompt_for_target(self) -> None:
        if directory := QFileDialog.getExistingDirectory(self, "Choose a library, or an empty folder"):
            self.target_edit.setText(directory)

    def _start_build(self) -> None:
        if preview := self._preview:
            self._library_manager.build_library(
                Path(self.target_edit.text().strip()).expanduser(), lambda progress: preview.entries
            )


class _PreviewTableModel(QAbstractTableModel):
    def __init__(self, preview: TablePreview, parent: QObject) -> None:
        super().__init__(parent)
        self._header, self._rows = preview.header, preview.rows

    def rowCount(self, parent: ModelIndex | None = None) -> int:
        return len(self._rows)

    def columnCount(self, parent: ModelIndex | None = None) -> int:
        return len(self._header)

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        return self._rows[index.row()][index.column()] if role == Qt.ItemDataRole.DisplayRole else None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        is_column_title = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self._header[section] if is_column_title else None
