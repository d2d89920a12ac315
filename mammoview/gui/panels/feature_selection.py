"""Gallery footer for choosing the feature set and the feature selection method."""

from collections import Counter
from collections.abc import Mapping

from PySide6.QtCore import Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from mammoview.gui.widgets import (
    create_action_button,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    create_tool_button,
    format_tooltip,
    select_combo_value,
    wrap_layout,
)
from mammoview.selection.methods import SELECTION_METHODS
from mammoview.session import formatting
from mammoview.session.session import Session


class SelectionPanel(QWidget):
    """Feature set and selection method controls, with the library's AUC for the current choice."""

    details_requested = Signal()

    def __init__(self, session: Session, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._library_manager, self._library_evaluator = session.library_manager, session.library_evaluator
        self.features_combo = create_combo_box("Feature set", {})
        self.method_combo = create_combo_box(
            "Selection method", {name: method.title for name, method in SELECTION_METHODS.items()}
        )
        self.auc_label = create_label(wrap=True)
        self.auc_label.setMinimumHeight(3 * self.fontMetrics().lineSpacing() + 2)
        self.evaluate_button = create_tool_button("Measure", "Measure this library's performance")
        self.details_button = create_tool_button(
            "Details", "Show the scores, the parameters and the selected features"
        )
        self.missing_weights_label = create_label("No image model", "warning")
        weights_buttons = (
            create_action_button(actions["fetch weights"], "Download"),
            create_action_button(actions["weights"], "From a folder…"),
        )
        self._weights_row = wrap_layout(create_row(self.missing_weights_label, None, *weights_buttons))

        combo_row = create_row(
            create_label("Features"),
            self.features_combo,
            create_label("Selection"),
            self.method_combo,
            stretch=1,
        )
        combo_row.setStretch(3, 1)
        score_row = create_row(self.auc_label, self.evaluate_button, self.details_button, stretch=0)
        self.setLayout(create_column(score_row, self._weights_row, combo_row, margin=4))

        self.features_combo.activated.connect(
            lambda: session.search.set_options(features=self.features_combo.currentData())
        )
        self.method_combo.activated.connect(self._on_method_selected)
        self.evaluate_button.clicked.connect(self._library_evaluator.retry_evaluation)
        self.details_button.clicked.connect(self.details_requested)
        self._library_evaluator.changed.connect(self.update_widgets)
        self._library_manager.changed.connect(self.update_widgets)
        self.update_widgets()

    def update_widgets(self) -> None:
        """Synchronize the controls with the current evaluation request and its result."""
        request, evaluation, weights_error = (
            self._library_evaluator.request,
            self._library_evaluator.evaluation,
            self._library_manager.weights_error,
        )
        self.setVisible(request is not None)
        self._weights_row.setVisible(bool(weights_error))
        self.missing_weights_label.setToolTip(format_tooltip([weights_error or ""]))
        self.evaluate_button.setVisible(bool(self._library_evaluator.error_message))
        if request is None:
            return
        options = request.options
        if not self.features_combo.count():
            self._populate_feature_sets()
        select_combo_value(self.features_combo, options.features)
        select_combo_value(self.method_combo, options.method)
        self.method_combo.setToolTip(SELECTION_METHODS[options.method or "none"].description)
        library_set = self._library_manager.library_set
        if evaluation:
            names = library_set.display_names if library_set and len(library_set.display_names) > 1 else {}
            library_name = names.get(request.library.path, "this library")
            summary = formatting.format_auc_summary(
                evaluation.lesion_auc, evaluation.cancer_auc, library_name
            )
            excluded_count = self._library_evaluator.excluded_image_count
            self.auc_label.setText(
                f"{summary} {formatting.format_training_exclusion(excluded_count)}"
                if excluded_count
                else summary
            )
        elif self._library_evaluator.is_waiting_for_build:
            self.auc_label.setText("This library's performance is measured once it is built.")
        else:
            self.auc_label.setText(
                self._library_evaluator.error_message or "Measuring this library's performance…"
            )
        self.auc_label.setToolTip(
            format_tooltip(formatting.format_score_lines(evaluation)) if evaluation else ""
        )

    def _populate_feature_sets(self) -> None:
        from mammoview.features.feature_sets import FEATURE_SETS  # Already imported with the library.

        self.features_combo.addItem("Learned", "learned")
        feature_sets = [feature_set for feature_set in FEATURE_SETS.values() if not feature_set.is_baseline]
        for feature_set in feature_sets:
            self.features_combo.addItem(
                f"{feature_set.name.capitalize()} ({len(feature_set.names)})", feature_set.name
            )
        for feature_set in feature_sets:
            self.features_combo.insertSeparator(self.features_combo.count())
            for family, count in Counter(feature_set.families).items():
                self.features_combo.addItem(
                    f"{feature_set.name.capitalize()}: {family} ({count})", f"{feature_set.name}:{family}"
                )
        for combo in (self.features_combo, self.method_combo):
            combo.view().setMinimumWidth(combo.view().sizeHintForColumn(0) + 30)

    def _on_method_selected(self) -> None:
        self._library_evaluator.set_selection_method(self.method_combo.currentData())
        if self.method_combo.currentData() != "none":
            self.details_requested.emit()
