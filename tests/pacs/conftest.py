import shutil
import ssl
from types import SimpleNamespace

import keyring
import pytest
import trustme
from keyring.backend import KeyringBackend

from mammoview.pacs import cache, servers
from tests.conftest import skip_or_fail
from tests.pacs.servers import LOOPBACK, ORTHANC, WEB_PLUGIN, Orthanc, StrictPacs, WebServer


class MemoryKeyring(KeyringBackend):
    priority = 0

    def __init__(self):
        self.secrets = {}

    def get_password(self, service, username):
        return self.secrets.get(username)

    def set_password(self, service, username, password):
        self.secrets[username] = password

    def delete_password(self, service, username):
        del self.secrets[username]


@pytest.fixture(autouse=True)
def secrets(monkeypatch, tmp_path):
    """The in-memory keyring's contents. Also isolates the user's configuration and cache directories."""
    monkeypatch.setattr(servers, "user_config_path", lambda *_, **__: tmp_path / "config")
    monkeypatch.setattr(cache, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    backend = MemoryKeyring()
    monkeypatch.setattr(keyring.core, "_keyring_backend", backend)
    return backend.secrets


def _manage_servers(create_server):
    """Yield a function that starts servers, and stop them all at teardown."""
    running_servers = []

    def start_server(*arguments, **options):
        running_servers.append(create_server(*arguments, **options))
        return running_servers[-1]

    yield start_server
    for server in running_servers:
        server.stop()


@pytest.fixture
def start_strict_pacs():
    yield from _manage_servers(StrictPacs)


@pytest.fixture
def start_web_server():
    yield from _manage_servers(WebServer)


@pytest.fixture(scope="session")
def start_orthanc(tmp_path_factory):
    if not (ORTHANC and WEB_PLUGIN.exists()):
        skip_or_fail("Orthanc with its DICOMweb plugin is not installed (Debian: orthanc, orthanc-dicomweb)")
    yield from _manage_servers(lambda **settings: Orthanc(tmp_path_factory.mktemp("orthanc"), **settings))


@pytest.fixture(scope="session")
def dciodvfy():
    if not shutil.which("dciodvfy"):
        skip_or_fail("dciodvfy is not installed (Debian: dicom3tools)")
    return "dciodvfy"


@pytest.fixture(scope="session")
def dsrdump():
    if not shutil.which("dsrdump"):
        skip_or_fail("dsrdump is not installed (Debian: dcmtk)")
    return "dsrdump"


@pytest.fixture
def certificates(tmp_path):
    """A test CA and a loopback certificate, as PEM files and as the PACS's TLS contexts."""
    issuer = trustme.CA()
    certificate = issuer.issue_cert(LOOPBACK)
    issuer.cert_pem.write_to_path(tmp_path / "ca.pem")
    certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    server_context, client_context, wrong_host_context = (
        ssl.SSLContext(protocol)
        for protocol in (ssl.PROTOCOL_TLS_SERVER, ssl.PROTOCOL_TLS_CLIENT, ssl.PROTOCOL_TLS_SERVER)
    )
    for context in (server_context, client_context):
        certificate.configure_cert(context)
        issuer.configure_trust(context)
    issuer.issue_cert("pacs.invalid").configure_cert(wrong_host_context)
    files = {"ca_file": str(tmp_path / "ca.pem"), "certificate_file": str(tmp_path / "client.pem")}
    return SimpleNamespace(
        server_context=server_context,
        client_context=client_context,
        wrong_host_context=wrong_host_context,
        **files,
    )
