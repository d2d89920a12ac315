"""File discovery on patient discs and in zips."""

import zipfile

import numpy as np
import pytest
from pydicom import uid
from pydicom.dataset import FileMetaDataset

from mammoview.cli import main
from mammoview.errors import ImageError
from mammoview.images import zip_archives
from mammoview.images.file_discovery import find_images
from mammoview.images.png_writer import write_png
from mammoview.images.readers import read_mammogram
from mammoview.images.studies import find_studies
from tests.images.dicom_files import create_item, generate_tissue, save_dataset, write_dicom


def write_tissue_png(path, length):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_png(path, generate_tissue(length, length * 2 // 3))
    return path


def write_zip(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def find_image_names(*paths):
    return [header.name for header in find_images(paths).headers]


def test_skips_icons_and_viewer_resources_unless_explicit(tmp_path):
    write_dicom(tmp_path / "disc" / "DICOM" / "IM1")
    (tmp_path / "disc" / "AUTORUN.INF").write_text("[autorun]")
    splash = write_tissue_png(tmp_path / "disc" / "program" / "splash.png", 600)
    write_tissue_png(tmp_path / "thumbnail.png", 128)
    write_tissue_png(tmp_path / "scan.png", 600)
    assert find_image_names(tmp_path) == ["IM1", "scan"] and len(find_images([tmp_path]).skipped_paths) == 2
    assert find_image_names(splash) == ["splash"]


def test_each_raster_image_is_a_study_in_directory_without_dicom(tmp_path):
    for name, length in (("icon", 32), ("small", 200)):
        write_tissue_png(tmp_path / f"{name}.png", length)
    write_tissue_png(tmp_path / "viewer" / "large.png", 900)
    assert [study.title for study in find_studies([tmp_path]).studies] == ["icon", "large", "small"]


@pytest.mark.parametrize("name", ["d/im1.dcm", "D/IM1.;1", "D/IM1.DCM;1", "d/im1"])
def test_resolves_renamed_dicomdir_entry(tmp_path, name):
    dicomdir = create_item(
        DirectoryRecordSequence=[create_item(ReferencedFileID=["D", file]) for file in ("IM1", "IM2")]
    )
    dicomdir.file_meta = FileMetaDataset()
    dicomdir.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dicomdir.file_meta.MediaStorageSOPClassUID = uid.MediaStorageDirectoryStorage
    dicomdir.file_meta.MediaStorageSOPInstanceUID = "1.2"
    image = write_dicom(tmp_path / name)
    result = find_images([save_dataset(tmp_path / "DICOMDIR", dicomdir)])
    assert [header.path for header in result.headers] == [image]
    assert list(result.errors) == [tmp_path / "D" / "IM2"]


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_reads_zip_members_without_extraction(tmp_path, method):
    image = write_dicom(tmp_path / "image", syntax=uid.JPEGLSLossless).read_bytes()
    members = {"DICOM\\IM1": image, "../../IM2": image, "/IM3": image, "README": "text"}
    archive = write_zip(tmp_path / "inbox.zip", members, method)
    result = find_images([archive])
    assert len(result.headers) == 3 and not result.errors and len(find_image_names(tmp_path)) == 4
    for header in result.headers:
        assert header.path.resolve().is_relative_to(archive.resolve())
        np.testing.assert_array_equal(read_mammogram(header.path).pixels, generate_tissue())
    with pytest.raises(ImageError, match="several images"):
        read_mammogram(archive)
    with pytest.raises(ImageError, match="no such file"):
        read_mammogram(archive / "IM9")
    assert main(["render", str(archive / "IM3"), "-o", str(archive)]) == 1
    assert read_mammogram(write_zip(archive, {"IM1": image, "README": "text"})).header.patient_id == "P1"


def test_does_not_scan_office_document_as_zip(tmp_path):
    write_zip(
        tmp_path / "report.docx", {"media/1.png": write_tissue_png(tmp_path / "scan.png", 600).read_bytes()}
    )
    assert find_image_names(tmp_path) == ["scan"]


@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [("MAX_FILES", 1, "limit is 1"), ("MAX_FILE_GB", 1e-6, "too large"), ("MAX_TOTAL_GB", 3e-6, "too large")],
)
def test_rejects_zip_over_limit(tmp_path, monkeypatch, limit, value, cause):
    monkeypatch.setattr(zip_archives, limit, value)
    archive = write_zip(tmp_path / "a.zip", {"a": bytes(2000), "b": bytes(2000)})
    assert cause in find_images([archive]).errors[archive]


def test_reports_truncated_or_encrypted_zip(tmp_path):
    archive = write_zip(tmp_path / "a.zip", {"IM1": write_dicom(tmp_path / "image").read_bytes()})
    content = bytearray(archive.read_bytes())
    content[content.rindex(b"PK\x01\x02") + 8] |= 1
    for damaged, cause in ((content, "password"), (content[:-40], "truncated")):
        archive.write_bytes(damaged)
        assert cause in find_images([archive]).errors[archive]
