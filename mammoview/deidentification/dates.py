"""Detection of dates in free text, in numeric formats and eight languages."""

import datetime
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from itertools import permutations

# Each month's Roman numeral, and the unaccented prefixes of its name in English, German, French, Spanish,
# Italian, Portuguese, Dutch and Polish.
_MONTH_PATTERNS = (
    "jan|ene|gen|sty|i$",
    "feb|fev|lut|ii$",
    "mar|maer|mrz|maa|mrt|iii$",
    "apr|avr|abr|kwi|iv$",
    "may|mai|mag|mei|maj|v$",
    "jun|juin|giu|cze|vi$",
    "jul|juil|lug|lip|vii$",
    "aug|aou|ago|sie|viii$",
    "sep|set|wrz|ix$",
    "oct|okt|ott|out|paz|x$",
    "nov|lis|xi$",
    "dec|dez|dic|gru|xii$",
)
_DATE_PART_PATTERN = r"(?:\d{1,4}(?!\d)|[A-Za-z\u00c0-\u017f]{1,12})"
_SEPARATOR_PATTERN = r"(?:st|nd|rd|th|er|\u00ba)?(?:[\s,./_'\u2019\u2010-\u2015年月-]{0,3}|\s(?:of|de|del)\s)"
# The lookahead allows overlapping matches, so that a preceding word cannot consume a date's start.
_DATE_PATTERN = re.compile(
    rf"(?<![^\W_年月\u2e80-\u9fff])(?=((?:(\d{{8}}|\d{{6}})(?!\d)"
    rf"|(\d{{1,4}}(?!\d)|[A-Za-z]{{3,12}}){_SEPARATOR_PATTERN}({_DATE_PART_PATTERN}){_SEPARATOR_PATTERN}(\d{{1,4}})(?!\d))日?))",
    re.IGNORECASE,
)


def find_dates(text: str) -> Iterator[tuple[slice, set[datetime.date]]]:
    """Yield each span of `text` that may be a date, with all its interpretations. Spans may overlap."""
    for match in _DATE_PATTERN.finditer(text):
        if digits := match[2]:
            year_length = len(digits) - 4
            split_points = [(year_length, year_length + 2), (2, 4)]
            spellings = [(digits[:a], digits[a:b], digits[b:]) for a, b in split_points]
        else:
            spellings = [(match[3], match[4], match[5])]
        if dates := {date for parts in spellings for date in _iter_date_interpretations(parts)}:
            yield slice(*match.span(1)), dates


def is_date(text: str) -> bool:
    """Return whether `text` starts with a date that is followed by nothing, a space or "T"."""
    return any(span.start == 0 and text[span.stop :][:1] in " T" for span, _ in find_dates(text))


def _iter_date_interpretations(parts: tuple[str, str, str]) -> Iterator[datetime.date]:
    for year, month, day in permutations(parts):
        in_usual_order = (year, month, day) == parts or year == parts[2]
        if in_usual_order and year.isdecimal() and len(year) in (2, 4) and day.isdecimal() and len(day) < 3:
            for century in (1900, 2000) if len(year) == 2 else (0,):
                with suppress(ValueError):
                    yield datetime.date(century + int(year), _parse_month(month), int(day))


def _parse_month(word: str) -> int:
    """Return the month number of `word`, or 0 if it is not a month."""
    if word.isdecimal():
        return int(word) if len(word) < 3 else 0
    unaccented = unicodedata.normalize("NFKD", word.lower()).encode("ascii", "ignore").decode()
    return next(
        (number for number, pattern in enumerate(_MONTH_PATTERNS, 1) if re.match(pattern, unaccented)), 0
    )
