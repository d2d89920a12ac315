"""Study retrieval, with a callback for each file as it arrives."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from mammoview.pacs.cache import StudyCache
from mammoview.pacs.client import PacsClient, RetrieveBatch
from mammoview.pacs.client_factory import run_with_client
from mammoview.pacs.errors import PacsError, UnsupportedServiceError
from mammoview.pacs.network_operation import NetworkOperation
from mammoview.pacs.retrieval_plan import build_retrieval_plan
from mammoview.pacs.search import query_studies
from mammoview.pacs.servers import PacsServer
from mammoview.pacs.study_query import StudyQuery, StudyRecord
from mammoview.pacs.study_receiver import StudyReceiver
from mammoview.values import ProgressCallback, ignore_progress
from mammoview.values.image import ImageHeader
from mammoview.values.patients import PatientIdentity, has_identity_conflict


@dataclass(frozen=True)
class RetrievalResult:
    """The files of a retrieved study, which may be incomplete."""

    study: StudyRecord
    directory: Path = field(repr=False)
    paths: tuple[Path, ...] = field(repr=False)
    """In order of arrival. Reports and presentation states are among them."""
    errors: tuple[str, ...]
    """Why the study is incomplete, or which instances were rejected."""

    @property
    def is_complete(self) -> bool:
        return not self.errors


def retrieve_study(
    server: PacsServer,
    study: StudyRecord | StudyQuery,
    destination: StudyCache | Path,
    *,
    on_file_received: Callable[[Path], object] = lambda _: None,
    progress: ProgressCallback = ignore_progress,
) -> RetrievalResult:
    """Retrieve a study from a search result, or the one study that matches a query.

    `on_file_received` is called on the caller's thread. An error before the first file is raised as
    `PacsError`; a later one is listed in the result's `errors`. A cancelled retrieval leaves the study marked
    incomplete.
    """
    receiver: StudyReceiver | None = None

    def retrieve_with_client(client: PacsClient, operation: NetworkOperation) -> list[str]:
        nonlocal receiver
        record = study if isinstance(study, StudyRecord) else _find_unique_study(client, operation, study)
        if isinstance(destination, StudyCache):
            directory = destination.get_study_directory(
                server.address, record.uid, record.identity.patient_id or ""
            )
            receiver = StudyReceiver(record, directory, destination, operation, on_file_received)
        else:
            receiver = StudyReceiver(record, destination, None, operation, on_file_received)
        operation.progress_status = operation.progress_status[0], 0, receiver.expected_count
        return _retrieve_all_instances(client, receiver)

    try:
        errors = run_with_client(server, "Retrieving the study", retrieve_with_client, progress)
    except PacsError as error:
        if not (receiver and receiver.paths_by_uid):
            raise
        errors = [str(error)]
    assert receiver
    errors += [f"refused: {count} {cause}" for cause, count in receiver.rejection_counts.items()]
    errors = list(dict.fromkeys(errors))
    if not receiver.paths_by_uid:
        raise PacsError("nothing of the study arrived: " + ("; ".join(errors) or "the PACS sent nothing"))
    if len(receiver.paths_by_uid) < receiver.expected_count:
        errors.insert(0, f"{len(receiver.paths_by_uid)} of {receiver.expected_count} objects arrived")
    receiver.update_incomplete_marker(errors)
    return RetrievalResult(
        receiver.study, receiver.directory, tuple(receiver.paths_by_uid.values()), tuple(errors)
    )


def _find_unique_study(client: PacsClient, operation: NetworkOperation, query: StudyQuery) -> StudyRecord:
    try:
        studies = query_studies(client, operation, query).studies
    except UnsupportedServiceError:
        if not query.study_uid:
            raise
        return StudyRecord(query.study_uid, ImageHeader("", patient_id=query.patient_id or None))
    if not studies:
        raise PacsError("the PACS has no such study")
    if len({study.uid for study in studies}) > 1:
        raise PacsError(f"the PACS has {len(studies)} such studies: search, and choose one")
    identity, *other_identities = (PatientIdentity.from_header(study.identity) for study in studies)
    if any(has_identity_conflict(identity, other) for other in other_identities):
        raise PacsError("the PACS has several patients under this study's UID: name the patient's id too")
    return studies[0]


def _retrieve_all_instances(client: PacsClient, receiver: StudyReceiver) -> list[str]:
    """Retrieve the instances that are not cached, in priority order, and return the error messages."""
    study_uid = receiver.study.uid
    plan = build_retrieval_plan(client, study_uid)
    receiver.expected_count = max(receiver.expected_count, plan.min_instance_count)
    receiver.add_cached_instances(uid for batch in plan.batches for uid in batch.instance_uids)
    cached_count = len(receiver.paths_by_uid)
    batches = [
        missing_batch for batch in plan.batches if (missing_batch := _get_missing_batch(batch, receiver))
    ]
    failures = client.retrieve_instances(study_uid, batches, receiver.receive_instance) if batches else []
    # Some servers list fewer instances than they hold, and some retrieve only at the study level.
    has_unlisted_instances = (
        not plan.is_complete
        or max(plan.min_instance_count, len(receiver.paths_by_uid)) < receiver.expected_count
    )
    if has_unlisted_instances or (
        batches and len(receiver.paths_by_uid) == cached_count and not receiver.rejection_counts
    ):
        failures = client.retrieve_instances(study_uid, [RetrieveBatch()], receiver.receive_instance)
    receiver.expected_count = max(
        receiver.expected_count, len(plan.instance_uids | receiver.paths_by_uid.keys())
    )
    return failures


def _get_missing_batch(batch: RetrieveBatch, receiver: StudyReceiver) -> RetrieveBatch | None:
    """Return `batch` without the instances already received, or None if none remains."""
    missing = tuple(uid for uid in batch.instance_uids if uid not in receiver.paths_by_uid)
    if missing == batch.instance_uids:
        return batch
    return replace(batch, instance_uids=missing, is_whole_series=False) if missing else None
