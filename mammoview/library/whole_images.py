"""Download on demand of the whole image that a CBIS-DDSM crop was cut from."""

from collections.abc import Iterable
from pathlib import Path

from mammoview.errors import SourceError
from mammoview.library.build import build_from_entries
from mammoview.library.ingestion.crop_upgrade import is_crop_of
from mammoview.sources.cbis.download import DownloadChoices, DownloadPlan, fetch_download_choices
from mammoview.store import LibrarySnapshot
from mammoview.values import ProgressCallback
from mammoview.values.cases import Case, SourceEntry


def select_whole_images(choices: DownloadChoices, crops: Iterable[Case]) -> DownloadPlan:
    """Return the plan that downloads the whole images of `crops`. Raises SourceError for any other case."""
    entries = {}
    for crop in crops:
        matching_entries = (entry for entry in choices.whole_images.remote_entries if is_crop_of(crop, entry))
        if not (entry := next(matching_entries, None)):
            raise SourceError(f"{crop.name} is not a crop of an image in CBIS-DDSM.")
        entries[entry.name] = entry
    return DownloadPlan(tuple(entries.values()))


def fetch_whole_image(crop: Case, list_directory: Path, progress: ProgressCallback) -> SourceEntry:
    """Return the entry of the crop's whole image, with its files in memory."""
    choices = fetch_download_choices(list_directory, progress=progress)
    (entry,) = select_whole_images(choices, [crop]).remote_entries
    received_bytes = 0

    def report_progress(byte_count: int) -> None:
        nonlocal received_bytes
        received_bytes += byte_count
        progress("Downloading the whole image", min(received_bytes, entry.size_bytes), entry.size_bytes)

    return entry.fetch(report_progress)


def store_whole_image(path: Path, crop: Case, entry: SourceEntry, progress: ProgressCallback) -> Case:
    """Add `entry` to the library at `path`, where it replaces `crop`, and return the new case.

    Raises SourceError if the image is rejected or was removed from the library.
    """
    report = build_from_entries(path, [entry], progress=progress)
    cases = LibrarySnapshot.open(path).get_exam_cases(crop)
    if not (whole_image := next((case for case in cases if is_crop_of(crop, case)), None)):
        raise SourceError(" ".join(("The whole image was not added.", *report.messages)))
    return whole_image
