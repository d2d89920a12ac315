"""Panel that lists the study's findings and edits the BI-RADS terms of the selected finding."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFormLayout, QListWidget, QWidget

from mammoview.gui.widgets import (
    create_action_button,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    select_combo_value,
    wrap_layout,
)
from mammoview.session.annotations.findings import FindingInView
from mammoview.session.session import Session
from mammoview.values.cases import LESION_TERMS

FINDING_TYPES = ("mass", "calcification", "architectural distortion", "asymmetry")
FIELD_TITLES = {
    "finding": "Type",
    "mass_shape": "Shape",
    "mass_margin": "Margin",
    "calcification_morphology": "Morphology",
    "calcification_distribution": "Distribution",
    "category": "BI-RADS",
}


class FindingsPanel(QWidget):
    """List of findings, with a form for the selected finding's terms and its link to another view."""

    first_finding_added = Signal()
    """Emitted when the list changes from empty to non-empty."""

    def __init__(self, session: Session, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._findings, self._annotation_editor = session.findings, session.annotation_editor
        self._entries: list[FindingInView] = []
        self._linkable_findings: list[FindingInView] = []
        self.finding_list = QListWidget()
        self.finding_list.setAccessibleName("Findings")
        self.finding_list.setWordWrap(True)
        self.finding_list.setAlternatingRowColors(True)
        self.finding_list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._hint_label = create_label(
            "Draw a circle around a finding, or keep the region looked up.", "muted", wrap=True
        )
        self._form = QFormLayout()
        self._form.setContentsMargins(0, 0, 0, 0)
        self.term_combos = {}
        for term, title in FIELD_TITLES.items():
            combo = self.term_combos[term] = create_combo_box(
                title, {None: ""} | {value: value for value in LESION_TERMS.get(term, FINDING_TYPES)}
            )
            combo.activated.connect(partial(self._on_term_selected, term))
            self._form.addRow(create_label(title), combo)
        self.link_combo = create_combo_box("The same finding in another view", {})
        self._form.addRow(create_label("Same as"), self.link_combo)
        self._details_widget = wrap_layout(self._form)
        button_texts = {"save roi": "Keep region", "tool nipple": "Nipple", "delete annotation": "Delete"}
        buttons = create_row(
            *(create_action_button(actions[name], text) for name, text in button_texts.items()), None
        )
        self.setLayout(
            create_column(self._hint_label, self.finding_list, self._details_widget, buttons, margin=8)
        )

        for signal in (self.finding_list.clicked, self.finding_list.activated):
            signal.connect(lambda index: self._findings.select_finding(self._entries[index.row()]))
        self.link_combo.activated.connect(self._on_link_selected)
        self._findings.changed.connect(self.update_widgets)
        self.update_widgets()

    def update_widgets(self) -> None:
        """Rebuild the list and the form from the session's findings."""
        previous_entries, self._entries, selected = (
            self._entries,
            self._findings.entries,
            self._findings.selected_finding,
        )
        self._hint_label.setVisible(not self._entries)
        self.finding_list.clear()
        for finding in self._entries:
            lines = (
                _format_finding_title(finding),
                finding.description,
                finding.measurement_text,
                finding.annotation.text,
            )
            self.finding_list.addItem("\n".join(filter(None, lines)))
            if selected and finding.annotation is selected.annotation:
                self.finding_list.setCurrentRow(self.finding_list.count() - 1)
        self._details_widget.setVisible(selected is not None)
        if selected:
            self._show_terms(selected)
        if self._entries and not previous_entries:
            self.first_finding_added.emit()

    def _show_terms(self, finding: FindingInView) -> None:
        for term, combo in self.term_combos.items():
            value = getattr(finding.lesion, term)
            select_combo_value(combo, value)
            is_applicable = term in ("finding", "category") or term.split("_")[0] == finding.lesion.finding
            self._form.setRowVisible(combo, is_applicable or bool(value))
        self._linkable_findings = self._findings.get_linkable_findings(finding)
        self.link_combo.clear()
        self.link_combo.addItems(["No other", *map(_format_finding_title, self._linkable_findings)])
        numbers = [other.number for other in self._linkable_findings]
        self.link_combo.setCurrentIndex(numbers.index(finding.number) + 1 if finding.number in numbers else 0)
        self._form.setRowVisible(self.link_combo, bool(numbers))

    def _on_term_selected(self, term: str, index: int) -> None:
        self._annotation_editor.update_finding(**{term: self.term_combos[term].itemData(index)})

    def _on_link_selected(self, index: int) -> None:
        self._annotation_editor.link_finding(self._linkable_findings[index - 1].lesion if index else None)


def _format_finding_title(finding: FindingInView) -> str:
    return " · ".join(
        filter(None, (f"Finding {finding.number}", finding.open_image.mammogram.header.view_label))
    )
