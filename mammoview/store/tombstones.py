"""Tombstones: the keyed hashes that stop a build from adding a removed case again."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from mammoview.store.library_directory import compute_pseudonym
from mammoview.store.records import compute_image_id


class Tombstone(NamedTuple):
    """The record of a removed case, stored as a JSON array in the header of its former shard."""

    image_hash: str
    source_key: str
    """`CaseProvenance.source_key`, which identifies an unchanged row without decoding its file."""
    patient_hash: str
    """Empty unless this removal left the patient without a case."""


def hash_image_id(secret: str, image_id: str) -> str:
    """Return the keyed hash that identifies a removed image."""
    return compute_pseudonym(secret, f"removed image {image_id}")


def hash_patient(secret: str, patient: str) -> str:
    """Return the keyed hash that identifies a removed patient."""
    return compute_pseudonym(secret, f"removed patient {patient}")


class TombstoneIndex:
    """The active tombstones. A tombstone is inactive while its image or patient is in the library."""

    def __init__(
        self,
        secret: str,
        tombstones: Collection[Tombstone],
        image_ids: Iterable[str],
        patients: Iterable[str],
    ) -> None:
        """`image_ids` and `patients` are those of the library's cases. They are read only if necessary."""
        self._secret = secret
        self._image_hashes = {tombstone.image_hash for tombstone in tombstones}
        self._patient_hashes = {tombstone.patient_hash for tombstone in tombstones} - {""}
        if self._image_hashes:
            self._image_hashes -= {hash_image_id(secret, image_id) for image_id in image_ids}
        if self._patient_hashes:
            self._patient_hashes -= {hash_patient(secret, patient) for patient in patients}
        active = (tombstone for tombstone in tombstones if tombstone.image_hash in self._image_hashes)
        self._source_keys = {tombstone.source_key for tombstone in active} - {""}

    def has_source_key(self, source_key: str) -> bool:
        """Return whether the source entry with this key belongs to a removed case."""
        return source_key in self._source_keys

    def has_image_or_patient(self, digest: str, patient: str) -> bool:
        """Return whether the image with this digest, or this patient, was removed."""
        return (
            hash_image_id(self._secret, compute_image_id(digest)) in self._image_hashes
            or hash_patient(self._secret, patient) in self._patient_hashes
        )
