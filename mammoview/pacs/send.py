"""Storage of DICOM files in a PACS, in two steps so that the user can confirm the patient and server."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import pydicom

from mammoview.errors import ImageError
from mammoview.images.dicom.attributes import check_inflated_size, get_string
from mammoview.images.dicom.patient import add_patient_attributes
from mammoview.pacs.client import OutgoingFile, PacsClient, is_uid
from mammoview.pacs.client_factory import run_with_client
from mammoview.pacs.errors import PacsError
from mammoview.pacs.network_operation import NetworkOperation
from mammoview.pacs.servers import PacsServer
from mammoview.values import ProgressCallback, ignore_progress
from mammoview.values.image import ImageHeader


@dataclass(frozen=True, repr=False)
class SendBatch:
    """Validated files and their destination."""

    server: PacsServer
    files: tuple[OutgoingFile, ...]
    patient_labels: tuple[str, ...]
    """The name and id of each patient, as the files state them."""

    @property
    def summary(self) -> str:
        """For the confirmation: 2 files of Doe Jane (123) to main (dicom://...)."""
        count = f"{len(self.files)} file{'s' * (len(self.files) != 1)}"
        return f"{count} of {' and '.join(self.patient_labels)} to {self.server.display_name}"


@dataclass(frozen=True)
class SendResult:
    """The outcome for each file of a `SendBatch`."""

    stored_paths: tuple[Path, ...] = field(repr=False)
    errors_by_path: dict[Path, str] = field(repr=False)
    """The error message of each file that was not stored."""


def prepare_send_batch(server: PacsServer, paths: Iterable[Path]) -> SendBatch:
    """Read and validate the headers of `paths`, without sending anything.

    Raises `PacsError` if any file is not a valid DICOM instance.
    """
    files: list[OutgoingFile] = []
    patients: dict[str, None] = {}
    for path in dict.fromkeys(paths):
        try:
            with path.open("rb") as stream:
                check_inflated_size(stream)
                dataset = pydicom.dcmread(stream, stop_before_pixels=True)
        except ImageError as error:
            raise PacsError(f"{path} cannot be sent: {error}") from None
        except Exception as error:
            cause = getattr(error, "strerror", None) or "it is not a DICOM file"
            raise PacsError(f"{path} cannot be sent: {cause}") from None
        file = OutgoingFile(
            path, get_string(dataset, "SOPClassUID"), get_string(dataset.file_meta, "TransferSyntaxUID")
        )
        if not all(
            map(is_uid, (file.sop_class_uid, file.transfer_syntax_uid, get_string(dataset, "SOPInstanceUID")))
        ):
            raise PacsError(
                f"{path} cannot be sent: it lacks SOPClassUID, SOPInstanceUID or TransferSyntaxUID"
            )
        header = add_patient_attributes(ImageHeader(""), dataset)
        patients[f"{header.patient_name or 'an unnamed patient'} ({header.patient_id or 'no id'})"] = None
        files.append(file)
    if not files:
        raise PacsError("there are no files to send")
    return SendBatch(server, tuple(files), tuple(patients))


def send_batch(batch: SendBatch, progress: ProgressCallback = ignore_progress) -> SendResult:
    """Send the files of `batch`.

    Raises `PacsError` only if the connection fails before the PACS has responded for any file.
    """
    errors_by_path: dict[Path, str | None] = {}

    def store_files(client: PacsClient, operation: NetworkOperation) -> None:
        for file, message in client.store_files(batch.files):
            errors_by_path[file.path] = message
            operation.progress_status = operation.progress_status[0], len(errors_by_path), len(batch.files)

    try:
        run_with_client(batch.server, "Sending", store_files, progress)
    except PacsError as error:
        if not errors_by_path:
            raise
        errors_by_path = {file.path: errors_by_path.get(file.path, str(error)) for file in batch.files}
    stored = tuple(path for path, message in errors_by_path.items() if not message)
    return SendResult(stored, {path: message for path, message in errors_by_path.items() if message})
