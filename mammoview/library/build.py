"""Library builds. Creating a library, extending it and resuming an interrupted build are one operation."""

import json
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from mammoview.library import analysis, privacy
from mammoview.library.build_report import BuildReport
from mammoview.library.ingestion.crop_upgrade import WholeImageIndex
from mammoview.library.ingestion.ingester import CaseIngester
from mammoview.library.ingestion.reimport import IncomingImage, has_tiles
from mammoview.library.prefetch import EntryPrefetcher
from mammoview.models.registry import DEFAULT_MODEL, ImageModel
from mammoview.parallel import map_parallel
from mammoview.store import CaseProvenance, LibraryWriter, compute_case_key
from mammoview.store.provenance import TileCoverage
from mammoview.store.schema import diagnosis_to_json
from mammoview.values import ProgressCallback, ignore_progress
from mammoview.values.cases import Case, SourceEntry
from mammoview.values.geometry import Shape

# Some PACS exports name every image IM1. Beyond this count, a name does not identify a case.
_MAX_SAME_NAME_CASES = 16


class EntrySource(Protocol):
    """A sized collection of source entries that can be iterated more than once."""

    def __iter__(self) -> Iterator[SourceEntry]: ...

    def __len__(self) -> int: ...


def build_from_entries(
    path: Path | str,
    entries: EntrySource,
    *,
    lesions_only: bool = False,
    model: ImageModel = DEFAULT_MODEL,
    scheduler: str | None = None,
    jobs: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> BuildReport:
    """Add the images of `entries` to the library at `path`, creating it if necessary.

    With `lesions_only`, full-resolution pixels are stored only around annotated lesions. Rejected images are
    listed in the report. Completed cases are committed even if the build fails or is cancelled.
    """
    tile_coverage: TileCoverage = "lesions" if lesions_only else "breast"
    with LibraryWriter.open(Path(path), create=True) as writer:
        stored = writer.list_cases()
        completed = _CompletedCaseIndex(
            writer, [pair for pair in stored if has_tiles(writer, *pair, tile_coverage)]
        )
        whole_images = WholeImageIndex(stored)
        tombstones = writer.index_tombstones()
        ingester = CaseIngester(Path(path), writer, stored)
    in_flight: deque[tuple[SourceEntry, str]] = deque()

    def commit_and_report() -> None:
        ingester.commit_if_due()
        progress("Building the library", ingester.processed_count, len(entries))

    def iter_pending_entries() -> Iterator[tuple[SourceEntry, str]]:
        for entry in _propagate_exam_density(entries):
            source_key = completed.compute_source_key(entry)
            if source_key in completed.by_source_key:
                ingester.record_unchanged(entry, *completed.by_source_key[source_key])
            elif whole_images.locate_crop(entry, entry.patient_id, entry.diagnosis):
                ingester.record_superseded(entry)
            elif tombstones.has_source_key(source_key):
                ingester.skip_removed(entry)
            else:
                yield entry, source_key
                continue
            commit_and_report()

    prefetcher = EntryPrefetcher(commit_and_report, ingester.record_failure)
    pending_entries = prefetcher.iter_downloaded(iter_pending_entries())

    def iter_pending_jobs() -> Iterator[analysis.AnalysisJob]:
        for entry, source_key in pending_entries:
            in_flight.append((entry, source_key))
            yield analysis.AnalysisJob(entry, tile_coverage, model, completed.find_same_name_cases(entry))

    results = map_parallel(
        analysis.run_analysis_job,
        iter_pending_jobs(),
        scheduler=scheduler,
        jobs=jobs,
        on_poll=commit_and_report,
        on_worker_death=lambda _: "its worker process ended unexpectedly, perhaps for lack of memory",
    )
    commit_and_report()
    try:
        with closing(pending_entries), closing(results):
            for result in results:
                entry, source_key = in_flight.popleft()
                if isinstance(result, str):
                    ingester.record_failure(entry, result)
                else:
                    ingester.enqueue_image(IncomingImage(entry, result, "source", tile_coverage, source_key))
                commit_and_report()
    finally:
        ingester.finish_build()
    if prefetcher.fatal_error:
        raise prefetcher.fatal_error
    ingester.reconcile_unlisted_cases(entries)
    return ingester.build_report()


def _propagate_exam_density(entries: EntrySource) -> Iterator[SourceEntry]:
    """Yield `entries` with missing densities filled in, where their exam's rows state exactly one value."""
    densities = defaultdict(set)
    for entry in entries:
        if entry.exam_id and entry.patient_id and entry.diagnosis.density:
            densities[entry.id_namespace, entry.patient_id, entry.exam_id].add(entry.diagnosis.density)
    for entry in entries:
        exam_densities = densities.get(
            (entry.id_namespace, entry.patient_id or "", entry.exam_id or ""), set()
        )
        if len(exam_densities) == 1 and not entry.diagnosis.density:
            entry = replace(entry, diagnosis=replace(entry.diagnosis, density=min(exam_densities)))
        yield entry


class _CompletedCaseIndex:
    """An index of the stored cases that a build need not analyze again."""

    def __init__(self, writer: LibraryWriter, cases: list[tuple[Case, CaseProvenance]]) -> None:
        self._keyed_hash = writer.compute_pseudonym
        self.by_source_key = {
            provenance.source_key: (case, provenance) for case, provenance in cases if provenance.source_key
        }
        self._by_name: dict[tuple[str, str], list[tuple[Case, CaseProvenance]]] = defaultdict(list)
        for case, provenance in cases:
            patient_hashes = (
                [source_id.value for source_id in provenance.identity.source_ids[:1]]
                if provenance.identity
                else []
            )
            for name in provenance.file_name_hashes or [case.name]:
                self._by_name[name, "".join(patient_hashes)].append((case, provenance))

    def compute_source_key(self, entry: SourceEntry) -> str:
        """Return a hash of the entry's file and row, or "" if it has no change token.

        The hash is keyed because its input contains paths and patient ids.
        """
        if not entry.change_token:
            return ""
        image_fields = [
            entry.change_token,
            entry.name,
            entry.source,
            entry.title,
            diagnosis_to_json(entry.diagnosis),
        ]
        patient_fields = [entry.patient_id, entry.id_namespace, entry.exam_id]
        identifier_fields = [entry.identifiers, entry.patient_names, entry.birth_dates]
        return self._keyed_hash(
            json.dumps([image_fields, patient_fields, identifier_fields], sort_keys=True, default=float)
            .encode()
            .hex()
        )

    def find_same_name_cases(self, entry: SourceEntry) -> list[tuple[str, Shape | None]]:
        """Return (case key of the source labels, image shape) for stored cases with the entry's name."""
        if entry.public:
            name = entry.name, ""
        else:
            patient = self._keyed_hash(entry.patient_id) if entry.patient_id else ""
            name = privacy.hash_file_name(entry.name, self._keyed_hash), patient
        cases = self._by_name.get(name, [])[:_MAX_SAME_NAME_CASES]
        return [
            (compute_case_key(case.digest, provenance.source_diagnosis), provenance.image_shape)
            for case, provenance in cases
            if provenance.source_diagnosis and case.extent == entry.extent
        ]
