"""Test image factories, and helpers that capture and drive viewer panes."""

import itertools
from dataclasses import replace

import numpy as np
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QImage
from PySide6.QtTest import QTest

from mammoview.gui.viewer.image_view import transform_point
from mammoview.values.geometry import Circle, Orientation
from mammoview.values.image import GrayscaleTransform, ImageHeader, Mammogram, VoiWindow
from mammoview.values.segmentation import (
    Anatomy,
    BreastResult,
    PectoralResult,
    RegionResult,
    Segmentation,
    SegmentationSettings,
    Threshold,
)
from tests.images.dicom_files import generate_tissue

ORIENTATIONS = [Orientation(*flags) for flags in itertools.product((False, True), repeat=3)]
TWELVE_BITS = GrayscaleTransform((VoiWindow("Full range", 2047.5, 4095),))


def create_image(side="L", view="CC", pixels=None, orientation=None, grayscale=TWELVE_BITS, **header):
    """Return a mammogram of the upright `pixels`, stored so that applying `orientation` restores them."""
    if pixels is None:
        pixels = generate_tissue(900, 600)[:, :: -1 if side == "R" else 1]
    orientation = orientation or Orientation()
    image_header = replace(
        ImageHeader("image", side=side, view=view, spacing_mm=0.1, has_orientation=True), **header
    )
    return Mammogram(
        image_header, np.ascontiguousarray(orientation.revert_array(pixels)), orientation, grayscale=grayscale
    )


def create_exam(**header):
    """Return the four standard views."""
    return [create_image(side, view, **header) for view in ("MLO", "CC") for side in "LR"]


def create_segmentation(image, *, edge=(), **masks):
    """Return a segmentation with the named `masks` and pectoral `edge`. Other masks are empty."""
    empty = np.zeros(image.pixels.shape, bool)
    breast, labels, pectoral, region = (
        masks.get(name, empty) for name in ("breast", "labels", "pectoral", "region")
    )
    threshold = Threshold(0, 0, 0, 1, np.zeros(256))
    return Segmentation(
        SegmentationSettings(),
        BreastResult(breast, labels, "left", threshold),
        PectoralResult(pectoral, edge, threshold),
        Anatomy(image.pixels, breast, pectoral, "left"),
        image.pixels,
        RegionResult(region, (0, 0), Circle(0, 0, 1), threshold, np.zeros(0), np.zeros(0)),
    )


def grab_rgb(widget):
    """Return a screenshot of `widget` in device pixels, with shape (rows, columns, 3)."""
    screenshot = widget.grab().toImage().convertToFormat(QImage.Format.Format_RGBX8888)
    return (
        np.array(screenshot.constBits())
        .reshape(screenshot.height(), screenshot.width(), 4)[..., :3]
        .astype(int)
    )


def grab_gray(widget):
    return grab_rgb(widget)[..., 1]


def map_to_pane(pane, working_point):
    """Convert `working_point` from the working grid to pane coordinates."""
    return QPoint(
        *(
            round(value / pane.device_pixel_ratio)
            for value in transform_point(pane.view.working_to_screen, working_point)
        )
    )


def drag_mouse(pane, start, end, button=Qt.MouseButton.LeftButton, modifier=Qt.KeyboardModifier.NoModifier):
    QTest.mousePress(pane, button, modifier, start)
    QTest.mouseMove(pane, (start + end) / 2)
    QTest.mouseRelease(pane, button, modifier, end)


def record_signal(signal):
    """Return a list that receives the argument tuple of each emission of `signal`."""
    calls = []
    signal.connect(lambda *arguments: calls.append(arguments))
    return calls
