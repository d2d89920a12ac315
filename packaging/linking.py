"""Read the import tables of binaries to find the libraries that they need from outside the application."""

from collections.abc import Callable, Iterator
from pathlib import Path

from targets import list_files


def find_external_dependencies(
    app: Path, iter_dependencies: Callable[[Path], Iterator[str]]
) -> dict[str, list[str]]:
    """Map each library that `iter_dependencies` yields to the names of the files in `app` that need it."""
    dependents: dict[str, list[str]] = {}
    for path in list_files(app):
        for library in iter_dependencies(path):
            dependents.setdefault(library, []).append(path.name)
    return dependents


def iter_elf_dependencies(path: Path) -> Iterator[str]:
    """Yield the DT_NEEDED libraries that are neither on the file's $ORIGIN search path nor beside it."""
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as stream:
        if stream.read(4) != b"\x7fELF":
            return
        tags = [tag for segment in ELFFile(stream).iter_segments("PT_DYNAMIC") for tag in segment.iter_tags()]
    search_path = ":".join(getattr(tag, "rpath", "") or getattr(tag, "runpath", "") for tag in tags).split(
        ":"
    )
    directories = [
        Path(entry.replace("$ORIGIN", str(path.parent))) for entry in search_path if "$ORIGIN" in entry
    ]
    for tag in tags:
        if tag.entry.d_tag == "DT_NEEDED" and not any(
            (directory / tag.needed).exists() for directory in (path.parent, *directories)
        ):
            yield tag.needed


def iter_pe_dependencies(path: Path, directories: list[Path]) -> Iterator[str]:
    """Yield the imported DLLs, in lower case, that are neither beside the file nor in `directories`."""
    import pefile

    if path.suffix.lower() not in (".dll", ".pyd", ".exe"):
        return
    present = {file.name.lower() for directory in (path.parent, *directories) for file in directory.iterdir()}
    with pefile.PE(path, fast_load=True) as image:
        tables = ("IMPORT", "DELAY_IMPORT")
        image.parse_data_directories(
            [pefile.DIRECTORY_ENTRY[f"IMAGE_DIRECTORY_ENTRY_{table}"] for table in tables],
            import_dllnames_only=True,
        )
        entries = [entry for table in tables for entry in getattr(image, f"DIRECTORY_ENTRY_{table}", [])]
    yield from {entry.dll.decode().lower() for entry in entries} - present
