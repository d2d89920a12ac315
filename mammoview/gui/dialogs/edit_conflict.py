"""Dialog for resolving a conflict between a case edit and a concurrent change to the library."""

from collections.abc import Callable, Sequence

from PySide6.QtWidgets import QDialogButtonBox, QWidget

from mammoview.gui.dialogs.base import Dialog
from mammoview.gui.widgets import create_column, create_label


class EditConflictDialog(Dialog):
    """List of the conflicting fields, with a choice between the user's and the library's values."""

    def __init__(
        self, parent: QWidget, conflicts: Sequence[str], on_resolved: Callable[[bool], object]
    ) -> None:
        """Create the dialog. `on_resolved` receives True for the user's values, False for the library's."""
        super().__init__(parent, "The case was changed elsewhere", (520, 160))
        self.local_button = self.add_accept_button("Use &mine", lambda: on_resolved(self._prefers_local))
        self.remote_button = self.button_box.addButton(
            "&Keep the library's", QDialogButtonBox.ButtonRole.ActionRole
        )
        self._prefers_local = True
        self.remote_button.clicked.connect(self._on_remote_selected)
        for button in (self.local_button, self.remote_button):
            button.setAutoDefault(False)
        # A second press of Enter on the case form must not overwrite a colleague's change.
        self.button_box.button(QDialogButtonBox.StandardButton.Cancel).setDefault(True)
        conflict_labels = [
            create_label(f"{conflict[0].upper()}{conflict[1:]}.", wrap=True) for conflict in conflicts
        ]
        introduction = create_label("This case has changed in the library since you opened it.", wrap=True)
        note = create_label("Your other changes are saved either way.", "muted", wrap=True)
        self.setLayout(create_column(introduction, *conflict_labels, note, self.button_box, margin=12))

    def _on_remote_selected(self) -> None:
        self._prefers_local = False
        self.accept()
