"""Dialogs for annotation text, scale calibration, laterality and view, and saved annotations."""

from collections.abc import Callable

from PySide6.QtWidgets import QDoubleSpinBox, QLineEdit, QWidget

from mammoview.gui.dialogs.base import Dialog
from mammoview.gui.dialogs.prompts import ConfirmationDialog
from mammoview.gui.dialogs.saved_items import SavedItemsDialog
from mammoview.gui.widgets import (
    create_column,
    create_combo_box,
    create_label,
    create_row,
    select_combo_value,
)
from mammoview.images.pixel_spacing import MAX_IMAGE_LENGTH_MM
from mammoview.session.annotation_store.image_edits import LateralityAndView
from mammoview.session.annotation_store.storage import SavedImageInfo
from mammoview.session.studies.worklist import Worklist
from mammoview.values.image import ImageHeader

VIEW_CODES = ("CC", "MLO", "ML", "LM", "LMO", "XCCL", "XCCM", "FB")


class AnnotationTextDialog(Dialog):
    """Prompt for the text of an annotation."""

    def __init__(self, parent: QWidget, text: str, on_accepted: Callable[[str], object]) -> None:
        super().__init__(parent, "Text", (400, 90))
        self.text_edit = QLineEdit(text)
        self.text_edit.setAccessibleName("Text")
        self.accept_button = self.add_accept_button(
            "Save", lambda: on_accepted(self.text_edit.text().strip())
        )
        self.setLayout(create_column(self.text_edit, self.button_box, margin=12))
        self.text_edit.setFocus()


class CalibrationDialog(Dialog):
    """Prompt for the true length of the selected ruler, in millimeters."""

    def __init__(
        self, parent: QWidget, length_mm: float | None, on_accepted: Callable[[float], object]
    ) -> None:
        super().__init__(parent, "Calibrate")
        self.length_spin_box = QDoubleSpinBox(
            suffix=" mm", minimum=0.1, maximum=MAX_IMAGE_LENGTH_MM, value=length_mm or 10
        )
        self.length_spin_box.setAccessibleName("True length")
        self.accept_button = self.add_accept_button(
            "Calibrate", lambda: on_accepted(self.length_spin_box.value())
        )
        self.setLayout(
            create_column(
                create_row(create_label("The selected ruler's true length"), self.length_spin_box),
                self.button_box,
                margin=12,
            )
        )


class LateralityAndViewDialog(Dialog):
    """Prompt for the laterality and view that override those in the image header."""

    def __init__(
        self, parent: QWidget, header: ImageHeader, on_accepted: Callable[[LateralityAndView], object]
    ) -> None:
        super().__init__(parent, "Side and view", (340, 90))
        self.laterality_combo = create_combo_box("Side", {None: "Unknown", "R": "Right", "L": "Left"})
        self.view_combo = create_combo_box(
            "View", {view: view or "Unknown" for view in (None, *VIEW_CODES, header.view)}
        )
        select_combo_value(self.laterality_combo, header.side)
        select_combo_value(self.view_combo, header.view)
        self.accept_button = self.add_accept_button(
            "Set",
            lambda: on_accepted(
                LateralityAndView(self.laterality_combo.currentData(), self.view_combo.currentData())
            ),
        )
        self.setLayout(
            create_column(
                create_row(
                    create_label("Side"), self.laterality_combo, create_label("View"), self.view_combo
                ),
                self.button_box,
                margin=12,
            )
        )


class SavedAnnotationsDialog(SavedItemsDialog):
    """List of the images with saved annotations or corrections, from which they can be deleted."""

    def __init__(self, parent: QWidget, worklist: Worklist) -> None:
        super().__init__(
            parent,
            "Saved annotations",
            (720, 420),
            list_name="Images with saved annotations",
            storage_path=worklist.history_registry.store.directory,
            on_delete_requested=self._confirm_deletion,
        )
        self._worklist = worklist
        self._images: list[SavedImageInfo] = []
        self._populate_list()

    def _populate_list(self) -> None:
        self._images = self._worklist.history_registry.store.list_images()
        self.set_rows(map(self._format_row, self._images))

    def _format_row(self, image: SavedImageInfo) -> str:
        path = f"\n{image.path}" if image.path and self._worklist.shows_patient_details else ""
        return f"{image.modified_at:%Y-%m-%d %H:%M} · {image.summary}{path}"

    def _confirm_deletion(self, rows: list[int]) -> None:
        selected_images = [self._images[index] for index in rows]

        def delete_edits() -> None:
            for image in selected_images:
                self._worklist.delete_edits(image.key)
            self._populate_list()

        question = (
            f"Delete all annotations and corrections of {len(selected_images)} of these images? "
            "This cannot be undone."
        )
        ConfirmationDialog(self, "Delete", question, delete_edits).open()
