"""Hit rate of ROI candidates on annotated lesions."""

import math
from collections.abc import Sequence

import numpy as np

from mammoview.evaluation.bootstrap import bootstrap_score
from mammoview.values import WORKING_SPACING_MM, Array
from mammoview.values.cases import Diagnosis
from mammoview.values.geometry import Point
from mammoview.values.search import RoiCandidate, Score

HIT_MARGIN_PX = 2.4 / WORKING_SPACING_MM
"""A point hits a lesion when its distance from the center is at most the radius plus this margin."""


def find_lesion_at(diagnosis: Diagnosis, point: Point) -> int | None:
    """Return the index of the nearest lesion that `point` (working grid) hits, or None."""
    hits = [
        (distance, i)
        for i, lesion in enumerate(diagnosis.lesions)
        if (circle := lesion.circle)
        and (distance := math.dist(point, (circle.x, circle.y))) <= circle.radius + HIT_MARGIN_PX
    ]
    return min(hits)[1] if hits else None


def compute_hit_rate(
    candidates: Sequence[Sequence[RoiCandidate]],
    diagnoses: Sequence[Diagnosis],
    patients: Array,
    candidate_count: int,
) -> Score:
    """Return the fraction of images in which one of the first `candidate_count` candidates hits a lesion.

    The three sequences have one item for each image. A candidate is located by its center.
    """
    hits = [
        any(
            find_lesion_at(diagnosis, (candidate.circle.x, candidate.circle.y)) is not None
            for candidate in image_candidates[:candidate_count]
        )
        for image_candidates, diagnosis in zip(candidates, diagnoses, strict=True)
    ]
    return bootstrap_score(np.array(hits, float), patients)
