"""Selection of the cases for a practice round. A case is an exam with all its views."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

from mammoview.session.libraries.library_case import LibraryCase, select_exam_representatives
from mammoview.values.cases import Case

if TYPE_CHECKING:
    from mammoview.search.library import Library


@dataclass(frozen=True)
class CaseCriteria:
    """The filters and size of a round. A filter that is None accepts every case."""

    library_path: Path | None = None
    finding: str | None = None
    pathology: str | None = None
    density: str | None = None
    list_digests: Collection[str] | None = None
    """The image digests of a named list."""
    case_count: int = 10
    normal_fraction: float = 1 / 3

    def matches_case(self, case: Case) -> bool:
        """Return whether `case` passes the list filter and has a lesion with the finding and pathology.

        A listed normal case also matches, if neither `finding` nor `pathology` is set.
        """
        diagnosis = case.diagnosis
        if self.list_digests is not None and case.digest not in self.list_digests:
            return False
        if self.list_digests is not None and diagnosis.normal and not (self.finding or self.pathology):
            return True
        return any(
            self.finding in (None, lesion.finding) and self.pathology in (None, lesion.pathology)
            for lesion in diagnosis.lesions
        )


@dataclass(frozen=True)
class CasePool:
    """The exams that match the criteria, and the normal exams to mix in."""

    matching_cases: Sequence[LibraryCase]
    normal_cases: Sequence[LibraryCase]


def is_normal_exam(exam: Iterable[Case]) -> bool:
    """Return whether every image of `exam` is labeled normal."""
    return all(image.diagnosis.normal for image in exam)


def build_case_pool(libraries: Iterable[Library], criteria: CaseCriteria) -> CasePool:
    """Return the exams that match `criteria`, and normal exams.

    Normal exams come from the same libraries, extent and density, which would otherwise distinguish them.
    """
    images = [
        LibraryCase(library, case)
        for library in libraries
        if criteria.library_path in (None, library.path)
        for case in library.cases
        if criteria.density in (None, case.diagnosis.density)
    ]
    matching_cases = select_exam_representatives(
        image for image in images if criteria.matches_case(image.case)
    )
    matching_keys, matching_sources = (
        {exam.exam_key for exam in matching_cases},
        {(exam.library, exam.case.extent) for exam in matching_cases},
    )
    other_cases = (exam for exam in select_exam_representatives(images) if exam.exam_key not in matching_keys)
    return CasePool(
        matching_cases,
        [
            exam
            for exam in other_cases
            if (exam.library, exam.case.extent) in matching_sources and is_normal_exam(exam.exam)
        ],
    )


def sample_cases(
    pool: CasePool, criteria: CaseCriteria, rng: Random, *, prefer_first: bool = False
) -> list[LibraryCase]:
    """Return a shuffled sample of `pool`. With `prefer_first`, its leading matching cases are used.

    If there are too few matching cases, the round is shorter and retains its fraction of normal cases.
    """
    normal_fraction, available_count = criteria.normal_fraction, len(pool.matching_cases)
    max_normal_count = math.ceil(round(available_count * normal_fraction / (1 - normal_fraction), 6))
    normal_count = min(
        len(pool.normal_cases),
        round(criteria.case_count * normal_fraction),
        criteria.case_count - 1,
        max_normal_count,
    )
    matching_count = min(available_count, criteria.case_count - normal_count)
    cases = [
        *(
            pool.matching_cases[:matching_count]
            if prefer_first
            else rng.sample(pool.matching_cases, matching_count)
        )
    ]
    cases += rng.sample(pool.normal_cases, normal_count)
    rng.shuffle(cases)
    return cases
