"""Controller that connects the viewer to the session."""

from dataclasses import replace

import numpy as np

from mammoview.gui.dialogs.annotations import AnnotationTextDialog
from mammoview.gui.viewer.widget import Viewer
from mammoview.session.session import Session
from mammoview.session.studies.analysis import OpenImage
from mammoview.values.annotations import AnnotationKind
from mammoview.values.geometry import Point
from mammoview.values.image import Mammogram
from mammoview.values.search import RoiCandidate
from mammoview.values.segmentation import Segmentation


class ViewerController:
    """Passes images, overlays and the open match to the viewer, and its gestures to the session."""

    def __init__(self, session: Session, viewer: Viewer) -> None:
        self._session, self._viewer = session, viewer
        worklist, search = session.worklist, session.search
        worklist.images_changed.connect(self._show_images)
        worklist.hanging_changed.connect(self._apply_hanging)
        worklist.frame_replaced.connect(self._replace_frame)
        worklist.active_image_changed.connect(self._on_active_image_changed)
        session.findings.changed.connect(self._update_overlays)
        session.case_navigator.changed.connect(self._update_overlays)
        worklist.patient_details_changed.connect(self._update_patient_details)
        session.match_browser.current_match_changed.connect(self._show_match)

        viewer.active_image_changed.connect(worklist.activate_image)
        viewer.frame_requested.connect(worklist.open_frame)
        viewer.annotation_drawn.connect(self._on_annotation_drawn)
        viewer.annotation_selected.connect(session.annotation_editor.select_annotation)
        viewer.annotation_moved.connect(
            lambda points: session.annotation_editor.update_annotation(points=tuple(points))
        )
        viewer.edit_requested.connect(self._edit_annotation_text)
        viewer.nipple_moved.connect(lambda point: session.annotation_editor.move_nipple(tuple(point)))
        viewer.candidate_selected.connect(search.select_candidate)
        viewer.match_close_requested.connect(session.match_browser.close_match)
        viewer.point_selected.connect(self._on_point_selected)
        viewer.circle_drawn.connect(session.annotation_editor.add_region)
        viewer.pectoral_dragged.connect(self._on_pectoral_dragged)

    def _show_images(self) -> None:
        worklist = self._session.worklist
        current, prior = (
            [open_image.mammogram for open_image in open_images]
            for open_images in (worklist.current_images, worklist.prior_images)
        )
        self._viewer.show_images(
            current, prior, active=worklist.active_image.mammogram if worklist.active_image else None
        )
        if self._viewer.hanging != worklist.hanging:
            self._apply_hanging()
        self._update_overlays()

    def _on_active_image_changed(self) -> None:
        if open_image := self._session.active_image:
            self._viewer.set_active_image(open_image.mammogram)

    def _apply_hanging(self) -> None:
        self._viewer.set_hanging(self._session.worklist.hanging)

    def _replace_frame(self, old_frame: Mammogram, new_frame: Mammogram) -> None:
        self._viewer.replace_frame(old_frame, new_frame)
        self._update_overlays()

    def _update_patient_details(self) -> None:
        self._viewer.set_patient_details_visible(self._session.worklist.shows_patient_details)

    def _show_match(self) -> None:
        open_match = self._session.match_browser.current_match
        if open_match is None:
            self._viewer.close_match()
        elif open_match.mammogram:
            self._viewer.show_match(
                open_match.mammogram,
                open_match.lesion_circle,
                open_match.caption,
                region=open_match.query_region,
            )
        self._update_overlays()

    def _update_overlays(self) -> None:
        session, viewer = self._session, self._viewer
        finding_numbers = {finding.lesion.finding_id: finding.number for finding in session.findings.entries}
        for open_image in session.worklist.open_images:
            selected = (
                session.annotation_editor.selected_annotation if open_image is session.active_image else None
            )
            annotations = (
                *session.annotation_editor.get_imported_annotations(open_image),
                *open_image.annotations,
            )
            viewer.set_annotations(open_image.mammogram, annotations, selected, finding_numbers)
            viewer.set_known_lesions(
                open_image.mammogram, session.case_navigator.get_lesion_annotations(open_image)
            )
            viewer.set_nipple(
                open_image.mammogram, open_image.nipple, session.findings.get_nipple_distance_arc(open_image)
            )
            same_view_headers, header = (
                session.worklist.get_same_view_headers(open_image),
                session.worklist.find_study_header(open_image),
            )
            if header and len(same_view_headers) > 1:
                viewer.set_image_position_text(
                    open_image.mammogram,
                    f"Image {same_view_headers.index(header) + 1} of {len(same_view_headers)} (Z)",
                )
            if open_image.working_image:
                self._viewer.set_segmentation(
                    open_image.mammogram, open_image.working_image, self._get_visible_segmentation(open_image)
                )
                self._viewer.set_candidates(open_image.mammogram, self._get_visible_candidates(open_image))

    def _get_visible_candidates(self, open_image: OpenImage) -> tuple[RoiCandidate, ...]:
        """Return the candidates to draw. They are hidden while a match is open, to reduce clutter."""
        segmentation = open_image.segmentation
        is_visible = (
            segmentation
            and segmentation.settings.preset.detects_candidates
            and not self._session.match_browser.current_match
        )
        return (open_image.candidates or ()) if is_visible else ()

    def _get_visible_segmentation(self, open_image: OpenImage) -> Segmentation | None:
        """Return the segmentation to draw, omitting an automatic region that a candidate will replace."""
        segmentation = open_image.segmentation
        expects_candidates = (
            self._session.library
            and open_image.candidates != ()
            and not open_image.mammogram.header.is_for_processing
        )
        hides_automatic_region = expects_candidates or open_image is not self._session.active_image
        if (
            segmentation
            and hides_automatic_region
            and segmentation.settings.seed is None
            and segmentation.settings.preset.detects_candidates
        ):
            region = replace(segmentation.region, mask=np.zeros_like(segmentation.region.mask))
            return replace(segmentation, region=region, calcifications=None)
        return segmentation

    def _on_point_selected(self, x: float, y: float) -> None:
        if self._session.worklist.is_blinded:
            self._session.teaching.annotate_point((x, y))
        else:
            self._session.search.select_roi((x, y))

    def _on_annotation_drawn(self, kind: AnnotationKind, points: tuple[Point, ...]) -> None:
        editor, points = self._session.annotation_editor, tuple(points)
        if kind is AnnotationKind.TEXT:
            AnnotationTextDialog(
                self._viewer, "", lambda text: editor.add_annotation(kind, points, text) if text else None
            ).open()
        else:
            editor.add_annotation(kind, points)

    def _edit_annotation_text(self) -> None:
        editor = self._session.annotation_editor
        if (annotation := editor.selected_annotation) is None:
            return

        def on_text_entered(text: str) -> None:
            if text or annotation.kind is not AnnotationKind.TEXT:
                editor.update_annotation(text=text)
            else:
                editor.delete_annotation()

        AnnotationTextDialog(self._viewer, annotation.text, on_text_entered).open()

    def _on_pectoral_dragged(self, edge: tuple[Point, ...], finished: bool) -> None:
        self._session.search.update_settings(pectoral_edge=tuple(edge), dragging=not finished)
