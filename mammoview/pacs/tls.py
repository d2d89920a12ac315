"""TLS contexts that require version 1.2 or later and always verify the peer's certificate."""

import ssl

from mammoview.pacs.errors import PacsError
from mammoview.pacs.servers import PacsServer


def create_client_context(server: PacsServer) -> ssl.SSLContext:
    """Return the context for connections to `server`. It also verifies the host name."""
    import truststore

    context_class = ssl.SSLContext if server.ca_file else truststore.SSLContext
    return _load_certificates(context_class(ssl.PROTOCOL_TLS_CLIENT), server)


def create_server_context(server: PacsServer) -> ssl.SSLContext:
    """Return the context for the connection that the PACS opens to deliver a C-MOVE."""
    if not server.certificate_file:
        raise PacsError(
            "C-MOVE over TLS needs a certificate for this computer: ask the administrator for one"
        )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_REQUIRED
    if not server.ca_file:
        context.load_default_certs(ssl.Purpose.CLIENT_AUTH)
    return _load_certificates(context, server)


def _load_certificates(context: ssl.SSLContext, server: PacsServer) -> ssl.SSLContext:
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        if file := server.ca_file:
            context.load_verify_locations(file)
        if file := server.certificate_file:
            # Without `password`, OpenSSL would prompt on a terminal, which the GUI lacks.
            context.load_cert_chain(file, server.key_file or None, password="")
    except OSError:
        raise PacsError(f"{file} is missing, is not in PEM form, or lacks an unencrypted key") from None
    return context
