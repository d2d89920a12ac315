"""Extraction of names, birth dates and identifiers from ignored columns, for redacting notes.

This classification never causes data to be stored: a column that it misses is still ignored.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mammoview.sources.tables.cells import Cell, cell_to_text
from mammoview.sources.tables.columns import tokenize_heading
from mammoview.sources.tables.table_reader import TableReader

BIRTH_HEADING_PATTERN = re.compile(
    r"birth(?!s)|\b(?:dob|d o b|born|geb|ddn)\b|geburtsd|geboren|geboorte|naissance|nacim|nascit"
    r"|urodz|出生|生年"
)
NAME_HEADING_PATTERN = re.compile(
    r"name\b|naam\b|\b(?:names|nom|nome|nombre|prenom|apellidos?|cognome|nazwisko|imie|patiente?|patientin"
    r"|paciente|paziente)$|姓名|氏名|фио|фамилия"
)
NON_PERSON_HEADING_PATTERN = re.compile(
    r"\b(?:lesion|finding|diagnosis|procedure|view|device|model|scanner|protocol|file|image|study) ?name"
)
ID_HEADING_PATTERN = re.compile(r"\b(?:id|no|nr|num|number|nummer|mrn|nhs|ssn|acc|accession)\b")
LONG_NUMBER_PATTERN = re.compile(r"(?<![0-9.,])[0-9]{5}|[0-9]{3}[ -][0-9]{2,3}[ -][0-9]{4}")


class PersonalValues(NamedTuple):
    """The distinct personal values in the rows of one image."""

    names: tuple[str, ...] = ()
    birth_dates: tuple[str, ...] = ()
    identifiers: tuple[str, ...] = ()


class PersonalColumns:
    """The ignored and exam columns of a table, classified by the personal data that they hold."""

    def __init__(self, table: TableReader) -> None:
        self._names: list[Sequence[Cell]] = []
        self._birth_dates: list[Sequence[Cell]] = []
        self._identifiers: list[Sequence[Cell]] = []
        for heading, cells in zip(table.headings, table.sheet.columns, strict=True):
            if not heading.is_ignored and "exam" not in heading.columns:
                continue
            words = " ".join(tokenize_heading(heading.text))
            if BIRTH_HEADING_PATTERN.search(words):
                self._birth_dates.append(cells)
            elif NAME_HEADING_PATTERN.search(words) and not NON_PERSON_HEADING_PATTERN.search(words):
                self._names.append(cells)
            elif ID_HEADING_PATTERN.search(words) or any(
                LONG_NUMBER_PATTERN.search(cell_to_text(cell)) for cell in cells[:100]
            ):
                self._identifiers.append(cells)

    def get_row_values(self, indices: Iterable[int]) -> PersonalValues:
        """Return the personal values in the rows at `indices`."""
        if not (self._names or self._birth_dates or self._identifiers):
            return _NO_PERSONAL_VALUES
        rows = list(indices)
        return PersonalValues(
            *(
                _collect_distinct_texts(columns, rows)
                for columns in (self._names, self._birth_dates, self._identifiers)
            )
        )


_NO_PERSONAL_VALUES = PersonalValues()


def _collect_distinct_texts(columns: Iterable[Sequence[Cell]], rows: Sequence[int]) -> tuple[str, ...]:
    return tuple({cell_to_text(cells[row]): None for cells in columns for row in rows if cells[row] != ""})
