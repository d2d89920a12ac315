"""Three-level wavelet transforms, described by moments or by generalised Gaussian fits."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided

from mammoview.features import generalized_gaussian
from mammoview.features.region import FeatureFamily, MaskedRegion
from mammoview.values import Array

DECOMPOSITION_LEVELS = 3
HISTOGRAM_BINS = 32
_DETAIL_BAND_NAMES = tuple(
    f"level{level}_{direction}"
    for level in range(1, DECOMPOSITION_LEVELS + 1)
    for direction in ("horizontal", "vertical", "diagonal")
)


@lru_cache(maxsize=4)
def _get_decomposition_filters(wavelet: str) -> Array:
    """Return the (2, taps) low-pass and high-pass filters, reversed for correlation."""
    import pywt

    return np.array(pywt.Wavelet(wavelet).filter_bank[:2], np.float32)[:, ::-1].copy()


def _decompose_rows(image: Array, filters: Array) -> Array:
    """Return the (2, rows / 2, columns) low-pass and high-pass bands along axis 0, with zero padding.

    Uses one matrix product over overlapping rows, where PyWavelets loops over columns.
    """
    taps = filters.shape[1]
    height = (len(image) + 1) // 2
    top_padding = taps - 2 - (taps - 2) // 4 * 2
    padded = cv2.copyMakeBorder(image, top_padding, taps - top_padding, 0, 0, cv2.BORDER_CONSTANT)
    row_stride, column_stride = padded.strides
    windows = as_strided(
        padded, (height, taps, image.shape[1]), (2 * row_stride, row_stride, column_stride), writeable=False
    )
    return (filters @ windows).transpose(1, 0, 2)


def decompose_with_pywt(image: Array, wavelet: str) -> list[Array]:
    """Return the approximation and three detail bands, each half the image's size, with zero padding."""
    import pywt

    approximation, details = pywt.dwt2(image, wavelet, mode="zero")
    offset = (pywt.Wavelet(wavelet).dec_len - 2) // 4
    crop = tuple(slice(offset, offset + (side + 1) // 2) for side in image.shape)
    return [band[crop] for band in (approximation, *details)]


def decompose_with_matmul(image: Array, wavelet: str) -> list[Array]:
    """Return the same bands as `decompose_with_pywt` in a third of the time, for whole breasts."""
    filters = _get_decomposition_filters(wavelet)
    low, high = (_decompose_rows(cv2.transpose(half), filters) for half in _decompose_rows(image, filters))
    return [cv2.transpose(band) for band in (low[0], high[0], low[1], high[1])]


def iter_sub_bands(
    region: MaskedRegion, wavelet: str, decompose: Callable[[Array, str], list[Array]]
) -> Iterator[Array]:
    """Yield the region's coefficients in nine detail bands, finest first, then the approximation.

    The unit is gray levels times 2 per level (Mallat 1989). A coefficient is included if its block of pixels
    touches the region.
    """
    image, inside = region.zero_mean_pixels, region.mask
    for _ in range(DECOMPOSITION_LEVELS):
        image, *details = decompose(image, wavelet)
        inside = np.ascontiguousarray(cv2.dilate(inside, np.ones((2, 2), np.uint8), anchor=(0, 0))[::2, ::2])
        yield from (band[inside.view(bool)] for band in details)
    yield image[inside.view(bool)] + region.mean * 2**DECOMPOSITION_LEVELS


def _compute_coiflet_moments(region: MaskedRegion) -> Array:
    """Return the mean and standard deviation of each band's coefficients and of their magnitudes."""
    bands = iter_sub_bands(region, "coif1", decompose_with_pywt)
    return np.ravel([cv2.meanStdDev(values) for band in bands for values in (band, np.abs(band))])


def _fit_detail_bands(region: MaskedRegion, wavelet: str) -> tuple[Array, Array]:
    """Return each detail band's fitted scale and shape, and the approximation in gray levels."""
    *details, approximation = iter_sub_bands(region, wavelet, decompose_with_matmul)
    return np.ravel(
        [generalized_gaussian.fit_generalized_gaussian(band) for band in details]
    ), approximation / 2**DECOMPOSITION_LEVELS


def _compute_cdf_features(region: MaskedRegion) -> Array:
    fits, gray = _fit_detail_bands(region, "bior4.4")
    bins = np.clip(gray * (HISTOGRAM_BINS / 256), 0, HISTOGRAM_BINS - 1).astype(int)
    return np.concatenate([fits, np.bincount(bins, minlength=HISTOGRAM_BINS) / len(bins)])


def _build_name_groups(prefix: str, bands: tuple[str, ...], *statistics: str) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(f"{prefix}_{band}_{name}" for name in statistics) for band in bands)


COIFLET = FeatureFamily(
    "coiflet",
    _build_name_groups(
        "coiflet",
        (*_DETAIL_BAND_NAMES, "approximation"),
        "mean",
        "deviation",
        "absolute_mean",
        "absolute_deviation",
    ),
    _compute_coiflet_moments,
)
DAUBECHIES = FeatureFamily(
    "daubechies",
    _build_name_groups("daubechies", _DETAIL_BAND_NAMES, "scale", "shape"),
    lambda region: _fit_detail_bands(region, "db2")[0],
)
CDF = FeatureFamily(
    "cdf",
    _build_name_groups("cdf", _DETAIL_BAND_NAMES, "scale", "shape")
    + _build_name_groups("cdf", ("approximation",), *(f"bin{index}" for index in range(HISTOGRAM_BINS))),
    _compute_cdf_features,
)
