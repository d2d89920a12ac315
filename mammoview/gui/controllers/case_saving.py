"""Save a case edit, prompting the user if it conflicts with a concurrent change."""

from pathlib import Path

from PySide6.QtWidgets import QWidget

from mammoview.gui.dialogs.case_editor import SaveCallback
from mammoview.gui.dialogs.edit_conflict import EditConflictDialog
from mammoview.session.libraries import edit_tasks
from mammoview.session.libraries.manager import LibraryManager


def save_edit(
    parent: QWidget,
    libraries: LibraryManager,
    path: Path,
    edit: edit_tasks.LibraryEditTask,
    on_ended: SaveCallback,
) -> None:
    """Apply `edit` to the library at `path`.

    `on_ended` receives True on success, and False if the edit fails or the user cancels.
    """
    attempt = edit_tasks.EditAttempt(edit)

    def on_attempted(is_finished: bool) -> None:
        conflict = attempt.conflict
        if conflict is None:
            on_ended(is_finished)
            return

        def on_resolved(prefer_edit: bool) -> None:
            save_edit(parent, libraries, path, edit_tasks.resolve_conflict(conflict, prefer_edit), on_ended)

        dialog = EditConflictDialog(parent, conflict.conflicts, on_resolved)
        dialog.rejected.connect(lambda: on_ended(False))
        dialog.open()

    libraries.submit_edit(path, attempt, on_attempted)
