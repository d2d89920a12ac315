"""The study list, the displayed images and the active image."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from mammoview.images.stacks import read_frame
from mammoview.images.studies import Study, find_best_prior, locate_file, relabel_image
from mammoview.session.annotation_store.history_registry import HistoryRegistry, SaveState
from mammoview.session.annotation_store.image_edits import UndoHistory
from mammoview.session.annotation_store.storage import AnnotationStore
from mammoview.session.events import Event
from mammoview.session.jobs import JobScheduler
from mammoview.session.pending_writes import PendingWrites
from mammoview.session.preferences import Preferences
from mammoview.session.studies.analysis import OpenImage
from mammoview.session.studies.frame_cache import FrameCache
from mammoview.session.studies.library_exam import LibraryExam
from mammoview.session.studies.loader import LoadedImage, LoadedStudy, StudyLoader
from mammoview.values import ProgressCallback
from mammoview.values.image import ImageHeader, Mammogram
from mammoview.values.merge import Resolution

HangingLayout = Literal["one", "pair", "four", "prior"]
PrepareDisplay = Callable[[Mammogram], object]
"""Precomputes an image's display data. Called on a worker."""
StudyLoadTask = Callable[[ProgressCallback], LoadedStudy]


class Worklist:
    """Owns the open studies and images. A failed attempt to open something leaves them unchanged."""

    def __init__(self, jobs: JobScheduler, preferences: Preferences, prepare_display: PrepareDisplay) -> None:
        self._jobs, self._preferences, self._prepare_display = jobs, preferences, prepare_display
        self.images_changed: Event[()] = Event()
        """Emitted when images are opened or closed."""
        self.hanging_changed: Event[()] = Event()
        self.frame_replaced: Event[Mammogram, Mammogram] = Event()
        self.active_image_changed: Event[()] = Event()
        self.edits_changed: Event[()] = Event()
        self.patient_details_changed: Event[()] = Event()
        self.loading_finished: Event[()] = Event()
        """Emitted when loading ends, whether it succeeded, failed or was cancelled."""
        self.error_reported: Event[str] = Event()

        self.studies: tuple[Study, ...] = ()
        self.study_index: int | None = None
        """The index of the displayed study in `studies`."""
        self.current_images: tuple[OpenImage, ...] = ()
        self.prior_images: tuple[OpenImage, ...] = ()
        self.active_image: OpenImage | None = None
        """The query image of the search."""
        self.prefetched_image: OpenImage | None = None
        """The next study's active image, once that study has been prefetched."""
        self.library_exam: LibraryExam | None = None
        """Set while the displayed images come from a library."""
        self.hanging: HangingLayout = "four"
        self.shows_patient_details = True
        self.pending_writes = PendingWrites(self.error_reported.emit)
        self.history_registry = HistoryRegistry(
            AnnotationStore(preferences.annotations_directory), self.pending_writes
        )
        self._frame_cache = FrameCache(jobs, prepare_display)
        self._requested_study_index = -1
        self._prefetched_study: LoadedStudy | None = None
        self._previous_study_images: tuple[OpenImage, ...] = ()
        """The previously displayed study's images, cached so that going back decodes nothing."""
        self._is_hanging_temporary = False

    @property
    def open_images(self) -> tuple[OpenImage, ...]:
        return self.current_images + self.prior_images

    @property
    def is_blinded(self) -> bool:
        """Whether a learner is answering a question, so that nothing may reveal the diagnosis."""
        return bool(self.library_exam and self.library_exam.is_blinded)

    @property
    def has_prior(self) -> bool:
        return (
            self.study_index is not None
            and find_best_prior(self.studies[self.study_index], self.studies) is not None
        )

    @property
    def last_study_paths(self) -> list[Path]:
        """The files of the last displayed study. They persist across restarts."""
        return [Path(name) for name in self._preferences.get_value("last study", [])]

    def find_open_image(self, mammogram: Mammogram | None) -> OpenImage | None:
        """Return the open image that displays the object `mammogram`, or None."""
        return next(
            (open_image for open_image in self.open_images if open_image.mammogram is mammogram), None
        )

    def get_same_view_headers(self, open_image: OpenImage) -> tuple[ImageHeader, ...]:
        """Return the current study's images with the laterality and view of `open_image`, best first."""
        study_header = self.find_study_header(open_image)
        if self.study_index is None or not (study_header and study_header.view):
            return ()
        return self.studies[self.study_index].hanging.get_same_view_images(study_header)

    def find_study_header(self, open_image: OpenImage | None) -> ImageHeader | None:
        """Return the current study's header for `open_image`, or None."""
        headers = self.studies[self.study_index].headers if self.study_index is not None else ()
        return next(
            (header for header in headers if open_image and header.path == open_image.mammogram.header.path),
            None,
        )

    # Opening

    def open_paths(self, paths: Sequence[Path]) -> None:
        """Add the studies in `paths` to the list, and display the first readable one."""
        paths, listed_studies = [path.absolute() for path in paths], self.studies
        hanging = self._preferences.get_value("hanging", "four")
        loader = StudyLoader(self.history_registry.store, include_prior=hanging == "prior")

        def on_loaded(loaded_study: LoadedStudy) -> None:
            is_single_file = (
                len(paths) == 1 and paths[0] in loaded_study.active_image.original.header.file_paths
            )
            self._show_study(loaded_study, "one" if is_single_file else hanging)
            if len(paths) == 1:
                self._preferences.add_recent_path("recent", paths[0])

        self._submit_load_task(lambda progress: loader.load_paths(paths, listed_studies, progress), on_loaded)

    def open_generated_image(self, generate_image: Callable[[], Mammogram]) -> None:
        """Display an image that has no file. The study list is unchanged."""
        studies, loader = self.studies, StudyLoader(self.history_registry.store)
        self._submit_load_task(
            lambda progress: loader.load_images([generate_image()], studies),
            lambda loaded_study: self._show_study(loaded_study, "one"),
        )

    def open_library_exam(self, read_exam: Callable[[], LibraryExam]) -> None:
        """Call `read_exam` on a worker, and display the exam."""
        loader, exams = StudyLoader(self.history_registry.store), []

        def load_exam(progress: ProgressCallback) -> LoadedStudy:
            exams.append(exam := read_exam())
            return exam.load_study(loader)

        self._submit_load_task(
            load_exam,
            lambda loaded_study: self._show_library_exam(
                exams[0], loaded_study.current_images, loaded_study.errors
            ),
        )

    def unblind_exam(self) -> None:
        """End the blinding of the displayed practice exam, and display it again."""
        if self.library_exam and self.library_exam.practice:
            self.library_exam.practice.is_blinded = False
            self._show_library_exam(
                self.library_exam, tuple(open_image.loaded_image for open_image in self.current_images)
            )

    def open_study(self, index: int, requested_header: ImageHeader | None = None) -> None:
        """Display `studies[index]`, with `requested_header` as the active image if given."""
        self._requested_study_index, prefetched = index, self._prefetched_study
        if index != self.study_index and self._is_hanging_temporary:
            self.hanging, self._is_hanging_temporary = self._preferences.get_value("hanging", "four"), False
        if (
            prefetched
            and prefetched.study_index == index
            and requested_header is None
            and self.hanging != "prior"
        ):
            self._jobs.cancel_jobs("open")
            self._show_study(replace(prefetched, prior_images=()))
        else:
            self._submit_load_task(self._create_load_task(index, requested_header), self._show_study)

    def add_images(self, studies: tuple[Study, ...], images_to_display: Sequence[LoadedImage] = ()) -> None:
        """Replace the study list after more images have been received.

        The display changes only if `images_to_display`, all of one study, is given. Do not call it while the
        "open" job is running, whose result would restore the old list.
        """
        study_header = next(filter(None, map(self.find_study_header, self.current_images)), None)
        previous_location = locate_file(studies, study_header.file_paths[0]) if study_header else None
        self._jobs.cancel_jobs("ahead")
        self.studies, self._prefetched_study, self.prefetched_image = studies, None, None
        self.study_index = previous_location.study_index if previous_location else None
        self._requested_study_index = -1 if self.study_index is None else self.study_index
        location = (
            locate_file(studies, images_to_display[0].original.header.file_paths[0])
            if images_to_display
            else None
        )
        if location is None:
            return self.loading_finished.emit()
        is_same_study = location.study_index == self.study_index
        active = (
            self.active_image.loaded_image
            if self.active_image and self.active_image.loaded_image in images_to_display
            else images_to_display[0]
        )
        prior = tuple(open_image.loaded_image for open_image in self.prior_images) if is_same_study else ()
        loaded_study = LoadedStudy(tuple(images_to_display), active, prior, studies, location.study_index)
        self._show_study(
            loaded_study, None if is_same_study else self._preferences.get_value("hanging", "four")
        )

    def step_study(self, offset: int) -> None:
        """Open the study at `offset` from the last requested one, so that an unreadable study can be
        skipped.
        """
        if self.library_exam:
            self.library_exam.step_case(offset)
        elif 0 <= self._requested_study_index + offset < len(self.studies):
            self.open_study(self._requested_study_index + offset)

    def open_next_image_of_view(self) -> None:
        """Replace the active image with the study's next image of the same laterality and view."""
        study_header = self.find_study_header(self.active_image)
        if (
            self.study_index is not None
            and self.active_image
            and study_header
            and (images := self.get_same_view_headers(self.active_image))
        ):
            self.open_study(self.study_index, images[(images.index(study_header) + 1) % len(images)])

    def open_frame(self, displayed_frame: Mammogram, frame: int) -> None:
        """Display frame index `frame` of the stack of `displayed_frame`."""
        self._frame_cache.request_frame(displayed_frame, frame, self._replace_frame, self.error_reported.emit)

    def close_images(self) -> None:
        """Close all images and empty the study list."""
        self._jobs.cancel_jobs("open", "ahead")
        self._frame_cache.clear_frames()
        self.studies, self.study_index, self._prefetched_study, self.prefetched_image = (), None, None, None
        self.current_images = self.prior_images = self._previous_study_images = ()
        self.library_exam = None
        self._emit_images_changed(None)

    # Display state

    def activate_image(self, mammogram: Mammogram) -> None:
        """Make the open image of `mammogram` the active image."""
        if (open_image := self.find_open_image(mammogram)) and self._set_active_image(open_image):
            self.active_image_changed.emit()

    def set_hanging(self, hanging: HangingLayout, *, temporary: bool = False) -> None:
        """Set the layout. A `temporary` layout is not saved, and ends when another study opens."""
        if not temporary:
            self._preferences.set_value("hanging", hanging)
        self.hanging, self._is_hanging_temporary = hanging, temporary
        self.hanging_changed.emit()
        if hanging != "prior":
            return
        if self.study_index is not None and self.has_prior:
            self.open_study(self.study_index, self.find_study_header(self.active_image))
        else:
            self.error_reported.emit("The list of studies has no prior of this patient.")

    def set_patient_details_visible(self, visible: bool) -> None:
        """Show or hide patient details throughout the window."""
        self.shows_patient_details = visible
        self.patient_details_changed.emit()

    def step_history(self, offset: int) -> None:
        """Undo (`offset` -1) or redo (+1) on the active image."""
        if self.active_image:
            self.active_image.history.move_by(offset)
            self.apply_edits()

    def apply_edits(self) -> None:
        """Propagate a change to the active image's edits. Changed header corrections rebuild the image."""
        if open_image := self.active_image:
            if open_image.history.current.header_corrections == open_image.loaded_image.header_corrections:
                open_image.history.convert_to_grid(open_image.grid)
            else:
                self._rebuild_open_image(open_image, open_image.history)
        self.edits_changed.emit()

    def delete_edits(self, key: str) -> None:
        """Delete the saved edits of the image `key`, and update it if it is open."""
        self.history_registry.delete_edits(key)
        self._reload_edits(key)

    def resolve_conflict(self, state: SaveState, resolution: Resolution) -> None:
        """Save an image's edits with the user's resolution of a conflict, and display the result."""
        self.history_registry.resolve_conflict(state, resolution)
        self._reload_edits(state.key)

    def _reload_edits(self, key: str) -> None:
        for open_image in self.open_images:
            if open_image.loaded_image.key == key:
                self._rebuild_open_image(
                    open_image, self.history_registry.get_history(key, open_image.mammogram.header)
                )
        self.edits_changed.emit()

    def _rebuild_open_image(self, old_image: OpenImage, history: UndoHistory) -> None:
        image, frame = old_image.loaded_image, old_image.mammogram.frame_index
        if image.original.frame_index != frame:
            source = read_frame(image.original, frame)
            image = LoadedImage(source, image.key, source)
        self._frame_cache.clear_frames()
        new_image = OpenImage(image.apply_corrections(history.current), history)
        if self.library_exam:
            self.library_exam.apply_stored_analysis(new_image)
        self._replace_open_image(old_image, new_image)
        self._sync_view_labels()
        self._emit_images_changed(new_image if old_image is self.active_image else self.active_image)

    def _sync_view_labels(self) -> None:
        """Copy the user's laterality and view corrections to the study list."""
        for open_image in self.current_images:
            header, study_header = open_image.mammogram.header, self.find_study_header(open_image)
            if study_header and (study_header.side, study_header.view) != (header.side, header.view):
                self.studies = relabel_image(self.studies, study_header, header.side, header.view)
                location = locate_file(self.studies, study_header.file_paths[0])
                self.study_index, self._prefetched_study = location.study_index if location else None, None

    def _create_load_task(self, index: int, requested_header: ImageHeader | None = None) -> StudyLoadTask:
        studies = self.studies
        recent_images = (
            open_image.loaded_image for open_image in (*self._previous_study_images, *self.open_images)
        )
        cached_images = *(self._prefetched_study.images if self._prefetched_study else ()), *recent_images
        decoded = {image.original.header.path: image for image in cached_images}
        loader = StudyLoader(self.history_registry.store, self.hanging == "prior", decoded)
        displayed_headers = (
            list(filter(None, map(self.find_study_header, self.current_images)))
            if requested_header and index == self.study_index
            else []
        )
        return lambda progress: loader.load_study(
            studies, index, progress, requested_header, displayed_headers=displayed_headers
        )

    def _add_display_preparation(self, load_task: StudyLoadTask) -> StudyLoadTask:
        prepare_display = self._prepare_display

        def load_and_prepare(progress: ProgressCallback) -> LoadedStudy:
            loaded_study = load_task(progress)
            for image in loaded_study.images:
                prepare_display(image.mammogram)
            return loaded_study

        return load_and_prepare

    def _submit_load_task(self, load_task: StudyLoadTask, on_loaded: Callable[[LoadedStudy], None]) -> None:
        def on_error(message: str) -> None:
            self.error_reported.emit(message)
            self.loading_finished.emit()

        self._jobs.cancel_jobs("ahead")
        self._jobs.submit_job(
            "open",
            self._add_display_preparation(load_task),
            on_loaded,
            title="Opening",
            on_error=on_error,
            on_cancel=self.loading_finished.emit,
        )

    def _get_or_create_open_image(self, image: LoadedImage) -> OpenImage:
        """Return the open image for `image`, reusing its undo history and any cached analysis."""
        if open_image := self.find_open_image(image.mammogram):
            return open_image
        history = self.history_registry.get_history(image.key, image.mammogram.header)
        open_image = OpenImage(image.apply_corrections(history.current), history)
        for cached_image in (self.prefetched_image, *self._previous_study_images):
            if cached_image and cached_image.mammogram is open_image.mammogram:
                open_image.copy_results_from(cached_image)
                open_image.prefetched_analysis = cached_image.prefetched_analysis
        return open_image

    def _show_library_exam(
        self, exam: LibraryExam, images: tuple[LoadedImage, ...], errors: tuple[str, ...] = ()
    ) -> None:
        active = images[exam.images.index(exam.initial_image)]
        loaded_study = LoadedStudy(images, active, studies=self.studies, errors=errors)
        self._is_hanging_temporary = True
        self._show_study(loaded_study, "one" if len(images) == 1 else "four", exam)

    def _show_study(
        self,
        loaded_study: LoadedStudy,
        hanging: HangingLayout | None = None,
        library_exam: LibraryExam | None = None,
    ) -> None:
        self.library_exam = library_exam
        create_open_image = (
            partial(library_exam.create_open_image, self.history_registry)
            if library_exam
            else self._get_or_create_open_image
        )
        self._jobs.cancel_jobs("ahead")
        self._frame_cache.clear_frames()
        previous_images = self.current_images if self.study_index is not None else ()
        self.current_images, self.prior_images = (
            tuple(map(create_open_image, images))
            for images in (loaded_study.current_images, loaded_study.prior_images)
        )
        self._previous_study_images = (
            tuple(open_image for open_image in previous_images if open_image not in self.open_images)
            or self._previous_study_images
        )
        self.studies, self.study_index, self._prefetched_study, self.prefetched_image = (
            loaded_study.studies,
            loaded_study.study_index,
            None,
            None,
        )
        self._sync_view_labels()
        self.hanging = hanging or self.hanging
        self._emit_images_changed(
            self.current_images[loaded_study.current_images.index(loaded_study.active_image)]
        )
        if loaded_study.errors:
            self.error_reported.emit("\n".join(loaded_study.errors))
        self.loading_finished.emit()
        if self.study_index is not None:
            self._requested_study_index = self.study_index
            files = [
                str(file) for header in self.studies[self.study_index].headers for file in header.file_paths
            ]
            self._preferences.set_value("last study", files)

    def _emit_images_changed(self, active: OpenImage | None) -> None:
        has_changed = self._set_active_image(active)
        self.images_changed.emit()
        if has_changed:
            self.active_image_changed.emit()

    def _set_active_image(self, open_image: OpenImage | None) -> bool:
        """Set the active image without emitting events, and return whether it changed."""
        previous_image, self.active_image = self.active_image, open_image
        if previous_image and previous_image is not open_image:
            previous_image.history.end_drag()
        if open_image:
            open_image.apply_prefetched_analysis()
        return previous_image is not open_image

    def prefetch_next_study(self) -> None:
        """Decode the next study in the background. Errors are reported only when it is opened."""

        def cache_study(loaded_study: LoadedStudy) -> None:
            self._prefetched_study, self.prefetched_image = (
                loaded_study,
                self._get_or_create_open_image(loaded_study.active_image),
            )

        if exam := self.library_exam:
            self._jobs.submit_job(
                "ahead", lambda progress: exam.prefetch_next(), lambda _: None, on_error=lambda _: None
            )
        elif self.study_index is not None and self.study_index + 1 < len(self.studies):
            self._jobs.submit_job(
                "ahead",
                self._add_display_preparation(self._create_load_task(self.study_index + 1)),
                cache_study,
                on_error=lambda _: None,
            )

    def _replace_open_image(self, old_image: OpenImage, new_image: OpenImage) -> None:
        self.current_images, self.prior_images = (
            tuple(new_image if open_image is old_image else open_image for open_image in images)
            for images in (self.current_images, self.prior_images)
        )

    def _replace_frame(self, frame: Mammogram) -> None:
        # Match by path: during scrolling, the frame that made the request may have been replaced.
        old_image = next(
            open_image
            for open_image in self.open_images
            if open_image.mammogram.header.path == frame.header.path
        )
        new_image = OpenImage(replace(old_image.loaded_image, mammogram=frame), old_image.history)
        self._replace_open_image(old_image, new_image)
        has_changed = old_image is self.active_image and self._set_active_image(new_image)
        self.frame_replaced.emit(old_image.mammogram, frame)
        if has_changed:
            self.active_image_changed.emit()
