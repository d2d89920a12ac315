"""The per-image stage of a library build, run in a worker: segmentation, redaction, features and tiles."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mammoview import pipeline
from mammoview.deidentification.pixels import REVIEW_REASON, Redaction
from mammoview.errors import ImageError, MammoviewError, RegionError, SourceError, is_out_of_memory
from mammoview.images.grayscale import build_display_lut, enumerate_stored_values
from mammoview.images.lesion_crops import to_lesion_crop
from mammoview.images.pixel_spacing import get_pixel_spacing
from mammoview.images.working_image import to_working_image
from mammoview.library import feature_tables
from mammoview.library.labels.merging import transform_circles
from mammoview.library.patients.fingerprints import compute_fingerprint
from mammoview.models.registry import DEFAULT_MODEL, ImageModel
from mammoview.segmentation.masks import circle_to_mask
from mammoview.sources.entries import get_located_diagnosis
from mammoview.store import compute_case_key, pack_anatomy
from mammoview.store.provenance import TileCoverage
from mammoview.store.tiles import TiledImage, TileLayout
from mammoview.values import WORKING_SPACING_MM, Array, ArrayTable, Mask
from mammoview.values.cases import CaseSpacingSource, Diagnosis, Lesion, SourceEntry
from mammoview.values.geometry import Circle, Grid, Shape
from mammoview.values.image import ImageHeader, Mammogram, WorkingImage
from mammoview.values.segmentation import Anatomy

# Limits the restored area, so that a mistyped radius cannot restore burned-in labels.
_MAX_RESTORED_RADIUS_PX = 25 / WORKING_SPACING_MM
_LESION_CONTEXT_PX = 25 / WORKING_SPACING_MM
"""The margin around a lesion's circle that is stored at full resolution."""


@dataclass(frozen=True, eq=False)
class AnalysisJob:
    """The picklable input of `run_analysis_job`."""

    entry: SourceEntry
    tile_coverage: TileCoverage
    model: ImageModel
    stored_keys: Collection[tuple[str, Shape | None]] = ()
    """(case key, shape) of stored cases that may be this image. On a match, analysis is skipped."""


@dataclass(frozen=True, eq=False)
class AnalyzedImage:
    """Everything that a library stores for one image."""

    header: ImageHeader
    digest: str
    grid: Grid
    diagnosis: Diagnosis
    """Lesion circles are on the working grid."""
    notes: tuple[str, ...] = ()
    packed_anatomy: Array | None = None
    """None if the image is already stored with these circles. Later fields are then empty too."""
    tables: Mapping[tuple[str, str], ArrayTable] = field(default_factory=dict)
    fingerprint: bytes = b""
    quality_warnings: tuple[str, ...] = ()
    """Warnings about the breast and pectoral outlines."""
    has_manual_outline: bool = False
    tiles: TiledImage | None = None

    @property
    def spacing_source(self) -> CaseSpacingSource:
        """Whether the working grid was derived from the header's pixel spacing ("stated") or not."""
        columns = self.grid.orientation.get_oriented_shape(self.grid.shape)[1]
        expected_columns = self.grid.stored_shape[1] * (self.header.spacing_mm or 0) / WORKING_SPACING_MM
        return "stated" if abs(expected_columns - columns) < 1 else "assumed"

    @property
    def size_bytes(self) -> int:
        """The size of the packed anatomy and tiles."""
        return (0 if self.packed_anatomy is None else self.packed_anatomy.size) + (
            self.tiles.content.size if self.tiles else 0
        )


def read_entry_image(entry: SourceEntry) -> Mammogram:
    """Decode the image of `entry`, with the entry's extent."""
    mammogram = entry.read_image()
    return to_lesion_crop(mammogram) if entry.extent == "crop" else mammogram


def run_analysis_job(job: AnalysisJob) -> AnalyzedImage | str:
    """Read and analyze the job's entry. Return the analysis, or the reason why it was rejected."""
    try:
        mammogram = read_entry_image(job.entry)
        image = to_working_image(mammogram)
        diagnosis = transform_circles(
            get_located_diagnosis(job.entry, mammogram), image.grid.circle_to_working
        )
        return analyze_image(
            image,
            diagnosis,
            mammogram=mammogram,
            tile_coverage=job.tile_coverage,
            model=job.model,
            stored_keys=job.stored_keys,
        )
    except (ImageError, RegionError, SourceError) as error:
        return str(error)
    except MammoviewError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            return "there was not enough memory to analyse it"
        # One bad image must not abort a long build. The message is omitted: it may hold patient data.
        return f"its analysis failed unexpectedly ({type(error).__name__})"


def analyze_image(
    image: WorkingImage,
    diagnosis: Diagnosis,
    anatomy: Anatomy | None = None,
    *,
    mammogram: Mammogram | None = None,
    tile_coverage: TileCoverage = "breast",
    model: ImageModel = DEFAULT_MODEL,
    stored_keys: Collection[tuple[str, Shape | None]] = (),
) -> AnalyzedImage:
    """Segment `image`, mask burned-in text, and compute its feature tables and fingerprint.

    The circles of `diagnosis` are on the working grid. `anatomy` is the outline that a reader saw and may
    have corrected. Tiles are built only if `mammogram` is given. Raise ImageError for a FOR PROCESSING image,
    or if the header declares burned-in text that is not detected.
    """
    if image.header.is_for_processing:
        raise ImageError("it is a raw image (FOR PROCESSING); a library takes processed ones only")
    diagnosis, notes = drop_out_of_bounds_circles(diagnosis, image.pixels.shape)
    if image.header.extent == "crop":
        diagnosis = center_crop_lesions(diagnosis, image.grid.shape)
    if (compute_case_key(image.digest, diagnosis), image.pixels.shape) in stored_keys:
        return AnalyzedImage(image.header, image.digest, image.grid, diagnosis, notes)
    redaction = Redaction.from_working_image(image)
    if redaction.needs_review:
        raise ImageError(
            f"{REVIEW_REASON}; look at it, and if the breast shows no patient details, "
            "add it from the window or with --text-reviewed"
        )
    automatic, quality_warnings = _segment_or_fall_back(image, anatomy)
    is_manual = anatomy is not None and (automatic is anatomy or not has_same_outlines(anatomy, automatic))
    anatomy, extra_notes = expand_breast_to_lesions(anatomy or automatic, image.pixels, diagnosis)
    redaction = redaction.restrict_to(anatomy.breast)
    if redaction.text_mask.any():
        extra_notes += ("text burned in over the breast was masked",)
    anatomy, image = (
        redaction.apply_to_anatomy(anatomy, image.pixels),
        redaction.apply_to_working_image(image),
    )
    mammogram = mammogram and redaction.apply_to_mammogram(mammogram)
    return AnalyzedImage(
        image.header,
        image.digest,
        image.grid,
        diagnosis,
        notes + extra_notes,
        pack_anatomy(anatomy),
        feature_tables.compute_initial_tables(image, anatomy, diagnosis, model),
        compute_fingerprint(anatomy),
        () if is_manual else quality_warnings,
        is_manual,
        _pack_tiles(mammogram, image.grid, anatomy.breast, diagnosis, tile_coverage) if mammogram else None,
    )


def build_tiles(
    mammogram: Mammogram, grid: Grid, breast: Mask, diagnosis: Diagnosis, tile_coverage: TileCoverage
) -> TiledImage:
    """Return the tiles of `mammogram` in stored pixel values, with any text over `breast` masked."""
    redaction = Redaction.from_working_image(to_working_image(mammogram)).restrict_to(breast)
    return _pack_tiles(redaction.apply_to_mammogram(mammogram), grid, breast, diagnosis, tile_coverage)


def _pack_tiles(
    mammogram: Mammogram, grid: Grid, breast: Mask, diagnosis: Diagnosis, tile_coverage: TileCoverage
) -> TiledImage:
    row_spacing_mm, column_spacing_mm = get_pixel_spacing(mammogram)
    rows, columns = grid.orientation.get_oriented_shape(grid.shape)
    if abs(grid.stored_shape[1] * column_spacing_mm / WORKING_SPACING_MM - columns) >= 1:
        # The library's grid has a different scale from the file's pixel spacing.
        row_spacing_mm = column_spacing_mm = WORKING_SPACING_MM * (rows + columns) / sum(grid.stored_shape)
    dtype, is_lossy = mammogram.pixels.dtype, mammogram.header.is_lossy
    layout = TileLayout(
        grid,
        mammogram.grayscale,
        dtype,
        _choose_background_value(mammogram),
        (row_spacing_mm, column_spacing_mm),
        is_lossy,
    )
    circles = (lesion.circle for lesion in diagnosis.lesions if lesion.circle)
    context_circles = [replace(circle, radius=circle.radius + _LESION_CONTEXT_PX) for circle in circles]
    return TiledImage.from_pixels(
        mammogram.pixels, layout, breast, context_circles if tile_coverage == "lesions" else None
    )


def has_same_outlines(first: Anatomy, second: Anatomy) -> bool:
    """Return whether the breast, pectoral and tissue masks of two anatomies are equal."""
    masks = ((first.breast, second.breast), (first.pectoral, second.pectoral), (first.tissue, second.tissue))
    return all(np.array_equal(*pair) for pair in masks)


def drop_out_of_bounds_circles(diagnosis: Diagnosis, shape: Shape) -> tuple[Diagnosis, tuple[str, ...]]:
    """Remove lesion circles whose center is outside `shape`, keeping the lesions' labels.

    Return the diagnosis and one note per removed circle.
    """
    lesions, notes = list(diagnosis.lesions), []
    for i, lesion in enumerate(lesions):
        if lesion.circle and not _is_in_bounds(lesion.circle, shape):
            lesions[i] = replace(lesion, circle=None)
            notes.append(f"lesion {i + 1} lies outside the image, so it was kept without its location")
    return replace(diagnosis, lesions=tuple(lesions)), tuple(notes)


def center_crop_lesions(diagnosis: Diagnosis, shape: Shape) -> Diagnosis:
    """Return a crop's `diagnosis` with every lesion located. Unless it is normal, it has at least one."""
    center_circle = pipeline.get_crop_circle(shape)
    lesions = diagnosis.lesions or (() if diagnosis.normal else (Lesion(),))
    return replace(
        diagnosis, lesions=tuple(replace(lesion, circle=lesion.circle or center_circle) for lesion in lesions)
    )


def is_on_breast(circle: Circle, breast: Mask) -> bool:
    """Return whether the center of `circle` is inside the mask `breast`."""
    return _is_in_bounds(circle, breast.shape) and bool(breast[round(circle.y), round(circle.x)])


def expand_breast_to_lesions(
    anatomy: Anatomy, pixels: Array, diagnosis: Diagnosis
) -> tuple[Anatomy, tuple[str, ...]]:
    """Add lesions that lie outside the breast mask to it, so that background blanking preserves them.

    Their values are restored from the unblanked `pixels`. Return the anatomy and one note per such lesion.
    """
    notes = []
    for i, lesion in enumerate(diagnosis.lesions):
        if (circle := lesion.circle) is None:
            continue
        radius = min(max(circle.radius, 1), _MAX_RESTORED_RADIUS_PX)
        disc = circle_to_mask(replace(circle, radius=radius), pixels.shape)
        if not is_on_breast(circle, anatomy.breast) or anatomy.breast[disc].mean() < 0.5:
            restored = np.where(disc & ~anatomy.breast, pixels, anatomy.pixels)
            anatomy = replace(anatomy, pixels=restored, breast=anatomy.breast | disc)
            notes.append(f"lesion {i + 1} lies off the breast's outline; it was kept, but check its location")
    return anatomy, tuple(notes)


def _is_in_bounds(circle: Circle, shape: Shape) -> bool:
    return -0.5 <= circle.x < shape[1] - 0.5 and -0.5 <= circle.y < shape[0] - 0.5


def _segment_or_fall_back(image: WorkingImage, fallback: Anatomy | None) -> tuple[Anatomy, tuple[str, ...]]:
    """Return the automatic anatomy and its quality warnings, or `fallback` if segmentation fails."""
    if image.header.extent == "crop":
        return pipeline.segment_anatomy(image), ()
    try:
        segmentation = pipeline.segment_image(image)
    except ImageError, RegionError:
        if fallback is None:
            raise
        return fallback, ()
    # A case does not store the automatic region, so its warning does not apply.
    return segmentation.anatomy, tuple(
        warning for warning in segmentation.quality_warnings if warning != segmentation.region.doubt
    )


def _choose_background_value(mammogram: Mammogram) -> int:
    """Return the stored value that displays as black by default and is nearest to the darkest pixel.

    The background then stays dark under other windows too.
    """
    pixels, lut = mammogram.pixels, build_display_lut(mammogram)
    if mammogram.grayscale.padding_range:
        return int(mammogram.grayscale.padding_range[0])
    extremes = np.array([pixels.min(), pixels.max()], pixels.dtype)
    darkest = int(extremes[lut[extremes.view(f"u{pixels.itemsize}")].argmin()])
    black = enumerate_stored_values(pixels.dtype)[lut == lut.min()].astype(int)
    return int(black[np.abs(black - darkest).argmin()])
