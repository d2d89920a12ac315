"""Grading of a learner's annotations against known lesions, and the totals of a round."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mammoview.values import WORKING_SPACING_MM
from mammoview.values.cases import Case, Diagnosis, Lesion, Pathology
from mammoview.values.geometry import Circle, Point

HIT_TOLERANCE_MM = 3
"""The margin around a lesion's circle that still counts as a hit, since circles are drawn by eye."""
UNSPECIFIED_FINDING = "kind not stated"
RECALL_CATEGORIES = ("0", "4", "5")
"""The BI-RADS categories that lead to more imaging or a biopsy at once."""


@dataclass(frozen=True)
class LearnerAnnotation:
    """A location that the learner annotated on the image `digest`."""

    digest: str
    point: Point
    """On the working grid of the library case."""
    finding_type: str | None = None


@dataclass(frozen=True)
class GradedLesion:
    """A known finding, counted once across views, and whether the learner detected it."""

    case: Case
    lesion_index: int
    is_detected: bool

    @property
    def lesion(self) -> Lesion:
        return self.case.diagnosis.lesions[self.lesion_index]

    @property
    def finding_type(self) -> str:
        return self.lesion.finding or UNSPECIFIED_FINDING


@dataclass(frozen=True)
class GradedAnswer:
    """The learner's BI-RADS category, detections and false positives for an exam."""

    category: str
    pathology: Pathology | None
    """The pathology of the whole exam."""
    lesions: tuple[GradedLesion, ...]
    false_positives: tuple[LearnerAnnotation, ...]

    @property
    def missed_lesions(self) -> list[GradedLesion]:
        return [lesion for lesion in self.lesions if not lesion.is_detected]

    def is_lesion_detected(self, case: Case, lesion_index: int) -> bool:
        """Return whether lesion `lesion_index` of `case` was detected in any view."""
        key = case.get_finding_key(lesion_index)
        return any(
            lesion.is_detected and lesion.case.get_finding_key(lesion.lesion_index) == key
            for lesion in self.lesions
        )


@dataclass(frozen=True)
class FindingCounts:
    """The totals for one finding type."""

    finding_type: str
    detected_count: int
    missed_count: int
    false_positive_count: int


def grade_answer(
    exam: Sequence[Case], annotations: Sequence[LearnerAnnotation], category: str
) -> GradedAnswer:
    """Grade `annotations` against the lesions of `exam`. A finding is detected by a hit in any view.

    No annotation is a false positive on an image with an unknown diagnosis, or with a lesion that has no
    circle. Such a lesion is detected by any annotation on its image that hits no other lesion.
    """
    graded_lesions: dict[tuple[str, str], GradedLesion] = {}
    false_positives: list[LearnerAnnotation] = []
    for case in exam:
        lesions, case_annotations = (
            case.diagnosis.lesions,
            [annotation for annotation in annotations if annotation.digest == case.digest],
        )
        unmatched = [
            annotation
            for annotation in case_annotations
            if not any(_is_hit(annotation, lesion.circle) for lesion in lesions)
        ]
        for index, lesion in enumerate(lesions):
            is_detected = (
                any(_is_hit(annotation, lesion.circle) for annotation in case_annotations)
                if lesion.circle
                else bool(unmatched)
            )
            key = case.get_finding_key(index)
            if (
                key not in graded_lesions
                or is_detected
                or (lesion.circle and not graded_lesions[key].is_detected)
            ):
                graded_lesions[key] = GradedLesion(case, index, is_detected)
        if case.diagnosis.normal or (lesions and all(lesion.circle for lesion in lesions)):
            false_positives += unmatched
    exam_diagnosis = Diagnosis(
        tuple(lesion.lesion for lesion in graded_lesions.values()),
        all(case.diagnosis.normal for case in exam),
    )
    return GradedAnswer(
        category, exam_diagnosis.pathology, tuple(graded_lesions.values()), tuple(false_positives)
    )


def count_by_finding(graded_answers: Sequence[GradedAnswer]) -> list[FindingCounts]:
    """Return totals by finding type: the known type for lesions, the learner's for false positives."""
    lesion_counts = Counter(
        (lesion.finding_type, lesion.is_detected)
        for graded_answer in graded_answers
        for lesion in graded_answer.lesions
    )
    false_positive_counts = Counter(
        annotation.finding_type or UNSPECIFIED_FINDING
        for graded_answer in graded_answers
        for annotation in graded_answer.false_positives
    )
    finding_types = sorted(
        {finding_type for finding_type, _ in lesion_counts} | set(false_positive_counts),
        key=lambda finding_type: (finding_type == UNSPECIFIED_FINDING, finding_type),
    )
    return [
        FindingCounts(
            finding_type,
            lesion_counts[finding_type, True],
            lesion_counts[finding_type, False],
            false_positive_counts[finding_type],
        )
        for finding_type in finding_types
    ]


def format_detection_counts(detected_count: int, lesion_count: int, false_positive_count: int) -> str:
    """Return a sentence with the counts of detected lesions and false positives."""
    detections = (
        f"Found {detected_count} of {lesion_count} lesion{'s' * (lesion_count != 1)}"
        if lesion_count
        else "No lesion to find"
    )
    noun = "false positive" if false_positive_count == 1 else "false positives"
    return f"{detections}, {false_positive_count or 'no'} {noun}."


def format_round_score(graded_answers: Sequence[GradedAnswer]) -> str:
    """Return the detection counts over all of `graded_answers`."""
    detections = [lesion.is_detected for graded_answer in graded_answers for lesion in graded_answer.lesions]
    return format_detection_counts(
        sum(detections),
        len(detections),
        sum(len(graded_answer.false_positives) for graded_answer in graded_answers),
    )


def format_recall_lines(graded_answers: Iterable[GradedAnswer]) -> list[str]:
    """Return the number of recalled cases for each pathology that occurs."""
    counts = Counter(
        (graded_answer.pathology, graded_answer.category in RECALL_CATEGORIES)
        for graded_answer in graded_answers
    )
    return [
        f"Recalled {counts[pathology, True]} of {total} {pathology} case{'s' * (total != 1)}."
        for pathology in ("malignant", "benign", "normal")
        if (total := counts[pathology, True] + counts[pathology, False])
    ]


def _is_hit(annotation: LearnerAnnotation, circle: Circle | None) -> bool:
    tolerance_px = HIT_TOLERANCE_MM / WORKING_SPACING_MM
    return (
        circle is not None
        and math.dist(annotation.point, (circle.x, circle.y)) <= circle.radius + tolerance_px
    )
