"""DICOMweb client for QIDO-RS, WADO-RS and STOW-RS."""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from io import BytesIO
from typing import Any

import dicomweb_client.web
import pydicom
import requests
from dicomweb_client.web import DICOMwebClient
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.uid import generate_uid

from mammoview.errors import CancelledError, ImageError
from mammoview.images.dicom.attributes import check_inflated_size, get_string
from mammoview.pacs.client import (
    COMPRESSED_SYNTAXES,
    MAX_RESULT_COUNT,
    UID_KEYWORDS,
    UNCOMPRESSED_SYNTAXES,
    FindResult,
    OutgoingFile,
    QueryLevel,
    RetrieveBatch,
    StoreHandler,
    matches_wildcard,
)
from mammoview.pacs.errors import PacsError, RequestRefusedError, translate_network_error
from mammoview.pacs.network_operation import NetworkOperation
from mammoview.pacs.servers import PacsServer
from mammoview.pacs.web.session import SameOriginSession
from mammoview.pacs.web.store_response import find_store_error

PAGE_SIZE = 200
_ANY_SYNTAX_MEDIA_TYPES = (("application/dicom", "*"),)
_UNCOMPRESSED_MEDIA_TYPES = (("application/dicom", str(UNCOMPRESSED_SYNTAXES[0])),)
_UNDEFINED_LENGTH = 0xFFFFFFFF
_ESCAPED_CHARACTERS_PATTERN = re.compile(r"[^A-Za-z0-9_.~*/:@-]+")

warnings.filterwarnings("ignore", module=r"dicomweb_client(\.|$)")


def _read_instance(content: bytes, force: bool = False) -> Dataset:
    """Parse one part of a WADO-RS response. Raises `ImageError` if it exceeds the decompression limit."""
    stream = BytesIO(content)
    check_inflated_size(stream)
    return pydicom.dcmread(stream, force=force)


# dicomweb-client parses, and so inflates, each instance here, and has no public hook that runs before it.
dicomweb_client.web._read_dataset = _read_instance


class DicomWebClient:
    """The `PacsClient` for http:// and https:// addresses."""

    def __init__(self, server: PacsServer, operation: NetworkOperation) -> None:
        self._server, self._session = server, SameOriginSession(server, operation)
        address = server.url.geturl().rstrip("/")
        self._client = DICOMwebClient(address, self._session, permissive_uid=True, timeout=server.timeout)
        self._client.set_http_retry_params(retry=False)

    def close(self) -> None:
        self._session.close()

    def verify_connection(self) -> list[str]:
        self.find_datasets("STUDY", {"StudyInstanceUID": generate_uid()}, ())
        return [
            "A search (QIDO-RS) works.",
            "Ask the administrator to allow WADO-RS at this address too, and STOW-RS for results.",
        ]

    def find_datasets(
        self, level: QueryLevel, match_keys: Mapping[str, str], return_keys: Sequence[str]
    ) -> FindResult:
        """Query with QIDO-RS.

        Some servers do not decode percent escapes, so a query without results is repeated with a wildcard for
        each escaped character, and filtered locally.
        """
        result = self._find_all_pages(level, match_keys, return_keys)
        escaped_keys = {
            keyword: value
            for keyword, value in match_keys.items()
            if _ESCAPED_CHARACTERS_PATTERN.search(value)
        }
        if (
            result.datasets
            or not escaped_keys
            or not all(re.search("[A-Za-z0-9]", escaped_value) for escaped_value in escaped_keys.values())
        ):
            return result
        wildcard_keys = {
            keyword: _ESCAPED_CHARACTERS_PATTERN.sub("*", value) for keyword, value in match_keys.items()
        }
        result = self._find_all_pages(level, wildcard_keys, return_keys)
        matching_datasets = [
            dataset
            for dataset in result.datasets
            if all(
                matches_wildcard(get_string(dataset, keyword), value)
                for keyword, value in escaped_keys.items()
            )
        ]
        return FindResult(matching_datasets, result.truncation_reason)

    def _find_all_pages(
        self, level: QueryLevel, match_keys: Mapping[str, str], return_keys: Sequence[str]
    ) -> FindResult:
        """Request pages until one adds no result.

        A server may return a short page with or without the warning of PS3.18 8.3.4.4.
        """
        study_uid, series_uid = match_keys.get("StudyInstanceUID"), match_keys.get("SeriesInstanceUID")
        search = {
            "STUDY": partial(self._client.search_for_studies, search_filters=dict(match_keys)),
            "SERIES": partial(self._client.search_for_series, study_uid),
            "IMAGE": partial(self._client.search_for_instances, study_uid, series_uid),
        }[level]
        datasets: dict[tuple[str, str], Dataset] = {}
        offset, has_more = 0, False
        while len(datasets) <= MAX_RESULT_COUNT:
            try:
                with self._translate_errors():
                    page = search(limit=PAGE_SIZE, offset=offset or None, fields=list(return_keys) or None)
                    page_datasets = [_parse_json_dataset(item) for item in page]
            except RequestRefusedError as error:
                if not offset:
                    raise
                return FindResult(list(datasets.values()), str(error) if has_more else None)
            previous_count = len(datasets)
            datasets |= {
                (get_string(dataset, UID_KEYWORDS[level]), get_string(dataset, "PatientID")): dataset
                for dataset in page_datasets
            }
            has_more = len(page) >= PAGE_SIZE or self._has_more_results_warning()
            offset += len(page)
            # A query by study UID needs one page; series sizes are checked against what arrives.
            if len(datasets) == previous_count or (not has_more and study_uid):
                paging_error = "the server has more results, but does not return its further pages"
                return FindResult(list(datasets.values()), paging_error if page and has_more else None)
        return FindResult(list(datasets.values()), f"there are more than {MAX_RESULT_COUNT:,} results")

    def _has_more_results_warning(self) -> bool:
        warning = (
            ""
            if self._session.last_response is None
            else self._session.last_response.headers.get("Warning", "")
        )
        return "additional results" in warning.lower() or "exceeded the maximum" in warning.lower()

    def retrieve_instances(
        self, study_uid: str, batches: Sequence[RetrieveBatch], on_instance: StoreHandler
    ) -> list[str]:
        failures = []
        for batch in batches:
            for instance_uid in batch.instance_uids or ("",):
                try:
                    self._retrieve_with_fallback(
                        [uid for uid in (study_uid, batch.series_uid, instance_uid) if uid], on_instance
                    )
                except RequestRefusedError as error:
                    failures.append(str(error))
                except ImageError as error:
                    failures.append(f"an instance was rejected, because {error}")
        return failures

    def _retrieve_with_fallback(self, uids: list[str], on_instance: StoreHandler) -> None:
        """Retrieve in the stored transfer syntax or, if that is refused or undecodable, uncompressed."""
        with suppress(RequestRefusedError):
            if self._retrieve_as(uids, _ANY_SYNTAX_MEDIA_TYPES, on_instance):
                return
        if not self._retrieve_as(uids, _UNCOMPRESSED_MEDIA_TYPES, on_instance):
            raise RequestRefusedError(
                "the server sends images only in a transfer syntax that mammoview cannot decode"
            )

    def _retrieve_as(self, uids: list[str], media_types: Any, on_instance: StoreHandler) -> bool:
        """Retrieve with `media_types`, and return False if any instance has an unsupported transfer
        syntax.
        """
        decodable = True
        with self._translate_errors():
            for dataset in self._iterate_instances(uids, media_types):
                if _is_truncated(dataset):
                    raise RequestRefusedError("the server sent only the beginning of an object")
                if get_string(dataset.file_meta, "TransferSyntaxUID") in (
                    *UNCOMPRESSED_SYNTAXES,
                    *COMPRESSED_SYNTAXES,
                ):
                    on_instance(dataset, dataset.save_as)
                else:
                    decodable = False
        if (
            self._session.last_response is not None
            and self._session.last_response.status_code == HTTPStatus.PARTIAL_CONTENT
        ):
            raise RequestRefusedError("the server reports that it sent only some of the images (HTTP 206)")
        return decodable

    def _iterate_instances(self, uids: list[str], media_types: Any) -> Iterable[Dataset]:
        match uids:
            case [study]:
                return self._client.iter_study(study, media_types)
            case [study, series]:
                return self._client.iter_series(study, series, media_types)
        return [self._client.retrieve_instance(uids[0], uids[1], uids[2], media_types)]

    def store_files(self, files: Sequence[OutgoingFile]) -> Iterator[tuple[OutgoingFile, str | None]]:
        for file in files:
            dataset = pydicom.dcmread(file.path)
            try:
                with self._translate_errors():
                    self._client.store_instances([dataset])
                    response: Any = self._session.last_response
                    content_type = response.headers.get("Content-Type", "")
                    # A redirect may have changed the POST to a GET.
                    if response.request.method != "POST" or "html" in content_type.lower():
                        raise ValueError(f"not a STOW-RS response: {response.request.method}, {content_type}")
                    message = find_store_error(
                        response.status_code, content_type, response.content, dataset.SOPInstanceUID
                    )
            except RequestRefusedError as error:
                yield file, str(error)
            else:
                yield file, message

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Convert library exceptions to `PacsError`. Their messages contain the URL, and so the query."""
        try:
            yield
        except PacsError, CancelledError, ImageError:
            raise
        except requests.HTTPError as error:
            raise _create_http_error(getattr(error.response, "status_code", 0)) from None
        except requests.TooManyRedirects:
            raise PacsError("the server redirects in a loop") from None
        except (
            requests.ConnectionError,
            requests.Timeout,
            requests.exceptions.ChunkedEncodingError,
        ) as error:
            raise translate_network_error(error, self._server.endpoint, self._server.timeout) from None
        except Exception:
            raise RequestRefusedError(
                "the server's response is not DICOMweb: ask the administrator for the address of the service"
            ) from None


def _parse_json_dataset(json_object: Mapping[str, Any]) -> Dataset:
    """Parse a DICOM JSON object, skipping malformed attributes."""
    dataset = Dataset()
    for tag, element in json_object.items():
        with suppress(Exception):
            dataset.update(Dataset.from_json({tag: element}))
    return dataset


def _is_truncated(dataset: Dataset) -> bool:
    """Return whether `dataset` was read from a truncated file, for which pydicom raises no error."""
    if not dataset or ("Rows" in dataset and not dataset.group_dataset(0x7FE0)):
        return True
    last_element = dataset.get_item(max(dataset.keys()))
    return isinstance(last_element, RawDataElement) and last_element.length not in (
        _UNDEFINED_LENGTH,
        len(last_element.value or b""),
    )


def _create_http_error(code: int) -> PacsError:
    if code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return PacsError(
            f"the server refused the login (HTTP {code}): ask the administrator for a password or token "
            "that may search, retrieve and store"
        )
    messages = {
        404: "it has no such object, or no DICOMweb service at this address",
        406: "it cannot send the images in a form that mammoview accepts",
        409: "it would not store the object",
        415: "it does not take this form of object",
        429: "it is busy",
        503: "it is busy or down",
    }
    return RequestRefusedError(
        f"the server answered HTTP {code}: {messages.get(code, 'it could not do what was asked')}"
    )
