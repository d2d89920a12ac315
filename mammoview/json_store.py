"""Versioned JSON files that only the user can read, updated atomically under an interprocess lock.

A schema is a `msgspec.Struct` that names every stored key with `field(name=...)`, so that renaming an
attribute never changes a file.
"""

import json
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from mammoview import atomic_files
from mammoview.errors import MammoviewError

LOCK_FILE_NAME = ".mammoview.lock"
LOCK_TIMEOUT_SECONDS = 10


class UnreadableFileError(MammoviewError):
    """A stored file that is damaged or has a newer format version."""


class DamagedFileError(UnreadableFileError):
    """A stored file that is not JSON or does not match its schema."""


@dataclass(frozen=True)
class JsonStore[Document: msgspec.Struct]:
    """One JSON file with a schema and a format version."""

    path: Path
    schema: type[Document]
    """Reads every version up to `version`: a key that an earlier version lacks has a default."""
    version: int
    version_key: str = "version"
    replaces_damaged_file: bool = True
    """Whether `update` renames a damaged file and starts a new one. Otherwise it raises."""

    def read(self) -> Document | None:
        """Return the document, or None if the file does not exist. Raises `UnreadableFileError`."""
        try:
            content = json.loads(self.path.read_bytes())
            if (version := content[self.version_key]) > self.version:
                raise UnreadableFileError(
                    f"{self.path} cannot be read: a newer mammoview wrote it in format version {version}, "
                    f"and this one reads up to version {self.version}. It is left unchanged."
                )
            del content[self.version_key]
            return from_builtins(content, self.schema)
        except FileNotFoundError:
            return None
        except (KeyError, TypeError, ValueError, RecursionError, msgspec.ValidationError) as error:
            cause = f"no key {error}" if isinstance(error, KeyError) else error
            raise DamagedFileError(f"{self.path} cannot be read: it is damaged ({cause}).") from None

    def update(self, modify: Callable[[Document | None], Document | None]) -> None:
        """Replace the current document by `modify(document)`, under the lock. None stands for no file."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _lock_directory(self.path.parent):
            try:
                current = self.read()
            except DamagedFileError:
                if not self.replaces_damaged_file:
                    raise
                self.path.replace(self.path.with_stem(f"{self.path.stem}-damaged-{secrets.token_hex(4)}"))
                current = None
            if (document := modify(current)) is None:
                atomic_files.delete_file(self.path)
            else:
                # msgspec's own encoder rejects the lone surrogates of a file name that is not UTF-8.
                content = json.dumps({self.version_key: self.version} | to_builtins(document))
                atomic_files.write_atomically(self.path, content.encode(), access="private")

    def delete(self) -> None:
        """Delete the file, whatever its content."""
        if self.path.exists():
            with _lock_directory(self.path.parent):
                atomic_files.delete_file(self.path)


def to_builtins(record: msgspec.Struct) -> dict[str, Any]:
    """Return `record` as JSON types under its stored keys. NumPy scalars become Python numbers."""
    content: dict[str, Any] = msgspec.to_builtins(record, enc_hook=lambda scalar: scalar.item())
    return content


def from_builtins[Record](content: object, schema: type[Record]) -> Record:
    """Return `content` as an instance of `schema`. Raises `msgspec.ValidationError`."""
    return msgspec.convert(content, schema, strict=False)


def remove_temporary_files(directory: Path) -> None:
    """Delete the temporary JSON files that a killed process left in `directory`, if it is writable."""
    if _list_temporary_files(directory):
        with suppress(OSError), _lock_directory(directory):
            pass


def _list_temporary_files(directory: Path) -> list[Path]:
    return list(directory.glob(f"{atomic_files.TEMPORARY_FILE_PREFIX}*.json"))


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Lock all stores in `directory`, and delete their temporary files, which now have no writer."""
    from filelock import FileLock  # Slow to import, and not needed for reading.

    with FileLock(directory / LOCK_FILE_NAME, timeout=LOCK_TIMEOUT_SECONDS):
        for path in _list_temporary_files(directory):
            atomic_files.delete_file(path)
        yield
