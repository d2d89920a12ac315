import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PySide6.QtCore import QPoint, QPointF, QRectF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from mammoview.gui.viewer.candidate_overlay import (
    LABEL_CLEARANCE_MM,
    LABEL_RADIUS_PX,
    compute_label_positions,
)
from mammoview.gui.viewer.segmentation_overlay import to_qtransform
from mammoview.gui.viewer.styles import OVERLAY_STYLES
from mammoview.images.readers import read_mammogram
from mammoview.images.working_image import to_working_image
from mammoview.values import WORKING_SPACING_MM
from mammoview.values.annotations import Annotation
from mammoview.values.calcifications import Calcifications
from mammoview.values.geometry import Circle
from mammoview.values.search import RoiCandidate
from mammoview.values.segmentation import CalcificationResult, SegmentationSettings
from tests.gui.viewer.scenes import (
    ORIENTATIONS,
    create_image,
    create_segmentation,
    drag_mouse,
    grab_gray,
    grab_rgb,
    map_to_pane,
    record_signal,
)
from tests.images.dicom_files import write_dicom

LEFT_BUTTON, SHIFT = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ShiftModifier
Key = Qt.Key


@pytest.fixture
def pane(viewer):
    viewer.show_images([create_image(orientation=ORIENTATIONS[5])])
    return viewer.panes[0]


def compute_bounding_box(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max(), rows.max()])


def create_candidate(x, y, radius):
    return RoiCandidate((x, y), None, Circle(x, y, radius))


def get_label_positions(pane):
    return compute_label_positions(
        pane.view, to_qtransform(pane.view.working_to_screen, 1), QRectF(pane.rect())
    )


def press_keys(pane, *keys):
    for key in keys:
        QTest.keyClick(pane, key)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_outlines_and_clicks_align_in_every_orientation(viewer, orientation, mirrored):
    pixels = np.full((240, 180), 500, "u2")
    pixels[30:90, 21:120] = 2000
    mammogram = create_image(pixels=pixels, orientation=orientation, mirrored=mirrored, spacing_mm=0.2 / 3)
    image = to_working_image(mammogram)
    viewer.show_images([mammogram])
    pane, points = viewer.panes[0], record_signal(viewer.point_selected)
    block = compute_bounding_box(grab_gray(pane) > 78)
    viewer.set_segmentation(mammogram, image, create_segmentation(image, region=image.pixels > 78))
    screenshot = grab_rgb(pane)
    np.testing.assert_allclose(
        compute_bounding_box(screenshot[..., 0] - screenshot[..., 2] > 80),
        block + np.array([-1, -1, 1, 1]),
        atol=1,
    )
    QTest.mouseClick(pane, LEFT_BUTTON, pos=QPoint(*((block[:2] + block[2:] + 1) // 2).tolist()))
    np.testing.assert_allclose(points, [(23, 19.5)], atol=0.2)


def test_each_overlay_has_separate_toggle_and_dash_pattern(viewer, pane):
    image, baseline = to_working_image(viewer.active_mammogram), grab_rgb(pane)
    masks = {name: np.zeros(image.pixels.shape, bool) for name in ("breast", "labels", "pectoral", "region")}
    for index, mask in enumerate(masks.values()):
        mask[20 + 80 * index : 70 + 80 * index, 50:150] = True
    segmentation, calcifications = (
        create_segmentation(image, **masks),
        Calcifications(np.array([[220.0, 200.0]]), np.ones(1), np.ones(1)),
    )
    segmentation = replace(
        segmentation,
        breast=replace(segmentation.breast, implant=np.roll(masks["breast"], 120, axis=1)),
        calcifications=CalcificationResult(
            calcifications, segmentation.region.threshold, False, calcifications, segmentation.region
        ),
    )
    viewer.set_segmentation(viewer.active_mammogram, image, segmentation)
    viewer.set_candidates(viewer.active_mammogram, [create_candidate(100, 400, 10)])
    viewer.set_outlines_visible(False)
    np.testing.assert_array_equal(grab_rgb(pane), baseline)
    viewer.set_outlines_visible(True)
    for name in OVERLAY_STYLES:
        before = grab_rgb(pane)
        viewer.set_overlay_visible(name, False)
        assert (grab_rgb(pane) != before).any()
    np.testing.assert_array_equal(grab_rgb(pane), baseline)
    assert len({style.dash_pattern for style in OVERLAY_STYLES.values()}) == len(OVERLAY_STYLES)

    viewer.set_overlay_visible("region", True)
    inside = map_to_pane(pane, (100, 285)).toTuple()[::-1]
    assert (grab_rgb(pane)[inside] == baseline[inside]).all()
    viewer.set_outlines_filled(True)
    assert (grab_rgb(pane)[inside] != baseline[inside]).any()


def test_step_preview_replaces_image(viewer, pane):
    image, before = to_working_image(viewer.active_mammogram), grab_gray(pane)
    viewer.set_step_preview(viewer.active_mammogram, image.pixels // 2, "smoothed")
    assert np.abs(grab_gray(pane) - before / 2)[50:].mean() < 1 and "smoothed" in pane.accessibleName()
    viewer.set_step_preview(viewer.active_mammogram, None)
    np.testing.assert_array_equal(grab_gray(pane), before)


def test_drag_or_click_outside_image_selects_no_point(viewer, pane):
    points = record_signal(viewer.point_selected)
    QTest.mouseClick(pane, LEFT_BUTTON, pos=QPoint(5, 5))
    before = map_to_pane(pane, (100, 100))
    drag_mouse(pane, before, before + QPoint(40, 30))
    assert not points and map_to_pane(pane, (100, 100)) == before + QPoint(40, 30)


def test_overlapping_candidates_have_separately_clickable_labels(viewer, pane):
    selected_indices, points = record_signal(viewer.candidate_selected), record_signal(viewer.point_selected)
    viewer.set_candidates(
        viewer.active_mammogram, [create_candidate(100 + step, 200, 15) for step in range(3)]
    )
    for position in get_label_positions(pane):
        QTest.mouseClick(pane, LEFT_BUTTON, pos=position.toPoint())
    assert selected_indices == [(0,), (1,), (2,)] and not points


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 299), st.integers(0, 449), st.integers(5, 80)), max_size=3))
def test_candidate_labels_respect_clearance(viewer, pane, circles):
    viewer.set_candidates(viewer.active_mammogram, [create_candidate(*circle) for circle in circles])
    to_working = to_qtransform(pane.view.working_to_screen, 1).inverted()[0]
    label_radius = LABEL_RADIUS_PX * math.sqrt(abs(to_working.determinant()))
    for position in get_label_positions(pane):
        for x, y, radius in circles:
            gap = math.dist(to_working.map(position).toTuple(), (x, y)) - radius - label_radius
            assert gap * WORKING_SPACING_MM >= LABEL_CLEARANCE_MM - 0.01


def test_circle_is_drawn_from_center(viewer, pane):
    circles = record_signal(viewer.circle_drawn)
    drag_mouse(pane, map_to_pane(pane, (100, 200)), map_to_pane(pane, (130, 240)), modifier=SHIFT)
    [(circle,)] = circles
    assert (circle.x, circle.y, circle.radius) == pytest.approx((100, 200, 50), abs=1)


@pytest.mark.parametrize(
    ("edge", "expected"),
    [
        (((120, 0), (70, 70), (0, 150)), [(120, 0), (90, 110), (0, 150)]),
        ((), np.linspace((70, 70), (90, 110), 5)),
    ],
    ids=["moved", "drawn"],
)
def test_dragging_edits_pectoral_edge(viewer, pane, edge, expected):
    image, edges = to_working_image(viewer.active_mammogram), record_signal(viewer.pectoral_dragged)
    viewer.set_segmentation(viewer.active_mammogram, image, create_segmentation(image, edge=edge))
    viewer.set_tool("pectoral")
    drag_mouse(pane, map_to_pane(pane, (70, 70)), map_to_pane(pane, (90, 110)))
    assert [finished for _, finished in edges] == [False, False, True]
    np.testing.assert_allclose(edges[-1][0], expected, atol=1)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        (
            {"EstimatedRadiographicMagnificationFactor": 1.8, "PixelSpacing": [0.2, 0.2]},
            ("1.0 mm", "corrected for magnification 1.8"),
        ),
        ({"ImagerPixelSpacing": [0.2, 0.1]}, ("1.8 mm", "at the detector")),
        ({"ImagerPixelSpacing": None}, ("18 px", "no calibration")),
    ],
)
def test_ruler_reports_distance_and_calibration(viewer, tmp_path, attributes, expected):
    viewer.show_images([read_mammogram(write_dicom(tmp_path / "image", **attributes))])
    viewer.zoom_to_actual_pixels()
    viewer.set_tool("ruler")
    pane = viewer.panes[0]
    baseline = grab_gray(pane)
    drawn_annotations = record_signal(viewer.annotation_drawn)
    drag_mouse(pane, QPoint(390, 250), QPoint(408, 250))
    assert [pane.view.format_distance(*points) for _, points in drawn_annotations] == [expected]
    viewer.set_annotations(viewer.active_mammogram, [Annotation(*drawn_annotations[0])])
    assert (grab_gray(pane) != baseline).any()
    viewer.set_annotations(viewer.active_mammogram, [])
    np.testing.assert_array_equal(grab_gray(pane), baseline)


def test_keyboard_selects_point_and_draws_circle(viewer, pane):
    points, circles = record_signal(viewer.point_selected), record_signal(viewer.circle_drawn)
    image = to_working_image(viewer.active_mammogram)
    segmentation = create_segmentation(image)
    region = replace(segmentation.region, circle=Circle(100, 200, 10))
    viewer.set_segmentation(
        viewer.active_mammogram,
        image,
        replace(segmentation, settings=SegmentationSettings(seed=(98, 201)), region=region),
    )
    step = 12 * 450 / 500
    press_keys(pane, Key.Key_Right, Key.Key_Right, Key.Key_Up, Key.Key_Return)
    np.testing.assert_allclose(points, [(100 + 2 * step, 200 - step)])
    viewer.set_tool("circle")
    press_keys(pane, Key.Key_Return, Key.Key_Down, Key.Key_Escape)
    assert not circles
    press_keys(pane, Key.Key_Return, Key.Key_Left, Key.Key_Left, Key.Key_Return)
    [(circle,)] = circles
    assert (circle.x, circle.y, circle.radius) == pytest.approx((100 + 2 * step, 200, 2 * step))


def test_keyboard_pans_and_adjusts_window(viewer, pane):
    before = map_to_pane(pane, (100, 100))
    QTest.keyClick(pane, Key.Key_Right, Qt.KeyboardModifier.ControlModifier)
    assert map_to_pane(pane, (100, 100)) == before - QPoint(60, 0)
    brightness = grab_gray(pane).mean()
    viewer.set_tool("window")
    press_keys(pane, Key.Key_Up)
    assert grab_gray(pane).mean() > brightness


def test_changing_image_cancels_gesture(viewer, pane):
    points = record_signal(viewer.point_selected)
    QTest.mousePress(pane, LEFT_BUTTON)
    viewer.show_images([create_image()])
    QTest.mouseRelease(viewer.panes[0], LEFT_BUTTON)
    assert not points


def send_wheel_event(pane, position, angle):
    event = QWheelEvent(
        QPointF(position),
        QPointF(position),
        QPoint(),
        QPoint(0, angle),
        Qt.MouseButton.NoButton,
        Qt.KeyboardModifier.NoModifier,
        Qt.ScrollPhase.NoScrollPhase,
        False,
    )
    QApplication.sendEvent(pane, event)


def test_wheel_zooms_at_pointer_and_scrolls_frames(viewer, pane):
    position, scale = map_to_pane(pane, (60, 100)), pane.view.scale
    send_wheel_event(pane, position, 240)
    assert pane.view.scale > 1.5 * scale and (map_to_pane(pane, (60, 100)) - position).manhattanLength() <= 2
    viewer.show_images([create_image(frame_count=3)])
    requests = record_signal(viewer.frame_requested)
    for _ in range(3):
        send_wheel_event(pane, position, -40)
    assert requests == [(viewer.active_mammogram, 1)]
