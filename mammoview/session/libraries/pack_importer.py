"""Import of library packs into the user's libraries."""

from collections import deque
from pathlib import Path

from mammoview.session.events import Event
from mammoview.session.jobs import JobScheduler
from mammoview.session.libraries.manager import PACK_JOB_KEY, LibraryManager
from mammoview.values import ProgressCallback


class PackImporter:
    """Unpacks one pack at a time, and adds each library to the search."""

    def __init__(
        self, jobs: JobScheduler, libraries_directory: Path, library_manager: LibraryManager
    ) -> None:
        self._jobs, self._libraries_directory = jobs, libraries_directory
        self._library_manager = library_manager
        self._queued_paths: deque[Path] = deque()
        self.patient_data_opened: Event[str] = Event()
        """Emitted with a warning whenever a pack that holds private cases is opened."""

    def import_pack(self, pack_path: Path) -> None:
        """Import `pack_path` after the packs that are already queued."""
        self._queued_paths.append(pack_path)
        if not self._jobs.is_busy(PACK_JOB_KEY):
            self._start_next_import()

    def _start_next_import(self) -> None:
        if self._queued_paths:
            self._submit_import(self._queued_paths.popleft())
        self._library_manager.changed.emit()

    def _submit_import(self, pack_path: Path) -> None:
        directory = self._libraries_directory

        def unpack_library(progress: ProgressCallback) -> tuple[Path, str | None]:
            from mammoview.library.pack_terms import format_patient_data_warning
            from mammoview.store.unpacking import import_pack

            library_path, index = import_pack(pack_path, directory, progress=progress)
            return library_path, format_patient_data_warning(pack_path) if index.is_patient_data else None

        def on_result(result: tuple[Path, str | None]) -> None:
            library_path, warning = result
            self._library_manager.add_library(library_path)
            if warning:
                self.patient_data_opened.emit(f"{warning}\n\nIts cases are now also in {library_path}.")
            self._start_next_import()

        def on_error(message: str) -> None:
            self._library_manager.error_reported.emit(message)
            self._start_next_import()

        self._jobs.submit_job(
            PACK_JOB_KEY,
            unpack_library,
            on_result,
            title="Unpacking the library",
            on_error=on_error,
            on_cancel=self._start_next_import,
        )
