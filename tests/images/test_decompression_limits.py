"""A small file that would decompress to gigabytes is rejected without allocating them."""

import struct
import tracemalloc
import zipfile
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from pydicom import uid
from pydicom.encaps import encapsulate

from mammoview.errors import ImageError
from mammoview.images.readers import read_header, read_mammogram
from mammoview.images.validation import check_decompressed_size
from mammoview.pacs.errors import PacsError
from mammoview.pacs.send import prepare_send_batch
from tests.images.dicom_files import create_dataset, generate_tissue, save_dataset

JPEG_XL_LOSSLESS = "1.2.840.10008.1.2.4.110"


@pytest.fixture
def deflate_bomb(tmp_path):
    """A deflated DICOM file of 3 MB whose dataset inflates to 3 GB."""
    content = save_dataset(
        tmp_path / "bomb.dcm", create_dataset(syntax=uid.DeflatedExplicitVRLittleEndian)
    ).read_bytes()
    dataset_offset = 144 + int.from_bytes(content[140:144], "little")
    compressor = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    block = compressor.compress(bytes(10**7)) + compressor.flush(zlib.Z_FULL_FLUSH)
    (tmp_path / "bomb.dcm").write_bytes(content[:dataset_offset] + block * 300 + compressor.flush())
    return tmp_path / "bomb.dcm"


def save_encapsulated(path, codestream, transfer_syntax):
    dataset = create_dataset(syntax=uid.JPEG2000Lossless)
    dataset.PixelData = encapsulate([bytes(codestream)])
    content = save_dataset(path, dataset).read_bytes()
    # pydicom 3.0 does not write JPEG XL, so the UID, padded to the same length, is replaced afterwards.
    original = uid.JPEG2000Lossless.encode()
    element = struct.pack("<H", len(original)) + original
    padded = transfer_syntax.encode().ljust(24, b"\0")
    path.write_bytes(content.replace(element, struct.pack("<H", len(padded)) + padded, 1))
    return path


@pytest.mark.slow
@pytest.mark.parametrize("reader", [read_mammogram, read_header])
def test_rejects_deflate_bomb_in_bounded_memory(deflate_bomb, reader):
    tracemalloc.start()
    try:
        with pytest.raises(ImageError, match="decompress to more than the limit of 310 MB"):
            reader(deflate_bomb)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_does_not_send_deflate_bomb(deflate_bomb):
    with pytest.raises(PacsError, match="decompress to more than"):
        prepare_send_batch(None, [deflate_bomb])


def test_rejects_zip_member_by_compression_ratio(tmp_path):
    with zipfile.ZipFile(tmp_path / "study.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("image.dcm", bytes(1000))
        archive.getinfo("image.dcm").file_size = 19 * 10**8
    with pytest.raises(ImageError, match="decompress to more than"):
        read_mammogram(tmp_path / "study.zip" / "image.dcm")


def test_accepts_realistic_ratio_up_to_absolute_limit():
    check_decompressed_size(10**8, 15 * 10**8)
    with pytest.raises(ImageError, match="limit of 2,000 MB"):
        check_decompressed_size(10**9, 3 * 10**9)


@pytest.mark.parametrize(
    "tag,message", [("SamplesPerPixel", "60000 samples a pixel"), ("TileWidth", "too large")]
)
def test_rejects_tiff_with_oversized_samples_or_tiles(tmp_path, tag, message):
    tifffile.imwrite(tmp_path / "image.tif", generate_tissue(), compression="zlib", tile=(32, 32))
    with tifffile.TiffFile(tmp_path / "image.tif", mode="r+") as file:
        file.pages[0].tags[tag].overwrite(60000)
    with pytest.raises(ImageError, match=message):
        read_header(tmp_path / "image.tif")


def test_rejects_jpeg_2000_with_too_many_components(tmp_path):
    codestream = bytearray(imagecodecs.jpeg2k_encode(generate_tissue(), codecformat="j2k"))
    struct.pack_into(">H", codestream, 40, 16000)
    with pytest.raises(ImageError, match="16000 samples a pixel"):
        read_mammogram(save_encapsulated(tmp_path / "image.dcm", codestream, uid.JPEG2000Lossless))


def test_decodes_jpeg_xl_only_at_header_size(tmp_path):
    path = tmp_path / "image.dcm"
    save_encapsulated(path, imagecodecs.jpegxl_encode(generate_tissue(), lossless=True), JPEG_XL_LOSSLESS)
    assert np.array_equal(read_mammogram(path).pixels, generate_tissue())
    save_encapsulated(
        path, imagecodecs.jpegxl_encode(generate_tissue(200, 200), lossless=True), JPEG_XL_LOSSLESS
    )
    with pytest.raises(ImageError, match="cannot be decoded"):
        read_mammogram(path)
