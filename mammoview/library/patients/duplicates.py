"""Detection of the library cases that an image duplicates, exactly or as a transformed copy."""

from contextlib import suppress

import numpy as np

from mammoview import pipeline
from mammoview.errors import LibraryError, NoBreastError
from mammoview.library.patients import fingerprints
from mammoview.store import LibrarySnapshot
from mammoview.values import Mask, ProgressCallback, ignore_progress
from mammoview.values.image import WorkingImage

_CACHE_NAME = f"fingerprints {fingerprints.VERSION_PREFIX.hex()}"
_MAX_CACHED_RESULTS = 256


class DuplicateFinder:
    """A finder of duplicates by digest and by perceptual fingerprint, which caches its results."""

    def __init__(self, store: LibrarySnapshot) -> None:
        self._store = store
        self._results_by_digest: dict[str, list[int]] = {}
        self._index: fingerprints.FingerprintIndex | None = None

    def find_duplicate_cases(self, image: WorkingImage, breast: Mask | None = None) -> list[int]:
        """Return indices into the store's cases. `breast` is the automatic mask, computed here if None."""
        if (duplicates := self._results_by_digest.get(image.digest)) is None or not image.digest:
            duplicates = self._search_duplicates(image, breast)
            if len(self._results_by_digest) >= _MAX_CACHED_RESULTS:
                self._results_by_digest.clear()
            self._results_by_digest[image.digest] = duplicates
        return duplicates

    def load_index(self, progress: ProgressCallback = ignore_progress) -> fingerprints.FingerprintIndex:
        """Return the index, first computing the fingerprints that are absent or of an earlier version."""
        if self._index is None:
            stored = self._store.read_fingerprints()
            outdated = [
                i
                for i, fingerprint in enumerate(stored)
                if not fingerprint.startswith(fingerprints.VERSION_PREFIX)
            ]
            if outdated:
                for case_index, fingerprint in zip(
                    outdated, self._compute_fingerprints(outdated, progress), strict=True
                ):
                    stored[case_index] = fingerprint
            self._index = fingerprints.FingerprintIndex(stored)
        return self._index

    def _search_duplicates(self, image: WorkingImage, breast: Mask | None) -> list[int]:
        duplicates = set(self._store.get_case_indices([image.digest]))
        if image.header.extent == "crop":
            return sorted(duplicates)
        try:
            breast = pipeline.segment_anatomy(image).breast if breast is None else breast
        except NoBreastError:
            return sorted(duplicates)
        query = fingerprints.NormalizedBreast(image.pixels, breast)
        for case_index, orientation in self.load_index().find_candidates(query):
            with suppress(LibraryError):  # An unreadable case is not a duplicate.
                digest = self._store.cases[case_index].digest
                if case_index not in duplicates and fingerprints.is_duplicate_image(
                    query, orientation, self._store.read_anatomy(digest)
                ):
                    duplicates.add(case_index)
        return sorted(duplicates)

    def _compute_fingerprints(self, case_indices: list[int], progress: ProgressCallback) -> list[bytes]:
        """Return fingerprints of the stored pixels, cached in the library if it is writable."""
        store = self._store
        cached = store.read_fitted(_CACHE_NAME)
        fingerprints_by_key = (
            dict(zip(cached["keys"].tolist(), map(bytes, cached["bytes"]), strict=True)) if cached else {}
        )
        keys = [store.case_keys[i] for i in case_indices]
        if uncached := [i for i in case_indices if store.case_keys[i] not in fingerprints_by_key]:
            for done_count, case_index in enumerate(uncached):
                progress("Indexing the library's images", done_count, len(uncached))
                fingerprints_by_key[store.case_keys[case_index]] = fingerprints.EMPTY
                with suppress(LibraryError):
                    anatomy = store.read_anatomy(store.cases[case_index].digest)
                    fingerprints_by_key[store.case_keys[case_index]] = fingerprints.compute_fingerprint(
                        anatomy
                    )
            table = np.frombuffer(b"".join(fingerprints_by_key[key] for key in keys), np.uint8).reshape(
                len(keys), -1
            )
            store.write_fitted(_CACHE_NAME, {"keys": np.array(keys), "bytes": table})
        return [fingerprints_by_key[key] for key in keys]
