"""Factories for the library edits that `LibraryManager.submit_edit` runs on a worker."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mammoview.values import ProgressCallback
from mammoview.values.cases import Case, Diagnosis
from mammoview.values.image import Mammogram, WorkingImage
from mammoview.values.segmentation import Anatomy, SegmentationSettings

if TYPE_CHECKING:
    from mammoview.library.build_report import BuildReport
    from mammoview.library.editing import EditConflictError

LibraryEditTask = Callable[[Path, ProgressCallback], "BuildReport | None"]


@dataclass(frozen=True, eq=False)
class ExamImage:
    """An open image and its labels, ready to be added to a library."""

    mammogram: Mammogram
    diagnosis: Diagnosis
    """Its circles are in stored pixels."""
    working_image: WorkingImage | None = None
    """None if the image has not been analyzed."""
    anatomy: Anatomy | None = None
    pending_settings: SegmentationSettings | None = None
    """Segmentation corrections that have not been applied to `anatomy` yet."""


@dataclass(eq=False)
class EditAttempt:
    """A `LibraryEditTask` that records a conflict in `conflict` instead of raising it."""

    edit: LibraryEditTask
    conflict: EditConflictError | None = None

    def __call__(self, path: Path, progress: ProgressCallback) -> BuildReport | None:
        from mammoview.library.editing import EditConflictError

        try:
            return self.edit(path, progress)
        except EditConflictError as error:
            self.conflict = error
            return None


def resolve_conflict(conflict: EditConflictError, prefer_edit: bool) -> LibraryEditTask:
    """Return a task that resolves `conflict`, in favor of the user's edit if `prefer_edit` is true."""

    def run_edit(path: Path, progress: ProgressCallback) -> None:
        conflict.resolve(prefer_edit)

    return run_edit


def create_add_exam_task(images: Sequence[ExamImage], title: str) -> LibraryEditTask:
    """Return a task that adds `images` as one exam, creating the library if needed."""

    def run_edit(path: Path, progress: ProgressCallback) -> BuildReport:
        from mammoview import pipeline
        from mammoview.images.working_image import to_working_image
        from mammoview.library import exam_import
        from mammoview.library.labels import merging

        exam = []
        for exam_image in images:
            image = exam_image.working_image or to_working_image(exam_image.mammogram)
            diagnosis = merging.transform_circles(exam_image.diagnosis, image.grid.circle_to_working)
            anatomy = (
                pipeline.segment_image(image, exam_image.pending_settings).anatomy
                if exam_image.pending_settings
                else exam_image.anatomy
            )
            exam.append(exam_import.ExamImage(image, exam_image.mammogram, diagnosis, anatomy))
        path.parent.mkdir(parents=True, exist_ok=True)
        return exam_import.add_exam(path, exam, title=title, progress=progress)

    return run_edit


def create_relabel_task(case: Case, diagnosis: Diagnosis, title: str) -> LibraryEditTask:
    """Return a task that replaces the diagnosis and title of `case`."""

    def run_edit(path: Path, progress: ProgressCallback) -> None:
        from mammoview.library import editing

        editing.update_labels(path, case.digest, diagnosis, title=title, base=case)

    return run_edit


def create_save_outlines_task(case: Case, anatomy: Anatomy, base: Anatomy | None) -> LibraryEditTask:
    """Return a task that saves corrected outlines. `base` serves to detect a concurrent edit."""

    def run_edit(path: Path, progress: ProgressCallback) -> None:
        from mammoview.library import editing

        editing.save_outlines(path, case.digest, anatomy, base=base)

    return run_edit


def create_remove_task(case: Case) -> LibraryEditTask:
    """Return a task that removes `case`."""

    def run_edit(path: Path, progress: ProgressCallback) -> None:
        from mammoview.library import editing

        editing.remove_cases(path, [case.digest])

    return run_edit


def create_remove_identifiers_task(
    keep_columns: Collection[str], *, names_as_titles: bool
) -> LibraryEditTask:
    """Return a task that removes stored identifiers, except the columns in `keep_columns`."""

    def run_edit(path: Path, progress: ProgressCallback) -> None:
        from mammoview.library import privacy_review

        privacy_review.remove_identifiers(
            path, keep_columns=keep_columns, names_as_titles=names_as_titles, progress=progress
        )

    return run_edit
