"""A search result with the common crop width and the pixel data of its matches."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mammoview.session.crops import ImagePatch
from mammoview.session.libraries.library_set import LibrarySet
from mammoview.session.search.crop_widths import compute_common_width, compute_thumbnail_width
from mammoview.session.studies.analysis import SearchRequest
from mammoview.values import WORKING_SPACING_MM, ProgressCallback
from mammoview.values.cases import Case
from mammoview.values.geometry import Circle, Shape
from mammoview.values.search import Match, SearchResult

MIN_WINDOWING_WIDTH_PX = round(24 / WORKING_SPACING_MM)
"""The VOI window is fitted to at least this width, so that it also suits the surrounding tissue."""
_PATCH_RADIUS_STEP_PX = 16
"""In working pixels. Rounding the radius lets nearby ROIs share cached patches."""


class Gallery:
    """A search request and its result, with the crop width that thumbnails share where their lesion fits."""

    def __init__(self, library_set: LibrarySet, request: SearchRequest, result: SearchResult) -> None:
        self.library_set, self.request, self.result = library_set, request, result
        self.crop_width = compute_common_width(result, request.segmentation.region.mask)
        """In working pixels. It is 0 for a whole-image search."""

    def get_crop_shape(self, library_path: Path, case: Case) -> Shape | None:
        """Return the working shape of a crop case, or None if `case` shows a breast."""
        if case.extent != "crop":
            return None
        rows, columns = self.get_patch(library_path, case, None).mammogram.pixels.shape
        return rows, columns

    def get_patch(self, library_path: Path, case: Case, circle: Circle | None, width: int = 0) -> ImagePatch:
        """Return a patch around `circle` that covers `width` working pixels and the smallest windowing area.

        Returns the whole image if `circle` is None or the search was for a whole image.
        """
        radius = _PATCH_RADIUS_STEP_PX * math.ceil(
            (max(width, MIN_WINDOWING_WIDTH_PX) / 2 + 1) / _PATCH_RADIUS_STEP_PX
        )
        patch_circle = replace(circle, radius=radius) if circle and self.crop_width else None
        return self.library_set.get_patch(library_path, case.digest, patch_circle)

    def prefetch_patches(self, matches: Sequence[Match], progress: ProgressCallback) -> None:
        """Read the patches of `matches` into the cache. Reading dominates the rendering time."""
        for read_count, match in enumerate(matches):
            progress("Reading the matches", read_count, len(matches))
            crop_shape = self.get_crop_shape(match.library, match.case)
            width = compute_thumbnail_width(self.crop_width, match.circle, crop_shape) if match.circle else 0
            self.get_patch(match.library, match.case, match.circle, width)
