"""Detection of the files that an interrupted write leaves in a library."""

import os
from dataclasses import dataclass
from pathlib import Path

from mammoview.atomic_files import TEMPORARY_FILE_PREFIX
from mammoview.store import tiles
from mammoview.store.manifest import CATALOG_FILE_NAME, LibraryManifest
from mammoview.store.shards import IMAGE_TABLE, Shard
from mammoview.store.tombstones import hash_image_id


@dataclass(frozen=True)
class OrphanFiles:
    """Data left by an interrupted write.

    A running writer's work in progress looks the same, so only the holder of the lock may delete it.
    """

    files: dict[Path, str]
    """Files to delete, each with a description."""
    shards: list[Shard]
    """Feature shards to rewrite without the rows that belong to no case."""

    @property
    def descriptions(self) -> dict[Path, str]:
        """The description of each affected file, by path."""
        return self.files | {shard.path: "features of a removed or changed case" for shard in self.shards}


def find_orphan_files(manifest: LibraryManifest) -> OrphanFiles:
    """Return the orphan files in the library of `manifest`.

    If an image shard is damaged or missing, data without a case may belong to it and is not returned.
    """
    pixel_directory = manifest.path / tiles.TILE_DIRECTORY
    names_by_directory = {directory: _list_names(directory) for directory in (manifest.path, pixel_directory)}
    files = dict.fromkeys(manifest.superseded_paths, "an old shard")
    for directory, file_names in names_by_directory.items():
        files |= {
            directory / name: "a temporary file"
            for name in file_names
            if name.startswith(TEMPORARY_FILE_PREFIX)
        }
    if any(name.startswith(IMAGE_TABLE) for name in manifest.errors):
        return OrphanFiles(files, [])

    if manifest.has_obsolete_catalog:
        files[manifest.path / CATALOG_FILE_NAME] = "labels of a removed or changed case"
    removed_hashes = {tombstone.image_hash for shard in manifest.shards for tombstone in shard.tombstones}
    for name in names_by_directory[pixel_directory]:
        image_id = name.removesuffix(".h5")
        # Without a catalog a missing shard goes unnoticed, as in a library that is still being copied.
        if (
            image_id not in manifest.case_locations
            and tiles.TILE_FILE_NAME_PATTERN.fullmatch(name)
            and (manifest.has_catalog or hash_image_id(manifest.secret, image_id) in removed_hashes)
        ):
            files[pixel_directory / name] = "pixels without a case"
    return OrphanFiles(files, find_shards_with_orphan_rows(manifest))


def find_shards_with_orphan_rows(manifest: LibraryManifest) -> list[Shard]:
    """Return the feature shards that hold rows under a key that no case has."""
    keys = set(manifest.get_case_keys())
    return [
        shard
        for shard in manifest.shards
        if shard.table_name != IMAGE_TABLE and not keys.issuperset(shard.keys)
    ]


def _list_names(directory: Path) -> list[str]:
    try:
        return os.listdir(directory)  # noqa: PTH208
    except FileNotFoundError, PermissionError:
        return []
