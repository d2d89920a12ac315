"""Storage of a learner's results, unfinished rounds and named case lists."""

import datetime
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from mammoview.json_store import JsonStore, remove_temporary_files
from mammoview.session.teaching.grading import UNSPECIFIED_FINDING, GradedAnswer, format_detection_counts
from mammoview.session.teaching.schema import (
    VERSION,
    AnswerRecord,
    LesionResultRecord,
    ProgressRecord,
    RoundRecord,
    TeachingDocument,
)


@dataclass(frozen=True)
class SavedRound:
    """A summary of a saved round."""

    key: str
    started_at: datetime.datetime
    summary: str


class TeachingResultStore:
    """Reads and writes teaching.json. Changes apply to its latest content, which windows share."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._store = JsonStore(path, TeachingDocument, VERSION)
        remove_temporary_files(path.parent)

    def read_case_lists(self) -> dict[str, frozenset[str]]:
        """Return the image digests of each list, sorted by name."""
        return {
            name: frozenset(digests) for name, digests in sorted(self._read_document().case_lists.items())
        }

    def read_rounds(self) -> list[SavedRound]:
        """Return the rounds that have answers, the latest first."""
        return [
            SavedRound(key, record.start_time.astimezone(), _summarize_answers(record.answers))
            for key, record in self._list_records()
            if record.answers
        ]

    def list_unfinished_rounds(self) -> list[tuple[str, datetime.datetime, ProgressRecord]]:
        """Return the key, start time and progress of each unfinished round, the latest first."""
        return [
            (key, record.start_time, record.progress)
            for key, record in self._list_records()
            if record.progress
        ]

    def save_case_list(self, name: str, digests: Iterable[str]) -> None:
        """Save `digests` as the list `name`, replacing any of that name."""
        self._update_document(lambda document: document.case_lists.update({name: sorted(digests)}))

    def delete_case_list(self, name: str) -> None:
        """Delete the list `name`, if it exists."""
        self._update_document(lambda document: document.case_lists.pop(name, None))

    def add_answer(
        self, key: str, started_at: datetime.datetime, digest: str, graded_answer: GradedAnswer
    ) -> None:
        """Add an answer to round `key`. If another window has answered that case, its answer stands."""
        answer = AnswerRecord(
            digest=digest,
            category=graded_answer.category,
            pathology=graded_answer.pathology,
            lesions=[
                LesionResultRecord(lesion.finding_type, lesion.is_detected)
                for lesion in graded_answer.lesions
            ],
            false_positive_kinds=[
                annotation.finding_type or UNSPECIFIED_FINDING for annotation in graded_answer.false_positives
            ],
        )

        def append_answer(document: TeachingDocument) -> None:
            answers = document.rounds.setdefault(key, RoundRecord(started_at.isoformat(), [])).answers
            if all(existing.digest != digest for existing in answers):
                answers.append(answer)

        self._update_document(append_answer)

    def save_progress(self, key: str, start_time: datetime.datetime, progress: ProgressRecord | None) -> None:
        """Add the responses in `progress` to round `key`, or with None record that it is finished."""

        def merge_progress(document: TeachingDocument) -> None:
            record = document.rounds.setdefault(key, RoundRecord(start_time.isoformat(), []))
            if progress and record.progress:
                progress.responses_by_digest |= record.progress.responses_by_digest
            record.progress = progress
            if not (record.answers or progress):
                del document.rounds[key]

        self._update_document(merge_progress)

    def delete_rounds(self, keys: Collection[str]) -> None:
        """Delete the rounds `keys`. The file is deleted once it has no rounds or lists."""
        self._update_document(lambda document: [document.rounds.pop(key, None) for key in keys])

    def _read_document(self) -> TeachingDocument:
        return self._store.read() or TeachingDocument({}, {})

    def _list_records(self) -> list[tuple[str, RoundRecord]]:
        return sorted(self._read_document().rounds.items(), key=lambda item: -item[1].start_time.timestamp())

    def _update_document(self, mutate: Callable[[TeachingDocument], object]) -> None:
        def apply_mutation(document: TeachingDocument | None) -> TeachingDocument | None:
            mutate(document := document or TeachingDocument({}, {}))
            return document if document.case_lists or document.rounds else None

        self._store.update(apply_mutation)


def _summarize_answers(answers: list[AnswerRecord]) -> str:
    results = [lesion.is_found for answer in answers for lesion in answer.lesions]
    false_positive_count = sum(len(answer.false_positive_kinds) for answer in answers)
    score = format_detection_counts(sum(results), len(results), false_positive_count)
    return f"{len(answers)} case{'s' * (len(answers) != 1)}. {score}"
