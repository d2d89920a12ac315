"""Commands that act on whole libraries. Each dialog's content is first loaded on a worker."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QFileDialog, QWidget

from mammoview.gui.dialogs.identifier_review import IdentifierReviewDialog
from mammoview.gui.dialogs.libraries import CbisDownloadDialog, LibrarySelectionDialog
from mammoview.gui.widgets import show_message_box
from mammoview.session.session import Session
from mammoview.values import ProgressCallback

if TYPE_CHECKING:
    from mammoview.library.privacy_review import PrivacyReview
    from mammoview.sources.cbis.download import DownloadChoices


def select_libraries(window: QWidget, session: Session) -> None:
    """Find the available libraries and prompt for those to search."""
    library_manager, directory = session.library_manager, session.preferences.libraries_directory
    paths = [*library_manager.paths, *map(Path, session.preferences.get_value("libraries", []))]

    def find_paths(progress: ProgressCallback) -> list[Path]:
        from mammoview.session.libraries.background_tasks import find_library_paths

        return find_library_paths([path.resolve() for path in paths], directory.resolve())

    def show_dialog(available_paths: list[Path]) -> None:
        LibrarySelectionDialog(
            window, available_paths, library_manager.paths, library_manager.select_libraries
        ).open()

    session.jobs.submit_job("dialog", find_paths, show_dialog)


def download_cbis(window: QWidget, session: Session) -> None:
    """Fetch the download sizes of CBIS-DDSM and open the download dialog."""
    directory = session.preferences.data_directory / "downloads"

    def fetch_choices(progress: ProgressCallback) -> tuple[str, DownloadChoices]:
        from mammoview.sources.cbis import download

        return download.LICENSE_TEXT, download.fetch_download_choices(directory, progress=progress)

    def show_dialog(license_and_choices: tuple[str, DownloadChoices]) -> None:
        CbisDownloadDialog(window, *license_and_choices, session.library_manager).open()

    session.jobs.submit_job("dialog", fetch_choices, show_dialog, title="Fetching the size of CBIS-DDSM")


def build_from_directory(window: QWidget, session: Session) -> None:
    """Prompt for a directory that contains a public collection and build a library from it."""
    if directory := QFileDialog.getExistingDirectory(
        window, "Choose a folder with mini-MIAS, CBIS-DDSM or CDD-CESM"
    ):
        session.library_manager.build_collection(Path(directory))


def review_stored_identifiers(window: QWidget, session: Session) -> None:
    """Open a review dialog for each searched library that holds identifiers stored by release 0.1.0."""
    library_manager = session.library_manager
    stores = (
        [library.store for library in library_manager.library_set.libraries.values()]
        if library_manager.library_set
        else []
    )

    def review_stores(progress: ProgressCallback) -> dict[Path, PrivacyReview]:
        from mammoview.library.privacy_review import review_identifiers

        return {store.path: review for store in stores if (review := review_identifiers(store))}

    def show_dialogs(reviews: dict[Path, PrivacyReview]) -> None:
        for path, review in reviews.items():
            IdentifierReviewDialog(window, path, review, partial(library_manager.submit_edit, path)).open()
        if not reviews:
            text = (
                "The libraries that are searched hold no file names or columns from release 0.1.0 to remove."
            )
            show_message_box(window, "Stored names and columns", text)

    session.jobs.submit_job("dialog", review_stores, show_dialogs, title="Looking for stored names")
