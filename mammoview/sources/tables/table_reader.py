"""Column-wise parsing of a table, with errors collected per row.

Each distinct cell value of a column is parsed once, however many rows repeat it.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

from mammoview.errors import SourceError
from mammoview.sources.lexicon import fold_text, to_match_key
from mammoview.sources.tables import spreadsheet
from mammoview.sources.tables.cells import (
    Cell,
    InvalidCellError,
    UnknownValueError,
    cell_to_text,
    is_missing_value,
)
from mammoview.sources.tables.headings import Heading, HeadingParser, find_heading_index
from mammoview.sources.tables.mapping import TableMapping
from mammoview.sources.tables.vocabulary import is_extent

MAX_LISTED_ERRORS = 20


@dataclass(frozen=True)
class UnknownValue:
    """A text that prevents a build until `TableMapping.values[column, text]` is one of `choices`."""

    column: str
    text: str
    choices: tuple[str, ...]
    row_count: int


class TableReader:
    """A table with parsed headings. Rows are addressed by zero-based index among the non-empty rows."""

    def __init__(self, path: Path, columns: Mapping[str, Sequence[str]], mapping: TableMapping) -> None:
        heading_parser = HeadingParser(columns, mapping)
        self.path, self.mapping = path, mapping
        self.sheet = spreadsheet.read_spreadsheet(path, heading_parser.score_headings)
        self.headings = tuple(
            _disambiguate_extent(heading, cells, mapping)
            for heading, cells in zip(
                heading_parser.parse_headings(self.sheet.headings), self.sheet.columns, strict=True
            )
        )
        self._column_indices = {
            column: index for index, heading in enumerate(self.headings) for column in heading.columns
        }
        self._value_mappings: dict[str, dict[str, str]] = {}
        for (name, text), meaning in mapping.values.items():
            for column in [name] if name in self else self.headings[self.get_heading_index(name)].columns:
                self._value_mappings.setdefault(column, {})[_normalize_value(text)] = meaning
        self.row_errors: dict[int, str] = {}
        """The first error of each rejected row, by index."""
        self._unknown_value_counts: Counter[tuple[str, str, tuple[str, ...]]] = Counter()
        self.layout_errors = [
            f"Row {self.sheet.heading_row}, column {heading.text}: {heading.warning}"
            for heading in self.headings
            if heading.warning
        ]

    def __len__(self) -> int:
        return len(self.sheet.row_numbers)

    def __contains__(self, column: str) -> bool:
        return column in self._column_indices

    def get_heading_index(self, heading: str) -> int:
        """Return the index of `heading`. Raises SourceError if the table lacks it."""
        return find_heading_index(heading, [candidate.text for candidate in self.headings])

    def get_cells(self, column: str) -> Sequence[Cell]:
        """Return the unparsed cells of `column`, which must exist."""
        return self.sheet.columns[self._column_indices[column]]

    def parse_column[Value](
        self,
        column: str,
        parse: Callable[[Cell], Value],
        *,
        required_rows: Sequence[object] | None = None,
        on_mapped_value: Callable[[str, Value | None], Value | None] = lambda _, value: value,
    ) -> list[Value | None]:
        """Return each row's parsed value, or None if the cell is missing or invalid or `column` is absent.

        An invalid cell rejects its row; if `required_rows` is given, only where that is true. For a cell that
        the user's mapping covers, `on_mapped_value` receives its text and the parsed meaning, and returns the
        value to use.
        """
        if column not in self:
            return [None] * len(self)
        cells, meanings = self.get_cells(column), self._value_mappings.get(column)
        values: dict[Cell, Value | None] = dict.fromkeys(cells)
        errors = {}
        for cell in values:
            try:
                if meanings and (meaning := meanings.get(_normalize_value(cell_to_text(cell)))) is not None:
                    values[cell] = on_mapped_value(
                        cell_to_text(cell), None if is_missing_value(meaning) else parse(meaning)
                    )
                elif not is_missing_value(cell):
                    values[cell] = parse(cell)
            except InvalidCellError as error:
                errors[cell] = error.with_traceback(None)
        for row in compress(range(len(self)), map(errors.__contains__, cells)) if errors else ():
            if required_rows is None or required_rows[row]:
                self.reject_row(row, column, errors[cells[row]])
        return list(map(values.__getitem__, cells))

    def reject_row(self, row: int, column: str, reason: InvalidCellError | str) -> None:
        """Record an error in `column` of the row at index `row`. Only a row's first error is reported."""
        if isinstance(reason, UnknownValueError):
            self._unknown_value_counts[column, reason.text, reason.choices] += 1
        if row not in self.row_errors:
            heading = self.headings[self._column_indices[column]].text if column in self else column
            name = column if to_match_key(heading) == to_match_key(column) else heading
            self.row_errors[row] = f"Row {self.sheet.row_numbers[row]}, column {name}: {reason}"

    @property
    def errors(self) -> tuple[str, ...]:
        """The layout errors, then the row errors in row order."""
        return *self.layout_errors, *(self.row_errors[row] for row in sorted(self.row_errors))

    @property
    def unused_values(self) -> list[tuple[str, str]]:
        """The (column, text) pairs of the mapping that match no cell."""
        return [
            (column, text)
            for column, meanings in self._value_mappings.items()
            for text in sorted(
                meanings.keys()
                - {_normalize_value(cell_to_text(cell)) for cell in set(self.get_cells(column))}
            )
        ]

    @property
    def unknown_values(self) -> tuple[UnknownValue, ...]:
        """The unrecognized texts, which a mapping can resolve."""
        return tuple(UnknownValue(*key, row_count) for key, row_count in self._unknown_value_counts.items())

    def raise_for_errors(self) -> None:
        """Raise SourceError if there are `errors`, listing them and the options that would resolve them."""
        if not (errors := self.errors):
            return
        lines = [f"{self.path.name} needs correcting:", *errors[:MAX_LISTED_ERRORS]]
        if len(errors) > MAX_LISTED_ERRORS:
            lines.append(f"... and {len(errors) - MAX_LISTED_ERRORS} more.")
        options = [
            f'--column "{heading.text}={heading.suspected_column}|ignore"'
            for heading in self.headings
            if heading.suspected_column
        ]
        options += [f'--value "{value.column}:{value.text}=MEANING"' for value in self.unknown_values]
        if options:
            lines.append(f"Or leave the table as it is, and add: {' '.join(options[:MAX_LISTED_ERRORS])}")
        raise SourceError("\n".join(lines))


def _disambiguate_extent(heading: Heading, cells: Sequence[Cell], mapping: TableMapping) -> Heading:
    """Return `heading`, as a retained detail if its "extent" is that of the disease, such as "multifocal".

    That is assumed if no cell says "image" or "crop", and `mapping` mentions neither column nor heading.
    """
    if heading.columns != ("extent",) or any(map(is_extent, set(cells))):
        return heading
    mapped_names = {*mapping.columns, *(name for name, _ in mapping.values)}
    return heading if mapped_names & {"extent", heading.text} else Heading(heading.text, is_retained=True)


def _normalize_value(text: str) -> str:
    """Fold case and whitespace, and unwrap a one-item list such as ['Mass']."""
    return " ".join(fold_text(text).strip("[]'\"").split())
