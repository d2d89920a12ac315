"""The search mask: tissue on which a candidate or a hard negative may be centered.

It excludes bright structures that are not breast tissue. They remain in the breast mask, so the user can
still select them. The private functions work on a coarse grid, with the chest wall on the left.
"""

import cv2
import numpy as np

from mammoview.segmentation.masks import (
    as_uint8,
    compute_bounding_box,
    compute_distance_transform,
    dilate_mask,
    find_outer_contours,
    open_mask,
    orient_chest_wall_left,
    paste_into_zeros,
    select_marked_components,
)
from mammoview.segmentation.pectoral.edge_tracing import blur_within_mask
from mammoview.values import WORKING_SPACING_MM, Array, Mask
from mammoview.values.segmentation import Anatomy

_DOWNSAMPLE_FACTOR = 6
_COARSE_SPACING_MM = _DOWNSAMPLE_FACTOR * WORKING_SPACING_MM
_SKIN_MARGIN_MM = 3.0
"""The skin, the nipple and skin markers lie within this distance of the air."""
_THINNING_ZONE_MM = 8.0
"""Within this distance of the air, the thickness gradient resembles a skin fold."""
_PERIPHERY_WIDTH_MM, _MIN_PERIPHERY_INTENSITY = 25.0, 0.55
"""Near the skin, pixels below this fraction of the median intensity show dust and little tissue."""
_IMAGE_EDGE_MARGIN_MM = 4.0
"""Excludes scanner flare on three sides. The chest wall side is searched, as masses do touch it."""
_FOREIGN_BODY_MARGIN_MM = 6.0
"""The margin around an implant or metal, where edges and processing artifacts resemble findings."""
_MIN_FOLD_COHERENCE, _MIN_FOLD_GRADIENT = 0.8, 0.012
"""A skin fold's gradient coherence, and its gradient as a fraction of the intensity range per mm."""
_MIN_FOLD_LENGTH_MM = 25.0


def compute_search_mask(anatomy: Anatomy) -> Mask:
    """Return a non-empty subset of `anatomy.tissue`, on the working grid."""
    tissue, box = anatomy.tissue, compute_bounding_box(anatomy.breast)
    height, width = tissue[box].shape
    size = max(width // _DOWNSAMPLE_FACTOR, 1), max(height // _DOWNSAMPLE_FACTOR, 1)

    def to_coarse_grid(array: Array, interpolation: int = cv2.INTER_NEAREST_EXACT) -> Array:
        resized = cv2.resize(array[box].view(np.uint8), size, interpolation=interpolation)
        return orient_chest_wall_left(resized, anatomy.chest_wall).view(array.dtype)

    breast, coarse_tissue = to_coarse_grid(anatomy.breast), to_coarse_grid(tissue)
    depth = _compute_skin_distance_mm(breast)
    inner = depth > _SKIN_MARGIN_MM
    edge_margin = round(_IMAGE_EDGE_MARGIN_MM / _COARSE_SPACING_MM)
    inner[:edge_margin] = inner[-edge_margin:] = inner[:, -edge_margin:] = False
    if not (inner & coarse_tissue).any():
        return tissue
    gray = to_coarse_grid(anatomy.pixels, cv2.INTER_AREA).astype(np.float32)
    low, high = np.percentile(gray[inner & coarse_tissue], (1, 99)).tolist()
    scaled = (gray - low) / max(high - low, 1)

    foreign_bodies = _detect_metal(scaled, breast, coarse_tissue)
    if anatomy.implant is not None:
        foreign_bodies |= to_coarse_grid(anatomy.implant)
    coarse_mask = inner & (
        compute_distance_transform(foreign_bodies) > _FOREIGN_BODY_MARGIN_MM / _COARSE_SPACING_MM
    )
    coarse_mask &= ~_detect_skin_folds(
        scaled, coarse_mask & coarse_tissue & (depth > _THINNING_ZONE_MM)
    ) & ~_detect_adjacent_anatomy(breast, oblique=bool(anatomy.pectoral.any()))
    coarse_mask &= (depth > _PERIPHERY_WIDTH_MM) | (
        gray > _MIN_PERIPHERY_INTENSITY * np.median(gray[inner & coarse_tissue])
    )
    reoriented = as_uint8(orient_chest_wall_left(coarse_mask, anatomy.chest_wall))
    upsampled = cv2.resize(reoriented, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    search_mask = paste_into_zeros(upsampled.view(bool), box, tissue.shape) & tissue
    return search_mask if search_mask.any() else tissue


def _compute_skin_distance_mm(breast: Mask) -> Array:
    """Return the distance to the skin. A narrow gap at the chest wall is a trimmed border, not air."""
    past_first_pixel = np.logical_or.accumulate(breast, axis=1)
    trimmed = (
        ~past_first_pixel
        & (breast.argmax(axis=1) * _COARSE_SPACING_MM < 15)[:, None]
        & past_first_pixel[:, -1:]
    )
    return (
        np.minimum(compute_distance_transform(~breast & ~trimmed), max(breast.shape))
        * breast
        * _COARSE_SPACING_MM
    )


def _detect_adjacent_anatomy(breast: Mask, *, oblique: bool) -> Mask:
    """Return a mask of the abdomen and contralateral breast: lobes beyond a notch in the skin line.

    The upper notch of an oblique view is ignored: it leads to the axilla, where lesions occur.
    """
    outline = max(find_outer_contours(breast), key=cv2.contourArea)[:, 0]
    hull = cv2.convexHull(outline)
    depths = (
        np.array([cv2.pointPolygonTest(hull, point, True) for point in outline.tolist()]) * _COARSE_SPACING_MM
    )
    (x, y), (nipple_column, nipple_row) = outline.T, outline[outline[:, 0].argmax()]
    notches = [(y > nipple_row) & (x < 0.5 * nipple_column)]
    if not oblique:  # though the muscle may only have been missed, so the neck must be narrow
        notches.append((y < nipple_row) & (x < min(0.3 * nipple_column, 20 / _COARSE_SPACING_MM)))
    lobes = np.zeros(breast.shape, bool)
    for is_eligible in notches:
        notch = np.argmax(depths * is_eligible)
        if is_eligible[notch] and depths[notch] > 4:
            split_breast = breast.copy()
            split_breast[y[notch], : x[notch] + 2] = False
            nipple_marker = np.zeros(breast.shape, bool)
            nipple_marker[nipple_row] = True
            lobe = breast & ~select_marked_components(split_breast, nipple_marker)
            if np.count_nonzero(lobe) < 0.3 * np.count_nonzero(breast):
                lobes |= lobe
    # Just above the notch the two overlap, and make a bright wedge.
    return dilate_mask(lobes, round(_FOREIGN_BODY_MARGIN_MM / _COARSE_SPACING_MM))


def _detect_metal(scaled: Array, breast: Mask, tissue: Mask) -> Mask:
    """Return a mask of paddles, markers and pacemakers.

    These are uniformly white, sharp-edged, and either long or at the breast boundary. A mass may be as white
    and nearly as sharp, but is compact and surrounded by tissue.
    """
    gradient = cv2.morphologyEx(scaled, cv2.MORPH_GRADIENT, np.ones((3, 3)))
    flat_white = tissue & (scaled > 0.9) & (gradient < 0.03)
    count, labels, stats, _ = cv2.connectedComponentsWithStats(as_uint8(flat_white))
    metal = np.zeros(breast.shape, bool)
    for label in np.flatnonzero(stats[1:count, cv2.CC_STAT_AREA] >= 12) + 1:
        component = dilate_mask(labels == label, 1)
        boundary = dilate_mask(component, 1) & ~component
        is_long = (
            max(stats[label, cv2.CC_STAT_WIDTH], stats[label, cv2.CC_STAT_HEIGHT]) * _COARSE_SPACING_MM > 50
        )
        boundary_gradients = gradient[boundary & breast]
        if (
            (is_long or not breast[dilate_mask(component, 2)].all())
            and len(boundary_gradients)
            and np.median(boundary_gradients) > 0.2
        ):
            metal |= component
    return metal


def _detect_skin_folds(scaled: Array, inside: Mask) -> Mask:
    """Return a mask of long, strong lines, by the structure tensor (Bigun and Granlund 1987).

    The tensor is isotropic around a mass.
    """
    detail = (scaled - blur_within_mask(scaled, inside, 4 / _COARSE_SPACING_MM)) * inside
    interior = ~dilate_mask(~inside, 1)
    gradient_x, gradient_y = (
        cv2.Sobel(detail, -1, *axis, scale=1 / (8 * _COARSE_SPACING_MM)) * interior
        for axis in ((1, 0), (0, 1))
    )
    xx, yy, xy = (
        cv2.GaussianBlur(product, (0, 0), 6 / _COARSE_SPACING_MM)
        for product in (gradient_x * gradient_x, gradient_y * gradient_y, gradient_x * gradient_y)
    )
    energy = xx + yy
    lines = open_mask(
        (np.hypot(xx - yy, 2 * xy) > _MIN_FOLD_COHERENCE * energy) & (energy > _MIN_FOLD_GRADIENT**2), 1
    )
    _, labels, stats, _ = cv2.connectedComponentsWithStats(as_uint8(lines))
    is_long = (
        np.hypot(stats[:, cv2.CC_STAT_WIDTH], stats[:, cv2.CC_STAT_HEIGHT]) * _COARSE_SPACING_MM
        > _MIN_FOLD_LENGTH_MM
    )
    return lines & is_long.take(np.asarray(labels, np.intp))
