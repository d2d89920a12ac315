"""Panel with the library's labels for the displayed exam and, during a quiz, the answer form and results."""

from collections.abc import Mapping

from PySide6.QtCore import Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from mammoview.gui.panels.teaching import AnswerForm, RoundResultsPanel
from mammoview.gui.widgets import (
    CompactListWidget,
    create_action_button,
    create_button,
    create_column,
    create_label,
    create_row,
    set_optional_text,
    wrap_layout,
)
from mammoview.session import formatting
from mammoview.session.search.case_navigator import KnownLesion
from mammoview.session.session import Session
from mammoview.session.teaching.grading import GradedAnswer, format_round_score


class CasePanel(QWidget):
    """The Case tab: diagnosis, known lesions, note, case navigation and quiz controls."""

    visibility_requested = Signal(bool)
    """Emitted with whether the panel has content, each time the exam or the round changes."""

    def __init__(self, session: Session, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._session, teaching = session, session.teaching
        self._content_key: object = (None, None, None)
        self.heading_label, self.grade_label = (
            create_label(tone="heading", wrap=True),
            create_label(wrap=True),
        )
        self.diagnosis_label, self.note_label = (
            create_label(tone="heading", wrap=True),
            create_label(wrap=True),
        )
        self.lesion_list = CompactListWidget(
            "Known lesions",
            lambda index: session.case_navigator.search_lesion(session.case_navigator.lesions[index]),
        )
        self.answer_form, self.results_panel = AnswerForm(session, actions), RoundResultsPanel(teaching)
        self.next_button = create_button("Next", lambda: session.worklist.step_study(1))
        self.next_button.setToolTip("Page Down")
        self._navigation_row = wrap_layout(
            create_row(create_button("Previous", lambda: session.worklist.step_study(-1)), self.next_button)
        )
        self.resume_button = create_button("Back to the round", lambda: teaching.step_question(0))
        self.finish_button = create_action_button(actions["finish round"], "Finish the round")
        ground_truth_widgets = self.diagnosis_label, self.grade_label, self.lesion_list, self.note_label
        self.setLayout(
            create_column(
                *(
                    self.results_panel,
                    self.heading_label,
                    self._navigation_row,
                    self.answer_form,
                    *ground_truth_widgets,
                    None,
                ),
                create_row(self.resume_button, None, self.finish_button),
                margin=8,
            )
        )
        for signal in (session.case_navigator.changed, teaching.changed):
            signal.connect(self.update_widgets)

    def update_widgets(self) -> None:
        """Synchronize the panel with the displayed exam and the quiz state."""
        session, teaching = self._session, self._session.teaching
        exam, unblinded_exam, question, quiz_round = (
            session.worklist.library_exam,
            session.case_navigator.unblinded_exam,
            teaching.current_question,
            teaching.current_round,
        )
        practice, graded_answer = exam and exam.practice, question.graded_answer if question else None
        set_optional_text(
            self.heading_label, practice.title if practice else session.case_navigator.position_text
        )
        self._navigation_row.setVisible(bool(question if practice else self.heading_label.text()))
        cases = [image.case for image in unblinded_exam.images] if unblinded_exam else []
        hidden_text = formatting.DIAGNOSIS_HIDDEN_TEXT if exam and not practice else ""
        set_optional_text(
            self.diagnosis_label, formatting.format_exam_diagnosis(cases) if unblinded_exam else hidden_text
        )
        set_optional_text(
            self.grade_label,
            f"You gave BI-RADS {graded_answer.category}. {format_round_score([graded_answer])}"
            if graded_answer
            else "",
        )
        numbered_lesions = enumerate(session.case_navigator.lesions, 1)
        self.lesion_list.set_lines(
            [
                _format_lesion_entry(number, known_lesion, graded_answer)
                for number, known_lesion in numbered_lesions
            ]
        )
        set_optional_text(self.note_label, "\n".join(formatting.format_exam_lines(cases)))
        is_in_progress = bool(quiz_round and not quiz_round.is_finished)
        self.finish_button.setVisible(is_in_progress)
        self.resume_button.setVisible(is_in_progress and not question)
        self.answer_form.update_widgets()
        self.results_panel.update_widgets()
        content_key = (
            exam and (exam.library_path, exam.initial_image.case.digest, practice),
            quiz_round,
            quiz_round and quiz_round.is_finished,
        )
        if content_key != self._content_key:
            self._content_key = content_key
            self.visibility_requested.emit(bool(exam or quiz_round))


def _format_lesion_entry(number: int, known_lesion: KnownLesion, graded_answer: GradedAnswer | None) -> str:
    case, lesion = known_lesion.exam_image.case, known_lesion.lesion
    outcome = (
        ("✓ Found" if graded_answer.is_lesion_detected(case, known_lesion.lesion_index) else "✗ Missed")
        if graded_answer
        else ""
    )
    is_assumed = formatting.is_scale_assumed(case)
    size = (
        formatting.format_diameter(lesion.circle, is_scale_estimated=is_assumed)
        if lesion.circle
        else "location not annotated"
    )
    heading = " · ".join(
        filter(None, (f"L{number}", outcome, known_lesion.exam_image.mammogram.header.view_label, size))
    )
    details = (f"{name}: {value}" for name, value in lesion.details.items())
    return "\n".join(
        filter(
            None,
            (heading, formatting.format_lesion(lesion), formatting.format_lesion_terms(lesion), *details),
        )
    )
