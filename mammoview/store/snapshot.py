"""Read access to a library. A reader holds no file open, and locks only to delete orphans or to cache."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from mammoview.errors import LibraryError
from mammoview.store import case_images, case_serialization, hdf, library_directory, tiles
from mammoview.store.case_images import CaseImage
from mammoview.store.case_sequence import CaseSequence
from mammoview.store.fitted_cache import get_fitted_path, list_fitted_files
from mammoview.store.garbage_collection import pause_garbage_collection
from mammoview.store.manifest import LibraryManifest, read_manifest
from mammoview.store.orphan_files import find_orphan_files
from mammoview.store.provenance import CaseProvenance, HashedIdentity
from mammoview.store.records import compute_image_id, unpack_anatomy
from mammoview.store.shards import IMAGE_TABLE, Shard
from mammoview.store.writer import LibraryBusyError, LibraryWriter
from mammoview.values import Array, ArrayTable, ProgressCallback, ignore_progress
from mammoview.values.cases import Case
from mammoview.values.geometry import Circle
from mammoview.values.segmentation import Anatomy

_LOCK_TIMEOUT_SECONDS = 0.5
_CASE_REMOVED_MESSAGE = "This case is no longer in the library"


class LibrarySnapshot:
    """The cases of a library as they were when it was opened. Safe to share between threads."""

    def __init__(self, manifest: LibraryManifest) -> None:
        self.path = manifest.path
        self._initial_manifest = manifest
        self._case_locations = manifest.case_locations
        # Refreshed when a writer has replaced a shard since the snapshot was opened.
        self._current_manifest = manifest
        self._errors = manifest.errors
        self._deleted_orphans: dict[Path, str] = {}
        self._remaining_orphans: dict[Path, str] = {}

    @classmethod
    def open(cls, path: Path | str) -> LibrarySnapshot:
        """Open the library at `path`, first deleting the orphan files of an interrupted write if possible."""
        try:
            with pause_garbage_collection():
                manifest = read_manifest(Path(path).absolute())
                deleted, remaining = _delete_orphan_files(manifest)
                snapshot = cls(read_manifest(manifest.path) if deleted else manifest)
                snapshot._deleted_orphans, snapshot._remaining_orphans = deleted, remaining
                return snapshot
        except OSError as error:
            raise LibraryError(f"{path} cannot be read: {error.strerror or error}") from error

    @cached_property
    def cases(self) -> CaseSequence:
        """The cases, in library order."""
        return CaseSequence(list(self._case_locations.values()))

    @cached_property
    def case_keys(self) -> tuple[str, ...]:
        """The row key of each of `cases`. Feature rows stay valid while it is unchanged."""
        return tuple(self._initial_manifest.get_case_keys())

    @cached_property
    def revision(self) -> str:
        """A hash that changes when cases or labels change."""
        names = " ".join(shard.path.name for shard in self._initial_manifest.get_table_shards(IMAGE_TABLE))
        return hashlib.sha256(f"{len(self._case_locations)} {names}".encode()).hexdigest()[:16]

    @property
    def errors(self) -> tuple[str, ...]:
        """A message for each corrupt or missing file encountered so far."""
        return tuple(self._errors.values())

    @property
    def deleted_orphan_files(self) -> tuple[str, ...]:
        """A message for each orphan file that was deleted when the library was opened."""
        return tuple(
            f"An interrupted write left {description}, now deleted: {path}"
            for path, description in self._deleted_orphans.items()
        )

    @property
    def size_bytes(self) -> int:
        """Total size of the working images, tiles, labels and feature tables."""
        shard_bytes = sum(signature.size for signature in self._current_manifest.shards.values())
        return shard_bytes + sum(path.stat().st_size for path in tiles.list_tile_files(self.path).values())

    @property
    def format_version(self) -> int:
        return self._initial_manifest.format_version

    def get_case_indices(self, digests: Iterable[str]) -> list[int]:
        """Return the sorted indices in `cases` of `digests`, ignoring those not in the library."""
        indices = self._case_index_by_image_id
        return sorted(
            {indices[image_id] for image_id in map(compute_image_id, digests) if image_id in indices}
        )

    def find_case(self, digest: str) -> Case | None:
        """Return the case with this pixel digest, or None."""
        location = self._case_locations.get(compute_image_id(digest))
        return location and location[0].get_case(location[1])

    def get_provenance(self, digest: str) -> CaseProvenance:
        """Return a case's provenance. Raises LibraryError if the snapshot has no such case."""
        shard, i = self._locate_case(digest)
        return shard.get_provenance(i)

    def read_fingerprints(self) -> list[bytes]:
        """Return the fingerprint of each of `cases`; it is empty if none is stored."""
        return self._unpack_per_case(case_serialization.unpack_fingerprints)

    def read_identities(self) -> list[HashedIdentity | None]:
        """Return the identity of each of `cases`, or None where none is stored."""
        return self._unpack_per_case(case_serialization.unpack_identities)

    @cached_property
    def case_indices_by_exam(self) -> dict[str, list[int]]:
        """The indices of each exam's cases."""
        exams = defaultdict(list)
        with pause_garbage_collection():
            for case_index, summary in enumerate(self.cases.summaries):
                if summary.exam:
                    exams[summary.exam].append(case_index)
        return dict(exams)

    def get_exam_cases(self, case: Case) -> tuple[Case, ...]:
        """Return the cases of the same exam as `case`, including `case`."""
        return tuple(self.cases[index] for index in self.case_indices_by_exam.get(case.exam, ())) or (case,)

    def compute_pseudonym(self, raw_id: str) -> str:
        """Return the keyed hash of `raw_id` under this library's secret."""
        return library_directory.compute_pseudonym(self._initial_manifest.secret, raw_id)

    def read_anatomy(self, digest: str) -> Anatomy:
        """Return a case's working image and masks.

        Raises LibraryError if they are corrupt or the case has been removed.
        """
        while location := self._current_manifest.case_locations.get(compute_image_id(digest)):
            shard, i = location
            try:
                for rows in self._read_shard(shard, [shard.keys[i]], None).values():
                    return unpack_anatomy(rows["picture"])
                raise hdf.CorruptFileError(shard.path)
            except FileNotFoundError:
                self._refresh_manifest()
        raise LibraryError(_CASE_REMOVED_MESSAGE)

    def read_packed_anatomies(self, case_indices: Sequence[int]) -> dict[int, Array]:
        """Return the input of `unpack_anatomy` by case index, omitting corrupt and removed cases.

        A packed anatomy takes about a tenth of the memory of an unpacked one.
        """
        rows = self._read_rows(IMAGE_TABLE, "", [self.case_keys[i] for i in case_indices], None)
        return {i: rows[self.case_keys[i]]["picture"] for i in case_indices if self.case_keys[i] in rows}

    def read_full_image(self, digest: str) -> CaseImage:
        """Return a case's image at full resolution if the whole breast is tiled, or else at 0.2 mm."""
        shard, i = self._locate_case(digest)
        case = shard.get_case(i)
        full_resolution_image = self._read_from_tiles(
            digest,
            lambda image: (
                case_images.build_full_image(case, image.read_pixels(), image.layout)
                if image.is_complete
                else None
            ),
        )
        return full_resolution_image or case_images.build_full_image(
            case, self.read_anatomy(digest).pixels, None
        )

    def read_crop(self, digest: str, circle: Circle) -> CaseImage:
        """Return the bounding square of a working-grid `circle` at the highest stored resolution."""
        shard, i = self._locate_case(digest)
        case = shard.get_case(i)

        def crop_if_covered(image: tiles.TiledImage) -> CaseImage | None:
            is_covered = image.covers_box(tiles.circle_to_stored_box(circle, image.layout.grid))
            return case_images.crop_tiled_image(case, image, circle) if is_covered else None

        full_resolution_crop = self._read_from_tiles(digest, crop_if_covered)
        return full_resolution_crop or case_images.crop_working_image(
            case, self.read_anatomy(digest).pixels, circle
        )

    def list_table_versions(self) -> list[tuple[str, str]]:
        """Return the sorted (table name, feature version) pairs of all feature tables."""
        return sorted(
            {
                (shard.table_name, shard.feature_version)
                for shard in self._current_manifest.shards
                if shard.table_name != IMAGE_TABLE
            }
        )

    def read_table(
        self,
        table: str,
        feature_version: str,
        digests: Iterable[str] | None = None,
        columns: Collection[str] | None = None,
    ) -> tuple[Array, ArrayTable]:
        """Return each row's index in `cases`, shape (rows,), and the rows, in case order.

        Only `digests` and `columns` are read; None means all. Corrupt rows are omitted and reported in
        `errors`. If no case has rows in the table, the result has no columns.
        """
        indices = range(len(self._case_locations)) if digests is None else self.get_case_indices(digests)
        rows_by_key = self._read_rows(table, feature_version, [self.case_keys[i] for i in indices], columns)
        rows_by_case = {i: rows for i in indices if (rows := rows_by_key.get(self.case_keys[i]))}
        row_counts = [len(next(iter(rows.values()))) for rows in rows_by_case.values()]
        row_case_indices = np.repeat(np.array(list(rows_by_case), np.intp), row_counts)
        column_names = next(iter(rows_by_case.values()), {})
        return row_case_indices, {
            name: np.concatenate([rows[name] for rows in rows_by_case.values()]) for name in column_names
        }

    def write_table_rows(self, table: str, feature_version: str, rows: Mapping[str, ArrayTable]) -> bool:
        """Replace the rows, of any feature version, of the cases whose digests are the keys of `rows`.

        Returns False if the library is read-only, full or locked.
        """
        rows_by_key = {self.case_keys[i]: rows[self.cases[i].digest] for i in self.get_case_indices(rows)}
        try:
            with LibraryWriter.open(self.path, timeout_s=_LOCK_TIMEOUT_SECONDS) as writer:
                # Do not restore rows of cases that were removed or reannotated since this snapshot.
                current_keys = writer.get_case_keys()
                writer.write_rows(
                    table,
                    feature_version,
                    {key: case_rows for key, case_rows in rows_by_key.items() if key in current_keys},
                )
            self._refresh_manifest()
        except LibraryError:
            return False
        return True

    def read_fitted(self, name: str) -> dict[str, Array] | None:
        """Return the arrays cached as `name`, or None if they are missing or unreadable."""
        return self._read_fitted_file(get_fitted_path(self.path, name))

    def write_fitted(self, name: str, arrays: Mapping[str, Array]) -> bool:
        """Cache derived arrays as `name`. They may hold case data, so any removal deletes them.

        Returns False if the library is read-only, full or locked, or has lost a case since this snapshot.
        """
        try:
            with LibraryWriter.open(self.path, timeout_s=_LOCK_TIMEOUT_SECONDS) as writer:
                if not writer.get_case_keys().issuperset(self.case_keys):
                    return False
                writer.write_fitted(name, arrays)
        except LibraryError:
            return False
        return True

    def verify_checksums(self, *, progress: ProgressCallback = ignore_progress) -> tuple[str, ...]:
        """Verify every file, and return `errors`, including orphan files that could not be deleted."""
        manifest = self._current_manifest
        tiled_digests = [case.digest for case in self.cases if self.get_provenance(case.digest).tile_coverage]
        step_count = len(manifest.shards) + len(tiled_digests)
        for step, shard in enumerate(manifest.shards):
            progress("Checking the library", step, step_count)
            with suppress(FileNotFoundError):
                manifest.verify_shard(shard)
        for step, digest in enumerate(tiled_digests, start=len(manifest.shards)):
            progress("Checking the library", step, step_count)
            self._read_from_tiles(digest, tiles.TiledImage.verify_checksums)
        self._errors.update(manifest.errors)
        for path, description in self._remaining_orphans.items():
            message = f"An unfinished write left {description}, which could not be deleted: {path}"
            self._errors.setdefault(path.name, message)
        for path in list_fitted_files(self.path):
            self._read_fitted_file(path)
        return self.errors

    @cached_property
    def _case_index_by_image_id(self) -> dict[str, int]:
        return {image_id: case_index for case_index, image_id in enumerate(self._case_locations)}

    def _locate_case(self, digest: str) -> tuple[Shard, int]:
        if location := self._case_locations.get(compute_image_id(digest)):
            return location
        raise LibraryError(_CASE_REMOVED_MESSAGE)

    def _unpack_per_case[Value](self, unpack: Callable[[Sequence[bytes]], list[Value]]) -> list[Value]:
        with pause_garbage_collection():
            unpacked = {
                shard: unpack(shard.get_case_lines())
                for shard in self._initial_manifest.get_table_shards(IMAGE_TABLE)
            }
        return [unpacked[shard][i] for shard, i in self._case_locations.values()]

    def _read_from_tiles[Value](self, digest: str, read: Callable[[tiles.TiledImage], Value]) -> Value | None:
        """Return `read` applied to the case's open tiles, or None if it has no readable tiles."""
        provenance, path = (
            self.get_provenance(digest),
            tiles.get_tiles_path(self.path, compute_image_id(digest)),
        )
        if not provenance.tile_coverage:
            return None
        try:
            with tiles.open_tiles(path) as image:
                # A build that corrects the spacing replaces the tiles just before the working image.
                return read(image) if image.layout.grid.shape == provenance.image_shape else None
        except FileNotFoundError:
            self._refresh_manifest()
            if compute_image_id(digest) in self._current_manifest.case_locations:
                self._errors[path.name] = f"{path} is missing; building from the source restores it"
        except hdf.CorruptFileError as error:
            self._errors[path.name] = str(error)
        return None

    def _refresh_manifest(self) -> None:
        self._current_manifest = read_manifest(self.path)
        self._errors.update(self._current_manifest.errors)

    def _read_rows(
        self, table: str, feature_version: str, keys: list[str], columns: Collection[str] | None
    ) -> dict[str, ArrayTable]:
        """Return the rows of `keys`, following shards that a writer replaces during the read."""
        rows_by_key: dict[str, ArrayTable] = {}
        while True:
            shards_by_key = self._current_manifest.get_shards_by_key(table, feature_version)
            keys_by_shard = defaultdict(list)
            for key in keys:
                if key in shards_by_key and key not in rows_by_key:
                    keys_by_shard[shards_by_key[key]].append(key)
            try:
                for shard, shard_keys in keys_by_shard.items():
                    rows_by_key |= self._read_shard(shard, shard_keys, columns)
            except FileNotFoundError:
                self._refresh_manifest()
            else:
                return rows_by_key

    def _read_shard(
        self, shard: Shard, keys: list[str], columns: Collection[str] | None
    ) -> dict[str, ArrayTable]:
        try:
            rows_by_key = shard.read_rows(keys, columns)
        except hdf.FileAccessError:
            if shard.table_name == IMAGE_TABLE:
                raise
            return {}
        except hdf.CorruptFileError:
            rows_by_key = {}
        if len(rows_by_key) < len(keys):
            self._errors[shard.path.name] = str(hdf.CorruptFileError(shard.path))
        return rows_by_key

    def _read_fitted_file(self, path: Path) -> dict[str, Array] | None:
        try:
            return hdf.read_arrays(path)
        except FileNotFoundError, hdf.FileAccessError:
            pass
        except hdf.CorruptFileError:
            self._errors[path.name] = f"{path} is damaged; it will be fitted again"
        return None


def _delete_orphan_files(manifest: LibraryManifest) -> tuple[dict[Path, str], dict[Path, str]]:
    """Return the descriptions, by path, of the orphan files that were deleted and of those that remain."""
    if not (orphans := find_orphan_files(manifest).descriptions):
        return {}, {}
    try:
        with LibraryWriter.open(manifest.path, timeout_s=0) as writer:
            return writer.deleted_orphans, writer.remaining_orphans
    except LibraryBusyError:
        return {}, {}  # They are the live writer's work in progress.
    except LibraryError:
        return {}, orphans
