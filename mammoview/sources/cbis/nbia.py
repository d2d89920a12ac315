"""Client of The Cancer Imaging Archive's NBIA Search REST API.

getImage returns a whole series as a zip, and so a lesion's mask with its crop. NBIA does not list file sizes,
so a crop is selected by reading the header of each instance, and fetched with getSingleImage.
"""

import io
import json
import math
import zipfile
import zlib
from functools import partial
from operator import attrgetter
from pathlib import Path
from urllib.parse import urlencode

from mammoview.errors import ImageError, SourceError
from mammoview.images import readers
from mammoview.sources import cbis
from mammoview.sources.cbis.services import MAX_LIST_BYTES, MAX_SERIES_BYTES, FileSelection
from mammoview.sources.http_download import HttpClient, TransferCallback, TransientDownloadError

SERVICE_URL = "https://nbia.cancerimagingarchive.net/nbia-api/services/v4"
_HEADER_BYTES = 4096  # The collection's headers have about 1,100 bytes.


def build_series_list_url(service_url: str) -> str:
    """Return the URL of the getSeries request for the whole collection."""
    return _build_url(service_url, "getSeries", Collection=cbis.SOURCE_NAME, format="json")


def parse_series_sizes(body: bytes) -> dict[str, int]:
    """Return the size in bytes of each series in a getSeries response, by UID. Raises SourceError."""
    try:
        sizes = {series["SeriesInstanceUID"]: int(float(series["FileSize"])) for series in json.loads(body)}
    except ValueError, KeyError, TypeError:
        sizes = {}
    if not sizes:
        raise SourceError("The response is not a list of series.")
    return sizes


class NbiaService:
    """The `SeriesService` of NBIA."""

    def __init__(self, service_url: str) -> None:
        self._build_url, self._client = partial(_build_url, service_url), HttpClient()

    def fetch_file(self, series_uid: str, selection: FileSelection, on_transfer: TransferCallback) -> bytes:
        """Return one file of a series. The largest is verified by its zip's CRC, the smallest by decoding."""
        fetch = self._fetch_smallest_file if selection == "smallest" else self._fetch_largest_file
        return fetch(series_uid, on_transfer)

    def check_availability(self, series_uid: str, on_transfer: TransferCallback) -> None:
        """Request the metadata of one series."""
        url = self._build_url("getSeries", SeriesInstanceUID=series_uid, format="json")
        parse_series_sizes(self._client.fetch_body(url, on_transfer, max_bytes=MAX_LIST_BYTES))

    def _fetch_largest_file(self, series_uid: str, on_transfer: TransferCallback) -> bytes:
        url = self._build_url("getImage", SeriesInstanceUID=series_uid)
        body = self._client.fetch_body(url, on_transfer, max_bytes=MAX_SERIES_BYTES)
        try:
            with zipfile.ZipFile(io.BytesIO(body)) as archive:
                members = (
                    member for member in archive.infolist() if member.filename.lower().endswith(".dcm")
                )
                if not (member := max(members, key=attrgetter("file_size"), default=None)):
                    raise SourceError(f"the zip of series {series_uid} holds no image")
                if member.file_size > MAX_SERIES_BYTES:
                    raise SourceError(f"its series unpacks to more than {MAX_SERIES_BYTES // 10**6} MB")
                return archive.read(member)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise TransientDownloadError(f"{url} sent a damaged zip.") from error

    def _fetch_smallest_file(self, series_uid: str, on_transfer: TransferCallback) -> bytes:
        list_url = self._build_url("getSOPInstanceUIDs", SeriesInstanceUID=series_uid, format="json")
        body = self._client.fetch_body(list_url, on_transfer, max_bytes=MAX_LIST_BYTES)
        try:
            instance_uids = [instance["SOPInstanceUID"] for instance in json.loads(body or b"[]")]
        except (ValueError, KeyError, TypeError) as error:
            raise TransientDownloadError(f"The response of {list_url} is not a list of instances.") from error
        if not instance_uids:
            raise SourceError(f"the server has no file of series {series_uid}")
        url = min(
            (
                self._build_url("getSingleImage", SeriesInstanceUID=series_uid, SOPInstanceUID=instance_uid)
                for instance_uid in instance_uids
            ),
            key=lambda instance_url: self._fetch_pixel_count(instance_url, on_transfer),
        )
        content = self._client.fetch_body(url, on_transfer, max_bytes=MAX_SERIES_BYTES)
        try:
            readers.decode_mammogram(content, series_uid)
        except ImageError as error:
            raise TransientDownloadError(f"{url} sent a damaged file: {error}") from error
        return content

    def _fetch_pixel_count(self, url: str, on_transfer: TransferCallback) -> int:
        """Return the pixel count of a DICOM file, closing the connection after `_HEADER_BYTES`."""
        with self._client.open_response(url, on_transfer) as response:
            header = next(response.iter_bytes(_HEADER_BYTES), b"")
        try:
            return math.prod(readers.read_stream_header(io.BytesIO(header), Path("header.dcm")).shape or ())
        except ImageError as error:
            raise TransientDownloadError(f"The response of {url} is not a DICOM image.") from error


def _build_url(service_url: str, operation: str, **parameters: str) -> str:
    return f"{service_url.rstrip('/')}/{operation}?{urlencode(parameters)}"
