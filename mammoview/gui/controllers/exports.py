"""Controller for exporting the view, the gallery and the masks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QBuffer
from PySide6.QtGui import QImage, QImageWriter
from PySide6.QtWidgets import QApplication, QFileDialog, QWidget

from mammoview.atomic_files import write_atomically
from mammoview.errors import MammoviewError
from mammoview.gui.dialogs.prompts import ImageReviewDialog
from mammoview.gui.time_slicing import run_in_time_slices
from mammoview.gui.viewer.widget import Viewer
from mammoview.session.session import Session
from mammoview.values import ProgressCallback

if TYPE_CHECKING:
    from mammoview.export.search_export import SearchExport
    from mammoview.gui.view_snapshot import ViewSnapshot


class ExportController:
    """Prompts for an export's destination and writes it on a worker."""

    def __init__(self, window: QWidget, session: Session, show_status: Callable[[str], None]) -> None:
        self._window, self._session, self._show_status = window, session, show_status
        self.include_patient_details = False
        """Whether exports include patient details. This setting is never persisted."""
        self.include_annotations = True
        """Whether a copied or saved view includes annotations and overlays."""

    def copy_view(self, viewer: Viewer) -> None:
        """Copy a snapshot of `viewer` to the clipboard."""

        def copy_image(image: QImage) -> None:
            QApplication.clipboard().setImage(image)
            self._show_status(f"Copied the view, {self._patient_details_text}.")

        self._render_snapshot(self._capture_snapshot(viewer), "copy", copy_image)

    def save_view(self, viewer: Viewer) -> None:
        """Prompt for a path and save a snapshot of `viewer` as PNG or JPEG."""
        snapshot = self._capture_snapshot(viewer)
        if not (path := self._prompt_for_path("Save the view", "view.png", "Images (*.png *.jpg)")):
            return
        image_format = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}.get(path.suffix.lower())
        if image_format is None:
            return self._session.jobs.error_reported.emit(
                f"The file name must end in .png or .jpg, but is {path.name}."
            )

        def save_image(image: QImage) -> None:
            buffer = QBuffer()
            writer = QImageWriter(buffer, image_format.encode())
            writer.setQuality(95 if image_format == "JPEG" else 80)  # For PNG this only sets compression.
            writer.write(image)
            encoded = bytes(buffer.data().data())
            self._submit_write(path, lambda: write_atomically(path, encoded))

        self._render_snapshot(snapshot, f"save {path}", save_image)

    def export_pdf(self, viewer: Viewer) -> None:
        """Prompt for a path and write the active image, its measurements and the gallery as PDF."""
        from mammoview.export.measurements import format_measurement_lines
        from mammoview.export.scrubbing import ExportScrubber
        from mammoview.gui.pdf_export import THUMBNAIL_SIZE_PX, render_pdf
        from mammoview.gui.view_snapshot import ViewSnapshot

        session = self._session
        export_request, thumbnails, open_image = (
            self._prompt_for_export("pdf"),
            session.match_browser.thumbnails,
            session.active_image,
        )
        if not (export_request and thumbnails and open_image):
            return
        search_export, path = export_request
        snapshot = ViewSnapshot.from_active_image(
            session, open_image, viewer, include_patient_details=self.include_patient_details
        )
        is_current = open_image in session.worklist.current_images
        measurements = format_measurement_lines(
            session.findings.entries if is_current else (),
            session.worklist.current_images if is_current else [open_image],
            ExportScrubber(None) if self.include_patient_details else ExportScrubber.from_session(session),
        )

        def render_thumbnails(view: QImage) -> None:
            export_thumbnails = replace(
                thumbnails.for_export(THUMBNAIL_SIZE_PX), mammogram=snapshot.views[0].mammogram
            )
            session.jobs.submit_job(
                f"save {path}",
                partial(export_thumbnails.render_matches, search_export.grouped_matches.matches),
                lambda _: run_in_time_slices(
                    self._window,
                    session.jobs.track_write(
                        render_pdf(search_export, export_thumbnails, view, measurements)
                    ),
                    save_pdf,
                ),
                title="Drawing the matches",
                is_write=True,
            )

        def save_pdf(pdf: bytes) -> None:
            self._submit_write(path, lambda: write_atomically(path, pdf))

        self._render_snapshot(snapshot, f"save {path}", render_thumbnails)

    def export_csv(self) -> None:
        """Prompt for a path and write the gallery's matches as CSV."""
        from mammoview.export.csv_table import write_matches_csv

        if export_request := self._prompt_for_export("csv"):
            search_export, path = export_request
            self._submit_write(path, lambda: write_matches_csv(search_export, path))

    def export_masks(self) -> None:
        """Prompt for a directory and write the active image's masks to a new subdirectory of it."""
        open_image = self._session.active_image
        if not (
            open_image and (image := open_image.working_image) and (segmentation := open_image.segmentation)
        ):
            return
        directory = QFileDialog.getExistingDirectory(
            self._window, "Choose a folder for the masks", str(self._export_directory)
        )

        patient_details = self.include_patient_details

        def write_masks(progress: ProgressCallback) -> Path:
            from mammoview.export.masks import write_masks_to_new_directory

            return write_masks_to_new_directory(
                Path(directory), image, segmentation, patient_details=patient_details
            )

        if directory:
            self._session.jobs.submit_job(
                f"masks {image.digest}",
                write_masks,
                self._report_saved,
                let_running_job_finish=True,
                is_write=True,
            )

    @property
    def _export_directory(self) -> Path:
        return Path(self._session.preferences.get_value("exports", str(Path.home())))

    def _prompt_for_export(self, suffix: str) -> tuple[SearchExport, Path] | None:
        """Return the search to export and its path, or None if canceled or the active image changed."""
        from mammoview.export.search_export import SearchExport

        previous_image = self._session.active_image
        path = self._prompt_for_path(
            "Export the lookup", f"lookup.{suffix}", f"{suffix.upper()} (*.{suffix})"
        )
        # Read the gallery after the prompt, because another study can be opened while it is displayed.
        gallery, grouped_matches = self._session.gallery, self._session.match_browser.grouped_matches
        if previous_image is not self._session.active_image or not gallery:
            if path:
                self._session.jobs.error_reported.emit(
                    "Nothing was exported, since the lookup changed meanwhile."
                )
            return None
        return (SearchExport(gallery, grouped_matches, self.include_patient_details), path) if path else None

    @property
    def _patient_details_text(self) -> str:
        return f"{'with' if self.include_patient_details else 'without'} patient details"

    def _prompt_for_path(self, title: str, default_name: str, name_filter: str) -> Path | None:
        title, default_path = f"{title}, {self._patient_details_text}", self._export_directory / default_name
        name, _ = QFileDialog.getSaveFileName(self._window, title, str(default_path), name_filter)
        if not name:
            return None
        self._session.preferences.set_value("exports", str(Path(name).parent))
        return Path(name)

    def _capture_snapshot(self, viewer: Viewer) -> ViewSnapshot:
        from mammoview.gui.view_snapshot import ViewSnapshot

        return ViewSnapshot.from_viewer(
            self._session,
            viewer,
            include_annotations=self.include_annotations,
            include_patient_details=self.include_patient_details,
        )

    def _render_snapshot(
        self, snapshot: ViewSnapshot, job_key: str, on_rendered: Callable[[QImage], object]
    ) -> None:
        """Redact and render `snapshot`, asking the user to review it if redaction gives warnings."""

        def on_redacted(warnings: list[str]) -> None:
            if not warnings:
                on_rendered(snapshot.render_image())
                return
            risk = "A name or number that is burned into the image may therefore still show."
            question = "\n".join((*warnings, "", risk))
            image = snapshot.render_image()
            ImageReviewDialog(
                self._window, "Export anyway", question, [image], lambda: on_rendered(image)
            ).open()

        self._session.jobs.submit_job(
            job_key, snapshot.redact_background, on_redacted, title="Preparing the image", is_write=True
        )

    def _submit_write(self, path: Path, write: Callable[[], object]) -> None:
        def write_file(progress: ProgressCallback) -> None:
            try:
                write()
            except OSError as error:
                raise MammoviewError(f"{path} could not be written: {error.strerror}") from error

        # Use one job key per path, so that one export never cancels another.
        self._session.jobs.submit_job(
            f"save {path}", write_file, lambda _: self._report_saved(path), is_write=True
        )

    def _report_saved(self, path: Path) -> None:
        self._show_status(f"Saved {path}")
