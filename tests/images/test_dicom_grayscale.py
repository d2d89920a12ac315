"""The DICOM grayscale pipeline: modality transform, VOI windows and LUTs, polarity and padding."""

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.pixels import apply_voi, apply_windowing

from mammoview.images.grayscale import apply_default_window, build_display_lut
from mammoview.images.readers import read_mammogram
from mammoview.images.working_image import to_working_image
from tests.images.dicom_files import create_dataset, create_item, create_lut, generate_tissue, save_dataset

PIXELS = generate_tissue()
RAMP = np.arange(4096)


def apply_linear_window(values, center, width):
    return np.rint(255 * np.clip((values - (center - 0.5)) / (width - 1) + 0.5, 0, 1))


def assert_renders_as(mammogram, expected):
    np.testing.assert_allclose(apply_default_window(mammogram), expected, atol=0.51)


@pytest.mark.parametrize("shape", [None, "INVERSE", "IDENTITY"])
def test_monochrome1_matches_equivalent_monochrome2(round_trip_dicom, shape):
    monochrome2 = to_working_image(round_trip_dicom(PIXELS, WindowCenter=2500, WindowWidth=2001))
    image = to_working_image(
        round_trip_dicom(
            4095 - PIXELS,
            PhotometricInterpretation="MONOCHROME1",
            PresentationLUTShape=shape,
            WindowCenter=4096 - 2500,
            WindowWidth=2001,
        )
    )
    np.testing.assert_allclose(image.pixels, monochrome2.pixels, atol=1)
    assert image.digest == monochrome2.digest


@pytest.mark.parametrize("pixels", [PIXELS, PIXELS // 2, PIXELS // 8 + 300], ids=["full", "half", "narrow"])
def test_monochrome1_matches_monochrome2_without_window(round_trip_dicom, pixels):
    monochrome2 = round_trip_dicom(pixels, WindowWidth=None)
    inverse = round_trip_dicom(4095 - pixels, PhotometricInterpretation="MONOCHROME1", WindowWidth=None)
    np.testing.assert_allclose(apply_default_window(inverse), apply_default_window(monochrome2), atol=1)


def test_applies_rescale_then_window_then_inversion(round_trip_dicom):
    attributes = {"RescaleSlope": 2, "RescaleIntercept": -1000, "WindowCenter": 3000, "WindowWidth": 2000}
    mammogram = round_trip_dicom(PhotometricInterpretation="MONOCHROME1", **attributes)
    assert_renders_as(mammogram, 255 - apply_linear_window(PIXELS * 2.0 - 1000, 3000, 2000))


def test_applies_modality_lut_before_window(round_trip_dicom):
    table = RAMP[:3000] ** 2 // 3000
    mammogram = round_trip_dicom(ModalityLUTSequence=[create_lut(500, table, 16)])
    assert_renders_as(
        mammogram, apply_linear_window(table[np.clip(PIXELS.astype(int) - 500, 0, 2999)], 2048, 4096)
    )


def test_names_all_windows_and_luts_and_defaults_to_first(round_trip_dicom):
    mammogram = round_trip_dicom(
        WindowCenter=[3000, 2000, 1000],
        WindowWidth=[800, 900, 1000],
        WindowCenterWidthExplanation=["NORMAL", "HARDER"],
        VOILUTSequence=[create_lut(0, RAMP, name="NORMAL"), create_lut(0, RAMP)],
    )
    names = [window.name for window in mammogram.grayscale.windows]
    assert names == ["NORMAL", "HARDER", "Window 3", "NORMAL (LUT)", "LUT 2"]
    assert_renders_as(mammogram, apply_linear_window(PIXELS, 3000, 800))


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_window_functions_agree_with_pydicom(round_trip_dicom, function):
    attributes = {"WindowCenter": 3000, "WindowWidth": 40, "VOILUTFunction": function}
    assert_renders_as(
        round_trip_dicom(**attributes), apply_windowing(PIXELS, create_dataset(**attributes)) * 255 / 4095
    )


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(
    ("first_value", "count", "bits", "declared_bits", "use_ow_vr"),
    [
        (900, 2000, 12, 12, True),
        (900, 2000, 12, 12, False),
        (0, 65536, 16, 16, True),
        (0, 4096, 12, 16, True),
    ],
)
def test_applies_voi_lut_in_any_encoding(
    round_trip_dicom, syntax, first_value, count, bits, declared_bits, use_ow_vr
):
    table = np.rint(np.linspace(0, 1, count) ** 0.3 * (2**bits - 1))
    entry = create_lut(first_value, table, declared_bits, use_ow_vr=use_ow_vr)
    mammogram = round_trip_dicom(PIXELS, syntax, WindowCenter=None, WindowWidth=None, VOILUTSequence=[entry])
    assert_renders_as(
        mammogram, table[np.clip(PIXELS.astype(int) - first_value, 0, count - 1)] * 255 / (2**bits - 1)
    )


def test_applies_packed_8_bit_voi_lut_to_signed_pixels(round_trip_dicom):
    table = (RAMP // 16).astype("u1")
    entry = create_lut(-2048, table, 8)
    entry.LUTData = table.tobytes()
    assert_renders_as(
        round_trip_dicom(PIXELS.astype("i2") - 2048, WindowWidth=None, VOILUTSequence=[entry]), PIXELS // 16
    )


@pytest.mark.parametrize(
    "attributes",
    [
        {"VOILUTFunction": ""},
        {"VOILUTFunction": "UNHEARD"},
        {"WindowWidth": 0},
        {"WindowWidth": -5},
        {"WindowWidth": 0, "VOILUTFunction": "SIGMOID"},
        {"WindowWidth": [0, 4096], "WindowCenter": [0, 2048]},
        {"WindowWidth": None, "WindowCenter": None},
        {"WindowWidth": "", "WindowCenter": ""},
        {"WindowWidth": None, "VOILUTSequence": [create_item()]},
        {"WindowWidth": 100, "WindowCenter": 60000},
        {"RescaleSlope": 0, "RescaleIntercept": 0},
    ],
    ids=str,
)
def test_falls_back_from_missing_or_invalid_window(round_trip_dicom, attributes):
    gray = apply_default_window(round_trip_dicom(**attributes))
    assert gray.min() < 20 and gray.max() > 220 and len(np.unique(gray)) > 100


def test_automatic_window_ignores_hot_pixel(round_trip_dicom):
    pixels = PIXELS.copy()
    pixels[0, 0] = 65000
    assert (
        np.median(
            apply_default_window(round_trip_dicom(pixels, BitsStored=16, WindowWidth=None))[PIXELS > 100]
        )
        > 128
    )


def test_reads_window_rescale_and_laterality_from_functional_groups(tmp_path):
    def create_window_group(center):
        return create_item(FrameVOILUTSequence=[create_item(WindowCenter=center, WindowWidth=1500)])

    shared = create_window_group(1000)
    shared.FrameAnatomySequence = [create_item(FrameLaterality="R")]
    shared.PixelValueTransformationSequence = [create_item(RescaleSlope=1, RescaleIntercept=-500)]
    shared.PixelMeasuresSequence = [create_item(PixelSpacing=[0.09, 0.09])]
    dataset = create_dataset(
        np.stack([PIXELS, PIXELS]),
        WindowWidth=None,
        ImagerPixelSpacing=None,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=[create_item(), create_window_group(2500)],
    )
    path = save_dataset(tmp_path / "stack.dcm", dataset)
    for frame, center in enumerate((1000, 2500)):
        mammogram = read_mammogram(path, frame=frame)
        assert (mammogram.header.side, mammogram.header.spacing_mm) == ("R", 0.09)
        assert_renders_as(mammogram, apply_linear_window(PIXELS - 500.0, center, 1500))


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(("value", "limit"), [(4095, None), (4095, 4000), (0, 30), (65535, None)])
def test_padding_is_black_under_every_window_and_inversion(tmp_path, photometric, value, limit):
    signed = value == 65535
    pixels = PIXELS.astype("i2" if signed else "u2")
    pixels[:, 50:] = -1 if signed else value if limit is None else (value + limit) // 2
    dataset = create_dataset(
        pixels,
        PhotometricInterpretation=photometric,
        BitsStored=16,
        WindowCenter=[2000, 9],
        WindowWidth=[4000, 5],
    )
    dataset.add_new("PixelPaddingValue", "US", value)
    dataset.add_new("PixelPaddingRangeLimit", "US", limit)
    mammogram = read_mammogram(save_dataset(tmp_path / "padded.dcm", dataset))
    for window in mammogram.grayscale.windows:
        for invert in (False, True):
            assert not build_display_lut(mammogram, window, invert=invert)[pixels.view("u2")][:, 50:].any()
    assert apply_default_window(mammogram)[:, :50].any()


def test_automatic_window_excludes_padding(round_trip_dicom):
    pixels = np.where(PIXELS > 100, 1000 + PIXELS // 10, 4095).astype("u2")
    window = round_trip_dicom(pixels, WindowWidth=None, PixelPaddingValue=4095).grayscale.windows[0]
    assert 1050 < window.center - window.width / 2 < window.center + window.width / 2 < 1400


@pytest.mark.parametrize(
    "attributes",
    [
        {"PresentationIntentType": "FOR PROCESSING"},
        {"SOPClassUID": uid.DigitalMammographyXRayImageStorageForProcessing},
    ],
)
def test_flags_raw_image_and_applies_logarithmic_window(round_trip_dicom, attributes):
    counts = (4000 * np.exp(-(PIXELS / 900))).astype("u2")
    mammogram = round_trip_dicom(
        counts, PhotometricInterpretation="MONOCHROME1", WindowWidth=None, **attributes
    )
    assert mammogram.header.is_for_processing and not round_trip_dicom().header.is_for_processing
    assert np.corrcoef(apply_default_window(mammogram).ravel(), PIXELS.ravel())[0, 1] > 0.999


def test_vendor_luts_agree_with_pydicom(data):
    path = data / "dicom" / "ge-rmlo-sigmoid.dcm"
    mammogram, header = read_mammogram(path), pydicom.dcmread(path, stop_before_pixels=True)
    values = RAMP[31:].astype("u2")
    for index, window in enumerate(mammogram.grayscale.windows[3:]):
        expected = apply_voi(values, header, index) * (255 / 4095)
        np.testing.assert_allclose(build_display_lut(mammogram, window)[values], expected, atol=0.51)
    assert len(mammogram.grayscale.windows) == 6
