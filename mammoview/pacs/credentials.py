"""Passwords and tokens, which are stored only in the system keyring."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType

from mammoview.pacs.errors import PacsError

_KEYRING_SERVICE = "mammoview"


def save_secret(account: str, secret: str) -> None:
    """Store `secret` under `account`. Raises `PacsError` if the keyring is unavailable."""
    if not secret.isprintable():
        raise PacsError("a password or token cannot hold line breaks or control characters")
    with _open_keyring() as keyring:
        keyring.set_password(_KEYRING_SERVICE, account, secret)


def load_secret(account: str) -> str:
    """Return the secret of `account`. Raises `PacsError` if there is none."""
    with _open_keyring() as keyring:
        secret: str | None = keyring.get_password(_KEYRING_SERVICE, account)
    if not secret:
        raise PacsError("the keyring has no password or token for this server: save the server with one")
    return secret


def delete_secret(account: str) -> None:
    """Delete the secret of `account`, if any."""
    with _open_keyring() as keyring, suppress(keyring.errors.PasswordDeleteError):
        keyring.delete_password(_KEYRING_SERVICE, account)


@contextmanager
def _open_keyring() -> Iterator[ModuleType]:
    import keyring.errors  # The import is slow, and most servers need no login.

    try:
        yield keyring
    except keyring.errors.KeyringError:
        raise PacsError(
            "the system's keyring is missing or locked, and secrets are stored nowhere else. "
            "On Linux it is GNOME Keyring or KWallet"
        ) from None
