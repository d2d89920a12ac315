"""Banks of Gabor filters (Manjunath and Ma 1996), applied through the Fourier transform.

A filter passes only a small patch of the spectrum. The inverse transform of that patch alone gives the
response at every step-th pixel, for 1 / step^2 of the cost of a full convolution.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from mammoview.features.region import MaskedRegion
from mammoview.values import Array

MIN_SAMPLES = 1024
"""The sampling stride is halved until this many lattice points lie in the region."""
_KERNEL_RADIUS_SIGMAS = 5
_PASSBAND_BIN_COUNT = 31
"""The bins retained along each axis of a kernel's transform. The rest contain only truncation ripple."""
_FACTORIZATION_RANK = 9
"""A separable approximation of this rank reproduces the gains to about 1e-4."""


@dataclass(frozen=True)
class GaborBank:
    """Filters an octave apart whose half-peak contours touch, each with a gain of 1 at its own frequency."""

    frequencies: tuple[float, ...]
    """In cycles per pixel, highest first."""
    orientation_count: int

    @property
    def angles(self) -> list[float]:
        """The direction of each filter's wave, in radians counterclockwise."""
        return [
            math.pi * angle_index / self.orientation_count for angle_index in range(self.orientation_count)
        ]

    def compute_sigmas(self, frequency: float) -> tuple[float, float]:
        """Return the Gaussian envelope's sigmas in pixels, along and across the wave direction."""
        along = math.sqrt(2 * math.log(2)) / (2 * math.pi * frequency)
        return 3 * along, along / (math.tan(math.pi / (2 * self.orientation_count)) * math.sqrt(8 / 9))


class GaborResponse(NamedTuple):
    """One filter's response, sampled on a regular lattice."""

    values: Array
    """(row, column) values in gray levels. The next response may overwrite this buffer."""
    mask: Array
    """The region's mask at those points."""
    neighbor_distance: int
    """The filter's maximum stride, in units of this lattice's stride."""


def iter_gabor_responses(
    region: MaskedRegion, bank: GaborBank, *, real: bool = False
) -> Iterator[GaborResponse]:
    """Yield each filter's complex response or, with `real`, twice its real part. Angles vary fastest."""
    from scipy import fft

    min_frequency = bank.frequencies[-1]
    padding, max_stride = 3 * max(bank.compute_sigmas(min_frequency)), _get_max_stride(min_frequency)
    height, width = (
        max_stride * fft.next_fast_len(math.ceil((side + padding) / max_stride), real=True)
        for side in region.mask.shape
    )
    rows, columns = region.mask.shape
    padded = cv2.copyMakeBorder(
        region.zero_mean_pixels, 0, height - rows, 0, width - columns, cv2.BORDER_CONSTANT
    )
    spectrum = cv2.dft(padded, flags=cv2.DFT_COMPLEX_OUTPUT | cv2.DFT_SCALE).view(np.complex64)[:, :, 0]
    for frequency in bank.frequencies:
        step = _get_max_stride(frequency)
        while step > 1 and np.count_nonzero(region.mask[::step, ::step]) < MIN_SAMPLES:
            step //= 2
        inside = np.ascontiguousarray(region.mask[::step, ::step])
        filters = [
            _SpectralFilter(
                frequency * -math.sin(angle), frequency * math.cos(angle), row_gains, column_gains
            )
            for angle, row_gains, column_gains in zip(
                bank.angles,
                _interpolate_gains(bank, frequency, 0, height),
                _interpolate_gains(bank, frequency, 1, width),
                strict=True,
            )
        ]
        if real:
            lattices = _iter_real_responses(spectrum, filters, step)
        else:
            lattices = (
                fft.ifft2(spectral_filter.filter_spectrum(spectrum, step, width // step), norm="forward")
                for spectral_filter in filters
            )
        for lattice in lattices:
            yield GaborResponse(
                lattice[: len(inside), : inside.shape[1]], inside, _get_max_stride(frequency) // step
            )


def _get_max_stride(frequency: float) -> int:
    """Return the largest power of two within half a wavelength, the resolution of the response's envelope."""
    return 1 << int(math.log2(0.5 / frequency))


@cache
def _factorize_kernels(bank: GaborBank, frequency: float) -> Array:
    """Return (axis, angle, factor, bin) factors whose outer products sum to each kernel's transform."""
    from scipy import fft
    from skimage.filters import gabor_kernel

    along, across = bank.compute_sigmas(frequency)
    size = 2 * math.ceil(_KERNEL_RADIUS_SIGMAS * max(along, across)) + 1
    factors = np.zeros((2, bank.orientation_count, _FACTORIZATION_RANK, size))
    for angle_index, angle in enumerate(bank.angles):
        # scikit-image's angles are clockwise, because rows increase downward.
        kernel = gabor_kernel(frequency, -angle, sigma_x=along, sigma_y=across, n_stds=_KERNEL_RADIUS_SIGMAS)
        square = np.pad(kernel, [((size - side) // 2,) for side in kernel.shape])
        gains = fft.fft2(fft.ifftshift(square)).real
        rows, columns = (
            np.argsort(gains.max(axis=other_axis))[-_PASSBAND_BIN_COUNT:] for other_axis in (1, 0)
        )
        left, weights, right = np.linalg.svd(gains[np.ix_(rows, columns)])
        factors[0, angle_index][:, rows] = (left * weights).T[:_FACTORIZATION_RANK]
        factors[1, angle_index][:, columns] = right[:_FACTORIZATION_RANK]
    return factors


@lru_cache(maxsize=256)
def _interpolate_gains(bank: GaborBank, frequency: float, axis: int, length: int) -> Array:
    """Return one axis's (angle, factor, bin) factors, interpolated to a transform of `length` bins."""
    factors = _factorize_kernels(bank, frequency)[axis]
    oversampling = math.ceil(factors.shape[-1] / length)
    oversampled = np.fft.irfft(np.fft.rfft(factors, norm="forward"), oversampling * length, norm="forward")
    return oversampled[:, :, ::oversampling].astype(np.float32)


class _SpectralFilter(NamedTuple):
    row_frequency: float
    column_frequency: float
    """With `row_frequency`, the center frequency in cycles per pixel."""
    row_factors: Array
    column_factors: Array
    """With `row_factors`, the (factor, bin) arrays whose product is the gain at each bin of a spectrum."""

    def to_conjugate(self) -> _SpectralFilter:
        """Return the filter with the complex conjugate kernel."""
        mirrored = (
            np.concatenate([factors[:, :1], factors[:, :0:-1]], axis=1)
            for factors in (self.row_factors, self.column_factors)
        )
        return _SpectralFilter(-self.row_frequency, -self.column_frequency, *mirrored)

    def filter_spectrum(self, spectrum: Array, step: int, width: int) -> Array:
        """Return the first `width` columns of the subsampled response's complex spectrum."""
        rows = _find_nearest_bins(self.row_frequency, len(spectrum), step, len(spectrum) // step)
        columns = _find_nearest_bins(self.column_frequency, spectrum.shape[1], step, width)
        row_gains = np.concatenate([self.row_factors[:, bins] for _, bins in rows], axis=1)
        column_gains = np.concatenate([self.column_factors[:, bins] for _, bins in columns], axis=1)
        # A gain for the real part and one for the imaginary.
        interleaved = row_gains.T @ column_gains.repeat(2, axis=1)
        patch = interleaved.view(np.complex64)
        for (patch_rows, row_bins), (patch_columns, column_bins) in product(rows, columns):
            block = patch[patch_rows, patch_columns].view(np.float32)
            cv2.multiply(block, spectrum[row_bins, column_bins].view(np.float32), block)
        return patch


def _find_nearest_bins(center: float, length: int, step: int, count: int) -> list[tuple[slice, slice]]:
    """Return the `length / step` bins nearest `center`, as slices of the short and the full transform.

    Only the first `count` bins of the short transform are included.
    """
    size = length // step
    period_index, wrap = divmod(round(center * length) - size // 2, size)
    runs = [
        (0, min(wrap, count), (period_index + 1) % step * size),
        (wrap, count, period_index % step * size),
    ]
    return [(slice(low, high), slice(low + shift, high + shift)) for low, high, shift in runs if low < high]


def _iter_real_responses(spectrum: Array, filters: list[_SpectralFilter], step: int) -> Iterator[Array]:
    """Yield the sum of each filter's response and its conjugate's, computed from half of the spectrum."""
    height, width = (side // step for side in spectrum.shape)
    half_width = width // 2 + 1
    # The buffers are reused, because allocating them takes longer than filling them.
    interleaved, response = (
        np.empty((height, 2 * half_width), np.float32),
        np.empty((height, width), np.float32),
    )
    patch = interleaved.view(np.complex64)
    for spectral_filter in filters:
        conjugate = spectral_filter.to_conjugate()
        if step == 1:
            column_gains = np.vstack([spectral_filter.column_factors, conjugate.column_factors])[
                :, :half_width
            ].repeat(2, axis=1)
            np.matmul(
                np.vstack([spectral_filter.row_factors, conjugate.row_factors]).T,
                column_gains,
                out=interleaved,
            )
            cv2.multiply(interleaved, spectrum[:, :half_width].view(np.float32), interleaved)
        else:
            np.add(
                spectral_filter.filter_spectrum(spectrum, step, half_width),
                conjugate.filter_spectrum(spectrum, step, half_width),
                out=patch,
            )
        # OpenCV's real transform is three times as fast as SciPy's. It requires the self-conjugate columns
        # (the first, and the Nyquist column of an even width) packed as real numbers.
        for column, packed in ((0, 1), (half_width - 1, width))[: 2 - width % 2]:
            column_values = patch[: height // 2 + 1, column].copy().view(np.float32)
            interleaved[0, packed], interleaved[1:, packed] = column_values[0], column_values[2 : height + 1]
        yield cv2.idft(interleaved[:, 1 : width + 1], response, cv2.DFT_REAL_OUTPUT)
