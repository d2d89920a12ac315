"""Client creation for a server's protocol. Only that protocol's library is imported."""

from collections.abc import Callable
from contextlib import closing

from mammoview.pacs.client import PacsClient
from mammoview.pacs.network_operation import NetworkOperation, run_network_operation
from mammoview.pacs.servers import PacsServer
from mammoview.values import ProgressCallback


def run_with_client[Value](
    server: PacsServer,
    task_name: str,
    work: Callable[[PacsClient, NetworkOperation], Value],
    progress: ProgressCallback,
) -> Value:
    """Call `work` on a network thread with a client for `server`, and return its result."""

    def run_and_close(operation: NetworkOperation) -> Value:
        with closing(_create_client(server, operation)) as client:
            return work(client, operation)

    return run_network_operation(task_name, run_and_close, progress)


def _create_client(server: PacsServer, operation: NetworkOperation) -> PacsClient:
    if server.is_web:
        from mammoview.pacs.web.client import DicomWebClient

        return DicomWebClient(server, operation)
    from mammoview.pacs.dimse.client import DimseClient

    return DimseClient(server, operation)
