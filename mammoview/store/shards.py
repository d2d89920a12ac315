"""A shard: the rows of several cases in one table, with a checksum per case and column.

Images are stored in the table `films`. Its only column holds the packed working images, and its shard headers
hold the case lines.
"""

import json
import re
import secrets
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mammoview.store import case_serialization, hdf
from mammoview.store.migration import migrate_lines
from mammoview.store.provenance import CaseProvenance
from mammoview.store.records import IMAGE_ID_LENGTH
from mammoview.store.tombstones import Tombstone
from mammoview.values import ArrayTable
from mammoview.values.cases import Case

IMAGE_TABLE = "films"
_SHARD_NAME_PATTERN = re.compile(r"(films|table)-(\d{6,})-(\d+)-[0-9a-f]{8}\.h5")


class ShardName(NamedTuple):
    """The parsed name of a shard file.

    A shard is immutable; it is replaced by one with the same number and the next generation.
    """

    kind: str
    number: int
    generation: int

    @staticmethod
    def from_file_name(file_name: str) -> ShardName | None:
        """Parse `file_name`. Return None if it is not the name of a shard."""
        match = _SHARD_NAME_PATTERN.fullmatch(file_name)
        return ShardName(match[1], int(match[2]), int(match[3])) if match else None

    def generate_file_name(self) -> str:
        """Return a file name with a new random token."""
        return f"{self.kind}-{self.number:06}-{self.generation}-{secrets.token_hex(4)}.h5"


@dataclass(frozen=True, eq=False)
class ShardEntry:
    """One case's data in one shard."""

    key: str
    rows: ArrayTable
    case_line: bytes = b""
    """Labels and provenance. Empty except in the image table."""

    @property
    def image_id(self) -> str:
        return self.key[:IMAGE_ID_LENGTH]

    @property
    def size_bytes(self) -> int:
        return len(self.case_line) + sum(column.nbytes for column in self.rows.values())


class Shard:
    """A shard's parsed header, with access to its rows. No file is held open."""

    def __init__(self, path: Path, name: ShardName, header: bytes) -> None:
        self.path, self.name, self.header = path, name, header
        metadata = json.loads(header[: header.index(b"\n")])
        self.table_name: str = metadata["table"]
        self.feature_version: str = metadata["recipe"]
        self.secret: str = metadata["secret"]
        self.columns: list[str] = metadata["columns"]
        self.keys: list[str] = metadata["keys"]
        self.row_counts: list[int] = metadata["rows"]
        self.tombstones = [Tombstone(*values) for values in metadata.get("removed", ())]
        self._cases: dict[int, Case] = {}

    @staticmethod
    def write_shard(
        directory: Path,
        name: ShardName,
        table: str,
        feature_version: str,
        secret: str,
        entries: Sequence[ShardEntry],
        tombstones: Sequence[Tombstone] = (),
    ) -> Shard:
        """Write `entries` to a new shard file in `directory`, and return the shard.

        Raises ValueError if the entries differ in columns, or an entry's columns differ in length.
        """
        nonempty_rows = [entry.rows for entry in entries if entry.rows]
        columns = list(nonempty_rows[0]) if nonempty_rows else []
        row_counts = [len(entry.rows[columns[0]]) if entry.rows else 0 for entry in entries]
        for rows in nonempty_rows:
            if rows.keys() != set(columns) or len({len(column) for column in rows.values()}) != 1:
                lengths = {column: len(values) for column, values in rows.items()}
                raise ValueError(f"table {table} needs equal-length columns {columns}, got lengths {lengths}")
        arrays = {
            f"columns/{column}": hdf.encode_array(np.concatenate([rows[column] for rows in nonempty_rows]))
            for column in columns
        }
        spans = list(pairwise(accumulate(row_counts, initial=0)))
        checksums = [
            [hdf.compute_checksum(array[start:stop]) for start, stop in spans] for array in arrays.values()
        ]
        keys = [entry.key for entry in entries]
        metadata = {"table": table, "recipe": feature_version, "secret": secret, "columns": columns}
        tombstone_field = {"removed": tombstones} if tombstones else {}
        first_line = json.dumps(metadata | {"keys": keys, "rows": row_counts} | tombstone_field).encode()
        lines = [entry.case_line for entry in entries if entry.case_line]
        header = first_line + b"\n" + b"\n".join(lines)
        path = directory / name.generate_file_name()
        hdf.write_hdf5(
            path,
            header,
            arrays | {"crc32": np.array(checksums, np.uint32)},
            format_version=max(map(case_serialization.get_line_format_version, lines), default=1),
        )
        return Shard(path, name, header)

    @cached_property
    def index_by_image_id(self) -> dict[str, int]:
        """Each image's index in the shard."""
        return {key[:IMAGE_ID_LENGTH]: i for i, key in enumerate(self.keys)}

    @cached_property
    def cases(self) -> list[Case]:
        """All cases of an image shard. They are the same objects that `get_case` returns."""
        return [
            self._cases.setdefault(i, case)
            for i, case in enumerate(case_serialization.unpack_cases(self.get_case_lines()))
        ]

    def get_case(self, i: int) -> Case:
        """Return case `i` of an image shard, deserializing it on first use."""
        return self._cases.get(i) or self._cases.setdefault(
            i, case_serialization.unpack_cases([self._get_case_line(i)])[0]
        )

    @cached_property
    def summaries(self) -> list[case_serialization.CaseSummary]:
        """The summary of each case of an image shard."""
        return case_serialization.unpack_summaries(self.get_case_lines())

    def get_provenance(self, i: int) -> CaseProvenance:
        """Return the provenance of case `i` of an image shard."""
        return case_serialization.unpack_provenance(self._get_case_line(i), self.get_case(i))

    def get_case_lines(self) -> list[bytes]:
        """Return the case lines in the current format. A feature shard has none."""
        return self._case_lines.splitlines()

    def _get_case_line(self, i: int) -> bytes:
        return self._case_lines[self._line_starts[i] : self._line_starts[i + 1] - 1]

    @cached_property
    def _case_lines(self) -> bytes:
        return migrate_lines(self.header.partition(b"\n")[2], len(self.keys))

    @cached_property
    def _line_starts(self) -> list[int]:
        return list(accumulate((len(line) + 1 for line in self.get_case_lines()), initial=0))

    def read_rows(self, keys: Iterable[str], columns: Collection[str] | None = None) -> dict[str, ArrayTable]:
        """Return the rows of the cases in `keys`, omitting any case that fails its checksum.

        Only `columns` are read, or all of them if it is None.
        """
        starts = list(accumulate(self.row_counts, initial=0))
        case_indices = sorted(self.index_by_image_id[key[:IMAGE_ID_LENGTH]] for key in keys)
        rows_by_index: dict[int, ArrayTable] = {i: {} for i in case_indices}
        corrupt_indices = set()
        with hdf.open_hdf5(self.path) as file:
            for column, checksums in zip(self.columns, file["crc32"][...], strict=True):
                if columns is not None and column not in columns:
                    continue
                dataset = file[f"columns/{column}"]
                for run in _group_consecutive(case_indices):
                    offset = starts[run[0]]
                    block = dataset[offset : starts[run[-1] + 1]]
                    for i in run:
                        rows = block[starts[i] - offset : starts[i + 1] - offset]
                        if hdf.compute_checksum(rows) == checksums[i]:
                            rows_by_index[i][column] = hdf.decode_array(rows)
                        else:
                            corrupt_indices.add(i)
        return {self.keys[i]: rows for i, rows in rows_by_index.items() if i not in corrupt_indices}

    def read_entries(self) -> list[ShardEntry]:
        """Return all entries. Raises CorruptFileError if the header or any row fails verification."""
        with hdf.open_hdf5(self.path) as file:
            header = hdf.read_header(file)
        rows = self.read_rows(self.keys)
        if header != self.header or len(rows) != len(self.keys):
            raise hdf.CorruptFileError(self.path)
        lines = self.get_case_lines() or [b""] * len(self.keys)
        return [ShardEntry(key, rows[key], line) for key, line in zip(self.keys, lines, strict=True)]


def _group_consecutive(indices: list[int]) -> list[list[int]]:
    """Split sorted `indices` into runs of consecutive values, each of which needs one read."""
    runs: list[list[int]] = []
    for index in indices:
        if runs and runs[-1][-1] == index - 1:
            runs[-1].append(index)
        else:
            runs.append([index])
    return runs
