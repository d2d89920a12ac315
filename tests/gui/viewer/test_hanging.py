from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from mammoview.gui.viewer.image_view import transform_point
from mammoview.gui.viewer.text_overlay import get_badges
from mammoview.images.readers import mammogram_from_pixels, read_mammogram
from mammoview.images.working_image import to_working_image
from mammoview.values.geometry import Circle
from mammoview.values.image import ImageHeader
from mammoview.values.search import RoiCandidate
from tests.gui.viewer.scenes import create_exam, create_image, drag_mouse, grab_gray, grab_rgb, record_signal
from tests.images.dicom_files import generate_tissue

LEFT_BUTTON = Qt.MouseButton.LeftButton


def format_hanging(viewer):
    return " ".join(
        ("prior-" if pane.view.role == "prior" else "") + pane.view.mammogram.header.view_label
        for pane in viewer.panes
    )


def assert_chest_walls_meet(viewer):
    right, left = (grab_gray(pane)[150:350] for pane in viewer.panes)
    assert right[:, -12:].max() > 100 and left[:, :12].max() > 100
    assert right[:, :30].mean() < 30 and left[:, -30:].mean() < 30


@pytest.mark.parametrize(
    ("hanging", "expected"),
    [
        ("one", "LMLO"),
        ("pair", "RMLO LMLO"),
        ("four", "RCC LCC RMLO LMLO"),
        ("prior", "prior-RCC prior-LCC RCC LCC prior-RMLO prior-LMLO RMLO LMLO"),
    ],
)
def test_hangings_put_the_right_breast_on_the_left(viewer, hanging, expected):
    viewer.set_hanging(hanging)
    viewer.show_images(create_exam(), create_exam())
    assert format_hanging(viewer) == expected
    rectangles = [pane.geometry() for pane in viewer.panes]
    assert rectangles == sorted(rectangles, key=lambda rectangle: (rectangle.y(), rectangle.x()))
    assert all(viewer.rect().contains(rectangle) for rectangle in rectangles)


def test_row_count_depends_on_window_aspect_ratio(viewer):
    viewer.show_images(create_exam())
    for size, rows in (((600, 800), 2), ((1400, 500), 1)):
        viewer.resize(*size)
        assert len({pane.y() for pane in viewer.panes}) == rows


def test_lateral_view_is_not_paired_with_oblique_view(viewer):
    viewer.set_hanging("pair")
    viewer.show_images(
        [
            create_image("R", "MLO"),
            create_image("L", "ML"),
            create_image("L", "MLO", view_modifiers=("spot compression",)),
        ]
    )
    assert format_hanging(viewer) == "RMLO"


def test_pair_hangs_back_to_back_at_same_physical_scale(viewer):
    viewer.show_images(
        [create_image("L"), create_image("R", pixels=generate_tissue(450, 300)[:, ::-1], spacing_mm=0.2)]
    )
    assert_chest_walls_meet(viewer)
    assert viewer.panes[0].view.scale == pytest.approx(2 * viewer.panes[1].view.scale)


def test_paired_view_without_orientation_is_mirrored_with_badge(viewer):
    viewer.show_images(
        [create_image(side, pixels=generate_tissue(900, 600), has_orientation=False) for side in "RL"]
    )
    assert_chest_walls_meet(viewer)
    assert [get_badges(pane.view) for pane in viewer.panes] == [["MIRRORED"], []]


def test_mias_pair_hangs_back_to_back_despite_margins(viewer, mias):
    viewer.show_images([read_mammogram(next(mias.rglob(f"mdb{number:03d}.pgm"))) for number in (9, 10)])
    assert format_hanging(viewer) == "RMLO LMLO"
    assert_chest_walls_meet(viewer)


def test_click_activates_view_and_selects_point(viewer):
    viewer.show_images(create_exam())
    changes, points, pane = (
        record_signal(viewer.active_image_changed),
        record_signal(viewer.point_selected),
        viewer.panes[1],
    )
    QTest.mouseClick(pane, LEFT_BUTTON)
    assert (
        changes == [(pane.view.mammogram,)]
        and viewer.active_mammogram is pane.view.mammogram
        and len(points) == 1
    )


def test_activate_next_view_visits_every_view(viewer):
    viewer.set_hanging("one")
    viewer.show_images(create_exam())
    visited = []
    for _ in range(4):
        viewer.activate_next_view()
        visited.append(format_hanging(viewer))
    assert visited == ["RCC", "LCC", "RMLO", "LMLO"]


def test_linked_views_move_as_mirror_images(viewer):
    viewer.show_images([create_image("R"), create_image("L")])
    right, left = (pane.view for pane in viewer.panes)
    viewer.zoom_by(3)
    drag_mouse(viewer.panes[0], QPoint(200, 200), QPoint(260, 240))
    np.testing.assert_allclose(
        grab_gray(viewer.panes[0])[9:-9, ::-1], grab_gray(viewer.panes[1])[9:-9], atol=8
    )
    assert (right.center[0] + left.center[0], right.center[1]) == pytest.approx((600, left.center[1]))
    viewer.set_views_linked(False)
    viewer.zoom_by(2)
    assert right.scale == pytest.approx(2 * left.scale)


def test_match_is_centered_at_same_scale_and_labeled_as_another_patient(viewer):
    query, match = (
        create_image(),
        mammogram_from_pixels(generate_tissue(500, 400), ImageHeader("case", spacing_mm=0.2), digest="d"),
    )
    viewer.show_images([query, create_image("R")])
    viewer.zoom_by(2)
    scale, close_requests = viewer.panes[1].view.scale, record_signal(viewer.match_close_requested)
    viewer.match_close_requested.connect(viewer.close_match)
    regions = Circle(100, 200, 20), Circle(60, 300, 10)
    viewer.show_match(match, regions[1], "case 7", region=regions[0])
    viewer.resize(900, 600)
    viewer.zoom_by(1.5)
    for pane, region in zip(viewer.panes, regions, strict=True):
        np.testing.assert_allclose(
            transform_point(pane.view.working_to_screen, (region.x, region.y)), pane.view.size / 2, atol=1
        )
    query_pane, match_pane = viewer.panes
    assert match_pane.view.scale == pytest.approx(2 * query_pane.view.scale)
    assert "ANOTHER PATIENT" in match_pane.accessibleName() and tuple(grab_rgb(match_pane)[2, 200]) == (
        230,
        159,
        0,
    )

    points = record_signal(viewer.point_selected)
    QTest.mouseClick(match_pane, LEFT_BUTTON)
    assert not points and viewer.active_mammogram is query
    QTest.keyClick(query_pane, Qt.Key.Key_Escape)
    assert (
        close_requests
        and viewer.match_mammogram is None
        and format_hanging(viewer) == "RCC LCC"
        and viewer.panes[1].view.scale == scale
    )


def test_changing_active_image_closes_match(viewer):
    left_image, right_image = create_image("L"), create_image("R")
    for change in (lambda: viewer.set_active_image(right_image), lambda: viewer.show_images([right_image])):
        viewer.show_images([left_image, right_image], active=left_image)
        viewer.show_match(create_image(), None, "")
        change()
        assert viewer.match_mammogram is None and all(pane.view.role == "current" for pane in viewer.panes)


def test_overlays_for_closed_image_are_ignored(viewer):
    old = create_image()
    viewer.show_images([old])
    viewer.show_images([create_image()])
    viewer.set_candidates(old, [RoiCandidate((100, 100), None, Circle(100, 100, 20))])
    viewer.set_segmentation(old, to_working_image(old), None)
    assert viewer.panes[0].view.overlay.candidates == ()


def test_fast_scrolling_ends_on_requested_frame(viewer):
    first_frame = create_image(frame_count=5)
    viewer.show_images([first_frame])
    viewer.zoom_by(2)
    requests, scale = record_signal(viewer.frame_requested), viewer.panes[0].view.scale
    for step in (-1, 1, 9):
        viewer.step_frame(step)
    assert requests == [(first_frame, 1), (first_frame, 4)]
    second_frame = replace(first_frame, frame_index=1)
    viewer.replace_frame(first_frame, second_frame)
    assert (
        requests[-1] == (second_frame, 4)
        and viewer.active_mammogram is second_frame
        and viewer.panes[0].view.scale == scale
    )


def test_breast_with_bright_retroareolar_region_is_not_mirrored(viewer):
    y, x = np.ogrid[:900, :540]
    breast = (x / 535) ** 2 + ((y - 450) / 445) ** 2 < 1
    pixels = (breast * (500 + 10 * np.clip(x - 180, 0, 340))).astype("u2")
    viewer.show_images(
        [
            create_image("R", pixels=pixels[:, ::-1], has_orientation=False),
            create_image("L", pixels=pixels, has_orientation=False),
        ]
    )
    assert [(pane.view.chest_wall, get_badges(pane.view)) for pane in viewer.panes] == [
        ("right", []),
        ("left", []),
    ]
