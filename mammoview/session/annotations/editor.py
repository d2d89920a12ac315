"""Editing of annotations, and manual correction of laterality, view, orientation, extent and spacing."""

import secrets
from dataclasses import replace
from typing import Any

from mammoview.errors import ImageError
from mammoview.images.orientation import mirror_orientation
from mammoview.images.pixel_spacing import calibrate_by_line
from mammoview.segmentation.polygons import trace_roi_outline
from mammoview.session.annotation_store.image_edits import (
    LateralityAndView,
    circle_to_region_points,
    get_working_outline,
    region_to_working_circle,
)
from mammoview.session.events import Event
from mammoview.session.formatting import capitalize_first
from mammoview.session.search.coordinator import SearchCoordinator
from mammoview.session.studies.analysis import OpenImage
from mammoview.session.studies.worklist import Worklist
from mammoview.values.annotations import KIND_SPECS, Annotation, AnnotationKind, AnnotationsByImage
from mammoview.values.cases import Lesion
from mammoview.values.geometry import Circle, Point


def generate_finding_id() -> str:
    """Return a random identifier, which links the views of a finding."""
    return secrets.token_hex(8)


class AnnotationEditor:
    """Owns the selected annotation. Each edit is one step in the active image's undo history."""

    def __init__(self, worklist: Worklist, search: SearchCoordinator) -> None:
        self._worklist, self._search = worklist, search
        self._selection: tuple[str, Annotation] | None = None
        """The image key and the annotation."""
        self._imported_annotations: dict[str, tuple[Annotation, ...]] = {}
        self.changed: Event[()] = Event()
        """Emitted when the visible annotations or the selection change."""
        worklist.edits_changed.connect(self._sync_linked_findings)
        worklist.active_image_changed.connect(self.changed.emit)

    @property
    def selected_annotation(self) -> Annotation | None:
        """The selected annotation, or None if it is not on the active image."""
        open_image = self._worklist.active_image
        if not (open_image and self._selection):
            return None
        key, annotation = self._selection
        return (
            annotation
            if key == open_image.loaded_image.key and annotation in open_image.annotations
            else None
        )

    def add_imported_annotations(self, annotations_by_uid: AnnotationsByImage) -> None:
        """Display annotations from presentation states, reports or CAD. They are never edited or saved."""
        for uid, annotations in annotations_by_uid.items():
            existing = self._imported_annotations.get(uid, ())
            self._imported_annotations[uid] = (
                *existing,
                *(annotation for annotation in annotations if annotation not in existing),
            )
        self.changed.emit()

    def get_imported_annotations(self, open_image: OpenImage) -> tuple[Annotation, ...]:
        """Return the imported annotations on the displayed frame of `open_image`."""
        annotations = self._imported_annotations.get(open_image.mammogram.header.instance_uid or "", ())
        # A slice that is stored as a separate file has a separate UID, so its frame is 0.
        frame = 0 if open_image.mammogram.header.slice_headers else open_image.mammogram.frame_index
        return tuple(annotation for annotation in annotations if annotation.frame == frame)

    def select_annotation(self, annotation: Annotation | None) -> None:
        """Select `annotation`, or nothing for None. A finding also becomes the query ROI."""
        open_image = self._worklist.active_image
        self._selection = (open_image.loaded_image.key, annotation) if open_image and annotation else None
        if open_image and annotation and annotation.circle:
            circle = region_to_working_circle(annotation, open_image.grid)
            self._search.select_roi(
                (circle.x, circle.y), circle.radius, get_working_outline(annotation, open_image.grid)
            )
        self.changed.emit()

    def select_next_annotation(self) -> None:
        """Select the active image's next annotation, wrapping around."""
        if (open_image := self._worklist.active_image) and (annotations := open_image.annotations):
            self.select_annotation(
                annotations[
                    (annotations.index(self.selected_annotation) + 1) % len(annotations)
                    if self.selected_annotation
                    else 0
                ]
            )

    def add_annotation(self, kind: AnnotationKind, points: tuple[Point, ...], text: str = "") -> None:
        """Add and select an annotation on the active image. `points` are in stored pixels."""
        if open_image := self._worklist.active_image:
            finding = Lesion(finding_id=generate_finding_id()) if KIND_SPECS[kind].is_finding else None
            self._upsert_annotation(
                open_image,
                None,
                Annotation(kind, points, text, finding, frame=open_image.mammogram.frame_index),
            )

    def add_region(self, circle: Circle) -> None:
        """Add a circular finding, given on the working grid, and search for it."""
        if open_image := self._worklist.active_image:
            self.add_annotation(AnnotationKind.REGION, circle_to_region_points(circle, open_image.grid))

    def save_roi_as_finding(self) -> None:
        """Save the query ROI as a finding: a circle as a circle, any other shape as its outline."""
        if not ((open_image := self._worklist.active_image) and (segmentation := open_image.segmentation)):
            return
        if outline := trace_roi_outline(segmentation):
            self.add_annotation(AnnotationKind.OUTLINE, tuple(map(open_image.grid.point_to_stored, outline)))
        else:
            self.add_region(segmentation.region.circle)

    def update_annotation(self, **changes: Any) -> None:
        """Replace fields of the selected annotation."""
        if (open_image := self._worklist.active_image) and (annotation := self.selected_annotation):
            edited = replace(annotation, **changes)
            if edited.spec.geometry == "circle" and edited.points != annotation.points:
                points = circle_to_region_points(
                    region_to_working_circle(edited, open_image.grid), open_image.grid
                )
                edited = replace(edited, points=points)
            self._upsert_annotation(open_image, annotation, edited)

    def update_finding(self, **terms: Any) -> None:
        """Change the terms of the selected finding, in every view that shows it."""
        if (annotation := self.selected_annotation) and annotation.finding:
            self.update_annotation(finding=replace(annotation.finding, **terms))

    def link_finding(self, other: Lesion | None) -> None:
        """Link the selected finding to `other` in another view, or unlink it if `other` is None."""
        if other is None:
            self.update_finding(finding_id=generate_finding_id())
        else:
            terms = other.terms | ({"finding": other.finding} if other.finding else {})
            self.update_finding(**terms, finding_id=other.finding_id)

    def delete_annotation(self) -> None:
        """Delete the selected annotation."""
        if (open_image := self._worklist.active_image) and (annotation := self.selected_annotation):
            annotations = list(open_image.history.current.annotations)
            annotations.remove(annotation)
            self._push_edits(open_image, annotations=tuple(annotations))

    def clear_rulers(self) -> None:
        """Delete the active image's rulers on all frames."""
        if open_image := self._worklist.active_image:
            annotations = open_image.history.current.annotations
            self._push_edits(
                open_image,
                annotations=tuple(
                    annotation for annotation in annotations if annotation.kind is not AnnotationKind.RULER
                ),
            )

    def move_nipple(self, point: Point) -> None:
        """Set the active image's nipple to `point`, in stored pixels."""
        if open_image := self._worklist.active_image:
            self._push_edits(open_image, nipple=point)

    def set_laterality_and_view(self, labels: LateralityAndView) -> None:
        """Override the active image's labels. Labels equal to the file's remove the override."""
        if open_image := self._worklist.active_image:
            file_header = open_image.loaded_image.original.header
            matches_file = labels == LateralityAndView(file_header.side, file_header.view)
            # A new side determines the orientation anew.
            orientation = (
                open_image.history.current.orientation
                if labels.side == open_image.mammogram.header.side
                else None
            )
            self._push_edits(
                open_image, side_and_view=None if matches_file else labels, orientation=orientation
            )

    def flip_image(self) -> None:
        """Mirror the active image left to right, for display and analysis. A second call restores it."""
        if open_image := self._worklist.active_image:
            automatic_orientation = open_image.loaded_image.apply_corrections(
                replace(open_image.history.current, orientation=None)
            ).mammogram.orientation
            orientation = mirror_orientation(open_image.mammogram.orientation)
            self._push_edits(
                open_image, orientation=None if orientation == automatic_orientation else orientation
            )

    def set_crop(self, is_crop: bool) -> None:
        """Analyze the active image as a lesion crop if `is_crop`, else as a whole image. The ROI is reset."""
        if open_image := self._worklist.active_image:
            settings = replace(open_image.user_settings, seed=None, radius=None, region_threshold=None)
            self._push_edits(open_image, is_crop=is_crop, settings=settings)

    def calibrate_spacing(self, length_mm: float | None) -> None:
        """Set the pixel spacing so that the selected ruler measures `length_mm`. None restores the file's."""
        open_image, ruler = self._worklist.active_image, self.selected_annotation
        if open_image and length_mm is None:
            self._push_edits(open_image, spacing_mm=None)
        elif open_image and ruler and length_mm:
            try:
                header = calibrate_by_line(
                    open_image.mammogram, ruler.points[0], ruler.points[1], length_mm
                ).header
            except ImageError as error:
                return self._worklist.error_reported.emit(capitalize_first(str(error)))
            self._push_edits(open_image, spacing_mm=header.spacing_mm)

    def _upsert_annotation(self, open_image: OpenImage, old: Annotation | None, new: Annotation) -> None:
        annotations, settings = list(open_image.history.current.annotations), open_image.user_settings
        if old:
            annotations[annotations.index(old)] = new
        else:
            annotations.append(new)
        changes_roi = new.circle and (old is None or old.points != new.points)
        if changes_roi:
            circle = region_to_working_circle(new, open_image.grid)
            settings = replace(
                settings,
                seed=(circle.x, circle.y),
                radius=circle.radius,
                outline=get_working_outline(new, open_image.grid),
                region_threshold=None,
            )
        self._selection = open_image.loaded_image.key, new
        self._push_edits(open_image, annotations=tuple(annotations), settings=settings)
        if changes_roi:
            self._search.enable_region_search()

    def _push_edits(self, open_image: OpenImage, **changes: Any) -> None:
        open_image.history.push_state(replace(open_image.history.current, **changes))
        self._worklist.apply_edits()

    def _sync_linked_findings(self) -> None:
        """Copy the active image's finding terms to the linked findings in other views, also after an undo."""
        active = self._worklist.active_image
        active_annotations = active.history.current.annotations if active else ()
        findings_by_id = {
            annotation.finding.finding_id: annotation.finding
            for annotation in active_annotations
            if annotation.finding
        }
        for open_image in self._worklist.current_images:
            edits = open_image.history.current
            synced_annotations = tuple(
                replace(
                    annotation, finding=findings_by_id.get(annotation.finding.finding_id, annotation.finding)
                )
                if annotation.finding
                else annotation
                for annotation in edits.annotations
            )
            if synced_annotations != edits.annotations:
                open_image.history.replace_state(replace(edits, annotations=synced_annotations))
        self.changed.emit()
