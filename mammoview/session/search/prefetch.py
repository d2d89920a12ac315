"""Idle-time analysis of the next study, and then of the current study's inactive views."""

from collections.abc import Callable

from mammoview.session.jobs import JobScheduler
from mammoview.session.libraries.library_set import LibrarySet
from mammoview.session.libraries.manager import LibraryManager
from mammoview.session.search.coordinator import SearchCoordinator
from mammoview.session.search.gallery import Gallery
from mammoview.session.studies.analysis import ImageAnalysis, OpenImage
from mammoview.session.studies.worklist import Worklist
from mammoview.values import ProgressCallback
from mammoview.values.search import Options

PREFETCH_JOB_KEY = "ahead"
_PREFETCHED_MATCHES_PER_GROUP = 3
_EVALUATION_JOB_KEY = "score"
"""An evaluation may take minutes and nothing waits for it, so it does not block prefetching."""


class Prefetcher:
    """Prefetches at most one study and one gallery, and yields to any foreground job."""

    def __init__(
        self,
        jobs: JobScheduler,
        worklist: Worklist,
        library_manager: LibraryManager,
        search: SearchCoordinator,
    ) -> None:
        self._jobs, self._worklist, self._library_manager, self._search = (
            jobs,
            worklist,
            library_manager,
            search,
        )
        self._attempted_tasks: dict[object, Options] = {}
        """The started tasks, latest last. A failed task is not retried until the user opens its image."""
        jobs.changed.connect(self._on_jobs_changed)
        worklist.images_changed.connect(self._reset_attempts)
        library_manager.library_set_changed.connect(self._reset_attempts)

    def _reset_attempts(self) -> None:
        self._attempted_tasks = {}
        self._jobs.call_later(self._start_next_task)

    def _on_jobs_changed(self) -> None:
        if not self._jobs.is_busy_except(_EVALUATION_JOB_KEY):
            self._jobs.call_later(self._start_next_task)
        elif self._jobs.is_busy(PREFETCH_JOB_KEY) and self._jobs.is_busy_except(
            PREFETCH_JOB_KEY, _EVALUATION_JOB_KEY
        ):
            self._jobs.cancel_jobs(PREFETCH_JOB_KEY)
            self._attempted_tasks = dict(list(self._attempted_tasks.items())[:-1])

    def _start_next_task(self) -> None:
        worklist, library_set = self._worklist, self._library_manager.library_set
        if self._jobs.is_busy_except(_EVALUATION_JOB_KEY) or (
            worklist.active_image and worklist.active_image.history.is_dragging
        ):
            return
        if worklist.prefetched_image is None and self._register_attempt("decoding"):
            worklist.prefetch_next_study()
        if self._jobs.is_busy(PREFETCH_JOB_KEY) or library_set is None:
            return
        next_image = worklist.prefetched_image
        if next_image and self._register_attempt(next_image):
            return self._submit_analysis(next_image, library_set, self._cache_next_study_result)
        for open_image in () if worklist.is_blinded else worklist.current_images:
            needs_analysis = (
                open_image is not worklist.active_image
                and not open_image.prefetched_analysis
                and open_image.candidates is None
            )
            if needs_analysis and self._register_attempt(open_image):
                return self._submit_analysis(open_image, library_set, self._cache_view_result)

    def _register_attempt(self, task: object) -> bool:
        """Record `task`, and return whether it is new for the current options."""
        if is_new := self._attempted_tasks.get(task) != self._search.options:
            self._attempted_tasks.pop(task, None)
            self._attempted_tasks[task] = self._search.options
        return is_new

    def _submit_analysis(
        self,
        open_image: OpenImage,
        library_set: LibrarySet,
        on_result: Callable[[OpenImage, ImageAnalysis, Gallery], None],
    ) -> None:
        if open_image.mammogram.header.is_for_processing:
            return self._start_next_task()
        analysis, options = open_image.create_snapshot(), self._search.options

        def build_gallery(progress: ProgressCallback) -> Gallery:
            gallery = Gallery(
                library_set, *analysis.run_remaining_stages(library_set.combined_library, options, progress)
            )
            groups = gallery.result.by_diagnosis.values()
            gallery.prefetch_patches(
                [match for group in groups for match in group[:_PREFETCHED_MATCHES_PER_GROUP]], progress
            )
            return gallery

        self._jobs.submit_job(
            PREFETCH_JOB_KEY,
            build_gallery,
            lambda gallery: on_result(open_image, analysis, gallery),
            on_error=lambda message: None,
        )

    def _cache_next_study_result(
        self, open_image: OpenImage, prefetched_analysis: ImageAnalysis, gallery: Gallery
    ) -> None:
        open_image.copy_results_from(prefetched_analysis)
        self._search.prefetched_gallery = gallery

    def _cache_view_result(
        self, open_image: OpenImage, prefetched_analysis: ImageAnalysis, gallery: Gallery
    ) -> None:
        if open_image is not self._worklist.active_image:
            open_image.prefetched_analysis = prefetched_analysis
