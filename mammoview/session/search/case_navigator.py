"""Opening a library case with all its views and lesions, and stepping between cases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from mammoview.images.view_selection import get_reading_order_key
from mammoview.session.events import Event
from mammoview.session.libraries.library_case import LibraryCase, select_exam_representatives
from mammoview.session.libraries.manager import LibraryManager
from mammoview.session.search.coordinator import SearchCoordinator
from mammoview.session.search.match_browser import MatchBrowser
from mammoview.session.studies.analysis import OpenImage
from mammoview.session.studies.library_exam import LibraryExam, LibraryExamImage, PracticeAttempt
from mammoview.session.studies.worklist import Worklist
from mammoview.values.annotations import Annotation
from mammoview.values.cases import Lesion

if TYPE_CHECKING:
    from mammoview.search.library import Library


@dataclass(frozen=True, eq=False)
class KnownLesion:
    """A labeled lesion on an image of the displayed exam."""

    exam_image: LibraryExamImage
    lesion_index: int

    @property
    def lesion(self) -> Lesion:
        return self.exam_image.case.diagnosis.lesions[self.lesion_index]


class CaseNavigator:
    """Owns the sequence of library cases that the user steps through."""

    def __init__(
        self,
        worklist: Worklist,
        library_manager: LibraryManager,
        search: SearchCoordinator,
        match_browser: MatchBrowser,
    ) -> None:
        self._worklist, self._library_manager, self._search, self._match_browser = (
            worklist,
            library_manager,
            search,
            match_browser,
        )
        self._case_sequence: list[LibraryCase] = []
        self._requested_index = 0
        self._are_diagnoses_hidden = False
        self._get_exam_images = lru_cache(2)(_read_exam_images)
        """Caches the displayed exam and the next."""
        self.changed: Event[()] = Event()
        worklist.images_changed.connect(self.changed.emit)
        library_manager.library_set_changed.connect(self._on_library_set_changed)
        match_browser.grouping_changed.connect(self._on_grouping_changed)

    @property
    def unblinded_exam(self) -> LibraryExam | None:
        """The displayed library exam, or None if its diagnosis must be hidden."""
        exam = self._worklist.library_exam
        is_hidden = exam and (exam.practice.is_blinded if exam.practice else self._are_diagnoses_hidden)
        return None if is_hidden else exam

    @property
    def lesions(self) -> list[KnownLesion]:
        images = self.unblinded_exam.images if self.unblinded_exam else ()
        return [
            KnownLesion(image, index)
            for image in images
            for index in range(len(image.case.diagnosis.lesions))
        ]

    @property
    def position_text(self) -> str:
        """Text such as "Case 3 of 20", or an empty string outside a sequence of cases."""
        exam = self._worklist.library_exam
        exam_key = exam and (
            exam.library_path,
            exam.initial_image.case.exam or exam.initial_image.case.digest,
        )
        case_number = next(
            (position for position, case in enumerate(self._case_sequence, 1) if case.exam_key == exam_key),
            None,
        )
        return (
            f"Case {case_number:,} of {len(self._case_sequence):,}"
            if case_number and len(self._case_sequence) > 1
            else ""
        )

    def get_lesion_annotations(self, open_image: OpenImage) -> tuple[Annotation, ...]:
        """Return an image's known lesions, labeled by their number in `lesions`.

        Longer labels would cover neighboring lesions.
        """
        return tuple(
            replace(annotation, text=f"L{number}")
            for number, known_lesion in enumerate(self.lesions, 1)
            if known_lesion.exam_image.case.digest == open_image.mammogram.digest
            and (annotation := known_lesion.exam_image.get_lesion_annotation(known_lesion.lesion))
        )

    def search_lesion(self, known_lesion: KnownLesion) -> None:
        """Activate the lesion's image and select the lesion as the ROI."""
        for open_image in self._worklist.current_images:
            if open_image.mammogram.digest == known_lesion.exam_image.case.digest:
                self._worklist.activate_image(open_image.mammogram)
                if (
                    annotation := known_lesion.exam_image.get_lesion_annotation(known_lesion.lesion)
                ) and annotation.circle:
                    circle = open_image.grid.circle_to_working(annotation.circle)
                    self._search.select_roi((circle.x, circle.y), circle.radius)

    def open_case(self, case: LibraryCase, listed_cases: Sequence[LibraryCase] = ()) -> None:
        """Display the exam of `case`, and make the exams of `listed_cases` the sequence to step through."""
        sequence = select_exam_representatives([*listed_cases, case])
        self._requested_index = [listed_case.exam_key for listed_case in sequence].index(case.exam_key)
        sequence[self._requested_index] = case
        self._case_sequence = sequence
        self._step_case(0)

    def show_exam(
        self,
        case: LibraryCase,
        step_case: Callable[[int], None],
        next_case: LibraryCase | None,
        practice: PracticeAttempt | None = None,
        lesion: Lesion | None = None,
    ) -> None:
        """Display the exam of `case`, starting at `lesion` unless blinded, and prefetch `next_case`."""
        case, next_case, get_exam_images = (
            self._refresh_case(case),
            next_case and self._refresh_case(next_case),
            self._get_exam_images,
        )

        def prefetch_next() -> object:
            return next_case and get_exam_images(next_case.library, _get_exam_digests(next_case))

        def read_exam() -> LibraryExam:
            images = tuple(
                _copy_exam_image(image, practice)
                for image in get_exam_images(case.library, _get_exam_digests(case))
            )
            exam = LibraryExam(case.library.path, images, images[0], step_case, prefetch_next, practice)
            # Starting on the image with the lesion would reveal its location.
            if not (practice and practice.is_blinded):
                exam.set_initial_lesion(case.case.digest, lesion)
            return exam

        self._worklist.open_library_exam(read_exam)

    def _step_case(self, offset: int) -> None:
        """Open the case at `offset` from the last requested one, so that a damaged case can be skipped."""
        if 0 <= (index := self._requested_index + offset) < len(self._case_sequence):
            self._requested_index = index
            self.show_exam(
                self._case_sequence[index],
                self._step_case,
                next(iter(self._case_sequence[index + 1 : index + 2]), None),
            )

    def _refresh_case(self, case: LibraryCase) -> LibraryCase:
        """Return `case` as the latest snapshot of its library has it."""
        library_set = self._library_manager.library_set
        library = library_set.libraries.get(case.library.path) if library_set else None
        latest = library and library.store.find_case(case.case.digest)
        return LibraryCase(library, latest) if library and latest else case

    def _on_library_set_changed(self) -> None:
        """Update the displayed exam's labels, except in practice, where grading uses the original labels."""
        exam, library_set = self._worklist.library_exam, self._library_manager.library_set
        if (
            exam
            and not exam.practice
            and library_set
            and (library := library_set.libraries.get(exam.library_path))
        ):
            for image in exam.images:
                image.case = library.store.find_case(image.case.digest) or image.case
            self.changed.emit()

    def _on_grouping_changed(self) -> None:
        if self._are_diagnoses_hidden != self._match_browser.options.hide_diagnoses:
            self._are_diagnoses_hidden = not self._are_diagnoses_hidden
            self.changed.emit()


def _get_exam_digests(case: LibraryCase) -> tuple[str, ...]:
    return tuple(image.digest for image in case.exam)


def _read_exam_images(library: Library, digests: tuple[str, ...]) -> list[LibraryExamImage]:
    from mammoview.session.libraries.background_tasks import open_case_with_warnings

    images = []
    for case in (library.cases[index] for index in library.store.get_case_indices(digests)):
        loaded_case, diagnosis = open_case_with_warnings(library, case), case.diagnosis
        index_lesion = replace(
            diagnosis, lesions=tuple(lesion for lesion in diagnosis.lesions if lesion.circle)
        ).index_lesion
        initial_roi = index_lesion.circle if index_lesion else None
        images.append(
            LibraryExamImage(
                case, loaded_case.mammogram, loaded_case.working_image, loaded_case.segmentation, initial_roi
            )
        )
    return sorted(images, key=lambda image: get_reading_order_key(image.mammogram.header))


def _copy_exam_image(image: LibraryExamImage, practice: PracticeAttempt | None) -> LibraryExamImage:
    """Return a copy of `image`. In practice, names that would identify the case are removed."""
    if practice is None:
        return replace(image)
    header = replace(image.mammogram.header, name=practice.title, patient_id=None, patient_name=None)
    return replace(image, mammogram=replace(image.mammogram, header=header))
