"""The connection test."""

from dataclasses import dataclass

from mammoview.pacs.client_factory import run_with_client
from mammoview.pacs.errors import PacsError
from mammoview.pacs.servers import PacsServer
from mammoview.values import ProgressCallback, ignore_progress


@dataclass(frozen=True)
class ConnectionReport:
    """The result of `check_connection`."""

    is_reachable: bool
    messages: tuple[str, ...]
    """What works, what does not, and what to tell the PACS's administrator."""


def check_connection(server: PacsServer, progress: ProgressCallback = ignore_progress) -> ConnectionReport:
    """Test the connection to `server`, without listening on a port, storing data or querying a patient."""
    try:
        messages = run_with_client(
            server, "Testing the connection", lambda client, _: client.verify_connection(), progress
        )
    except PacsError as error:
        failure = f"{server.display_name} cannot be used: {error}."
        if server.is_web:
            return ConnectionReport(False, (failure,))
        association_description = (
            f"mammoview calls {server.called_ae} at {server.endpoint} as {server.calling_ae}"
        )
        return ConnectionReport(
            False,
            (failure, f"Tell the administrator that {association_description}, and must be allowed to."),
        )
    encryption_warnings = [] if server.uses_tls else ["The connection is not encrypted."]
    return ConnectionReport(True, (f"{server.display_name} answers.", *messages, *encryption_warnings))
