"""Restore a library from a pack. The destination appears only once every file has been verified."""

import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

from mammoview.atomic_files import inherit_directory_permissions, replace_atomically, write_atomically
from mammoview.errors import LibraryError
from mammoview.store.library_directory import is_library, prepare_library_directory
from mammoview.store.manifest import read_manifest, write_catalog
from mammoview.store.pack_index import PackIndex, PackReader, open_pack
from mammoview.store.staging import reserve_staging_path
from mammoview.store.tiles import TILE_DIRECTORY
from mammoview.values import ProgressCallback, ignore_progress
from mammoview.values.progress import scale_progress

_PACK_ID_FILE_NAME = "mammoview-pack-id.txt"


def unpack_library(
    pack_path: Path, library_path: Path, *, progress: ProgressCallback = ignore_progress
) -> PackIndex:
    """Unpack `pack_path` as the new directory `library_path`, and return the pack's index.

    Raises LibraryError, leaving no file behind, if the pack is invalid or the directory exists.
    """
    if library_path.exists():
        raise LibraryError(f"{library_path} exists. A pack is unpacked into a new directory.")
    with open_pack(pack_path) as reader:
        _extract_library(reader, library_path, progress)
        return reader.index


def import_pack(
    pack_path: Path, libraries_directory: Path, *, progress: ProgressCallback = ignore_progress
) -> tuple[Path, PackIndex]:
    """Return the path of the pack's library in `libraries_directory`, and the pack's index.

    A pack is unpacked only once, under its file name's stem or, if that is in use, with a number appended.
    """
    with open_pack(pack_path) as reader:
        pack_id = reader.index.pack_id.encode()
        for id_path in sorted(libraries_directory.glob(f"*/{_PACK_ID_FILE_NAME}")):
            with suppress(OSError):
                if id_path.read_bytes() == pack_id and is_library(id_path.parent):
                    return id_path.parent, reader.index
        names = (pack_path.stem + f" ({number})" * (number > 1) for number in count(1))
        library_path = next(path for name in names if not (path := libraries_directory / name).exists())
        _extract_library(reader, library_path, progress)
        return library_path, reader.index


def _extract_library(reader: PackReader, library_path: Path, progress: ProgressCallback) -> None:
    with reserve_staging_path(library_path) as directory:
        if (free_bytes := shutil.disk_usage(directory.parent).free) < reader.size_bytes:
            raise LibraryError(
                f"{library_path} needs {reader.size_bytes / 1e6:,.0f} MB, but its disk has "
                f"{free_bytes / 1e6:,.0f} MB free"
            )
        prepare_library_directory(directory)
        (directory / TILE_DIRECTORY).mkdir(mode=0o700)
        inherit_directory_permissions(directory / TILE_DIRECTORY)
        for name, chunks in reader.iterate_chunks(scale_progress(progress, task="Unpacking the library")):
            with replace_atomically(directory / name, access="inherit") as path, path.open("wb") as stream:
                stream.writelines(chunks)
        manifest = read_manifest(directory)
        if manifest.errors:
            raise LibraryError(f"The pack holds damaged files: {', '.join(manifest.errors)}")
        write_catalog(manifest)
        write_atomically(directory / _PACK_ID_FILE_NAME, reader.index.pack_id.encode(), access="inherit")
        directory.rename(library_path)
