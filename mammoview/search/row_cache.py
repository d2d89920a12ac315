"""A single-file cache of a large library's feature rows, which are slow to collect case by case."""

import hashlib
from dataclasses import replace
from functools import cache

import numpy as np

from mammoview.search.row_provider import RowProvider
from mammoview.search.rows import FeatureRows
from mammoview.search.search_spec import ComparisonSpec
from mammoview.store import LibrarySnapshot
from mammoview.values import Array, ProgressCallback
from mammoview.values.progress import iterate_with_progress

_MIN_CASES_TO_CACHE = 1000
"""Below this case count, building the rows is as fast as validating a cache."""
_PROGRESS_LABEL = "Describing the library's cases"
_BATCH_SIZE = 2000
_MIN_NEW_FRACTION_TO_REWRITE = 0.001


def load_all_rows(
    store: LibrarySnapshot, row_provider: RowProvider, comparison: ComparisonSpec, progress: ProgressCallback
) -> FeatureRows:
    """Return the rows of all cases: cached rows, plus newly built rows of new and changed cases."""
    all_cases = np.arange(len(store.cases))
    if len(all_cases) < _MIN_CASES_TO_CACHE:
        return row_provider.build_rows(comparison, all_cases.tolist(), progress)
    name, version = row_provider.get_rows_version(comparison)
    saved = store.read_fitted(f"rows {name}") or {}
    cached_rows, uncached_cases = FeatureRows.create_empty(), all_cases
    if str(saved.get("version")) == version:
        cached_rows = FeatureRows(
            saved["cases"], saved["kinds"], saved["lesions"], saved["circles"], saved["values"]
        )
        if str(saved["revision"]) == store.revision:
            return cached_rows
    fingerprints = _compute_row_fingerprints(store, row_provider)
    if len(cached_rows):
        _, old_indices, new_indices = np.intersect1d(saved["fingerprints"], fingerprints, return_indices=True)
        index_map = np.full(len(saved["fingerprints"]), -1, np.int32)
        index_map[old_indices] = new_indices
        cached_rows, uncached_cases = (
            replace(cached_rows, cases=index_map[cached_rows.cases]),
            np.setdiff1d(all_cases, new_indices),
        )
        cached_rows = (
            cached_rows.select_subset(cached_rows.cases >= 0)
            if len(old_indices) < len(index_map)
            else cached_rows
        )
    chunks = [
        uncached_cases[start : start + _BATCH_SIZE].tolist()
        for start in range(0, len(uncached_cases), _BATCH_SIZE)
    ]
    # A single chunk reports its own progress, and only if it has rows to compute.
    has_multiple_chunks = len(chunks) > 1
    tasks = (
        iterate_with_progress(_PROGRESS_LABEL, chunks, progress)
        if has_multiple_chunks
        else ((chunk, progress) for chunk in chunks)
    )
    rows = FeatureRows.concatenate_rows(
        [
            cached_rows,
            *(row_provider.build_rows(comparison, chunk, chunk_progress) for chunk, chunk_progress in tasks),
        ]
    )
    if len(uncached_cases) > _MIN_NEW_FRACTION_TO_REWRITE * len(all_cases) and not store.errors:
        metadata = {"version": np.array(version), "revision": np.array(store.revision)}
        arrays = {
            "cases": rows.cases,
            "kinds": rows.kinds,
            "lesions": rows.lesions,
            "circles": rows.circles,
            "values": rows.values,
        }
        store.write_fitted(f"rows {name}", arrays | metadata | {"fingerprints": fingerprints})
    return rows


def _compute_row_fingerprints(store: LibrarySnapshot, row_provider: RowProvider) -> Array:
    """Return an int64 hash per case that changes whenever the case's rows would.

    Labels contribute only through `provides_hard_negatives` and which lesions have a circle.
    """

    @cache
    def encode_row_kinds(case_index: int) -> bytes:
        case = store.cases[case_index]
        return bytes(
            [
                row_provider.provides_hard_negatives(case),
                *(not lesion.circle for lesion in case.diagnosis.lesions),
            ]
        )

    label_groups = store.cases.label_group_indices.tolist()
    payloads = (
        key.encode() + encode_row_kinds(group)
        for key, group in zip(store.case_keys, label_groups, strict=True)
    )
    return np.frombuffer(
        b"".join(hashlib.blake2b(data, digest_size=8).digest() for data in payloads), np.int64
    )
