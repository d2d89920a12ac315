"""The adaptive median filter (Hwang and Haddad 1995)."""

import cv2
import numpy as np

from mammoview.segmentation.masks import compute_bounding_box, paste_into_zeros
from mammoview.values import Array

MAX_WINDOW_SIZE = 7


def apply_adaptive_median_filter(pixels: Array) -> Array:
    """Replace impulse noise in 8-bit `pixels` by the local median, preserving other pixels.

    At each pixel the window grows from 3 to 7 until its median lies strictly between its extremes. The pixel
    is preserved if it does too, and is otherwise replaced by that median. Borders are replicated.
    """
    if not pixels.any():
        return pixels
    box = compute_bounding_box(pixels, margin=MAX_WINDOW_SIZE // 2)
    crop = np.ascontiguousarray(pixels[box])
    result, undecided = crop.copy(), np.ones(crop.shape, bool)
    low = high = crop
    for size in range(3, MAX_WINDOW_SIZE + 1, 2):
        low, high = cv2.erode(low, np.ones((3, 3))), cv2.dilate(high, np.ones((3, 3)))
        if size < MAX_WINDOW_SIZE:
            median = cv2.medianBlur(crop, size)
        else:
            median = _compute_masked_medians(crop, undecided & (low < high), size)
        decided = (low < median) & (median < high)
        keep = decided & (low < crop) & (crop < high)
        replace = undecided & (decided | (size == MAX_WINDOW_SIZE)) & ~keep
        cv2.copyTo(median, replace.view(np.uint8), result)
        undecided &= ~decided
    return paste_into_zeros(result, box, pixels.shape)


def _compute_masked_medians(pixels: Array, mask: Array, size: int) -> Array:
    """Return `pixels` with local medians inside `mask`. OpenCV is slow for windows wider than 5."""
    padded = np.pad(pixels, size // 2, "edge")
    indices = np.flatnonzero(mask)
    corners = indices + indices // pixels.shape[1] * (size - 1)
    offsets = [row * padded.shape[1] + column for row in range(size) for column in range(size)]
    windows = np.stack([padded.ravel()[offset:].take(corners) for offset in offsets])
    median = np.zeros(len(indices), np.uint8)
    for bit in (128, 64, 32, 16, 8, 4, 2, 1):
        smaller = (windows < (median | bit)).view(np.uint8).sum(axis=0, dtype=np.uint8)
        median |= (smaller <= size * size // 2) * np.uint8(bit)
    result = pixels.copy()
    result.ravel()[indices] = median
    return result
