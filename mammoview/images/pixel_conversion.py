"""Convert decoded samples of any layout and dtype to a 2-D array of 8- or 16-bit integers."""

from dataclasses import replace

import cv2
import numpy as np

from mammoview.errors import ImageError
from mammoview.values import Array, Mask
from mammoview.values.image import GrayscaleTransform


def to_single_channel(samples: Array) -> Array:
    """Return (rows, columns) gray values without alpha.

    Colored annotations and a tinted film scan are accepted. A color photograph raises `ImageError`.
    """
    if samples.ndim == 2:
        return samples
    if samples.shape[2] < 3:
        return samples[..., 0]
    subsample = samples[::8, ::8, :3].astype(float)
    if np.mean(np.ptp(subsample, axis=2) > 0.3 * subsample.max()) > 0.25:
        raise ImageError("not a mammogram: it is a colour image")
    if samples.dtype not in (np.uint8, np.uint16):
        return samples[..., :3].mean(axis=2)
    return cv2.cvtColor(np.ascontiguousarray(samples[..., :3]), cv2.COLOR_RGB2GRAY)


def reduce_to_16_bits(pixels: Array, grayscale: GrayscaleTransform) -> tuple[Array, GrayscaleTransform]:
    """Return native-endian integer pixels of at most 16 bits, and `grayscale` adjusted to match.

    Wider types are rescaled, without loss if their values are integers within a 16-bit range.
    """
    if pixels.dtype.kind in "ui" and pixels.itemsize <= 2:
        return np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("=")), grayscale
    pixels = np.nan_to_num(pixels.astype(float), copy=False, posinf=0, neginf=0)
    low, high = min(float(pixels.min()), 0.0), float(pixels.max())
    is_integral = np.array_equal(pixels, np.rint(pixels))
    if not is_integral and low == 0 and high <= 1:
        high = 1.0
    step = 1.0 if is_integral and high - low <= 65535 else (high - low) / 65535 or 1.0
    padding_range = grayscale.padding_range and (
        round((grayscale.padding_range[0] - low) / step),
        round((grayscale.padding_range[1] - low) / step),
    )
    grayscale = replace(
        grayscale,
        slope=grayscale.slope * step,
        intercept=grayscale.intercept + grayscale.slope * low,
        padding_range=padding_range,
    )
    return np.ascontiguousarray(np.rint((pixels - low) / step), np.uint16), grayscale


def mask_as_padding(
    pixels: Array, grayscale: GrayscaleTransform, mask: Mask
) -> tuple[Array, GrayscaleTransform]:
    """Return 16-bit pixels with `mask` set to padding, which is black and excluded from statistics.

    The returned transform has the padding range that was used.
    """
    pixels = pixels.astype(f"{pixels.dtype.kind}2")
    limits = np.iinfo(pixels.dtype)
    if grayscale.padding_range is None or not limits.min <= grayscale.padding_range[0] <= limits.max:
        np.minimum(pixels, limits.max - 1, out=pixels)
        padding_range = limits.max, limits.max
    else:
        padding_range = grayscale.padding_range
    pixels[mask] = padding_range[0]
    return pixels, replace(grayscale, padding_range=padding_range)
