"""Dialogs for selecting the libraries to search and for downloading CBIS-DDSM."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QCheckBox, QFileDialog, QRadioButton, QWidget

from mammoview.gui import theme
from mammoview.gui.dialogs.base import Dialog
from mammoview.gui.widgets import (
    create_button,
    create_column,
    create_label,
    create_row,
    create_scroll_area,
    escape_mnemonics,
    wrap_layout,
)

if TYPE_CHECKING:
    from mammoview.session.libraries.manager import LibraryManager
    from mammoview.sources.cbis.download import DownloadChoices


class LibrarySelectionDialog(Dialog):
    """Checklist of libraries. `on_accepted` receives the checked paths, of which there is at least one."""

    def __init__(
        self,
        parent: QWidget,
        available_paths: Sequence[Path],
        selected_paths: Collection[Path],
        on_accepted: Callable[[list[Path]], object],
    ) -> None:
        super().__init__(parent, "Libraries to search", (560, 300))
        self.checkboxes: dict[Path, QCheckBox] = {}
        self._checkbox_layout = create_column(None, margin=4)
        self.accept_button = self.add_accept_button(
            "Search these", lambda: on_accepted(self._get_checked_paths())
        )
        self.accept_button.setEnabled(False)
        for path in available_paths:
            self._add_library(path, checked=path in selected_paths)
        self.add_button = create_button("&Another library…", self._prompt_for_library)
        hint = create_label("They stay separate, and each card names its own.", "muted")
        self.setLayout(
            create_column(
                create_scroll_area(wrap_layout(self._checkbox_layout)),
                hint,
                create_row(self.add_button, None, self.button_box),
                margin=12,
            )
        )

    def _get_checked_paths(self) -> list[Path]:
        return [path for path, checkbox in self.checkboxes.items() if checkbox.isChecked()]

    def _add_library(self, path: Path, *, checked: bool) -> None:
        if path not in self.checkboxes:
            checkbox = self.checkboxes[path] = QCheckBox(escape_mnemonics(f"{path.name}  ({path.parent})"))
            checkbox.toggled.connect(lambda: self.accept_button.setEnabled(bool(self._get_checked_paths())))
            self._checkbox_layout.insertWidget(len(self.checkboxes) - 1, checkbox)
        self.checkboxes[path].setChecked(checked)

    def _prompt_for_library(self) -> None:
        if directory := QFileDialog.getExistingDirectory(self, "Choose a library"):
            self._add_library(Path(directory).resolve(), checked=True)


class CbisDownloadDialog(Dialog):
    """Download options, sizes and license, which the user must accept before any image is fetched."""

    def __init__(
        self, parent: QWidget, license_text: str, choices: DownloadChoices, libraries: LibraryManager
    ) -> None:
        super().__init__(parent, "Download CBIS-DDSM", (620, 380))
        self._download_plans, self._library_manager = choices, libraries
        self.crops_radio, self.whole_images_radio = (
            QRadioButton("Lesion &crops"),
            QRadioButton("&Whole images"),
        )
        self.crops_radio.setChecked(True)
        indicator_style = (
            f"border: 1px solid {theme.MUTED_COLOR}; border-radius: 7px; width: 12px; height: 12px;"
        )
        self.setStyleSheet(
            f"QRadioButton::indicator:unchecked {{ {indicator_style} }}"
        )  # Else black on black.
        self.size_labels = [
            create_label(plan.summary, "muted", wrap=True) for plan in (choices.crops, choices.whole_images)
        ]
        for size_label in self.size_labels:
            size_label.setIndent(22)
        self.lesions_only_checkbox = QCheckBox(
            "Save &disk space: keep the full resolution only around lesions"
        )
        self.lesions_only_checkbox.setEnabled(False)
        self.whole_images_radio.toggled.connect(self.lesions_only_checkbox.setEnabled)
        self.license_checkbox = QCheckBox("I &accept the licence")
        self.accept_button = self.add_accept_button("Download", self._start_download)
        self.accept_button.setEnabled(False)
        self.license_checkbox.toggled.connect(self.accept_button.setEnabled)
        resume_hint = "You can search it while it grows. If it is stopped, the same download resumes it."
        layout = create_column(
            *(
                self.crops_radio,
                self.size_labels[0],
                self.whole_images_radio,
                self.size_labels[1],
                self.lesions_only_checkbox,
            ),
            *(
                create_label(resume_hint, wrap=True),
                None,
                create_label(license_text, "muted", wrap=True),
                self.license_checkbox,
                self.button_box,
            ),
            margin=12,
        )
        layout.setSpacing(8)
        self.setLayout(layout)

    def _start_download(self) -> None:
        plan = (
            self._download_plans.crops if self.crops_radio.isChecked() else self._download_plans.whole_images
        )
        self._library_manager.build_library(
            None, lambda progress: plan.entries, lesions_only=self.lesions_only_checkbox.isChecked()
        )
