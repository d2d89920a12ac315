"""The main window, which connects the session, panels and controllers and holds no logic of its own."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QKeyEvent
from PySide6.QtWidgets import QMainWindow, QStackedWidget

from mammoview.gui.commands.command import CommandContext
from mammoview.gui.controllers.cases import CaseController
from mammoview.gui.controllers.exports import ExportController
from mammoview.gui.controllers.files import FileController
from mammoview.gui.controllers.help import HelpController
from mammoview.gui.controllers.pacs import PacsController
from mammoview.gui.controllers.saving import SaveController
from mammoview.gui.controllers.viewer import ViewerController
from mammoview.gui.docks import DockManager
from mammoview.gui.garbage_collector import GuiThreadGarbageCollector
from mammoview.gui.menus import MenuManager
from mammoview.gui.panels.feature_selection import SelectionPanel
from mammoview.gui.panels.findings import FindingsPanel
from mammoview.gui.panels.gallery import GalleryPanel
from mammoview.gui.panels.library_case import CasePanel
from mammoview.gui.panels.segmentation import SegmentationPanel
from mammoview.gui.panels.selection_method import MethodPanel
from mammoview.gui.panels.status import ErrorBanner, StatusBar
from mammoview.gui.panels.step_strip import StepStrip
from mammoview.gui.panels.studies import StudiesPanel
from mammoview.gui.panels.welcome import create_welcome_page
from mammoview.gui.preferences import IniPreferences
from mammoview.gui.viewer.pyramid import get_pyramid
from mammoview.gui.viewer.widget import Viewer
from mammoview.gui.widgets import create_column, create_scroll_area, show_message_box, wrap_layout
from mammoview.gui.worker_pool import QtWorkerPool
from mammoview.session.session import Session


class MainWindow(QMainWindow):
    """The top-level window: viewer, dock panels, menus and status bar around one `Session`."""

    def __init__(self, preferences: IniPreferences) -> None:
        super().__init__()
        self.setWindowTitle("mammoview")
        self.setAcceptDrops(True)
        self.preferences = preferences
        self._garbage_collector = GuiThreadGarbageCollector(self)
        self._is_shut_down = False

        self.session = session = Session(QtWorkerPool(self), preferences, get_pyramid)
        self.viewer = Viewer()
        self.viewer_controller = ViewerController(session, self.viewer)
        self.menus = MenuManager(self)
        self._create_panels()
        self.help_controller = HelpController(self, session, self.menus.top_level_menus)
        self.case_controller = CaseController(self, session, self.status_bar.show_status)
        self.pacs_controller = PacsController(
            self, session, self.studies_panel, self.viewer, self.status_bar.show_status
        )
        self._save_controller = SaveController(self, session, self.status_bar.show_status)
        file_controller = FileController(self, session, self.pacs_controller)
        export_controller = ExportController(self, session, self.status_bar.show_status)
        self.menus.bind_context(
            CommandContext(
                session,
                self.viewer,
                self,
                self.docks,
                self.step_strip,
                file_controller,
                export_controller,
                self.case_controller,
                self.help_controller,
            ),
            self.gallery_panel.filter_menu,
        )
        self._connect_signals()
        self.docks.restore_layout(preferences)
        self.menus.update_actions()

    def open_external_paths(self, paths: list[Path]) -> None:
        """Open `paths` received from another process and bring the window to the front."""
        if paths:
            self.session.open_paths(paths)
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.raise_()
        self.activateWindow()

    def _create_panels(self) -> None:
        session, actions = self.session, self.menus.actions
        self.error_banner, self.status_bar = ErrorBanner(), StatusBar(session)
        self.segmentation_panel = SegmentationPanel(session, actions)
        self.studies_panel = StudiesPanel(session.worklist)
        self.findings_panel = FindingsPanel(session, actions)
        self.case_panel = CasePanel(session, actions)
        self.step_strip = StepStrip(session, self.viewer)
        self.selection_panel = SelectionPanel(session, actions)
        self.gallery_panel = GalleryPanel(session, actions, self.selection_panel)
        self.method_panel = MethodPanel(session.library_evaluator, actions)

        self._central_stack = QStackedWidget()
        self._central_stack.addWidget(create_welcome_page(actions))
        self._central_stack.addWidget(wrap_layout(create_column(self.viewer, self.step_strip, stretch=0)))
        self.setCentralWidget(wrap_layout(create_column(self.error_banner, self._central_stack, stretch=1)))
        self.setStatusBar(self.status_bar)
        tabs = {
            "steps panel": ("Steps", create_scroll_area(self.segmentation_panel)),
            "studies panel": ("Studies", self.studies_panel),
            "findings panel": ("Findings", self.findings_panel),
            "case panel": ("Case", create_scroll_area(self.case_panel)),
            "method panel": ("Selection", create_scroll_area(self.method_panel)),
        }
        self.docks = DockManager(self, tabs, self.gallery_panel, self.step_strip)

    def _connect_signals(self) -> None:
        session = self.session
        for error_signal in (
            session.jobs.error_reported,
            session.worklist.error_reported,
            session.library_manager.error_reported,
        ):
            error_signal.connect(self.error_banner.show_error)
        session.pack_importer.patient_data_opened.connect(partial(show_message_box, self, "Patient data"))
        session.worklist.images_changed.connect(self._on_images_changed)
        self.findings_panel.first_finding_added.connect(self._on_first_finding_added)
        self.case_panel.visibility_requested.connect(partial(self.docks.set_panel_visible, "case panel"))
        self.studies_panel.multiple_studies_opened.connect(self.docks.panels["studies panel"].raise_)
        self.selection_panel.details_requested.connect(partial(self.docks.set_panel_visible, "method panel"))
        self.viewer.readout_changed.connect(self.status_bar.readout_label.setText)

    def _on_images_changed(self) -> None:
        was_empty = self._central_stack.currentIndex() == 0
        self.error_banner.dismiss_error()
        self._central_stack.setCurrentIndex(1 if self.session.active_image else 0)
        if was_empty:
            self.viewer.setFocus()

    def _on_first_finding_added(self) -> None:
        """Show the Findings panel, except in a quiz, where it would cover the question."""
        library_exam = self.session.worklist.library_exam
        if not (library_exam and library_exam.practice):
            self.docks.set_panel_visible("findings panel")

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.session.match_browser.close_match()
            self.error_banner.dismiss_error()
        else:
            super().keyPressEvent(event)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))
        event.setDropAction(Qt.DropAction.CopyAction)

    def dropEvent(self, event: QDropEvent) -> None:
        if paths := [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]:
            # Force a copy: after a move, the file manager would delete the source file.
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()
            self.session.open_paths(paths)

    def closeEvent(self, event: QCloseEvent) -> None:
        if self._save_controller.prepare_to_close():
            self.shut_down()
            super().closeEvent(event)
        else:
            event.ignore()

    def shut_down(self) -> None:
        """Save the layout and stop all jobs, whether or not all work is saved. Later calls do nothing."""
        if self._is_shut_down:
            return
        self._is_shut_down = True
        self.docks.save_layout(self.preferences)
        self.preferences.sync_file()
        self.hide()
        self.session.jobs.close()
        self._garbage_collector.restore_automatic_collection()
