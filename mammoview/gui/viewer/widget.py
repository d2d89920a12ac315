"""The viewer widget: one to eight views in a hanging, or the active view beside a library match.

It reads no files and runs no analysis. It displays the state it is given and emits the user's requests as
signals.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from PySide6.QtCore import QEvent
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QWidget

from mammoview.gui.viewer.display_options import DisplayOptions, Tool
from mammoview.gui.viewer.hanging import (
    ViewGroup,
    compute_pane_rectangles,
    group_view_pairs,
    select_visible_groups,
)
from mammoview.gui.viewer.image_view import ImageView, OverlayState, ViewRole
from mammoview.gui.viewer.navigator import ViewNavigator
from mammoview.gui.viewer.pane import ImagePane
from mammoview.gui.viewer.pane_host import PaneHost
from mammoview.gui.viewer.styles import GUTTER_COLOR
from mammoview.session.studies.worklist import HangingLayout
from mammoview.values import Array
from mammoview.values.annotations import Annotation
from mammoview.values.geometry import Circle, Point
from mammoview.values.image import ImageHeader, Mammogram, WorkingImage
from mammoview.values.search import RoiCandidate
from mammoview.values.segmentation import Segmentation

MM_PER_INCH = 25.4


class Viewer(PaneHost):
    """Lays out an `ImagePane` per visible view. Setters ignore a `mammogram` that is not loaded."""

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.options = DisplayOptions()
        self.navigator = ViewNavigator(self.options, self._update_panes)
        self.hanging: HangingLayout = "four"
        self.panes: list[ImagePane] = []
        self._views: list[ImageView] = []
        self._view_groups: list[ViewGroup] = []
        self._saved_viewports: list[tuple[ImageView, float, Array]] = []
        self.setAccessibleName("Reading area")
        self.setMinimumSize(240, 200)

    # Images and overlays

    @property
    def mammograms(self) -> tuple[Mammogram, ...]:
        return tuple(view.mammogram for view in self._views)

    def show_images(
        self,
        current: Sequence[Mammogram],
        prior: Sequence[Mammogram] = (),
        *,
        active: Mammogram | None = None,
    ) -> None:
        """Hang the `current` and `prior` images. Images already loaded retain their overlays and window."""
        existing_views = {(view.mammogram, view.role): view for view in self._views}
        studies: dict[ViewRole, Sequence[Mammogram]] = {"current": current, "prior": prior}
        self._views = [
            existing_views.get((mammogram, role)) or ImageView(mammogram, role)
            for role, study in studies.items()
            for mammogram in study
        ]
        self._active_view = (
            self._find_view(active) or self._find_view(self.active_mammogram) or next(iter(self._views), None)
        )
        self._match_view, self._saved_viewports = None, []
        self._apply_hanging()

    def set_hanging(self, hanging: HangingLayout) -> None:
        """Close any match and apply the layout `hanging`."""
        self.hanging = hanging
        self.close_match()
        self._apply_hanging()

    def set_active_image(self, mammogram: Mammogram) -> None:
        view = self._find_view(mammogram)
        if view is None or view is self._active_view:
            return
        self.close_match()
        self._active_view = view
        if view not in self.navigator.views:
            self._apply_hanging()
        self._focus_active_pane()
        self._update_panes()
        self.active_image_changed.emit(mammogram)

    def activate_next_view(self, step: int = 1) -> None:
        """Activate the view `step` positions later in reading order, wrapping at the ends."""
        if self._active_view:
            order = [view for group in group_view_pairs(self._views) for view in group]
            if self.hanging in ("pair", "four"):
                order.sort(key=lambda view: view.role)
            self.set_active_image(order[(order.index(self._active_view) + step) % len(order)].mammogram)

    def step_frame(self, step: int, view: ImageView | None = None) -> None:
        """Request the frame `step` frames away. Steps accumulate while a frame is being decoded."""
        if view := view or self._active_view:
            previous_index = (
                view.mammogram.frame_index if view.requested_frame is None else view.requested_frame
            )
            frame_index = int(np.clip(previous_index + step, 0, view.mammogram.header.frame_count - 1))
            if frame_index != previous_index:
                view.requested_frame = frame_index
                self.frame_requested.emit(view.mammogram, frame_index)

    def replace_frame(self, old: Mammogram, new: Mammogram) -> None:
        """Replace `old` with the decoded frame `new`, and request any frame that is still pending."""
        if view := self._find_view(old):
            if view is self._active_view:
                self.close_match()
            view.set_mammogram(new)
            self._update_panes()
            if view.requested_frame in (None, new.frame_index):
                view.requested_frame = None
            else:
                self.frame_requested.emit(new, view.requested_frame)

    def set_segmentation(
        self, mammogram: Mammogram, working_image: WorkingImage, segmentation: Segmentation | None
    ) -> None:
        """Set the segmentation overlay of `mammogram`, which is on the grid of `working_image`."""
        if view := self._find_view(mammogram):
            view.grid = working_image.grid
            self._update_overlay(mammogram, lambda overlay: replace(overlay, segmentation=segmentation))

    def set_candidates(self, mammogram: Mammogram, candidates: Sequence[RoiCandidate]) -> None:
        """Set the ROI candidates of `mammogram`, best first."""
        self._update_overlay(mammogram, lambda overlay: replace(overlay, candidates=tuple(candidates)))

    def set_annotations(
        self,
        mammogram: Mammogram,
        annotations: Sequence[Annotation],
        selected: Annotation | None = None,
        finding_numbers: Mapping[str | None, int] | None = None,
    ) -> None:
        """Set the annotations of `mammogram`. Only the user's annotations can be selected and moved."""
        self._update_overlay(
            mammogram,
            lambda overlay: replace(
                overlay,
                annotations=tuple(annotations),
                selected_annotation=selected,
                finding_numbers=finding_numbers or {},
            ),
        )

    def set_known_lesions(self, mammogram: Mammogram, lesion_annotations: Sequence[Annotation]) -> None:
        """Set the ground-truth lesions of `mammogram`, in stored pixels."""
        self._update_overlay(
            mammogram, lambda overlay: replace(overlay, known_lesions=tuple(lesion_annotations))
        )

    def set_nipple(self, mammogram: Mammogram, nipple: Point | None, band: Circle | None) -> None:
        """Set the nipple position and the nipple-distance band of `mammogram`, on the working grid."""
        self._update_overlay(mammogram, lambda overlay: replace(overlay, nipple=nipple, nipple_arc=band))

    def set_image_position_text(self, mammogram: Mammogram, text: str) -> None:
        """Set the corner text that numbers `mammogram` among the images of its view."""
        self._update_overlay(mammogram, lambda overlay: replace(overlay, image_position_text=text))

    def set_step_preview(self, mammogram: Mammogram, pixels: Array | None, title: str = "") -> None:
        """Display 8-bit `pixels` on the working grid instead of `mammogram`. None restores the image."""
        preview = (
            None if pixels is None else Mammogram(ImageHeader(title), np.ascontiguousarray(pixels, np.uint8))
        )
        self._update_overlay(mammogram, lambda overlay: replace(overlay, step_preview=preview))

    def show_match(
        self, match: Mammogram, circle: Circle | None, caption: str, *, region: Circle | None = None
    ) -> None:
        """Show `match` beside the active view.

        If both the match's lesion `circle` and the query's `region` are given, zoom to them. Otherwise fit
        the whole images.
        """
        if self._active_view is None:
            return
        is_manual_zoom = self.navigator.resize_handler is None
        pixels_per_mm = (
            self._active_view.scale / self._active_view.pixel_size_mm
            if is_manual_zoom and self._match_view
            else None
        )
        if is_manual_zoom and not self._match_view:
            self._saved_viewports = [(view, view.scale, view.center) for view in self.navigator.views]
        self._match_view = ImageView(match, "match", caption)
        self._match_view.overlay.lesion_circle = circle
        self._apply_hanging()
        if circle and region:
            self.navigator.zoom_to_regions((region, circle), pixels_per_mm)

    def close_match(self) -> None:
        """Close the match and restore the hanging with its previous viewports."""
        if self._match_view:
            self._match_view = None
            self._apply_hanging()
            while self._saved_viewports:
                view, scale, center = self._saved_viewports.pop()
                view.scale, view.center = scale, center
                self.navigator.resize_handler = None

    # Zoom and window

    def zoom_to_fit(self) -> None:
        """Fit the visible views to their panes."""
        self.navigator.zoom_to_fit()

    def zoom_to_true_size(self) -> None:
        """Display the active view at physical size. Accuracy depends on the DPI that the screen reports."""
        if self._active_view:
            pixels_per_inch = self.screen().physicalDotsPerInch() * self.devicePixelRatioF()
            self.navigator.zoom_to_true_size(self._active_view, pixels_per_inch / MM_PER_INCH)

    def zoom_to_actual_pixels(self) -> None:
        """Display the active view at one image pixel per device pixel."""
        if self._active_view:
            self.navigator.zoom_to_actual_pixels(self._active_view)

    def step_quadrant(self, step: int = 1) -> None:
        """Move by `step` through the quadrants of the active view at 1:1."""
        if self._active_view:
            self.navigator.step_quadrant(self._active_view, step)

    def zoom_by(self, factor: float) -> None:
        """Multiply the scale of the active view by `factor`."""
        if self._active_view:
            self.navigator.zoom_views(self._active_view, factor)

    def get_window_names(self) -> list[str]:
        """Return the names of the active image's VOI windows."""
        return (
            [window.name for window in self.active_mammogram.grayscale.windows]
            if self.active_mammogram
            else []
        )

    def select_window(self, index: int) -> None:
        """Select the active image's VOI window at `index`. An index out of range is ignored."""
        if self._active_view and 0 <= index < len(self.get_window_names()):
            self.navigator.select_window(self._active_view, index)

    def select_next_window(self) -> None:
        """Cycle to the active image's next VOI window."""
        if self._active_view:
            self.select_window((self._active_view.window_index + 1) % len(self.get_window_names()))

    def reset_window(self) -> None:
        """Select the first VOI window and discard adjustments."""
        self.select_window(0)

    def adjust_window(self, brightness: float, contrast: float) -> None:
        """Adjust the window of the active view, in the units of `ImageView.adjust_window`."""
        if self._active_view:
            self.navigator.adjust_window(self._active_view, brightness, contrast)

    # Display options

    def set_tool(self, tool: Tool) -> None:
        """Cancel any gesture and activate `tool`."""
        for pane in self.panes:
            pane.input_handler.cancel_gesture()
        self.options.tool = tool
        self._update_panes()

    def set_inverted(self, enabled: bool) -> None:
        """Set whether the grayscale is inverted."""
        self.options.invert_grayscale = enabled
        self._update_panes()

    def set_views_linked(self, enabled: bool) -> None:
        """Set whether zoom, pan and window apply to all visible views."""
        self.options.link_views = enabled
        self._update_panes()

    def set_magnifier_enabled(self, enabled: bool) -> None:
        """Set whether the magnifier follows the pointer."""
        self.options.show_magnifier = enabled
        self._update_panes()

    def set_overlay_visible(self, name: str, enabled: bool) -> None:
        """Show or hide the overlay `name`."""
        self.options.hidden_overlays = (
            self.options.hidden_overlays - {name} if enabled else self.options.hidden_overlays | {name}
        )
        self._update_panes()

    def set_outlines_visible(self, enabled: bool) -> None:
        """Show or hide all overlays."""
        self.options.show_outlines = enabled
        self._update_panes()

    def set_outlines_filled(self, enabled: bool) -> None:
        """Set whether segmentation outlines are filled."""
        self.options.fill_outlines = enabled
        self._update_panes()

    def set_corner_text_visible(self, enabled: bool) -> None:
        """Show or hide the corner text."""
        self.options.show_corner_text = enabled
        self._update_panes()

    def set_patient_details_visible(self, enabled: bool) -> None:
        """Show or hide patient details and DICOM overlay planes."""
        self.options.show_patient_details = enabled
        self._update_panes()

    def set_technique_visible(self, enabled: bool) -> None:
        """Set whether the corner text includes birth date, institution and technique."""
        self.options.show_technique = enabled
        self._update_panes()

    # Panes

    def _find_view(self, mammogram: Mammogram | None) -> ImageView | None:
        return next((view for view in self._views if view.mammogram is mammogram), None)

    def _update_overlay(self, mammogram: Mammogram, update: Callable[[OverlayState], OverlayState]) -> None:
        if view := self._find_view(mammogram):
            view.overlay = update(view.overlay)
            for pane in self.panes:
                if pane.view is view:
                    pane.update_display()

    def _apply_hanging(self) -> None:
        if self._active_view and self._match_view:
            self._view_groups = [[self._active_view], [self._match_view]]
        else:
            self._view_groups = (
                select_visible_groups(self._views, self._active_view, self.hanging)
                if self._active_view
                else []
            )
        for group in self._view_groups:
            for view in group:
                view.update_orientation(paired=len(group) == 2)
        views = self.navigator.views = [view for group in self._view_groups for view in group]
        focused = any(pane.hasFocus() for pane in self.panes)
        self.setFocusProxy(None)  # type: ignore[arg-type]
        # Reuse panes, so that keyboard focus and tab order persist across studies.
        for pane, view in zip(self.panes, views, strict=False):
            pane.set_view(view)
        for view in views[len(self.panes) :]:
            self.panes.append(ImagePane(self, view))
            self.panes[-1].show()
            if len(self.panes) > 1:
                self.setTabOrder(*self.panes[-2:])
        unused_panes, self.panes = self.panes[len(views) :], self.panes[: len(views)]
        self._focus_active_pane(focused)
        for pane in unused_panes:
            pane.hide()
            pane.deleteLater()
        self.navigator.resize_handler = self.navigator.zoom_to_fit
        self._lay_out_panes()
        self.update()

    def _focus_active_pane(self, focused: bool = False) -> None:
        for pane in self.panes:
            if pane.view is self._active_view:
                focused = focused or any(other.hasFocus() for other in self.panes)
                self.setFocusProxy(pane)
                if focused:
                    pane.setFocus()

    def _lay_out_panes(self) -> None:
        if self.panes:
            rectangles = compute_pane_rectangles(self._view_groups, self.width(), self.height())
            for pane, rectangle in zip(self.panes, rectangles, strict=True):
                pane.setGeometry(*rectangle)
                pane.view.size = np.ceil(np.multiply(rectangle[2:], self.devicePixelRatioF()))
        (self.navigator.resize_handler or self._update_panes)()

    def _update_panes(self) -> None:
        for pane in self.panes:
            pane.update_display()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._lay_out_panes()

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.DevicePixelRatioChange:
            self._lay_out_panes()
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(GUTTER_COLOR))
