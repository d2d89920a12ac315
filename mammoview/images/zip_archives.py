"""Read zip members in memory, without extracting them to disk.

A member's path is the zip's path followed by the member's name: study.zip/DICOM/IM1.
"""

import io
import zipfile
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, Self

from mammoview.errors import ImageError
from mammoview.images.validation import MAX_DECOMPRESSED_BYTES, check_decompressed_size

MAX_FILES = 20_000
MAX_FILE_GB, MAX_TOTAL_GB = MAX_DECOMPRESSED_BYTES // 10**9, 50
_ENCRYPTED_FLAG = 0x1


class ZipReader:
    """An open zip. Raises `ImageError` if its central directory exceeds the limits or lists encrypted
    files.
    """

    def __init__(self, path: Path) -> None:
        self._archive = zipfile.ZipFile(path)
        files = [info for info in self._archive.infolist() if not info.is_dir()]
        if violation := _find_limit_violation(files):
            self._archive.close()
            raise ImageError(violation)
        self.members = {path.joinpath(*_sanitize_path_parts(info.filename)): info for info in files}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._archive.close()

    def open_member(self, member: Path) -> BinaryIO:
        """Return a stream that decompresses on demand, so that reading a header is cheap."""
        if member not in self.members:
            raise ImageError("the file cannot be read: the zip holds no such file")
        check_decompressed_size(self.members[member].compress_size, self.members[member].file_size)
        try:
            return io.BufferedReader(self._archive.open(self.members[member]), 2**16)  # type: ignore[type-var]
        except NotImplementedError:
            raise ImageError("the zip's compression is not supported: unpack it first") from None


def find_containing_zip(path: Path) -> Path | None:
    """Return the zip that is an ancestor of `path`, or None."""
    file = next((parent for parent in path.parents if parent.exists()), None)
    return file if file and file.is_file() and zipfile.is_zipfile(file) else None


def open_member(archive: Path, member: Path) -> BinaryIO:
    """Return the decompressed `member` of `archive` as an in-memory stream."""
    status = archive.stat()
    return io.BytesIO(
        _read_member_cached(archive, member, (status.st_ino, status.st_mtime_ns, status.st_size))
    )


@lru_cache(maxsize=1)
def _read_member_cached(archive: Path, member: Path, version: tuple[int, ...]) -> bytes:
    """Return the member's bytes. The last result is cached, because each frame of a stack rereads it."""
    with ZipReader(archive) as zip_reader, zip_reader.open_member(member) as stream:
        # Without a size, zipfile inflates up to 1 GB before it cuts the data to the declared length.
        return stream.read(zip_reader.members[member].file_size)


def _find_limit_violation(files: list[zipfile.ZipInfo]) -> str | None:
    if len(files) > MAX_FILES:
        return f"the zip holds {len(files):,} files, where the limit is {MAX_FILES:,}"
    sizes = [info.file_size / 1e9 for info in files]
    if sum(sizes) > MAX_TOTAL_GB or max(sizes, default=0) > MAX_FILE_GB:
        return f"the zip is too large: the limits are {MAX_FILE_GB} GB a file and {MAX_TOTAL_GB} GB in all"
    if any(info.flag_bits & _ENCRYPTED_FLAG for info in files):
        return "the zip is protected by a password: unpack it first"
    return None


def _sanitize_path_parts(name: str) -> list[str]:
    """Split a member name into components that cannot escape the zip by a root, a drive or ".."."""
    parts = name.replace("\\", "/").replace(":", "_").split("/")
    return ["__" if part == ".." else part for part in parts]
