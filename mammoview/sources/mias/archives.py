"""Size-limited reading of selected files from a tar or zip archive into memory.

Nothing is written to disk, so member paths are harmless, and links are never followed.
"""

import gzip
import io
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from mammoview.errors import SourceError
from mammoview.values import ProgressCallback, ignore_progress

MAX_FILE_BYTES = 16_000_000
MAX_TOTAL_BYTES = 1_000_000_000
MAX_MEMBERS = 20_000

_ArchiveMember = tuple[str, int, Callable[[], bytes]]


def read_archive_files(
    archive: Path, name_filter: Callable[[str], bool], *, progress: ProgressCallback = ignore_progress
) -> Iterator[tuple[str, bytes]]:
    """Yield the base name and content of each file accepted by `name_filter`, in one pass.

    Raises SourceError if the archive is corrupt or exceeds a size or member limit.
    """
    archive_bytes, total_bytes = archive.stat().st_size, 0
    try:
        with archive.open("rb") as stream:
            for member_count, (path, member_bytes, read_member) in enumerate(_iter_members(stream), start=1):
                progress("Reading the archive", stream.tell(), archive_bytes)
                if member_count > MAX_MEMBERS:
                    raise SourceError(f"it holds more than {MAX_MEMBERS:,} files")
                name = PureWindowsPath(path).name
                if not name_filter(name):
                    continue
                if member_bytes > MAX_FILE_BYTES:
                    raise SourceError(f"{name} is larger than {MAX_FILE_BYTES // 10**6} MB")
                total_bytes += member_bytes
                _validate_total_size(total_bytes)
                yield name, read_member()
    except SourceError as error:
        raise SourceError(f"{archive.name} cannot be used: {error}.") from error
    except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise SourceError(
            f"{archive.name} is damaged, cut short, or not a .tar.gz or .zip archive ({error})."
        ) from error


def _iter_members(stream: io.BufferedReader) -> Iterator[_ArchiveMember]:
    magic = stream.peek(2)[:2]
    if magic == b"PK":
        return _iter_zip_members(stream)
    return _iter_tar_members(
        _SizeLimitedStream(gzip.GzipFile(fileobj=stream) if magic == b"\x1f\x8b" else stream)
    )


def _iter_zip_members(stream: io.BufferedReader) -> Iterator[_ArchiveMember]:
    with zipfile.ZipFile(stream) as archive:
        for member in archive.infolist():

            def read_member(member: zipfile.ZipInfo = member) -> bytes:
                # Other compression methods cannot be limited to the declared size.
                if member.flag_bits & 1 or member.compress_type > zipfile.ZIP_DEFLATED:
                    raise SourceError("it is encrypted or unusually compressed; unpack it and use the folder")
                with archive.open(member) as content:
                    return content.read(member.file_size + 1)

            yield "" if member.is_dir() else member.filename, member.file_size, read_member


def _iter_tar_members(stream: Any) -> Iterator[_ArchiveMember]:
    with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as archive:
        for member in archive:
            content = archive.extractfile(member) if member.isfile() else None
            yield (member.name, member.size, content.read) if content else ("", 0, bytes)
    while stream.read(1 << 16):  # gzip checks its checksum only at the very end.
        pass


class _SizeLimitedStream:
    """Limits the total of decompressed bytes, including headers and skipped members."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream, self._total_bytes = stream, 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self._total_bytes += len(data)
        _validate_total_size(self._total_bytes)
        return data


def _validate_total_size(total_bytes: int) -> None:
    if total_bytes > MAX_TOTAL_BYTES:
        raise SourceError(f"it unpacks to more than {MAX_TOTAL_BYTES // 10**6:,} MB")
