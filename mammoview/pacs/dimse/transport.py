"""Associations over sockets that this module opens and reads.

pynetdicom's own transport hides the cause of a connection failure, and reads 4 kB at a time.
"""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from pynetdicom import AE, _config, evt
from pynetdicom.association import Association
from pynetdicom.pdu_primitives import UserIdentityNegotiation
from pynetdicom.presentation import PresentationContext

from mammoview.pacs import credentials, tls
from mammoview.pacs.errors import PacsError, translate_network_error
from mammoview.pacs.network_operation import NetworkOperation
from mammoview.pacs.servers import PacsServer

MAX_PDU_BYTES = 2**20
_IDENTITY_TYPES = {"password": 2, "token": 5}  # PS3.7 D.3.3.7

_config.LOG_HANDLER_LEVEL = "none"
_config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False


def create_application_entity(server: PacsServer) -> AE:
    """Return the local application entity, configured for `server`."""
    entity = AE(server.calling_ae)
    entity.maximum_pdu_size = MAX_PDU_BYTES
    # pynetdicom's timers would abort a large instance in transit. `NetworkOperation` applies an idle timeout
    # instead.
    entity.dimse_timeout = entity.network_timeout = None
    entity.acse_timeout = server.timeout + 1
    return entity


@contextmanager
def open_association(
    server: PacsServer,
    operation: NetworkOperation,
    contexts: Sequence[PresentationContext],
    roles: Sequence[Any] = (),
    handlers: Sequence[Any] = (),
) -> Iterator[Association]:
    """Yield an association with `server`, and release it afterwards.

    It is not established if the PACS accepted none of `contexts`. Raises `PacsError` if the connection fails
    or is rejected.
    """
    negotiation = [*roles, *_build_user_identity(server)]
    with (
        _open_connection(server) as connection,
        operation.call_on_stop(partial(shut_down_socket, connection)),
    ):
        operation.record_activity()
        operation.idle_timeout_s = server.timeout
        entity = create_application_entity(server)
        entity.requested_contexts = list(contexts)
        host, port, *_ = connection.getpeername()
        transport_handlers: list[Any] = [
            (evt.EVT_CONN_OPEN, attach_socket, [operation, connection]),
            (evt.EVT_DATA_SENT, lambda _: operation.record_activity()),
        ]
        association = entity.associate(
            host,
            port,
            ae_title=server.called_ae,
            max_pdu=MAX_PDU_BYTES,
            ext_neg=negotiation,
            tls_args=(_ConnectedSocketAdapter(connection), server.host),  # type: ignore[arg-type]
            evt_handlers=[*transport_handlers, *handlers],
        )
        operation.raise_if_stopped()
        _check_accepted(association, server)
        _disable_background_polling(association)
        try:
            yield association
        except BaseException:
            shut_down_socket(connection)
            association.dimse.message = None  # Free any partly received instance.
            raise
        # The work is complete, so a slow release response must not count as a timeout.
        operation.idle_timeout_s, association.acse_timeout = None, 1
        association.release()


def _disable_background_polling(association: Association) -> None:
    """Stop pynetdicom's reactor thread from polling for messages: if it pauses late, it discards a
    response.
    """
    messages: Any = association.dimse
    wait_for_message = messages.get_msg
    messages.get_msg = lambda block=False: wait_for_message(block) if block else (None, None)


def attach_socket(
    event: evt.Event, operation: NetworkOperation, connection: socket.socket | None = None
) -> None:
    """Make a new association read through `_receive_bytes`, which reports activity to `operation`."""
    transport: Any = event.assoc.dul.socket
    transport.socket = connection = connection or transport.socket
    transport.recv = partial(_receive_bytes, connection, operation)
    connection.settimeout(None)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def shut_down_socket(connection: socket.socket) -> None:
    """Shut down `connection`, which unblocks a reading thread where `close` would not."""
    with suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


def _receive_bytes(connection: socket.socket, operation: NetworkOperation, byte_count: int) -> bytes:
    chunks = []
    while byte_count and (chunk := connection.recv(min(byte_count, MAX_PDU_BYTES))):
        chunks.append(chunk)
        byte_count -= len(chunk)
        operation.record_activity(len(chunk))
    if hasattr(socket, "TCP_QUICKACK"):
        # Many servers use Nagle's algorithm, so a delayed ACK would add 40 ms to each message.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
    return b"".join(chunks)


def _open_connection(server: PacsServer) -> socket.socket:
    context = tls.create_client_context(server) if server.uses_tls else None
    try:
        connection = socket.create_connection((server.host, server.port), server.timeout)
        return context.wrap_socket(connection, server_hostname=server.host) if context else connection
    except OSError as error:
        raise translate_network_error(error, server.endpoint, server.timeout) from None


class _ConnectedSocketAdapter:
    """A stand-in for the TLS context and its socket, so that pynetdicom uses an existing connection.

    `attach_socket` replaces it with the real socket.
    """

    def __init__(self, connection: socket.socket) -> None:
        self.getsockname = connection.getsockname

    def wrap_socket(self, unused: socket.socket, **_: object) -> _ConnectedSocketAdapter:
        unused.close()
        return self

    def connect(self, _: object) -> None: ...

    def settimeout(self, _: object) -> None: ...


def _build_user_identity(server: PacsServer) -> list[UserIdentityNegotiation]:
    if server.login == "none":
        return []
    secret, identity = credentials.load_secret(server.keyring_account).encode(), UserIdentityNegotiation()
    identity.user_identity_type = _IDENTITY_TYPES[server.login]
    fields = (server.user.encode(), secret) if server.login == "password" else (secret, b"")
    identity.primary_field, identity.secondary_field = fields
    return [identity]


def _check_accepted(association: Association, server: PacsServer) -> None:
    """Raise `PacsError` if the association was rejected or the connection was dropped."""
    response = association.acceptor.primitive
    if association.is_rejected and response:
        # By source and reason, PS3.8 9.3.4.
        reasons = {
            (1, 3): f"it does not know the calling AE title {server.calling_ae}",
            (1, 7): f"{server.called_ae} is not its AE title",
            (3, 1): "it is busy",
            (3, 2): "it has too many connections",
        }
        default_reason = (
            f"it gave no reason; most often {server.calling_ae} is not registered, or the login is wrong"
        )
        reason = reasons.get((response.result_source or 0, response.diagnostic or 0), default_reason)
        raise PacsError(f"the PACS refused the association: {reason}")
    if not association.is_established and not association.rejected_contexts:
        requirement = "a certificate from this computer" if server.uses_tls else "TLS"
        raise PacsError(
            f"{server.endpoint} dropped the connection without accepting the association: it may not be a "
            f"DICOM port, may need {requirement}, or may not know {server.calling_ae}"
        )
