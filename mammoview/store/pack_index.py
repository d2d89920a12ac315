"""The index of a library pack, and verified reading of the ZIP archive that it describes."""

import errno
import hashlib
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from mammoview.errors import LibraryError
from mammoview.store import tiles
from mammoview.store.library_directory import MARKER_FILE_NAME, validate_format_version
from mammoview.store.shards import ShardName
from mammoview.values import ProgressCallback
from mammoview.values.progress import scale_progress

PACK_VERSION = 1
INDEX_FILE_NAME = "mammoview-pack.json"
_CHUNK_BYTES = 1 << 20
_ZIP_SIGNATURE = b"PK\x03\x04"


class _VersionHeader(msgspec.Struct, frozen=True):
    """The only key that every version of the index has."""

    pack_version: int = msgspec.field(name="pack_version")


class PackIndex(_VersionHeader, frozen=True):
    """The content of `INDEX_FILE_NAME`."""

    format_version: int = msgspec.field(name="format_version")
    is_patient_data: bool = msgspec.field(name="patient_data")
    case_counts: dict[str, int] = msgspec.field(name="sources")
    """The number of cases by source name."""
    file_hashes: dict[str, str] = msgspec.field(name="sha256")
    """The hexadecimal SHA-256 of every other member, by member name."""

    @property
    def pack_id(self) -> str:
        """A hash that is equal only for copies of one pack."""
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()


class PackReader:
    """An open pack with a valid index. Obtain one from `open_pack`."""

    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self._path, self._archive = path, archive
        members = archive.infolist()
        self.size_bytes = sum(member.file_size for member in members)
        if INDEX_FILE_NAME not in archive.namelist():
            raise LibraryError(f"{path} is not a mammoview library pack: it has no {INDEX_FILE_NAME}")
        with _translate_read_errors(path):
            index_member = archive.getinfo(INDEX_FILE_NAME)
            if index_member.compress_type != zipfile.ZIP_STORED:
                raise ValueError("its index is compressed")
            content = archive.read(index_member)
            version = msgspec.json.decode(content, type=_VersionHeader).pack_version
            if version > PACK_VERSION:
                raise LibraryError(
                    f"{path} is a newer pack (version {version}; this release reads up to {PACK_VERSION}). "
                    "Update mammoview to open it."
                )
            self.index = msgspec.json.decode(content, type=PackIndex)
            validate_format_version(self.index.format_version, path)
            names = self.index.file_hashes
            if sorted(archive.namelist()) != sorted([*names, INDEX_FILE_NAME]):
                raise ValueError("its members differ from its index")
            if MARKER_FILE_NAME not in names or not all(map(_is_library_file_name, names)):
                raise ValueError("its members are not those of a library")
            # These two conditions exclude a decompression bomb.
            if any(member.compress_type != zipfile.ZIP_STORED for member in members):
                raise ValueError("a member is compressed")
            if self.size_bytes > path.stat().st_size:
                raise ValueError(f"its members total {self.size_bytes} bytes, more than the file")

    def iterate_chunks(self, progress: ProgressCallback) -> Iterator[tuple[str, Iterator[bytes]]]:
        """Yield each member's name and content. Reading corrupt content raises LibraryError."""
        byte_count, report_progress = 0, scale_progress(progress)

        def read_member(name: str) -> Iterator[bytes]:
            nonlocal byte_count
            digest = hashlib.sha256()
            with _translate_read_errors(self._path), self._archive.open(name) as stream:
                while chunk := stream.read(_CHUNK_BYTES):
                    digest.update(chunk)
                    byte_count += len(chunk)
                    yield chunk
                    report_progress("Reading the pack", byte_count, self.size_bytes)
                if digest.hexdigest() != self.index.file_hashes[name]:
                    raise ValueError(f"SHA-256 mismatch in {name}")

        for name in self.index.file_hashes:
            yield name, read_member(name)


@contextmanager
def open_pack(path: Path) -> Iterator[PackReader]:
    """Open the pack at `path`. Raises LibraryError if it is unreadable, damaged, newer or not a pack."""
    with _translate_read_errors(path):
        with path.open("rb") as stream:
            if not _ZIP_SIGNATURE.startswith(stream.read(len(_ZIP_SIGNATURE))):
                raise LibraryError(f"{path} is not a mammoview library pack")
        if not zipfile.is_zipfile(path):
            raise ValueError("its end is missing")
        archive = zipfile.ZipFile(path)
    with archive:
        yield PackReader(path, archive)


def _is_library_file_name(name: str) -> bool:
    """Return whether `name` is a marker, shard or tile file, none of which is outside the library."""
    directory, separator, file_name = name.rpartition("/")
    if separator:
        return directory == tiles.TILE_DIRECTORY and bool(tiles.TILE_FILE_NAME_PATTERN.fullmatch(file_name))
    return name == MARKER_FILE_NAME or ShardName.from_file_name(name) is not None


@contextmanager
def _translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    # zipfile raises RuntimeError for an encrypted or unsupported member, and EINVAL for a negative offset.
    except (zipfile.BadZipFile, ValueError, msgspec.DecodeError, EOFError, RuntimeError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise LibraryError(f"{path} cannot be read: {error.strerror}") from error
        cause = str(error) or "a member is truncated"
        raise LibraryError(f"{path} is damaged or incomplete ({cause}). Copy it again.") from error
