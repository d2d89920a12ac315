"""Three-way merge of one image's annotations and corrections, which several windows may change."""

from dataclasses import replace

from mammoview.session.annotation_store.image_edits import ImageEdits
from mammoview.values.annotations import Annotation
from mammoview.values.merge import Resolution, ThreeWayMerge
from mammoview.values.segmentation import SegmentationSettings


def merge_edits(
    base: ImageEdits, local: ImageEdits, remote: ImageEdits, resolution: Resolution | None = None
) -> ImageEdits:
    """Return `remote` with the changes from `base` to `local` applied, on the working grid of `local`.

    Raises `ConflictError` if both changed the same value and `resolution` is None.
    """
    if local.grid:
        base, remote = base.convert_to_grid(local.grid), remote.convert_to_grid(local.grid)
    merge = ThreeWayMerge(resolution)
    merged = replace(
        local,
        settings=_merge_settings(merge, base.settings, local.settings, remote.settings),
        annotations=_merge_annotations(merge, base, local, remote),
        nipple=merge.merge_value("the nipple", base.nipple, local.nipple, remote.nipple),
        side_and_view=merge.merge_value(
            "the side and view", base.side_and_view, local.side_and_view, remote.side_and_view
        ),
        spacing_mm=merge.merge_value("the calibration", base.spacing_mm, local.spacing_mm, remote.spacing_mm),
        orientation=merge.merge_value(
            "the orientation", base.orientation, local.orientation, remote.orientation
        ),
        is_crop=merge.merge_value("the extent", base.is_crop, local.is_crop, remote.is_crop),
    )
    merge.raise_unresolved()
    return merged


def _merge_settings(
    merge: ThreeWayMerge,
    base: SegmentationSettings,
    local: SegmentationSettings,
    remote: SegmentationSettings,
) -> SegmentationSettings:
    """Return the merged settings. The query ROI never conflicts: the latest one applies."""
    query = remote if _copy_query(local, base) == base else local
    sides = (_copy_query(query, side) for side in (base, local, remote))
    merged: SegmentationSettings = merge.merge_fields("a corrected outline", *sides)
    return merged


def _copy_query(source: SegmentationSettings, target: SegmentationSettings) -> SegmentationSettings:
    """Return `target` with the ROI of `source`."""
    return replace(
        target,
        seed=source.seed,
        radius=source.radius,
        outline=source.outline,
        region_threshold=source.region_threshold,
    )


def _merge_annotations(merge: ThreeWayMerge, *sides: ImageEdits) -> tuple[Annotation, ...]:
    base, local, remote = (
        {annotation.identifier: annotation for annotation in side.annotations} for side in sides
    )
    merged = (
        _merge_annotation(merge, base.get(identifier), local.get(identifier), remote.get(identifier))
        for identifier in local | remote
    )
    return tuple(filter(None, merged))


def _merge_annotation(
    merge: ThreeWayMerge, base: Annotation | None, local: Annotation | None, remote: Annotation | None
) -> Annotation | None:
    """Return the merged annotation. None represents one that is deleted or not yet added."""
    description = "the same annotation"
    if not (base and local and remote):
        return merge.merge_value(description, base, local, remote)
    if base.finding and local.finding and remote.finding:
        finding = merge.merge_fields(description, base.finding, local.finding, remote.finding)
        base, local, remote = (replace(side, finding=finding) for side in (base, local, remote))
    merged: Annotation = merge.merge_fields(description, base, local, remote)
    return merged
