"""Quiz widgets: the learner's answer form and the results of a round."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QCheckBox, QFormLayout, QGridLayout, QWidget

from mammoview.gui.panels.findings import FINDING_TYPES
from mammoview.gui.widgets import (
    CompactListWidget,
    create_action_button,
    create_button,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    select_combo_value,
    wrap_layout,
)
from mammoview.session.formatting import capitalize_first, format_lesion
from mammoview.session.session import Session
from mammoview.session.teaching.grading import count_by_finding, format_recall_lines, format_round_score
from mammoview.session.teaching.quiz import Quiz, QuizRound

CATEGORY_TITLES = {
    None: "",
    "0": "0 Needs more imaging",
    "1": "1 Negative",
    "2": "2 Benign",
    "3": "3 Probably benign",
    "4": "4 Suspicious",
    "5": "5 Highly suggestive",
}


class AnswerForm(QWidget):
    """Form for the finding type and BI-RADS category, visible while a question is unanswered."""

    def __init__(self, session: Session, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._session, quiz = session, session.teaching
        self._finding_types: tuple[str, ...] = ()
        self.count_label = create_label()
        self.finding_combo = create_combo_box("Type of the selected finding", {})
        self.normal_checkbox = QCheckBox("Normal: no finding")
        self.category_combo = create_combo_box("BI-RADS category", CATEGORY_TITLES)
        form = QFormLayout()
        form.addRow(create_label("Type"), self.finding_combo)
        form.addRow(self.normal_checkbox)
        form.addRow(create_label("BI-RADS"), self.category_combo)
        hint = "Click each finding, or Shift+drag a circle around it. Delete removes the selected one."
        commit_row = create_row(None, create_action_button(actions["commit"], "Commit the answer"))
        self.setLayout(
            create_column(create_label(hint, "muted", wrap=True), self.count_label, form, commit_row)
        )
        self.finding_combo.activated.connect(
            lambda: session.annotation_editor.update_finding(finding=self.finding_combo.currentData())
        )
        self.normal_checkbox.clicked.connect(
            lambda: quiz.set_reported_normal(self.normal_checkbox.isChecked())
        )
        self.category_combo.activated.connect(lambda: quiz.set_category(self.category_combo.currentData()))

    def update_widgets(self) -> None:
        """Synchronize the form with the unanswered question and the selected annotation."""
        session = self._session
        question, library_set = session.teaching.unanswered_question, session.library_manager.library_set
        self.setVisible(question is not None)
        if question is None:
            return
        findings = library_set.vocabulary.findings if library_set else ()
        finding_types = tuple(finding for finding in findings if finding != "normal") or FINDING_TYPES
        if finding_types != self._finding_types:
            self._finding_types = finding_types
            self.finding_combo.clear()
            for finding_type in (None, *finding_types):
                self.finding_combo.addItem(finding_type or "", finding_type)
        count, selected = (
            len(session.teaching.learner_annotations),
            session.annotation_editor.selected_annotation,
        )
        self.count_label.setText(f"{count or 'No'} annotation{'s' * (count != 1)}")
        self.finding_combo.setEnabled(bool(selected and selected.finding))
        select_combo_value(
            self.finding_combo, selected.finding.finding if selected and selected.finding else None
        )
        self.normal_checkbox.setEnabled(not count)
        self.normal_checkbox.setChecked(question.is_reported_normal)
        select_combo_value(self.category_combo, question.category)


class RoundResultsPanel(QWidget):
    """Score, counts by finding type and missed lesions, visible once a round is finished."""

    def __init__(self, quiz: Quiz) -> None:
        super().__init__()
        self._quiz = quiz
        self._displayed_round: QuizRound | None = None
        self.score_label = create_label(wrap=True)
        self.table = QWidget()
        self.miss_list = CompactListWidget("Missed lesions", self._open_missed_lesion)
        self.similar_cases_button = create_button("More like the ones I missed", quiz.start_round_from_misses)
        self.close_button = create_button("Close the results", quiz.close_round)
        self._layout = create_column(
            create_label("Results", "heading"), self.score_label, self.table, self.miss_list
        )
        self._layout.addLayout(create_column(self.similar_cases_button, self.close_button))
        self._layout.addSpacing(10)
        self.setLayout(self._layout)

    def update_widgets(self) -> None:
        """Display the results of the current round if it is finished."""
        finished_round = (
            self._quiz.current_round
            if self._quiz.current_round and self._quiz.current_round.is_finished
            else None
        )
        self.setVisible(finished_round is not None)
        previous_round, self._displayed_round = self._displayed_round, finished_round
        if finished_round is None or finished_round is previous_round:
            return
        self.score_label.setText(
            "\n".join(
                [
                    format_round_score(finished_round.graded_answers),
                    *format_recall_lines(finished_round.graded_answers),
                ]
            )
        )
        old_table, self.table = self.table, _create_results_table(finished_round)
        self._layout.replaceWidget(old_table, self.table)
        old_table.hide()
        old_table.deleteLater()
        self.miss_list.set_lines(
            [
                f"✗ {question.practice.title}\n{format_lesion(miss.lesion)}"
                for question, miss in finished_round.missed_lesions
            ]
        )
        self.similar_cases_button.setVisible(bool(finished_round.missed_lesions))

    def _open_missed_lesion(self, index: int) -> None:
        if self._displayed_round:
            self._quiz.show_question(*self._displayed_round.missed_lesions[index])


def _create_results_table(finished_round: QuizRound) -> QWidget:
    grid = QGridLayout()
    grid.setContentsMargins(0, 4, 0, 4)
    grid.setColumnStretch(0, 1)
    rows = [
        (
            capitalize_first(counts.finding_type),
            counts.detected_count,
            counts.missed_count,
            counts.false_positive_count,
        )
        for counts in count_by_finding(finished_round.graded_answers)
    ]
    for row, cells in enumerate([("", "Found", "Missed", "False"), *rows] if rows else []):
        for column, cell in enumerate(cells):
            label = create_label(str(cell), "" if row else "muted", wrap=not column)
            if column:
                label.setAlignment(Qt.AlignmentFlag.AlignCenter)
            grid.addWidget(label, row, column)
    return wrap_layout(grid)
