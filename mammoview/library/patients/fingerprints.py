"""Recognizing a library image in a copy that was compressed, mirrored, rotated, resized, trimmed or padded.

Images are compared in a frame given by the centroid and standard deviations of the breast mask, so neither
the margins nor the scale matter. A fingerprint, the sign of a coarse band-pass image in that frame, only
shortlists cases. The correlation of the fine texture, after affine registration, decides.
"""

from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

from mammoview.values import Array, Mask
from mammoview.values.geometry import Orientation
from mammoview.values.segmentation import Anatomy

VERSION_PREFIX = bytes([0, 255])
"""Distinct from the first two bytes of an unversioned fingerprint, which are each at most 80."""
_CELL_COUNT = 16
"""The number of cells along each side of a fingerprint."""
FINGERPRINT_BYTES = len(VERSION_PREFIX) + _CELL_COUNT**2 // 8
EMPTY = VERSION_PREFIX.ljust(FINGERPRINT_BYTES, b"\0")
"""The fingerprint of a case whose pixels cannot be read, or of a crop, which has no breast."""

_FRAME_SIDE = 192
"""Pixels along each side of the normalized frame, about 0.6 by 1 mm each."""
_FRAME_HALF_WIDTH = 2.2
"""In standard deviations of the breast mask."""
_CELL_SIDE = 8
_MARGIN = (_FRAME_SIDE - _CELL_COUNT * _CELL_SIDE) // 2
_OFFSETS = ((0, 0), (-5, 0), (5, 0), (0, -5), (0, 5))
"""Row and column shifts at which a query is sampled, since its mask differs a little from the case's."""
# On 249 copies of 50 real images, the median distance was 4 bits and the largest 66.
_MAX_HAMMING_DISTANCE = 72
_MAX_SHORTLIST_LENGTH = 4
_MIN_COARSE_CORRELATION = 0.5
# Those copies gave 0.35 or more, and other images less than 0.05.
_MIN_CORRELATION = 0.2
_MIN_OVERLAP_PIXELS = 1000
_ECC_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-3)
_ALL_ORIENTATIONS = tuple(Orientation(*flags) for flags in product((False, True), repeat=3))


class NormalizedBreast:
    """A breast resampled to `_FRAME_SIDE` pixels a side: float32 `pixels`, and a float32 0-or-1 `mask`."""

    def __init__(self, pixels: Array, breast: Mask) -> None:
        moments = cv2.moments(np.ascontiguousarray(breast).view(np.uint8), binaryImage=True)
        area = max(moments["m00"], 1)
        center = np.array([moments["m10"], moments["m01"]]) / area
        deviations = np.sqrt(np.array([moments["mu20"], moments["mu02"]]) / area + 1)
        steps = 2 * _FRAME_HALF_WIDTH * deviations / _FRAME_SIDE
        matrix = np.column_stack([np.diag(steps), center - steps * (_FRAME_SIDE - 1) / 2])
        antialiased = cv2.GaussianBlur(
            pixels.astype(np.float32), (0, 0), sigmaX=steps[0] / 2, sigmaY=steps[1] / 2
        )
        self.pixels = _warp_to_frame(antialiased, matrix)
        coverage = _warp_to_frame(breast.astype(np.float32), matrix)
        # Eroded, because a library blanks what lies outside the breast and a copy need not.
        self.mask = cv2.erode((coverage > 0.99).astype(np.float32), np.ones((5, 5), np.uint8))

    def compute_band_pass(self, sigma: float) -> Array:
        """Return the difference of Gaussians at `sigma` and twice that, within the mask and zero outside."""
        narrow, wide = (
            cv2.GaussianBlur(self.pixels * self.mask, (0, 0), kernel_sigma)
            / np.maximum(cv2.GaussianBlur(self.mask, (0, 0), kernel_sigma), 1e-3)
            for kernel_sigma in (sigma, 2 * sigma)
        )
        band = (narrow - wide) * self.mask
        # Compressed, so that a marker or an overlay that two images share cannot outweigh the tissue.
        scale = np.median(np.abs(band[self.mask > 0])) if self.mask.any() else 0
        return np.asarray(np.tanh(band / max(2 * scale, 1e-3)), np.float32)


def compute_fingerprint(anatomy: Anatomy) -> bytes:
    """Return `FINGERPRINT_BYTES` bytes: `VERSION_PREFIX`, then one bit for each cell."""
    if anatomy.extent == "crop":
        return EMPTY
    band = NormalizedBreast(anatomy.pixels, anatomy.breast).compute_band_pass(_CELL_SIDE / 2)
    return bytes(VERSION_PREFIX + _pack_cell_signs(band, 0, 0).tobytes())


class FingerprintIndex:
    """A linear-scan index of fingerprints, searched by Hamming distance."""

    def __init__(self, fingerprints: Sequence[bytes]) -> None:
        table = np.frombuffer(b"".join(fingerprints), np.uint8).reshape(-1, FINGERPRINT_BYTES)[
            :, len(VERSION_PREFIX) :
        ]
        self._hash_words = np.ascontiguousarray(np.ascontiguousarray(table).view(np.uint64).T)
        self._is_nonempty = table.any(axis=1)

    def find_candidates(self, query: NormalizedBreast) -> list[tuple[int, Orientation]]:
        """Return the indices of the nearest fingerprints, each with the matching orientation of `query`."""
        band = query.compute_band_pass(_CELL_SIDE / 2)
        candidates = []
        for orientation in _ALL_ORIENTATIONS:
            distances = np.min(
                [
                    self._count_differing_bits(_pack_cell_signs(orientation.apply_to_array(band), *offset))
                    for offset in _OFFSETS
                ],
                0,
            )
            near = np.flatnonzero((distances <= _MAX_HAMMING_DISTANCE) & self._is_nonempty)
            nearest = near[np.argsort(distances[near])[:_MAX_SHORTLIST_LENGTH]]
            candidates += [(distances[index], int(index), orientation) for index in nearest]
        candidates.sort(key=lambda candidate: candidate[:2])
        return [(index, orientation) for _, index, orientation in candidates[:_MAX_SHORTLIST_LENGTH]]

    def _count_differing_bits(self, bits: Array) -> Array:
        distances = np.zeros(self._hash_words.shape[1], np.uint16)
        for word, stored_words in zip(bits.view(np.uint64), self._hash_words, strict=True):
            distances += np.bitwise_count(stored_words ^ word)
        return distances


def is_duplicate_image(query: NormalizedBreast, orientation: Orientation, anatomy: Anatomy) -> bool:
    """Return whether `query`, after `orientation`, shows the same exposure as `anatomy`."""
    return correlate_texture(query, orientation, anatomy) >= _MIN_CORRELATION


def correlate_texture(query: NormalizedBreast, orientation: Orientation, anatomy: Anatomy) -> float:
    """Return the correlation of the fine texture after affine registration: near 0 unless one is a copy."""
    stored = NormalizedBreast(anatomy.pixels, anatomy.breast)
    matrix: Array = np.eye(2, 3, dtype=np.float32)
    for sigma, step in ((4, 2), (2, 1)):
        fixed, moving = (
            np.ascontiguousarray(band[::step, ::step])
            for band in (
                stored.compute_band_pass(sigma),
                orientation.apply_to_array(query.compute_band_pass(sigma)),
            )
        )
        try:
            correlation, matrix = cv2.findTransformECC(
                fixed, moving, matrix, cv2.MOTION_AFFINE, _ECC_CRITERIA
            )
        except cv2.error:  # OpenCV's way of reporting that the registration diverged.
            return 0.0
        if correlation < _MIN_COARSE_CORRELATION:
            return 0.0
        matrix[:, 2] *= step
    overlap = _warp_to_frame(orientation.apply_to_array(query.mask), matrix) * stored.mask > 0.99
    if overlap.sum() < _MIN_OVERLAP_PIXELS:
        return 0.0
    registered = _warp_to_frame(orientation.apply_to_array(query.pixels), matrix)
    first, second = (cv2.Laplacian(image, cv2.CV_32F)[overlap] for image in (registered, stored.pixels))
    return _correlate_signs(first, second)


def find_relative_orientation(old: Anatomy, new: Anatomy) -> Orientation:
    """Return the flip or quarter turn that maps an earlier version of an image onto a later one."""
    old_band, new_band = (
        NormalizedBreast(anatomy.pixels, anatomy.breast).compute_band_pass(2) for anatomy in (old, new)
    )
    return max(
        _ALL_ORIENTATIONS,
        key=lambda orientation: abs(_correlate_signs(orientation.apply_to_array(old_band), new_band)),
    )


def _correlate_signs(first: Array, second: Array) -> float:
    return float(np.mean(np.sign(first) * np.sign(second)))


def _warp_to_frame(image: Array, matrix: Array) -> Array:
    """Resample `image`; the (2, 3) `matrix` maps the frame's (x, y) to its coordinates."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(np.ascontiguousarray(image), matrix, (_FRAME_SIDE, _FRAME_SIDE), flags=flags)


def _pack_cell_signs(band: Array, row_offset: int, column_offset: int) -> Array:
    """Return the packed signs of the cell means of the frame's central part."""
    side = _CELL_COUNT * _CELL_SIDE
    window = band[_MARGIN + row_offset :, _MARGIN + column_offset :][:side, :side]
    return np.packbits(window.reshape(_CELL_COUNT, _CELL_SIDE, _CELL_COUNT, _CELL_SIDE).sum(axis=(1, 3)) > 0)
