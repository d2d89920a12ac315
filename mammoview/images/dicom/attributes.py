"""Read attribute values as Python types. A malformed attribute is treated as absent, and never raises."""

import datetime
import logging
import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import pydicom
from pydicom import filereader
from pydicom.dataset import Dataset, FileDataset
from pydicom.multival import MultiValue
from pydicom.uid import UID, DeflatedExplicitVRLittleEndian

from mammoview.images.validation import check_deflate_stream

AttributeKey = str | int
"""An attribute's keyword or, if it has none, its tag."""

# pydicom's warnings and log records quote invalid values, which may include a patient's name.
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
warnings.filterwarnings("ignore", module=r"pydicom(\.|$)")
logging.getLogger("pydicom").setLevel(logging.CRITICAL + 1)


def read_dataset(stream: BinaryIO) -> FileDataset:
    """Read all attributes before the pixel data, and leave `stream` at the pixel data element."""
    check_inflated_size(stream)
    return pydicom.dcmread(stream, stop_before_pixels=True, force=True)


def check_inflated_size(stream: BinaryIO) -> None:
    """Raise `ImageError` for a deflated file past the size limit, which pydicom would inflate in one piece.

    The position of `stream` is restored.
    """
    start = stream.tell()
    filereader.read_preamble(stream, force=True)
    # The file meta information and any command set precede the deflated data.
    file_meta = filereader.read_dataset(
        stream, False, True, stop_when=lambda tag, *_: tag.group not in (0, 2)
    )
    if get_string(file_meta, "TransferSyntaxUID") == DeflatedExplicitVRLittleEndian:
        check_deflate_stream(stream.read())
    stream.seek(start)


def get_values(dataset: Dataset, keyword: AttributeKey) -> list[Any]:
    """Return an attribute's values or sequence items. Empty if it is absent, empty or malformed."""
    try:
        value = dataset.get(keyword) if isinstance(keyword, str) else dataset[keyword].value
    except Exception:
        return []
    if isinstance(value, MultiValue | pydicom.Sequence | list):
        return list(value)
    return [] if value is None or value == "" else [value]


def get_strings(dataset: Dataset, keyword: AttributeKey) -> list[str]:
    """Return an attribute's values as strings without padding."""
    return [str(value).strip(" \0") for value in get_values(dataset, keyword)]


def get_string(dataset: Dataset, keyword: AttributeKey) -> str:
    """Return an attribute's first value as a string, or ""."""
    return next(iter(get_strings(dataset, keyword)), "")


def get_code_string(dataset: Dataset, keyword: AttributeKey) -> str:
    """Return a code string in upper case, because some writers use lower case."""
    return get_string(dataset, keyword).upper()


def get_numbers(dataset: Dataset, keyword: AttributeKey) -> list[float]:
    """Return an attribute's values as floats. Empty unless all are finite numbers."""
    with suppress(TypeError, ValueError):
        numbers = [float(value) for value in get_values(dataset, keyword)]
        if all(map(math.isfinite, numbers)):
            return numbers
    return []


def get_number(dataset: Dataset, keyword: AttributeKey, default: float = 0.0) -> float:
    """Return an attribute's first value as a float, or `default`."""
    return next(iter(get_numbers(dataset, keyword)), default)


def get_first_date(dataset: Dataset, *keywords: str) -> datetime.date | None:
    """Return the first valid date among the attributes `keywords`, or None."""
    for keyword in keywords:
        with suppress(ValueError):
            return datetime.date.fromisoformat(get_string(dataset, keyword).replace(".", ""))
    return None


def iter_frame_scopes(dataset: Dataset, macro: str, frame: int) -> Iterator[Dataset]:
    """Yield the datasets that may hold a frame's attribute: per-frame `macro`, shared `macro`, top level."""
    per_frame_groups = get_values(dataset, "PerFrameFunctionalGroupsSequence")[frame : frame + 1]
    for group in (*per_frame_groups, *get_values(dataset, "SharedFunctionalGroupsSequence"), dataset):
        yield from get_values(group, macro)
    yield dataset


def get_frame_numbers(dataset: Dataset, macro: str, keyword: str, frame: int) -> list[float]:
    """Return the numeric values of `keyword` from the first of `iter_frame_scopes` that has any."""
    return next(
        filter(None, (get_numbers(scope, keyword) for scope in iter_frame_scopes(dataset, macro, frame))), []
    )


def get_sop_class(dataset: Dataset) -> UID:
    """Return the SOP Class UID from the dataset, or else from its file meta information."""
    return UID(get_string(dataset, "SOPClassUID") or get_string(dataset.file_meta, "MediaStorageSOPClassUID"))


def choose_character_set(strings: Iterable[str]) -> str:
    """Return the narrowest Specific Character Set that encodes `strings`: older PACS do not support UTF-8."""
    max_code_point = max(map(ord, "".join(strings)), default=0)
    return "" if max_code_point < 0x80 else "ISO_IR 100" if max_code_point < 0x100 else "ISO_IR 192"
