"""Retrieval of CBIS-DDSM series from the first available service."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Literal, Protocol

from mammoview.errors import MammoviewError, SourceError
from mammoview.sources.http_download import TransferCallback, call_with_retries

MAX_LIST_BYTES = 50_000_000
MAX_SERIES_BYTES = 400_000_000

FileSelection = Literal["smallest", "largest"]
"""Which file of a series to fetch. A lesion's crop is smaller than its mask."""


class DownloadAbortedError(MammoviewError):
    """No service is available. Unlike a `SourceError` for one image, it aborts the build."""


class SeriesService(Protocol):
    """A thread-safe client of one service. Each method makes one attempt, and raises SourceError."""

    def fetch_file(self, series_uid: str, selection: FileSelection, on_transfer: TransferCallback) -> bytes:
        """Return one verified DICOM file of a series."""
        ...

    def check_availability(self, series_uid: str, on_transfer: TransferCallback) -> None:
        """Raise SourceError unless the service responds to a small request."""
        ...


class SeriesFetcher:
    """Fetches each file from the first service that delivers it. An unavailable service is not used again."""

    def __init__(self, services: Sequence[SeriesService]) -> None:
        self._services = services
        self._outage_errors: dict[SeriesService, SourceError] = {}

    def fetch_file(self, series_uid: str, selection: FileSelection, on_transfer: TransferCallback) -> bytes:
        """Return one DICOM file of a series.

        Raises DownloadAbortedError if no service is available, and otherwise SourceError, so that one missing
        series does not abort every run at the same image.
        """
        errors = []
        for service in self._services:
            if service in self._outage_errors:
                continue
            try:
                return call_with_retries(
                    partial(service.fetch_file, series_uid, selection, on_transfer), on_transfer
                )
            except SourceError as error:
                with suppress(SourceError):
                    service.check_availability(series_uid, on_transfer)
                    errors.append(error)
                    continue
                self._outage_errors[service] = error
        if errors:
            raise errors[0]
        causes = " ".join(str(self._outage_errors[service]) for service in self._services)
        raise DownloadAbortedError(
            f"{causes} The images so far are in the library; the same download resumes from there."
        )
