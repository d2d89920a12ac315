"""Form for one lesion in the case dialog."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from PySide6.QtWidgets import QCheckBox, QComboBox, QGridLayout, QWidget

from mammoview.gui.widgets import (
    create_column,
    create_combo_box,
    create_label,
    select_combo_value,
    wrap_layout,
)
from mammoview.session.formatting import HIGH_RISK_LABEL, TERM_TITLES
from mammoview.values.cases import LESION_TERMS, Lesion

PATHOLOGY_TITLES = {
    "": "Not proven",
    "benign": "Benign",
    HIGH_RISK_LABEL: "High-risk",
    "malignant": "Malignant",
}
_TERM_ORDER = (
    *("category", "histology"),
    *("mass_shape", "mass_margin"),
    *("calcification_morphology", "calcification_distribution"),
)


class LesionForm(QWidget):
    """Fields for a lesion's finding type, pathology and BI-RADS terms."""

    def __init__(self, name: str, lesion: Lesion, findings: Sequence[str]) -> None:
        super().__init__()
        self._lesion = lesion
        self.include_checkbox = QCheckBox(name)
        self.include_checkbox.setChecked(True)
        self.finding_combo = create_editable_combo(f"Finding of {name}", findings, lesion.finding)
        self.pathology_combo = create_combo_box(f"Pathology of {name}", PATHOLOGY_TITLES)
        select_combo_value(
            self.pathology_combo, HIGH_RISK_LABEL if lesion.high_risk else lesion.pathology or ""
        )
        self.term_combos = {
            term: create_editable_combo(
                f"{TERM_TITLES[term]} of {name}", LESION_TERMS[term], getattr(lesion, term)
            )
            for term in _TERM_ORDER
        }
        fields = {"Finding": self.finding_combo, "Pathology": self.pathology_combo}
        fields |= {TERM_TITLES[term]: combo for term, combo in self.term_combos.items()}
        grid = QGridLayout()
        grid.setContentsMargins(18, 0, 0, 6)
        for index, (title, combo) in enumerate(fields.items()):
            row, column = divmod(index, 2)
            grid.addWidget(create_label(title, "muted"), row, 2 * column)
            grid.addWidget(combo, row, 2 * column + 1)
            grid.setColumnStretch(2 * column + 1, 1)
        fields_widget = wrap_layout(grid)
        self.include_checkbox.toggled.connect(fields_widget.setEnabled)
        self.setLayout(create_column(self.include_checkbox, fields_widget))

    @property
    def lesion(self) -> Lesion:
        """The original lesion, updated with the values in the form."""
        pathology = self.pathology_combo.currentData()
        terms: dict[str, Any] = {term: get_combo_text(combo) for term, combo in self.term_combos.items()}
        return replace(
            self._lesion,
            finding=get_combo_text(self.finding_combo),
            pathology=None if pathology in ("", HIGH_RISK_LABEL) else pathology,
            high_risk=pathology == HIGH_RISK_LABEL,
            **terms,
        )


def create_editable_combo(accessible_name: str, items: Sequence[str], current: str | None) -> QComboBox:
    """Return a combo box that lists `items` and also accepts free text."""
    combo = create_combo_box(accessible_name, {item: item for item in items})
    combo.setEditable(True)
    combo.setCurrentIndex(-1)
    combo.setEditText(current or "")
    return combo


def get_combo_text(combo: QComboBox) -> str | None:
    """Return the stripped text of `combo`, or None if it is empty."""
    return combo.currentText().strip() or None
