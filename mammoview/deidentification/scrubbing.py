"""Removal of a patient's identifiers from free text, preserving clinical terms."""

import datetime
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import permutations
from typing import Any

from mammoview.deidentification.dates import find_dates
from mammoview.values.cases import Diagnosis, Lesion
from mammoview.values.image import ImageHeader
from mammoview.values.patients import PatientIdentity, is_placeholder

REDACTION_MARKER = "[removed]"

_EXTENSION_PATTERN = r"\.(?:dcm|dicom|ima|png|jpe?g|jp2|tiff?|pgm|bmp|pdf|docx?|xlsx?|csv|txt|zip)\b"
_PATH_ROOTS_PATTERN = (
    "home|Users|Volumes|mnt|media|tmp|var|srv|data|net|nfs|opt|root|run|private|shares?|export|storage"
)
_PATH_WORD_PATTERN = r"[^\s\\/,;]{1,100}"
_DIRECTORY_PATTERN = (
    rf"(?!{_PATH_WORD_PATTERN}{_EXTENSION_PATTERN}){_PATH_WORD_PATTERN}(?: {_PATH_WORD_PATTERN}){{0,2}}?"
)
_FILE_NAME_PATTERN = (
    rf"(?:{_PATH_WORD_PATTERN}(?: {_PATH_WORD_PATTERN}){{0,3}}?{_EXTENSION_PATTERN}|[^\s,;]*[^\s,;.)])?"
)
# A slash alone does not indicate a path: reports contain "US /MRI/ biopsy" and "L/R".
_PATH_PATTERN = re.compile(
    rf"(?<![\w/\\])(?:(?:[A-Za-z]:\\|\\\\)(?:{_DIRECTORY_PATTERN}\\)*{_FILE_NAME_PATTERN}"
    rf"|(?:[A-Za-z]:/(?=\w)|~/|(?:file|smb)://+|/(?-i:{_PATH_ROOTS_PATTERN})/)(?:{_DIRECTORY_PATTERN}/)*{_FILE_NAME_PATTERN})"
    rf"|(?<![^\s,;(\"'])[^\s,;(\"']{{1,300}}{_EXTENSION_PATTERN}"
    r"|(?<![\w/\\])(?:/[\w.-]+){2,}/[\w.-]*\d[\w.-]*",
    re.IGNORECASE,
)
_ID_SUFFIX_PATTERN = r"(?:[\s.]*(?:id|no|nr|num|number)\b)?[\s.:#=]*"
_LABELED_ID_PATTERN = re.compile(
    rf"\b((?:acc|accession|mrn|nhs|ssn|pesel|patient[ _]?id){_ID_SUFFIX_PATTERN})"
    r"(?:\d{3} \d{3} \d{4}|(?=[a-z-]{0,8}\d[\w/-]{3})\w+(?:[-/.]\w+)*)",
    re.IGNORECASE,
)
_ID_LABEL_PATTERN = re.compile(
    rf"(?:\b(?:patient|pat|pt|case|subject|id|no|nr|mrn|acc|accession){_ID_SUFFIX_PATTERN}|#)$", re.I
)
_BIRTH_LABEL_PATTERN = re.compile(
    r"\b(?:d\.?o\.?b|born(?: on)?(?: the)?|birth ?date|date of birth|geb|geboren(?: am)?|n[eé]e le)\W{0,3}$",
    re.I,
)
_UNIT_PATTERN = re.compile(
    r"[.,]\d{1,2}\b|\s*(?:[x\u00d7]\s*\d|[%°]|(?:[mc]m|px|m[lg]s?|cc|k?g|m?gy|hu|kvp?|mas|y|yo|yrs?|years?|months?"
    r"|weeks?|days?|cores?|microns?)\b)",
    re.IGNORECASE,
)
_HONORIFIC_PATTERN = re.compile(r"\b(?:mrs?|ms|miss|frau|mme|madame|sra|patient|pt)\.?\s+$", re.IGNORECASE)
# Names that are also report vocabulary. They are removed only after an honorific or with the rest of the
# name.
_AMBIGUOUS_NAME_WORDS = frozenset(
    """
    an best black breast case cooper core da de del den der di do du fair field fine free good gray grey gross
    hard high la lady lane le left light little long low ma mark mass may mild new no normal paget post right
    ring round scan sharp short small smart so spot stable still strong test to us van von ward well white
    will young
    """.split()  # noqa: SIM905
)
_HONORIFICS = {"mrs", "ms", "miss", "mr", "dr", "prof", "frau", "mme"}
# Chinese, Japanese and Korean text has no spaces around a name.
_ALPHABETIC_LETTER_PATTERN = r"[^\W\d_\u2e80-\ud7ff]"


class TextScrubber:
    """A replacer of one patient's identifiers, and of paths and labelled ids, by `REDACTION_MARKER`.

    The callables detect identifiers of which only hashes are available.
    """

    def __init__(
        self,
        identifiers: Iterable[str] = (),
        names: Iterable[str] = (),
        birth_dates: Iterable[str] = (),
        is_birth_date: Callable[[datetime.date], bool] = lambda date: False,
        find_identifiers: Callable[[str], Iterable[str]] = lambda text: (),
        find_names: Callable[[str], Iterable[str]] = lambda text: (),
    ) -> None:
        self._identifiers, self._names, self._birth_dates = (
            tuple(identifiers),
            tuple(names),
            tuple(birth_dates),
        )
        self._is_birth_date, self._find_identifiers, self._find_names = (
            is_birth_date,
            find_identifiers,
            find_names,
        )

    def scrub_diagnosis(self, diagnosis: Diagnosis) -> Diagnosis:
        """Return `diagnosis` with all of its free-text fields scrubbed."""
        lesions = tuple(map(self._scrub_lesion, diagnosis.lesions))
        density = diagnosis.density and self.scrub_text(diagnosis.density)
        return replace(
            diagnosis,
            lesions=lesions,
            density=density,
            note=self.scrub_text(diagnosis.note),
            details=self._scrub_details(diagnosis.details),
        )

    def scrub_text(self, text: str) -> str:
        """Return `text`, NFC-normalized, with paths, ids, birth dates and names replaced."""
        if not text:
            return text
        text = _PATH_PATTERN.sub(REDACTION_MARKER, unicodedata.normalize("NFC", text))
        text = _LABELED_ID_PATTERN.sub(rf"\1{REDACTION_MARKER}", self._scrub_birth_dates(text))
        for identifier in sorted((*self._identifiers, *self._find_identifiers(text)), key=len, reverse=True):
            text = _scrub_identifier(text, identifier)
        for name in (*self._names, *self._find_names(text)):
            text = _scrub_name(text, name)
        return text

    def has_identifiers(self, file_name: str) -> bool:
        """Return whether `file_name` contains an identifier or a path separator."""
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|\.(?=[a-z]+$)", " ", unicodedata.normalize("NFC", file_name))
        return self.scrub_text(spaced) != spaced or "/" in file_name or "\\" in file_name

    def _scrub_lesion(self, lesion: Lesion) -> Lesion:
        text_fields = {"finding": lesion.finding} | lesion.terms
        scrubbed_fields: dict[str, Any] = {
            name: text and self.scrub_text(text) for name, text in text_fields.items()
        }
        return replace(lesion, details=self._scrub_details(lesion.details), **scrubbed_fields)

    def _scrub_details(self, details: Mapping[str, str]) -> dict[str, str]:
        return {heading: self.scrub_text(value) for heading, value in details.items()}

    def _scrub_birth_dates(self, text: str) -> str:
        if not (date_spans := list(find_dates(text))):
            return text
        birth_dates = {
            date
            for birth_date_text in self._birth_dates
            for _, dates in find_dates(birth_date_text)
            for date in dates
        }
        pieces, copied_end = [], 0
        for span, dates in date_spans:
            has_birth_label = _BIRTH_LABEL_PATTERN.search(text, max(span.start - 20, 0), span.start)
            is_birth_date = has_birth_label or dates & birth_dates or any(map(self._is_birth_date, dates))
            if is_birth_date and span.start >= copied_end:
                pieces += [text[copied_end : span.start], REDACTION_MARKER]
                copied_end = span.stop
        return "".join(pieces) + text[copied_end:]


def _scrub_identifier(text: str, identifier: str) -> str:
    """Replace `identifier` in any letter case, punctuation and zero padding, but not within a longer run."""
    runs = re.findall(r"[^\W\d_]+|\d+", identifier)
    if not runs or is_placeholder(identifier) or not _may_contain(text, runs):
        return text
    # A short number with a separator inside is more likely a measurement.
    separator = r"[\W_]{0,3}" if len("".join(runs)) > 6 else r"[ _/-]?" if len("".join(runs)) > 4 else ""
    digits = [separator.join(run.lstrip("0") or "0") for run in runs]
    body = r"[\W_]{0,3}".join(
        f"0*{digit_pattern}" if run.isdecimal() else run
        for run, digit_pattern in zip(runs, digits, strict=True)
    )
    start_boundary, end_boundary = (
        r"\d" if run.isdecimal() else _ALPHABETIC_LETTER_PATTERN for run in (runs[0], runs[-1])
    )
    # A long number also matches without its alphabetic prefix.
    bare_number_patterns = [
        rf"|(?<!\d)0*{run.lstrip('0')}(?!\d)" for run in runs if run.isdecimal() and int(run[:20]) > 9999
    ]

    def get_replacement(match: re.Match[str]) -> str:
        matched_text, start = match[0], match.start()
        character_count = len(re.sub(r"[\W_]", "", matched_text))
        if character_count > 4 or (character_count == 4 and not matched_text.isdecimal()):
            return REDACTION_MARKER
        # A short id may also be a size, a grade or a year.
        if _UNIT_PATTERN.match(text, match.end()):
            return matched_text
        is_year = re.fullmatch(r"(?:19|20)\d\d", matched_text)
        is_plain = not is_year and (character_count == 4 or re.match(r"0\d\d", matched_text))
        return (
            REDACTION_MARKER
            if is_plain or _ID_LABEL_PATTERN.search(text, max(start - 24, 0), start)
            else matched_text
        )

    return re.sub(
        f"(?<!{start_boundary}){body}(?!{end_boundary}){''.join(bare_number_patterns)}",
        get_replacement,
        text,
        flags=re.IGNORECASE,
    )


def _may_contain(text: str, runs: list[str]) -> bool:
    """Return False if no run occurs in `text`. This pre-check avoids compiling a pattern per patient."""
    compact_text = re.sub(r"[\W_]", "", text.lower())
    return any(run.lower().lstrip("0") in compact_text for run in runs)


@lru_cache(4096)
def _normalize_name(name: str) -> frozenset[str]:
    return PatientIdentity.from_header(ImageHeader("", patient_name=name)).name_words


def _scrub_name(text: str, name: str) -> str:
    """Replace each word of `name`, with or without accents, and any concatenation of two of them."""
    if is_placeholder(name):
        return text
    name = unicodedata.normalize("NFC", name).lower()
    unaccented = "".join(
        character for character in unicodedata.normalize("NFKD", name) if not unicodedata.combining(character)
    )
    transliterated = name.translate(str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ß": "ss"}))
    spellings = re.findall(
        r"[^\W\d_]+", f"{name} {unicodedata.normalize('NFC', unaccented)} {transliterated}"
    )
    # The text may add accents to a name, or drop its apostrophe.
    parts = _normalize_name(name)
    normalized = parts | {"".join(pair) for pair in permutations(parts, 2)}
    spellings += [
        word for word in re.findall(r"[^\W\d_]+", text.lower()) if _normalize_name(word) & normalized
    ]
    words = {word for word in spellings if word not in _HONORIFICS and (len(word) > 1 or word >= "\u2e80")}
    if not _may_contain(text, list(words)):
        return text
    word = f"(?:{'|'.join(sorted(words, key=len, reverse=True))})"
    pattern = (
        rf"(?<!{_ALPHABETIC_LETTER_PATTERN}){word}(?:[\s,^_.'/-]{{0,3}}{word}){{0,5}}"
        rf"(?!{_ALPHABETIC_LETTER_PATTERN})"
    )

    def get_replacement(match: re.Match[str]) -> str:
        matched_text, start = match[0], match.start()
        is_ambiguous = (
            len(matched_text) == 1
            or matched_text.lower() in _AMBIGUOUS_NAME_WORDS
            or (len(matched_text) == 2 and matched_text.isascii() and not matched_text.istitle())
        )
        has_honorific = matched_text[0].isupper() and _HONORIFIC_PATTERN.search(
            text, max(start - 12, 0), start
        )
        return matched_text if is_ambiguous and not has_honorific else REDACTION_MARKER

    return re.sub(pattern, get_replacement, text, flags=re.IGNORECASE)
