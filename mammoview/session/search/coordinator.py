"""Scheduling of the segmentation, candidate detection and search jobs for the active image."""

from dataclasses import replace
from time import sleep
from typing import Any

from mammoview.session.events import Event
from mammoview.session.formatting import capitalize_first
from mammoview.session.jobs import JobScheduler
from mammoview.session.libraries.library_set import LibrarySet
from mammoview.session.libraries.manager import LibraryManager
from mammoview.session.search.gallery import Gallery
from mammoview.session.studies.analysis import CandidateRequest, OpenImage, SearchRequest, SegmentationRequest
from mammoview.session.studies.worklist import Worklist
from mammoview.values.geometry import Point
from mammoview.values.image import Mammogram, WorkingImage
from mammoview.values.presets import Preset
from mammoview.values.search import Options, RoiCandidate
from mammoview.values.segmentation import Segmentation, SegmentationSettings

FOR_PROCESSING_MESSAGE = (
    "This is a raw image (FOR PROCESSING). It is not compared with the library's processed images."
)
SEARCHING_MESSAGE = "Looking for similar cases…"
BLINDED_MESSAGE = "Similar cases appear once you have committed your answer."
MISSING_MODEL_MESSAGE = (
    "The image model is missing, so no similar cases are shown. Choose Download below, or From a folder "
    "if you have a copy. The other Features need no model, but match at about chance."
)
SEARCH_JOB_KEYS = ("debounce", "segmentation", "candidates", "lookup")
FRAME_DEBOUNCE_S = 0.15
"""How long a stack must stay on a frame before the search starts, in seconds."""


class SearchCoordinator:
    """Keeps `gallery` consistent with the active image, its settings, the options and the libraries."""

    def __init__(self, jobs: JobScheduler, worklist: Worklist, library_manager: LibraryManager) -> None:
        self._jobs, self._worklist, self._library_manager = jobs, worklist, library_manager
        self.options = Options()
        self.gallery: Gallery | None = None
        self.status_message = ""
        """The reason that the gallery is empty."""
        self.is_stopped = False
        """True after the search was cancelled or failed, until it is restarted."""
        self.prefetched_gallery: Gallery | None = None
        """The next study's gallery, if it has been prefetched."""
        self._has_frame_changed = self._lacks_weights = False
        self._pending_request: SearchRequest | None = None
        """The only request whose result is accepted."""
        self._settings_at_restart: SegmentationSettings | None = None
        self._fit_key: object = None

        self.gallery_changed: Event[()] = Event()
        self.segmentation_changed: Event[()] = Event()
        """Emitted when the active image has a new segmentation or new candidates."""
        self.segmentation_settled: Event[()] = Event()
        """Emitted when the segmentation matches the settings and no drag is in progress."""
        self.settings_rejected: Event[str] = Event()
        worklist.frame_replaced.connect(self._on_frame_replaced)
        worklist.active_image_changed.connect(self._on_active_image_changed)
        worklist.edits_changed.connect(self._on_edits_changed)
        library_manager.library_set_changed.connect(self._on_library_set_changed)
        self.restart_search()

    @property
    def settings(self) -> SegmentationSettings:
        open_image = self._worklist.active_image
        return open_image.settings if open_image else self._worklist.history_registry.default_settings

    @property
    def preset(self) -> Preset:
        return self.settings.preset

    @property
    def is_whole_image_fallback(self) -> bool:
        """Whether the gallery is for the whole image only because no candidate is prominent."""
        gallery = self.gallery
        return bool(gallery and gallery.request.lacks_prominent_candidate and gallery.result.options.whole)

    def set_search_extent(self, *, whole: bool) -> None:
        """Search for the whole image if `whole`, and otherwise for the ROI, prominent or not."""
        open_image, has_changed = self._worklist.active_image, whole != self.options.whole
        if open_image and open_image.allows_whole_image_fallback and not whole:
            open_image.allows_whole_image_fallback, has_changed = False, True
        if has_changed:
            self.options = replace(self.options, whole=whole)
            self.restart_search()

    def set_options(self, **changes: Any) -> None:
        """Replace fields of `options`, and restart the search if they changed."""
        options = replace(self.options, **changes)
        if options != self.options:
            self.options = options
            self.restart_search()

    def update_settings(self, *, dragging: bool = False, **changes: Any) -> None:
        """Replace fields of the active image's settings, or of the defaults if no image is open.

        Consecutive changes with `dragging` form a single undo step.
        """
        if open_image := self._worklist.active_image:
            history = open_image.history
            previous_state = history.current, history.is_dragging
            edits = replace(history.current, settings=replace(open_image.user_settings, **changes))
            history.push_state(edits, dragging=dragging)
            if (history.current, history.is_dragging) != previous_state:
                self._on_settings_changed(open_image)
        else:
            self._worklist.history_registry.update_default_settings(replace(self.settings, **changes))
            self.restart_search()
            self.segmentation_changed.emit()

    def select_roi(
        self, seed_point: Point, radius: float | None = None, outline: tuple[Point, ...] | None = None
    ) -> None:
        """Search for a seed point, circle or outline on the working grid, with an automatic threshold."""
        self.update_settings(seed=seed_point, radius=radius, outline=outline, region_threshold=None)
        self.enable_region_search()

    def enable_region_search(self) -> None:
        """Switch from whole-image to region search, if the preset supports it."""
        if self.preset.detects_candidates and self.options.whole:
            self.set_options(whole=False)

    def select_candidate(self, index: int) -> None:
        """Select candidate `index` as the ROI, if it exists."""
        open_image = self._worklist.active_image
        if open_image and open_image.candidates and index < len(open_image.candidates):
            self.select_roi(open_image.candidates[index].seed, open_image.candidates[index].radius)

    def set_preset(self, preset: Preset) -> None:
        """Switch the preset, and reset the thresholds, whose meaning depends on it.

        The search extent returns to the preset's default, which for the paper's preset is the whole image.
        """
        if preset != self.preset:
            self.options = replace(self.options, whole=None)
            self.update_settings(
                preset=preset,
                breast_threshold=None,
                pectoral_threshold=None,
                region_threshold=None,
                calcification_threshold=None,
            )

    def reset_settings(self) -> None:
        """Restore the default settings of the current preset."""
        self.update_settings(**vars(SegmentationSettings(preset=self.preset)))

    def restart_search(self) -> None:
        """Clear the gallery, invalidate the pending request, and start the next stage."""
        open_image = self._worklist.active_image
        # A first search may spend long on fitting. A new ROI needs the same fit, so it is not cancelled.
        fit_key = self._library_manager.library_set, open_image, self.options, self.preset
        if fit_key != self._fit_key:
            self._fit_key = fit_key
            self._jobs.cancel_jobs("lookup")
        self._settings_at_restart = open_image.user_settings if open_image else None
        self.gallery, self._pending_request, self.is_stopped = None, None, False
        self._start_next_stage()

    def _on_frame_replaced(self, old: Mammogram, new: Mammogram) -> None:
        self._has_frame_changed = self._worklist.find_open_image(new) is self._worklist.active_image

    def _on_active_image_changed(self) -> None:
        self._jobs.cancel_jobs(*SEARCH_JOB_KEYS)
        if self._has_frame_changed:
            self._has_frame_changed = False
            self._jobs.submit_job(
                "debounce", lambda progress: sleep(FRAME_DEBOUNCE_S), lambda _: self._resume_if_idle()
            )
        self.restart_search()

    def _on_edits_changed(self) -> None:
        """Restart the search only if the settings changed, which an edit to a ruler does not do."""
        if (
            open_image := self._worklist.active_image
        ) and open_image.user_settings != self._settings_at_restart:
            self._on_settings_changed(open_image)

    def _on_library_set_changed(self) -> None:
        self.prefetched_gallery, lacked_weights = None, self._lacks_weights
        self._lacks_weights = bool(self._library_manager.weights_error)
        if lacked_weights and not self._lacks_weights:  # The model detects different candidates.
            self._jobs.cancel_jobs("candidates")
            for open_image in self._worklist.open_images:
                open_image.candidates = open_image.prefetched_analysis = None
        if library_set := self._library_manager.library_set:
            options, vocabulary = self.options, library_set.vocabulary
            self.options = replace(
                options,
                findings=options.findings.intersection(vocabulary.findings),
                pathologies=options.pathologies.intersection(vocabulary.pathologies),
                densities=options.densities.intersection(vocabulary.densities),
            )
        self.restart_search()
        self.segmentation_changed.emit()

    def _on_settings_changed(self, open_image: OpenImage) -> None:
        self._worklist.history_registry.update_default_settings(open_image.user_settings)
        self.restart_search()

    def _start_next_stage(self) -> None:
        """Submit the active image's next stage, or set the status that explains why there is none."""
        open_image = self._worklist.active_image
        if open_image is None:
            return self._set_status("Open a mammogram to see similar cases.")
        if self._worklist.is_blinded:
            return self._set_status(BLINDED_MESSAGE)
        if open_image.segmentation_error:
            return self._set_status(open_image.segmentation_error)
        is_for_processing = open_image.mammogram.header.is_for_processing
        self._set_status(FOR_PROCESSING_MESSAGE if is_for_processing else SEARCHING_MESSAGE)
        if self._jobs.is_busy("debounce"):
            return
        library_set = None if is_for_processing else self._library_manager.library_set
        stage = open_image.get_next_request(
            library_set.combined_library if library_set else None, self.options
        )
        if isinstance(stage, SegmentationRequest):
            return self._submit_segmentation(open_image, stage)
        self._jobs.cancel_jobs("segmentation")  # After an undo, a job for other settings may be running.
        if open_image.history.is_dragging:
            return
        self.segmentation_settled.emit()
        if isinstance(stage, CandidateRequest):
            self._submit_candidate_detection(open_image, stage)
        elif stage and library_set:
            self._submit_search(open_image, library_set, stage)

    def _resume_if_idle(self) -> None:
        if not (
            self.gallery or self._pending_request or self.is_stopped or self._jobs.is_busy("segmentation")
        ):
            self._start_next_stage()

    def _set_status(self, status: str) -> None:
        self.status_message = status
        self.gallery_changed.emit()

    def _stop_search(self, message: str = "The lookup was cancelled.") -> None:
        self.is_stopped = True
        self._set_status(capitalize_first(message))

    def _submit_segmentation(self, open_image: OpenImage, request: SegmentationRequest) -> None:
        def on_result(result: tuple[WorkingImage, Segmentation]) -> None:
            open_image.accept_segmentation(request, result)
            self.segmentation_changed.emit()
            if not self._jobs.is_busy("segmentation"):
                self._start_next_stage()

        self._jobs.submit_job(
            "segmentation",
            request.run_segmentation,
            on_result,
            title="Finding the outlines",
            on_error=lambda message: self._on_segmentation_failed(open_image, capitalize_first(message)),
            on_cancel=self._stop_search,
            let_running_job_finish=True,
        )

    def _on_segmentation_failed(self, open_image: OpenImage, message: str) -> None:
        """Discard the ROI or settings that caused the failure, or else record the error."""
        if self._jobs.is_busy("segmentation") or open_image.is_up_to_date:
            return
        if (
            open_image.known_lesion_circle
            and open_image.user_settings.seed is None
            and not open_image.history.is_dragging
        ):
            open_image.known_lesion_circle = None  # It lies outside this breast mask.
            self.settings_rejected.emit("The known lesion lies outside the breast's outline.")
        elif open_image.segmented_user_settings is None and open_image.user_settings.seed is None:
            open_image.segmentation_error = message
        elif open_image.history.is_dragging:
            return  # The drag may still return to a valid value.
        elif open_image.user_settings == open_image.segmented_user_settings:
            open_image.candidates = ()  # Only the candidate's seed was new; it is outside the mask.
        else:
            open_image.history.revert_settings(
                open_image.segmented_user_settings
                or replace(open_image.user_settings, seed=None, radius=None)
            )
            self.settings_rejected.emit(message)
        self._on_settings_changed(open_image)
        self.segmentation_changed.emit()

    def _submit_candidate_detection(self, open_image: OpenImage, request: CandidateRequest) -> None:
        def on_result(candidates: tuple[RoiCandidate, ...]) -> None:
            open_image.accept_candidates(request, candidates)
            if open_image.candidates is None and self.gallery:
                return self._request_missing_candidates(open_image, self.gallery.request)
            if open_image.is_up_to_date:
                self.segmentation_changed.emit()
            elif self.gallery or self._pending_request:
                return self.restart_search()  # The whole-image segmentation now has a seed.
            self._resume_if_idle()

        def on_error(message: str = "The lookup was cancelled.") -> None:
            if not (self.gallery or self._pending_request):
                self._stop_search(message)

        if not self._jobs.is_busy("candidates"):
            title = "Finding candidates"
            self._jobs.submit_job(
                "candidates",
                request.find_candidates,
                on_result,
                title=title,
                on_error=on_error,
                on_cancel=on_error,
            )

    def _request_missing_candidates(self, open_image: OpenImage, search_request: SearchRequest) -> None:
        """Detect candidates after the search, which does not wait for them if the user selected the ROI."""
        if candidate_request := open_image.get_candidate_request(
            search_request.library, search_request.options
        ):
            self._submit_candidate_detection(open_image, candidate_request)

    def _submit_search(self, open_image: OpenImage, library_set: LibrarySet, request: SearchRequest) -> None:
        def on_result(gallery: Gallery) -> None:
            if request is self._pending_request:
                self.gallery = gallery
                self._set_status("")
                self._request_missing_candidates(open_image, request)

        def on_error(message: str) -> None:
            if request is self._pending_request:
                features = request.library.resolve_options(request.options, self.preset).features
                self._stop_search(
                    MISSING_MODEL_MESSAGE
                    if self._library_manager.weights_error and features == "learned"
                    else message
                )

        self._pending_request, prefetched = request, self.prefetched_gallery
        if prefetched and prefetched.library_set is library_set and vars(prefetched.request) == vars(request):
            self.segmentation_changed.emit()
            return on_result(prefetched)
        self._jobs.submit_job(
            "lookup",
            lambda progress: Gallery(library_set, request, request.run_search(progress)),
            on_result,
            title="Looking for similar cases",
            on_error=on_error,
            on_cancel=self._stop_search,
            let_running_job_finish=True,
        )
