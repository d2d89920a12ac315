"""The HDF5 layout shared by all library files: a version, a checksummed header and plain arrays.

h5py is imported on first use, so that it does not delay the window's first image.
"""

import io
import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mammoview.atomic_files import write_atomically
from mammoview.errors import LibraryError
from mammoview.store.library_directory import validate_format_version
from mammoview.values import Array


class CorruptFileError(LibraryError):
    """A library file is truncated, malformed or fails a checksum."""

    reason = "is damaged and was left untouched"

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} {self.reason}")
        self.path = path

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return type(self), (self.path,)


class FileAccessError(CorruptFileError):
    """The current account has no permission to read a library file."""

    reason = "cannot be read by this account"


def compute_checksum(array: Array) -> int:
    """Return the CRC-32 of the array's bytes in C order."""
    return zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def encode_array(array: Array) -> Array:
    """Return `array` with text encoded as UTF-8, because HDF5 has no fixed-width Unicode type.

    Raises TypeError for a dtype that is neither numeric nor text.
    """
    array = np.asarray(array)
    if array.dtype.kind not in "biufU":
        raise TypeError(f"array dtype must be numeric or text, got {array.dtype}")
    return np.strings.encode(array, "utf-8").astype("S") if array.dtype.kind == "U" else array


def decode_array(array: Array) -> Array:
    """Invert `encode_array`."""
    return np.strings.decode(array, "utf-8").astype("U") if array.dtype.kind == "S" else array


def write_hdf5(path: Path, header: bytes, arrays: Mapping[str, Array], *, format_version: int = 1) -> None:
    """Write `header` and `arrays` atomically.

    `format_version` is the oldest library format that can read the file.
    """
    import h5py

    # Assembled in memory, so that a full disk is a plain OSError and never a half-closed HDF5 file.
    # From the 1.10 layout on, HDF5 checksums its own structure.
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", libver=("v110", "v110")) as file:
        file.attrs["format_version"] = format_version
        file.attrs["header_crc32"] = zlib.crc32(header)
        file["header"] = np.frombuffer(header, np.uint8)
        for name, array in arrays.items():
            file[name] = array
    write_atomically(path, buffer.getbuffer(), access="inherit")


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    """Open an HDF5 file for reading, without locking it.

    Read and parse errors within the block raise CorruptFileError, and a permission error FileAccessError. A
    missing file raises FileNotFoundError.
    """
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except FileNotFoundError:
        raise
    except PermissionError as error:
        raise FileAccessError(path) from error
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        path.stat()  # Raises FileNotFoundError if a writer deleted the file while it was being opened.
        raise CorruptFileError(path) from error


def read_header(file: Any) -> bytes:
    """Return the header of an open file, after validating its format version and checksum."""
    validate_format_version(int(file.attrs["format_version"]), Path(file.filename))
    header: bytes = file["header"][...].tobytes()
    if zlib.crc32(header) != file.attrs["header_crc32"]:
        raise ValueError(f"header checksum mismatch in {file.filename}")
    return header


def write_arrays(path: Path, arrays: Mapping[str, Array], *, format_version: int = 1) -> None:
    """Write named arrays, each with a checksum, for `read_arrays`."""
    stored = {name: encode_array(array) for name, array in arrays.items()}
    header = json.dumps({name: compute_checksum(array) for name, array in stored.items()})
    numbered = {f"arrays/{i}": array for i, array in enumerate(stored.values())}
    write_hdf5(path, header.encode(), numbered, format_version=format_version)


def read_arrays(path: Path) -> dict[str, Array]:
    """Return the arrays that `write_arrays` wrote. Raises as `open_hdf5` does."""
    arrays = {}
    with open_hdf5(path) as file:
        for i, (name, expected) in enumerate(json.loads(read_header(file)).items()):
            array = file[f"arrays/{i}"][...]
            if compute_checksum(array) != expected:
                raise ValueError(f"checksum mismatch in array {name!r}")
            arrays[name] = decode_array(array)
    return arrays
