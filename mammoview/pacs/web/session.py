"""A cancellable HTTP session that is restricted to the configured server."""

import re
import ssl
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
from requests.adapters import HTTPAdapter

from mammoview.pacs import credentials, tls
from mammoview.pacs.errors import PacsError
from mammoview.pacs.network_operation import NetworkOperation
from mammoview.pacs.servers import PacsServer

_CHUNK_BYTES = 2**20
_OPTIONAL_ESCAPES_PATTERN = re.compile("%(2A|2F|3A|40)")


class SameOriginSession(requests.Session):
    """Adds the server's credentials and TLS settings, and rejects requests to any other origin."""

    def __init__(self, server: PacsServer, operation: NetworkOperation) -> None:
        super().__init__()
        self._server, self._operation = server, operation
        self.last_response: requests.Response | None = None
        """dicomweb-client exposes neither the status nor the headers of a response."""
        # Ignore proxy variables and .netrc, which are not part of the server's settings.
        self.trust_env = False
        self.max_redirects = 5
        # Compressing images on the fly costs more time than it saves.
        self.headers["Accept-Encoding"] = "identity"
        self.hooks["response"].append(self._monitor_response)
        if server.uses_tls:
            self.mount("https://", _SslContextAdapter(tls.create_client_context(server)))
        if server.login == "password":
            self.auth = server.user.encode(), credentials.load_secret(server.keyring_account).encode()  # type: ignore[assignment]
        elif server.login == "token":
            self.headers["Authorization"] = f"Bearer {credentials.load_secret(server.keyring_account)}"

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        """Check the origin and send `request`. Redirects also pass through this method."""
        self._operation.raise_if_stopped()
        target, server_url = urlsplit(str(request.url)), self._server.url
        port = target.port or (443 if target.scheme == "https" else 80)
        host = self._server.host.encode("idna").decode()
        if (target.scheme, target.hostname, port) != (server_url.scheme, host, self._server.port):
            raise PacsError(
                f"the server redirects to {target.scheme}://{target.hostname}:{port}, which you have not "
                "named, so nothing was sent there. If that is the PACS, use its address"
            )
        # dicomweb-client sets it without the port.
        request.headers.pop("Host", None)
        if request.method == "POST":  # dicomweb-client names no media type for the STOW-RS response.
            request.headers["Accept"] = "application/dicom+json"
        # Some servers decode neither percent escapes nor "+", so escape as little as RFC 3986 3.4 allows.
        query = _OPTIONAL_ESCAPES_PATTERN.sub(
            lambda escape: unquote(escape[0]), target.query.replace("+", "%20")
        )
        request.url = target._replace(query=query).geturl()
        self._operation.object_bytes = 0
        return super().send(request, **options)

    def should_strip_auth(self, old_url: str, new_url: str) -> bool:
        """Return whether `new_url` is outside the service's path, even if it is on the same host."""
        return not new_url.startswith(self._server.address.rstrip("/") + "/")

    def _monitor_response(self, response: Any, **_: object) -> None:
        """Make reading the body of `response` cancellable and subject to the object size limit."""
        self.last_response, iterate_chunks = response, response.iter_content

        def iterate_monitored_chunks(*_: object, **__: object) -> Iterator[bytes]:
            del response.iter_content  # Break the reference cycle, which would retain the body.
            with response, self._operation.call_on_stop(response.raw.shutdown):
                for chunk in iterate_chunks(_CHUNK_BYTES):
                    self._operation.record_activity(len(chunk))
                    self._operation.raise_if_stopped()
                    yield chunk

        response.iter_content = iterate_monitored_chunks


class _SslContextAdapter(HTTPAdapter):
    """An adapter that trusts only its SSL context, not the CA bundle of `requests`."""

    def __init__(self, context: ssl.SSLContext) -> None:
        self._context = context
        super().__init__()

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, {"ssl_context": self._context, "cert_reqs": "CERT_REQUIRED"}

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """Do nothing: the SSL context verifies the certificate."""
