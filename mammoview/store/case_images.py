"""A case's stored pixels as a displayable image: the full image or a crop."""

from dataclasses import dataclass, replace

import numpy as np

from mammoview.store.tiles import TiledImage, TileLayout, circle_to_stored_box
from mammoview.values import WORKING_SPACING_MM, Array
from mammoview.values.cases import Case
from mammoview.values.geometry import Circle, Grid, Point
from mammoview.values.image import GrayscaleTransform, ImageHeader, Mammogram

_WORKING_PIXEL_SPACING = (WORKING_SPACING_MM, WORKING_SPACING_MM)


@dataclass(frozen=True, eq=False)
class CaseImage:
    """A library's copy of an image or of a crop, with the pixels outside the breast blanked."""

    mammogram: Mammogram
    """Has the source's VOI windows. A crop is upright; a full image has its file's orientation."""
    grid: Grid
    """Maps the full image's stored pixels to the working grid, on which circles are defined."""
    is_full_resolution: bool
    """False if the library has only the 8-bit working image at 0.2 mm."""
    origin: Point = (-0.5, -0.5)
    """Working-grid position of the outer corner of the upright image's first pixel."""

    def point_to_upright(self, point: Point) -> Point:
        """Convert an (x, y) working-grid point to upright pixel coordinates of this image."""
        (x, y), (scale_x, scale_y) = point, self.grid.scale_factors
        return (x - self.origin[0]) / scale_x - 0.5, (y - self.origin[1]) / scale_y - 0.5


def build_full_image(case: Case, pixels: Array, layout: TileLayout | None) -> CaseImage:
    """Return the full image of `case`.

    `pixels` are stored pixels described by `layout`, or the working image if `layout` is None.
    """
    grid = layout.grid if layout else Grid(pixels.shape, pixels.shape)
    spacing_mm = layout.spacing_mm if layout else _WORKING_PIXEL_SPACING
    header = _build_header(case, pixels, spacing_mm, lossy=bool(layout and layout.is_lossy))
    mammogram = Mammogram(
        header, pixels, grid.orientation, case.digest, layout.grayscale if layout else GrayscaleTransform()
    )
    return CaseImage(mammogram, grid, layout is not None)


def crop_tiled_image(case: Case, tiled_image: TiledImage, circle: Circle) -> CaseImage:
    """Return the upright, full-resolution bounding square of a working-grid `circle`."""
    layout, grid = tiled_image.layout, tiled_image.layout.grid
    top, left, bottom, right = box = circle_to_stored_box(circle, grid)
    pixels = np.ascontiguousarray(grid.orientation.apply_to_array(tiled_image.read_pixels(box)))
    corners = (
        grid.point_to_working((left - 0.5, top - 0.5)),
        grid.point_to_working((right - 0.5, bottom - 0.5)),
    )
    x, y = map(min, zip(*corners, strict=True))
    row_spacing, column_spacing = layout.spacing_mm
    header = _build_header(
        case,
        pixels,
        (column_spacing, row_spacing) if grid.orientation.transpose else (row_spacing, column_spacing),
        lossy=layout.is_lossy,
    )
    return CaseImage(Mammogram(header, pixels, grayscale=layout.grayscale), grid, True, (x, y))


def crop_working_image(case: Case, working_pixels: Array, circle: Circle) -> CaseImage:
    """Return the bounding square of `circle` from the working image, padded with zeros."""
    grid = Grid(working_pixels.shape, working_pixels.shape)
    top, left, bottom, right = circle_to_stored_box(circle, grid)
    pixels = np.zeros((bottom - top, right - left), np.uint8)
    overlap = working_pixels[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
    pixels[max(-top, 0) :, max(-left, 0) :][: overlap.shape[0], : overlap.shape[1]] = overlap
    mammogram = Mammogram(_build_header(case, pixels, _WORKING_PIXEL_SPACING, lossy=False), pixels)
    return CaseImage(mammogram, grid, False, (left - 0.5, top - 0.5))


def _build_header(case: Case, pixels: Array, spacing_mm: tuple[float, float], *, lossy: bool) -> ImageHeader:
    """Return the header of a case image. `spacing_mm` is (row spacing, column spacing).

    The spacing is marked as assumed, which disables measurement, unless the source stated it.
    """
    row_spacing, column_spacing = spacing_mm
    header = ImageHeader(
        case.caption,
        side=case.side,
        view=case.view,
        patient_id=case.patient,
        study_uid=case.exam or None,
        synthetic=case.synthetic,
        mirrored=case.mirrored,
        is_lossy=lossy,
        shape=pixels.shape,
        extent=case.extent,
    )
    if case.scale != "stated":
        return replace(header, assumed_spacing_mm=column_spacing, pixel_aspect=row_spacing / column_spacing)
    return replace(
        header,
        spacing_mm=column_spacing,
        row_spacing_mm=None if row_spacing == column_spacing else row_spacing,
        spacing_calibration="library scale",
    )
