"""Study search, and lookup of a patient's latest prior."""

import datetime
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from mammoview.images.dicom.attributes import get_code_string
from mammoview.pacs.client import MAX_RESULT_COUNT, PacsClient, is_uid, matches_wildcard
from mammoview.pacs.client_factory import run_with_client
from mammoview.pacs.date_ranges import DateTimeRange
from mammoview.pacs.errors import RequestRefusedError
from mammoview.pacs.network_operation import NetworkOperation
from mammoview.pacs.servers import PacsServer
from mammoview.pacs.study_query import STUDY_RETURN_KEYS, StudyQuery, StudyRecord
from mammoview.values import ProgressCallback, ignore_progress
from mammoview.values.image import ImageHeader
from mammoview.values.patients import IdentityMatch, PatientIdentity, compare_identities

_MAX_REQUEST_COUNT = 300
_MIN_ASCII_LETTER_COUNT = 3
_BREAST_DESCRIPTION_PATTERN = re.compile("mamm|breast", re.IGNORECASE)


@dataclass(frozen=True)
class StudySearchResult:
    """The studies that match a query."""

    studies: tuple[StudyRecord, ...]
    """The latest first."""
    truncation_reason: str | None = None
    """Why the list may be incomplete, or None."""


def search_studies(
    server: PacsServer, query: StudyQuery, progress: ProgressCallback = ignore_progress
) -> StudySearchResult:
    """Connect to `server` and return the studies that match `query`."""
    return run_with_client(
        server, "Searching", lambda client, operation: query_studies(client, operation, query), progress
    )


def find_latest_prior(
    server: PacsServer, header: ImageHeader, progress: ProgressCallback = ignore_progress
) -> StudyRecord | None:
    """Return the latest earlier mammography study of certainly the same patient as `header`, or None."""
    identity, date = PatientIdentity.from_header(header), header.study_date
    if not (identity.ids and date):
        return None

    def find_prior(client: PacsClient, operation: NetworkOperation) -> StudyRecord | None:
        queries = (
            StudyQuery(patient_id.value, end_date=date - datetime.timedelta(1)) for patient_id in identity.ids
        )
        earlier_studies = [
            study
            for query in queries
            for study in query_studies(client, operation, query).studies
            if study.identity.study_date and study.uid != header.study_uid
            if compare_identities(identity, PatientIdentity.from_header(study.identity)) is IdentityMatch.SAME
        ]
        return next(
            (study for study in _sort_newest_first(earlier_studies) if _is_mammography(client, study)), None
        )

    return run_with_client(server, "Looking for a prior", find_prior, progress)


def query_studies(client: PacsClient, operation: NetworkOperation, query: StudyQuery) -> StudySearchResult:
    """Return the studies that match `query`, trying each name pattern until one has results."""
    result = StudySearchResult(())
    for name in _generate_name_patterns(query.patient_name):
        result = _query_with_range_splitting(client, operation, replace(query, patient_name=name))
        if result.studies:
            break
    matching_studies = (study for study in result.studies if _matches_query(study, query))
    studies = [
        study for study in matching_studies if not query.mammograms_only or _is_mammography(client, study)
    ]
    return StudySearchResult(_sort_newest_first(studies), result.truncation_reason)


def _query_with_range_splitting(
    client: PacsClient, operation: NetworkOperation, query: StudyQuery
) -> StudySearchResult:
    """Run `query`, and repeat it on subranges of its dates while the results may be truncated.

    C-FIND has no paging. A PACS may also stop at its limit and report success, so the longest response is
    always split.
    """
    keys = {
        "PatientID": query.patient_id.strip(),
        "PatientName": query.patient_name,
        "AccessionNumber": query.accession_number.strip(),
        "StudyInstanceUID": query.study_uid,
        "ModalitiesInStudy": "MG" * query.mammograms_only,
    }
    studies: dict[tuple[str, str | None], StudyRecord] = {}
    pending_ranges, truncation_reason, last_truncation_reason, max_result_count = (
        deque([DateTimeRange(query.start_date, query.end_date)]),
        None,
        None,
        2,
    )
    for _ in range(_MAX_REQUEST_COUNT):
        date_range = pending_ranges.popleft()
        match_keys = {keyword: value for keyword, value in (keys | date_range.match_keys).items() if value}
        try:
            result = client.find_datasets("STUDY", match_keys, STUDY_RETURN_KEYS)
        except RequestRefusedError:
            if not studies:
                raise
            # The PACS does not support the narrower range.
            return StudySearchResult(tuple(studies.values()), last_truncation_reason)
        records = [record for record in map(StudyRecord.from_dataset, result.datasets) if is_uid(record.uid)]
        studies |= {(record.uid, record.identity.patient_id): record for record in records}
        operation.progress_status = operation.progress_status[0], len(studies), 0
        last_truncation_reason, max_result_count = (
            result.truncation_reason or last_truncation_reason,
            max(max_result_count, len(records)),
        )
        if result.truncation_reason or len(records) == max_result_count:
            subranges = [] if query.study_uid else date_range.split_range(records)
            pending_ranges.extendleft(reversed(subranges))
            if not (subranges and all(map(date_range.can_locate_study, records))):
                truncation_reason = result.truncation_reason or truncation_reason
        if not pending_ranges or len(studies) > MAX_RESULT_COUNT:
            break
    if pending_ranges:
        truncation_reason = last_truncation_reason or f"the search was ended after {len(studies):,} results"
    if truncation_reason and not studies:
        raise RequestRefusedError(truncation_reason)
    return StudySearchResult(tuple(studies.values()), truncation_reason)


def _generate_name_patterns(typed_name: str) -> Iterator[str]:
    """Yield PatientName patterns: as typed and family name first, then in upper and title case.

    Many servers match case-sensitively.
    """
    words = typed_name.replace(",", " ").split()
    if not words:
        yield ""
        return
    has_wildcard = any(wildcard in typed_name for wildcard in "*?")
    orders = (
        [words]
        if has_wildcard or "^" in typed_name or "," in typed_name
        else [words, words[-1:] + words[:-1]]
    )
    patterns = [typed_name.strip() if has_wildcard else "*".join(order)[:63] + "*" for order in orders]
    yield from dict.fromkeys(
        convert_case(pattern) for convert_case in (str, str.upper, str.title) for pattern in patterns
    )
    # Many servers cannot match non-ASCII letters, or have dropped them.
    if not typed_name.isascii() and len(re.findall("[A-Za-z]", typed_name)) >= _MIN_ASCII_LETTER_COUNT:
        yield from (re.sub(r"[^ -)+-~]+", "*", pattern) for pattern in patterns)


def _matches_query(study: StudyRecord, query: StudyQuery) -> bool:
    """Return whether `study` matches: servers ignore unsupported keys, and some match substrings of ids."""
    identity = study.identity
    pairs = (query.patient_id, identity.patient_id), (query.accession_number, identity.accession_number)
    for pattern, value in (*pairs, (query.study_uid, study.uid)):
        if pattern.strip() and value and not matches_wildcard(value, pattern.strip()):
            return False
    date = identity.study_date
    return not date or (query.start_date or date) <= date <= (query.end_date or date)


def _is_mammography(client: PacsClient, study: StudyRecord) -> bool:
    """Return whether `study` is a mammogram, querying its series if the optional ModalitiesInStudy is
    absent.
    """
    modalities = set(study.modalities)
    if not modalities:
        with suppress(RequestRefusedError):
            series = client.find_datasets(
                "SERIES", {"StudyInstanceUID": study.uid}, ("SeriesInstanceUID", "Modality")
            )
            modalities = {get_code_string(dataset, "Modality") for dataset in series.datasets} - {""}
    may_be_radiograph = not modalities or not modalities.isdisjoint({"CR", "DX", "RG"})
    return "MG" in modalities or (
        may_be_radiograph and bool(_BREAST_DESCRIPTION_PATTERN.search(study.description))
    )


def _sort_newest_first(studies: list[StudyRecord]) -> tuple[StudyRecord, ...]:
    return tuple(
        sorted(
            studies,
            key=lambda study: (study.identity.study_date or datetime.date.min, study.time),
            reverse=True,
        )
    )
