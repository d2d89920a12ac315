"""A library exam that is open for display, with its stored segmentations and labels."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from mammoview.session.annotation_store.history_registry import HistoryRegistry
from mammoview.session.annotation_store.image_edits import ImageEdits, UndoHistory
from mammoview.session.studies.analysis import OpenImage
from mammoview.session.studies.loader import LoadedImage, LoadedStudy, StudyLoader
from mammoview.values.annotations import Annotation
from mammoview.values.cases import Case, Lesion
from mammoview.values.geometry import Circle
from mammoview.values.image import Mammogram, WorkingImage
from mammoview.values.segmentation import Segmentation


@dataclass(eq=False)
class LibraryExamImage:
    """An image of a library exam, decoded for display."""

    case: Case
    mammogram: Mammogram
    working_image: WorkingImage
    segmentation: Segmentation
    """The stored segmentation. Segmenting the library's masked copy again may give another result."""
    initial_roi: Circle | None
    """The lesion that is searched for until the user selects another ROI, on the working grid."""

    def get_lesion_annotation(self, lesion: Lesion) -> Annotation | None:
        """Return the lesion's circle as an annotation in stored pixels, or None if it has no location."""
        circle = lesion.circle
        return Annotation.from_circle(self.working_image.grid.circle_to_stored(circle)) if circle else None


@dataclass(eq=False)
class PracticeAttempt:
    """A learner's attempt at an exam. Its annotations never enter the annotation store."""

    title: str
    is_blinded: bool = True
    """True until the answer is committed. It suppresses segmentation, search and labels."""
    histories: dict[str, UndoHistory] = field(default_factory=dict)
    """Undo histories by image digest."""

    def get_history(self, case: Case) -> UndoHistory:
        """Return the undo history of `case`, creating it if needed."""
        return self.histories.setdefault(case.digest, UndoHistory(ImageEdits()))


@dataclass(eq=False)
class LibraryExam:
    """The images of a library exam, and callbacks for navigating to its neighbors."""

    library_path: Path
    images: tuple[LibraryExamImage, ...]
    initial_image: LibraryExamImage
    """The image that is active when the exam is first displayed."""
    step_case: Callable[[int], None]
    """Opens the case at a given offset from this one."""
    prefetch_next: Callable[[], object]
    """Decodes the next case. Called on an idle worker."""
    practice: PracticeAttempt | None = None

    @property
    def is_blinded(self) -> bool:
        return bool(self.practice and self.practice.is_blinded)

    def load_study(self, loader: StudyLoader) -> LoadedStudy:
        """Return the exam as a study, with saved corrections applied except in practice. Runs on a worker."""
        images: list[LoadedImage] = []
        errors: list[str] = []
        for exam_image in self.images:
            if self.practice:
                images.append(
                    LoadedImage(
                        exam_image.mammogram, f"practice {exam_image.case.digest}", exam_image.mammogram
                    )
                )
            else:  # Loaded separately, so that each image retains the library's pixel spacing.
                single_image_study = loader.load_images([exam_image.mammogram], ())
                images.append(single_image_study.active_image)
                errors += single_image_study.errors
        return LoadedStudy(tuple(images), images[0], errors=tuple(errors))

    def create_open_image(self, history_registry: HistoryRegistry, image: LoadedImage) -> OpenImage:
        """Return an open image with the attempt's undo history in practice, and the user's otherwise."""
        exam_image = self.get_exam_image(image.original)
        if self.practice:
            history = self.practice.get_history(exam_image.case)
        else:
            history = history_registry.get_history(image.key, image.mammogram.header)
        # The known lesion takes precedence over the ROI that was last selected.
        if exam_image.initial_roi and not self.is_blinded:
            edits = history.current
            history.replace_state(replace(edits, settings=replace(edits.settings, seed=None, radius=None)))
        open_image = OpenImage(image.apply_corrections(history.current), history)
        self.apply_stored_analysis(open_image)
        return open_image

    def apply_stored_analysis(self, open_image: OpenImage) -> None:
        """Give an unblinded image its known lesion and the library's segmentation.

        The segmentation is valid, and applied, only for the library's laterality, view and pixel spacing.
        """
        if not self.is_blinded:
            exam_image = self.get_exam_image(open_image.mammogram)
            if open_image.mammogram is exam_image.mammogram:
                open_image.use_stored_segmentation(exam_image.working_image, exam_image.segmentation)
            stored_circle = exam_image.initial_roi and exam_image.working_image.grid.circle_to_stored(
                exam_image.initial_roi
            )
            open_image.known_lesion_circle = stored_circle and open_image.grid.circle_to_working(
                stored_circle
            )

    def get_exam_image(self, mammogram: Mammogram) -> LibraryExamImage:
        """Return the exam's image with the digest of `mammogram`."""
        return next(exam_image for exam_image in self.images if exam_image.case.digest == mammogram.digest)

    def set_initial_lesion(self, digest: str, lesion: Lesion | None) -> None:
        """Make the image `digest` the initial image, and `lesion` its initial ROI if it has a location."""
        self.initial_image = next(
            (exam_image for exam_image in self.images if exam_image.case.digest == digest), self.initial_image
        )
        self.initial_image.initial_roi = (lesion and lesion.circle) or self.initial_image.initial_roi
