"""The composition root of the session's components."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mammoview.session.annotations.editor import AnnotationEditor
from mammoview.session.annotations.findings import FindingList
from mammoview.session.jobs import JobScheduler, WorkerPool
from mammoview.session.libraries.manager import DEMO_PREFERENCE_VALUE, LibraryManager
from mammoview.session.libraries.pack_importer import PackImporter
from mammoview.session.preferences import Preferences
from mammoview.session.search.case_navigator import CaseNavigator
from mammoview.session.search.coordinator import SearchCoordinator
from mammoview.session.search.gallery import Gallery
from mammoview.session.search.library_evaluator import LibraryEvaluator
from mammoview.session.search.match_browser import MatchBrowser
from mammoview.session.search.named_settings import NamedSettings
from mammoview.session.search.prefetch import Prefetcher
from mammoview.session.studies.analysis import OpenImage
from mammoview.session.studies.worklist import PrepareDisplay, Worklist
from mammoview.session.teaching.quiz import Quiz
from mammoview.session.teaching.result_store import TeachingResultStore
from mammoview.values.cases import Case
from mammoview.values.image import Mammogram
from mammoview.values.packs import find_bundled_pack, is_pack_path

if TYPE_CHECKING:
    from mammoview.search.library import Library


class Session:
    """Connects the components, and implements the few actions that span several of them."""

    def __init__(
        self, worker_pool: WorkerPool, preferences: Preferences, prepare_display: PrepareDisplay
    ) -> None:
        self.preferences = preferences
        self.jobs = JobScheduler(worker_pool)
        self.worklist = Worklist(self.jobs, preferences, prepare_display)
        self.library_manager = LibraryManager(self.jobs, preferences)
        self.pack_importer = PackImporter(self.jobs, preferences.libraries_directory, self.library_manager)
        self.search = SearchCoordinator(self.jobs, self.worklist, self.library_manager)
        self.annotation_editor = AnnotationEditor(self.worklist, self.search)
        self.findings = FindingList(self.jobs, self.worklist, self.search, self.annotation_editor)
        self._prefetcher = Prefetcher(self.jobs, self.worklist, self.library_manager, self.search)
        self.match_browser = MatchBrowser(self.jobs, preferences, self.worklist, self.search, prepare_display)
        self.library_evaluator = LibraryEvaluator(self.jobs, self.library_manager, self.search)
        self.case_navigator = CaseNavigator(
            self.worklist, self.library_manager, self.search, self.match_browser
        )
        result_store = TeachingResultStore(preferences.teaching_results_path)
        self.teaching = Quiz(
            self.jobs,
            self.worklist,
            self.library_manager,
            self.annotation_editor,
            self.case_navigator,
            result_store,
        )
        self.named_settings = NamedSettings(preferences, self.search, self.worklist.pending_writes)

    @property
    def active_image(self) -> OpenImage | None:
        return self.worklist.active_image

    @property
    def library(self) -> Library | None:
        return self.library_manager.library_set.combined_library if self.library_manager.library_set else None

    @property
    def gallery(self) -> Gallery | None:
        return self.search.gallery

    @property
    def current_case(self) -> Case | None:
        """The target of Edit and Remove: the open match, or else the active image's library case."""
        if self.match_browser.current_match:
            return self.match_browser.current_match.match.case
        return (
            self.library_manager.find_case(self.active_image.working_image.digest)
            if self.active_image and self.active_image.working_image
            else None
        )

    def open_paths(self, paths: Sequence[Path]) -> None:
        """Import the library packs among `paths`, and open the others as studies."""
        for pack_path in filter(is_pack_path, paths):
            self.pack_importer.import_pack(pack_path)
        if study_paths := [path for path in paths if not is_pack_path(path)]:
            self.worklist.open_paths(study_paths)

    def open_initial_inputs(
        self, paths: Sequence[Path] = (), *, library_path: Path | None = None, demo: bool = False
    ) -> None:
        """Open the startup images, and only then the library, whose imports would delay the first image.

        Packs in `paths` or `library_path` are imported. So is the installer's, until a library is selected.
        """
        saved_library = self.preferences.get_value("library")
        pack_paths = list(filter(is_pack_path, paths))
        paths = [path for path in paths if not is_pack_path(path)]
        if library_path and library_path.is_file():
            pack_paths, library_path = [*pack_paths, library_path], None
        if not (saved_library or library_path or demo) and (bundled_pack := find_bundled_pack()):
            pack_paths.insert(0, bundled_pack)
        uses_demo_library = library_path is None and (demo or saved_library == DEMO_PREFERENCE_VALUE)
        deferred_calls = []
        if library_path:
            deferred_calls.append(
                partial(self.library_manager.open_library, library_path, save_selection=saved_library is None)
            )
        elif uses_demo_library:
            deferred_calls.append(partial(self.library_manager.open_demo, save_selection=False))
        elif saved_library:
            deferred_calls.append(partial(self.library_manager.open_library, Path(saved_library)))
        if not (library_path or demo) and self.preferences.get_value("pending downloads"):
            deferred_calls.append(partial(self.library_manager.resume_downloads))

        def open_library() -> None:
            while deferred_calls:
                self.jobs.call_later(deferred_calls.pop(0))

        if deferred_calls:
            self.library_manager.set_open_pending()
        deferred_calls += [partial(self.pack_importer.import_pack, path) for path in pack_paths]
        if not (paths or demo or uses_demo_library):
            return open_library()
        self.worklist.loading_finished.connect(open_library)
        if paths:
            self.worklist.open_paths(paths)
        else:
            self.worklist.open_generated_image(_generate_demo_image)

    def open_demo(self) -> None:
        """Open the demo library, and the demo image if no image is open."""
        if self.active_image is None:
            self.worklist.open_generated_image(_generate_demo_image)
        self.library_manager.open_demo()


def _generate_demo_image() -> Mammogram:
    from mammoview.sources.synthetic import generate_demo_query

    return generate_demo_query()
