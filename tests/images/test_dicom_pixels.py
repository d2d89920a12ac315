"""DICOM pixel data: transfer syntaxes, encapsulation, bit layouts and truncated files."""

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate, encapsulate_extended, generate_frames

from mammoview.errors import ImageError
from mammoview.images.grayscale import apply_default_window
from mammoview.images.readers import read_header, read_mammogram
from tests.images.dicom_files import ENCODERS, create_dataset, generate_tissue, save_dataset, write_dicom

PIXELS = generate_tissue()
STACK = np.stack([generate_tissue(seed=seed) for seed in range(3)])
NATIVE_SYNTAXES = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
]
LOSSLESS_SYNTAXES = [
    *NATIVE_SYNTAXES,
    uid.RLELossless,
    *(syntax for syntax in ENCODERS if syntax != uid.JPEGExtended12Bit),
]


def get_syntax_keyword(syntax):
    return syntax.keyword


@pytest.mark.parametrize("syntax", LOSSLESS_SYNTAXES, ids=get_syntax_keyword)
def test_lossless_syntax_round_trips_each_frame(tmp_path, syntax):
    np.testing.assert_array_equal(
        read_mammogram(write_dicom(tmp_path / "one", PIXELS, syntax)).pixels, PIXELS
    )
    path = write_dicom(tmp_path / "stack", STACK, syntax)
    for frame, expected in enumerate(STACK):
        mammogram = read_mammogram(path, frame=frame)
        np.testing.assert_array_equal(mammogram.pixels, expected)
        assert (mammogram.frame_index, mammogram.header.frame_count, mammogram.header.is_lossy) == (
            frame,
            3,
            False,
        )
    with pytest.raises(ImageError, match="no frame 4"):
        read_mammogram(path, frame=3)


def test_12_bit_jpeg_preserves_depth_and_is_lossy(round_trip_dicom):
    mammogram = round_trip_dicom(PIXELS, uid.JPEGExtended12Bit)
    assert np.abs(mammogram.pixels - PIXELS.astype(int)).mean() < 3 and mammogram.header.is_lossy


@pytest.mark.parametrize("layout", ["fragments", "no offsets", "extended offsets"])
def test_reads_frame_in_any_encapsulation_layout(tmp_path, layout):
    dataset = create_dataset(STACK, uid.JPEGLosslessSV1)
    frames = list(generate_frames(dataset.PixelData, number_of_frames=3))
    if layout == "extended offsets":
        dataset.PixelData, dataset.ExtendedOffsetTable, dataset.ExtendedOffsetTableLengths = (
            encapsulate_extended(frames)
        )
    else:
        dataset.PixelData = encapsulate(frames, fragments_per_frame=3, has_bot=layout == "fragments")
    np.testing.assert_array_equal(
        read_mammogram(save_dataset(tmp_path / "stack", dataset), frame=1).pixels, STACK[1]
    )


def test_decodes_only_requested_frame(tmp_path):
    dataset = create_dataset(STACK, uid.JPEGLosslessSV1)
    dataset.PixelData = encapsulate(
        [b"not an image!!", bytes(ENCODERS[uid.JPEGLosslessSV1](PIXELS)), b"nor this"]
    )
    np.testing.assert_array_equal(
        read_mammogram(save_dataset(tmp_path / "stack", dataset), frame=1).pixels, PIXELS
    )


@pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLosslessSV1, uid.JPEG2000Lossless], ids=get_syntax_keyword
)
def test_preserves_sign_of_pixel_values(round_trip_dicom, syntax):
    signed = PIXELS.astype("i2") - 2048
    mammogram = round_trip_dicom(signed.view("u2") & 0xFFF, syntax, PixelRepresentation=1, WindowCenter=0)
    np.testing.assert_array_equal(mammogram.pixels, signed)
    np.testing.assert_array_equal(apply_default_window(mammogram), apply_default_window(round_trip_dicom()))


def test_masks_bits_outside_bits_stored(round_trip_dicom):
    np.testing.assert_array_equal(round_trip_dicom(PIXELS | 0x8000).pixels, PIXELS)
    np.testing.assert_array_equal(round_trip_dicom(PIXELS << 4, HighBit=15).pixels, PIXELS)


def test_preserves_window_of_32_bit_pixels(round_trip_dicom):
    mammogram = round_trip_dicom(PIXELS.astype("u4") * 1000, WindowCenter=2_048_000, WindowWidth=4_096_000)
    np.testing.assert_allclose(
        apply_default_window(mammogram), apply_default_window(round_trip_dicom()), atol=1
    )


@pytest.mark.parametrize(
    ("planar", "syntax"), [(0, NATIVE_SYNTAXES[0]), (1, NATIVE_SYNTAXES[0]), (0, uid.RLELossless)]
)
def test_reads_grayscale_image_stored_as_rgb(round_trip_dicom, planar, syntax):
    gray = (PIXELS >> 4).astype("u1")
    attributes = {"PhotometricInterpretation": "RGB", "SamplesPerPixel": 3, "PlanarConfiguration": planar}
    samples = np.stack([gray] * 3, axis=0 if planar else 2).tobytes()
    mammogram = round_trip_dicom(gray, syntax, PixelData=samples, WindowWidth=None, **attributes)
    np.testing.assert_array_equal(apply_default_window(mammogram), gray)


@pytest.mark.parametrize("name", ["IM000001", "IMAGE.DCM", "1.2.840.1234.5", "picture.png", "снимок.dcm"])
def test_detects_dicom_by_content(tmp_path, name):
    np.testing.assert_array_equal(read_mammogram(write_dicom(tmp_path / name)).pixels, PIXELS)


@pytest.mark.parametrize("layout", ["file meta", "implicit", "explicit"])
def test_reads_file_without_preamble(tmp_path, layout):
    path = write_dicom(tmp_path / "bare")
    if layout == "file meta":
        path.write_bytes(path.read_bytes()[132:])
    else:
        dataset = create_dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.save_as(path, implicit_vr=layout == "implicit", little_endian=True)
    np.testing.assert_array_equal(read_mammogram(path).pixels, PIXELS)


def test_rejects_file_without_pixel_data(round_trip_dicom):
    with pytest.raises(ImageError, match="no pixel data"):
        round_trip_dicom(PixelData=None)
    with pytest.raises(ImageError, match=r"no pixel data.*Mammography CAD SR"):
        round_trip_dicom(PixelData=None, SOPClassUID=uid.MammographyCADSRStorage, Modality="SR")


@pytest.mark.parametrize("syntax", [*LOSSLESS_SYNTAXES, uid.JPEGExtended12Bit], ids=get_syntax_keyword)
def test_rejects_file_truncated_at_any_offset(tmp_path, syntax):
    path = write_dicom(tmp_path / "image", STACK, syntax)
    content = path.read_bytes()
    for length in (*range(140, 700, 37), len(content) // 2, len(content) - 30):
        path.write_bytes(content[:length])
        with pytest.raises(ImageError, match="truncated"):
            read_mammogram(path)


@pytest.mark.parametrize("syntax", ENCODERS, ids=get_syntax_keyword)
def test_rejects_truncated_codestream_in_complete_file(tmp_path, syntax):
    dataset = create_dataset(PIXELS, syntax)
    frame = bytes(ENCODERS[syntax](PIXELS))
    dataset.PixelData = encapsulate([frame[: len(frame) // 2]])
    with pytest.raises(ImageError, match="truncated"):
        read_mammogram(save_dataset(tmp_path / "image", dataset))


def test_rejects_oversized_blank_and_inconsistent_files(tmp_path, round_trip_dicom):
    with pytest.raises(ImageError, match=r"too large.*150 megapixels"):
        read_header(write_dicom(tmp_path / "huge", Rows=20000, Columns=20000))
    with pytest.raises(ImageError, match="blank"):
        round_trip_dicom(np.full((8, 8), 7, "u2"))
    with pytest.raises(ImageError, match="size that its header states"):
        round_trip_dicom(PIXELS, uid.JPEGLSLossless, Rows=50)
    with pytest.raises(ImageError, match=r"not supported.*MPEG2"):
        round_trip_dicom(PIXELS, uid.MPEG2MPML, PixelData=encapsulate([b"video "]))


def test_real_files_agree_with_an_independent_decoder(data):
    path = data / "dicom" / "siemens-lcc-rotated.dcm"
    frame = next(generate_frames(pydicom.dcmread(path).PixelData, number_of_frames=1))
    np.testing.assert_array_equal(read_mammogram(path).pixels, imagecodecs.jpegsof3_decode(frame))


def test_real_image_agrees_across_two_lossy_syntaxes(data):
    first, second = (
        read_mammogram(data / "dicom" / f"film-{name}.dcm").pixels[::8] for name in ("jpeg2000", "jpeg-12bit")
    )
    assert np.abs(first.astype(int) - second).mean() < 20 and first.max() > 3000
