"""A few generated patients in the layout of CBIS-DDSM, and a loopback server for them.

The server implements the parts of NBIA's and IDC's REST APIs, and of S3, that the download uses.
"""

import csv
import hashlib
import io
import json
import threading
import zipfile
from contextlib import contextmanager, suppress
from functools import lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import cv2
import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from mammoview.sources import cbis
from mammoview.sources.cbis.download import ServiceUrls
from mammoview.sources.synthetic import generate_image

_LEADING_HEADINGS = ["left or right breast", "image view", "abnormality id", "abnormality type"]
_TRAILING_HEADINGS = [
    "assessment",
    "pathology",
    "subtlety",
    "image file path",
    "cropped image file path",
    "ROI mask file path",
]
HEADINGS = {
    "mass": [
        "patient_id",
        "breast_density",
        *_LEADING_HEADINGS,
        "mass shape",
        "mass margins",
        *_TRAILING_HEADINGS,
    ],
    "calc": [
        "patient_id",
        "breast density",
        *_LEADING_HEADINGS,
        "calc type",
        "calc distribution",
        *_TRAILING_HEADINGS,
    ],
}
_DESCRIPTIONS = {
    "mass": ["mass", "IRREGULAR", "ILL_DEFINED-SPICULATED"],
    "calc": ["calcification", "PUNCTATE-PLEOMORPHIC", "CLUSTERED"],
}
CROP_SHAPE = (99, 99)
"""The shape of a crop as it is read: 150 pixels at 0.046 mm, resampled to 0.07 mm."""
# A patient's number, kind of lesion, view and pathology, and the scale of its mask.
LESIONS = (
    (1, "mass", "CC", "MALIGNANT", 1),
    (1, "mass", "MLO", "MALIGNANT", 0.87),
    (1, "calc", "MLO", "BENIGN", 1),
    (2, "mass", "CC", "BENIGN", 1),
    (3, "calc", "CC", "MALIGNANT", 1),
    (4, "calc", "CC", "BENIGN", 1),
    (5, "calc", "CC", "BENIGN_WITHOUT_CALLBACK", 1),
)


class Collection:
    """`series` holds the files of each series by UID. A lesion's series has its crop and its mask."""

    def __init__(self):
        self.series, self.image_ids, self.circles = {}, {}, {}
        rows = {name: [HEADINGS[name[:4]]] for name in cbis.TABLE_FILE_NAMES}
        for number, kind, view, pathology, scale in LESIONS:
            generated, patient = generate_image(number, view=view, labels=False), f"P_{number:05}"
            pixels = generated.mammogram.pixels.astype(np.uint16) * 257
            mask = np.roll(generated.lesion, 90 * (kind == "calc"), axis=0).astype(np.uint8) * 255
            left, top, width, height = cv2.boundingRect(mask)
            circle = left + (width - 1) / 2, top + (height - 1) / 2, max(width, height) / 2
            self.circles[f"{patient}_LEFT_{view}", kind] = circle
            mask = cv2.resize(mask, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST_EXACT)
            image_id = f"{kind.title()}-Training_{patient}_LEFT_{view}"
            image_directory = self._add_series(image_id, [pixels])
            crop_and_mask = [pixels[top : top + 150, left : left + 150], mask]
            mask_directory = self._add_series(f"{image_id}_1", crop_and_mask[:: 1 if number % 2 else -1])
            paths = (
                f"{image_directory}/000000.dcm",
                f"{mask_directory}/000001.dcm\n",
                f"{mask_directory}/000000.dcm",
            )
            row = [patient, 3, "LEFT", view, 1, *_DESCRIPTIONS[kind], 4, pathology, 2, *paths]
            rows[f"{kind}_case_description_{'test' if number % 2 == 0 else 'train'}_set.csv"].append(row)
        self.tables = {}
        for name, table_rows in rows.items():
            csv.writer(text := io.StringIO(), lineterminator="\n").writerows(table_rows)
            self.tables[name] = text.getvalue().encode()

    def _add_series(self, image_id, pixel_arrays):
        series = f"1.2.826.0.1.3680043.8.498.{len(self.series) + 1}"
        self.series[series] = [encode_dicom(pixels, image_id, series) for pixels in pixel_arrays]
        self.image_ids[series] = image_id
        return f"{image_id}/{series}0000/{series}"


def encode_dicom(pixels, image_id, series):
    """Return `pixels` as an uncompressed secondary capture file, like those of the collection."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", 8 * pixels.itemsize)
    dataset.SOPClassUID, dataset.Modality = uid.SecondaryCaptureImageStorage, "MG"
    dataset.PatientID = dataset.PatientName = image_id
    dataset.SeriesInstanceUID = series
    dataset.save_as(content := io.BytesIO(), enforce_file_format=True)
    return content.getvalue()


def get_series_uuid(series_uid):
    """Return the key prefix of a series in the bucket."""
    return hashlib.sha256(series_uid.encode()).hexdigest()[:32]


@lru_cache(maxsize=64)
def _compute_md5(content):
    return hashlib.md5(content).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # The client closes the connection after a DICOM header.
            super().handle()

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        rows = [
            {
                "SeriesInstanceUID": series,
                "crdc_series_uuid": get_series_uuid(series),
                "series_size_MB": size / 1e6,
            }
            for series, size in self.server.series_sizes.items()
        ]
        result = {"rows": rows[: request["max_rows"]], "truncated": len(rows) > request["max_rows"]}
        self._send_response(*self.server.override_response("sql", None) or (200, json.dumps(result).encode()))

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        query, operation = dict(parse_qsl(url.query)), url.path.rpartition("/")[2]
        series, instance = query.get("SeriesInstanceUID"), query.get("SOPInstanceUID")
        if url.path.startswith("/bucket/"):
            operation = "ListObjectsV2" if query else "GetObject"
            series_uuid, _, instance = query.get("prefix", url.path.removeprefix("/bucket/")).partition("/")
            series = server.series_by_uuid[series_uuid]
        if response := server.override_response(operation, series):
            return self._send_response(*response)
        if operation in ("GetObject", "getSingleImage", "getImage"):
            server.fetched.append((series, instance and int(instance)))
        return self._send_response(200, self._build_body(operation, series, instance))

    def _build_body(self, operation, series, instance):
        collection = self.server.collection
        files = collection.series[series] if series else []
        match operation:
            case "ListObjectsV2":
                elements = "".join(
                    f"<Contents><Key>{get_series_uuid(series)}/{index}</Key><Size>{len(file)}</Size>"
                    f'<ETag>"{_compute_md5(file)}"</ETag></Contents>'
                    for index, file in enumerate(files)
                    if str(index).startswith(instance)
                )
                return f"<ListBucketResult>{elements}</ListBucketResult>".encode()
            case "GetObject" | "getSingleImage":
                return files[int(instance)]
            case "getSOPInstanceUIDs":
                return json.dumps([{"SOPInstanceUID": str(index)} for index in range(len(files))]).encode()
            case "getSeries":
                sizes = {series: self.server.series_sizes[series]} if series else self.server.series_sizes
                return json.dumps(
                    [{"SeriesInstanceUID": key, "FileSize": size} for key, size in sizes.items()]
                ).encode()
            case "getImage":
                with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
                    archive.writestr("LICENSE", "CC BY 3.0")
                    for number, file in enumerate(files, start=1):
                        archive.writestr(f"{number:08}.dcm", file)
                return content.getvalue()
        return collection.tables[operation]

    def _send_response(self, status, body, headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, collection):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.collection, self.fetched = collection, []
        self.override_response = lambda operation, series: None
        self.series_sizes = {series: sum(map(len, files)) for series, files in collection.series.items()}
        self.series_by_uuid = {get_series_uuid(series): series for series in collection.series}
        self.url = url = f"http://127.0.0.1:{self.server_port}"
        self.urls = ServiceUrls(
            tables=url, idc_index=f"{url}/sql", idc_bucket=f"{url}/bucket", nbia=f"{url}/v4"
        )


@contextmanager
def serve_collection(collection):
    """Yield a server of `collection`, whose `urls` can replace `download.DEFAULT_URLS`.

    `server.fetched` lists (series UID, file index or None) for each file request.
    `server.override_response(operation, series)` may return a (status, body[, headers]) to send instead.
    """
    with _Server(collection) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()
