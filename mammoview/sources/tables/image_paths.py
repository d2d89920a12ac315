"""Resolution of the image paths in a table, including Windows paths and those of relocated files."""

# Paths are strings: for a long table, constructing Path objects is slower than the system calls.
# ruff: noqa: PTH116, PTH118, PTH208

import os
import stat
import unicodedata
from contextlib import suppress
from pathlib import PureWindowsPath
from typing import NamedTuple

from mammoview.errors import SourceError
from mammoview.sources.entries import get_file_change_token
from mammoview.sources.tables.cells import InvalidCellError, cell_to_text, is_missing_value
from mammoview.sources.tables.headings import PLACEHOLDER_PATTERN
from mammoview.sources.tables.table_reader import TableReader
from mammoview.values import ProgressCallback

PROGRESS_INTERVAL_ROWS = 2000
MAX_MISSING_FILES = 100_000
"""Rows whose file is absent. It allows a partial download of a large collection."""
MAX_ROWS_WITHOUT_ANY_FILE = 1000
_MISSING_FILES_HINT = "Paths are relative to the table: move it, or correct them with --file-pattern."


class ImagePath(NamedTuple):
    """The resolved path of a row's image."""

    path: str
    """With the file system's spelling, or the expected path if the file does not exist."""
    raw_text: str
    change_token: str = ""
    """Empty if there is no such file."""
    is_directory: bool = False
    is_relocated: bool = False
    """The file was not at its absolute path, but was found under the table's directory."""
    is_absent_directory: bool = False
    """The file pattern names directories and this one does not exist, as in a partial download."""

    @property
    def name(self) -> str:
        """The image name, equal to `readers.get_image_name` of the path."""
        name = self.path.rpartition(os.sep)[2]
        stem, _, suffix = name.rpartition(".")
        return stem if stem and suffix and not suffix.isdigit() else name


def resolve_image_paths(table: TableReader, progress: ProgressCallback) -> list[ImagePath | None]:
    """Return each row's path, from its file column or `file_pattern`, or None for a rejected row.

    Raises SourceError if more than `MAX_MISSING_FILES` files are missing.
    """
    if "file" not in table and not table.mapping.file_pattern:
        headings = ", ".join(heading.text for heading in table.headings)
        table.layout_errors.append(
            "No column is headed 'file'. Say which names the images (--column HEADING=file), or how their "
            f"paths are made (--file-pattern). The headings: {headings}."
        )
        return [None] * len(table)
    resolver = _PathResolver(str(table.path.absolute().parent))
    paths: list[ImagePath | None] = []
    missing_rows: list[int] = []
    for row, raw_path in enumerate(_read_raw_paths(table)):
        if row % PROGRESS_INTERVAL_ROWS == 0:
            progress("Finding the images", row, len(table))
        try:
            if not raw_path:
                raise InvalidCellError("it is empty. Every row names its image.")
            paths.append(path := resolver.resolve_path(raw_path, table.sheet.row_numbers[row]))
            if not path.change_token:
                missing_rows.append(row)
        except InvalidCellError as error:
            table.reject_row(row, "file", error)
            paths.append(None)
        if len(missing_rows) > MAX_MISSING_FILES:
            raise SourceError(
                f"{table.path.name}: more than {MAX_MISSING_FILES:,} rows name a file that does not exist, "
                f"starting with row {table.sheet.row_numbers[missing_rows[0]]}. {_MISSING_FILES_HINT}"
            )
    existing_paths = [path for path in paths if path and path.change_token]
    if table.mapping.file_pattern and existing_paths and all(path.is_directory for path in existing_paths):
        return [path and path._replace(is_absent_directory=not path.change_token) for path in paths]
    if len(missing_rows) > MAX_ROWS_WITHOUT_ANY_FILE and not existing_paths:
        table.layout_errors.append(f"None of the {len(missing_rows):,} files exists. {_MISSING_FILES_HINT}")
    return paths


def _read_raw_paths(table: TableReader) -> list[str | None]:
    if not (pattern := table.mapping.file_pattern):
        return table.parse_column("file", lambda cell: cell_to_text(cell).strip('"'))
    parts = PLACEHOLDER_PATTERN.split(pattern)  # Alternating literal text and headings.
    headings = parts[1::2]
    if not headings:
        table.layout_errors.append("The file pattern needs a heading in braces, as in images/{id}.dcm.")
    columns = [table.sheet.columns[table.get_heading_index(heading)] for heading in headings]
    paths: list[str | None] = [None] * len(table)
    for row, cells in enumerate(zip(*columns, strict=True)):
        for heading, cell in zip(headings, cells, strict=True):
            try:
                if is_missing_value(cell):
                    raise InvalidCellError("it is empty, but the image's path is made from it.")
            except InvalidCellError as error:
                table.reject_row(row, heading, error)
                break
        else:
            parts[1::2] = map(cell_to_text, cells)
            paths[row] = "".join(parts)
    return paths


class _PathResolver:
    """Case-insensitive path lookup relative to a directory, with cached listings."""

    def __init__(self, directory: str) -> None:
        self._base_directory = os.path.join(directory, "")
        self._resolved_directories: dict[str, str | None] = {}
        self._listings: dict[str, dict[str, list[str]]] = {}
        self._relocated_paths: dict[str, tuple[str, int]] = {}

    def resolve_path(self, text: str, row_number: int) -> ImagePath:
        """Return the file that `text` names. Raises InvalidCellError if that is ambiguous."""
        posix_path = text.replace("\\", "/")
        is_absolute = posix_path[0] == "/" or posix_path[1:2] == ":"
        expected_path = (
            os.path.join(self._base_directory, posix_path)
            if is_absolute
            else self._base_directory + posix_path
        )
        match = self._find_existing(expected_path)
        is_relocated = is_absolute and not match
        if is_relocated:
            match = self._find_relocated(posix_path, row_number)
        if not match:
            return ImagePath(os.path.normpath(expected_path), text)
        path, status = match
        return ImagePath(
            path, text, get_file_change_token(status), stat.S_ISDIR(status.st_mode), is_relocated
        )

    def _find_relocated(self, posix_path: str, row_number: int) -> tuple[str, os.stat_result] | None:
        """Return the longest suffix of `posix_path` that exists under the base directory, with its status."""
        parts = PureWindowsPath(posix_path).parts
        for start in range(1, len(parts)):
            if match := self._find_existing(os.path.join(self._base_directory, *parts[start:])):
                # Otherwise p1\LCC.dcm and p2\LCC.dcm could both be taken for one LCC.dcm.
                first_path, first_row_number = self._relocated_paths.setdefault(
                    match[0], (_fold_case(posix_path), row_number)
                )
                if first_path != _fold_case(posix_path):
                    raise InvalidCellError(
                        f"it and row {first_row_number} name different images, but only one is here."
                    )
                return match
        return None

    def _find_existing(self, path: str) -> tuple[str, os.stat_result] | None:
        parent, name = os.path.split(path)
        if parent == path:
            return _stat_path(path, resolve=True)
        if parent not in self._resolved_directories:
            match = self._find_existing(parent)
            self._resolved_directories[parent] = match and os.path.join(match[0], "")
        if not (directory := self._resolved_directories[parent]):
            return None
        if match := _stat_path(directory + name, resolve=name in ("", ".", "..")):
            return match
        names = self._list_directory(directory).get(_fold_case(name), [])
        if len(names) > 1:
            raise InvalidCellError(f"{name!r} could be {' or '.join(sorted(names))}.")
        return _stat_path(directory + names[0], resolve=False) if names else None

    def _list_directory(self, directory: str) -> dict[str, list[str]]:
        if directory not in self._listings:
            listing = self._listings[directory] = {}
            with suppress(OSError):
                for name in os.listdir(directory):
                    listing.setdefault(_fold_case(name), []).append(name)
        return self._listings[directory]


def _stat_path(path: str, *, resolve: bool) -> tuple[str, os.stat_result] | None:
    """Return the path and status of the file, following links, or None if it does not exist.

    Windows matches names case-insensitively, so there the true spelling is always resolved.
    """
    try:
        status = os.lstat(path)
        if resolve or stat.S_ISLNK(status.st_mode) or os.name == "nt":
            return os.path.realpath(path), os.stat(path)
    except OSError, ValueError:
        return None
    return path, status


def _fold_case(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
