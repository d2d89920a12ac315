"""Measurements of closed polygons, given as (x, y) vertices in any isotropic unit."""

import math
from functools import lru_cache

import numpy as np

from mammoview.values.geometry import Circle, Point


@lru_cache(maxsize=64)
def measure_axes(vertices: tuple[Point, ...]) -> tuple[float, float]:
    """Return the long axis (maximum Feret diameter) and the short axis (the width perpendicular to it)."""
    points = np.array(vertices, float) @ np.array([1, 1j])
    chords = [(offsets := points - point)[np.abs(offsets).argmax()] for point in points]
    longest_chord = max(chords, key=abs)
    return float(abs(longest_chord)), float(np.ptp((points * np.exp(-1j * np.angle(longest_chord))).imag))


def compute_equivalent_circle(vertices: tuple[Point, ...]) -> Circle:
    """Return the circle with the polygon's centroid and area (shoelace formula), or radius 0 without area."""
    origin = np.mean(vertices, axis=0)
    points = np.array(vertices) - origin
    successors = np.roll(points, -1, axis=0)
    cross_products = points[:, 0] * successors[:, 1] - points[:, 1] * successors[:, 0]
    if area := cross_products.sum() / 2:
        origin += cross_products @ (points + successors) / (6 * area)
    return Circle(float(origin[0]), float(origin[1]), math.sqrt(abs(area) / math.pi))
