"""The entries that a source provides to a library build."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields

from mammoview.values.cases import Diagnosis, SourceEntry
from mammoview.values.image import Mammogram


@dataclass(frozen=True)
class SourceEntries:
    """Entries in source order. No image is decoded until its entry is read."""

    items: tuple[SourceEntry, ...]
    notes: tuple[str, ...] = ()
    """Warnings for the user that do not stop a build."""

    def __iter__(self) -> Iterator[SourceEntry]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)


@dataclass(frozen=True)
class MaskedEntry(SourceEntry):
    """An entry whose lesions are located by masks too large to prefetch, so `diagnosis` has no circles."""

    locate_lesions: Callable[[Mammogram], Diagnosis] = field(kw_only=True, repr=False)
    """Returns the diagnosis with its circles. Must be picklable, like `read_image`."""


@dataclass(frozen=True)
class RemoteEntry(SourceEntry):
    """An entry whose files are on a server. A build downloads several at once, ahead of their analysis."""

    fetch: Callable[[Callable[[int], None]], SourceEntry] = field(kw_only=True, repr=False)
    """Returns a picklable entry with the files in memory. Its argument is a `TransferCallback`."""
    size_bytes: int = field(kw_only=True)
    """The approximate size of the download."""

    @staticmethod
    def from_template(
        template: SourceEntry, fetch: Callable[[Callable[[int], None]], SourceEntry], size_bytes: int
    ) -> RemoteEntry:
        """Return a remote entry with the metadata of `template`."""
        values = {item.name: getattr(template, item.name) for item in fields(SourceEntry)}
        values["read_image"] = lambda: fetch(lambda _: None).read_image()
        return RemoteEntry(**values, fetch=fetch, size_bytes=size_bytes)


def get_located_diagnosis(entry: SourceEntry, mammogram: Mammogram) -> Diagnosis:
    """Return the diagnosis to store, with all circles. `mammogram` comes from `entry.read_image`."""
    return entry.locate_lesions(mammogram) if isinstance(entry, MaskedEntry) else entry.diagnosis


def build_change_token(*components: str | float | None) -> str:
    """Return a `SourceEntry.change_token` from all the values that determine the decoded image."""
    return "\n".join(map(str, components))


def get_file_change_token(status: os.stat_result) -> str:
    """Return a token, of size and modification time, that changes when the file is written."""
    return f"{status.st_size} {status.st_mtime_ns}"
