"""PACS server settings, and their storage by name in servers.json."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args
from urllib.parse import SplitResult, unquote, urlsplit

from msgspec import Struct, field
from platformdirs import user_config_path

from mammoview.json_store import JsonStore, UnreadableFileError, remove_temporary_files
from mammoview.pacs import credentials
from mammoview.pacs.errors import PacsError
from mammoview.values.merge import Resolution, ThreeWayMerge

FORMAT_VERSION = 1
RetrieveMethod = Literal["auto", "get", "move"]
LoginMethod = Literal["none", "password", "token"]

_DEFAULT_PORTS = {"dicom": 104, "dicoms": 2762, "http": 80, "https": 443}
_ADDRESS_FORMATS = (
    "dicom://AETITLE@HOST:PORT (dicoms:// for TLS), or the https:// address of a DICOMweb service"
)
_AE_TITLE_PATTERN = re.compile(r"(?=.*\S)[ -\[\]-~]{1,16}")


@dataclass(frozen=True)
class PacsServer:
    """A server's address and settings, validated on construction. Its secret is stored by `credentials`."""

    address: str
    name: str = ""
    calling_ae: str = "MAMMOVIEW"
    """This computer's AE title, and the destination of a C-MOVE."""
    method: RetrieveMethod = "auto"
    """With "auto", C-GET if the PACS supports it, and otherwise C-MOVE."""
    receive_port: int = 11112
    senders: tuple[str, ...] = ()
    """Other nodes of the PACS that may deliver a C-MOVE, each as AETITLE@HOST."""
    login: LoginMethod = "none"
    user: str = ""
    ca_file: str = ""
    """A PEM file with the certificate authority to trust instead of the system's."""
    certificate_file: str = ""
    key_file: str = ""
    timeout: float = 30
    """The idle timeout, in seconds."""

    def __post_init__(self) -> None:
        if error := _get_address_error(self.address) or self._get_settings_error():
            raise PacsError(error)

    def _get_settings_error(self) -> str | None:
        nodes = [sender.rpartition("@") for sender in self.senders]
        titles = [self.calling_ae, *(title for title, _, _ in nodes), *[self.called_ae] * (not self.is_web)]
        errors = {
            "a sender is given as AETITLE@HOST": not all(title and host for title, _, host in nodes),
            "an AE title has 1 to 16 ASCII characters, and no backslash": not all(
                map(_AE_TITLE_PATTERN.fullmatch, titles)
            ),
            "a server's name cannot hold ://": "://" in self.name,
            f"the method is auto, get or move, got {self.method!r}": self.method
            not in get_args(RetrieveMethod),
            f"the login is none, password or token, got {self.login!r}": self.login
            not in get_args(LoginMethod),
            "a password needs a user name": self.login == "password" and not self.user,
            f"the receive port must be 1 to 65535, got {self.receive_port}": not 0
            < self.receive_port
            < 2**16,
            f"the timeout must be above 0 and at most 3600 s, got {self.timeout}": not 0
            < self.timeout
            <= 3600,
            "a key file needs its certificate": bool(self.key_file) and not self.certificate_file,
            "certificates need an address with TLS: dicoms:// or https://": not self.uses_tls
            and bool(self.ca_file or self.certificate_file),
            "a password or token is sent only over TLS: use dicoms:// or https://": self.login != "none"
            and not (self.uses_tls or self.host in ("localhost", "127.0.0.1", "::1")),
        }
        return next((error for error, is_invalid in errors.items() if is_invalid), None)

    @property
    def url(self) -> SplitResult:
        return urlsplit(self.address)

    @property
    def is_web(self) -> bool:
        return self.url.scheme.startswith("http")

    @property
    def uses_tls(self) -> bool:
        return self.url.scheme.endswith("s")

    @property
    def host(self) -> str:
        return self.url.hostname or ""

    @property
    def port(self) -> int:
        return self.url.port or _DEFAULT_PORTS[self.url.scheme]

    @property
    def endpoint(self) -> str:
        return f"{self.host} port {self.port}"

    @property
    def called_ae(self) -> str:
        return unquote(self.url.username or "")

    @property
    def display_name(self) -> str:
        return f"{self.name} ({self.address})" if self.name else self.address

    @property
    def keyring_account(self) -> str:
        """The keyring key of its secret. It includes the address, so no other address receives the secret."""
        return " ".join((self.name, self.login, self.user, self.address))


def _get_address_error(address: str) -> str | None:
    """Return why `address` is invalid, or None. The message omits the address, which may contain a secret."""
    try:
        url = urlsplit(address)
        if url.scheme not in _DEFAULT_PORTS or not url.hostname or url.port == 0:
            return f"a server's address is {_ADDRESS_FORMATS}"
        url.hostname.encode("idna")
    except ValueError:
        return f"the address has a malformed host or port: it is {_ADDRESS_FORMATS}"
    is_web = url.scheme.startswith("http")
    if url.password is not None or url.query or url.fragment or (is_web and url.username):
        return "an address cannot hold a login or parameters: save the server with a password or a token"
    return (
        None if is_web or url.username else f"the address lacks the PACS's AE title: it is {_ADDRESS_FORMATS}"
    )


class ServerRecord(Struct, kw_only=True, forbid_unknown_fields=True):
    """The schema of one server in servers.json."""

    address: str = field(name="address")
    name: str = field(name="name", default="")
    calling_ae: str = field(name="calling_ae", default="MAMMOVIEW")
    method: RetrieveMethod = field(name="method", default="auto")
    receive_port: int = field(name="receive_port", default=11112)
    senders: tuple[str, ...] = field(name="senders", default=())
    login: LoginMethod = field(name="login", default="none")
    user: str = field(name="user", default="")
    ca_file: str = field(name="ca_file", default="")
    certificate_file: str = field(name="certificate_file", default="")
    key_file: str = field(name="key_file", default="")
    timeout: int | float = field(name="timeout", default=30)


class ServersDocument(Struct):
    """The schema of servers.json."""

    servers: list[ServerRecord] = field(name="servers")


def _encode_server(server: PacsServer) -> ServerRecord:
    return ServerRecord(
        address=server.address,
        name=server.name,
        calling_ae=server.calling_ae,
        method=server.method,
        receive_port=server.receive_port,
        senders=server.senders,
        login=server.login,
        user=server.user,
        ca_file=server.ca_file,
        certificate_file=server.certificate_file,
        key_file=server.key_file,
        timeout=server.timeout,
    )


def _decode_server(record: ServerRecord) -> PacsServer:
    return PacsServer(
        address=record.address,
        name=record.name,
        calling_ae=record.calling_ae,
        method=record.method,
        receive_port=record.receive_port,
        senders=record.senders,
        login=record.login,
        user=record.user,
        ca_file=record.ca_file,
        certificate_file=record.certificate_file,
        key_file=record.key_file,
        timeout=record.timeout,
    )


def get_servers_path() -> Path:
    """Return the path of servers.json in the user's configuration directory."""
    return user_config_path("mammoview", appauthor=False) / "servers.json"


def load_servers() -> dict[str, PacsServer]:
    """Return the saved servers by name. Raises `PacsError` for an unreadable file, which is never
    overwritten.
    """
    remove_temporary_files(get_servers_path().parent)
    try:
        return _decode_servers(_get_store().read())
    except UnreadableFileError as error:
        raise PacsError(str(error).rstrip(".")) from None


def resolve_server(name_or_address: str) -> PacsServer:
    """Return the saved server of this name, or a server with default settings for an address."""
    if "://" in name_or_address:
        return PacsServer(name_or_address)
    if server := load_servers().get(name_or_address):
        return server
    raise PacsError(f"no server is saved under that name, and it is no address: give {_ADDRESS_FORMATS}")


def save_server(
    server: PacsServer,
    secret: str | None = None,
    *,
    base: PacsServer | None = None,
    resolution: Resolution | None = None,
) -> None:
    """Add `server`, or replace the one of its name. Without `secret`, an unchanged login keeps its secret.

    With `base`, the state from which `server` was edited, only the edited fields are applied. Raises
    `ConflictError` if one of those has also changed in the file and `resolution` is None.
    """
    if not server.name.strip():
        raise PacsError("a saved server needs a name")

    def merge_server(saved: PacsServer | None) -> PacsServer:
        merged = server
        if base and saved and base.name == server.name:
            merge = ThreeWayMerge(resolution)
            merged = merge.merge_fields(f"the same setting of server {server.name!r}", base, server, saved)
            merge.raise_unresolved()
            # A secret must not go to an address or user that the reader has not seen.
            if secret and merged.keyring_account != server.keyring_account:
                raise PacsError(f"another window has changed the address or login of {server.name!r}")
        if merged.login != "none":
            credentials.save_secret(
                merged.keyring_account, secret or credentials.load_secret(merged.keyring_account)
            )
        return merged

    _update_server(server.name, merge_server)


def remove_server(name: str) -> None:
    """Remove the server and its secret."""

    def require_server(saved: PacsServer | None) -> None:
        if saved is None:
            raise PacsError("no server is saved under that name")

    _update_server(name, require_server)


def _get_store() -> JsonStore[ServersDocument]:
    return JsonStore(
        get_servers_path(), ServersDocument, FORMAT_VERSION, "format", replaces_damaged_file=False
    )


def _decode_servers(document: ServersDocument | None) -> dict[str, PacsServer]:
    try:
        return {record.name: _decode_server(record) for record in (document.servers if document else ())}
    except PacsError as error:
        raise PacsError(f"{get_servers_path()} cannot be read: {error}") from None


def _update_server(name: str, modify: Callable[[PacsServer | None], PacsServer | None]) -> None:
    """Replace server `name` by `modify(server)`, where None is no server, and delete an unused secret."""
    unused_accounts = []

    def modify_document(document: ServersDocument | None) -> ServersDocument:
        servers = _decode_servers(document)
        updated = modify(previous := servers.get(name))
        if (
            previous
            and previous.login != "none"
            and not (updated and updated.keyring_account == previous.keyring_account)
        ):
            unused_accounts.append(previous.keyring_account)
        return ServersDocument(
            [_encode_server(item) for item in (servers | {name: updated}).values() if item]
        )

    try:
        _get_store().update(modify_document)
    except UnreadableFileError as error:
        raise PacsError(str(error).rstrip(".")) from None
    for account in unused_accounts:
        credentials.delete_secret(account)
