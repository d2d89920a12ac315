"""Burned-in text, from its detection to libraries, masks and rendered images."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from mammoview.cli import main
from mammoview.deidentification.blanking import obscure_labels
from mammoview.deidentification.pixels import Redaction
from mammoview.deidentification.text_detection import detect_text_lines
from mammoview.images.readers import read_mammogram
from mammoview.images.working_image import to_working_image
from mammoview.library import analysis
from mammoview.pipeline import segment_anatomy
from mammoview.sources import source_readers, synthetic
from mammoview.store import LibrarySnapshot
from mammoview.values.geometry import Orientation
from mammoview.values.image import ImageHeader, Mammogram
from tests.deidentification.rendering import FONTS, burn_text, render_text
from tests.images import dicom_files
from tests.library.conftest import without_weights  # noqa: F401

NAME = "DOE^JANE 7734219"


@cache
def generate_tissue():
    """Return an image at 0.1 mm a pixel without a view marker, and the center (x, y) of its breast."""
    generated = synthetic.generate_image(300, side="L", view="CC", density="fatty")
    pixels = cv2.resize(generated.mammogram.pixels * generated.breast, None, fx=2, fy=2)
    return pixels, 2 * np.argwhere(generated.breast).mean(axis=0)[::-1]


def write_dicom(path, text="", center=None, **attributes):
    """Return the path of a DICOM file of that image with 3 mm text, and the mask of the strokes."""
    pixels, breast_center = generate_tissue()
    strokes = np.zeros(pixels.shape, bool)
    if text:
        pixels, strokes = burn_text(pixels, render_text(text, 30), center or breast_center)
    pixels = pixels.astype(np.uint16) * 16
    return dicom_files.write_dicom(path, pixels, ImagerPixelSpacing=[0.1, 0.1], **attributes), strokes


def run_command(*arguments):
    return main(list(map(str, arguments)))


@pytest.mark.slow
@settings(max_examples=20)
@given(
    st.sampled_from(FONTS),
    st.sampled_from([15, 30, 60]),
    st.sampled_from([0, 255]),
    st.integers(0, 359),
    st.builds(Orientation, st.booleans(), st.booleans(), st.booleans()),
)
def test_masks_text_and_preserves_other_pixels(font, height, intensity, angle, orientation):
    original, center = generate_tissue()
    pixels, strokes = burn_text(original, render_text("Doe 77342", height, font, angle), center, intensity)
    mammogram = Mammogram(ImageHeader("", spacing_mm=0.1), pixels, orientation)
    masked = Redaction.from_working_image(to_working_image(mammogram)).apply_to_mammogram(mammogram).pixels
    assert not (masked[strokes] == intensity).any()
    assert cv2.absdiff(masked, original)[strokes].mean() < 15
    assert (
        cv2.distanceTransform((~strokes).view(np.uint8), cv2.DIST_L2, 3)[masked != pixels].max() < 4 * height
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_cluster_of_white_calcifications_is_not_text(seed):
    original, center = generate_tissue()
    pixels, generator = original.copy(), np.random.default_rng(seed)
    for x, y in generator.normal(center, 35, (40, 2)).astype(int).tolist():
        axes = generator.integers(1, 5, 2).tolist()
        cv2.ellipse(pixels, (x, y), axes, generator.uniform(0, 180), 0, 360, 255, cv2.FILLED, cv2.LINE_AA)
    assert not Redaction.from_working_image(
        to_working_image(Mammogram(ImageHeader("", spacing_mm=0.1), pixels))
    ).text_mask.any()


def test_real_calcifications_and_clips_are_not_text(data):
    clip_and_edge = "50994706", "50999432"
    entries = [
        entry
        for entry in source_readers.read_source_entries(data / "inbreast" / "cases.csv")
        if entry.name in clip_and_edge
        or any(lesion.finding == "calcification" for lesion in entry.diagnosis.lesions)
    ]
    assert len(entries) > 15
    assert not [
        entry.name
        for entry in entries
        if Redaction.from_working_image(to_working_image(entry.read_image())).text_mask.any()
    ]


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 255))
def test_a_tiny_or_flat_image_has_no_text(rows, columns, value):
    assert not Redaction.from_working_pixels(np.full((rows, columns), value, np.uint8)).text_mask.any()


@pytest.mark.slow
def test_a_library_stores_no_text_at_either_resolution(tmp_path, capsys):
    path, strokes = write_dicom(tmp_path / "image.dcm", NAME, BurnedInAnnotation="YES")
    assert run_command("library", "add", path, "--library", tmp_path / "library") == 0
    assert "was masked" in "".join(capsys.readouterr())
    store, image = LibrarySnapshot.open(tmp_path / "library"), to_working_image(read_mammogram(path))
    anatomy = store.read_anatomy(image.digest)
    assert detect_text_lines(image.pixels) and not detect_text_lines(anatomy.pixels)
    assert store.read_full_image(image.digest).mammogram.pixels[strokes].max() < 3500
    tiles = analysis.build_tiles(
        read_mammogram(path), image.grid, anatomy.breast, store.cases[0].diagnosis, "breast"
    )
    assert tiles.read_pixels((0, 0, *strokes.shape))[strokes].max() < 3500


@pytest.mark.slow
def test_declared_text_that_is_not_found_needs_a_review_and_changes_no_pixel(tmp_path, capsys):
    path, _ = write_dicom(tmp_path / "image.dcm", BurnedInAnnotation="YES")
    (table := tmp_path / "cases.csv").write_text("file,pathology\nimage.dcm,normal\n")
    image = to_working_image(read_mammogram(path))
    for source in (path, table):
        command = "library", "add", source, "--library", tmp_path / source.stem, "--jobs", 1
        assert run_command(*command) == 1 and "--text-reviewed" in capsys.readouterr().err
        assert run_command(*command, "--text-reviewed") == 0
        store = LibrarySnapshot.open(tmp_path / source.stem)
        anatomy, stored = (
            store.read_anatomy(image.digest),
            store.read_full_image(image.digest).mammogram.pixels,
        )
        breast = image.grid.mask_to_stored(anatomy.breast)
        assert np.array_equal(anatomy.pixels, segment_anatomy(image).pixels)
        assert np.array_equal(stored[breast], read_mammogram(path).pixels[breast])
    assert run_command("render", path, "-o", tmp_path / "image.png") == 1
    assert not (tmp_path / "image.png").exists()


def test_render_masks_text_unless_patient_details_are_requested(tmp_path):
    path, _ = write_dicom(tmp_path / "image.dcm", NAME)
    for flags in ([], ["--patient-details"]):
        assert run_command("render", path, "-o", tmp_path / "image.png", *flags) == 0
        assert bool(detect_text_lines(np.asarray(Image.open(tmp_path / "image.png")))) == bool(flags)


@pytest.mark.slow
@pytest.mark.parametrize("location", ["beside the breast", "across the skin line"])
def test_no_mask_traces_a_name(tmp_path, location):
    pixels, (_, y) = generate_tissue()
    skin_x = np.flatnonzero(pixels[int(y)] > 40).max()
    center = (skin_x, y) if location == "across the skin line" else (pixels.shape[1], 150)
    path, strokes = write_dicom(tmp_path / "image.dcm", NAME, center)
    assert run_command("segment", path, "--out", tmp_path, "--sheet", tmp_path / "sheet.png") == 0
    left, top, width, height = cv2.boundingRect(strokes.view(np.uint8))
    for mask_path in (tmp_path / "image").iterdir():
        line = np.asarray(Image.open(mask_path))[top : top + height, left : left + width]
        assert np.count_nonzero(np.diff(line > 0, axis=1), axis=1).max() <= 2, mask_path.name
    assert np.asarray(Image.open(tmp_path / "image" / "labels.png")).any()


def test_labels_become_blocks_and_a_border_keeps_its_shape():
    _, letters = burn_text(np.zeros((600, 600), np.uint8), render_text("ADLER", 50), (300, 300))
    border = np.zeros_like(letters)
    border[:10] = border[:, :10] = True
    left, top, width, height = cv2.boundingRect(letters.view(np.uint8))
    expected = border.copy()
    expected[top : top + height, left : left + width] = True
    assert np.array_equal(obscure_labels(letters | border), expected)


def test_masks_undetectable_text_fragment_in_crop():
    original, center = generate_tissue()
    pixels, strokes = burn_text(original, render_text(NAME, 40), center)
    mammogram = Mammogram(ImageHeader("", spacing_mm=0.1), pixels)
    left, top = (center - 30).astype(int)
    box = np.s_[top : top + 60, left : left + 50]
    redaction = Redaction.from_working_pixels(to_working_image(mammogram).pixels)
    corner = left / 2 - 0.5, top / 2 - 0.5
    crop = redaction.apply_to_crop(replace(mammogram, pixels=pixels[box]), (0.5, 0.5), corner)
    assert strokes[box].any() and not detect_text_lines(pixels[box]) and crop.pixels.max() < 230
