"""Write a library as a pack: one ZIP archive that holds a consistent snapshot.

The pack holds the cases and labels of one manifest, and the library is locked only to read that. Rows are
read from the successors of shards that a writer replaces meanwhile, and packing restarts if one of the cases
is removed or gets other pixels or circles.
"""

import hashlib
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from mammoview.atomic_files import replace_atomically
from mammoview.errors import LibraryError
from mammoview.store import hdf, library_directory, tiles
from mammoview.store.case_serialization import get_line_format_version, is_pseudonym
from mammoview.store.manifest import CATALOG_FILE_NAME, LibraryManifest, read_manifest
from mammoview.store.pack_index import INDEX_FILE_NAME, PACK_VERSION, PackIndex, open_pack
from mammoview.store.shards import IMAGE_TABLE, Shard, ShardEntry
from mammoview.store.staging import reserve_staging_path
from mammoview.store.writer import LibraryWriter
from mammoview.values import ArrayTable, ProgressCallback, ignore_progress
from mammoview.values.packs import PACK_SUFFIX, is_pack_path
from mammoview.values.progress import scale_progress

_MAX_ATTEMPT_COUNT = 5
_LOCK_TIMEOUT_SECONDS = 2.0
_PROGRESS_LABEL = "Packing the library"


class _StaleSnapshotError(Exception):
    """A writer has removed or replaced a case of the snapshot."""


def write_pack(
    library_path: Path, pack_path: Path, *, progress: ProgressCallback = ignore_progress
) -> PackIndex:
    """Write the library as the pack `pack_path`, verify it, and return its index.

    A pack with patient data is accessible only to its owner. Raises LibraryError, leaving `pack_path`
    unchanged, if the library is empty or damaged or the pack cannot be written.
    """
    library_directory.read_marker(library_path)
    if pack_path.resolve().is_relative_to(library_path.resolve()):
        raise LibraryError(f"{pack_path} is inside the library. Write the pack to another directory.")
    if pack_path.exists() and not (is_pack_path(pack_path) and pack_path.is_file()):
        raise LibraryError(f"{pack_path} exists and is not a {PACK_SUFFIX} file. Choose another name.")
    for _ in range(_MAX_ATTEMPT_COUNT):
        with suppress(_StaleSnapshotError):
            return _write_snapshot(_take_snapshot(library_path), pack_path, progress)
    raise LibraryError(
        f"Cases of {library_path} were removed or replaced during each of {_MAX_ATTEMPT_COUNT} attempts to "
        "pack it. Try again when that has finished."
    )


def _take_snapshot(library_path: Path) -> LibraryManifest:
    """Return the manifest between two writes or, if the lock is unavailable, as a reader sees it."""
    with suppress(LibraryError), LibraryWriter.open(library_path, timeout_s=_LOCK_TIMEOUT_SECONDS):
        return read_manifest(library_path)
    return read_manifest(library_path)


def _write_snapshot(manifest: LibraryManifest, pack_path: Path, progress: ProgressCallback) -> PackIndex:
    if errors := [message for name, message in manifest.errors.items() if name != CATALOG_FILE_NAME]:
        raise LibraryError(f"{errors[0]}. A damaged library is not packed.")
    cases = [shard.get_case(i) for shard, i in manifest.case_locations.values()]
    if not cases:
        raise LibraryError(f"{manifest.path} has no cases to pack")
    is_patient_data = any(is_pseudonym(case.patient) for case in cases)
    # Format 1 lines are written in their migrated form.
    format_version = max(
        get_line_format_version(line) for shard in manifest.shards for line in shard.get_case_lines()
    )
    with reserve_staging_path(pack_path) as directory:
        directory.mkdir(mode=0o700)
        library_directory.write_marker(directory, manifest.secret, format_version)
        staged_pack = directory / "pack"
        with (
            replace_atomically(staged_pack, access="private" if is_patient_data else "default") as temporary,
            zipfile.ZipFile(temporary, "w") as archive,
        ):
            file_hashes = {}
            # Tombstones let someone test a guessed patient id, so only patient data keeps them.
            for name, content in _iterate_members(
                manifest, directory, scale_progress(progress, 0, 0.7), keep_tombstones=is_patient_data
            ):
                archive.writestr(name, content)
                file_hashes[name] = hashlib.sha256(content).hexdigest()
            case_counts = dict(Counter(case.source for case in cases))
            index = PackIndex(PACK_VERSION, format_version, is_patient_data, case_counts, file_hashes)
            archive.writestr(INDEX_FILE_NAME, msgspec.json.encode(index))
        with open_pack(staged_pack) as reader:
            for _, chunks in reader.iterate_chunks(scale_progress(progress, 0.7, task=_PROGRESS_LABEL)):
                for _ in chunks:
                    pass
        _read_current_manifest(manifest)
        staged_pack.replace(pack_path)
    return index


def _iterate_members(
    manifest: LibraryManifest, directory: Path, progress: ProgressCallback, *, keep_tombstones: bool
) -> Iterator[tuple[str, bytes]]:
    """Yield the name and verified content of each file of the snapshot. `directory` holds its marker."""
    yield library_directory.MARKER_FILE_NAME, (directory / library_directory.MARKER_FILE_NAME).read_bytes()
    locations, case_keys = manifest.case_locations, set(manifest.get_case_keys())
    step_count = len(manifest.shards) + len(locations)
    for step, shard in enumerate(manifest.shards):
        progress(_PROGRESS_LABEL, step, step_count)
        entries = _read_current_entries(manifest, shard, case_keys)
        if entries or shard.table_name == IMAGE_TABLE:
            identity = shard.name, shard.table_name, shard.feature_version, manifest.secret
            tombstones = shard.tombstones if keep_tombstones else ()
            path = Shard.write_shard(directory, *identity, entries, tombstones).path
            yield path.name, path.read_bytes()
            path.unlink()
    for step, (image_id, (shard, i)) in enumerate(locations.items(), start=len(manifest.shards)):
        progress(_PROGRESS_LABEL, step, step_count)
        if shard.get_provenance(i).tile_coverage:
            path = tiles.get_tiles_path(manifest.path, image_id)
            yield path.relative_to(manifest.path).as_posix(), _read_tile_file(manifest, path)


def _read_current_entries(
    manifest: LibraryManifest, shard: Shard, case_keys: Collection[str]
) -> Sequence[ShardEntry]:
    """Return the entries of `shard`, without those of removed, overridden and uncommitted cases."""
    rows = _read_rows(manifest, shard)
    if shard.table_name != IMAGE_TABLE:
        # Rows that a writer has replaced with another feature version are computed again after unpacking.
        return [ShardEntry(key, rows[key]) for key in shard.keys if key in case_keys and key in rows]
    entries = []
    for (image_id, i), line in zip(shard.index_by_image_id.items(), shard.get_case_lines(), strict=True):
        if manifest.case_locations[image_id][0] is shard:
            if shard.keys[i] not in rows:
                raise _StaleSnapshotError
            entries.append(ShardEntry(shard.keys[i], rows[shard.keys[i]], line))
    return entries


def _read_rows(manifest: LibraryManifest, shard: Shard) -> dict[str, ArrayTable]:
    """Return the verified rows of `shard`, or of its latest successor, by case key."""
    candidates = [shard]
    while candidates:
        try:
            return {entry.key: entry.rows for entry in candidates[0].read_entries()}
        except hdf.FileAccessError:
            if shard.table_name == IMAGE_TABLE:
                raise
            break
        except FileNotFoundError:
            current_shards = _read_current_manifest(manifest).shards
            candidates = [item for item in current_shards if item.name[:2] == shard.name[:2]]
    return {}


def _read_tile_file(manifest: LibraryManifest, path: Path) -> bytes:
    try:
        with tiles.open_tiles(path) as image:
            image.verify_checksums()
        return path.read_bytes()
    except FileNotFoundError:
        _read_current_manifest(manifest)
        raise LibraryError(f"{path} is missing; building from the source restores it") from None


def _read_current_manifest(snapshot: LibraryManifest) -> LibraryManifest:
    """Return the library's current manifest. Raises _StaleSnapshotError if it lacks a case of `snapshot`."""
    manifest = read_manifest(snapshot.path)
    if not set(manifest.get_case_keys()).issuperset(snapshot.get_case_keys()):
        raise _StaleSnapshotError
    return manifest
