"""Exclusive write access to a library. Every intermediate state is a valid library."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from mammoview import atomic_files
from mammoview.errors import LibraryError
from mammoview.store import case_serialization, hdf, library_directory, tiles
from mammoview.store.fitted_cache import get_fitted_path, list_fitted_files
from mammoview.store.manifest import (
    CATALOG_FILE_NAME,
    FileSignature,
    LibraryManifest,
    read_manifest,
    write_catalog,
)
from mammoview.store.orphan_files import find_orphan_files, find_shards_with_orphan_rows
from mammoview.store.provenance import CaseProvenance
from mammoview.store.records import (
    IMAGE_ID_LENGTH,
    CaseRecord,
    compute_image_id,
    compute_row_key,
    unpack_anatomy,
)
from mammoview.store.shards import IMAGE_TABLE, Shard, ShardEntry, ShardName
from mammoview.store.tombstones import Tombstone, TombstoneIndex, hash_image_id, hash_patient
from mammoview.values import Array, ArrayTable, Mask
from mammoview.values.cases import Case
from mammoview.values.segmentation import Anatomy

# The last shard is appended to up to these limits, which keeps files few and edits fast.
MAX_SHARD_BYTES = 8 << 20
MAX_SHARD_CASES = 256
_MAX_UNCATALOGED_SHARDS = 32


class LibraryBusyError(LibraryError):
    """Another writer holds the lock."""


class LibraryWriter:
    """Modifies a library while holding its lock. Obtain one from `open`."""

    def __init__(self, manifest: LibraryManifest) -> None:
        self._manifest = manifest
        self._has_added_cases = self._has_relabeled_cases = False
        self.deleted_orphans: dict[Path, str] = {}
        """The orphan files that were deleted on opening, each with a description."""
        self.remaining_orphans: dict[Path, str] = {}
        """The orphan files that could not be deleted."""

    @staticmethod
    @contextmanager
    def open(
        path: Path, *, create: bool = False, timeout_s: float = 5.0, defer_catalog: bool = False
    ) -> Iterator[LibraryWriter]:
        """Hold the library's lock within the block.

        Raises LibraryBusyError if another writer still holds it after `timeout_s` seconds. With `create`, a
        missing library is created. With `defer_catalog`, adding cases does not rewrite the catalog; see
        `finish_build`.
        """
        from filelock import FileLock, Timeout  # Deferred: it imports asyncio, which readers do not need.

        with _translate_os_errors(path):
            if create and not library_directory.is_library(path):
                library_directory.prepare_library_directory(path)
            else:
                # Validate first: no lock file may be created in a foreign or newer-format directory.
                library_directory.read_marker(path)
            lock = FileLock(path / library_directory.LOCK_FILE_NAME, mode=path.stat().st_mode & 0o666 | 0o600)
            try:
                lock.acquire(timeout=timeout_s)
            except Timeout:
                raise LibraryBusyError(
                    f"{path} is in use: another writer is changing it. Try again when that has finished."
                ) from None
        try:
            with _translate_os_errors(path):
                atomic_files.inherit_directory_permissions(path / library_directory.LOCK_FILE_NAME)
                if create and not library_directory.is_library(path):
                    library_directory.write_marker(path)
                writer = LibraryWriter(read_manifest(path))
                writer._delete_orphan_files()
            try:
                yield writer
            finally:
                writer._update_catalog(defer_catalog)
        finally:
            lock.release()

    @property
    def errors(self) -> tuple[str, ...]:
        """A message for each corrupt or missing file encountered so far."""
        return tuple(self._manifest.errors.values())

    def compute_pseudonym(self, raw_id: str) -> str:
        """Return the keyed hash of `raw_id` under this library's secret."""
        return library_directory.compute_pseudonym(self._manifest.secret, raw_id)

    def list_cases(self) -> list[tuple[Case, CaseProvenance]]:
        """Return every case with its provenance, in library order."""
        return [
            (shard.cases[i], shard.get_provenance(i)) for shard, i in self._manifest.case_locations.values()
        ]

    def list_exam_cases(self, exam: str) -> list[tuple[Case, CaseProvenance]]:
        """Return the cases of `exam` with their provenance; none if `exam` is empty."""
        locations = self._manifest.case_locations.values() if exam else ()
        return [
            (shard.get_case(i), shard.get_provenance(i))
            for shard, i in locations
            if shard.summaries[i].exam == exam
        ]

    def find_case(self, digest: str) -> tuple[Case, CaseProvenance] | None:
        """Return the case with this pixel digest and its provenance, or None."""
        location = self._manifest.case_locations.get(compute_image_id(digest))
        return (
            (location[0].get_case(location[1]), location[0].get_provenance(location[1])) if location else None
        )

    def read_anatomy(self, digest: str) -> Anatomy:
        """Return a case's working image and masks. Raises CorruptFileError if they are corrupt."""
        return unpack_anatomy(self._read_packed_anatomy(digest))

    def has_tiles(self, digest: str) -> bool:
        """Return whether the case has a full-resolution tile file."""
        return tiles.get_tiles_path(self._manifest.path, compute_image_id(digest)).is_file()

    def read_masked_tiles(self, digest: str, breast: Mask) -> tiles.TiledImage | None:
        """Return the case's tiles blanked outside the working-grid mask `breast`.

        Returns None if it has no tiles on that grid.
        """
        path = tiles.get_tiles_path(self._manifest.path, compute_image_id(digest))
        with suppress(FileNotFoundError), tiles.open_tiles(path) as tiled_image:
            return (
                tiled_image.apply_breast_mask(breast)
                if tiled_image.layout.grid.shape == breast.shape
                else None
            )
        return None

    def index_tombstones(self) -> TombstoneIndex:
        """Return an index of the active tombstones."""
        manifest = self._manifest
        tombstones = [tombstone for shard in manifest.shards for tombstone in shard.tombstones]
        patients = (shard.summaries[i].patient for shard, i in manifest.case_locations.values())
        return TombstoneIndex(manifest.secret, tombstones, manifest.case_locations, patients)

    def get_case_keys(self) -> set[str]:
        """Return the row keys of all current cases."""
        return set(self._manifest.get_case_keys())

    def write_records(self, records: Sequence[CaseRecord]) -> None:
        """Add cases, or replace those with the same image.

        Tiles and feature rows are written first; writing the image shard commits a case.
        """
        manifest = self._manifest
        tables: dict[tuple[str, str], dict[str, ArrayTable]] = defaultdict(dict)
        image_entries = []
        for record in records:
            packed_anatomy = (
                self._read_packed_anatomy(record.case.digest)
                if record.packed_anatomy is None
                else record.packed_anatomy
            )
            key = compute_row_key(record.case, packed_anatomy)
            image_entries.append(
                ShardEntry(
                    key,
                    {"picture": packed_anatomy},
                    case_serialization.pack_case_line(record.case, record.provenance),
                )
            )
            for table, rows in record.tables.items():
                tables[table][key] = rows
        is_replacing = any(entry.image_id in manifest.case_locations for entry in image_entries)
        with _translate_os_errors(manifest.path):
            if not manifest.has_catalog and any(record.tiles for record in records):
                write_catalog(manifest)  # Orphan tile files are deleted only if there is a catalog.
            for entry, record in zip(image_entries, records, strict=True):
                if record.tiles:
                    self._write_tiles(entry.image_id, record.tiles)
            for (name, feature_version), rows_by_key in tables.items():
                self.write_rows(name, feature_version, rows_by_key)
            self._has_relabeled_cases |= is_replacing
            self._upsert_entries(IMAGE_TABLE, "", image_entries)
            if is_replacing:
                self._drop_stale_rows()

    def write_rows(self, table: str, feature_version: str, rows: Mapping[str, ArrayTable]) -> None:
        """Replace the rows, of any feature version, that cases have in `table`. `rows` is by case key."""
        if table == IMAGE_TABLE:
            raise ValueError(f"table name {IMAGE_TABLE!r} is reserved for images")
        with _translate_os_errors(self._manifest.path):
            self._upsert_entries(
                table, feature_version, [ShardEntry(key, case_rows) for key, case_rows in rows.items()]
            )

    def write_fitted(self, name: str, arrays: Mapping[str, Array]) -> None:
        """Write derived arrays to the cache file for `name`."""
        path = self._manifest.path
        with _translate_os_errors(path):
            hdf.write_arrays(get_fitted_path(path, name), arrays)

    def remove_cases(self, digests: Iterable[str]) -> None:
        """Delete these cases from every file, and leave a tombstone for each.

        Rewriting a case's image shard commits its removal. Until then none of its data is touched; what a
        kill or an error leaves of it afterwards is deleted on the next open.
        """
        manifest, path = self._manifest, self._manifest.path
        image_ids = {compute_image_id(digest) for digest in digests}
        affected_shards = [
            shard
            for shard in self._manifest.shards
            if not shard.index_by_image_id.keys().isdisjoint(image_ids)
        ]
        for shard in affected_shards:
            if (
                self._manifest.verify_shard(shard) is not None
                and shard.path not in self._manifest.unreadable_paths
            ):
                raise LibraryError(
                    f"Nothing was removed: {shard.path} holds data of the case, but is damaged and was left "
                    "untouched. Restore that file from a backup or delete it, then try again."
                )
        if not affected_shards:
            return
        tombstones = self._build_tombstones(image_ids & manifest.case_locations.keys())
        self.delete_derived_files()
        try:
            # Oldest first, so that a shard whose copy of a case was overridden never becomes current again.
            for shard in manifest.get_table_shards(IMAGE_TABLE):
                if contained_ids := shard.index_by_image_id.keys() & image_ids:
                    committed_ids = [
                        image_id
                        for image_id in sorted(contained_ids)
                        if manifest.case_locations[image_id][0] is shard
                    ]
                    entries = [entry for entry in shard.read_entries() if entry.image_id not in contained_ids]
                    new_tombstones = [tombstones[image_id] for image_id in committed_ids]
                    self._write_shard(
                        IMAGE_TABLE, "", entries, predecessor=shard, new_tombstones=new_tombstones
                    )
                    for image_id in committed_ids:
                        atomic_files.delete_file(tiles.get_tiles_path(path, image_id))
            atomic_files.fsync_directory(path / tiles.TILE_DIRECTORY)
            for shard in [
                shard
                for shard in affected_shards
                if shard.table_name != IMAGE_TABLE and shard in manifest.shards
            ]:
                self._rewrite_shard(shard, image_ids)
            atomic_files.fsync_directory(path)
        except OSError as error:
            outcome = _describe_partial_removal(
                len(tombstones.keys() - read_manifest(path).case_locations), len(tombstones)
            )
            raise LibraryError(f"{path} cannot be written: {error.strerror or error}. {outcome}") from error

    def delete_derived_files(self) -> None:
        """Delete the files that may hold copies of labels or rows and cannot be rewritten per case."""
        manifest = self._manifest
        self._has_relabeled_cases = True
        with _translate_os_errors(manifest.path):
            for path in (*list_fitted_files(manifest.path), *manifest.unreadable_paths):
                atomic_files.delete_file(path)
        for shard in [shard for shard in manifest.shards if shard.path in manifest.unreadable_paths]:
            del manifest.shards[shard]

    def finish_build(self) -> None:
        """Have the catalog rewritten on exit if writes with `defer_catalog` left it out of date."""
        self._has_added_cases = self._manifest.uncataloged_count > 0

    def _delete_orphan_files(self) -> None:
        """Delete orphan files, ignoring errors.

        A full disk, or another account's file in a sticky directory, must not prevent the write itself.
        """
        orphans = find_orphan_files(self._manifest)
        for path in orphans.files:
            with suppress(OSError):
                atomic_files.delete_file(path)
        if self._manifest.path / CATALOG_FILE_NAME in orphans.files:
            self._manifest.has_catalog, self._has_relabeled_cases = False, True
        if orphans.shards:
            with suppress(OSError):
                self._drop_stale_rows()
        for path, description in orphans.descriptions.items():
            (self.remaining_orphans if path.exists() else self.deleted_orphans)[path] = description

    def _build_tombstones(self, image_ids: Collection[str]) -> dict[str, Tombstone]:
        secret, locations = self._manifest.secret, self._manifest.case_locations
        remaining_patients = {
            shard.summaries[i].patient for key, (shard, i) in locations.items() if key not in image_ids
        }
        tombstones = {}
        for image_id in image_ids:
            shard, index = locations[image_id]
            patient = shard.summaries[index].patient
            patient_hash = "" if patient in remaining_patients else hash_patient(secret, patient)
            source_key = shard.get_provenance(index).source_key
            tombstones[image_id] = Tombstone(hash_image_id(secret, image_id), source_key, patient_hash)
        return tombstones

    def _write_tiles(self, image_id: str, tiled_image: tiles.TiledImage) -> None:
        path = tiles.get_tiles_path(self._manifest.path, image_id)
        if not path.parent.is_dir():
            path.parent.mkdir(mode=0o700)
            atomic_files.inherit_directory_permissions(path.parent)
        tiles.write_tiles(path, tiled_image)

    def _read_packed_anatomy(self, digest: str) -> Array:
        shard, i = self._manifest.case_locations[compute_image_id(digest)]
        for rows in shard.read_rows([shard.keys[i]]).values():
            return rows["picture"]
        raise hdf.CorruptFileError(shard.path)

    def _drop_stale_rows(self) -> None:
        """Delete the feature rows of changed cases, and of cases that were never committed."""
        current_keys = self.get_case_keys()
        for shard in find_shards_with_orphan_rows(self._manifest):
            with suppress(hdf.CorruptFileError):
                self._rewrite_shard(
                    shard, {key[:IMAGE_ID_LENGTH] for key in shard.keys if key not in current_keys}
                )

    def _upsert_entries(self, table: str, feature_version: str, entries: Sequence[ShardEntry]) -> None:
        """Replace entries in their shards where possible, or else append them, overriding older shards."""
        pending = {entry.image_id: entry for entry in entries}
        image_ids = set(pending)
        overridden_ids: set[str] = set()
        for shard in reversed(self._manifest.get_table_shards(table)):
            if contained_ids := shard.index_by_image_id.keys() & image_ids:
                replaced_ids = (
                    contained_ids & pending.keys() - overridden_ids
                    if shard.feature_version == feature_version
                    else set()
                )
                try:
                    self._rewrite_shard(
                        shard, contained_ids, {image_id: pending[image_id] for image_id in replaced_ids}
                    )
                except hdf.CorruptFileError as error:
                    self._manifest.record_error(error)
                    overridden_ids |= contained_ids
                else:
                    pending = {
                        image_id: entry for image_id, entry in pending.items() if image_id not in replaced_ids
                    }
        if pending:
            self._append_entries(table, feature_version, pending.values())

    def _append_entries(self, table: str, feature_version: str, entries: Iterable[ShardEntry]) -> None:
        last_shard, batch = None, []
        for shard in self._manifest.get_table_shards(table, feature_version)[-1:]:
            if self._manifest.shards[shard].size < MAX_SHARD_BYTES and len(shard.keys) < MAX_SHARD_CASES:
                try:
                    last_shard, batch = shard, shard.read_entries()
                except hdf.CorruptFileError as error:
                    self._manifest.record_error(error)
        batch_bytes = sum(entry.size_bytes for entry in batch)
        for entry in entries:
            if batch_bytes >= MAX_SHARD_BYTES or len(batch) >= MAX_SHARD_CASES:
                self._write_shard(table, feature_version, batch, predecessor=last_shard)
                last_shard, batch, batch_bytes = None, [], 0
            batch.append(entry)
            batch_bytes += entry.size_bytes
        self._write_shard(table, feature_version, batch, predecessor=last_shard)

    def _rewrite_shard(
        self, shard: Shard, image_ids: Collection[str], replacements: Mapping[str, ShardEntry] | None = None
    ) -> None:
        """Replace `shard` by a successor without `image_ids`, except those in `replacements`."""
        replacements = replacements or {}
        entries = [
            replacements.get(entry.image_id, entry)
            for entry in shard.read_entries()
            if entry.image_id in replacements or entry.image_id not in image_ids
        ]
        self._write_shard(shard.table_name, shard.feature_version, entries, predecessor=shard)

    def _write_shard(
        self,
        table: str,
        feature_version: str,
        entries: Sequence[ShardEntry],
        *,
        predecessor: Shard | None,
        new_tombstones: Sequence[Tombstone] = (),
    ) -> None:
        """Write a new shard or the successor of `predecessor`, and update the manifest."""
        manifest = self._manifest
        locations = manifest.case_locations
        if predecessor:
            name = predecessor.name._replace(generation=predecessor.name.generation + 1)
        else:
            manifest.last_shard_number += 1
            name = ShardName(IMAGE_TABLE if table == IMAGE_TABLE else "table", manifest.last_shard_number, 0)
        if table == IMAGE_TABLE:
            self._upgrade_marker(entries)
        new_locations = {}
        # An empty image shard is still written, so that a missing one always means data loss.
        if entries or table == IMAGE_TABLE:
            tombstones = [*(predecessor.tombstones if predecessor else ()), *new_tombstones]
            shard = Shard.write_shard(
                manifest.path, name, table, feature_version, manifest.secret, entries, tombstones
            )
            manifest.shards[shard] = FileSignature.from_path(shard.path)
            new_locations = {image_id: (shard, i) for image_id, i in shard.index_by_image_id.items()}
        manifest.uncataloged_count += 1
        if table == IMAGE_TABLE:
            self._has_added_cases = True
            for image_id in predecessor.index_by_image_id if predecessor else ():
                if image_id in locations and locations[image_id][0].name.number > name.number:
                    new_locations.pop(image_id, None)
                elif image_id not in new_locations:
                    locations.pop(image_id, None)
            locations.update(new_locations)
        if predecessor:
            del manifest.shards[predecessor]
            atomic_files.delete_file(predecessor.path)

    def _upgrade_marker(self, image_entries: Sequence[ShardEntry]) -> None:
        """Raise the marker's format version to the one that `image_entries` require.

        This precedes their shard, so that an older release rejects the library before it reads that shard.
        """
        manifest = self._manifest
        required_version = max(
            (case_serialization.get_line_format_version(entry.case_line) for entry in image_entries),
            default=library_directory.IMAGE_FORMAT_VERSION,
        )
        if manifest.format_version < required_version:
            library_directory.write_marker(manifest.path, manifest.secret, required_version)
            manifest.format_version = required_version

    def _update_catalog(self, defer_catalog: bool) -> None:
        manifest = self._manifest
        is_outdated = (
            manifest.uncataloged_count > _MAX_UNCATALOGED_SHARDS or CATALOG_FILE_NAME in manifest.errors
        )
        if self._has_relabeled_cases or is_outdated or (self._has_added_cases and not defer_catalog):
            # The catalog is optional, so a write error is tolerated, but obsolete labels must not remain.
            try:
                write_catalog(manifest)
            except OSError:
                with suppress(OSError):
                    atomic_files.delete_file(manifest.path / CATALOG_FILE_NAME)


def _describe_partial_removal(removed_count: int, case_count: int) -> str:
    if not removed_count:
        return "Nothing was removed."
    intact = "; the others are intact" if removed_count < case_count else ""
    return (
        f"Cases removed: {removed_count} of {case_count}{intact}. What remains of the removed ones is "
        "deleted when the library is next opened and can be written."
    )


@contextmanager
def _translate_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LibraryError(
            f"{path} cannot be written: {error.strerror or error}. Every case that was finished is safe."
        ) from error
