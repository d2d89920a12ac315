"""Rendering of a normal breast as X-ray attenuation, with the chest wall on the left.

Attenuation is relative to that of fat at the compressed thickness. Smooth fields are rendered at half
resolution. Tissue texture is noise with a power spectrum of about f^-3, as in real mammograms.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from mammoview.values import Array, Mask
from mammoview.values.geometry import Point, Shape

ROW_COUNT, COLUMN_COUNT = 1024, 704
_HALF_SHAPE = (ROW_COUNT // 2, COLUMN_COUNT // 2)

GLAND_PARAMETERS = {"fatty": (0.50, 0.17), "glandular": (0.72, 0.46), "dense": (0.92, 0.80)}
"""By density: the gland's relative extent towards the chest wall, and its attenuation."""


@dataclass(frozen=True, eq=False)
class BreastShape:
    """The geometry of a synthetic breast, in pixels."""

    skin: Array
    """(points, 2): x and y from the top of the image, around the nipple, to the bottom."""
    nipple: Point
    axis_origin: Point
    """Where the breast's axis meets the chest wall or the pectoral muscle."""
    half_height: float
    pectoral_edge: Array | None
    """(points, 2) from the top of the image to the chest wall. None for a CC view."""

    def get_point_at(self, depth: float, across: float) -> Point:
        """Return the point at fraction `depth` from nipple to `axis_origin`, `across` half-heights off
        axis.
        """
        dx, dy = self.axis_origin[0] - self.nipple[0], self.axis_origin[1] - self.nipple[1]
        lateral_scale = across * self.half_height / float(np.hypot(dx, dy))
        return self.nipple[0] + depth * dx + lateral_scale * dy, self.nipple[
            1
        ] + depth * dy - lateral_scale * dx


def generate_outline(patient_rng: Generator, image_rng: Generator, view: str) -> BreastShape:
    """Return a random breast shape for `view`.

    `patient_rng` determines the anatomy that both breasts share, and `image_rng` the positioning.
    """
    breast_depth = patient_rng.uniform(470, 600) + image_rng.uniform(-15, 15)
    ptosis = patient_rng.uniform(-35, 35) + image_rng.uniform(-15, 15)
    pectoral = None
    if view == "CC":
        center_y, half_height = 512 + ptosis / 2, patient_rng.uniform(390, 450)
        profile = [(-0.3, 1.08), (0.05, 0.99), (0.45, 0.90), (0.85, 0.62), (1.02, 0.20)]
        control_points = [(x * breast_depth, center_y - y * half_height) for x, y in profile]
        control_points += [(x * breast_depth, center_y + y * half_height) for x, y in reversed(profile)]
    else:
        axilla_x = breast_depth * patient_rng.uniform(0.56, 0.66)
        control_points = [
            (axilla_x + 25, -160), (axilla_x, -20), (axilla_x - 15, 140), (0.74 * breast_depth, 330 + ptosis),
            (0.98 * breast_depth, 500 + ptosis), (1.04 * breast_depth, 670 + ptosis),
            (0.86 * breast_depth, 860 + ptosis), (0.55 * breast_depth, 950 + ptosis),
            (0.26 * breast_depth, 935 + ptosis), (0.10 * breast_depth, 925 + ptosis),
            (0.07 * breast_depth, 1060), (0, 1200),
        ]  # fmt: skip
        width, length = axilla_x * image_rng.uniform(0.60, 0.74), image_rng.uniform(450, 620)
        edge_fraction = np.linspace(0, 1, 48)
        bulge = image_rng.uniform(-0.04, 0.16) * np.sin(np.pi * edge_fraction) + 0.012 * np.sin(
            9 * edge_fraction + width
        )
        pectoral = np.column_stack([width * (1 - edge_fraction + bulge) - 3, length * edge_fraction - 2])
    skin = _smooth_polyline(np.array(control_points) + image_rng.uniform(-7, 7, (len(control_points), 2)))
    x, y = skin[np.argmax(skin @ (1, 0 if pectoral is None else 0.25))]
    if pectoral is None:
        return BreastShape(skin, (x, y), (0, y), half_height * 0.85, None)
    return BreastShape(skin, (x, y), (60, y - 0.33 * x), 330, pectoral)


def render_breast(shape: BreastShape, density: str, rng: Generator) -> tuple[Array, Mask, Mask]:
    """Return the attenuation, the breast mask (including the pectoral muscle) and the pectoral mask.

    Each has shape (ROW_COUNT, COLUMN_COUNT).
    """
    breast = fill_polygon(np.vstack([(-50, shape.skin[0, 1]), shape.skin, (-50, shape.skin[-1, 1])]))
    # The paddle flattens the breast except near the skin, where its section is rounded.
    skin_distance = cv2.distanceTransform(np.ascontiguousarray(breast[::2, ::2]), cv2.DIST_L2, 5) * 2
    skin_distance = apply_gaussian_blur(skin_distance, 2.5)
    thickness = np.sqrt(1 - (1 - np.minimum(skin_distance / rng.uniform(125, 165), 1)) ** 2)

    radial = _generate_radial_noise(shape, rng)
    coarse_noise = generate_power_law_noise(_HALF_SHAPE, 3.4, rng)
    fat, ligaments = _render_fat_lobules(shape, rng)
    gland = _compute_gland_fraction(
        shape, density, skin_distance, 0.12 * coarse_noise + 0.13 * radial - 0.13 * fat
    )
    tissue = 0.95 + 0.016 * coarse_noise + 0.014 * radial - 0.012 * fat + GLAND_PARAMETERS[density][1] * gland
    tissue += ligaments * np.minimum(0.035 + 0.22 * gland, 0.12)
    tissue += np.linspace(0.10, 0, _HALF_SHAPE[1], dtype=np.float32)

    pectoral = np.zeros_like(breast)
    if shape.pectoral_edge is not None:
        pectoral = fill_polygon(np.vstack([(-5, -5), shape.pectoral_edge])) & breast
        tissue += _render_pectoral(pectoral[::2, ::2], shape.pectoral_edge, rng)

    fibers = upsample_field(
        np.minimum(0.8 + 2.5 * gland, 1.6) * np.clip(1 + 0.35 * coarse_noise, 0.2, 2) * thickness
    )
    fibers *= _render_fibers(shape, rng) * np.where(pectoral, np.float32(0.3), np.float32(1))
    center = (round(shape.nipple[0]) - 4, round(shape.nipple[1]))
    nipple = cv2.ellipse(np.zeros_like(breast), center, (19, 25), 10, 0, 360, (1,), -1)
    body = upsample_field(
        thickness * tissue + 0.17 * apply_gaussian_blur(nipple[::2, ::2].astype(np.float32), 3)
    )
    breast |= nipple
    return (np.maximum(body, 0.13) + fibers) * breast, breast.view(bool), pectoral.view(bool)


def generate_power_law_noise(shape: Shape, exponent: float, rng: Generator, *, stretch: float = 1) -> Array:
    """Return unit-variance noise with power f^-exponent, elongated `stretch` times along the rows."""
    white = rng.standard_normal(shape, dtype=np.float32)
    noise = cv2.idct(white * _compute_spectrum_amplitudes(shape, exponent, stretch))
    return noise / noise.std()


def apply_gaussian_blur(field: Array, sigma: float) -> Array:
    """Return `field` smoothed by a Gaussian of `sigma` pixels."""
    return cv2.GaussianBlur(field, (0, 0), sigma)


def upsample_field(field: Array) -> Array:
    """Resize a half-resolution field to (ROW_COUNT, COLUMN_COUNT)."""
    return cv2.resize(field, (COLUMN_COUNT, ROW_COUNT), interpolation=cv2.INTER_CUBIC)


def fill_polygon(polygon: Array, shape: Shape = (ROW_COUNT, COLUMN_COUNT)) -> Array:
    """Return a uint8 mask that is 1 inside `polygon`, given as (points, 2) x and y."""
    return cv2.fillPoly(np.zeros(shape, np.uint8), [np.rint(polygon).astype(np.int32)], (1,))


def draw_curves(canvas: Array, curves: Array, level: float, width: int = 1) -> None:
    """Draw antialiased `curves`, shape (curves, points, 2), on a uint8 `canvas` in place."""
    cv2.polylines(canvas, list((curves * 8).astype(np.int32)), False, (level,), width, cv2.LINE_AA, 3)


def generate_random_curves(
    starts: Array, headings: Array, lengths: Array, curl: float, rng: Generator
) -> Array:
    """Return random-walk curves of shape (curves, 14, 2).

    `starts` is (curves, 2) and `lengths` (curves,), in pixels. `headings` is (curves,) and `curl` the
    standard deviation of each step's turn, in radians.
    """
    step_count = 14
    bends = rng.normal(0, curl, (len(starts), step_count)) + rng.normal(0, curl * 0.6, (len(starts), 1))
    angles = headings[:, None] + np.cumsum(bends, axis=1) - bends.sum(axis=1, keepdims=True) / 3
    displacements = (
        np.stack([np.cos(angles), np.sin(angles)], axis=-1) * (lengths / step_count)[:, None, None]
    )
    return starts[:, None] + np.cumsum(displacements, axis=1)


@cache
def _compute_spectrum_amplitudes(shape: Shape, exponent: float, stretch: float) -> Array:
    row_indices, column_indices = np.ogrid[: shape[0], : shape[1]]
    frequency = np.hypot(row_indices / shape[0], stretch * column_indices / shape[1])
    amplitudes = (frequency**2 + 0.035**2) ** (-exponent / 4)
    amplitudes[0, 0] = 0
    return amplitudes.astype(np.float32)


def _smooth_polyline(corners: Array) -> Array:
    """Apply Chaikin's corner cutting, which converges to a quadratic spline."""
    for _ in range(5):
        a, b = corners[:-1], corners[1:]
        corners = np.stack([0.75 * a + 0.25 * b, 0.25 * a + 0.75 * b], axis=1).reshape(-1, 2)
    return corners


def _compute_nipple_coordinates(shape: BreastShape) -> tuple[Array, Array]:
    """Return each half-resolution pixel's offset from the nipple, along and across the breast's axis."""
    rows, columns = (np.arange(size, dtype=np.float32) * 2 for size in _HALF_SHAPE)
    x, y = columns - float(shape.nipple[0]), rows[:, None] - float(shape.nipple[1])
    axis = np.subtract(shape.axis_origin, shape.nipple)
    cosine, sine = (axis / np.hypot(*axis)).tolist()
    return x * cosine + y * sine, y * cosine - x * sine


def _generate_radial_noise(shape: BreastShape, rng: Generator) -> Array:
    """Return streaks that converge on the nipple, as ducts do."""
    along, across = _compute_nipple_coordinates(shape)
    sway = cv2.resize(
        rng.standard_normal((22, 16), np.float32), _HALF_SHAPE[::-1], interpolation=cv2.INTER_CUBIC
    )
    bearing = across / np.sqrt(np.maximum(along, 0) + 70) * 8 + 2.6 * sway + 256
    streaks = generate_power_law_noise((512, 256), 3.4, rng, stretch=2.6)
    return cv2.remap(streaks, along * 0.45 + 20, bearing, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def _compute_gland_fraction(shape: BreastShape, density: str, skin_distance: Array, texture: Array) -> Array:
    """Return the fibroglandular fraction: an irregular cone behind the nipple, under subcutaneous fat."""
    along, across = _compute_nipple_coordinates(shape)
    extent = GLAND_PARAMETERS[density][0]
    depth = extent * float(np.hypot(*np.subtract(shape.axis_origin, shape.nipple)))
    cone = 1 - np.hypot((along - 0.46 * depth) / (0.56 * depth), across / (shape.half_height * extent * 1.05))
    fat_layer = np.minimum(25 + 0.45 * np.abs(across), 85)
    amount = np.minimum(cone * 1.25 + 0.05, (skin_distance - fat_layer) / 70 + 0.2)
    amount = np.minimum(amount, 0.25 + 0.55 * extent) + texture
    return np.logaddexp(0, 5 * amount) / 5 * np.minimum(skin_distance / 14, 1)


def _render_fat_lobules(shape: BreastShape, rng: Generator) -> tuple[Array, Array]:
    """Return overlapping fat lobules (unit variance), and the ligament arcs that bound them."""
    fat, ligaments = np.zeros(_HALF_SHAPE, np.float32), np.zeros(_HALF_SHAPE, np.float32)
    for _ in range(9):
        bodies, rims = np.zeros(_HALF_SHAPE, np.uint8), np.zeros(_HALF_SHAPE, np.uint8)
        for x, y, size, tilt, start in rng.uniform(0, (shape.nipple[0], ROW_COUNT, 1, 1, 360), (26, 5)):
            heading = np.degrees(np.arctan2(shape.nipple[1] - y, shape.nipple[0] + 90 - x)) + 70 * tilt - 35
            oval = (int(x / 2), int(y / 2)), (int(14 + 36 * size**2), int(7 + 20 * size**2)), heading
            cv2.ellipse(bodies, *oval, 0, 360, (1,), -1)
            cv2.ellipse(rims, *oval, start, start + 130, (255,), 1, cv2.LINE_AA)
        fat += bodies
        ligaments += rims
    return apply_gaussian_blur((fat - fat.mean()) / fat.std(), 1.3), apply_gaussian_blur(ligaments, 0.9) / 255


def _render_pectoral(mask: Array, edge: Array, rng: Generator) -> Array:
    """Return a wedge that thickens away from its edge and fades downwards, with longitudinal fibers."""
    depth = cv2.distanceTransform(np.ascontiguousarray(mask), cv2.DIST_L2, 5)
    fade = np.clip(1.1 - 0.75 * np.arange(_HALF_SHAPE[0], dtype=np.float32) * 2 / float(edge[-1, 1]), 0, 1)
    slope = float(edge[0, 0] / edge[-1, 1])
    fibers = cv2.warpAffine(
        generate_power_law_noise((256, 64), 2.5, rng),
        np.array([[0, 0.12, 0], [1, slope, 0]]),
        _HALF_SHAPE[::-1],
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REFLECT,
    )
    return apply_gaussian_blur(
        (0.24 * mask + 0.46 * np.tanh(depth / 38)) * fade[:, None] * (1 + 0.035 * fibers), 1.3
    )


def _render_fibers(shape: BreastShape, rng: Generator) -> Array:
    """Return fine fibers, ligaments and a few vessels. Layers are summed, so crossings are brighter."""
    attenuation = np.zeros((ROW_COUNT, COLUMN_COUNT), np.float32)
    for count, length, curl, scatter, width, blur, strength in (
        (1100, 85, 0.10, 0.40, 1, 1.0, 0.055),
        (300, 120, 0.15, 0.70, 1, 1.6, 0.130),
        (90, 190, 0.10, 0.25, 2, 2.4, 0.090),
        (3, 650, 0.20, 0.45, 5, 1.8, 0.060),
    ):
        starts = rng.uniform((-60, 0), (shape.nipple[0] - length / 3, ROW_COUNT), (count, 2))
        nipple_offsets = np.add(shape.nipple, (90, 0)) - starts
        headings = 0.8 * np.arctan2(nipple_offsets[:, 1], nipple_offsets[:, 0]) + rng.normal(
            0, scatter, count
        )
        curves = generate_random_curves(starts, headings, length * rng.uniform(0.4, 1.4, count), curl, rng)
        canvas = np.zeros((ROW_COUNT, COLUMN_COUNT), np.uint8)
        for level, curve_subset in zip((110, 170, 255), np.array_split(curves, 3), strict=True):
            draw_curves(canvas, curve_subset, level, width)
        attenuation += apply_gaussian_blur(canvas, blur) * np.float32(strength / 255)
    return attenuation
