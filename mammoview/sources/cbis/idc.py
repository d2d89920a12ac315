"""Client of the Imaging Data Commons (IDC), whose bucket holds each series under its `crdc_series_uuid`.

The idc-index package reads that UUID from a 74 MB Parquet table of all collections. IDC's REST API runs SQL
on the same table, so one request of about 1 MB replaces it.
"""

from collections.abc import Mapping
from operator import attrgetter

import msgspec

from mammoview.errors import SourceError
from mammoview.sources.cbis.services import MAX_SERIES_BYTES, FileSelection
from mammoview.sources.http_download import TransferCallback
from mammoview.sources.s3 import S3Bucket

INDEX_URL = "https://api.imaging.datacommons.cancer.gov/v3/sql"
BUCKET_URL = "https://idc-open-data.s3.amazonaws.com"
INDEX_QUERY = {
    "sql": "SELECT SeriesInstanceUID, crdc_series_uuid, series_size_MB FROM index "
    "WHERE collection_id = 'cbis_ddsm'",
    "max_rows": 10_000,  # The server's limit. The collection has 6,775 series.
}


class IndexRow(msgspec.Struct, frozen=True):
    """One series in IDC's index."""

    series_uid: str = msgspec.field(name="SeriesInstanceUID")
    series_uuid: str = msgspec.field(name="crdc_series_uuid")
    size_mb: float = msgspec.field(name="series_size_MB")


class _QueryResult(msgspec.Struct):
    rows: list[IndexRow]
    truncated: bool


def parse_index(body: bytes) -> dict[str, IndexRow]:
    """Return the rows of a response to `INDEX_QUERY` by series UID. Raises SourceError if it is invalid."""
    try:
        result = msgspec.json.decode(body, type=_QueryResult)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise SourceError(f"The series index is malformed: {error}.") from error
    if result.truncated or not result.rows:
        raise SourceError(f"The series index is incomplete: it has {len(result.rows)} rows.")
    return {row.series_uid: row for row in result.rows}


class IdcService:
    """The `SeriesService` of IDC's bucket. It selects a file by its size in the bucket listing."""

    def __init__(self, bucket_url: str, index: Mapping[str, IndexRow]) -> None:
        self._bucket, self._index = S3Bucket(bucket_url), index

    def fetch_file(self, series_uid: str, selection: FileSelection, on_transfer: TransferCallback) -> bytes:
        """Return one file of a series, verified by its size and ETag."""
        objects = self._bucket.list_objects(f"{self._index[series_uid].series_uuid}/", on_transfer)
        if not objects:
            raise SourceError(f"the bucket has no file of series {series_uid}")
        selected = (min if selection == "smallest" else max)(objects, key=attrgetter("size_bytes"))
        return self._bucket.fetch_object(selected, on_transfer, max_bytes=MAX_SERIES_BYTES)

    def check_availability(self, series_uid: str, on_transfer: TransferCallback) -> None:
        """List a prefix under which there is no object."""
        self._bucket.list_objects(f"{self._index[series_uid].series_uuid}/none", on_transfer)
