import random

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from mammoview.images.working_image import to_working_image
from mammoview.values.geometry import Circle
from tests.gui.viewer.scenes import (
    ORIENTATIONS,
    create_exam,
    create_image,
    create_segmentation,
    drag_mouse,
    record_signal,
)
from tests.images.dicom_files import generate_tissue


@pytest.mark.slow
def test_random_actions_on_degenerate_images_leave_active_view_visible(viewer):
    """pytest-qt fails the test on any exception while painting or handling an event."""
    rng = random.Random(0)
    degenerate_arrays = [
        generate_tissue(900, 600)[450:451],
        generate_tissue(2, 2),
        generate_tissue(1500, 3),
        np.zeros((40, 30), "u2"),
    ]
    images = create_exam() + [
        create_image(None, None, pixels, rng.choice(ORIENTATIONS), spacing_mm=None)
        for pixels in degenerate_arrays
    ]
    points, circle = record_signal(viewer.point_selected), Circle(9, 9, 5)

    def pick_point():
        return QPoint(rng.randrange(1, 300), rng.randrange(1, 300))

    def on_random_pane(action):
        return lambda: viewer.panes and action(rng.choice(viewer.panes))

    def set_random_segmentation():
        if viewer.active_mammogram:
            image = to_working_image(viewer.active_mammogram)
            fragmented_mask = np.random.default_rng(0).random(image.pixels.shape) > 0.999
            viewer.set_segmentation(
                viewer.active_mammogram,
                image,
                create_segmentation(image, labels=fragmented_mask, breast=image.pixels > 99),
            )

    actions = [
        lambda: viewer.show_images(rng.sample(images, rng.randrange(6)), rng.choice(([], create_exam()))),
        lambda: viewer.set_hanging(rng.choice(["one", "pair", "four", "prior"])),
        lambda: viewer.set_tool(rng.choice(["look", "pan", "circle", "ruler", "window", "pectoral"])),
        lambda: viewer.show_match(rng.choice(images), rng.choice((circle, None)), "", region=circle),
        lambda: viewer.resize(rng.randrange(240, 900), rng.randrange(200, 600)),
        lambda: viewer.zoom_by(rng.choice((0.01, 0.5, 3, 100))),
        lambda: viewer.step_quadrant(rng.choice((-1, 1))),
        lambda: viewer.set_magnifier_enabled(rng.random() < 0.5),
        lambda: viewer.set_corner_text_visible(True),
        on_random_pane(lambda pane: drag_mouse(pane, pick_point(), pick_point())),
        on_random_pane(lambda pane: QTest.mouseClick(pane, Qt.MouseButton.LeftButton)),
        on_random_pane(lambda pane: QTest.keyClick(pane, rng.choice((Qt.Key.Key_Up, Qt.Key.Key_Return)))),
        *(
            viewer.zoom_to_fit,
            viewer.zoom_to_true_size,
            viewer.activate_next_view,
            viewer.select_next_window,
            viewer.close_match,
            set_random_segmentation,
        ),
    ]
    for _ in range(500):
        rng.choice(actions)()
        viewer.grab()
        visible_images = [pane.view.mammogram for pane in viewer.panes]
        assert len(visible_images) <= 8 and (
            viewer.active_mammogram in visible_images or not viewer.mammograms
        )
        while points:
            x, y = points.pop()
            assert 0 <= x < viewer._active_view.grid.shape[1] and 0 <= y < viewer._active_view.grid.shape[0]
