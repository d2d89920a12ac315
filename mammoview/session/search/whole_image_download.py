"""Download of the open match's whole image, which replaces its crop in the library."""

from pathlib import Path

from mammoview.session.jobs import JobScheduler
from mammoview.session.libraries.manager import LibraryManager
from mammoview.session.search.match_browser import MatchBrowser
from mammoview.sources import cbis
from mammoview.values import ProgressCallback
from mammoview.values.cases import Case, SourceEntry

_JOB_KEY = "whole image"


def has_downloadable_image(match_browser: MatchBrowser) -> bool:
    """Return whether the open match displays a CBIS-DDSM crop."""
    open_match = match_browser.current_match
    return bool(
        open_match and open_match.case.extent == "crop" and open_match.case.source == cbis.SOURCE_NAME
    )


def download_whole_image(
    jobs: JobScheduler, library_manager: LibraryManager, match_browser: MatchBrowser, list_directory: Path
) -> None:
    """Download and store the whole image of the displayed crop. It is opened if the crop is still open.

    The download can be cancelled, and does not block edits. `list_directory` caches the collection's lists.
    """
    if not (open_match := match_browser.current_match):
        return
    crop, match = open_match.case, open_match.match
    stored_cases: list[Case] = []

    def fetch_entry(progress: ProgressCallback) -> SourceEntry:
        from mammoview.library import whole_images

        return whole_images.fetch_whole_image(crop, list_directory, progress)

    def store_entry(entry: SourceEntry) -> None:
        def run_edit(path: Path, progress: ProgressCallback) -> None:
            from mammoview.library import whole_images

            stored_cases.append(whole_images.store_whole_image(path, crop, entry, progress))

        library_manager.submit_edit(match.library, run_edit, on_stored)

    def on_stored(is_saved: bool) -> None:
        if is_saved and match_browser.current_match and match_browser.current_match.case == crop:
            match_browser.reopen_with_whole_image(stored_cases[0])

    jobs.submit_job(_JOB_KEY, fetch_entry, store_entry, title="Downloading the whole image")
