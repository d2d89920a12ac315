"""The schema of teaching.json (docs/marks.md)."""

from datetime import datetime

from msgspec import Struct, field

from mammoview.session.annotation_store.schema import AnnotationRecord, PointRecord

VERSION = 2
"""Version 1 lacks the key `unfinished`."""


class LesionResultRecord(Struct):
    """A known lesion's finding type, and whether the learner detected it."""

    kind: str = field(name="kind")
    is_found: bool = field(name="found")


class AnswerRecord(Struct, kw_only=True):
    """The graded outcome of one case."""

    digest: str = field(name="film")
    category: str = field(name="category")
    pathology: str | None = field(name="pathology")
    lesions: list[LesionResultRecord] = field(name="lesions")
    false_positive_kinds: list[str] = field(name="false_marks")


class LocationRecord(Struct):
    """A point that the learner annotated, on the working grid of the image `digest`."""

    digest: str = field(name="film")
    point: PointRecord = field(name="point")
    kind: str | None = field(name="kind")


class ResponseRecord(Struct):
    """The data needed to grade and display a committed answer again."""

    category: str = field(name="category")
    locations: list[LocationRecord] = field(name="locations")
    annotations_by_digest: dict[str, tuple[AnnotationRecord, ...]] = field(name="marks")


class ProgressRecord(Struct):
    """The state needed to resume an unfinished round."""

    case_digests: list[str] = field(name="cases")
    requested_count: int = field(name="count")
    normal_fraction: float = field(name="normal_share")
    responses_by_digest: dict[str, ResponseRecord] = field(name="responses")


class RoundRecord(Struct):
    """A round's ISO 8601 start time, its answers and, until it is finished, its progress."""

    start_timestamp: str = field(name="started")
    answers: list[AnswerRecord] = field(name="answers")
    progress: ProgressRecord | None = field(name="unfinished", default=None)

    def __post_init__(self) -> None:
        datetime.fromisoformat(self.start_timestamp)

    @property
    def start_time(self) -> datetime:
        return datetime.fromisoformat(self.start_timestamp)


class TeachingDocument(Struct):
    """The content of teaching.json."""

    case_lists: dict[str, list[str]] = field(name="lists")
    rounds: dict[str, RoundRecord] = field(name="rounds")
