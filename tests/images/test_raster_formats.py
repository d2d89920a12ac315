"""PGM, PNG, JPEG and TIFF decoding, and the `info` and `render` commands."""

import io
import json
import struct
import zlib
from dataclasses import replace

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from mammoview.cli import main
from mammoview.errors import ImageError
from mammoview.images.grayscale import render_image
from mammoview.images.png_writer import write_png
from mammoview.images.readers import decode_mammogram, mammogram_from_pixels, read_mammogram
from mammoview.images.working_image import to_working_image
from mammoview.values.image import ImageHeader
from tests.images.dicom_files import create_dataset, generate_tissue, write_dicom

SCAN = (np.maximum(generate_tissue(1024, 200), 100) - 100 >> 4).astype("u1")
SMALL = SCAN[::16, ::4].copy()


def encode_pgm(pixels, max_value=255):
    header = f"P5\n# a comment\n{pixels.shape[1]} {pixels.shape[0]}\n{max_value}\n"
    return header.encode() + pixels.astype("u1" if max_value < 256 else ">u2").tobytes()


def encode_with_pillow(image, file_format, **options):
    stream = io.BytesIO()
    image.save(stream, file_format, **options)
    return stream.getvalue()


def encode_tiff(pixels, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, pixels, **options)
    return stream.getvalue()


def to_palette_image(pixels):
    image = Image.fromarray(255 - pixels)
    image.putpalette([255 - level for level in range(256) for _ in "RGB"])
    return image


def encode_dicom(pixels):
    stream = io.BytesIO()
    create_dataset(pixels, WindowWidth=None, ImagerPixelSpacing=None).save_as(
        stream, enforce_file_format=True
    )
    return stream.getvalue()


LOSSLESS_ENCODERS = {
    "pgm": encode_pgm,
    "pgm as text": lambda p: f"P2 {p.shape[1]} {len(p)} 255\n{' '.join(map(str, p.ravel()))}\n".encode(),
    "pgm, 16 bits": lambda p: encode_pgm(p.astype("u2") * 257, 65535),
    "pgm, 12 bits": lambda p: encode_pgm(np.rint(p * (4095 / 255)), 4095),
    "png": imagecodecs.png_encode,
    "png x257": lambda p: imagecodecs.png_encode(p.astype("u2") * 257),
    "png <<8": lambda p: imagecodecs.png_encode(p.astype("u2") << 8),
    "png <<4": lambda p: imagecodecs.png_encode(p.astype("u2") << 4),
    "png, 8 bits in 16": lambda p: imagecodecs.png_encode(p.astype("u2")),
    "png, rgb": lambda p: encode_with_pillow(Image.fromarray(p).convert("RGB"), "PNG"),
    "png, rgba": lambda p: encode_with_pillow(Image.fromarray(p).convert("RGBA"), "PNG"),
    "png, grey and alpha": lambda p: encode_with_pillow(Image.fromarray(p).convert("LA"), "PNG"),
    "png, 16-bit rgb": lambda p: imagecodecs.png_encode(np.dstack([p.astype("u2") << 4] * 3)),
    "png, palette": lambda p: encode_with_pillow(to_palette_image(p), "PNG"),
    "tiff, lzw": lambda p: encode_with_pillow(Image.fromarray(p), "TIFF", compression="tiff_lzw"),
    "tiff, palette": lambda p: encode_with_pillow(to_palette_image(p), "TIFF"),
    "tiff, big-endian tiles": lambda p: encode_tiff(p.astype("u2") * 257, byteorder=">", tile=(32, 32)),
    "tiff, planar rgb": lambda p: encode_tiff(np.stack([p] * 3), photometric="rgb", planarconfig="separate"),
    "tiff, min is white": lambda p: encode_tiff(255 - p, photometric="miniswhite"),
    "tiff, 16-bit min is white": lambda p: encode_tiff(
        65535 - (p.astype("u2") * 257), photometric="miniswhite"
    ),
    "tiff, float": lambda p: encode_tiff(p.astype("f4") / 255),
    "tiff, 32 bits": lambda p: encode_tiff(p.astype("i4")),
    "dicom": encode_dicom,
}


def decode_working_image(content, name="image"):
    return to_working_image(decode_mammogram(content, name))


@pytest.mark.parametrize("file_format", LOSSLESS_ENCODERS)
@pytest.mark.parametrize("pixels", [SCAN, SCAN // 5], ids=["bright", "dark"])
def test_digest_and_pixels_are_independent_of_lossless_format_and_name(file_format, pixels):
    image = decode_working_image(LOSSLESS_ENCODERS[file_format](pixels), "renamed.jpg")
    assert image.digest == decode_working_image(encode_pgm(pixels), "mdb001.pgm").digest
    if pixels is SCAN or file_format not in ("png <<4", "png, 16-bit rgb", "tiff, float"):
        np.testing.assert_array_equal(image.pixels, pixels)


def test_mirroring_or_resizing_changes_digest():
    copies = SCAN, SCAN[:, ::-1], SCAN[::-1], cv2.resize(SCAN, None, fx=1.1, fy=1.1)
    assert len({decode_working_image(encode_pgm(copy)).digest for copy in copies}) == len(copies)


def test_real_mias_image_is_analyzed_unchanged_and_rendered_mirrored(mias):
    path = next(mias.rglob("mdb009.pgm"))
    mammogram, stored = read_mammogram(path), np.asarray(Image.open(path))
    header = mammogram.header
    assert (header.patient_id, header.view_label, header.spacing_mm) == ("mias-005", "LMLO", 0.2)
    np.testing.assert_array_equal(to_working_image(mammogram).pixels, stored)
    np.testing.assert_array_equal(render_image(mammogram), stored[:, ::-1])


@pytest.mark.parametrize(
    "pixels",
    [generate_tissue(), generate_tissue() * 16 + 3, generate_tissue() + 30000],
    ids=["12", "16", "narrow"],
)
def test_16_bit_image_uses_full_display_range(pixels):
    mammogram = decode_mammogram(imagecodecs.png_encode(pixels), "image")
    np.testing.assert_array_equal(mammogram.pixels, pixels)
    assert np.ptp(render_image(mammogram)) > 220


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("file_format", ["JPEG", "TIFF"])
def test_applies_exif_orientation(file_format, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    content = encode_with_pillow(Image.fromarray(SMALL), file_format, exif=exif)
    mammogram = decode_mammogram(content, "image")
    assert mammogram.pixels.shape == SMALL.shape and mammogram.header.is_lossy == (file_format == "JPEG")
    np.testing.assert_allclose(
        render_image(mammogram), ImageOps.exif_transpose(Image.open(io.BytesIO(content))), atol=1
    )


def test_decodes_12_bit_jpeg():
    content = imagecodecs.jpeg8_encode(generate_tissue(), level=100, bitspersample=12)
    np.testing.assert_allclose(decode_mammogram(content, "image").pixels, generate_tissue(), atol=3)


def test_reads_tiff_pages_as_frames(tmp_path):
    path = tmp_path / "stack.tif"
    path.write_bytes(encode_tiff(np.stack([SMALL, SMALL // 2]), photometric="minisblack"))
    np.testing.assert_array_equal(read_mammogram(path, frame=1).pixels, SMALL // 2)


@pytest.mark.parametrize(
    ("content", "padded", "expected"),
    [
        ((1024, 600), (1024, 600), 1024),
        ((1024, 600), (2000, 1800), 2000),
        ((800, 480), (800, 480), 1150),
        ((2300, 1000), (2600, 1500), 1300),
        ((2, 2), (500, 500), 3000),
    ],
)
def test_estimated_spacing_ignores_black_padding(content, padded, expected):
    pixels = np.zeros(padded, "u1")
    pixels[: content[0], : content[1]] = 100
    image = to_working_image(mammogram_from_pixels(pixels, ImageHeader("image")))
    assert len(image.pixels) == expected and image.header.spacing_mm is None


def test_resamples_by_stated_spacing_unless_invalid():
    mammogram = mammogram_from_pixels(SCAN, ImageHeader("image", spacing_mm=0.1))
    np.testing.assert_allclose(
        to_working_image(mammogram).pixels, SCAN.reshape(512, 2, 100, 2).mean(axis=(1, 3)), atol=0.5
    )
    assert (
        to_working_image(replace(mammogram, header=ImageHeader("image", spacing_mm=1.0))).pixels.shape
        == SCAN.shape
    )


def test_preserves_supplied_digest():
    assert (
        to_working_image(mammogram_from_pixels(SCAN, ImageHeader("image"), digest="original")).digest
        == "original"
    )


JPEG = encode_with_pillow(Image.fromarray(SMALL), "JPEG")
PNG = bytes(imagecodecs.png_encode(SMALL))
SAMPLES = [
    encode_pgm(SMALL),
    PNG,
    JPEG,
    encode_tiff(SMALL),
    encode_tiff(SMALL, compression="zlib"),
    encode_dicom(SMALL),
]
OVERSIZED_IHDR = b"IHDR" + struct.pack(">II", 50000, 50000) + PNG[24:29]
JPEG_SIZE_OFFSET = JPEG.index(b"\xff\xc0") + 5


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"Patient list\n" * 40, "not an image"),
        (b"P2 is the second patient\n", "not an image"),
        (encode_pgm(SMALL * 0 + 9), "blank"),
        (b"P5 20000 20000 255\n", "too large.*150 megapixels"),
        (PNG[:12] + OVERSIZED_IHDR + struct.pack(">I", zlib.crc32(OVERSIZED_IHDR)) + PNG[33:], "too large"),
        (
            JPEG[:JPEG_SIZE_OFFSET] + struct.pack(">HH", 30000, 30000) + JPEG[JPEG_SIZE_OFFSET + 4 :],
            "too large",
        ),
        (encode_with_pillow(Image.new("RGB", (40, 40), "teal"), "PNG"), "colour image"),
        *((sample[: len(sample) * part // 10], "truncated") for sample in SAMPLES for part in (1, 5, 9)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_error_names_cause(content, cause):
    with pytest.raises(ImageError, match=cause):
        decode_mammogram(content, "image.png")


def test_missing_file_or_directory_error_names_cause(tmp_path):
    with pytest.raises(ImageError, match="cannot be read"):
        read_mammogram(tmp_path / "absent.png")
    with pytest.raises(ImageError, match="folder"):
        read_mammogram(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("sample", SAMPLES, ids=["pgm", "png", "jpeg", "tiff", "deflated tiff", "dicom"])
@pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
@given(changes=st.dictionaries(st.integers(0, 700), st.integers(0, 255), min_size=1, max_size=4))
def test_corrupted_file_decodes_or_raises_image_error(sample, changes):
    content = bytearray(sample)
    for position, value in changes.items():
        content[position % len(content)] = value
    try:
        mammogram = decode_mammogram(bytes(content), "image")
    except ImageError as error:
        assert "Sample" not in str(error)
    else:
        assert render_image(mammogram).dtype == np.uint8 and render_image(mammogram).ndim == 2


def test_writes_mask_as_0_and_255(tmp_path):
    write_png(tmp_path / "маска.png", SMALL.T > 99)
    np.testing.assert_array_equal(Image.open(tmp_path / "маска.png"), (SMALL.T > 99) * 255)


def test_info_describes_valid_file_and_reports_missing_file(tmp_path, capsys):
    path = write_dicom(tmp_path / "image.dcm", ImageLaterality="R", ViewPosition="CC")
    assert main(["info", str(tmp_path / "absent"), str(path), "--json"]) == 1
    output = capsys.readouterr()
    info = json.loads(output.out)
    assert (info["side"], info["view"], info["spacing_mm"]) == ("R", "CC", 0.1)
    assert info["windows"] == [{"name": "Window 1", "center": 2048, "width": 4096, "function": "LINEAR"}]
    assert "absent" in output.err and "Sample" not in output.out


def test_escapes_file_name_outside_stdout_encoding(tmp_path, monkeypatch):
    redirected = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr("sys.stdout", redirected)
    assert main(["info", str(write_dicom(tmp_path / "снимок.dcm"))]) == 0
    assert b"\\u043a.dcm" in redirected.buffer.getvalue()


def test_render_writes_default_view_and_never_overwrites_source(tmp_path):
    path = write_dicom(tmp_path / "image.dcm", ImageLaterality="R", PatientOrientation=["A", "F"])
    assert main(["render", str(path), "-o", str(tmp_path / "out.png")]) == 0
    np.testing.assert_allclose(
        Image.open(tmp_path / "out.png"), generate_tissue()[:, ::-1] * (255 / 4095), atol=0.51
    )
    assert main(["render", str(path), "-o", str(path)]) == 1
    assert read_mammogram(path).header.side == "R"
