"""Annotations on an image, and the findings that they describe.

Points are (x, y) in pixels of the stored file, with the centre of the top left pixel at (0, 0), whatever the
display orientation. A new kind is a member of `AnnotationKind` and a row of `KIND_SPECS`, from which it is
validated, drawn, measured and exported, and a DICOM code in `images/dicom/annotations/concepts.py`.
"""

import math
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

from mammoview.values.cases import Lesion
from mammoview.values.geometry import Circle, Point
from mammoview.values.image import ImageHeader
from mammoview.values.polygons import compute_equivalent_circle, measure_axes


class AnnotationKind(Enum):
    """The annotation types. Their values are stored in files and printed by `mammoview marks`."""

    RULER = "ruler"
    """The two endpoints."""
    REGION = "region"
    """A circle, as its centre and a point on its rim."""
    OUTLINE = "outline"
    """The vertices of a closed polygon."""
    ARROW = "arrow"
    """Its tail, then its tip."""
    TEXT = "text"
    """The anchor point of the text."""
    POINT = "point"
    LINE = "line"
    """An open line of two points or more. Like POINT, it comes only from other programs."""


Dimension = Literal["length", "diameter", "long axis", "short axis"]
Points = tuple[Point, ...]


@dataclass(frozen=True)
class KindSpec:
    """The geometry and behaviour of one kind of annotation."""

    geometry: Literal["point", "segment", "polyline", "circle", "polygon"]
    is_finding: bool = False
    """Whether it encloses an ROI, which has BI-RADS terms and can be looked up."""
    measure: Callable[[Points], dict[Dimension, float]] = lambda points: {}
    """Returns its dimensions, the largest first, in the unit of the points."""
    ticks: tuple[tuple[int, int, int], ...] = ()
    """Short strokes, each as a point's index, an angle to the line in degrees, and a length on screen."""
    target_index: int | None = None
    """The point with which a learner indicates a lesion. A finding does so with its centre."""

    def accepts_point_count(self, count: int) -> bool:
        """Return whether `count` is a valid number of points for this geometry."""
        validity_by_geometry = {"point": count == 1, "polyline": count >= 2, "polygon": count >= 3}
        return validity_by_geometry.get(self.geometry, count == 2)


def _measure_outline(points: Points) -> dict[Dimension, float]:
    long_axis, short_axis = measure_axes(points)
    return {"long axis": long_axis, "short axis": short_axis}


KIND_SPECS: Mapping[AnnotationKind, KindSpec] = {
    AnnotationKind.RULER: KindSpec(
        "segment",
        measure=lambda points: {"length": math.dist(*points)},
        ticks=((0, 90, 4), (0, -90, 4), (1, 90, 4), (1, -90, 4)),
    ),
    AnnotationKind.REGION: KindSpec(
        "circle", is_finding=True, measure=lambda points: {"diameter": 2 * math.dist(*points)}
    ),
    AnnotationKind.OUTLINE: KindSpec("polygon", is_finding=True, measure=_measure_outline),
    AnnotationKind.ARROW: KindSpec("segment", ticks=((1, 155, 12), (1, -155, 12)), target_index=1),
    AnnotationKind.TEXT: KindSpec("point"),
    AnnotationKind.POINT: KindSpec("point"),
    AnnotationKind.LINE: KindSpec("polyline"),
}


class AnnotationOrigin(Enum):
    """The source of an annotation. The values are displayed to the user."""

    READER = "reader"
    PRESENTATION_STATE = "presentation state"
    REPORT = "mammoview report"
    CAD = "CAD"

    @property
    def is_visible_by_default(self) -> bool:
        """False for CAD output, which biases a reader who sees it before interpreting the image."""
        return self is not AnnotationOrigin.CAD


@dataclass(frozen=True)
class Annotation:
    """A measurement, ROI or note on one frame. Points are (x, y) on the stored grid."""

    kind: AnnotationKind
    points: tuple[Point, ...]
    text: str = field(default="", repr=False)
    finding: Lesion | None = field(default=None, repr=False)
    """The BI-RADS description. Its `circle` is unused; its `finding_id` links annotations across views."""
    length_mm: float | None = None
    """The largest dimension, as another program or an earlier report states it."""
    frame: int = 0
    origin: AnnotationOrigin = AnnotationOrigin.READER
    identifier: str = field(default_factory=lambda: secrets.token_hex(8), compare=False, repr=False)
    """Unique within an image and unchanged by edits, so that two windows' edits can be merged."""

    @classmethod
    def from_circle(cls, circle: Circle, *, finding: Lesion | None = None, frame: int = 0) -> Annotation:
        """Return a circular ROI annotation for `circle`, which is on the stored grid."""
        points = (circle.x, circle.y), (circle.x + circle.radius, circle.y)
        return cls(AnnotationKind.REGION, points, finding=finding, frame=frame)

    @property
    def spec(self) -> KindSpec:
        return KIND_SPECS[self.kind]

    @property
    def circle(self) -> Circle | None:
        """The ROI as a circle: itself, or the one with a polygon's centroid and area."""
        if self.spec.geometry == "circle":
            return Circle(*self.points[0], math.dist(*self.points))
        return compute_equivalent_circle(self.points) if self.spec.geometry == "polygon" else None

    def measure_dimensions_mm(self, header: ImageHeader) -> dict[Dimension, float]:
        """Return the dimensions in mm, the largest first. Empty if `header` has no pixel spacing."""
        if (spacing := header.spacing_mm) is None:
            return {}
        return self.spec.measure(
            tuple((x * spacing, y * spacing * header.aspect_ratio) for x, y in self.points)
        )

    def compute_length_mm(self, header: ImageHeader) -> float | None:
        """Return the largest dimension in mm, or None if there is none."""
        return next(iter(self.measure_dimensions_mm(header).values()), None)


AnnotationsByImage = Mapping[str, tuple[Annotation, ...]]
"""Keyed by SOP Instance UID (`ImageHeader.instance_uid`)."""
