"""Control for one segmentation threshold."""

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QSlider, QWidget

from mammoview.gui.panels.lazy_plot import LazyThresholdPlot
from mammoview.gui.panels.threshold_curves import build_histogram_curve
from mammoview.gui.widgets import create_column, create_label, create_row, create_tool_button
from mammoview.values.segmentation import Threshold

SLIDER_STEP_COUNT = 400


class ThresholdControl(QWidget):
    """A histogram, a slider and a button that restores the automatic threshold."""

    threshold_changed = Signal(object, bool)
    """Emitted with the value (None for automatic) and whether a drag is still in progress."""

    def __init__(self, name: str, color: str) -> None:
        super().__init__()
        self.histogram = LazyThresholdPlot(f"Histogram for the {name.lower()}", color, 4)
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setAccessibleName(name)
        self.slider.setRange(0, SLIDER_STEP_COUNT)
        self.slider.setSingleStep(4)
        self.slider.setPageStep(20)
        self.value_label = create_label()
        self.value_label.setFixedWidth(self.fontMetrics().horizontalAdvance("0.000"))
        self.value_label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.reset_button = create_tool_button("Auto", f"Set the {name.lower()} back to its automatic value")
        self.reset_button.setFixedWidth(self.fontMetrics().horizontalAdvance("Auto 0.000") + 18)
        self.setLayout(
            create_column(self.histogram, create_row(self.slider, self.value_label, self.reset_button))
        )
        self._range = 0.0, 1.0

        self.histogram.threshold_dragged.connect(self.threshold_changed)
        self.slider.valueChanged.connect(self._on_slider_changed)
        self.slider.sliderReleased.connect(self._on_slider_changed)
        self.reset_button.clicked.connect(lambda: self.threshold_changed.emit(None, False))
        self._is_dragging = False

    def show_threshold(self, threshold: Threshold | None, *, is_manual: bool, immediate: bool) -> None:
        """Display `threshold`, or disable the control if it is None.

        `is_manual` enables the Auto button. Unless `immediate`, histogram redraws are throttled.
        """
        self.setEnabled(threshold is not None)
        if threshold is None:
            self.histogram.clear_curve()
            self.value_label.clear()
            self.reset_button.setText("Auto")
            return
        self.histogram.show_curve(threshold, build_histogram_curve(threshold), immediate=immediate)
        decimal_count = 1 if threshold.max_value - threshold.min_value > 5 else 3
        self.slider.setToolTip(f"{threshold.title}, in {threshold.unit}")
        self.value_label.setText(f"{threshold.value:.{decimal_count}f}")
        self.reset_button.setText(f"Auto {threshold.automatic_value:.{decimal_count}f}")
        self.reset_button.setEnabled(is_manual)
        if not self.slider.isSliderDown():
            low, high = self._range = threshold.min_value, threshold.max_value
            with QSignalBlocker(self.slider):
                self.slider.setValue(round(SLIDER_STEP_COUNT * (threshold.value - low) / ((high - low) or 1)))

    def cancel_drag(self) -> None:
        """Cancel a drag without emitting a value, so that it does not apply to another image."""
        self._is_dragging = False
        self.slider.setSliderDown(False)
        self.histogram.clear_curve()

    def _on_slider_changed(self, position: int | None = None) -> None:
        # Clicking the handle without moving it must not turn an automatic threshold into a manual one.
        if position is not None or self._is_dragging:
            self._is_dragging = self.slider.isSliderDown()
            low, high = self._range
            self.threshold_changed.emit(
                low + (high - low) * self.slider.value() / SLIDER_STEP_COUNT, self._is_dragging
            )
