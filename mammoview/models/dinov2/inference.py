"""The forward passes over a breast. Each runs once, and detection and embedding share it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from mammoview.models.dinov2 import crops
from mammoview.models.dinov2.frame import Frame
from mammoview.models.dinov2.network import Network, multiply_matrices
from mammoview.values import Array, Mask
from mammoview.values.geometry import Point

_MIN_BREAST_COVERAGE = 0.3
"""Patches with a smaller fraction of breast do not enter the network."""
_DECILES = np.arange(10, 100, 10)
_ROI_CACHE_SIZE = 32


@dataclass(frozen=True, eq=False)
class WholeBreastOutput:
    """The result of the forward pass over the whole breast."""

    tokens: Array
    """(included patches, channels)."""
    patch_mask: Mask
    """(rows, columns): true for the patches that entered the network."""
    features: Array
    """The tissue's mean token, its brightness-weighted mean token, and its intensity deciles."""

    @property
    def patch_centers(self) -> Array:
        """(included patches, 2): the (x, y) of each in the frame."""
        return (np.argwhere(self.patch_mask)[:, ::-1] + 0.5) * crops.WHOLE_BREAST_PATCH_PX - 0.5

    def interpolate_scores(self, scores: Array, points: Array) -> Array:
        """Interpolate `scores`, one for each included patch, at (n, 2) `points` of the frame."""
        grid = np.full(self.patch_mask.shape, scores.min(), np.float32)
        grid[self.patch_mask] = scores
        positions = crops.to_patch_coordinates(points)[None].astype(np.float32)
        return cv2.remap(grid, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0]


class BreastInference:
    """Runs and caches the forward passes over a frame. Points are (x, y) in the frame."""

    def __init__(self, frame: Frame, network: Network) -> None:
        self.frame, self._network = frame, network
        self._window_low, self._window_high = low, high = crops.compute_breast_window(
            frame.pixels, frame.tissue
        )

        @lru_cache(_ROI_CACHE_SIZE)
        def encode_roi(point: Point, mirrored: bool) -> Array:
            roi_crops = crops.extract_crops(frame.pixels, frame.breast, point, high - low, mirrored=mirrored)
            return encode_crops(network, roi_crops)

        self._encode_roi = encode_roi

    def compute_single_pass_features(self, point: Point) -> Array:
        """Return an ROI's features from a single pass, which suffices to rank candidates."""
        return self._encode_roi(point, False)

    def compute_roi_features(self, point: Point) -> Array:
        """Return the mean features of two passes, which depend less on the patch grid's phase."""
        return (self._encode_roi(point, False) + self._encode_roi(point, True)) / 2

    @cached_property
    def whole_breast(self) -> WholeBreastOutput:
        """The forward pass over the whole breast."""
        frame = self.frame
        coverage = crops.resample_whole_breast(frame.breast.view(np.uint8), 1)
        patch_mask = coverage >= min(_MIN_BREAST_COVERAGE, coverage.max())
        image = crops.apply_window(
            crops.resample_whole_breast(frame.pixels), self._window_low, self._window_high
        )
        tokens = self._network.compute_tokens(image, patch_mask.ravel())
        tissue = crops.resample_whole_breast(frame.tissue.view(np.uint8), 1)[patch_mask] ** 4 + 1e-6
        brightness = crops.apply_window(
            crops.resample_whole_breast(frame.pixels, 1), self._window_low, self._window_high
        )[patch_mask]
        means = _pool_tokens(tokens, np.array([tissue, tissue * (brightness**4 + 1e-6)]))
        grayscale = frame.pixels[::2, ::2][frame.tissue[::2, ::2]]
        deciles = np.percentile(grayscale if grayscale.size else frame.pixels, _DECILES)
        features = np.concatenate(
            [*means, crops.apply_window(deciles, self._window_low, self._window_high)], dtype=np.float32
        )
        return WholeBreastOutput(tokens, patch_mask, features)


def encode_crops(network: Network, roi_crops: tuple[Array, ...]) -> Array:
    """Return the concatenated, Gaussian-pooled tokens of an ROI's crops, one for each of `CROP_SPECS`."""
    return np.concatenate(
        [
            _pool_tokens(network.compute_tokens(image, spec.disc_mask.ravel()), spec.pooling_weights).ravel()
            for spec, image in zip(crops.CROP_SPECS, roi_crops, strict=True)
        ]
    )


def _pool_tokens(tokens: Array, weights: Array) -> Array:
    """Return the weighted mean of `tokens` for each row of `weights`."""
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    # Denormal numbers would slow the product many times over.
    return multiply_matrices(np.where(weights > 1e-6, weights, np.float32(0)), tokens)
