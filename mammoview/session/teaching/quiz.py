"""The current practice round: its questions, the learner's answers and navigation."""

import datetime
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from random import Random

from mammoview.session.annotation_store.image_edits import ImageEdits, UndoHistory, region_to_working_circle
from mammoview.session.annotation_store.schema import decode_annotations, encode_annotation
from mammoview.session.annotations.editor import AnnotationEditor
from mammoview.session.events import Event
from mammoview.session.jobs import JobScheduler
from mammoview.session.libraries.library_case import LibraryCase
from mammoview.session.libraries.manager import LibraryManager
from mammoview.session.search.case_navigator import CaseNavigator
from mammoview.session.studies.library_exam import PracticeAttempt
from mammoview.session.studies.worklist import Worklist
from mammoview.session.teaching.case_sampling import CaseCriteria, CasePool, build_case_pool, sample_cases
from mammoview.session.teaching.grading import GradedAnswer, GradedLesion, LearnerAnnotation, grade_answer
from mammoview.session.teaching.result_store import TeachingResultStore
from mammoview.session.teaching.schema import LocationRecord, ProgressRecord, ResponseRecord
from mammoview.values import WORKING_SPACING_MM, ProgressCallback
from mammoview.values.geometry import Circle, Point

CLICK_RADIUS_MM = 7
TEACHING_JOB_KEY = "teaching"


@dataclass(eq=False)
class Question:
    """A case of a round and the learner's answer to it."""

    case: LibraryCase
    practice: PracticeAttempt
    is_reported_normal: bool = False
    category: str | None = None
    graded_answer: GradedAnswer | None = None
    response: ResponseRecord | None = None
    """The committed answer, as it is saved until the round is finished."""

    def record_response(self, category: str, learner_annotations: Sequence[LearnerAnnotation]) -> None:
        """Set `response`. Annotation text is omitted, since it may name a patient."""
        annotations = {
            digest: tuple(
                encode_annotation(replace(annotation, text="")) for annotation in history.current.annotations
            )
            for digest, history in self.practice.histories.items()
        }
        locations = [
            LocationRecord(annotation.digest, annotation.point, annotation.finding_type)
            for annotation in learner_annotations
        ]
        self.response = ResponseRecord(category, locations, annotations)

    def restore_response(self, response: ResponseRecord) -> None:
        """Restore and grade a saved answer, with its annotations."""
        learner_annotations = [
            LearnerAnnotation(location.digest, location.point, location.kind)
            for location in response.locations
        ]
        self.response, self.category = response, response.category
        self.graded_answer = grade_answer(self.case.exam, learner_annotations, response.category)
        self.practice.is_blinded = False
        for digest, records in response.annotations_by_digest.items():
            self.practice.histories[digest] = UndoHistory(ImageEdits(annotations=decode_annotations(records)))


@dataclass(eq=False)
class QuizRound:
    """The questions of a round and the learner's position in it."""

    criteria: CaseCriteria
    questions: list[Question]
    key: str = field(default_factory=lambda: secrets.token_hex(8))
    started_at: datetime.datetime = field(default_factory=lambda: datetime.datetime.now().astimezone())
    requested_index: int = 0
    """The index of the last requested question, so that one that fails to open can be skipped."""
    is_finished: bool = False

    @property
    def graded_answers(self) -> list[GradedAnswer]:
        return [question.graded_answer for question in self.questions if question.graded_answer]

    @property
    def missed_lesions(self) -> list[tuple[Question, GradedLesion]]:
        return [
            (question, miss)
            for question in self.questions
            if question.graded_answer
            for miss in question.graded_answer.missed_lesions
        ]


class Quiz:
    """Owns the current round, and saves each committed answer."""

    def __init__(
        self,
        jobs: JobScheduler,
        worklist: Worklist,
        library_manager: LibraryManager,
        annotation_editor: AnnotationEditor,
        case_navigator: CaseNavigator,
        result_store: TeachingResultStore,
    ) -> None:
        self._jobs, self._worklist, self._library_manager = jobs, worklist, library_manager
        self._annotation_editor, self._case_navigator, self.result_store = (
            annotation_editor,
            case_navigator,
            result_store,
        )
        self.rng = Random()
        self.current_round: QuizRound | None = None
        self.changed: Event[()] = Event()
        worklist.images_changed.connect(self.changed.emit)
        annotation_editor.changed.connect(self._on_annotations_changed)

    @property
    def current_question(self) -> Question | None:
        """The question whose exam is displayed, or None."""
        exam, questions = (
            self._worklist.library_exam,
            self.current_round.questions if self.current_round else [],
        )
        return next((question for question in questions if exam and question.practice is exam.practice), None)

    @property
    def unanswered_question(self) -> Question | None:
        return self.current_question if self._worklist.is_blinded else None

    @property
    def learner_annotations(self) -> list[LearnerAnnotation]:
        """The locations to grade: the center of each finding and the tip of each arrow."""
        exam, locations = self._worklist.library_exam, []
        for open_image in self._worklist.current_images:
            for annotation in open_image.annotations:
                circle, index = annotation.circle, annotation.spec.target_index
                target = (
                    (circle.x, circle.y) if circle else None if index is None else annotation.points[index]
                )
                if exam and target:
                    exam_image = exam.get_exam_image(open_image.mammogram)
                    point = exam_image.working_image.grid.point_to_working(target)
                    locations.append(
                        LearnerAnnotation(
                            exam_image.case.digest,
                            point,
                            annotation.finding.finding if annotation.finding else None,
                        )
                    )
        return locations

    @property
    def can_commit(self) -> bool:
        question = self.unanswered_question
        return bool(
            question and question.category and (self.learner_annotations or question.is_reported_normal)
        )

    def start_round(self, criteria: CaseCriteria, pool: CasePool | None = None) -> None:
        """Start a round sampled from `pool`, which by default is built from `criteria`."""
        library_set = self._library_manager.library_set
        pool = pool or build_case_pool(library_set.libraries.values() if library_set else (), criteria)
        self._begin_round(criteria, sample_cases(pool, criteria, self.rng), "No case fits that choice.")

    def find_resumable_round(self) -> QuizRound | None:
        """Return the latest unfinished round, other than the current one, whose cases are searched.

        Cases that have been removed are left out. Raises `UnreadableFileError`.
        """
        library_set = self._library_manager.library_set
        libraries = library_set.libraries.values() if library_set else ()
        for key, start_time, progress in self.result_store.list_unfinished_rounds():
            matches = (
                (
                    LibraryCase(library, case)
                    for library in libraries
                    if (case := library.store.find_case(digest))
                )
                for digest in progress.case_digests
            )
            questions = _build_questions(
                [library_case for match in matches if (library_case := next(match, None))]
            )
            for question in questions:
                if response := progress.responses_by_digest.get(question.case.case.digest):
                    question.restore_response(response)
            if questions and not (self.current_round and self.current_round.key == key):
                criteria = CaseCriteria(
                    case_count=progress.requested_count, normal_fraction=progress.normal_fraction
                )
                return QuizRound(criteria, questions, key, start_time)
        return None

    def resume_round(self, quiz_round: QuizRound) -> None:
        """Continue at the first unanswered question, or at the last one if all are answered."""
        self._jobs.cancel_jobs(TEACHING_JOB_KEY)
        self.current_round, questions = quiz_round, quiz_round.questions
        self.show_question(
            next((question for question in questions if not question.graded_answer), questions[-1])
        )
        self.changed.emit()

    def annotate_point(self, point: Point) -> None:
        """Add a finding at `point` on the working grid, or select the finding that contains `point`."""
        if open_image := self._worklist.active_image:
            for annotation in open_image.annotations:
                circle = annotation.circle and region_to_working_circle(annotation, open_image.grid)
                if circle and abs(complex(*point) - complex(circle.x, circle.y)) <= circle.radius:
                    return self._annotation_editor.select_annotation(annotation)
            self._annotation_editor.add_region(Circle(*point, CLICK_RADIUS_MM / WORKING_SPACING_MM))

    def set_reported_normal(self, normal: bool) -> None:
        """Set whether the learner reports the exam as normal, which defaults the category to BI-RADS 1."""
        if question := self.unanswered_question:
            question.is_reported_normal = normal
            question.category = question.category or ("1" if normal else None)
            self.changed.emit()

    def set_category(self, category: str | None) -> None:
        """Set the BI-RADS category of the unanswered question."""
        if question := self.unanswered_question:
            question.category = category
            self.changed.emit()

    def commit_answer(self) -> None:
        """Grade and save the answer, and unblind the exam at its first missed lesion."""
        question, exam = self.unanswered_question, self._worklist.library_exam
        if not (self.current_round and exam and question and question.category and self.can_commit):
            return
        graded_answer = question.graded_answer = grade_answer(
            [image.case for image in exam.images], self.learner_annotations, question.category
        )
        question.record_response(question.category, self.learner_annotations)
        if initial_lesion := next(iter(graded_answer.missed_lesions or graded_answer.lesions), None):
            exam.set_initial_lesion(initial_lesion.case.digest, initial_lesion.lesion)
        elif self._worklist.active_image:
            exam.initial_image = exam.get_exam_image(self._worklist.active_image.mammogram)
        self._worklist.unblind_exam()
        digest = question.case.case.digest
        write = partial(
            self.result_store.add_answer,
            self.current_round.key,
            self.current_round.started_at,
            digest,
            graded_answer,
        )
        self._worklist.pending_writes.submit(question, "The answer", write)
        self._save_progress(self.current_round)

    def step_question(self, offset: int) -> None:
        """Move by `offset` questions. After the last come any skipped questions, and then the results."""
        if not self.current_round or (index := self.current_round.requested_index + offset) < 0:
            return
        questions = self.current_round.questions
        if index < len(questions):
            self.show_question(questions[index])
        elif skipped := next((question for question in questions[:-1] if not question.graded_answer), None):
            self.show_question(skipped)
        elif not self.unanswered_question:
            self.finish_round()

    def show_question(self, question: Question, miss: GradedLesion | None = None) -> None:
        """Display `question`, at the lesion `miss` if given. An answered question opens unblinded."""
        if self.current_round:
            index = self.current_round.requested_index = self.current_round.questions.index(question)
            next_case = next(
                (later_question.case for later_question in self.current_round.questions[index + 1 :]), None
            )
            case = replace(question.case, case=miss.case) if miss else question.case
            self._case_navigator.show_exam(
                case, self.step_question, next_case, question.practice, miss.lesion if miss else None
            )

    def finish_round(self) -> None:
        """End the round, omitting unanswered questions from its results."""
        if not self.current_round or self.current_round.is_finished:
            return
        if self._worklist.is_blinded:
            self._worklist.unblind_exam()
        for question in self.current_round.questions:
            question.practice.is_blinded = False
        self.current_round.questions = [
            question for question in self.current_round.questions if question.graded_answer
        ]
        self.current_round.is_finished, self.current_round.requested_index = (
            True,
            len(self.current_round.questions) - 1,
        )
        self._save_progress(self.current_round)
        self.current_round = self.current_round if self.current_round.questions else None
        self.changed.emit()

    def close_round(self) -> None:
        """Finish the round and dismiss its results."""
        self.finish_round()
        self._jobs.cancel_jobs(TEACHING_JOB_KEY)
        self.current_round = None
        self.changed.emit()

    def start_round_from_misses(self) -> None:
        """Start a round of unseen cases that are similar to the current round's missed lesions."""
        previous_round, library_set = self.current_round, self._library_manager.library_set
        if not (previous_round and previous_round.missed_lesions and library_set):
            return
        misses = [
            (replace(question.case, case=miss.case), miss.lesion)
            for question, miss in previous_round.missed_lesions
        ]
        seen_exam_keys, criteria = (
            {question.case.exam_key for question in previous_round.questions},
            previous_round.criteria,
        )

        def build_pool(progress: ProgressCallback) -> CasePool:
            from mammoview.session.teaching.similar_cases import find_similar_cases

            similar_cases = find_similar_cases(
                library_set, misses, seen_exam_keys, criteria.case_count, progress
            )
            normal_cases = build_case_pool(
                {case.library for case in similar_cases}, CaseCriteria()
            ).normal_cases
            return CasePool(
                similar_cases, [case for case in normal_cases if case.exam_key not in seen_exam_keys]
            )

        def on_result(pool: CasePool) -> None:
            cases = sample_cases(pool, criteria, self.rng, prefer_first=True)
            self._begin_round(criteria, cases, "The library has no other case with a lesion.")

        self._jobs.submit_job(
            TEACHING_JOB_KEY, build_pool, on_result, title="Looking for cases like the missed ones"
        )

    def _on_annotations_changed(self) -> None:
        """Withdraw a report of normal, and its category, when the learner adds an annotation."""
        if (
            (question := self.unanswered_question)
            and question.is_reported_normal
            and self.learner_annotations
        ):
            question.is_reported_normal, question.category = False, None
        self.changed.emit()

    def _begin_round(self, criteria: CaseCriteria, cases: Sequence[LibraryCase], empty_message: str) -> None:
        self._jobs.cancel_jobs(TEACHING_JOB_KEY)
        if not cases:
            return self._worklist.error_reported.emit(empty_message)
        self.current_round = QuizRound(criteria, _build_questions(cases))
        self.show_question(self.current_round.questions[0])
        self.changed.emit()

    def _save_progress(self, quiz_round: QuizRound) -> None:
        questions = {question.case.case.digest: question for question in quiz_round.questions}
        responses = {digest: question.response for digest, question in questions.items() if question.response}
        progress = ProgressRecord(
            list(questions), quiz_round.criteria.case_count, quiz_round.criteria.normal_fraction, responses
        )
        write = partial(
            self.result_store.save_progress,
            quiz_round.key,
            quiz_round.started_at,
            None if quiz_round.is_finished else progress,
        )
        self._worklist.pending_writes.submit(quiz_round, "The practice round", write)


def _build_questions(cases: Sequence[LibraryCase]) -> list[Question]:
    return [
        Question(case, PracticeAttempt(f"Case {number} of {len(cases)}"))
        for number, case in enumerate(cases, 1)
    ]
