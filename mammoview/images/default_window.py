"""Select the VOI window with which an image is first displayed, and analyzed."""

from dataclasses import replace

import numpy as np

from mammoview.images.grayscale import apply_modality_transform, apply_voi_window, sample_pixels
from mammoview.values import Array
from mammoview.values.image import GrayscaleTransform, VoiWindow

# Data that span this fraction of their bit depth are displayed with the full range.
MIN_RANGE_FRACTION = 0.5
# If the data have two bits fewer than the window assumes, brightness stays below a quarter.
MIN_PEAK_BRIGHTNESS = 0.26


def ensure_usable_window(
    grayscale: GrayscaleTransform, pixels: Array, *, bits: int = 0, zero_exposure_value: float | None = None
) -> GrayscaleTransform:
    """Return `grayscale` with an automatic window prepended if it has none or the first is unusable.

    `bits` is the stated bit depth, or 0. `zero_exposure_value` is set for raw detector counts: it is the
    modality value at zero X-ray exposure.
    """
    sample, values = sample_pixels(pixels, grayscale)
    # Without a stated bit depth, the only window is a PGM's declared range, which always fits.
    if grayscale.windows and (
        not bits
        or np.ptp(values) == 0
        or _is_usable_window(grayscale.windows[0], values, inverted=grayscale.is_inverted)
    ):
        return grayscale
    low, high = np.percentile(values, (0.1, 99.9))
    if high <= low:
        low, high = np.sort(apply_modality_transform(np.array([pixels.min(), pixels.max()]), grayscale))
    window = _window_from_range("Automatic", low, high)
    if zero_exposure_value is not None and high > low and not low <= zero_exposure_value <= high:
        # Raw detector counts fall exponentially with the thickness of tissue.
        curve = np.log((np.linspace(low, high, 4096) - zero_exposure_value) / (low - zero_exposure_value))
        window = replace(window, name="Automatic (logarithmic)", function="LUT", lut=curve / curve[-1])
    elif full_range_window := _build_full_range_window(grayscale, pixels, sample, high - low, bits):
        window = replace(full_range_window, name=window.name) if grayscale.windows else full_range_window
    return replace(grayscale, windows=(window, *grayscale.windows))


def _is_usable_window(window: VoiWindow, values: Array, *, inverted: bool) -> bool:
    """Return False if `window` shows no contrast in `values`, or was made for another bit depth."""
    brightness = apply_voi_window(values, window)
    if np.ptp(brightness) <= 1 / 255 or brightness.max() < MIN_PEAK_BRIGHTNESS:
        return False
    # In an inverted image the high values are air, which a valid window may clip.
    if inverted or 4 * window.width > np.ptp(values):
        return True
    return bool(np.mean(brightness[values > values.min() + np.ptp(values) / 10] > 0.99) < 0.95)


def _build_full_range_window(
    grayscale: GrayscaleTransform, pixels: Array, sample: Array, spread: float, bits: int
) -> VoiWindow | None:
    """Return a window over the bits in use, so that 8-bit data scaled to 16 bits keep their appearance.

    Return None if the data are signed, have a modality LUT, or span too little of that range.
    """
    if grayscale.modality_lut is not None or pixels.dtype.kind != "u":
        return None
    max_value = int(pixels.max() if grayscale.padding_range is None else sample.max(initial=0))
    bit_depth = max(bits, max_value.bit_length()) if max_value > 255 else 8
    step = int(np.gcd.reduce(sample)) if sample.size and bit_depth > 8 else 1
    scale_factors = [factor for factor in (257, 256) if step and step % factor == 0]
    if scale_factors:
        white_value = 255 * scale_factors[0]
    else:
        white_value = 2**bit_depth - min(max(step & -step, 1), 2 ** (bit_depth - 8))
        if bit_depth > 8 and spread < MIN_RANGE_FRACTION * white_value * abs(grayscale.slope):
            return None
    low, high = np.sort(apply_modality_transform(np.array([0, white_value]), grayscale))
    return _window_from_range("Full range", low, high)


def _window_from_range(name: str, low: float, high: float) -> VoiWindow:
    return VoiWindow(name, float(low + high) / 2, float(high - low) or 1.0)
