"""Date and time ranges of a query, and their splitting when a PACS truncates its results."""

import datetime
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mammoview.pacs.study_query import StudyRecord

_MIN_DATE, _MAX_DATE = datetime.date(1900, 1, 1), datetime.date(2099, 12, 31)
_FULL_DAY_MINUTES = 0, 24 * 60 - 1


class DateTimeRange(NamedTuple):
    """An inclusive range of study dates, where None is unbounded."""

    start_date: datetime.date | None
    end_date: datetime.date | None
    minute_range: tuple[int, int] | None = None
    """The first and last minute since midnight, for a range of one day."""

    @property
    def match_keys(self) -> dict[str, str]:
        """The range as StudyDate and StudyTime matching keys (PS3.4 C.2.2.2.5)."""
        days = [day.isoformat().replace("-", "") if day else "" for day in (self.start_date, self.end_date)]
        keys = {"StudyDate": "-".join(dict.fromkeys(days))}
        if self.minute_range:
            start, end = ("{:02}{:02}".format(*divmod(minute, 60)) for minute in self.minute_range)
            keys["StudyTime"] = f"{start}00-{end}59.999999"
        return keys

    def can_locate_study(self, study: StudyRecord) -> bool:
        """Return whether `study` has the date or time needed to fall in one of the ranges of
        `split_range`.
        """
        return self._get_study_ordinal(study) is not None

    def split_range(self, studies: Sequence[StudyRecord]) -> list[DateTimeRange]:
        """Return subranges that partition this range at the median of `studies`, latest first.

        The list is empty for a single minute, or if `studies` show that the PACS ignores the range.
        """
        ordinals = {ordinal for study in studies if (ordinal := self._get_study_ordinal(study)) is not None}
        if self._is_one_day:
            return [
                self._replace(minute_range=interval)
                for interval in _split_interval(*self.minute_range or _FULL_DAY_MINUTES, ordinals)
            ]
        intervals = _split_interval(
            (self.start_date or _MIN_DATE).toordinal(), (self.end_date or _MAX_DATE).toordinal(), ordinals
        )
        return [
            DateTimeRange(datetime.date.fromordinal(start), datetime.date.fromordinal(end))
            for start, end in intervals
        ]

    @property
    def _is_one_day(self) -> bool:
        return self.start_date is not None and self.start_date == self.end_date

    def _get_study_ordinal(self, study: StudyRecord) -> int | None:
        """Return the study's minute of the day for a one-day range, and otherwise its date ordinal."""
        if not self._is_one_day:
            return study.identity.study_date.toordinal() if study.identity.study_date else None
        time = re.match(r"([0-9]{2})([0-9]{2})?", study.time)
        return 60 * int(time[1]) + int(time[2] or 0) if time else None


def _split_interval(low: int, high: int, ordinals: Iterable[int]) -> list[tuple[int, int]]:
    """Split the inclusive interval at the median of `ordinals`, highest part first."""
    sorted_ordinals = sorted(ordinals)
    if low >= high or not all(low <= ordinal <= high for ordinal in sorted_ordinals):
        return []
    middle = sorted_ordinals[len(sorted_ordinals) // 2] if sorted_ordinals else (low + high + 1) // 2
    upper_intervals = (
        [(middle + 1, high), (middle, middle)] if len(sorted_ordinals) == 1 else [(middle, high)]
    )
    return [(start, end) for start, end in (*upper_intervals, (low, middle - 1)) if start <= end]
