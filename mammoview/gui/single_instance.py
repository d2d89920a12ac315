"""Forward file paths or a PACS study request to the running instance over a local socket.

This lets another program launch mammoview as an external viewer. A message is one line of JSON.
"""

import hashlib
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from PySide6.QtCore import QObject, QStandardPaths, Signal
from PySide6.QtNetwork import QLocalServer, QLocalSocket

from mammoview.errors import MammoviewError
from mammoview.session.pacs.study_request import StudyRequest

MAX_MESSAGE_BYTES = 1 << 22


def get_socket_name(directory: Path) -> str:
    """Return the socket name for the data directory `directory`.

    Except on Windows, it is a path in the user's private runtime directory.
    """
    name = "mammoview-" + hashlib.sha256(os.fsencode(directory)).hexdigest()[:12]
    if sys.platform == "win32":
        return name
    return str(Path(QStandardPaths.writableLocation(QStandardPaths.StandardLocation.RuntimeLocation), name))


def _connect_socket(name: str) -> QLocalSocket | None:
    socket = QLocalSocket()
    socket.connectToServer(name)
    return socket if socket.waitForConnected(500) else None


def send_to_running_instance(name: str, paths: Sequence[Path], study: StudyRequest | None = None) -> bool:
    """Send `study`, or else `paths`, to the socket `name` and return whether it was acknowledged."""
    socket = _connect_socket(name)
    if socket is None:
        return False
    message = asdict(study) if study else [str(path.absolute()) for path in paths]
    socket.write(json.dumps(message).encode() + b"\n")
    return socket.waitForReadyRead(5000)


class InstanceServer(QObject):
    """Listens on the socket `name`, unless another instance already does, and emits what it receives."""

    paths_received = Signal(list)
    study_requested = Signal(object)

    def __init__(self, name: str, parent: QObject) -> None:
        super().__init__(parent)
        self._server = QLocalServer(self)
        self._server.setSocketOptions(QLocalServer.SocketOption.UserAccessOption)
        self._server.newConnection.connect(self._accept_connections)
        if _connect_socket(name) is None:
            QLocalServer.removeServer(name)  # Remove a stale socket left by a crash.
            self._server.listen(name)

    def close(self) -> None:
        """Stop listening."""
        self._server.close()

    def _accept_connections(self) -> None:
        while socket := self._server.nextPendingConnection():
            socket.setReadBufferSize(MAX_MESSAGE_BYTES)
            socket.disconnected.connect(socket.deleteLater)
            socket.readyRead.connect(self._read_message)

    def _read_message(self) -> None:
        socket = self.sender()
        if isinstance(socket, QLocalSocket) and socket.canReadLine():
            try:
                message = json.loads(bytes(socket.readLine().data()))
                study = StudyRequest(**message) if isinstance(message, dict) else None
                paths = [] if study else [Path(name) for name in message]
            except ValueError, TypeError, AttributeError, MammoviewError:
                socket.abort()
                return
            socket.write(b"\n")
            socket.flush()
            self.paths_received.emit(paths)
            if study:
                self.study_requested.emit(study)
