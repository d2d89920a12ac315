"""The manifest: the set of shards that a library has at one moment.

The shard files are authoritative. The catalog is a copy of their headers, which avoids opening each shard and
detects a modified or missing one.
"""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from mammoview.errors import LibraryError
from mammoview.store import hdf
from mammoview.store.case_serialization import get_line_format_version
from mammoview.store.library_directory import (
    IMAGE_FORMAT_VERSION,
    MARKER_FILE_NAME,
    LibraryMarker,
    read_marker,
)
from mammoview.store.records import IMAGE_ID_LENGTH
from mammoview.store.shards import IMAGE_TABLE, Shard, ShardName

CATALOG_FILE_NAME = "catalogue.h5"
# If more bytes than this have a new mtime, the library was copied; shards are then verified when read.
_MAX_BYTES_VERIFIED_ON_OPEN = 128 << 20

# Shards are immutable, so all snapshots of a library share their deserialized cases.
_shard_cache: WeakValueDictionary[str, Shard] = WeakValueDictionary()


class FileSignature(NamedTuple):
    """A file's size in bytes and modification time, used to detect changes."""

    size: int
    modified_ns: int

    @staticmethod
    def from_path(path: Path | os.DirEntry[str]) -> FileSignature:
        """Return the current signature of `path`."""
        status = path.stat()
        return FileSignature(status.st_size, status.st_mtime_ns)


@dataclass(eq=False)
class LibraryManifest:
    """The shards of a library, and the errors met while listing them."""

    path: Path
    secret: str = ""
    format_version: int = IMAGE_FORMAT_VERSION
    shards: dict[Shard, FileSignature] = field(default_factory=dict)
    """The shards whose headers are readable."""
    damaged_keys: dict[Shard, set[str]] = field(default_factory=dict)
    """For each corrupt shard, the keys of its unreadable cases."""
    errors: dict[str, str] = field(default_factory=dict)
    """Error messages by file name."""
    unreadable_paths: set[Path] = field(default_factory=set)
    """Feature shards that are private to another account. They are caches, so they are skipped."""
    superseded_paths: list[Path] = field(default_factory=list)
    last_shard_number: int = 0
    uncataloged_count: int = 0
    has_catalog: bool = False
    has_obsolete_catalog: bool = False
    """The catalog holds a case line that has since been changed or removed."""

    def get_table_shards(self, table: str, feature_version: str | None = None) -> list[Shard]:
        """Return the shards of `table`, oldest first. For an image in two shards, the later wins."""
        shards = (
            shard
            for shard in self.shards
            if shard.table_name == table and feature_version in (None, shard.feature_version)
        )
        return sorted(shards, key=lambda shard: shard.name)

    def get_shards_by_key(self, table: str, feature_version: str) -> dict[str, Shard]:
        """Return the shard that holds each case's rows, by case key, omitting corrupt rows."""
        shards_by_key: dict[str, Shard] = {}
        for shard in self.get_table_shards(table, feature_version):
            shards_by_key.update(dict.fromkeys(shard.keys, shard))
            for key in self.damaged_keys.get(shard, ()):
                del shards_by_key[key]
        return shards_by_key

    @cached_property
    def case_locations(self) -> dict[str, tuple[Shard, int]]:
        """Each case's shard and index in it, by image id, in library order."""
        locations = {}
        for shard in self.get_table_shards(IMAGE_TABLE):
            locations.update({image_id: (shard, i) for image_id, i in shard.index_by_image_id.items()})
            for key in self.damaged_keys.get(shard, ()):
                del locations[key[:IMAGE_ID_LENGTH]]
        return locations

    def get_case_keys(self) -> list[str]:
        """Return the key of each case, in library order."""
        return [shard.keys[i] for shard, i in self.case_locations.values()]

    def record_error(self, error: hdf.CorruptFileError) -> None:
        """Add `error` to `errors`, or to `unreadable_paths` for an inaccessible feature shard."""
        if isinstance(error, hdf.FileAccessError) and error.path.name.startswith("table-"):
            self.unreadable_paths.add(error.path)
        else:
            self.errors[error.path.name] = str(error)

    def verify_shard(self, shard: Shard) -> set[str] | None:
        """Read all of `shard`. Return None if it is intact, or else the keys of its unreadable cases."""
        try:
            shard.read_entries()
        except hdf.CorruptFileError as error:
            self.record_error(error)
            with suppress(hdf.CorruptFileError):
                return set(shard.keys) - shard.read_rows(shard.keys).keys()
            return set(shard.keys)
        return None


def read_manifest(path: Path) -> LibraryManifest:
    """Return the current manifest of the library at `path`, without taking the lock."""
    for _ in range(100):
        # A writer may replace a shard after it is listed and before it is read.
        with suppress(FileNotFoundError):
            return _read_manifest_once(path)
    raise LibraryError(f"{path} has shards that are listed but cannot be opened")


def _read_manifest_once(path: Path) -> LibraryManifest:
    marker = read_marker(path)
    manifest = LibraryManifest(path)
    catalog = _read_catalog(manifest)
    shard_files = _list_shards(path)
    latest_files = {name[:2]: file_name for file_name, (name, _) in shard_files.items()}
    modified_shards = []
    for file_name in latest_files.values():
        name, signature = shard_files[file_name]
        manifest.last_shard_number = max(manifest.last_shard_number, name.number)
        expected, header = catalog.get(file_name, (signature, None))
        try:
            if header is None or signature.size != expected.size:
                manifest.uncataloged_count += 1
                with hdf.open_hdf5(path / file_name) as file:
                    header = hdf.read_header(file)
        except hdf.CorruptFileError as error:
            manifest.record_error(error)
            if header is None:
                continue
        cache_key = f"{path}/{file_name}"
        shard = _shard_cache.get(cache_key) or _shard_cache.setdefault(
            cache_key, Shard(path / file_name, name, header)
        )
        manifest.shards[shard] = signature
        if signature != expected:
            modified_shards.append((shard, expected))

    is_copy = sum(manifest.shards[shard].size for shard, _ in modified_shards) > _MAX_BYTES_VERIFIED_ON_OPEN
    for shard, expected in modified_shards:
        is_resized = manifest.shards[shard].size != expected.size
        if (is_resized or not is_copy) and (lost_keys := manifest.verify_shard(shard)) is not None:
            # Keep the old signature in the catalog, so that the corruption is detected on every open.
            manifest.damaged_keys[shard], manifest.shards[shard] = lost_keys, expected

    for file_name, (name, _) in shard_files.items():
        if latest_files[name[:2]] != file_name and latest_files[name[:2]] not in manifest.errors:
            manifest.superseded_paths.append(path / file_name)
    headers = {shard.name[:2]: shard.header for shard in manifest.shards}
    for file_name in catalog.keys() - set(latest_files.values()):
        manifest.uncataloged_count += 1
        absent_name = ShardName.from_file_name(file_name)
        if not absent_name or absent_name.kind != IMAGE_TABLE:
            continue
        if absent_name[:2] in latest_files:
            # A shard that was only appended to still has all its earlier lines.
            case_lines = catalog[file_name][1].partition(b"\n")[2]
            manifest.has_obsolete_catalog |= case_lines not in headers.get(absent_name[:2], b"")
        else:
            manifest.errors[file_name] = f"{path / file_name} is missing"
            manifest.last_shard_number = max(manifest.last_shard_number, absent_name.number)

    if marker is None:
        marker_error = hdf.CorruptFileError(path / MARKER_FILE_NAME)
        if not manifest.shards:
            raise marker_error
        manifest.record_error(marker_error)
    manifest.format_version, manifest.secret = marker or _recover_marker(list(manifest.shards))
    return manifest


def _recover_marker(shards: list[Shard]) -> LibraryMarker:
    """Return the format version that the cases in `shards` require, and the first shard's secret."""
    versions = (get_line_format_version(line) for shard in shards for line in shard.get_case_lines())
    return LibraryMarker(max(versions, default=IMAGE_FORMAT_VERSION), shards[0].secret)


def _list_shards(path: Path) -> dict[str, tuple[ShardName, FileSignature]]:
    """Return each shard file's parsed name and signature, sorted by name.

    A single listing can miss both a shard and its successor, so it is repeated until two agree.
    """
    entries: dict[str, os.DirEntry[str]] = {}
    while True:
        with os.scandir(path) as listing:
            previous_entries, entries = (
                entries,
                {entry.name: entry for entry in listing if entry.name.endswith(".h5")},
            )
        if previous_entries.keys() == entries.keys():
            break
    names = sorted(
        (name, file_name) for file_name in entries if (name := ShardName.from_file_name(file_name))
    )
    return {file_name: (name, FileSignature.from_path(entries[file_name])) for name, file_name in names}


def _read_catalog(manifest: LibraryManifest) -> dict[str, tuple[FileSignature, bytes]]:
    try:
        arrays = hdf.read_arrays(manifest.path / CATALOG_FILE_NAME)
    except FileNotFoundError, hdf.FileAccessError:
        return {}
    except hdf.CorruptFileError as error:
        manifest.errors[CATALOG_FILE_NAME] = f"{error.path} is damaged; the next change will write it again"
        return {}
    manifest.has_catalog = True
    headers = arrays["headers"]
    ends = arrays["ends"].tolist()
    rows = zip(arrays["names"].tolist(), arrays["stamps"].tolist(), [0, *ends], ends, strict=False)
    return {
        name: (FileSignature(*signature), headers[start:end].tobytes())
        for name, signature, start, end in rows
    }


def write_catalog(manifest: LibraryManifest) -> None:
    """Write the name, signature and header of every shard to the catalog file."""
    shards = manifest.shards
    arrays = {
        "names": np.array([shard.path.name for shard in shards], str),
        "stamps": np.array(list(shards.values()), np.int64),
        "ends": np.cumsum([len(shard.header) for shard in shards], dtype=np.int64),
        "headers": np.frombuffer(b"".join(shard.header for shard in shards), np.uint8),
    }
    hdf.write_arrays(manifest.path / CATALOG_FILE_NAME, arrays, format_version=manifest.format_version)
    manifest.has_catalog = True
