"""Reading of Excel workbooks, with cell values as a spreadsheet displays them."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from pathlib import Path
from sys import intern
from typing import Any

from mammoview.errors import SourceError
from mammoview.sources.tables.cells import UNEVALUATED_FORMULA, Cell, strip_invisible_characters

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")
MAX_CELLS = 20_000_000
# calamine reads values ten times as fast as openpyxl, but exposes neither formats nor formulas. Those apply
# to whole columns, so openpyxl reads only the first rows of a long sheet.
_MAX_STYLED_ROWS = 2000
# A sheet's XML takes about five times the bytes of the same table as CSV.
_MAX_EXPANSION_RATIO = 5


def read_visible_sheets(path: Path, *, max_bytes: int) -> dict[str, list[list[Cell]]]:
    """Return each visible sheet's rows, starting at cell A1, by title.

    Formulas give their stored results. `max_bytes` limits the size of the equivalent CSV file.
    """
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with _translate_workbook_errors():
        styled_cells = {} if path.suffix.lower() == ".xls" else _read_styled_cells(path, max_bytes)
        with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            return {
                sheet.name: _read_sheet_grid(
                    workbook.get_sheet_by_name(sheet.name, load_merged_cells=True),
                    styled_cells.get(sheet.name, []),
                )
                for sheet in workbook.sheets_metadata
                if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            }


def _read_styled_cells(path: Path, max_bytes: int) -> dict[str, list[Any]]:
    """Return the formula and number cells in each sheet's first rows.

    Size limits are validated here, before any sheet is read completely.
    """
    from openpyxl import load_workbook

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > max_bytes * _MAX_EXPANSION_RATIO:
            raise SourceError(f"It unpacks to more than {max_bytes * _MAX_EXPANSION_RATIO // 10**6:,} MB.")
    styled_cells = {}
    with (
        warnings.catch_warnings(action="ignore"),  # openpyxl warns of unsupported styles and extensions.
        closing(load_workbook(path, read_only=True, keep_links=False)) as workbook,
    ):
        for sheet in (sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"):
            if (sheet.max_row or 0) * (sheet.max_column or 0) > MAX_CELLS:
                raise SourceError(f"Sheet {sheet.title} has more than {MAX_CELLS:,} cells.")
            sheet.reset_dimensions()  # Some programs understate the dimensions.
            cells = (cell for row in sheet.iter_rows(max_row=_MAX_STYLED_ROWS) for cell in row)
            styled_cells[sheet.title] = [
                cell for cell in cells if cell.value is not None and cell.data_type in "fn"
            ]
    return styled_cells


def _read_sheet_grid(sheet: Any, styled_cells: list[Any]) -> list[list[Cell]]:
    grid: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    padded_widths: dict[int, int] = {}
    for cell in styled_cells:
        row, column = cell.row - 1, cell.column - 1
        if cell.data_type == "f":
            grid += ([] for _ in range(row + 1 - len(grid)))
            grid[row] += [None] * (column + 1 - len(grid[row]))
            if grid[row][column] is None:
                grid[row][column] = UNEVALUATED_FORMULA
        if re.fullmatch("00+", cell.number_format):  # An identifier shown with leading zeros.
            padded_widths[column] = len(cell.number_format)
    for values in grid:
        values[:] = [value if type(value) is float else _value_to_cell(value) for value in values]
        for column, width in padded_widths.items():
            if column < len(values) and type(values[column]) is float:
                values[column] = f"{values[column]:0{width}.15g}"
    # Copy a vertically merged value to each of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for values in grid[top + 1 : bottom + 1]:
            values[left : left + 1] = grid[top][left : left + 1]
    return grid


def _value_to_cell(value: Any) -> Cell:
    if value is None:
        return ""
    if type(value) is str:
        return intern((value if value.isascii() else strip_invisible_characters(value)).strip())
    if type(value) is int:
        return float(value)
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    return str(getattr(value, "value", value))  # An error value, such as #REF!, has its text in `value`.


@contextmanager
def _translate_workbook_errors() -> Iterator[None]:
    try:
        yield
    except SourceError, PermissionError, MemoryError:
        raise
    except Exception as error:  # Both libraries propagate arbitrary zip and XML errors.
        raise SourceError("It is damaged, protected by a password, or not a workbook.") from error
