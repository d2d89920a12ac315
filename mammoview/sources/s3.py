"""Anonymous, verified reads from a public S3 bucket."""

import hashlib
import math
from dataclasses import dataclass
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

from mammoview.sources.http_download import HttpClient, TransferCallback, TransientDownloadError

_MAX_LISTING_BYTES = 2_000_000


@dataclass(frozen=True)
class S3Object:
    """One entry of a bucket listing."""

    key: str
    size_bytes: int
    etag: str
    """Unquoted. The MD5 of the content or, after a multipart upload, "MD5 of the parts' MD5s-part count"."""


class S3Bucket:
    """A bucket at a virtual-hosted or path-style URL. Each method makes one attempt."""

    def __init__(self, url: str) -> None:
        self._url, self._client = url.rstrip("/"), HttpClient()

    def list_objects(self, prefix: str, on_transfer: TransferCallback) -> list[S3Object]:
        """Return the non-empty objects among the first 1,000 whose key starts with `prefix`."""
        url = f"{self._url}/?{urlencode({'list-type': 2, 'prefix': prefix})}"
        try:
            return parse_listing(self._client.fetch_body(url, on_transfer, max_bytes=_MAX_LISTING_BYTES))
        except ValueError as error:
            raise TransientDownloadError(f"The response of {url} is not an S3 listing.") from error

    def fetch_object(self, s3_object: S3Object, on_transfer: TransferCallback, *, max_bytes: int) -> bytes:
        """Return the object's content. Raises TransientDownloadError if its size or ETag is wrong."""
        url = f"{self._url}/{quote(s3_object.key)}"
        content = self._client.fetch_body(url, on_transfer, max_bytes=max_bytes)
        if len(content) != s3_object.size_bytes:
            raise TransientDownloadError(f"{url} sent {len(content)} bytes, not {s3_object.size_bytes}.")
        part_size = None
        if "-" in s3_object.etag:
            with self._client.open_response(f"{url}?partNumber=1", on_transfer, method="HEAD") as response:
                part_size = int(response.headers.get("Content-Length", 0)) or len(content)
        if compute_etag(content, part_size) != s3_object.etag:
            raise TransientDownloadError(f"The content of {url} does not match its checksum.")
        return content


def parse_listing(body: bytes) -> list[S3Object]:
    """Return the non-empty objects of a ListObjectsV2 response. Raises ValueError if it is malformed."""
    try:
        root = ElementTree.fromstring(body)
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"the listing is not XML: {error}") from error
    if root.tag.rpartition("}")[2] != "ListBucketResult":
        raise ValueError(f"expected a ListBucketResult element, got {root.tag}")
    objects = (
        S3Object(
            element.findtext("{*}Key", ""),
            int(element.findtext("{*}Size", "")),
            element.findtext("{*}ETag", "").strip('"'),
        )
        for element in root.iterfind("{*}Contents")
    )
    return [s3_object for s3_object in objects if s3_object.size_bytes]


def compute_etag(content: bytes, part_size: int | None = None) -> str:
    """Return the ETag of `content` when uploaded in one request, or in parts of `part_size` bytes."""
    if part_size is None:
        return hashlib.md5(content, usedforsecurity=False).hexdigest()
    digests = b"".join(
        hashlib.md5(content[start : start + part_size], usedforsecurity=False).digest()
        for start in range(0, len(content), part_size)
    )
    return f"{compute_etag(digests)}-{math.ceil(len(content) / part_size)}"
