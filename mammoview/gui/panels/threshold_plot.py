"""Plot with a draggable threshold line."""

import pyqtgraph as pg
from pyqtgraph.GraphicsScene.mouseEvents import MouseClickEvent
from PySide6.QtCore import Qt, Signal

from mammoview.gui import theme
from mammoview.gui.panels.threshold_curves import ThresholdCurve
from mammoview.values.segmentation import Threshold

_Y_AXIS_MAX = 1.35
"""Upper y limit. Curves are normalized to 1, which leaves room for the caption above them."""


class ThresholdPlot(pg.GraphicsView):  # type: ignore[misc]  # pyqtgraph has no type stubs.
    """A curve, a dotted line at the automatic value and a solid one at the current value."""

    threshold_dragged = Signal(object, bool)
    """Emitted with the threshold value and whether the drag is still in progress."""

    def __init__(self, color: str) -> None:
        super().__init__(background=theme.BASE_COLOR)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # The slider handles keyboard input.
        self.view_box = pg.ViewBox(enableMouse=False, enableMenu=False)
        self.view_box.disableAutoRange()
        self.setCentralItem(self.view_box)
        self._curve = pg.PlotCurveItem(pen="#7c8691", brush="#39414a", fillLevel=0)
        self._automatic_line = pg.InfiniteLine(pen=pg.mkPen(theme.TEXT_COLOR, style=Qt.PenStyle.DotLine))
        self.threshold_line = pg.InfiniteLine(
            movable=True, pen=pg.mkPen(color, width=2), hoverPen=pg.mkPen(color, width=4)
        )
        self.threshold_line.addMarker("<|>", position=0.45, size=7)  # Also widens the hit area.
        self.threshold_line.setCursor(Qt.CursorShape.SizeHorCursor)
        self._caption = pg.TextItem(color=theme.MUTED_COLOR)
        for item in (self._curve, self._automatic_line, self.threshold_line, self._caption):
            self.view_box.addItem(item)
        self._origin, self._scale = 0.0, 1.0
        self.threshold_line.sigDragged.connect(self._on_line_dragged)
        self.threshold_line.sigPositionChangeFinished.connect(self._on_line_released)
        self.scene().sigMouseClicked.connect(self._on_scene_clicked)
        self.clear_curve()

    def clear_curve(self) -> None:
        """Hide the curve and cancel any drag, so that it does not apply to another image."""
        self.threshold_line.moving = False
        self.view_box.hide()

    def show_curve(self, threshold: Threshold, curve: ThresholdCurve) -> None:
        """Display `curve` and the lines of `threshold`. During a drag only the caption is updated."""
        self.view_box.show()
        self._caption.setText(curve.caption)
        if not self.threshold_line.moving:  # Do not rescale the axis during a drag.
            self._origin, self._scale = curve.origin, curve.scale
            heights = curve.y_values / (curve.y_values.max(initial=0) or 1)
            self._curve.setData(curve.x_values, heights)
            self.view_box.setRange(xRange=curve.x_range, yRange=(0, _Y_AXIS_MAX), padding=0)
            self.threshold_line.setBounds(
                sorted(map(self.threshold_to_x, (threshold.min_value, threshold.max_value)))
            )
            self.threshold_line.setValue(self.threshold_to_x(threshold.value))
            self._automatic_line.setValue(self.threshold_to_x(threshold.automatic_value))
        left, right = self.view_box.viewRange()[0]
        is_right_aligned = self.threshold_line.value() < (left + right) / 2
        self._caption.setAnchor((1 if is_right_aligned else 0, 0.1))
        self._caption.setPos(right if is_right_aligned else left, _Y_AXIS_MAX)

    def threshold_to_x(self, value: float) -> float:
        """Return the x coordinate at which the threshold `value` is plotted."""
        return self._origin + self._scale * value

    def _get_threshold(self) -> float:
        return float(self.threshold_line.value() - self._origin) / (self._scale or 1)

    def _on_line_dragged(self) -> None:
        self.threshold_dragged.emit(self._get_threshold(), True)

    def _on_line_released(self) -> None:
        self.threshold_dragged.emit(self._get_threshold(), False)

    def _on_scene_clicked(self, event: MouseClickEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and self.view_box.isVisible():
            self.threshold_line.setValue(self.view_box.mapSceneToView(event.scenePos()).x())
            self._on_line_released()
