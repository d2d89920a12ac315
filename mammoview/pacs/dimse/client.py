"""DIMSE client for C-ECHO, C-FIND, C-GET, C-MOVE and C-STORE, under the Study Root information model.

Requests are hierarchical: each names one study and one series above its level, which every PACS supports.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO

from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.filereader import read_dataset
from pynetdicom import build_context, build_role, evt
from pynetdicom.association import Association
from pynetdicom.dsutils import encode_file_meta
from pynetdicom.presentation import PresentationContext

from mammoview.errors import ImageError
from mammoview.images.dicom.attributes import choose_character_set, get_number
from mammoview.images.validation import check_deflate_stream
from mammoview.pacs.client import (
    MAX_RESULT_COUNT,
    UNCOMPRESSED_SYNTAXES,
    FindResult,
    OutgoingFile,
    QueryLevel,
    RetrieveBatch,
    StoreHandler,
)
from mammoview.pacs.dimse import statuses
from mammoview.pacs.dimse.presentation_contexts import (
    MAX_CONTEXT_COUNT,
    build_storage_contexts,
    select_storage_classes,
)
from mammoview.pacs.dimse.storage_scp import lock_receive_port, run_storage_scp
from mammoview.pacs.dimse.transport import open_association
from mammoview.pacs.errors import ConnectionLostError, PacsError, RequestRefusedError, UnsupportedServiceError
from mammoview.pacs.network_operation import NetworkOperation
from mammoview.pacs.servers import PacsServer

VERIFICATION_UID = "1.2.840.10008.1.1"
STUDY_ROOT_FIND_UID, STUDY_ROOT_MOVE_UID, STUDY_ROOT_GET_UID = (
    f"1.2.840.10008.5.1.4.1.2.2.{service}" for service in (1, 2, 3)
)
_SERVICE_DESCRIPTIONS = {
    STUDY_ROOT_FIND_UID: "searching (Study Root C-FIND)",
    STUDY_ROOT_GET_UID: "retrieving by C-GET",
    STUDY_ROOT_MOVE_UID: "retrieving by C-MOVE",
    uid.SecondaryCaptureImageStorage: "storing secondary captures",
    uid.ComprehensiveSRStorage: "storing structured reports",
}
_LITTLE_ENDIAN_SYNTAXES: list[str] = list(UNCOMPRESSED_SYNTAXES[:2])
_FIRST_PIXEL_TAG = 0x7FE00000


class DimseClient:
    """The `PacsClient` for dicom:// and dicoms:// addresses."""

    def __init__(self, server: PacsServer, operation: NetworkOperation) -> None:
        self._server, self._operation = server, operation
        self._find_association: Association | None = None
        self._exit_stack = ExitStack()
        self._retrieve_method, self._has_received_instance = server.method, False

    def close(self) -> None:
        self._find_association = None
        self._exit_stack.close()

    def verify_connection(self) -> list[str]:
        server = self._server
        contexts = [
            build_context(sop_class, _LITTLE_ENDIAN_SYNTAXES)
            for sop_class in (VERIFICATION_UID, *_SERVICE_DESCRIPTIONS)
        ]
        with open_association(server, self._operation, contexts) as association, self._translate_disconnect():
            accepted_classes = _get_accepted_classes(association)
            if not accepted_classes:
                raise PacsError("the PACS accepts none of the services that mammoview uses")
            if VERIFICATION_UID in accepted_classes and (
                code := self._get_status_code(association.send_c_echo())
            ):
                raise PacsError(f"the PACS refused the echo: {statuses.format_status(code)}")
            local_address = association.requestor.address
            messages = [
                f"{'Offered' if is_offered else 'Not offered'}: {', '.join(descriptions)}."
                for is_offered in (True, False)
                if (
                    descriptions := [
                        description
                        for sop_class, description in _SERVICE_DESCRIPTIONS.items()
                        if (sop_class in accepted_classes) == is_offered
                    ]
                )
            ]
            if STUDY_ROOT_FIND_UID in accepted_classes:
                self._find_association = association
                messages += self._verify_find()
        if server.method == "move" or STUDY_ROOT_GET_UID not in accepted_classes:
            messages.append(f"For C-MOVE, {self._format_registration_hint(local_address)}.")
        elif not accepted_classes >= _SERVICE_DESCRIPTIONS.keys() - {STUDY_ROOT_MOVE_UID}:
            messages.append(
                f"Ask the administrator to allow these for {server.calling_ae} at {local_address}."
            )
        return messages

    def _verify_find(self) -> list[str]:
        """Test C-FIND, since many servers answer any C-ECHO but only the queries of registered devices."""
        try:
            self.find_datasets("STUDY", {"StudyInstanceUID": uid.generate_uid()}, ())
        except PacsError as error:
            raise PacsError(f"it answers an echo but not a search ({error})") from None
        return ["A search works."]

    def find_datasets(
        self, level: QueryLevel, match_keys: Mapping[str, str], return_keys: Sequence[str]
    ) -> FindResult:
        if not self._find_association:
            contexts = [build_context(STUDY_ROOT_FIND_UID, _LITTLE_ENDIAN_SYNTAXES)]
            self._find_association = self._exit_stack.enter_context(
                open_association(self._server, self._operation, contexts)
            )
        if STUDY_ROOT_FIND_UID not in _get_accepted_classes(self._find_association):
            raise UnsupportedServiceError(
                f"the PACS does not offer {_SERVICE_DESCRIPTIONS[STUDY_ROOT_FIND_UID]}"
            )
        datasets: list[Dataset] = []
        code = statuses.SUCCESS
        with self._translate_disconnect():
            request = _build_identifier(level, dict.fromkeys(return_keys, "") | dict(match_keys))
            for status, response in self._find_association.send_c_find(request, STUDY_ROOT_FIND_UID):
                code = self._get_status_code(status)
                if code in statuses.PENDING_CODES and response is not None:
                    datasets.append(response)
                if len(datasets) > MAX_RESULT_COUNT:
                    # Abort, because some servers ignore C-CANCEL.
                    self._find_association.abort()
                    self.close()
                    return FindResult(datasets, f"there are more than {MAX_RESULT_COUNT:,} results")
        if code == statuses.SUCCESS:
            return FindResult(datasets)
        if datasets or code in (statuses.OUT_OF_RESOURCES, statuses.CANCELLED):
            return FindResult(datasets, f"the PACS truncated its results: {statuses.format_status(code)}")
        raise RequestRefusedError(f"the PACS refused the search: {statuses.format_status(code)}")

    def retrieve_instances(
        self, study_uid: str, batches: Sequence[RetrieveBatch], on_instance: StoreHandler
    ) -> list[str]:
        self.close()  # Some servers allow a device one association at a time.
        classes = select_storage_classes(
            {sop_class for batch in batches for sop_class in batch.sop_class_uids}
        )
        requests = [request for batch in batches for request in _build_retrieve_identifiers(study_uid, batch)]
        rejections: list[str] = []

        def on_store(event: evt.Event) -> int:
            self._has_received_instance = True
            try:
                return _handle_c_store(on_instance, event)
            except ImageError as error:
                rejections.append(f"an instance was rejected, because {error}")
                return statuses.OUT_OF_RESOURCES

        failures = self._retrieve_with_configured_method(requests, classes, on_store)
        return [*rejections, *failures]

    def _retrieve_with_configured_method(
        self, requests: list[Dataset], classes: list[str], on_store: Any
    ) -> list[str]:
        """Retrieve with C-GET or C-MOVE. With "auto", use C-MOVE if C-GET fails before any instance."""
        if self._retrieve_method == "get":
            return self._retrieve_with_c_get(requests, classes, on_store)
        if self._retrieve_method == "move":
            return self._retrieve_with_c_move(requests, classes, on_store)
        # A PACS may accept the C-GET context, and then refuse the request or disconnect.
        try:
            failures = self._retrieve_with_c_get(requests, classes, on_store)
            if self._has_received_instance or not failures:
                return failures
        except PacsError as error:
            self._operation.raise_if_stopped()
            if self._has_received_instance or not (
                isinstance(error, UnsupportedServiceError | ConnectionLostError)
            ):
                raise
            failures = [str(error)]
        self._retrieve_method = "move"
        try:
            move_failures = self._retrieve_with_c_move(requests, classes, on_store)
            return move_failures and [*move_failures, f"by C-GET, {failures[0]}"]
        except UnsupportedServiceError as error:
            raise PacsError(f"{error}, and by C-GET, {failures[0]}") from None

    def _retrieve_with_c_get(self, requests: list[Dataset], classes: list[str], on_store: Any) -> list[str]:
        storage_contexts = build_storage_contexts(
            classes, MAX_CONTEXT_COUNT - len(_build_retrieve_contexts(STUDY_ROOT_GET_UID))
        )
        # The instances arrive on this association, which needs SCP/SCU role selection (PS3.7 D.3.3.4).
        roles = [build_role(sop_class, scp_role=True) for sop_class in classes[: len(storage_contexts)]]
        contexts, handlers = (
            [*_build_retrieve_contexts(STUDY_ROOT_GET_UID), *storage_contexts],
            [(evt.EVT_C_STORE, on_store)],
        )
        with open_association(self._server, self._operation, contexts, roles, handlers) as association:
            codes = [statuses.UNSUPPORTED_SERVICE_CODES[0]]
            if STUDY_ROOT_GET_UID in _get_accepted_classes(association) and any(
                context.as_scp for context in association.accepted_contexts
            ):
                with self._translate_disconnect():
                    codes = [
                        self._get_final_status(association.send_c_get(request, STUDY_ROOT_GET_UID))
                        for request in requests
                    ]
        if all(code in statuses.UNSUPPORTED_SERVICE_CODES for code in codes):
            raise UnsupportedServiceError(
                f"the PACS does not offer {_SERVICE_DESCRIPTIONS[STUDY_ROOT_GET_UID]}"
            )
        return _format_failures(codes)

    def _retrieve_with_c_move(self, requests: list[Dataset], classes: list[str], on_store: Any) -> list[str]:
        server, operation = self._server, self._operation
        with (
            lock_receive_port(operation),
            open_association(server, operation, _build_retrieve_contexts(STUDY_ROOT_MOVE_UID)) as association,
        ):
            if STUDY_ROOT_MOVE_UID not in _get_accepted_classes(association):
                raise UnsupportedServiceError(
                    f"the PACS does not offer {_SERVICE_DESCRIPTIONS[STUDY_ROOT_MOVE_UID]}"
                )
            local_address = association.requestor.address
            with (
                run_storage_scp(server, operation, local_address, classes, on_store) as rejected_peers,
                self._translate_disconnect(),
            ):
                moves = (
                    association.send_c_move(request, server.calling_ae, STUDY_ROOT_MOVE_UID)
                    for request in requests
                )
                failures = _format_failures([self._get_final_status(responses) for responses in moves])
        if failures and rejected_peers:
            return [
                *failures,
                f"{rejected_peers[0]} was refused, since it is not the PACS or a saved sender",
            ]
        return failures and [*failures, f"for C-MOVE, {self._format_registration_hint(local_address)}"]

    def store_files(self, files: Sequence[OutgoingFile]) -> Iterator[tuple[OutgoingFile, str | None]]:
        class_syntax_pairs = list(
            dict.fromkeys((file.sop_class_uid, file.transfer_syntax_uid) for file in files)
        )
        for start in range(0, len(class_syntax_pairs), MAX_CONTEXT_COUNT // 2):
            association_pairs = class_syntax_pairs[start : start + MAX_CONTEXT_COUNT // 2]
            contexts = [build_context(*pair) for pair in association_pairs]
            contexts += [
                build_context(sop_class, _LITTLE_ENDIAN_SYNTAXES)
                for sop_class, syntax in association_pairs
                if syntax in _LITTLE_ENDIAN_SYNTAXES
            ]
            with (
                open_association(self._server, self._operation, contexts) as association,
                self._translate_disconnect(),
            ):
                for file in files:
                    if (file.sop_class_uid, file.transfer_syntax_uid) in association_pairs:
                        yield file, self._send_c_store(association, file)

    def _send_c_store(self, association: Association, file: OutgoingFile) -> str | None:
        class_name = uid.UID(file.sop_class_uid).name
        if file.sop_class_uid not in _get_accepted_classes(association):
            return f"the PACS does not accept {class_name} as {uid.UID(file.transfer_syntax_uid).name}"
        try:
            code = self._get_status_code(association.send_c_store(file.path))
        except ValueError, AttributeError:
            return f"it cannot be sent as {class_name} in a transfer syntax that the PACS accepts"
        return None if statuses.is_stored(code) else f"the PACS refused it: {statuses.format_status(code)}"

    def _format_registration_hint(self, local_address: str) -> str:
        server = self._server
        return (
            f"ask the administrator to register the AE title {server.calling_ae} at {local_address} port "
            f"{server.receive_port}, and to let the PACS reach that port"
        )

    def _get_final_status(self, responses: Iterator[tuple[Dataset, Dataset | None]]) -> int:
        *_, (status, _) = responses
        code = self._get_status_code(status)
        # Some servers report success with a nonzero count of failed sub-operations.
        return code or (
            statuses.SUB_OPERATIONS_FAILED if get_number(status, "NumberOfFailedSuboperations") else code
        )

    def _get_status_code(self, status: Dataset) -> int:
        self._operation.raise_if_stopped()
        if "Status" not in status:
            raise ConnectionLostError
        return int(status.Status)

    @contextmanager
    def _translate_disconnect(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError:  # pynetdicom raises this once the association has ended.
            raise ConnectionLostError from None


def _build_retrieve_contexts(service: str) -> list[PresentationContext]:
    """Return the contexts of `service` and C-FIND: some servers accept the first only with the second."""
    return [build_context(sop_class, _LITTLE_ENDIAN_SYNTAXES) for sop_class in (service, STUDY_ROOT_FIND_UID)]


def _get_accepted_classes(association: Association) -> set[str]:
    return {str(context.abstract_syntax) for context in association.accepted_contexts}


def _build_identifier(level: QueryLevel, keys: Mapping[str, str]) -> Dataset:
    identifier = Dataset()
    identifier.QueryRetrieveLevel = level
    if character_set := choose_character_set(keys.values()):
        identifier.SpecificCharacterSet = character_set
    for keyword, value in keys.items():
        setattr(identifier, keyword, value or None)
    return identifier


def _build_retrieve_identifiers(study_uid: str, batch: RetrieveBatch) -> list[Dataset]:
    keys = {"StudyInstanceUID": study_uid}
    if not batch.series_uid:
        return [_build_identifier("STUDY", keys)]
    keys["SeriesInstanceUID"] = batch.series_uid
    if batch.is_whole_series:
        return [_build_identifier("SERIES", keys)]
    return [
        _build_identifier("IMAGE", keys | {"SOPInstanceUID": instance_uid})
        for instance_uid in batch.instance_uids
    ]


def _format_failures(codes: list[int]) -> list[str]:
    return [f"the PACS reports that {statuses.format_status(code)}" for code in dict.fromkeys(codes) if code]


def _handle_c_store(on_instance: StoreHandler, event: evt.Event) -> int:
    """Pass the instance of a C-STORE request to `on_instance`, and return the response status.

    The dataset is written as received, and only the attributes before the pixel data are parsed. Raises
    `ImageError` if a deflated dataset exceeds the decompression limit.
    """
    request: Any = event.request
    stream, syntax = request.DataSet, event.context.transfer_syntax

    def write_file(file: BinaryIO) -> None:
        file.write(bytes(128) + b"DICM" + encode_file_meta(event.file_meta))
        file.write(stream.getbuffer())

    if syntax.is_deflated:
        check_deflate_stream(stream.getvalue())
    stream.seek(0)
    attributes = (
        event.dataset
        if syntax.is_deflated
        else read_dataset(
            stream,
            syntax.is_implicit_VR,
            syntax.is_little_endian,
            stop_when=lambda tag, *_: tag >= _FIRST_PIXEL_TAG,
        )
    )
    is_accepted = on_instance(attributes, write_file)
    stream.truncate(0)  # Free the buffer now rather than at the next garbage collection.
    return statuses.SUCCESS if is_accepted else statuses.NOT_AUTHORIZED
