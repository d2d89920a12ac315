"""Controller that prevents the loss of unsaved work."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtWidgets import QDialog, QWidget

from mammoview.gui.dialogs.conflict import ConflictDialog
from mammoview.gui.dialogs.prompts import ConfirmationDialog
from mammoview.session.annotation_store.history_registry import SaveState
from mammoview.session.session import Session

POLL_INTERVAL_MS = 20


class SaveController:
    """Prompts about conflicting changes, and completes pending writes before the window closes."""

    def __init__(self, window: QWidget, session: Session, show_status: Callable[[str], None]) -> None:
        self._window, self._session, self._show_status = window, session, show_status
        self._discards_unsaved_work = False
        self._error_count = 0
        session.worklist.history_registry.conflict_found.connect(self._on_conflict_found)
        session.jobs.error_reported.connect(self._on_job_failed)
        session.library_manager.error_reported.connect(self._on_job_failed)

    def prepare_to_close(self) -> bool:
        """Complete running writes, retry failed ones, and return whether the window may close.

        Returns False if that reports an error or opens a dialog, which the user must see first.
        """
        if self._discards_unsaved_work:
            return True
        dialogs, error_count = self._get_open_dialogs(), self._error_count
        self._wait_for_writes()
        if self._session.active_image:
            self._session.active_image.history.end_drag()
        messages = self._session.worklist.pending_writes.retry_all()
        if self._error_count > error_count or self._get_open_dialogs() - dialogs:
            return False
        if messages:
            question = "\n".join((*messages, "", "To keep this work, cancel, fix the cause and close again."))
            confirmation = ConfirmationDialog(
                self._window, "Close without saving", question, self._discard_and_close
            )
            confirmation.adjustSize()
            confirmation.open()
        return not messages

    def _wait_for_writes(self) -> None:
        """Process events, since an export alternates between workers and the GUI thread."""
        loop, timer = QEventLoop(), QTimer(interval=POLL_INTERVAL_MS)
        timer.timeout.connect(loop.quit)
        timer.start()
        while self._is_writing():
            self._show_status("Saving before closing…")
            loop.exec()
            if not self._is_writing():
                loop.exec()  # A queued library edit starts from a timer, after the previous one.

    def _is_writing(self) -> bool:
        return self._session.jobs.has_pending_writes or self._session.library_manager.is_writing

    def _get_open_dialogs(self) -> set[QDialog]:
        return {dialog for dialog in self._window.findChildren(QDialog) if dialog.isVisible()}

    def _discard_and_close(self) -> None:
        self._discards_unsaved_work = True
        self._window.close()

    def _on_job_failed(self, message: str) -> None:
        self._error_count += 1

    def _on_conflict_found(self, state: SaveState, message: str) -> None:
        if not any(isinstance(dialog, ConflictDialog) for dialog in self._get_open_dialogs()):
            ConflictDialog(
                self._window, message, partial(self._session.worklist.resolve_conflict, state)
            ).open()
