"""Rendering of gallery thumbnails: ROI crops at a common scale where the lesion fits, or whole images."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from mammoview.deidentification.pixels import Redaction
from mammoview.errors import LibraryError
from mammoview.session.crops import CropBox, GrayRange, ImagePatch, ScaleBar, Thumbnail
from mammoview.session.formatting import is_scale_assumed
from mammoview.session.search.crop_widths import compute_covering_width, compute_thumbnail_width
from mammoview.session.search.gallery import MIN_WINDOWING_WIDTH_PX, Gallery
from mammoview.values import WORKING_SPACING_MM, ProgressCallback
from mammoview.values.cases import Case
from mammoview.values.geometry import Circle, Shape
from mammoview.values.image import Mammogram
from mammoview.values.search import Match

CROP_WIDTH_RANGE_MM = (4, 160)
"""The minimum and maximum crop width when zooming."""
ZOOM_STEP = math.sqrt(2)
_MIN_SPANNING_FRACTION = 0.9
"""A circle that spans this much of a crop case locates nothing, and would cross the lesion."""
_THREAD_COUNT = 3
"""A crop at 0.05 mm takes about 10 ms, mostly for decoding, which runs in parallel."""


@dataclass(eq=False)
class GalleryThumbnails:
    """A gallery's thumbnails at one zoom level and size, rendered on demand on a worker."""

    gallery: Gallery
    mammogram: Mammogram
    """The query image at full resolution."""
    size_px: int
    """The side length in device pixels."""
    zoom_level: int = 0
    """The number of `ZOOM_STEP` factors by which every crop's width is divided."""
    is_exported: bool = False
    """Whether to redact burned-in text, which libraries built by 0.2.0 may contain."""
    query_thumbnail: Thumbnail | None = field(default=None, init=False)
    _thumbnails: dict[tuple[Path, str, Circle | None], Thumbnail] = field(default_factory=dict, init=False)

    def _apply_zoom(self, width: int) -> int:
        return round(width / ZOOM_STEP**self.zoom_level)

    @property
    def width_mm(self) -> float | None:
        """The common width of the crops, or None for whole images."""
        return self._apply_zoom(self.gallery.crop_width) * WORKING_SPACING_MM or None

    def for_export(self, size_px: int) -> GalleryThumbnails:
        """Return an empty set that renders redacted thumbnails of `size_px` pixels."""
        return replace(self, size_px=size_px, is_exported=True)

    def with_zoom_steps(self, steps: int) -> GalleryThumbnails:
        """Return an empty set zoomed in by `steps`, or `self` if that exceeds `CROP_WIDTH_RANGE_MM`."""
        zoomed = replace(self, zoom_level=self.zoom_level + steps)
        width_mm = zoomed.width_mm or 0
        return (
            zoomed
            if width_mm
            and (width_mm >= CROP_WIDTH_RANGE_MM[0] if steps > 0 else width_mm <= CROP_WIDTH_RANGE_MM[1])
            else self
        )

    def get_thumbnail(self, match: Match) -> Thumbnail | None:
        """Return the thumbnail of `match`, or None if it has not been rendered."""
        return self._thumbnails.get((match.library, match.case.digest, match.circle))

    def render_matches(self, matches: Sequence[Match], progress: ProgressCallback) -> None:
        """Render the thumbnails of the query and `matches`.

        Raises `LibraryError` for a damaged image, after rendering the others.
        """
        last_error, executor = None, ThreadPoolExecutor(_THREAD_COUNT)
        try:
            futures = [
                executor.submit(self.render_case, match.library, match.case, match.circle)
                for match in matches
            ]
            self.query_thumbnail = self.query_thumbnail or self._render_query()
            for rendered_count, future in enumerate(futures):
                progress("Drawing the matches", rendered_count, len(matches))
                try:
                    future.result()
                except LibraryError as error:
                    last_error = error
        finally:
            executor.shutdown(cancel_futures=True)
        if last_error:
            raise last_error

    def render_case(self, library_path: Path, case: Case, circle: Circle | None) -> Thumbnail:
        """Return the cached thumbnail of `circle` on `case`, or of the whole image, rendering it if
        needed.
        """
        key = library_path, case.digest, circle
        if key not in self._thumbnails:
            self._thumbnails[key] = (
                self._render_case_roi(library_path, case, circle)
                if self.gallery.crop_width and circle
                else self._render_whole_image(
                    self._get_displayed_patch(library_path, case, None),
                    tuple(lesion.circle for lesion in case.diagnosis.lesions if lesion.circle),
                    mirror=case.mirrored,
                )
            )
        return self._thumbnails[key]

    def _render_case_roi(self, library_path: Path, case: Case, circle: Circle) -> Thumbnail:
        crop_shape = self.gallery.get_crop_shape(library_path, case)
        width = compute_thumbnail_width(self.gallery.crop_width, circle, crop_shape)
        # A zoomed-in patch is read separately: a library may have full resolution only near the lesion.
        thumbnail = self._render_roi(
            self._get_displayed_patch(library_path, case, circle, self._apply_zoom(width)),
            circle,
            width,
            _fit_gray_range(self.gallery.get_patch(library_path, case, circle, width), circle, width),
            crop_shape,
            mirror=case.mirrored,
        )
        if width == self.gallery.crop_width:
            return thumbnail
        return self._add_scale_bar(thumbnail, width, is_assumed=is_scale_assumed(case))

    def _get_displayed_patch(
        self, library_path: Path, case: Case, circle: Circle | None, width: int = 0
    ) -> ImagePatch:
        patch = self.gallery.get_patch(library_path, case, circle, width)
        return self._redact_patch(patch, library_path, case) if self.is_exported else patch

    def _redact_patch(self, patch: ImagePatch, library_path: Path, case: Case) -> ImagePatch:
        """Redact text that is detected on the whole image, since a patch may hold too few letters."""
        whole_image = self.gallery.library_set.libraries[library_path].store.read_anatomy(case.digest).pixels
        redaction = Redaction.from_working_pixels(whole_image)
        return replace(
            patch, mammogram=redaction.apply_to_crop(patch.mammogram, patch.scale_factors, patch.origin)
        )

    def _render_query(self) -> Thumbnail:
        request, region = self.gallery.request, self.gallery.result.region
        anatomy, mirror = request.segmentation.anatomy, request.image.header.mirrored
        mammogram = self.mammogram
        if self.is_exported:
            redaction = Redaction.from_working_image(request.image)
            anatomy = redaction.apply_to_anatomy(anatomy, request.image.pixels)
            mammogram = redaction.apply_to_mammogram(mammogram)
        if self.gallery.crop_width and region:
            patch = ImagePatch.from_mammogram(mammogram, request.image.grid, anatomy.breast)
            crop_shape = anatomy.pixels.shape if anatomy.extent == "crop" else None
            width = compute_thumbnail_width(self.gallery.crop_width, region, crop_shape)
            thumbnail = self._render_roi(
                patch, region, width, _fit_gray_range(patch, region, width), crop_shape, mirror=mirror
            )
            return self._add_scale_bar(thumbnail, width, is_assumed=request.image.header.spacing_mm is None)
        return self._render_whole_image(ImagePatch.from_working_pixels(anatomy.pixels), (), mirror=mirror)

    def _render_roi(
        self,
        patch: ImagePatch,
        circle: Circle,
        width: int,
        gray_range: GrayRange,
        crop_shape: Shape | None,
        *,
        mirror: bool,
    ) -> Thumbnail:
        """Render the unzoomed `width` around `circle`, omitting a circle that spans a whole crop case."""
        spans_crop = crop_shape and (
            2 * circle.radius >= _MIN_SPANNING_FRACTION * compute_covering_width(circle, crop_shape)
        )
        crop_box = CropBox.from_circle(circle, max(self._apply_zoom(width), 1))
        return patch.render_thumbnail(
            crop_box, self.size_px, gray_range, () if spans_crop else (circle,), mirror=mirror
        )

    def _add_scale_bar(self, thumbnail: Thumbnail, width: int, *, is_assumed: bool) -> Thumbnail:
        width_mm = max(self._apply_zoom(width), 1) * WORKING_SPACING_MM
        return replace(thumbnail, scale_bar=ScaleBar.from_crop_width(width_mm, is_assumed=is_assumed))

    def _render_whole_image(
        self, patch: ImagePatch, circles: tuple[Circle, ...], *, mirror: bool
    ) -> Thumbnail:
        crop_box = CropBox.from_nonzero_pixels(patch.mammogram.pixels)
        return patch.render_thumbnail(
            crop_box, self.size_px, patch.compute_gray_range(crop_box), circles, mirror=mirror
        )


def _fit_gray_range(patch: ImagePatch, circle: Circle, width: int) -> GrayRange:
    return patch.compute_gray_range(CropBox.from_circle(circle, max(width, MIN_WINDOWING_WIDTH_PX)))
