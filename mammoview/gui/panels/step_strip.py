"""Row of thumbnails below the viewer that shows the image after each preprocessing step."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QIcon, QPixmap
from PySide6.QtWidgets import QSizePolicy, QToolButton, QWidget

from mammoview.gui.viewer.widget import Viewer
from mammoview.gui.widgets import array_to_qimage, create_label, create_row
from mammoview.session.session import Session
from mammoview.values import Array, ProgressCallback
from mammoview.values.segmentation import Segmentation

STEP_NAMES = ("original", "labels off", "pectoral off", "smoothed", "region")
THUMBNAIL_SIZE_PX = 54

StepPreviews = dict[str, tuple[Array, Array]]
"""The (preview, thumbnail) pixel arrays of each step, keyed by step name."""


class StepStrip(QWidget):
    """One button per preprocessing step, which displays that step's preview in the viewer."""

    def __init__(self, session: Session, viewer: Viewer) -> None:
        super().__init__()
        self._session, self._viewer = session, viewer
        self._previews: StepPreviews = {}
        self._rendered_segmentation: Segmentation | None = None
        self.selected_step = STEP_NAMES[0]
        self.buttons = {step: self._create_button(step) for step in STEP_NAMES}
        layout = create_row(None, margin=2)
        layout.setSpacing(0)
        for step, button in self.buttons.items():
            if step != STEP_NAMES[0]:
                arrow = create_label(" → ", "muted")
                arrow.setMinimumWidth(1)  # Arrows shrink first in a narrow window.
                layout.addWidget(arrow)
            layout.addWidget(button)
        layout.addStretch(1)
        self.setLayout(layout)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        session.worklist.active_image_changed.connect(self._on_active_image_changed)
        session.search.segmentation_settled.connect(self._request_previews)
        self._on_active_image_changed()

    def select_step(self, step: str) -> None:
        """Display the active image after `step`, one of `STEP_NAMES`, and other images unprocessed."""
        self.selected_step = step
        self.buttons[step].setChecked(True)
        session = self._session
        for open_image in session.worklist.open_images:
            has_preview = (
                open_image is session.active_image and step in self._previews and step != STEP_NAMES[0]
            )
            self._viewer.set_step_preview(
                open_image.mammogram, self._previews[step][0] if has_preview else None, step
            )

    def select_next_step(self) -> None:
        """Select the next step, wrapping around after the last."""
        self.select_step(STEP_NAMES[(STEP_NAMES.index(self.selected_step) + 1) % len(STEP_NAMES)])

    def _create_button(self, step: str) -> QToolButton:
        button = QToolButton(self)
        button.setText(step.capitalize())
        button.setAccessibleName(f"Show the image at this step: {step}")
        button.setToolTip(button.accessibleName())
        button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        button.setIconSize(QSize(THUMBNAIL_SIZE_PX, THUMBNAIL_SIZE_PX))
        button.setStyleSheet("padding: 0")
        button.setMinimumWidth(self.fontMetrics().horizontalAdvance(button.text()) + 8)
        button.setCheckable(True)
        button.setAutoExclusive(True)
        button.clicked.connect(lambda: self.select_step(step))
        return button

    def _on_active_image_changed(self) -> None:
        self._session.jobs.cancel_jobs("strip")
        self._rendered_segmentation, self.selected_step = None, STEP_NAMES[0]
        self._set_previews({})
        # For an already segmented image, `segmentation_settled` was emitted before this slot runs.
        if (open_image := self._session.active_image) and open_image.is_up_to_date:
            self._request_previews()

    def _request_previews(self) -> None:
        open_image = self._session.active_image
        if (
            open_image
            and (image := open_image.working_image)
            and (segmentation := open_image.segmentation)
            and segmentation is not self._rendered_segmentation
        ):
            self._rendered_segmentation, height = (
                segmentation,
                round(THUMBNAIL_SIZE_PX * self.devicePixelRatioF()),
            )

            def render_previews(progress: ProgressCallback) -> StepPreviews:
                from mammoview.session.studies.preprocessing import render_step_previews

                return render_step_previews(image, segmentation, height)

            self._session.jobs.submit_job("strip", render_previews, self._set_previews)

    def _set_previews(self, previews: StepPreviews) -> None:
        self._previews = previews
        blank = QPixmap(THUMBNAIL_SIZE_PX, THUMBNAIL_SIZE_PX)
        blank.fill(Qt.GlobalColor.transparent)
        for step, button in self.buttons.items():
            button.setEnabled(bool(previews))
            button.setIcon(
                QIcon(QPixmap.fromImage(array_to_qimage(previews[step][1])) if previews else blank)
            )
        self.select_step(self.selected_step)
