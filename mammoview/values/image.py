"""An image's header, its stored pixels (`Mammogram`) and its resampled form (`WorkingImage`)."""

import datetime
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Literal

import numpy as np

from mammoview.values import Array, Mask
from mammoview.values.geometry import Grid, Orientation, Shape

Laterality = Literal["L", "R"]
Extent = Literal["image", "crop"]
"""What the pixels show: a breast, or one centered lesion with no breast outline."""


class ImageKind(Enum):
    """The acquisition type, in descending order of hanging preference. The value is the badge text."""

    ACQUIRED = ""
    LOW_ENERGY = "low energy"
    SYNTHETIC_2D = "synthetic 2D"
    TOMOSYNTHESIS = "tomosynthesis"
    CAPTURE = "capture"
    SUBTRACTION = "subtraction"
    HIGH_ENERGY = "high energy"
    PROJECTION = "projection"
    PREVIEW = "preview only"


class SpacingSource(Enum):
    """The origin of an image's pixel spacing."""

    STATED = "stated"
    ASSUMED = "assumed"
    MANUAL = "set by hand"


class ImageWarning(Enum):
    """A caveat about an image that accompanies every result, as a badge and a message."""

    NEGATIVE = "negative", "The image is stored as a negative; it is shown and analysed as its positive."
    ORIENTATION_ASSUMED = (
        "orientation assumed",
        "The file states no orientation; it was estimated from the image content.",
    )
    FLIPPED = "flipped by hand", "The reader has flipped the image left to right."
    INVALID_MAGNIFICATION = (
        "magnification ignored",
        "The stated magnification is impossible and was not applied; sizes are those at the detector.",
    )
    INVALID_SPACING = "pixel size ignored", "The stated pixel size is impossible and was not applied."
    INVALID_CHARACTER_SET = (
        "name may be misread",
        "The file's character set is wrong, so the name may be misread.",
    )

    def __init__(self, badge: str, message: str) -> None:
        self.badge, self.message = badge, message


@dataclass(frozen=True)
class ImageHeader:
    """Metadata that is available without decoding. Patient details are excluded from `repr`, and so from
    logs.

    Decoding adds what only the pixels show: inverted polarity and an inferred orientation.
    """

    name: str = field(repr=False)
    path: Path | None = field(default=None, repr=False)
    """For a zip member, the zip's path followed by the member's name."""
    side: Laterality | None = None
    view: str | None = None
    spacing_mm: float | None = None
    """Stated by the file or set manually, never assumed, so that measurements may use it."""
    patient_id: str | None = field(default=None, repr=False)
    patient_name: str | None = field(default=None, repr=False)
    frame_count: int = 1
    is_for_processing: bool = False
    synthetic: bool = False
    """A generated image of no real patient. For synthetic 2D views, see `kind`."""
    spacing_calibration: str | None = None
    """User-facing description of how `spacing_mm` was calibrated, such as "at the detector"."""
    row_spacing_mm: float | None = None
    """Set when pixels are not square; `spacing_mm` is then the distance between columns."""
    study_date: datetime.date | None = field(default=None, repr=False)
    study_uid: str | None = field(default=None, repr=False)
    view_modifiers: tuple[str, ...] = ()
    """In alphabetical order: magnification, spot compression and so on."""
    is_lossy: bool = False
    mirrored: bool = False
    """Stored mirrored, as when a film is scanned from the back."""
    has_orientation: bool = False
    """Whether the patient orientation is stated, so that it need not be inferred."""
    other_patient_ids: tuple[str, ...] = field(default=(), repr=False)
    birth_date: datetime.date | None = field(default=None, repr=False)
    issuer: str | None = field(default=None, repr=False)
    """The issuer of `patient_id`."""
    other_issuers: tuple[str | None, ...] = field(default=(), repr=False)
    """The issuers of `other_patient_ids`, in the same order. May be shorter."""
    accession_number: str | None = field(default=None, repr=False)
    series_uid: str | None = field(default=None, repr=False)
    instance_uid: str | None = field(default=None, repr=False)
    kind: ImageKind = ImageKind.ACQUIRED
    has_implant: bool = False
    is_partial_view: bool = False
    institution: str | None = field(default=None, repr=False)
    technique: str | None = None
    """Exposure and compression, in one line."""
    shape: Shape | None = None
    """(rows, columns) of the stored pixels."""
    pixel_aspect: float = 1.0
    """Pixel height divided by width. Used only if there is no `spacing_mm`."""
    assumed_spacing_mm: float | None = None
    """Substitutes for `spacing_mm` in analysis and hanging, but not in measurements."""
    is_manually_calibrated: bool = False
    warnings: tuple[ImageWarning, ...] = ()
    is_dicom: bool = False
    is_secondary: bool = False
    """Derived from another image after the examination (Image Type SECONDARY)."""
    has_overlay: bool = False
    declares_burned_in_text: bool = False
    """BurnedInAnnotation is YES."""
    acquisition_time_s: float = field(default=0, repr=False)
    """Seconds since midnight."""
    instance_number: int = 0
    slice_position_mm: float | None = None
    """Position along the slice normal."""
    slice_headers: tuple[ImageHeader, ...] = field(default=(), repr=False)
    """For a stack with one file per slice, each file's header in order. `path` is then the first slice's."""
    extent: Extent = "image"
    """No file states it; `to_lesion_crop` sets it."""

    @property
    def file_paths(self) -> tuple[Path, ...]:
        return tuple(header.path for header in self.slice_headers or (self,) if header.path)

    @property
    def aspect_ratio(self) -> float:
        """A stored pixel's height divided by its width."""
        return (
            (self.row_spacing_mm or self.spacing_mm) / self.spacing_mm
            if self.spacing_mm
            else self.pixel_aspect
        )

    @property
    def view_label(self) -> str:
        """Laterality and view position, such as "RMLO"."""
        return (self.side or "") + (self.view or "")

    @property
    def spacing_source(self) -> SpacingSource:
        if self.spacing_mm is None:
            return SpacingSource.ASSUMED
        return SpacingSource.MANUAL if self.is_manually_calibrated else SpacingSource.STATED

    @property
    def badges(self) -> tuple[str, ...]:
        """Short labels for each way in which the image differs from a standard acquired view."""
        flags = {"raw": self.is_for_processing, "lossy": self.is_lossy, "partial view": self.is_partial_view}
        flags |= {
            "implant": self.has_implant and "implant displaced" not in self.view_modifiers,
            "overlay": self.has_overlay,
            "crop": self.extent == "crop",
        }
        labels = [
            self.kind.value,
            f"{self.frame_count} frames" * (self.frame_count > 1),
            *self.view_modifiers,
            *(label for label, is_set in flags.items() if is_set),
        ]
        return tuple(dict.fromkeys(filter(None, labels + [warning.badge for warning in self.warnings])))

    @property
    def quality_warnings(self) -> tuple[str, ...]:
        """Complete sentences that accompany every result. They contain no patient details."""
        messages = [warning.message for warning in self.warnings] + [_WARNINGS_BY_KIND.get(self.kind, "")]
        if self.spacing_source is SpacingSource.ASSUMED:
            messages.append("The image's pixel size is not known, so its scale and all sizes are assumed.")
        return tuple(filter(None, messages))


_WARNINGS_BY_KIND = {
    ImageKind.PREVIEW: "Only a preview can be shown: the file keeps its slices in a private format.",
    ImageKind.SYNTHETIC_2D: "This is a synthetic 2D view, whose texture differs from an acquired one's.",
    ImageKind.TOMOSYNTHESIS: "This is one slice of a tomosynthesis stack, not a 2D view.",
    ImageKind.PROJECTION: "This is one projection of a tomosynthesis sweep, not a 2D view.",
    ImageKind.SUBTRACTION: "This is a contrast subtraction image, which shows uptake and not tissue.",
    ImageKind.HIGH_ENERGY: "This is the high-energy image of a contrast study, not a mammogram for reading.",
}


@dataclass(frozen=True)
class HeaderAttribute:
    """One attribute of a file, as text."""

    tag: str
    name: str
    value: str = field(repr=False)
    depth: int = 0
    """The sequence nesting level."""
    is_technical: bool = False
    """Known not to identify the patient."""


@dataclass(frozen=True, eq=False)
class VoiWindow:
    """A VOI transform from modality values to brightness, with a function from DICOM PS3.3 C.11.2."""

    name: str
    center: float
    width: float
    function: Literal["LINEAR", "LINEAR_EXACT", "SIGMOID", "LUT"] = "LINEAR_EXACT"
    lut: Array | None = field(default=None, repr=False)
    """For a LUT: brightness from 0 to 1, spread evenly across the window."""


@dataclass(frozen=True, eq=False)
class GrayscaleTransform:
    """The mapping from stored values to brightness: modality transform, VOI window, then inversion."""

    windows: tuple[VoiWindow, ...] = (VoiWindow("Full range", 127.5, 255),)
    """The first is the default, and the only one that analysis uses."""
    slope: float = 1.0
    intercept: float = 0.0
    modality_lut: Array | None = field(default=None, repr=False)
    """A modality LUT, indexed by `slope * stored + intercept`."""
    is_inverted: bool = False
    padding_range: tuple[int, int] | None = None
    """The inclusive range of stored values that are pixel padding."""


@dataclass(frozen=True, eq=False)
class OverlayPlane:
    """A DICOM overlay: graphics stored apart from the pixels. It can be hidden, and is never analyzed."""

    name: str = field(repr=False)
    mask: Mask
    row: int = 0
    column: int = 0
    """`row` and `column` locate the mask's top left pixel on the stored grid. The mask may extend beyond
    it.
    """

    def to_image_mask(self, shape: Shape) -> Mask:
        """Return the overlay as a mask of `shape` on the stored grid, clipped to its bounds."""
        rows, columns = np.nonzero(self.mask)
        rows, columns = rows + self.row, columns + self.column
        is_in_bounds = (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
        image_mask = np.zeros(shape, bool)
        image_mask[rows[is_in_bounds], columns[is_in_bounds]] = True
        return image_mask


@dataclass(frozen=True, eq=False)
class Mammogram:
    """One decoded frame at full resolution and bit depth, on the stored grid."""

    header: ImageHeader
    pixels: Array
    orientation: Orientation = field(default_factory=Orientation)
    """Maps the stored pixels to the upright orientation."""
    digest: str | None = None
    """The original's pixel digest. Set on a library's copy, whose pixels would give a different one."""
    grayscale: GrayscaleTransform = field(default_factory=GrayscaleTransform)
    frame_index: int = 0
    overlay_planes: tuple[OverlayPlane, ...] = ()
    unshuttered_pixels: Array | None = None
    """The stored values, where a display shutter has turned some of `pixels` into padding."""


@dataclass(frozen=True, eq=False)
class WorkingImage:
    """The input of analysis: upright, 8-bit, tissue bright, at `WORKING_SPACING_MM`."""

    header: ImageHeader
    pixels: Array
    grid: Grid
    digest: str
    """Identifies the stored pixels, whatever the file's name or lossless format."""
    high_resolution_pixels: Array | None = field(default=None, repr=False)
    """The upright 8-bit image at the stored resolution, if that is finer. Used to detect calcifications."""
