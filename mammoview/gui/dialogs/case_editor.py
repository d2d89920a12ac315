"""Dialog for labeling a new exam or editing the labels of a library case."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFormLayout, QLineEdit, QPlainTextEdit, QWidget

from mammoview.gui.dialogs.base import Dialog
from mammoview.gui.dialogs.lesion_form import LesionForm, create_editable_combo, get_combo_text
from mammoview.gui.dialogs.wheel_filter import disable_combo_wheel
from mammoview.gui.widgets import (
    create_button,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    create_scroll_area,
    select_combo_value,
    wrap_layout,
)
from mammoview.session import formatting
from mammoview.session.libraries.library_set import LabelVocabulary
from mammoview.values.cases import DENSITY_CATEGORIES, Diagnosis, Lesion

if TYPE_CHECKING:
    from mammoview.store.provenance import LabelVersion

SaveCallback = Callable[[bool], object]
"""Called with whether the form was saved."""

DIAGNOSIS_STATUS_TITLES = {"abnormal": "Abnormal", "normal": "Normal", "unknown": "Not yet known"}
_CHANGE_TITLES = {"edit": "an edit", "build": "a build", "undo": "an undo"}


@dataclass(frozen=True)
class CaseFormData:
    """The values entered in a `CaseDialog`."""

    library_path: Path
    title: str
    diagnosis: Diagnosis
    lesions: tuple[Lesion | None, ...]
    """One entry per lesion form, in the original order, with None for an excluded lesion."""


class CaseDialog(Dialog):
    """Form for a case's title, diagnosis, lesions, density and note."""

    def __init__(
        self,
        parent: QWidget,
        heading: str,
        diagnosis: Diagnosis,
        *,
        title: str = "",
        location_labels: Sequence[str],
        vocabulary: LabelVocabulary,
        libraries: Mapping[Path, str],
        on_save: Callable[[CaseFormData, SaveCallback], object],
    ) -> None:
        """Create the form. `location_labels` has one location description per lesion of `diagnosis`."""
        super().__init__(parent, heading, (600, 430 if len(diagnosis.lesions) < 2 else 620))
        self._diagnosis = diagnosis
        self.library_combo = create_combo_box(
            "Library", {str(path): name for path, name in libraries.items()}
        )
        self.library_combo.setEnabled(len(libraries) > 1)
        self.title_edit = QLineEdit(title, placeholderText="Shown on its card in place of a neutral name")
        self.status_combo = create_combo_box("What is known", DIAGNOSIS_STATUS_TITLES)
        findings = [finding for finding in vocabulary.findings if finding != "normal"]
        located_lesions = list(zip(diagnosis.lesions, location_labels, strict=True)) or [
            (Lesion(), "not annotated")
        ]
        self.lesion_forms = [
            LesionForm(f"Lesion {number}: {location}", lesion, findings)
            for number, (lesion, location) in enumerate(located_lesions, 1)
        ]
        lesions_widget = wrap_layout(create_column(*self.lesion_forms, None))
        self.density_combo = create_editable_combo(
            "Density", [*dict.fromkeys(DENSITY_CATEGORIES + vocabulary.densities)], diagnosis.density
        )
        self.note_edit = QPlainTextEdit(diagnosis.note, tabChangesFocus=True)
        self.note_edit.setMaximumHeight(5 * self.fontMetrics().height())
        self.status_combo.currentIndexChanged.connect(
            lambda: lesions_widget.setEnabled(self.status_combo.currentData() == "abnormal")
        )
        select_combo_value(
            self.status_combo,
            "abnormal" if diagnosis.lesions else "normal" if diagnosis.normal else "unknown",
        )

        self._form = QFormLayout()
        for name, field in (
            ("&Library", self.library_combo),
            ("&Title", self.title_edit),
            ("Dia&gnosis", self.status_combo),
            ("", create_scroll_area(disable_combo_wheel(lesions_widget))),
            ("&Density", self.density_combo),
            ("&Note", self.note_edit),
        ):
            field.setAccessibleName(field.accessibleName() or name.replace("&", ""))
            self._form.addRow(name, field)
        warning = "Everyone who uses the library sees the title and the note. Leave patient details out."
        self.accept_button = self.add_accept_button(
            "Save", lambda: on_save(self._read_form(), self._on_save_finished)
        )
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose, False)
        self.rejected.connect(self.deleteLater)
        self.setLayout(
            create_column(self._form, create_label(warning, "muted", wrap=True), self.button_box, margin=12)
        )

    def add_history_row(self, versions: Sequence[LabelVersion], on_restore: Callable[[int], object]) -> None:
        """Add a control that restores one of `versions`, listed newest first.

        `on_restore` receives the index of the selected version in `versions`.
        """
        titles = {
            index: _format_label_version(version) for index, version in reversed(list(enumerate(versions)))
        }
        self.history_combo = create_combo_box("Earlier versions", titles)

        def restore_version() -> None:
            on_restore(self.history_combo.currentData())
            self.reject()

        self.restore_button = create_button("&Restore", restore_version)
        self._form.addRow("Earlier", create_row(self.history_combo, self.restore_button, stretch=0))

    def _on_save_finished(self, saved: bool) -> None:
        """Delete the dialog if the save succeeded; otherwise reopen it with the user's input intact."""
        if saved:
            self.deleteLater()
        else:
            self.open()

    def _read_form(self) -> CaseFormData:
        status = self.status_combo.currentData()
        lesions = tuple(
            form.lesion if status == "abnormal" and form.include_checkbox.isChecked() else None
            for form in self.lesion_forms
        )
        density = get_combo_text(self.density_combo)
        diagnosis = replace(
            self._diagnosis,
            lesions=tuple(filter(None, lesions)),
            normal=status == "normal",
            density=density.upper() if density and density.upper() in DENSITY_CATEGORIES else density,
            note=self.note_edit.toPlainText().strip(),
        )
        return CaseFormData(
            Path(self.library_combo.currentData()), self.title_edit.text().strip(), diagnosis, lesions
        )


def _format_label_version(version: LabelVersion) -> str:
    replaced_at = datetime.datetime.fromisoformat(version.replaced_at).astimezone()
    labels = version.labels
    summary = " · ".join(filter(None, [labels.title, *formatting.format_diagnosis_lines(labels.diagnosis)]))
    return f"Before {_CHANGE_TITLES[version.replaced_by]}, {replaced_at:%Y-%m-%d %H:%M}: {summary}"
