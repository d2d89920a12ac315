"""Placeholder for a threshold plot that defers importing pyqtgraph, to keep start-up fast."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QSizePolicy, QWidget

from mammoview.gui.panels.threshold_curves import ThresholdCurve
from mammoview.gui.time_slicing import load_pyqtgraph, run_in_time_slices
from mammoview.gui.widgets import create_column
from mammoview.values.segmentation import Threshold

if TYPE_CHECKING:
    from mammoview.gui.panels.threshold_plot import ThresholdPlot

_REDRAW_DELAY_MS = 200


class LazyThresholdPlot(QWidget):
    """Fixed-height widget that creates its `ThresholdPlot` when it receives its first curve."""

    threshold_dragged = Signal(object, bool)
    """Emitted with the threshold value and whether the drag is still in progress."""

    def __init__(self, name: str, color: str, height_in_lines: int) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setToolTip(f"{name}. Drag the solid line; the dotted one is the automatic value.")
        self.setFixedHeight(height_in_lines * self.fontMetrics().height())
        self.setBackgroundRole(self.palette().ColorRole.Base)
        self.setAutoFillBackground(True)
        self.plot: ThresholdPlot | None = None
        self._color = color
        self._displayed_curve: tuple[Threshold, ThresholdCurve] | None = None
        self._is_loading = False
        self._redraw_timer = QTimer(self, singleShot=True, interval=_REDRAW_DELAY_MS)
        self._redraw_timer.timeout.connect(self._draw_curve)

    def clear_curve(self) -> None:
        """Remove the curve from the plot."""
        self._displayed_curve = None
        if self.plot is not None:
            self.plot.clear_curve()

    def show_curve(self, threshold: Threshold, curve: ThresholdCurve, *, immediate: bool) -> None:
        """Display `curve`, with lines at the current and automatic values of `threshold`.

        Unless `immediate`, redraws are throttled, which leaves frame time to the viewer while another
        step's threshold is dragged.
        """
        if (
            self._displayed_curve
            and self._displayed_curve[0] is threshold
            and self._displayed_curve[1].caption == curve.caption
        ):
            return
        self._displayed_curve = threshold, curve
        if self.plot is not None and immediate:
            self._draw_curve()
        elif self.plot is not None and not self._redraw_timer.isActive():
            self._redraw_timer.start()
        elif self.plot is None and not self._is_loading:
            self._is_loading = True
            run_in_time_slices(self, load_pyqtgraph(), self._create_plot)

    def _create_plot(self, _: None) -> None:
        from mammoview.gui.panels.threshold_plot import ThresholdPlot

        self.plot = plot = ThresholdPlot(self._color)
        plot.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        plot.threshold_dragged.connect(self.threshold_dragged)
        plot.threshold_dragged.connect(lambda *_: self._redraw_timer.start())  # Reverts a rejected value.
        self.setLayout(create_column(plot))
        self._draw_curve()

    def _draw_curve(self) -> None:
        if self.plot is not None and self._displayed_curve:
            self.plot.show_curve(*self._displayed_curve)
