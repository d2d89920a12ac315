"""Test servers on loopback: Orthanc, a minimal DIMSE SCP, and a scripted HTTP server."""

import json
import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress
from fnmatch import fnmatchcase
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import requests
from pydicom.dataset import Dataset
from pynetdicom import AE, ALL_TRANSFER_SYNTAXES, build_context, evt

from mammoview.pacs.client import UID_KEYWORDS
from mammoview.pacs.dimse.client import (
    STUDY_ROOT_FIND_UID,
    STUDY_ROOT_GET_UID,
    STUDY_ROOT_MOVE_UID,
    VERIFICATION_UID,
)
from mammoview.pacs.dimse.presentation_contexts import DEFAULT_STORAGE_CLASSES
from mammoview.pacs.servers import PacsServer

LOOPBACK = "127.0.0.1"
ORTHANC = shutil.which("Orthanc") or shutil.which("/usr/sbin/Orthanc")
WEB_PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
REQUIRED_KEYS = {
    "STUDY": ("StudyInstanceUID", "PatientID", "PatientName", "StudyDate", "StudyTime", "AccessionNumber"),
    "SERIES": ("SeriesInstanceUID", "Modality"),
    "IMAGE": ("SOPInstanceUID", "InstanceNumber"),
}


def find_free_port():
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


def encode_dataset(dataset):
    file = BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


class Orthanc:
    def __init__(self, directory, *, allow_get=True, **settings):
        self.dicom_port, self.http_port, self.receive_port = (
            find_free_port(),
            find_free_port(),
            find_free_port(),
        )
        settings = {
            "StorageDirectory": str(directory),
            "IndexDirectory": str(directory),
            "DicomAet": "ORTHANC",
            "DicomPort": self.dicom_port,
            "HttpPort": self.http_port,
            "RemoteAccessAllowed": False,
            "DicomCheckCalledAet": True,
            "DicomCheckModalityHost": True,
            "DicomAlwaysAllowStore": False,
            "DicomModalities": {
                "viewer": {
                    "AET": "MAMMOVIEW",
                    "Host": LOOPBACK,
                    "Port": self.receive_port,
                    "AllowGet": allow_get,
                }
            },
            "SyncStorageArea": False,
            "Plugins": [str(WEB_PLUGIN)],
        } | settings
        directory.mkdir(exist_ok=True)
        (directory / "orthanc.json").write_text(json.dumps(settings))
        self._http = requests.Session()
        self._http.trust_env = False
        with (directory / "log").open("w") as log:
            self.process = subprocess.Popen([ORTHANC, directory / "orthanc.json"], stdout=log, stderr=log)
        while self.process.poll() is None:
            with suppress(requests.ConnectionError):
                self._http.get(f"http://{LOOPBACK}:{self.http_port}/system")
                return
            time.sleep(0.05)
        raise RuntimeError((directory / "log").read_text())

    def server(self, method):
        if method == "web":
            return PacsServer(f"http://{LOOPBACK}:{self.http_port}/dicom-web")
        address = f"dicom://ORTHANC@{LOOPBACK}:{self.dicom_port}"
        return PacsServer(address, method=method, receive_port=self.receive_port)

    def add(self, images):
        for image in images:
            self._http.post(
                f"http://{LOOPBACK}:{self.http_port}/instances", encode_dataset(image)
            ).raise_for_status()

    def stop(self):
        self.process.kill()
        self.process.wait()


class StrictPacs:
    """An SCP that accepts only hierarchical requests, returns only required keys, and never transcodes."""

    def __init__(
        self,
        images=(),
        *,
        services=(STUDY_ROOT_FIND_UID, STUDY_ROOT_GET_UID, STUDY_ROOT_MOVE_UID),
        tls=None,
        move_tls=None,
        limit=None,
    ):
        self.images, self.limit, self.move_tls = list(images), limit, move_tls
        self.receive_port, self.sender = find_free_port(), "STRICT"
        self.intercept_images = lambda event, images: images
        """A hook that may change, delay or interrupt the delivered images."""
        self.stored, self.logins, self._sockets = [], [], []
        self.entity = AE("STRICT")
        self.entity.require_called_aet = True
        for service in (VERIFICATION_UID, *services):
            self.entity.add_supported_context(service)
        for sop_class in DEFAULT_STORAGE_CLASSES:
            self.entity.add_supported_context(sop_class, ALL_TRANSFER_SYNTAXES, scu_role=True, scp_role=True)
        handlers = [
            (evt.EVT_C_FIND, self._on_c_find),
            (evt.EVT_C_GET, self._on_c_get),
            (evt.EVT_C_MOVE, self._on_c_move),
        ]
        handlers += [(evt.EVT_C_STORE, self._on_c_store), (evt.EVT_USER_ID, self._on_user_identity)]
        handlers.append((evt.EVT_CONN_OPEN, self._on_connection))
        listener = self.entity.start_server((LOOPBACK, 0), False, tls, handlers)
        # pynetdicom runs garbage collection here, which would destroy Qt widgets off the GUI thread.
        listener.service_actions = lambda: None
        self.address = f"dicom{'s' * bool(tls)}://STRICT@{LOOPBACK}:{listener.server_address[1]}"

    def server(self, method="auto", **settings):
        return PacsServer(self.address, method=method, receive_port=self.receive_port, **settings)

    def stop(self):
        threading.Thread(target=self._shut_down, daemon=True).start()

    def _shut_down(self):
        self.entity.shutdown()
        # pynetdicom leaves a socket open if the peer has already disconnected.
        for connection in self._sockets:
            connection.close()

    def _on_connection(self, event):
        self._sockets.append(event.assoc.dul.socket.socket)

    def _find_matching_images(self, request):
        levels = list(UID_KEYWORDS)[: list(UID_KEYWORDS).index(request.QueryRetrieveLevel) + 1]
        assert all(request.get(UID_KEYWORDS[level]) for level in levels[:-1]), "not hierarchical"
        keys = [key for level in levels for key in REQUIRED_KEYS[level] if request.get(key)]
        return [
            image for image in self.images if all(_matches_key(key, request.get(key), image) for key in keys)
        ]

    def _on_c_find(self, event):
        level = event.identifier.QueryRetrieveLevel
        matches = list(
            {
                candidate.get(UID_KEYWORDS[level]): candidate
                for candidate in self._find_matching_images(event.identifier)
            }.values()
        )
        for image in matches[: self.limit]:
            response = Dataset()
            for key in (*REQUIRED_KEYS[level], "SpecificCharacterSet"):
                setattr(response, key, image.get(key))
            yield 0xFF01, response
        if self.limit is not None and len(matches) > self.limit:
            yield 0xA700, None

    def _on_c_get(self, event):
        images = self._find_matching_images(event.identifier)
        yield len(images)
        for image in self.intercept_images(event, images):
            yield 0xFF00, image

    def _on_c_move(self, event):
        if event.move_destination != "MAMMOVIEW":
            yield None, None
            return
        class_syntax_pairs = {(image.SOPClassUID, image.file_meta.TransferSyntaxUID) for image in self.images}
        options = {"contexts": [build_context(*pair) for pair in class_syntax_pairs]}
        options["evt_handlers"] = [(evt.EVT_CONN_OPEN, self._on_connection)]
        self.entity.ae_title = self.sender
        yield LOOPBACK, self.receive_port, options | {"tls_args": self.move_tls and (self.move_tls, LOOPBACK)}
        yield from self._on_c_get(event)

    def _on_c_store(self, event):
        self.stored.append(event.dataset)
        return 0xA700 if self.limit is not None and len(self.stored) > self.limit else 0

    def _on_user_identity(self, event):
        self.logins.append((event.primary_field, event.secondary_field))
        return True, None


def _matches_key(key, pattern, image):
    pattern, value = str(pattern), str(image.get(key, ""))
    if key in ("StudyDate", "StudyTime") and "-" in pattern:
        low, high = pattern.split("-")
        return low <= value <= (high or "9")
    return fnmatchcase(value, pattern)


class WebServer:
    """An HTTP server whose `respond(path, parameters)` returns (status, headers, body)."""

    def __init__(self, respond, tls=None):
        self.requests = request_headers = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                request_headers.append(self.headers)
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                url = urlsplit(self.path)
                status, headers, body = respond(url.path, dict(parse_qsl(url.query)))
                with suppress(OSError):
                    self.send_response(status)
                    for header in headers.items():
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(body)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer((LOOPBACK, 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        self.address = f"http{'s' * bool(tls)}://{LOOPBACK}:{self._server.server_port}/web"

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


def to_json_response(images, keys=REQUIRED_KEYS["STUDY"], **headers):
    datasets = [Dataset({image[key].tag: image[key] for key in keys}).to_json_dict() for image in images]
    return 200, {"Content-Type": "application/dicom+json"} | headers, json.dumps(datasets).encode()


def to_multipart_response(*bodies):
    parts = b"".join(b"--cut\r\nContent-Type: application/dicom\r\n\r\n" + body + b"\r\n" for body in bodies)
    return (
        200,
        {"Content-Type": 'multipart/related; type="application/dicom"; boundary=cut'},
        parts + b"--cut--",
    )
