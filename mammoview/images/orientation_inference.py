"""Estimate the standard orientation from the pixels, for an image with laterality but no orientation."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from mammoview.images.grayscale import render_thumbnail
from mammoview.values import Array, Mask
from mammoview.values.geometry import Orientation
from mammoview.values.image import ImageHeader, ImageWarning, Laterality, Mammogram
from mammoview.values.segmentation import ChestWall

OBLIQUE_VIEWS = {"MLO", "LMO"}
_THUMBNAIL_SIZE = 64
# The darkest tissue, as a fraction of the intensity range from air to the densest tissue.
_TISSUE_THRESHOLD = 0.1
# Most files are stored upright, so a rotation or flip needs a clear margin. Each margin is in the units of
# the score that it is compared with.
_QUARTER_TURN_MARGIN = 0.2
_UPSIDE_DOWN_MARGIN = 0.4
_MIN_CHEST_WALL_SCORE = 0.3
# Gray levels by which lossy compression raises uniform air.
_AIR_TOLERANCE = 1
# A silhouette that fills more of its bounding box is a scanned film's fog.
_MAX_SILHOUETTE_FILL = 0.92


def is_orientation_unknown(header: ImageHeader) -> bool:
    """Return whether the orientation must be inferred: a breast image with laterality but no orientation."""
    shows_breast = header.extent == "image" and header.view != "SPECIMEN"
    return shows_breast and header.side is not None and not header.has_orientation


def infer_orientation(mammogram: Mammogram) -> Mammogram:
    """Return `mammogram` in the standard orientation, estimated from its pixels if the header has none."""
    if not is_orientation_unknown(mammogram.header):
        return mammogram
    return orient_by_thumbnail(mammogram, render_thumbnail(mammogram))


def orient_by_thumbnail(mammogram: Mammogram, thumbnail: Array) -> Mammogram:
    """Return `mammogram` with the chest wall on its standard side and any pectoral muscle at the top.

    `thumbnail` is the result of `render_thumbnail` for this frame or another frame of the same stack.
    """
    header = mammogram.header
    orientation = estimate_display_orientation(mammogram.orientation.apply_to_array(thumbnail), header)
    if orientation == Orientation():
        return mammogram
    orientation = mammogram.orientation.compose_with(orientation)
    warnings = tuple(
        warning for warning in header.warnings if warning is not ImageWarning.ORIENTATION_ASSUMED
    )
    header = replace(
        header,
        warnings=warnings if orientation == Orientation() else (*warnings, ImageWarning.ORIENTATION_ASSUMED),
    )
    return replace(mammogram, header=header, orientation=orientation)


def set_side_and_view(mammogram: Mammogram, side: Laterality | None, view: str | None) -> Mammogram:
    """Return `mammogram` relabeled and reoriented accordingly. Stored coordinates and the digest are
    unchanged.
    """
    header = mammogram.header
    if (side, view) == (header.side, header.view):
        return mammogram
    if side != header.side:
        # The stated orientation applied to the other laterality.
        header = replace(header, has_orientation=False, mirrored=False)
    return infer_orientation(replace(mammogram, header=replace(header, side=side, view=view)))


def estimate_display_orientation(pixels: Array, header: ImageHeader) -> Orientation:
    """Return the mapping from an 8-bit thumbnail to the standard orientation for `header`'s side and view.

    A narrow window renders the fat at the chest wall nearly black, so the bright tissue alone can indicate
    the wrong edge. The silhouette of everything above air can include fog instead. Both are evaluated, and
    the smaller correction is returned.
    """
    estimates = []
    for breast in _extract_breast_images(pixels):
        resized = cv2.resize(breast, (_THUMBNAIL_SIZE, _THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA)
        estimate = _orient_chest_wall_left(resized, breast.shape[1] / breast.shape[0], header.side)
        if (
            header.view in OBLIQUE_VIEWS
            and _score_pectoral_at_top(estimate.apply_to_array(resized)) < -_UPSIDE_DOWN_MARGIN
        ):
            estimate = estimate.compose_with(Orientation(flip_rows=True))
        estimates.append(estimate.compose_with(Orientation(flip_columns=header.side == "R")))
    return min(
        estimates, key=lambda estimate: (estimate.transpose, estimate != Orientation()), default=Orientation()
    )


def find_chest_wall(pixels: Array, side: Laterality | None) -> ChestWall:
    """Return the chest wall's edge in an 8-bit thumbnail, by shape; if unclear, the usual for `side`."""
    if side is None:
        *_, breast = pixels, *_extract_breast_images(pixels)
        heights = np.count_nonzero(breast, axis=0)
        third = len(heights) // 3 + 1
        return "left" if heights[:third].sum() >= heights[-third:].sum() else "right"
    orientation = estimate_display_orientation(pixels, ImageHeader("", side=side))
    return "left" if (side == "L") != (orientation == Orientation(flip_columns=True)) else "right"


def _extract_breast_images(pixels: Array) -> Iterator[Array]:
    """Yield the bright tissue, then the silhouette of everything above air: cropped, and scaled to [0, 1]."""
    smoothed = cv2.medianBlur(np.ascontiguousarray(pixels), 5)
    air, dense = np.percentile(smoothed, (10, 99))
    if dense <= air:
        return
    intensities = np.clip((smoothed - air) / (dense - air), 0, 1).astype(np.float32)
    tissue = _find_largest_component(intensities > _TISSUE_THRESHOLD)
    if not tissue.any():
        return
    yield _crop_to_content(intensities * tissue)
    above_air = np.ascontiguousarray(pixels > air + _AIR_TOLERANCE).view(np.uint8)
    closed = cv2.morphologyEx(above_air, cv2.MORPH_CLOSE, np.ones((15, 15), np.uint8))
    silhouette = _crop_to_content(
        np.maximum(intensities, _TISSUE_THRESHOLD) * _find_largest_component(closed > 0)
    )
    if 0 < np.count_nonzero(silhouette) < _MAX_SILHOUETTE_FILL * silhouette.size:
        yield silhouette


def _find_largest_component(mask: Mask) -> Mask:
    """Return the largest connected component after opening, which removes lettering and thin borders."""
    opened = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))
    count, labels, statistics, _ = cv2.connectedComponentsWithStats(opened)
    return np.asarray(labels == 1 + (statistics[1:, cv2.CC_STAT_AREA].argmax() if count > 1 else 0))


def _crop_to_content(image: Array) -> Array:
    x, y, width, height = cv2.boundingRect((image > 0).view(np.uint8))
    return image[y : y + height, x : x + width]


def _orient_chest_wall_left(thumbnail: Array, aspect_ratio: float, side: Laterality | None) -> Orientation:
    """Return the orientation that puts the chest wall on the left of a square thumbnail.

    The chest wall is the edge that tissue fills while the opposite edge is almost empty. A flat breast also
    fills the edge where it leaves the detector, so the longer of two filled edges is preferred.
    """
    tissue, edge_width = thumbnail > _TISSUE_THRESHOLD / 2, _THUMBNAIL_SIZE // 20
    left_bias = tissue[:, :edge_width].mean() - tissue[:, -edge_width:].mean()
    top_bias = tissue[:edge_width].mean() - tissue[-edge_width:].mean()
    rotated_score, upright_score = abs(top_bias), abs(left_bias)
    if min(rotated_score, upright_score) > _MIN_CHEST_WALL_SCORE:
        rotated_score, upright_score = (
            rotated_score * min(aspect_ratio, 1),
            upright_score * min(1 / aspect_ratio, 1),
        )
    if rotated_score > upright_score + _QUARTER_TURN_MARGIN:
        # Choose the transpose that results in a pure rotation, so that lettering stays readable.
        return Orientation(
            True, flip_rows=bool(top_bias > 0) == (side == "L"), flip_columns=bool(top_bias < 0)
        )
    if abs(left_bias) < _QUARTER_TURN_MARGIN / 2:
        # A crop or spot compression view has tissue at both edges: leave it unchanged.
        return Orientation(flip_columns=side == "R")
    return Orientation(flip_columns=bool(left_bias < 0))


def _score_pectoral_at_top(thumbnail: Array) -> float:
    """Return a score that is positive if a thumbnail with its chest wall on the left is upright.

    Its three terms, each in [-1, 1], measure that the pectoral muscle brightens the top corner, the breast
    crosses the top edge, and the nipple lies below the middle.
    """
    tissue, edge_width, third = thumbnail > _TISSUE_THRESHOLD / 2, _THUMBNAIL_SIZE // 12, _THUMBNAIL_SIZE // 3
    brightness_term = thumbnail[:edge_width, :third].mean() - thumbnail[-edge_width:, :third].mean()
    width_term = tissue[:edge_width].mean() - tissue[-edge_width:].mean()
    nipple_term = np.average(
        np.linspace(-1, 1, _THUMBNAIL_SIZE), weights=tissue[:, -third:].sum(axis=1) + 1e-9
    )
    return float(brightness_term + width_term + nipple_term)
