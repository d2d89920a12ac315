"""A case paired with its library."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mammoview.values.cases import Case

if TYPE_CHECKING:
    from mammoview.search.library import Library


@dataclass(frozen=True, eq=False)
class LibraryCase:
    """A case and the library that contains it."""

    library: Library
    case: Case

    @property
    def exam(self) -> tuple[Case, ...]:
        return self.library.store.get_exam_cases(self.case)

    @property
    def exam_key(self) -> tuple[Path, str]:
        return self.library.path, self.case.exam or self.case.digest


def select_exam_representatives(cases: Iterable[LibraryCase]) -> list[LibraryCase]:
    """Return one case per exam, in order: its first with a lesion, or else its first."""
    representatives: dict[object, LibraryCase] = {}
    for case in cases:
        representative = representatives.get(case.exam_key)
        if representative is None or (
            case.case.diagnosis.lesions and not representative.case.diagnosis.lesions
        ):
            representatives[case.exam_key] = case
    return list(representatives.values())
