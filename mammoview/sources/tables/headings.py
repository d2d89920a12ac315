"""Assignment of a table's headings to columns: by the user's mapping, and otherwise by name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from mammoview.errors import SourceError
from mammoview.sources.lexicon import build_spelling_index, to_match_key
from mammoview.sources.tables.columns import is_clinical_heading, tokenize_heading
from mammoview.sources.tables.mapping import TableMapping
from mammoview.sources.tables.spreadsheet import HeadingScore

PLACEHOLDER_PATTERN = re.compile(r"\{([^{}]*)\}")

# A misspelled heading for these columns is an error, because ignoring it would lose data.
_FUZZY_MATCH_COLUMNS = (
    "file",
    "patient",
    "side",
    "view",
    "spacing_mm",
    "density",
    "finding",
    "pathology",
    "histology",
    "radius",
    "note",
)
# Two headings for one of these columns are an error. For other columns the more common one is used.
_UNAMBIGUOUS_COLUMNS = ("file", "pathology")
_FUZZY_MATCH_CUTOFF = 0.85
# These are parsed, but no field of a case holds their value, so they are also stored as details.
_ALSO_RETAINED_COLUMNS = ("breast_birads", "diameter_mm", "diameter_cm")


@dataclass(frozen=True)
class Heading:
    """A table heading and its interpretation."""

    text: str
    """Unique within its table, so that a mapping can refer to it."""
    columns: tuple[str, ...] = ()
    """The columns that it is parsed as."""
    is_retained: bool = False
    """Its cells are stored verbatim in the case's details."""
    suspected_column: str | None = None
    """A column that it may mean. The table is rejected until a mapping decides."""
    warning: str = ""

    @property
    def is_ignored(self) -> bool:
        return not (self.columns or self.is_retained)


class HeadingParser:
    """Matches headings against the known columns and the user's mapping."""

    def __init__(self, columns: Mapping[str, Sequence[str]], mapping: TableMapping) -> None:
        """`columns` maps each column to its alternative headings."""
        if unknown := sorted(mapping.columns.keys() - columns.keys()):
            raise SourceError(f"There is no column {unknown[0]!r}. There are: {', '.join(columns)}.")
        self._mapping = mapping
        self._column_by_spelling = build_spelling_index(columns)
        self._pattern_fields = PLACEHOLDER_PATTERN.findall(mapping.file_pattern or "")

    def score_headings(self, texts: Sequence[str]) -> HeadingScore:
        """Return whether the row `texts` identifies the image files, and how many columns it names."""
        keys = set(map(to_match_key, texts))
        matched_columns = {self._column_by_spelling[key] for key in keys & self._column_by_spelling.keys()}
        matched_columns |= {
            column for column, text in self._mapping.columns.items() if to_match_key(text) in keys
        }
        if self._pattern_fields:
            matched_columns = (
                matched_columns | {"file"}
                if keys.issuperset(map(to_match_key, self._pattern_fields))
                else matched_columns - {"file"}
            )
        return "file" in matched_columns, len(matched_columns)

    def parse_headings(self, raw_texts: Sequence[str]) -> tuple[Heading, ...]:
        """Return the interpretation of each of `raw_texts`. Ambiguous headings get a warning."""
        texts: list[str] = []
        for column_number, text in enumerate(raw_texts, start=1):
            texts.append(f"{text} ({column_number})" if text in texts else text or f"column {column_number}")
        mapping = self._mapping
        index_by_column = {
            column: find_heading_index(text, texts) for column, text in mapping.columns.items()
        }
        retained, ignored = (
            {find_heading_index(text, texts) for text in heading_texts}
            for heading_texts in (mapping.retained, mapping.ignored)
        )
        unassigned_indices = [
            index for index in range(len(texts)) if index not in {*index_by_column.values(), *ignored}
        ]
        column_by_key = {
            key: column
            for key, column in self._column_by_spelling.items()
            if column not in index_by_column and not (column == "file" and self._pattern_fields)
        }
        ambiguities: dict[int, tuple[str, str]] = {}
        keys = [to_match_key(text) for text in raw_texts]
        for key, column in column_by_key.items():
            for index in (index for index in unassigned_indices if keys[index] == key):
                assigned_key = keys[index_by_column.setdefault(column, index)]
                if index_by_column[column] != index and (
                    assigned_key == key or (column in _UNAMBIGUOUS_COLUMNS and assigned_key != column)
                ):
                    ambiguities[index] = column, f"two columns are headed {column!r}, or mean the same."
        unmatched_keys = [
            key
            for key, column in column_by_key.items()
            if column in _FUZZY_MATCH_COLUMNS and column not in index_by_column
        ]
        for index in set(unassigned_indices) - retained:
            if self._may_be_misspelled(texts[index]):
                for key in get_close_matches(keys[index], unmatched_keys, n=1, cutoff=_FUZZY_MATCH_CUTOFF):
                    ambiguities[index] = (
                        column_by_key[key],
                        f"if this means {column_by_key[key]!r}, say so; if not, ignore it.",
                    )

        headings = []
        for index, text in enumerate(texts):
            columns = tuple(
                column for column, column_index in index_by_column.items() if column_index == index
            )
            is_clinical = (
                index not in ignored
                and is_clinical_heading(text)
                and set(columns) <= set(_ALSO_RETAINED_COLUMNS)
            )
            headings.append(
                Heading(text, columns, index in retained or is_clinical, *ambiguities.get(index, (None, "")))
            )
        return tuple(headings)

    def _may_be_misspelled(self, text: str) -> bool:
        """Return whether `text` is a candidate for fuzzy matching.

        "Histology no" is not: it is spelled correctly and means something else.
        """
        words = tokenize_heading(text)
        is_qualified = len(words) > 1 and words[0] in ("pathology", "histology", "diagnosis")
        return not (
            to_match_key(text) in self._column_by_spelling
            or is_clinical_heading(text)
            or is_qualified
            or text in self._pattern_fields
        )


def find_heading_index(heading: str, texts: Sequence[str]) -> int:
    """Return the index of `heading` in `texts`, by exact match or else by unique match key.

    Raises SourceError if there is neither.
    """
    if heading in texts:
        return texts.index(heading)
    matching_indices = [
        index for index, text in enumerate(texts) if to_match_key(text) == to_match_key(heading) != ""
    ]
    if len(matching_indices) != 1:
        raise SourceError(f"The table has no heading {heading!r}. Its headings are: {', '.join(texts)}.")
    return matching_indices[0]
