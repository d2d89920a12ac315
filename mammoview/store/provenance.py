"""Case provenance: the metadata stored beside the labels. Opening a library parses none of it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from mammoview.values.cases import Diagnosis
from mammoview.values.geometry import Shape
from mammoview.values.patients import PatientIdentity

TileCoverage = Literal["lesions", "breast"]
"""The extent of an image that is stored at full resolution."""
ChangeKind = Literal["edit", "build", "undo"]

_EMPTY_IDENTITY = PatientIdentity()


class SourcePatientId(NamedTuple):
    """A patient id from a table or from the user. All strings are keyed hashes."""

    value: str
    """Ignores letter case and leading zeros."""
    namespace: str = ""
    """The scope within which `value` is unique. Empty means global."""
    spelling_hash: str = ""
    """Equal for ids in different namespaces that may belong to the same patient."""
    has_issuer: bool = False
    """True if the user named the namespace; otherwise the namespace is the table."""


@dataclass(frozen=True)
class HashedIdentity:
    """The patient identity of a private case, as keyed hashes."""

    header_identity: PatientIdentity = _EMPTY_IDENTITY
    """From the image file's header."""
    source_ids: tuple[SourcePatientId, ...] = ()
    """Newest first."""


@dataclass(frozen=True)
class CaseLabels:
    """The user-editable labels of a case, and which of them have been edited."""

    diagnosis: Diagnosis
    title: str = ""
    edited_fields: frozenset[str] = frozenset()
    """Stored keys that a build must not overwrite, such as "note" or "0.pathology" (first lesion)."""


@dataclass(frozen=True)
class LabelVersion:
    """An earlier version of a case's labels."""

    labels: CaseLabels
    replaced_at: str
    """UTC, in ISO 8601."""
    replaced_by: ChangeKind


@dataclass(frozen=True)
class CaseProvenance:
    """A case's source, edit history and storage details."""

    source_key: str = ""
    """Lets a later build recognize the case's source entry without decoding the image."""
    file_name_hashes: tuple[str, ...] = ()
    """Keyed hashes, by which a command can name the case."""
    identifier_hashes: tuple[str, ...] = ()
    """Keyed hashes of accession numbers and similar ids, used to redact later notes."""
    source_diagnosis: Diagnosis | None = None
    """The diagnosis last read from a source. None in format 1, which did not separate it from edits."""
    edited_fields: frozenset[str] = frozenset()
    history: tuple[LabelVersion, ...] = ()
    """Oldest first."""
    has_manual_outline: bool = False
    tile_coverage: TileCoverage | None = None
    image_shape: Shape | None = None
    """(rows, columns) of the working image."""
    quality_warnings: tuple[str, ...] = ()
    """Warnings from segmentation."""
    needs_privacy_review: bool = False
    """True for a private format 1 case, whose file name and columns may identify the patient."""
    fingerprint: bytes = b""
    identity: HashedIdentity | None = None
    """None for public and format 1 cases."""
    table_id: str = ""
    """A keyed hash of the table that last listed the case. Empty if unknown."""
