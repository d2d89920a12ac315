"""Retrieval of a study from a PACS, displayed as it arrives and followed by the patient's latest prior."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mammoview.images.studies import Study, find_studies
from mammoview.session.annotations.importer import AnnotationImporter
from mammoview.session.events import Event
from mammoview.session.jobs import JobScheduler
from mammoview.session.pacs.received_files import ReceivedFiles, ReceivedPathQueue, merge_displayed_images
from mammoview.session.pacs.study_request import StudyRequest
from mammoview.session.preferences import Preferences
from mammoview.session.studies.worklist import PrepareDisplay, Worklist
from mammoview.values import ProgressCallback

if TYPE_CHECKING:
    from mammoview.pacs.cache import StudyCache
    from mammoview.pacs.servers import PacsServer
    from mammoview.pacs.study_query import StudyQuery, StudyRecord

    StudyLocator = Callable[[ProgressCallback], tuple[PacsServer, StudyRecord | StudyQuery] | None]

RETRIEVE_JOB_KEY, DECODE_JOB_KEY = "retrieve", "decode"
LAST_RETRIEVED_PREFERENCE = "last retrieved"


@dataclass(eq=False)
class _RetrievalState:
    is_prior: bool
    image_keys_at_request: set[str] | None
    """The images displayed at the time of the request. None if the study must not replace the display."""
    path_queue: ReceivedPathQueue = field(default_factory=ReceivedPathQueue)
    received: ReceivedFiles = field(default_factory=ReceivedFiles)
    last_listed: ReceivedFiles | None = None
    """The last snapshot that was added to the worklist."""
    auto_selected_paths: set[Path | None] = field(default_factory=set)
    server: PacsServer | None = None
    directory: Path | None = None
    errors: tuple[str, ...] | None = None
    """None until the transfer has ended."""


class PacsRetriever:
    """Runs one retrieval at a time, since C-MOVE needs the port. An interrupted one resumes on reopening."""

    def __init__(
        self,
        jobs: JobScheduler,
        preferences: Preferences,
        worklist: Worklist,
        annotation_importer: AnnotationImporter,
        prepare_display: PrepareDisplay,
        is_user_interacting: Callable[[], bool],
    ) -> None:
        self._jobs, self._preferences, self._worklist = jobs, preferences, worklist
        self._annotation_importer, self._prepare_display, self._is_user_interacting = (
            annotation_importer,
            prepare_display,
            is_user_interacting,
        )
        self._cache: StudyCache | None = None
        self._cache_lock = threading.Lock()
        self._retrieval: _RetrievalState | None = None
        self._deferred_retrieval: _RetrievalState | None = None
        """Has new views of the displayed study, which are deferred while the user is interacting."""
        self._deferred_prior_directory: Path | None = None
        """The directory of the study whose prior is deferred."""
        self._servers_by_directory: dict[Path, PacsServer] = {}
        """Keyed by a study's cache directory, as is `_incomplete_reasons`."""
        self._incomplete_reasons: dict[Path, str] = {}
        self.changed: Event[()] = Event()
        self.status_reported: Event[str] = Event()
        worklist.images_changed.connect(self._on_images_changed)
        worklist.loading_finished.connect(
            lambda: jobs.call_later(self.process_received_files) if self._retrieval else None
        )

    def get_cache(self) -> StudyCache:
        """Return the study cache, creating it on first use. Call it on a worker."""
        from mammoview.pacs.cache import StudyCache

        with self._cache_lock:
            self._cache = self._cache or StudyCache()
            return self._cache

    def close(self) -> None:
        """Close the study cache. No job may be running."""
        if self._cache:
            self._cache.close()
            self._cache = None

    @property
    def displayed_study(self) -> Study | None:
        index = self._worklist.study_index
        return None if index is None else self._worklist.studies[index]

    @property
    def has_deferred_views(self) -> bool:
        return bool(self._deferred_retrieval or self._deferred_prior_directory)

    def is_study_displayed(self, study: Study | None) -> bool:
        """Return whether an image of `study` is displayed, also if the study has grown since."""
        files = {header.file_paths[0] for header in study.headers} if study else set()
        return any(
            not files.isdisjoint(open_image.mammogram.header.file_paths)
            for open_image in self._worklist.current_images
        )

    def get_source_server(self, study: Study | None) -> PacsServer | None:
        """Return the server from which `study` was retrieved, or None."""
        return self._servers_by_directory.get(_get_study_directory(study)) if study else None

    def get_status_badge(self, study: Study) -> str:
        """Return "ARRIVING", "INCOMPLETE" or an empty string."""
        if self._retrieval and self._retrieval.directory == _get_study_directory(study):
            return "ARRIVING"
        return "INCOMPLETE" if _get_study_directory(study) in self._incomplete_reasons else ""

    def retrieve_study(self, server: PacsServer, study: StudyRecord) -> None:
        """Retrieve and display a study from a search result."""
        self._retrieve_and_display(lambda progress: (server, study))

    def retrieve_requested_study(self, request: StudyRequest) -> None:
        """Retrieve and display the study with the accession number or UID of `request`."""

        def locate_study(progress: ProgressCallback) -> tuple[PacsServer, StudyQuery]:
            from mammoview.pacs.servers import resolve_server
            from mammoview.pacs.study_query import StudyQuery

            return resolve_server(request.server), StudyQuery(
                accession_number=request.accession, study_uid=request.uid
            )

        self._retrieve_and_display(locate_study)

    def process_received_files(self) -> None:
        """Add received files to the worklist, and display them unless that would interrupt the user."""
        if self._jobs.is_busy("open"):
            return
        retrieval = self._retrieval
        if retrieval and retrieval.received is not retrieval.last_listed:
            self._update_worklist(retrieval)
        if self.has_deferred_views:
            self._display_deferred_views()
        if retrieval and retrieval.received.is_complete and retrieval.errors is not None:
            self._finish_retrieval(retrieval)

    def _retrieve_and_display(self, locate_study: StudyLocator) -> None:
        self._jobs.abort_job("open")
        self._start_retrieval(
            _RetrievalState(False, self._get_displayed_image_keys()), locate_study, "Retrieving the study"
        )

    def _get_displayed_image_keys(self) -> set[str]:
        return {open_image.loaded_image.key for open_image in self._worklist.current_images}

    def _start_retrieval(self, retrieval: _RetrievalState, locate_study: StudyLocator, title: str) -> None:
        self._discard_retrieval()
        self._retrieval = retrieval
        self._pin_cache_directories()

        def transfer_study(progress: ProgressCallback) -> tuple[str, ...]:
            from mammoview.pacs.retrieval import retrieve_study

            def report_prior_progress(task: str, completed_count: int, total: int) -> None:
                progress("Retrieving the prior", completed_count, total)

            try:
                if (location := locate_study(progress)) is None:
                    return ()
                retrieval.server, study = location
                report_progress = report_prior_progress if retrieval.is_prior else progress
                enqueue_path = retrieval.path_queue.put
                return retrieve_study(
                    retrieval.server,
                    study,
                    self.get_cache(),
                    on_file_received=enqueue_path,
                    progress=report_progress,
                ).errors
            finally:
                retrieval.path_queue.put(None)

        def completed_count(errors: tuple[str, ...]) -> None:
            retrieval.errors = errors
            self.process_received_files()

        self._jobs.submit_job(
            RETRIEVE_JOB_KEY,
            transfer_study,
            completed_count,
            title=title,
            on_error=lambda cause: completed_count((cause,)),
            on_cancel=self._on_retrieval_cancelled,
        )
        self._read_next_batch(retrieval)

    def _read_next_batch(self, retrieval: _RetrievalState) -> None:
        previous, annotation_store = retrieval.received, self._worklist.history_registry.store

        def read_batch(progress: ProgressCallback) -> ReceivedFiles:
            received = previous.read_next_batch(retrieval.path_queue, progress)
            return (
                received
                if retrieval.is_prior
                else received.decode_best_views(annotation_store, self._prepare_display, progress)
            )

        def on_result(received: ReceivedFiles) -> None:
            retrieval.received = received
            if not received.is_complete:
                self._read_next_batch(retrieval)
            self.process_received_files()

        def on_error(cause: str) -> None:
            self._discard_retrieval()
            self._worklist.error_reported.emit(f"The study could not be read: {cause}")

        self._jobs.submit_job(DECODE_JOB_KEY, read_batch, on_result, on_error=on_error)

    def _update_worklist(self, retrieval: _RetrievalState) -> None:
        worklist, received, previous = (
            self._worklist,
            retrieval.received,
            retrieval.last_listed or ReceivedFiles(),
        )
        retrieval.last_listed = received
        if not (received.studies and retrieval.server):
            return
        directory = retrieval.directory = _get_study_directory(received.studies[0])
        self._servers_by_directory[directory] = retrieval.server
        self._incomplete_reasons[directory] = "its retrieval was stopped"
        evicted = {
            cached_directory
            for cached_directory in self._servers_by_directory
            if not cached_directory.exists()
        }
        listed_studies = [study for study in worklist.studies if _get_study_directory(study) not in evicted]
        studies = find_studies([], known_studies=(*received.studies, *listed_studies)).studies
        if received.display_images and self._is_directory_displayed(directory):
            self._deferred_retrieval, retrieval.image_keys_at_request = retrieval, None
            worklist.add_images(studies)
        elif received.display_images and retrieval.image_keys_at_request is not None:
            displayed_keys = self._get_displayed_image_keys()
            should_display = not (
                displayed_keys and displayed_keys.isdisjoint(retrieval.image_keys_at_request)
            )
            retrieval.image_keys_at_request = None
            retrieval.auto_selected_paths = {image.original.header.path for image in received.display_images}
            worklist.add_images(studies, received.display_images if should_display else ())
        else:
            worklist.add_images(studies)
        has_new_files = len(received.headers) + len(received.annotation_paths) > len(previous.headers) + len(
            previous.annotation_paths
        )
        if received.annotation_paths and has_new_files:
            self._annotation_importer.import_files(received.annotation_paths, received.studies)
        self.changed.emit()

    def _is_directory_displayed(self, directory: Path | None) -> bool:
        return self.displayed_study is not None and _get_study_directory(self.displayed_study) == directory

    def _display_deferred_views(self) -> None:
        """Display deferred views once the user is idle. A new layout would end a drag, match or zoom."""
        worklist, retrieval, images = self._worklist, self._deferred_retrieval, None
        if retrieval and retrieval.last_listed and self._is_directory_displayed(retrieval.directory):
            images = merge_displayed_images(
                worklist.current_images, retrieval.last_listed.display_images, retrieval.auto_selected_paths
            )
        if images == [open_image.loaded_image for open_image in worklist.current_images]:
            images = None
        shows_prior = (
            self._is_directory_displayed(self._deferred_prior_directory) and worklist.hanging == "prior"
        )
        if (images or shows_prior) and self._is_user_interacting():
            return
        self._deferred_retrieval = self._deferred_prior_directory = None
        if images and retrieval and retrieval.last_listed:
            retrieval.auto_selected_paths |= {
                image.original.header.path for image in retrieval.last_listed.display_images
            }
            worklist.add_images(worklist.studies, images)
        if shows_prior and worklist.study_index is not None:
            worklist.open_study(worklist.study_index, worklist.find_study_header(worklist.active_image))
        self.changed.emit()

    def _finish_retrieval(self, retrieval: _RetrievalState) -> None:
        self._retrieval = None
        received, directory, server = retrieval.received, retrieval.directory, retrieval.server
        causes = "; ".join((*(retrieval.errors or ()), *received.errors))
        subject = "prior" if retrieval.is_prior else "study"
        if not (directory and server):
            if causes or server:
                cause = causes or "it holds no images"
                self._worklist.error_reported.emit(f"The {subject} could not be opened: {cause}.")
            else:
                self.status_reported.emit("The PACS has no prior of this patient.")
        elif causes:
            self._incomplete_reasons[directory] = causes
            self._worklist.error_reported.emit(f"The {subject} is incomplete: {causes}.")
        else:
            del self._incomplete_reasons[directory]
        if directory and retrieval.is_prior and (study := self.displayed_study):
            if any(
                _get_study_directory(listed_study) == directory
                and listed_study.patient_index == study.patient_index
                for listed_study in self._worklist.studies
            ):
                self._deferred_prior_directory = _get_study_directory(study)
                self.status_reported.emit("The prior has arrived.")
                self._display_deferred_views()
        elif directory and server and not (retrieval.is_prior or retrieval.errors):
            locate_study = partial(_find_prior, server, received.studies[0])
            self._start_retrieval(_RetrievalState(True, None), locate_study, "Looking for a prior")
        self.changed.emit()

    def _on_retrieval_cancelled(self) -> None:
        self._discard_retrieval()
        self._warn_if_incomplete()

    def _discard_retrieval(self) -> None:
        self._jobs.cancel_jobs(RETRIEVE_JOB_KEY, DECODE_JOB_KEY)
        self._retrieval = None
        self.changed.emit()

    def _on_images_changed(self) -> None:
        if not (self._worklist.studies or self._worklist.current_images):
            self._discard_retrieval()
        self._pin_cache_directories()
        self._jobs.call_later(self._save_last_study)
        self._jobs.call_later(self._warn_if_incomplete)

    def _pin_cache_directories(self) -> None:
        """Protect the displayed patient's studies from eviction. Evicted studies leave the worklist."""
        if self._cache:
            patient_index = self.displayed_study.patient_index if self.displayed_study else None
            directories = [
                _get_study_directory(study)
                for study in self._worklist.studies
                if study.patient_index == patient_index
            ]
            # The cache never evicts the directory of a running retrieval.
            self._cache.pin_directories(directories)

    def _warn_if_incomplete(self) -> None:
        if (study := self.displayed_study) and self.get_status_badge(study) == "INCOMPLETE":
            self._worklist.error_reported.emit(
                f"The study is incomplete: {self._incomplete_reasons[_get_study_directory(study)]}."
            )

    def _save_last_study(self) -> None:
        """Save the server and UID of a retrieved study, since the cache does not survive a restart."""
        if study := self.displayed_study:
            server = self.get_source_server(study)
            reference = [server.name or server.address, study.identity_header.study_uid] if server else []
            self._preferences.set_value(LAST_RETRIEVED_PREFERENCE, reference)
            if server:
                self._preferences.set_value("last study", [])


def _get_study_directory(study: Study) -> Path:
    return study.headers[0].file_paths[0].parent


def _find_prior(
    server: PacsServer, study: Study, progress: ProgressCallback
) -> tuple[PacsServer, StudyRecord] | None:
    from mammoview.pacs.search import find_latest_prior

    prior = find_latest_prior(server, study.identity_header, progress)
    return (server, prior) if prior else None
