"""Dialog for removing the file names and table columns that release 0.1.0 stored in a library."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QCheckBox, QPlainTextEdit, QWidget

from mammoview.gui.dialogs.base import Dialog
from mammoview.gui.widgets import (
    create_column,
    create_label,
    create_scroll_area,
    escape_mnemonics,
    wrap_layout,
)
from mammoview.session.libraries.edit_tasks import LibraryEditTask, create_remove_identifiers_task

if TYPE_CHECKING:
    from collections.abc import Callable

    from mammoview.library.privacy_review import PrivacyReview

_EXAMPLE_LENGTH = 40


class IdentifierReviewDialog(Dialog):
    """List of possible patient identifiers. `on_accepted` receives the task that removes them."""

    def __init__(
        self,
        parent: QWidget,
        library_path: Path,
        review: PrivacyReview,
        on_accepted: Callable[[LibraryEditTask], object],
    ) -> None:
        super().__init__(parent, f"Stored names and columns: {library_path.name}", (620, 460))
        layout = create_column(
            create_label(
                "Release 0.1.0 stored these, and they may identify patients. Removing them cannot be undone.",
                wrap=True,
            ),
            margin=12,
        )
        self.names_view = QPlainTextEdit("\n".join(review.names), readOnly=True, tabChangesFocus=True)
        self.names_view.setAccessibleName("File names")
        self.titles_checkbox = QCheckBox("They identify nobody: keep them as the cases' &titles")
        if review.names:
            layout.addWidget(
                create_label(f"File names, which become neutral names: {len(review.names):,}", "heading")
            )
            layout.addWidget(self.names_view, 1)
            layout.addWidget(self.titles_checkbox)
        self.column_checkboxes = {
            column.heading: QCheckBox(
                escape_mnemonics(
                    f"{column.heading}: in {column.case_count:,} cases, "
                    f"such as “{column.example[:_EXAMPLE_LENGTH]}”"
                )
            )
            for column in review.columns
        }
        if self.column_checkboxes:
            layout.addWidget(
                create_label("Columns that are not known to be clinical. Tick any to keep.", "heading")
            )
            layout.addWidget(
                create_scroll_area(wrap_layout(create_column(*self.column_checkboxes.values(), None))), 1
            )
        if review.note_count:
            layout.addWidget(
                create_label(f"Cases whose notes lose a name, number or birth date: {review.note_count:,}")
            )
        layout.addWidget(self.button_box)
        self.accept_button = self.add_accept_button("Remove", lambda: on_accepted(self._create_edit_task()))
        self.accept_button.setAutoDefault(False)
        self.setLayout(layout)

    def _create_edit_task(self) -> LibraryEditTask:
        retained_columns = [
            heading for heading, checkbox in self.column_checkboxes.items() if checkbox.isChecked()
        ]
        return create_remove_identifiers_task(
            retained_columns, names_as_titles=self.titles_checkbox.isChecked()
        )
