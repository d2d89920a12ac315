"""Shutters, overlay planes, polarity, bit depth, lossy compression, patient names and header attributes."""

import json

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from mammoview.cli import main
from mammoview.errors import ImageError
from mammoview.images.grayscale import apply_default_window, build_display_lut, render_image
from mammoview.images.header_attributes import filter_attributes, read_header_attributes
from mammoview.images.readers import decode_mammogram, read_header, read_mammogram
from mammoview.images.working_image import compute_pixel_digest, to_working_image
from mammoview.values.image import ImageKind, ImageWarning
from tests.images.dicom_files import create_dataset, create_item, generate_tissue, save_dataset, write_dicom

PIXELS = generate_tissue()
PIXELS_8_BIT = (PIXELS >> 4).astype("u1")
ROWS, COLUMNS = np.indices(PIXELS.shape) + 1


def add_overlay_plane(dataset, mask, origin=(1, 1), group=0x6000):
    bits = np.packbits(mask.ravel(), bitorder="little").tobytes()
    values_by_element = {0x10: mask.shape[-2], 0x11: mask.shape[-1], 0x100: 1, 0x102: 0}
    for element, value in values_by_element.items():
        dataset.add_new((group, element), "US", value)
    dataset.add_new((group, 0x15), "IS", len(mask) if mask.ndim == 3 else 1)
    dataset.add_new((group, 0x50), "SS", list(origin))
    dataset.add_new((group, 0x3000), "OW", bits + b"\0" * (len(bits) % 2))
    return dataset


RECTANGLE = {
    "ShutterShape": "RECTANGULAR",
    "ShutterUpperHorizontalEdge": 11,
    "ShutterLowerHorizontalEdge": 80,
    "ShutterLeftVerticalEdge": 1,
    "ShutterRightVerticalEdge": 40,
}
CIRCLE = {"ShutterShape": "CIRCULAR", "CenterOfCircularShutter": [40, 20], "RadiusOfCircularShutter": 33}
IN_RECTANGLE = (ROWS >= 11) & (ROWS <= 80) & (COLUMNS <= 40)
IN_CIRCLE = np.hypot(ROWS - 40, COLUMNS - 20) <= 33


@pytest.mark.parametrize(
    ("shutter", "aperture"),
    [
        (RECTANGLE, IN_RECTANGLE),
        (CIRCLE, IN_CIRCLE),
        (RECTANGLE | CIRCLE | {"ShutterShape": ["CIRCULAR", "RECTANGULAR"]}, IN_CIRCLE & IN_RECTANGLE),
        (
            {"ShutterShape": "POLYGONAL", "VerticesOfThePolygonalShutter": [11, 1, 11, 40, 80, 40, 80, 1]},
            IN_RECTANGLE,
        ),
        ({"ShutterShape": "BITMAP", "ShutterOverlayGroup": 0x6000}, IN_CIRCLE),
        (dict.fromkeys(RECTANGLE, 0) | {"ShutterShape": "RECTANGULAR"}, ROWS > 0),
    ],
    ids=["rectangle", "circle", "both", "polygon", "bitmap", "zeros"],
)
@pytest.mark.parametrize("pixels", [PIXELS, PIXELS_8_BIT], ids=["16", "8"])
def test_shutter_masks_pixels_and_preserves_digest(tmp_path, round_trip_dicom, pixels, shutter, aperture):
    dataset, unshuttered = (
        create_dataset(pixels, WindowWidth=None, **shutter),
        round_trip_dicom(pixels, WindowWidth=None),
    )
    if "ShutterOverlayGroup" in shutter:
        add_overlay_plane(dataset, ~aperture)
    mammogram = read_mammogram(save_dataset(tmp_path / "shuttered", dataset))
    np.testing.assert_array_equal(
        apply_default_window(mammogram), apply_default_window(unshuttered) * aperture
    )
    assert not build_display_lut(mammogram, invert=True)[mammogram.pixels][~aperture].any()
    assert (
        compute_pixel_digest(mammogram) == compute_pixel_digest(unshuttered) and not mammogram.overlay_planes
    )


def test_overlay_plane_is_rendered_optionally_and_never_analyzed(tmp_path, round_trip_dicom):
    path = save_dataset(
        tmp_path / "marked", add_overlay_plane(create_dataset(), np.eye(9, dtype=bool), origin=(-1, 58))
    )
    mammogram, output_path = read_mammogram(path), tmp_path / "out.png"
    assert "overlay" in mammogram.header.badges
    np.testing.assert_array_equal(
        to_working_image(mammogram).pixels, to_working_image(round_trip_dicom()).pixels
    )
    for flags, expected_pixels in (([], [[row, 59 + row] for row in range(5)]), (["--no-overlays"], [])):
        assert main(["render", str(path), "-o", str(output_path), *flags]) == 0
        assert np.argwhere(np.asarray(Image.open(output_path)) == 255).tolist() == expected_pixels


def test_reads_overlay_per_frame_and_skips_malformed_plane(tmp_path):
    dataset = add_overlay_plane(create_dataset(np.stack([PIXELS] * 3)), np.stack([IN_CIRCLE, IN_RECTANGLE]))
    add_overlay_plane(dataset, IN_CIRCLE, group=0x6002)[0x6002, 0x3000].value = b"cut!"
    path = save_dataset(tmp_path / "stack", dataset)
    masks = [
        [plane.mask.sum() for plane in read_mammogram(path, frame=frame).overlay_planes] for frame in range(3)
    ]
    assert masks == [[IN_CIRCLE.sum()], [IN_RECTANGLE.sum()], []]


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize("sign", [1, -1])
def test_raw_polarity_follows_intensity_relationship_sign(round_trip_dicom, photometric, sign):
    counts = (4000 * np.exp(-(PIXELS / 900))).astype("u2")
    mammogram = round_trip_dicom(
        counts if sign > 0 else 4095 - counts,
        PresentationIntentType="FOR PROCESSING",
        PhotometricInterpretation=photometric,
        PixelIntensityRelationship="LIN",
        PixelIntensityRelationshipSign=sign,
        WindowWidth=None,
    )
    assert np.corrcoef(apply_default_window(mammogram).ravel(), PIXELS.ravel())[0, 1] > 0.999
    assert not mammogram.header.warnings


def test_negative_has_same_rendering_and_digest_as_positive(round_trip_dicom):
    scan = (np.maximum(generate_tissue(600, 400), 100) - 100 >> 4).astype("u1")
    for read_pixels in (
        lambda pixels: decode_mammogram(imagecodecs.png_encode(pixels), "image"),
        lambda pixels: round_trip_dicom(pixels.astype("u2") * 16),
    ):
        positive, negative = read_pixels(scan), read_pixels(255 - scan)
        np.testing.assert_array_equal(render_image(negative), render_image(positive))
        np.testing.assert_array_equal(to_working_image(negative).pixels, to_working_image(positive).pixels)
        assert compute_pixel_digest(negative) == compute_pixel_digest(positive)
        assert (positive.header.badges, negative.header.badges) == ((), ("negative",))


def test_digest_matches_released_value(round_trip_dicom):
    assert (
        compute_pixel_digest(round_trip_dicom((ROWS * COLUMNS % 251 * 16).astype("u2")))
        == "f7c0310c7f1bb899fcb45c63483cb821bad29c2908ce8d0ee09a2e4cec1e0927"
    )


@pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLosslessSV1, uid.JPEG2000Lossless, uid.JPEGLSLossless]
)
@pytest.mark.parametrize("window", [4096, None])
def test_values_above_bits_stored_do_not_wrap(round_trip_dicom, syntax, window):
    pixels = generate_tissue(400, 300)
    np.testing.assert_array_equal(
        round_trip_dicom(pixels, syntax, BitsStored=10, WindowWidth=window).pixels, pixels
    )


def test_clears_overlay_in_unused_bits(round_trip_dicom):
    np.testing.assert_array_equal(round_trip_dicom(PIXELS | IN_CIRCLE.astype("u2") << 12).pixels, PIXELS)


@pytest.mark.parametrize(
    ("pixels", "width"),
    [(PIXELS_8_BIT.astype("u2"), 4096), (PIXELS_8_BIT, 1024), (PIXELS, 65536), (PIXELS, 256)],
)
def test_window_for_another_bit_depth_is_not_the_default(round_trip_dicom, pixels, width):
    mammogram = round_trip_dicom(pixels, WindowCenter=width / 2, WindowWidth=width)
    assert [window.name for window in mammogram.grayscale.windows] == ["Automatic", "Window 1"]
    np.testing.assert_allclose(apply_default_window(mammogram), PIXELS_8_BIT.astype(int), atol=1)


@pytest.mark.parametrize(
    ("syntax", "frame", "lossy"),
    [
        (
            uid.JPEG2000,
            imagecodecs.jpeg2k_encode(PIXELS, level=60, reversible=False, codecformat="j2k"),
            True,
        ),
        (uid.JPEG2000Lossless, imagecodecs.jpeg2k_encode(PIXELS, level=60, reversible=False), True),
        (uid.JPEG2000, imagecodecs.jpeg2k_encode(PIXELS, codecformat="j2k"), False),
        (uid.JPEGLSNearLossless, imagecodecs.jpegls_encode(PIXELS, level=3), True),
        (uid.JPEGLSNearLossless, imagecodecs.jpegls_encode(PIXELS), False),
    ],
    ids=range(5),
)
def test_detects_lossy_compression_from_codestream(tmp_path, syntax, frame, lossy):
    dataset = create_dataset(PIXELS, uid.JPEG2000Lossless)
    dataset.file_meta.TransferSyntaxUID, dataset.PixelData = syntax, encapsulate([bytes(frame)])
    assert read_header(save_dataset(tmp_path / "image", dataset)).is_lossy == lossy


def test_applies_palette_color_lut(round_trip_dicom):
    entries = (np.arange(256, dtype="<u2")[::-1] * 257).tobytes()
    palette = {}
    for color in ("Red", "Green", "Blue"):
        palette[f"{color}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        palette[f"{color}PaletteColorLookupTableData"] = entries
    mammogram = round_trip_dicom(
        255 - PIXELS_8_BIT, PhotometricInterpretation="PALETTE COLOR", WindowWidth=None, **palette
    )
    np.testing.assert_array_equal(apply_default_window(mammogram), PIXELS_8_BIT)


@pytest.mark.parametrize("colors", ["YBR_FULL", "YBR_FULL_422", "JPEG"])
def test_reads_luminance_of_ybr_image(round_trip_dicom, colors):
    neutral, syntax = np.full_like(PIXELS_8_BIT, 128), uid.ExplicitVRLittleEndian
    data = np.dstack([PIXELS_8_BIT, neutral, neutral]).tobytes()
    if colors == "YBR_FULL_422":
        data = np.hstack([PIXELS_8_BIT.reshape(-1, 2), neutral.reshape(-1, 2)]).tobytes()
    elif colors == "JPEG":
        colors, syntax = "YBR_FULL_422", uid.JPEGBaseline8Bit
        data = encapsulate([bytes(imagecodecs.jpeg8_encode(np.dstack([PIXELS_8_BIT] * 3), level=100))])
    layout = {"PhotometricInterpretation": colors, "SamplesPerPixel": 3, "PlanarConfiguration": 0}
    mammogram = round_trip_dicom(PIXELS_8_BIT, syntax, PixelData=data, WindowWidth=None, **layout)
    np.testing.assert_allclose(
        apply_default_window(mammogram), PIXELS_8_BIT.astype(int), atol=2 * syntax.is_compressed
    )


@pytest.mark.parametrize(("keyword", "dtype"), [("FloatPixelData", "f4"), ("DoubleFloatPixelData", "f8")])
def test_preserves_window_of_float_pixel_data(round_trip_dicom, keyword, dtype):
    values = (PIXELS / 100 - 5).astype(dtype)
    window = {"WindowCenter": 15.475, "WindowWidth": 40.95, "VOILUTFunction": "LINEAR_EXACT"}
    mammogram = round_trip_dicom(values, PixelData=None, **{keyword: values.tobytes()}, **window)
    np.testing.assert_allclose(
        apply_default_window(mammogram), apply_default_window(round_trip_dicom()).astype(int), atol=1
    )


def test_classifies_capture_with_private_slices_as_preview(tmp_path):
    for kind, storage in (
        (ImageKind.PREVIEW, "1.2.840.10008.5.1.4.1.1.7"),
        (ImageKind.ACQUIRED, "1.2.840.10008.5.1.4.1.1.1.2"),
    ):
        dataset = create_dataset(SOPClassUID=storage)
        dataset.private_block(0x7E01, "HOLOGIC, Inc.", create=True).add_new(0x10, "SQ", [create_item()])
        header = read_mammogram(save_dataset(tmp_path / "image", dataset)).header
        assert header.kind is kind
        assert any("Only a preview" in warning for warning in header.quality_warnings) == (
            kind is ImageKind.PREVIEW
        )


def test_rejects_axial_breast_ct(round_trip_dicom):
    with pytest.raises(ImageError, match="CT"):
        round_trip_dicom(Modality="CT", BodyPartExamined="BREAST", ImageType=["ORIGINAL", "PRIMARY", "AXIAL"])


@pytest.mark.parametrize(
    ("character_set", "name", "encoding", "expected_name"),
    [
        ("ISO_IR 192", "=見本^花子", "utf-8", "見本 花子"),
        ("ISO_IR 100", "Müller^Zoë", "latin-1", "Müller Zoë"),
        ("ISO_IR 144", "Проба^Одна", "iso8859-5", "Проба Одна"),
        ("ISO_IR 6", "Проба^Одна", "cp1251", None),
        (None, "Müller^Zoë", "cp437", None),
        ("ISO_IR 100", "Проба^Одна", "cp1251", None),
        ("ISO_IR 100", "Müller^Zoë", "utf-8", None),
        ("ISO_IR 192", "Müller^Zoë", "latin-1", None),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
def test_decodes_patient_name_or_warns_about_character_set(
    tmp_path, character_set, name, encoding, expected_name
):
    path = write_dicom(tmp_path / "image", SpecificCharacterSet=character_set, PatientName="X" * 20)
    path.write_bytes(path.read_bytes().replace(b"X" * 20, name.encode(encoding).ljust(20)))
    header = read_mammogram(path).header
    assert header.warnings == (() if expected_name else (ImageWarning.INVALID_CHARACTER_SET,))
    assert not expected_name or header.patient_name == expected_name


def test_info_prints_badges_and_technique_without_patient_details(tmp_path, capsys):
    technique = {"KVP": 29, "Exposure": 120, "AnodeTargetMaterial": "TUNGSTEN", "FilterMaterial": "RHODIUM"}
    details = {"InstitutionName": "Sample Clinic", "AccessionNumber": "Sample7"}
    path = write_dicom(
        tmp_path / "image", BreastImplantPresent="YES", PartialView="YES", **technique, **details
    )
    header = read_header(path)
    assert (header.institution, header.accession_number) == tuple(details.values())
    assert main(["info", str(path), "--json"]) == 0
    output = capsys.readouterr().out
    info = json.loads(output)
    assert (info["badges"], info["technique"]) == (["partial view", "implant"], "W/Rh, 29 kV, 120 mAs")
    assert "Sample" not in output + repr(header)


def test_filters_attributes_with_or_without_patient_details(tmp_path):
    views = [create_item(CodeValue="399368009", CodeMeaning="medio-lateral oblique")]
    dataset = create_dataset(
        ViewCodeSequence=views, ProtocolName="for Sample One", ImageComments="long " * 500
    )
    dataset.private_block(0x0019, "Maker", create=True).add_new(1, "OB", bytes(1000))
    attributes = read_header_attributes(read_header(save_dataset(tmp_path / "image", dataset)))
    for search in ("imager SPACING", "00181164", "(0018,1164)", "ImagerPixelSpacing"):
        assert [
            attribute.value for attribute in filter_attributes(attributes, search, patient_details=False)
        ] == ["0.1\\0.1"]
    assert [attribute.depth for attribute in filter_attributes(attributes, "oblique")] == [
        1
    ] and filter_attributes(attributes, "1000 bytes")
    assert len(filter_attributes(attributes, "sample one")) == 2 and not filter_attributes(
        attributes, "sample one", patient_details=False
    )
    assert max(len(attribute.value) for attribute in attributes) < 250
