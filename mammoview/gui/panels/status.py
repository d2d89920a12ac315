"""Status bar and error banner of the main window."""

from time import monotonic

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QFrame, QProgressBar, QSizePolicy, QStatusBar

from mammoview.gui.widgets import (
    create_label,
    create_row,
    create_tool_button,
    format_tooltip,
    show_message_box,
)
from mammoview.session.formatting import RESEARCH_DISCLAIMER
from mammoview.session.session import Session

PROGRESS_DELAY_S = 0.3
_MAX_LIBRARY_NAMES = 2


class StatusBar(QStatusBar):
    """Status messages, job progress with a Cancel button, the cursor readout and the library's size."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._jobs = session, session.jobs
        self.task_label, self.readout_label, self.library_label = (
            create_label(),
            create_label(tone="muted"),
            create_label(tone="muted"),
        )
        self.progress_bar = QProgressBar()
        self.progress_bar.setAccessibleName("Progress")
        self.progress_bar.setFixedSize(120, 8)
        self.progress_bar.setTextVisible(False)
        self.cancel_button = create_tool_button("Cancel", "Cancel the work in progress")
        self.cancel_button.clicked.connect(lambda: session.jobs.abort_job())
        self.setFixedHeight(self.cancel_button.sizeHint().height() + 4)
        self.setSizeGripEnabled(False)
        self.task_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.addWidget(self.progress_bar)
        self.addWidget(self.cancel_button)
        self.addWidget(self.task_label, 1)
        for widget in (self.readout_label, self.library_label, create_label(RESEARCH_DISCLAIMER)):
            widget.setContentsMargins(8, 0, 8, 0)
            widget.setMinimumWidth(1)
            self.addPermanentWidget(widget)
        self._status_text, self._status_time = "", 0.0
        # Poll progress on a timer, because workers report it far more often than is worth repainting.
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._update_progress)
        self._timer.start(100)
        session.search.settings_rejected.connect(self.show_status)
        session.worklist.images_changed.connect(lambda: self.show_status(""))
        session.library_manager.changed.connect(self._update_library_label)
        self._update_progress()

    def show_status(self, text: str) -> None:
        """Display `text` for 8 seconds."""
        self._status_text, self._status_time = text, monotonic()
        self._update_progress()

    def _update_library_label(self) -> None:
        library_set, counts = self._session.library_manager.library_set, {}
        if library_set:
            counts = {
                library_set.display_names[path]: len(library.cases)
                for path, library in library_set.libraries.items()
            }
        names = " + ".join(counts) if len(counts) <= _MAX_LIBRARY_NAMES else f"{len(counts)} libraries"
        image_count = sum(counts.values())
        suffix = " so far" if library_set and library_set.build_totals else ""
        self.library_label.setText(
            names and f"{names}: {image_count:,} image{'s' * (image_count != 1)}{suffix}"
        )
        self.library_label.setToolTip(
            format_tooltip(f"{name}: {count:,} images" for name, count in counts.items())
        )

    def _update_progress(self) -> None:
        displayed_job = self._jobs.get_displayed_job()
        is_busy = displayed_job is not None and monotonic() - displayed_job[1].start_time > PROGRESS_DELAY_S
        self.progress_bar.setVisible(is_busy)
        self.cancel_button.setVisible(is_busy)
        messages = [self._status_text] if monotonic() - self._status_time < 8 else []
        if displayed_job and is_busy:
            task, completed, total = displayed_job[1].progress_status
            self.progress_bar.setMaximum(1000 if total else 0)
            self.progress_bar.setValue(round(1000 * min(completed / total, 1)) if total else 0)
            messages.append(f"{task}: {completed} of {total}" if 1 < total < 1_000_000 else f"{task}…")
        self.task_label.setText("  ".join(messages))


class ErrorBanner(QFrame):
    """Non-modal banner that displays an error message until it is dismissed."""

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("banner")
        self.text = ""
        self._message_label = create_label(wrap=True)
        self._message_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self._more_button = create_tool_button("", "Show all errors")
        self._more_button.clicked.connect(self._show_all_errors)
        dismiss_button = create_tool_button("Dismiss", "Dismiss this message")
        dismiss_button.clicked.connect(self.dismiss_error)
        self.setLayout(
            create_row(self._message_label, self._more_button, dismiss_button, margin=6, stretch=0)
        )
        self.hide()

    def show_error(self, text: str) -> None:
        """Display the first line of `text`, with a button that shows any further lines."""
        self.text = text
        first_line, *other_lines = text.splitlines() or [""]
        self._message_label.setText(f"⚠ {first_line}")
        self._more_button.setText(f"{len(other_lines)} more…")
        self._more_button.setVisible(bool(other_lines))
        self.show()

    def dismiss_error(self) -> None:
        """Clear the message and hide the banner."""
        self.text = ""
        self.hide()

    def _show_all_errors(self) -> None:
        lines = self.text.splitlines()
        show_message_box(self, "Errors", "\n".join(lines[:12]), self.text if len(lines) > 12 else "")
