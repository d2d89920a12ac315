"""The saved PACS servers and the study search. `mammoview.pacs` is imported only on workers."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING

from mammoview.session.events import Event
from mammoview.session.jobs import JobScheduler
from mammoview.session.preferences import Preferences
from mammoview.values import ProgressCallback

if TYPE_CHECKING:
    from mammoview.pacs.search import StudySearchResult
    from mammoview.pacs.servers import PacsServer
    from mammoview.pacs.study_query import StudyQuery, StudyRecord

PACS_SEARCH_JOB_KEY = "pacs search"


@dataclass(frozen=True, repr=False)
class SearchCriteria:
    """The search fields as typed. If all are empty, the search is for today's mammograms."""

    patient_id: str = ""
    name: str = ""
    accession: str = ""
    date_range: str = ""

    @property
    def is_empty(self) -> bool:
        return not any(astuple(self))

    def to_query(self) -> StudyQuery:
        """Return the criteria as a query, parsing `date_range`."""
        from mammoview.pacs.study_query import StudyQuery, parse_date_range

        if self.is_empty:
            return StudyQuery.for_todays_mammograms()
        start_date, end_date = parse_date_range(self.date_range) if self.date_range else (None, None)
        return StudyQuery(self.patient_id, self.name, self.accession, start_date, end_date)


class PacsSearch:
    """Owns the selected server and its search results."""

    def __init__(self, jobs: JobScheduler, preferences: Preferences) -> None:
        self._jobs, self._preferences = jobs, preferences
        self.servers: dict[str, PacsServer] = {}
        self.results: tuple[StudyRecord, ...] = ()
        """Always from `server`; cleared when that changes."""
        self.status_message = ""
        self.has_failed = False
        self.changed: Event[()] = Event()

    @property
    def server(self) -> PacsServer | None:
        return self.servers.get(
            self._preferences.get_value("server", ""), next(iter(self.servers.values()), None)
        )

    def load_servers(self, on_loaded: Callable[[], object]) -> None:
        """Read the saved servers on a worker, then call `on_loaded`."""

        def read_servers(progress: ProgressCallback) -> dict[str, PacsServer]:
            from mammoview.pacs.servers import load_servers

            return load_servers()

        def on_result(servers: dict[str, PacsServer]) -> None:
            previous_server, self.servers = self.server, servers
            if self.server != previous_server:
                self._jobs.cancel_jobs(PACS_SEARCH_JOB_KEY)
                self._set_results((), "")
            self.changed.emit()
            on_loaded()

        self._jobs.submit_job("servers", read_servers, on_result, let_running_job_finish=True)

    def select_server(self, name: str) -> None:
        """Select the saved server `name`, and clear the results."""
        self._preferences.set_value("server", name)
        self._jobs.cancel_jobs(PACS_SEARCH_JOB_KEY)
        self._set_results((), "")

    def search_studies(self, criteria: SearchCriteria) -> None:
        """Search the selected server on a worker, and update `results` and `status_message`."""
        if (server := self.server) is None:
            return

        def run_search(progress: ProgressCallback) -> StudySearchResult:
            from mammoview.pacs.search import search_studies

            return search_studies(server, criteria.to_query(), progress)

        def on_result(result: StudySearchResult) -> None:
            study_count = len(result.studies)
            noun = "study" if study_count == 1 else "studies"
            status = f"{study_count or 'No'} {noun}{' today' * criteria.is_empty}"
            if result.truncation_reason:
                status += f". There may be more, so narrow the search: {result.truncation_reason}."
            self._set_results(result.studies, status, failed=bool(result.truncation_reason))

        self._set_results((), "Searching…")
        self._jobs.submit_job(
            PACS_SEARCH_JOB_KEY,
            run_search,
            on_result,
            title="Searching",
            on_error=lambda cause: self._set_results((), f"The search failed: {cause}.", failed=True),
            on_cancel=lambda: self._set_results((), "The search was cancelled."),
        )

    def _set_results(self, studies: tuple[StudyRecord, ...], status: str, *, failed: bool = False) -> None:
        self.results, self.status_message, self.has_failed = studies, status, failed
        self.changed.emit()
