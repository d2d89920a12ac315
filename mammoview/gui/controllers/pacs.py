"""Controller for PACS search, retrieval, server settings and sending results."""

from collections.abc import Callable

from PySide6.QtCore import QObject, Qt, QTimer
from PySide6.QtWidgets import QApplication, QWidget

from mammoview.gui.controllers.result_sender import ResultSender
from mammoview.gui.panels.pacs_search import PacsSearchPanel
from mammoview.gui.panels.studies import StudiesPanel
from mammoview.gui.viewer.pyramid import get_pyramid
from mammoview.gui.viewer.widget import Viewer
from mammoview.session.annotations.importer import AnnotationImporter
from mammoview.session.pacs.retrieval import PacsRetriever
from mammoview.session.pacs.study_request import StudyRequest
from mammoview.session.pacs.study_search import PacsSearch
from mammoview.session.session import Session


class PacsController(QObject):
    """Creates the PACS search panel and the retriever, and connects them to the window."""

    def __init__(
        self,
        window: QWidget,
        session: Session,
        studies_panel: StudiesPanel,
        viewer: Viewer,
        show_status: Callable[[str], None],
    ) -> None:
        super().__init__(window)
        self._window, self._jobs, self._viewer = window, session.jobs, viewer
        jobs, worklist = session.jobs, session.worklist
        annotation_importer = AnnotationImporter(jobs, worklist, session.annotation_editor)
        self.search = PacsSearch(jobs, session.preferences)
        self.retriever = PacsRetriever(
            jobs, session.preferences, worklist, annotation_importer, get_pyramid, self._is_user_interacting
        )
        self.panel = PacsSearchPanel(self.search, self.retriever, worklist)
        self._result_sender = ResultSender(window, session, self.retriever, show_status)
        studies_panel.add_pacs_search(self.retriever, self.panel)
        studies_panel.first_painted.connect(self._load_servers)
        self.retriever.status_reported.connect(show_status)
        # Poll, because no signal reports the end of a zoom or a drag.
        self._retry_timer = QTimer(self, interval=150)
        self._retry_timer.timeout.connect(self.retriever.process_received_files)
        self.retriever.changed.connect(self._on_retrieval_changed)
        window.destroyed.connect(lambda *_, close=self.retriever.close: close())

    def retrieve_requested_study(self, study: StudyRequest) -> None:
        """Retrieve and open a study that another program requested."""
        self.retriever.retrieve_requested_study(study)

    def show_search(self) -> None:
        """Focus the search fields, or open the server settings if no server is saved."""

        def on_servers_loaded() -> None:
            if self.search.server:
                self._start_search()
                self.panel.patient_id_edit.setFocus()
            else:
                self.edit_servers()

        self.search.load_servers(on_servers_loaded)

    def edit_servers(self) -> None:
        """Open the server settings."""

        def on_servers_loaded() -> None:
            from mammoview.gui.dialogs.pacs_servers import PacsServersDialog

            PacsServersDialog(self._window, self._jobs, self.search.servers, self._load_servers).open()

        self.search.load_servers(on_servers_loaded)

    def send_results(self) -> None:
        """Send the results to the study's source server, or else to the one selected in the Studies tab."""
        study = self.retriever.displayed_study

        def on_servers_loaded() -> None:
            if not (server := self.retriever.get_source_server(study) or self.search.server):
                self._jobs.error_reported.emit(
                    "No PACS server is saved yet. Add one under File > PACS servers."
                )
            elif self.retriever.is_study_displayed(study):
                self._result_sender.prepare_and_confirm(server)

        self.search.load_servers(on_servers_loaded)

    def _load_servers(self) -> None:
        if not self._jobs.is_busy("servers"):
            self.search.load_servers(self._start_search)

    def _start_search(self) -> None:
        if not self.search.status_message:
            self.panel.start_search()

    def _on_retrieval_changed(self) -> None:
        (self._retry_timer.start if self.retriever.has_deferred_views else self._retry_timer.stop)()

    def _is_user_interacting(self) -> bool:
        """Return whether hanging newly received views now would disturb the user."""
        viewer = self._viewer
        is_zoomed = viewer.navigator.resize_handler != viewer.navigator.zoom_to_fit
        is_pressed = QApplication.mouseButtons() != Qt.MouseButton.NoButton
        is_drawing = any(pane.input_handler.gesture for pane in viewer.panes)
        return bool(
            viewer.match_mammogram
            or is_zoomed
            or is_pressed
            or is_drawing
            or QApplication.activeModalWidget()
        )
