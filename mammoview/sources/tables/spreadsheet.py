"""Reading of CSV files and workbooks, and writing of CSV that is safe from formula injection."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from sys import intern
from typing import TextIO

from mammoview.errors import SourceError
from mammoview.sources.tables import workbooks
from mammoview.sources.tables.cells import Cell, cell_to_text, strip_invisible_characters

_UNSUPPORTED_SUFFIXES = (".ods", ".numbers")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *_UNSUPPORTED_SUFFIXES, *workbooks.WORKBOOK_SUFFIXES)
MAX_BYTES = 200_000_000
MAX_HEADING_SEARCH_ROWS = 50
_TOTAL_ROW_PATTERN = re.compile(r"(?:grand )?(?:totals?|sum|count)(?:\W+[0-9]*)?", re.IGNORECASE)

HeadingScore = tuple[bool, int]
"""Whether a row of headings identifies the image files, and how many columns it names."""
HeadingScorer = Callable[[Sequence[str]], HeadingScore]


@dataclass(frozen=True)
class Spreadsheet:
    """A table's cells, by column."""

    headings: tuple[str, ...]
    heading_row: int
    columns: Sequence[Sequence[Cell]]
    """The cells under each heading. All are as long as `row_numbers`."""
    row_numbers: Sequence[int]
    """One-based spreadsheet row numbers. Empty rows, repeated headings and a final total are omitted."""
    short_rows: Sequence[int] = ()
    """The numbers of the rows that ended before the last heading."""


def read_spreadsheet(path: Path, score_headings: HeadingScorer) -> Spreadsheet:
    """Read a CSV file or workbook, taking as its headings the row that `score_headings` rates highest.

    Raises SourceError if the file is unreadable, malformed, empty or too large.
    """
    try:
        if not 0 < (size := path.stat().st_size) <= MAX_BYTES:
            raise SourceError(f"It is larger than {MAX_BYTES // 10**6} MB." if size else "It is empty.")
        if path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
            raise SourceError("Save it as .xlsx or .csv first.")
        read_grid = (
            _read_worksheet_grid
            if path.suffix.lower() in workbooks.WORKBOOK_SUFFIXES
            else _read_delimited_grid
        )
        return _build_spreadsheet(read_grid(path, score_headings), score_headings)
    except SourceError as error:
        raise SourceError(f"{path.name}: {error}") from error
    except OSError as error:
        raise SourceError(f"{path} cannot be read: {error.strerror}.") from error


def _find_heading_row(
    grid: Iterable[Sequence[Cell]], score_headings: HeadingScorer
) -> tuple[tuple[int, ...], int]:
    """Return the score and index of the first row with the most known headings, or else the most cells."""
    best: tuple[tuple[int, ...], int] = (False, 0, 0), 0
    for index, row in enumerate(islice(grid, MAX_HEADING_SEARCH_ROWS)):
        texts = [cell_to_text(cell) for cell in row if cell != ""]
        has_file_column, known_count = score_headings(texts)
        # Without a file column, a single known word may just be a data cell.
        score = (
            has_file_column,
            known_count if has_file_column or known_count > 1 else 0,
            0 if has_file_column else len(texts),
        )
        if score > best[0]:
            best = score, index
    return best


def _build_spreadsheet(grid: Sequence[Sequence[Cell]], score_headings: HeadingScorer) -> Spreadsheet:
    score, heading_index = _find_heading_row(grid, score_headings)
    if not any(score):
        raise SourceError(f"Its first {MAX_HEADING_SEARCH_ROWS} rows are empty.")
    headings = [" ".join(cell_to_text(cell).split()) for cell in grid[heading_index]]
    while not headings[-1]:
        headings.pop()
    column_count, rows, row_numbers, short_rows = len(headings), [], [], []
    for row_number, cells in enumerate(islice(grid, heading_index + 1, None), start=heading_index + 2):
        if cells.count("") == len(cells) or cells == grid[heading_index]:
            continue
        if len(cells) < column_count:
            short_rows.append(row_number)
            cells = (*cells, *[""] * (column_count - len(cells)))
        elif len(cells) > column_count and (surplus := [cell for cell in cells[column_count:] if cell != ""]):
            raise SourceError(
                f"Row {row_number} has {surplus[0]!r} beyond the last column, {headings[-1]}. "
                "Give that column a heading, or put quotes round values that contain the separator."
            )
        rows.append(cells)
        row_numbers.append(row_number)
    if rows and _TOTAL_ROW_PATTERN.fullmatch(cell_to_text(next(cell for cell in rows[-1] if cell != ""))):
        del rows[-1], row_numbers[-1]
    if not rows:
        raise SourceError("It has no rows below its headings.")
    columns = [[row[index] for row in rows] for index in range(column_count)]
    return Spreadsheet(tuple(headings), heading_index + 1, columns, row_numbers, short_rows)


def _read_delimited_grid(path: Path, score_headings: HeadingScorer) -> Sequence[Sequence[Cell]]:
    from bs4 import UnicodeDammit

    # Use the byte-order mark, or else UTF-8, or else Excel's default on Western Windows.
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    lines = io.StringIO(strip_invisible_characters(str(text)), newline=None)

    def iter_rows(delimiter: str, *, strict: bool) -> Iterable[tuple[str, ...]]:
        lines.seek(0)
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict):
            yield tuple(map(intern, map(str.strip, row)))  # Interned, because most cells repeat.

    def score_delimiter(delimiter: str) -> tuple[int, ...]:
        with suppress(csv.Error):
            return _find_heading_row(iter_rows(delimiter, strict=False), score_headings)[0]
        return ()

    grid: list[tuple[str, ...]] = []
    try:
        grid.extend(iter_rows(max(",;\t|", key=score_delimiter), strict=True))
    except csv.Error as error:
        raise SourceError(f"Row {len(grid) + 1} has a quotation mark out of place ({error}).") from error
    return grid


def _read_worksheet_grid(path: Path, score_headings: HeadingScorer) -> Sequence[Sequence[Cell]]:
    grids = workbooks.read_visible_sheets(path, max_bytes=MAX_BYTES)
    scores = {title: _find_heading_row(grid, score_headings)[0] for title, grid in grids.items()}
    titles_with_files = [title for title, score in scores.items() if score[0]]
    if len(titles_with_files) > 1:
        raise SourceError(f"Sheets {' and '.join(titles_with_files)} each list images. Hide all but one.")
    return grids[max(scores, key=scores.__getitem__)] if grids else []


def write_csv(stream: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write `header` and `rows` as CSV, escaping formulas as `make_row_writer` does."""
    write_row = make_row_writer(stream)
    for row in chain([header], rows):
        write_row(row)


def make_row_writer(stream: TextIO) -> Callable[[Sequence[object]], None]:
    """Return a function that writes one CSV row to `stream`.

    Text that a spreadsheet would evaluate as a formula is prefixed with an apostrophe.
    """

    def write_row(row: Sequence[object]) -> None:
        # csv.writer quotes a carriage return only if its line terminator has one; `stream` adds its own.
        line = io.StringIO()
        csv.writer(line).writerow([_escape_formula(cell) if isinstance(cell, str) else cell for cell in row])
        stream.write(line.getvalue().removesuffix("\r\n") + "\n")

    return write_row


def _escape_formula(text: str) -> str:
    if re.fullmatch(r"[+-]?[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?", text):
        return text
    # In a locale whose list separator is a semicolon or tab, a cell can also start inside `text`.
    return re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])", r"\1'", text)
