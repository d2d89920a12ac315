"""Downloads from MinIO, a real S3 server, which the tests start on loopback with anonymous read access."""

import io
import json
import os
import secrets
import shutil
import socket
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import tenacity
import urllib3
from minio import Minio

from mammoview.errors import SourceError
from mammoview.sources import s3
from mammoview.sources.cbis import download
from mammoview.sources.http_download import TransientDownloadError
from tests.conftest import skip_or_fail
from tests.sources.cbis_copy import CROP_SHAPE, Collection, get_series_uuid, serve_collection
from tests.sources.test_cbis import assert_first_patient_matches

pytestmark = pytest.mark.slow

BUCKET_NAME = "open-data"
PART_SIZE = 5 << 20
READ_POLICY = {
    "Version": "2012-10-17",
    "Statement": [
        {
            "Effect": "Allow",
            "Principal": {"AWS": ["*"]},
            "Action": ["s3:ListBucket", "s3:GetObject"],
            "Resource": [f"arn:aws:s3:::{BUCKET_NAME}", f"arn:aws:s3:::{BUCKET_NAME}/*"],
        }
    ],
}


def ignore_transfer(byte_count):
    pass


@pytest.fixture(scope="module")
def minio_server(tmp_path_factory):
    """Yield the URL of a public bucket, and a function that uploads (key, content) to it."""
    if not (executable := shutil.which("minio")):
        skip_or_fail("minio is not on PATH (conda-forge: minio-server)")
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused_socket.getsockname()[1]}"
    directory, password = tmp_path_factory.mktemp("minio"), secrets.token_hex()
    environment = {
        "HOME": str(directory),
        "PATH": os.environ["PATH"],
        "MINIO_ROOT_USER": "tester",
        "MINIO_ROOT_PASSWORD": password,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    command = [executable, "server", "--quiet", "--address", address, directory / "data"]
    with subprocess.Popen(command, env=environment) as process, urllib3.PoolManager(retries=False) as pool:
        try:
            client = Minio(address, "tester", password, secure=False, region="us-east-1", http_client=pool)
            retrying = tenacity.Retrying(stop=tenacity.stop_after_delay(60), wait=tenacity.wait_fixed(0.2))
            retrying(client.make_bucket, BUCKET_NAME)
            client.set_bucket_policy(BUCKET_NAME, json.dumps(READ_POLICY))

            def upload_object(key, content):
                client.put_object(BUCKET_NAME, key, io.BytesIO(content), len(content), part_size=PART_SIZE)

            yield f"http://{address}/{BUCKET_NAME}", upload_object
        finally:
            process.kill()


@pytest.mark.parametrize(("size", "is_multipart"), [(1000, False), (PART_SIZE + 1000, True)])
def test_object_is_verified_by_its_etag(minio_server, size, is_multipart):
    url, upload_object = minio_server
    content, key = np.random.default_rng(0).bytes(size), f"{size}/a b+c.dcm"
    upload_object(key, content)
    bucket = s3.S3Bucket(url)
    (listed,) = bucket.list_objects(f"{size}/", ignore_transfer)
    assert listed.etag.endswith("-2") == is_multipart
    assert bucket.fetch_object(listed, ignore_transfer, max_bytes=size) == content
    upload_object(key, content[::-1])
    with pytest.raises(TransientDownloadError, match="checksum"):
        bucket.fetch_object(listed, ignore_transfer, max_bytes=size)


def test_missing_object_is_not_transient_error(minio_server):
    bucket = s3.S3Bucket(minio_server[0])
    assert bucket.list_objects("missing/", ignore_transfer) == []
    with pytest.raises(SourceError, match="answered 404") as error:
        bucket.fetch_object(s3.S3Object("missing/file", 1, ""), ignore_transfer, max_bytes=1)
    assert not isinstance(error.value, TransientDownloadError)


def test_downloads_crops_and_whole_images(minio_server, tmp_path):
    url, upload_object = minio_server
    collection, chunk_sizes = Collection(), []
    for series, files in collection.series.items():
        for index, content in enumerate(files):
            upload_object(f"{get_series_uuid(series)}/{index}.dcm", content)
    with serve_collection(collection) as server:
        choices = download.fetch_download_choices(tmp_path, replace(server.urls, idc_bucket=url, nbia=None))
    crops = [entry.fetch(chunk_sizes.append).read_image() for entry in choices.crops.entries]
    assert [crop.pixels.shape for crop in crops] == [CROP_SHAPE] * 7 and sum(chunk_sizes) < 7 * 50_000
    entries = [entry.fetch(ignore_transfer) for entry in choices.whole_images.entries]
    assert_first_patient_matches(collection, entries)
