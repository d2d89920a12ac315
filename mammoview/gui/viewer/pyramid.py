"""A peak-preserving image pyramid, sampled at any scale in time proportional to the screen area.

Averaging fades a microcalcification, subsampling drops it, and max pooling turns noise into false
calcifications. Each reduction therefore takes the larger of the mean and the maximum minus a noise margin.
"""

import math
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from mammoview.images.grayscale import (
    build_display_lut,
    enumerate_stored_values,
    is_decreasing_transform,
    is_padding,
)
from mammoview.images.working_image import compute_working_grid
from mammoview.values import Array
from mammoview.values.geometry import Shape
from mammoview.values.image import Mammogram

COARSEST_LEVEL_SIZE_PX = 600
NOISE_MULTIPLE = 3

_pyramid_cache: WeakKeyDictionary[Mammogram, ImagePyramid] = WeakKeyDictionary()


def get_pyramid(mammogram: Mammogram) -> ImagePyramid:
    """Return the pyramid of `mammogram`, cached for its lifetime. May be called on any thread to prefetch."""
    if mammogram not in _pyramid_cache:
        _pyramid_cache[mammogram] = ImagePyramid(mammogram)
    return _pyramid_cache[mammogram]


class ImagePyramid:
    """Successive 2x reductions of an image.

    Levels hold codes: stored values remapped to unsigned integers so that higher is brighter and padding is
    lowest.
    """

    def __init__(self, mammogram: Mammogram) -> None:
        codes, self.bit_patterns = _encode_pixels(mammogram)
        self.grid = compute_working_grid(mammogram)
        self.levels = [codes]
        self.noise_margins = [_estimate_noise_margin(codes)]
        while max(self.levels[-1].shape) > COARSEST_LEVEL_SIZE_PX:
            self._append_level()
        self.thumbnail_factor = 2 ** (len(self.levels) - 1)
        self.thumbnail = self.reorder_lut(build_display_lut(mammogram))[self.levels[-1]]
        self.overlay_pyramid: ImagePyramid | None = None
        """The pyramid of the DICOM overlay planes, whose thin lines must also survive reduction."""
        if mammogram.overlay_planes:
            plane_mask = np.any(
                [plane.to_image_mask(codes.shape) for plane in mammogram.overlay_planes], axis=0
            )
            self.overlay_pyramid = ImagePyramid(
                Mammogram(mammogram.header, plane_mask.astype(np.uint8) * 255)
            )

    def reorder_lut(self, lut: Array) -> Array:
        """Return `lut`, which is indexed by stored bit pattern, reindexed by code."""
        return lut[self.bit_patterns]

    def sample_codes(self, to_screen: Array, shape: Shape) -> Array:
        """Return the codes for a screen rectangle of `shape` (rows, columns).

        `to_screen` is the (3, 3) matrix from stored pixel centers to screen pixel centers.
        """
        reduction = 1 / math.sqrt(abs(np.linalg.det(to_screen)))
        index = max(0, math.floor(math.log2(reduction) + 1e-9))
        while index >= len(self.levels):
            self._append_level()
        level, factor = self.levels[index], 2**index
        to_level = np.linalg.inv(to_screen)[:2]
        to_level[:, 2] -= (factor - 1) / 2
        to_level /= factor

        corners = to_level @ [[0, shape[1]], [0, shape[0]], [1, 1]]
        max_index = np.array(level.shape[::-1]) - 1
        start = np.clip(np.floor(corners.min(axis=1)) - 2, 0, max_index).astype(int)
        stop = np.clip(np.ceil(corners.max(axis=1)) + 2, 0, max_index).astype(int) + 1
        crop = level[start[1] : stop[1], start[0] : stop[0]]
        to_level[:, 2] -= start

        if math.isclose(reduction, factor) and np.allclose(to_level, np.rint(to_level)):
            return _warp_affine(crop, to_level, shape, cv2.INTER_NEAREST)
        smooth = _warp_affine(crop, to_level, shape, cv2.INTER_LINEAR)
        if reduction <= 1:
            return smooth
        # Samples lie less than two pixels apart, so every pixel is in the 2 x 2 block of one of them.
        to_level[:, 2] += 0.5
        peaks = _warp_affine(cv2.dilate(crop, np.ones((2, 2), np.uint8)), to_level, shape, cv2.INTER_NEAREST)
        return _preserve_peaks(smooth, peaks, self.noise_margins[index])

    def _append_level(self) -> None:
        level = self.levels[-1]
        rows, columns = level.shape
        if rows % 2 or columns % 2:
            level = cv2.copyMakeBorder(level, 0, rows % 2, 0, columns % 2, cv2.BORDER_REPLICATE)
        mean = cv2.resize(level, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        row_maxima = np.maximum(level[0::2], level[1::2])
        reduced = _preserve_peaks(
            mean, np.maximum(row_maxima[:, 0::2], row_maxima[:, 1::2]), self.noise_margins[-1]
        )
        self.levels.append(reduced)
        self.noise_margins.append(_estimate_noise_margin(reduced))


def _encode_pixels(mammogram: Mammogram) -> tuple[Array, Array]:
    """Return the pixels as codes, and the stored bit pattern of each code."""
    pixels, grayscale = mammogram.pixels, mammogram.grayscale
    unsigned = np.dtype(f"u{pixels.itemsize}")
    max_code = int(np.iinfo(unsigned).max)
    xor_mask = (max_code // 2 + 1 if pixels.dtype.kind == "i" else 0) ^ (
        max_code if is_decreasing_transform(grayscale) else 0
    )
    codes = pixels.view(unsigned) ^ xor_mask if xor_mask else pixels
    patterns = enumerate_stored_values(unsigned) ^ xor_mask
    padding_mask = is_padding(patterns.view(pixels.dtype), grayscale)
    if padding_mask.any() and not padding_mask[0]:
        # Padding values within or above the image's range would be averaged into a bright rim.
        codes = np.minimum(codes, 65534, dtype=np.uint16) + 1
        codes[is_padding(pixels, grayscale)] = 0
        patterns = np.concatenate((patterns[padding_mask][:1], patterns))
    return codes, patterns


def _estimate_noise_margin(level: Array) -> int:
    """Return `NOISE_MULTIPLE` times the median of max minus mean over non-constant 2 x 2 blocks.

    Returns 0 if at most 5% of the sampled blocks are non-constant.
    """
    step = max(2, max(level.shape) // 128)
    halves = slice(0, -1, step), slice(1, None, step)
    blocks = np.array([level[rows, columns] for rows in halves for columns in halves])
    excess = blocks.max(axis=0) - blocks.mean(axis=0)
    textured = excess[excess > 0]
    return math.ceil(NOISE_MULTIPLE * np.median(textured)) if textured.size > excess.size / 20 else 0


def _preserve_peaks(smooth: Array, peaks: Array, noise_margin: int) -> Array:
    """Return the elementwise maximum of `smooth` and `peaks - noise_margin`, overwriting `peaks`."""
    noise_margin = min(noise_margin, np.iinfo(peaks.dtype).max)
    np.maximum(peaks, noise_margin, out=peaks)
    peaks -= noise_margin
    return np.maximum(smooth, peaks, out=peaks)


def _warp_affine(source: Array, to_source: Array, shape: Shape, interpolation: int) -> Array:
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(source, to_source, shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
