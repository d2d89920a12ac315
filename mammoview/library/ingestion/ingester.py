"""Batched ingestion of analyzed images into a library, with deduplication and a build report.

The library is locked only while a batch is written, so it can be searched and edited during a build.
"""

import time
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from mammoview.errors import MammoviewError
from mammoview.library import privacy
from mammoview.library.build_report import BuildReport
from mammoview.library.ingestion.crop_upgrade import replace_superseded_crops
from mammoview.library.ingestion.identity_resolution import IdentityResolver
from mammoview.library.ingestion.reimport import IncomingImage, reimport_image
from mammoview.library.ingestion.replacements import NewRow, find_replacements, withdraw_source_labels
from mammoview.library.labels import merging
from mammoview.store import CaseProvenance, CaseRecord, LibraryWriter
from mammoview.store.provenance import CaseLabels
from mammoview.store.tombstones import TombstoneIndex
from mammoview.values.cases import Case, Diagnosis, SourceEntry

# Limits on uncommitted work, which is lost if the process is killed.
_COMMIT_INTERVAL_SECONDS = 2.0
_MAX_BATCH_IMAGES = 64
_MAX_BATCH_BYTES = 100 << 20
# The commit interval is at least this multiple of the time that opening the library takes.
_COMMIT_INTERVAL_FACTOR = 10
_LOCK_TIMEOUT_SECONDS = 120.0


class CaseIngester:
    """A queue that commits analyzed images in batches and records the outcome of each entry."""

    def __init__(
        self, path: Path, writer: LibraryWriter, stored: Collection[tuple[Case, CaseProvenance]]
    ) -> None:
        self._path = path
        # Holding a reference keeps the parsed shards cached for the next writer.
        self._writer = writer
        self._identity_resolver = IdentityResolver(writer.compute_pseudonym, stored)
        self._pending: list[IncomingImage] = []
        self._commit_deadline = time.monotonic() + _COMMIT_INTERVAL_SECONDS
        self._seen_by_digest: dict[str, tuple[str, Diagnosis | None, str]] = {}
        self._added: list[str] = []
        self._updated: list[str] = []
        self._unchanged: list[str] = []
        self._failed: list[tuple[str, str]] = []
        self._conflicts: list[tuple[str, str]] = []
        self._quality_warnings: list[tuple[str, str]] = []
        self._notes = list(writer.errors)
        self._stored = stored
        self._extents = {case.extent for case, _ in stored}
        self._skipped: list[str] = []
        self._new_rows: list[NewRow] = []
        self._failed_file_names: set[str] = set()
        self._replaced: list[tuple[str, str]] = []
        self._unlisted: list[str] = []

    @property
    def processed_count(self) -> int:
        accepted_count = len(self._added) + len(self._updated) + len(self._unchanged)
        return accepted_count + len(self._failed) + len(self._skipped) + len(self._pending)

    def record_unchanged(self, entry: SourceEntry, case: Case, provenance: CaseProvenance) -> None:
        """Record an entry whose case is already stored and up to date."""
        self._seen_by_digest.setdefault(
            case.digest, (_format_location(entry), provenance.source_diagnosis, case.patient)
        )
        self._unchanged.append(entry.name)
        self._quality_warnings += [
            (_format_location(entry), warning) for warning in provenance.quality_warnings
        ]

    def record_superseded(self, entry: SourceEntry) -> None:
        """Record a crop whose whole image is already stored."""
        self._unchanged.append(entry.name)

    def skip_removed(self, entry: SourceEntry) -> None:
        """Record an entry whose image or patient has a tombstone."""
        self._skipped.append(_format_location(entry))

    def record_failure(self, entry: SourceEntry, reason: str) -> None:
        """Record an entry that was rejected for `reason`."""
        self._failed_file_names.add(privacy.hash_file_name(entry.name, self._writer.compute_pseudonym))
        self._failed.append((_format_location(entry), reason))

    def enqueue_image(self, incoming: IncomingImage) -> None:
        """Queue an image for the next batch."""
        self._pending.append(incoming)

    def commit_if_due(self) -> None:
        """Commit the pending images if the batch size, byte or time limit has been reached."""
        pending = self._pending
        is_full = (
            len(pending) >= _MAX_BATCH_IMAGES
            or sum(incoming.analyzed_image.size_bytes for incoming in pending) >= _MAX_BATCH_BYTES
        )
        if is_full or (pending and time.monotonic() > self._commit_deadline):
            start_time = time.monotonic()
            with LibraryWriter.open(
                self._path, timeout_s=_LOCK_TIMEOUT_SECONDS, defer_catalog=True
            ) as writer:
                open_duration_s = time.monotonic() - start_time
                self.commit_batch(writer)
            self._commit_deadline = time.monotonic() + min(
                max(_COMMIT_INTERVAL_SECONDS, _COMMIT_INTERVAL_FACTOR * open_duration_s), 30
            )

    def finish_build(self) -> None:
        """Commit the pending images and complete the writer's deferred work."""
        with LibraryWriter.open(self._path, timeout_s=_LOCK_TIMEOUT_SECONDS) as writer:
            writer.finish_build()
            self.commit_batch(writer)
            if len(self._extents) > 1:  # An interrupted or concurrent build may have left superseded crops.
                self._conflicts += replace_superseded_crops(writer, writer.list_cases())

    def reconcile_unlisted_cases(self, entries: Iterable[SourceEntry]) -> None:
        """Report the stored cases that their table no longer lists, and unlabel those that were replaced.

        Call this after all of `entries` have been ingested.
        """
        private_entries = {(entry.source, entry.id_namespace): entry for entry in entries if not entry.public}
        sources = {source for source, _ in private_entries}
        table_ids = {_get_table_id(entry, self._writer) for entry in private_entries.values()}
        table_cases = [
            (case, provenance)
            for case, provenance in self._stored
            if provenance.table_id in table_ids
            or (not provenance.table_id and provenance.source_key and case.source in sources)
        ]
        unlisted = [
            (case, provenance)
            for case, provenance in table_cases
            if case.digest not in self._seen_by_digest
            and self._failed_file_names.isdisjoint(provenance.file_name_hashes)
        ]
        if not unlisted:
            return
        replacements = find_replacements(unlisted, self._new_rows, len(table_cases) - len(unlisted))
        rows = {case.digest: row for case, row in replacements}
        with LibraryWriter.open(self._path, timeout_s=_LOCK_TIMEOUT_SECONDS) as writer:
            records = []
            for case, provenance in filter(None, (writer.find_case(case.digest) for case, _ in unlisted)):
                if row := rows.get(case.digest):
                    records.append(withdraw_source_labels(case, provenance))
                    self._replaced.append((row.location, case.name))
                else:
                    self._unlisted.append(case.name)
            writer.write_records(records)

    def commit_batch(self, writer: LibraryWriter, *, as_single_exam: bool = False) -> None:
        """Write the pending images with `writer`, assigning them to one exam if `as_single_exam`."""
        self._writer = writer
        incoming_images, self._pending = self._pending, []
        with_stored = [
            (incoming, writer.find_case(incoming.analyzed_image.digest)) for incoming in incoming_images
        ]
        tombstones = writer.index_tombstones()
        records = [
            (record, old)
            for incoming, old in with_stored
            if (record := self._build_record(incoming, old, tombstones))
        ]
        if as_single_exam:
            records = _assign_common_exam(records, writer)
        writer.write_records(
            [
                new
                for new, old in records
                if new.tiles or new.packed_anatomy is not None or (new.case, new.provenance) != old
            ]
        )
        self._extents |= {new.case.extent for new, _ in records}
        if len(self._extents) > 1:
            exams = {new.case.exam for new, _ in records if new.case.extent == "image"}
            exam_cases = [stored for exam in sorted(exams) for stored in writer.list_exam_cases(exam)]
            self._conflicts += replace_superseded_crops(writer, exam_cases)

    def build_report(self) -> BuildReport:
        """Return the report of all entries processed so far."""
        added, updated, unchanged = map(tuple, (self._added, self._updated, self._unchanged))
        messages = tuple(self._notes), tuple(self._conflicts), tuple(self._quality_warnings)
        corrections = tuple(self._skipped), tuple(self._replaced), tuple(self._unlisted)
        return BuildReport(added, updated, unchanged, tuple(self._failed), *messages, *corrections)

    def _build_record(
        self, incoming: IncomingImage, old: tuple[Case, CaseProvenance] | None, tombstones: TombstoneIndex
    ) -> CaseRecord | None:
        """Return the record to write, or None if the image is skipped, a duplicate or rejected."""
        entry, image, location = incoming.entry, incoming.analyzed_image, _format_location(incoming.entry)
        case, provenance = self._identity_resolver.build_deidentified_case(entry, image, old)
        if incoming.label_source == "source":
            if not old and tombstones.has_image_or_patient(image.digest, case.patient):
                self.skip_removed(entry)
                return None
            provenance = replace(
                provenance, table_id=_get_table_id(entry, self._writer), source_diagnosis=case.diagnosis
            )
            if not old or old[0].patient != case.patient:
                self._new_rows.append(NewRow(location, case, provenance, bool(entry.exam_id)))
        if image.digest in self._seen_by_digest:
            self._record_duplicate(entry, case)
            return None
        record = _build_new_record(incoming, case, provenance)
        if old:
            try:
                outcome = reimport_image(self._writer, incoming, record, *old)
            except MammoviewError as error:
                self.record_failure(entry, str(error))
                return None
            record = outcome.record
            (self._updated if outcome.is_updated else self._unchanged).append(entry.name)
            self._conflicts += [(location, "; ".join(outcome.conflicts))] if outcome.conflicts else []
        elif image.packed_anatomy is None:
            self.record_failure(entry, "it was removed from the library during the build")
            return None
        else:
            self._added.append(entry.name)
        self._seen_by_digest[image.digest] = location, case.diagnosis, case.patient
        self._notes += [f"{location}: {note}." for note in image.notes]
        # Every crop of a public collection has an assumed spacing, which the user can do nothing about.
        header_warnings = () if entry.public and entry.extent == "crop" else image.header.quality_warnings
        self._quality_warnings += [
            (location, warning)
            for warning in dict.fromkeys((*header_warnings, *record.provenance.quality_warnings))
        ]
        return record

    def _record_duplicate(self, entry: SourceEntry, case: Case) -> None:
        first_location, *first_labels = self._seen_by_digest[case.digest]
        if [case.diagnosis, case.patient] == first_labels:
            self._unchanged.append(entry.name)
            self._notes.append(
                f"{_format_location(entry)} is the same image as {first_location}, and is stored once."
            )
        else:
            self.record_failure(
                entry, f"it is the same image as {first_location}, but with other labels or another patient"
            )


def _format_location(entry: SourceEntry) -> str:
    return entry.location or entry.name


def _get_table_id(entry: SourceEntry, writer: LibraryWriter) -> str:
    """Return a keyed hash of the table's name and its path or issuer. A public collection has none."""
    return "" if entry.public else writer.compute_pseudonym(f"table {entry.id_namespace} {entry.source}")


def _build_new_record(incoming: IncomingImage, case: Case, provenance: CaseProvenance) -> CaseRecord:
    image, from_source = incoming.analyzed_image, incoming.label_source == "source"
    provenance = replace(
        provenance,
        source_key=incoming.source_key,
        source_diagnosis=case.diagnosis if from_source else Diagnosis(),
        has_manual_outline=image.has_manual_outline,
        tile_coverage=incoming.tile_coverage if image.tiles else None,
        image_shape=image.grid.shape,
        quality_warnings=image.quality_warnings,
        fingerprint=image.fingerprint,
    )
    if not from_source:
        provenance = replace(
            provenance,
            edited_fields=merging.apply_user_edit(
                CaseLabels(Diagnosis()), case.diagnosis, case.title
            ).edited_fields,
        )
    return CaseRecord(case, image.packed_anatomy, image.tables, provenance, image.tiles)


def _assign_common_exam(
    records: list[tuple[CaseRecord, tuple[Case, CaseProvenance] | None]], writer: LibraryWriter
) -> list[tuple[CaseRecord, tuple[Case, CaseProvenance] | None]]:
    """Assign all records to one exam: that of an already stored image if any, else that of the first."""
    if len(records) < 2:
        return records
    exams = [new.case.exam for new, old in sorted(records, key=lambda pair: pair[1] is None)]
    exam = next(filter(None, exams), None) or writer.compute_pseudonym(f"exam {records[0][0].case.digest}")
    return [(replace(new, case=replace(new.case, exam=exam)), old) for new, old in records]
