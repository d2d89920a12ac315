"""Thumbnail browser for the library's cases, with those that have segmentation warnings listed first."""

from typing import Any

from PySide6.QtCore import QAbstractListModel, QObject, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QColor, QHideEvent, QIcon, QPixmap, QShowEvent
from PySide6.QtWidgets import QLineEdit, QListView, QWidget

from mammoview.gui import theme
from mammoview.gui.dialogs.base import Dialog
from mammoview.gui.dialogs.teaching import prompt_for_list_name, run_reporting_errors
from mammoview.gui.widgets import (
    ModelIndex,
    array_to_qimage,
    create_button,
    create_column,
    create_label,
    create_row,
    format_tooltip,
)
from mammoview.session.jobs import JobScheduler
from mammoview.session.libraries.case_listing import CaseListing, ListedCase
from mammoview.session.libraries.library_case import select_exam_representatives
from mammoview.session.session import Session
from mammoview.values import Array, ProgressCallback
from mammoview.values.cases import Case

THUMBNAIL_SIZE_PX = 156
THUMBNAIL_CACHE_SIZE = 400
THUMBNAIL_BATCH_SIZE = 8


class CaseListModel(QAbstractListModel):
    """List model that renders only visible thumbnails, so that large libraries open quickly."""

    thumbnails_rendered = Signal()

    def __init__(self, jobs: JobScheduler, device_pixel_ratio: float, parent: QObject) -> None:
        super().__init__(parent)
        self._jobs, self._size = jobs, round(THUMBNAIL_SIZE_PX * device_pixel_ratio)
        self.listing = CaseListing()
        self.cases: list[ListedCase] = []
        """The cases that pass the current filter, in display order."""
        self.quality_warnings: dict[str, tuple[str, ...]] = {}
        self._thumbnails: dict[str, QIcon] = {}
        self._pending_cases: dict[str, ListedCase] = {}
        blank = QPixmap(self._size, self._size)
        blank.fill(Qt.GlobalColor.black)
        self._placeholder_icon = QIcon(blank)
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._render_pending_thumbnails)

    def set_cases(self, cases: list[ListedCase]) -> None:
        """Replace the listed cases, resetting the model only if they differ."""
        if cases == self.cases:
            return  # Preserves the scroll position and the selection.
        self.beginResetModel()
        self.cases = cases
        self._pending_cases.clear()
        self.endResetModel()

    def rowCount(self, parent: ModelIndex | None = None) -> int:
        return len(self.cases)

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        listed_case = self.cases[index.row()]
        warnings = self.quality_warnings.get(listed_case.key)
        match role:
            case Qt.ItemDataRole.DisplayRole:
                origin = "Synthetic" if listed_case.case.synthetic else listed_case.library.path.name
                last_line = "⚠ Check the outlines" if warnings else origin
                return "\n".join([*self._format_case_lines(listed_case)[:2], last_line])
            case Qt.ItemDataRole.ToolTipRole:
                return format_tooltip(self._format_case_lines(listed_case))
            case Qt.ItemDataRole.ForegroundRole if warnings:
                return QColor(theme.WARNING_COLOR)
            case Qt.ItemDataRole.DecorationRole:
                if listed_case.key not in self._thumbnails:
                    self._pending_cases[listed_case.key] = listed_case
                    self._timer.start()
                return self._thumbnails.get(listed_case.key, self._placeholder_icon)
        return None

    def _format_case_lines(self, listed_case: ListedCase) -> list[str]:
        return [*self.listing.format_case_lines(listed_case), *self.quality_warnings.get(listed_case.key, ())]

    def _render_pending_thumbnails(self) -> None:
        size = self._size
        cases = [
            listed_case for key, listed_case in self._pending_cases.items() if key not in self._thumbnails
        ][:THUMBNAIL_BATCH_SIZE]

        def render_thumbnails(progress: ProgressCallback) -> dict[str, Array | None]:
            from mammoview.session.libraries.background_tasks import render_case_thumbnail

            return {
                listed_case.key: render_case_thumbnail(listed_case.library, listed_case.case, size)
                for listed_case in cases
            }

        if cases and not self._jobs.is_busy("case thumbnails"):
            self._jobs.submit_job("case thumbnails", render_thumbnails, self._cache_thumbnails)

    def _cache_thumbnails(self, thumbnails: dict[str, Array | None]) -> None:
        for key, pixels in thumbnails.items():
            self._thumbnails[key] = (
                self._placeholder_icon
                if pixels is None
                else QIcon(QPixmap.fromImage(array_to_qimage(pixels)))
            )
        for key in list(self._thumbnails)[:-THUMBNAIL_CACHE_SIZE]:
            del self._thumbnails[key]
        # The next repaint requests the thumbnails that are still visible and missing.
        self._pending_cases.clear()
        self.thumbnails_rendered.emit()


class CaseBrowserDialog(Dialog):
    """Searchable grid of library cases. It is hidden, not deleted, when closed."""

    open_requested = Signal(object)
    edit_requested = Signal(object)
    remove_requested = Signal(object)

    def __init__(self, parent: QWidget, session: Session) -> None:
        super().__init__(parent, "Library", (1110, 760))
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose, False)
        self._jobs, self._session, self._match_browser = session.jobs, session, session.match_browser
        self.model = CaseListModel(self._jobs, self.devicePixelRatioF(), self)
        self.search_edit = QLineEdit(
            placeholderText="Search by name, diagnosis, density or note", clearButtonEnabled=True
        )
        self.search_edit.setAccessibleName("Search the library")
        self.view = QListView()
        self.view.setAccessibleName("Images in the library")
        self.view.setViewMode(QListView.ViewMode.IconMode)
        self.view.setMovement(QListView.Movement.Static)
        self.view.setResizeMode(QListView.ResizeMode.Adjust)
        self.view.setLayoutMode(QListView.LayoutMode.Batched)
        self.view.setBatchSize(2000)
        self.view.setUniformItemSizes(True)
        self.view.setIconSize(QSize(THUMBNAIL_SIZE_PX, THUMBNAIL_SIZE_PX))
        self.view.setGridSize(
            QSize(THUMBNAIL_SIZE_PX + 20, THUMBNAIL_SIZE_PX + 3 * self.fontMetrics().height() + 16)
        )
        self.view.setModel(self.model)
        self.summary_label = create_label(tone="muted")
        self.edit_button = create_button("&Edit…", lambda: self.edit_requested.emit(self.selected_case))
        self.remove_button = create_button("&Remove…", lambda: self.remove_requested.emit(self.selected_case))
        self.save_list_button = create_button("Save as a &list…", self._save_case_list)
        self.save_list_button.setToolTip("Save the listed cases under a name, to practise on")
        button_row = create_row(
            self.summary_label,
            self.save_list_button,
            None,
            create_label("Click to open, right-click to select", "muted"),
            self.edit_button,
            self.remove_button,
            self.button_box,
        )
        self.setLayout(create_column(self.search_edit, self.view, button_row, margin=8))

        self.search_edit.textChanged.connect(self._filter_cases)
        self.model.thumbnails_rendered.connect(self.view.viewport().update)
        self.view.selectionModel().selectionChanged.connect(self._update_buttons)
        for signal in (self.view.clicked, self.view.activated):
            signal.connect(self._open_case)
        self.view.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        for button in (self.edit_button, self.remove_button):
            action = QAction(button.text(), self.view)
            action.triggered.connect(button.click)
            self.view.addAction(action)
        session.library_manager.changed.connect(self._update_listing)
        session.match_browser.grouping_changed.connect(self._update_listing)
        session.worklist.images_changed.connect(self._hide_if_blinded)

    @property
    def selected_case(self) -> Case | None:
        return next((self.model.cases[index.row()].case for index in self.view.selectedIndexes()), None)

    def showEvent(self, event: QShowEvent) -> None:
        self._update_listing()
        self._check_segmentations()
        super().showEvent(event)

    def hideEvent(self, event: QHideEvent) -> None:
        self._jobs.cancel_jobs("case warnings")
        super().hideEvent(event)

    def _open_case(self, index: ModelIndex) -> None:
        """Open the case and hide the dialog, which retains its scroll position."""
        self.open_requested.emit(self.model.cases[index.row()].case)
        self.hide()

    def _hide_if_blinded(self) -> None:
        if self._session.worklist.is_blinded:
            self.hide()

    def _save_case_list(self) -> None:
        cases, result_store = self.model.cases, self._session.teaching.result_store

        def save_list(name: str) -> None:
            run_reporting_errors(
                lambda: result_store.save_case_list(name, (listed_case.case.digest for listed_case in cases)),
                self.summary_label.setText,
            )

        prompt_for_list_name(self, len(select_exam_representatives(cases)), save_list)

    def _update_listing(self) -> None:
        model, library_set = self.model, self._session.library_manager.library_set
        hide_diagnoses = self._match_browser.options.hide_diagnoses
        if library_set is not model.listing.library_set or hide_diagnoses != model.listing.hide_diagnoses:
            model.listing = CaseListing(library_set, hide_diagnoses)
            self.setWindowTitle(
                f"Library: {', '.join(library_set.display_names.values())}" if library_set else "Library"
            )
            self._check_segmentations()
            self._filter_cases()

    def _filter_cases(self) -> None:
        listing, search_text, warnings = (
            self.model.listing,
            self.search_edit.text(),
            self.model.quality_warnings,
        )

        def show_cases(result: tuple[list[ListedCase], int]) -> None:
            cases, warning_count = result
            self.model.set_cases(cases)
            note = "; checking the outlines…" * self._jobs.is_busy("case warnings")
            self.summary_label.setText(
                f"{len(cases):,} images"
                + (note or f", {warning_count} with warnings first" * bool(warning_count))
            )
            self._update_buttons()

        self.save_list_button.setEnabled(False)
        self._jobs.submit_job(
            "case filter", lambda progress: listing.filter_cases(search_text, warnings), show_cases
        )

    def _update_buttons(self) -> None:
        self.save_list_button.setEnabled(bool(self.model.cases))
        for button in (self.edit_button, self.remove_button):
            button.setEnabled(self.selected_case is not None)

    def _check_segmentations(self) -> None:
        """Collect every case's quality warnings on a worker, then reorder the list once."""
        listing, warnings = self.model.listing, dict(self.model.quality_warnings)
        if not self.isVisible():
            return self._jobs.cancel_jobs("case warnings")

        def collect_warnings(progress: ProgressCallback) -> None:
            from mammoview.session.libraries.background_tasks import get_case_quality_warnings

            unchecked_cases = [
                listed_case for listed_case in listing.cases if listed_case.key not in warnings
            ]
            for index, listed_case in enumerate(unchecked_cases):
                progress("Checking the library's outlines", index, len(unchecked_cases))
                warnings[listed_case.key] = get_case_quality_warnings(listed_case.library, listed_case.case)

        def apply_warnings(_: None = None) -> None:
            self.model.quality_warnings = warnings.copy()
            self._filter_cases()

        self._jobs.submit_job(
            "case warnings",
            collect_warnings,
            apply_warnings,
            title="Checking the library's outlines",
            on_cancel=apply_warnings,
        )
