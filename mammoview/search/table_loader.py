"""Loading of a library's feature tables, with missing rows computed from the stored pixels."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from mammoview.library.case_loading import render_high_resolution_pixels
from mammoview.library.feature_tables import FeatureTable, rois_to_keys
from mammoview.parallel import map_parallel
from mammoview.search.locks import KeyedLocks
from mammoview.store import LibrarySnapshot, unpack_anatomy
from mammoview.values import WORKING_SPACING_MM, Array, ArrayTable, ProgressCallback
from mammoview.values.search import SeedRoi

_READ_BATCH_SIZE = 32
_SAVE_BATCH_SIZE = 100
_MIN_PARALLEL_CASES = 30


@dataclass(frozen=True, eq=False)
class _TableJob:
    """What a worker needs to compute one case's missing rows."""

    feature_table: FeatureTable
    case: int
    packed_anatomy: Array
    high_resolution_pixels: Array | None
    rois: list[SeedRoi]


class FeatureTableLoader:
    """A read-through loader of feature tables.

    Cases are identified by index in `store.cases`. A case whose stored image is corrupt is omitted.
    """

    def __init__(self, store: LibrarySnapshot, scheduler: str | None = None, jobs: int | None = None) -> None:
        self._store, self._scheduler, self._jobs = store, scheduler, jobs
        self._locks = KeyedLocks()
        self._unsaved_tables: dict[str, dict[int, ArrayTable]] = defaultdict(dict)
        """By table name: rows that could not be written to a read-only, full or locked library."""

    def load_case_tables(
        self, feature_table: FeatureTable, cases: Sequence[int], progress: ProgressCallback
    ) -> dict[int, ArrayTable]:
        """Return each case's rows of `feature_table`, computing and saving any that are missing."""
        with self._locks.acquire_lock(feature_table.name, progress):
            tables = self._read_tables(feature_table, cases)
            self._compute_missing(
                feature_table, tables, {case: [] for case in cases if case not in tables}, progress
            )
        return tables

    def load_roi_tables(
        self,
        feature_table: FeatureTable,
        rois_by_case: Mapping[int, Sequence[SeedRoi]],
        progress: ProgressCallback,
    ) -> dict[int, ArrayTable]:
        """Return one row per ROI, in order, for each case that has ROIs. Missing rows are computed."""
        keys = {case: rois_to_keys(rois) for case, rois in rois_by_case.items() if rois}
        with self._locks.acquire_lock(feature_table.name, progress):
            tables = self._read_tables(feature_table, list(keys))
            missing = {
                case: [roi for roi, row in zip(rois_by_case[case], rows, strict=True) if row is None]
                for case, case_keys in keys.items()
                if None in (rows := _find_row_indices(case_keys, tables.get(case)))
            }
            self._compute_missing(feature_table, tables, missing, progress)
        return {
            case: {name: column[np.array(rows)] for name, column in tables[case].items()}
            for case, case_keys in keys.items()
            if None not in (rows := _find_row_indices(case_keys, tables.get(case)))
        }

    def _read_tables(self, feature_table: FeatureTable, cases: Sequence[int]) -> dict[int, ArrayTable]:
        digests, unsaved = (
            [self._store.cases[case].digest for case in cases],
            self._unsaved_tables[feature_table.name],
        )
        row_cases, table = self._store.read_table(feature_table.name, feature_table.version, digests)
        case_indices, starts, counts = np.unique(row_cases, return_index=True, return_counts=True)
        tables = {
            case: {name: column[start : start + count] for name, column in table.items()}
            for case, start, count in zip(
                case_indices.tolist(), starts.tolist(), counts.tolist(), strict=True
            )
        }
        return tables | {case: unsaved[case] for case in cases if case in unsaved}

    def _compute_missing(
        self,
        feature_table: FeatureTable,
        tables: dict[int, ArrayTable],
        missing: Mapping[int, list[SeedRoi]],
        progress: ProgressCallback,
    ) -> None:
        """Compute the rows of `missing`, add them to `tables` in place, and save them in batches."""
        if not missing:
            return
        done_count = 0
        pending: dict[int, ArrayTable] = {}

        def report_progress() -> None:
            progress(feature_table.progress_label, done_count, len(missing))

        is_parallel = len(missing) >= _MIN_PARALLEL_CASES
        results = map_parallel(
            _compute_table,
            self._iter_jobs(feature_table, missing),
            scheduler=self._scheduler if is_parallel else None,
            jobs=self._jobs if is_parallel else 1,
            on_poll=report_progress,
        )
        try:
            with closing(results):
                report_progress()
                for case, table in results:
                    if case in tables:
                        table = {
                            name: np.concatenate([tables[case][name], new_rows])
                            for name, new_rows in table.items()
                        }
                    tables[case] = pending[case] = table
                    if len(pending) == _SAVE_BATCH_SIZE:
                        self._save_tables(feature_table, pending)
                    done_count += 1
                    report_progress()
        finally:
            # Save partial results on cancellation too, so that the next call resumes from them.
            self._save_tables(feature_table, pending)

    def _iter_jobs(
        self, feature_table: FeatureTable, missing: Mapping[int, list[SeedRoi]]
    ) -> Iterator[_TableJob]:
        cases = list(missing)
        for start in range(0, len(cases), _READ_BATCH_SIZE):
            for case, packed_anatomy in self._store.read_packed_anatomies(
                cases[start : start + _READ_BATCH_SIZE]
            ).items():
                high_resolution_pixels = None
                if feature_table.spacing_mm < WORKING_SPACING_MM:
                    full_image = self._store.read_full_image(self._store.cases[case].digest)
                    high_resolution_pixels = render_high_resolution_pixels(full_image)
                yield _TableJob(feature_table, case, packed_anatomy, high_resolution_pixels, missing[case])

    def _save_tables(self, feature_table: FeatureTable, pending: dict[int, ArrayTable]) -> None:
        by_digest = {self._store.cases[case].digest: table for case, table in pending.items()}
        if pending and self._store.write_table_rows(feature_table.name, feature_table.version, by_digest):
            for case in pending:
                self._unsaved_tables[feature_table.name].pop(case, None)
        else:
            self._unsaved_tables[feature_table.name].update(pending)
        pending.clear()


def _compute_table(job: _TableJob) -> tuple[int, ArrayTable]:
    anatomy = replace(unpack_anatomy(job.packed_anatomy), high_resolution_pixels=job.high_resolution_pixels)
    return job.case, job.feature_table.compute_rows(anatomy, job.rois)


def _find_row_indices(keys: Array, table: ArrayTable | None) -> list[int | None]:
    rows_by_key = {tuple(key): row for row, key in enumerate(table["key"].tolist())} if table else {}
    return [rows_by_key.get(tuple(key)) for key in keys.tolist()]
