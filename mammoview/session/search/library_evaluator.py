"""Background evaluation of the selected features and selection method on the library."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mammoview.errors import LibraryError
from mammoview.session.events import Event
from mammoview.session.formatting import capitalize_first, format_training_exclusion
from mammoview.session.jobs import JobScheduler
from mammoview.session.libraries.manager import LibraryManager
from mammoview.session.search.coordinator import SEARCH_JOB_KEYS, SearchCoordinator
from mammoview.values import ProgressCallback
from mammoview.values.presets import Preset
from mammoview.values.search import Options, SelectionLabel

if TYPE_CHECKING:
    from mammoview.evaluation.method_evaluation import MethodEvaluation
    from mammoview.search.library import Library

SelectionParameters = tuple[tuple[str, float], ...]


@dataclass(frozen=True)
class EvaluationRequest:
    """The inputs of an evaluation, which is independent of filters and of the open image."""

    library: Library
    options: Options
    preset: Preset

    def evaluate_library(self, progress: ProgressCallback) -> MethodEvaluation:
        """Return the cross-validated scores of the options on the library."""
        from mammoview.evaluation.method_evaluation import evaluate_method

        return evaluate_method(self.library, self.options, self.preset, progress=progress)

    def evaluate_with_exclusion_count(self, progress: ProgressCallback) -> tuple[MethodEvaluation, int]:
        """Return the scores and the number of images excluded as queries, because their patients trained
        the model.
        """
        from mammoview.evaluation.cross_validation import find_model_training_cases

        excluded_count = len(
            find_model_training_cases(
                self.library, self.library.build_search_spec(self.options, self.preset).comparison
            )
        )
        try:
            return self.evaluate_library(progress), excluded_count
        except LibraryError as error:
            raise LibraryError(
                f"{error} {format_training_exclusion(excluded_count)}" if excluded_count else str(error)
            ) from error


class LibraryEvaluator:
    """Evaluates the largest open library whenever the options change and the search is idle."""

    def __init__(
        self, jobs: JobScheduler, library_manager: LibraryManager, search: SearchCoordinator
    ) -> None:
        self._jobs, self._library_manager, self._search = jobs, library_manager, search
        self.request: EvaluationRequest | None = None
        self.evaluation: MethodEvaluation | None = None
        self.excluded_image_count = 0
        """The number of images excluded as queries, because their patients trained the model."""
        self.error_message = ""
        self._parameters_by_method: dict[str, SelectionParameters] = {}
        self._is_start_scheduled = False
        self.changed: Event[()] = Event()
        search.gallery_changed.connect(self._on_gallery_changed)
        jobs.changed.connect(self._schedule_start)

    @property
    def is_waiting_for_build(self) -> bool:
        library_set = self._library_manager.library_set
        return bool(library_set and library_set.largest_library.path in library_set.build_totals)

    def set_selection_method(self, name: str, parameters: SelectionParameters | None = None) -> None:
        """Set the feature selection method. If `parameters` is None, its last parameters are reused."""
        if parameters is not None:
            self._parameters_by_method[name] = parameters
        self._search.set_options(method=name, parameters=self._parameters_by_method.get(name, ()))

    def set_selection_label(self, label: SelectionLabel) -> None:
        """Set the label for which features are selected."""
        self._search.set_options(label=label)

    def retry_evaluation(self) -> None:
        """Clear the error and start the evaluation again."""
        self.error_message = ""
        self.changed.emit()
        self._submit_evaluation()

    def _on_gallery_changed(self) -> None:
        library_set, preset, request = self._library_manager.library_set, self._search.preset, None
        if library_set:
            library = library_set.largest_library  # A combined search uses this library's fit too.
            resolved = library.resolve_options(self._search.options, preset)
            options = Options(
                resolved.whole, resolved.features, resolved.method, resolved.label, resolved.parameters
            )
            request = EvaluationRequest(library, options, preset)
        if request != self.request:
            self._jobs.cancel_jobs("score")
            self.request, self.evaluation = request, None
            self.error_message = ""
            self.changed.emit()
            self._schedule_start()

    def _schedule_start(self) -> None:
        """Defer the start until the gallery is painted, which a busy worker would slow several times over."""
        if self.request and not (self.evaluation or self._is_start_scheduled):
            self._is_start_scheduled = True
            self._jobs.call_later(self._start_if_idle)

    def _start_if_idle(self) -> None:
        self._is_start_scheduled = False
        is_busy = any(map(self._jobs.is_busy, ("open", *SEARCH_JOB_KEYS, "crops", "score")))
        if not (self.evaluation or self.error_message or is_busy or self.is_waiting_for_build):
            if self._search.is_stopped:
                self._on_evaluation_failed()  # The user has just cancelled the same fit.
            else:
                self._submit_evaluation()

    def _submit_evaluation(self) -> None:
        if self.request:
            self._jobs.submit_job(
                "score",
                self.request.evaluate_with_exclusion_count,
                self._on_evaluation_finished,
                title="Measuring the library",
                on_error=self._on_evaluation_failed,
                on_cancel=self._on_evaluation_failed,
            )

    def _on_evaluation_finished(self, result: tuple[MethodEvaluation, int]) -> None:
        self.evaluation, self.excluded_image_count = result
        self.changed.emit()

    def _on_evaluation_failed(self, message: str = "How well this library does was not measured.") -> None:
        self.error_message = capitalize_first(message)
        self.changed.emit()
