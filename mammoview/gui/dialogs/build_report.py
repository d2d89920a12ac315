"""Dialog for the report of a library build."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QPlainTextEdit, QWidget

from mammoview.gui.dialogs.base import Dialog
from mammoview.gui.widgets import create_column, create_label

if TYPE_CHECKING:
    from mammoview.library.build_report import BuildReport

_MAX_LINE_COUNT = 2000


class BuildReportDialog(Dialog):
    """The summary of a build, with its failures, conflicts, quality warnings and notes."""

    def __init__(self, parent: QWidget, library_path: Path, report: BuildReport) -> None:
        super().__init__(parent, f"Library: {library_path.name}", (720, 420))
        empty_report = replace(report, failed=(), conflicts=(), quality_warnings=(), notes=())
        sections = {
            "Images left out": replace(empty_report, failed=report.failed).messages,
            "Conflicts with your edits": replace(empty_report, conflicts=report.conflicts).messages,
            "Warnings": replace(empty_report, quality_warnings=report.quality_warnings).messages,
            "Notes": report.notes,
        }
        text = "\n\n".join(_format_section(title, lines) for title, lines in sections.items() if lines)
        self.message_view = QPlainTextEdit(text, readOnly=True, tabChangesFocus=True)
        self.message_view.setAccessibleName("Report")
        self.setLayout(
            create_column(
                create_label(report.summary, "heading"), self.message_view, self.button_box, margin=12
            )
        )


def _format_section(title: str, lines: tuple[str, ...]) -> str:
    overflow_lines = [f"and {len(lines) - _MAX_LINE_COUNT:,} more"] * (len(lines) > _MAX_LINE_COUNT)
    return "\n• ".join([title, *lines[:_MAX_LINE_COUNT], *overflow_lines])
