"""Parsing of a single table cell: text, a number, or a missing value."""

import re
import unicodedata
from collections.abc import Sequence

from mammoview.sources.lexicon import fold_text
from mammoview.values.patients import normalize_id

Cell = str | float
"""A float only where a workbook stores a number, whose value is then unambiguous."""

UNEVALUATED_FORMULA = "#FORMULA!"

_PLACEHOLDERS = frozenset(
    ("", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", "na", "n/a", "#n/a", "nan", "null", "\\n", "unknown")
)
_INVISIBLE_PATTERN = re.compile("[\x1a\u200b\u200e\u200f\u202a-\u202e\ufeff]")
_ERROR_PATTERN = re.compile(r"#[A-Z/0]+[!?]|#{3,}")
_DECIMAL_PATTERN = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[+-]?[0-9]+)?")
_DIGIT_GROUPING_PATTERN = re.compile(
    r"[1-9][0-9]{0,2}(?P<separator>[ \u202f.,'\u2019])[0-9]{3}((?!(?P=separator))[.,][0-9]*)?"
)


class InvalidCellError(Exception):
    """A cell cannot be parsed. The handler adds the row and column to the message."""


class UnknownValueError(InvalidCellError):
    """An unrecognized text, which the user can map to one of `choices`."""

    def __init__(self, text: str, choices: Sequence[str], hint: str | None = None) -> None:
        super().__init__(
            f"{text!r} is not one of {', '.join(choices)}." + (f" Did you mean {hint}?" if hint else "")
        )
        self.text, self.choices = text, tuple(choices)


def strip_invisible_characters(text: str) -> str:
    """Return `text` in NFC, without zero-width and directional characters or non-breaking spaces."""
    return unicodedata.normalize("NFC", _INVISIBLE_PATTERN.sub("", text).replace("\xa0", " "))


def cell_to_text(cell: Cell) -> str:
    """Return the cell as text, formatting a number with up to 15 significant digits."""
    return cell if isinstance(cell, str) else f"{cell:.15g}"


def is_missing_value(cell: Cell) -> bool:
    """Return whether `cell` is empty or a placeholder such as "n/a".

    Raises InvalidCellError for a spreadsheet error value or an unevaluated formula.
    """
    if not isinstance(cell, str):
        return False
    if cell.startswith("#"):
        if cell == UNEVALUATED_FORMULA:
            raise InvalidCellError("its formula has no stored result. Open the table and save it again.")
        if _ERROR_PATTERN.fullmatch(cell):
            raise InvalidCellError(f"{cell} is a spreadsheet's error, not a value.")
    return cell.casefold() in _PLACEHOLDERS


def parse_number(cell: Cell, low: float, high: float, unit: str) -> float:
    """Parse a number in [`low`, `high`], with a decimal point or comma and an optional `unit` suffix.

    Raises InvalidCellError if it is invalid, out of range or ambiguous, as "1,234" can be.
    """
    if isinstance(cell, str) and cell.isdecimal() and low <= float(cell) <= high:
        return float(cell)
    interpretations = (
        _list_numeric_interpretations(fold_text(cell).removesuffix(unit).strip())
        if isinstance(cell, str)
        else [cell]
    )
    in_range = [value for value in interpretations if low <= value <= high]
    if len(in_range) > 1:
        raise InvalidCellError(
            f"{cell!r} could be {in_range[0]:g} or {in_range[1]:g}. "
            "Write it without a thousands separator, or with two decimals."
        )
    if not in_range:
        raise InvalidCellError(f"{cell_to_text(cell)!r} is not a number from {low:g} to {high:g} ({unit}).")
    return in_range[0]


def parse_identifier(cell: Cell) -> str:
    """Return an id without spreadsheet number formatting. Raise `InvalidCellError` if digits were lost."""
    text = cell_to_text(cell)
    if "+" in text and re.fullmatch(r"[0-9]([.,][0-9]+)?e\+[0-9]+", text, re.IGNORECASE):
        raise InvalidCellError("a spreadsheet has rounded this number. Format the column as text.")
    return normalize_id(text)


def _list_numeric_interpretations(text: str) -> list[float]:
    interpretations = []
    if _DECIMAL_PATTERN.fullmatch(text):
        interpretations.append(float(text.replace(",", ".")))
    if grouped := _DIGIT_GROUPING_PATTERN.fullmatch(text):
        interpretations.append(float(text.replace(grouped["separator"], "").replace(",", ".")))
    return interpretations
