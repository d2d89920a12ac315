"""Conversion of a table of regions to queries on a library's images."""

from collections import defaultdict
from collections.abc import Iterable

from mammoview.errors import LibraryError, SourceError
from mammoview.library.case_names import CaseNameIndex
from mammoview.search.library import Library
from mammoview.sources.tables.point_table import QueryRow
from mammoview.values.search import SeedRoi


def group_rois_by_case(
    library: Library, regions: Iterable[QueryRow]
) -> tuple[dict[int, list[SeedRoi]], list[str]]:
    """Return the ROIs by case index, and a warning for each unusable row.

    Rows name images of the library, with coordinates on the working grid. Raises `SourceError` if no row is
    usable.
    """
    name_index = CaseNameIndex(library.store)
    rois, row_warnings = defaultdict(list), []
    for row in regions:
        cases = library.store.get_case_indices(case.digest for case in name_index.find_cases(row.path.name))
        if cause := _get_row_error(library, cases, row):
            row_warnings.append(f"Row {row.row_number} ({row.path.name}) is not used: {cause}.")
        elif row.seed:
            rois[cases[0]].append(SeedRoi(row.seed, row.radius))
    if not rois:
        raise SourceError(" ".join(["None of the regions can be used.", *row_warnings[:3]]))
    return rois, row_warnings


def _get_row_error(library: Library, cases: list[int], row: QueryRow) -> str | None:
    if len(cases) != 1:
        return f"{'several images have' if cases else 'no image has'} that name in this library"
    if row.seed is None:
        return "it needs x and y"
    try:
        rows, columns = library.read_anatomy(library.cases[cases[0]]).pixels.shape
    except LibraryError:
        return "its stored image is damaged"
    x, y = row.seed
    if not (-0.5 <= x < columns - 0.5 and -0.5 <= y < rows - 0.5):
        return f"its point ({x:g}, {y:g}) lies outside the image of {columns} x {rows} pixels"
    return None
