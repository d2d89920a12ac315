"""The client interface that the DIMSE and DICOMweb implementations share, and its value types."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, Protocol

from pydicom import uid
from pydicom.dataset import Dataset

QueryLevel = Literal["STUDY", "SERIES", "IMAGE"]
UID_KEYWORDS: Mapping[QueryLevel, str] = {
    "STUDY": "StudyInstanceUID",
    "SERIES": "SeriesInstanceUID",
    "IMAGE": "SOPInstanceUID",
}
MAX_RESULT_COUNT = 5000

UNCOMPRESSED_SYNTAXES = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian)
LOSSLESS_SYNTAXES = (
    uid.JPEGLosslessSV1,
    uid.JPEG2000Lossless,
    uid.JPEGLSLossless,
    uid.JPEGLossless,
    uid.RLELossless,
    uid.DeflatedExplicitVRLittleEndian,
)
COMPRESSED_SYNTAXES = (
    *LOSSLESS_SYNTAXES,
    uid.JPEG2000,
    uid.JPEGExtended12Bit,
    uid.JPEGBaseline8Bit,
    uid.JPEGLSNearLossless,
)
"""The compressed syntaxes that `images` decodes. Lossy ones are last, since servers often pick the first."""


def is_uid(text: str) -> bool:
    """Return whether `text` is a dotted number, which is safe in a URL.

    Leading zeros and up to 128 characters are accepted, because old devices produce them.
    """
    return len(text) <= 128 and bool(re.fullmatch(r"[0-9]+(\.[0-9]+)*", text))


def matches_wildcard(text: str, pattern: str) -> bool:
    """Return whether `text` matches `pattern` with DICOM's wildcards * and ?, ignoring case."""
    return fnmatchcase(text.lower(), pattern.lower().replace("[", "[[]"))


class FindResult(NamedTuple):
    """The responses to one query."""

    datasets: list[Dataset]
    truncation_reason: str | None = None
    """Why the list may be incomplete, or None."""


@dataclass(frozen=True)
class RetrieveBatch:
    """A part of a study to retrieve. Without `series_uid` it is the whole study."""

    series_uid: str | None = None
    instance_uids: tuple[str, ...] = ()
    """The instances that the PACS has listed, if any."""
    is_whole_series: bool = True
    """Whether to request the series rather than each of `instance_uids`."""
    sop_class_uids: frozenset[str] = frozenset({""})
    """The SOP classes in the batch, with "" if any is unknown."""


StoreHandler = Callable[[Dataset, Callable[[BinaryIO], object]], bool]
"""Receives an instance's attributes and a function that writes it to a file. Returns False to reject it."""


@dataclass(frozen=True)
class OutgoingFile:
    """A DICOM file to store, with the UIDs that its presentation context needs."""

    path: Path = field(repr=False)
    sop_class_uid: str
    transfer_syntax_uid: str


class PacsClient(Protocol):
    """A connection to one server.

    Each method raises `PacsError`, or `RequestRefusedError` if only that request has failed.
    """

    def verify_connection(self) -> list[str]:
        """Test the connection, and return messages on what works and what the administrator must
        configure.
        """

    def find_datasets(
        self, level: QueryLevel, match_keys: Mapping[str, str], return_keys: Sequence[str]
    ) -> FindResult:
        """Query the PACS at `level`.

        `match_keys` must include the unique key of each higher level. A response may omit any of
        `return_keys`.
        """

    def retrieve_instances(
        self, study_uid: str, batches: Sequence[RetrieveBatch], on_instance: StoreHandler
    ) -> list[str]:
        """Retrieve `batches` in order, pass each instance to `on_instance`, and return the error messages."""

    def store_files(self, files: Sequence[OutgoingFile]) -> Iterator[tuple[OutgoingFile, str | None]]:
        """Send each file, and yield it with an error message, or with None if it was stored."""

    def close(self) -> None:
        """Close any open connection."""
        ...
