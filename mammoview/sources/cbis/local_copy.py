"""Reading of a complete or partial local copy of CBIS-DDSM.

File and directory names depend on the download tool, so images are identified by series UID.
"""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from mammoview.errors import ImageError, SourceError
from mammoview.images import readers
from mammoview.images.file_discovery import find_images
from mammoview.sources import cbis
from mammoview.sources.cbis import descriptions
from mammoview.sources.cbis.descriptions import ImageDescription
from mammoview.sources.cbis.image_entries import ImageSeries, build_crop_entry, build_image_entry
from mammoview.sources.entries import SourceEntries, build_change_token
from mammoview.values import ProgressCallback, ignore_progress
from mammoview.values.cases import SourceEntry
from mammoview.values.image import ImageHeader, Mammogram

# A browser or mirror may append a suffix to a table's name.
_TABLE_NAME_PATTERN = re.compile(r"(?:mass|calc)_case_description_(?:train|test)_set.*\.csv", re.IGNORECASE)
_IMAGE_ID_PATTERN = re.compile(r"P_[0-9]{5}_(?:LEFT|RIGHT)_(?:CC|MLO)")
_UID_PATTERN = re.compile(r"[0-9]+(?:\.[0-9]+){5,}")
_MAX_PARENT_LEVELS = 3
_MAX_PROBED_FILES = 30


@dataclass(frozen=True)
class _LocalSeries:
    paths: tuple[Path, ...]
    change_token: str

    def iter_images(self) -> Iterator[Mammogram]:
        return map(readers.read_mammogram, self.paths)


def is_description_table(path: Path) -> bool:
    """Return whether `path` is named like a CBIS-DDSM description table."""
    return bool(_TABLE_NAME_PATTERN.fullmatch(path.name))


def is_cbis_directory(directory: Path, progress: ProgressCallback = ignore_progress) -> bool:
    """Return whether `directory` contains a description table or starts with CBIS-DDSM images."""
    for path in islice(_iter_files(directory, progress), _MAX_PROBED_FILES):
        with suppress(ImageError):
            if _IMAGE_ID_PATTERN.search(f"{path.absolute()} {readers.read_header(path).patient_id}"):
                return True
    return any(map(is_description_table, _iter_files(directory, progress)))


def read_entries(source: Path, *, progress: ProgressCallback = ignore_progress) -> SourceEntries:
    """Return the entries for the images under the directory `source`, or for the crops of missing images.

    If `source` is a description table, its directory is searched for the images of that table. Raises
    SourceError if there is no table or no described image.
    """
    directory = source if source.is_dir() else source.parent
    tables = _find_tables(directory, progress) if source.is_dir() else [source]
    if not tables:
        raise SourceError(
            f"{source.name} holds CBIS-DDSM's images, but not the tables with their diagnoses. "
            f"Put {', '.join(cbis.TABLE_FILE_NAMES)} in it. They are under {cbis.TABLES_URL}/."
        )
    images = descriptions.read_image_descriptions(tables)
    mask_uids = {uid for image in images for lesion in image.lesions for uid in lesion.series_uids}
    uids = mask_uids | {uid for image in images for uid in image.series_uids}
    discovery = find_images([directory], progress)
    headers = defaultdict(list)
    for header in discovery.headers:
        # Copies in non-DICOM formats have the UID in a directory name.
        candidate_uids = [header.series_uid, *_UID_PATTERN.findall(str(header.path))]
        headers[next((uid for uid in candidate_uids if uid in uids), "")].append(header)
    undescribed_count = len(headers.pop("", []))
    series = {uid: _build_local_series(uid, series_headers) for uid, series_headers in headers.items()}
    entries: list[SourceEntry] = []
    available_images, crop_image_count = [], 0
    for image in images:
        if series.keys() & image.series_uids:
            available_images.append(image)
            entries.append(build_image_entry(image, series))
        elif crop_entries := _build_crop_entries(image, headers):
            crop_image_count += 1
            entries += crop_entries
    if not entries:
        raise SourceError(
            f"{directory.resolve().name} holds none of the images or crops that CBIS-DDSM's tables name. "
            "Choose the folder that holds both the tables and the images."
        )
    missing_count = len(images) - len(available_images) - crop_image_count
    counts = {
        f"Of the {len(images):,} images in the tables, not in this copy": missing_count,
        "Images of which this copy has only lesion crops": crop_image_count,
        "Lesions whose mask is not in this copy, and so have no location": sum(
            not series.keys() & lesion.series_uids for image in available_images for lesion in image.lesions
        ),
        "Images that none of the tables found here names": undescribed_count,
        "Files that cannot be read": len(discovery.errors),
    }
    return SourceEntries(
        tuple(entries), tuple(f"{note}: {count:,}." for note, count in counts.items() if count)
    )


def _build_crop_entries(
    image: ImageDescription, headers: Mapping[str, list[ImageHeader]]
) -> list[SourceEntry]:
    """Return an entry for each lesion that has a file in `headers` (by UID). The smallest is its crop."""
    entries = []
    for lesion in image.lesions:
        if files := [(header, uid) for uid in lesion.series_uids for header in headers.get(uid, ())]:
            header, uid = min(files, key=lambda file: (math.prod(file[0].shape or ()), file[0].is_lossy))
            entries.append(build_crop_entry(image, lesion, _build_local_series(uid, [header])))
    return entries


def _build_local_series(uid: str, headers: list[ImageHeader]) -> ImageSeries:
    """Return a series with the largest image first: a mask before its crop, an original before a copy."""
    headers = sorted(
        headers, key=lambda header: (-max(header.shape or (0,)), header.is_lossy, str(header.path))
    )
    paths = tuple(header.path for header in headers if header.path)
    return _LocalSeries(
        paths, build_change_token(uid, len(paths), *(headers[0].shape or ()), headers[0].is_lossy)
    )


def _find_tables(directory: Path, progress: ProgressCallback) -> list[Path]:
    """Return the description tables under `directory`, or else those of its nearest parents."""
    tables = sorted(filter(is_description_table, _iter_files(directory, progress)))
    for parent in islice(directory.resolve().parents, _MAX_PARENT_LEVELS):
        tables = tables or sorted(filter(is_description_table, [*parent.glob("*"), *parent.glob("csv/*")]))
    return tables


def _iter_files(directory: Path, progress: ProgressCallback) -> Iterator[Path]:
    for parent, _, names in os.walk(directory):
        progress("Looking for images", 0, 0)
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))
