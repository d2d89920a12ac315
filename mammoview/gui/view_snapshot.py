"""Snapshots of the viewer for export. A snapshot copies the views, so the user can keep working."""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from PySide6.QtCore import QRect, QSize
from PySide6.QtGui import QImage

from mammoview.deidentification.blanking import compute_retained_mask, redact_outside_mask
from mammoview.deidentification.pixels import REVIEW_REASON, Redaction
from mammoview.errors import MammoviewError
from mammoview.export.scrubbing import ExportScrubber
from mammoview.gui.viewer.display_options import DisplayOptions
from mammoview.gui.viewer.image_view import ImageView
from mammoview.gui.viewer.navigator import ViewNavigator
from mammoview.gui.viewer.pane import ImagePane
from mammoview.gui.viewer.pyramid import get_pyramid
from mammoview.gui.viewer.styles import OVERLAY_STYLES
from mammoview.gui.viewer.widget import Viewer
from mammoview.images.working_image import to_working_image
from mammoview.session import formatting
from mammoview.session.session import Session
from mammoview.session.studies.analysis import OpenImage, SegmentationRequest
from mammoview.values import ProgressCallback
from mammoview.values.annotations import Annotation, AnnotationOrigin
from mammoview.values.segmentation import Segmentation

_REPORT_VIEW_SIZE = QSize(680, 760)
"""About 170 dpi on the page. At a higher resolution, annotation lines are too thin to print."""
_REPORT_FONT_SIZE_PX = 15


@dataclass(frozen=True, eq=False)
class _PaneSnapshot:
    view: ImageView
    geometry: QRect
    segmentation: Segmentation | SegmentationRequest | None
    """None for a library match, whose background was redacted when it was stored."""


class ViewSnapshot:
    """A copy of one or more panes that can be de-identified and rendered to an image.

    Create and render it on the GUI thread. In between, run `redact_background` on a worker.
    """

    def __init__(
        self, panes: Sequence[_PaneSnapshot], size: QSize, options: DisplayOptions, font_size_px: int = 0
    ) -> None:
        self._panes, self._size, self._options, self._font_size_px = panes, size, options, font_size_px

    @classmethod
    def from_viewer(
        cls, session: Session, viewer: Viewer, *, include_annotations: bool, include_patient_details: bool
    ) -> ViewSnapshot:
        """Return a snapshot of all panes as they are displayed."""
        panes, scrubber = [], None if include_patient_details else ExportScrubber.from_session(session)
        for pane in viewer.panes:
            open_image = (
                session.worklist.find_open_image(pane.view.mammogram) if pane.view.role != "match" else None
            )
            view = _copy_view(pane.view, scrubber)
            if view.role == "match" and scrubber:
                # The caption may contain patient identifiers from a clinic's library.
                current_match = (
                    None
                    if session.match_browser.options.hide_diagnoses
                    else session.match_browser.current_match
                )
                case = current_match and scrubber.scrub_match(current_match.match).case
                view.caption = formatting.format_diagnosis(case.diagnosis) if case else ""
            panes.append(
                _PaneSnapshot(
                    view, pane.geometry(), _get_segmentation_or_request(open_image) if open_image else None
                )
            )
        hidden_overlays = set() if viewer.options.show_outlines else set(OVERLAY_STYLES)
        return cls(
            panes,
            viewer.size(),
            _build_display_options(viewer, hidden_overlays, include_annotations, include_patient_details),
        )

    @classmethod
    def from_active_image(
        cls, session: Session, open_image: OpenImage, viewer: Viewer, *, include_patient_details: bool
    ) -> ViewSnapshot:
        """Return a snapshot of the active view at report size, fitted, with its annotations and query ROI."""
        view = _copy_view(
            next(pane.view for pane in viewer.panes if pane.view.mammogram is viewer.active_mammogram),
            None if include_patient_details else ExportScrubber.from_session(session),
        )
        view.overlay.step_preview, view.overlay.nipple_arc, view.zoom_label = None, None, ""
        view.update_orientation(paired=False)
        view.size = np.ceil(
            np.multiply((_REPORT_VIEW_SIZE.width(), _REPORT_VIEW_SIZE.height()), viewer.devicePixelRatioF())
        )
        view.align_at_scale(view.compute_fit_scale(view.size))
        options = _build_display_options(
            viewer, set(OVERLAY_STYLES) - {"region"}, True, include_patient_details
        )
        pane_snapshot = _PaneSnapshot(
            view,
            QRect(0, 0, _REPORT_VIEW_SIZE.width(), _REPORT_VIEW_SIZE.height()),
            _get_segmentation_or_request(open_image),
        )
        return cls(
            [pane_snapshot], _REPORT_VIEW_SIZE, replace(options, show_corner_text=True), _REPORT_FONT_SIZE_PX
        )

    @property
    def views(self) -> list[ImageView]:
        return [pane.view for pane in self._panes]

    def redact_background(self, progress: ProgressCallback) -> list[str]:
        """De-identify the views and return warnings about what the user must check.

        If patient details are included, only a library match is de-identified.
        """
        warnings = []
        for index, pane in enumerate(self._panes):
            if pane.view.role == "match" or not self._options.show_patient_details:
                progress("Removing burned-in text", index, len(self._panes))
                warnings += _deidentify_view(pane.view, pane.segmentation, progress)
        return warnings

    def render_image(self) -> QImage:
        """Paint the panes offscreen and return the image in device pixels."""
        host = Viewer()
        host.options, host.navigator = self._options, ViewNavigator(self._options, lambda: None)
        host.setMinimumSize(0, 0)
        host.resize(self._size)
        if self._font_size_px:
            font = host.font()
            font.setPixelSize(self._font_size_px)
            host.setFont(font)
        for pane in self._panes:
            ImagePane(host, pane.view).setGeometry(pane.geometry)
        image = host.grab().toImage()
        host.deleteLater()
        image.setDevicePixelRatio(1)
        return image


def _get_segmentation_or_request(open_image: OpenImage) -> Segmentation | SegmentationRequest:
    return open_image.segmentation or open_image.build_initial_segmentation_request()


def _deidentify_view(
    view: ImageView, segmentation: Segmentation | SegmentationRequest | None, progress: ProgressCallback
) -> list[str]:
    """Redact burned-in text and the background around the breast in `view`, and return warnings."""
    view_label, overlay = view.mammogram.header.view_label or "The image", view.overlay
    image = to_working_image(view.mammogram)
    redaction = Redaction.from_working_image(image)
    warnings = [f"{view_label}: {REVIEW_REASON}."] if redaction.needs_review else []
    view.mammogram = redaction.apply_to_mammogram(view.mammogram)
    if overlay.step_preview:
        overlay.step_preview = replace(
            overlay.step_preview, pixels=redaction.apply_to_array(overlay.step_preview.pixels)
        )
    if overlay.segmentation:
        overlay.segmentation = redaction.apply_to_segmentation(overlay.segmentation, image.pixels)
    if isinstance(segmentation, SegmentationRequest):
        with suppress(MammoviewError):
            _, segmentation = segmentation.run_segmentation(progress)
    if isinstance(segmentation, SegmentationRequest):
        warnings.append(f"{view_label} has no outline of the breast.")
        view.mammogram = replace(view.mammogram, overlay_planes=())
    elif segmentation:
        warnings += [f"{view_label}: {segmentation.breast.doubt}"] if segmentation.breast.doubt else []
        retained_mask = redaction.apply_to_array(compute_retained_mask(segmentation.breast))
        view.mammogram = redact_outside_mask(view.mammogram, view.grid.mask_to_stored(retained_mask))
        overlay.step_preview = overlay.step_preview and redact_outside_mask(
            overlay.step_preview, retained_mask
        )
    get_pyramid(view.displayed_image)
    return warnings


def _scrub_annotations(annotations: Sequence[Annotation], scrubber: ExportScrubber) -> tuple[Annotation, ...]:
    """Scrub the text of the user's annotations and drop that of imported ones, which may name anyone."""
    return tuple(
        replace(
            annotation,
            text=scrubber.scrub_text(annotation.text) if annotation.origin is AnnotationOrigin.READER else "",
        )
        for annotation in annotations
    )


def _copy_view(source_view: ImageView, scrubber: ExportScrubber | None) -> ImageView:
    """Return a copy of `source_view` with no selection. Without a `scrubber` it retains patient details."""
    view = copy(source_view)
    view.overlay = overlay = replace(source_view.overlay, selected_annotation=None, image_position_text="")
    if scrubber:
        overlay.annotations = _scrub_annotations(overlay.annotations, scrubber)
        overlay.known_lesions = _scrub_annotations(overlay.known_lesions, scrubber)
    view.center = source_view.center.copy()
    return view


def _build_display_options(
    viewer: Viewer, hidden_overlays: set[str], include_annotations: bool, include_patient_details: bool
) -> DisplayOptions:
    # The outline of a label traces its letters.
    hidden_overlays = (
        viewer.options.hidden_overlays | hidden_overlays | (set() if include_patient_details else {"labels"})
    )
    return replace(
        viewer.options,
        tool="look",
        show_magnifier=False,
        show_outlines=include_annotations,
        hidden_overlays=hidden_overlays,
        show_patient_details=include_patient_details,
    )
