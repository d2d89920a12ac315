"""Settings and results of the preprocessing steps. Masks and points are on the working grid."""

from dataclasses import dataclass, field
from typing import Any, Literal

from mammoview.values import Array, Mask
from mammoview.values.calcifications import Calcifications
from mammoview.values.geometry import Circle, Point
from mammoview.values.image import Extent
from mammoview.values.presets import DEFAULT_PRESET, Preset

RegionMethod = Literal["grow", "otsu", "fuzzy", "fixed"]
ChestWall = Literal["left", "right"]


@dataclass(frozen=True)
class SegmentationSettings:
    """The user-adjustable parameters of the preprocessing steps. None selects the automatic value."""

    preset: Preset = DEFAULT_PRESET
    breast_threshold: float | None = None
    pectoral_threshold: float | None = None
    pectoral_edge: tuple[Point, ...] | None = None
    """A corrected edge, from the top of the image to the chest wall. Empty means no pectoral muscle."""
    region_method: RegionMethod = "grow"
    region_threshold: float | None = None
    seed: Point | None = None
    radius: float | None = None
    """With `seed`: the region is this circle, without region growing."""
    calcification_threshold: float | None = None
    outline: tuple[Point, ...] | None = None
    """With `seed` and `radius`: the region is this polygon, and they are its equivalent circle."""

    def __post_init__(self) -> None:
        if self.radius is None:  # Clearing the radius returns to region growing.
            object.__setattr__(self, "outline", None)

    @property
    def is_circular_roi(self) -> bool:
        return self.radius is not None and self.outline is None


@dataclass(frozen=True, eq=False)
class Threshold:
    """A step's threshold, with its automatic value, valid range and histogram."""

    value: float
    automatic_value: float
    min_value: float
    max_value: float
    histogram: Array
    """Counts of the 256 gray levels among the pixels to which the threshold applies."""
    histogram_offset: float = 0.0
    histogram_scale: float = 1.0
    """A threshold corresponds to the gray level `histogram_offset + histogram_scale * value`."""
    title: str = "Threshold"
    unit: str = "grey levels"


@dataclass(frozen=True, eq=False)
class BreastResult:
    """The result of breast segmentation. In each step's result, `doubt` is its quality warning."""

    mask: Mask
    """The breast, with the pectoral muscle and any implant."""
    label_mask: Mask
    chest_wall: ChestWall
    threshold: Threshold
    implant: Mask | None = None
    """A subset of `mask`. None, never an empty mask, if there is no implant."""
    doubt: str | None = None
    cache: Any = field(default=None, repr=False)
    """Intermediate results to reuse when only the threshold changes. Private to the step, in every result
    type.
    """


@dataclass(frozen=True, eq=False)
class PectoralResult:
    """The result of pectoral muscle segmentation."""

    mask: Mask
    edge: tuple[Point, ...]
    """Draggable control points along the muscle's edge. Empty if there is no pectoral muscle."""
    threshold: Threshold
    doubt: str | None = None
    cache: Any = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class RegionResult:
    """The segmented ROI, with its area as a function of the threshold."""

    mask: Mask
    seed: Point
    circle: Circle
    """The circle with the region's center and area."""
    threshold: Threshold
    curve_thresholds: Array
    curve_areas_mm2: Array
    doubt: str | None = None
    cache: Any = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class CalcificationResult:
    """The result of calcification detection."""

    in_region: Calcifications
    """The calcifications in the region that pass the threshold."""
    threshold: Threshold
    is_cluster_outline: bool
    """Whether the region is the cluster's outline instead of the result of region growing."""
    in_breast: Calcifications
    """All calcifications in the breast, regardless of the threshold."""
    grown_region: RegionResult
    """The result of region growing, which is the region unless a cluster replaces it."""


@dataclass(frozen=True, eq=False)
class Anatomy:
    """An image with the background zeroed, and its masks: what a library stores and feature extraction
    reads.
    """

    pixels: Array
    breast: Mask
    """Includes the pectoral muscle and any implant."""
    pectoral: Mask
    chest_wall: ChestWall
    implant: Mask | None = None
    """None, never an empty mask, if there is no implant."""
    high_resolution_pixels: Array | None = field(default=None, repr=False)
    """The same field at the source's finer spacing, for image models. Its background may not be zeroed."""
    extent: Extent = "image"
    """For "crop", `breast` covers every pixel, and beyond the border lies unknown tissue instead of air."""

    @property
    def tissue(self) -> Mask:
        """The breast mask without pectoral muscle and implant, or the whole breast mask if that would be
        empty.
        """
        tissue = self.breast & ~(self.pectoral if self.implant is None else self.pectoral | self.implant)
        return tissue if tissue.any() else self.breast


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The results of all preprocessing steps for one image and one set of settings."""

    settings: SegmentationSettings
    breast: BreastResult
    pectoral: PectoralResult
    anatomy: Anatomy
    smoothed_pixels: Array
    region: RegionResult
    calcifications: CalcificationResult | None = None
    """None if the preset does not detect calcifications."""

    @property
    def quality_warnings(self) -> tuple[str, ...]:
        """The warnings of all steps, in step order. Each is one or more complete sentences."""
        return tuple(filter(None, (self.breast.doubt, self.pectoral.doubt, self.region.doubt)))
