"""The searchable list of cases in the library browser. Its methods are slow and run on a worker."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from mammoview.session import formatting
from mammoview.session.libraries.library_case import LibraryCase
from mammoview.session.libraries.library_set import LibrarySet

QualityWarningsByKey = Mapping[str, tuple[str, ...]]
"""Quality warnings by `ListedCase.key`."""


@dataclass(frozen=True, eq=False)
class ListedCase(LibraryCase):
    """A library case with a cache key."""

    key: str
    """Changes with the pixels or the segmentation, which invalidates cached thumbnails and warnings."""


@dataclass(frozen=True, eq=False)
class CaseListing:
    """The cases of all libraries in `library_set`."""

    library_set: LibrarySet | None = None
    hide_diagnoses: bool = False

    @cached_property
    def cases(self) -> list[ListedCase]:
        return [
            ListedCase(library, case, key)
            for library in (self.library_set.libraries.values() if self.library_set else ())
            for case, key in zip(library.cases, library.store.case_keys, strict=True)
        ]

    def format_case_lines(self, image: ListedCase) -> list[str]:
        """Return the case's caption, diagnosis, density, source and library name."""
        case = image.case
        diagnosis_lines = (
            [formatting.DIAGNOSIS_HIDDEN_TEXT]
            if self.hide_diagnoses
            else formatting.format_diagnosis_lines(case.diagnosis)
        )
        return [
            case.caption,
            *diagnosis_lines,
            formatting.format_density(case),
            case.source,
            image.library.path.name,
        ]

    def filter_cases(
        self, search_text: str, quality_warnings: QualityWarningsByKey
    ) -> tuple[list[ListedCase], int]:
        """Return the cases whose text or warnings contain every word of `search_text`.

        Cases with quality warnings come first. The second return value is their count.
        """
        images = self.cases
        for word in search_text.casefold().split():
            images = [
                image
                for image in images
                if word in self._search_texts[image]
                or word in " ".join(quality_warnings.get(image.key, ())).casefold()
            ]
        flagged_images = [image for image in images if quality_warnings.get(image.key)]
        return flagged_images + [image for image in images if not quality_warnings.get(image.key)], len(
            flagged_images
        )

    @cached_property
    def _search_texts(self) -> dict[ListedCase, str]:
        return {image: " ".join(self.format_case_lines(image)).casefold() for image in self.cases}
