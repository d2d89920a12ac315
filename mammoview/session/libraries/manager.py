"""Selection, building and editing of libraries, and fetching of the model weights.

A library remains searchable while it is written. A newer snapshot replaces it once that has loaded.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING

from mammoview.session.events import Event
from mammoview.session.jobs import JobScheduler
from mammoview.session.libraries.build_progress import BuildProgress
from mammoview.session.libraries.edit_tasks import LibraryEditTask
from mammoview.session.libraries.library_set import LibrarySet
from mammoview.session.libraries.recommended import RECOMMENDED_COLLECTIONS
from mammoview.session.preferences import Preferences
from mammoview.values import ProgressCallback
from mammoview.values.cases import Case

if TYPE_CHECKING:
    from mammoview.library.build_report import BuildReport
    from mammoview.sources.entries import SourceEntries

DEMO_PREFERENCE_VALUE = "demo"
"""Stored in the preference "library" instead of a path."""
PACK_JOB_KEY = "pack"
BUILD_CANCELLED_MESSAGE = (
    "The build was stopped. Finished cases are kept; start it again to go on from there."
)
BUILD_RUNNING_MESSAGE = "A library is still being built. Try again when that has finished."

LibraryOpenResult = tuple[LibrarySet | None, list[str]]


def is_demo_library(path: Path) -> bool:
    """Return whether `path` is a demo library of any version."""
    return path.match("demo-*/Demo")


class LibraryManager:
    """Owns `library_set`, and runs the jobs that open, build or edit libraries."""

    def __init__(self, jobs: JobScheduler, preferences: Preferences) -> None:
        self._jobs, self._preferences = jobs, preferences
        self.library_set: LibrarySet | None = None
        self.weights_error: str | None = None
        """The reason that the model weights are missing, or None."""
        self._selected_paths: tuple[Path, ...] = ()
        """The libraries that are searched, or will be once they have opened."""
        self._should_save_selection = False
        self._stale_paths: set[Path] = set()
        self._build_progress: BuildProgress | None = None
        self._is_open_pending = False
        self._has_requested_weights = False
        self._callbacks_awaiting_weights: dict[str, Callable[[], None]] = {}

        self.library_set_changed: Event[()] = Event()
        self.changed: Event[()] = Event()
        """Emitted on any change of state, such as the start of a build."""
        self.build_finished: Event[Path, BuildReport] = Event()
        self.exam_added: Event[Path, BuildReport] = Event()
        """Emitted when the open exam has been added to a library."""
        self.error_reported: Event[str] = Event()

    @property
    def is_preparing(self) -> bool:
        return (
            self._is_open_pending
            or self.is_building
            or any(map(self._jobs.is_busy, ("weights", "demo", "library", PACK_JOB_KEY)))
        )

    @property
    def is_building(self) -> bool:
        return self._build_progress is not None or "download" in self._callbacks_awaiting_weights

    @property
    def is_writing(self) -> bool:
        """Whether an edit is in progress. A build does not count, since it does not block edits."""
        return self._jobs.is_busy("write") or "write" in self._callbacks_awaiting_weights

    @property
    def personal_library_path(self) -> Path:
        return self._preferences.libraries_directory / "My cases"

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(self.library_set.libraries) if self.library_set else ()

    @property
    def target_paths(self) -> list[Path]:
        """The libraries to which a case may be added, default first. The demo is excluded, since it may be
        rebuilt.
        """
        return list(
            dict.fromkeys(
                [self.personal_library_path, *(path for path in self.paths if not is_demo_library(path))]
            )
        )

    def find_case(self, digest: str | None) -> Case | None:
        """Return the case `digest` from the first open library that contains it, or None."""
        return self.library_set.find_case(digest or "") if self.library_set else None

    def set_open_pending(self) -> None:
        """Record that a library is about to be opened, so that the window does not offer one."""
        self._is_open_pending = True
        self.changed.emit()

    def open_library(self, path: Path, *, save_selection: bool = True) -> None:
        """Search only `path`. At startup, the last run's library is opened with the others that it had."""
        is_restoring = (
            save_selection
            and not self._selected_paths
            and str(path) == self._preferences.get_value("library")
        )
        other_paths = self._preferences.get_value("other libraries", []) if is_restoring else []
        self.select_libraries([path, *map(Path, other_paths)], save_selection=save_selection)

    def select_libraries(self, paths: Sequence[Path], *, save_selection: bool = True) -> None:
        """Open and search `paths`. With `save_selection`, they are also opened at the next start."""
        self._jobs.cancel_jobs("demo")
        self._selected_paths = tuple(dict.fromkeys(path.resolve() for path in paths))
        self._stale_paths.update(self._selected_paths)  # Another program may have changed them.
        self._should_save_selection = save_selection
        self._reload_libraries("Opening the library")

    def add_library(self, path: Path) -> None:
        """Search `path` with the selected libraries, except the demo."""
        self.select_libraries([*filterfalse(is_demo_library, self._selected_paths), path])

    def open_demo(self, *, save_selection: bool = True) -> None:
        """Search the demo library, building it if needed."""
        directory = self._preferences.libraries_directory

        def build_demo(progress: ProgressCallback) -> Path:
            from mammoview.session.libraries.background_tasks import ensure_demo_library

            return ensure_demo_library(directory, progress)

        def on_result(path: Path) -> None:
            self.select_libraries([path], save_selection=save_selection)

        def submit_job() -> None:
            title = "Making the demo library"
            self._jobs.submit_job(
                "demo",
                build_demo,
                on_result,
                title=title,
                on_error=self._report_error,
                on_cancel=self.changed.emit,
            )

        self._run_after_weights("demo", submit_job)

    def download_mias(self) -> None:
        """Download and build mini-MIAS. The user must have accepted its license."""
        self.download_collections(["mini-MIAS"])

    def download_collections(self, names: Sequence[str]) -> None:
        """Download and build the `RECOMMENDED_COLLECTIONS` `names`, whose terms the user has accepted.

        A failure skips one collection, and a cancellation all. After an exit, `resume_downloads` continues.
        """
        if self.is_building:
            return self.error_reported.emit(BUILD_RUNNING_MESSAGE)
        self._preferences.set_value("pending downloads", list(names))
        if self.weights_error:  # Retry the model, since the user has asked for network access again.
            self._has_requested_weights = False
        self._run_after_weights("download", lambda: self._download_next_collection(names))
        self.changed.emit()

    def resume_downloads(self) -> None:
        """Continue the downloads that were running when the program last exited."""
        if names := self._preferences.get_value("pending downloads", []):
            self.download_collections(names)

    def _download_next_collection(self, names: Sequence[str]) -> None:
        self._preferences.set_value("pending downloads", list(names))
        if names:
            directory = self._preferences.data_directory / "downloads"
            self.build_library(
                None,
                partial(RECOMMENDED_COLLECTIONS[names[0]].fetch_entries, directory),
                on_finished=lambda is_cancelled: self._download_next_collection(
                    [] if is_cancelled else names[1:]
                ),
            )

    def build_collection(self, source: Path) -> None:
        """Build a library from a local copy of a public collection, detected from `source`."""

        def read_entries(progress: ProgressCallback) -> SourceEntries:
            from mammoview.sources import source_readers

            return source_readers.read_source_entries(source, progress=progress)

        self.build_library(None, read_entries)

    def build_library(
        self,
        path: Path | None,
        read_entries: Callable[[ProgressCallback], SourceEntries],
        *,
        lesions_only: bool = False,
        on_finished: Callable[[bool], object] = lambda is_cancelled: None,
    ) -> None:
        """Build a library and add it to the search. If `path` is None, it is named after its collection.

        `on_finished` is called after success or failure too, with whether the user cancelled the build.
        """
        if self.is_building:
            return self.error_reported.emit(BUILD_RUNNING_MESSAGE)
        build_progress, directory = BuildProgress(), self._preferences.libraries_directory

        def run_build(progress: ProgressCallback) -> BuildReport:
            from mammoview.library.build import build_from_entries

            def report_progress(task: str, completed_count: int, total: int) -> None:
                build_progress.completed_count = completed_count
                progress(task, completed_count, total)

            entries = read_entries(progress)
            target = (path or directory / entries.items[0].source).resolve()
            target.parent.mkdir(parents=True, exist_ok=True)
            build_progress.total_count, build_progress.path = len(entries), target
            report = build_from_entries(target, entries, lesions_only=lesions_only, progress=report_progress)
            return replace(report, notes=(*entries.notes, *report.notes))

        def on_result(report: BuildReport) -> None:
            self._finish_build(
                build_progress, has_cases=bool(report.added or report.updated or report.unchanged)
            )
            self.build_finished.emit(build_progress.path or directory, report)
            on_finished(False)

        def on_error(message: str, *, is_cancelled: bool = False) -> None:
            self._finish_build(build_progress, has_cases=build_progress.path in self.paths)
            self.error_reported.emit(message)
            on_finished(is_cancelled)

        on_cancel = partial(on_error, BUILD_CANCELLED_MESSAGE, is_cancelled=True)
        self._build_progress, title = build_progress, "Building the library"
        self._run_after_weights(
            "build",
            lambda: self._jobs.submit_job(
                "build", run_build, on_result, title=title, on_error=on_error, on_cancel=on_cancel
            ),
        )

    def refresh_partial_build(self) -> None:
        """Add a running build's new cases to the search, if a refresh is due. Call it while the user is
        idle.
        """
        build_progress = self._build_progress
        if build_progress and build_progress.path and not self._jobs.is_busy("library"):
            library = self.library_set.libraries.get(build_progress.path) if self.library_set else None
            if build_progress.is_refresh_due(len(library.cases) if library else 0):
                self._include_build(build_progress)

    def submit_edit(
        self, path: Path, edit: LibraryEditTask, on_finished: Callable[[bool], object] = lambda saved: None
    ) -> None:
        """Run `edit` on the library at `path`, then call `on_finished` with whether it was saved.

        An edit cannot be cancelled: it is short, and the user's input must not be lost.
        """
        if self.is_writing:  # Retry after the current edit.
            return self._jobs.call_later(lambda: self.submit_edit(path, edit, on_finished))
        path = path.resolve()

        def on_result(report: BuildReport | None) -> None:
            self._invalidate_library(path)
            if path not in self._selected_paths:
                self._preferences.add_recent_path("libraries", path)
            on_finished(True)
            if report:
                self.exam_added.emit(path, report)

        def on_error(message: str) -> None:
            self._report_error(message)
            on_finished(False)

        def submit_job() -> None:
            self._jobs.submit_job(
                "write", lambda progress: edit(path, progress), on_result, on_error=on_error
            )

        self._run_after_weights("write", submit_job)

    def fetch_weights(self, directory: Path | None = None) -> None:
        """Import the weights from `directory`, or else download them. Waiting jobs start even on failure."""

        def acquire_weights(progress: ProgressCallback) -> None:
            from mammoview.models import weights

            if directory:
                weights.import_weights(directory)
            else:
                weights.download_weights(progress)

        def on_finished(message: str | None) -> None:
            is_first_request, was_missing = not self._has_requested_weights, self.weights_error
            self._has_requested_weights = True
            if message and not is_first_request:
                self.error_reported.emit(message)
            if is_first_request or not message:
                self.weights_error = message
            if was_missing and not message and self.library_set:
                self._stale_paths.update(self._selected_paths)
                self._reload_libraries()
            while self._callbacks_awaiting_weights:
                self._callbacks_awaiting_weights.popitem()[1]()
            self.changed.emit()

        def on_cancel() -> None:
            cancelled_download = self._callbacks_awaiting_weights.pop("download", None)
            on_finished("The download was cancelled.")
            if cancelled_download:
                self._download_next_collection([])
                # Without a library, the user chooses again, and each choice needs the model.
                self._has_requested_weights = bool(self._selected_paths)

        self._jobs.submit_job(
            "weights",
            acquire_weights,
            on_finished,
            title="Getting the image model",
            on_error=on_finished,
            on_cancel=on_cancel,
        )
        self.changed.emit()

    def _run_after_weights(self, job_key: str, callback: Callable[[], None]) -> None:
        """Call `callback` after the first attempt to fetch weights, so that no library is prepared twice."""
        self._is_open_pending = False
        if self._has_requested_weights:
            callback()
            self.changed.emit()
        else:
            self._callbacks_awaiting_weights[job_key] = callback
            if not self._jobs.is_busy("weights"):
                self.fetch_weights()

    def _finish_build(self, build_progress: BuildProgress, *, has_cases: bool) -> None:
        self._build_progress = None
        if has_cases:
            self._include_build(build_progress)
        elif build_progress.is_in_search:
            self._selected_paths = tuple(path for path in self._selected_paths if path != build_progress.path)
            self._reload_libraries()
        self.changed.emit()

    def _include_build(self, build_progress: BuildProgress) -> None:
        assert build_progress.path
        if not build_progress.is_in_search:
            # Synthetic cases do not belong among real ones.
            retained_paths = (path for path in self._selected_paths if not is_demo_library(path))
            self._selected_paths = tuple(dict.fromkeys([*retained_paths, build_progress.path]))
            build_progress.is_in_search = self._should_save_selection = True
        self._invalidate_library(build_progress.path)

    def _invalidate_library(self, path: Path) -> None:
        if path in self._selected_paths:
            self._stale_paths.add(path)
            self._reload_libraries()
        self.changed.emit()

    def _reload_libraries(self, title: str = "") -> None:
        def submit_job() -> None:
            paths, build_progress = self._selected_paths, self._build_progress
            libraries = self.library_set.libraries if self.library_set else {}
            cached_libraries = {
                path: library for path, library in libraries.items() if path not in self._stale_paths
            }
            build_totals = (
                {build_progress.path: build_progress.total_count}
                if build_progress and build_progress.path
                else {}
            )

            def load_libraries(progress: ProgressCallback) -> LibraryOpenResult:
                from mammoview.session.libraries.background_tasks import open_libraries

                return open_libraries(paths, cached_libraries, build_totals, progress)

            self._jobs.submit_job(
                "library",
                load_libraries,
                self._on_libraries_opened,
                title=title,
                on_error=self._revert_selection,
                on_cancel=self._revert_selection,
            )

        self._run_after_weights("library", submit_job)

    def _on_libraries_opened(self, result: LibraryOpenResult) -> None:
        library_set, errors = result
        build_progress = self._build_progress
        if library_set is None and not errors:
            return self.changed.emit()  # The build has not written its first cases yet.
        if library_set is None:
            return self._revert_selection("\n".join(errors))
        if build_progress and build_progress.path in library_set.libraries:
            build_progress.record_refresh()
        if self._should_save_selection:
            self._save_selection(library_set)
        is_unchanged = self.library_set and self.library_set.libraries == library_set.libraries
        # Do not retry a library that failed to open at every edit. It stays in the preferences.
        self._selected_paths = tuple(
            path
            for path in self._selected_paths
            if path in library_set.libraries or (build_progress and path == build_progress.path)
        )
        self._should_save_selection = self._should_save_selection and len(self._selected_paths) > len(
            library_set.libraries
        )
        self._stale_paths.clear()
        if not is_unchanged:
            self.library_set = library_set
            self.library_set_changed.emit()
        self.changed.emit()
        if errors:
            self.error_reported.emit("\n".join(errors))

    def _save_selection(self, library_set: LibrarySet) -> None:
        first_path, *other_paths = sorted(self._selected_paths, key=is_demo_library)
        self._preferences.set_value(
            "library", DEMO_PREFERENCE_VALUE if is_demo_library(first_path) else str(first_path)
        )
        self._preferences.set_value("other libraries", list(map(str, other_paths)))
        for path in library_set.libraries:
            if not is_demo_library(path):
                self._preferences.add_recent_path("libraries", path)

    def _revert_selection(self, message: str = "") -> None:
        """Restore the selection to the libraries that are open, and report `message`."""
        self._selected_paths, self._should_save_selection = self.paths, False
        self._report_error(message)

    def _report_error(self, message: str) -> None:
        if message:
            self.error_reported.emit(message)
        self.changed.emit()
