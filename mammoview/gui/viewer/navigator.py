"""Zoom, pan and windowing of the visible views, linked or independent. Does not use Qt."""

from collections.abc import Callable, Sequence

import numpy as np

from mammoview.gui.viewer.display_options import DisplayOptions
from mammoview.gui.viewer.image_view import ImageView
from mammoview.values import WORKING_SPACING_MM, Array
from mammoview.values.geometry import Circle

MAX_SCALE = 32
MIN_FIT_FRACTION = 0.25
# Field of view for comparing ROIs: at least this many mm, and this many ROI radii.
MIN_FIELD_OF_VIEW_MM, FIELD_OF_VIEW_RADII = 60, 5
CROP_FIELD_OF_VIEW_RADII = 2.8


class ViewNavigator:
    """Applies navigation to `views` and calls `on_changed` afterwards. Scales are in device pixels."""

    def __init__(self, options: DisplayOptions, on_changed: Callable[[], None]) -> None:
        self.options, self.on_changed = options, on_changed
        self.views: list[ImageView] = []
        self.resize_handler: Callable[[], None] | None = self.zoom_to_fit
        """The zoom operation to repeat when the panes are resized. None after a manual pan or zoom."""
        self.quadrant_index: int | None = None

    @property
    def is_comparing(self) -> bool:
        return any(view.role == "match" for view in self.views)

    def get_linked_views(self, view: ImageView) -> Sequence[ImageView]:
        """Return all visible views if views are linked, else only `view`."""
        return self.views if self.options.link_views else [view]

    def _get_zoom_linked_views(self, view: ImageView) -> Sequence[ImageView]:
        """Return the views that zoom with `view`. A match always does, to stay at the query's scale."""
        return self.views if self.is_comparing else self.get_linked_views(view)

    def zoom_to_fit(self) -> None:
        """Display all views at the largest common physical scale at which each fits its pane."""
        if len(self.views) == 1:
            self.views[0].align_at_scale(self.views[0].compute_fit_scale(self.views[0].size))
        elif self.views:
            pixels_per_mm = min(view.compute_fit_scale(view.size) / view.pixel_size_mm for view in self.views)
            for view in self.views:
                view.align_at_scale(pixels_per_mm * view.pixel_size_mm)
        self._finish_navigation(self.zoom_to_fit)

    def zoom_to_regions(self, regions: Sequence[Circle], pixels_per_mm: float | None = None) -> None:
        """Center each view on its circle in `regions`, on the working grid, at a common physical scale.

        The scale is `pixels_per_mm` if given, and otherwise fits the largest circle with its surrounding
        tissue.
        """
        field_of_view_mm = max(map(_compute_field_of_view_mm, self.views, regions, strict=True))
        for view, circle in zip(self.views, regions, strict=True):
            view.scale = (pixels_per_mm or float(view.size.min()) / field_of_view_mm) * view.pixel_size_mm
            view.center_on_circle(circle)
        self._finish_navigation(None if pixels_per_mm else lambda: self.zoom_to_regions(regions))

    def zoom_to_true_size(self, active: ImageView, pixels_per_mm: float) -> None:
        """Display `active` and its linked views at physical size on a screen of `pixels_per_mm`."""
        for view in self._get_zoom_linked_views(active):
            self._set_scale(view, pixels_per_mm * view.pixel_size_mm)
        self._finish_navigation(None, "True size" if active.mammogram.header.spacing_mm else "Size assumed")

    def zoom_to_actual_pixels(self, active: ImageView) -> None:
        """Display `active` and its linked views at 1:1. A match takes the physical scale of `active`."""
        for view in self._get_zoom_linked_views(active):
            self._set_scale(view, view.pixel_size_mm / active.pixel_size_mm if self.is_comparing else 1.0)
        self._finish_navigation(None)

    def _set_scale(self, view: ImageView, scale: float) -> None:
        if self.resize_handler == self.zoom_to_fit:
            view.align_at_scale(scale)
        view.scale = scale

    def step_quadrant(self, active: ImageView, step: int) -> None:
        """Move by `step` through the tiles that cover the image at 1:1, wrapping at the ends."""
        views = [active] if self.is_comparing else self.get_linked_views(active)
        previous_index = self.quadrant_index
        self.zoom_to_actual_pixels(active)
        for view in views:
            view.align_at_scale(1.0)
        quadrant_count = max(len(view.compute_quadrant_centers()) for view in views)
        self.quadrant_index = (
            min(step, 0) if previous_index is None else previous_index + step
        ) % quadrant_count
        for view in views:
            centers = view.compute_quadrant_centers()
            index = min(self.quadrant_index, len(centers) - 1)
            view.center, view.zoom_label = centers[index], f"Part {index + 1} of {len(centers)}"

    def zoom_views(self, source: ImageView, factor: float, anchor: Array | None = None) -> None:
        """Zoom `source` and its linked views by `factor`, within the scale limits.

        `anchor` is the fixed screen point. It defaults to the pane's center, or to the chest wall in a pair.
        """
        min_scale = min(source.scale, 1.0, MIN_FIT_FRACTION * source.compute_fit_scale(source.size))
        max_scale = max(source.scale, MAX_SCALE)
        factor = float(np.clip(factor, min_scale / source.scale, max_scale / source.scale))
        if anchor is None:
            anchor = source.size / 2
            if source.is_paired:
                anchor[0] = 0 if source.chest_wall == "left" else source.size[0]
        for view in self._get_zoom_linked_views(source):
            view.zoom_by(
                factor, view.size / 2 + (anchor - source.size / 2) * self._get_mirror_factors(source, view)
            )
        self._finish_navigation(None)

    def pan_views(self, source: ImageView, offset: Array) -> None:
        """Pan `source` and its linked views by `offset` device pixels."""
        for view in self.get_linked_views(source):
            view.pan_by(offset * self._get_mirror_factors(source, view))
        self._finish_navigation(None)

    def _get_mirror_factors(self, source: ImageView, view: ImageView) -> Array:
        """Return the (x, y) signs that move opposite breasts as mirror images."""
        return np.array((1 if self.is_comparing or view.chest_wall == source.chest_wall else -1, 1))

    def adjust_window(self, source: ImageView, brightness: float, contrast: float) -> None:
        """Apply `ImageView.adjust_window` to `source` and its linked views, allowing for inversion."""
        for view in self.get_linked_views(source):
            view.adjust_window(-brightness if self.options.invert_grayscale else brightness, contrast)
        self.on_changed()

    def select_window(self, source: ImageView, index: int) -> None:
        """Select the VOI window of `source` at `index`, and the window of the same name in linked views.

        Names are matched because window order differs between vendors and exposures.
        """
        name = source.mammogram.grayscale.windows[index].name
        for view in self.get_linked_views(source):
            names = [window.name for window in view.mammogram.grayscale.windows]
            view.select_window(names.index(name) if name in names else 0)
        self.on_changed()

    def _finish_navigation(self, resize_handler: Callable[[], None] | None, zoom_label: str = "") -> None:
        self.resize_handler, self.quadrant_index = resize_handler, None
        for view in self.views:
            is_spacing_assumed = self.is_comparing and view.mammogram.header.spacing_mm is None
            view.zoom_label = zoom_label or (
                "Same scale, assumed" if is_spacing_assumed else "Same scale" if self.is_comparing else ""
            )
        self.on_changed()


def _compute_field_of_view_mm(view: ImageView, circle: Circle) -> float:
    """Return the width that shows the working-grid `circle` with its surroundings, which a crop lacks."""
    radius_mm = circle.radius * WORKING_SPACING_MM
    if view.mammogram.header.extent == "crop":
        return CROP_FIELD_OF_VIEW_RADII * radius_mm
    return max(MIN_FIELD_OF_VIEW_MM, FIELD_OF_VIEW_RADII * radius_mm)
