"""Panel with the details of the current feature selection method."""

from collections import Counter
from collections.abc import Mapping

from PySide6.QtCore import QSignalBlocker
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QDoubleSpinBox, QFormLayout, QTreeWidget, QTreeWidgetItem, QWidget

from mammoview.gui.widgets import (
    create_action_button,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    select_combo_value,
    set_optional_text,
)
from mammoview.selection.methods import SELECTION_METHODS, MethodParameter
from mammoview.session import formatting
from mammoview.session.search.library_evaluator import LibraryEvaluator
from mammoview.values.search import Options


class MethodPanel(QWidget):
    """The Selection tab: the method's description, target label, parameters and selected features."""

    def __init__(self, library_evaluator: LibraryEvaluator, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._library_evaluator = library_evaluator
        self._displayed_method = ""
        self.title_label = create_label(tone="heading")
        self.explanation_label = create_label(tone="muted", wrap=True)
        self.label_combo = create_combo_box(
            "Label to select for and score", formatting.SELECTION_LABEL_TITLES
        )
        self.parameter_spin_boxes: dict[str, QDoubleSpinBox] = {}
        self._form = QFormLayout()
        self._form.setRowWrapPolicy(QFormLayout.RowWrapPolicy.WrapLongRows)
        self.count_label = create_label(tone="heading")
        self.feature_tree = QTreeWidget()
        self.feature_tree.setAccessibleName("Selected features, by family")
        self.feature_tree.setHeaderHidden(True)
        self.feature_tree.setIndentation(12)
        self.feature_tree.setUniformRowHeights(True)
        self.note_label, self.score_label = (
            create_label(tone="muted", wrap=True),
            create_label(tone="muted", wrap=True),
        )
        self.effects_button = create_action_button(actions["effects"], "Graph of effects…")
        layout = create_column(
            self.title_label,
            self.explanation_label,
            create_row(create_label("Label"), self.label_combo, stretch=1),
            self._form,
            self.count_label,
            self.feature_tree,
            self.note_label,
            self.score_label,
            create_row(self.effects_button, None),
            create_row(create_action_button(actions["compare methods"], "Compare methods…"), None),
            margin=8,
            stretch=5,
        )
        layout.insertSpacing(4, 8)
        self.setLayout(layout)
        self.label_combo.activated.connect(
            lambda: library_evaluator.set_selection_label(self.label_combo.currentData())
        )
        library_evaluator.changed.connect(self.update_widgets)
        self.update_widgets()

    def update_widgets(self) -> None:
        """Synchronize the panel with the current evaluation request and its result."""
        request, evaluation = self._library_evaluator.request, self._library_evaluator.evaluation
        self.setEnabled(request is not None)
        options = request.options if request else Options()
        select_combo_value(self.label_combo, options.label)
        self._show_parameters(options.method or "none", dict(options.parameters))
        self.effects_button.setVisible(options.method == "graph")
        self.count_label.setText(
            f"{len(evaluation.selected_features)} of {evaluation.total_feature_count} features selected"
            if evaluation
            else "Selected features"
        )
        set_optional_text(self.note_label, evaluation.note if evaluation else "")
        set_optional_text(
            self.score_label, " ".join(formatting.format_score_lines(evaluation)) if evaluation else ""
        )
        self.feature_tree.clear()
        if evaluation:
            self._populate_feature_tree(evaluation.selected_features, evaluation.feature_families)

    def _populate_feature_tree(self, names: tuple[str, ...], families: tuple[str, ...]) -> None:
        for family, count in Counter(families).most_common():
            family_item = QTreeWidgetItem(self.feature_tree, [f"{family} ({count})"])
            family_features = [
                name for name, feature_family in zip(names, families, strict=True) if feature_family == family
            ]
            family_item.addChildren([QTreeWidgetItem([name]) for name in family_features])
            family_item.setExpanded(len(names) <= 50)

    def _show_parameters(self, name: str, values: dict[str, float]) -> None:
        method = SELECTION_METHODS[name]
        if name != self._displayed_method:
            self._displayed_method = name
            self.explanation_label.setText(method.description)
            self.title_label.setText("No selection" if name == "none" else method.title)
            old_spin_boxes, self.parameter_spin_boxes = self.parameter_spin_boxes, {}
            for spin_box in old_spin_boxes.values():
                spin_box.blockSignals(True)
                self._form.removeRow(spin_box)
            previous_widget: QWidget = self.label_combo
            for parameter in method.parameters:
                spin_box = self.parameter_spin_boxes[parameter.name] = _create_spin_box(parameter)
                spin_box.valueChanged.connect(self._on_parameter_changed)
                self._form.addRow(parameter.title, spin_box)
                self.setTabOrder(previous_widget, spin_box)
                previous_widget = spin_box
        for parameter in method.parameters:
            spin_box, value = (
                self.parameter_spin_boxes[parameter.name],
                values.get(parameter.name, parameter.default),
            )
            if spin_box.value() != value:
                with QSignalBlocker(spin_box):
                    spin_box.setValue(value)

    def _on_parameter_changed(self) -> None:
        values = tuple((name, spin_box.value()) for name, spin_box in self.parameter_spin_boxes.items())
        self._library_evaluator.set_selection_method(self._displayed_method, values)


def _create_spin_box(parameter: MethodParameter) -> QDoubleSpinBox:
    spin_box = QDoubleSpinBox()
    spin_box.setAccessibleName(parameter.title)
    spin_box.setKeyboardTracking(False)
    spin_box.setDecimals(0 if parameter.is_integer else 4)
    spin_box.setRange(parameter.minimum, parameter.maximum)
    if not parameter.is_integer:
        spin_box.setStepType(QDoubleSpinBox.StepType.AdaptiveDecimalStepType)
    return spin_box
