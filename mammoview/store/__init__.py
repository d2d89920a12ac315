"""Library storage: a directory of immutable HDF5 shards, specified in docs/format.md."""

from mammoview.store.case_images import CaseImage
from mammoview.store.case_sequence import CaseSequence
from mammoview.store.library_directory import is_library
from mammoview.store.provenance import CaseProvenance
from mammoview.store.records import CaseRecord, compute_case_key, pack_anatomy, unpack_anatomy
from mammoview.store.snapshot import LibrarySnapshot
from mammoview.store.writer import LibraryWriter

__all__ = [
    "CaseImage",
    "CaseProvenance",
    "CaseRecord",
    "CaseSequence",
    "LibrarySnapshot",
    "LibraryWriter",
    "compute_case_key",
    "is_library",
    "pack_anatomy",
    "unpack_anatomy",
]
