"""The interface through which a pane reads viewer state and emits user requests."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from mammoview.gui.viewer.display_options import DisplayOptions, Tool
from mammoview.gui.viewer.image_view import ImageView
from mammoview.gui.viewer.navigator import ViewNavigator
from mammoview.values.image import Mammogram


class PaneHost(QWidget):
    """Base class of `Viewer`. Signal coordinates are on the active view's working grid unless stated."""

    active_image_changed = Signal(object)
    point_selected = Signal(float, float)
    candidate_selected = Signal(int)
    circle_drawn = Signal(object)
    pectoral_dragged = Signal(object, bool)
    """Emitted with the edge points and whether the drag has ended."""
    annotation_drawn = Signal(object, object)
    """Emitted with the annotation kind and its points in stored pixels."""
    annotation_selected = Signal(object)
    annotation_moved = Signal(object)
    """Emitted with the new points of the selected annotation in stored pixels."""
    edit_requested = Signal()
    nipple_moved = Signal(object)
    """Emitted with the new position in stored pixels."""
    frame_requested = Signal(object, int)
    readout_changed = Signal(str)
    match_close_requested = Signal()

    options: DisplayOptions
    navigator: ViewNavigator
    _active_view: ImageView | None = None
    _match_view: ImageView | None = None

    @property
    def active_mammogram(self) -> Mammogram | None:
        return self._active_view.mammogram if self._active_view else None

    @property
    def match_mammogram(self) -> Mammogram | None:
        return self._match_view.mammogram if self._match_view else None

    @property
    def tool(self) -> Tool:
        return self.options.tool

    def set_active_image(self, mammogram: Mammogram) -> None:
        """Make the view of `mammogram` the active view."""
        raise NotImplementedError

    def step_frame(self, step: int, view: ImageView | None = None) -> None:
        """Request the frame `step` frames away in `view`, by default the active view."""
        raise NotImplementedError
