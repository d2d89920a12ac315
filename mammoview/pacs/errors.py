"""PACS exceptions. Their messages contain no patient details or secrets."""

import socket
import ssl
from collections.abc import Iterator

from mammoview.errors import MammoviewError


class PacsError(MammoviewError):
    """A failed PACS operation. The message names the cause and what to ask the administrator, if anything."""


class RequestRefusedError(PacsError):
    """The PACS refused one request. The connection remains usable."""


class UnsupportedServiceError(RequestRefusedError):
    """The PACS does not provide the service."""


class ConnectionLostError(PacsError):
    """The connection closed during a request."""

    def __init__(self) -> None:
        super().__init__("the connection was dropped by the server or the network")


def create_timeout_error(timeout_s: float) -> PacsError:
    """Return the error for a server that has sent nothing for `timeout_s` seconds."""
    return PacsError(f"timed out: the server was silent for {timeout_s:g} s")


def translate_network_error(error: BaseException, endpoint: str, timeout: float) -> PacsError:
    """Return a `PacsError` for the socket or TLS error in the cause chain of `error`.

    HTTP libraries wrap that error in several others. `endpoint` (host and port) and `timeout` (seconds) are
    for the message.
    """
    for cause in _iterate_causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return PacsError(
                f"the certificate of {endpoint} is not trusted ({cause.verify_message or cause}). Ask the "
                "administrator for its authority's certificate, and for the host name that it is issued to"
            )
        if isinstance(cause, ssl.SSLError) and not isinstance(cause, ssl.SSLEOFError):
            reason = (cause.reason or "no reason given").replace("_", " ").lower()
            return PacsError(
                f"TLS with {endpoint} failed ({reason}). Ask the administrator whether this port uses TLS, "
                "and whether it needs a certificate from this computer"
            )
        if isinstance(cause, socket.gaierror):
            return PacsError(f"the host name of {endpoint} is not known on this network")
        if isinstance(cause, ConnectionRefusedError):
            return PacsError(
                f"the connection to {endpoint} was refused. Ask the administrator whether the PACS is "
                "running, and on which port"
            )
        if isinstance(cause, TimeoutError):
            return create_timeout_error(timeout)
        if type(cause) is OSError and cause.strerror:
            return PacsError(f"{endpoint} cannot be reached: {cause.strerror.lower()}")
    return ConnectionLostError()


def _iterate_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
