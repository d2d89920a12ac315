"""Nipple localization."""

import math

import numpy as np
import pytest

from mammoview.segmentation.breast.nipple import find_nipple

Y, X = np.mgrid[:1000, :700]
BREAST = np.hypot(X, Y - 500) < 400


@pytest.mark.parametrize("wall", ["left", "right"])
@pytest.mark.parametrize(
    ("breast", "edge", "expected"),
    [
        (BREAST, (), (400, 500)),
        (BREAST, ((173, 100), (0, 400)), (384, 611)),
        (BREAST | (np.hypot(X - 390, Y - 580) < 22), (), (412, 580)),
    ],
    ids=["furthest from the wall", "oblique", "in profile"],
)
def test_locates_nipple_from_outline(breast, edge, expected, wall):
    if wall == "right":
        breast, edge = breast[:, ::-1], tuple((699 - x, y) for x, y in edge)
        expected = 699 - expected[0], expected[1]
    assert math.dist(find_nipple(breast, edge, wall), expected) < 15
