"""Apply the grayscale transform (DICOM PS3.3 C.11) through lookup tables, without modifying stored pixels."""

from dataclasses import replace

import cv2
import numpy as np

from mammoview.images.orientation import get_display_orientation
from mammoview.values import Array
from mammoview.values.image import GrayscaleTransform, Mammogram, VoiWindow

THUMBNAIL_SIZE = 256


def apply_modality_transform(stored: Array, grayscale: GrayscaleTransform) -> Array:
    """Return the modality values of `stored`: the rescale, then any modality LUT."""
    values = stored * float(grayscale.slope) + grayscale.intercept
    if grayscale.modality_lut is None:
        return values
    return grayscale.modality_lut.take(np.rint(values).astype(np.intp), mode="clip")


def is_padding(stored: Array, grayscale: GrayscaleTransform) -> Array:
    """Return a mask of the values in `stored` that are pixel padding."""
    if grayscale.padding_range is None:
        return np.zeros(stored.shape, bool)
    return (stored >= grayscale.padding_range[0]) & (stored <= grayscale.padding_range[1])


def apply_voi_window(values: Array, window: VoiWindow) -> Array:
    """Map modality `values` to brightness in [0, 1], by DICOM PS3.3 C.11.2.1.2 and C.11.2.1.3."""
    center, width = window.center, window.width
    if window.function == "SIGMOID":
        # 1 / (1 + exp(-4 (x - c) / w)), in a form that cannot overflow.
        return 0.5 + 0.5 * np.tanh(2 * (values - center) / width)
    if window.function == "LINEAR":
        center, width = center - 0.5, width - 1
    if width <= 0:
        return (values > center).astype(float)
    ramp = np.clip((values - center) / width + 0.5, 0, 1)
    if window.lut is None:
        return ramp
    return np.interp(ramp, np.linspace(0, 1, len(window.lut)), window.lut)


def enumerate_stored_values(dtype: np.dtype) -> Array:
    """Return every value of an 8- or 16-bit integer `dtype`, ordered by bit pattern."""
    return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)


def build_display_lut(
    mammogram: Mammogram, window: VoiWindow | None = None, *, invert: bool = False
) -> Array:
    """Return the uint8 gray level of each stored bit pattern. Padding is black, even if inverted.

    `window` defaults to the image's first window.
    """
    grayscale = mammogram.grayscale
    stored = enumerate_stored_values(mammogram.pixels.dtype)
    brightness = apply_voi_window(apply_modality_transform(stored, grayscale), window or grayscale.windows[0])
    lut = np.rint(255 * (1 - brightness if grayscale.is_inverted != invert else brightness)).astype(np.uint8)
    lut[is_padding(stored, grayscale)] = 0
    return lut


def apply_default_window(mammogram: Mammogram) -> Array:
    """Return the image under its default window: uint8, tissue bright, on the stored grid."""
    pixels = mammogram.pixels
    return build_display_lut(mammogram)[pixels.view(f"u{pixels.itemsize}")]


def render_thumbnail(mammogram: Mammogram) -> Array:
    """Return `apply_default_window` of every nth row and column, about 256 to 512 pixels long."""
    step = max(1, max(mammogram.pixels.shape) // THUMBNAIL_SIZE)
    return apply_default_window(replace(mammogram, pixels=mammogram.pixels[::step, ::step]))


def render_image(mammogram: Mammogram, *, overlay_planes: bool = False) -> Array:
    """Return the uint8 image as first displayed, at full size. Non-square pixels are stretched to square."""
    pixels, aspect_ratio = apply_default_window(mammogram), mammogram.header.aspect_ratio
    for plane in mammogram.overlay_planes if overlay_planes else ():
        pixels[plane.to_image_mask(pixels.shape)] = 255
    if aspect_ratio != 1:
        pixels = cv2.resize(pixels, None, fx=max(1 / aspect_ratio, 1), fy=max(aspect_ratio, 1))
    return get_display_orientation(mammogram).apply_to_array(pixels)


def is_decreasing_transform(grayscale: GrayscaleTransform) -> bool:
    """Return whether higher stored values are displayed darker."""
    luts = (grayscale.modality_lut, grayscale.windows[0].lut)
    decreasing_lut_count = sum(bool(lut[-1] < lut[0]) for lut in luts if lut is not None)
    return bool((decreasing_lut_count + grayscale.is_inverted + (grayscale.slope < 0)) % 2)


def sample_pixels(pixels: Array, grayscale: GrayscaleTransform) -> tuple[Array, Array]:
    """Return the stored and the modality values of about 256 x 256 evenly spaced pixels, without padding."""
    sample = pixels[:: max(1, pixels.shape[0] // 256), :: max(1, pixels.shape[1] // 256)].ravel()
    sample = sample[~is_padding(sample, grayscale)]
    return sample, apply_modality_transform(sample if sample.size else pixels[0], grayscale)
