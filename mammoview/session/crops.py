"""Square thumbnails: cropping an image's pixels and fitting a VOI window to the tissue."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from mammoview.images.grayscale import apply_modality_transform, build_display_lut, enumerate_stored_values
from mammoview.values import WORKING_SPACING_MM, Array, Mask
from mammoview.values.geometry import Circle, Grid, Point
from mammoview.values.image import ImageHeader, Mammogram, VoiWindow

TISSUE_WINDOW_NAME = "Fitted to the tissue"
_MIN_GRAY_RANGE = 60
"""In 8-bit gray levels. It prevents uniform tissue from being stretched into noise."""
_SATURATION_LEVEL = 254
_SAMPLE_SIZE_PX = 128
_SCALE_BAR_LENGTHS_MM = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50)
_MAX_SCALE_BAR_FRACTION = 0.36
_MAX_ROI_WIDTH_PX = 100 / WORKING_SPACING_MM
"""In a wider view a single thumbnail pixel would greatly exaggerate a calcification."""
_MIN_REDUCTION_TO_RESTORE = 1.3
"""Below this downsampling factor, averaging leaves a calcification most of its contrast."""
_CALCIFICATION_SIGMAS_MM = (0.07, 0.3)
"""Of the difference of Gaussians that responds to calcifications."""
_MIN_PEAK_DEVIATIONS = 6
"""In robust standard deviations of that response, so that noise is never displayed as a calcification."""

GrayRange = tuple[float, float]
"""The 8-bit levels of the default window that map to black and white, independent of resolution."""


@dataclass(frozen=True)
class CropBox:
    """A square on the working grid, given by its top left pixel and width. It may exceed the image."""

    left: int
    top: int
    width: int

    @classmethod
    def from_circle(cls, circle: Circle, width: int) -> CropBox:
        """Return the box of `width` pixels centered on `circle`."""
        return cls(round(circle.x + 0.5 - width / 2), round(circle.y + 0.5 - width / 2), width)

    @classmethod
    def from_nonzero_pixels(cls, pixels: Array) -> CropBox:
        """Return the smallest box centered on the nonzero pixels that contains them all."""
        left, top, columns, rows = cv2.boundingRect(pixels)
        width = max(columns, rows, 1)
        return cls(left - (width - columns) // 2, top - (width - rows) // 2, width)


def choose_scale_bar_length(max_length_mm: float) -> float:
    """Return the longest round length in millimeters that does not exceed `max_length_mm`."""
    return max(
        (length for length in _SCALE_BAR_LENGTHS_MM if length <= max_length_mm),
        default=_SCALE_BAR_LENGTHS_MM[0],
    )


@dataclass(frozen=True)
class ScaleBar:
    """A scale bar to draw on a thumbnail."""

    length_mm: float
    width_fraction: float
    """Its length as a fraction of the thumbnail's width."""
    is_assumed: bool
    """Whether the image's pixel spacing was assumed."""

    @classmethod
    def from_crop_width(cls, width_mm: float, *, is_assumed: bool) -> ScaleBar:
        """Return the bar of a thumbnail that is `width_mm` wide."""
        length_mm = choose_scale_bar_length(_MAX_SCALE_BAR_FRACTION * width_mm)
        return cls(length_mm, length_mm / width_mm, is_assumed)


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """A rendered crop and the circles to draw on it."""

    pixels: Array
    """A square uint8 array."""
    circles: tuple[Circle, ...]
    """In fractions of the thumbnail's width."""
    gray_range: GrayRange
    scale_bar: ScaleBar | None = None
    """Present on the query's ROI, and on each match that is not at the gallery's common scale."""


@dataclass(frozen=True, eq=False)
class ImagePatch:
    """Upright pixels of all or part of an image, with their position on its working grid."""

    mammogram: Mammogram
    scale_factors: Point = (1.0, 1.0)
    """The size of a patch pixel in working pixels, as (x, y)."""
    origin: Point = (-0.5, -0.5)
    breast_mask: Mask | None = None
    """On the working grid, for unmasked pixels: a label outside the breast may identify the patient."""

    @classmethod
    def from_working_pixels(cls, pixels: Array) -> ImagePatch:
        """Return a patch of a whole working image."""
        return cls(Mammogram(ImageHeader(""), pixels))

    @classmethod
    def from_mammogram(cls, mammogram: Mammogram, grid: Grid, breast: Mask) -> ImagePatch:
        """Return a full-resolution patch of the whole image, masked by `breast` when rendered."""
        return cls(
            replace(mammogram, pixels=grid.orientation.apply_to_array(mammogram.pixels)),
            grid.scale_factors,
            breast_mask=breast,
        )

    def compute_gray_range(self, crop_box: CropBox) -> GrayRange:
        """Return the gray range of the tissue in `crop_box`, from a subsample."""
        return compute_tissue_gray_range(
            self._extract_display_pixels(crop_box, build_display_lut(self.mammogram), _SAMPLE_SIZE_PX)
        )

    def render_thumbnail(
        self,
        crop_box: CropBox,
        size_px: int,
        gray_range: GrayRange,
        circles: tuple[Circle, ...],
        *,
        mirror: bool,
    ) -> Thumbnail:
        """Render `crop_box` at `size_px` pixels square. `circles` are on the working grid."""
        grayscale = self._extract_display_pixels(
            crop_box, build_display_lut(self.mammogram, fit_voi_window(self.mammogram, gray_range))
        )
        interpolation = cv2.INTER_AREA if len(grayscale) > size_px else cv2.INTER_CUBIC
        pixels = cv2.resize(grayscale, (size_px, size_px), interpolation=interpolation)
        spacing_mm = crop_box.width * WORKING_SPACING_MM / len(grayscale)
        if len(grayscale) > _MIN_REDUCTION_TO_RESTORE * size_px and crop_box.width <= _MAX_ROI_WIDTH_PX:
            _restore_calcifications(pixels, grayscale, spacing_mm)
        left, top, width = crop_box.left - 0.5, crop_box.top - 0.5, crop_box.width
        relative_circles = [
            ((circle.x - left) / width, (circle.y - top) / width, circle.radius / width) for circle in circles
        ]
        return Thumbnail(
            cv2.flip(pixels, 1) if mirror else pixels,
            tuple(Circle(1 - x if mirror else x, y, radius) for x, y, radius in relative_circles),
            gray_range,
        )

    def _extract_display_pixels(self, crop_box: CropBox, lut: Array, sample_size: int | None = None) -> Array:
        """Return `crop_box` through `lut`, black outside the image, subsampled to about `sample_size`
        rows.
        """
        offset = np.subtract((crop_box.left - 0.5, crop_box.top - 0.5), self.origin)
        left, top = np.rint(offset / self.scale_factors).astype(int).tolist()
        columns, rows = (max(round(crop_box.width / scale), 1) for scale in self.scale_factors)
        step = max(rows // sample_size, 1) if sample_size else 1
        pixels = self.mammogram.pixels
        grayscale = _extract_padded_box(pixels, left, top, columns, rows, lut, step)
        if self.breast_mask is not None:
            mask_lut = np.array([0, 255], np.uint8)
            mask = _extract_padded_box(
                self.breast_mask, crop_box.left, crop_box.top, crop_box.width, crop_box.width, mask_lut
            )
            grayscale &= cv2.resize(mask, grayscale.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        return grayscale


def _restore_calcifications(pixels: Array, grayscale: Array, spacing_mm: float) -> None:
    """Raise each of `pixels`, the area average of `grayscale`, to the value of a calcification within it.

    Averaging blurs a calcification that is smaller than a thumbnail pixel into its background.
    """
    is_tissue = grayscale > 0
    fine, coarse = (
        cv2.GaussianBlur(grayscale.astype(np.float32), (0, 0), sigma_mm / spacing_mm)
        for sigma_mm in _CALCIFICATION_SIGMAS_MM
    )
    if not (samples := (fine - coarse)[::3, ::3][is_tissue[::3, ::3]]).size:
        return
    deviation = max(1.48 * float(np.median(np.abs(samples))), 1)
    is_maximum = fine >= cv2.dilate(fine, np.ones((3, 3)))
    rows, columns = np.nonzero(is_maximum & (fine - coarse > _MIN_PEAK_DEVIATIONS * deviation))
    indices = rows * len(pixels) // grayscale.shape[0], columns * len(pixels) // grayscale.shape[1]
    np.maximum.at(pixels, indices, grayscale[rows, columns])


def compute_tissue_gray_range(grayscale: Array) -> GrayRange:
    """Return the range from the darkest tissue to slightly above the brightest, excluding metal.

    Large metal objects are saturated. Small ones are far brighter than tissue and cover under 3% of the crop.
    """
    tissue = grayscale[grayscale > 0]
    unsaturated = tissue[tissue < _SATURATION_LEVEL]
    tissue = unsaturated if 2 * unsaturated.size > tissue.size else tissue
    if not tissue.size:
        return 1, _SATURATION_LEVEL
    low, percentile_97, brightest = np.percentile(tissue, (2, 97, 99.9)).tolist()
    high = min(brightest, percentile_97 + max(percentile_97 - low, _MIN_GRAY_RANGE) / 2)
    padding = max(_MIN_GRAY_RANGE - (high - low), 0) / 2
    low, high = low - padding, high + padding
    return max(low - 0.07 * (high - low), 1), min(high + 0.1 * (high - low), _SATURATION_LEVEL)


def fit_voi_window(mammogram: Mammogram, gray_range: GrayRange) -> VoiWindow:
    """Return the linear window over the modality values that the default window maps into `gray_range`."""
    lut = build_display_lut(mammogram)
    stored_values = enumerate_stored_values(mammogram.pixels.dtype)[
        (lut >= gray_range[0]) & (lut <= gray_range[1])
    ]
    if stored_values.size < 2:
        return replace(mammogram.grayscale.windows[0], name=TISSUE_WINDOW_NAME)
    values = apply_modality_transform(stored_values, mammogram.grayscale)
    return VoiWindow(TISSUE_WINDOW_NAME, float(values.min() + values.max()) / 2, float(np.ptp(values)))


def _extract_padded_box(
    pixels: Array, left: int, top: int, columns: int, rows: int, lut: Array, step: int = 1
) -> Array:
    """Return a box of `pixels`, zero-padded outside the array and mapped through `lut` by bit pattern."""
    overlap = pixels[max(top, 0) : max(top + rows, 0) : step, max(left, 0) : max(left + columns, 0) : step]
    box = np.zeros((-(-rows // step), -(-columns // step)), np.uint8)
    target = box[max(-top, 0) // step :, max(-left, 0) // step :][: overlap.shape[0], : overlap.shape[1]]
    target[:] = lut[overlap.view(f"u{overlap.itemsize}")]
    return box
