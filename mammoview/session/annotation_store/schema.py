"""The schema of saved annotations (docs/marks.md), and its conversion to and from `ImageEdits`."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from mammoview.session.annotation_store.image_edits import ImageEdits, LateralityAndView
from mammoview.values.annotations import KIND_SPECS, Annotation, AnnotationKind
from mammoview.values.cases import Lesion
from mammoview.values.geometry import Grid, Orientation
from mammoview.values.presets import PRESETS
from mammoview.values.segmentation import RegionMethod, SegmentationSettings

FORMAT_VERSION = 2
"""Version 1 lacks the kind `outline` and the keys `id`, `crop`, top-level `turn` and `steps.outline`."""

FiniteFloat = Annotated[float, Meta(ge=-1e12, le=1e12)]
PointRecord = tuple[FiniteFloat, FiniteFloat]
ShapeRecord = tuple[Annotated[int, Meta(ge=1)], Annotated[int, Meta(ge=1)]]


class FindingRecord(Struct, kw_only=True):
    """The BI-RADS descriptors of a finding."""

    finding_id: str | None = field(name="finding_id")
    finding: str | None = field(name="finding")
    category: str | None = field(name="category")
    mass_shape: str | None = field(name="mass_shape")
    mass_margin: str | None = field(name="mass_margin")
    calcification_morphology: str | None = field(name="calcification_morphology")
    calcification_distribution: str | None = field(name="calcification_distribution")
    histology: str | None = field(name="histology")


class AnnotationRecord(Struct, kw_only=True, omit_defaults=True):
    """An annotation, with points in stored pixels."""

    kind: AnnotationKind = field(name="kind")
    points: tuple[PointRecord, ...] = field(name="points")
    frame: int = field(name="frame")
    text: str | None = field(name="text")
    finding: FindingRecord | None = field(name="finding")
    identifier: str | None = field(name="id", default=None)

    def __post_init__(self) -> None:
        spec = KIND_SPECS[self.kind]
        if not spec.accepts_point_count(len(self.points)):
            raise ValueError(f"kind {self.kind.value!r} cannot have {len(self.points)} points")
        if (self.finding is not None) != spec.is_finding:
            raise ValueError(f"kind {self.kind.value!r} {'needs a' if spec.is_finding else 'has no'} finding")


class SideAndViewRecord(Struct):
    """A manual laterality and view."""

    side: Literal["L", "R"] | None = field(name="side")
    view: str | None = field(name="view")


class OrientationRecord(Struct):
    """The transform from stored pixels to upright."""

    transpose: bool = field(name="transpose")
    flip_rows: bool = field(name="flip_rows")
    flip_columns: bool = field(name="flip_columns")


class GridRecord(Struct):
    """A working grid, with shapes as (rows, columns)."""

    stored_shape: ShapeRecord = field(name="stored_shape")
    shape: ShapeRecord = field(name="shape")
    orientation: OrientationRecord = field(name="turn")


class ThresholdsRecord(Struct, kw_only=True):
    """The settings that do not depend on an image's coordinates."""

    preset: str = field(name="preset")
    breast_threshold: FiniteFloat | None = field(name="breast_threshold", default=None)
    pectoral_threshold: FiniteFloat | None = field(name="pectoral_threshold", default=None)
    region_method: RegionMethod = field(name="region_method")
    region_threshold: FiniteFloat | None = field(name="region_threshold", default=None)
    calcification_threshold: FiniteFloat | None = field(name="speck_threshold", default=None)

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise ValueError(f"unknown preset {self.preset!r}")


class SettingsRecord(ThresholdsRecord, kw_only=True):
    """Segmentation settings, with coordinates on the working grid."""

    pectoral_edge: tuple[PointRecord, ...] | None = field(name="pectoral_edge")
    seed: PointRecord | None = field(name="seed")
    radius: FiniteFloat | None = field(name="radius", default=None)
    outline: tuple[PointRecord, ...] | None = field(name="outline", default=None)


class AnnotationsDocument(Struct, kw_only=True):
    """The content of one image's annotation file."""

    image_path: str | None = field(name="path")
    annotations: tuple[AnnotationRecord, ...] = field(name="marks")
    nipple: PointRecord | None = field(name="nipple")
    side_and_view: SideAndViewRecord | None = field(name="side_and_view")
    spacing_mm: FiniteFloat | None = field(name="spacing_mm")
    orientation: OrientationRecord | None = field(name="turn", default=None)
    is_crop: bool = field(name="crop", default=False)
    steps: SettingsRecord = field(name="steps")
    grid: GridRecord | None = field(name="grid")


def encode_edits(edits: ImageEdits, image_path: str | None = None) -> AnnotationsDocument:
    """Return the stored form of `edits`. `image_path` serves only to list saved images."""
    labels, grid = edits.side_and_view, edits.grid
    return AnnotationsDocument(
        image_path=image_path,
        annotations=tuple(map(encode_annotation, edits.annotations)),
        nipple=edits.nipple,
        side_and_view=SideAndViewRecord(labels.side, labels.view) if labels else None,
        spacing_mm=edits.spacing_mm,
        orientation=_encode_orientation(edits.orientation) if edits.orientation else None,
        is_crop=edits.is_crop,
        steps=_encode_settings(edits.settings),
        grid=GridRecord(grid.stored_shape, grid.shape, _encode_orientation(grid.orientation))
        if grid
        else None,
    )


def decode_edits(document: AnnotationsDocument) -> ImageEdits:
    """Return the edits that `document` stores."""
    labels, grid = document.side_and_view, document.grid
    return ImageEdits(
        settings=_decode_settings(document.steps),
        annotations=decode_annotations(document.annotations),
        nipple=document.nipple,
        is_crop=document.is_crop,
        side_and_view=LateralityAndView(labels.side, labels.view) if labels else None,
        spacing_mm=document.spacing_mm,
        grid=Grid(grid.stored_shape, grid.shape, _decode_orientation(grid.orientation)) if grid else None,
        orientation=_decode_orientation(document.orientation) if document.orientation else None,
    )


def encode_annotation(annotation: Annotation) -> AnnotationRecord:
    """Return the stored form of `annotation`."""
    return AnnotationRecord(
        kind=annotation.kind,
        points=annotation.points,
        frame=annotation.frame,
        text=annotation.text,
        finding=_encode_finding(annotation.finding) if annotation.finding else None,
        identifier=annotation.identifier,
    )


def decode_annotations(records: tuple[AnnotationRecord, ...]) -> tuple[Annotation, ...]:
    """Return the annotations. One from version 1 is identified by its index, the same in every window."""
    return tuple(
        Annotation(
            record.kind,
            record.points,
            record.text or "",
            _decode_finding(record.finding) if record.finding else None,
            frame=record.frame,
            identifier=record.identifier or str(index),
        )
        for index, record in enumerate(records)
    )


def _encode_finding(lesion: Lesion) -> FindingRecord:
    return FindingRecord(
        finding_id=lesion.finding_id,
        finding=lesion.finding,
        category=lesion.category,
        mass_shape=lesion.mass_shape,
        mass_margin=lesion.mass_margin,
        calcification_morphology=lesion.calcification_morphology,
        calcification_distribution=lesion.calcification_distribution,
        histology=lesion.histology,
    )


def _decode_finding(record: FindingRecord) -> Lesion:
    return Lesion(
        finding_id=record.finding_id,
        finding=record.finding,
        category=record.category,
        mass_shape=record.mass_shape,
        mass_margin=record.mass_margin,
        calcification_morphology=record.calcification_morphology,
        calcification_distribution=record.calcification_distribution,
        histology=record.histology,
    )


def _encode_settings(settings: SegmentationSettings) -> SettingsRecord:
    return SettingsRecord(
        preset=settings.preset.name,
        breast_threshold=settings.breast_threshold,
        pectoral_threshold=settings.pectoral_threshold,
        region_method=settings.region_method,
        region_threshold=settings.region_threshold,
        calcification_threshold=settings.calcification_threshold,
        pectoral_edge=settings.pectoral_edge,
        seed=settings.seed,
        radius=settings.radius,
        outline=settings.outline,
    )


def _decode_settings(record: SettingsRecord) -> SegmentationSettings:
    return SegmentationSettings(
        preset=PRESETS[record.preset],
        breast_threshold=record.breast_threshold,
        pectoral_threshold=record.pectoral_threshold,
        region_method=record.region_method,
        region_threshold=record.region_threshold,
        calcification_threshold=record.calcification_threshold,
        pectoral_edge=record.pectoral_edge,
        seed=record.seed,
        radius=record.radius,
        outline=record.outline,
    )


def _encode_orientation(orientation: Orientation) -> OrientationRecord:
    return OrientationRecord(orientation.transpose, orientation.flip_rows, orientation.flip_columns)


def _decode_orientation(record: OrientationRecord) -> Orientation:
    return Orientation(record.transpose, record.flip_rows, record.flip_columns)
