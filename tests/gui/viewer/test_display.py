import gc
import os
import subprocess
import sys
import weakref
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QVBoxLayout, QWidget

from mammoview.gui.viewer.image_view import ImageView, transform_point
from mammoview.gui.viewer.text_overlay import format_upper_corner, get_badges
from mammoview.gui.viewer.widget import Viewer
from mammoview.images.grayscale import render_image
from mammoview.images.readers import read_mammogram
from mammoview.images.working_image import to_working_image
from mammoview.values.image import GrayscaleTransform, VoiWindow
from tests.gui.viewer.scenes import (
    ORIENTATIONS,
    TWELVE_BITS,
    create_exam,
    create_image,
    drag_mouse,
    grab_gray,
    record_signal,
)
from tests.images.dicom_files import generate_tissue, write_dicom

NOISE = np.random.default_rng(0).integers(1, 4096, (301, 203)).astype("u2")


def assert_actual_pixels(viewer, mammogram):
    viewer.show_images([mammogram])
    viewer.zoom_to_actual_pixels()
    pane, expected = viewer.panes[0], render_image(mammogram)
    left, top = np.rint(pane.view.size / 2 - pane.view.center).astype(int)
    np.testing.assert_array_equal(
        grab_gray(pane)[top : top + len(expected), left : left + expected.shape[1]], expected
    )


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_actual_pixels_zoom_shows_stored_pixels_exactly(viewer, orientation):
    assert_actual_pixels(viewer, create_image(pixels=NOISE, orientation=orientation))


@pytest.mark.parametrize(
    ("pixels", "grayscale"),
    [
        (NOISE, replace(TWELVE_BITS, is_inverted=True, padding_range=(0, 99))),
        (NOISE, replace(TWELVE_BITS, padding_range=(4000, 4095))),
        (NOISE.astype("i2") - 2048, replace(TWELVE_BITS, slope=-1, intercept=2047)),
        (NOISE.astype("u1"), GrayscaleTransform(padding_range=(255, 255))),
    ],
    ids=["inverted", "bright padding", "signed", "8 bits"],
)
def test_pane_matches_render_image_for_each_pixel_encoding(viewer, pixels, grayscale):
    assert_actual_pixels(viewer, create_image(pixels=pixels, grayscale=grayscale))


def check_scaled_screen():
    """Check 1:1 display with the viewer at an odd offset. Runs in a subprocess with QT_SCALE_FACTOR set."""
    application, window, viewer = QApplication([]), QWidget(), Viewer()
    QVBoxLayout(window).addWidget(viewer)
    window.layout().setContentsMargins(7, 3, 0, 0)
    window.resize(501, 403)
    window.show()
    viewer.set_corner_text_visible(False)
    assert application.devicePixelRatio() == float(os.environ["QT_SCALE_FACTOR"])
    mammogram = create_image(pixels=NOISE)
    assert_actual_pixels(viewer, mammogram)
    screenshot, expected = grab_gray(window), render_image(mammogram)
    top, left = divmod(screenshot.astype("u1").tobytes().index(expected[0].tobytes()), screenshot.shape[1])
    np.testing.assert_array_equal(screenshot[top : top + 301, left : left + 203], expected)


@pytest.mark.slow
@pytest.mark.parametrize("factor", ["1.25", "1.5", "2"])
def test_actual_pixels_zoom_is_exact_on_high_dpi_screen(factor, pytestconfig):
    script = f"from {__name__} import check_scaled_screen; check_scaled_screen()"
    environment = os.environ | {"QT_SCALE_FACTOR": factor}
    subprocess.run([sys.executable, "-c", script], env=environment, cwd=pytestconfig.rootpath, check=True)


@pytest.mark.parametrize("inverted", [False, True], ids=["MONOCHROME2", "MONOCHROME1"])
def test_fit_zoom_preserves_every_calcification(viewer, inverted):
    rng = np.random.default_rng(1)
    pixels = rng.integers(1000, 1100, (4096, 3328), np.uint16)
    calcifications = np.mgrid[100:4000:200, 100:3300:200].reshape(2, -1).T
    calcifications += rng.integers(0, 32, calcifications.shape)
    for row, column in calcifications:
        pixels[row : row + 2, column : column + 2] = 2000
    viewer.show_images(
        [
            create_image(
                pixels=4095 - pixels if inverted else pixels,
                grayscale=replace(TWELVE_BITS, is_inverted=inverted),
            )
        ]
    )
    for height in (280, 500, 513, 777, 1023):
        viewer.resize(900, height)
        screenshot, view = grab_gray(viewer.panes[0]), viewer.panes[0].view
        for row, column in calcifications:
            x, y = map(int, transform_point(view.stored_to_screen, (column + 0.5, row + 0.5)))
            assert screenshot[y - 2 : y + 3, x - 2 : x + 3].max() > 255 * 1800 / 4095
        assert np.median(screenshot[:, 400:500]) == pytest.approx(255 * 1050 / 4095, abs=1)


@given(
    orientation=st.sampled_from(ORIENTATIONS),
    scale=st.floats(0.1, 8),
    x=st.integers(30, 170),
    y=st.integers(30, 270),
)
def test_sampled_blob_centroid_matches_screen_transform(orientation, scale, x, y):
    rows, columns = np.ogrid[:301, :203]
    blob = (4000 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 128)).astype("u2")
    view = ImageView(create_image(pixels=blob, orientation=orientation))
    view.size, view.scale, view.center = np.array((600, 600)), scale, np.array((x + 3.3, y - 2.1))
    codes, corner = view.sample_codes(view.stored_to_screen, view.size)
    centroid = [np.average(axis, weights=codes) + 0.5 for axis in np.indices(codes.shape)[::-1]]
    expected = transform_point(
        view.stored_to_screen, orientation.revert_point((x, y), view.mammogram.pixels.shape)
    )
    np.testing.assert_allclose(np.add(centroid, corner), expected, atol=0.5)


def test_windowing_preserves_sigmoid_and_ignores_zero_drag(viewer, tmp_path):
    mammogram = read_mammogram(
        write_dicom(tmp_path / "image", WindowCenter=2500, WindowWidth=900, VOILUTFunction="SIGMOID")
    )
    viewer.show_images([mammogram])
    pane, right, image = viewer.panes[0], Qt.MouseButton.RightButton, to_working_image(mammogram)
    before = grab_gray(pane)
    drag_mouse(pane, QPoint(300, 300), QPoint(300, 300), right)
    np.testing.assert_array_equal(grab_gray(pane), before)

    drag_mouse(pane, QPoint(300, 300), QPoint(340, 200), right)
    window = pane.view.window
    assert window.center < 2500 and window.width < 900 and grab_gray(pane).mean() > before.mean()
    sigmoid = 255 / (1 + np.exp(-4 * (np.arange(4096) - window.center) / window.width))
    np.testing.assert_allclose(pane.view.build_lut(invert=False)[:4096], sigmoid, atol=0.51)
    np.testing.assert_array_equal(to_working_image(mammogram).pixels, image.pixels)
    viewer.reset_window()
    np.testing.assert_array_equal(grab_gray(pane), before)


def test_linked_views_select_window_by_name(viewer):
    normal, harder = VoiWindow("NORMAL", 2000, 3000), VoiWindow("HARDER", 2500, 1000)
    viewer.show_images(
        [
            create_image("R", grayscale=GrayscaleTransform((normal, harder))),
            create_image("L", grayscale=GrayscaleTransform((harder, normal))),
        ]
    )
    assert viewer.get_window_names() == ["NORMAL", "HARDER"]
    viewer.select_next_window()
    assert [pane.view.window.name for pane in viewer.panes] == ["HARDER", "HARDER"]
    viewer.set_views_linked(False)
    viewer.select_window(0)
    assert [pane.view.window.name for pane in viewer.panes] == ["NORMAL", "HARDER"]


def test_padding_stays_black_when_inverted(viewer):
    pixels = np.full((2000, 2000), 1000, "u2")
    pixels[500:1500, 500:1500] = 4095
    viewer.show_images(
        [create_image(pixels=pixels, grayscale=replace(TWELVE_BITS, padding_range=(4095, 4095)))]
    )
    assert grab_gray(viewer.panes[0]).max() == 62
    viewer.set_inverted(True)
    screenshot = grab_gray(viewer.panes[0])
    assert screenshot[250, 400] == 0 and screenshot[20, 400] == 255 - 62


def test_quadrants_cover_every_pixel_at_actual_size(viewer):
    viewer.show_images([create_image("R", pixels=generate_tissue(1400, 1100))])
    view, coverage, origins = viewer.panes[0].view, np.zeros((1400, 1100), bool), []
    for _ in range(7):
        viewer.step_quadrant()
        left, top = (round(value + 0.5) for value in view.screen_to_stored_point((0, 0)))
        coverage[top : top + 500, left : left + 800] = True
        origins.append((left, top))
    assert view.scale == 1 and coverage.all() and origins[0] == origins[6] == (300, 0)


def test_true_size_uses_screen_dpi(viewer):
    viewer.show_images([create_image()])
    viewer.zoom_to_true_size()
    assert viewer.panes[0].view.scale * 254 == pytest.approx(viewer.screen().physicalDotsPerInch())


def test_magnifier_and_readout_show_pixel_under_pointer(viewer):
    pixels = np.full((2000, 2000), 1000, "u2")
    pixels[990:1010, 990:1010] = 4095
    viewer.show_images([create_image(pixels=pixels)])
    pane, readouts = viewer.panes[0], record_signal(viewer.readout_changed)
    viewer.set_magnifier_enabled(True)
    QTest.mouseMove(pane, QPoint(400, 250))
    assert (grab_gray(pane)[200:300, 350:450] == 255).sum() == 400
    assert readouts[-1] == ("x 1000, y 1000, value 4095",)


@pytest.mark.parametrize("side", "LR")
def test_corner_text_avoids_chest_wall(viewer, side):
    viewer.show_images([create_image(side, patient_name="<b>A very long name</b>" * 20)])
    baseline = grab_gray(viewer.panes[0])
    viewer.set_corner_text_visible(True)
    text_mask = (grab_gray(viewer.panes[0]) != baseline)[:, :: 1 if side == "L" else -1]
    assert text_mask[:, -100:].any() and not text_mask[:, :100].any()


def test_patient_details_can_be_hidden_but_badges_cannot(viewer):
    viewer.show_images(
        [create_image(patient_name="Sample One", patient_id="P1", is_for_processing=True, synthetic=True)]
    )
    pane = viewer.panes[0]
    assert format_upper_corner(pane.view, viewer.options) == ["Sample One", "P1"]
    viewer.set_patient_details_visible(False)
    assert format_upper_corner(pane.view, viewer.options) == []
    assert get_badges(pane.view) == ["SYNTHETIC", "RAW"] and pane.accessibleName() == "LCC, SYNTHETIC, RAW"
    assert grab_gray(pane)[:60, -100:].max() > 200


def test_closed_images_are_freed_without_garbage_collection(viewer):
    gc.disable()
    try:
        viewer.show_images(create_exam())
        viewer.grab()
        closed = [weakref.ref(mammogram) for mammogram in viewer.mammograms]
        viewer.show_images([create_image()])
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        assert not any(reference() for reference in closed)
    finally:
        gc.enable()
