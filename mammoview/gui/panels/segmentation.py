"""Panel for inspecting and correcting each segmentation step."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import QSize
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QCheckBox, QWidget

from mammoview.gui.panels.lazy_plot import LazyThresholdPlot
from mammoview.gui.panels.threshold_control import ThresholdControl
from mammoview.gui.panels.threshold_curves import build_area_curve
from mammoview.gui.viewer.styles import OVERLAY_STYLES, create_legend_icon
from mammoview.gui.widgets import (
    create_action_button,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    get_action_text,
    select_combo_value,
    set_optional_text,
)
from mammoview.session.formatting import capitalize_first
from mammoview.session.session import Session
from mammoview.values.calcifications import Calcifications
from mammoview.values.presets import PRESETS

THRESHOLD_TITLES = {
    "breast": "Breast threshold",
    "pectoral": "Pectoral threshold",
    "region": "Region threshold",
}
REGION_METHOD_TITLES = {"grow": "Growing", "otsu": "Otsu", "fuzzy": "Fuzzy c-means", "fixed": "Fixed growing"}


class SegmentationPanel(QWidget):
    """The Steps tab: an overlay toggle, a threshold control and any quality warning for each step."""

    def __init__(self, session: Session, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._session, search = session, session.search
        self._dragged_step: str | None = None
        """Name of the step whose threshold is being dragged, or None."""
        self.preset_combo = create_combo_box(
            "Preset", {name: preset.title for name, preset in PRESETS.items()}
        )
        self.method_combo = create_combo_box("Region segmentation method", REGION_METHOD_TITLES)
        self.threshold_controls = {
            step: ThresholdControl(name, OVERLAY_STYLES[step].color)
            for step, name in THRESHOLD_TITLES.items()
        }
        self.warning_labels = {step: create_label(tone="warning", wrap=True) for step in THRESHOLD_TITLES}
        self.overlay_checkboxes = {
            name: _create_overlay_checkbox(name, actions[f"overlay {name}"])
            for name in (*THRESHOLD_TITLES, "labels")
        }
        self.area_plot = LazyThresholdPlot("Region area against threshold", OVERLAY_STYLES["region"].color, 4)

        layout = create_column(create_row(create_label("Preset"), self.preset_combo, stretch=1), margin=8)
        step_widgets: dict[str, list[QWidget]] = {
            "breast": [self.overlay_checkboxes["labels"]],
            "pectoral": [
                create_action_button(actions["tool pectoral"], "Edit"),
                create_action_button(actions["no pectoral"], "None"),
            ],
            "region": [self.method_combo],
        }
        self.method_combo.setMinimumContentsLength(11)
        for step, control in self.threshold_controls.items():
            layout.addSpacing(8)
            layout.addLayout(create_row(self.overlay_checkboxes[step], None, *step_widgets[step]))
            layout.addWidget(self.warning_labels[step])
            layout.addWidget(control)
            control.threshold_changed.connect(partial(self._on_threshold_changed, step))
            session.worklist.active_image_changed.connect(control.cancel_drag)
        layout.addWidget(self.area_plot)
        self.calcification_control = ThresholdControl(
            "Calcification threshold", OVERLAY_STYLES["calcifications"].color
        )
        self.calcification_count_label = create_label(tone="muted")
        self.overlay_checkboxes["calcifications"] = _create_overlay_checkbox(
            "calcifications", actions["overlay calcifications"]
        )
        layout.addLayout(
            create_row(self.overlay_checkboxes["calcifications"], None, self.calcification_count_label)
        )
        layout.addWidget(self.calcification_control)
        self.calcification_control.threshold_changed.connect(
            partial(self._on_threshold_changed, "calcification")
        )
        session.worklist.active_image_changed.connect(self.calcification_control.cancel_drag)
        layout.addStretch(1)
        self.setLayout(layout)

        self.area_plot.threshold_dragged.connect(partial(self._on_threshold_changed, "region"))
        session.worklist.active_image_changed.connect(self.area_plot.clear_curve)
        self.preset_combo.activated.connect(
            lambda: search.set_preset(PRESETS[self.preset_combo.currentData()])
        )
        self.method_combo.activated.connect(
            lambda: search.update_settings(
                region_method=self.method_combo.currentData(), region_threshold=None, radius=None
            )
        )
        session.worklist.active_image_changed.connect(self.update_widgets)
        search.segmentation_changed.connect(self.update_widgets)
        self.update_widgets()

    def update_widgets(self) -> None:
        """Synchronize the controls and plots with the active image's segmentation."""
        open_image = self._session.active_image
        segmentation = open_image.segmentation if open_image else None
        settings = segmentation.settings if segmentation else self._session.search.settings
        has_drawn_circle = (
            settings.radius is not None and open_image is not None and open_image.candidate_index is None
        )
        dragged_step = self._dragged_step if open_image and open_image.history.is_dragging else None
        select_combo_value(self.preset_combo, settings.preset.name)
        select_combo_value(self.method_combo, settings.region_method)
        self.method_combo.setEnabled(segmentation is not None)
        for name, control in self.threshold_controls.items():
            is_unused = name != "region" and open_image is not None and open_image.is_crop
            step = None if is_unused else getattr(segmentation, name, None)
            is_manual = getattr(settings, f"{name}_threshold") is not None
            is_manual |= name == "pectoral" and settings.pectoral_edge is not None
            is_manual |= name == "region" and has_drawn_circle
            control.show_threshold(
                step.threshold if step else None, is_manual=is_manual, immediate=dragged_step in (None, name)
            )
            set_optional_text(
                self.warning_labels[name], f"⚠ {capitalize_first(step.doubt)}" if step and step.doubt else ""
            )
        calcifications = segmentation.calcifications if segmentation else None
        is_manual = settings.calcification_threshold is not None
        is_immediate = dragged_step in (None, "calcification")
        self.calcification_control.show_threshold(
            calcifications.threshold if calcifications else None, is_manual=is_manual, immediate=is_immediate
        )
        self.calcification_count_label.setText(
            _format_calcification_count(calcifications.in_region) if calcifications else ""
        )
        if segmentation:
            self.area_plot.show_curve(
                segmentation.region.threshold,
                build_area_curve(segmentation.region),
                immediate=dragged_step in (None, "region"),
            )
        else:
            self.area_plot.clear_curve()

    def _on_threshold_changed(self, step: str, value: float | None, dragging: bool) -> None:
        """Set the threshold of `step` and clear its manual correction, which would override the threshold."""
        self._dragged_step = step if dragging else None
        corrections = {"pectoral": {"pectoral_edge": None}, "region": {"radius": None}}
        self._session.search.update_settings(
            dragging=dragging, **{f"{step}_threshold": value}, **corrections.get(step, {})
        )


def _format_calcification_count(calcifications: Calcifications) -> str:
    return (
        f"{len(calcifications)} over {calcifications.extent_mm:.0f} mm"
        if len(calcifications) > 1
        else f"{len(calcifications)} in the region"
    )


def _create_overlay_checkbox(name: str, action: QAction) -> QCheckBox:
    checkbox = QCheckBox(name.capitalize())
    checkbox.setAccessibleName(get_action_text(action))
    checkbox.setToolTip(action.toolTip())
    checkbox.setIcon(create_legend_icon(name))
    checkbox.setIconSize(QSize(22, 11))
    checkbox.setChecked(action.isChecked())
    checkbox.clicked.connect(action.trigger)
    action.toggled.connect(checkbox.setChecked)
    return checkbox
