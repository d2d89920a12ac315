"""Estimate a lesion's margin: the closed curve around a seed point along which intensity drops outward."""

from dataclasses import dataclass

import cv2
import numpy as np

from mammoview.values import WORKING_SPACING_MM, Array, Mask
from mammoview.values.geometry import Point

MAX_RADIUS_PX = round(40 / WORKING_SPACING_MM)
_RADII = np.geomspace(1.2 / WORKING_SPACING_MM, MAX_RADIUS_PX, 60)
_LOG_STEP = float(np.log(_RADII[1] / _RADII[0]))
_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)
_SIZE_PRIOR = 0.12 * np.log(_RADII * WORKING_SPACING_MM / 7) ** 2
"""Favors a radius of 7 mm. It has an effect only where the image shows no margin."""
_LOG_RADIUS_JUMPS = np.abs(np.subtract.outer(np.log(_RADII), np.log(_RADII)))
_TRANSITION_WEIGHTS = np.exp(-((_LOG_RADIUS_JUMPS / 0.085) ** 1.5)) * (_LOG_RADIUS_JUMPS < 0.5)
"""The weight of each change of radius between adjacent rays."""
_MAX_ITERATIONS = 3
_MAX_SEED_OFFSET_FRACTION = 0.8
"""An iteration is rejected if the seed's normalized distance would exceed this value."""
_INVERSE_TEMPERATURE = 2
"""A ray's weight is exp(this x edge strength). Higher values approach the single best curve."""
_HALF_SATURATION_DECREASE, _HALF_SATURATION_INCREASE = 0.6, 0.05
"""The decrease per unit of log radius, and the increase, that score 0.5, in intensity ranges."""
_INCREASE_PENALTY, _OFF_TISSUE_PENALTY = 0.3, 0.5


@dataclass(frozen=True, eq=False)
class Margin:
    """A star-shaped closed curve around `center`."""

    center: Point
    radii: Array
    """(48,) in pixels, on evenly spaced rays."""

    def compute_centroid(self) -> Point:
        """Return the (x, y) centroid of the enclosed area."""
        moments = cv2.moments((self.center + self.radii[:, None] * _DIRECTIONS).astype(np.float32))
        return moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]

    def compute_normalized_distance(self, x: Array, y: Array) -> Array:
        """Return each point's distance from the center over the margin's radius in that direction."""
        offsets = np.broadcast_arrays(x - self.center[0], y - self.center[1])
        across, down = (np.array(offset, np.float32, ndmin=2) for offset in offsets)
        distance, degrees = cv2.cartToPolar(across, down, angleInDegrees=True)
        by_degree = np.interp(np.arange(361) + 0.5, np.degrees(_ANGLES), self.radii, period=360)
        return distance / by_degree.astype(np.float32).take(degrees.astype(np.intp))


def find_margin(image: Array, tissue: Mask, seed: Point) -> Margin:
    """Return the most likely margin around the (x, y) `seed`.

    `image` is float, smoothed, and scaled so that the breast's intensity range is about 1. The search is
    repeated from its result's centroid, which makes it insensitive to the seed's position.
    """
    margin = _estimate_margin(image, tissue, seed)
    for _ in range(_MAX_ITERATIONS - 1):
        recentered = _estimate_margin(image, tissue, margin.compute_centroid())
        if recentered.compute_normalized_distance(*np.array(seed)).item() > _MAX_SEED_OFFSET_FRACTION:
            break
        margin = recentered
    return margin


def _estimate_margin(image: Array, tissue: Mask, center: Point) -> Margin:
    """Return the mean of all closed curves, weighted by edge strength and smoothness.

    The single best curve would be unstable as the seed moves. The weights come from the forward-backward
    algorithm (Rabiner 1989), with matrices instead of vectors to enforce closure.
    """
    strength = _compute_edge_strength(image, tissue, center) - _SIZE_PRIOR
    transitions = (
        np.exp(_INVERSE_TEMPERATURE * (strength - strength.max(axis=1, keepdims=True)))[:, :, None]
        * _TRANSITION_WEIGHTS
    )
    forward, backward = np.empty_like(transitions), np.empty_like(transitions)
    forward[0], backward[-1] = np.eye(len(_RADII)), transitions[-1]
    for ray in range(1, len(transitions)):
        np.matmul(forward[ray - 1], transitions[ray - 1], out=forward[ray])
        np.matmul(transitions[-ray - 1], backward[-ray], out=backward[-ray - 1])
    weights = np.einsum("aij,aji->ai", backward, forward)
    return Margin(center, np.exp(weights @ np.log(_RADII) / weights.sum(axis=1)))


def _compute_edge_strength(image: Array, tissue: Mask, center: Point) -> Array:
    """Return (rays, radii) strengths of about -1 to 1. Geometric radii make them scale-invariant."""
    points = (center + _RADII[:, None] * _DIRECTIONS[:, None]).astype(np.float32)
    rays = cv2.remap(image, points, None, cv2.INTER_LINEAR)
    on_tissue = np.minimum.accumulate(
        cv2.remap(tissue.view(np.uint8), points, None, cv2.INTER_NEAREST), axis=1
    )
    # A ray is held constant after it leaves the tissue: the image border and the skin are not margins.
    last_indices = np.maximum(on_tissue.sum(axis=1, dtype=int) - 3, 0)
    rays = np.take_along_axis(rays, np.minimum(np.arange(len(_RADII)), last_indices[:, None]), axis=1)
    rays = cv2.GaussianBlur(np.pad(rays, ((3, 3), (0, 0)), "wrap"), (0, 0), 1.0, sigmaY=0.7)[3:-3].astype(
        float
    )
    decrease = -np.gradient(rays, _LOG_STEP, axis=1)
    # An intensity increase along a ray indicates another structure.
    increase = np.maximum.accumulate(rays - np.minimum.accumulate(rays, axis=1), axis=1)
    penalty = _INCREASE_PENALTY * increase / (increase + _HALF_SATURATION_INCREASE) + _OFF_TISSUE_PENALTY * (
        on_tissue == 0
    )
    return decrease / (np.abs(decrease) + _HALF_SATURATION_DECREASE) - penalty
