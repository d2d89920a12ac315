"""Rendering of each finding type as added attenuation on a square patch centered on the lesion."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from mammoview.sources.synthetic.breast import (
    apply_gaussian_blur,
    draw_curves,
    fill_polygon,
    generate_power_law_noise,
    generate_random_curves,
)
from mammoview.values import Array, Mask

PATCH_RADIUS = 128
"""Pixels from the patch's centre to its edge."""

_PATCH_SHAPE = (2 * PATCH_RADIUS, 2 * PATCH_RADIUS)
_RADIAL_DISTANCE = np.hypot(*np.ogrid[-PATCH_RADIUS:PATCH_RADIUS, -PATCH_RADIUS:PATCH_RADIUS]).astype(
    np.float32
)

LesionPatch = tuple[Array, Mask]
"""Attenuation, and the lesion's exact mask. A mass's mask excludes its spicules."""


def _render_circumscribed_mass(radius: float, rng: Generator) -> LesionPatch:
    body, mask = _render_mass_body(radius, 0.025, rng)
    return 0.68 * apply_gaussian_blur(body, 2), mask


def _render_ill_defined_mass(radius: float, rng: Generator) -> LesionPatch:
    body, mask = _render_mass_body(radius, 0.09, rng)
    return 0.68 * apply_gaussian_blur(body, radius / 6) * (
        1 + 0.13 * generate_power_law_noise(_PATCH_SHAPE, 3.2, rng)
    ), mask


def _render_spiculated_mass(radius: float, rng: Generator) -> LesionPatch:
    body, mask = _render_mass_body(radius, 0.08, rng)
    core = apply_gaussian_blur(body, 4) * (1 + 0.06 * generate_power_law_noise(_PATCH_SHAPE, 3.2, rng))
    return 0.72 * core + 0.34 * _render_spicules(radius * 3, rng) * (1 - np.minimum(core, 1)), mask


def _render_distortion(radius: float, rng: Generator) -> LesionPatch:
    return 0.42 * _render_spicules(radius * 2.2, rng), radius >= _RADIAL_DISTANCE


def _render_asymmetry(radius: float, rng: Generator) -> LesionPatch:
    patchy = np.maximum(1 + 0.3 * generate_power_law_noise(_PATCH_SHAPE, 3.2, rng, stretch=2), 0)
    return 0.50 * np.exp(-((_RADIAL_DISTANCE / radius) ** 3)) * patchy, radius >= _RADIAL_DISTANCE


def _render_calcifications(radius: float, rng: Generator) -> LesionPatch:
    calcifications = np.zeros(_PATCH_SHAPE, np.uint8)
    for _ in range(rng.integers(18, 32)):
        offset = 0.9 * radius * rng.uniform() ** 0.65 * np.exp(2j * np.pi * rng.uniform())
        center = (round(PATCH_RADIUS + offset.real), round(PATCH_RADIUS + offset.imag))
        axes = (int(rng.integers(1, 3)), int(rng.integers(0, 2)))
        cv2.ellipse(calcifications, center, axes, rng.uniform(0, 180), 0, 360, (rng.uniform(120, 255),), -1)
    haze = 0.10 * np.exp(-((_RADIAL_DISTANCE / radius) ** 2))
    return apply_gaussian_blur(
        calcifications.astype(np.float32), 0.7
    ) / 170 + haze, radius >= _RADIAL_DISTANCE


def _render_mass_body(radius: float, roughness: float, rng: Generator) -> LesionPatch:
    """Return a lobulated oval with the thickness profile of a sphere, and its mask."""
    angles = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    orders = np.arange(2, 9)
    amplitudes = np.where(orders == 2, rng.uniform(0.05, 0.13), roughness * 3 / orders)
    edge = 1 + amplitudes @ np.cos(orders[:, None] * angles + rng.uniform(0, 2 * np.pi, (len(orders), 1)))
    edge *= radius / edge.max()
    mask = fill_polygon(
        PATCH_RADIUS + edge[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]), _PATCH_SHAPE
    )
    depth = cv2.distanceTransform(mask, cv2.DIST_L2, 5)
    return np.sqrt(1 - (1 - depth / depth.max()) ** 2), mask.view(bool)


def _render_spicules(length: float, rng: Generator) -> Array:
    length = min(length, PATCH_RADIUS)
    coverage = np.zeros(_PATCH_SHAPE, np.float32)
    for count, width, blur in ((40, 1, 1.1), (14, 3, 2.4)):
        canvas = np.zeros(_PATCH_SHAPE, np.uint8)
        headings = rng.uniform(0, 2 * np.pi, count)
        starts = rng.normal(PATCH_RADIUS, length / 11, (count, 2))
        draw_curves(
            canvas,
            generate_random_curves(starts, headings, length * rng.uniform(0.5, 1, count), 0.06, rng),
            255,
            width,
        )
        coverage += apply_gaussian_blur(canvas, blur) / np.float32(255)
    return np.tanh(coverage) * np.maximum(1 - _RADIAL_DISTANCE / length, 0)


LESION_RENDERERS: dict[str, Callable[[float, Generator], LesionPatch]] = {
    "circumscribed": _render_circumscribed_mass,
    "spiculated": _render_spiculated_mass,
    "calcification": _render_calcifications,
    "ill-defined": _render_ill_defined_mass,
    "distortion": _render_distortion,
    "asymmetry": _render_asymmetry,
}
