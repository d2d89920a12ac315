"""Propose mass and calcification cluster candidates, each with hand-crafted measurements.

No labels are used. The list favors recall, and `CandidateScorer` ranks it. Contrasts are relative to the
breast's, so they are comparable across scanners.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from mammoview.models.dinov2.frame import Frame
from mammoview.models.suppression import suppress_non_maxima
from mammoview.values import WORKING_SPACING_MM, Array, Mask

_MAX_BLOB_COUNT, _MAX_CLUSTER_COUNT = 70, 10
_COARSE_FACTOR = 4
"""Masses are measured on a grid of 0.8 mm."""
_SIGMAS = (1.8, 2.9, 4.6, 7.4, 11.8, 19.0)
"""Gaussian sigmas in coarse pixels, each 1.6 times the previous."""
_RING_RADII_PX = np.array([2, 2.8, 3.6, 4.5, 5.5, 6.7, 8, 9.6, 11.5, 13.5, 16, 19, 22]) / WORKING_SPACING_MM
_ANGLES = np.arange(32)[:, None] * np.pi / 16
_BLOB_BAND_COUNT = 4
"""Blobs are detected in this many of the finest differences of Gaussians."""
_MIN_BLOB_DISTANCE_MM = 4.4
_MIN_DEPTH_MM = 3
"""The minimum distance of a candidate from the skin."""
_BLOB_WINDOW, _CLUSTER_WINDOW, _CALCIFICATION_WINDOW = 5, 9, 5
"""The side, in pixels, of the square in which a peak is the maximum."""
_CALCIFICATION_SIGMA, _NOISE_SIGMAS = 0.9, (0.7, 2)
"""Sigmas in working pixels: of a calcification, and of the band in which noise is measured."""
_MIN_CALCIFICATION_STRENGTH = 0.5
"""Curvature divided by local noise."""
_CALCIFICATION_GRADES = ((0.5, 1.5), (1.2, 2.2), (2, 4))
"""For faint, clear and strong calcifications, the strengths over which a vote rises from 0 to 1.

The scale runs from the breast's 90th percentile of strengths (0) to its 99th (1).
"""
_CLUSTER_SIGMAS = (3.5, 8)
"""The sigmas, in coarse pixels, of the Gaussians under which calcifications are counted."""
_SKIN_DECAYS_MM, _PECTORAL_DECAY_MM, _CHEST_WALL_DECAY_MM, _END_DECAY_FRACTION = (8, 25), 5, 6, 1 / 8
"""The distance over which each proximity falls by a factor of e."""
_COARSE_MM = _COARSE_FACTOR * WORKING_SPACING_MM


@dataclass(frozen=True, eq=False)
class Candidates:
    """Candidate locations in a `Frame`, with their measurements."""

    circles: Array
    """(candidates, 3): x, y and radius in frame pixels."""
    measurements: Array
    """(candidates, 42)."""

    def filter_by_mask(self, mask: Mask) -> Candidates:
        """Return the candidates whose center lies on `mask`, which has the frame's shape."""
        x, y = self.circles[:, :2].astype(int).T
        return Candidates(self.circles[mask[y, x]], self.measurements[mask[y, x]])


def find_candidates(frame: Frame) -> Candidates:
    """Return up to 70 difference-of-Gaussians blobs and 10 calcification clusters, and at least 1 in all."""
    scale_space = _ScaleSpace(frame)
    clusters = _count_calcifications(frame, scale_space)
    blobs = np.vstack(
        [
            _find_peaks(band / band_scale, scale_space.interior, _BLOB_WINDOW)
            for band, band_scale in zip(
                scale_space.bands[:_BLOB_BAND_COUNT], scale_space.band_scales, strict=False
            )
        ]
    )
    blobs = blobs[
        suppress_non_maxima(blobs[:, :2], blobs[:, 2], _MAX_BLOB_COUNT, _MIN_BLOB_DISTANCE_MM / _COARSE_MM)
    ]
    calcifications = _find_peaks(
        clusters[0] / 2 + clusters[2], scale_space.interior & (clusters[0] > 0), _CLUSTER_WINDOW
    )
    calcifications = calcifications[np.argsort(-calcifications[:, 2], kind="stable")[:_MAX_CLUSTER_COUNT]]
    points = np.vstack([blobs, calcifications])[:, :2]
    if not len(points):
        points = np.argwhere(scale_space.interior)[:1, ::-1].astype(np.float32)
    radii, radial_measurements = _measure_radial_profile(scale_space, points)
    bands = np.column_stack(
        [
            _sample_image(band, points) / band_scale
            for band, band_scale in zip(scale_space.bands, scale_space.band_scales, strict=True)
        ]
    )
    roundness = [
        _sample_image(_compute_roundness(level), points) * scale**2 / band_scale
        for level, scale, band_scale in zip(
            scale_space.levels[:_BLOB_BAND_COUNT], _SIGMAS, scale_space.band_scales, strict=False
        )
    ]
    measurements = np.column_stack(
        [
            np.arange(len(points)) >= len(blobs),
            *(np.sqrt(np.maximum(_sample_image(cluster, points), 0)) for cluster in clusters),
            bands,
            bands.max(axis=1),
            *roundness,
            _measure_position(frame, scale_space, points),
            radial_measurements,
        ]
    )
    centers = np.minimum(
        points * _COARSE_FACTOR + _COARSE_FACTOR // 2, np.array(frame.pixels.shape[::-1]) - 1
    )
    return Candidates(np.column_stack([centers, radii]), measurements)


def is_cluster(measurements: Array) -> Mask:
    """Return a mask of the candidates that were detected as calcification clusters, not as blobs."""
    return measurements[:, 0] > 0


def compute_calcification_density(measurements: Array) -> Array:
    """Return each candidate's calcification density within about 3 mm.

    It is the sum of the square roots of the faint and the clear count.
    """
    return measurements[:, 1] + measurements[:, 3]


class _ScaleSpace:
    """A Gaussian scale space on the coarse grid. Only tissue is smoothed, so its edges cause no blobs."""

    def __init__(self, frame: Frame) -> None:
        self.pixels = _pad_image(frame.pixels)
        self.coarse_pixels = _downsample_image(self.pixels, _COARSE_FACTOR)
        tissue_fraction = _downsample_image(_pad_image(frame.tissue), _COARSE_FACTOR)
        self.inside = (tissue_fraction >= tissue_fraction.max() - 0.01).astype(np.float32)
        self.depth_mm = _compute_distance_mm(
            _downsample_image(_pad_image(frame.breast), _COARSE_FACTOR) > 0.5
        )
        self.interior = (self.inside > 0) & (
            self.depth_mm >= min(_MIN_DEPTH_MM, self.depth_mm[self.inside > 0].max())
        )
        self.levels = [self.smooth_tissue(self.coarse_pixels, scale) for scale in _SIGMAS]
        self.bands = [fine - coarse for fine, coarse in zip(self.levels, self.levels[1:], strict=False)]
        self.band_scales = [float(np.abs(band[self.interior]).mean()) + 0.1 for band in self.bands]

    def smooth_tissue(self, image: Array, scale: float) -> Array:
        """Return the normalized convolution of `image` over tissue with a Gaussian of sigma `scale`."""
        return _blur_image(image * self.inside, scale) / (_blur_image(self.inside, scale) + 1e-4)


def _count_calcifications(frame: Frame, scale_space: _ScaleSpace) -> list[Array]:
    """Return 6 coarse maps: faint, clear and strong counts, each within about 3 and 6 mm."""
    size = scale_space.pixels.shape[::-1]
    bandpass = np.abs(
        _blur_image(scale_space.pixels, _NOISE_SIGMAS[0]) - _blur_image(scale_space.pixels, _NOISE_SIGMAS[1])
    )
    noise = scale_space.smooth_tissue(_downsample_image(bandpass, _COARSE_FACTOR), 4) + 0.05
    strength = _compute_roundness(_blur_image(scale_space.pixels, _CALCIFICATION_SIGMA)) / cv2.resize(
        noise, size
    )
    interior = cv2.resize(scale_space.interior.view(np.uint8), size, interpolation=cv2.INTER_NEAREST).view(
        bool
    )
    calcifications = _find_peaks(
        strength, interior & (strength > _MIN_CALCIFICATION_STRENGTH), _CALCIFICATION_WINDOW
    )
    percentile_90, percentile_99 = (
        np.percentile(calcifications[:, 2], [90, 99]) if len(calcifications) else (0, 1)
    )
    excess = (calcifications[:, 2] - percentile_90) / (percentile_99 - percentile_90 + 1e-6)
    columns, rows = (calcifications[:, :2] // _COARSE_FACTOR).astype(int).T
    counts = []
    for low, high in _CALCIFICATION_GRADES:
        votes = np.zeros_like(scale_space.coarse_pixels)
        np.add.at(votes, (rows, columns), np.clip((excess - low) / (high - low), 0, 1).astype(np.float32))
        counts += [_blur_image(votes, scale) * 2 * np.pi * scale**2 for scale in _CLUSTER_SIGMAS]
    return counts


def _measure_position(frame: Frame, scale_space: _ScaleSpace, points: Array) -> Array:
    """Return each point's intensity rank and its proximity to skin, pectoral, chest wall and ends."""
    grayscale = np.sort(scale_space.levels[0][scale_space.interior])
    rank = np.searchsorted(grayscale, _sample_image(scale_space.levels[0], points)) / len(grayscale)
    skin = _sample_image(scale_space.depth_mm, points)
    pectoral = _sample_image(
        _compute_distance_mm(
            _downsample_image(_pad_image(frame.breast & ~frame.tissue), _COARSE_FACTOR) < 0.5
        ),
        points,
    )
    relative_y = points[:, 1] / len(scale_space.coarse_pixels)
    distances = [
        *(skin / decay for decay in _SKIN_DECAYS_MM),
        pectoral / _PECTORAL_DECAY_MM,
        points[:, 0] * _COARSE_MM / _CHEST_WALL_DECAY_MM,
        *(end / _END_DECAY_FRACTION for end in (relative_y, 1 - relative_y)),
    ]
    proximities = np.exp(-np.array(distances))
    return np.column_stack([rank, rank**6, *proximities])


def _measure_radial_profile(scale_space: _ScaleSpace, points: Array) -> tuple[Array, Array]:
    """Return each point's estimated radius, and its gradient and contrast measurements on rings."""
    cosine, sine = np.cos(_ANGLES), np.sin(_ANGLES)
    polar = (
        points[:, None, None]
        + np.stack([cosine * _RING_RADII_PX, sine * _RING_RADII_PX], axis=-1) / _COARSE_FACTOR
    )
    inside = _sample_image(scale_space.inside, polar)
    band_scale = float(np.mean(scale_space.band_scales[:3]))
    flattened = (
        _blur_image((scale_space.coarse_pixels - scale_space.levels[-1]) * scale_space.inside, 1) / band_scale
    )
    dx, dy = (
        _sample_image(cv2.Sobel(flattened, cv2.CV_32F, *order) / 8, polar) for order in ((1, 0), (0, 1))
    )
    slope = -(dx * cosine + dy * sine) * inside
    # The iris filter of Kobatake and Hashimoto 1999: how well gradients point at the center.
    convergence = slope / (np.hypot(dx, dy) + 0.02)
    by_ring = _smooth_rings(convergence.mean(axis=1))
    cumulative_convergence = np.cumsum(convergence, axis=2)[..., 3:] / np.arange(4, len(_RING_RADII_PX) + 1)
    edges = _smooth_rings(slope).max(axis=2)
    # A mass is brighter than its surroundings in nearly every direction; a ridge is not.
    min_drop = np.percentile(
        _sample_image(flattened, points)[:, None, None] - _sample_image(flattened, polar), 12, axis=1
    )
    measurements = [
        by_ring[:, ::2],
        by_ring.max(axis=1),
        _smooth_rings(slope.mean(axis=1)).max(axis=1),
        cumulative_convergence.max(axis=2).mean(axis=1),
        cumulative_convergence.mean(axis=1).max(axis=1),
        np.sqrt(np.maximum(edges, 0)).mean(axis=1),
        np.percentile(edges, 25, axis=1),
        np.arcsinh(min_drop[:, 3::3]),
        np.arcsinh(min_drop.max(axis=1)),
    ]
    radii = _RING_RADII_PX[_smooth_rings(np.clip(slope, -0.5, 0.5).mean(axis=1)).argmax(axis=1) + 1]
    return radii, np.column_stack(measurements)


def _compute_hessian(image: Array) -> tuple[Array, Array, Array]:
    """Return the mean of the Hessian's eigenvalues and the two components of its anisotropy."""
    xx, yy = (cv2.Sobel(image, cv2.CV_32F, *order, ksize=1, scale=0.5) for order in ((2, 0), (0, 2)))
    return xx + yy, xx - yy, cv2.Sobel(image, cv2.CV_32F, 1, 1, scale=0.25)


def _compute_roundness(image: Array) -> Array:
    """Return the weaker principal curvature, which is high on a bright dot and low on a line."""
    mean, along, across = _compute_hessian(image)
    return -mean - np.sqrt(along * along + across * across)


def _find_peaks(image: Array, allowed: Mask, size: int) -> Array:
    """Return (peaks, 3): the x, y and value of each local maximum on `allowed`."""
    indices = np.flatnonzero((image == cv2.dilate(image, np.ones((size, size), np.uint8))) & allowed)
    rows, columns = np.divmod(indices, image.shape[1])
    return np.column_stack([columns, rows, image[rows, columns]]).astype(np.float32)


def _sample_image(image: Array, points: Array) -> Array:
    """Return `image` interpolated bilinearly at (n, ..., 2) `points`."""
    indices = points.reshape(len(points), -1, 2).astype(np.float32)
    samples = cv2.remap(image, indices, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return samples.reshape(points.shape[:-1])


def _smooth_rings(by_ring: Array) -> Array:
    """Return the moving average of 3 adjacent rings along the last axis."""
    return (by_ring[..., :-2] + by_ring[..., 1:-1] + by_ring[..., 2:]) / 3


def _pad_image(image: Array) -> Array:
    """Return `image` as float32, padded to a multiple of `_COARSE_FACTOR`."""
    pad_widths = (-side % _COARSE_FACTOR for side in image.shape)
    return np.pad(image, [(0, pad_width) for pad_width in pad_widths], mode="edge").astype(np.float32)


def _downsample_image(image: Array, factor: int) -> Array:
    return cv2.resize(image, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def _blur_image(image: Array, scale: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), scale)


def _compute_distance_mm(mask: Mask) -> Array:
    """Return each coarse pixel's distance from the nearest one outside `mask`, up to 200 mm."""
    pixels = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3)
    return np.minimum(pixels, 250) * _COARSE_MM
