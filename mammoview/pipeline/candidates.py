"""Detect the candidate ROIs of an image. The result does not depend on any library."""

import math

import numpy as np

from mammoview.detection.blobs import detect_bright_blobs
from mammoview.detection.calcification_clusters import (
    compute_cluster_densities,
    select_calcifications_in_mask,
)
from mammoview.detection.search_mask import compute_search_mask
from mammoview.models.protocols import Detection
from mammoview.models.registry import ImageModel
from mammoview.models.suppression import suppress_non_maxima
from mammoview.pipeline.crop_steps import get_crop_circle
from mammoview.pipeline.steps import segment_region_at
from mammoview.values import WORKING_SPACING_MM, Array, Mask
from mammoview.values.calcifications import Calcifications
from mammoview.values.geometry import Circle
from mammoview.values.search import RoiCandidate
from mammoview.values.segmentation import Anatomy

DEFAULT_CANDIDATE_COUNT = 3
_MAX_CLUSTER_COUNT, _MIN_CLUSTER_DENSITY = 2, 1.5
_MIN_SEPARATION_PX = 12 / WORKING_SPACING_MM
_MAX_MERGE_DISTANCE_PX = 20 / WORKING_SPACING_MM
"""Caps the radius within which a proposal duplicates a higher-ranked candidate."""
_MAX_CENTER_DRIFT_PX = 4 / WORKING_SPACING_MM
"""A grown region whose centroid is farther from its seed has leaked into another structure."""


def detect_candidates(
    anatomy: Anatomy,
    calcifications: Calcifications,
    model: ImageModel | None,
    max_count: int = DEFAULT_CANDIDATE_COUNT,
) -> tuple[RoiCandidate, ...]:
    """Return 1 to `max_count` candidates on the working grid, highest score first.

    Without a model, or if it proposes nothing, the candidates are the brightest blobs. The only candidate of
    a crop is its centered circle.
    """
    if anatomy.extent == "crop":
        circle = get_crop_circle(anatomy.pixels.shape)
        return (RoiCandidate((circle.x, circle.y), circle.radius, circle),)
    search_mask = compute_search_mask(anatomy)
    detections = (
        model.detector.detect_findings(
            anatomy, search_mask, find_densest_clusters(calcifications, search_mask)
        )
        if model
        else []
    )
    candidates: list[RoiCandidate] = []
    # Without a model nothing is scored, so no blob can be called inconspicuous.
    detections = detections or [
        Detection(circle, is_prominent=model is None) for circle in detect_bright_blobs(anatomy, max_count)
    ]
    for detection in detections:
        if len(candidates) < max_count and not any(
            _is_duplicate_candidate(detection.circle, candidate) for candidate in candidates
        ):
            candidates.append(_build_candidate(anatomy, calcifications, search_mask, detection))
    return tuple(candidates)


def _is_duplicate_candidate(proposal: Circle, candidate: RoiCandidate) -> bool:
    circle = candidate.circle
    return math.dist((proposal.x, proposal.y), (circle.x, circle.y)) <= min(
        max(circle.radius, _MIN_SEPARATION_PX), _MAX_MERGE_DISTANCE_PX
    )


def find_densest_clusters(calcifications: Calcifications, search_mask: Mask) -> Array:
    """Return (clusters, 3) rows of x, y on the working grid and weighted calcification count."""
    clusters = compute_cluster_densities(select_calcifications_in_mask(calcifications, search_mask))
    x, y = np.rint(clusters[:, :2]).astype(int).T
    clusters = clusters[search_mask[y, x] & (clusters[:, 2] >= _MIN_CLUSTER_DENSITY)]
    return clusters[
        suppress_non_maxima(clusters[:, :2], clusters[:, 2], _MAX_CLUSTER_COUNT, _MIN_SEPARATION_PX)
    ]


def _build_candidate(
    anatomy: Anatomy, calcifications: Calcifications, search_mask: Mask, detection: Detection
) -> RoiCandidate:
    """Return the region grown from the proposal's center, or the proposed circle if that region drifts."""
    proposal = detection.circle
    seed = proposal.x, proposal.y
    circle = segment_region_at(anatomy, seed, calcifications=calcifications).circle
    if (
        math.dist(seed, (circle.x, circle.y)) <= _MAX_CENTER_DRIFT_PX
        and search_mask[round(circle.y), round(circle.x)]
    ):
        return RoiCandidate(seed, None, circle, detection.is_prominent)
    return RoiCandidate(seed, proposal.radius, proposal, detection.is_prominent)
