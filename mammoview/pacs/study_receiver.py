"""Validation and storage of received instances. Only those of the requested study and patient are
accepted.
"""

import os
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from pydicom.dataset import Dataset

from mammoview.atomic_files import TEMPORARY_FILE_PREFIX
from mammoview.images.dicom.attributes import get_string
from mammoview.images.dicom.patient import add_patient_attributes
from mammoview.images.validation import INCOMPLETE_MARKER_SUFFIX
from mammoview.pacs.cache import StudyCache, hash_file_name
from mammoview.pacs.errors import PacsError
from mammoview.pacs.network_operation import NetworkOperation
from mammoview.pacs.study_query import StudyRecord
from mammoview.values.image import ImageHeader
from mammoview.values.patients import PatientIdentity, has_identity_conflict


class StudyReceiver:
    """Writes one study's instances to a directory.

    Thread-safe, since a C-MOVE may use several associations.
    """

    def __init__(
        self,
        study: StudyRecord,
        directory: Path,
        cache: StudyCache | None,
        operation: NetworkOperation,
        on_file_received: Callable[[Path], object],
    ) -> None:
        self.study, self.directory = study, directory
        self.paths_by_uid: dict[str, Path] = {}
        """By SOP Instance UID, in order of arrival."""
        self.rejection_counts: Counter[str] = Counter()
        self.expected_count = study.instance_count or 0
        self._cache, self._operation, self._on_file_received = cache, operation, on_file_received
        self._received_identities: set[PatientIdentity] = set()
        self._incomplete_marker_path = directory / (hash_file_name(study.uid) + INCOMPLETE_MARKER_SUFFIX)
        self._lock = threading.Lock()

    def receive_instance(self, attributes: Dataset, write: Callable[[BinaryIO], object]) -> bool:
        """Validate and write one instance, and return whether it was accepted. This is a `StoreHandler`."""
        with self._lock:
            self._operation.object_bytes = 0
            if self._operation.is_stopped:
                return False
            if rejection_reason := self._get_rejection_reason(attributes):
                self.rejection_counts[rejection_reason] += 1
                return False
            uid = get_string(attributes, "SOPInstanceUID")
            try:
                if uid not in self.paths_by_uid:
                    self._write_file(self._get_instance_path(uid), write)
                    self._register_instance(uid)
            except OSError as error:
                self._operation.stop_operation(
                    PacsError(f"the study cannot be saved: {str(error.strerror).lower()}")
                )
            except PacsError as error:
                self._operation.stop_operation(error)
            return uid in self.paths_by_uid

    def add_cached_instances(self, uids: Iterable[str]) -> None:
        """Register those of `uids` that an earlier retrieval left in the cache."""
        for uid in uids if self._cache else ():
            if uid not in self.paths_by_uid and self._get_instance_path(uid).exists():
                self._register_instance(uid)

    def update_incomplete_marker(self, errors: Iterable[str]) -> None:
        """Write `errors` to the study's incomplete marker file, or delete it if there are none."""
        with self._lock:
            if not (causes := "; ".join(errors)):
                self._incomplete_marker_path.unlink(missing_ok=True)
            elif self.paths_by_uid:
                self._write_incomplete_marker(causes)

    def _get_rejection_reason(self, attributes: Dataset) -> str | None:
        if get_string(attributes, "StudyInstanceUID") != self.study.uid:
            return "of another study"
        if not get_string(attributes, "SOPInstanceUID"):
            return "without a UID"
        header = add_patient_attributes(ImageHeader(""), attributes)
        identity, listed_identity = (
            PatientIdentity.from_header(header),
            PatientIdentity.from_header(self.study.identity),
        )
        if not (header.patient_name or "").isascii() and identity.ids and listed_identity.ids:
            # In query responses, a PACS drops the letters that its character set lacks.
            listed_identity = replace(listed_identity, name_words=frozenset())
        if any(
            has_identity_conflict(identity, other) for other in (listed_identity, *self._received_identities)
        ):
            return "of another patient"
        self._received_identities.add(identity)
        return None

    def _get_instance_path(self, uid: str) -> Path:
        return self.directory / f"{hash_file_name(self.study.uid, uid)}.dcm"

    def _write_file(self, path: Path, write: Callable[[BinaryIO], object]) -> None:
        """Write `path` atomically, readable only by the user. There is no fsync, since the PACS has the
        original.
        """
        self.directory.mkdir(0o700, parents=True, exist_ok=True)
        if not self._incomplete_marker_path.exists():
            self._write_incomplete_marker("its retrieval was interrupted")
        descriptor, temporary_path = tempfile.mkstemp(prefix=TEMPORARY_FILE_PREFIX, dir=self.directory)
        try:
            with os.fdopen(descriptor, "wb") as file:
                write(file)
                if self._cache:
                    self._cache.reserve_space(self.directory, file.tell())
            Path(temporary_path).replace(path)
        finally:
            Path(temporary_path).unlink(missing_ok=True)

    def _write_incomplete_marker(self, causes: str) -> None:
        self._incomplete_marker_path.write_text(f"A study in this folder is incomplete: {causes}.\n", "utf-8")

    def _register_instance(self, uid: str) -> None:
        self.paths_by_uid[uid] = self._get_instance_path(uid)
        self._operation.progress_status = (
            self._operation.progress_status[0],
            len(self.paths_by_uid),
            max(self.expected_count, len(self.paths_by_uid)),
        )
        self._operation.callback_queue.put(partial(self._on_file_received, self.paths_by_uid[uid]))
