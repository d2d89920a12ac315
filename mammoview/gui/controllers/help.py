"""Controller for the Help menu and for reporting unexpected errors."""

from collections.abc import Sequence

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QMenu, QMessageBox, QWidget

from mammoview.errors import OUT_OF_MEMORY_MESSAGE, is_out_of_memory
from mammoview.gui.dialogs.help import ShortcutsDialog
from mammoview.gui.widgets import show_message_box
from mammoview.session import error_log
from mammoview.session.formatting import RESEARCH_DISCLAIMER
from mammoview.session.session import Session


class HelpController(QObject):
    """Shows the shortcuts, the About box and the dialog for unexpected errors."""

    unexpected_error_raised = Signal(object)
    """Emitted with an unhandled exception, from any thread."""

    def __init__(self, window: QWidget, session: Session, menus: Sequence[QMenu]) -> None:
        super().__init__(window)
        self._window, self._preferences, self._menus = window, session.preferences, menus
        self._jobs = session.jobs
        self._error_dialog: QMessageBox | None = None
        self.unexpected_error_raised.connect(self._show_unexpected_error)
        session.jobs.unexpected_error_raised.connect(self.unexpected_error_raised.emit)

    def show_shortcuts(self) -> None:
        """Show the list of shortcuts."""
        ShortcutsDialog(self._window, self._menus).show()

    def show_about(self) -> None:
        """Show the version, the licenses and the data directory."""
        from importlib.metadata import version

        lines = (
            f"mammoview {version('mammoview')}",
            f"{RESEARCH_DISCLAIMER} It is not a medical device.",
            "Free software under the BSD 3-Clause licence. It uses Qt under the LGPL, "
            "and the DINOv2 image model under the Apache licence 2.0.",
            f"Settings and libraries are stored in {self._preferences.data_directory}",
        )
        show_message_box(self._window, "About mammoview", "\n\n".join(lines))

    def _show_unexpected_error(self, error: BaseException) -> None:
        """Log `error` and show it in a dialog, unless one is already open."""
        if is_out_of_memory(error):
            return self._jobs.error_reported.emit(OUT_OF_MEMORY_MESSAGE)
        try:
            error_log.log_error(error, self._preferences.error_log_path)
            log_message = f"A record without patient details is in {self._preferences.error_log_path}"
        except OSError:
            log_message = "It could not be written to the log."
        if self._error_dialog is None:
            text = f"Something unexpected went wrong. Your files and libraries are unharmed.\n\n{log_message}"
            self._error_dialog = show_message_box(
                self._window, "Unexpected error", text, error_log.format_redacted_traceback(error)
            )
            self._error_dialog.finished.connect(self._on_error_dialog_closed)

    def _on_error_dialog_closed(self) -> None:
        self._error_dialog = None
