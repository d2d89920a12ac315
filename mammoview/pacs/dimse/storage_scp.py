"""The storage SCP that receives a C-MOVE. It listens only during the request, and accepts only the PACS."""

import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from pynetdicom import AllStoragePresentationContexts, evt
from pynetdicom.transport import ThreadedAssociationServer

from mammoview.pacs import tls
from mammoview.pacs.client import COMPRESSED_SYNTAXES, LOSSLESS_SYNTAXES, UNCOMPRESSED_SYNTAXES
from mammoview.pacs.dimse.transport import attach_socket, create_application_entity, shut_down_socket
from mammoview.pacs.errors import PacsError
from mammoview.pacs.network_operation import NetworkOperation
from mammoview.pacs.servers import PacsServer

_POLL_INTERVAL_S = 0.02
_PORT_LOCK = threading.Lock()


@contextmanager
def lock_receive_port(operation: NetworkOperation) -> Iterator[None]:
    """Hold the process-wide lock on the receive port, which concurrent retrievals share."""
    while not _PORT_LOCK.acquire(timeout=_POLL_INTERVAL_S):
        operation.raise_if_stopped()
        operation.record_activity()
    try:
        yield
    finally:
        _PORT_LOCK.release()


@contextmanager
def run_storage_scp(
    server: PacsServer,
    operation: NetworkOperation,
    local_address: str,
    classes: list[str],
    on_store: Callable[[evt.Event], int],
) -> Iterator[list[str]]:
    """Listen on `local_address`, the interface that faces the PACS, for the duration of the block.

    Yields a list to which a description of each rejected peer is appended.
    """
    entity = create_application_entity(server)
    entity.require_called_aet = True
    for sop_class in {
        *classes,
        *(str(context.abstract_syntax) for context in AllStoragePresentationContexts),
    }:
        entity.add_supported_context(sop_class, [*UNCOMPRESSED_SYNTAXES, *COMPRESSED_SYNTAXES])
    allowed_ae_titles: dict[str, set[str]] = {}
    for title, _, host in (
        node.rpartition("@") for node in (f"{server.called_ae}@{server.host}", *server.senders)
    ):
        with suppress(socket.gaierror):
            for *_, address in socket.getaddrinfo(host, None):
                allowed_ae_titles.setdefault(str(address[0]), set()).add(title.strip())
    context = tls.create_server_context(server) if server.uses_tls else None
    handlers: list[Any] = [(evt.EVT_C_STORE, on_store), (evt.EVT_CONN_OPEN, attach_socket, [operation])]
    try:
        scp: Any = entity.make_server(
            (local_address, server.receive_port),
            ssl_context=context,
            evt_handlers=handlers,
            server_class=_StorageServer,
        )
    except OSError as error:
        raise PacsError(
            f"port {server.receive_port} cannot be opened to receive the study: {str(error.strerror).lower()}"
        ) from None
    scp.start_serving(allowed_ae_titles, server.timeout)
    with ExitStack() as stack:
        stack.callback(scp.shutdown)
        stack.enter_context(operation.call_on_stop(scp.shutdown))
        yield scp.rejected_peers


class _StorageServer(ThreadedAssociationServer):
    """An association server that accepts only the allowed addresses and AE titles."""

    daemon_threads = True

    def start_serving(self, allowed_ae_titles: dict[str, set[str]], timeout: float) -> None:
        """Serve on a new thread. `allowed_ae_titles` maps each allowed IP address to its calling AE
        titles.
        """
        self._allowed_ae_titles, self._connection_timeout_s = allowed_ae_titles, timeout
        self._connections: list[socket.socket] = []
        self.rejected_peers: list[str] = []
        self.bind(evt.EVT_REQUESTED, self._on_request)
        threading.Thread(
            target=self.serve_forever, args=(_POLL_INTERVAL_S,), name="pacs port", daemon=True
        ).start()

    def get_request(self) -> tuple[socket.socket, Any]:
        """Accept a connection, and close it unread if its address is not allowed.

        `socketserver` ignores the `OSError` that is then raised.
        """
        connection, address = self.socket.accept()  # type: ignore[union-attr]
        if address[0] not in self._allowed_ae_titles:
            connection.close()
            self.rejected_peers.append(f"a connection from {address[0]}")
            raise ConnectionRefusedError
        connection.settimeout(self._connection_timeout_s)
        if self.ssl_context:
            connection = self.ssl_context.wrap_socket(connection, True, do_handshake_on_connect=False)
        self._connections.append(connection)
        return connection, address

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            if self.ssl_context:
                request.do_handshake()
        except OSError:
            self.rejected_peers.append(f"a connection from {client_address[0]} without a trusted certificate")
            request.close()
        else:
            super().finish_request(request, client_address)

    def _on_request(self, event: evt.Event) -> None:
        caller: Any = event.assoc.requestor
        title = caller.primitive.calling_ae_title.strip()
        if title not in self._allowed_ae_titles[caller.address]:
            self.rejected_peers.append(f"the sender {title}@{caller.address}")
            event.assoc.acse.send_reject(1, 1, 3)
            event.assoc.kill()
        else:
            _prefer_sender_syntax_order(event)

    def service_actions(self) -> None:
        """Do nothing. pynetdicom runs garbage collection here, which would destroy Qt objects off the GUI
        thread.
        """

    def shutdown(self) -> None:
        socketserver.BaseServer.shutdown(self)
        self.socket.close()  # type: ignore[union-attr]
        for connection in self._connections:
            shut_down_socket(connection)
            connection.close()  # pynetdicom leaves it open if the peer has already disconnected.


def _prefer_sender_syntax_order(event: evt.Event) -> None:
    """Reorder the supported transfer syntaxes to follow the sender's lossless proposals.

    A sender lists an image's stored syntax first, and may be unable to transcode it. A lossy syntax is never
    promoted, since it could be an offer to compress.
    """
    lossless = {*UNCOMPRESSED_SYNTAXES, *LOSSLESS_SYNTAXES}
    proposed: dict[Any, list[Any]] = {}
    for context in event.assoc.requestor.requested_contexts:
        proposed.setdefault(context.abstract_syntax, []).extend(context.transfer_syntax)
    for context in event.assoc.acceptor.supported_contexts:
        if preferred := [
            syntax for syntax in proposed.get(context.abstract_syntax, ()) if syntax in lossless
        ]:
            context.transfer_syntax = list(dict.fromkeys([*preferred, *context.transfer_syntax]))
