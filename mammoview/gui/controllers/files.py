"""Controller for the commands that open images, libraries and model weights."""

from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QWidget

from mammoview.gui.controllers.pacs import PacsController
from mammoview.gui.dialogs.image_header import HeaderDialog
from mammoview.gui.dialogs.prompts import LicenseDialog
from mammoview.gui.dialogs.table_import import TableImportDialog
from mammoview.images.header_attributes import read_header_attributes
from mammoview.session.session import Session
from mammoview.values import ProgressCallback
from mammoview.values.packs import PACK_SUFFIX, find_bundled_pack


class FileController:
    """Prompts for a file or directory and passes it to the worklist or the library manager."""

    def __init__(self, window: QWidget, session: Session, pacs_controller: PacsController) -> None:
        self._window, self._jobs, self._preferences = window, session.jobs, session.preferences
        self._worklist, self._library_manager = session.worklist, session.library_manager
        self._session = session
        self.pacs_controller = pacs_controller

    def open_files(self) -> None:
        """Prompt for image files and open them."""
        # DICOM files often have no extension, so there is no filter.
        names, _ = QFileDialog.getOpenFileNames(self._window, "Open mammograms", self._get_last_directory())
        if names:
            self._session.open_paths([Path(name) for name in names])

    def show_header(self) -> None:
        """Read the active image's header on a worker and display it."""
        if open_image := self._worklist.active_image:
            header, frame_index = open_image.mammogram.header, open_image.mammogram.frame_index
            shows_details = self._worklist.shows_patient_details
            self._jobs.submit_job(
                "header",
                lambda progress: read_header_attributes(header, frame_index),
                lambda rows: HeaderDialog(self._window, rows, patient_details=shows_details).open(),
            )

    def open_directory(self) -> None:
        """Prompt for a directory and open the studies in it."""
        if directory := self._prompt_for_directory("Open a folder of studies"):
            self._worklist.open_paths([directory])

    def open_library(self) -> None:
        """Prompt for a library directory and open it."""
        if directory := self._prompt_for_directory("Open a library", self._preferences.libraries_directory):
            self._library_manager.open_library(directory)

    def import_pack(self) -> None:
        """Prompt for a library pack, by default the installer's, and import it."""
        name_filter = f"Library packs (*{PACK_SUFFIX});;All files (*)"
        initial_path = str(find_bundled_pack() or self._get_last_directory())
        name, _ = QFileDialog.getOpenFileName(
            self._window, "Choose a library pack", initial_path, name_filter
        )
        if name:
            self._session.pack_importer.import_pack(Path(name))

    def download_mias(self) -> None:
        """Display the mini-MIAS license, and download the collection if it is accepted."""

        def load_license_text(progress: ProgressCallback) -> str:
            from mammoview.sources.mias.download import LICENSE_TEXT

            return LICENSE_TEXT

        self._jobs.submit_job(
            "licence",
            load_license_text,
            lambda license_text: LicenseDialog(
                self._window, license_text, self._library_manager.download_mias
            ).open(),
        )

    def build_from_mias(self) -> None:
        """Prompt for a mini-MIAS archive or a file in its extracted directory, and build a library."""
        name_filter = (
            "mini-MIAS archive, or Info.txt in its folder (*.gz *.tgz *.tar *.zip Info.txt);;All files (*)"
        )
        if path := self._prompt_for_file("Choose a copy of mini-MIAS", name_filter):
            self._library_manager.build_collection(
                path.parent if path.suffix.lower() in (".txt", ".pgm") else path
            )

    def build_from_table(self) -> None:
        """Prompt for a CSV or Excel table of cases and open the import dialog."""
        if table := self._prompt_for_file("Choose a table of cases", "Tables (*.csv *.xlsx);;All files (*)"):
            TableImportDialog(self._window, table, self._jobs, self._library_manager).open()

    def select_weights_directory(self) -> None:
        """Prompt for a directory that contains model.safetensors and install the weights from it."""
        if directory := self._prompt_for_directory("Choose the folder that holds model.safetensors"):
            self._library_manager.fetch_weights(directory)

    def _get_last_directory(self) -> str:
        recent = self._preferences.get_value("recent", [])
        return str(Path(recent[0]).parent) if recent else ""

    def _prompt_for_file(self, title: str, name_filter: str) -> Path | None:
        name, _ = QFileDialog.getOpenFileName(self._window, title, self._get_last_directory(), name_filter)
        return Path(name) if name else None

    def _prompt_for_directory(self, title: str, initial_directory: Path | None = None) -> Path | None:
        name = QFileDialog.getExistingDirectory(
            self._window, title, str(initial_directory or self._get_last_directory())
        )
        return Path(name) if name else None
