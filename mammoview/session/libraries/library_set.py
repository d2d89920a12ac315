"""The libraries that are searched together, with cached data derived from them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from mammoview.session.crops import ImagePatch
from mammoview.values.cases import Case
from mammoview.values.geometry import Circle

if TYPE_CHECKING:
    from mammoview.search.library import Library

PATCH_CACHE_SIZE = 32


@dataclass(frozen=True)
class LabelVocabulary:
    """The label values that occur in the libraries, for filters and for labeling new cases."""

    findings: tuple[str, ...] = ()
    pathologies: tuple[str, ...] = ()
    densities: tuple[str, ...] = ()
    terms: tuple[tuple[str, str], ...] = ()
    """Pairs of descriptor and value, as in `Options.terms`."""


class LibrarySet:
    """A snapshot of the open libraries."""

    def __init__(self, libraries: Sequence[Library], build_totals: Mapping[Path, int]) -> None:
        """Combine `libraries`. `build_totals` gives the source's image count for each unfinished build."""
        self.libraries = {library.path: library for library in libraries}
        first, *others = libraries
        self.combined_library = first.combine_with(others) if others else first
        """Searches all the libraries, but its `cases` are only those of the first."""
        self.largest_library = max(libraries, key=lambda library: len(library.cases))
        self.build_totals = {path: total for path, total in build_totals.items() if path in self.libraries}
        self.display_names = format_library_names(list(self.libraries))
        self.vocabulary = _collect_vocabulary(
            [case for library in libraries for case in library.cases.label_representatives]
        )
        self.get_patch = lru_cache(PATCH_CACHE_SIZE)(partial(_read_patch, self.libraries))
        """Cached, since nearby ROIs share most of their matches."""

    def find_case(self, digest: str) -> Case | None:
        """Return the case `digest` from the first library that contains it, or None."""
        return next(
            filter(None, (library.store.find_case(digest) for library in self.libraries.values())), None
        )

    def find_library_of_case(self, case: Case) -> Library | None:
        """Return the library that contains the object `case`. Others may hold the image with other labels."""
        return next(
            (library for library in self.libraries.values() if library.store.find_case(case.digest) is case),
            None,
        )


def format_library_names(paths: Sequence[Path]) -> dict[Path, str]:
    """Return each path's directory name, prefixed with its parent's where names collide."""
    counts = Counter(path.name for path in paths)
    return {
        path: path.name if counts[path.name] == 1 else f"{path.parent.name}/{path.name}" for path in paths
    }


def _read_patch(
    libraries: Mapping[Path, Library], path: Path, digest: str, circle: Circle | None
) -> ImagePatch:
    """Read the patch around `circle` at the finest stored resolution, or for None the whole working image."""
    store = libraries[path].store
    if circle is None:
        return ImagePatch.from_working_pixels(store.read_anatomy(digest).pixels)
    crop = store.read_crop(digest, circle)
    return ImagePatch(crop.mammogram, crop.grid.scale_factors, crop.origin)


def _collect_vocabulary(cases: Sequence[Case]) -> LabelVocabulary:
    diagnoses = [case.diagnosis for case in cases]
    lesions = [lesion for diagnosis in diagnoses for lesion in diagnosis.lesions]
    normal = {"normal"} if any(diagnosis.normal for diagnosis in diagnoses) else set()
    findings, pathologies, densities = (
        tuple(sorted(filter(None, values)))
        for values in (
            {lesion.finding for lesion in lesions} | normal,
            {lesion.pathology for lesion in lesions} | normal,
            {diagnosis.density for diagnosis in diagnoses},
        )
    )
    descriptors = {pair for lesion in lesions for pair in lesion.terms.items()}
    terms = {(term, value) for term, values in descriptors for value in values.split(", ")}
    return LabelVocabulary(findings, pathologies, densities, tuple(sorted(terms)))
